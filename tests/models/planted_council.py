"""Reading a fit against the council's answer key."""

import topica


def matched(council, fit):
    """The fit's topic for each planted one. All six must have been found."""
    pairs = topica.align_topics((council.topic_word, council.corpus.vocabulary), fit).aligned
    assert len(pairs) == 6 and pairs["similarity"].min() > 0.9
    return pairs.sort_values("topic_a")["topic_b"].to_numpy()


def with_metadata(corpus, **columns):
    metadata = corpus.metadata.assign(**columns)
    return topica.Corpus.from_matrix(corpus.counts, corpus.vocabulary, metadata=metadata)

import numpy as np
import pandas as pd
import pytest

from tests.analysis.planted import block_topics, draw, words
from topica.analysis import align_topics, coherence, compare, ensemble, perplexity, record_fit
from topica.fitted.topics import Topics

TRUTH = block_topics(8)
SHARES = np.random.default_rng(0).dirichlet(np.ones(8), 12)


def noisy(rows, seed):
    counts = np.random.default_rng(seed).multinomial(300, TRUTH[rows])
    return Topics(counts, words(240), SHARES[:, rows])


@pytest.fixture(scope="module")
def fits():
    """Topics 0 and 1 are in every fit, 2 is in three of four, and the rest are one-offs."""
    return [noisy(r, i) for i, r in enumerate([[4, 0, 1], [2, 1, 0, 5], [0, 2, 1], [1, 6, 2, 0]])]


def test_the_consensus_is_what_recurs_and_is_nearer_the_truth(fits):
    result = ensemble(fits)
    match = align_topics(result, (TRUTH, words(240))).aligned
    assert dict(zip(match["topic_b"], result.support, strict=True)) == {0: 1, 1: 1, 2: 0.75}
    np.testing.assert_allclose(result.stability, [1, 1, 0.5], atol=0.07)
    best_single = max(align_topics(f, (TRUTH, words(240))).similarity.max() for f in fits)
    assert match["similarity"].min() > best_single
    left_out = result.members[result.members["consensus"].isna()]
    assert left_out[["fit", "topic"]].to_numpy().tolist() == [[0, 0], [1, 3], [3, 1]]
    assert ensemble(fits, min_support=0).num_topics == 6
    assert ensemble(fits, min_support=1).num_topics == 2


def test_the_order_of_fits_does_not_matter(fits):
    np.testing.assert_allclose(ensemble(fits).topic_word, ensemble(fits[::-1]).topic_word)


def test_document_shares_follow_their_topics():
    result = ensemble([noisy([0, 1, 2], 0), noisy([2, 0, 1], 1)])
    expected = SHARES[:, align_topics(result, (TRUTH, words(240))).aligned["topic_b"]]
    np.testing.assert_allclose(result.doc_topic, expected / expected.sum(1, keepdims=True))
    assert ensemble([noisy([0, 1], 0), (TRUTH[:2] + 1e-3, words(240))]).doc_topic is None


def test_an_ensemble_is_read_like_a_fit(fits):
    result, corpus = ensemble(fits), draw(TRUTH[:3], 50, 0)
    assert (coherence(result, corpus) > 0.1).all()
    assert perplexity(result, corpus) < 70
    assert compare(result, fits[2]).unmatched_a == []
    assert record_fit(result, corpus).num_topics == 3
    pd.testing.assert_frame_equal(result.topic_table([2, 0]), result.topic_table().loc[[2, 0]])


def test_signed_topics_do_not_cancel():
    topics = np.random.default_rng(0).normal(size=(2, 30))
    with pytest.warns(UserWarning, match="identical"):
        result = ensemble([Topics(sign * topics, words(30), signed=True) for sign in (1, -1)])
    np.testing.assert_allclose(result.topic_word, topics)


def test_no_consensus_is_an_error():
    with pytest.raises(ValueError, match="No topic recurs"):
        ensemble([noisy([0], 0), noisy([1], 0)])
    with pytest.raises(ValueError, match="2 or more"):
        ensemble([noisy([0], 0)])

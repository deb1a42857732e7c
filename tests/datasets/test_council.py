import re

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from topica import Corpus
from topica.corpus.text import Recipe
from topica.datasets import _lexicon, council
from topica.datasets._sentences import expected_counts, render, slots_for


@pytest.fixture(scope="module")
def data():
    return council()


def unit(rows):
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def test_parts_agree(data):
    assert data.topic_word.shape == (6, data.corpus.num_words)
    assert data.doc_topic.shape == (1200, 6)
    np.testing.assert_allclose(data.topic_word.sum(1), 1)
    np.testing.assert_allclose(data.doc_topic.sum(1), 1)
    lengths = data.corpus.counts.sum(1)
    assert (lengths.min(), lengths.max()) == (60, 100)
    assert data.corpus._fingerprint() == Corpus.from_dataframe(data.documents)._fingerprint()
    assert data.corpus.metadata.nunique().to_dict() == {"year": 4, "party": 2, "region": 3}


def test_seed_decides_the_statements():
    pd.testing.assert_frame_equal(council(20, seed=3).documents, council(20, seed=3).documents)
    assert not council(20, seed=3).documents.equals(council(20, seed=4).documents)


def test_one_document_still_has_a_whole_key():
    np.testing.assert_allclose(council(1).topic_word.sum(1), 1)


@pytest.mark.parametrize("bad", [{"num_docs": 0}, {"num_docs": 2.5}, {"seed": -1}])
def test_bad_arguments_are_named(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        council(**bad)


def test_every_template_keeps_the_same_number_of_tokens():
    recipe = Recipe.build()
    sizes = {len(recipe.tokenize(re.sub(r"\{\w+\}", "oak", t))) for t in _lexicon.TEMPLATES}
    assert sizes == {_lexicon.SENTENCE_TOKENS}


@pytest.mark.parametrize("topic", _lexicon.THEMES)
def test_rendered_words_follow_the_stated_distribution(topic):
    slots = slots_for(topic, "Commons")
    expected = pd.Series(expected_counts(slots, Recipe.build())) * 5000
    text = " ".join(render(slots, 5000, np.random.default_rng(0)))
    seen = pd.Series(Recipe.build().tokenize(text)).value_counts()
    assert set(seen.index) <= set(expected.index)
    assert stats.chisquare(seen.reindex(expected.index, fill_value=0), expected).pvalue > 1e-3


def test_counts_regressed_on_true_shares_give_the_true_topics(data):
    counts = data.corpus.counts.toarray()
    topics = np.linalg.lstsq(data.doc_topic, counts / counts.sum(1, keepdims=True))[0]
    assert (unit(topics) * unit(data.topic_word)).sum(1).min() > 0.99


def test_topics_overlap_yet_an_outside_lda_recovers_them():
    decomposition = pytest.importorskip("sklearn.decomposition")
    data = council(300)
    truth = unit(data.topic_word)
    assert (truth @ truth.T).min() > 0.2
    model = decomposition.LatentDirichletAllocation(6, max_iter=20, random_state=0)
    assert (truth @ unit(model.fit(data.corpus.counts).components_).T).max(1).min() > 0.95


def test_every_link_shows_in_the_true_shares(data):
    assert len(data.links) == 5
    for link in data.links.itertuples():
        x = data.documents[link.column]
        x = x if link.level is None else (x == link.level).astype(int)
        line = stats.linregress(x, data.doc_topic[:, link.topic])
        assert link.sign * line.slope / line.stderr > 5


def test_each_party_favours_its_frame_words(data):
    for frame in data.frames.itertuples():
        column = data.corpus.vocabulary.index(frame.word)
        uses = data.corpus.counts[:, [column]].toarray().ravel()
        assert uses[data.documents.party == frame.party].sum() > 0.7 * uses.sum()
        assert np.flatnonzero(data.topic_word[:, column]).tolist() == [frame.topic]

import re

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from topica import Corpus
from topica.corpus.text.recipe import Recipe
from topica.datasets import _lexicon, _spanish, council
from topica.datasets._kinds import KINDS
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
    levels = {"year": 4, "party": 2, "region": 3, "member": 24}
    assert data.corpus.metadata.nunique().to_dict() == levels


def test_seed_decides_the_statements():
    pd.testing.assert_frame_equal(council(20, seed=3).documents, council(20, seed=3).documents)
    assert not council(20, seed=3).documents.equals(council(20, seed=4).documents)


@pytest.mark.parametrize("kind", KINDS)
def test_one_document_still_has_a_whole_key(kind):
    np.testing.assert_allclose(council(1, kind=kind).topic_word.sum(1), 1)


@pytest.mark.parametrize(
    "bad", [{"num_docs": 0}, {"num_docs": 2.5}, {"seed": -1}, {"kind": "poems"}, {"hard": "no"}]
)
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


def uses(data, words):
    return data.corpus.counts[:, np.isin(data.corpus.vocabulary, words)].sum(1)


def test_transit_drifts_from_bus_to_rail(data):
    assert {("buses", -1), ("rail", 1)} <= set(zip(data.drift.word, data.drift.sign, strict=True))
    rail, bus = (uses(data, data.drift.word[data.drift.sign == sign]) for sign in (1, -1))
    by_year = pd.DataFrame({"rail": rail, "bus": bus}).groupby(data.documents.year).sum()
    np.testing.assert_allclose(np.diff(np.log(by_year.rail / by_year.bus)), 1, atol=0.35)


def test_leanings_show_in_their_words_and_not_in_party(data):
    members, poles = data.members, data.leaning_words
    assert members.groupby("party").leaning.mean().abs().max() < 1e-12
    assert members.party[data.documents.member].tolist() == data.documents.party.tolist()
    high, low = (uses(data, poles.word[poles.sign == sign]) for sign in (1, -1))
    said = pd.DataFrame({"high": high, "low": low}).groupby(data.documents.member).sum()
    line = stats.linregress(members.leaning, np.log(said.high / said.low)[members.index])
    assert line.rvalue > 0.99
    assert line.slope == pytest.approx(2, abs=0.15)


@pytest.mark.parametrize("hard", [False, True])
@pytest.mark.parametrize("kind", KINDS)
def test_each_key_predicts_its_counts(kind, hard):
    data = council(500, kind=kind, hard=hard)
    assert len(data.corpus) == 500
    counts = data.corpus.counts
    lengths = counts.sum(1)[:, None]
    # Each topic's documents, and not only the whole corpus, must have the words that the key says.
    seen = data.doc_topic.T @ counts
    expected = data.doc_topic.T @ (lengths * data.doc_topic) @ data.topic_word
    assert (unit(seen) * unit(expected)).sum(1).min() > (0.8 if kind == "sentences" else 0.96)


def test_the_hard_setting_overlaps_and_shortens(data):
    hard = council(300, hard=True)
    easy_cosines, hard_cosines = (unit(x.topic_word) @ unit(x.topic_word).T for x in (data, hard))
    assert hard_cosines.min() > np.triu(easy_cosines, 1).max() + 0.2
    assert set(hard.corpus.counts.sum(1)) == {15, 20, 25}


def test_narratives_move_through_the_topics_in_order():
    data = council(100, kind="narratives")
    parts = np.array([re.findall(r"[^.?]+[.?]", text) for text in data.documents.text])
    assert parts.shape == (100, 24)
    column = {word: j for j, word in enumerate(data.corpus.vocabulary)}
    for place in range(24):
        words = [column[word] for word in Recipe.build().tokenize(" ".join(parts[:, place]))]
        assert data.topic_word[:, words].sum(1).argmax() == place // 4


def test_sentences_and_mixtures_have_exactly_their_topics():
    single, mixed = council(50, kind="sentences"), council(50, kind="mixtures")
    assert set(single.corpus.counts.sum(1)) == {5}
    assert set(single.doc_topic.max(1)) == {1}
    assert (mixed.doc_topic > 0).sum(1).tolist() == mixed.documents.num_topics.tolist()
    assert set(mixed.documents.num_topics) == {1, 2, 3, 4, 5}


def test_the_tree_keeps_shared_words_at_inner_nodes():
    data = council(200, kind="tree")
    assert data.tree.parent.tolist() == [-1, 0, 0, 1, 1, 1, 2, 2]
    assert (data.tree.parent.to_numpy()[data.doc_paths[:, 1:]] == data.doc_paths[:, :2]).all()
    for node in 1, 2:
        shared = _lexicon.DOMAINS[data.topic_names[node]].split()
        assert data.topic_word[node, np.isin(data.corpus.vocabulary, shared)].sum() > 0.999
        assert not uses(data, shared)[data.doc_paths[:, 1] != node].any()


def test_the_glossary_is_partial_and_joins_like_topics(data):
    spanish = council(300, kind="spanish")
    assert 0.3 < spanish.glossary.es.nunique() / spanish.corpus.num_words < 0.6
    en, es = zip(*_spanish.glossary(), strict=True)
    a = pd.DataFrame(data.topic_word, columns=data.corpus.vocabulary)[list(en)].to_numpy()
    b = pd.DataFrame(spanish.topic_word, columns=spanish.corpus.vocabulary)[list(es)].to_numpy()
    assert (unit(a) @ unit(b).T).diagonal().min() > 0.8
    assert abs(np.corrcoef(spanish.doc_topic[:, 0], council(300).doc_topic[:, 0])[0, 1]) < 0.2

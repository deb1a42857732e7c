import subprocess
import sys
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from tests.analysis.planted import block_topics, draw, words
from topica.analysis import coherence, diversity, exclusivity, perplexity
from topica.analysis.held_out import halves
from topica.corpus import Corpus
from topica.fitted.topics import Topics


@pytest.fixture(scope="module")
def texts():
    """Token lists on both sides of the window lengths, with many repeats inside a window."""
    rng = np.random.default_rng(0)
    topics = block_topics(3, 12)
    return [
        rng.choice(words(36), length, p=rng.dirichlet([0.3] * 3) @ topics).tolist()
        for length in [1, 9, 10, 11, 110, 111, *rng.integers(2, 200, 40)]
    ]


@pytest.fixture(scope="module")
def three():
    return Topics(np.random.default_rng(1).dirichlet(np.ones(36), 3), words(36))


@pytest.mark.parametrize(
    ("measure", "window", "theirs"),
    [
        ("npmi", 10, "c_npmi"),
        ("npmi", 2, "c_npmi"),
        ("umass", None, "u_mass"),
        ("c_v", None, "c_v"),
    ],
)
def test_coherence_agrees_with_gensim(texts, three, measure, window, theirs):
    gensim = pytest.importorskip("gensim")
    expected = gensim.models.CoherenceModel(
        topics=three.top_words(10),
        texts=texts,
        dictionary=gensim.corpora.Dictionary(texts),
        coherence=theirs,
        window_size=window,
        processes=1,
    ).get_coherence_per_topic()
    found = coherence(three, Corpus.from_tokens(texts), measure, window=window)
    np.testing.assert_allclose(found, expected, atol=1e-6)


@pytest.mark.parametrize("size", [2, 7, 30, 500])
def test_exact_windows_equal_a_direct_count(texts, three, size):
    windows = [set(t[i : i + size]) for t in texts for i in range(max(len(t) - size + 1, 1))]

    def chance(*some):
        return np.mean([all(word in window for word in some) for window in windows])

    def npmi(x, y):
        joint = chance(x, y) + 1e-12
        return np.log(joint / chance(x) / chance(y)) / -np.log(joint)

    expected = [np.mean([npmi(*pair) for pair in combinations(t, 2)]) for t in three.top_words(4)]
    found = coherence(three, texts, n=4, window=size, exact_windows=True)
    np.testing.assert_allclose(found, expected, atol=1e-9)


def test_semantic_coherence_and_exclusivity_reproduce_r_stm(data_dir):
    folder = data_dir / "poliblog5k"
    vocabulary = (folder / "vocab.txt").read_text(encoding="utf-8").split()
    corpus = Corpus.from_matrix(sparse.load_npz(folder / "counts.npz"), vocabulary)
    fit = np.load(folder / "reference" / "stm_k20.npz")["topic_word"], vocabulary
    expected = pd.read_csv(folder / "reference" / "stm_k20_topics.csv")
    np.testing.assert_allclose(coherence(fit, corpus, "semantic"), expected["semantic_coherence"])
    np.testing.assert_allclose(exclusivity(fit), expected["exclusivity"], rtol=1e-6)


@pytest.mark.parametrize("measure", ["npmi", "umass", "c_v", "semantic"])
def test_absent_words_are_left_out_and_reported(measure):
    reference = [["oak", "elm"], [], ["oak"]]
    with pytest.warns(UserWarning, match="'yew'"):
        found = coherence(([[3, 2, 1]], ["oak", "elm", "yew"]), reference, measure)
    assert found[0] == coherence(([[3, 2]], ["oak", "elm"]), reference, measure)[0]
    assert found.attrs["coverage"] == [2 / 3]
    assert (found.attrs["n"], found.attrs["window"]) == (3, 110 if measure == "c_v" else "document")


def test_npmi_of_pairs_that_always_or_never_meet():
    fit = [[2, 1]], ["oak", "elm"]
    assert coherence(fit, [["oak", "elm"]] * 2)[0] == 1
    assert coherence(fit, [["oak", "elm"], ["cod"]])[0] == pytest.approx(1)
    assert -1 <= coherence(fit, [["oak"], ["elm"]])[0] < -0.9


def test_windows_without_token_order(texts, three):
    ordered = Corpus.from_tokens(texts)
    matrix = Corpus.from_matrix(ordered.counts, ordered.vocabulary)
    with pytest.raises(ValueError, match="token order"):
        coherence(three, matrix, window=10)
    with pytest.warns(UserWarning, match="whole documents"):
        found = coherence(three, matrix, "c_v")
    assert found.attrs["window"] == "document"
    np.testing.assert_allclose(found, coherence(three, ordered, "c_v", window=1000))


def test_diversity_counts_distinct_top_words():
    assert diversity(([[3, 2, 1, 0], [0, 2, 3, 1]], words(4)), n=2) == 3 / 4


def test_uniform_topics_have_perplexity_v():
    corpus = draw(block_topics(2), 20, 0)
    assert perplexity((np.ones((3, 60)), words(60)), corpus) == pytest.approx(60)


def test_one_true_topic_has_the_perplexity_of_its_entropy():
    topic = block_topics(1)
    expected = np.exp(-(topic * np.log(topic)).sum())
    assert perplexity((topic, words(30)), draw(topic, 2000, 0)) == pytest.approx(expected, rel=0.01)


def test_perplexity_ignores_repeats_and_the_order_of_documents_and_words():
    topics = block_topics(3)
    four = draw(topics, 4, 0)
    many = Corpus.from_matrix(
        np.tile(four.counts.toarray(), (1000, 1))[::-1, ::-1], words(90)[::-1]
    )
    fit = topics, words(90)
    assert perplexity(fit, many) == pytest.approx(perplexity(fit, four), rel=1e-10)
    assert perplexity(fit, four, seed=1) != perplexity(fit, four)


def test_the_halves_are_a_fair_deal():
    corpus = draw(block_topics(2, 10), 3000, 0)
    seen, scored = halves(corpus, 0)
    assert (seen + scored != corpus.counts).nnz == 0
    lengths = corpus.counts.sum(1)
    z = (seen.sum(1) - lengths / 2) / np.sqrt(lengths / 4)
    assert abs(z.mean()) < 0.06
    assert z.std() == pytest.approx(1, abs=0.05)


def test_completion_does_not_reward_a_topic_for_each_word():
    corpus = draw(np.full((1, 50), 0.02), 300, 0, length=20)
    assert perplexity((np.eye(50), words(50)), corpus) > 50


def test_perplexity_reports_what_it_cannot_score():
    fit = [[1, 1]], ["oak", "elm"]
    with pytest.warns(UserWarning, match="20 of 60"):
        assert perplexity(fit, ["oak elm yew " * 20]) == pytest.approx(2)
    with pytest.raises(ValueError, match="No token"):
        perplexity(fit, ["yew"])
    with pytest.raises(ValueError, match="whole counts"):
        perplexity(fit, Corpus.from_matrix([[0.5, 1.5]], ["oak", "elm"]))
    with pytest.raises(ValueError, match="signed"):
        perplexity(Topics([[1, -1]], ["oak", "elm"], signed=True), ["oak elm"])


def test_analysis_does_not_import_jax():
    code = "import sys, topica.analysis; sys.exit('jax' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_a_long_word_list_is_counted_in_blocks(monkeypatch):
    truth = block_topics(3)
    arguments = (truth, words(90)), draw(truth, 200, 0), "umass"
    whole = coherence(*arguments, n=30)
    monkeypatch.setattr("topica.analysis.cooccurrence._BLOCK", 1)
    np.testing.assert_array_equal(coherence(*arguments, n=30), whole)

"""Wordfish, IdealPointTM, TBIP and STBS."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import topica
from topica.datasets import council
from topica.inference.data import blocks


@pytest.fixture(scope="module")
def data():
    return council(600)


@pytest.fixture(scope="module")
def ends(data):
    return data.members["leaning"].idxmin(), data.members["leaning"].idxmax()


@pytest.fixture(scope="module")
def ideal(data, ends):
    return topica.IdealPointTM(6, author="member", anchors=ends).fit(data.corpus)


def agreement(fit, data):
    return fit.positions["estimate"].corr(data.members["leaning"])


def test_ideal_points_are_the_planted_leanings(ideal, data):
    assert agreement(ideal, data) > 0.85
    assert ideal.positions["estimate"].agg(["mean", "std"]).tolist() == pytest.approx([0, 1])
    order = (np.sqrt(data.topic_word) @ np.sqrt(ideal.topic_word).T).argmax(1)
    words = data.leaning_words
    slopes = ideal.word_slopes[order[words["topic"]], words["word"].map(ideal.vocabulary.index)]
    assert (np.sign(slopes) == words["sign"]).mean() > 0.9


def test_turning_the_anchors_turns_the_words_too(ideal, data, ends):
    turned = topica.IdealPointTM(6, author="member", anchors=ends[::-1]).fit(data.corpus)
    np.testing.assert_allclose(turned.positions["estimate"], -ideal.positions["estimate"])
    np.testing.assert_allclose(turned.word_slopes, -ideal.word_slopes)


def test_authors_in_several_blocks_agree_with_one(ideal, data, ends, monkeypatch):
    monkeypatch.setattr(blocks, "TABLE_BYTES", 10 * 6 * data.corpus.num_words * 4)
    made, batches = [], blocks.batches
    monkeypatch.setattr(
        blocks, "batches", lambda *a, **k: made.append(batches(*a, **k)) or made[-1]
    )
    parted = topica.IdealPointTM(6, author="member", anchors=ends).fit(data.corpus)
    assert len(made[-1].blocks) == 3
    np.testing.assert_allclose(parted.positions["estimate"], ideal.positions["estimate"], atol=0.1)
    assert np.abs(parted.doc_topic - ideal.doc_topic).mean() < 0.005


def test_tbip_finds_the_leanings(data, ends):
    assert agreement(topica.TBIP(6, author="member", anchors=ends).fit(data.corpus), data) > 0.85


def test_stbs_finds_that_party_does_not_explain_the_leanings(data, ends):
    fit = topica.STBS(6, author="member", covariates="~ party", anchors=ends).fit(data.corpus)
    assert agreement(fit, data) > 0.85
    np.testing.assert_allclose(fit.topic_positions.mean(axis=1), fit.positions["estimate"], 0, 1e-5)
    party = fit.coefficients.query("term.str.contains('party')")
    assert len(party) == 6
    assert ((party["lower"] < 0) & (party["upper"] > 0)).sum() >= 5


def test_wordfish_agrees_with_quanteda(data_dir):
    folder = data_dir / "irish_budget_2010"
    words = (folder / "vocab.txt").read_text("utf-8").removesuffix("\n").split("\n")
    corpus = topica.Corpus.from_matrix(sparse.load_npz(folder / "counts.npz"), words)
    fit = topica.Wordfish(anchors=(5, 4)).fit(corpus)
    reference = pd.read_csv(folder / "reference" / "wordfish_docs.csv")
    assert fit.positions["estimate"].corr(reference["theta"]) > 0.999
    poisson = fit.positions["se"] / np.sqrt(fit.positions["dispersion"])
    np.testing.assert_allclose(poisson, reference["se"], rtol=0.1)
    assert fit.score(corpus)["estimate"].corr(reference["theta"]) > 0.999


def test_wordfish_has_one_sign_for_every_seed(toy):
    fits = [topica.Wordfish(seed=seed).fit(toy) for seed in range(1, 6)]
    for fit in fits:
        assert np.sign(fit.positions["estimate"]).tolist() == [-1] * 20 + [1] * 20
        assert fit.words["slope"]["cod"] > fit.words["slope"]["oak"]
    with pytest.raises(TypeError, match="no topics"):
        topica.coherence(fits[0], toy)


def test_wordfish_stays_finite_on_lopsided_counts():
    corpus = topica.Corpus.from_matrix(np.array([[9000, 0, 1], [0, 4, 1], [0, 3, 2]]), list("abc"))
    with pytest.warns(UserWarning, match="did not converge") as caught:
        fit = topica.Wordfish().fit(corpus, tol=0)
    assert caught[0].filename == __file__
    assert np.isfinite(fit.positions).all(axis=None) and np.isfinite(fit.words).all(axis=None)
    assert fit.positions["estimate"].idxmin() == 0


@pytest.mark.parametrize("model", ["Wordfish", "IdealPointTM", "TBIP", "STBS"])
@pytest.mark.parametrize(
    ("who", "anchors", "message"),
    [(["a", None], None, "who"), (["a", "a"], None, "only one"), (["a", "b"], ("a", "z"), "'z'")],
)
def test_bad_authors_are_named(toy, model, who, anchors, message):
    metadata = pd.DataFrame({"who": who * 20})
    corpus = topica.Corpus.from_matrix(toy.counts, toy.vocabulary, metadata=metadata)
    with pytest.raises(ValueError, match=message):
        getattr(topica, model)(author="who", anchors=anchors).fit(corpus)

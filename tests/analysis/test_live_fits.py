import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy.special import softmax

import topica
from tests.analysis.planted import block_topics, changed_topics, draw, words


def four_topics():
    return draw(np.random.default_rng(4).dirichlet(np.full(300, 0.05), 4), 500, 0)


@pytest.fixture(scope="module")
def changed():
    """For each of two corpora: its fit, the corpus, and each fitted topic's planted number."""
    sides = []
    for seed, truth in enumerate(changed_topics()):
        corpus = draw(truth, 500, seed)
        fit = topica.LDA(num_topics=7, seed=seed).fit(corpus, progress=False)
        sides.append(
            (fit, corpus, topica.align_topics(fit, (truth, words(300))).similarity.argmax(1))
        )
    return sides


@pytest.mark.parametrize("manifests", [False, True])
def test_planted_changes_are_named(changed, manifests):
    (a, corpus_a, in_a), (b, corpus_b, in_b) = changed
    if manifests:
        a, b = topica.record_fit(a, corpus_a, 25), topica.record_fit(b, corpus_b, 25)
    result = topica.compare(a, b, baseline=0.7 if manifests else 0.97)
    assert {in_a[i]: sorted(in_b[parts]) for i, parts in result.splits.items()} == {4: [3, 4]}
    assert {in_b[j]: sorted(in_a[parts]) for j, parts in result.merges.items()} == {5: [5, 6]}
    assert set(in_a[result.unmatched_a]) - {5, 6} == {3}
    assert set(in_b[result.unmatched_b]) - {3, 4} == {6}
    assert set(in_a[result.drift.query("drifted")["topic_a"]]) - {4, 5, 6} == {2}


def test_prevalence_shift_allows_for_the_sampling_of_documents(changed):
    (a, corpus, _), (b, _, _) = changed
    shift = topica.compare(a, b).prevalence_shift
    # A share is Beta(0.2, 1.2), and each side averages 500.
    expected = np.sqrt(2 * (1 / 7) * (6 / 7) / 2.4 / 500)
    assert shift["se"].median() == pytest.approx(expected, rel=0.15)
    assert shift.equals(topica.compare(a, b).prevalence_shift)
    paired = topica.compare(a, a.model.fit(corpus, method="svi")).prevalence_shift
    assert paired["se"].max() < expected / 4


def test_a_manifest_records_how_the_fit_was_made(changed):
    _, (fit, corpus, _) = changed
    manifest = topica.record_fit(fit, corpus)
    assert (manifest.model, manifest.seed, manifest.num_topics) == ("LDA", 1, 7)
    assert manifest.versions["topica"] == topica.__version__
    np.testing.assert_allclose(manifest.prevalence, fit.doc_topic.mean(0))


def test_topics_match_across_model_families(changed):
    (lda, corpus, _), _ = changed
    nmf, lsa = (model(7).fit(corpus, progress=False) for model in (topica.NMF, topica.LSA))
    result = topica.compare(lda, nmf)
    assert len(result.aligned) == 7 and result.aligned["similarity"].min() > 0.95
    assert result.prevalence_shift["shift"].abs().max() < 0.03
    assert result.prevalence_shift["se"].isna().all()
    assert topica.ensemble([lda, nmf]).topic_table()["stability"].min() > 0.95

    # LSA's axes mix the topics, but span them: each topic's squared cosines add up to 1.
    result = topica.compare(lda, lsa)
    assert (result.similarity**2).sum(1).min() > 0.95
    assert len(result.aligned) >= 4
    assert lsa.top_words(1)[0][0] in result.to_markdown()
    manifest = topica.record_fit(lsa, corpus, 25)
    assert len(topica.compare(manifest, manifest).aligned) == 7
    assert topica.search_k(corpus, [7], topica.LSA).table["perplexity"].isna().all()


def test_a_ctm_with_correlated_topics_has_no_splits_or_merges_with_itself():
    topics = block_topics(5)
    # Half of every topic is the same common words, and the shares of the first two move together.
    truth = (topics[:4] + topics[4]) / 2
    rng = np.random.default_rng(0)
    logits = 2 * rng.standard_normal((300, 4))
    logits[:, 1] = 0.6 * logits[:, 0] + 0.8 * logits[:, 1]
    counts = rng.multinomial(100, softmax(logits, axis=1) @ truth)
    corpus = topica.Corpus.from_matrix(counts, words(150))
    a, reseed = (topica.CTM(4, seed=seed).fit(corpus, progress=False) for seed in (0, 1))
    assert np.triu(topica.compare(a, a).similarity, 1).max() > 0.5  # past the threshold
    for b in a, reseed:
        result = topica.compare(a, b)
        assert (len(result.aligned), result.splits, result.merges) == (4, {}, {})


def test_the_council_s_planted_effects_are_found():
    council = topica.datasets.council()
    fit = topica.LDA(num_topics=6, seed=1).fit(council.corpus, progress=False)
    pairs = topica.align_topics((council.topic_word, council.corpus.vocabulary), fit).aligned
    effects = topica.estimate_effect(fit, "~ year + party + region")
    table = effects.table.set_index(["topic", "term"])
    data = council.corpus.metadata[["year", "party", "region"]]
    design = pd.get_dummies(data).drop(
        columns=[f"{column}_{data[column].min()}" for column in ("party", "region")]
    )
    design = design.astype(float).assign(one=1.0)
    known = pd.DataFrame(np.linalg.lstsq(design, council.doc_topic)[0], design.columns)
    for column, level, topic, sign in council.links.itertuples(index=False):
        term, name = (f"{column}[T.{level}]", f"{column}_{level}") if level else (column, column)
        row = table.loc[pairs["topic_b"][topic], term]
        assert np.sign(row["estimate"]) == sign and row["p_value"] < 0.001
        assert row["lower"] < known.loc[name, topic] < row["upper"]


def test_search_k_recommends_the_planted_number():
    planted, ks, corpus = 4, [3, 4, 6], four_topics()
    search = topica.search_k(corpus, ks[::-1])
    assert search.best_k == planted
    assert search.table["k"].tolist() == ks

    held_out = corpus.subset(corpus.metadata.index.isin(search.held_out_ids))
    for k, perplexity in zip(ks, search.table["perplexity"], strict=True):
        assert search.fits[k].doc_ids.intersection(search.held_out_ids).empty
        assert perplexity == pytest.approx(topica.perplexity(search.fits[k], held_out))
    curve, mark = search.plot(Figure().subplots()).lines
    assert (list(curve.get_xdata()), mark.get_xdata()[0]) == (ks, planted)


def test_search_k_keeps_a_model_s_settings_and_says_when_the_range_is_short():
    model = topica.LDA(num_topics=9, seed=5)
    search = topica.search_k(four_topics(), [3], model)
    assert (search.fits[3].model.seed, model.num_topics) == (5, 9)
    assert "largest K tried" in search.rule


@pytest.mark.parametrize(
    ("options", "message"),
    [({"ks": 5}, "list"), ({"ks": [0]}, "at least 1"), ({"model": "lda"}, "model class")],
)
def test_search_k_names_bad_input(toy, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        topica.search_k(toy, **{"ks": [2]} | options)

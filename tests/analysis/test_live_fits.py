import numpy as np
import pytest
from matplotlib.figure import Figure

import topica
from tests.analysis.planted import block_topics, changed_topics, draw, words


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


def test_prevalence_shift_has_posterior_uncertainty(changed):
    (a, _, _), (b, _, _) = changed
    shift = topica.compare(a, b).prevalence_shift
    # Shares of single documents are known to a few hundredths, and 500 are averaged.
    assert shift["se"].between(2e-4, 5e-3).all()
    assert shift.equals(topica.compare(a, b).prevalence_shift)


def test_a_manifest_records_how_the_fit_was_made(changed):
    _, (fit, corpus, _) = changed
    manifest = topica.record_fit(fit, corpus)
    assert (manifest.model, manifest.seed, manifest.num_topics) == ("LDA", 1, 7)
    assert manifest.versions["topica"] == topica.__version__
    np.testing.assert_allclose(manifest.prevalence, fit.doc_topic.mean(0))


@pytest.mark.parametrize(("planted", "ks"), [(4, [3, 4, 6]), (6, [4, 6, 8]), (12, [8, 12, 16])])
def test_search_k_recommends_the_planted_number(planted, ks):
    truth = np.random.default_rng(planted).dirichlet(np.full(300, 0.05), planted)
    corpus = draw(truth, 500, 0)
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
    search = topica.search_k(draw(block_topics(4), 100, 0), [2], model)
    assert (search.fits[2].model.seed, model.num_topics) == (5, 9)
    assert "largest K tried" in search.rule


@pytest.mark.parametrize(
    ("options", "message"),
    [({"ks": 5}, "list"), ({"ks": [0]}, "at least 1"), ({"model": "lda"}, "model class")],
)
def test_search_k_names_bad_input(toy, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        topica.search_k(toy, **{"ks": [2]} | options)

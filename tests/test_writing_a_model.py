"""The guide's examples run as they stand, and recover what they planted."""

import contextlib
import re
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment

import topica

DOCS = Path(__file__).parents[1] / "docs"


def run(name, folder):
    names = {}
    text = (DOCS / name).read_text(encoding="utf-8")
    with contextlib.chdir(folder):
        for block in re.findall(r"```python\n(.*?)```", text, re.DOTALL):
            exec(block, names)
    return SimpleNamespace(**names)


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    return run("writing-a-model.md", tmp_path_factory.mktemp("guide"))


def matched(fit, corpus):
    """The fitted topic for each planted one, which it must resemble."""
    truth, found = (
        x / np.linalg.norm(x, axis=1, keepdims=True)
        for x in (corpus.truth["topic_word"], fit.topic_word)
    )
    rows, order = linear_sum_assignment(truth @ found.T, maximize=True)
    assert (truth @ found.T)[rows, order].min() > 0.97
    return order


def test_lda_recovers_topics_and_shares(page):
    order = matched(page.fit, page.corpus)
    assert np.abs(page.fit.doc_topic[:, order] - page.corpus.truth["doc_topic"]).mean() < 0.04
    assert set(page.fit.plan["route"]) == {"natural gradient"}
    np.testing.assert_allclose(page.shares, page.fit.doc_topic, atol=0.03)


def test_author_topic_model_recovers_interests(page):
    order = matched(page.author_fit, page.by_author)
    error = page.author_fit.estimates["interests"][:, order] - page.by_author.truth["interests"]
    assert np.abs(error).mean() < 0.05
    assert set(page.author_fit.plan["route"]) == {"natural gradient"}


def test_supervised_model_recovers_the_regression(page):
    fit, truth = page.review_fit, page.reviews.truth
    order = matched(fit, page.reviews)
    assert fit.plan.loc["doc_topic", "route"] == "damped natural gradient"
    np.testing.assert_allclose(fit.estimates["weights"][order], truth["weights"], atol=0.25)
    np.testing.assert_allclose(fit.estimates["noise"], truth["noise"], rtol=0.15)
    assert np.corrcoef(page.predicted, truth["doc_topic"] @ truth["weights"])[0, 1] > 0.95


def test_transform_ignores_the_outcome(page):
    fit = page.review_fit
    np.testing.assert_array_equal(fit.transform(page.reviews), fit.transform(page.unrated))


def test_outcomes_are_simulated_afresh(page):
    stars = page.reviews.metadata["stars"]
    np.testing.assert_array_equal(stars, page.reviews.truth["rating"])
    again = page.review_fit.simulate().metadata["stars"]
    assert (again != stars).all()
    assert np.std(again - stars) < 2 * page.reviews.truth["noise"]


def test_a_guide_and_an_optimizer_of_ones_own(page):
    order = matched(page.encoded_fit, page.corpus)
    assert page.encoded_fit.plan["route"].to_dict() == {"topic_word": "svi", "doc_topic": "guide"}
    shares = page.encoded_fit.transform(page.corpus)[:, order]
    assert np.abs(shares - page.corpus.truth["doc_topic"]).mean() < 0.1


def test_a_saved_fit_opens_without_its_program(page, tmp_path):
    page.review_fit.save(tmp_path / "fit")
    loaded = topica.load(tmp_path / "fit")
    np.testing.assert_array_equal(loaded.topic_word, page.review_fit.topic_word)
    with pytest.raises(ValueError, match="program="):
        loaded.transform(page.unrated)


def test_the_page_on_the_posterior(tmp_path):
    pytest.importorskip("arviz")
    page = run("posterior.md", tmp_path)
    assert ((page.lower < page.fit.doc_topic) & (page.fit.doc_topic < page.upper)).all()
    assert np.mean(page.distinct) == pytest.approx(page.corpus.counts.nnz, rel=0.1)

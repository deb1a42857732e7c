"""Built-in models have no privileges, and their components serve a user's model."""

import importlib.util
import inspect
import shutil

import numpy as np
import numpyro
import pandas as pd
import pytest

import topica
from tests.roster import KEYWORDS, MIXED, ROSTER
from topica import components

pytestmark = pytest.mark.filterwarnings("ignore:The fit did not converge")
RESULTS = {
    "DTM": lambda fit: fit.word_evolution(1, "oak"),
    "GSDMM": lambda fit: fit.doc_cluster,
    "SeededLDA": lambda fit: fit.topic_names,
}


@pytest.mark.parametrize("name", RESULTS)
def test_a_copy_outside_the_package_fits_saves_loads_and_reports(name, tmp_path):
    model, corpus = ROSTER[name]
    path = shutil.copy(inspect.getfile(type(model)), tmp_path / "mine.py")
    assert "topica.models" not in path.read_text("utf-8")
    spec = importlib.util.spec_from_file_location("mine", path)
    spec.loader.exec_module(mine := importlib.util.module_from_spec(spec))
    kind = getattr(mine, name)

    built_in, fit = model.fit(corpus), kind(**model.get_params()).fit(corpus)
    fit.save(saved := tmp_path / "fit.topica")
    loaded = topica.load(saved, program=kind)
    assert type(loaded) is kind.result_type and type(loaded.model) is kind
    for result in fit, loaded:
        np.testing.assert_allclose(result.topic_word, built_in.topic_word, atol=1e-6)
        np.testing.assert_array_equal(RESULTS[name](result), RESULTS[name](built_in))
    np.testing.assert_allclose(loaded.transform(corpus), built_in.transform(corpus), atol=1e-5)
    loaded.report(page := tmp_path / "report.html", corpus=corpus)
    assert all(words[0] in page.read_text("utf-8") for words in fit.top_words(1))

    bare = topica.load(saved)  # its class's name must not summon the built-in model
    assert bare.estimates["topic_word"].shape == fit.topic_word.shape
    with pytest.raises(ValueError, match="program="):
        bare.transform(corpus)


def plain(docs, num_topics, eta=0.3):
    topics = components.dirichlet_topics(docs, num_topics, eta)
    shares = components.dirichlet_shares(docs, num_topics, 0.3)
    with docs.plate():
        numpyro.sample("words", topica.Admixture(shares, topics), obs=docs.counts)


class Online(topica.Model):
    result_type = components.OnlineFit


def test_a_users_model_gets_partial_fit():
    fit = Online(plain, 3).fit(MIXED)
    updated = fit.partial_fit(MIXED.subset(slice(10)))
    assert len(updated.doc_ids) == 10 and updated.stop_reason == "made one partial pass"
    assert 0 < abs(updated.topic_word - fit.topic_word).max() < 0.1


def test_partial_fit_refuses_a_program_that_needs_all_its_documents():
    def searched(docs, num_topics):
        topics = components.dirichlet_topics(docs, num_topics, 0.3, moves=True)
        shares = components.dirichlet_shares(docs, num_topics, 0.3)
        with docs.plate():
            numpyro.sample("words", topica.Admixture(shares, topics), obs=docs.counts)

    with pytest.raises(ValueError, match="has no partial_fit"):
        Online(searched, 3).fit(MIXED, max_passes=2).partial_fit(MIXED)


def test_a_keyword_model_needs_no_subclass(tmp_path):
    def seeded(docs, num_topics, keywords, num_residual_topics, keyword_weight):
        plain(docs, num_topics, components.keyword_prior(docs, num_topics, keywords))

    fit = components.KeywordModel(seeded, KEYWORDS, 1).fit(MIXED)
    assert fit.topic_names == ["trees", "fish", "residual_0"]
    assert "oak" in fit.top_words(5)[0]
    fit.save(path := tmp_path / "fit.topica")
    assert topica.load(path, program=seeded).transform(MIXED).shape == (30, 3)


def test_site_draws_show_only_the_topics_in_use():
    model, corpus = ROSTER["GSDMM"]
    fit = model.fit(corpus)
    drawn = fit.site_draws(["topic_word", "weights"], 200)
    assert drawn["weights"].shape == (200, fit.num_topics) != (200, model.num_topics)
    np.testing.assert_allclose(drawn["topic_word"].mean(0), fit.topic_word, atol=0.01)
    row = fit.site_draws(["topic_word"], 200, row=1)["topic_word"]
    np.testing.assert_allclose(row.mean(0), fit.topic_word[1], atol=0.01)


def test_a_function_may_give_the_start():
    def start(corpus, num_topics, seed):
        return np.random.default_rng(seed).random((num_topics, corpus.num_words))

    model = topica.Model(plain, 3, seed=4)
    a, b = (model.fit(MIXED, init=init, max_passes=2) for init in (start, start(MIXED, 3, 4)))
    pd.testing.assert_frame_equal(a.history, b.history)
    with pytest.raises(TypeError, match="init must be"):
        model.fit(MIXED, init=topica.LDA(3))


def test_with_counts_keeps_every_row():
    emptied = components.with_counts(MIXED, MIXED.counts * 0)
    assert emptied.metadata.equals(MIXED.metadata) and emptied.vocabulary == MIXED.vocabulary
    with pytest.raises(ValueError, match="shape"):
        components.with_counts(MIXED, MIXED.counts[:3])

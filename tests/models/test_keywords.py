"""SeededLDA, SPF and CSPF: topics named and guided by keywords."""

import warnings

import numpy as np
import pytest

import topica
from tests.models.planted_council import matched
from tests.roster import KEYWORDS, MIXED, THEMES

GUIDE = {"parks": ["Trees", "trails"], "budget": ["taxes", "revenue"], "housing": ["tenants"]}


@pytest.mark.parametrize("name", ["SeededLDA", "SPF", "CSPF"])
def test_named_topics_land_on_their_themes_and_residual_ones_find_the_rest(name, statements):
    own = {"prevalence": "~ year"} if name == "CSPF" else {}
    with warnings.catch_warnings(action="error"):
        fit = getattr(topica, name)(GUIDE, num_residual_topics=3, **own).fit(statements.corpus)
    assert fit.topic_names == [*GUIDE, "residual_0", "residual_1", "residual_2"]
    order = dict(zip(statements.topic_names, matched(statements, fit), strict=True))
    assert [order[theme] for theme in GUIDE] == [0, 1, 2]
    if own:
        assert fit.coefficients.loc["year"].idxmax() == "housing"


@pytest.fixture(scope="module")
def model():
    return topica.SeededLDA(KEYWORDS, num_residual_topics=1, eta=0.5, keyword_weight=40)


def test_a_keyword_adds_its_weight_to_its_count(model):
    """The themes share no word, so a topic is nearly its prior plus its theme's counts."""
    totals, words = MIXED.counts.sum(0), MIXED.vocabulary
    expected = 0.5 + totals * np.isin(words, THEMES["fish"]) + 40 * np.isin(words, KEYWORDS["fish"])
    np.testing.assert_allclose(model.fit(MIXED).topic_word[1], expected / expected.sum(), atol=5e-3)


def test_a_saved_or_reseeded_fit_keeps_its_names_and_themes(model, tmp_path):
    model.fit(MIXED).save(tmp_path / "fit.topica")
    loaded = topica.load(tmp_path / "fit.topica")
    for fit in (loaded, loaded._refit(MIXED, seed=7)):
        assert fit.topic_names == ["trees", "fish", "residual_0"]
        assert list(map(set, fit.top_words(5))) == list(map(set, THEMES.values()))


def test_a_corpus_on_disk_is_not_read_into_memory(model, tmp_path, monkeypatch):
    expected = model.fit(MIXED).topic_word
    corpus = topica.DiskCorpus.write(MIXED, tmp_path / "corpus")
    monkeypatch.setattr(topica.DiskCorpus, "counts", None)
    np.testing.assert_allclose(model.fit(corpus).topic_word, expected, atol=0.01)


def test_a_topic_that_leaves_its_keywords_is_reported(model):
    swapped = model.fit(MIXED).topic_word[[1, 0, 2]]
    weak = topica.SeededLDA(KEYWORDS, num_residual_topics=1)
    with pytest.warns(UserWarning, match="keywords of 'trees', 'fish' are used more by another"):
        weak.fit(MIXED, init=swapped)


def test_keywords_are_stemmed_and_missing_ones_reported():
    texts = ["Tenants pay rents to landlords"] * 10 + ["Buses and trains carry riders"] * 10
    corpus = topica.Corpus.from_texts(texts, stem=True)
    model = topica.SeededLDA({"transit": ["Train", "the", "ferry"], "housing": ["renting"]})
    with pytest.warns(UserWarning, match="not in the corpus: 'the', 'ferry' in 'transit'.$"):
        fit = model.fit(corpus)
    assert fit.top_words(1) == [["train"], ["rent"]]
    assert fit.doc_topic.argmax(1).tolist() == [1] * 10 + [0] * 10


def test_a_topic_with_no_keyword_in_any_document_is_an_error():
    counts = MIXED.counts.toarray() * (np.array(MIXED.vocabulary) != "cod")
    corpus = topica.Corpus.from_matrix(counts, MIXED.vocabulary)
    with pytest.raises(ValueError, match=r"None of the keywords of topic 'fish'.*'cod', 'tuna'"):
        topica.SPF({"trees": ["oak"], "fish": ["cod", "tuna"]}).fit(corpus)


@pytest.mark.parametrize(
    ("keywords", "error", "message"),
    [
        (["oak"], TypeError, "maps each topic's name"),
        ({"trees": "oak"}, TypeError, "'trees' must be a list"),
        ({"trees": [1]}, TypeError, "'trees' must be a list"),
        ({"trees": []}, ValueError, "'trees' has no keywords"),
        ({}, ValueError, "must name a topic"),
    ],
)
def test_bad_keywords(keywords, error, message):
    with pytest.raises(error, match=message):
        topica.SeededLDA(keywords)


def test_another_number_of_topics_is_another_number_of_residual_ones(model):
    assert model._replace(5).settings["num_residual_topics"] == 3
    with pytest.raises(ValueError, match="keywords name 2 topics"):
        model._replace(1)


def test_a_named_topic_that_the_corpus_lacks_is_reported(statements):
    """Its keyword is used a few times, all in its topic, whose other words are about courts."""
    texts = list(statements.corpus.texts)
    on_courts = np.argsort(-statements.doc_topic[:, statements.topic_names.index("courts")])
    for row in on_courts[:4]:
        texts[row] += " Hospital."
    corpus = topica.Corpus.from_texts(texts)
    model = topica.SeededLDA({**GUIDE, "health": ["hospital"]}, num_residual_topics=2)
    with pytest.warns(UserWarning, match="keywords of 'health' are .* hardly by their own"):
        fit = model.fit(corpus, method="svi")
    table = fit.keyword_table()
    assert list(table["supported"]) == [True, True, True, False]
    assert list(table["topic"]) == [0, 1, 2, 3] and table["captured"][3] > 0.5
    tokens = corpus.counts.sum(1) @ fit.doc_topic[:, 3]
    assert table["keyword_rate"][3] == pytest.approx(4 * table["captured"][3] / tokens, rel=0.05)

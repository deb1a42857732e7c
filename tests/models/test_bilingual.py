"""InfoCTM, its dictionary, and the parts of a fit to two corpora."""

import numpy as np
import pytest

import topica
from topica.datasets import council
from topica.models.infoctm import mutual_information, signed_profiles


@pytest.fixture(scope="module")
def data():
    return {"en": council(600), "es": council(600, kind="spanish")}


@pytest.fixture(scope="module")
def corpora(data):
    return {name: side.corpus for name, side in data.items()}


@pytest.fixture(scope="module")
def fit(data, corpora):
    return topica.InfoCTM(6, dictionary=data["es"].glossary, seed=1).fit(corpora)


@pytest.mark.filterwarnings("error:By the dictionary")
@pytest.mark.parametrize("seed", [0, 1, 2])
def test_each_planted_topic_has_one_number_in_both_languages(data, corpora, fit, seed):
    if seed != 1:
        fit = topica.InfoCTM(6, dictionary=data["es"].glossary, seed=seed).fit(corpora)
    en, es = (
        (np.sqrt(side.topic_word) @ np.sqrt(fit[name].topic_word).T) for name, side in data.items()
    )
    assert en.argmax(1).tolist() == es.argmax(1).tolist()
    assert len(set(en.argmax(1))) == 6
    assert min(*en.max(1), *es.max(1)) > 0.9


def test_topics_that_are_out_of_line_are_not_passed_off_as_shared(data, corpora, fit):
    start = np.hstack([fit["en"].topic_word, fit["es"].topic_word[[1, 2, 3, 0, 4, 5]]])
    with pytest.warns(UserWarning, match="only 2 of 6 topics have the same theme"):
        topica.InfoCTM(6, dictionary=data["es"].glossary).fit(corpora, init=start)


def test_a_side_is_an_ordinary_fit(fit, corpora):
    side, corpus = fit["es"], corpora["es"]
    assert side.vocabulary == corpus.vocabulary
    assert side.doc_ids.tolist() == corpus.metadata.index.tolist()
    np.testing.assert_allclose(side.topic_word.sum(1), 1, rtol=1e-5)
    assert np.abs(side.transform(corpus) - side.doc_topic).mean() < 0.01
    assert len(topica.compare(side, side).aligned) == 6
    with pytest.raises(ValueError, match="no corpus 'zh'"):
        fit["zh"]


def test_the_whole_and_a_side_are_saved(fit, data, tmp_path):
    fit.save(tmp_path / "whole")
    fit["es"].save(tmp_path / "side")
    texts = data["es"].documents["text"][:3].tolist()
    for loaded in topica.load(tmp_path / "whole")["es"], topica.load(tmp_path / "side"):
        np.testing.assert_array_equal(loaded.topic_word, fit["es"].topic_word)
        np.testing.assert_allclose(loaded.transform(texts), fit["es"].transform(texts), atol=1e-5)


def test_the_alignment_term_is_infonce():
    """With one group of negatives, it is the sum as the paper writes it."""
    topics = np.random.default_rng(0).dirichlet(np.ones(7), 3)
    spoken, pairs = np.array([np.arange(7) < 3, np.arange(7) >= 3]), [(0, 3), (0, 4), (2, 5)]
    scores, terms = np.exp(np.corrcoef(np.log(topics).T) / 0.2), []
    for a, b in (links := pairs + [pair[::-1] for pair in pairs]):
        others = [j for j in range(7) if (j < 3) == (b < 3) and (a, j) not in links]
        terms.append(np.log(scores[a, b] / scores[a, [b, *others]].sum()))
    found = mutual_information(signed_profiles(topics), np.array(pairs), spoken, 0.2)
    assert found == pytest.approx(np.mean(terms), rel=1e-4)


@pytest.fixture(scope="module")
def tiny():
    words = {"en": ["bus", "coach", "park", "lawn"], "es": ["autobús", "parque"]}
    return topica.Corpus.stack({n: topica.Corpus.from_tokens([x]) for n, x in words.items()})


def test_the_dictionary_is_turned_and_cut(tiny):
    model = topica.InfoCTM(dictionary={"autobús": ["bus", "coach"], "tren": "train"})
    assert model.settings_for(tiny)["dictionary"] == [["bus", "autobús"], ["coach", "autobús"]]


def test_a_word_borrows_its_neighbours_translations(tiny):
    vectors = {"bus": [1, 0], "coach": [1, 0], "park": [0, 1], "lawn": [0, 1]}
    model = topica.InfoCTM(dictionary=[("bus", "autobús")], embeddings={"en": vectors})
    assert model.settings_for(tiny)["dictionary"] == [["bus", "autobús"], ["coach", "autobús"]]


@pytest.mark.parametrize(
    ("dictionary", "message"),
    [([("x", "y")], "nothing links"), ([], "is empty"), ([("bus",)], "two words")],
)
def test_a_useless_dictionary_is_refused(tiny, dictionary, message):
    with pytest.raises(ValueError, match=message):
        topica.InfoCTM(2, dictionary=dictionary).fit(tiny)


def test_one_corpus_is_refused(toy):
    with pytest.raises(ValueError, match="two named corpora"):
        topica.InfoCTM(2, dictionary=[("oak", "roble")]).fit(toy)

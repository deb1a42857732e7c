"""ContextualTM, on planted vectors, and with a real encoder where one is installed."""

import sys

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from sklearn.metrics import adjusted_rand_score

import topica
from tests.inference.more_data import TOPICS, order

pytestmark = pytest.mark.filterwarnings("ignore:The fit did not converge")
WORDS, CENTRES = [f"w{j}" for j in range(15)], 3 + np.eye(3, 20)
ENCODER = "sentence-transformers/all-MiniLM-L6-v2"


@pytest.fixture(scope="module")
def planted():
    """Three words a document say too little. The treatment raises topic 0's log odds by 1.5."""
    rng = np.random.default_rng(0)
    treated = np.arange(400) % 2
    clusters = rng.multinomial(1, softmax(np.outer(treated, [1.5, 0, 0]), 1)).argmax(1)
    shares = np.array([rng.dirichlet(0.2 + 4 * row) for row in np.eye(3)[clusters]])
    counts = rng.multinomial(3, shares @ TOPICS)
    corpus = topica.Corpus.from_matrix(counts, WORDS, pd.DataFrame({"treated": treated}))
    return corpus, rng.normal(CENTRES[clusters], 0.2), clusters


def test_topics_their_vectors_and_an_effect_are_recovered(planted, tmp_path):
    corpus, vectors, clusters = planted
    model = topica.ContextualTM(3, embeddings=vectors, prevalence="~ treated")
    model.fit(corpus, method="svi").save(tmp_path / "fit.topica")
    fit = topica.load(tmp_path / "fit.topica")
    assert list(corpus.metadata) == ["treated"]
    assert adjusted_rand_score(clusters, fit.doc_topic.argmax(1)) > 0.93
    assert np.abs(fit.topic_word[order(fit)] - TOPICS).sum(1).max() < 0.3
    np.testing.assert_allclose(fit.topic_vectors[order(fit)], CENTRES, atol=0.1)
    slopes = fit.coefficients.loc["treated"].to_numpy()[order(fit)]
    np.testing.assert_allclose(slopes, [1, -0.5, -0.5], atol=0.35)

    foreign = corpus.metadata.assign(text="kein bekanntes Wort")
    found = fit.transform(foreign, embeddings=vectors)
    assert (order(fit)[clusters] == found.argmax(1)).mean() > 0.97
    with pytest.raises(ValueError, match="vectors of length 20 at fit"):
        fit.transform(foreign, embeddings=vectors[:, :5])
    with pytest.raises(ValueError, match="no column 'embedding' of vectors"):
        fit.transform(foreign)


def test_vectors_follow_their_documents_when_some_are_dropped(monkeypatch):
    monkeypatch.setattr(topica.Model, "fit", lambda model, corpus: corpus.metadata["embedding"])
    with pytest.warns(UserWarning):
        corpus = topica.Corpus.from_tokens([["oak"], [], ["cod"]])
    vectors = np.arange(6).reshape(3, 2)
    for given in vectors, vectors[[0, 2]], pd.DataFrame(vectors)[::-1]:
        kept = topica.ContextualTM(2, embeddings=given).fit(corpus)
        assert np.stack(kept).tolist() == [[0, 1], [4, 5]]


def test_bad_embeddings(planted, monkeypatch):
    corpus, vectors, _ = planted
    for given, message in [
        (vectors[:50], "has 50 rows, and the corpus has 400"),
        (pd.DataFrame(vectors[:399]), "it lacks 399"),
        ([[1, 2], [3]], "one length"),
        (vectors * np.nan, "missing or infinite"),
        ("vectors", "no column 'vectors'. The corpus has no texts"),
    ]:
        with pytest.raises(ValueError, match=message):
            topica.ContextualTM(3, embeddings=given).fit(corpus)
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    with pytest.raises(ValueError, match=r"pip install 'topica-jax\[embeddings\]'"):
        topica.ContextualTM(2, embeddings="a/model").fit(topica.Corpus.from_texts(["oak", "cod"]))


@pytest.fixture
def pets_and_food():
    pytest.importorskip("sentence_transformers", reason="needs the extra topica-jax[embeddings]")
    themes = [("dog", "cat", "puppy", "kitten"), ("bread", "cheese", "soup", "pasta")]
    texts = [f"I like the {a} and the {b}" for words in themes for a in words for b in words]
    return topica.Corpus.from_texts(texts)


def test_a_real_encoder_places_texts_that_share_no_word_with_the_fit(pets_and_food, tmp_path):
    corpus = pets_and_food
    topica.ContextualTM(2, embeddings=ENCODER).fit(corpus, method="svi").save(tmp_path / "fit")
    fit = topica.load(tmp_path / "fit")
    pets, food = fit.doc_topic.argmax(1)[[0, -1]]
    assert fit.topic_vectors.shape == (2, 384) and pets != food
    new = ["Our terrier barks at hamsters.", "Pizza with tomato sauce for dinner."]
    assert fit.transform(new).argmax(1).tolist() == [pets, food]
    with pytest.raises(ValueError, match="cannot be loaded"):
        topica.ContextualTM(2, embeddings=tmp_path).fit(corpus)


def test_a_multilingual_encoder_places_texts_in_other_languages(pets_and_food):
    encoder = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
    fit = topica.ContextualTM(2, embeddings=encoder).fit(pets_and_food, method="svi")
    pets, food = fit.doc_topic.argmax(1)[[0, -1]]
    new = ["Mein Hund jagt die Katze.", "Comemos pan con queso.", "我的小狗很可爱", "Суп и хлеб"]
    assert pets != food and fit.transform(new).argmax(1).tolist() == [pets, food, pets, food]

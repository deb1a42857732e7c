"""ETM and its word vectors."""

import numpy as np
import pytest
from scipy.special import softmax

import topica


@pytest.fixture(scope="module")
def planted():
    """Topics that are directions among 200 words' vectors. The first five words have none."""
    rng, words = np.random.default_rng(0), [f"w{i}" for i in range(200)]
    vectors = rng.standard_normal((200, 8))
    topics = softmax(1.5 * np.eye(3, 8) @ vectors.T, axis=1)
    counts = rng.multinomial(60, rng.dirichlet([0.2] * 3, 300) @ topics)
    given = dict(zip(words[:4:-1], vectors[:4:-1], strict=True)) | {"unused": np.ones(8)}
    return topica.Corpus.from_matrix(counts, words), topics, given


@pytest.fixture(scope="module")
def fit(planted):
    return topica.ETM(3, embeddings=planted[2]).fit(planted[0], method="svi")


def test_vectors_are_matched_by_word(fit, planted):
    corpus, topics, _ = planted
    assert (np.sqrt(topics) @ np.sqrt(fit.topic_word).T).max(1).min() > 0.99
    rebuilt = softmax(fit.topic_vectors @ fit.word_vectors.T, axis=1)
    np.testing.assert_allclose(rebuilt, fit.topic_word, atol=1e-5)
    covered = corpus.counts[:, 5:].sum() / corpus.counts.sum()
    assert fit.embedding_coverage.tolist() == pytest.approx([195 / 200, covered])


def test_a_saved_fit_keeps_the_vectors_that_it_used(fit, planted, tmp_path):
    fit.save(tmp_path / "fit")
    loaded = topica.load(tmp_path / "fit")
    assert list(loaded.model.settings["embeddings"]) == fit.vocabulary[5:]
    np.testing.assert_array_equal(loaded.word_vectors, fit.word_vectors)
    assert np.abs(loaded.transform(planted[0]) - fit.doc_topic).mean() < 0.01


def test_vectors_are_learned_when_absent(toy):
    fit = topica.ETM(2, embedding_size=4).fit(toy)
    assert sorted(map(sorted, fit.top_words(4))) == [
        ["ash", "elm", "fir", "oak"],
        ["cod", "eel", "pike", "ray"],
    ]


def test_low_coverage_gets_a_warning(toy):
    with pytest.warns(UserWarning, match="embeddings cover"):
        topica.ETM(2, embeddings={"oak": [1, 0], "cod": [0, 1]}).settings_for(toy)


@pytest.mark.parametrize(
    ("vectors", "message"),
    [
        ({"oak": [1, 0], "cod": [1]}, "mixed length"),
        ({"oak": [1, 0], "cod": [1, np.nan]}, "'cod' is not finite"),
        ({"yew": [1, 0], "gar": [0, 1]}, "fewer than two"),
    ],
)
def test_bad_vectors_are_refused(toy, vectors, message):
    with pytest.raises(ValueError, match=message):
        topica.ETM(2, embeddings=vectors).fit(toy)

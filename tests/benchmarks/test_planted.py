import numpy as np
import pytest

from harness import planted


@pytest.fixture(scope="module")
def corpus():
    return planted.generate(6000, 400, 240_000, 8, num_held_out=50)


def test_sizes_are_as_asked(corpus):
    assert corpus.counts.shape == (6000, 400)
    assert corpus.held_out.shape == (50, 400)
    assert corpus.counts.nnz == pytest.approx(240_000, rel=0.03)
    assert corpus.counts.sum(1).min() >= 1


def test_topics_are_sparse_distributions(corpus):
    topics = corpus.topic_word.toarray()
    np.testing.assert_allclose(topics.sum(1), 1)
    assert set((topics > 0).sum(0)) <= set(range(1, planted.TOPICS_PER_WORD + 1))


def test_word_frequencies_follow_zipf(corpus):
    curve = 1 / (np.arange(1, 401) + planted.ZIPF_OFFSET)
    expected = corpus.prevalence @ corpus.topic_word
    np.testing.assert_allclose(np.sort(expected)[::-1], curve / curve.sum())
    observed = np.asarray(corpus.counts.sum(0)).ravel() / corpus.counts.sum()
    assert np.abs(observed - expected).sum() < 0.06


def test_words_co_occur_as_the_planted_topics_imply(corpus):
    counts, topics = corpus.counts.toarray().astype(float), corpus.topic_word.toarray()
    pairs = counts.T @ counts - np.diag(counts.sum(0))
    alpha = planted.CONCENTRATION * corpus.prevalence
    second_moment = (np.outer(alpha, alpha) + np.diag(alpha)) / (alpha.sum() * (alpha.sum() + 1))
    expected = topics.T @ second_moment @ topics
    assert np.linalg.norm(pairs / pairs.sum() - expected) < 0.1 * np.linalg.norm(expected)


def test_topics_depend_on_the_seed_but_not_on_the_number_of_documents(corpus):
    same, other = (planted.generate(30, 400, 600, 8, 5, seed=seed) for seed in (0, 1))
    assert (same.topic_word != corpus.topic_word).nnz == 0
    assert (other.topic_word != corpus.topic_word).nnz > 0


def test_a_shape_too_large_to_hold_dense_is_drawn_in_blocks(monkeypatch):
    monkeypatch.setattr(planted, "BLOCK_ENTRIES", 300_000)
    counts = planted.generate(200_000, 500_000, 600_000, 4, 5).counts
    assert counts.shape == (200_000, 500_000)
    assert counts.nnz == pytest.approx(600_000, rel=0.03)


@pytest.mark.parametrize(
    ("sizes", "message"),
    [
        ((10, 5, 20, 6), "one word a topic"),
        ((10, 5, 9, 2), "one non-zero a document"),
        ((10, 20, 300, 2), "fewer non-zeros"),
    ],
)
def test_impossible_sizes_are_refused(sizes, message):
    with pytest.raises(ValueError, match=message):
        planted.generate(*sizes, num_held_out=5)

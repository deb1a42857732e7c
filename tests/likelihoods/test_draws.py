"""The sampler's draws have the right distribution on both kernels."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import sparse, special, stats

from tests.likelihoods.layouts import KERNELS, laid_out
from topica.likelihoods import dispatch

KEY = jax.random.key(0)
draw = jax.jit(dispatch.draw_topics)


def factors(rng, docs, size, *words):
    shape = *words[:-1], size, words[-1]
    return rng.gamma(2, size=(docs, size)).astype("f4"), rng.gamma(2, size=shape).astype("f4")


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("size, groups", [(1, 0), (5, 0), (21, 3), (70, 0)])
def test_every_token_is_drawn_once_with_the_sweeps_mean(kernel, size, groups):
    rng = np.random.default_rng(size)
    counts = rng.poisson(1, (30, 40)) * rng.choice([1, 12, 300], (30, 40), p=[0.9, 0.09, 0.01])
    counts[3], counts[7, 1] = 0, 100_000
    shares, topics = factors(rng, 30, size, *[groups] * bool(groups), 40)
    shares[:, 1::4] = 0
    group = rng.integers(groups, size=30) if groups else None
    args = laid_out(counts, size, kernel), shares, topics, group
    draws = [draw(key, *args) for key in jax.random.split(KEY, 100)]
    by_doc, by_word = (np.array(x) for x in zip(*draws, strict=True))
    assert by_word.shape[1:] == topics.shape and by_word.dtype == by_doc.dtype == np.float32
    assert (by_doc % 1 == 0).all() and (by_word % 1 == 0).all()
    assert (by_doc.sum(2) == counts.sum(1)).all()
    by_word_alone = by_word.reshape(100, -1, size, 40).sum(1)
    assert (by_word_alone.sum(1) == counts.sum(0)).all()
    assert (by_word_alone.sum(2) == by_doc.sum(1)).all()
    assert not by_doc[:, :, 1::4].any()
    _, doc_slope, word_slope = jax.jit(dispatch.sweep)(*args)
    for found, mean in (by_doc, shares * doc_slope), (by_word, topics * word_slope):
        assert (np.abs(found.mean(0) - mean) < 5 * np.sqrt(mean / 100) + 0.03).all()


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("count", [1, 7, 40, 2000])
def test_one_words_tokens_are_binomial_and_independent_between_documents(kernel, count):
    weights = np.linspace(1, 3, 11, dtype="f4")
    counts = laid_out(np.full((20_000, 1), count), 11, kernel)
    by_doc = np.array(draw(KEY, counts, np.ones((20_000, 11), "f4"), weights[:, None], None)[0])
    rng = np.random.default_rng(0)
    for found, p in zip(by_doc.T, weights / weights.sum(), strict=True):
        law = stats.binom(count, p)
        uniform = law.cdf(found) - rng.random(len(found)) * law.pmf(found)
        assert stats.kstest(uniform, "uniform").pvalue > 1e-4
        assert abs(np.corrcoef(found[1:], found[:-1])[0, 1]) < 0.035


@pytest.mark.parametrize("kernel", KERNELS)
def test_fractional_counts_are_rounded_at_random(kernel):
    counts = laid_out(np.tile([0.25, 2.5, 3], (4000, 1)), 2, kernel)
    by_doc, by_word = draw(KEY, counts, np.ones((4000, 2), "f4"), np.ones((2, 3), "f4"), None)
    assert set(np.array(by_doc).sum(1)) == {5, 6, 7}
    np.testing.assert_allclose(by_word.sum(0) / 4000, [0.25, 2.5, 3], atol=0.03)


@pytest.mark.parametrize("kernel", KERNELS)
def test_a_word_that_no_topic_can_produce_spoils_its_document_alone(kernel):
    counts = laid_out(np.array([[2, 1], [3, 0], [0, 5000]]), 2, kernel)
    topics = np.array([[1, 0], [1, 0]], "f4")
    by_doc = draw(KEY, counts, np.ones((3, 2), "f4"), topics, None)[0]
    assert np.isnan(by_doc).tolist() == [[True] * 2, [False] * 2, [True] * 2]


@pytest.mark.parametrize("kernel", KERNELS)
def test_tokens_stay_on_their_documents_paths(kernel):
    counts = laid_out(sparse.eye_array(2) * 900, 3, kernel)
    levels, nodes = jnp.array([[1.0, 2], [2, 1]]), jnp.array([[0, 1], [0, 2]])
    by_level, by_word = dispatch.draw_levels(KEY, counts, levels, jnp.ones((3, 2)), nodes)
    np.testing.assert_allclose(by_level, [[300, 600], [600, 300]], atol=60)
    (a, b), (c, d) = by_level.tolist()
    assert by_word.tolist() == [[a, c], [b, 0], [0, d]]


@pytest.mark.parametrize("kernel", KERNELS)
def test_log_gamma_draws_follow_their_law_from_tiny_shapes_to_huge(kernel, monkeypatch):
    monkeypatch.setenv("TOPICA_KERNEL", "jax" if kernel == "jax" else "")
    shapes = np.array([1e-3, 0.05, 0.999, 1, 2.5, 40, 1e6], "f4")
    draws = np.array(dispatch.log_gamma_draw(KEY, np.tile(shapes, (100_001, 1))), float)
    for shape, found in zip(shapes.astype(float), draws.T, strict=True):
        tail = np.exp(shape * np.minimum(found, -30) - special.gammaln(shape + 1))
        uniform = np.where(found < -30, tail, special.gammainc(shape, np.exp(found)))
        assert stats.kstest(uniform, "uniform").pvalue > 1e-3
        assert abs(np.corrcoef(uniform[8:], uniform[:-8])[0, 1]) < 0.015
    edges = dispatch.log_gamma_draw(KEY, jnp.array([0, -1, np.nan, np.inf]))
    np.testing.assert_array_equal(edges, [-np.inf, np.nan, np.nan, np.inf])
    assert dispatch.log_gamma_draw(KEY, 2).shape == ()

"""The sparse likelihoods against NumPyro's dense distributions."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest
from jax.scipy.special import logsumexp
from scipy import sparse

from topica import Admixture, GaussianFactors, Mixture, PoissonFactors
from topica.likelihoods import kernel
from topica.likelihoods.layout import Layout, choose_layout, pack

D, K, V, G = 11, 3, 23, 2
LAYOUTS = ["tail", "head", "grouped"]
KINDS = [Admixture, PoissonFactors, Mixture, GaussianFactors]


def case(layout):
    """Counts with an empty row and an unused word, in several tiles with padding."""
    rng = np.random.default_rng(0)
    dense = rng.poisson(1.0, (D, V))
    dense[4], dense[:, 7] = 0, 0
    head = np.array([0, 3, 7, 20] if layout == "head" else [], np.int32)
    counts = pack(sparse.csr_array(dense), Layout(head, 4, 5, 11, 4), np.float32)
    grouped = layout == "grouped"
    topics = rng.dirichlet(np.ones(V), (G, K) if grouped else K).astype("f4")
    shares = rng.dirichlet(np.ones(K), D).astype("f4")
    return dense, counts, shares, topics, rng.integers(G, size=D) if grouped else None


def each(topics, group):
    return jnp.broadcast_to(topics, (D, K, V)) if group is None else topics[group]


def reference(kind, dense, shares, topics):
    mean = jnp.einsum("dk,dkv->dv", shares, topics)
    if kind is Admixture:
        return dist.Multinomial(dense.sum(1), mean, validate_args=False).log_prob(dense)
    if kind is PoissonFactors:
        return dist.Poisson(mean).log_prob(dense).sum(1)
    if kind is GaussianFactors:
        return dist.Normal(mean, 0.7).log_prob(dense).sum(1)
    words = dist.Multinomial(dense.sum(1)[:, None], topics, validate_args=False)
    return logsumexp(jnp.log(shares) + words.log_prob(dense[:, None]), 1)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("kind", KINDS)
def test_log_prob_and_gradients_match_the_dense_distribution(kind, layout):
    dense, counts, shares, topics, group = case(layout)
    weights = np.linspace(-1, 2, D, dtype="f4")
    scale = [0.7] * (kind is GaussianFactors)

    def with_gradients(function):
        value, pull = jax.vjp(function, shares, topics)
        return value, *pull(weights)

    @jax.jit
    def routes(counts, dense):
        return (
            with_gradients(lambda s, t: reference(kind, dense, s, each(t, group))),
            with_gradients(lambda s, t: kind(s, t, *scale, group=group).log_prob(counts)),
            kind(shares, topics, *scale, group=group).log_prob(dense),
        )

    expected, found, from_dense = routes(counts, dense.astype("f4"))
    for ours, theirs in zip((*found, from_dense), (*expected, expected[0]), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=2e-4, atol=2e-4)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_information_and_projections_match_dense_algebra(layout):
    dense, counts, shares, topics, group = case(layout)

    @jax.jit
    def routes(counts, dense, shares, topics, group):
        hessian = jax.hessian(lambda s, t, c: -(c * jnp.log(s @ t)).sum())
        return (
            jax.vmap(hessian)(shares, each(topics, group), dense),
            kernel.information(counts, shares, topics, group),
            kernel.project_back(counts, shares, group, topics),
            counts.dense(),
        )

    hessians, information, back, unpacked = routes(counts, dense, shares, topics, group)
    np.testing.assert_allclose(information, hessians, rtol=1e-4)
    np.testing.assert_array_equal(unpacked, dense)
    members = [slice(None)] if group is None else [group == g for g in range(G)]
    expected = np.squeeze([shares[m].T @ dense[m] for m in members])
    np.testing.assert_allclose(back, expected, rtol=1e-5)


@pytest.mark.parametrize("seed", range(8))
def test_every_chosen_layout_holds_exactly_the_counts(seed):
    rng = np.random.default_rng(seed)
    rows, words = (900, 700) if seed < 2 else rng.integers(1, 60, 2)
    blocks = [rng.poisson(8 / np.arange(1, words + 1) ** 0.6, (rows, words)) for _ in range(2)]
    parts = [sparse.csr_array(block) for block in blocks]
    layout = choose_layout(parts, int(rng.integers(1, 200)), coarse=seed > 5)
    assert bool(len(layout.head_words)) == (seed < 2)
    for dense, part in zip(blocks, parts, strict=True):
        counts, found = pack(part, layout, np.float32), np.zeros(dense.shape)
        np.add.at(found, (counts.rows[..., None], counts.words), counts.values)
        found[:, counts.head_words] += np.concatenate(counts.head)[:rows]
        np.testing.assert_array_equal(found, dense)
        np.testing.assert_array_equal(part.toarray(), dense)


@pytest.mark.parametrize("kind", KINDS)
def test_samples_have_the_right_mean_and_variance(kind):
    _, _, shares, topics, group = case("grouped")
    total, size = np.arange(D) * 5, 2000
    fn = kind(shares, topics, group=group, total_count=total)
    draws = np.asarray(jax.jit(lambda key: fn.sample(key, (size,)))(jax.random.key(0)))
    assert draws.shape == (size, D, V)
    n, probs = total[:, None], np.einsum("dk,dkv->dv", shares, topics[group])
    mean, variance = probs, probs if kind is PoissonFactors else np.ones((D, V))
    if kind in (Admixture, Mixture):
        assert (draws.sum(2) == total).all()
        mean, variance = n * probs, n * probs * (1 - probs)
    if kind is Mixture:
        between = np.einsum("dk,dkv->dv", shares, topics[group] ** 2) - probs**2
        variance = variance + n * (n - 1) * between
    assert (np.abs(draws.mean(0) - mean) <= 5 * np.sqrt(variance / size)).all()
    assert draws.var(0).sum() == pytest.approx(variance.sum(), rel=0.04)


def test_misshapen_arguments_are_named():
    _, counts, shares, topics, _ = case("tail")
    with pytest.raises(ValueError, match=r"shares of shape \(documents, topics\) first"):
        Admixture(topics, shares)
    with pytest.raises(ValueError, match="without group="):
        Admixture(shares, topics[None])
    with pytest.raises(ValueError, match="one integer a document"):
        Admixture(shares, topics[None], group=np.zeros(D))
    with pytest.raises(ValueError, match="total_count="):
        Mixture(shares, topics).sample(jax.random.key(0))
    with pytest.raises(TypeError, match="dense_counts"):
        np.asarray(counts)

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest
from scipy import special
from scipy.special import betaln

from topica.inference.posterior.factors import Dirichlet, Gamma
from topica.likelihoods.special import digamma, lgamma, log_rising

X = np.concatenate([np.logspace(-8, 12, 2000), np.linspace(0.5, 4, 500)]).astype(np.float32)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (digamma, special.digamma),
        (lgamma, special.gammaln),
        (jax.vmap(jax.grad(lgamma)), special.digamma),
        (jax.vmap(jax.grad(digamma)), lambda x: special.polygamma(1, x)),
    ],
)
def test_gamma_functions_and_their_derivatives_match_scipy(ours, theirs):
    np.testing.assert_allclose(jax.jit(ours)(X), theirs(X.astype(float)), rtol=3e-6, atol=3e-6)


@pytest.mark.parametrize(("ours", "theirs"), [(Dirichlet, dist.Dirichlet), (Gamma, dist.Gamma)])
def test_divergences_match_numpyro(ours, theirs):
    shape = (2, len(ours._fields), 5, 4)
    own, prior = np.random.default_rng(0).uniform(0.1, 9, shape).astype(np.float32)

    @jax.jit
    def both(own, prior):
        found = ours(*own).minus_kl(ours(*prior), ours(*own).mean_log())
        return -found, dist.kl_divergence(theirs(*own), theirs(*prior))

    np.testing.assert_allclose(*both(own, prior), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("count", [0, 1, 7, 1e3, 1e7])
def test_log_rising_keeps_its_differences_at_any_size(count):
    x = np.float32([1e-5, 0.03, 1, 40, 5e3, 1e10])
    ours = np.asarray(log_rising(jnp.asarray(x), jnp.float32(count)), float)
    exact = -betaln(x.astype(float), count) if count else np.zeros(len(x))
    np.testing.assert_allclose(ours - ours[2], exact - exact[2], rtol=2e-6, atol=1e-5)

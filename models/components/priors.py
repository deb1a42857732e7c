"""The sites of topics and of shares, under the usual priors."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from jax import Array
from jax.scipy.linalg import solve_triangular

from topica.inference.options import check_positive
from topica.inference.tracing.docs import Docs


def check_prior(name: str, value: float | None) -> float | None:
    """A prior's setting: positive, or None for its default."""
    return None if value is None else check_positive(name, value)


def hyperparameter(
    name: str, value: Any, hyperprior: Any, init_value: Any = None, *, svi: bool = True
) -> Any:
    """`value`, or if that is None a site `name` that is learned under `hyperprior`.

    SVI fits one value for it, from `init_value` if there is one, and a sampler draws it. With
    ``svi=False`` SVI leaves it at that first value, which suits the scale of many sparse effects:
    the ELBO would take it to zero.
    """
    if value is not None:
        return value
    hints = {"hyperparameter": svi or "sampled", "init_value": init_value}
    return numpyro.sample(name, hyperprior.to_event(), infer=hints)


def log_normal(median: float, spread: float, *shape: int) -> Any:
    """A hyperprior under which a value is within a factor exp(2 * spread) of its median."""
    return dist.LogNormal(math.log(median), spread).expand(shape)


def topic_prior(docs: Docs, eta: Any) -> Array:
    """Each word's pseudo-count in a topic: (V,), or `eta` itself if that is an array."""
    eta = hyperparameter("eta", eta, log_normal(0.1, 1.5))
    return eta if jnp.ndim(eta) else jnp.full(docs.num_words, eta)


def dirichlet_topics(
    docs: Docs, num_topics: int, eta: Any = None, *, name: str = "topic_word", moves: bool = False
) -> Array:
    """A site of topics, (K, V), with a Dirichlet prior `eta`: a number, (V,) or (K, V).

    By default `eta` is learned. With `moves`, K is only a bound, and the driver may merge, delete
    and split the topics.
    """
    prior = dist.Dirichlet(topic_prior(docs, eta))
    with numpyro.plate("topics", num_topics):
        return numpyro.sample(name, prior, infer={"moves": True} if moves else None)


def dirichlet_shares(docs: Docs, num_topics: int, alpha: float | None = None) -> Array:
    """The site `doc_topic`, (n, K), with a Dirichlet prior `alpha` that by default is learned."""
    prior = jnp.full(num_topics, hyperparameter("alpha", alpha, log_normal(0.2, 1.5, num_topics)))
    with docs.plate():
        return numpyro.sample("doc_topic", dist.Dirichlet(prior))


def gamma_topics(
    docs: Docs, num_topics: int, eta: Any = None, rate: float = 1.0, *, name: str = "topic_word"
) -> Array:
    """A site of Gamma intensities, (K, V), whose shape `eta` is a number, (V,) or (K, V).

    Scaled to sum to 1, its rows are Dirichlet. So topics that a program multiplies by something
    keep the fast route as this site under ``Admixture(normalize=True)``.
    """
    prior = dist.Gamma(topic_prior(docs, eta), rate)
    with numpyro.plate("topics", num_topics):
        return numpyro.sample(name, prior.to_event(1))


def gamma_shares(docs: Docs, num_topics: int, alpha: float, rate: Any) -> Array:
    """The site `doc_topic`, (n, K), as Gamma intensities; `rate` is a number or (n, 1)."""
    with docs.plate():
        prior = dist.Gamma(jnp.full(num_topics, alpha), rate)
        return numpyro.sample("doc_topic", prior.to_event(1))


def normalised(weights: Any) -> Any:
    """A NumPy or JAX array, scaled to sum to 1 along its last axis."""
    return weights / weights.sum(-1, keepdims=True)


class MultivariateNormal(dist.MultivariateNormal):
    """For many documents under one covariance: one matrix product, and no triangular solves."""

    def log_prob(self, value: Any) -> Array:
        size = self.event_shape[0]
        lower = self.scale_tril.reshape(size, size)
        white = (value - self.loc) @ solve_triangular(lower, jnp.eye(size), lower=True).T
        constant = jnp.log(jnp.diagonal(lower)).sum() + 0.5 * size * math.log(2 * math.pi)
        return -0.5 * jnp.square(white).sum(-1) - constant


def logistic_normal_shares(docs: Docs, mean: Array) -> Array:
    """The site `doc_topic`, (n, K): the softmax of `logits` ~ Normal(mean, learned covariance).

    The covariance's inverse-Wishart prior has mean 2 I, and the weight of K + 1 documents.
    """
    size = mean.shape[-1]
    root = math.sqrt(2 * (size + 1)) * jnp.eye(size)
    hyperprior = dist.InverseWishartCholesky(2.0 * size + 2, scale_tril=root)
    # A wide start lets documents specialise while the topics form, and a variance grows slowly.
    scale_tril = hyperparameter("scale_tril", None, hyperprior, 2 * jnp.eye(size))
    with docs.plate():
        logits = numpyro.sample("logits", MultivariateNormal(mean, scale_tril=scale_tril))
        return numpyro.deterministic("doc_topic", jax.nn.softmax(logits))

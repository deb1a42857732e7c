"""The sites of topics and of shares, under the usual priors."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from jax import Array
from jax.scipy.linalg import solve_triangular
from numpyro.distributions import constraints

from topica.inference.options import check_positive
from topica.inference.tracing.docs import Docs
from topica.models.shared.default_priors import default_eta, first_alpha

SHORT_LENGTH = 32  # the typical length up to which a learned document prior is bounded


def check_prior(name: str, value: float | None) -> float | None:
    """A prior's setting: positive, or None for its default."""
    return None if value is None else check_positive(name, value)


def topic_prior(docs: Docs, num_topics: int, eta: Any) -> Array:
    """Each word's pseudo-count in a topic: (V,), or `eta` itself if that is an array."""
    if eta is not None and jnp.ndim(eta):
        return eta
    return jnp.full(docs.num_words, default_eta(docs, num_topics) if eta is None else eta)


def dirichlet_topics(
    docs: Docs, num_topics: int, eta: Any = None, *, name: str = "topic_word", moves: bool = False
) -> Array:
    """A site of topics, (K, V), with a Dirichlet prior `eta`: a number, (V,) or (K, V).

    With `moves`, K is only a bound, and the driver may merge, delete and split the topics.
    """
    prior = dist.Dirichlet(topic_prior(docs, 1 if moves else num_topics, eta))
    with numpyro.plate("topics", num_topics):
        return numpyro.sample(name, prior, infer={"moves": True} if moves else None)


def dirichlet_shares(docs: Docs, num_topics: int, alpha: float | None = None) -> Array:
    """The site `doc_topic`, (n, K), with a Dirichlet prior `alpha` that by default is learned."""
    # A prior that outweighs a short document would flatten its shares, and then fit them.
    heavy = docs.typical_length / (8 * num_topics)
    first, support = min(first_alpha(num_topics), heavy), constraints.positive
    if docs.typical_length <= SHORT_LENGTH:
        # Mean-field inference would raise it further, and give each word to one topic.
        first, support = min(first, 0.9 * heavy), constraints.interval(0.0, heavy)
    prior = jnp.full(num_topics, alpha or first)
    if alpha is None:
        prior = numpyro.param("alpha", prior, constraint=support)
    with docs.plate():
        return numpyro.sample("doc_topic", dist.Dirichlet(prior))


def gamma_topics(
    docs: Docs, num_topics: int, eta: Any = None, rate: float = 1.0, *, name: str = "topic_word"
) -> Array:
    """A site of Gamma intensities, (K, V), whose shape `eta` is a number, (V,) or (K, V).

    Scaled to sum to 1, its rows are Dirichlet. So topics that a program multiplies by something
    keep the fast route as this site under ``Admixture(normalize=True)``.
    """
    prior = dist.Gamma(topic_prior(docs, num_topics, eta), rate)
    with numpyro.plate("topics", num_topics):
        return numpyro.sample(name, prior.to_event(1))


def gamma_shares(docs: Docs, num_topics: int, alpha: float, rate: float) -> Array:
    """The site `doc_topic`, (n, K), as Gamma intensities of shape `alpha`."""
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
    """The site `doc_topic`, (n, K): the softmax of `logits` ~ Normal(mean, learned covariance)."""
    size = mean.shape[-1]
    constraint = constraints.scaled_unit_lower_cholesky
    # A wide start lets documents specialise while the topics form, and a variance grows slowly.
    scale_tril = numpyro.param("scale_tril", 2 * jnp.eye(size), constraint=constraint)
    # K imaginary documents, one along each axis, keep the covariance from becoming singular.
    spread = MultivariateNormal(jnp.zeros(size), scale_tril=scale_tril)
    numpyro.factor("covariance_prior", spread.log_prob(jnp.sqrt(size) * jnp.eye(size)).sum())
    with docs.plate():
        logits = numpyro.sample("logits", MultivariateNormal(mean, scale_tril=scale_tril))
        return numpyro.deterministic("doc_topic", jax.nn.softmax(logits))

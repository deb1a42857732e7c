"""Pieces of program that several models share."""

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

SHORT_LENGTH = 32  # the typical length up to which a learned document prior is bounded


def optional(name: str, value: float | None) -> float | None:
    """A prior's setting: positive, or None for its default."""
    return None if value is None else check_positive(name, value)


def default_eta(docs: Docs, num_topics: int, usual: float = 0.4) -> float:
    """Mean-field inference discounts each count by about a half, so 0.4 acts like a sampler's 0.01.

    A prior that weighs much against a topic's tokens kills the smaller topics, so it is cut for a
    large vocabulary and for a small corpus. Sizes are rounded, to share compiled code.
    """
    tokens = 2.0 ** round(math.log2(docs.num_docs)) * docs.typical_length / num_topics
    return min(usual, min(5000 * usual, max(tokens / 10, 0.02 * docs.num_words)) / docs.num_words)


def topic_prior(docs: Docs, num_topics: int, eta: float | None) -> Array:
    """Each word's pseudo-count in a topic, (V,)."""
    return jnp.full(docs.num_words, eta or default_eta(docs, num_topics))


def dirichlet_topics(docs: Docs, num_topics: int, eta: float | None) -> Array:
    """The site `topic_word`, (K, V), with a symmetric Dirichlet prior."""
    with numpyro.plate("topics", num_topics):
        return numpyro.sample("topic_word", dist.Dirichlet(topic_prior(docs, num_topics, eta)))


def movable_topics(docs: Docs, num_topics: int, eta: float | None) -> Array:
    """As `dirichlet_topics`, and the driver may merge, delete and split them."""
    with numpyro.plate("topics", num_topics):
        prior = dist.Dirichlet(topic_prior(docs, 1, eta))  # num_topics is only a bound
        return numpyro.sample("topic_word", prior, infer={"moves": True})


def occupied(sizes: Any) -> Any:
    """Which clusters hold half a document or more. The largest always counts."""
    return (sizes >= 0.5) | (sizes == sizes.max())


def first_alpha(num_topics: int) -> float:
    """Where a learned document prior starts: broad, but not so heavy that it starves topics."""
    return min(1.0, 20 / num_topics)


def dirichlet_shares(docs: Docs, num_topics: int, alpha: float | None) -> Array:
    """The site `doc_topic`, (n, K). Its Dirichlet prior is `alpha`, or else a learned param."""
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


def gamma_priors(alpha: float, eta: float | None, rate: float) -> dict[str, float | None]:
    """The checked settings of a Poisson factorization."""
    return {
        "alpha": check_positive("alpha", alpha),
        "eta": optional("eta", eta),
        "rate": check_positive("rate", rate),
    }


def gamma_topics(num_topics: int, prior: Array, rate: float, name: str = "topic_word") -> Array:
    """A site of Gamma intensities, (K, V), whose shapes `prior` are (V,) or (K, V)."""
    with numpyro.plate("topics", num_topics):
        return numpyro.sample(name, dist.Gamma(prior, rate).to_event(1))


def gamma_shares(docs: Docs, num_topics: int, alpha: float, rate: float) -> Array:
    """The site `doc_topic`, (n, K), as Gamma intensities."""
    with docs.plate():
        prior = dist.Gamma(jnp.full(num_topics, alpha), rate)
        return numpyro.sample("doc_topic", prior.to_event(1))


def normalised(weights: Any) -> Any:
    return weights / weights.sum(-1, keepdims=True)


def topic_weights(docs: Docs, num_topics: int, eta: float | None, rate: float = 1.0) -> Array:
    """The site `weights`, (K, V), whose rows are Dirichlet once they are scaled to sum to 1.

    For topics that a program multiplies by something: a Gamma site then keeps the fast route under
    `PoissonFactors` and ``Admixture(normalize=True)``.
    """
    return gamma_topics(num_topics, topic_prior(docs, num_topics, eta), rate, "weights")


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

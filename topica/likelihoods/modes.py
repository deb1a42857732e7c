"""Closed-form updates towards the posterior mode of a program that has only its two factors."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpyro.distributions as dist
from jax import Array, lax

from topica.likelihoods import dispatch
from topica.likelihoods.dispatch import Counts

FLOOR = 1e-14  # a multiplicative update could never leave zero
INNER_SWEEPS = 3  # over the K coordinates, which cost far less than a pass over the counts
INFER_SWEEPS, INFER_STEPS = 200, 300  # for new documents, which start from nothing


class ModeUpdate(NamedTuple):
    """A likelihood's alternating update. `fn` is the likelihood at the present factors."""

    name: str  # of its route
    priors: tuple[type, ...]  # the families that it can take in
    first_total: float  # the sum of a document's first shares
    # (fn, counts, (shares' prior, topics' prior), present (n, 1), sum over devices)
    # -> (log likelihood before the step (n,), shares, topics)
    step: Callable[..., tuple[Array, Array, Array]]
    infer_shares: Callable[[Any, Counts, Any], Array]  # (fn, counts, the shares' prior)


def _multiplicative_step(
    fn: Any, counts: Counts, priors: Any, present: Array, total: Callable[[Any], Any]
) -> tuple[Array, Array, Array]:
    value, doc_ratio, word_ratio = dispatch.sweep(counts, fn.shares, fn.topics, None)
    shares = _gamma_mode(priors[0], fn.shares * doc_ratio, fn.topics.sum(1))
    totals = total((fn.topics * word_ratio, (present * shares).sum(0)[:, None]))
    return value - fn._total_rate() - counts.log_factorials, shares, _gamma_mode(priors[1], *totals)


def _multiplicative_shares(fn: Any, counts: Counts, prior: Any) -> Array:
    def body(_: Array, shares: Array) -> Array:
        ratio = dispatch.sweep(counts, shares, fn.topics, None)[1]
        return _gamma_mode(prior, shares * ratio, fn.topics.sum(1))

    return lax.fori_loop(0, INFER_STEPS, body, fn.shares)


def _gamma_mode(prior: Any, counts: Array, exposure: Array) -> Array:
    shape = jnp.asarray(getattr(prior, "concentration", 1.0), float)
    return jnp.maximum((counts + (shape - 1)) / (prior.rate + exposure), FLOOR)


def _least_squares_step(
    fn: Any, counts: Counts, priors: Any, present: Array, total: Callable[[Any], Any]
) -> tuple[Array, Array, Array]:
    cross, gram = dispatch.project(counts, fn.topics, None), fn.topics @ fn.topics.T
    shares = _least_squares(priors[0], fn.shares, cross, gram, fn.scale, INNER_SWEEPS)
    cross = dispatch.project_back(counts, shares, None, fn.topics).T
    cross, gram = total((cross, shares.T @ (present * shares)))
    topics = _least_squares(priors[1], fn.topics.T, cross, gram, fn.scale, INNER_SWEEPS, flip=True)
    return fn.log_prob(counts), shares, topics.T


def _least_squares_shares(fn: Any, counts: Counts, prior: Any) -> Array:
    cross, gram = dispatch.project(counts, fn.topics, None), fn.topics @ fn.topics.T
    return _least_squares(prior, 0 * fn.shares, cross, gram, fn.scale, INFER_SWEEPS)


def _least_squares(
    prior: Any, value: Array, cross: Array, gram: Array, scale: Any, sweeps: int, flip: bool = False
) -> Array:
    """Minimise over `value` (N, K) by columns; `cross` is the data times the other factor.

    With `flip`, the prior is that of `value.T`.
    """
    precision: Any
    if isinstance(prior, dist.Exponential):
        precision, pull = 0.0, -prior.rate
    else:
        precision = prior.scale**-2.0
        pull = precision * getattr(prior, "loc", 0.0)
    shape = value.T.shape if flip else value.shape
    precision, pull = (jnp.broadcast_to(x * scale**2, shape) for x in (precision, pull))
    if not flip:
        precision, pull = precision.T, pull.T
    target = cross.T + pull
    floor = -jnp.inf if isinstance(prior, dist.Normal) else 0.0

    def column(i: Array, rows: Array) -> Array:
        k = i % len(gram)
        rest = target[k] - gram[k] @ rows + gram[k, k] * rows[k]
        return rows.at[k].set(jnp.maximum(rest / (gram[k, k] + precision[k] + 1e-20), floor))

    return lax.fori_loop(0, sweeps * len(gram), column, value.T).T


# Lee and Seung (2001).
MULTIPLICATIVE = ModeUpdate(
    "multiplicative",
    (dist.Gamma, dist.Exponential),
    1.0,
    _multiplicative_step,
    _multiplicative_shares,
)
# Cichocki and Phan (2009).
LEAST_SQUARES = ModeUpdate(
    "least squares",
    (dist.Normal, dist.HalfNormal, dist.Exponential),
    0.0,
    _least_squares_step,
    _least_squares_shares,
)

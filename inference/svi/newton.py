"""Newton steps and Laplace covariances for other sites inside the documents plate.

Wang and Blei (2013), with the curvature of Roberts, Stewart and Airoldi (2016), in which the
tokens' assignments are summed out.
"""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
from jax import Array, lax

from topica.inference.posterior.factors import Factors, Laplace, as_family
from topica.inference.runtime import sharding
from topica.inference.svi.surrogate import ExpectedCounts, Surrogate
from topica.inference.tracing.plan import Route
from topica.inference.tracing.program import Values

STEP_SIZES = (1.0, 0.4, 0.05, 0.0)  # of the line search; the last lets a document stay


def update(surrogate: Surrogate, expected: ExpectedCounts, raw: Values, name: str) -> Laplace:
    """One step for every document, scaled by its last covariance, with a line search."""
    loc, root = as_family(surrogate.factors[name], Laplace)

    def objective(at: Array) -> Array:
        return surrogate.bound(expected, {**raw, name: at}, [name])[0]

    gradient = jax.grad(lambda at: objective(at).sum())(loc).reshape(len(loc), -1)
    step = jnp.einsum("dij,dj->di", root, jnp.einsum("dij,di->dj", root, gradient))
    step /= jnp.maximum(1, jnp.abs(step).max(1, keepdims=True) / 4)
    sizes = jnp.array(STEP_SIZES)
    values = jax.vmap(lambda size: objective(loc + size * step.reshape(loc.shape)))(sizes)
    best = sizes[jnp.where(jnp.isnan(values), -jnp.inf, values).argmax(0)]
    return Laplace(loc + (best[:, None] * step).reshape(loc.shape), root)


def update_covariance(surrogate: Surrogate, expected: ExpectedCounts) -> Factors:
    """Each Newton site's factor, with the covariance at its present value."""
    factors, ready = Factors(), jnp.array(True)
    for name in surrogate.plan.on(Route.NEWTON):
        held = -_jacobian(jax.grad(_total(surrogate, expected, name)), surrogate.raw[name])
        identity = jnp.eye(held.shape[1])
        # Where the bound is not concave, its diagonal's size still gives an ascent direction.
        lower = jnp.sqrt(jnp.abs(jnp.diagonal(held, axis1=1, axis2=2)) + 1e-2)[:, None] * identity
        lower = _cholesky_or(jnp.where(ready, held, 0), lower, 1e-3)
        if surrogate.plan.traits.by_token and name in surrogate.plan.feeding("shares"):
            marginal = held - _hidden(surrogate, expected, name)
            lower = _cholesky_or(jnp.where(_after(lower), marginal, 0), lower, 0.15)
        root = _each(_inverse, lower).mT
        factors[name], ready = Laplace(surrogate.raw[name], root), _after(root)
    return factors


def update_covariance_if(due: Array, surrogate: Surrogate, expected: ExpectedCounts) -> Factors:
    kept = {name: surrogate.factors[name] for name in surrogate.plan.on(Route.NEWTON)}
    return kept and lax.cond(due, lambda: update_covariance(surrogate, expected), lambda: kept)


def log_volume(factor: Laplace) -> Array:
    """What Laplace's method adds to the log joint at the mode, (n,)."""
    pivots = jnp.diagonal(factor.root, axis1=1, axis2=2)
    return (jnp.log(pivots) + 0.5 * jnp.log(2 * jnp.pi)).sum(1)


def _total(surrogate: Surrogate, expected: ExpectedCounts, name: str) -> Callable[[Array], Array]:
    return lambda at: surrogate.bound(expected, {**surrogate.raw, name: at}, [name])[0].sum()


def _hidden(surrogate: Surrogate, expected: ExpectedCounts, name: str) -> Array:
    """The curvature that holding the assignments adds: that of the counts' covariance."""

    def log_shares(at: Array) -> Array:
        return jnp.log(surrogate.weights(surrogate.geometric, {**surrogate.raw, name: at})[0][0])

    (shares, topics), fn = surrogate.weights(surrogate.geometric, surrogate.raw)
    information = fn._information(surrogate.block.counts, shares, topics)
    covariance = expected.shares[..., None] * jnp.eye(shares.shape[1])
    covariance -= shares[:, :, None] * information * shares[:, None]
    jacobian = _jacobian(log_shares, surrogate.raw[name])
    return jacobian.mT @ covariance @ jacobian


def _jacobian(function: Callable[[Array], Array], at: Array) -> Array:
    """(n, outputs, inputs). Documents are independent, so one direction serves them all."""

    linear = jax.linearize(function, at)[1]

    def column(direction: Array) -> Array:
        tangent = jnp.broadcast_to(direction.reshape(at.shape[1:]), at.shape)
        return linear(tangent).reshape(len(at), -1)

    # One direction at a time stays in cache.
    return jnp.moveaxis(lax.map(column, jnp.eye(at.size // len(at))), 0, 2)


def _cholesky_or(matrices: Array, fallback: Array, least: float) -> Array:
    """Cholesky factors, but `fallback` where one fails or a pivot is under `least` times its."""
    lower = _each(partial(lax.linalg.cholesky, symmetrize_input=False), matrices)
    pivots, reference = (jnp.diagonal(x, axis1=1, axis2=2) for x in (lower, fallback))
    return jnp.where((pivots > least * reference).all(1)[:, None, None], lower, fallback)


def _inverse(lower: Array) -> Array:
    identity = jnp.broadcast_to(jnp.eye(lower.shape[-1]), lower.shape)
    return lax.linalg.triangular_solve(lower, identity, left_side=True, lower=True)


def _each(function: Callable[[Array], Array], matrices: Array) -> Array:
    """Several CPU devices cannot be ordered as `_after` does, so they take a matrix at a time."""
    singly = sharding.count() > 1 and sharding.current().on_cpu
    return lax.map(function, matrices) if singly else function(matrices)


def _after(earlier: Array) -> Array:
    """True, once `earlier` is computed.

    jaxlib's batched LAPACK calls each block a thread of a pool and wait for the others, so two
    at once deadlock a two-core machine. Reading this orders them.
    """
    return earlier[0, 0, 0] != jnp.inf

"""Newton steps and Laplace covariances for other sites inside the documents plate.

Wang and Blei (2013), with the curvature of Roberts, Stewart and Airoldi (2016), in which the
tokens' assignments are summed out.
"""

import jax
import jax.numpy as jnp
from jax import Array, lax

from topica.inference.factors import Laplace
from topica.inference.program import Values
from topica.inference.surrogate import Expected, Surrogate
from topica.likelihoods import Mixture, kernel

STEP_SIZES = (1.0, 0.5, 0.15, 0.02, 0.0)


def update(
    surrogate: Surrogate, expected: Expected, raw: Values, name: str, refresh: Array
) -> Laplace:
    """One step for every document. The covariance, which is dear, is renewed only on `refresh`."""
    old = surrogate.factors[name]
    loc = old.loc.reshape(len(old.loc), -1)

    def at(flat: Array) -> Values:
        return {**raw, name: flat.reshape(old.loc.shape)}

    def objective(flat: Array) -> Array:
        return surrogate.bound(expected, at(flat), [name])[0]

    gradient, curvature = jax.linearize(jax.grad(lambda flat: objective(flat).sum()), loc)

    def columns(linear: jax.tree_util.Partial) -> Array:
        # Documents are independent, so one direction serves them all.
        basis = jnp.eye(loc.shape[1])
        return jax.vmap(lambda e: linear(jnp.broadcast_to(e, loc.shape)), out_axes=2)(basis)

    def renewed() -> Array:
        held = -columns(curvature)
        # Where the bound is not concave, its diagonal's size still gives an ascent direction.
        diagonal = jnp.sqrt(jnp.abs(jnp.diagonal(held, axis1=1, axis2=2)) + 1e-2)
        lower = _cholesky_or(held, diagonal[..., None] * jnp.eye(loc.shape[1]), 1e-3)
        plan = surrogate.plan
        if name in plan.feeding("shares") and plan.likelihood is not Mixture:
            (shares, topics), group = surrogate.weights(surrogate.geometric, surrogate.raw)
            log_shares = jax.linearize(
                lambda flat: jnp.log(surrogate.weights(surrogate.geometric, at(flat))[0][0]), loc
            )[1]
            jacobian = columns(log_shares)
            information = kernel.information(surrogate.block.counts, shares, topics, group)
            # The covariance of the expected counts is what holding the assignments hides.
            hidden = expected.shares[..., None] * jnp.eye(shares.shape[1])
            hidden -= shares[:, :, None] * information * shares[:, None]
            lower = _cholesky_or(held - jacobian.mT @ hidden @ jacobian, lower, 0.15)
        identity = jnp.broadcast_to(jnp.eye(loc.shape[1]), lower.shape)
        return lax.linalg.triangular_solve(lower, identity, left_side=True, lower=True).mT

    root = lax.cond(refresh, renewed, lambda: old.root)
    step = (root * (root * gradient[:, :, None]).sum(1)[:, None]).sum(2)
    step /= jnp.maximum(1, jnp.abs(step).max(1, keepdims=True) / 4)
    sizes = jnp.array(STEP_SIZES)
    values = jax.vmap(lambda size: objective(loc + size * step))(sizes)
    best = sizes[jnp.where(jnp.isnan(values), -jnp.inf, values).argmax(0)]
    return Laplace((loc + best[:, None] * step).reshape(old.loc.shape), root)


def log_volume(factor: Laplace) -> Array:
    """What Laplace's method adds to the log joint at the mode, (n,)."""
    pivots = jnp.diagonal(factor.root, axis1=1, axis2=2)
    return (jnp.log(pivots) + 0.5 * jnp.log(2 * jnp.pi)).sum(1)


def _cholesky_or(matrices: Array, fallback: Array, least: float) -> Array:
    """Cholesky factors, but `fallback` where one fails or a pivot is under `least` times its."""
    lower = lax.linalg.cholesky(matrices, symmetrize_input=False)
    pivots, reference = (jnp.diagonal(x, axis1=1, axis2=2) for x in (lower, fallback))
    return jnp.where((pivots > least * reference).all(1)[:, None, None], lower, fallback)

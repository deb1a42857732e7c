"""One step of Hamiltonian Monte Carlo on one site, which tunes itself during the warm-up.

Neal (2011). MCMC using Hamiltonian dynamics. A local site's documents are independent given the
rest, so each has its own step size and is accepted on its own.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from topica.inference.runtime import sharding

TARGET_ACCEPTANCE = 0.75
TRAJECTORY = 1.3  # in standard deviations; at pi / 2 a Gaussian's draws are independent
LOCAL_LEAPFROGS, MAX_LEAPFROGS = 3, 12
FIRST_PRECISION, LEAST_PRECISION = 10.0, 1e-3
SHIFTS = 0.03, 2.0  # the range of a shift's size, which is drawn on a log scale
FORGETFUL = 6  # updates in which the precision all but forgets the ones before

# The summands of a log density. Differences are taken before sums, as float32 requires.
Terms = Callable[[Array], list[Array]]


class Tuning(NamedTuple):
    precision: Any  # the mass matrix's diagonal, shaped like the site
    log_step: Any  # (n,) for a local site, else one number

    @staticmethod
    def first(position: np.ndarray, local: bool) -> "Tuning":
        rows = position.shape[:local]
        size = math.prod(position.shape[local:])
        log_step = np.full(rows, np.log(0.8) - np.log(max(size, 1)) / 4, position.dtype)
        return Tuning(np.full_like(position, FIRST_PRECISION), log_step)


def step(
    key: Array,
    terms: Terms,
    reach: float,
    position: Array,
    tuning: Tuning,
    warming: Array,
    count: Array,
) -> tuple[Array, Tuning, Array]:
    """The new position, the tuning, and the acceptance probability, shaped like `log_step`.

    `count` is the number of earlier steps. For a global site, `terms` are one shard's part. A move
    further than `reach` in any coordinate is refused, as its reverse would be.
    """
    local = bool(tuning.log_step.ndim)
    pooled = (lambda x: x) if local else sharding.total
    terms = jax.jit(terms)  # so that the program is traced once

    def by_row(x: Array) -> Array:
        return x.reshape(*tuning.log_step.shape, -1).sum(-1)

    def spread(x: Array) -> Array:
        return x.reshape(x.shape + (1,) * (position.ndim - x.ndim))

    rows = tuning.log_step.size
    uniform = jax.random.uniform(key, (position.size + 2 * rows,), position.dtype, minval=1e-7)
    noise, jitter, chance = jnp.split(uniform, [position.size, position.size + rows])
    first = jnp.sqrt(2.0) * lax.erf_inv(2 * noise.reshape(position.shape) - 1)
    size = jnp.exp(tuning.log_step) * (0.75 + jitter.reshape(tuning.log_step.shape) / 2)
    leapfrogs: Any = LOCAL_LEAPFROGS
    if not local:
        leapfrogs = jnp.clip(jnp.round(TRAJECTORY / size), 1, MAX_LEAPFROGS).astype(int)
    scale = lax.rsqrt(tuning.precision)
    stride, probe = spread(size) * scale, jnp.where(first > 0, 0.5, -0.5) * scale

    def leapfrog(i: Array, carry: tuple[Array, ...]) -> tuple[Array, ...]:
        """Step -1, in the warm-up alone, measures the curvature between two nearby points."""
        at, momentum, bend = carry
        gradient = jax.grad(lambda x: sum(term.sum() for term in terms(x)))
        slope = pooled(gradient(jnp.where(i < 0, at + probe, at)))
        kick = jnp.where((i == 0) | (i == leapfrogs), 0.5, 1.0) * stride * slope
        momentum = jnp.where(i < 0, momentum, momentum + kick)
        at = jnp.where((i < 0) | (i == leapfrogs), at, at + stride * momentum)
        return at, momentum, jnp.where(i < 0, slope, jnp.where(i == 0, bend - slope, bend))

    start = position, first, jnp.zeros_like(position)
    proposal, last, bend = lax.fori_loop(-warming.astype(int), leapfrogs + 1, leapfrog, start)
    gain = pooled(sum(map(by_row, _changes(terms, proposal, position))))
    gain += by_row((first - last) * (first + last)) / 2
    near = by_row(jnp.abs(proposal - position) > reach) == 0
    acceptance = jnp.where(near & jnp.isfinite(gain), jnp.exp(jnp.minimum(gain, 0)), 0)
    accepted = chance.reshape(acceptance.shape) < acceptance
    tuned = _tune(tuning, bend / probe, acceptance, count)
    tuning = jax.tree.map(lambda new, old: jnp.where(warming, new, old), tuned, tuning)
    return jnp.where(spread(accepted), proposal, position), tuning, acceptance


def shift(key: Array, terms: Terms, position: Array) -> Array:
    """A Metropolis step that adds one number to each row of a global site.

    Under a softmax only the prior holds a row's level, along which HMC's short steps would crawl.
    """
    rows = position.shape[:-1]
    uniform = jax.random.uniform(key, (math.prod(rows) + 2,), position.dtype, minval=1e-7)
    size = SHIFTS[0] * (SHIFTS[1] / SHIFTS[0]) ** uniform[0]
    proposal = position + size * (2 * uniform[2:] - 1).reshape(*rows, 1)
    gain = sharding.total(sum(x.sum() for x in _changes(terms, proposal, position)))
    return jnp.where(jnp.log(uniform[1]) < gain, proposal, position)


def _changes(terms: Terms, proposal: Array, position: Array) -> list[Array]:
    # Side by side, XLA would write the difference over an input, and then not vectorise it.
    return [x[0] - x[1] for x in lax.map(terms, jnp.stack([proposal, position]))]


def _tune(tuning: Tuning, curvature: Array, acceptance: Array, count: Array) -> Tuning:
    """The precision is the root mean square of the secants, which equilibrates the Hessian.

    Unlike the draws' variance, that is the spread given the other sites, and it holds far from
    the posterior too (Dauphin, de Vries and Bengio 2015).
    """
    weight = jnp.where(count < FORGETFUL, 0.75, jnp.maximum(1 / (count - FORGETFUL + 2), 0.05))
    bounded = jnp.minimum(jnp.abs(curvature), 1e3 * tuning.precision)
    squares = (1 - weight) * jnp.square(tuning.precision) + weight * jnp.square(bounded)
    precision = jnp.where(jnp.isfinite(squares), jnp.sqrt(squares), 4 * tuning.precision)
    rate = jnp.where(count < 2, 0, 0.6 * lax.rsqrt(1 + count / 5))
    log_step = jnp.minimum(tuning.log_step + rate * (acceptance - TARGET_ACCEPTANCE), 0.2)
    return Tuning(jnp.clip(precision, LEAST_PRECISION, 1e15), log_step)

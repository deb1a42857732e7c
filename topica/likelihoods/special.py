"""Gamma functions for positive arguments.

XLA's own handle negative arguments too, and in float32 cost several times as much to compile and
to run. These shift the argument by three and sum Stirling's series, good to float32's precision.
"""

import math
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy import special


def digamma(x: Array) -> Array:
    if x.dtype != jnp.float32:
        return special.digamma(x)
    y = x + 3
    inverse = 1 / y
    z = inverse * inverse
    series = z * (1 / 12 - z * (1 / 120 - z * (1 / 252 - z / 240)))
    return jnp.log(y) - 0.5 * inverse - series - 1 / x - (2 * x + 3) / ((x + 1) * (x + 2))


def lgamma(x: Array) -> Array:
    if x.dtype != jnp.float32:
        return special.gammaln(x)
    y = x + 3
    inverse = 1 / y
    series = _series(inverse)
    shift = (x * inverse) * ((x + 1) * inverse) * ((x + 2) * inverse)
    return (x - 0.5) * jnp.log(y) - y + 0.5 * math.log(2 * math.pi) + series - jnp.log(shift)


@jax.custom_jvp
def log_rising(x: Array, count: Array) -> Array:
    """lgamma(x + count) - lgamma(x), less a function of the count alone, which is 0 at 0.

    Leaving that out keeps the result of the order of the smaller argument, so that its differences
    in x survive float32.
    """
    if x.dtype != jnp.float32:
        return special.gammaln(x + count) - special.gammaln(x)
    stirling = (x + 2.5) * jnp.log1p(count / (x + 3)) + count * jnp.log1p(x / (count + 3))
    shift = (1 + count / x) * (1 + count / (x + 1)) * (1 + count / (x + 2))
    return stirling + (_series(1 / (x + count + 3)) - _series(1 / (x + 3))) - jnp.log(shift)


@log_rising.defjvp
def _log_rising_jvp(primals: tuple[Array, Array], tangents: Any) -> tuple[Array, Array]:
    x, count = primals
    slope = jnp.where(count > 0, digamma(x + count) - digamma(x), 0)
    return log_rising(x, count), slope * tangents[0]


def _series(inverse: Array) -> Array:
    """Stirling's correction to lgamma(y), from 1 / y."""
    z = inverse * inverse
    return inverse * (1 / 12 - z * (1 / 360 - z * (1 / 1260 - z / 1680)))

"""Gamma functions for positive arguments.

XLA's own handle negative arguments too, and in float32 cost several times as much to compile and
to run. These shift the argument by three and sum Stirling's series, good to float32's precision.
"""

import math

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
    z = inverse * inverse
    series = inverse * (1 / 12 - z * (1 / 360 - z * (1 / 1260 - z / 1680)))
    shift = (x * inverse) * ((x + 1) * inverse) * ((x + 2) * inverse)
    return (x - 0.5) * jnp.log(y) - y + 0.5 * math.log(2 * math.pi) + series - jnp.log(shift)

"""How SVI treats the concentration of a Dirichlet or Gamma prior that a program leaves to learn.

Mean-field inference discounts every count by about a half (Asuncion, Welling, Smyth and Teh 2009),
so the concentrations that its ELBO prefers are not the posterior's. SVI uses the values below,
which suit it, and a sampler then learns the true ones.
"""

import math

import jax.numpy as jnp
import numpy as np

from topica.inference.posterior.factors import Factors, Raw, loc_of
from topica.inference.runtime import sharding
from topica.inference.tracing.docs import Block
from topica.inference.tracing.plan import Plan, Route
from topica.inference.tracing.structure import float_type

# The topics' pseudo-count all but cancels the discount. Gaussian shares are flatter than
# Dirichlet ones, so that topics must be kept from specialising in their place.
PSEUDO_COUNT, WITH_GAUSSIAN_SHARES, LEAST_PSEUDO_COUNT = 0.4, 0.6, 0.02
# A prior that weighs much against a topic's tokens kills the smaller topics. These are its most
# in words' worth, and as a part of an average topic's tokens.
MOST_WORDS, MOST_OF_TOPIC = 5000, 0.1
# The documents' prior starts broad. Its total is at most this, and this part of a mean length.
MOST_TOTAL, MOST_OF_DOCUMENT = 20, 1 / 8
SHORT = 40  # tokens; for shorter documents the ELBO would raise it until each word had one topic


def first_factors(plan: Plan, num_seen: int = 0) -> Factors:
    """Each concentration's first value. `num_seen` documents came before this corpus."""
    program, factors = plan.structure.program, Factors()
    length = max(program.stats.mean_length, 1)
    for name, reader in plan.concentrations.items():
        shape = plan.sites[reader].shape
        if plan.sites[reader].local:
            value = min(1, min(MOST_TOTAL, MOST_OF_DOCUMENT * length) / math.prod(shape))
        else:
            usual = WITH_GAUSSIAN_SHARES if plan.on(Route.NEWTON) else PSEUDO_COUNT
            # In a structure search the number of topics is only a bound.
            cells = shape[-1] if plan.moves else math.prod(shape)
            affordable = MOST_OF_TOPIC * (program.num_docs + num_seen) * length / cells
            value = min(usual, usual * MOST_WORDS / shape[-1], max(affordable, LEAST_PSEUDO_COUNT))
        factors[name] = Raw(np.full(plan.sites[name].shape, math.log(value), float_type()))
    return factors


def cap(plan: Plan, params: Factors, block: Block) -> Factors:
    """`params`, with short documents' concentrations held down. The cap fades out past `SHORT`."""
    capped = dict(params)
    for name in plan.concentrations.keys() & params.keys():
        tokens, docs = sharding.total((block.weight @ block.counts.lengths, block.weight.sum()))
        length = jnp.maximum(tokens / docs, 1)
        most = MOST_OF_DOCUMENT * length / math.prod(plan.sites[plan.concentrations[name]].shape)
        ceiling = jnp.log(most) + 6 * jnp.maximum(jnp.log(length / SHORT), 0)
        capped[name] = Raw(jnp.minimum(loc_of(params[name]), ceiling))
    return capped

"""Posterior modes of two-factor programs, by closed-form alternating updates.

A Gaussian likelihood takes coordinate-wise least squares (Cichocki and Phan 2009), and a Poisson
one multiplicative updates (Lee and Seung 2001). The priors are read from the trace.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax import Array, lax

from topica.inference.loop import Engine, State, checked, finite
from topica.inference.posterior.factors import Factors, Point, centres, conjugate_prior
from topica.inference.runtime import compilation, sharding
from topica.inference.svi.surrogate import SITE_FLOOR
from topica.inference.tracing.docs import Block
from topica.inference.tracing.plan import Plan
from topica.inference.tracing.program import log_prob, unwrap
from topica.inference.tracing.structure import float_type
from topica.likelihoods import GaussianFactors, kernel

INNER_SWEEPS = 3  # over the K coordinates, which cost far less than a pass over the counts


class Modes(Engine):
    def prepare(self) -> None:
        key, function = ("mode", self.plan.identity), partial(step, self.plan)
        self.step = compilation.executable(key, function, self.shapes, self.batches.blocks[0])

    def begin(self, start: np.ndarray) -> None:
        # Only the product is fitted; two factors of like size suit like priors.
        start = start / np.sqrt(np.linalg.norm(start, axis=1, keepdims=True) + 1e-30)
        by_doc, by_word = _names(self.plan)
        # Least squares builds the shares up from nothing; multiplicative updates cannot.
        first = 0.0 if self.plan.likelihood is GaussianFactors else 1 / len(start)
        shares = np.full(self.initial().local[0][by_doc].value.shape, first, float_type())
        self.state = State({by_word: Point(start.astype(float_type()))}, ({by_doc: Point(shares)},))

    def magnitude(self, objectives: Sequence[float]) -> float:
        """A Gaussian's normalising constant, for every zero too, would swamp what is explained."""
        return min(abs(objectives[-1]), abs(objectives[-1] - objectives[0]))

    def advance(self) -> float:
        new, report = self.step(
            {**self.state.shared, **self.state.local[0]}, self.batches.blocks[0]
        )
        objective = checked(self.plan, [report])
        shared, local = self.split(new)
        self.state = State(shared, (local,))
        return objective


def step(plan: Plan, factors: Factors, block: Block) -> tuple[Factors, Any]:
    """Update the shares, then the topics. Reports the log joint before both."""
    trace = plan.structure.program.trace(block, centres(factors)[0])
    by_doc, by_word = _names(plan)
    fn, counts = unwrap(trace[plan.words[0]]["fn"]), block.counts
    priors = [log_prob(plan.sites[n], trace[n]) for n in (by_doc, by_word)]
    present = (block.weight > 0)[:, None]
    if isinstance(fn, GaussianFactors):
        words = fn.log_prob(counts)
        cross = kernel.project(counts, fn.topics, None)
        gram = fn.topics @ fn.topics.T
        shares = _least_squares(trace[by_doc], fn.shares, cross, gram, fn.scale, INNER_SWEEPS)
        cross = kernel.project_back(counts, shares, None, fn.topics).T
        cross, gram = sharding.total((cross, shares.T @ (present * shares)))
        topics = _least_squares(
            trace[by_word], fn.topics.T, cross, gram, fn.scale, INNER_SWEEPS, flip=True
        ).T
    else:
        value, doc_ratio, word_ratio = kernel.sweep(counts, fn.shares, fn.topics, None)
        words = value - fn._total_rate() - counts.log_factorials
        shares = _gamma_mode(plan, trace[by_doc], fn.shares * doc_ratio, fn.topics.sum(1))
        totals = sharding.total((fn.topics * word_ratio, (present * shares).sum(0)[:, None]))
        topics = _gamma_mode(plan, trace[by_word], *totals)
    objective = sharding.total((present[:, 0] * (words + priors[0])).sum()) + priors[1]
    new = {by_doc: Point(shares), by_word: Point(topics)}
    return new, (objective, finite(new))


def fold_in(plan: Plan, block: Block, shared: Factors, local: Factors) -> Factors:
    """The documents' modes with the topics held."""
    name = _names(plan)[0]

    def run(block: Block, factors: Factors) -> Array:
        trace = plan.structure.program.trace(block, centres(factors)[0])
        fn = unwrap(trace[plan.words[0]]["fn"])
        if isinstance(fn, GaussianFactors):
            cross = kernel.project(block.counts, fn.topics, None)
            gram = fn.topics @ fn.topics.T
            return _least_squares(trace[name], 0 * fn.shares, cross, gram, fn.scale, 200)

        def body(_: Array, shares: Array) -> Array:
            ratio = kernel.sweep(block.counts, shares, fn.topics, None)[1]
            return _gamma_mode(plan, trace[name], shares * ratio, fn.topics.sum(1))

        return lax.fori_loop(0, 300, body, fn.shares)

    return {name: Point(compilation.call(("fold", plan.identity), run, block, {**shared, **local}))}


def _names(plan: Plan) -> tuple[str, str]:
    flows = plan.structure.flows[plan.words[0]]
    return str(flows["shares"].same), str(flows["topics"].same)


def _gamma_mode(plan: Plan, msg: dict[str, Any], counts: Array, exposure: Array) -> Array:
    prior = conjugate_prior(plan.sites[msg["name"]], msg)
    return jnp.maximum((counts + (prior.concentration - 1)) / (prior.rate + exposure), SITE_FLOOR)


def _least_squares(
    msg: dict[str, Any],
    value: Array,
    cross: Array,
    gram: Array,
    scale: Any,
    sweeps: int,
    flip: bool = False,
) -> Array:
    """Minimise over `value` (N, K) by columns; `cross` is the data times the other factor."""
    prior = unwrap(msg["fn"])
    precision: Any
    if isinstance(prior, dist.Exponential):
        precision, pull = 0.0, -prior.rate
    else:
        precision = prior.scale**-2.0
        pull = precision * getattr(prior, "loc", 0.0)
    precision, pull = (
        jnp.broadcast_to(x * scale**2, msg["value"].shape) for x in (precision, pull)
    )
    if not flip:
        precision, pull = precision.T, pull.T
    target = cross.T + pull
    floor = -jnp.inf if isinstance(prior, dist.Normal) else 0.0

    def column(i: Array, rows: Array) -> Array:
        k = i % len(gram)
        rest = target[k] - gram[k] @ rows + gram[k, k] * rows[k]
        return rows.at[k].set(jnp.maximum(rest / (gram[k, k] + precision[k] + 1e-20), floor))

    return lax.fori_loop(0, sweeps * len(gram), column, value.T).T

"""The pure functions of the fast engine: assign the tokens, then update each site by its route."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array, lax

from topica.inference.loop import finite
from topica.inference.posterior.factors import Factors, Laplace, centres
from topica.inference.posterior.special import lgamma
from topica.inference.runtime import sharding
from topica.inference.svi import gradient_steps, natural, newton
from topica.inference.svi.surrogate import Expected, Surrogate, around
from topica.inference.tracing.docs import Block
from topica.inference.tracing.plan import Plan, Route
from topica.inference.tracing.program import Values
from topica.likelihoods import PoissonFactors, kernel


class Controls(NamedTuple):
    """What changes from step to step without compiling again."""

    hold: Any  # keep the topics at the start's
    momentum: Any
    blend: Any  # the natural-gradient step size of global sites
    steps: Any  # the numbers of the first optax step, and of the one after the last
    pace: Any  # a factor on optax's updates


def assign(plan: Plan, factors: Factors, block: Block, hold: Array, start: Array) -> Expected:
    return Surrogate(plan, block, factors).expect((hold, start))


def renew(plan: Plan, factors: Factors, block: Block, expected: Expected) -> Factors:
    return newton.renewed(Surrogate(plan, block, factors, expected.mean_logs), expected)


def update(
    plan: Plan,
    optimizer: Any,
    factors: Factors,
    block: Block,
    noise: Values,
    expected: Expected,
    behind: Factors,
    optimizer_state: Any,
    controls: Controls,
) -> tuple[Factors, Factors, Any, Any]:
    """The new factors; those that momentum carries on from `behind`; optax's state; a report."""
    surrogate = Surrogate(plan, block, factors, expected.mean_logs)
    new = dict(factors)
    if plan.on(Route.OPTAX):
        steps = controls.steps[0], controls.steps[1]
        learned, optimizer_state = gradient_steps.update(
            surrogate, expected, optimizer, optimizer_state, noise, steps, paces(plan, controls)
        )
        new.update(learned)
    new, priors = update_local(surrogate, expected, new, noise)
    for name in plan.on(Route.NATURAL, local=False):
        offsets = gradient_steps.global_offsets(new, noise)
        target, priors[name] = natural.update(surrogate, expected, new, name, offsets)
        new[name] = optax.incremental_update(sharding.mean(target), factors[name], controls.blend)
    ahead = carried(new, behind, priors, controls.momentum)
    for name in plan.on(Route.NEWTON):
        # A covariance is large and unchanged: the engine puts it back.
        new[name], ahead[name] = Laplace(new[name].loc, None), Laplace(ahead[name].loc, None)
    report = sharding.mean(objective(surrogate, expected, noise)), finite(new)
    return new, ahead, optimizer_state, report


def paces(plan: Plan, controls: Controls) -> dict[str, Array]:
    """While the topics are held, only the sites that make them may move."""
    moving = jnp.where(controls.hold, 0, controls.pace)
    feeding = plan.feeding("topics")
    return {name: controls.pace if name in feeding else moving for name in plan.on(Route.OPTAX)}


def carried(new: Factors, behind: Factors, priors: Values, momentum: Array) -> Factors:
    """Where momentum takes the conjugate and Newton sites, on their way from `behind`."""
    ahead = {}
    for name, factor in new.items():
        if name in priors:
            ahead[name] = natural.extrapolate(factor, behind[name], priors[name], momentum)
        elif isinstance(factor, Laplace):
            loc = factor.loc + momentum * (factor.loc - behind[name].loc)
            ahead[name] = Laplace(loc, factor.root)
    return ahead


def fold_in(
    plan: Plan, block: Block, shared: Factors, local: Factors, noise: Values, limit: Array
) -> Factors:
    """Fit the documents' factors with the global ones held, in at most `limit` steps.

    Each document stops on its own, so its result does not depend on its neighbours.
    """
    held = Surrogate(plan, block, {**shared, **local})
    mean_logs = {name: x for name, x in held.mean_logs.items() if name in shared}
    fixed = plan.feeding("topics").isdisjoint(local)
    table = kernel.as_table(held.weights(held.geometric, held.raw)[0][1]) if fixed else None

    def body(carry: tuple[Any, ...]) -> tuple[Any, ...]:
        count, local, before, moving = carry
        surrogate = Surrogate(plan, block, {**shared, **local}, mean_logs)
        expected = surrogate.expect(table=table)
        surrogate.factors |= newton.renewed_if((count % 8 == 0) | (count == 3), surrogate, expected)
        new = update_local(surrogate, expected, surrogate.factors, noise)[0]
        local = jax.tree.map(
            lambda a, b: jnp.where(moving.reshape(-1, *[1] * (a.ndim - 1)), a, b),
            {name: new[name] for name in local},
            local,
        )
        change = jnp.abs(expected.shares - before).max(1) / (block.counts.lengths + 1)
        return count + 1, local, expected.shares, moving & ((change > 1e-5) | (count < 4))

    size = len(block.index)
    first = 0, local, jnp.zeros((size, plan.structure.num_shares)), jnp.ones(size, bool)
    return lax.while_loop(lambda carry: (carry[0] < limit) & carry[3].any(), body, first)[1]


def objective(surrogate: Surrogate, expected: Expected, noise: Values) -> Array:
    """The ELBO, but with Laplace's method for Newton sites."""
    factors, raw, counts = surrogate.factors, surrogate.raw, surrogate.block.counts
    offsets = gradient_steps.global_offsets(factors, noise)
    local = expected.value - counts.log_factorials
    if surrogate.plan.likelihood is not PoissonFactors:
        local += lgamma(counts.lengths + 1)
    local += sum(newton.log_volume(f) for f in factors.values() if isinstance(f, Laplace))

    def words(at: Values) -> Array:
        return surrogate.total(surrogate.words(expected, at, offsets))

    rest = around(lambda at: words(at) + surrogate.total(surrogate.others(at)), raw, offsets)
    return surrogate.total((local, rest - words(raw) + gradient_steps.entropy(factors, noise)))


def update_local(
    surrogate: Surrogate, expected: Expected, factors: Factors, noise: Values
) -> tuple[Factors, dict[str, Any]]:
    """`factors` with each local site updated in turn, and the conjugate ones' priors."""
    plan, new, priors = surrogate.plan, dict(factors), {}
    for name in plan.on(Route.NEWTON):
        new[name] = newton.update(surrogate, expected, centres(new)[1], name)
    for name in plan.on(Route.NATURAL, Route.DAMPED, local=True):
        offsets = gradient_steps.global_offsets(new, noise)
        new[name], priors[name] = natural.update(surrogate, expected, new, name, offsets)
    return new, priors

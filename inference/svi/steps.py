"""One step of coordinate ascent: assign the tokens, then update each site by its route."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array, lax

from topica.inference.data.copies import copied_factors
from topica.inference.data.schedules import Visit
from topica.inference.posterior import covariances
from topica.inference.posterior.factors import Factors, Gamma, Laplace, centres, loc_of, with_loc
from topica.inference.runtime import compilation, sharding
from topica.inference.svi import gradient_steps, natural, newton, views
from topica.inference.svi.stacked import Stacked, each
from topica.inference.svi.state import Info, Optimizer, Params, State, finite, split
from topica.inference.svi.surrogate import (
    FACTOR_FLOOR,
    SITE_FLOOR,
    ExpectedCounts,
    Surrogate,
    antithetic_mean,
)
from topica.inference.tracing.docs import Block
from topica.inference.tracing.plan import Plan, Route
from topica.inference.tracing.program import Values
from topica.likelihoods.native import calls
from topica.likelihoods.native.csr import CsrCounts

LOCAL_TOL = 1e-5  # a document is at rest once no share of its tokens moves by more
LOCAL_STEPS = 5  # and it has taken this many steps


class Controls(NamedTuple):
    """What changes from step to step without compiling again."""

    hold: Any  # keep the topics at the start's
    covariance: Any  # update the Newton sites' covariances first
    momentum: Any  # None on minibatches
    step_size: Any  # the natural-gradient step size of global sites
    steps: Any  # the numbers of the first optax step, and of the one after the last
    lr_scale: Any  # a factor on optax's updates


class Example(NamedTuple):
    """The shapes of a step's other arguments."""

    noise: Values
    start: Any
    optimizer_state: Any
    controls: Controls


def assign(plan: Plan, factors: Factors, block: Block, hold: Array, start: Array) -> ExpectedCounts:
    return Surrogate(plan, block, factors).expect((hold, start))


def update_covariance(
    plan: Plan, factors: Factors, block: Block, noise: Values, expected: ExpectedCounts
) -> Factors:
    surrogate = Surrogate(plan, block, factors, expected.mean_logs)
    return newton.update_covariance(surrogate, expected, noise)


def update(
    plan: Plan,
    optimizer: Any,
    factors: Factors,
    block: Block,
    noise: Values,
    expected: ExpectedCounts,
    previous: Factors,
    optimizer_state: Any,
    controls: Controls,
) -> tuple[Factors, Factors, Any, Info]:
    """The new factors; those that momentum carries on from `previous`; optax's state."""
    surrogate = Surrogate(plan, block, factors, expected.mean_logs)
    new = dict(factors)
    if plan.on(Route.OPTAX):
        steps = controls.steps[0], controls.steps[1]
        learned, optimizer_state = gradient_steps.update(
            surrogate, expected, optimizer, optimizer_state, noise, steps, lr_scales(plan, controls)
        )
        new.update(learned)
    new, priors = update_local(surrogate, expected, new, noise)
    for name in plan.on(Route.NATURAL, local=False):
        offsets = gradient_steps.global_offsets(new, noise)
        target, priors[name] = natural.update(surrogate, expected, new, name, offsets)
        new[name] = optax.incremental_update(
            sharding.mean(target), factors[name], controls.step_size
        )
    new |= copied_factors(plan, block, new)
    lookahead = extrapolate(new, previous, priors, controls.momentum)
    for name in plan.on(Route.NEWTON):
        # A covariance is large and unchanged: the caller puts it back.
        new[name], lookahead[name] = (
            Laplace(loc_of(new[name]), None),
            Laplace(loc_of(lookahead[name]), None),
        )
    info = Info(sharding.mean(objective(surrogate, expected, noise)), finite(new))
    return new, lookahead, optimizer_state, info


def lr_scales(plan: Plan, controls: Controls) -> dict[str, Array]:
    """While the topics are held, only the sites that make them may move."""
    moving = jnp.where(controls.hold, 0, controls.lr_scale)
    feeding = plan.feeding("topics")
    return {name: controls.lr_scale if name in feeding else moving for name in plan.on(Route.OPTAX)}


def extrapolate(new: Factors, previous: Factors, priors: Values, momentum: Array | None) -> Factors:
    """Where momentum takes the conjugate and Newton sites, on their way from `previous`."""
    if momentum is None:
        return {name: f for name, f in new.items() if isinstance(f, Laplace)}
    lookahead = Factors()
    for name, factor in new.items():
        if name in priors:
            lookahead[name] = natural.extrapolate(factor, previous[name], priors[name], momentum)
        elif isinstance(factor, Laplace):
            loc = factor.loc + momentum * (factor.loc - loc_of(previous[name]))
            lookahead[name] = factor._replace(loc=loc)
    return lookahead


def infer_local(
    plan: Plan, block: Block, shared: Factors, local: Factors, noise: Values, limit: Array
) -> Factors:
    """Fit the documents' factors with the global ones held, in at most `limit` steps.

    Each document stops on its own, so its result does not depend on its neighbours.
    """
    held = Surrogate(plan, block, {**shared, **local})
    mean_logs = {name: x for name, x in held.mean_logs.items() if name in shared}
    table = None
    if plan.feeding("topics").isdisjoint(local):
        (_, topics), fn = held.weights(held.geometric, held.raw)
        table = fn._table(block.counts, topics)
        if (name := _plain_shares(plan)) and fn._folds_in(block.counts, topics):
            return {name: _fold_in_natively(held, name, table, fn.group, noise, limit)}

    def body(carry: tuple[Any, ...]) -> tuple[Any, ...]:
        count, local, before, moving = carry
        surrogate = Surrogate(plan, block, {**shared, **local}, mean_logs)
        expected = surrogate.expect(table=table)
        surrogate.factors |= newton.update_covariance_if(
            (count % 8 == 0) | (count == 3), surrogate, expected, noise
        )
        new = update_local(surrogate, expected, surrogate.factors, noise)[0]
        local = jax.tree.map(
            lambda a, b: jnp.where(moving.reshape(-1, *[1] * (a.ndim - 1)), a, b),
            {name: new[name] for name in local},
            local,
        )
        tokens = jnp.hstack([expected.shares, *(x for x, _ in (expected.views or {}).values())])
        change = jnp.abs(tokens - before).max(1) / (block.counts.lengths + 1)
        return (
            count + 1,
            local,
            tokens,
            moving & ((change > LOCAL_TOL) | (count + 1 < LOCAL_STEPS)),
        )

    size = len(block.index)
    others = views.factors(plan, held.trace({}, held.raw)).values() if plan.views else ()
    width = plan.structure.num_shares + sum(shares.shape[1] for shares, _ in others)
    first = 0, local, jnp.zeros((size, width)), jnp.ones(size, bool)
    return lax.while_loop(lambda carry: (carry[0] < limit) & carry[3].any(), body, first)[1]


def _plain_shares(plan: Plan) -> str | None:
    """The documents' only site, if it is conjugate and is the likelihood's shares as it stands."""
    name = plan.structure.flows[plan.words[0]]["shares"].same
    if name is None or plan.views or plan.on(*Route, local=True) != [name]:
        return None
    site = plan.sites[name]
    rows = site.axis == 0 and site.shape == (plan.structure.num_shares,)
    return name if rows and plan.routes[name] is Route.NATURAL else None


def _fold_in_natively(
    held: Surrogate, name: str, table: Array, group: Array | None, noise: Values, limit: Array
) -> Any:
    """`infer_local`'s loop, one document at a time. Only the concentration moves in it."""
    counts, zeros = held.block.counts, jnp.zeros_like(held.mean_logs[name])
    no_tokens = ExpectedCounts(zeros[:, 0], zeros, zeros[:0], {name: zeros}, held.mean_logs)
    offsets = gradient_steps.global_offsets(held.factors, noise)
    empty = natural.update(held, no_tokens, held.factors, name, offsets)[0]
    assert isinstance(counts, CsrCounts)
    concentration = calls.fold_in(
        counts,
        table,
        group,
        mean_logs=held.mean_logs[name],
        prior=empty.concentration,
        rate=empty.rate if isinstance(empty, Gamma) else None,
        multiplier=held.likelihood({}, held.raw)._scaled(zeros + 1),
        tolerance=LOCAL_TOL * (counts.lengths + 1),
        floors=(SITE_FLOOR, FACTOR_FLOOR),
        steps=(LOCAL_STEPS, limit),
    )
    new = empty._replace(concentration=concentration)
    return jax.tree.map(partial(jnp.where, limit > 0), new, held.factors[name])


def objective(surrogate: Surrogate, expected: ExpectedCounts, noise: Values) -> Array:
    """The ELBO, but with Laplace's method for Newton sites."""
    factors, raw = surrogate.factors, surrogate.raw
    offsets = gradient_steps.global_offsets(factors, noise)
    local = expected.value
    local += sum(covariances.log_volume(f) for f in factors.values() if isinstance(f, Laplace))

    def words(at: Values) -> Array:
        return surrogate.total(surrogate.words(expected, at, offsets))

    rest = antithetic_mean(
        lambda at: words(at) + surrogate.total(surrogate.others(at)), raw, offsets
    )
    return surrogate.total((local, rest - words(raw) + gradient_steps.entropy(factors, noise)))


def update_local(
    surrogate: Surrogate, expected: ExpectedCounts, factors: Factors, noise: Values
) -> tuple[Factors, dict[str, Any]]:
    """`factors` with each local site updated in turn, and the conjugate ones' priors."""
    plan, new, priors = surrogate.plan, dict(factors), {}
    for name in plan.on(Route.NEWTON):
        new[name] = newton.update(surrogate, expected, centres(new)[1], name)
    for name in plan.on(Route.NATURAL, Route.DAMPED, local=True):
        offsets = gradient_steps.global_offsets(new, noise)
        new[name], priors[name] = natural.update(surrogate, expected, new, name, offsets)
    return new, priors


def step(
    plan: Plan,
    optimizer: Any,
    at: Params,
    previous: Params,
    block: Block,
    noise: Values,
    start: Array,
    optimizer_state: Any,
    controls: Controls,
) -> tuple[Params, Params, Any, Info]:
    """A whole step on the params of one block, as one function."""
    factors = at.merged(0)
    expected = assign(plan, factors, block, controls.hold, start)
    surrogate = Surrogate(plan, block, factors, expected.mean_logs)
    factors = factors | newton.update_covariance_if(controls.covariance, surrogate, expected, noise)
    new, lookahead, optimizer_state, info = update(
        plan,
        optimizer,
        factors,
        block,
        noise,
        expected,
        previous.merged(0),
        optimizer_state,
        controls,
    )
    parts = (split(plan, _with_covariances(x, factors)) for x in (new, new | lookahead))
    first, second = (Params(shared, (local,)) for shared, local in parts)
    return first, second, optimizer_state, info


def without_covariances(params: Params) -> Params:
    """A lookahead shares them with its params, and a compiled function would return a copy."""

    def bare(factors: Factors) -> Factors:
        return {
            n: Laplace(f.loc, None) if isinstance(f, Laplace) else f for n, f in factors.items()
        }

    return params._replace(local=each(bare, params.local))


def with_covariances(params: Params, source: Params) -> Params:
    return params._replace(local=each(_with_covariances, params.local, source.local))


def _with_covariances(factors: Factors, source: Factors) -> Factors:
    return {
        name: with_loc(source[name], f.loc) if isinstance(f, Laplace) else f
        for name, f in factors.items()
    }


def stacked(params: Params) -> Params:
    return Params(params.shared, Stacked.of(params.local))


class BlockUpdate:
    """The compiled step on one block. Its functions compile side by side, the longest early."""

    def __init__(
        self, plan: Plan, optimizer: Optimizer, shapes: Factors, blocks: Any, example: Example
    ) -> None:
        self.plan, block = plan, blocks[0]
        self.block, self.key = block, ("step", plan.identity, optimizer.key)
        self.function = partial(step, plan, optimizer.transformation)
        noise, start, optimizer_state, controls = example
        function: Any = partial(assign, plan)
        self.assign = compilation.executable(
            ("assign", plan.identity), function, shapes, block, controls.hold, start
        )
        expected = self.assign.shapes
        if plan.on(Route.NEWTON):
            function = partial(update_covariance, plan)
            self.covariance = compilation.executable(
                ("covariance", plan.identity), function, shapes, block, noise, expected
            )
        args = shapes, block, noise, expected, shapes, optimizer_state, controls
        function = partial(update, plan, optimizer.transformation)
        self.update = compilation.executable(
            ("update", plan.identity, optimizer.key), function, *args, work="dense"
        )

    def __call__(
        self, state: State, visit: Visit, controls: Controls, noise: Values, start: Array
    ) -> tuple[State, Info]:
        """A step from the state's lookahead, if it has one, or else from its params."""
        at, previous = state.lookahead or state.params, state.params.merged(visit.slot)
        factors, block = at.merged(visit.slot), visit.block
        expected = self.assign(factors, block, controls.hold, start)
        if controls.covariance and self.plan.on(Route.NEWTON):
            factors |= self.covariance(factors, block, noise, expected)
        new, lookahead, optimizer, info = self.update(
            factors, block, noise, expected, previous, state.optimizer, controls
        )

        def stored(updated: Factors) -> Params:
            return at.replaced(visit.slot, *split(self.plan, _with_covariances(updated, factors)))

        further = state.lookahead and stored(new | lookahead)
        return state._replace(params=stored(new), lookahead=further, optimizer=optimizer), info

"""The fast engine: one kernel pass, then each site's own route against the expected counts."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array, lax

from topica.inference import ascent, compiled, natural, newton
from topica.inference.docs import Block
from topica.inference.factors import Factors, Laplace, Normal, centres
from topica.inference.initial import initial
from topica.inference.loop import Engine, State, checked, finite
from topica.inference.plan import Plan, Route
from topica.inference.program import Values
from topica.inference.special import lgamma
from topica.inference.surrogate import Expected, Surrogate, around
from topica.inference.survey import float_type
from topica.likelihoods import PoissonFactors

LEARNING_RATE = 0.05
OPTAX_STEPS = 5  # a pass
HELD_PASSES = 3  # at the start's topics, while the documents catch up
REFRESH_EVERY = 6  # passes between Laplace covariances
MAX_MOMENTUM = 0.9


class Controls(NamedTuple):
    """What changes from step to step without compiling again."""

    hold: Any  # use the start's topic counts
    refresh: Any
    momentum: Any
    blend: Any  # the natural-gradient step size of global sites
    steps: Any  # the numbers of the first optax step, and of the one after the last
    pace: Any


class Coordinate(Engine):
    def prepare(self) -> None:
        plan, blocks = self.plan, self.batches.blocks
        rng = np.random.default_rng(self.seed)
        shared, first = self.split(initial(plan, blocks[0], {}, self.seed))
        for name, factor in shared.items():
            if isinstance(factor, Normal):  # a product of zeros has no gradient
                jitter = 0.01 * rng.standard_normal(factor.loc.shape, np.float32)
                shared[name] = factor._replace(loc=np.asarray(factor.loc) + jitter)
        self.state = State(shared, (first, *(initial(plan, b, shared) for b in blocks[1:])))
        self.ahead = self.state
        self.noise = jax.device_put(ascent.make_noise({**shared, **first}, rng))
        rate = self.options.learning_rate or LEARNING_RATE
        optimizer = self.options.optimizer or optax.adam(rate, b1=0.8, b2=0.99)
        key = plan.identity, self.options.optimizer or rate
        params = {name: shared[name] for name in plan.on(Route.OPTAX)}
        self.optimizer_state = compiled.call(("optax", key), optimizer.init, params, once=True)
        self.passes = self.steps = self.visits = self.streak = 0
        self.last = -np.inf
        if plan.on(Route.NEWTON):
            self.window = REFRESH_EVERY
        self.start = jax.ShapeDtypeStruct(plan.survey.topics_shape[-2:], float_type())
        arguments = self._arguments(self.state, 0, self._controls())
        self.step = compiled.executable(("step", key), partial(step, plan, optimizer), *arguments)

    def begin(self, start: np.ndarray) -> None:
        self.start = jax.device_put(start.astype(float_type()))
        learned = not self.plan.feeding("topics").isdisjoint(self.plan.on(Route.OPTAX))
        for held in range(HELD_PASSES):
            controls = self._controls(hold=True, steps=100 * learned, refresh=held == 1)
            state, _, report = self._visit(self.state, 0, controls)
            checked(self.plan, [report])
            self.state = self.ahead = state

    def advance(self) -> float:
        self.passes += 1
        refresh = self.passes % REFRESH_EVERY == 1
        if len(self.batches.blocks) > 1:
            return self._minibatch_pass()
        # Nesterov's momentum, restarted when the objective falls (O'Donoghue and Candes 2015).
        momentum = min(MAX_MOMENTUM, self.streak / (self.streak + 3))
        controls = self._controls(momentum=momentum, refresh=refresh)
        state, ahead, report = self._visit(self.ahead, 0, controls)
        objective = checked(self.plan, [report])
        renewed = self.plan.on(Route.NEWTON) and self.passes % REFRESH_EVERY == 2
        fell = objective < self.last - 1e-6 * abs(objective) and not renewed
        self.streak = self.streak // 2 if fell else self.streak + 1
        self.state, self.ahead, self.last = state, state if fell else ahead, objective
        return objective

    def _minibatch_pass(self) -> float:
        state, reports = self.state, []
        order = np.random.default_rng([self.seed, self.passes]).permutation(len(state.local))
        for i in order:
            state = self._refined(state, i, 20 if self.passes == 1 else 3)
            self.visits += 1
            controls = self._controls(blend=(self.visits + 2) ** -0.55, steps=1)
            state, _, report = self._visit(state, i, controls)
            reports.append(report)
        objective = checked(self.plan, reports)
        self.state = state
        return objective

    def finish(self) -> None:
        if len(self.batches.blocks) > 1:
            for i in range(len(self.batches.blocks)):
                self.state = self._refined(self.state, i, 50)

    def _refined(self, state: State, i: int, limit: int) -> State:
        block = self.batches.blocks[i]
        local = fold_in(self.plan, block, state.shared, state.local[i], self.noise, limit)
        return State(state.shared, (*state.local[:i], local, *state.local[i + 1 :]))

    def _controls(
        self,
        hold: bool = False,
        refresh: bool = False,
        momentum: float = 0.0,
        blend: float = 1.0,
        steps: int = OPTAX_STEPS,
    ) -> Controls:
        number = float_type().type
        # Adam's steps do not shrink with its gradients, so it would never come to rest.
        pace = 1.0 if self.options.optimizer else 1 / (1 + self.passes / 100)
        span = np.array([self.steps, self.steps + steps], np.int32)
        return Controls(
            np.bool_(hold), np.bool_(refresh), number(momentum), number(blend), span, number(pace)
        )

    def _arguments(self, state: State, i: int, controls: Controls) -> tuple[Any, ...]:
        factors = {**state.shared, **state.local[i]}
        behind = {**self.state.shared, **self.state.local[i]}
        fixed = self.batches.blocks[i], self.start, self.noise
        return factors, behind, self.optimizer_state, *fixed, controls

    def _visit(self, state: State, i: int, controls: Controls) -> tuple[State, State, Any]:
        new, ahead, self.optimizer_state, report = self.step(*self._arguments(state, i, controls))
        self.steps = int(controls.steps[1])

        def placed(factors: Factors) -> State:
            shared, local = self.split(factors)
            return State(shared, (*state.local[:i], local, *state.local[i + 1 :]))

        return placed(new), placed({**new, **ahead}), report


def step(
    plan: Plan,
    optimizer: Any,
    factors: Factors,
    behind: Factors,
    optimizer_state: Any,
    block: Block,
    start: Array,
    noise: Values,
    controls: Controls,
) -> tuple[Factors, dict[str, Any], Any, Any]:
    """Update every site from `factors`, and extrapolate from `behind` through the result."""
    surrogate = Surrogate(plan, block, factors)
    expected = surrogate.expect((controls.hold, start))
    objective = _objective(surrogate, expected, noise)
    new, ahead = dict(factors), {}
    if names := plan.on(Route.OPTAX):
        moving = jnp.where(controls.hold, 0, controls.pace)
        pace = {n: controls.pace if n in plan.feeding("topics") else moving for n in names}
        steps = controls.steps[0], controls.steps[1]
        learned, optimizer_state = ascent.update(
            surrogate, expected, optimizer, optimizer_state, noise, steps, pace
        )
        new.update(learned)
    new, priors = _update_local(surrogate, expected, new, noise, controls.refresh)
    for name in plan.on(Route.NATURAL, local=False):
        offsets = ascent.global_offsets(new, noise)
        target, priors[name] = natural.update(surrogate, expected, new, name, offsets)
        new[name] = optax.incremental_update(target, factors[name], controls.blend)
    for name, factor in new.items():
        if name in priors:
            ahead[name] = natural.extrapolate(factor, behind[name], priors[name], controls.momentum)
        elif isinstance(factor, Laplace):
            loc = factor.loc + controls.momentum * (factor.loc - behind[name].loc)
            ahead[name] = Laplace(loc, factor.root)
    return new, ahead, optimizer_state, (objective, finite(new))


def fold_in(
    plan: Plan, block: Block, shared: Factors, local: Factors, noise: Values, limit: int = 1000
) -> Factors:
    """Fit the documents' factors with the global ones held.

    Each document stops on its own, so its result does not depend on its neighbours.
    """

    def run(block: Block, shared: Factors, local: Factors, noise: Values, limit: Array) -> Factors:
        def body(carry: tuple[Any, ...]) -> tuple[Any, ...]:
            count, local, before, moving = carry
            surrogate = Surrogate(plan, block, {**shared, **local})
            expected = surrogate.expect()
            refresh = (count % REFRESH_EVERY == 0) | (count == 2)
            new = _update_local(surrogate, expected, surrogate.factors, noise, refresh)[0]
            local = jax.tree.map(
                lambda a, b: jnp.where(moving.reshape(-1, *[1] * (a.ndim - 1)), a, b),
                {name: new[name] for name in local},
                local,
            )
            change = jnp.abs(expected.shares - before).max(1) / (block.counts.lengths + 1)
            return count + 1, local, expected.shares, moving & ((change > 1e-5) | (count < 3))

        size = len(block.index)
        first = 0, local, jnp.zeros((size, plan.survey.topics_shape[-2])), jnp.ones(size, bool)
        return lax.while_loop(lambda c: (c[0] < limit) & c[3].any(), body, first)[1]

    return compiled.call(("fold", plan.identity), run, block, shared, local, noise, np.int32(limit))


def _update_local(
    surrogate: Surrogate, expected: Expected, factors: Factors, noise: Values, refresh: Array
) -> tuple[Factors, dict[str, Any]]:
    """`factors` with each local site updated in turn, and the conjugate ones' priors."""
    plan, new, priors = surrogate.plan, dict(factors), {}
    for name in plan.on(Route.NEWTON):
        new[name] = newton.update(surrogate, expected, centres(new)[1], name, refresh)
    for name in plan.on(Route.NATURAL, Route.DAMPED, local=True):
        offsets = ascent.global_offsets(new, noise)
        new[name], priors[name] = natural.update(surrogate, expected, new, name, offsets)
    return new, priors


def _objective(surrogate: Surrogate, expected: Expected, noise: Values) -> Array:
    """The ELBO, with Laplace's approximation in place of it for Newton sites."""
    factors, raw, counts = surrogate.factors, surrogate.raw, surrogate.block.counts
    offsets = ascent.global_offsets(factors, noise)
    local = expected.value - counts.log_factorials
    if surrogate.plan.likelihood is not PoissonFactors:
        local += lgamma(counts.lengths + 1)
    local += sum(newton.log_volume(f) for f in factors.values() if isinstance(f, Laplace))

    def rest(at: Values) -> Array:
        words = surrogate.total(surrogate.words(expected, at, offsets))
        return words + surrogate.total(surrogate.others(at))

    centre = surrogate.total(surrogate.words(expected, raw, offsets))
    return surrogate.total((local, around(rest, raw, offsets) - centre)) + ascent.entropy(factors)

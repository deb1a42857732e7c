"""Coordinate ascent: with momentum on the whole corpus, and with falling steps on minibatches."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import jax
import numpy as np

from topica.inference.data.schedules import Schedule, Visit
from topica.inference.init import sites
from topica.inference.init.strategies import InitialValues
from topica.inference.options import Options
from topica.inference.posterior.factors import Factors, Normal, Raw
from topica.inference.runtime import compilation, sharding
from topica.inference.svi import fused, gradient_steps, map_estimate, steps
from topica.inference.svi.accumulation import GradientAccumulation
from topica.inference.svi.state import (
    Algorithm,
    Counters,
    Info,
    Optimizer,
    Params,
    State,
    mean_gain,
    mean_objective,
    priors_read,
)
from topica.inference.svi.surrogate import learns_start
from topica.inference.tracing.docs import Block
from topica.inference.tracing.plan import Plan, Route
from topica.inference.tracing.program import Values
from topica.inference.tracing.structure import float_type

WINDOW = 5  # passes; also those between Laplace covariances, so that each window holds one
OPTAX_STEPS = 4  # per pass: they cost far less than assigning the tokens
# Adam's first rate, and the pass by which it has halved. Its steps do not shrink with its
# gradients, so at a fixed rate it would never come to rest. Accumulation takes one step per pass.
ADAM, ACCUMULATED_ADAM = (0.05, 100), (0.1, 15)
JITTER = 0.01  # of Gaussian sites, since a product of zeros has no gradient
HELD_PASSES = 3  # at the start's topics, while the documents catch up
HELD_STEPS = 100  # of optax in each, for topics that no conjugate site can take up at once
MAX_MOMENTUM = 0.9
RESTART_AT, RESTART_STEPS = 25, 6  # by then the topics are clear; see `_restart_documents`
BRIEF_MOMENTUM = 0.6  # for a few passes, in which it has no time to build up
FORGETTING = 0.55  # step size (visits + 2)^-0.55; it must exceed 0.5 (Hoffman et al. 2013)
# Steps on a minibatch's documents: from the prior, from their last visit, and for the result.
FIRST_STEPS, LATER_STEPS, FINAL_STEPS = 20, 3, 50
STREAM_STEPS, STREAM_FINAL_STEPS = 10, 20  # always from the prior, so each visit pays them


class CoordinateAscent(Algorithm):
    """Assign the tokens, then update each site by its route."""

    def __init__(self, plan: Plan, schedule: Schedule, options: Options, seed: int) -> None:
        super().__init__(plan, schedule, options, seed)
        blocks, rng = schedule.batches.blocks, np.random.default_rng(seed)
        # A streamed pass of many steps is smooth enough to be judged alone.
        self.window = 1 if not schedule.keeps_local and len(blocks) >= 10 else WINDOW
        noise = gradient_steps.make_noise(self.shapes, plan.structure.program.num_docs, rng)
        self.rng_state = rng.bit_generator.state
        unused = np.zeros(plan.structure.topics_shape[-2:], float_type())
        self.noise, self.no_start = sharding.current().placed((noise, unused))
        rate, self.halved_at = ACCUMULATED_ADAM if schedule.accumulates else ADAM
        example = steps.Example(self.noise, unused, None, self.controls(Counters()))
        self.update: steps.BlockUpdate | GradientAccumulation | map_estimate.MAP
        if plan.closed_form:
            self.update = map_estimate.MAP(plan, self.shapes, blocks[0])
        else:
            optimizer = Optimizer.of(options, rate, b1=0.8, b2=0.99)
            self.optimizer_init = optimizer.compiled_init(plan, self._learned(self.shapes))
            example = example._replace(optimizer_state=self.optimizer_init.shapes)
            kind = GradientAccumulation if schedule.accumulates else steps.BlockUpdate
            self.update = kind(plan, optimizer, self.shapes, blocks, example)
        sweeps = FIRST_STEPS if schedule.stochastic else 1
        self.per_dispatch = fused.steps_per_dispatch(plan, schedule, sweeps)
        if self.per_dispatch > 1 and schedule.stochastic:
            self.fused_visits = fused.coordinate_visits(
                plan, self.update, self.shapes, blocks, example
            )
        elif self.per_dispatch > 1:
            self.fused_passes = fused.Passes(plan, self.update, self.shapes, example, self.window)

    def init(self, params: Params, start: InitialValues, rng: np.random.Generator) -> State:
        plan, shared = self.plan, dict(params.shared)
        if plan.closed_form:
            params = map_estimate.first_params(plan, params, start.topics)
            return State(params, Counters(), rng.bit_generator.state)
        for name, factor in shared.items():
            site = plan.sites[name]
            if (
                isinstance(factor, Normal | Raw)
                and site.kind == "latent"
                and not site.hyperparameter
            ):
                jitter = JITTER * rng.standard_normal(factor.loc.shape, np.float32)
                shared[name] = factor._replace(loc=np.asarray(factor.loc) + jitter)
        optimizer = self.optimizer_init(self._learned(shared))
        state = State(Params(shared, params.local), Counters(), rng.bit_generator.state)
        state = self.without_momentum(state._replace(optimizer=optimizer))

        visit, feeding = next(self.schedule.visits([0])), plan.feeding("topics") & {*plan.routes}
        learned = learns_start(plan) and not feeding <= {*start.values}
        topics = sharding.current().placed(start.topics.astype(float_type()))
        for held in range(HELD_PASSES):
            controls = self.controls(state.counters, count=HELD_STEPS if learned else 0)
            controls = controls._replace(hold=np.True_, covariance=np.bool_(held == 1))
            state, info = self._update(state, visit, controls, topics)
            mean_objective(plan, [info])
            state = self.without_momentum(state)
        if start.posterior is None or self.schedule.keeps_local:
            return state
        shared = sites.unconstrain(plan, visit.block, start.posterior, state.params.shared)
        state = state._replace(params=state.params._replace(shared=shared))
        return state.counted(visits=start.num_seen // self.schedule.batches.size)

    def step(self, state: State, visit: Visit) -> tuple[State, Info]:
        if self.schedule.stochastic:
            return self._stochastic_step(state, visit)
        if state.counters.passes == RESTART_AT:
            state = self._restart_documents(state, visit)
        return self._update(state, visit, self._pass_controls(state.counters))

    def fused_steps(self, state: State, slots: Sequence[int]) -> tuple[State, list[Info]]:
        table, limit = [], np.int32(self._local_steps(state))
        for _ in slots:
            state, controls = self._visited(state)
            table.append((limit, controls))
            state = state.counted(steps=int(controls.steps[1]))
        shared, fixed = (state.params.shared, state.optimizer), (self.noise, self.no_start)
        shared, local, infos = self.fused_visits(shared, [state.params.local], fixed, slots, table)
        return state._replace(params=Params(shared[0], local[0]), optimizer=shared[1]), infos

    def run_passes(
        self, state: State, objectives: Sequence[float], most: int
    ) -> tuple[State, list[float]]:
        counters, count, table = state.counters, min(most, self.per_dispatch), []
        if counters.passes < RESTART_AT:
            count = min(count, RESTART_AT - 1 - counters.passes)
        if count < 2 or self.schedule.stochastic or not objectives:
            return state, []
        for _ in range(count):  # as if the objective went on rising
            table.append(self._pass_controls(counters._replace(passes=counters.passes + 1)))
            later = {"passes": counters.passes + 1, "streak": counters.streak + 1}
            counters = counters._replace(steps=int(table[-1].steps[1]), **later)
        origin = objectives[0] if self.plan.closed_form else np.inf
        watch = fused.Watch.of(
            count, counters.last, objectives, self.window, self.options.tol, origin
        )
        after, found = self.fused_passes(state, table, self.noise, self.no_start, watch)
        if not np.isfinite(found[-1]):  # single passes find the site, and the last good state
            return self.run_passes(state, objectives, len(found) - 2)
        for i, controls in enumerate(table[: len(found)]):
            after = after.counted(passes=after.counters.passes + 1, steps=int(controls.steps[1]))
            after = self.adapt(after, (*objectives, *found[: i + 1]))
        return after, found

    def adapt(self, state: State, objectives: Sequence[float]) -> State:
        """Nesterov's momentum is cut when the objective falls (O'Donoghue and Candes 2015)."""
        counters, objective = state.counters, objectives[-1]
        jumped = self.plan.on(Route.NEWTON) and counters.passes % WINDOW == 1
        if objective < counters.last - 1e-6 * abs(objective) and not jumped:
            return self.without_momentum(state).counted(streak=counters.streak // 2, last=objective)
        return state.counted(streak=counters.streak + 1, last=objective)

    def converged(self, state: State, objectives: Sequence[float]) -> bool:
        """Whether the objective's relative change per pass has fallen under `tol`."""
        # After the restart or a search, a dip and its recovery could average out to no change.
        passes, window = state.counters.passes, self.window
        jumps = [RESTART_AT if self._restarted() else None, state.counters.searched_at]
        since = min((passes - x for x in jumps if x is not None and passes >= x), default=math.inf)
        if len(objectives) >= self.options.max_passes and 4 <= since < 2 * window:
            window = int(since) // 2  # the last chance, for which the passes since then must do
        if min(since, len(objectives)) < 2 * window:
            return False
        magnitude = abs(objectives[-1])
        if self.plan.closed_form:  # a normalising constant for every zero would swamp the rest
            magnitude = min(magnitude, abs(objectives[-1] - objectives[0]))
        return abs(mean_gain(objectives, window)) < self.options.tol * magnitude

    def finish(self, state: State) -> State:
        if self.schedule.stochastic and self.schedule.keeps_local:
            state = state._replace(params=state.params._replace(local=tuple(state.params.local)))
            for visit in self.schedule.visits(range(len(state.params.local))):
                state = self._infer(state, visit, FINAL_STEPS)
        return state

    def documents(self, state: State) -> Iterator[tuple[Block, Factors]]:
        if self.schedule.keeps_local:
            yield from super().documents(state)
            return
        for block in self.schedule.blocks():
            yield block, self._infer(state, Visit(0, block), STREAM_FINAL_STEPS).params.local[0]

    def without_momentum(self, state: State) -> State:
        carries = not (self.schedule.stochastic or self.plan.closed_form)
        return state._replace(lookahead=state.params if carries else None)

    def controls(
        self, counters: Counters, momentum: float = 0, size: float = 1, count: int = OPTAX_STEPS
    ) -> steps.Controls:
        """For a step with this momentum, natural-gradient step size and count of optax steps."""
        number = float_type().type
        lr_scale = 1.0 if self.options.optimizer else 1 / (1 + counters.passes / self.halved_at)
        span = np.array([counters.steps, counters.steps + count], np.int32)
        carried = None if self.schedule.stochastic else number(momentum)
        return steps.Controls(np.False_, np.False_, carried, number(size), span, number(lr_scale))

    def _update(
        self, state: State, visit: Visit, controls: steps.Controls, start: Any = None
    ) -> tuple[State, Info]:
        topics = self.no_start if start is None else start
        state, info = self.update(state, visit, controls, self.noise, topics)
        return state.counted(steps=int(controls.steps[1])), info

    def _stochastic_step(self, state: State, visit: Visit) -> tuple[State, Info]:
        state, controls = self._visited(self._infer(state, visit, self._local_steps(state)))
        return self._update(state, visit, controls)

    def _pass_controls(self, counters: Counters) -> steps.Controls:
        momentum = min(MAX_MOMENTUM, counters.streak / (counters.streak + 3))
        due = np.bool_(counters.passes % WINDOW == 1)
        return self.controls(counters, momentum)._replace(covariance=due)

    def _local_steps(self, state: State) -> int:
        if not self.schedule.keeps_local:
            return STREAM_STEPS
        return FIRST_STEPS if state.counters.passes == 1 else LATER_STEPS

    def _visited(self, state: State) -> tuple[State, steps.Controls]:
        """The state with one more visit to a minibatch, and that visit's controls."""
        state = state.counted(visits=state.counters.visits + 1)
        size = (state.counters.visits + 2) ** -FORGETTING
        return state, self.controls(state.counters, size=size, count=1)

    def _infer(self, state: State, visit: Visit, limit: int) -> State:
        shared, local, block = state.params.shared, state.params.local[visit.slot], visit.block
        if not self.schedule.keeps_local:
            local = self._first_local(block, shared)
        local = infer_local(self.plan, block, shared, local, self.noise, limit)
        return state._replace(params=state.params.replaced(visit.slot, shared, local))

    def _first_local(self, block: Block, shared: Factors) -> Factors:
        # The summary makes the checks: they read all the topics, and would stall the device.
        first = sites.initializer(self.plan, block, shared, checks=False)
        return first(block, shared, np.int32(0))[0]  # type: ignore[no-any-return]

    def _restart_documents(self, state: State, visit: Visit) -> State:
        """Infer the documents afresh under the present topics (Hughes, Kim and Sudderth 2015).

        A sparse prior keeps a document out of any topic that it left while the topics were rough.
        """
        if not (names := self._restarted()):
            return state
        shared, firsts = self.prior_params({})
        read = [x for n, x in self._learned(shared).items() if priors_read(self.plan, names, [n])]
        # First values that favour some topics may favour others than the fit now does.
        if any(np.ptp(x) for x in jax.tree.leaves(sharding.fetch(read)) if x.size):
            present = state.params.shared
            firsts = tuple(self._first_local(x, present) for x in self.schedule.blocks())
        pairs = zip(state.params.local, firsts, strict=True)
        local = tuple(kept | {name: fresh[name] for name in names} for kept, fresh in pairs)
        state = self.without_momentum(state._replace(params=state.params._replace(local=local)))
        for i in range(RESTART_STEPS):
            momentum = BRIEF_MOMENTUM * (i < RESTART_STEPS - 1)
            state = self._update(state, visit, self.controls(state.counters, momentum, 0, 0))[0]
        return state._replace(params=state.lookahead or state.params).counted(
            streak=3, last=-np.inf
        )

    def _restarted(self) -> list[str]:
        stochastic = self.schedule.stochastic
        return [] if stochastic else self.plan.on(Route.NATURAL, Route.DAMPED, local=True)

    def _learned(self, factors: Factors) -> Factors:
        return {name: factors[name] for name in self.plan.on(Route.OPTAX)}


def infer_local(
    plan: Plan, block: Block, shared: Factors, local: Factors, noise: Values, limit: int = 1000
) -> Factors:
    """The documents' factors with the global ones held."""
    if plan.closed_form:
        return map_estimate.infer_local(plan, block, shared, local)
    function = partial(steps.infer_local, plan)
    return compilation.call(
        ("fold", plan.identity), function, block, shared, local, noise, np.int32(limit)
    )

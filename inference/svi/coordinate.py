"""The fast engine's schedule: the start, momentum, minibatches and covariance renewals."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import jax
import numpy as np
import optax

from topica.inference.checkpoint import Snapshot
from topica.inference.loop import Engine, State, checked
from topica.inference.posterior.factors import Factors, Laplace, Normal, Raw
from topica.inference.runtime import compilation, sharding
from topica.inference.svi import gradient_steps, steps
from topica.inference.tracing.docs import Block
from topica.inference.tracing.plan import Plan, Route
from topica.inference.tracing.program import Values
from topica.inference.tracing.structure import float_type

OPTAX_STEPS = 4  # a pass
HELD_PASSES = 3  # at the start's topics, while the documents catch up
RENEW_EVERY = Engine.window  # passes between Laplace covariances
RESTART_AT, RESTART_STEPS = 25, 6  # see _restart_documents
MAX_MOMENTUM = 0.9


class Coordinate(Engine):
    learning_rate, halved_at = 0.05, 100  # Adam's first rate, and the pass at which it has halved
    counters: tuple[str, ...] = ("passes", "steps", "visits", "streak", "last")

    def prepare(self) -> None:
        plan, factors = self.plan, self.shapes
        self.passes = self.steps = self.visits = self.streak = 0
        self.last = -np.inf
        noise = gradient_steps.make_noise(factors, plan.structure.program.num_docs, self.rng)
        self.noise = sharding.current().placed(noise)
        rate = self.options.learning_rate or self.learning_rate
        optimizer = self.options.optimizer or optax.adam(rate, b1=0.8, b2=0.99)
        key = plan.identity, self.options.optimizer or rate
        params = {name: factors[name] for name in plan.on(Route.OPTAX)}
        self.first_state = compilation.executable(
            ("optax", key), optimizer.init, params, work="brief"
        )
        start = jax.ShapeDtypeStruct(plan.structure.topics_shape[-2:], float_type())
        self._compile(key, optimizer, start)

    @property
    def minibatch(self) -> bool:
        return len(self.batches.blocks) > 1

    def _compile(self, key: Any, optimizer: Any, start: Any) -> None:
        """Separate functions compile side by side."""
        plan, block, factors = self.plan, self.batches.blocks[0], self.shapes
        controls, given = self._controls(), (factors, block, self.noise)
        function: Any = partial(steps.assign, plan)
        self.assign = compilation.executable(
            ("assign", plan.identity), function, factors, block, controls.hold, start
        )
        expected = self.assign.shapes
        if plan.on(Route.NEWTON):
            function = partial(steps.renew, plan)
            self.renew = compilation.executable(
                ("renew", plan.identity), function, factors, block, expected
            )
        rest = expected, factors, self.first_state.shapes, controls
        function = partial(steps.update, plan, optimizer)
        self.update = compilation.executable(("update", key), function, *given, *rest, work="dense")

    def begin(self, start: np.ndarray) -> None:
        shared, local = self.initial()
        for name, factor in shared.items():
            # A product of zeros has no gradient.
            if isinstance(factor, Normal | Raw) and self.plan.sites[name].kind == "latent":
                jitter = 0.01 * self.rng.standard_normal(factor.loc.shape, np.float32)
                shared[name] = factor._replace(loc=np.asarray(factor.loc) + jitter)
        names = self.plan.on(Route.OPTAX)
        self.optimizer_state = self.first_state({name: shared[name] for name in names})
        self.start = sharding.current().placed(start.astype(float_type()))
        self.state = State(shared, local)
        # A conjugate site takes the start up at once, and any other by gradient steps.
        feeding = self.plan.feeding("topics")
        learned = feeding.isdisjoint(self.plan.on(Route.NATURAL)) and not feeding.isdisjoint(names)
        for held in range(HELD_PASSES):
            controls = self._controls(hold=True, count=100 * learned)
            state, _, report = self._step(self.state, controls, renew=held == 1)
            checked(self.plan, [report])
            self.state = self.ahead = state

    def advance(self) -> float:
        self.passes += 1
        if self.minibatch:
            return self._minibatch_pass()
        if self.passes == RESTART_AT and self.plan.on(Route.NATURAL, Route.DAMPED, local=True):
            self._restart_documents()
        # Nesterov's momentum, cut when the objective falls (O'Donoghue and Candes 2015).
        controls = self._controls(momentum=min(MAX_MOMENTUM, self.streak / (self.streak + 3)))
        state, ahead, report = self._step(self.ahead, controls, self.passes % RENEW_EVERY == 1)
        objective = checked(self.plan, [report])
        jumped = self.plan.on(Route.NEWTON) and self.passes % RENEW_EVERY == 1
        fell = objective < self.last - 1e-6 * abs(objective) and not jumped
        self.streak = self.streak // 2 if fell else self.streak + 1
        self.state, self.ahead, self.last = state, state if fell else ahead, objective
        return objective

    def settled(self, objectives: Sequence[float]) -> bool:
        # The restart's dip and recovery could average out to no change.
        return not 0 <= self.passes - RESTART_AT < 2 * self.window and super().settled(objectives)

    def finish(self) -> None:
        if self.minibatch:
            for i, block in enumerate(self.batches.blocks):
                self.state = self._refined(self.state, i, block, 50)

    def snapshot(self) -> Any:
        shared, local, numbers = super().snapshot()
        shared["optimizer"] = self.optimizer_state
        if not self.minibatch:
            for part, ahead in zip(
                [shared, *local], [self.ahead.shared, *self.ahead.local], strict=True
            ):
                part["ahead"] = ahead
        return Snapshot(shared, local, numbers)

    def restore(self, snapshot: Snapshot) -> None:
        super().restore(snapshot)
        self.optimizer_state = snapshot.shared["optimizer"]
        if not self.minibatch:
            self.ahead = State(snapshot.shared["ahead"], tuple(x["ahead"] for x in snapshot.local))

    def _restart_documents(self) -> None:
        """Infer the documents afresh under the present topics (Hughes, Kim and Sudderth 2015).

        A sparse prior keeps a document out of any topic that it left while the topics were rough.
        """
        kept = self.state
        names = self.plan.on(Route.NATURAL, Route.DAMPED, local=True)
        pairs = zip(kept.local, self.initial().local, strict=True)
        local = tuple({**own, **{name: fresh[name] for name in names}} for own, fresh in pairs)
        behind = ahead = kept._replace(local=local)
        for i in range(RESTART_STEPS):
            controls = self._controls(momentum=0.6 * (i < RESTART_STEPS - 1), blend=0, count=0)
            behind, ahead, _ = self._step(ahead, controls, behind=behind)
        self.ahead, self.streak, self.last = ahead, 3, -np.inf
        self.state = ahead

    def _minibatch_pass(self) -> float:
        state, reports = self.state, []
        for i in self.rng.permutation(len(state.local)):
            state = self._refined(state, i, self.batches.blocks[i], 20 if self.passes == 1 else 3)
            state, _, report = self._step(state, self._next_visit(), i=i)
            reports.append(report)
        objective = checked(self.plan, reports)
        self.state = state
        return objective

    def _next_visit(self) -> steps.Controls:
        self.visits += 1
        return self._controls(blend=(self.visits + 2) ** -0.55, count=1)

    def _refined(self, state: State, i: int, block: Block, limit: int) -> State:
        local = fold_in(self.plan, block, state.shared, state.local[i], self.noise, limit)
        return State(state.shared, (*state.local[:i], local, *state.local[i + 1 :]))

    def _controls(
        self, hold: bool = False, momentum: float = 0, blend: float = 1, count: int = OPTAX_STEPS
    ) -> steps.Controls:
        number = float_type().type
        # Adam's steps do not shrink with its gradients, so it would never come to rest.
        pace = 1.0 if self.options.optimizer else 1 / (1 + self.passes / self.halved_at)
        span = np.array([self.steps, self.steps + count], np.int32)
        return steps.Controls(np.bool_(hold), number(momentum), number(blend), span, number(pace))

    def _step(
        self,
        state: State,
        controls: steps.Controls,
        renew: bool = False,
        behind: State | None = None,
        i: int = 0,
        block: Block | None = None,
    ) -> tuple[State, State, Any]:
        """One step on block i: the new state, the one that momentum reaches, and a report."""
        block, factors = block or self.batches.blocks[i], {**state.shared, **state.local[i]}
        expected = self.assign(factors, block, controls.hold, self.start)
        if renew and self.plan.on(Route.NEWTON):
            factors |= self.renew(factors, block, expected)
        behind = behind or self.state
        earlier = {**behind.shared, **behind.local[i]}
        new, ahead, self.optimizer_state, report = self.update(
            factors, block, self.noise, expected, earlier, self.optimizer_state, controls
        )
        self.steps = int(controls.steps[1])

        def placed(found: Factors) -> State:
            for name in self.plan.on(Route.NEWTON):
                found[name] = Laplace(found[name].loc, factors[name].root)
            shared, local = self.split(found)
            return State(shared, (*state.local[:i], local, *state.local[i + 1 :]))

        return placed(new), placed({**new, **ahead}), report


def fold_in(
    plan: Plan, block: Block, shared: Factors, local: Factors, noise: Values, limit: int = 1000
) -> Factors:
    """The documents' factors with the global ones held."""
    function = partial(steps.fold_in, plan)
    return compilation.call(
        ("fold", plan.identity), function, block, shared, local, noise, np.int32(limit)
    )

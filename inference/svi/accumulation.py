"""The fast engine for a corpus whose groups' topics are too large to build at once.

A full-batch step visits each block in turn, and moves the global sites once, by the mean of what
the blocks ask for. That is exactly the step of one large block, with one optax step a pass.
"""

from functools import partial
from typing import Any, NoReturn

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array, lax

from topica.inference.loop import State, finite
from topica.inference.posterior.factors import Factors
from topica.inference.runtime import compilation, sharding
from topica.inference.svi import gradient_steps, natural, newton, steps
from topica.inference.svi.coordinate import Coordinate
from topica.inference.svi.surrogate import Surrogate
from topica.inference.tracing.docs import Block
from topica.inference.tracing.plan import Plan, Route
from topica.inference.tracing.program import Values

# Spreads start narrow, and with one step a pass most of a fit would go on widening them.
WIDEN = 3.0


class Summed(Coordinate):
    minibatch, learning_rate, halved_at = False, 0.1, 15

    def _compile(self, key: Any, optimizer: Any, start: Any) -> None:
        shared, local = self.split(self.shapes)
        state = State(shared, (local,) * len(self.batches.blocks))
        given = np.False_, self.batches.blocks, self.noise, start, self.first_state.shapes
        function = partial(sweep, self.plan, optimizer)
        self.sweep = compilation.executable(
            ("summed", key), function, state, state, *given, self._controls()
        )

    def _step(
        self,
        state: State,
        controls: steps.Controls,
        renew: bool = False,
        behind: State | None = None,
        i: int = 0,
        block: Block | None = None,
    ) -> tuple[State, State, Any]:
        behind, (first, last) = behind or self.state, controls.steps
        given = np.bool_(renew), self.batches.blocks, self.noise, self.start
        # Only topics that must be learned from the start are worth a sweep for every step.
        for number in range(first, max(last if controls.hold else 0, first + 1)):
            own = controls._replace(steps=np.array([number, last], np.int32))
            state, ahead, self.optimizer_state, report = self.sweep(
                state, behind, *given, self.optimizer_state, own
            )
        self.steps = int(last)
        return state, ahead, report


def sweep(
    plan: Plan,
    optimizer: Any,
    state: State,
    behind: State,
    renew: Array,
    blocks: list[Block],
    noise: Values,
    start: Array,
    optimizer_state: Any,
    controls: steps.Controls,
) -> tuple[State, State, Any, Any]:
    """As `steps.update`, for all the `blocks`."""
    shared, conjugate = state.shared, plan.on(Route.NATURAL, local=False)
    params = {name: shared[name] for name in plan.on(Route.OPTAX)}
    # One draw serves the gradient, the rates and the objective, which then share their tables.
    noise = gradient_steps.shifted(shared, noise, controls.steps[0])

    def visit(block: Block, local: Factors, earlier: Factors) -> tuple[Any, Any]:
        surrogate = Surrogate(plan, block, {**shared, **local})
        expected = surrogate.expect((controls.hold, start))
        surrogate.factors |= newton.renewed_if(renew, surrogate, expected)
        new, priors = steps.update_local(surrogate, expected, surrogate.factors, noise)
        offsets = gradient_steps.global_offsets(shared, noise)
        targets = {n: natural.update(surrogate, expected, new, n, offsets) for n in conjugate}
        own = {name: new[name] for name in local}
        spreads = gradient_steps.local_offsets(surrogate, noise)
        gradient = jax.grad(gradient_steps.loss(surrogate, expected, noise, spreads))(params)
        sums = targets, gradient, steps.objective(surrogate, expected, noise)
        return sums, (own, {**own, **steps.carried(own, earlier, priors, controls.momentum)})

    def add(total: Any, inputs: Any) -> tuple[Any, Any]:
        sums, found = visit(*inputs)
        return jax.tree.map(jnp.add, total, sums), found

    count = len(state.local)
    parts = blocks, state.local, behind.local
    inputs = [jax.tree.map(lambda *x: jnp.stack(x), *part) for part in parts]
    shapes = jax.eval_shape(visit, *jax.tree.map(lambda x: x[0], inputs))[0]
    totals, (local, ahead) = lax.scan(add, jax.tree.map(jnp.zeros_like, shapes), inputs)
    targets, gradient, objective = jax.tree.map(lambda x: x / count, sharding.mean(totals))

    new, priors = dict(shared), {}
    for name in conjugate:
        target, priors[name] = targets[name]
        new[name] = optax.incremental_update(target, shared[name], controls.blend)
    if params:
        pace = steps.paces(plan, controls)
        moved = gradient_steps.apply(
            optimizer, _no_search, params, -objective, gradient, optimizer_state, pace, WIDEN
        )
        stepping = controls.steps[1] > controls.steps[0]
        learned, optimizer_state = jax.tree.map(
            partial(jnp.where, stepping), moved, (params, optimizer_state)
        )
        new |= learned

    def unstacked(tree: Factors) -> tuple[Factors, ...]:
        return tuple(jax.tree.map(lambda x, i=i: x[i], tree) for i in range(count))

    further = {**new, **steps.carried(new, behind.shared, priors, controls.momentum)}
    report = objective, finite({**new, **local})
    return State(new, unstacked(local)), State(further, unstacked(ahead)), optimizer_state, report


def _no_search(_: Factors) -> NoReturn:
    raise ValueError(
        "this optimizer searches along a line, which needs all the groups' topics at once, and "
        "they are too large for that; use one that needs only gradients, such as optax.adam"
    )

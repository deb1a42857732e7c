"""The general engine: NumPyro's ELBO and optax on minibatches, for any program and guide.

Sites that the guide does not draw get independent Gaussians in unconstrained space. Each block
keeps its documents' parameters and their optimizer state, so a step costs one block, and Adam's
momentum never moves a document that is not in it.
"""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import optax
from jax import Array, lax
from numpyro import handlers
from numpyro.distributions import biject_to, constraints
from numpyro.infer import Trace_ELBO
from numpyro.primitives import Messenger

from topica.inference.checkpoint import Snapshot
from topica.inference.loop import Engine, State, checked, finite
from topica.inference.posterior.factors import Factors, Normal, Point, centres
from topica.inference.runtime import compilation, sharding
from topica.inference.svi import gradient_steps
from topica.inference.tracing.docs import Block
from topica.inference.tracing.plan import Plan
from topica.inference.tracing.program import Site, Substitute, log_prob, unchecked, unwrap
from topica.inference.tracing.structure import float_type

BATCH_SIZE = 256
LEARNING_RATE = 0.05
GUIDE_PACE = 0.2  # by default an encoder's weights take smaller steps than the program's sites
STEPS_A_PASS = 20  # at least: a small corpus is visited several times
SLOWDOWN, SLOWDOWNS = 0.3, 3


class General(Engine):
    window = 10
    counters = ("pace", "slowed", "since")

    def prepare(self) -> None:
        plan, parts = self.plan, self.split(self.shapes)
        rate = self.options.learning_rate or LEARNING_RATE
        optimizer = self.options.optimizer or optax.adam(rate, b2=0.99)
        key = plan.identity, self.options.optimizer or rate
        self.inits = [
            compilation.executable(("optax", key), optimizer.init, x, work="brief") for x in parts
        ]
        self.pace, self.slowed, self.since = 1.0, 0, 0
        states = [init.shapes for init in self.inits]
        arguments = *parts, *states, self.batches.blocks[0], *self._controls()
        chosen = self.options.optimizer or self.options.learning_rate
        slow = frozenset(() if chosen else parts[0].keys() - plan.sites.keys())
        function = partial(step, plan, optimizer, slow)
        self.step = compilation.executable(("svi", key, slow), function, *arguments)

    def begin(self, start: np.ndarray) -> None:
        """Give the start to a site that holds the topics, and jitter the other global ones."""
        shared, local = self.initial()
        for name, factor in shared.items():
            site = self.plan.all_sites[name]
            if name == "topic_word" and site.shape == start.shape and site.positive:
                loc = _unconstrained(start, simplex=site.support is type(constraints.simplex))
            elif site.kind == "latent":
                loc = np.asarray(factor.loc) + 0.1 * self.rng.standard_normal(factor.loc.shape)
            else:
                continue
            shared[name] = factor._replace(loc=loc.astype(float_type()))
        self.state, self.optimizer_state = State(shared, local), self.inits[0](shared)
        self.local_states = list(map(self.inits[1], local))

    def advance(self) -> float:
        shared, local, reports = self.state.shared, list(self.state.local), []
        for _ in range(math.ceil(STEPS_A_PASS / len(local))):
            order = self.rng.permutation(len(local))
            for i, block in zip(order, self.batches.visit(order), strict=True):
                states = self.optimizer_state, self.local_states[i]
                shared, local[i], self.optimizer_state, self.local_states[i], report = self.step(
                    shared, local[i], *states, block, *self._controls()
                )
                reports.append(report)
        objective = checked(self.plan, reports)
        self.state = State(shared, tuple(local))
        return objective

    def settled(self, objectives: Sequence[float]) -> bool:
        """Slow down at each plateau, where noise is all that is left; stop at the last."""
        recent = objectives[self.since :]
        tolerance = self.options.tol * abs(objectives[-1])
        if tolerance and len(recent) >= 2 * self.window and self.gain(recent) < tolerance:
            self.pace, self.slowed = self.pace * SLOWDOWN, self.slowed + 1
            self.since = len(objectives) - self.window // 2
        return self.slowed > SLOWDOWNS

    def snapshot(self) -> Snapshot:
        shared, local, numbers = super().snapshot()
        states = [self.optimizer_state, *self.local_states]
        for part, state in zip([shared, *local], states, strict=True):
            part["optimizer"] = state
        return Snapshot(shared, local, numbers)

    def restore(self, snapshot: Snapshot) -> None:
        super().restore(snapshot)
        states = [part["optimizer"] for part in (snapshot.shared, *snapshot.local)]
        self.optimizer_state, *self.local_states = states

    def _controls(self) -> tuple[Any, Any]:
        return self.rng.integers(2**31, dtype=np.int32), float_type().type(self.pace)


def loss(plan: Plan, factors: Factors, block: Block, key: Array) -> Array:
    """Minus the ELBO. A site with a Point factor is held at it."""
    program, sites = plan.structure.program, plan.all_sites
    values, raw = centres(factors)
    key, *keys = jax.random.split(key, len(raw) + 1)
    entropy: Any = 0.0
    for name, own in zip(list(raw), keys, strict=True):
        if isinstance(factor := factors[name], Normal):
            # In a fold-in, equal noise keeps a document's result apart from its place in the block.
            alike = sites[name].local and any(isinstance(f, Point) for f in factors.values())
            if sites[name].local and not alike:
                noise = _noise(own, block, factor.loc.shape[1:])
            else:
                noise = jax.random.normal(own, factor.loc.shape[alike:])
            raw[name] = factor.loc + jnp.exp(factor.log_scale) * noise
            terms = factor.log_scale + 0.5 * math.log(2 * math.pi * math.e)
            entropy += _total(block, terms, sites[name].local)

    def given(function: Any, hidden: frozenset[str]) -> Any:
        with (
            handlers.block(hide_fn=lambda msg: msg.get("name") in hidden),
            handlers.trace() as trace,
            _Observed(sites, values, raw),
        ):
            function(program.docs(block, weighted=True))
        return trace

    def model() -> None:
        # NumPyro's checks need arrays, so sparse counts reach it as factors.
        sparse = {name for name in plan.words if sites[name].sparse}
        for name, msg in given(program.function, plan.masked | sparse).items():
            if name in sparse:
                numpyro.factor(name, log_prob(sites[name], msg).sum())
            if "log_det" in msg and not plan.point:
                numpyro.factor(f"{name}/log_det", _total(block, msg["log_det"], sites[name].local))

    def guide() -> None:
        if plan.guide is not None:
            with _ByDocument(sites, block, jax.random.fold_in(key, 1)):
                given(plan.guide.program.function, frozenset(values))

    with unchecked():
        return Trace_ELBO().loss(key, {}, model, guide) - entropy


def _noise(key: Array, block: Block, shape: tuple[int, ...]) -> Array:
    """Standard normals, (n, *shape), which depend on the document and not on its device."""
    return jax.vmap(lambda i: jax.random.normal(jax.random.fold_in(key, i), shape))(block.index)


class _ByDocument(Messenger):
    """Draw a guide's local Normal sites with `_noise`, and its others with a key for the shard."""

    def __init__(self, sites: Mapping[str, Site], block: Block, key: Array) -> None:
        super().__init__()
        self.sites, self.block, self.key = sites, block, key

    def process_message(self, msg: dict[str, Any]) -> None:
        site = self.sites.get(msg.get("name", ""))
        if msg["type"] != "sample" or msg["value"] is not None or not (site and site.local):
            return
        key, fn = jax.random.fold_in(self.key, list(self.sites).index(site.name)), unwrap(msg["fn"])
        if type(fn) is dist.Normal:
            msg["value"] = fn.loc + fn.scale * site.given(_noise(key, self.block, site.shape))
        else:
            msg["kwargs"]["rng_key"] = jax.random.fold_in(key, self.block.index[0])


class _Observed(Substitute):
    """To NumPyro's ELBO, a site whose value the driver supplies is data."""

    def process_message(self, msg: dict[str, Any]) -> None:
        super().process_message(msg)
        if msg["type"] == "sample" and msg.get("supplied"):
            msg["is_observed"] = True


def step(
    plan: Plan,
    optimizer: Any,
    slow: frozenset[str],
    shared: Factors,
    local: Factors,
    shared_state: Any,
    local_state: Any,
    block: Block,
    seed: Array,
    pace: Array,
) -> tuple[Any, ...]:
    @sharding.pooled
    def objective(shared: Factors, local: Factors) -> Array:
        return loss(plan, {**shared, **local}, block, jax.random.key(seed))

    def moved(params: Factors, gradient: Factors, state: Any, value_fn: Any) -> tuple[Any, Any]:
        if not params:
            return params, state
        paces = {name: pace * (GUIDE_PACE if name in slow else 1) for name in params}
        return gradient_steps.apply(optimizer, value_fn, params, value, gradient, state, paces)

    value, gradients = jax.value_and_grad(objective, (0, 1))(shared, local)
    new, shared_state = moved(shared, gradients[0], shared_state, lambda x: objective(x, local))
    slopes = jax.tree.map(lambda x: x / sharding.count(), gradients[1])
    own, local_state = moved(local, slopes, local_state, lambda x: objective(shared, x))
    return new, own, shared_state, local_state, (-value, finite({**new, **own}))


def fold_in(plan: Plan, block: Block, shared: Factors, local: Factors) -> Factors:
    """Fit the documents' parameters with the global sites held at Points."""
    if not local:
        return local
    steps = 600
    optimizer = optax.adam(optax.cosine_decay_schedule(0.15, steps), b2=0.99)

    def run(block: Block, shared: Factors, local: Factors) -> Factors:
        def body(i: Array, carry: tuple[Factors, Any]) -> tuple[Factors, Any]:
            def objective(local: Factors) -> Array:
                return loss(plan, {**shared, **local}, block, jax.random.key(i))

            return gradient_steps.step(optimizer, objective, *carry, dict.fromkeys(local, 1.0))

        return lax.fori_loop(0, steps, body, (local, optimizer.init(local)))[0]

    return compilation.call(("fold", plan.identity), run, block, shared, local)


def _total(block: Block, terms: Array, local: bool) -> Array:
    return (block.weight * terms.reshape(len(terms), -1).sum(1)).sum() if local else terms.sum()


def _unconstrained(counts: np.ndarray, simplex: bool) -> np.ndarray:
    smooth = counts + 0.05 * counts.mean()
    if not simplex:
        return np.log(smooth / np.sqrt(smooth.sum(1, keepdims=True)))
    return np.asarray(biject_to(constraints.simplex).inv(smooth / smooth.sum(1, keepdims=True)))

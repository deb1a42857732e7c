"""The one state that both algorithms work on, and what they have in common."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
import optax

from topica.inference.data.schedules import Schedule, Visit
from topica.inference.init import sites
from topica.inference.init.strategies import InitialValues
from topica.inference.options import Options
from topica.inference.posterior.factors import Factors, with_loc
from topica.inference.runtime import compilation, sharding
from topica.inference.svi import concentrations
from topica.inference.tracing.docs import Block
from topica.inference.tracing.plan import Plan

T = TypeVar("T")


class Diverged(ArithmeticError):
    """A pass produced NaN or infinity. Its argument is the site."""


class Params(NamedTuple):
    """The variational parameters: the global factors, and those of each block's documents."""

    shared: Factors
    local: Sequence[Factors]  # a tuple, or Stacked

    def merged(self, slot: int) -> Factors:
        return self.shared | self.local[slot]

    def replaced(self, slot: int, shared: Factors, local: Factors) -> "Params":
        return Params(shared, (*self.local[:slot], local, *self.local[slot + 1 :]))


class Counters(NamedTuple):
    passes: int = 0  # without the trials of a structure search
    steps: int = 0  # of optax, in coordinate ascent
    visits: int = 0  # to minibatches, which set the natural-gradient step size
    streak: int = 0  # passes since the objective last fell, which set the momentum
    last: float = -math.inf  # the objective that the next pass must beat
    searched_at: int | None = None  # the pass at which the structure search ended
    lr_scale: float = 1.0  # of black-box SVI,
    decays: int = 0  # the times that it was cut,
    since: int = 0  # and the pass from which the next plateau is judged
    revivals: int = 0  # the times that starved topics were restarted


class Partway(NamedTuple):
    """A pass that has begun."""

    remaining: Sequence[int]  # the blocks still to visit, in order
    infos: tuple["Info", ...]  # of the steps so far


class Round(NamedTuple):
    """A structure search's moves from one origin, which is the state's `lookahead`.

    The state's `rng` is that of the round's start, so the same moves can be proposed again.
    """

    failed: tuple[Hashable, ...] = ()  # the moves that failed in earlier rounds
    tried: int = 0  # the moves that failed in this one
    missed: float = 0.0  # what moves have gained since the first of `failed` was tried
    objective: float = -math.inf  # of the state's params
    at_rest: bool = False  # more passes would add nothing to those,
    settled: bool = False  # or they have had this round's own trial


class State(NamedTuple):
    """All that later passes depend on, as a pytree. A checkpoint is this."""

    params: Params
    counters: Counters
    rng: Mapping[str, Any]  # the state of a NumPy generator
    lookahead: Params | None = None  # where momentum has carried the params
    optimizer: Any = None
    local_optimizers: tuple[Any, ...] = ()
    partway: Partway | None = None
    round: Round | None = None

    def counted(self, **counters: Any) -> "State":
        return self._replace(counters=self.counters._replace(**counters))

    def draw(self, function: Callable[[np.random.Generator], T]) -> tuple["State", T]:
        rng = generator(self.rng)
        value = function(rng)
        return self._replace(rng=rng.bit_generator.state), value


class Info(NamedTuple):
    """What a step reports. It stays on the device until the pass ends."""

    objective: Any
    finite: Mapping[str, Any]  # by site


class Optimizer(NamedTuple):
    transformation: Any
    key: Hashable  # in the cache of compiled steps

    @staticmethod
    def of(options: Options, rate: float, **adam: float) -> "Optimizer":
        rate = options.learning_rate or rate
        return Optimizer(options.optimizer or optax.adam(rate, **adam), options.optimizer or rate)

    def compiled_init(self, plan: Plan, shapes: Factors) -> compilation.Executable:
        key = "optax", plan.identity, self.key
        return compilation.executable(key, self.transformation.init, shapes, work="brief")


class Algorithm(ABC):
    """Pure functions of a `State`. The constructor sets their compilation going, from shapes."""

    window: int  # passes over which the objective's change is averaged
    min_steps = 1  # in a pass
    per_dispatch = 1  # the most steps that a device takes at once; see `fused`
    rng_state: Mapping[str, Any]  # of the generator that `init` is to be given

    def __init__(self, plan: Plan, schedule: Schedule, options: Options, seed: int) -> None:
        self.plan, self.schedule, self.options, self.seed = plan, schedule, options, seed
        known = concentrations.first_factors(plan)
        others = sites.initializer(plan, schedule.batches.blocks[0], known).shapes[0]
        self.shapes = others | compilation.abstract(known)

    @abstractmethod
    def init(self, params: Params, start: InitialValues, rng: np.random.Generator) -> State:
        """The state in which `params` have taken up the start's topics."""

    @abstractmethod
    def step(self, state: State, visit: Visit) -> tuple[State, Info]: ...

    @abstractmethod
    def fused_steps(self, state: State, slots: Sequence[int]) -> tuple[State, list[Info]]:
        """A `step` on each of these minibatches, in one dispatch."""

    @abstractmethod
    def adapt(self, state: State, objectives: Sequence[float]) -> State:
        """Tune the momentum or the learning rate, after a pass."""

    @abstractmethod
    def converged(self, state: State, objectives: Sequence[float]) -> bool: ...

    def finish(self, state: State) -> State:
        """Bring the documents' factors up to date with the final global ones."""
        return state

    def documents(self, state: State) -> Iterator[tuple[Block, Factors]]:
        """Each block, with its documents' final factors."""
        return zip(self.schedule.blocks(), state.params.local, strict=True)

    def prior_params(self, values: Mapping[str, np.ndarray], num_seen: int = 0) -> Params:
        """Factors near the priors' means, or for the sites in `values` at those."""
        plan, batches = self.plan, self.schedule.batches
        first, count = batches.blocks[0], len(batches.blocks)
        known = concentrations.first_factors(plan, num_seen)
        shared, local = split(plan, known | sites.init_factors(plan, first, known, self.seed))
        for name, value in values.items():
            loc = getattr(shared.get(name), "loc", None)
            if loc is None or loc.size != np.size(value):
                raise ValueError(f"first_values's {name!r} fits no global Gaussian site or param")
            loc = np.asarray(value, loc.dtype).reshape(loc.shape)
            shared[name] = with_loc(shared[name], loc)
        if priors_read(plan, local, values):
            local = sites.init_factors(plan, first, shared, self.seed)
        # Minibatches have no momentum to carry them along a ridge, and groups make each pass dear.
        if count > 1 or plan.structure.grouped:
            shared = sites.balance_scales(plan, first, shared, local)
        others = batches.visit(range(1, count if self.schedule.keeps_local else 1))
        return Params(shared, (local, *(sites.init_factors(plan, b, shared) for b in others)))

    def run_pass(
        self,
        state: State,
        objectives: Sequence[float],
        report: Callable[[State], None] = lambda _: None,
    ) -> tuple[State, float]:
        """One pass over the corpus, or the rest of one, and its objective; or Diverged.

        `report` hears of each state within the pass, from which this can go on.
        """
        if state.partway is None:
            state = state.counted(passes=state.counters.passes + 1)
        (order, infos), state = state.partway or ((), ()), state._replace(partway=None)
        while order or len(infos) < self.min_steps:
            if not order:
                state, order = state.draw(self.schedule.order)
            for state, new in self.dispatches(state, order):  # noqa: B020
                order, infos = order[len(new) :], (*infos, *new)
                if order or len(infos) < self.min_steps:
                    report(state._replace(partway=Partway(order, infos)))
        objective = mean_objective(self.plan, infos)
        return self.adapt(state, (*objectives, objective)), objective

    def run_passes(
        self, state: State, objectives: Sequence[float], most: int
    ) -> tuple[State, list[float]]:
        """Up to `most` passes in one dispatch; or none, if the next is for `run_pass`."""
        return state, []

    def dispatches(self, state: State, order: Sequence[int]) -> Iterator[tuple[State, list[Info]]]:
        """The steps on these blocks, as each dispatch gives them."""
        if self.per_dispatch > 1 and self.schedule.stochastic:
            for first in range(0, len(order), self.per_dispatch):
                state, infos = self.fused_steps(state, order[first : first + self.per_dispatch])
                yield state, infos
            return
        for visit in self.schedule.visits(order):
            state, info = self.step(state, visit)
            yield state, [info]


def priors_read(plan: Plan, names: Iterable[str], others: Iterable[str]) -> bool:
    """Whether the prior of any of these sites depends on one of the `others`."""
    inputs = (plan.structure.inputs(name) for name in names if name in plan.sites)
    return not frozenset[str]().union(*inputs).isdisjoint(others)


def generator(state: Mapping[str, Any]) -> np.random.Generator:
    rng = np.random.default_rng(0)
    rng.bit_generator.state = state
    return rng


def split(plan: Plan, factors: Factors) -> tuple[Factors, Factors]:
    """(global, local)."""
    all_sites = plan.all_sites
    local = {name: f for name, f in factors.items() if all_sites[name].local}
    return {name: f for name, f in factors.items() if name not in local}, local


def finite(factors: Factors) -> dict[str, Any]:
    """For each site, whether its factor is finite. A sum is NaN or infinite if any term is."""
    sums = {name: sum(leaf.sum() for leaf in jax.tree.leaves(f)) for name, f in factors.items()}
    return {name: jnp.isfinite(x) for name, x in sharding.total(sums).items()}


def mean_objective(plan: Plan, infos: Sequence[Info]) -> float:
    """Of some steps; or Diverged."""
    infos = jax.device_get(infos)
    for objective, flags in infos:
        bad = [name for name in plan.all_sites if not flags.get(name, True)]
        if bad or not math.isfinite(objective):
            raise Diverged(repr((bad or plan.words)[0]))
    return float(np.mean([float(info.objective) for info in infos]))


def mean_gain(objectives: Sequence[float], window: int) -> float:
    """The objective's change per pass, between the last two windows."""
    recent, before = objectives[-window:], objectives[-2 * window : -window]
    return float(np.mean(recent) - np.mean(before)) / window

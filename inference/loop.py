"""The one training loop: passes, the stopping rule, progress, Ctrl-C and divergence."""

import math
import signal
import sys
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from tqdm.auto import tqdm

from topica.inference.checkpoint import Checkpoint, Snapshot
from topica.inference.data.blocks import Batches
from topica.inference.init.sites import balanced, initial, initializer
from topica.inference.options import Options
from topica.inference.posterior.factors import Factors
from topica.inference.runtime import hosts, sharding
from topica.inference.tracing.docs import Block
from topica.inference.tracing.plan import Plan


class Diverged(ArithmeticError):
    """A pass produced NaN or infinity. Its argument is the site."""


class State(NamedTuple):
    """An engine's factors: the global ones, and those of each block."""

    shared: Factors
    local: tuple[Factors, ...]


class Engine(ABC):
    """One way to make a pass. `state` is replaced whole, so it is valid at every moment."""

    state: State
    window = 5  # passes over which the objective's change is averaged
    counters: tuple[str, ...] = ()  # the attributes, all plain numbers, that a checkpoint keeps

    def __init__(self, plan: Plan, batches: Batches, options: Options, seed: int) -> None:
        self.plan, self.batches, self.options, self.seed = plan, batches, options, seed
        self.first_values: Mapping[str, np.ndarray] = {}
        self.rng = np.random.default_rng(seed)
        self.shapes = initializer(plan, batches.blocks[0], {}).shapes[0]

    @abstractmethod
    def prepare(self) -> None:
        """Set compilations going, from the factors' `shapes` alone."""

    def initial(self, blocks: int | None = None) -> State:
        """First factors, for all the blocks or for this many."""
        first, count = self.batches.blocks[0], len(self.batches.blocks)
        shared, local = self.split(initial(self.plan, first, {}, self.seed))
        for name, value in self.first_values.items():
            loc = getattr(shared.get(name), "loc", None)
            if loc is None or loc.size != np.size(value):
                raise ValueError(f"first_values's {name!r} fits no global Gaussian site or param")
            shared[name] = shared[name]._replace(
                loc=np.asarray(value, loc.dtype).reshape(loc.shape)
            )
        if count > 1:  # minibatches have no momentum to carry them along a ridge
            shared = balanced(self.plan, first, shared, local)
        others = self.batches.visit(range(1, blocks or count))
        return State(shared, (local, *(initial(self.plan, block, shared) for block in others)))

    @abstractmethod
    def begin(self, start: np.ndarray) -> None:
        """Set `state` from topic counts, (K, V)."""

    @abstractmethod
    def advance(self) -> float:
        """Make a pass and return the objective, or raise Diverged."""

    def settled(self, objectives: Sequence[float]) -> bool:
        """Whether the objective's relative change a pass has fallen under `tol`."""
        if len(objectives) < 2 * self.window:
            return False
        return abs(self.gain(objectives)) < self.options.tol * self.magnitude(objectives)

    def magnitude(self, objectives: Sequence[float]) -> float:
        return abs(objectives[-1])

    def gain(self, objectives: Sequence[float]) -> float:
        size = self.window
        return float(np.mean(objectives[-size:]) - np.mean(objectives[-2 * size : -size])) / size

    def finish(self) -> None:  # noqa: B027
        """Bring the documents' factors up to date with the final global ones."""

    def documents(self) -> Iterator[tuple[Block, Factors]]:
        """Each block, with its documents' final factors."""
        blocks = self.batches.visit(range(len(self.batches.blocks)))
        return zip(blocks, self.state.local, strict=True)

    def snapshot(self) -> Any:
        """A `Snapshot`, which copies no array; or None while the state cannot be saved."""
        numbers = {name: getattr(self, name) for name in self.counters}
        numbers["rng"] = self.rng.bit_generator.state
        local = [{"state": factors} for factors in self.state.local]
        return Snapshot({"state": self.state.shared}, local, numbers)

    def restore(self, snapshot: Snapshot) -> None:
        self.state = State(snapshot.shared["state"], tuple(x["state"] for x in snapshot.local))
        self.rng.bit_generator.state = snapshot.numbers["rng"]
        for name in self.counters:
            setattr(self, name, snapshot.numbers[name])

    def split(self, factors: Factors) -> tuple[Factors, Factors]:
        """(global, local)."""
        sites = self.plan.all_sites
        local = {name: f for name, f in factors.items() if sites[name].local}
        return {name: f for name, f in factors.items() if name not in local}, local


class Outcome(NamedTuple):
    objectives: list[float]
    converged: bool
    reason: str
    aborted: bool  # by Ctrl-C or divergence


def run(engine: Engine, start: np.ndarray, checkpoint: Checkpoint | None = None) -> Outcome:
    options, objectives, aborted = engine.options, list[float](), True
    converged, reason = False, f"reached max_passes={options.max_passes}"
    bar = progress_bar(options.progress, "fit", "pass", None)
    good = None  # until the start has been taken up, there is no fit to keep
    try:
        engine.begin(start)
        if checkpoint:
            objectives, converged = checkpoint.restore(engine)
            bar.update(len(objectives))
        good = engine.state
        with checkpoint.guarding() if checkpoint else nullcontext():
            while len(objectives) < options.max_passes and not converged:
                before = engine.state
                objective = engine.advance()
                good = before  # its objective has just been found finite
                objectives.append(objective)
                bar.set_postfix_str(f"objective {objective:.6g}", refresh=False)
                bar.update()
                converged = bool(engine.settled(objectives))
                if checkpoint:
                    checkpoint.note(engine, objectives, converged)
        if converged:
            reason = f"converged: the objective changed by less than tol={options.tol:g} a pass"
        engine.finish()
        aborted = False
    except KeyboardInterrupt:
        if good is None or sharding.current().several_hosts:  # they stopped at different steps
            raise
        converged, reason = False, f"interrupted after {len(objectives)} passes"
    except Diverged as error:
        if good is None:
            raise ValueError(f"the program is not finite at the start, in site {error}") from None
        engine.state, converged = good, False
        reason = (
            f"diverged at pass {len(objectives) + 1}, in site {error}; this is the last good "
            "state. Try a lower learning_rate, or tighter priors"
        )
    finally:
        bar.close()
    return Outcome(objectives, converged, reason, aborted)


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Ignore one Ctrl-C, which would lose a fit that only needs collecting. Not a second."""

    def restore(*_: Any) -> None:
        signal.signal(signal.SIGINT, signal.default_int_handler)

    in_main = threading.current_thread() is threading.main_thread()
    if not in_main or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return
    signal.signal(signal.SIGINT, restore)
    try:
        yield
    finally:
        restore()


def progress_bar(show: bool | None, label: str, unit: str, total: int | None) -> Any:
    """By default the bar shows in terminals and notebooks, and stays out of logs."""
    if show is None:
        shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
        show = sys.stderr.isatty() or hasattr(shell, "kernel")
    return tqdm(desc=label, unit=unit, total=total, disable=not (show and hosts.leads()))


def finite(factors: Factors) -> dict[str, Any]:
    """For each site, whether its factor is finite. A sum is NaN or infinite if any term is."""
    sums = {name: sum(leaf.sum() for leaf in jax.tree.leaves(f)) for name, f in factors.items()}
    return {name: jnp.isfinite(x) for name, x in sharding.total(sums).items()}


def checked(plan: Plan, reports: Sequence[tuple[Any, Mapping[str, Any]]]) -> float:
    """The mean of steps' objectives, given each with its `finite` flags; or Diverged."""
    reports = jax.device_get(reports)
    for objective, flags in reports:
        bad = [name for name in plan.all_sites if not flags.get(name, True)]
        if bad or not math.isfinite(objective):
            raise Diverged(repr((bad or plan.words)[0]))
    return float(np.mean([float(objective) for objective, _ in reports]))

"""The one training loop: passes, the stopping rule, progress, Ctrl-C and divergence."""

import math
import signal
import sys
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from tqdm.auto import tqdm

from topica.inference.blocks import Batches
from topica.inference.factors import Factors
from topica.inference.initial import balanced, initial, initializer
from topica.inference.options import Options
from topica.inference.plan import Plan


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

    def __init__(self, plan: Plan, batches: Batches, options: Options, seed: int) -> None:
        self.plan, self.batches, self.options, self.seed = plan, batches, options, seed
        self.shapes = initializer(plan, batches.blocks[0], {}).shapes[0]

    @abstractmethod
    def prepare(self) -> None:
        """Set compilations going, from the factors' `shapes` alone."""

    def initial(self) -> State:
        first, *others = self.batches.blocks
        shared, local = self.split(initial(self.plan, first, {}, self.seed))
        if others:  # minibatches have no momentum to carry them along a ridge
            shared = balanced(self.plan, first, shared, local)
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


def run(engine: Engine, start: np.ndarray) -> Outcome:
    options, objectives, aborted = engine.options, list[float](), True
    converged, reason = False, f"reached max_passes={options.max_passes}"
    bar = progress_bar(options.progress, "fit", "pass", None)
    good = None  # until the start has been taken up, there is no fit to keep
    try:
        engine.begin(start)
        good = engine.state
        while len(objectives) < options.max_passes and not converged:
            before = engine.state
            objective = engine.advance()
            good = before  # its objective has just been found finite
            objectives.append(objective)
            bar.set_postfix_str(f"objective {objective:.6g}", refresh=False)
            bar.update()
            converged = engine.settled(objectives)
        if converged:
            reason = f"converged: the objective changed by less than tol={options.tol:g} a pass"
        engine.finish()
        aborted = False
    except KeyboardInterrupt:
        if good is None:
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
        show = sys.stderr.isatty() or "ipykernel" in sys.modules
    return tqdm(desc=label, unit=unit, total=total, disable=not show)


def finite(factors: Factors) -> dict[str, Any]:
    """For each site, whether its factor is finite. A sum is NaN or infinite if any term is."""
    return {
        name: jnp.isfinite(sum(leaf.sum() for leaf in jax.tree.leaves(factor)))
        for name, factor in factors.items()
    }


def checked(plan: Plan, reports: Sequence[tuple[Any, Mapping[str, Any]]]) -> float:
    """The mean of steps' objectives, given each with its `finite` flags; or Diverged."""
    reports = jax.device_get(reports)
    for objective, flags in reports:
        bad = [name for name in plan.all_sites if not flags.get(name, True)]
        if bad or not math.isfinite(objective):
            raise Diverged(repr((bad or plan.words)[0]))
    return float(np.mean([float(objective) for objective, _ in reports]))

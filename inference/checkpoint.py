"""Checkpoints: the state of SVI and of the sampler, in a form that fits any number of devices."""

import json
import signal
import threading
import time
import warnings
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from topica.corpus.storage import atomic
from topica.inference.data.blocks import Batches
from topica.inference.data.schedules import Schedule
from topica.inference.runtime import hosts, sharding
from topica.inference.svi.state import Counters, Params, State

FORMAT, VERSION = "topica-checkpoint", 2
TERMINATED = 128 + signal.SIGTERM
_SAVED_AS = {"lr_scale": "pace", "decays": "slowed"}  # the counters' names in a file
_DAMAGE = zipfile.BadZipFile, EOFError, LookupError, OSError, TypeError, ValueError
_SAMPLER = "sampler/"  # before the names of its arrays


class Part(NamedTuple):
    """What a file holds of one stage."""

    header: dict[str, Any]
    arrays: dict[str, np.ndarray]


class Checkpoint:
    """The file of one fit. `identity` names everything that must not change when it resumes."""

    def __init__(self, path: Any, identity: Mapping[str, Any], every: float) -> None:
        self.path, self.every = atomic.writable(path), every
        self.identity = json.loads(json.dumps(identity))
        self._saved = _read(self.path) if self.path.exists() else None
        # Each stage's part is collected from the devices only when it is to be written.
        self._svi: Callable[[], Part] | None = None
        self._sampler: Callable[[], Part] | None = None
        self._unwritten = False
        self._written, self._terminated = time.monotonic(), False
        if self._saved is not None:
            _require_same(self.path, self._saved.header["identity"], self.identity)

    @property
    def resumes(self) -> bool:
        return self._saved is not None

    def restore(self, like: State, schedule: Schedule) -> tuple[State, list[float], bool]:
        """The saved state, or `like` if there is none; its objectives; and whether it converged."""
        mesh, batches = sharding.current(), schedule.batches
        done = -1 if self._saved is None else len(self._saved.header["objectives"])
        if np.ptp(mesh.gathered(done)):
            raise ValueError(f"the processes see different files at {str(self.path)!r}; share it")
        if self._saved is None:
            return like, [], False
        (header, arrays), self._saved = self._saved, None

        def filled(block: int, prefix: str, tree: Any) -> Any:
            def leaf(path: Any, x: Any, split: bool) -> np.ndarray:
                value = arrays.get(name := prefix + jax.tree_util.keystr(path))
                shape = (len(batches.rows[block]), *x.shape[1:]) if split else x.shape
                if value is None or value.shape != shape:
                    raise ValueError(f"{str(self.path)!r} is from another fit: {name} differs")
                return batches.padded(value, block) if split else value

            return mesh.placed(jax.tree.map_with_path(leaf, tree, _marks(batches, tree)))

        shared, *local = (filled(*part) for part in _parts(like, schedule))

        def params(key: str) -> Params:
            return Params(shared[key], tuple(x[key] for x in local) or like.params.local)

        numbers = header["numbers"]
        first = Counters()._asdict().items()
        state = State(
            params("state"),
            Counters(*(numbers.get(_SAVED_AS.get(name, name), x) for name, x in first)),
            numbers["rng"],
            like.lookahead and params("ahead"),
            shared["optimizer"],
            like.local_optimizers and tuple(x["optimizer"] for x in local),
        )
        self._svi = partial(_svi_part, state, schedule, header["objectives"], header["converged"])
        if "sampler" in header:
            chains = {
                n.removeprefix(_SAMPLER): x for n, x in arrays.items() if n.startswith(_SAMPLER)
            }
            self._sampler = partial(Part, header["sampler"], chains)
        return state, header["objectives"], header["converged"]

    def take_sampler(self) -> Part | None:
        """The saved chains, unless SVI has since moved on from their start."""
        return self._sampler and self._sampler()

    def note(
        self, state: State | None, schedule: Schedule, objectives: Sequence[float], converged: bool
    ) -> None:
        """Take the state after a pass, if a fit can resume from it, and write it if that is due."""
        if state is not None:
            self._svi = partial(_svi_part, state, schedule, objectives, converged)
            self._sampler, self._unwritten = None, True
        self._write_if_due()

    def note_sampler(self, part: Callable[[], Part]) -> None:
        self._sampler, self._unwritten = part, True
        self._write_if_due()

    def _write_if_due(self) -> None:
        due = time.monotonic() - self._written >= self.every
        due, terminated = map(any, sharding.current().gathered([due, self._terminated]).T)
        if due or terminated:
            self.write()
        if terminated:
            raise SystemExit(TERMINATED)

    def write(self) -> None:
        """A failure leaves the last file as it was, and is no reason to lose the fit."""
        if not (self._unwritten and self._svi):
            return
        header, arrays = self._svi()
        header |= {"format": FORMAT, "version": VERSION, "identity": self.identity}
        if self._sampler:
            header["sampler"], chains = self._sampler()
            arrays |= {_SAMPLER + name: x for name, x in chains.items()}
        text = json.dumps(header | {"arrays": list(arrays)})
        try:
            if hosts.leads():
                with atomic.replacing(self.path, f"{zlib.crc32(bytes(self.path)):x}") as file:
                    np.savez(file, *arrays.values(), header=np.frombuffer(text.encode(), np.uint8))
        except OSError as error:
            warnings.warn(
                f"The checkpoint {str(self.path)!r} was not updated: {error}", stacklevel=2
            )
        self._unwritten, self._written = False, time.monotonic()

    @contextmanager
    def guarding(self) -> Iterator[None]:
        """Write on SIGTERM and on Ctrl-C. Several processes must first finish the same pass."""
        alone = not sharding.current().several_hosts

        def terminate(*_: Any) -> None:
            self._terminated = True
            if alone:
                signal.signal(signal.SIGTERM, signal.SIG_IGN)
                raise SystemExit(TERMINATED)

        in_main = threading.current_thread() is threading.main_thread()
        before = signal.signal(signal.SIGTERM, terminate) if in_main else None
        try:
            yield
            self.write()
        except (KeyboardInterrupt, SystemExit):
            if alone:
                self.write()
            raise
        finally:
            if in_main:
                signal.signal(signal.SIGTERM, signal.SIG_DFL if before is None else before)


def _svi_part(
    state: State, schedule: Schedule, objectives: Sequence[float], converged: bool
) -> Part:
    arrays, batches = {}, schedule.batches
    for block, prefix, tree in _parts(state, schedule):
        leaves = jax.tree.leaves_with_path(sharding.fetch(tree))
        marks = jax.tree.leaves(_marks(batches, tree))
        for (path, x), split in zip(leaves, marks, strict=True):
            arrays[prefix + jax.tree_util.keystr(path)] = x[batches.slots[block]] if split else x
    numbers = {_SAVED_AS.get(name, name): x for name, x in state.counters._asdict().items()}
    numbers["rng"] = state.rng
    return Part({"objectives": objectives, "converged": converged, "numbers": numbers}, arrays)


def _parts(state: State, schedule: Schedule) -> Iterator[tuple[int, str, dict[str, Any]]]:
    """The state's arrays as a file groups them: each part's block, its name, and its trees."""
    ahead = state.lookahead
    shared = {"state": state.params.shared, "optimizer": state.optimizer}
    yield 0, "shared", shared | {"ahead": ahead and ahead.shared}
    for i, factors in enumerate(state.params.local if schedule.keeps_local else ()):
        optimizer = state.local_optimizers[i] if state.local_optimizers else None
        local = {"state": factors, "optimizer": optimizer}
        yield i, f"block {i}", local | {"ahead": ahead and ahead.local[i]}


def _marks(batches: Batches, tree: Any) -> Any:
    """The leaves that have a row for each of a block's documents."""
    marks = sharding.current().marks(tree)
    return jax.tree.map(lambda x, split: split and len(x) == batches.size, tree, marks)


def _read(path: Path) -> Part:
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as saved:
            header = json.loads(saved["header"].tobytes())
            if header["format"] != FORMAT:
                raise ValueError(f"its format is {header['format']!r}")
            if header["version"] in range(1, VERSION + 1):
                names = enumerate(header["arrays"])
                return Part(header, {name: saved[f"arr_{i}"] for i, name in names})
    except _DAMAGE as error:
        raise ValueError(
            f"{str(path)!r} is damaged, or is not a topica checkpoint; it was left as it is"
        ) from error
    raise ValueError(
        f"{str(path)!r} has format version {header['version']}, and this topica reads up to "
        f"{VERSION}; upgrade topica"
    )


def saved_identity(path: Any) -> dict[str, Any] | None:
    """The identity in the file at `path`, if that is a checkpoint."""
    try:
        with np.load(Path(path).expanduser(), allow_pickle=False) as saved:
            return dict(json.loads(saved["header"].tobytes())["identity"])
    except _DAMAGE:
        return None


def _require_same(path: Path, then: Mapping[str, Any], now: Mapping[str, Any]) -> None:
    # A program's digest is of its traced form, which another version of a library changes.
    ignored = {"versions"} | ({"program"} if then["versions"] != now["versions"] else set())
    if now["init"] is None and then["versions"]["topica"] == "0.1.0":
        ignored.add("init")  # that release recorded some models' own starts as given topics
    changed = [name for name in now if name in then.keys() - ignored and then[name] != now[name]]
    if changed:
        named = [name for name in changed if name != "program"] or changed
        listed = "; ".join(
            f"{name} was {then[name]!r:.40}, and is {now[name]!r:.40}" for name in named
        )
        raise ValueError(
            f"the checkpoint {str(path)!r} is from another fit: {listed}. Restore that, or give "
            "another checkpoint="
        )

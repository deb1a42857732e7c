"""Checkpoints: an engine's state after a pass, in a form that fits any number of devices."""

import json
import signal
import threading
import time
import warnings
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import numpy as np

from topica.corpus.storage import atomic
from topica.inference.data.blocks import Batches
from topica.inference.runtime import hosts, sharding

if TYPE_CHECKING:
    from topica.inference.loop import Engine

FORMAT, VERSION = "topica-checkpoint", 1
TERMINATED = 128 + signal.SIGTERM


class Snapshot(NamedTuple):
    """All that an engine's later passes depend on."""

    shared: Any
    local: list[Any]  # a tree for each block
    numbers: dict[str, Any]  # JSON


class Checkpoint:
    """The file of one fit. `identity` names everything that must not change when it resumes."""

    def __init__(self, path: Any, identity: Mapping[str, Any], every: float) -> None:
        self.path, self.every = atomic.writable(path), every
        self.identity = json.loads(json.dumps(identity))
        self._saved = _read(self.path) if self.path.exists() else None
        self._latest: tuple[Snapshot, Batches, dict[str, Any]] | None = None
        self._written, self._terminated = time.monotonic(), False
        if self._saved is not None:
            _require_same(self.path, self._saved[0]["identity"], self.identity)

    @property
    def resumes(self) -> bool:
        return self._saved is not None

    def restore(self, engine: "Engine") -> tuple[list[float], bool]:
        """Put the saved state into an engine that has begun; the objectives, and `converged`."""
        spread = sharding.current()
        done = -1 if self._saved is None else len(self._saved[0]["objectives"])
        if np.ptp(spread.gathered(done)):
            raise ValueError(f"the processes see different files at {str(self.path)!r}; share it")
        if self._saved is None:
            return [], False
        (header, arrays), like, self._saved = self._saved, engine.snapshot(), None
        assert like is not None

        def filled(prefix: str, tree: Any, block: int = 0) -> Any:
            def leaf(path: Any, x: Any, split: bool) -> np.ndarray:
                value = arrays.get(name := prefix + jax.tree_util.keystr(path))
                shape = (len(engine.batches.rows[block]), *x.shape[1:]) if split else x.shape
                if value is None or value.shape != shape:
                    raise ValueError(f"{str(self.path)!r} is from another fit: {name} differs")
                return engine.batches.padded(value, block) if split else value

            return spread.placed(jax.tree.map_with_path(leaf, tree, _marks(engine.batches, tree)))

        local = [filled(f"block {i}", tree, i) for i, tree in enumerate(like.local)]
        engine.restore(Snapshot(filled("shared", like.shared), local, header["numbers"]))
        return header["objectives"], header["converged"]

    def note(self, engine: "Engine", objectives: list[float], converged: bool) -> None:
        """Take the state after a pass, and write it if that is due."""
        if (snapshot := engine.snapshot()) is not None:
            progress = {"objectives": list(objectives), "converged": converged}
            self._latest = snapshot, engine.batches, progress
        due = time.monotonic() - self._written >= self.every
        due, terminated = map(any, sharding.current().gathered([due, self._terminated]).T)
        if due or terminated:
            self.write()
        if terminated:
            raise SystemExit(TERMINATED)

    def write(self) -> None:
        """A failure leaves the last file as it was, and is no reason to lose the fit."""
        if self._latest is None:
            return
        snapshot, batches, progress = self._latest
        arrays = {}
        named = {"shared": snapshot.shared} | {
            f"block {i}": x for i, x in enumerate(snapshot.local)
        }
        for i, (prefix, tree) in enumerate(named.items(), -1):
            leaves = jax.tree.leaves_with_path(sharding.fetch(tree))
            for (path, x), split in zip(
                leaves, jax.tree.leaves(_marks(batches, tree)), strict=True
            ):
                arrays[prefix + jax.tree_util.keystr(path)] = x[batches.slots[i]] if split else x
        header = {"format": FORMAT, "version": VERSION, "identity": self.identity, **progress}
        text = json.dumps(header | {"numbers": snapshot.numbers, "arrays": list(arrays)})
        try:
            if hosts.leads():
                with atomic.replacing(self.path, f"{zlib.crc32(bytes(self.path)):x}") as file:
                    np.savez(file, *arrays.values(), header=np.frombuffer(text.encode(), np.uint8))
        except OSError as error:
            warnings.warn(
                f"The checkpoint {str(self.path)!r} was not updated: {error}", stacklevel=2
            )
        self._latest, self._written = None, time.monotonic()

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


def _marks(batches: Batches, tree: Any) -> Any:
    """The leaves that have a row for each of a block's documents."""
    marks = sharding.current().marks(tree)
    return jax.tree.map(lambda x, split: split and len(x) == batches.size, tree, marks)


def _read(path: Path) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as saved:
            header = json.loads(saved["header"].tobytes())
            if header["format"] != FORMAT:
                raise ValueError(f"its format is {header['format']!r}")
            if header["version"] == VERSION:
                return header, {name: saved[f"arr_{i}"] for i, name in enumerate(header["arrays"])}
    except (zipfile.BadZipFile, EOFError, LookupError, OSError, TypeError, ValueError) as error:
        raise ValueError(
            f"{str(path)!r} is damaged, or is not a topica checkpoint; it was left as it is"
        ) from error
    raise ValueError(
        f"{str(path)!r} has format version {header['version']}, and this topica reads up to "
        f"{VERSION}; upgrade topica"
    )


def _require_same(path: Path, then: Mapping[str, Any], now: Mapping[str, Any]) -> None:
    # A program's digest is of its traced form, which another version of a library changes.
    ignored = {"versions"} | ({"program"} if then["versions"] != now["versions"] else set())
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

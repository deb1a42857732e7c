"""Checkpoints: one file that holds a part for each stage, and when to write it."""

import contextvars
import json
import secrets
import threading
import time
import warnings
import zipfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from topica.corpus.storage import atomic
from topica.inference.runtime import hosts, sharding, termination

FORMAT, VERSION = "topica-checkpoint", 2
SVI, SAMPLER = "svi", "sampler"  # the parts whose headers have places of their own in a file
_OWN_KEYS = {"format", "version", "identity", "arrays", "parts", SAMPLER}
_BY_VERSION = {"program", "the optimizer's rule"}  # digests of traced code
_DAMAGE = zipfile.BadZipFile, EOFError, LookupError, OSError, TypeError, ValueError


class Part(NamedTuple):
    """What a file holds of one stage, in a form that fits any number of devices."""

    header: dict[str, Any]
    arrays: dict[str, np.ndarray]


# A part is collected from the devices only when it is to be written. None says it is not fit to be.
Collect = Callable[[], Part | None]


class Checkpoint:
    """A fit's parts in a file. A fit that it makes on its way has its own, under a prefix."""

    def __init__(self, file: "_File", prefix: str = "") -> None:
        self._file, self._prefix, self.path = file, prefix, file.path

    @staticmethod
    def open(path: Any, identity: Mapping[str, Any], every: float) -> "Checkpoint":
        """`identity` names everything that must not change when the fit resumes."""
        checkpoint = Checkpoint(_File(path, every))
        checkpoint.require(identity)
        return checkpoint

    def within(self, name: str) -> "Checkpoint":
        return Checkpoint(self._file, f"{self._prefix}{name}/")

    @property
    def resumes(self) -> bool:
        return self._prefix + SVI in self._file.parts

    def require(self, identity: Mapping[str, Any]) -> None:
        """Add to the identity, which the saved file's must match."""
        named = {self._prefix + name: value for name, value in identity.items()}
        self._file.identity |= json.loads(json.dumps(named))
        if self._file.saved_identity is not None:
            _require_same(self.path, self._file.saved_identity, self._file.identity)

    def require_space(self, size: int) -> None:
        """For a file of `size` bytes, and for the next one while that is written."""
        if hosts.leads() and not self.resumes:
            atomic.require_space(self.path.parent, 2 * size, "the checkpoint", "name another place")

    def take(self, name: str) -> Part | None:
        """The saved part, unless an earlier stage has since moved on."""
        collect = self._file.parts.get(self._prefix + name)
        return collect() if collect else None

    def keep(self, name: str, collect: Collect) -> None:
        """Let `collect` stand for the saved part that was taken, whose memory is then free."""
        self._file.parts[self._prefix + name] = _in_context(collect)

    def note(self, name: str, collect: Collect) -> None:
        """Take a stage's state after a step, and write the file if that is due."""
        name, parts = self._prefix + name, list(self._file.parts.items())
        if name == self._prefix + SVI:  # it outdates its start, and all that was built on it
            parts = [part for part in parts if not part[0].startswith(self._prefix)]
        elif name in self._file.parts:
            parts = parts[: list(self._file.parts).index(name)]
        self._file.note(dict([*parts, (name, _in_context(collect))]))

    @contextmanager
    def guarding(self) -> Iterator[None]:
        """Around a stage's steps: write at their end, on SIGTERM and on Ctrl-C.

        Several processes can write only together, so they first finish the same step.
        """
        file, alone = self._file, not sharding.current().several_hosts
        file.noted = time.monotonic()
        with (
            termination.at_last(file.write if alone else file.wait),
            nullcontext() if alone else termination.deferred(),
        ):
            try:
                yield
                file.write_if(True)
            except (KeyboardInterrupt, SystemExit):
                if alone:
                    file.write()
                raise
        termination.exit_if_requested()


def _in_context(collect: Collect) -> Collect:
    """With the present mesh, which neither a later stage nor another thread has."""
    return partial(contextvars.copy_context().run, collect)


class _File:
    def __init__(self, path: Any, every: float) -> None:
        self.path, self.every = atomic.writable(path), every
        self.identity: dict[str, Any] = {}
        self.saved_identity: dict[str, Any] | None = None
        self.parts: dict[str, Collect] = {}  # in the stages' order; each note makes a new dict
        header: dict[str, Any] = {}
        if self.path.exists():
            header, parts = _read(self.path)
            self.parts = {name: partial(Part, *part) for name, part in parts.items()}
            self.saved_identity = header["identity"]
        _require_shared(self.path, header)
        self._written, self._writing = self.parts, threading.RLock()
        self.noted = self._written_at = time.monotonic()

    def note(self, parts: dict[str, Collect]) -> None:
        self.parts, now = parts, time.monotonic()
        # Several processes cannot wait for the end of a long step once they are told to go.
        slow = sharding.current().several_hosts and now - self.noted > termination.GRACE / 2
        self.write_if(slow or now - self._written_at >= self.every)
        self.noted = time.monotonic()

    def write_if(self, due: bool) -> None:
        """If it is due in any process; and if any has had a SIGTERM, exit."""
        due, terminated = map(any, sharding.current().gathered([due, termination.requested()]).T)
        if due or terminated:
            self.write()
        if terminated:
            termination.unwind()
        if not sharding.current().several_hosts:
            termination.exit_if_requested()

    def write(self) -> None:
        """A failure leaves the last file as it was, and is no reason to lose the fit."""
        with self._writing, termination.deferred():
            if (parts := self.parts) is self._written:
                return
            collected = {name: part for name, collect in parts.items() if (part := collect())}
            try:
                if hosts.leads() and len(collected) == len(parts):
                    _write(self.path, self.identity, collected)
            except OSError as error:
                warnings.warn(
                    f"The checkpoint {str(self.path)!r} was not updated: {error}", stacklevel=2
                )
            self._written, self._written_at = parts, time.monotonic()

    def wait(self) -> None:
        """For a write that has begun."""
        with self._writing:
            pass


def _write(path: Path, identity: dict[str, Any], parts: Mapping[str, Part]) -> None:
    header: dict[str, Any] = {"objectives": [], "converged": False, "parts": {}}
    arrays: dict[str, np.ndarray] = {}
    for name, part in parts.items():
        if name == SVI:
            header |= part.header
        else:
            (header if name == SAMPLER else header["parts"])[name] = part.header
        arrays |= {key if name == SVI else f"{name}/{key}": x for key, x in part.arrays.items()}
    header |= {"format": FORMAT, "version": VERSION, "identity": identity, "arrays": list(arrays)}
    with atomic.replacing(path) as file:
        text = np.frombuffer(json.dumps(header).encode(), np.uint8)
        np.savez(file, *arrays.values(), header=text)


def _read(path: Path) -> tuple[dict[str, Any], dict[str, Part]]:
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as saved:
            header = json.loads(saved["header"].tobytes())
            if header["format"] != FORMAT:
                raise ValueError(f"its format is {header['format']!r}")
            if header["version"] in range(1, VERSION + 1):
                arrays = {name: saved[f"arr_{i}"] for i, name in enumerate(header["arrays"])}
                return header, _parts(header, arrays)
    except _DAMAGE as error:
        raise ValueError(
            f"{str(path)!r} is damaged, or is not a topica checkpoint; it was left as it is"
        ) from error
    raise ValueError(
        f"{str(path)!r} has format version {header['version']}, and this topica reads up to "
        f"{VERSION}; upgrade topica"
    )


def _parts(header: dict[str, Any], arrays: dict[str, np.ndarray]) -> dict[str, Part]:
    headers = header.get("parts", {}) | {n: header[n] for n in [SAMPLER] if n in header}
    parts = {}
    for name, own in headers.items():
        keys = [key for key in arrays if key.startswith(f"{name}/")]
        parts[name] = Part(own, {key.removeprefix(f"{name}/"): arrays.pop(key) for key in keys})
    if "numbers" not in header:  # the fit's own SVI has not begun
        return parts
    return {SVI: Part({k: x for k, x in header.items() if k not in _OWN_KEYS}, arrays), **parts}


def saved_header(path: Any) -> dict[str, Any] | None:
    """The header of the file at `path`, if that is a checkpoint."""
    try:
        with np.load(Path(path).expanduser(), allow_pickle=False) as saved:
            header = dict(json.loads(saved["header"].tobytes()))
            return header if {"identity", "arrays"} <= header.keys() else None
    except _DAMAGE:
        return None


def _require_shared(path: Path, header: dict[str, Any]) -> None:
    """Processes that see different files would go on from different steps."""
    mesh = sharding.current()
    if not mesh.several_hosts:
        return
    advice = "put the checkpoint on a file system that all of them share"
    if hosts.first_difference(mesh, {"file": header}):
        raise ValueError(f"the processes see different files at {str(path)!r}; {advice}")
    if header:
        return
    probe = path.with_name(f".{path.name[:99]}.{mesh.gathered(secrets.randbits(62))[0]:x}")
    try:
        with suppress(OSError):  # the first write will report it
            probe.touch() if hosts.leads() else None
        mesh.gathered(True)
        seen = mesh.gathered(probe.exists())
    finally:
        if hosts.leads():
            probe.unlink(missing_ok=True)
    if hosts.leads() and seen[0] and not seen.all():
        warnings.warn(
            f"Process {seen.argmin()} does not see {str(path)!r}, so this fit could not resume; "
            f"{advice}.",
            stacklevel=2,
        )


def _require_same(path: Path, then: Mapping[str, Any], now: Mapping[str, Any]) -> None:
    # Another version of a library traces the same code differently.
    ignored = {"versions"} | (_BY_VERSION if then["versions"] != now["versions"] else set())
    if now["init"] is None and then["versions"]["topica"] == "0.1.0":
        ignored.add("init")  # that release recorded some models' own starts as given topics
    shared = [name for name in now if name in then and name.rpartition("/")[2] not in ignored]
    if changed := [name for name in shared if then[name] != now[name]]:
        named = [name for name in changed if name != "program"] or changed
        listed = "; ".join(
            f"{name} was {then[name]!r:.40}, and is {now[name]!r:.40}" for name in named
        )
        raise ValueError(
            f"the checkpoint {str(path)!r} is from another fit: {listed}. Restore that, or give "
            "another checkpoint="
        )

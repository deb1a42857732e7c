"""Compiled steps, kept between processes in the user's cache folder.

Nothing here is ever an error: an entry that cannot be read or written is compiled as if there were
no cache. An entry is machine code, so only files that no other user could have written are read.
"""

import dataclasses
import enum
import hashlib
import inspect
import logging
import os
import pickle
import platform
import re
import stat
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.experimental import serialize_executable

MOST_BYTES = 2**29
# The packages whose code a name may stand for, since their versions or files are in every key.
_KNOWN = ("topica", "jax", "jaxlib", "numpy", "numpyro", "optax")
_OURS = re.compile(r"[0-9a-f]{64}\.step.*")  # entries, and the remains of unfinished writes
UNKNOWN_CODE = ...  # in a key, it keeps `describe` from trusting the rest
_DIGEST = 32  # bytes


def folder() -> Path | None:
    """TOPICA_CACHE, or the platform's place. None if that is "off", or JAX's own cache is set."""
    given = os.environ.get("TOPICA_CACHE", "")
    if given.lower() in ("off", "0", "false") or jax.config.values["jax_compilation_cache_dir"]:
        return None
    variable, default = {
        "win32": ("LOCALAPPDATA", "~/AppData/Local"),
        "darwin": ("XDG_CACHE_HOME", "~/Library/Caches"),
    }.get(sys.platform, ("XDG_CACHE_HOME", "~/.cache"))
    path = os.path.expanduser(given or os.path.join(os.environ.get(variable) or default, "topica"))
    return None if path.startswith("~") else Path(path)  # a user may have no home


def knows(function: Any) -> bool:
    """Whether an edit to `function` would change every key."""
    plain = inspect.isfunction(function) and function.__closure__ is None
    return plain and function.__globals__.get("__name__", "").partition(".")[0] in _KNOWN


def describe(value: Any) -> str | None:
    """Text that stands for `value` in any process, or None if it names code that could change."""
    try:
        return f"{_describe(value)} {_sources()}" if _sources() else None
    except (LookupError, OSError):
        return None


def entry(text: str, devices: Sequence[Any]) -> Path | None:
    """The file for the step that `text` stands for, as it would be compiled here."""
    if (root := folder()) is None:
        return None
    settings = {name: x for name, x in jax.config.values.items() if "cache" not in name}
    parts = (
        *(text, _machine(), os.environ.get("XLA_FLAGS"), sorted(settings.items())),
        *(devices[0].client.platform_version, [(d.id, d.device_kind) for d in devices]),
    )
    return root / f"{hashlib.sha256(repr(parts).encode()).hexdigest()}.step"


def load(path: Path, args: Any, devices: Sequence[Any], outputs: Any = None) -> tuple[Any, Any]:
    """The compiled step and what was saved beside it, or two Nones.

    `outputs` is the tree of its results, if that was not saved.
    """
    with _forgiving(), path.open("rb") as file:
        content = file.read() if _private(os.fstat(file.fileno())) else b""
        if _checksum(path, content[_DIGEST:]) == content[:_DIGEST]:
            code, saved, extra = pickle.loads(content[_DIGEST:])
            trees = jax.tree.structure((args, {})), saved if outputs is None else outputs
            step = serialize_executable.deserialize_and_load(
                code, *trees, backend=devices[0].client, execution_devices=devices
            )
            with _forgiving():
                os.utime(path)  # the least recently used go first
            return step, extra
    return None, None


def save(path: Path, compiled: Any, extra: Any, with_outputs: bool) -> None:
    with _forgiving():
        code, _, outputs = serialize_executable.serialize(compiled)
        content = pickle.dumps((code, outputs if with_outputs else None, extra))
        if len(content) > MOST_BYTES // 8:
            return
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        _evict(path.parent, MOST_BYTES - _DIGEST - len(content))
        handle, partial = tempfile.mkstemp(prefix=path.name, dir=path.parent)
        try:
            with open(handle, "wb") as file:
                file.write(_checksum(path, content) + content)
            os.replace(partial, path)
        finally:
            Path(partial).unlink(missing_ok=True)


def _evict(root: Path, most: int) -> None:
    entries = []
    for file in os.scandir(root):
        with _forgiving():  # another process may be at the same work
            if _OURS.fullmatch(file.name):
                entries.append((file.stat().st_mtime, file.stat().st_size, file.path))
    for _, size, name in sorted(entries, reverse=True):
        if (most := most - size) < 0:
            Path(name).unlink(missing_ok=True)


@contextmanager
def _forgiving() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        logging.getLogger("topica").debug("the cache of compiled steps was passed over: %r", error)


def _checksum(path: Path, content: bytes) -> bytes:
    return hashlib.sha256(path.name.encode() + content).digest()


def _private(status: os.stat_result) -> bool:
    if sys.platform == "win32":
        return True
    return status.st_uid == os.geteuid() and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)


def _describe(value: Any) -> str:
    """Raises LookupError where `describe` gives None."""
    if value is None or type(value) in (bool, int, float, str) or isinstance(value, np.dtype):
        return repr(value)
    if isinstance(value, type):
        known = value.__module__.partition(".")[0] in (*_KNOWN, "builtins")
        if not known or "<locals>" in value.__qualname__:
            raise LookupError(value)
        return f"{value.__module__}.{value.__qualname__}"
    parts: Any
    if isinstance(value, enum.Enum):
        parts = [value.name]
    elif isinstance(value, tuple | list):
        parts = value
    elif isinstance(value, frozenset):
        parts = sorted(map(_describe, value))
    elif isinstance(value, jax.ShapeDtypeStruct):
        parts = value.shape, str(value.dtype)
    elif isinstance(value, jax.tree_util.PyTreeDef):
        parts = value.node_data(), value.children()
    elif dataclasses.is_dataclass(value):
        parts = [getattr(value, field.name) for field in dataclasses.fields(value)]
    else:
        raise LookupError(value)
    return f"{_describe(type(value))}({','.join(map(_describe, parts))})"


@cache
def _sources() -> tuple[Any, ...]:
    """Our files' sizes and times; empty if one may have changed since this process read it."""
    names, stamps = ("topica", "topica.inference", "topica.models"), {}
    for root in {os.path.realpath(import_module(name).__path__[0]) for name in names}:
        for parent, _, files in os.walk(root):
            for path in (os.path.join(parent, name) for name in files if name.endswith(".py")):
                stamps[path] = (status := os.stat(path)).st_mtime, status.st_size
    settled = stamps and max(stamps.values())[0] < import_module("topica")._IMPORTED_AT
    return tuple(sorted(stamps.items())) if settled else ()


@cache
def _machine() -> tuple[Any, ...]:
    """Unlike nodes may share a home folder, and XLA compiles for the processor and its cores."""
    processor: Any = platform.node()
    with _forgiving():
        lines = Path("/proc/cpuinfo").read_text().partition("\n\n")[0].splitlines()
        wanted = "model", "flags", "Features", "CPU part"
        processor = [line for line in lines if line.startswith(wanted)] or processor
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    versions = [import_module(name).__version__ for name in _KNOWN]
    return processor, cores, versions, sys.version, platform.machine()

"""Finding the kernel's library, and registering its calls with XLA on first use."""

import ctypes
import logging
import os
import re
import threading
from functools import cache
from pathlib import Path

import jax

from topica.likelihoods.native import build

CALLS = (
    *("sweep_documents", "sweep_words", "project", "project_back", "information", "fold_in"),
    *("path_values", "path_documents", "path_words", "draw_topics", "log_gamma_draw", "transpose"),
)
_CHOICES = ("", "baseline", "jax")  # of TOPICA_KERNEL
_LOCK = threading.Lock()


class Unavailable(RuntimeError):
    """Why the native kernel cannot run here."""


def available() -> bool:
    """Whether to use the native kernel. The first call starts JAX's back end."""
    if (choice := os.environ.get("TOPICA_KERNEL", "")) not in _CHOICES:
        raise ValueError(f"TOPICA_KERNEL must be 'jax', 'baseline' or unset, not {choice!r}")
    return choice != "jax" and variant() is not None


def variant() -> str | None:
    """The instruction set of the library that is registered, or None if there is none."""
    with _LOCK:
        return _load()


@cache
def _load() -> str | None:
    try:
        return register(build.HERE, baseline=os.environ.get("TOPICA_KERNEL") == "baseline")
    except (Unavailable, build.BuildError, OSError, jax.errors.JaxRuntimeError) as error:
        # Logged, since the results are the same, and -W error should not stop the fit.
        logging.getLogger("topica").warning(
            "topica is using its slower jax.numpy kernel, because %s. To build the native one, "
            "run `python -m topica.likelihoods.native.build`; to silence this, set "
            "TOPICA_KERNEL=jax.",
            error,
        )
        return None


def register(folder: Path, baseline: bool = False) -> str:
    """Register the best library in `folder` that this processor can run, and name its variant."""
    name, library = "baseline", _open(folder, "baseline")
    ours, theirs = (library.topica_api_major(), library.topica_api_minor()), _jaxlib_api()
    if ours[0] != theirs[0] or ours[1] > theirs[1]:
        raise Unavailable(f"the native one needs XLA's interface {ours}, and jaxlib has {theirs}")
    built = (folder / build.library_name("avx2")).is_file()
    if built and not baseline and library.topica_has_avx2():
        name, library = "avx2", _open(folder, "avx2")
    # XLA may also refuse an old version. Once the back end runs, that is an error here; before,
    # it would stop the back end from starting.
    jax.devices("cpu")
    for call in CALLS:
        handler = jax.ffi.pycapsule(getattr(library, f"topica_{call}"))
        jax.ffi.register_ffi_target(f"topica_{call}", handler, platform="cpu")
    return name


def _open(folder: Path, name: str) -> ctypes.CDLL:
    if not (path := folder / build.library_name(name)).is_file():
        raise Unavailable("the native one is not built for this version of the source")
    return ctypes.CDLL(str(path))


def _jaxlib_api() -> tuple[int, ...]:
    header = (build.headers() / "c_api.h").read_text("utf-8")
    found = dict(re.findall(r"#define XLA_FFI_API_(MAJOR|MINOR) (\d+)", header))
    if len(found) != 2:
        raise Unavailable("jaxlib does not state the version of XLA's interface")
    return int(found["MAJOR"]), int(found["MINOR"])

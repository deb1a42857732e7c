"""Compiling the kernel. An install runs this; in a bare checkout, run it as a module.

It imports only the standard library, since setup.py runs it before any dependency is installed.
"""

import hashlib
import importlib.util
import os
import platform
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

HERE = Path(__file__).parent
# Each instruction set has a library of its own, and the loader picks one.
VARIANTS = {"baseline": [], "avx2": ["-mavx2", "-mfma"]}
FLAGS = [
    *("-std=c++17", "-O3", "-shared", "-fvisibility=hidden"),
    *("-ffp-contract=fast", "-fno-math-errno", "-fno-exceptions", "-fno-rtti"),
    *([] if sys.platform == "win32" else ["-fPIC"]),
]
WARNINGS = ["-Wall", "-Wextra", "-Werror"]
# As `cc`, zig does not first build a C++ library, which takes minutes and which the kernel never
# calls. Without -mcpu it would build for this very processor.
ZIG = [sys.executable, "-m", "ziglang", "cc", "-mcpu=baseline", "-g0"]
_PROBE = """
#include <math.h>
typedef float Vec __attribute__((vector_size(16)));
template <typename... T> bool All(T... x) { return (x && ...); }
"""


class BuildError(RuntimeError):
    """The kernel could not be compiled."""


def sources() -> list[Path]:
    return sorted(path for path in (HERE / "src").rglob("*") if path.suffix in (".cc", ".h"))


def library_name(variant: str) -> str:
    """It holds a digest of the sources, so that a library from before an edit is never loaded."""
    text = b"".join(sorted(path.read_bytes().replace(b"\r\n", b"\n") for path in sources()))
    suffix = "dll" if sys.platform == "win32" else "so"
    return f"kernel-{variant}-{hashlib.sha256(text).hexdigest()[:12]}.{suffix}"


def variants() -> list[str]:
    return list(VARIANTS) if platform.machine().lower() in ("x86_64", "amd64") else ["baseline"]


def headers() -> Path:
    """The folder of XLA's C header. An install builds beside the oldest supported jaxlib."""
    spec = importlib.util.find_spec("jaxlib")
    if spec is None or not spec.submodule_search_locations:
        raise BuildError("jaxlib, which has XLA's header, is not installed")
    return Path(spec.submodule_search_locations[0], "include", "xla", "ffi", "api")


def find_compiler() -> list[str] | None:
    """The first command that builds a library from C++17 with GCC's vector extensions."""
    given = shlex.split(os.environ.get("CXX", ""), posix=sys.platform != "win32")
    zig = ZIG if importlib.util.find_spec("ziglang") else []
    with tempfile.TemporaryDirectory() as folder:
        (probe := Path(folder) / "probe.cc").write_text(_PROBE)
        for command in filter(None, [given, ["c++"], ["g++"], ["clang++"], zig]):
            try:
                _run([*command, *FLAGS, str(probe), "-o", str(probe.with_suffix(".so"))])
            except BuildError:
                continue
            return command
    return None


def build(folder: Path = HERE, flags: Sequence[str] = (), only: str | None = None) -> list[Path]:
    """Compile a library for each instruction set into `folder`, in place of any older ones."""
    if (compiler := find_compiler()) is None:
        raise BuildError("there is no C++ compiler; install GCC or Clang, or `pip install ziglang`")
    command = [*compiler, *FLAGS, "-isystem", str(headers())]
    files = [str(path) for path in sources() if path.suffix == ".cc"]
    folder.mkdir(parents=True, exist_ok=True)
    # A running process may have the old file mapped, so it is replaced and never written over.
    with tempfile.TemporaryDirectory(dir=folder) as work, ThreadPoolExecutor() as pool:

        def make(variant: str) -> Path:
            output = Path(work, library_name(variant))
            _run([*command, *VARIANTS[variant], *flags, *files, "-o", str(output)])
            return output.replace(folder / output.name)

        built = list(pool.map(make, [only] if only else variants()))
    for stale in set(folder.glob("kernel-*")) - set(built):
        stale.unlink()
    return built


def _run(command: list[str]) -> None:
    try:
        done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    except OSError as error:
        raise BuildError(f"{command[0]} did not start: {error}") from error
    if done.returncode:
        raise BuildError(f"{shlex.join(command)} failed:\n{done.stdout}{done.stderr}")


if __name__ == "__main__":
    if sys.argv[1:] not in ([], ["--strict"]):
        sys.exit("usage: python -m topica.likelihoods.native.build [--strict]")
    try:
        print(*build(flags=WARNINGS if sys.argv[1:] else ()), sep="\n")
    except (BuildError, OSError) as failure:
        sys.exit(str(failure))

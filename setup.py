"""Compiles the CPU kernel into the package. All else about the build is in pyproject.toml."""

import runpy
import sys
from pathlib import Path

from setuptools import Distribution, setup
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build_py import build_py

PACKAGE = Path("topica", "likelihoods", "native")
KERNEL = runpy.run_path(str(Path(__file__).resolve().parent / PACKAGE / "build.py"))
# Only where it has a wheel: a missing build requirement would fail the install.
ZIG = (
    "ziglang>=0.13; sys_platform in 'linux darwin win32' "
    "and platform_machine in 'x86_64 AMD64 aarch64 arm64'"
)


class BuildWithKernel(build_py):
    def run(self) -> None:
        super().run()
        try:
            KERNEL["build"](KERNEL["HERE"] if self.editable_mode else self.build_lib / PACKAGE)
        except (KERNEL["BuildError"], OSError) as error:
            print(f"topica will use its slower jax.numpy kernel: {error}", file=sys.stderr)


class PlatformDistribution(Distribution):
    def has_ext_modules(self) -> bool:
        return True


class AnyPythonWheel(bdist_wheel):
    """The library is loaded through ctypes, so it suits every version of Python."""

    def get_tag(self) -> tuple[str, str, str]:
        return "py3", "none", super().get_tag()[2]


setup(
    distclass=PlatformDistribution,
    cmdclass={"build_py": BuildWithKernel, "bdist_wheel": AnyPythonWheel},
    setup_requires=[] if KERNEL["find_compiler"]() else [ZIG],
)

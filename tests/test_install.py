"""What the build makes: an sdist with the kernel's source, and a wheel even without a compiler."""

import os
import shutil
import subprocess
import sys
import tarfile
import tomllib
import zipfile
from pathlib import Path

import pytest

from topica.likelihoods.native import build

ROOT = Path(__file__).parents[1]


@pytest.fixture
def backend(tmp_path):
    """Runs a hook of the build back end on a copy of the project, with no compiler to be found."""
    pytest.importorskip("setuptools", "77")
    for name in "topica", "inference", "models":
        skipped = shutil.ignore_patterns("__pycache__")
        shutil.copytree(ROOT / name, tmp_path / name, symlinks=True, ignore=skipped)
    for name in "pyproject.toml", "setup.py", "README.md", "LICENSE":
        shutil.copy(ROOT / name, tmp_path)

    def run(call):
        code = "import sys; sys.modules['ziglang'] = None; from setuptools import build_meta\n"
        command = [sys.executable, "-c", f"{code}print(build_meta.{call})"]
        env = {**os.environ, "PATH": "", "CXX": ""}
        done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.splitlines()[-1], done.stderr

    return run


def test_without_a_compiler_it_asks_for_zig_and_without_that_still_builds(backend, tmp_path):
    assert "ziglang" in backend("get_requires_for_build_wheel()")[0]
    name, said = backend("build_wheel('dist')")
    assert "slower jax.numpy kernel" in said and "-py3-none-" in name
    files = zipfile.ZipFile(tmp_path / "dist" / name).namelist()
    assert "topica/likelihoods/native/src/sweep.cc" in files
    assert not [file for file in files if "/kernel-" in file]


def test_the_sdist_has_the_kernels_source_and_no_library(backend, tmp_path):
    with tarfile.open(tmp_path / "dist" / backend("build_sdist('dist')")[0]) as archive:
        names = {Path(name).name for name in archive.getnames()}
    assert {"setup.py", *(path.name for path in build.sources())} <= names
    assert not [name for name in names if name.startswith("kernel-")]


def test_it_builds_against_the_oldest_supported_jaxlib():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))
    (floor,) = (x[5:] for x in project["project"]["dependencies"] if x.startswith("jax>="))
    pinned = f"jaxlib=={floor}{'.0' * (2 - floor.count('.'))};"
    assert any(x.startswith(pinned) for x in project["build-system"]["requires"])

"""The rules of the package's layout."""

import ast
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

import topica
from topica import models

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))
BASE = {"display", "corpus", "likelihoods"}
MAY_IMPORT = {
    "display": set(),
    "corpus": {"display"},
    "likelihoods": set(),
    "datasets": {"corpus"},
    "inference": BASE,
    "fitted": BASE | {"inference"},
    "models": BASE | {"inference", "fitted"},
    "analysis": BASE | {"inference", "fitted"},
    "plots": BASE | {"fitted", "analysis"},
    "reports": BASE | {"fitted", "analysis"},
    "cli": BASE | {"inference", "fitted", "models", "analysis", "datasets", "reports"},
}


def syntax(package):
    folder = ROOT / (package if package in ("inference", "models") else f"topica/{package}")
    files = sorted(folder.rglob("*.py"))
    assert files
    return [(file.name, node) for file in files for node in ast.walk(ast.parse(file.read_bytes()))]


def imported(node):
    if isinstance(node, ast.ImportFrom):
        assert not node.level, "imports are absolute"
        return [f"{node.module}.{alias.name}" for alias in node.names]
    return [alias.name for alias in node.names] if isinstance(node, ast.Import) else []


@pytest.mark.parametrize("package", MAY_IMPORT)
def test_imports_point_one_way(package):
    """A shortcut such as `fit.report` reaches up only when called, through a public name."""
    for file, node in syntax(package):
        for name in imported(node):
            assert name.split(".")[0] not in ("models", "inference", "tests", "benchmarks")
            if name.startswith("topica."):
                layer = topica._MODULE_OF.get(name.split(".")[1], name).split(".")[1]
                assert layer in MAY_IMPORT[package] | {package}, f"{file} imports {name}"


@pytest.mark.parametrize("package", ["inference", "likelihoods"])
def test_the_driver_names_no_model(package):
    """Prose may mention a model, but no identifier or key may be one."""
    names = {name.lower() for name in models.__all__}
    for file, node in syntax(package):
        for field in "id", "attr", "name", "arg", "value":
            if isinstance(value := getattr(node, field, None), str):
                assert not names & set(value.lower().split("_")), f"{file} has {value!r}"


def test_pyproject_lists_every_package():
    found = {
        ".".join(("topica", *path.parent.relative_to(ROOT).parts)).replace(".topica", "")
        for top in ("topica", "models", "inference")
        for path in (ROOT / top).rglob("__init__.py")
    }
    assert set(PROJECT["tool"]["setuptools"]["packages"]) == found
    assert PROJECT["project"]["version"] == topica.__version__


def test_importing_has_no_side_effects():
    code = """
import os, sys
import topica
assert not {"jax", "numpy", "pandas"} & set(sys.modules)

import jax, numpyro
from jax._src import xla_bridge
before = dict(jax.config.values), dict(os.environ)
for name in topica.__all__:
    getattr(topica, name)
assert not xla_bridge.backends_are_initialized()
assert all(jax.config.values[name] == value for name, value in before[0].items())
assert dict(os.environ) == before[1]
late = {"arviz", "xarray", "matplotlib", "formulaic", "regex", "snowballstemmer", "stop_words"}
assert not late & set(sys.modules), late & set(sys.modules)
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr


def test_every_public_name_resolves_and_editors_see_it():
    tree = ast.parse(Path(topica.__file__).read_bytes())
    (block,) = (node for node in tree.body if isinstance(node, ast.If))
    assert sorted(alias.asname for node in block.body for alias in node.names) == topica.__all__
    assert set(models.__all__) <= set(topica.__all__)
    for name in topica.__all__:
        assert getattr(topica, name).__doc__, name
    assert not hasattr(topica, "absent")

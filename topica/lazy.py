"""Packages whose names load on first use.

Such a package lists its names once, as imports under ``if TYPE_CHECKING``. Editors and type
checkers read that list, and so does this module.
"""

import ast
import sys
from importlib import import_module
from typing import Any


def read_exports(package: str) -> dict[str, str]:
    """The module from which a package takes each of its names, in the order listed."""
    loader: Any = sys.modules[package].__loader__
    block = next(n for n in ast.parse(loader.get_source(package)).body if isinstance(n, ast.If))
    exports = {}
    for node in block.body:
        assert isinstance(node, ast.ImportFrom) and node.module
        names = [alias.name for alias in node.names]
        for name in import_module(node.module).__all__ if names == ["*"] else names:
            exports[name] = node.module
    return exports


def resolve(package: str, exports: dict[str, str], name: str) -> Any:
    """A package's ``__getattr__``. A name that it takes from itself is a submodule."""
    if name not in exports:
        raise AttributeError(f"module {package!r} has no attribute {name!r}")
    if exports[name] == package:
        return import_module(f"{package}.{name}")
    return getattr(import_module(exports[name]), name)

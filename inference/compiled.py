"""A bounded cache of compiled functions.

Entries are keyed by what a program computes, not by which function it is: an edited prior
compiles again, and another seed or an equal program does not.
"""

from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any

import jax

CAPACITY = 64
_executables: OrderedDict[Hashable, Any] = OrderedDict()


def lower(function: Callable[..., Any], *args: Any) -> Any:
    # Accelerators would otherwise multiply float32 matrices in TF32 or bfloat16.
    with jax.default_matmul_precision("highest"):
        return jax.jit(lambda *a: function(*a)).lower(*args)


def executable(key: Hashable, function: Callable[..., Any], *args: Any, once: bool = False) -> Any:
    """`function` compiled for arguments shaped like `args`; `key` stands for all it closes over.

    `once` marks code that runs too briefly to repay optimising it.
    """
    leaves, structure = jax.tree.flatten(args)
    shapes = [jax.ShapeDtypeStruct(x.shape, jax.dtypes.canonicalize_dtype(x.dtype)) for x in leaves]
    key = key, structure, tuple(shapes), jax.config.jax_default_device
    if key not in _executables:
        options: dict[str, Any] = {}
        if once and jax.default_backend() == "cpu":
            options["xla_backend_optimization_level"] = 0
        _executables[key] = lower(function, *structure.unflatten(shapes)).compile(options)
        if len(_executables) > CAPACITY:
            _executables.popitem(last=False)
    _executables.move_to_end(key)
    return _executables[key]


def call(key: Hashable, function: Callable[..., Any], *args: Any, once: bool = False) -> Any:
    return executable(key, function, *args, once=once)(*args)

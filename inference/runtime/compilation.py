"""Compiling in the background, into a bounded cache.

Entries are keyed by what a program computes, not by which function it is: an edited prior
compiles again, and another seed or an equal program does not.
"""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any, Literal

import jax

from topica.inference.runtime import sharding
from topica.inference.tracing.program import exclusive

Work = Literal["sparse", "dense", "brief"]
CAPACITY = 64  # a fit and its transform use about eight
_ONLY_PRODUCTS = "xla_cpu_experimental_ynn_fusion_type", "LIBRARY_FUSION_TYPE_DOT"
_ALONE = threading.Lock()
_executables: OrderedDict[Hashable, "Executable"] = OrderedDict()


class Executable:
    """Traced here, since NumPyro's handlers are not thread-safe, and compiled on another thread."""

    def __init__(self, function: Callable[..., Any], args: Any, work: Work) -> None:
        # Folding a sum over a constant documents x topics prior takes seconds.
        options: dict[str, Any] = {"xla_disable_hlo_passes": "constant_folding"}
        self._mesh = mesh = sharding.current()
        if mesh.sharded:
            function, args = mesh.mapped(function, args)
        if mesh.on_cpu:
            # Higher levels compile a fifth slower, and the kernel runs no faster.
            options["xla_backend_optimization_level"] = int(work != "brief")
            # The older emitters compile twice as fast, but scatter slowly. JAX 0.10 has both.
            if work != "sparse" and jax.__version_info__ < (0, 11):
                options["xla_cpu_use_fusion_emitters"] = False
            # YNNPACK's sums over a leading axis are up to a hundred times slower than XLA's own.
            if _has_option(*_ONLY_PRODUCTS):
                options.update([_ONLY_PRODUCTS])
        lowered = trace(function, *args).lower()
        self.shapes = abstract(lowered.out_info)
        pool = ThreadPoolExecutor(1)
        self._compiled = pool.submit(self._compile, lowered, options)
        pool.shutdown(wait=False)

    def __call__(self, *args: Any) -> Any:
        compiled, alone = self._compiled.result()
        args = self._mesh.placed(args) if self._mesh.sharded else args
        if not alone:
            return compiled(*args)
        with _ALONE:
            return jax.block_until_ready(compiled(*args)) if self._mesh.on_cpu else compiled(*args)

    def _compile(self, lowered: Any, options: dict[str, Any]) -> tuple[Any, bool]:
        """The executable, and whether it could deadlock beside another thread's.

        Devices must meet in one collective at a time. A batched LAPACK call blocks a thread of
        XLA's pool while it waits for the others.
        """
        alone = self._mesh.sharded or (self._mesh.on_cpu and "@lapack_" in lowered.as_text())
        return lowered.compile(options), alone


@cache
def _has_option(name: str, value: str) -> bool:
    """Whether this XLA knows an experimental option."""
    try:
        jax.jit(lambda: ()).lower().compile({name: value})
    except (jax.errors.JaxRuntimeError, ValueError):
        return False
    return True


def trace(function: Callable[..., Any], *args: Any) -> Any:
    # Accelerators would otherwise multiply float32 matrices in TF32 or bfloat16.
    with jax.default_matmul_precision("highest"), exclusive():
        return jax.jit(lambda *a: function(*a)).trace(*args)


def abstract(tree: Any) -> Any:
    return jax.tree.map(
        lambda x: jax.ShapeDtypeStruct(x.shape, jax.dtypes.canonicalize_dtype(x.dtype)), tree
    )


def executable(
    key: Hashable, function: Callable[..., Any], *args: Any, work: Work = "sparse"
) -> Executable:
    """`function` for arguments shaped like `args`; `key` stands for all that it closes over.

    `work` guides the compiler: "sparse" code passes over the counts, "dense" code does not, and
    "brief" code runs too briefly to repay optimising it.
    """
    args = abstract(args)
    leaves, structure = jax.tree.flatten(args)
    key = key, structure, tuple(leaves), sharding.current().devices
    with exclusive():
        if key not in _executables:
            _executables[key] = Executable(function, args, work)
            if len(_executables) > CAPACITY:
                _executables.popitem(last=False)
        _executables.move_to_end(key)
        return _executables[key]


def call(key: Hashable, function: Callable[..., Any], *args: Any, work: Work = "sparse") -> Any:
    return executable(key, function, *args, work=work)(*args)

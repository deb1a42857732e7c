"""Compiling in the background, into bounded caches in memory and on disk.

Entries are keyed by what a program computes, not by which function it is: an edited prior
compiles again, and another seed or an equal program does not.
"""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import Any, Literal

import jax
import numpy as np

from topica.inference.runtime import disk_cache, fusion, sharding
from topica.inference.tracing.program import exclusive
from topica.likelihoods.compiler import has_option, shared_options
from topica.likelihoods.native import loader

Work = Literal["sparse", "dense", "brief"]
CAPACITY = 64  # a fit and its transform use about eight
MOST_BRIEF = 2**22  # numbers in an argument; a stream runs its brief code on them for every block
# Each on its own: fused with a broadcast scalar, a product is wrong in jaxlib 0.10.2.
_ONLY_PRODUCTS = "xla_cpu_experimental_ynn_fusion_type", "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT"
# The first writes out whatever a long sum adds up. The second drops barriers before loops are made.
_AGAINST_FUSION = "tree_reduction_rewriter,cse_barrier_expander"
_ALONE = threading.Lock()
_executables: OrderedDict[Hashable, "Executable"] = OrderedDict()


class Executable:
    """Read from disk; or traced here, since NumPyro is not thread-safe, and compiled on a thread.

    With a `name` that stands for the function in any process, a saved step is not even traced.
    """

    def __init__(
        self, function: Callable[..., Any], args: Any, work: Work, name: str | None = None
    ) -> None:
        self._mesh = mesh = sharding.current()
        self._compiled: Future[Any] = Future()
        if mesh.sharded:
            function, args = mesh.mapped(function, args)
        saves, path = not mesh.several_hosts and disk_cache.folder() is not None, None
        if saves and name:
            # This also registers the native calls, which tracing would have done.
            kernel = mesh.on_cpu and loader.available() and loader.variant()
            path = disk_cache.entry(f"{name} {work} {kernel} {sorted(mesh.local)}", mesh.devices)
            if path and self._load(path, args, None):
                return
        # The text of a step does not say which of its arguments were dropped.
        lowered = trace(function, *args, keep_unused=saves and not name).lower()
        text = lowered.as_text()
        options, self._lapack = _options(mesh.on_cpu, work, text), "@lapack_" in text
        self.shapes = abstract(lowered.out_info)
        if saves and not name:
            path = disk_cache.entry(f"{text} {options}", mesh.devices)
            if path and self._load(path, args, lowered.out_tree):
                return
        pool = ThreadPoolExecutor(1)
        self._compiled = pool.submit(self._compile, lowered, options)
        if path:
            pool.submit(self._save, path, with_outputs=bool(name))
        pool.shutdown(wait=False)

    def __call__(self, *args: Any) -> Any:
        compiled = self._compiled.result()
        args = self._mesh.placed(args) if self._mesh.sharded else args
        # Devices must meet in one collective at a time. A batched LAPACK call blocks a thread of
        # XLA's pool while it waits for the others. Either could deadlock beside another thread's.
        if not (self._mesh.sharded or self._lapack):
            return compiled(*args)
        with _ALONE:
            return jax.block_until_ready(compiled(*args)) if self._mesh.on_cpu else compiled(*args)

    def _compile(self, lowered: Any, options: dict[str, Any]) -> Any:
        return lowered.compile(options)

    def _load(self, path: Path, args: Any, outputs: Any) -> bool:
        compiled, lapack = disk_cache.load(path, args, self._mesh.devices, outputs)
        if compiled is None:
            return False
        if lapack:  # jaxlib finds the routines only as it lowers a call to one
            trace(jax.lax.linalg.cholesky, np.eye(2, dtype=np.float32)).lower()
        self.shapes, self._lapack = abstract(compiled.out_info), lapack
        self._compiled.set_result(compiled)
        return True

    def _save(self, path: Path, with_outputs: bool) -> None:
        disk_cache.save(path, self._compiled.result(), self._lapack, with_outputs)


def _options(on_cpu: bool, work: Work, text: str) -> dict[str, Any]:
    options = shared_options(on_cpu)
    if on_cpu:
        # Higher levels compile a fifth slower, and the kernel runs no faster.
        options["xla_backend_optimization_level"] = int(work != "brief")
        # The older emitters compile twice as fast, but scatter slowly. JAX 0.10 has both.
        if (work != "sparse" or "stablehlo.scatter" not in text) and jax.__version_info__ < (0, 11):
            options["xla_cpu_use_fusion_emitters"] = False
        # YNNPACK's sums over a leading axis are up to a hundred times slower than XLA's own.
        if has_option(*_ONLY_PRODUCTS):
            options.update([_ONLY_PRODUCTS])
        if f"@{fusion.NAME}" in text and _keeps_barriers():
            options["xla_disable_hlo_passes"] += f",{_AGAINST_FUSION}"
    return options


@cache
def _keeps_barriers() -> bool:
    """Whether this XLA can. Without them it would repeat a fused sum for each document."""
    probe = jax.jit(lambda x: jax.lax.optimization_barrier(x + 1) * 2).lower(np.ones(2, "f4"))
    try:
        compiled = probe.compile({"xla_disable_hlo_passes": _AGAINST_FUSION})
    except (jax.errors.JaxRuntimeError, ValueError):
        return False
    return "opt-barrier" in (compiled.as_text() or "")


def trace(function: Callable[..., Any], *args: Any, keep_unused: bool = False) -> Any:
    # Accelerators would otherwise multiply float32 matrices in TF32 or bfloat16.
    with jax.default_matmul_precision("highest"), exclusive():
        return jax.jit(lambda *a: function(*a), keep_unused=keep_unused).trace(*args)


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
    if work == "brief" and max((x.size for x in leaves), default=0) > MOST_BRIEF:
        work = "dense"
    key = key, structure, tuple(leaves), sharding.current().devices
    with exclusive():
        if key not in _executables:
            _executables[key] = Executable(function, args, work, disk_cache.describe(key[:3]))
            if len(_executables) > CAPACITY:
                _executables.popitem(last=False)
        _executables.move_to_end(key)
        return _executables[key]


def call(key: Hashable, function: Callable[..., Any], *args: Any, work: Work = "sparse") -> Any:
    return executable(key, function, *args, work=work)(*args)

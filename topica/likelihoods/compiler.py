"""The options of XLA's that every compiled step shares."""

from functools import cache
from typing import Any

import jax

# Timing Triton's kernels makes a GPU's compiling many times slower. cuBLAS's must be timed: its
# first choice for a product over all the documents is some thirty times slower than its best.
_BRIEF_AUTOTUNING = {
    "xla_gpu_autotune_level": 1,
    "xla_gpu_enable_triton_gemm": False,
    "xla_gpu_experimental_enable_fusion_autotuner": False,
}


def shared_options(on_cpu: bool) -> dict[str, Any]:
    # Folding a sum over a constant documents x topics prior takes seconds.
    options: dict[str, Any] = {"xla_disable_hlo_passes": "constant_folding"}
    if not on_cpu:
        options.update(x for x in _BRIEF_AUTOTUNING.items() if has_option(*x))
    return options


@cache
def has_option(name: str, value: Any) -> bool:
    """Whether this XLA knows an experimental option."""
    try:
        jax.jit(lambda: ()).lower().compile({name: value})
    except (jax.errors.JaxRuntimeError, ValueError):
        return False
    return True

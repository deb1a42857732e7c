"""The passes over the non-zeros on each kernel, against what the machine can multiply."""

import argparse
import timeit
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
import pandas as pd
from scipy import sparse

import harness
from topica.inference.runtime import compilation
from topica.likelihoods import dispatch, layout
from topica.likelihoods.native import csr, loader

CASES = (
    *(("poliblog5k", size) for size in (20, 100, 1000)),
    ("20newsgroups", 20),
    ("senate_speeches_114", 50),
)
# Each is a function of (counts, shares, topics).
PASSES: dict[str, Callable[..., Any]] = {
    "sweep": lambda *args: dispatch.sweep(*args, None),
    "documents": lambda counts, shares, topics: dispatch.sweep_documents(
        counts, shares, dispatch.as_table(counts, topics), None
    ),
    "project": lambda counts, _, topics: dispatch.project(counts, topics, None),
    "information": lambda *args: dispatch.information(*args, None),
    "draw": lambda *args: dispatch.draw_topics(jax.random.key(0), *args, None),
}


def seconds(function: Callable[..., Any], *args: Any) -> float:
    """The best of 20 calls, or of as few as 2 slow ones, compiled as the driver compiles."""
    args = jax.device_put(args)
    step, times = compilation.executable(function, function, *args), list[float]()
    while len(times) < 2 or (len(times) < 20 and sum(times) < 5):
        times.append(timeit.timeit(lambda: jax.block_until_ready(step(*args)), number=1))
    return min(times)


def laid_out(matrix: sparse.csr_array, size: int, kernel: str) -> dispatch.Counts:
    if kernel == "native":
        return csr.pack(matrix, csr.choose_layout(matrix.shape, matrix.nnz, size))
    on_cpu = jax.default_backend() == "cpu"
    counts = layout.pack(matrix, layout.choose_layout([matrix], size, on_cpu=on_cpu), "f4")
    return layout.with_targets([counts])[0] if on_cpu else counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    harness.add_data(parser)
    kernels = ["native"] * (jax.default_backend() == "cpu" and loader.available()) + ["jax"]
    parser.add_argument("--kernels", nargs="+", choices=kernels, default=kernels)
    parser.add_argument("--passes", nargs="*", choices=list(PASSES)[1:], default=["documents"])
    options, rng, rows = parser.parse_args(), np.random.default_rng(0), []
    flops = 2 * 1024**3 / seconds(lambda a: a @ a, np.ones((1024, 1024), np.float32))
    print(f"{harness.describe_machine()}: {flops / 1e9:.0f} GFLOP/s in a dense product\n")
    for name, size in CASES:
        matrix = sparse.csr_array(harness.load(options.data / name)[0])
        factors = [rng.random(x, "f4") for x in ((matrix.shape[0], size), (size, matrix.shape[1]))]
        for kernel in options.kernels:
            counts = laid_out(matrix, size, kernel)
            row: dict[str, Any] = {"corpus": name, "K": size, "kernel": kernel}
            for key in ["sweep", *options.passes]:
                if key != "information" or size <= 100:  # its result is documents x K x K
                    row[f"{key}, ms"] = 1e3 * seconds(PASSES[key], counts, *factors)
            # A non-zero needs three products of length K: its mean, and one for each gradient.
            row["sweep's share of the limit"] = 6e3 * size * matrix.nnz / flops / row["sweep, ms"]
            rows.append(row)
    print(pd.DataFrame(rows).round(2).to_string(index=False))


if __name__ == "__main__":
    main()

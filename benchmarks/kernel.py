"""One pass of the kernel, against what the machine can move and multiply."""

import argparse
import os
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np
import pandas as pd
from scipy import sparse

import harness
from harness import load
from topica.inference.runtime import compilation
from topica.likelihoods import kernel, layout

CASES = ("poliblog5k", 20), ("poliblog5k", 100), ("20newsgroups", 20), ("senate_speeches_114", 50)


def seconds(function: Callable[..., Any], *args: Any) -> float:
    """The best of 20 calls, compiled as the driver compiles."""
    args = jax.device_put(args)
    step = compilation.executable(function, function, *args)
    return min(timeit.repeat(lambda: jax.block_until_ready(step(*args)), number=1, repeat=20))


def bandwidth() -> float:
    """Bytes a second that one device reads in the product of a 256 MB matrix and a vector."""
    matrix = np.ones((2**13, 2**13), np.float32)
    return matrix.nbytes / seconds(lambda a, b: a @ b, matrix, matrix[0])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=os.getenv("TOPICA_DATA", "../shared/data"))
    folder, rng, rows = parser.parse_args().data, np.random.default_rng(0), []
    square = np.ones((1024, 1024), np.float32)
    speed, flops = bandwidth(), 2 * 1024**3 / seconds(lambda a: a @ a, square)
    print(f"{harness.describe_machine()}: {speed / 1e9:.0f} GB/s, {flops / 1e9:.0f} GFLOP/s\n")
    for name, size in CASES:
        matrix, on_cpu = sparse.csr_array(load(folder / name)[0]), jax.default_backend() == "cpu"
        counts = layout.pack(matrix, layout.choose_layout([matrix], size, on_cpu=on_cpu), "f4")
        counts = layout.with_targets([counts])[0] if on_cpu else counts
        factors = (rng.random(x, "f4") for x in ((matrix.shape[0], size), (size, matrix.shape[1])))
        taken = seconds(lambda *args: kernel.sweep(*args, None), counts, *factors)
        # The head is three matrix products. A slot of the tail reads two rows and writes one.
        head, tail = 6 * size * counts.head.size / flops, 12 * size * counts.words.size / speed
        rows.append((name, size, 1e3 * taken, 1e3 * head, 1e3 * tail, (head + tail) / taken))
    columns = ["corpus", "K", "ms", "head's products, ms", "tail's traffic, ms", "share"]
    print(pd.DataFrame(rows, columns=columns).round(2).to_string(index=False))


if __name__ == "__main__":
    main()

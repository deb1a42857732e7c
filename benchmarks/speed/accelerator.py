"""Full-batch fits on the device that JAX finds, beside the same passes on its host's CPU."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

import harness
import topica
from harness import planted

Record = dict[str, Any]
SETTINGS = {
    "LDA": {},
    "STM": {"prevalence": "~ slice + x"},
    "DTM": {"time": "slice"},
    "TBIP": {"author": "author"},
}
STM_DOCS = 62_500  # at K = 100 its covariances, K x K for each document, then take half of 80 GB
HOST_PASSES = 3
LIMIT = 150  # seconds for one fit, after which its row says so


def labelled(counts: Any) -> topica.Corpus:
    """With covariates that have no effect: they only give each model its work."""
    rng, size = np.random.default_rng(0), counts.shape[0]
    columns = {"slice": rng.integers(6, size=size), "author": rng.integers(50, size=size)}
    metadata = pd.DataFrame(columns | {"x": rng.standard_normal(size)})
    return topica.Corpus.from_matrix(counts, [f"w{j}" for j in range(counts.shape[1])], metadata)


def run(args: argparse.Namespace) -> list[Record]:
    """Each row is printed as it ends, and one that fails loses no other."""
    root, records = Path(__file__).parents[2], []
    if not args.no_tests:
        subprocess.run([sys.executable, "-m", "pytest", "-q", "tests/test_gpu.py"], cwd=root)
    counts, truth = planted.generate_in_parallel(args.docs, args.words, args.topics, 116)
    with tempfile.TemporaryDirectory() as folder:
        sparse.save_npz(Path(folder) / "counts.npz", counts, compressed=False)
        sparse.save_npz(Path(folder) / "truth.npz", truth, compressed=False)

        def row(name: str, options: Record, **env: str) -> Record:
            docs = min(args.docs, STM_DOCS) if name == "STM" else args.docs
            task = json.dumps([folder, name, docs, options])
            paths = os.pathsep.join(map(str, [root, root / "benchmarks"]))
            env = os.environ | {"TOPICA_CACHE": "off", "PYTHONPATH": paths} | env
            command = [sys.executable, "-m", __name__, task]
            try:
                done = subprocess.run(command, env=env, capture_output=True, timeout=LIMIT)
            except subprocess.TimeoutExpired:
                return {"model": name, "failure": f"over {LIMIT} s"}
            if done.returncode:
                return {"model": name, "failure": done.stderr.decode().strip()[-300:]}
            return json.loads(done.stdout.splitlines()[-1])

        for name in args.models:
            records.append(row(name, {"method": "svi", "max_passes": args.passes or 500}))
            print(json.dumps(records[-1]), file=sys.stderr, flush=True)
        # A pass costs the same from any start. The first model stands for the rest.
        host = row(
            args.models[0],
            {"method": "svi", "max_passes": HOST_PASSES, "init": "random"},
            JAX_PLATFORMS="cpu",
        )
    host.pop("cosine", None)
    if "ms per pass" in host.keys() & records[0].keys():
        records[0]["times the host"] = host["ms per pass"] / records[0]["ms per pass"]
    return [*records, host]


def measure(folder: str, name: str, docs: int, options: Record) -> Record:
    """One fit, with a clock around each pass and each compilation."""
    import jax

    from topica.inference.svi.state import Algorithm

    counts, truth = (sparse.load_npz(Path(folder) / f"{part}.npz") for part in ("counts", "truth"))
    corpus, topics = labelled(counts[:docs] if docs < counts.shape[0] else counts), truth.shape[0]
    device, run_pass = jax.devices()[0], Algorithm.run_pass
    passes, compiling = list[float](), list[float]()

    def timed_pass(*args: Any) -> Any:
        began = time.perf_counter()
        result = run_pass(*args)  # it waits for the objective
        passes.append(time.perf_counter() - began)
        return result

    def note(event: str, seconds: float, **_: Any) -> None:
        compiling.extend([seconds] * event.endswith("backend_compile_duration"))

    Algorithm.run_pass = timed_pass  # type: ignore[method-assign]
    jax.monitoring.register_event_duration_secs_listener(note)
    began = time.perf_counter()
    fit = getattr(topica, name)(topics, seed=1, **SETTINGS[name]).fit(corpus, **options)
    seconds, per_pass = time.perf_counter() - began, np.median(passes[-len(fit.history) :])
    # Each non-zero reads a row of topics and adds to another. Caches may serve some of that.
    traffic = corpus.counts.nnz * (8 + 8 * topics) / per_pass
    return {
        "model": name,
        "device": device.device_kind,
        "docs": docs,
        "M tokens": corpus.counts.sum() / 1e6,
        "seconds": seconds,
        "in passes": sum(passes),
        "compiling": sum(compiling),
        "passes": len(fit.history),
        "converged": fit.converged,
        "ms per pass": 1e3 * per_pass,
        "M tokens/s": corpus.counts.sum() / per_pass / 1e6,
        "peak GB": (device.memory_stats() or {}).get("peak_bytes_in_use", np.nan) / 1e9,
        "bandwidth share": traffic / (jax.device_count() * _bandwidth()),
        "cosine": harness.aligned_cosine(fit.topic_word, truth.toarray()),
    }


def _bandwidth() -> float:
    """Bytes a second, read and written, in adding a number to 1 GB: the best of ten tries."""
    import jax

    array = jax.device_put(np.random.default_rng(0).random(2**28, np.float32))
    add, times = jax.jit(lambda x: x + 1, donate_argnums=0), []
    for _ in range(10):
        began = time.perf_counter()
        array = jax.block_until_ready(add(array))
        times.append(time.perf_counter() - began)
    return 2 * array.nbytes / min(times)


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "The fit did not converge")
    print(json.dumps(measure(*json.loads(sys.argv[1]))))

"""SVI and the sampler on the device that JAX finds, beside the same work on its host's CPU.

Each model has a process, which prints a row as each method ends. See docs/clusters.md.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

import harness
import topica
from harness import planted

Record = dict[str, Any]
ROOT = Path(__file__).parents[2]
SETTINGS = {
    "LDA": {},
    "STM": {"prevalence": "~ slice + x"},
    "DTM": {"time": "slice"},
    "TBIP": {"author": "author"},
}
SMALL = {"docs": 20_000, "words": 5_000, "topics": 20}
LENGTH = 116  # tokens in a document
LIMIT = 570  # seconds for everything. A job that outlasts its part is stopped, and its rows stay.
TIMED_PASSES, TIMED_SWEEPS, REPEATS = 5, 4, 3  # five passes update STM's covariances once
MOST_PASSES = 499  # unlike the default, so that a fit is told from the simpler one that starts it


class Job(NamedTuple):
    model: str
    part: float  # of the documents
    sweeps: int  # of the sampler, half of them to warm up
    weight: int  # in sharing out the time that is left
    on_host: bool = False
    whole: bool = False  # one default fit, as a user's first call makes it


JOBS = [
    Job("LDA", 1, 0, 2, whole=True),
    Job("LDA", 1, 100, 6),
    Job("LDA", 1, 100, 3, on_host=True),
    Job("STM", 1, 40, 7),
    Job("DTM", 0.25, 0, 2),
    Job("TBIP", 0.25, 0, 2),
]
TESTS_WEIGHT = 2


def labelled(counts: Any) -> topica.Corpus:
    """With covariates that have no effect: they only give each model its work."""
    rng, size = np.random.default_rng(0), counts.shape[0]
    columns = {"slice": rng.integers(6, size=size), "author": rng.integers(50, size=size)}
    metadata = pd.DataFrame(columns | {"x": rng.standard_normal(size)})
    return topica.Corpus.from_matrix(counts, [f"w{j}" for j in range(counts.shape[1])], metadata)


def run(args: argparse.Namespace) -> list[Record]:
    end, records = time.monotonic() + LIMIT, list[Record]()
    sizes = SMALL if args.small else {name: getattr(args, name) for name in SMALL}
    jobs = [job for job in JOBS if job.model in args.models]
    weights = [job.weight for job in jobs] + [TESTS_WEIGHT] * (not args.no_tests)
    with tempfile.TemporaryDirectory() as folder:
        _prepare(Path(folder), **sizes)
        for i, job in enumerate(jobs):
            seconds = (end - time.monotonic()) * weights[i] / sum(weights[i:])
            for record in _rows(folder, job, seconds):
                _compare(record, records)
                records.append(record)
                print(json.dumps(record), flush=True)
                harness.save_json(args.json, records)
    if not args.no_tests:
        command = [sys.executable, "-m", "pytest", "-v", "tests/test_gpu.py"]
        try:
            subprocess.run(command, cwd=ROOT, timeout=max(1, end - time.monotonic()))
        except subprocess.TimeoutExpired:
            print("\nThe tests ran out of time; run `python -m pytest tests/test_gpu.py`.")
    return records


def _prepare(folder: Path, docs: int, words: int, topics: int) -> None:
    """The corpus; and meanwhile the CPU's kernel, which a bare checkout lacks."""
    from topica.likelihoods.native import build

    building = None
    if not (build.HERE / build.library_name("baseline")).exists():
        building = subprocess.Popen([sys.executable, "-m", build.__name__], cwd=ROOT)
    parts = planted.generate_in_parallel(docs, words, topics, LENGTH)
    for name, matrix in zip(("counts", "truth"), parts, strict=True):
        sparse.save_npz(folder / f"{name}.npz", matrix, compressed=False)
    if building and building.wait():
        print("The native kernel did not build, so the host's rows are slower than they could be.")


def _rows(folder: str, job: Job, seconds: float) -> Iterator[Record]:
    """From a fresh process with no cache of compiled steps. A last row says why it failed."""
    paths = os.pathsep.join(map(str, [ROOT, ROOT / "benchmarks"]))
    env = {"TOPICA_CACHE": "off", "JAX_ENABLE_COMPILATION_CACHE": "false", "PYTHONPATH": paths}
    env = os.environ | env | ({"JAX_PLATFORMS": "cpu"} if job.on_host else {})
    command = [sys.executable, "-m", __name__, folder, json.dumps(job)]
    with (
        tempfile.TemporaryFile("w+") as errors,
        subprocess.Popen(command, env=env, stdout=subprocess.PIPE, stderr=errors) as process,
    ):
        timer = threading.Timer(seconds, process.kill)
        timer.start()
        try:
            yield from (json.loads(line) for line in process.stdout or () if line.startswith(b"{"))
            process.wait()
        finally:
            late = timer.finished.is_set()
            timer.cancel()
            process.kill()
        errors.seek(0)
        if process.returncode:
            why = f"stopped after {seconds:.0f} s" if late else errors.read().strip()[-300:]
            yield {"model": job.model, "side": _side(job), "failure": why}


def _compare(record: Record, earlier: list[Record]) -> None:
    """A host's row gains the ratio of its time to the device's, for the same steps."""
    for other in earlier if record["side"] == "host" else ():
        alike = all(other.get(key) == record.get(key) for key in ("model", "method", "docs"))
        if alike and "ms a step" in other.keys() & record.keys():
            record["host / device"] = record["ms a step"] / other["ms a step"]


def _side(job: Job) -> str:
    return "host" if job.on_host else "device"


class _Enough(BaseException):
    """Ends a fit that has shown what was wanted of it."""


class Measurement:
    """One model's fits, with a clock around the driver's stages."""

    def __init__(self, folder: Path, job: Job) -> None:
        import jax

        counts, truth = (sparse.load_npz(folder / f"{part}.npz") for part in ("counts", "truth"))
        self.corpus = labelled(counts[: round(job.part * counts.shape[0])])
        self.job, self.truth, self.compiling = job, truth.toarray(), list[float]()
        self.model = getattr(topica, job.model)(len(self.truth), seed=1, **SETTINGS[job.model])
        self.device, self.bandwidth = jax.devices()[0], jax.device_count() * _bandwidth()

        def note(event: str, seconds: float, **_: Any) -> None:
            if event.endswith(("to_mlir_module_duration", "backend_compile_duration")):
                self.compiling.append(seconds)

        jax.monitoring.register_event_duration_secs_listener(note)

    def speeds(self) -> None:
        """The same few steps from a random start, once all is compiled and has run once."""

        def passes(stage: Any, run: Any) -> Any:
            seconds, run = _median_seconds(stage, run)
            self._print_speed("svi", seconds / len(run.objectives), 8)
            if not self.job.sweeps:
                raise _Enough
            return run

        def sweeps(stage: Any, run: Any) -> Any:
            advance = stage.advance

            def timed(block: Any, state: Any, controls: Any) -> None:
                controls = controls._replace(last=controls.first + TIMED_SWEEPS)
                seconds = _median_seconds(advance, block, state, controls)[0]
                self._print_speed("gibbs", seconds / TIMED_SWEEPS, 4)
                raise _Enough

            stage.advance = timed
            return stage(run)

        hooks = {"optimize": passes, "Gibbs": sweeps}
        self._fit(hooks, init="random", max_passes=TIMED_PASSES, tol=0)

    def convergence(self) -> None:
        """A fit from the default start, with its steps compiled, up to its result on the host."""
        began = time.perf_counter()
        self.compiling.clear()

        def summarise(stage: Any, run: Any) -> Any:
            seconds, run = time.perf_counter() - began, stage(run)
            settled = seconds if run.stop.name == "CONVERGED" else np.nan
            self._print_fit("svi", run, len(run.objectives), began, settled)
            if not self.job.sweeps:
                raise _Enough
            return run

        def sample(stage: Any, run: Any) -> Any:
            advance, start, values, times = stage.advance, time.perf_counter(), [], []

            def traced(*args: Any) -> Any:
                state, summary = advance(*args)
                values.append(float(summary.log_likelihood))
                times.append(time.perf_counter() - start)
                return state, summary

            stage.advance = traced
            run = stage(run)
            self._print_fit("gibbs", run, self.job.sweeps, start, _settled(values, times))
            raise _Enough

        hooks = {"summarise": summarise, "revive_for_sampler": lambda _, run: run, "Gibbs": sample}
        self._fit(hooks, max_passes=MOST_PASSES)

    def whole(self) -> None:
        """Everything from the call to `fit` until it returns, with nothing compiled before."""
        began = time.perf_counter()
        fit = self.model.fit(self.corpus, progress=False)
        row = {"steps": len(fit.history), "s to result": time.perf_counter() - began}
        row["compiling meanwhile"] = sum(self.compiling)
        self._print("default", row | {"cosine": harness.aligned_cosine(fit.topic_word, self.truth)})

    def _fit(self, hooks: dict[str, Callable[[Any, Any], Any]], **options: Any) -> None:
        from topica.inference import driver

        stages = driver.stages

        def hooked(stage: Any) -> Any:
            hook = hooks.get(getattr(stage, "__name__", type(stage).__name__))
            return (lambda run: hook(stage, run)) if hook else stage

        def with_hooks(run: Any) -> list[Any]:
            ours = run.problem.options.max_passes == options["max_passes"]
            return list(map(hooked, stages(run))) if ours else stages(run)

        options["method"] = "gibbs" if self.job.sweeps else "svi"
        if half := self.job.sweeps // 2:
            options |= {"num_warmup": half, "num_samples": half, "num_chains": 1}
        driver.stages = with_hooks
        try:
            with suppress(_Enough):
                self.model.fit(self.corpus, progress=False, **options)
                raise RuntimeError("the fit ended without the stages that were to be timed")
        finally:
            driver.stages = stages

    def _print_speed(self, method: str, seconds: float, bytes_per_topic: int) -> None:
        """Each non-zero reads a row of topics, and under SVI adds to another."""
        counts = self.corpus.counts
        traffic = counts.nnz * (8 + bytes_per_topic * len(self.truth)) / seconds
        row = {"ms a step": 1e3 * seconds, "M tokens/s": counts.sum() / seconds / 1e6}
        row |= {"bandwidth share": traffic / self.bandwidth, "compiling s": sum(self.compiling)}
        self._print(method, row)

    def _print_fit(self, method: str, run: Any, steps: int, began: float, settled: float) -> None:
        row = {"steps": steps, "s to converge": settled, "s to result": time.perf_counter() - began}
        row["compiling meanwhile"] = sum(self.compiling)
        self.compiling.clear()
        row["peak GB"] = (self.device.memory_stats() or {}).get("peak_bytes_in_use", np.nan) / 1e9
        self._print(
            method, row | {"cosine": harness.aligned_cosine(run.result.topic_word, self.truth)}
        )

    def _print(self, method: str, row: Record) -> None:
        names = {"model": self.job.model, "side": _side(self.job), "method": method}
        names |= {"device": self.device.device_kind, "docs": len(self.corpus)}
        print(json.dumps(names | row), flush=True)


def _median_seconds(function: Callable[..., Any], *args: Any) -> tuple[float, Any]:
    import jax

    from topica.inference.runtime import compilation

    for step in list(compilation._executables.values()):  # the compiler would take cores
        step._compiled.result()
    times = []
    for _ in range(1 + REPEATS):
        began = time.perf_counter()
        result = jax.block_until_ready(function(*args))
        times.append(time.perf_counter() - began)
    return float(np.median(times[1:])), result


def _settled(values: list[float], times: list[float]) -> float:
    """When the log likelihood had made 95% of its change; NaN unless that was in the first half."""
    gaps = np.abs(np.array(values) - np.mean(values[3 * len(values) // 4 :]))
    first = int(np.argmax(gaps <= 0.05 * gaps.max()))
    return times[first] if gaps[first] <= 0.05 * gaps.max() and 2 * first < len(gaps) else np.nan


def _bandwidth() -> float:
    """Bytes a second, read and written, in adding a number to 1 GB: the best of ten tries."""
    import jax

    array = jax.numpy.arange(2**28, dtype=np.float32)
    add, times = jax.jit(lambda x: x + 1, donate_argnums=0), []
    for _ in range(10):
        began = time.perf_counter()
        array = jax.block_until_ready(add(array))
        times.append(time.perf_counter() - began)
    return 2 * array.nbytes / min(times)


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "The fit did not converge")
    measurement = Measurement(Path(sys.argv[1]), Job(*json.loads(sys.argv[2])))
    if measurement.job.whole:
        measurement.whole()
    else:
        measurement.speeds()
        if not measurement.job.on_host:
            measurement.convergence()

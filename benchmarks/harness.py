"""What the benchmarks share: running a fit in a fresh process, scoring it, and printing tables."""

import json
import os
import platform
import subprocess
import sys
import tempfile
import traceback
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import psutil
import worker
from scipy import sparse
from scipy.optimize import linear_sum_assignment
from worker import Arrays, Record

import topica

NUM_HELD_OUT = 500

# heading, the record's key, how to show its value
Column = tuple[str, str, Any]


def run(
    *args: Any, python: str | None = None, limit: float | None = None, **task: Any
) -> tuple[Record, Arrays]:
    """Fit in a new process with no compile cache, and return what it measured and its arrays.

    `python` is another environment's interpreter, and the other arguments are `write_task`'s. The
    record's ``status`` is "ok", "not installed", "failed", or "stopped" after `limit` seconds; all
    but the first come with a ``reason`` and no arrays.
    """
    with tempfile.TemporaryDirectory() as name:
        write_task(Path(name), *args, **task)
        if problem := _start([Path(name)], python, limit):
            return problem, {}
        return _read(Path(name))


def run_untimed(tasks: list[dict[str, Any]], python: str | None) -> list[tuple[Record, Arrays]]:
    """As `run` for each task, but all in one process: `python`'s, or without it this one."""
    with tempfile.TemporaryDirectory() as name:
        folders = [Path(tempfile.mkdtemp(dir=name)) for _ in tasks]
        for folder, task in zip(folders, tasks, strict=True):
            write_task(folder, **task)
        if python:
            problem = _start(folders, python, None)
        else:
            problem = None
            try:
                worker.serve(folders)
            except Exception as error:
                traceback.print_exc()
                problem = {"status": "failed", "reason": f"{type(error).__name__}: {error}"}
        return [(problem, {}) if problem else _read(folder) for folder in folders]


def write_task(
    folder: Path,
    implementation: str,
    counts: sparse.csr_matrix,
    vocabulary: list[str],
    *,
    model: str,
    num_topics: int | None,
    seed: int,
    settings: dict[str, Any] | None = None,
    iterations: int | None = None,
    repeats: int = 1,
    metadata: pd.DataFrame | None = None,
    arrays: Arrays | None = None,
    function: Callable[..., Arrays] | None = None,
) -> None:
    """`function` replaces the implementation's own (see worker.py), and can read `arrays`."""
    task = {
        "implementation": implementation,
        "vocabulary": vocabulary,
        "model": model,
        "num_topics": num_topics,
        "seed": seed,
        "settings": settings or {},
        "iterations": iterations,
        "repeats": repeats,
        "function": function and f"{function.__module__}:{function.__name__}",
    }
    (folder / "task.json").write_text(json.dumps(task))
    sparse.save_npz(folder / "counts.npz", sparse.csr_matrix(counts), compressed=False)
    if metadata is not None:
        metadata.to_csv(folder / "meta.csv", index=False)
    np.savez(folder / "given.npz", **(arrays or {}))


def _start(folders: list[Path], python: str | None, limit: float | None) -> Record | None:
    """Run the worker to its end, and return the problem if there was one."""
    env = {**os.environ, "JAX_ENABLE_COMPILATION_CACHE": "false"}
    if python:  # the Rust package shares our import name, so keep this checkout off its path
        env.pop("PYTHONPATH", None)
    try:
        done = subprocess.run(
            [python or sys.executable, worker.__file__, *folders],
            cwd=folders[0] if python else None,
            env=env,
            capture_output=True,
            text=True,
            timeout=limit,
        )
    except subprocess.TimeoutExpired:
        return {"status": "stopped", "reason": f"still running after {limit:g} s"}
    except OSError as error:
        return {"status": "not installed", "reason": str(error)}
    if done.returncode:
        print(done.stderr, file=sys.stderr)
        last = done.stderr.strip().rpartition("\n")[2]
        return {"status": "failed", "reason": f"exit code {done.returncode}; {last}"}
    return None


def _read(folder: Path) -> tuple[Record, Arrays]:
    record = json.loads((folder / "result.json").read_text())
    if record["status"] != "ok":
        return record, {}
    with np.load(folder / "arrays.npz") as saved:
        found = dict(saved)
    if bad := [k for k, x in found.items() if x.dtype.kind == "f" and not np.isfinite(x).all()]:
        return {"status": "failed", "reason": f"its {bad[0]} is not finite"}, {}
    return record, found


def score(
    topic_word: np.ndarray,
    vocabulary: list[str],
    train: sparse.csr_matrix,
    held_out: sparse.csr_matrix | None,
) -> Record:
    """NPMI on the training documents, and perplexity on the held-out ones if there are any."""
    topics = topica.Topics(topic_word, vocabulary)
    npmi = topica.coherence(topics, topica.Corpus.from_matrix(train, vocabulary))
    scores = {"npmi": float(npmi.mean(skipna=False))}
    if held_out is not None:
        corpus = topica.Corpus.from_matrix(held_out, vocabulary)
        scores["perplexity"] = float(topica.perplexity(topics, corpus))
    return scores


def cosines(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Between each row of `a` and each row of `b`. A row of zeros resembles nothing."""
    a, b = (m / np.maximum(np.linalg.norm(m, axis=1, keepdims=True), 1e-30) for m in (a, b))
    return a @ b.T


def aligned_cosine(a: np.ndarray, b: np.ndarray) -> float:
    """Mean cosine between the rows of two (K, V) arrays, under the best one-to-one matching."""
    cosine = cosines(a, b)
    return float(cosine[linear_sum_assignment(cosine, maximize=True)].mean())


def describe_machine() -> str:
    processor = platform.machine()
    if sys.platform == "linux":
        for line in Path("/proc/cpuinfo").read_text().splitlines():
            if line.startswith("model name"):
                processor = line.partition(":")[2].strip()
    return (
        f"{processor}, {worker.CORES} cores, {psutil.virtual_memory().total / 1e9:.0f} GB, "
        f"{platform.system()}, Python {platform.python_version()}, topica {topica.__version__}"
    )


def describe_versions(records: Iterable[Record]) -> str:
    """A Markdown list of what each implementation ran on."""
    lines = {}
    for record in records:
        if "versions" in record:
            parts = [f"{name} {number}" for name, number in record["versions"].items()]
            parts += [f"on {record['device']}"] if "device" in record else []
            lines[record.get("implementation", "topica")] = ", ".join(parts)
    return "\n".join(f"- {name}: {line}" for name, line in lines.items())


def megabytes(size: int) -> str:
    return f"{size / 1e6:,.0f}"


def table_head(columns: list[Column]) -> str:
    headings = [heading for heading, _, _ in columns]
    return _line([*headings, "Notes"]) + "\n" + "|---" * (len(columns) + 1) + "|"


def table_row(columns: list[Column], record: Record) -> str:
    """One Markdown row. What was not measured is a dash, and a fit that did not run says why."""
    cells = ["-" if record.get(key) is None else show(record[key]) for _, key, show in columns]
    ran = record.get("status", "ok") == "ok"
    notes = record.get("notes", "") if ran else f"{record['status']}: {record['reason']}"
    return _line([*cells, notes])


def _line(cells: list[str]) -> str:
    return "| " + " | ".join(" ".join(cell.split()).replace("|", r"\|") for cell in cells) + " |"


def save_json(path: Path | None, records: list[Record]) -> None:
    if path:
        path.write_text(json.dumps({"machine": describe_machine(), "results": records}, indent=1))


def read_results(path: Path) -> list[Record]:
    return json.loads(path.read_text()) if path.exists() else []


def merge_results(path: Path, records: list[Record], keys: tuple[str, ...]) -> None:
    """Put `records` in the file, in place of those that agree with one of them on all `keys`."""

    def identity(record: Record) -> list[Any]:
        return [record[key] for key in keys]

    new = [identity(record) for record in records]
    kept = [record for record in read_results(path) if identity(record) not in new]
    lines = [json.dumps(record) for record in sorted(kept + records, key=identity)]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("[\n" + ",\n".join(lines) + "\n]\n")

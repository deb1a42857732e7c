"""Running a fit in a fresh process, in this environment or a peer's."""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from libraries import worker
from libraries.worker import Arrays, Record

WORKER = Path(__file__).resolve().parents[1] / "worker.py"
# Peers that cannot share our environment, and the variable that names each one's interpreter.
INTERPRETERS = {"rust": "TOPICA_RUST_PYTHON", "ptm": "TOPICA_PTM_PYTHON"}


def run(
    *args: Any,
    python: str | None = None,
    limit: float | None = None,
    cache: str = "off",
    **task: Any,
) -> tuple[Record, Arrays]:
    """Fit in a new process, and return what it measured and its arrays.

    `python` is another environment's interpreter, `cache` is the folder of our compiled steps, and
    the other arguments are `write_task`'s. The record's ``status`` is "ok", "not installed",
    "failed", or "stopped" after `limit` seconds; all but the first come with a ``reason`` and no
    arrays.
    """
    with tempfile.TemporaryDirectory() as name:
        write_task(Path(name), *args, **task)
        if problem := _start([Path(name)], python, limit, cache):
            return problem, {}
        return _read(Path(name))


def run_untimed(tasks: list[dict[str, Any]], python: str | None) -> list[tuple[Record, Arrays]]:
    """As `run` for each task, but all in one process: `python`'s, or without it this one."""
    with tempfile.TemporaryDirectory() as name:
        folders = [Path(tempfile.mkdtemp(dir=name)) for _ in tasks]
        for folder, task in zip(folders, tasks, strict=True):
            write_task(folder, **task)
        if python:
            problem = _start(folders, python, None, "off")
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
    fit_options: dict[str, Any] | None = None,
) -> None:
    """`function` replaces the implementation's own (see `worker`), and can read `arrays`."""
    task = {
        "implementation": implementation,
        "vocabulary": vocabulary,
        "model": model,
        "num_topics": num_topics,
        "seed": seed,
        "settings": settings or {},
        "iterations": iterations,
        "repeats": repeats,
        "fit_options": fit_options or {},
        "function": function and f"{function.__module__}:{function.__name__}",
    }
    (folder / "task.json").write_text(json.dumps(task))
    sparse.save_npz(folder / "counts.npz", sparse.csr_matrix(counts), compressed=False)
    if metadata is not None:
        metadata.to_csv(folder / "meta.csv", index=False)
    np.savez(folder / "given.npz", **(arrays or {}))


def _start(
    folders: list[Path], python: str | None, limit: float | None, cache: str
) -> Record | None:
    """Run the worker to its end, and return the problem if there was one."""
    env = {**os.environ, "JAX_ENABLE_COMPILATION_CACHE": "false", "TOPICA_CACHE": cache}
    env.pop("JAX_COMPILATION_CACHE_DIR", None)
    if python:  # the Rust package shares our import name, so keep this checkout off its path
        env.pop("PYTHONPATH", None)
    try:
        done = subprocess.run(
            [python or sys.executable, WORKER, *folders],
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


def interpreter(name: str) -> str:
    # Absolute, since it runs from another folder; links stay, or it would leave its environment.
    return os.path.abspath(shutil.which(name) or name)


def add_interpreter(parser: argparse.ArgumentParser, name: str) -> None:
    variable = INTERPRETERS[name]
    default, text = os.environ.get(variable) or None, f"default: ${variable}"
    parser.add_argument(f"--{name}-python", type=interpreter, default=default, help=text)

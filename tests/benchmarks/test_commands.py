"""The commands that the docs give, or gave at a release, start as typed."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
RELEASED = """
    calibration choose_k cluster coherence comparison drift_null effects full_model_run kernel peers
    scale structure synthetic/run_all user_programs
"""
PAGES = "".join(p.read_text("utf-8") for p in [ROOT / "README.md", *ROOT.glob("docs/**/*.md")])
DOCUMENTED = re.findall(r"python benchmarks/([\w/]+)\.py", PAGES)


def python(*args, cwd=ROOT):
    done = subprocess.run([sys.executable, *args], cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("script", sorted({*RELEASED.split(), *DOCUMENTED}))
def test_a_script_starts(script):
    assert python(f"benchmarks/{script}.py", "--help").startswith("usage:")


def test_the_worker_needs_none_of_our_dependencies():
    """It also runs in the peers' environments, and it times the import of each library."""
    code = "import sys, worker, libraries.model_fits; print(*sys.modules)"
    loaded = python("-c", code, cwd=ROOT / "benchmarks").split()
    assert not {"topica", "jax", "pandas", "psutil", "harness"} & set(loaded)

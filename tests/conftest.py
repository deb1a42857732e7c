import os
import tempfile
from pathlib import Path

import numpy as np
import pytest

TREES, FISH = ["oak", "elm", "ash", "fir"], ["cod", "eel", "ray", "pike"]


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="give every model the costliest checks")


def pytest_configure(config):
    """Compile each program once a run: workers and subprocesses inherit these variables."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # the workers already fill the cores
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        folder = tempfile.TemporaryDirectory(prefix="topica-jax-cache-")
        config.add_cleanup(folder.cleanup)
        os.environ["JAX_COMPILATION_CACHE_DIR"] = folder.name
        os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")


@pytest.hookimpl(tryfirst=True)  # before xdist reads the marks
def pytest_collection_modifyitems(items):
    """A file's tests stay on one worker, where they share fits and compiled steps."""
    for item in items:
        if not item.get_closest_marker("spread"):
            item.add_marker(pytest.mark.xdist_group(item.nodeid.partition("::")[0]))


@pytest.fixture(scope="session")
def thorough(request):
    """The models that are sampled by NUTS, refitted to simulations and fitted on four devices."""
    from tests.roster import REPRESENTATIVES, ROSTER

    return list(ROSTER) if request.config.getoption("full") else REPRESENTATIVES


@pytest.fixture(scope="session")
def statements():
    """The council's statements, with their answer key."""
    from topica.datasets import council

    return council(500)


@pytest.fixture(scope="session")
def data_dir():
    """The folder of real corpora; see docs/benchmarks.md for its layout."""
    path = Path(os.environ.get("TOPICA_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not path.is_dir():
        pytest.skip("the real corpora are absent: set TOPICA_DATA")
    return path


@pytest.fixture(scope="session")
def toy():
    """40 documents of 30 tokens: the first half about trees, the second about fish."""
    from topica import Corpus

    rng = np.random.default_rng(0)
    return Corpus.from_tokens([rng.choice(w, 30).tolist() for w in [TREES] * 20 + [FISH] * 20])

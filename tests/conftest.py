import os
from pathlib import Path

import numpy as np
import pytest

TREES, FISH = ["oak", "elm", "ash", "fir"], ["cod", "eel", "ray", "pike"]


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

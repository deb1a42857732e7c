import contextlib
import io
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest

from topica.cli import main

THEMES = ["oak", "elm", "ash", "ciprés"], ["cod", "eel", "ray", "鱼"]


class Result(NamedTuple):
    code: int
    out: str
    err: str


@pytest.fixture(scope="session")
def run():
    def run(*args):
        out, err = io.StringIO(), io.StringIO()
        with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
            code = main([str(arg) for arg in args])
        return Result(code, out.getvalue(), err.getvalue())

    return run


@pytest.fixture(scope="session")
def posts(tmp_path_factory):
    """20 posts on trees, 20 on fish, and one of stop words alone."""
    rng = np.random.default_rng(0)
    texts = [" ".join(rng.choice(words, 30)) for words in THEMES for _ in range(20)]
    path = tmp_path_factory.mktemp("cli") / "posts.csv"
    frame = pd.DataFrame({"post": [f"p{i}" for i in range(41)], "body": [*texts, "the of"]})
    frame.to_csv(path, index=False)
    return path

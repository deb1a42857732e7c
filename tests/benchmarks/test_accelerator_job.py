"""The accelerator benchmark, rehearsed on the CPU. Its timings are not judged."""

import json

import pytest

from tests.benchmarks.test_commands import python


def test_the_rehearsal_writes_every_row(request, tmp_path):
    if not request.config.getoption("full"):
        pytest.skip("needs --full")
    sizes = ["--docs", "2000", "--words", "500", "--topics", "5", "--models", "LDA"]
    python("benchmarks/cluster.py", "accelerator", *sizes, "--no-tests", "--json", tmp_path / "x")
    whole, *rows = json.loads((tmp_path / "x").read_text())["results"]
    assert whole["method"] == "default" and whole["cosine"] > 0.99
    assert [(row["side"], row.get("method"), "cosine" in row) for row in rows] == [
        *(("device", method, fit) for fit in (False, True) for method in ("svi", "gibbs")),
        *(("host", method, False) for method in ("svi", "gibbs")),
    ]
    assert min(row["cosine"] for row in rows[2:4]) > 0.99
    assert all("host / device" in row for row in rows[4:])

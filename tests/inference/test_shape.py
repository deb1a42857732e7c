"""The driver's shape: it knows no likelihood by class, and its algorithms are pure."""

import ast
from pathlib import Path

import jax
import numpy as np
import pytest

import topica
from topica.inference import driver

pytestmark = pytest.mark.filterwarnings("ignore:The fit did not converge")


def test_the_driver_names_no_likelihood():
    kinds = {"Admixture", "PoissonFactors", "Mixture", "PathMixture", "GaussianFactors"}
    files = list(Path(driver.__file__).parent.rglob("*.py"))
    assert len(files) > 20
    for file in files:
        for node in ast.walk(ast.parse(file.read_bytes())):
            assert kinds.isdisjoint(getattr(node, field, None) for field in ("id", "attr", "name"))


@pytest.mark.parametrize(
    ("model", "options"),
    [(topica.LDA(2), {}), (topica.LDA(2), {"batch_size": 15}), (topica.ProdLDA(2, hidden=4), {})],
    ids=["full", "minibatch", "black box"],
)
def test_an_added_stage_can_repeat_a_pass_from_the_state_alone(toy, monkeypatch, model, options):
    repeats = []

    def twice(run):
        repeats.extend(run.algorithm.run_pass(run.state, run.objectives) for _ in range(2))
        return run

    monkeypatch.setitem(driver.SAMPLERS, "auto", driver.Sampler(lambda *_: None, lambda _: twice))
    model.fit(toy, max_passes=2, **options)
    jax.tree.map(np.testing.assert_array_equal, *repeats)
    assert repeats[0][1] == model.fit(toy, max_passes=3, **options).history["objective"][3]

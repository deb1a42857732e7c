"""What the release saved of a program keeps the routes that it had there."""

import shutil

import numpy as np
import pytest

import topica
from tests.release import cases, rerouted

pytestmark = pytest.mark.filterwarnings("ignore:The fit did not converge")


@pytest.mark.parametrize("name", [*rerouted.PROGRAMS, "bilingual"])
def test_a_checkpoint_goes_on_as_it_did(name, tmp_path):
    path, expected = shutil.copy(rerouted.FOLDER / f"{name}.npz", tmp_path), _expected(name)
    rerouted.fitted(name, rerouted.STOP + 1, path)  # today's format must keep the routes too
    fit = rerouted.fitted(name, rerouted.END, path)
    assert fit.plan["route"].tolist() == expected["routes"]
    np.testing.assert_allclose(fit.history["objective"], expected["objectives"], rtol=1e-3)


@pytest.mark.parametrize("name", rerouted.PROGRAMS)
def test_a_fit_transforms_as_it_did(name):
    fit = topica.load(rerouted.FOLDER / f"{name}.topica", program=rerouted.PROGRAMS[name])
    np.testing.assert_allclose(cases.applied(fit, "mixed"), _expected(name)["applied"], atol=0.02)


def _expected(name):
    return cases.read(f"rerouted/{name}")

"""The checkpoints that the release wrote resume, and go on as they did under it.

A checkpoint holds neither the dealing of documents into blocks nor the Gaussian sites' fixed noise.
Both are drawn again from the seed, so drawing them in another way fails here.
"""

import shutil

import numpy as np
import pytest

import topica
from tests.release import cases

pytestmark = pytest.mark.filterwarnings("ignore:The fit did not converge|The truncation")


def resumed(name, tmp_path):
    model, corpus, stop, end, options = cases.CHECKPOINTS[name]
    expected = cases.read(f"checkpoints/{name}")

    def run(passes):
        path = shutil.copy(cases.SAMPLES / "checkpoints" / f"{name}.npz", tmp_path)
        return model.fit(cases.corpus(corpus), max_passes=passes, checkpoint=path, **options)

    # A fit that ignored the file would retrace the same passes, but could not have made this many.
    assert len(run(1).history) == stop
    fit = run(end)
    objectives = fit.history["objective"].tolist()
    assert objectives[:stop] == expected["objectives"][:stop] and len(objectives) == end
    return fit, objectives, expected


@pytest.mark.parametrize("name", [name for name in cases.CHECKPOINTS if name != "before-search"])
def test_it_resumes(name, tmp_path):
    fit, objectives, expected = resumed(name, tmp_path)
    np.testing.assert_allclose(objectives, expected["objectives"], rtol=1e-4)
    moved = abs(fit.topic_word - expected["topic_word"]).sum(1) / 2
    assert moved.max() < 2e-3
    np.testing.assert_allclose(fit.doc_topic[:30], expected["doc_topic"], atol=5e-3)


def test_it_resumes_into_a_structure_search(tmp_path):
    """Rounding may change which moves are tried, so only the way in and the outcome are held."""
    fit, objectives, expected = resumed("before-search", tmp_path)
    np.testing.assert_allclose(objectives[:20], expected["objectives"][:20], rtol=1e-4)
    np.testing.assert_allclose(objectives[-1], expected["objectives"][-1], rtol=2e-3)
    then = topica.Topics(np.array(expected["topic_word"]), fit.vocabulary)
    assert fit.num_topics == then.num_topics == len(topica.align_topics(fit, then).aligned)

"""Topics that SVI starves get another start."""

import numpy as np
import pytest

import topica
from topica.inference.search import revival

K, V = 40, 300
FEW = {"num_warmup": 20, "num_samples": 20}


@pytest.fixture(scope="module")
def corpus():
    """Every topic is real, but the last ones are small."""
    rng = np.random.default_rng(1)
    topics = rng.dirichlet(np.full(V, 0.1), K)
    sizes = 1 / np.arange(4, K + 4)
    shares = rng.dirichlet(3 * sizes / sizes.sum(), 400)
    counts = rng.multinomial(100, shares @ topics)
    return topica.Corpus.from_matrix(counts, [f"w{j}" for j in range(V)])


def test_a_dear_fit_s_brief_restarts_leave_no_dead_topic_and_repeat(corpus, tmp_path, monkeypatch):
    monkeypatch.setattr(revival, "CHEAP", 0)
    fit = topica.LDA(K).fit(corpus, checkpoint=tmp_path / "state", **FEW)
    assert "starved topics were then restarted" in fit.stop_reason
    assert fit.converged and not fit.topic_table()["dead"].any()
    again = topica.LDA(K).fit(corpus, checkpoint=tmp_path / "state", **FEW)
    assert again.stop_reason == fit.stop_reason
    np.testing.assert_array_equal(again.topic_word, fit.topic_word)

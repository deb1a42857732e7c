import json
import shutil

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import harness
import topica
from libraries.model_fits import POSITIONS
from scorecard import page as comparison
from scorecard import real, real_data, recovery, synthetic
from scorecard.axes import AXES, Measure
from topica.datasets import council

ORDER = [3, 0, 5, 1, 4, 2]  # a fit's topics come in any order


@pytest.fixture(scope="module")
def key():
    return council(200, seed=1)


def fit_of(key, **arrays):
    return {"topic_word": key.topic_word[ORDER], "doc_topic": key.doc_topic[:, ORDER], **arrays}


def tilted(key, table, size):
    """The key's topics in ORDER, with each word of `table` scaled by exp(size * sign)."""
    topics = key.topic_word.copy()
    for row in table.itertuples():
        topics[row.topic, key.corpus.vocabulary.index(row.word)] *= np.exp(size * row.sign)
    return (topics / topics.sum(1, keepdims=True))[ORDER]


def test_the_key_scores_perfectly_and_a_missing_topic_does_not(key):
    for score in (recovery.topic_cosine, recovery.span_cosine, recovery.cluster_ari):
        assert score(key, fit_of(key)) == pytest.approx(1)
    repeated = {"topic_word": key.topic_word[[0, 0, 1, 2, 3, 4]]}
    assert recovery.topic_cosine(key, repeated) < recovery.coverage(key, repeated) < 0.95
    assert recovery.redundancy(key, repeated) == pytest.approx(1 / 6)


def test_one_topic_for_an_even_mixture_has_a_known_cosine():
    key = council(50, kind="mixtures")
    fit = fit_of(key, doc_topic=np.eye(6)[key.doc_topic.argmax(1)][:, ORDER])
    found = [recovery.share_cosine(key, fit, size) for size in (1, 2, 4, 5)]
    np.testing.assert_allclose(found, 1 / np.sqrt([1, 2, 4, 5]))


def test_links_count_only_with_their_sign(key):
    effects = np.full((4, 6), 7.0)  # the baseline must not matter
    for link in key.links.itertuples():
        effects[recovery.TERMS.index(link.level or link.column), link.topic] += link.sign
    for score in (recovery.link_signs, recovery.link_ranks):
        assert score(key, fit_of(key, coefficients=effects[:, ORDER])) == 5
        assert score(key, fit_of(key, coefficients=-effects[:, ORDER])) == 0


def test_frames_and_drift_return_the_size_that_was_put_in(key):
    frames = key.frames.assign(sign=np.where(key.frames["party"] == "Enterprise", 1, -1))
    by_group = np.array([tilted(key, frames, size) for size in (-0.5, 0.5)])
    assert recovery.frame_ratio(key, fit_of(key, by_group=by_group)) == pytest.approx(2)
    by_time = np.array([tilted(key, key.drift, size) for size in (0, 0.2, 0.4)])
    assert recovery.drift_size(key, fit_of(key, by_time=by_time)) == pytest.approx(0.8)
    assert recovery.drift_signs(key, fit_of(key, by_time=by_time)) == 1
    assert recovery.drift_signs(key, fit_of(key, by_time=by_time[::-1])) == 0


def test_order_positions_and_alignment(key):
    bumps = np.exp(-50 * (POSITIONS[:, None] - np.linspace(0, 1, 6)) ** 2)[:, ORDER]
    assert recovery.narrative_order(key, fit_of(key, trajectory=bumps)) == pytest.approx(1)
    assert recovery.narrative_order(key, fit_of(key, trajectory=bumps[::-1])) == pytest.approx(-1)
    assert recovery.position_r(key, {"positions": -key.members["leaning"]}) == pytest.approx(1)
    swapped = np.hstack([key.topic_word, key.topic_word[[1, 0, 2, 3, 4, 5]]])
    assert recovery.aligned_topics((key, key), {"topic_word": swapped}) == 4


def test_a_floor_binds_on_both_sides_and_a_lead_must_exceed_the_spread():
    found = Measure("topics found", len, 5, ideal=6)
    assert [found.passes(x, hard=False) for x in (4.8, 5, 7, 7.2)] == [False, True, True, False]
    assert found.lead([6, 6], [3, 9], hard=False) == 1  # the means agree, the errors do not
    assert found.lead([6, 8], [6, 6], hard=False) == 0
    counted = Measure("topics found", len, 5, ideal=6, by_ratio=True)
    assert counted.lead([1, 1], [40, 45], hard=False) == 0  # a collapse is no win


@pytest.mark.parametrize(("topics", "code"), [(ORDER, 0), ([0] * 6, 1)])
def test_the_run_fails_below_a_floor(topics, code, monkeypatch, tmp_path):
    planted = AXES["topics"][0].inputs(1, hard=False)[0].topic_word
    result = [({"versions": {}}, {"topic_word": planted[topics]})]
    monkeypatch.setattr(harness, "run_untimed", lambda tasks, python: result)
    options = ["--models", "LDA", "--seeds", "1", "--json", str(tmp_path / "out.json")]
    assert synthetic.main(["topics", *options]) == code


def test_equal_slices_have_the_static_perplexity(key):
    counts, words = sparse.csr_matrix(key.corpus.counts), key.corpus.vocabulary
    spans = pd.DataFrame({"span": (np.arange(200) > 20).astype(int)})
    data = real_data.Data(counts, words, key=real_data.Data(counts, words, spans))
    found = real_data.by_slice(data, {"by_time": np.array([key.topic_word] * 2)})["perplexity"]
    assert found == pytest.approx(topica.perplexity((key.topic_word, words), key.corpus))


def test_a_party_in_reverse_order_correlates_negatively():
    votes = pd.DataFrame({"nominate_dim1": [-3, -2, 2, 3], "party": list("DDRR")})
    positions = np.array([2, 3, -2, -3])
    found = real_data.against_votes(real_data.Data(None, [], key=votes), {"positions": positions})
    assert list(found.values()) == pytest.approx([25 / 26, -1, 1])


def test_agreement_ignores_order_and_sign_but_not_a_missing_topic():
    three, two = {"topic_word": np.eye(3)}, {"topic_word": -np.eye(3)[[2, 0]]}
    assert real.agreement(three, two) == pytest.approx(2 / 3)
    assert real.extended(12, 24, 7, 150) == pytest.approx(10 + 2 * 150)


def test_results_merge_job_by_job(tmp_path):
    path = tmp_path / "results.json"
    harness.merge_results(path, [{"job": "b", "n": 1}, {"job": "a"}, {"job": "b"}], ("job",))
    harness.merge_results(path, [{"job": "b", "n": 2}], ("job",))
    assert json.loads(path.read_text()) == [{"job": "a"}, {"job": "b", "n": 2}]


def test_the_page_shows_the_committed_results_and_every_axis_and_job(tmp_path, monkeypatch):
    monkeypatch.setattr(comparison.figures.Figure, "savefig", lambda *args, **options: None)
    named = set()
    for committed in comparison.PAGES:
        page = shutil.copy(committed, tmp_path / "page.md")
        comparison.write(page, *map(harness.read_results, (synthetic.RESULTS, real.RESULTS)))
        text = page.read_text("utf-8")
        assert text == committed.read_text("utf-8"), "run python benchmarks/comparison.py"
        named |= {name for block in comparison.BLOCK.findall(text) for name in block[1].split()}
    assert named >= {*AXES, *real.JOBS}

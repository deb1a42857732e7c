"""DTM and NarrativeTM."""

import numpy as np
import pytest

import topica
from topica.datasets import council
from topica.models.dtm import walk_modes


def nearest(data, fit):
    return (np.sqrt(data.topic_word) @ np.sqrt(fit.topic_word).T).argmax(1)


@pytest.fixture(scope="module")
def statements():
    return council(600)


@pytest.fixture(scope="module")
def dtm(statements):
    return topica.DTM(6, time="year").fit(statements.corpus)


def test_rail_rises_and_bus_falls(statements, dtm):
    transit = int(nearest(statements, dtm)[statements.topic_names.index("transit")])
    assert dtm.times.tolist() == [2021, 2022, 2023, 2024]
    words = statements.drift.groupby("sign")["word"].first()
    rail, bus = (dtm.word_evolution(transit, words[sign]) for sign in (1, -1))
    assert rail["lower"][2024] > rail["upper"][2021]
    assert bus["upper"][2024] < bus["lower"][2021]
    planted = statements.drift.set_index("word")["sign"].map({1: "rising", -1: "falling"})
    found = dtm.changing_words(transit, 2)["direction"]
    assert found.tolist() == planted[found.index].tolist()


def test_a_saved_dtm_keeps_its_trajectories(dtm, tmp_path):
    dtm.save(tmp_path / "fit")
    loaded = topica.load(tmp_path / "fit")
    word = dtm.top_words(1)[0][0]
    np.testing.assert_allclose(loaded.word_evolution(0, word), dtm.word_evolution(0, word))
    np.testing.assert_allclose(loaded.topic_word_by_time.sum(2), 1)
    with pytest.raises(ValueError, match="not in the fit's vocabulary"):
        loaded.word_evolution(0, "zeppelin")


def test_a_steps_variance_is_the_time_that_elapsed():
    modes = walk_modes(np.array([0, 0.1, 0.4, 1]), sizes := np.array([5, 1, 9, 2]))
    steps = np.diff(modes, axis=0)
    np.testing.assert_allclose(steps @ steps.T, np.diag([0.1, 0.3, 0.6]), atol=1e-12)
    np.testing.assert_allclose(sizes @ modes, 0, atol=1e-12)


def test_dtm_needs_its_column(toy):
    with pytest.raises(ValueError, match="year"):
        topica.DTM(2, time="year").fit(toy)


@pytest.fixture(scope="module")
def narratives():
    return council(120, kind="narratives")


@pytest.fixture(scope="module")
def narrative(narratives):
    return topica.NarrativeTM(6).fit(narratives.corpus)


def test_topics_peak_in_the_planted_order(narratives, narrative):
    order = nearest(narratives, narrative)
    assert (np.diff(narrative.trajectory().argmax(0)[order]) > 0).all()
    middles = narrative.trajectory((np.arange(6) + 0.5) / 6)
    np.testing.assert_allclose(middles[range(6), order], 0.8 + 0.2 / 6, atol=0.1)
    table = narrative.trajectory_table([0.1, 0.6])
    assert ((table["lower"] < table["estimate"]) & (table["estimate"] < table["upper"])).all()


def test_a_saved_narrative_has_one_row_a_document(narratives, narrative, tmp_path):
    narrative.save(tmp_path / "fit")
    loaded = topica.load(tmp_path / "fit")
    assert loaded.doc_ids.tolist() == list(range(120))
    shares = loaded.doc_topic[:, nearest(narratives, loaded)]
    assert np.abs(shares - narratives.doc_topic).mean() < 0.01
    np.testing.assert_allclose(loaded.trajectory_table(), narrative.trajectory_table())
    texts = narratives.documents["text"][:3].tolist()
    np.testing.assert_allclose(loaded.transform(texts), narrative.doc_topic[:3], atol=0.01)


def test_narrative_errors(toy, narrative):
    with pytest.raises(ValueError, match="order of the tokens"):
        topica.NarrativeTM(2).fit(topica.Corpus.from_matrix(toy.counts, toy.vocabulary))
    with pytest.raises(ValueError, match="single passage"):
        topica.NarrativeTM(2, tokens=30).fit(toy)
    with pytest.raises(ValueError, match="from 0 to 1"):
        narrative.trajectory([1.5])

"""Figures: they draw the fit's numbers, and fit a journal's column."""

import itertools
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import topica
from topica import plots

pytestmark = pytest.mark.filterwarnings("ignore:.*(Glyph|shrunk|point est)")
LONG_NAMES = "Energy and federal programs", "Immigration, the border and the path to citizenship"


@pytest.fixture(autouse=True)
def closed():
    yield
    import matplotlib.pyplot as plt

    plt.close("all")


def new_axes():
    return Figure(layout="constrained").subplots()


def labels(ax):
    return [label.get_text() for label in ax.get_yticklabels()]


def survey(num_topics):
    """Effects on topics with long names. Topic 0 is all but absent until late in the period."""
    rng, size = np.random.default_rng(0), 200
    people = pd.DataFrame(
        {
            "treated": rng.integers(0, 2, size),
            "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(np.arange(size) * 4, "D"),
            "age": rng.integers(18, 80, size),
        }
    )
    shares = rng.dirichlet(np.ones(num_topics), size)
    shares[:, 0] = np.where(np.arange(size) > 150, 50, 1e-6)
    names = [f"{LONG_NAMES[k % 2]} ({k})" for k in range(num_topics)]
    words = rng.random((num_topics, 300)) ** 20, [f"word{j}" for j in range(300)]
    fit = topica.Topics(*words, shares, metadata=people, topic_names=names)
    return topica.estimate_effect(fit, "~ treated * day + age")


def assert_printable(ax):
    """One column wide and a page high, with a plot of fair size and no label over another."""
    figure = ax.figure
    figure.draw_without_rendering()
    drawn = figure.get_tightbbox()
    assert drawn.width <= 3.5 and drawn.height <= 9.5
    assert ax.get_position().width > 0.35
    low, high = ax.get_xlim()
    across = [x for x in ax.get_xticklabels() if low <= x.get_position()[0] <= high]
    for texts in across[: len(ax.get_xticks())], ax.get_yticklabels():
        # A text's box has room above and below its letters.
        boxes = [text.get_window_extent().expanded(1, 0.75) for text in texts if text.get_text()]
        assert not any(a.overlaps(b) for a, b in itertools.pairwise(boxes))
        assert all(text.get_fontsize() >= 6 for text in texts)


@pytest.mark.parametrize("num_topics", [5, 100])
def test_figures_fit_one_column_under_long_names(num_topics):
    effects = survey(num_topics)
    bars = plots.prevalence(effects._fit)
    assert_printable(bars)
    assert all(text.get_window_extent().x1 <= bars.figure.bbox.x1 for text in bars.texts)
    shown = [label.replace("\n", " ").partition(" ")[2] for label in labels(bars)]
    assert len(shown) == num_topics
    assert sorted(shown) == sorted(effects._fit.topic_names) or num_topics == 100
    assert_printable(effects.plot("treated"))
    assert_printable(effects.plot("day", by="treated"))
    if num_topics == 5:
        assert_printable(plots.contrast(effects, "treated", 1, 0))
        assert_printable(plots.correlations(effects._fit))


def test_a_two_valued_number_is_points_and_can_moderate():
    effects = survey(3)
    ax, expected = effects.plot("treated", topics=[2, 1]), effects.predict("treated")
    assert [line.get_linestyle() for line in ax.lines] == ["None", "None"]
    treated = expected.query("treated == 1").set_index("topic")["estimate"]
    assert list(ax.lines[1].get_xdata()) == list(treated[[2, 1]])
    assert len(effects.plot("day", topics=1, by="treated").lines) == 2
    with pytest.raises(ValueError, match=r"\['treated'\].*C\(age\)"):
        effects.plot("day", by="age")


def test_trends_are_facets_within_0_and_100_percent():
    effects = survey(3)
    assert effects.predict("day")["lower"].min() < 0
    panels = effects.plot("day").figure.axes
    assert sorted(panel.get_title("left").split()[0] for panel in panels) == ["0", "1", "2"]
    for panel in panels:
        (band,) = panel.collections
        heights = [*band.get_paths()[0].vertices[:, 1], *panel.lines[0].get_ydata()]
        assert min(heights) >= panel.get_ylim()[0] == 0 and panel.get_ylim()[1] <= 1

    own = Figure().subplots(1, 2)
    assert effects.plot("day", topics=[2, 1], ax=own) is own[0]
    assert [panel.get_title().split()[0] for panel in own] == ["2", "1"]
    with pytest.raises(ValueError, match="2 axes for 3 topics"):
        effects.plot("day", ax=own)


def test_prevalence_and_words_draw_the_fits_numbers(stm):
    before, ax = dict(matplotlib.rcParams), new_axes()
    assert plots.prevalence(stm, [2, "first"], ax=ax) is ax
    assert labels(ax) == ["2 third", "0 first"]
    np.testing.assert_allclose(
        [bar.get_width() for bar in ax.patches], stm.doc_topic.mean(0)[[2, 0]]
    )
    pd.testing.assert_frame_equal(plots.data(ax), stm.topic_table([2, 0], n=5))

    ax = plots.words(stm, "second", n=4, ax=new_axes())
    assert labels(ax) == stm.top_words(4)[1]
    assert [bar.get_width() for bar in ax.patches] == sorted(stm.topic_word[1])[:-5:-1]
    assert dict(matplotlib.rcParams) == before


def test_diagnostics(stm, data):
    (line,) = plots.trace(stm, skip=1, ax=new_axes()).lines
    assert list(line.get_ydata()) == list(stm.history["objective"][1:])
    (points,) = plots.quality(stm, data.corpus, ax=new_axes()).collections
    expected = np.c_[topica.coherence(stm, data.corpus), topica.exclusivity(stm)]
    np.testing.assert_allclose(points.get_offsets(), expected)


def test_correlations_keep_topic_numbers(stm, marked):
    for fit, matrix in (
        (stm, stm.topic_correlation),
        (marked[0], np.corrcoef(marked[0].doc_topic.T)),
    ):
        ax = plots.correlations(fit, ax=new_axes())
        order = [int(label.split()[0]) for label in labels(ax)]
        np.testing.assert_allclose(plots.data(ax), matrix[np.ix_(order, order)])
        assert ax.collections[0].get_array()[0, 1] == pytest.approx(matrix[order[0], order[1]])


def test_effects_draw_their_predictions(effects, data):
    a, b = sorted(set(data.corpus.metadata["party"]))[:2]
    points = effects.predict("party").set_index(["party", "topic"])["estimate"]
    ax = effects.plot("party", topics=["third", 0], ax=new_axes())
    assert labels(ax) == ["2 third", "0 first"]
    for line, level in zip(ax.lines, ax.get_legend().get_texts(), strict=True):
        assert list(line.get_xdata()) == list(points[level.get_text()][[2, 0]])

    ax = plots.effect(effects, "year", "second", by="party", ax=new_axes())
    curve = effects.predict({"party": [b], "year": None}).query("topic == 1")
    np.testing.assert_allclose(ax.lines[1].get_xydata(), curve[["year", "estimate"]].astype(float))
    band = ax.collections[1].get_paths()[0].vertices[:, 1]
    ends = np.clip([curve["lower"].min(), curve["upper"].max()], 0, 1)
    assert (band.min(), band.max()) == pytest.approx(ends)

    ax, gaps = (
        plots.contrast(effects, "party", a, b, ax=new_axes()),
        effects.contrast("party", a, b),
    )
    order = [int(label.split()[0]) for label in labels(ax)]
    assert list(ax.lines[1].get_xdata()) == list(gaps["estimate"][order])
    assert "third" in effects._repr_html_() and "third" in repr(effects)


def test_groups(stm):
    ax = plots.word_contrast(stm, 0, *stm.groups[:2], n=3, ax=new_axes())
    ratios = stm.word_contrast(0, *stm.groups[:2], 3)["log_ratio"]
    assert [bar.get_width() for bar in ax.patches] == list(ratios[labels(ax)])


def test_alignment_joins_the_matched_topics(stm):
    other = topica.Topics(stm.topic_word[[2, 0]], stm.vocabulary)
    ax = topica.compare(stm, other, baseline=0.5).plot(new_axes())
    links = plots.data(ax).query("link == 'matched'")
    assert sorted(zip(links["topic_a"], links["topic_b"], strict=True)) == [(0, 1), (2, 0)]
    assert "1 second" in [text.get_text() for text in ax.texts]


def test_time(sample):
    fit = sample("DTM")
    ax = plots.word_evolution(fit, 1, fit.vocabulary[5])
    np.testing.assert_allclose(
        ax.lines[0].get_xydata().T, [fit.times, fit.topic_word_by_time[:, 1, 5]]
    )
    assert_printable(ax)


def test_positions_without_topics(sample):
    fit = sample("Wordfish")
    sides = pd.Series(np.resize(["odd", "even"], len(fit.positions)), fit.positions.index)
    ax = plots.positions(fit, sides)
    for line, group in zip(ax.lines[1:], ax.get_legend().get_texts(), strict=True):
        authors = np.array(labels(ax))[line.get_ydata()]
        assert list(line.get_xdata()) == list(fit.positions["estimate"][authors])
        assert set(sides[authors]) == {group.get_text()}
    assert labels(ax)[0] in fit._repr_html_()


def test_tree(sample):
    fit = sample("HLDA")
    ax = plots.tree(fit, ax=new_axes())
    assert [line.get_xdata()[-1] // 1 for line in ax.lines] == list(fit.tree["level"])


def test_trajectory(sample):
    fit = sample("NarrativeTM")
    (line,) = plots.trajectory(fit, [2], ax=new_axes()).lines
    np.testing.assert_allclose(line.get_ydata(), fit.trajectory()[:, 2])
    assert len(plots.trajectory(fit).figure.axes) == fit.num_topics


def test_a_figure_of_the_wrong_fit_says_what_it_needs(stm, effects):
    with pytest.raises(TypeError, match="HLDA"):
        plots.tree(stm)
    with pytest.raises(TypeError, match="estimate_effect"):
        plots.effect(stm, "party")
    with pytest.raises(ValueError, match="factor"):
        plots.effect(effects, "party", by="year")


def test_markup_stays_text_in_figures(marked, tmp_path):
    fit, _ = marked
    ax = plots.words(fit, 1, ax=new_axes())
    plots.save(ax, tmp_path / "words.svg")
    drawn = set(ElementTree.parse(tmp_path / "words.svg").getroot().itertext())
    assert {*fit.vocabulary, "Topic 1 $x^$"} <= drawn
    plots.save(plots.prevalence(fit, ax=Figure((12, 3)).subplots()), tmp_path / "topics.pdf")
    assert b"/Type3" not in (tmp_path / "topics.pdf").read_bytes()


@pytest.mark.filterwarnings("error:.*Glyph")
def test_chinese_words_have_glyphs(marked, tmp_path):
    if len(plots.lettering.plain()["fontfamily"]) == 1:
        pytest.skip("no Chinese font is installed")
    ax = plots.words(marked[0], 2, ax=new_axes())
    plots.save(ax, tmp_path / "words.png", dpi=50)
    assert "鱼" in labels(ax)

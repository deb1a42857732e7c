"""Figures and reports, in one file so that they share their fits."""

import json
import re
import shutil
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import topica
from topica import plots
from topica.cli import main
from topica.datasets import council

pytestmark = [
    pytest.mark.filterwarnings("ignore:.*(converge|max_passes|truncation|Glyph|shrunk|point est)"),
]
QUICK = {"max_passes": 5}


def new_axes():
    return Figure(layout="constrained").subplots()


def labels(ax):
    return [label.get_text() for label in ax.get_yticklabels()]


def embedded(report):
    return json.loads(re.search('type="application/json">(.*?)</script>', report.html)[1])


@pytest.fixture(scope="module")
def data():
    return council(100)


@pytest.fixture(scope="module")
def stm(data):
    fit = topica.STM(3, prevalence="~ party + year", content="party").fit(data.corpus, **QUICK)
    fit.topic_names = ["first", "second", "third"]
    return fit


@pytest.fixture(scope="module")
def effects(stm):
    return topica.estimate_effect(stm, "~ party + year", num_samples=3)


@pytest.fixture(scope="module")
def browser():
    if not (path := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("there is no chromium on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-quic"])


@pytest.fixture
def visit(browser, tmp_path):
    """Opens a page offline, and fails the test on an error, a dialog or a request."""
    page, problems = browser.new_context(offline=True).new_page(), []
    page.on("console", lambda message: problems.append(message.text))
    page.on("pageerror", problems.append)
    page.on("dialog", lambda dialog: (problems.append(dialog.message), dialog.dismiss()))
    page.on("request", lambda r: r.url.endswith("/page.html") or problems.append(r.url))

    def visit(html):
        (tmp_path / "page.html").write_text(html, "utf-8")
        page.goto((tmp_path / "page.html").as_uri())
        return page

    yield visit
    page.context.close()
    assert not problems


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
    assert (band.min(), band.max()) == pytest.approx((curve["lower"].min(), curve["upper"].max()))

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
    (view,) = embedded(stm.report())["views"]
    gain = stm.topic_word_by_group[1, 2] - stm.topic_word[2]
    assert view["labels"] == stm.groups and view["data"][2][1][0] == stm.vocabulary[gain.argmax()]


def test_alignment_joins_the_matched_topics(stm):
    other = topica.Topics(stm.topic_word[[2, 0]], stm.vocabulary)
    ax = topica.compare(stm, other, baseline=0.5).plot(new_axes())
    links = plots.data(ax).query("link == 'matched'")
    assert sorted(zip(links["topic_a"], links["topic_b"], strict=True)) == [(0, 1), (2, 0)]
    assert "1 second" in [text.get_text() for text in ax.texts]


def test_time(data):
    fit = topica.DTM(3, time="year").fit(data.corpus, **QUICK)
    ax = plots.word_evolution(fit, 1, fit.vocabulary[5], ax=new_axes())
    np.testing.assert_allclose(
        ax.lines[0].get_xydata().T, [fit.times, fit.topic_word_by_time[:, 1, 5]]
    )
    (view,) = embedded(fit.report())["views"]
    assert view["data"][1][-1][0] == fit.vocabulary[fit.topic_word_by_time[-1, 1].argmax()]


def test_positions_without_topics(data, visit):
    fit = topica.Wordfish(author="member").fit(data.corpus, **QUICK)
    ax, party = plots.positions(fit, "party", ax=new_axes()), data.members["party"]
    for line, group in zip(ax.lines[1:], ax.get_legend().get_texts(), strict=True):
        authors = np.array(labels(ax))[line.get_ydata()]
        assert list(line.get_xdata()) == list(fit.positions["estimate"][authors])
        assert set(party[authors]) == {group.get_text()}
    assert labels(ax)[0] in fit._repr_html_()
    page = visit(fit.report().html)
    assert page.locator("#views svg g text").all_text_contents() == labels(ax)


def test_tree(visit):
    fit = topica.HLDA(depth=2, max_children=3).fit(council(60, kind="tree").corpus, **QUICK)
    ax = plots.tree(fit, ax=new_axes())
    assert [line.get_xdata()[-1] // 1 for line in ax.lines] == list(fit.tree["level"])
    page = visit(fit.report().html)
    page.locator("#views ul ul button").last.click()
    assert page.inner_text("#heading") == f"Topic {fit.num_topics - 1}"


def test_trajectory():
    fit = topica.NarrativeTM(3).fit(council(10, kind="narratives").corpus, **QUICK)
    (line,) = plots.trajectory(fit, [2], ax=new_axes()).lines
    np.testing.assert_allclose(line.get_ydata(), fit.trajectory()[:, 2])
    (view,) = embedded(fit.report())["views"]
    np.testing.assert_allclose(view["data"][2], fit.trajectory(view["x"])[:, 2], atol=1e-4)


def test_languages(toy):
    other = topica.Corpus.from_matrix(toy.counts, [word.upper() for word in toy.vocabulary])
    corpora = {"lower": toy, "upper": other}
    fit = topica.LDA(2).fit(corpora, **QUICK)
    found = embedded(fit.report(corpus=corpora))
    assert found["views"][0]["data"][1] == [fit[name].top_words(8)[1] for name in corpora]
    for document in found["topics"][0]["documents"]:
        assert document["text"][0].isupper() == ("upper" in document["id"])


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
    if len(plots.style.plain()["fontfamily"]) == 1:
        pytest.skip("no Chinese font is installed")
    ax = plots.words(marked[0], 2, ax=new_axes())
    plots.save(ax, tmp_path / "words.png", dpi=50)
    assert "鱼" in labels(ax)


def test_the_report_in_a_browser(marked, visit):
    fit, corpus = marked
    page = visit(fit.report(corpus=corpus, title="<u>T</u>").html)
    words = page.locator("#words bdi")
    assert (page.inner_text("h1"), page.inner_text("#heading")) == ("<u>T</u>", "Topic 1: $x^$")

    page.click("#map [data-topic='0']")
    assert page.inner_text("#heading") == f"Topic 0: {fit.topic_names[0]}"
    assert words.all_text_contents() == fit.top_words(9)[0]
    assert page.locator("#documents p").first.inner_text() == " ".join(fit.vocabulary[:3])

    page.locator("#relevance").fill("0")
    lift = fit.topic_word[0] / (fit.doc_topic.mean(0) @ fit.topic_word)
    assert words.first.inner_text() == fit.vocabulary[lift.argmax()] != fit.top_words(1)[0][0]

    for typed, topic in ("鱼", 2), ("CAFE", 1):
        page.fill("#search", typed)
        assert page.inner_text("#heading").startswith(f"Topic {topic}")
    page.fill("#search", "absent")
    assert page.inner_text("#found") == "0 of 3 topics match."
    assert not page.locator("img, u").count()


def test_the_report_works_in_a_notebooks_frame(stm, visit):
    frame = visit('<meta charset="utf-8">' + stm.report()._repr_html_()).frame_locator("iframe")
    frame.locator("#topics [data-topic='2']").click()
    assert frame.locator("#heading").inner_text() == "Topic 2: third"
    assert "did not converge" in frame.locator(".warning").inner_text()


@pytest.mark.filterwarnings("ignore:.*top words")
def test_a_large_report_stays_under_10_mb(large):
    fit, corpus = large
    report = fit.report(corpus=corpus)
    assert len(report.html.encode()) < 10**7
    best = embedded(report)["topics"][99]["documents"][0]
    assert best["id"] == str(fit.doc_topic[:, 99].argmax())


def test_the_report_checks_its_corpus(stm, data):
    corpus = data.corpus
    with pytest.raises(ValueError, match="lacks the fit's documents"):
        stm.report(corpus=corpus.subset(slice(50)))
    with pytest.warns(UserWarning, match="not those that were fitted"):
        stm.report(corpus=council(100, seed=1).corpus)
    with pytest.raises(TypeError, match="corpus=corpus"):
        stm.report(corpus)
    quoted = [
        embedded(stm.report(corpus=c))["topics"]
        for c in (corpus, corpus.subset(slice(None, None, -1)))
    ]
    assert quoted[0][0]["documents"] == quoted[1][0]["documents"]


def test_the_report_command_quotes_the_file(stm, data, tmp_path, capsys):
    saved, texts, out = (str(tmp_path / name) for name in ("f.topica", "t.csv", "r.html"))
    stm.save(saved)
    data.documents.to_csv(texts, index=False)
    assert main(["report", saved, "--out", out, "--corpus", texts]) == 0
    assert "warning" not in capsys.readouterr().err
    page = (tmp_path / "r.html").read_text("utf-8")
    assert data.documents["text"].iloc[stm.doc_topic[:, 0].argmax()][:100] in page
    assert '"name":"third"' in page
    assert main(["report", saved, "--out", saved]) == 2

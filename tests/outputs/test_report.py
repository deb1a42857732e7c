"""The report, in a browser."""

import json
import re
import shutil

import numpy as np
import pandas as pd
import pytest

import topica
from tests.release import cases
from topica import Corpus, Topics
from topica.datasets import council

pytestmark = pytest.mark.filterwarnings("ignore:.*(shrunk|point est)")
NEWS = {
    "Phones": "The mobile phone market grows. A mobile phone maker sells a phone.",
    "Rates": "Interest rates rise. The bank sets interest rates, and rates fall.",
    "Election": "Howard leads the party. Voters hear Howard, and Howard wins.",
    "Conflict": "The war goes on. Troops fight the war in a café.",
}


def embedded(report):
    return json.loads(re.search('type="application/json">(.*?)</script>', report.html)[1])


def own_topics(corpus, names=None):
    """A topic for each document, with its words."""
    shares = np.eye(len(corpus)) + 0.01
    return Topics(corpus.counts.toarray() + 1e-4, corpus.vocabulary, shares, topic_names=names)


def listed(page):
    return page.locator("#topics a").evaluate_all("all => all.map(a => Number(a.dataset.topic))")


def column(page, table, number):
    return page.locator(f"{table} tbody td:nth-child({number})").all_text_contents()


@pytest.fixture(scope="module")
def browser():
    if not (path := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("there is no chromium on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        launched = playwright.chromium.launch(executable_path=path, args=["--disable-quic"])
        yield launched.new_context(offline=True)


@pytest.fixture
def visit(browser, tmp_path):
    """Opens a page offline, and fails the test on an error, a dialog or a request."""
    page, problems, made = browser.new_page(), [], []
    page.on("console", lambda message: problems.append(message.text))
    page.on("pageerror", problems.append)
    page.on("dialog", lambda dialog: (problems.append(dialog.message), dialog.dismiss()))
    page.on("request", lambda r: r.url.partition("#")[0] in made or problems.append(r.url))

    def visit(html, address=""):
        (path := tmp_path / f"{len(made)}.html").write_text(html, "utf-8")
        made.append(path.as_uri())
        page.goto(made[-1] + address)
        return page

    yield visit
    page.close()
    assert not problems


@pytest.fixture(scope="module")
def study(stm, data, effects):
    return stm.report(corpus=data.corpus, effects=effects, title="Council").html


def test_markup_stays_text(marked, visit):
    fit, corpus = marked
    effects = topica.estimate_effect(
        fit, "~ `<u>`", pd.DataFrame({"<u>": ["<img src=x>", "<i>"] * 2}, fit.doc_ids)
    )
    page = visit(fit.report(corpus=corpus, effects=effects, title="<u>T</u>").html)
    assert (page.inner_text("h1"), page.inner_text("#model")[:16]) == (
        "<u>T</u>",
        "Topics: 3 topics",
    )

    page.click("#map [data-topic='0']")
    words = page.locator("#words bdi")
    assert page.inner_text("#heading") == f"Topic 0: {fit.topic_names[0]}"
    assert words.all_text_contents() == fit.top_words(9)[0]
    assert page.locator("#documents p").first.inner_text() == " ".join(fit.vocabulary[:3])
    assert column(page, "#views", 1) == ["<i>", "<img src=x>"]

    page.locator("#relevance").fill("0")
    lift = fit.topic_word[0] / (fit.doc_topic.mean(0) @ fit.topic_word)
    assert words.first.inner_text() == fit.vocabulary[lift.argmax()] != fit.top_words(1)[0][0]
    page.fill("#search", "<img src=x> (")
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    assert not page.locator("img, u").count()


def test_the_address_holds_the_state_through_reload_and_back(study, visit):
    page = visit(study, "#topic=2")
    word = page.locator("#words bdi").first.inner_text()

    def state():
        controls = [page.input_value(x) for x in ("#search", "#relevance")]
        current = page.locator("#topics [aria-current]").get_attribute("data-topic")
        return page.inner_text("#heading"), current, *controls, page.inner_text("#words")

    page.fill("#search", word)
    page.locator("#relevance").fill("0.4")
    first = state()
    assert first[:4] == ("Topic 2: third", "2", word, "0.4")
    page.reload()
    assert state() == first

    page.click("text=All topics")
    page.fill("#search", "")
    page.click("#table [data-topic='0']")
    assert page.url.endswith("#topic=0&relevance=0.4")
    page.go_back()
    page.wait_for_selector("#table")
    page.go_back()
    page.wait_for_selector("#heading")
    assert state() == first

    page.goto(page.url.partition("#")[0] + "#topic=99&relevance=x&page=none&sort=%")
    page.wait_for_selector("#table")


def test_prevalence_by_covariate_has_the_effects_numbers(study, effects, stm, visit):
    page = visit(study, "#topic=1")
    headings = ["Prevalence by party", "Prevalence by year", "Words by group"]
    assert page.locator("#views h3").all_text_contents() == headings
    rows = effects.predict("party").query("topic == 1")
    table = "#views section:first-child"
    assert column(page, table, 1) == list(rows["party"])
    np.testing.assert_allclose(
        [[float(x) / 100 for x in re.findall(r"[\d.]+", text)] for text in column(page, table, 4)],
        rows[["lower", "upper"]].clip(0, 1),
        atol=6e-4,
    )
    assert page.locator("#views polygon.band").count() == 1
    gain = stm.topic_word_by_group[0, 1] - stm.topic_word[1]
    assert page.locator("#views .rows bdi").first.inner_text() == stm.vocabulary[gain.argmax()]
    assert "did not converge" in page.inner_text("header .warning")
    assert page.inner_text("#model").startswith("STM")
    with pytest.raises(ValueError, match="another fit"):
        stm.merge_topics([[0, 1]]).report(effects=effects)


def test_the_table_sorts_and_the_scores_are_explained(study, stm, data, visit):
    page = visit(study)

    def order():
        return [int(text.split()[0]) for text in column(page, "#table", 1)]

    assert order() == list(np.argsort(-stm.doc_topic.mean(0)))
    coherence = list(topica.coherence(stm, data.corpus).sort_values().index)
    page.click("#table button:text('Coherence')")
    assert order() == coherence[::-1]
    page.keyboard.press("Enter")
    page.reload()
    assert order() == coherence and page.inner_text("[aria-sort=ascending]") == "Coherence"
    page.click("text=How to read this")
    assert {"Coherence", "Exclusivity", "Interval"} <= set(page.locator("dt").all_inner_texts())


def test_the_keyboard_reaches_a_topic_and_then_its_slider(study, visit):
    page = visit(study)
    page.focus("#search")
    for key in "ArrowDown", "ArrowDown", "End", "ArrowUp":
        page.keyboard.press(key)
    second = listed(page)[1]
    assert page.locator("#topics [aria-current]:focus").get_attribute("data-topic") == str(second)
    assert page.inner_text("#heading").startswith(f"Topic {second}")
    page.keyboard.press("Tab")
    assert page.evaluate("document.activeElement.id") == "relevance"


def test_a_phone_shows_a_chosen_topic_without_scrolling(study, visit):
    page = visit(study)
    page.set_viewport_size({"width": 360, "height": 600})
    fits = "document.documentElement.scrollWidth <= innerWidth"
    assert page.evaluate(fits)
    for link in "#map [data-topic='1']", "#steps a":
        page.locator(link).first.click()
        assert 0 <= page.locator("#heading").bounding_box()["y"] < 300 and page.evaluate(fits)


def test_printing_gives_every_topic_with_its_bars(study, visit):
    page = visit(study, "#topic=0&q=absent")
    assert page.pdf().startswith(b"%PDF")
    assert page.inner_text("#found").startswith("0 of 3")
    page.emulate_media(media="print")
    shown = page.locator("#printed h2:visible").all_inner_texts()
    assert sorted(shown) == ["Topic 0: first", "Topic 1: second", "Topic 2: third"]
    assert page.locator("#printed rect.own:visible").count() == 30  # backgrounds would not print
    assert not page.is_visible("#search")


@pytest.mark.parametrize("options", [{}, {"phrases": ["interest rates"], "stem": True}], ids=str)
def test_search_takes_whole_words_and_phrases(options, visit):
    corpus = Corpus.from_texts(NEWS.values(), **options)
    page = visit(own_topics(corpus, list(NEWS)).report(corpus=corpus).html, "#topic=2")
    queries = {"mobile phone": [0], "Mobile phones": [0], "interest rates": [1], "rates": [1]}
    queries |= {"war": [3], "the war": [3], "CAFE": [3], "election": [2], "2": [2]}
    queries |= {"ward": [], "mobile war": [], "mobile zebra": [], "zebra": []}
    for typed, expected in queries.items():
        page.fill("#search", typed)
        assert listed(page) == expected, typed
        assert "top document" not in page.inner_text("#topics"), typed
    page.press("#search", "Enter")
    assert "does not count this word" in page.inner_text("#found")
    assert page.inner_text("#heading") == "Topic 2: Election"


def test_documents_mark_the_topics_words_and_the_search(visit):
    corpus = Corpus.from_texts(NEWS.values())
    page = visit(own_topics(corpus).report(corpus=corpus).html, "#topic=3&q=the+war")
    best, *others = page.locator("#documents article").all()
    assert best.locator("p").inner_text() == NEWS["Conflict"] and len(others) == 3
    assert {"war", "Troops", "café"} <= set(best.locator("mark").all_inner_texts())
    assert "".join(best.locator(".hit").all_text_contents()) == "The warthe war"
    assert not any(other.locator("mark, .hit").count() for other in others)


def test_chinese_text(visit):
    texts = ["𠮷中央银行提高利率。", "手机市场增长，手机降价。"]
    words = re.compile("中央银行|提高|利率|手机|市场|增长|降价")
    corpus = Corpus.from_texts(texts, language=None, tokenizer=words.findall)
    page = visit(own_topics(corpus, ["金融", "科技"]).report(corpus=corpus).html)
    for typed, expected in {
        "手机市场": [1],
        "科技": [1],
        "足球": [],
        "银行": [0],
        "利率": [0],
    }.items():
        page.fill("#search", typed)
        assert listed(page) == expected, typed
    page.press("#search", "Enter")
    best = page.locator("#documents p").first
    assert best.inner_text() == texts[0] and best.locator(".hit").all_inner_texts() == ["利率"]
    assert best.locator("mark").all_inner_texts() == ["中央银行", "提高", "利率"]


def test_dead_topics_in_a_report_without_a_corpus(visit):
    topics = [[5, 1, 0.1, 0.1], [0.1, 0.1, 1, 5], [1, 1, 1, 1]]
    fit = Topics(topics, list("abcd"), [[1, 0.1, 0], [0.1, 1, 0]])
    page = visit(fit.report().html)
    assert page.locator("#table .flag").all_inner_texts() == ["dead"]
    page.click("#table [data-topic='2']")
    assert "hardly use it" in page.inner_text("#scores .warning")
    assert "without the corpus" in page.inner_text("#documents")


VIEWS = {
    **dict.fromkeys(["CPF", "CSPF", "DMR"], "Prevalence by party"),
    **dict.fromkeys(["DTM", "DTM-quarters"], "Words that rose and fell"),
    **dict.fromkeys(["IdealPointTM", "STBS", "TBIP"], "Words by position"),
    **dict.fromkeys(["SAGE", "STM"], "Words by group"),
    "DMR-spline": "Prevalence by",
    "InfoCTM": "Words by language",
    "NarrativeTM": "Prevalence along a document",
    **dict.fromkeys(["GSDMM", "HDP", "LSA", "NMF", "ProdLDA", "SeededLDA", "nuts"], ""),
}


@pytest.mark.parametrize("name", VIEWS)
def test_each_models_view(name, sample, visit):
    fit = sample(name)
    page = visit(fit.report().html, "#topic=1")
    views = page.inner_text("#views")
    assert VIEWS[name] in views and bool(views) == bool(VIEWS[name])
    assert page.locator("#words bdi").count() and "NaN" not in page.inner_html("main")
    if name == "DTM":
        moved = fit.changing_words(1, 1).index
        rows = page.locator("#views section:first-child tr").all()
        assert [row.locator("bdi").first.inner_text() for row in rows] == list(moved)


def test_the_tree_leads_to_its_topics(sample, visit):
    page = visit((fit := sample("HLDA")).report().html)
    page.locator("#tree ul ul a").last.click()
    assert page.inner_text("#heading") == f"Topic {fit.num_topics - 1}"


@pytest.mark.parametrize("name", ["Wordfish", "TBIP"])
def test_authors_have_their_numbers_and_can_be_searched(name, sample, visit):
    fit = sample(name)
    page, table = visit(fit.report().html), fit.positions.sort_values("estimate", ascending=False)
    page.click("#pages >> text=Authors")
    assert column(page, "#authors", 2) == list(table.index)
    page.fill("#author", table.index[2].upper())
    page.reload()
    assert page.inner_text("#authors-found") == f"1 of {len(table)} authors match."
    numbers = re.findall(r"-?\d+\.\d+", page.inner_text("#authors tbody"))
    expected = table.iloc[2][["estimate", "lower", "upper"]].astype(float)
    np.testing.assert_allclose(np.array(numbers, float), expected, atol=0.006)


def test_two_languages_are_quoted_from_their_own_corpora(sample):
    fit, corpora = sample("InfoCTM"), {"en": cases.corpus("mixed"), "xx": cases.corpus("foreign")}
    found = embedded(fit.report(corpus=corpora))
    assert found["views"][0]["data"][1] == [fit[name].top_words(8)[1] for name in corpora]
    for document in (x for topic in found["topics"] for x in topic["documents"]):
        marks = {document["text"][a:b] for a, b in np.reshape(document["marks"], (-1, 2))}
        assert marks and marks <= set(corpora[document["id"].split()[0]].vocabulary)


def test_it_works_in_a_notebooks_frame(planted, visit):
    page = visit('<meta charset="utf-8">' + planted.report()._repr_html_())
    frame = page.frame_locator("iframe")
    frame.locator("#topics [data-topic='2']").click()
    assert frame.locator("#heading").inner_text() == "Topic 2: parks"
    frame.locator("#pages >> text=How to read this").click()
    assert frame.locator("#page-guide").is_visible()


@pytest.mark.filterwarnings("ignore:.*top words")
def test_a_large_report_stays_under_10_mb(large):
    fit, corpus = large
    rng, size = np.random.default_rng(0), len(corpus)
    about = pd.DataFrame({"group": rng.choice(list("abcde"), size), "day": rng.random(size)})
    effects = topica.estimate_effect(fit, "~ group + day", about)
    report = fit.report(corpus=corpus, effects=effects)
    assert len(report.html.encode()) < 10**7
    best = embedded(report)["topics"][99]["documents"][0]
    assert best["id"] == str(fit.doc_topic[:, 99].argmax())


def test_the_report_checks_its_corpus(stm, data, effects):
    corpus = data.corpus
    with pytest.raises(ValueError, match="lacks the fit's documents"):
        stm.report(corpus=corpus.subset(slice(50)))
    with pytest.warns(UserWarning, match="not those that were fitted"):
        stm.report(corpus=council(100, seed=1).corpus, effects=effects)
    with pytest.raises(TypeError, match="corpus=corpus"):
        stm.report(corpus, effects=effects)
    quoted = [
        embedded(stm.report(corpus=c, effects=effects))["topics"]
        for c in (corpus, corpus.subset(slice(None, None, -1)))
    ]
    assert quoted[0][0]["documents"] == quoted[1][0]["documents"]

"""The examples in the docs run as they stand, and their links lead somewhere."""

import re
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
TESTED_ELSEWHERE = {"writing-a-model.md"}


def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text("utf-8"))


def examples(page):
    return [t for t in tokens(page) if t.type == "fence" and t.info.strip() == "python"]


def anchors(page):
    parsed = tokens(page)
    titles = [parsed[i + 1].content for i, t in enumerate(parsed) if t.type == "heading_open"]
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if page.name not in TESTED_ELSEWHERE and examples(page)],
    ids=lambda page: page.name,
)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "Agg")
    names = {"__name__": "__main__"}
    for block in examples(page):
        padding = "\n" * (block.map[0] + 1)  # so that a traceback gives the page's line
        exec(compile(padding + block.content, page, "exec"), names)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_resolve(page):
    for token in (child for t in tokens(page) for child in t.children or []):
        link = urlsplit(token.attrs.get("href") or token.attrs.get("src") or "")
        if link.scheme or not link.geturl():
            continue
        target = page.parent / unquote(link.path) if link.path else page
        assert target.exists(), link.geturl()
        if link.fragment and target.suffix == ".md":
            assert unquote(link.fragment) in anchors(target), link.geturl()

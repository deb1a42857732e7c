"""Removing what web pages, posts and PDF files leave in a text. Part of recipe version 2."""

import html
import re

_ENTITY = re.compile(r"&(?:amp;)*(#?\w{1,32};)")  # html.unescape alone spoils "state&regional"
_HIDDEN = re.compile(r"<!--(?:(?!<!--).)*?-->|<(script|style)\b(?:(?!<\1).)*?</\1>", re.S | re.I)
# A tag is bare, or has an attribute with a value: "a <b and c> d" is prose.
_TAG = re.compile(r"<(?:/?([a-z][\w:-]*)(?:\s[^<>=]*=[^<>]*|\s*/?)|!doctype[^<>]*)>", re.I)
_BLOCKS = frozenset(["p", "div", "li", "tr", "blockquote", *(f"h{n}" for n in range(1, 7))])
_INSIDE_WORDS = frozenset(["sub", "inf", "wbr"])
_RETWEET = re.compile(r"\b[Rr][Tt]:?\s*(?=@\w)")
_LINE_END_HYPHEN = re.compile(r"[-\xad\u2010](?<=[^\W\d_].)[ \t]*\r?\n[ \t]*(?=([^\W\d_]))")


def strip_markup(text: str) -> str:
    """The text as a reader sees it, in its own letter case."""
    # Each test spares most texts a slower search.
    if "_" in text:
        text = text.replace("_x000D_", "").replace("_x000d_", "")  # Excel's carriage return
    if "&" in text:
        text = _ENTITY.sub(lambda match: html.unescape(f"&{match[1]}"), text)
    if "<" in text:
        text = _TAG.sub(_replace_tag, _HIDDEN.sub(" ", text))
    if "@" in text:
        text = _RETWEET.sub("", text)
    if "\n" in text:
        text = _LINE_END_HYPHEN.sub(_join_line, text)
    return text


def _replace_tag(match: re.Match[str]) -> str:
    name = (match[1] or "").lower()
    return "\n\n" if name in _BLOCKS else "" if name in _INSIDE_WORDS else " "


def _join_line(match: re.Match[str]) -> str:
    """A capital after the hyphen starts a name, as in "anti-American", unless all are capitals."""
    before = match.string[match.start() - 1]
    return match[0] if match[1].isupper() and not before.isupper() else ""

"""The rules of recipe version 1, with which saved fits and corpora still read new texts."""

import unicodedata
from functools import cache
from typing import Any

from topica.corpus.text.splitters import (
    ELIDING,
    END,
    LETTERS,
    TITLES,
    CustomSplitter,
    Kind,
    Splitter,
    Token,
)

_SENTENCE_ENDS = frozenset(".!?…。！？؟।॥։\n")


@cache
def _patterns(language: str | None) -> tuple[Any, Any]:
    """What to find in a folded text (links, words, sentence ends), and which finds to discard."""
    import regex

    joiners = "\u200c\u200d" + ("" if language in ELIDING else "'")
    find = [
        r"(?:https?://|www\.)\S*[\w/]",
        r"[a-z](?:\.[a-z])+\b\.?",
        rf"(?:{TITLES})\.",
        rf"{LETTERS}(?:[{joiners}]{LETTERS})*",
        r"[.!?…](?![\p{L}\p{N}])|[。！？؟।॥։]|\n(?=[^\S\n]*\n)",
    ]
    suffix = "(?:st|nd|rd|th|'?s)?" if language == "english" else ""
    return regex.compile("|".join(find)), regex.compile(rf"\p{{N}}+{suffix}|(?:https?:|www\.).*")


def _fold(text: str, language: str | None) -> str:
    """Lower case, composed accents, one kind of apostrophe and no soft hyphens."""
    if language == "turkish":
        text = unicodedata.normalize("NFC", text).replace("I", "ı").replace("İ", "i")
    return unicodedata.normalize("NFC", text.lower().replace("’", "'").replace("\xad", ""))


class SplitterV1(Splitter):
    def clean(self, text: str) -> str:
        return _fold(text, self.language)

    def split(self, text: str) -> list[str]:
        return _patterns(self.language)[0].findall(text)

    def analyse(self, piece: str) -> list[Token]:
        if piece in _SENTENCE_ENDS:
            return [END]
        discarded = _patterns(self.language)[1].fullmatch(piece)
        return [(piece.rstrip("."), Kind.NUMBER if discarded else Kind.WORD)]

    def fold(self, word: str) -> str:
        return word  # `clean` has done it


class CustomSplitterV1(CustomSplitter):
    def analyse(self, piece: str) -> list[Token]:
        return [(piece, Kind.WORD)] if piece.strip() else []

    def fold(self, word: str) -> str:
        return _fold(word, self.language)

"""The rules that find words in a text.

Saved recipes rely on them: a change needs a new recipe version, and the old rules stay.
"""

import re
import unicodedata
from collections.abc import Callable, Iterable
from enum import IntEnum
from functools import cache
from typing import Any

from topica.corpus.text.markup import strip_markup


class Kind(IntEnum):
    """What a token is. The first two are counted."""

    WORD = 0
    KEPT = 1  # named in keep_words, so neither removed nor stemmed
    STOP = 2  # may stand inside a learned phrase
    USER_STOP = 3
    NUMBER = 4
    ADDRESS = 5
    PUNCTUATION = 6
    SENTENCE_END = 7


Token = tuple[str, Kind]

PARAGRAPH = "\0"  # the piece that stands for a blank line
WORD = Kind.WORD  # for code that runs for each word: looking up an enum's member is slow
END: Token = ("", Kind.SENTENCE_END)
ELIDING = ("catalan", "french", "italian")  # l'eau is two words
TITLES = "dr|mr|mrs|ms|prof|st|vs"
LETTERS = r"[\p{L}\p{N}][\p{L}\p{M}\p{N}]*"  # marks included: Indic vowel signs are not letters

_TITLES = frozenset(TITLES.split("|"))
_KINDS = {kind.name: kind for kind in Kind} | {"HANDLE": Kind.ADDRESS}
_FINAL_MARKS = {mark: (mark, Kind.PUNCTUATION) for mark in ',;:)"”'} | dict.fromkeys(".!?", END)
_BLANK_LINE = re.compile(r"\n[^\S\n]*\n")
_ARABIC_MARKS = [0x640, *range(0x64B, 0x653), 0x670]
# Before NFKC, which would make "Brand™" one word and a full-width "!" need a space after it.
_CHARACTERS = {
    **dict.fromkeys([0xAD, 0x2060, 0xFE0F, 0xFEFF, *_ARABIC_MARKS]),
    **str.maketrans("’ʼ´™℠！？أإٱ", "'''  。。ااا"),
}
_CHARACTERS_OF: dict[str, dict[int, Any]] = {
    "arabic": str.maketrans("آ", "ا"),
    "hebrew": dict.fromkeys([*range(0x591, 0x5BE), 0x5BF, 0x5C1, 0x5C2, 0x5C7]),
    "persian": str.maketrans("يك", "یک"),
    "romanian": str.maketrans("şţŞŢ", "șțȘȚ"),
}
_HOST = r"(?:[a-z0-9][a-z0-9-]{0,62}\.){1,5}"
_LINK = (
    rf"(?:https?://|www\.|{_HOST}[a-z]{{2,6}}/)\S*[\w/]"
    rf"|\w[\w.+-]{{0,63}}@{_HOST}[a-z]{{2,}}"
)
_DOTTED = rf"{_HOST}(?:com|org|net|edu|gov|io|co\.uk)\b|[a-z](?:\.[a-z])+\b\.?|(?:{TITLES})\.|"


class Splitter:
    """Version 2. A text is cut at white space, so each distinct piece is analysed only once."""

    def __init__(self, language: str | None, keep_words: Iterable[str] = ()) -> None:
        self.language, self.possessive = language, "'s" if language == "english" else ""
        self._characters = _CHARACTERS | _CHARACTERS_OF.get(language or "", {})
        self._keep = tuple(keep_words)
        self._keep_folded = frozenset(map(str.lower, self._keep))

    def clean(self, text: str) -> str:
        """The text from which pieces are cut."""
        return strip_markup(text)

    def split(self, text: str) -> list[str]:
        """The pieces of a cleaned text, in order."""
        if "\n" in text:
            text = _BLANK_LINE.sub(f" {PARAGRAPH} ", text)
        if not text.isascii():
            for mark in "。！？":
                text = text.replace(mark, f"{mark} ")
        return text.split()

    def analyse(self, piece: str) -> list[Token]:
        """The tokens of one piece, before stop words are known."""
        if piece.isascii() and piece.isalpha() and piece.islower() and not self._keep:
            return [(piece, WORD)]
        piece = self.normalise(piece)
        if not (self._keep and any(word in piece.lower() for word in self._keep_folded)):
            # Most pieces are a word, or a word and a mark, and need no pattern.
            if piece.isalpha():
                return [(self._lower(piece), WORD)]
            word, mark = piece[:-1], _FINAL_MARKS.get(piece[-1:])
            if mark and word.isalpha() and word.lower() not in _TITLES:
                return [(self._lower(word), WORD), mark]
        return self._match(piece)

    def _match(self, piece: str) -> list[Token]:
        tokens: list[Token] = []
        pattern = _pattern(self.language, self._keep, "." in piece or "/" in piece)
        for match in pattern.finditer(piece):
            kind, word = _KINDS[match.lastgroup], match[0]
            if kind == Kind.KEPT:
                tokens.append((word if word in self._keep else self._lower(word), kind))
            elif kind in (Kind.WORD, Kind.NUMBER):
                tokens.append((self._lower(word).rstrip("."), kind))
            else:
                tokens.append((word if kind == Kind.PUNCTUATION else "", kind))
        return tokens

    def normalise(self, text: str) -> str:
        """One spelling for ligatures, full-width letters, accents, apostrophes and Arabic."""
        if text.isascii():
            return text
        text = unicodedata.normalize("NFKC", text.translate(self._characters))
        return text.translate(self._characters)  # NFKC unpacks Arabic's presentation forms

    def fold(self, word: str) -> str:
        """A word as it is spelled in a stop list."""
        return self._lower(self.normalise(word))

    def _lower(self, word: str) -> str:
        if self.language == "turkish":
            word = word.replace("I", "ı").replace("İ", "i")
        return word if word.islower() else word.lower()  # the same object takes no more memory


@cache
def _pattern(language: str | None, keep: tuple[str, ...], links: bool) -> Any:
    """Each group is named for its `Kind`. Without `links` it is quicker."""
    import regex

    joined = rf"(?:(?:_+|[\u200c\u200d{'' if language in ELIDING else chr(39)}]){LETTERS})"
    suffix = "(?:st|nd|rd|th|'?s)?" if language == "english" else ""
    kept = [
        regex.escape(word) if word.islower() else f"(?-i:{regex.escape(word)})"
        for word in sorted(keep, key=len, reverse=True)
    ]
    groups = {
        "ADDRESS": _LINK if links else "(?!)",
        "KEPT": rf"(?:{'|'.join(kept) or '(?!)'})(?!\w)",
        "HANDLE": r"(?<!\w)@\w+",
        "NUMBER": rf"\p{{N}}[\p{{N}}\p{{M}}]*+{suffix}(?![\p{{L}}\p{{M}}\p{{N}}]|{joined})",
        "WORD": rf"{_DOTTED if links else ''}{LETTERS}{joined}*",
        "SENTENCE_END": rf"[.!?](?![\p{{L}}\p{{N}}])|[。؟।॥։{PARAGRAPH}]",
        # A hyphen or an apostrophe inside a piece does not break a phrase: "health-care".
        "PUNCTUATION": r"(?!(?<=\w)[-\u2010']\w)[\p{P}\p{S}]",
    }
    return regex.compile("|".join(f"(?P<{k}>{v})" for k, v in groups.items()), regex.I)


class CustomSplitter(Splitter):
    """Version 2 with a user's tokenizer, whose tokens stay as they are, less punctuation."""

    def __init__(
        self,
        language: str | None,
        tokenize: Callable[[str], list[str]],
        keep_words: Iterable[str] = (),
    ) -> None:
        super().__init__(language, keep_words)
        self._tokenize, self.possessive = tokenize, ""

    def clean(self, text: str) -> str:
        return text

    def split(self, text: str) -> list[str]:
        return self._tokenize(text)

    def analyse(self, piece: str) -> list[Token]:
        if not piece.strip():
            return []
        if piece in self._keep or piece.lower() in self._keep:
            return [(piece, Kind.KEPT)]
        # Emoji (So) stay: a tokenizer that finds them is wanted for them.
        categories = map(unicodedata.category, piece)
        is_mark = all(c[0] in "PZC" or c in ("Sm", "Sc", "Sk") for c in categories)
        return [(piece, Kind.PUNCTUATION if is_mark else Kind.WORD)]

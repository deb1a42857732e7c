"""Documents as a reader sees them, and where each counted word lies in the text."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from topica.corpus.base import CorpusBase
from topica.corpus.text.encoder import Encoder
from topica.corpus.text.segmentation import PassageTexts

Span = tuple[int, int]


class Quotation(NamedTuple):
    text: str
    words: list[str]  # the N tokens, as the vocabulary spells them; pruned ones may be among them
    spans: list[Span]  # the characters of each. Those of n-grams overlap.
    whole: bool = True  # false if the text goes on


def texts(corpus: CorpusBase, rows: np.ndarray) -> list[str]:
    """Each row's text; failing that its tokens, or else its words with their counts."""
    if corpus._texts is None:
        return [_from_words(corpus, row, None).text for row in rows]
    if isinstance(corpus._texts, PassageTexts):
        return list(corpus._texts.take(rows))  # together, each parent is read once
    return [corpus._texts[row] or "" for row in rows]


def quote(corpus: CorpusBase, rows: np.ndarray, length: int | None) -> Iterator[Quotation]:
    """Each row's text, or about `length` characters of it, with its tokens."""
    recipe = corpus._recipe
    if corpus._texts is None:
        yield from (_from_words(corpus, row, length) for row in rows)
        return
    encoder = recipe.encoder() if recipe and (recipe.tokenizer or not recipe.custom) else None
    for whole in texts(corpus, rows):
        text = _start(whole, length)
        if encoder is None:
            found = list(re.finditer(r"\S+", text))
            quoted = Quotation(text, [m[0] for m in found], [m.span() for m in found])
        else:
            quoted = _locate(encoder, text)
        yield quoted._replace(whole=len(text) == len(whole))


def _start(text: str, length: int | None) -> str:
    if length is None or len(text) <= length:
        return text
    space = text.rfind(" ", length // 2, length + 1)
    return text[: space if space > 0 else length]


def _locate(encoder: Encoder, text: str) -> Quotation:
    """The encoder places a token in a piece between spaces, which may hold marks or other words."""
    located, spans, done = encoder.locate(text), [], 0
    text = located.text
    for term, start, stop in zip(located.terms, located.starts, located.stops, strict=True):
        start, stop = int(start), int(stop)
        at = max(start, done) if done < stop else start
        # Stems and folded letters are not found, and then the whole piece stands for the word.
        offset = text[at:stop].lower().find(term)
        if offset >= 0 and not encoder.analyser.stems:
            start, stop = at + offset, min(at + offset + len(term), stop)
        while start < stop - 1 and _is_mark(text[start]):
            start += 1
        while start < stop - 1 and _is_mark(text[stop - 1]):
            stop -= 1
        spans.append((start, stop))
        done = stop
    return Quotation(text, located.terms, spans)


def _is_mark(character: str) -> bool:
    return unicodedata.category(character)[0] == "P"


def _from_words(corpus: CorpusBase, row: int, length: int | None) -> Quotation:
    tails: Sequence[str]
    if (order := corpus._order) is not None:
        columns = order.ids[order.offsets[row] : order.offsets[row + 1]]
        tails = [" "] * len(columns)
    else:
        counts = corpus._rows[np.array([row])]
        commonest = np.argsort(-counts.data, kind="stable")
        columns, tails = counts.indices[commonest], [f" ({n:g}), " for n in counts.data[commonest]]
    words, spans, parts, size = [], [], [], 0
    for column, tail in zip(columns, tails, strict=True):
        if length is not None and size >= length:
            break
        word = corpus.vocabulary[column]
        words.append(word)
        spans.append((size, size + len(word)))
        parts += [word, tail]
        size += len(word) + len(tail)
    parts[-1:] = [tail.rstrip(", ") for tail in parts[-1:]]
    return Quotation("".join(parts), words, spans, len(words) == len(columns))

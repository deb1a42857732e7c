"""Where documents are cut into passages, and the metadata and text that each passage gets."""

import itertools
from collections.abc import Iterator, Sequence
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from topica.corpus.text.order import TokenOrder
from topica.corpus.text.recipe import Recipe

PARENT, POSITION = "passage_of", "passage_position"


def check_sizes(sentences: Any, tokens: Any) -> dict[str, int | None]:
    """The arguments of `Corpus.passages`, checked."""
    if sentences is not None and tokens is not None:
        raise ValueError("Give a passage's size as sentences= or as tokens=, but not both.")
    sizes = {"sentences": sentences, "tokens": tokens}
    for name, size in sizes.items():
        if size is not None and (type(size) is bool or not isinstance(size, Integral) or size < 1):
            raise ValueError(f"{name} must be a whole number of 1 or more, not {size!r}.")
    return {name: size and int(size) for name, size in sizes.items()}


def segment(
    order: TokenOrder, sentences: int | None, tokens: int | None
) -> tuple[TokenOrder, np.ndarray]:
    """The same tokens with a row for each passage, and the row of each passage's document."""
    if tokens:
        units, bounds = np.arange(len(order.ids) + 1), order.offsets
    elif order.sentence_starts is None:
        raise ValueError(
            "This corpus does not know where its sentences end, since its tokens were given, or "
            "came from your own tokenizer. Cut it into fixed chunks instead, as with tokens=20."
        )
    else:
        units = np.append(np.flatnonzero(order.sentence_starts), len(order.ids))
        bounds = np.searchsorted(units, order.offsets)
    size = min(tokens or sentences or 1, len(units))
    # A document with no known word keeps one empty passage, and so its row in `transform`.
    counts = np.maximum(1, -(-np.diff(bounds) // size))
    parents = np.repeat(np.arange(len(counts)), counts)
    numbers = np.arange(len(parents)) - (np.cumsum(counts) - counts)[parents]
    offsets = np.append(units[bounds[parents] + size * numbers], len(order.ids))
    return TokenOrder(order.ids, offsets, order.sentence_starts), parents


def passage_metadata(
    metadata: pd.DataFrame, documents: TokenOrder, passages: TokenOrder, parents: np.ndarray
) -> pd.DataFrame:
    """Each passage's parent's row, with the parent's id and the passage's position in it."""
    table = metadata.take(parents).reset_index(drop=True)
    table[PARENT] = metadata.index.to_flat_index().take(parents)
    middles = (passages.offsets[:-1] + passages.offsets[1:]) / 2 - documents.offsets[parents]
    lengths = np.diff(documents.offsets)[parents]
    table[POSITION] = np.where(lengths > 0, middles / np.maximum(lengths, 1), 0.5)
    return table


class PassageTexts(Sequence[Any]):
    """Each passage's part of its document's cleaned text, found on demand since few are shown.

    `spans` has a row for each passage: its document, and the range of its tokens there.
    """

    def __init__(
        self, texts: Sequence[str | None], recipe: Recipe, vocabulary: list[str], spans: np.ndarray
    ) -> None:
        self._texts, self._recipe, self._vocabulary, self._spans = texts, recipe, vocabulary, spans

    @classmethod
    def of(
        cls,
        texts: Sequence[str | None],
        recipe: Recipe,
        vocabulary: list[str],
        documents: TokenOrder,
        passages: TokenOrder,
        parents: np.ndarray,
    ) -> "PassageTexts":
        ends = passages.offsets[:-1], passages.offsets[1:]
        spans = np.column_stack([parents, *(end - documents.offsets[parents] for end in ends)])
        return cls(texts, recipe, vocabulary, spans)

    def take(self, rows: Any) -> "PassageTexts":
        return PassageTexts(self._texts, self._recipe, self._vocabulary, self._spans[rows])

    def __len__(self) -> int:
        return len(self._spans)

    def __getitem__(self, row: Any) -> Any:
        return list(self.take(row)) if isinstance(row, slice) else next(iter(self.take([row])))

    def __iter__(self) -> Iterator[str]:
        encoder, known = self._recipe.encoder(), frozenset(self._vocabulary)
        texts = [""] * len(self)
        by_parent = np.argsort(self._spans[:, 0], kind="stable").tolist()
        for parent, rows in itertools.groupby(by_parent, lambda row: int(self._spans[row, 0])):
            text, terms, _, stops, cuts = encoder.locate(self._texts[parent] or "")
            kept = np.flatnonzero([term in known for term in terms])
            cuts = np.concatenate([[0], cuts[kept][1:], [len(text)]])
            stops = np.append(0, stops[kept])
            for row in rows:
                first, last = np.minimum(self._spans[row, 1:], len(kept))
                stop = max(cuts[last], stops[last]) if len(kept) else len(text)
                texts[row] = text[cuts[first] : stop].strip()
        return iter(texts)

"""Where documents are cut into passages, and the metadata and text that each passage gets."""

import itertools
from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from topica.corpus.text.order import TokenOrder
from topica.corpus.text.recipe import _SENTENCE_ENDS, Recipe, _fold, _patterns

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
    """The sentences that each passage touches. They are found on demand, since few are shown."""

    def __init__(
        self,
        texts: Sequence[str | None],
        recipe: Recipe | None,
        vocabulary: list[str],
        order: TokenOrder,
        parents: np.ndarray,
        offsets: np.ndarray,
    ) -> None:
        self.texts, self.recipe, self.order = texts, recipe, order
        self.parents, self.offsets, self.known = parents, offsets, frozenset(vocabulary)
        self.cache: dict[int, tuple[str, np.ndarray, np.ndarray]] = {}

    def __len__(self) -> int:
        return len(self.parents)

    def __getitem__(self, row: Any) -> Any:
        if isinstance(row, slice):
            return [self[i] for i in range(len(self))[row]]
        parent = self.parents[row]
        if parent not in self.cache:
            self.cache[parent] = self._sentences(parent)
        text, cuts, tokens = self.cache[parent]
        start, stop = self.offsets[:-1][row], self.offsets[1:][row]
        first, last = np.searchsorted(tokens, [start, max(start, stop - 1)], "right") - 1
        return text[cuts[first] : cuts[min(last + 1, len(cuts) - 1)]].strip()

    def _sentences(self, parent: int) -> tuple[str, np.ndarray, np.ndarray]:
        """A document's text, and where its sentences start: in characters, and in kept tokens."""
        recipe, order, text = self.recipe, self.order, self.texts[parent] or ""
        if recipe is None or recipe.custom:
            return text, np.array([0, len(text)]), order.offsets[parent : parent + 2]
        folded = _fold(text, recipe.language)
        text = text if len(text) == len(folded) else folded
        matches = _patterns(recipe.language)[0].finditer(folded)
        cuts = np.array([0, *(m.end() for m in matches if m[0] in _SENTENCE_ENDS), len(text)])
        sizes = [
            sum(token in self.known for token in recipe.tokenize(text[a:b]))
            for a, b in itertools.pairwise(cuts)
        ]
        return text, cuts, order.offsets[parent] + np.cumsum([0, *sizes])

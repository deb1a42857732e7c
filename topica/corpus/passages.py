"""Cutting documents into passages, and putting passages back together."""

import itertools
from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from topica.corpus.corpus import Corpus
from topica.corpus.text.order import TokenOrder
from topica.corpus.text.recipe import _SENTENCE_ENDS, _fold, _patterns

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


def cut(corpus: Corpus, sentences: int | None, tokens: int | None) -> Corpus:
    """See `Corpus.passages`."""
    check_sizes(sentences, tokens)
    order = corpus._order
    if order is None:
        raise ValueError(
            "Passages need the order of the tokens, and this corpus holds only their counts. "
            "Build it with Corpus.from_texts, from_dataframe, from_file or from_tokens."
        )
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
    parents = np.repeat(np.arange(len(corpus)), counts)
    numbers = np.arange(len(parents)) - (np.cumsum(counts) - counts)[parents]
    offsets = np.append(units[bounds[parents] + size * numbers], len(order.ids))

    metadata = corpus.metadata.take(parents).reset_index(drop=True)
    metadata[PARENT] = corpus.metadata.index.to_flat_index().take(parents)
    middles = (offsets[:-1] + offsets[1:]) / 2 - order.offsets[parents]
    lengths = np.diff(order.offsets)[parents]
    metadata[POSITION] = np.where(lengths > 0, middles / np.maximum(lengths, 1), 0.5)
    own = TokenOrder(order.ids, offsets, order.sentence_starts)
    texts = _Texts(corpus, parents, offsets) if corpus._texts else None
    passages = Corpus._from_parts(
        own.count(corpus.num_words), corpus.vocabulary, metadata, corpus._recipe, own, texts
    )
    passages._parents = parents
    return passages


def pooled(values: np.ndarray, parents: np.ndarray | None, lengths: np.ndarray) -> np.ndarray:
    """Passages' rows, (P, K), averaged over each document's tokens. With no parents, unchanged."""
    if parents is None:
        return values
    weights = np.maximum(np.asarray(lengths, float), 1e-9)
    weights /= np.bincount(parents, weights)[parents]
    return sparse.csr_array((weights, (parents, np.arange(len(parents))))) @ values


def rejoined(passages: Corpus, parents: np.ndarray | None, metadata: pd.DataFrame | None) -> Corpus:
    """The documents that simulated passages make up. Each passage becomes one sentence."""
    if parents is None or metadata is None:
        return passages
    counts = passages.counts
    ids = np.repeat(counts.indices, counts.data.astype(int)).astype(np.int32)
    offsets = np.append(0, np.cumsum(counts.sum(1))).astype(np.int64)
    firsts = np.searchsorted(parents, np.arange(len(metadata) + 1))
    order = TokenOrder(ids, offsets[firsts], np.isin(np.arange(len(ids)), offsets))
    words = passages.vocabulary
    documents = Corpus._from_parts(order.count(len(words)), words, metadata.copy(), order=order)
    documents.truth = passages.truth
    return documents


class _Texts(Sequence[Any]):
    """The sentences that each passage touches. They are found on demand, since few are shown."""

    def __init__(self, source: Corpus, parents: np.ndarray, offsets: np.ndarray) -> None:
        self.source, self.parents, self.offsets = source, parents, offsets
        self.known = frozenset(source.vocabulary)
        self.found: dict[int, tuple[str, np.ndarray, np.ndarray]] = {}

    def __len__(self) -> int:
        return len(self.parents)

    def __getitem__(self, row: Any) -> Any:
        if isinstance(row, slice):
            return [self[i] for i in range(len(self))[row]]
        parent = self.parents[row]
        if parent not in self.found:
            self.found[parent] = self._sentences(parent)
        text, cuts, tokens = self.found[parent]
        start, stop = self.offsets[:-1][row], self.offsets[1:][row]
        first, last = np.searchsorted(tokens, [start, max(start, stop - 1)], "right") - 1
        return text[cuts[first] : cuts[min(last + 1, len(cuts) - 1)]].strip()

    def _sentences(self, parent: int) -> tuple[str, np.ndarray, np.ndarray]:
        """A document's text, and where its sentences start: in characters, and in kept tokens."""
        recipe, order, texts = self.source._recipe, self.source._order, self.source._texts
        assert order is not None and texts is not None
        text = texts[parent] or ""
        if recipe is None or recipe.custom:
            return text, np.array([0, len(text)]), order.offsets[parent : parent + 2]
        folded = _fold(text, recipe.language)
        text = text if len(text) == len(folded) else folded
        found = _patterns(recipe.language)[0].finditer(folded)
        cuts = np.array([0, *(m.end() for m in found if m[0] in _SENTENCE_ENDS), len(text)])
        sizes = [
            sum(token in self.known for token in recipe.tokenize(text[a:b]))
            for a, b in itertools.pairwise(cuts)
        ]
        return text, cuts, order.offsets[parent] + np.cumsum([0, *sizes])

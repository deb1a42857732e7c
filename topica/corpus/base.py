"""The parts of a corpus, and the operations on rows and words that keep them together."""

import copy
import itertools
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from scipy import sparse

from topica.corpus.matrix import move_columns, take_rows
from topica.corpus.messages import warn_left_out
from topica.corpus.metadata import AlignedTable
from topica.corpus.storage.digest import fingerprint
from topica.corpus.text import segmentation
from topica.corpus.text.order import TokenOrder
from topica.corpus.text.pruning import ALL_PRUNED, Pruning, WordStats
from topica.corpus.text.recipe import Recipe
from topica.corpus.text.unpruned import Unpruned


class CorpusBase:
    """See `Corpus`, which adds the constructors and the public methods."""

    counts: sparse.csr_array
    vocabulary: list[str]
    dropped: pd.DataFrame
    truth: dict[str, np.ndarray] | None = None
    _recipe: Recipe | None
    _metadata: AlignedTable
    _texts: Sequence[str | None] | None
    _unpruned: Unpruned | None = None  # of a corpus that was built from texts
    _removed: Mapping[str, int] = {}  # tokens, by cause
    _fixed_words = False  # whether passages keep this vocabulary
    _parents: np.ndarray | None = None  # of passages: each one's row in the corpus that was cut
    _sides: dict[str, Recipe | None] | None = None  # of stacked corpora
    _in_memory: ClassVar[type]  # the class of a corpus that is made from another

    @classmethod
    def _from_parts(
        cls,
        counts: Any,
        vocabulary: list[str],
        metadata: pd.DataFrame,
        recipe: Recipe | None = None,
        order: TokenOrder | None = None,
        texts: Sequence[str | None] | None = None,
    ) -> Self:
        """Wrap parts that are known to agree; nothing is checked or dropped."""
        corpus: Self = object.__new__(cls._in_memory)
        corpus.counts = counts if isinstance(counts, sparse.csr_array) else sparse.csr_array(counts)
        corpus.vocabulary, corpus._metadata = list(vocabulary), AlignedTable(metadata)
        corpus.dropped = pd.DataFrame({"reason": pd.array([], dtype=str)}, metadata.index[:0])
        corpus._recipe, corpus._texts = recipe, texts
        if order is not None:
            corpus._order = order
        return corpus

    @property
    def metadata(self) -> pd.DataFrame:
        return self._metadata.get()

    @metadata.setter
    def metadata(self, table: pd.DataFrame) -> None:
        self._metadata.set(table)

    @cached_property
    def _order(self) -> TokenOrder | None:
        return self._unpruned.over(self.vocabulary) if self._unpruned else None

    @property
    def _rows(self) -> Any:
        """The counts for a reader that takes only some rows at a time."""
        return self.counts

    def __copy__(self) -> Self:
        other = object.__new__(type(self))
        vars(other).update(vars(self), _metadata=AlignedTable(self.metadata))
        return other

    def __len__(self) -> int:
        return int(self._rows.shape[0])

    def _with_fixed_words(self) -> Self:
        """For a model that cuts passages itself, whose topics are over the vocabulary given."""
        if self._unpruned is None:
            return self
        corpus = copy.copy(self)
        corpus._fixed_words = True
        return corpus

    def _cut(self, sentences: int | None, tokens: int | None) -> Self:
        """Passages over the same vocabulary."""
        if self._order is None:
            raise ValueError(
                "Passages need the order of the tokens, and this corpus holds only their counts. "
                "Build it with Corpus.from_texts, from_dataframe, from_file or from_tokens."
            )
        return self._cut_at(*segmentation.segment(self._order, sentences, tokens))

    def _cut_at(self, order: TokenOrder, parents: np.ndarray) -> Self:
        """`order` has these tokens with a row for each passage, whose documents are `parents`."""
        assert self._order is not None
        metadata = segmentation.passage_metadata(self.metadata, self._order, order, parents)
        texts = None
        if self._texts and self._recipe:
            texts = segmentation.PassageTexts.of(
                self._texts, self._recipe, self.vocabulary, self._order, order, parents
            )
        counts = order.count(len(self.vocabulary))
        passages = self._from_parts(counts, self.vocabulary, metadata, self._recipe, order, texts)
        passages._parents, passages._removed = parents, self._removed
        return passages

    def _take(self, rows: np.ndarray) -> Self:
        texts, unpruned = self._texts, self._unpruned
        if isinstance(texts, segmentation.PassageTexts):
            texts = texts.take(rows)
        elif texts is not None:
            texts = [texts[row] for row in rows]
        order = None if unpruned else self._order and self._order.take(rows)
        metadata = self.metadata.take(rows)
        taken = self._from_parts(
            take_rows(self._rows, rows), self.vocabulary, metadata, self._recipe, order, texts
        )
        taken._sides, taken._unpruned = self._sides, unpruned and unpruned.take(rows)
        return taken

    def _with_words(
        self, keep: np.ndarray, removed: Mapping[str, int], overwrite: bool = False
    ) -> Self:
        """Every document, over the words of a mask. `overwrite` spends this corpus's counts."""
        counts, order = self.counts, None if self._unpruned else self._order
        if not keep.all():
            columns = np.where(keep, np.cumsum(keep) - 1, -1).astype(np.int32)
            counts = move_columns(counts, columns, int(keep.sum()), overwrite)
            order = order and order.recode(columns)
        words = list(itertools.compress(self.vocabulary, keep))
        corpus = self._from_parts(counts, words, self.metadata, self._recipe, order, self._texts)
        corpus._sides, corpus._unpruned = self._sides, self._unpruned
        corpus.dropped, corpus._parents = self.dropped, self._parents
        corpus._removed = dict(Counter(self._removed) + Counter(removed))
        return corpus

    def _without(self, mask: np.ndarray, explain: Callable[[int], str]) -> Self:
        """The other documents, with those of a mask added to `dropped`."""
        corpus = self._take(np.flatnonzero(~mask))
        reasons = pd.array([explain(row) for row in np.flatnonzero(mask).tolist()], dtype=str)
        dropped = pd.DataFrame({"reason": reasons}, self.metadata.index[mask])
        corpus.dropped = pd.concat([self.dropped, dropped]) if len(self.dropped) else dropped
        corpus._removed = self._removed
        return corpus

    def _without_empty(self, unpruned: Self, explain: Callable[[int], str]) -> Self:
        """`explain` gives the reason for a row that was empty in `unpruned` too."""
        empty, had_words = np.diff(self.counts.indptr) == 0, np.diff(unpruned.counts.indptr) > 0
        if not empty.any():
            return self
        warn_left_out(self.metadata.index[empty], len(self))
        return self._without(empty, lambda row: ALL_PRUNED if had_words[row] else explain(row))

    def _pruned(
        self, pruning: Pruning, explain: Callable[[int], str], overwrite: bool = False
    ) -> Self:
        """Prune words, then drop empty documents; `explain` says why a row was empty already."""
        if not len(self):
            raise ValueError("There are no documents.")
        if not self.counts.nnz:
            reasons = sorted(set(map(explain, range(len(self)))))
            raise ValueError(f"Every document is empty: {'; '.join(reasons)}.")
        stats = WordStats.of(self.counts)
        keep, allowed, removed = pruning.select(stats, self.vocabulary, lambda: self.counts)
        corpus = self._with_words(keep, removed, overwrite)
        if (unpruned := self._unpruned) and unpruned.words == self.vocabulary:
            corpus._unpruned = replace(unpruned, allowed=allowed)
        return corpus._without_empty(self, explain)

    def _fingerprint(self) -> str:
        """A SHA-256 of the counts and vocabulary, whatever the platform or storage types."""
        counts = self.counts
        if not (counts.has_canonical_format and counts.data.all()):
            counts = counts.copy()
            counts.sum_duplicates()
            counts.eliminate_zeros()
        return fingerprint(counts, self.vocabulary)

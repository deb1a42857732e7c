"""Tokens in reading order, stored flat."""

from array import array
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import count

import numpy as np
from scipy import sparse


@dataclass(frozen=True, eq=False)
class TokenOrder:
    """The N kept tokens of D documents.

    Attributes
    ----------
    ids : int32 (N,)
        Each token's column in the counts.
    offsets : int64 (D + 1,)
        Document d is ``ids[offsets[d]:offsets[d + 1]]``.
    sentence_starts : bool (N,) or None
        True at the first kept token of each sentence; None where sentences are unknown.
    """

    ids: np.ndarray
    offsets: np.ndarray
    sentence_starts: np.ndarray | None

    def count(self, num_words: int) -> sparse.csr_array:
        """The (D, num_words) document-term matrix."""
        index = np.int32 if len(self.ids) < 2**31 else np.int64
        # astype copies, which matters: summing duplicates sorts in place.
        parts = np.ones(len(self.ids), np.int32), self.ids.astype(index), self.offsets.astype(index)
        counts = sparse.csr_array(parts, shape=(len(self.offsets) - 1, num_words))
        counts.sum_duplicates()
        return counts

    def take(self, rows: np.ndarray) -> "TokenOrder":
        """The documents at the given positions."""
        lengths = np.diff(self.offsets)[rows]
        offsets = np.concatenate([[0], np.cumsum(lengths)])
        source = np.repeat(self.offsets[rows] - offsets[:-1], lengths) + np.arange(offsets[-1])
        starts = None if self.sentence_starts is None else self.sentence_starts[source]
        return TokenOrder(self.ids[source], offsets, starts)

    def recode(self, columns: np.ndarray) -> "TokenOrder":
        """Move word v to ``columns[v]``, removing its tokens where that is -1."""
        ids = columns.astype(np.int32)[self.ids]
        kept = np.flatnonzero(ids >= 0)
        starts = self.sentence_starts
        if starts is not None:
            starts = np.diff(np.cumsum(starts)[kept], prepend=0) > 0
        return TokenOrder(ids[kept], np.searchsorted(kept, self.offsets), starts)


def encode(
    documents: Iterable[Iterable[list[str]]], has_sentences: bool
) -> tuple[TokenOrder, list[str]]:
    """Number the tokens of documents given as lists of sentences; the vocabulary is sorted."""
    seen: dict[str, int] = defaultdict(count().__next__)
    ids, offsets, firsts = array("i"), array("q", [0]), array("q")
    for sentences in documents:
        for tokens in filter(None, sentences):
            firsts.append(len(ids))
            ids.extend(map(seen.__getitem__, tokens))
        offsets.append(len(ids))

    vocabulary = sorted(seen)
    columns = np.argsort([seen[word] for word in vocabulary]).astype(np.int32)
    starts = None
    if has_sentences:
        starts = np.zeros(len(ids), bool)
        starts[np.asarray(firsts)] = True
    order = TokenOrder(columns[np.asarray(ids)], np.asarray(offsets), starts)
    return order, [str(word) for word in vocabulary]

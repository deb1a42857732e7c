"""Tokens in reading order, stored flat."""

from array import array
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import count

import numpy as np
from scipy import sparse

from topica.corpus.matrix import row_blocks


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
        data, indices, sizes = array("i"), array("i"), array("q", [0])
        # In blocks, so that the work needs little memory beside its result.
        for first, last in row_blocks(self.offsets):
            offsets = self.offsets[first : last + 1]
            ids = self.ids[offsets[0] : offsets[-1]].copy()  # summing duplicates sorts in place
            parts = np.ones(len(ids), np.int32), ids, (offsets - offsets[0]).astype(index)
            block = sparse.csr_array(parts, shape=(last - first, num_words))
            block.sum_duplicates()
            data.frombytes(block.data.tobytes())
            indices.frombytes(block.indices.astype(np.int32, copy=False).tobytes())
            sizes.frombytes(np.diff(block.indptr).astype(np.int64).tobytes())
        parts = np.asarray(data), np.asarray(indices, index), np.cumsum(sizes, dtype=index)
        return sparse.csr_array(parts, shape=(len(self.offsets) - 1, num_words))

    def take(self, rows: np.ndarray) -> "TokenOrder":
        """The documents at the given positions."""
        lengths = np.diff(self.offsets)[rows]
        offsets = np.concatenate([[0], np.cumsum(lengths)])
        if (np.diff(rows) > 0).all():  # a mask takes an eighth of the memory of positions
            chosen = np.bincount(rows, minlength=len(self.offsets) - 1) > 0
            source = np.repeat(chosen, np.diff(self.offsets))
        else:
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


def encode(documents: Iterable[list[str]]) -> tuple[TokenOrder, list[str]]:
    """Number the tokens of documents given as lists; the vocabulary is sorted."""
    seen: dict[str, int] = defaultdict(count().__next__)
    ids, offsets = array("i"), array("q", [0])
    for tokens in documents:
        ids.extend(map(seen.__getitem__, tokens))
        offsets.append(len(ids))

    vocabulary = sorted(seen)
    columns = np.argsort([seen[word] for word in vocabulary]).astype(np.int32)
    order = TokenOrder(columns[np.asarray(ids)], np.asarray(offsets), None)
    return order, [str(word) for word in vocabulary]

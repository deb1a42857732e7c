"""The observed pairs of `docs.links`, cut into their ends in each block."""

from functools import cached_property
from itertools import pairwise

import numpy as np
from scipy import sparse

from topica.corpus.covariates.links import LINKED
from topica.inference.tracing.links import Ends
from topica.likelihoods.layout import round_up


class Pairs:
    """A row of partners for each document, for blocks whose shards hold the rows `shards`."""

    def __init__(self, matrix: sparse.csr_array, shards: list[np.ndarray], new: bool) -> None:
        self.matrix, self.new, degrees = matrix, new, np.diff(matrix.indptr)
        self.capacity = round_up(max(64, *(int(degrees[x].sum()) for x in shards)), 1 if new else 8)

    def ends(self, rows: np.ndarray, size: int) -> Ends:
        """For a shard of `size` rows, the first of which are the corpus's `rows`."""
        part, ends = self.matrix[rows].tocoo(), Ends.empty(self.capacity, size)
        if not self.new:
            ends.turn[: len(rows)], ends.num_turns[:] = self.turns[rows], self.turns.max() + 1
        used, order = slice(part.nnz), np.argsort(ends.turn[part.row], kind="stable")
        row, other, kind = part.row[order], part.col[order], part.data[order]
        ends.row[used, 0], ends.other[used], ends.present[used] = row, other, True
        ends.linked[used] = kind == LINKED
        ends.own[used] = self.matrix.shape[1] if self.new else rows[row]
        return ends

    @cached_property
    def turns(self) -> np.ndarray:
        """A greedy colouring of the graph."""
        turns, partners = [-1] * self.matrix.shape[0], self.matrix.indices.tolist()
        for row, (first, last) in enumerate(pairwise(self.matrix.indptr.tolist())):
            taken = {turns[other] for other in partners[first:last]}
            turns[row] = next(turn for turn in range(len(taken) + 1) if turn not in taken)
        return np.array(turns)

"""Selecting the rows and columns of a count matrix, in little more memory than the result."""

from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse

_BLOCK = 2**18


def row_blocks(offsets: np.ndarray) -> list[tuple[int, int]]:
    """Ranges of rows with a few hundred thousand entries each."""
    cuts = np.searchsorted(offsets, np.arange(_BLOCK, offsets[-1], _BLOCK))
    return list(pairwise(np.unique([0, *cuts, len(offsets) - 1]).tolist()))


def move_columns(
    counts: sparse.csr_array, columns: np.ndarray, width: int, overwrite: bool = False
) -> sparse.csr_array:
    """Move column v to ``columns[v]``, or drop it if that is -1.

    With `overwrite`, the entries of `counts` are lost; its `indptr` is not.
    """
    data, indices = (x if overwrite else np.empty_like(x) for x in (counts.data, counts.indices))
    indptr = np.zeros_like(counts.indptr)
    for first, last in row_blocks(counts.indptr):
        offsets = counts.indptr[first : last + 1]
        moved = columns[counts.indices[offsets[0] : offsets[-1]]]
        kept = np.flatnonzero(moved >= 0)
        indptr[first : last + 1] = indptr[first] + np.searchsorted(kept, offsets - offsets[0])
        target = slice(indptr[first], indptr[last])
        data[target], indices[target] = counts.data[offsets[0] + kept], moved[kept]
    parts = data[: indptr[-1]], indices[: indptr[-1]], indptr
    result = sparse.csr_array(parts, (counts.shape[0], width))
    result.sort_indices()
    return result


def take_rows(counts: Any, rows: np.ndarray) -> sparse.csr_array:
    """The rows at some positions. If only empty ones are left out, no entry is copied."""
    if sparse.issparse(counts) and len(rows) < counts.shape[0] and (np.diff(rows) > 0).all():
        starts = counts.indptr[rows]
        if (counts.indptr[rows + 1] - starts).sum() == counts.nnz:
            parts = counts.data, counts.indices, np.append(starts, counts.indptr[-1])
            return sparse.csr_array(parts, (len(rows), counts.shape[1]))
    return counts[rows]

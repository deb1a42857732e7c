"""Arrays that live in files, and take memory only while they are read."""

import itertools
import mmap
import tempfile
from typing import Any

import numpy as np
from scipy import sparse


def release(*arrays: Any) -> None:
    """Give back the memory of the pages that were touched. The files keep their contents."""
    for array in arrays:
        if isinstance(array, np.memmap) and hasattr(mmap, "MADV_DONTNEED"):
            array._mmap.madvise(mmap.MADV_DONTNEED)  # type: ignore[attr-defined]


def scratch(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """An array in a temporary file, which goes when the array does."""
    if not all(shape):
        return np.zeros(shape, dtype)
    with tempfile.TemporaryFile() as file:
        # Written, not just sized: a full disk is then an error here, and not a crash later.
        for start in range(0, size := int(np.prod(shape)) * np.dtype(dtype).itemsize, 2**24):
            file.write(bytes(min(2**24, size - start)))
        file.flush()
        return np.memmap(file, dtype, "r+", shape=shape)


class MappedCounts:
    """The parts of a CSR matrix's interface that a fit needs, over arrays in files."""

    dtype = np.dtype(np.int32)

    def __init__(
        self,
        indptr: np.ndarray,
        indices: np.ndarray,
        data: np.ndarray,
        totals: tuple[np.ndarray, np.ndarray],
    ) -> None:
        self.indptr, self.indices, self.data, self._totals = indptr, indices, data, totals
        self.shape, self.nnz = (len(indptr) - 1, len(totals[0])), len(data)

    def sum(self, axis: int | None = None) -> Any:
        return self._totals[0].sum() if axis is None else self._totals[axis]

    def __getitem__(self, rows: np.ndarray) -> sparse.csr_array:
        sizes = self.indptr[rows + 1] - self.indptr[rows]
        indptr = np.append(0, np.cumsum(sizes))
        parts = np.empty((2, indptr[-1]), np.int32)
        # A run of rows at a time: the system maps in far more than scattered rows need.
        cuts = np.flatnonzero(np.diff(rows, prepend=-2, append=-2) != 1)
        for i, (first, last) in enumerate(itertools.pairwise(cuts)):
            span = slice(self.indptr[rows[first]], self.indptr[rows[last - 1] + 1])
            parts[:, indptr[first] : indptr[last]] = self.data[span], self.indices[span]
            if i % 32 == 31:
                release(self.indices, self.data)
        release(self.indices, self.data)
        if parts.size and (parts.min() < 0 or parts[1].max() >= self.shape[1]):
            raise ValueError("the corpus on disk is damaged: a word or a count is out of range")
        return sparse.csr_array((*parts, indptr), (len(rows), self.shape[1]))

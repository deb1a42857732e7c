"""Counts laid out for each kernel."""

import pytest
from scipy import sparse

from topica.likelihoods import layout
from topica.likelihoods.native import csr, loader

needs_native = pytest.mark.skipif(
    not loader.available(), reason="run `python -m topica.likelihoods.native.build`"
)
KERNELS = [pytest.param("native", marks=needs_native), "jax"]


def laid_out(counts, num_topics, kernel):
    matrix = sparse.csr_array(counts)
    if kernel == "native":
        return csr.pack(matrix, csr.choose_layout(matrix.shape, matrix.nnz, num_topics))
    return layout.pack(matrix, layout.choose_layout([matrix], num_topics, head=False), "f4")

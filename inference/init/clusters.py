"""A start for short documents: clusters of whole documents."""

import numpy as np
from scipy import sparse
from scipy.special import softmax

from topica.inference.runtime.sharding import sum_over_hosts

SWEEPS = 40  # of EM, each three sparse products


def refine_as_clusters(start: np.ndarray, counts: sparse.csr_array) -> np.ndarray:
    """`start` after EM with one topic a document.

    Mean-field shares of a few tokens follow each word's present topic, so words would stay where
    the anchors put them. A whole document moves its words together. It is scored against each
    cluster without itself (Asuncion et al. 2009), or its own rare words would hold it in place.
    """
    matrix = counts.astype(np.float32)
    squares, cubes, lengths = matrix.power(2), matrix.power(3), matrix.sum(1)[:, None]
    # Common words are expected in every topic, so that no cluster forms around one.
    prior = 0.3 + 0.3 * sum_over_hosts(matrix.sum(0)).astype(np.float32)[:, None] / len(start)
    logs = np.log(start + 0.1) - np.log((start + 0.1).sum(1, keepdims=True))
    members = softmax(matrix @ logs.T.astype(np.float32), axis=1)
    for _ in range(SWEEPS):
        table = (sum_over_hosts(matrix.T @ members) + prior).astype(np.float32, copy=False)
        # Two terms of log(table - own counts), which then needs no non-zeros x topics array.
        inverse = 1 / table
        left_out = members * (squares @ inverse + members / 2 * (cubes @ np.square(inverse)))
        sizes = lengths * np.log(table.sum(0) - members * lengths)
        members = softmax(matrix @ np.log(table) - left_out - sizes, axis=1)
    return 0.98 * sum_over_hosts(matrix.T @ members).T + 0.02 * start

"""A start for short documents: clusters of whole documents, merged down to the topics' number."""

import numpy as np
from scipy import sparse
from scipy.special import gammaln, softmax

from topica.inference.runtime.sharding import sum_over_hosts

SWEEPS = 40  # of EM in all, each three sparse products
SURPLUS, MOST = 2, 100  # clusters for each topic at first, and the most in all
MOST_NUMBERS = 5_000_000  # (documents + words) x clusters, for which a surplus takes a few seconds
PSEUDO_COUNT = 0.05  # by which merges are judged


def first_size(num_topics: int, shape: tuple[int, int]) -> int:
    """EM cannot move a whole theme between clusters, so it begins with room for more of them."""
    return max(num_topics, min(SURPLUS * num_topics, MOST, MOST_NUMBERS // sum(shape)))


def cluster_topics(start: np.ndarray, counts: sparse.csr_array, num_topics: int) -> np.ndarray:
    """Topic counts (K, V), from those of at least as many first clusters."""
    if len(start) == num_topics:
        return _refined(start, counts, SWEEPS)
    return _refined(_merged(_refined(start, counts, SWEEPS // 2), num_topics), counts, SWEEPS // 2)


def _merged(clusters: np.ndarray, size: int) -> np.ndarray:
    """Join the pair that loses least Dirichlet-multinomial evidence, until `size` are left."""
    clusters, alive = clusters.astype(float), np.ones(len(clusters), bool)
    gains = np.empty((len(clusters),) * 2)

    def judge(k: int) -> None:
        words = np.flatnonzero(clusters[k] > PSEUDO_COUNT)
        own, prior = clusters[k, words], PSEUDO_COUNT * clusters.shape[1]
        # The last row is an empty cluster, beside which this one stands alone.
        others = np.pad(clusters[:, words], ((0, 1), (0, 0))) + PSEUDO_COUNT
        totals = np.append(clusters.sum(1), 0) + prior
        logs = (gammaln(others + own) - gammaln(others)).sum(1)
        logs -= gammaln(totals + own.sum()) - gammaln(totals)
        gains[k] = gains[:, k] = np.where(alive, logs[:-1] - logs[-1], -np.inf)
        gains[k, k] = -np.inf

    for k in range(len(clusters)):
        judge(k)
    while alive.sum() > size:
        kept, gone = divmod(int(gains.argmax()), len(gains))
        clusters[kept] += clusters[gone]
        alive[gone], gains[gone], gains[:, gone] = False, -np.inf, -np.inf
        judge(kept)
    return clusters[alive]


def _refined(start: np.ndarray, counts: sparse.csr_array, sweeps: int) -> np.ndarray:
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
    for _ in range(sweeps):
        table = (sum_over_hosts(matrix.T @ members) + prior).astype(np.float32, copy=False)
        # Two terms of log(table - own counts), which then needs no non-zeros x topics array.
        inverse = 1 / table
        left_out = members * (squares @ inverse + members / 2 * (cubes @ np.square(inverse)))
        sizes = lengths * np.log(table.sum(0) - members * lengths)
        members = softmax(matrix @ np.log(table) - left_out - sizes, axis=1)
    return 0.98 * sum_over_hosts(matrix.T @ members).T + 0.02 * start

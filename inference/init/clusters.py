"""A start for short documents: clusters of whole documents."""

from collections.abc import Callable

import numpy as np
from scipy import sparse
from scipy.special import gammaln, logsumexp, softmax

from topica.inference.runtime.sharding import sum_over_hosts

SWEEPS = 40  # of EM in all, each three sparse products
SURPLUS, MOST = 2, 100  # clusters for each topic at first, and the most in all
PSEUDO_COUNT = 0.05  # by which merges are judged


def cluster_topics(
    anchored: Callable[[int], np.ndarray], counts: sparse.csr_array, num_topics: int
) -> np.ndarray:
    """Topic counts (K, V). `anchored` gives the first counts of any number of clusters.

    EM cannot move a whole theme between clusters, so a second try begins with more of them and
    merges. That can join two true topics, so the try that predicts the documents better is kept.
    """
    tries = [_refined(anchored(num_topics), counts, SWEEPS)]
    if (size := min(SURPLUS * num_topics, MOST)) > num_topics:
        many = _refined(anchored(size), counts, SWEEPS // 2)[0]
        tries.append(_refined(_merged(many, num_topics), counts, SWEEPS // 2))
    return max(tries, key=lambda pair: pair[1])[0]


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


def _refined(start: np.ndarray, counts: sparse.csr_array, sweeps: int) -> tuple[np.ndarray, float]:
    """`start` after EM with one topic a document, and the documents' log likelihood.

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
        scores = matrix @ np.log(table) - left_out - sizes
        members = softmax(scores, axis=1)
    own = np.where(lengths[:, 0] > 0, logsumexp(scores, axis=1), 0)  # other hosts' rows are empty
    total = float(sum_over_hosts(np.array([own.sum(dtype=float)]))[0])
    return 0.98 * sum_over_hosts(matrix.T @ members).T + 0.02 * start, total

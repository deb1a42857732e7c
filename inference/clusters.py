"""Proposals for documents that each belong to one cluster.

A short document's own words hold it in whichever cluster has them, so passes cannot move it. Here
it is scored against each cluster without itself, as in collapsed sampling (Yin and Wang 2014).
"""

from collections.abc import Container, Hashable, Iterable

import numpy as np
from scipy import sparse
from scipy.special import gammaln

from topica.inference import proposals
from topica.inference.proposals import Counts, Proposals, Snapshot, evidence, unit

WANDER = (1.0,) * 16 + (0.5, 0.0, 0.0)  # the temperature of each sweep
TRIES = 2  # wanderings that must fail before the search ends
CHUNKS = 8  # a sweep moves the documents of one chunk at once
REPEATS = 3  # further copies of a word in a document score as this one does


def moves(now: Snapshot, failed: Container[Hashable], rng: np.random.Generator) -> Proposals:
    counts, eta, alpha, size = now.counts, now.eta, float(now.alpha.mean()), len(now.topics)
    labels = now.shares.argmax(1)

    def proposed(labels: np.ndarray) -> Counts:
        members = np.eye(size)[labels]
        return proposals.by_size(Counts(members, totals(counts, labels, size)))

    for attempt in range(TRIES):
        if attempt not in failed:
            moved = relabelled(counts, labels, size, alpha, eta, WANDER, rng)
            yield attempt, proposed(_regrouped(counts, moved, size, alpha, eta, rng))
    if "regroup" not in failed:
        yield "regroup", proposed(_regrouped(counts, labels, size, alpha, eta, rng))


def _regrouped(
    counts: sparse.csr_array,
    labels: np.ndarray,
    size: int,
    alpha: float,
    eta: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """`labels`, after the merges and then the splits that raise their joint probability."""
    labels = consolidated(counts, labels, alpha, eta)
    halves = [
        split(counts, np.flatnonzero(labels == k), alpha, eta, rng) for k in np.unique(labels)
    ]
    gaining = sorted((half for half in halves if half[0] > 0), key=lambda half: -half[0])
    for (_, rows), new in zip(gaining, np.setdiff1d(range(size), labels), strict=False):
        labels[rows] = new
    return labels


def totals(counts: sparse.csr_array, labels: np.ndarray, size: int) -> np.ndarray:
    """Each cluster's word counts, (size, V)."""
    return _table(counts, labels, size).toarray()


def nearest(counts: sparse.csr_array, topics: np.ndarray, eta: np.ndarray) -> np.ndarray:
    """Each document's likeliest row of the topic counts (K, V)."""
    smooth = topics + eta
    return np.asarray(counts @ np.log(smooth / smooth.sum(1, keepdims=True)).T).argmax(1)


def without(
    counts: sparse.csr_array, labels: np.ndarray, cluster: int, eta: np.ndarray
) -> np.ndarray:
    """`labels`, with one cluster's documents sent to the others."""
    others, leaving = np.setdiff1d(labels, cluster), labels == cluster
    topics, moved = totals(counts, labels, labels.max() + 1)[others], labels.copy()
    moved[leaving] = others[nearest(counts[leaving], topics, eta)]
    return moved


def relabelled(
    counts: sparse.csr_array,
    labels: np.ndarray,
    size: int,
    alpha: float,
    eta: np.ndarray,
    temperatures: Iterable[float],
    rng: np.random.Generator,
) -> np.ndarray:
    """A sweep for each temperature: 1 draws each document's cluster, and 0 takes the likeliest."""
    labels, table = labels.copy(), _table(counts, labels, size)
    chunks = np.array_split(rng.permutation(len(labels)), min(CHUNKS, len(labels)))
    parts = [counts[rows] for rows in chunks]
    for temperature in temperatures:
        for rows, part in zip(chunks, parts, strict=True):
            own, weights = labels[rows], np.bincount(labels, minlength=size) + alpha
            scores = _predictive(part, own, table, eta) + np.log(weights)
            scores[np.arange(len(own)), own] += np.log1p(-1 / weights[own])
            labels[rows] = (scores + temperature * rng.gumbel(size=scores.shape)).argmax(1)
            table = table - _table(part, own, size) + _table(part, labels[rows], size)
    return labels


def consolidated(
    counts: sparse.csr_array, labels: np.ndarray, alpha: float, eta: np.ndarray
) -> np.ndarray:
    """`labels`, after merging like clusters for as long as that raises their joint probability."""
    while True:
        alive, own, sizes = np.unique(labels, return_inverse=True, return_counts=True)
        words = totals(counts, own, len(alive))
        profiles, alone = unit(np.sqrt(words)), _score(words, sizes, alpha, eta)
        a, b = proposals.neighbours(sizes, profiles @ profiles.T).T
        gains = _score(words[a] + words[b], sizes[a] + sizes[b], alpha, eta) - alone[a] - alone[b]
        if not (merges := proposals.disjoint(sorted(zip(gains, a, b, strict=True), reverse=True))):
            return alive[own]
        for _, larger, smaller in merges:
            alive[smaller] = alive[larger]
        labels = alive[own]


def split(
    counts: sparse.csr_array,
    rows: np.ndarray,
    alpha: float,
    eta: np.ndarray,
    rng: np.random.Generator,
) -> tuple[float, np.ndarray]:
    """The gain from parting these documents in two, and the rows that would leave."""
    part = counts[rows]
    side = proposals.bisect(part, rng).astype(int)
    for _ in range(4):
        side = _predictive(part, side, _table(part, side, 2), eta).argmax(1)
    if not np.ptp(side):
        return -np.inf, rows[:0]
    words, sizes = totals(part, side, 2), np.bincount(side)
    whole = _score(words.sum(0), sizes.sum(), alpha, eta)
    return float(_score(words, sizes, alpha, eta).sum() - whole), rows[side == sizes.argmin()]


def _table(counts: sparse.csr_array, labels: np.ndarray, size: int) -> sparse.csr_array:
    places = labels, np.arange(len(labels))
    return sparse.csr_array((np.ones(len(labels)), places), (size, len(labels))) @ counts


def _score(words: np.ndarray, sizes: np.ndarray, alpha: float, eta: np.ndarray) -> np.ndarray:
    return evidence(words, eta) + gammaln(sizes + alpha) - gammaln(alpha)


def _predictive(
    part: sparse.csr_array, own: np.ndarray, table: sparse.csr_array, eta: np.ndarray
) -> np.ndarray:
    """log p(document | the other documents of each cluster), (n, K), less a constant a row."""

    def like(matrix: sparse.csr_array, data: np.ndarray) -> sparse.csr_array:
        return sparse.csr_array((data, matrix.indices, matrix.indptr), matrix.shape)

    lengths, mass = part.sum(1), table.sum(1) + eta.sum()
    distinct, which = np.unique(lengths, return_inverse=True)
    scores = (gammaln(mass) - gammaln(mass + distinct[:, None]))[which]
    staying = gammaln(mass[own] - lengths) - gammaln(mass[own])
    table.sort_indices()
    rest = table[np.repeat(own, np.diff(part.indptr)), part.indices] - part.data
    for seen in range(REPEATS):
        copies = np.clip(part.data - seen, 0, 1 if seen < REPEATS - 1 else None)
        lift = like(table, np.log1p(table.data / (eta[table.indices] + seen)))
        scores += (like(part, copies) @ lift.T).toarray()
        staying += like(part, copies * np.log1p(rest / (eta[part.indices] + seen))).sum(1)
    scores[np.arange(len(own)), own] = staying
    return np.asarray(scores)

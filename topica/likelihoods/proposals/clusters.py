"""Proposals for documents that each belong to one cluster.

A short document's own words hold it in whichever cluster has them, so passes cannot move it. Here
it is scored against each cluster without itself, as in collapsed sampling (Yin and Wang 2014).
"""

from collections.abc import Container, Hashable, Iterable

import numpy as np
from scipy import sparse
from scipy.special import gammaln

from topica.likelihoods.proposals.counts import (
    Counts,
    Proposals,
    Proposer,
    Snapshot,
    bisect,
    by_size,
    disjoint,
    evidence,
    neighbours,
    unit,
)

WANDER = (1.0,) * 16 + (0.5, 0.0, 0.0)  # the temperature of each sweep
TRIES = 2  # wanderings that must fail before the search ends
CHUNKS = 8  # a sweep moves the documents of one chunk at once
REPEATS = 3  # further copies of a word in a document score as this one does


def moves(now: Snapshot, failed: Container[Hashable], rng: np.random.Generator) -> Proposals:
    counts, eta, alpha, size = now.counts, now.eta, float(now.alpha.mean()), len(now.topics)
    labels = now.shares.argmax(1)

    def proposed(labels: np.ndarray) -> Counts:
        members = np.eye(size)[labels]
        return by_size(Counts(members, totals(counts, labels, size)), now.kinds)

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
    places = labels, np.arange(len(labels))
    members = sparse.csr_array((np.ones(len(labels)), places), (size, len(labels)))
    return (members @ counts).toarray()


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
    labels, table, lengths = labels.copy(), totals(counts, labels, size).T.copy(), counts.sum(1)
    chunks = np.array_split(rng.permutation(len(labels)), min(CHUNKS, len(labels)))
    parts = [_Part(counts[rows], eta) for rows in chunks]
    logs = np.log((table + eta[:, None]).astype(np.float32))
    for temperature in temperatures:
        for rows, part in zip(chunks, parts, strict=True):
            own, weights = labels[rows], np.bincount(labels, minlength=size) + alpha
            tokens = np.bincount(labels, lengths, size)
            scores = part.predictive(own, table, tokens, logs) + np.log(weights)
            scores[np.arange(len(own)), own] += np.log1p(-1 / weights[own])
            labels[rows] = _drawn(scores / temperature, rng) if temperature else scores.argmax(1)
            words, columns = part.move(table, own, labels[rows])
            logs[words, columns] = np.log((table[words, columns] + eta[words]).astype(np.float32))
    return labels


def _drawn(logits: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    below = np.exp(np.maximum(logits - logits.max(1, keepdims=True), -60), dtype=np.float32)
    below = below.cumsum(1)
    return (below < rng.random((len(below), 1)) * below[:, -1:]).sum(1)


def consolidated(
    counts: sparse.csr_array, labels: np.ndarray, alpha: float, eta: np.ndarray
) -> np.ndarray:
    """`labels`, after merging like clusters for as long as that raises their joint probability."""
    while True:
        alive, own, sizes = np.unique(labels, return_inverse=True, return_counts=True)
        words = totals(counts, own, len(alive))
        profiles, alone = unit(np.sqrt(words)), _score(words, sizes, alpha, eta)
        a, b = neighbours(sizes, profiles @ profiles.T).T
        gains = _score(words[a] + words[b], sizes[a] + sizes[b], alpha, eta) - alone[a] - alone[b]
        if not (merges := disjoint(sorted(zip(gains, a, b, strict=True), reverse=True))):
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
    side = bisect(part, rng.standard_normal(len(rows))).astype(int)
    scored = _Part(part, eta)
    for _ in range(4):
        table = np.zeros((part.shape[1], 2))
        scored.add(table, side)
        side = scored.predictive(side, table, np.bincount(side, scored.lengths, 2)).argmax(1)
    if not np.ptp(side):
        return -np.inf, rows[:0]
    words, sizes = totals(part, side, 2), np.bincount(side)
    whole = _score(words.sum(0), sizes.sum(), alpha, eta)
    return float(_score(words, sizes, alpha, eta).sum() - whole), rows[side == sizes.argmin()]


def _score(words: np.ndarray, sizes: np.ndarray, alpha: float, eta: np.ndarray) -> np.ndarray:
    return evidence(words, eta) + gammaln(sizes + alpha) - gammaln(alpha)


class _Part:
    """Some documents, laid out to be scored against the clusters many times."""

    def __init__(self, counts: sparse.csr_array, eta: np.ndarray) -> None:
        self.lengths, self.prior = counts.sum(1), eta.sum()
        self.rows = np.repeat(np.arange(counts.shape[0]), np.diff(counts.indptr))
        self.words, self.data = counts.indices, counts.data
        self.layers = []  # a word's first copy in a document, its second, and so on
        for seen in range(REPEATS):
            if (at := np.flatnonzero(self.data > seen)).size:
                copies = np.minimum(self.data[at] - seen, 1 if seen < REPEATS - 1 else np.inf)
                words, columns = np.unique(self.words[at], return_inverse=True)
                shape = counts.shape[0], len(words)
                matrix = sparse.csr_array((copies, (self.rows[at], columns)), shape, np.float32)
                self.layers.append((at, copies, words, columns, eta[words] + seen, matrix))

    def add(self, table: np.ndarray, own: np.ndarray) -> None:
        """Add the documents' words to their clusters' columns of `table` (V, K)."""
        np.add.at(table, (self.words, own[self.rows]), self.data.astype(float))

    def move(self, table: np.ndarray, old: np.ndarray, new: np.ndarray) -> tuple[np.ndarray, ...]:
        """Move the words of the documents that change cluster, and return the cells of `table`."""
        at = np.flatnonzero((old != new)[self.rows])
        cells = np.tile(self.words[at], 2), np.append(old[self.rows[at]], new[self.rows[at]])
        np.add.at(table, cells, np.append(-1.0 * self.data[at], self.data[at]))
        return cells

    def predictive(
        self,
        own: np.ndarray,
        table: np.ndarray,
        tokens: np.ndarray,
        first: np.ndarray | None = None,
    ) -> np.ndarray:
        """log p(document | the other documents of each cluster), (n, K).

        `table` (V, K) and its column sums, `tokens`, count these documents in the clusters `own`.
        `first` is log(table + eta), if the caller keeps it.
        """
        mass = tokens + self.prior
        distinct, which = np.unique(self.lengths, return_inverse=True)
        scores = (gammaln(mass) - gammaln(mass + distinct[:, None]))[which]
        staying = gammaln(mass[own] - self.lengths) - gammaln(mass[own])
        rest = np.maximum(table[self.words, own[self.rows]] - self.data, 0)
        for seen, (at, copies, words, columns, prior, matrix) in enumerate(self.layers):
            if seen or first is None:
                scores += matrix @ np.log((table[words] + prior[:, None]).astype(np.float32))
            else:
                scores += matrix @ first.take(words, 0)
            logs = copies * np.log(rest[at] + prior[columns])
            staying += np.bincount(self.rows[at], logs, len(own))
        scores[np.arange(len(own)), own] = staying
        return np.asarray(scores)


PROPOSER = Proposer(moves)

"""Proposals for documents that have one topic each: new labels for them.

With every document in one cluster, a Dirichlet mixture's ELBO is its collapsed log joint, so a
merge's or a split's gain is known before its trial.
"""

from collections.abc import Container, Hashable, Sequence

import numpy as np
from scipy import sparse
from scipy.special import gammaln

from topica.inference import proposals
from topica.inference.proposals import Counts, Pair, Proposals, Snapshot, evidence

CHUNKS = 12  # of documents, each relabelled at once
ANNEALED = (*np.ones(20), *np.linspace(0.9, 0.1, 9), 0.0, 0.0)  # the temperature of each sweep
GREEDY = (0.0, 0.0)


def moves(now: Snapshot, failed: Container[Hashable], rng: np.random.Generator) -> Proposals:
    counts, labels, size = now.counts, now.shares.argmax(1), len(now.topics)
    priors = float(now.alpha.mean()), now.eta

    def proposal(new: np.ndarray, heats: Sequence[float] = GREEDY) -> Counts:
        new = relabelled(counts, new, size, *priors, heats, rng)
        new = consolidated(counts, new, *priors) if heats is ANNEALED else new
        return proposals.by_size(Counts(np.eye(size)[new], totals(counts, new, size)))

    # A pass counts a document's own words in its cluster, so a short one never leaves.
    if "reassign" not in failed:
        yield "reassign", proposal(labels, ANNEALED)
    if "merge" not in failed and (good := proposals.disjoint(merges(counts, labels, *priors))):
        yield "merge", proposal(merged(labels, good))
    sizes = np.bincount(labels, minlength=size)
    alive, free = np.flatnonzero(sizes), np.flatnonzero(sizes == 0)
    if "split" not in failed and len(free):
        found = [split(counts, np.flatnonzero(labels == k), *priors, rng) for k in alive]
        new = labels.copy()
        for (gain, rows), slot in zip(sorted(found, key=lambda x: -x[0]), free, strict=False):
            new[rows] = slot if gain > 0 else new[rows]
        if (new != labels).any():
            yield "split", proposal(new)
    for rank, k in enumerate(alive[np.argsort(sizes[alive])][: proposals.SINGLES]):
        if ("delete", rank) not in failed and len(alive) > 1:
            yield ("delete", rank), proposal(without(counts, labels, k, now.eta))


def totals(counts: sparse.csr_array, labels: np.ndarray, size: int) -> np.ndarray:
    """Each cluster's word counts, (size, V)."""
    rows = np.arange(len(labels))
    member = sparse.csr_array((np.ones(len(labels)), (labels, rows)), (size, len(labels)))
    return (member @ counts).toarray()


def nearest(counts: sparse.csr_array, topics: np.ndarray, eta: np.ndarray) -> np.ndarray:
    """The row of topic counts under which each document is likeliest."""
    smoothed = topics + eta
    return np.argmax(counts @ np.log(smoothed / smoothed.sum(1, keepdims=True)).T, axis=1)


def without(counts: sparse.csr_array, labels: np.ndarray, k: int, eta: np.ndarray) -> np.ndarray:
    """Labels in which the documents of cluster k have gone to the others."""
    others, new = np.setdiff1d(labels, k), labels.copy()
    topics = totals(counts, labels, labels.max() + 1)[others]
    new[labels == k] = others[nearest(counts[labels == k], topics, eta)]
    return new


def merges(
    counts: sparse.csr_array, labels: np.ndarray, alpha: float, eta: np.ndarray
) -> list[Pair]:
    """Likely merges, best first."""
    alive, own, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    topics = totals(counts, own, len(alive))
    profiles, alone = proposals.unit(np.sqrt(topics)), _score(sizes, topics, alpha, eta)
    found = []
    for a, b in proposals.neighbours(sizes, profiles @ profiles.T, count=3):
        both = _score(sizes[a] + sizes[b], topics[a] + topics[b], alpha, eta)
        found.append((float(both - alone[a] - alone[b]), alive[a], alive[b]))
    return sorted(found, reverse=True)


def consolidated(
    counts: sparse.csr_array, labels: np.ndarray, alpha: float, eta: np.ndarray
) -> np.ndarray:
    """Labels after merging for as long as that gains."""
    while good := proposals.disjoint(merges(counts, labels, alpha, eta)):
        labels = merged(labels, good)
    return labels


def merged(labels: np.ndarray, pairs: Sequence[Pair]) -> np.ndarray:
    target = np.arange(labels.max() + 1)
    for _, a, b in pairs:
        target[b] = a
    return target[labels]


def split(
    counts: sparse.csr_array,
    rows: np.ndarray,
    alpha: float,
    eta: np.ndarray,
    rng: np.random.Generator,
) -> tuple[float, np.ndarray]:
    """The gain of parting these documents in two, and those of the smaller part."""
    own = counts[rows]
    if len(rows) < 2 or not own.nnz:
        return -np.inf, rows[:0]
    side = proposals.bisect(own, rng).astype(int)
    for _ in range(2):
        side = nearest(own, totals(own, side, 2), eta)
    sizes, topics = np.bincount(side, minlength=2), totals(own, side, 2)
    gain = _score(sizes, topics, alpha, eta).sum() - _score(sizes.sum(), topics.sum(0), alpha, eta)
    return float(gain) if sizes.all() else -np.inf, rows[side == sizes.argmin()]


def relabelled(
    counts: sparse.csr_array,
    labels: np.ndarray,
    size: int,
    alpha: float,
    eta: np.ndarray,
    heats: Sequence[float],
    rng: np.random.Generator,
) -> np.ndarray:
    """Sweeps that score each document with its own words left out (Yin and Wang 2014).

    A sweep at temperature 0 takes the best cluster, and one at 1 draws a cluster.
    """
    labels, lengths = labels.copy(), counts.sum(1)
    table = totals(counts, labels, size).T.copy()
    sizes, mass = np.bincount(labels, minlength=size), table.sum(0) + eta.sum()
    chunks = []
    for rows in np.array_split(rng.permutation(len(labels)), min(CHUNKS, len(labels))):
        part = counts[rows].tocoo()
        words, columns = np.unique(part.col, return_inverse=True)
        once, again = (
            sparse.csr_array((x.astype("f4"), (part.row, columns)), (len(rows), len(words)))
            for x in (np.ones(part.nnz), part.data - 1)
        )
        again.eliminate_zeros()
        chunks.append((rows, part, words, once, again, *np.unique(lengths[rows], False, True)))
    for heat in heats:
        for rows, part, words, once, again, distinct, which in chunks:
            old, length = labels[rows], lengths[rows]
            # A word's later tokens in a document all count as its second.
            seen = (table[words] + eta[words, None]).astype("f4")
            score = once @ np.log(seen) + again @ np.log(seen + 1) + np.log(sizes + alpha)
            score += (gammaln(mass) - gammaln(mass + distinct[:, None]))[which]
            rest = table[part.col, old[part.row]] - part.data + eta[part.col]
            own = np.bincount(part.row, np.log(rest) + (part.data - 1) * np.log1p(rest), len(rows))
            own = own + gammaln(mass[old] - length) - gammaln(mass[old])
            score[np.arange(len(rows)), old] = own + np.log(sizes[old] - 1 + alpha)
            if heat:
                score -= heat * np.log(rng.standard_exponential(score.shape, np.float32) + 1e-30)
            labels[rows] = new = score.argmax(1)
            for cluster, sign in ((old, -1), (new, 1)):
                np.add.at(table, (part.col, cluster[part.row]), sign * part.data.astype(float))
                sizes += sign * np.bincount(cluster, minlength=size)
                mass += sign * np.bincount(cluster, length, size)
    return labels


def _score(sizes: np.ndarray, topics: np.ndarray, alpha: float, eta: np.ndarray) -> np.ndarray:
    return gammaln(sizes + alpha) - gammaln(alpha) + evidence(topics, eta)

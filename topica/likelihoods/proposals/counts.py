"""What a structure move proposes, and what the likelihoods' proposals share."""

from collections.abc import Callable, Container, Hashable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import gammaln


class Counts(NamedTuple):
    """Expected counts of the likelihood's two factors."""

    shares: Any  # (n, K); for a tree, (n, paths + levels)
    topics: Any  # (K, V)

    @property
    def by_document(self) -> tuple[str, ...]:
        return ("shares",)


class Snapshot(NamedTuple):
    """The corpus, the present expected counts, and the priors that they add to."""

    counts: sparse.csr_array
    shares: np.ndarray
    topics: np.ndarray
    alpha: np.ndarray  # (K,)
    eta: np.ndarray  # (V,)
    paths: Any  # (P, L) for a tree, else None
    kinds: Any = 0  # (K,) a number that is shared by the topics which may change places


# A key, by which a move that failed is not proposed again, and the counts after the move.
Proposals = Iterator[tuple[Hashable, Counts]]
Pair = tuple[float, int, int]  # a merge's gain, the larger topic and the smaller


class Proposer(NamedTuple):
    """A likelihood's structure moves."""

    moves: Callable[[Snapshot, Container[Hashable], np.random.Generator], Proposals]
    # Counts from the start's topics (K, V), where these say too little by themselves.
    first: Callable[[Snapshot, np.ndarray, np.random.Generator], Counts] | None = None
    sorts: bool = True  # topics may be put in order of size
    even_start: bool = False  # learned priors start at an even use of the topics
    paths: np.ndarray | None = None  # (P, L) for a tree


def used(topics: np.ndarray) -> np.ndarray:
    """The topics that hold a token."""
    return np.flatnonzero(topics.sum(1) > 0.5)


def by_size(counts: Counts, kinds: Any = 0) -> Counts:
    """The largest topic of each kind first, as stick-breaking prefers."""
    kinds, order = np.broadcast_to(kinds, len(counts.topics)), np.empty(len(counts.topics), int)
    order[np.argsort(kinds, kind="stable")] = np.lexsort((-counts.topics.sum(1), kinds))
    return Counts(counts.shares[:, order], counts.topics[order])


def evidence(topics: np.ndarray, eta: np.ndarray) -> np.ndarray:
    """The log probability of each row's tokens under a Dirichlet prior."""
    terms, seen = np.zeros(topics.shape), topics > 0
    prior = np.broadcast_to(eta, topics.shape)[seen]
    terms[seen] = gammaln(topics[seen] + prior) - gammaln(prior)
    return terms.sum(-1) + gammaln(eta.sum()) - gammaln(topics.sum(-1) + eta.sum())


def unit(rows: np.ndarray) -> np.ndarray:
    return rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-30)


def neighbours(sizes: np.ndarray, *similarities: np.ndarray, count: int = 2) -> np.ndarray:
    """Each row with the `count` most like it by each measure: (pairs, 2), the larger first."""
    rank, pairs = np.argsort(np.argsort(-sizes, kind="stable")), set()
    for similarity in similarities:
        np.fill_diagonal(similarity, -np.inf)
        for a, nearest in enumerate(np.argsort(-similarity)[:, : min(count, len(sizes) - 1)]):
            pairs |= {(a, b) if rank[a] < rank[b] else (b, a) for b in nearest}
    return np.array(sorted(pairs), int).reshape(-1, 2)


def disjoint(merges: Iterable[Pair]) -> list[Pair]:
    """Of merges in order, those that gain and share no topic, so that their gains add up."""
    taken, chosen = set[int](), []
    for gain, a, b in merges:
        if gain > 0 and taken.isdisjoint((a, b)):
            taken |= {a, b}
            chosen.append((gain, a, b))
    return chosen


def bisect(counts: sparse.csr_array, side: np.ndarray) -> np.ndarray:
    """Part the rows along the first axis of a correspondence analysis, found from a random one."""
    lengths, totals, across = counts.sum(1), counts.sum(0), counts.T
    # Without the added counts, one short row of rare words would be an axis by itself.
    damped, totals = lengths + lengths.mean() / 2, totals + 2 * totals.mean()
    for _ in range(12):
        side = side - side @ lengths / lengths.sum()
        side = counts @ (across @ side / totals) / damped
        side /= max(np.abs(side).max(), 1e-30)
    return np.asarray(side > side @ lengths / lengths.sum())

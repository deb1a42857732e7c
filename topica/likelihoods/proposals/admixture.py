"""Proposals for documents that mix topics.

Proposals are only ranked here, by what they would add to the bound of a Dirichlet admixture if
every other topic were held. The program's own ELBO decides.
"""

from collections.abc import Container, Hashable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import digamma, gammaln, xlogy

from topica.likelihoods.proposals.counts import (
    Counts,
    Pair,
    Proposals,
    Proposer,
    Snapshot,
    bisect,
    by_size,
    disjoint,
    evidence,
    neighbours,
    unit,
    used,
)

SINGLES = 3  # moves of each kind that are tried alone, once no batch helps
THREADS = 4  # for one topic each: NumPy releases the interpreter, and each holds a topic's tokens


class _Tokens(NamedTuple):
    """One topic's expected part of the corpus's non-zeros."""

    places: np.ndarray
    docs: np.ndarray  # that have any, in order
    sizes: np.ndarray  # their numbers of places
    values: np.ndarray


class _Split(NamedTuple):
    gain: float
    topic: int
    by_doc: np.ndarray  # the fractions that go to the new topic
    by_word: np.ndarray


def moves(now: Snapshot, failed: Container[Hashable], rng: np.random.Generator) -> Proposals:
    """Batches first, since a trial costs as much for many moves as for one."""
    alive, sizes = used(now.topics), now.topics.sum(1)
    tokens = _tokens(now, alive)
    merges = _merges(now, alive, tokens)
    if "merge" not in failed and (good := disjoint(merges)):
        yield "merge", _changed(now, merges=good)

    # A topic that merges cheaply into a larger one is likely to be spare.
    spare = list(dict.fromkeys(smaller for _, _, smaller in merges))
    for part in (4, 12):
        if ("delete", -part) not in failed and len(alive) >= 2 * part:
            yield ("delete", -part), _changed(now, deletes=spare[: len(alive) // part])
    smallest = sorted(alive, key=sizes.__getitem__)[: len(alive) > 1]
    for rank, topic in enumerate(dict.fromkeys([*spare[:SINGLES], *smallest])):
        if ("delete", rank) not in failed:
            yield ("delete", rank), _changed(now, deletes=[topic])
    if "dissolve" not in failed and len(alive) > 1:
        yield "dissolve", _dissolved(now, alive)
    if merges and ("merge", 0) not in failed:
        yield ("merge", 0), _changed(now, merges=merges[:1])

    large = [k for k in alive if len(tokens[k].places) > 1]
    sides = [rng.standard_normal(len(tokens[k].docs)) for k in large]
    with ThreadPoolExecutor(THREADS) as pool:
        found = list(pool.map(partial(_split, now), large, map(tokens.get, large), sides))
    splits, room = sorted(found, key=lambda x: -x.gain), len(sizes) - len(alive)
    if "split" not in failed and len(batch := [x for x in splits[:room] if x.gain > 0]) > 1:
        yield "split", _changed(now, splits=batch)
    for rank, split in enumerate(splits[:SINGLES]):
        making_room = [] if room else [k for k in spare if k != split.topic][:1]
        if ("split", rank) not in failed and (room or making_room):
            yield ("split", rank), _changed(now, deletes=making_room, splits=[split])


def _tokens(now: Snapshot, alive: np.ndarray) -> dict[int, _Tokens]:
    counts, sizes = now.counts, np.diff(now.counts.indptr)

    def weighed(k: int) -> tuple[np.ndarray, np.ndarray]:
        docs = np.flatnonzero(now.shares[:, k] > 0.05)
        by_word = np.exp(digamma(now.topics[k] + now.eta)) / (now.topics[k] + now.eta).sum()
        by_doc, own = np.exp(digamma(now.shares[docs, k] + now.alpha[k])), sizes[docs]
        places = np.repeat(counts.indptr[docs] - (own.cumsum() - own), own)
        places += np.arange(len(places))
        weights = by_word.take(counts.indices.take(places))
        weights *= np.repeat(by_doc, own)
        return places, weights

    totals = np.full(counts.nnz, 1e-290)
    for places, weights in map(weighed, alive):
        np.add.at(totals, places, weights)
    ratios = counts.data / totals

    def of(k: int) -> _Tokens:  # weighed again: keeping them all would take non-zeros x topics
        places, values = weighed(k)
        values *= ratios.take(places)
        places = places.take(kept := np.flatnonzero(values > 0.01))
        own = np.diff(np.searchsorted(places, counts.indptr))
        return _Tokens(places, np.flatnonzero(own), own[own > 0], values.take(kept))

    with ThreadPoolExecutor(THREADS) as pool:
        return dict(zip(alive, pool.map(of, alive), strict=True))


def _merges(now: Snapshot, alive: np.ndarray, tokens: dict[int, _Tokens]) -> list[Pair]:
    """Likely merges, best first: of topics with like words, or in the same documents."""
    shares, topics = now.shares[:, alive].T, now.topics[alive]
    lengths = np.maximum(shares.sum(0), 1e-9)
    usage = np.sqrt(shares / lengths)
    profiles = unit(np.sqrt(topics)), unit(usage - usage.mean(1, keepdims=True))
    own = {k: _score(now.shares[:, k], now.topics[k], now.alpha[k], now.eta) for k in alive}
    found, spread = [], np.zeros(now.counts.nnz)
    for a, b in alive[neighbours(topics.sum(1), *(x @ x.T for x in profiles))]:
        both = now.shares[:, a] + now.shares[:, b], now.topics[a] + now.topics[b]
        gain = _score(*both, now.alpha[a] + now.alpha[b], now.eta) - own[a] - own[b]
        spread[tokens[b].places] = tokens[b].values
        shared = np.flatnonzero((other := spread.take(tokens[a].places)) > 0)
        spread[tokens[b].places] = 0
        found.append((gain - _entropy(tokens[a].values.take(shared), other.take(shared)), a, b))
    return sorted(found, reverse=True)


def _split(now: Snapshot, k: int, tokens: _Tokens, side: np.ndarray) -> _Split:
    """Fit two topics to the tokens of one, from a random `side` for each of its documents."""
    docs, values, words = tokens.docs, tokens.values, now.counts.indices.take(tokens.places)
    starts, shape = np.append(0, tokens.sizes.cumsum()), (len(docs), len(now.eta))
    matrix, alpha = sparse.csr_array((values, words, starts), shape), now.alpha[k] / 2
    across, lengths, totals = matrix.T, matrix.sum(1), matrix.sum(0)
    odds = np.repeat(np.where(bisect(matrix, side), 9, 1 / 9), tokens.sizes)
    words = words.astype(np.intp)

    for step in range(11):
        matrix.data = across.data = moved = values * odds / (1 + odds)
        by_doc, by_word = np.add.reduceat(moved, starts[:-1]), across @ np.ones(len(docs))
        shares, topics = np.stack([by_doc, lengths - by_doc]), np.stack([by_word, totals - by_word])
        if step == 10:
            break
        # A broad prior at first lets a document change sides.
        by_doc = digamma(shares + (max(alpha, 0.5) if step < 6 else alpha))
        by_word = digamma(topics + now.eta) - digamma((topics + now.eta).sum(1))[:, None]
        by_doc, by_word = (np.exp(np.clip(x[0] - x[1], -300, 300)) for x in (by_doc, by_word))
        odds = np.repeat(by_doc, tokens.sizes) * by_word.take(words)
    gain = _score(shares, topics, alpha, now.eta) - _score(lengths, totals, 2 * alpha, now.eta)
    fractions = np.full(len(now.shares), 0.5)
    fractions[docs] = shares[0] / lengths
    gain += _entropy(moved, values - moved)
    return _Split(gain, k, fractions, (topics[0] + 0.005) / (totals + 0.01))


def _score(shares: np.ndarray, topics: np.ndarray, alpha: float, eta: np.ndarray) -> float:
    held = shares[shares > 0]
    return float((gammaln(held + alpha) - gammaln(alpha)).sum() + evidence(topics, eta).sum())


def _entropy(a: np.ndarray, b: np.ndarray) -> float:
    """Of assigning tokens to one of two topics, which take `a` and `b` of them."""
    whole, first, second = ((x * np.log(np.maximum(x, 1e-300))).sum() for x in (a + b, a, b))
    return float(whole - first - second)


def _changed(
    now: Snapshot,
    merges: Sequence[Pair] = (),
    deletes: Sequence[int] = (),
    splits: Sequence[_Split] = (),
) -> Counts:
    shares, topics = now.shares.copy(), now.topics.copy()
    for _, a, b in merges:
        shares[:, a], shares[:, b] = shares[:, a] + shares[:, b], 0
        topics[a], topics[b] = topics[a] + topics[b], 0
    if gone := list(deletes):
        # Each word goes to the topics that use it, which opens them to the documents it was in.
        kept = np.setdiff1d(used(topics), gone)
        claim = (topics[kept] + 1e-3) / (topics[kept] + 1e-3).sum(0)
        shares[:, kept] += shares[:, gone] @ (topics[gone] @ claim.T / topics[gone].sum(1)[:, None])
        topics[kept] += claim * topics[gone].sum(0)
        shares[:, gone], topics[gone] = 0, 0
    for (_, k, by_doc, by_word), new in zip(splits, np.argsort(topics.sum(1)), strict=False):
        shares[:, new], shares[:, k] = shares[:, k] * by_doc, shares[:, k] * (1 - by_doc)
        topics[new], topics[k] = topics[k] * by_word, topics[k] * (1 - by_word)
    return by_size(Counts(shares, topics), now.kinds)


def _dissolved(now: Snapshot, alive: np.ndarray) -> Counts:
    """The most evenly used topic, given in each document to that document's other topics.

    A topic of the words that all others share resembles none of them, so no merge removes it.
    """
    shares, topics = now.shares.copy(), now.topics.copy()
    usage = shares[:, alive] / shares[:, alive].sum(0)
    common = alive[xlogy(usage, usage).sum(0).argmin()]
    kept = alive[alive != common]
    claim = shares[:, kept] + 1e-3
    moved = shares[:, [common]] * claim / claim.sum(1, keepdims=True)
    shares[:, kept] += moved
    topics[kept] += np.outer(moved.sum(0) / moved.sum(), topics[common])
    shares[:, common], topics[common] = 0, 0
    return by_size(Counts(shares, topics), now.kinds)


PROPOSER = Proposer(moves, even_start=True)

"""A permutation test of whether a topic's words differ between two corpora.

One model is fitted to the pooled documents. A split of them into two sides is scored by refitting
each side from the pooled topics and measuring how far apart each topic ends up. The real split
and the shuffled ones are scored by that same procedure, so whatever the optimiser adds, it adds
to all alike. Documents swap only with others of like topic shares and length, so a shuffled side
keeps its corpus's prevalence, and only the wording is exchanged.

The pooled fit must not start from A's and B's topics. It would settle in an optimum shaped by the
real split, which on real text then looks extreme several times too often.
"""

from typing import Any

import numpy as np
from scipy.special import expit

from topica.analysis.alignment import Alignment, assign
from topica.analysis.inputs import provenance
from topica.analysis.pooling import pool
from topica.analysis.similarity import THRESHOLDS, on_vocabulary
from topica.corpus import Corpus
from topica.corpus.messages import some, warn
from topica.fitted.ranking import cosine
from topica.fitted.topics import DUPLICATE_ABOVE, Topics, check_count

_STRATUM = 8  # documents that may swap with each other
_FEW_DOCUMENTS = 5
_STARTS = 3  # pooled fits to try for one that has a topic for every pair


def check_permutation(a: Any, b: Topics, corpora: Any, num_permutations: int, level: float) -> None:
    """Refuse a test that could not run, or could not reject."""
    if not hasattr(a, "_refit"):
        raise TypeError(
            "null='permutation' refits a's model, so a must be a topica fit, not arrays or an "
            "ensemble. For those use reseed_fits= or baseline=."
        )
    is_pair = isinstance(corpora, tuple | list) and len(corpora) == 2
    if not (is_pair and all(isinstance(corpus, Corpus) for corpus in corpora)):
        raise TypeError(
            "null='permutation' needs corpora=(corpus_a, corpus_b), two Corpus objects."
        )
    if 1 / (check_count(num_permutations, "num_permutations") + 1) > level:
        warn(
            f"With {num_permutations} permutations no p-value can be as small as level={level:g}, "
            "so nothing will be flagged. Use more permutations."
        )
    prints = [corpus._fingerprint() for corpus in corpora]
    if prints[0] == prints[1]:
        raise ValueError(
            "The two corpora are the same, so there is nothing to shuffle. For two fits of one "
            "corpus use refit= or reseed_fits=."
        )
    for name, fit, fingerprint in zip("ab", (a, b), prints, strict=True):
        if (provenance(fit).get("corpus") or fingerprint) != fingerprint:
            raise ValueError(
                f"Fit {name} was not made from the corpus given for it. Pass "
                "corpora=(corpus_a, corpus_b), in the order of the fits."
            )


def permutation_test(
    a: Any, b: Topics, corpora: Any, match: Alignment, num_permutations: int, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each aligned pair's p-value and that adjusted across topics; NaN if it has no test."""
    if match.aligned.empty:
        return np.empty(0), np.empty(0)
    documents = pool(*corpora)
    in_b = np.arange(len(documents)) >= len(corpora[0])
    pooled, tested = _fit_pooled(a, b, match, documents, seed)

    lengths, shares = documents.counts.sum(1), np.abs(pooled.doc_topic)
    tokens = shares * lengths[:, None]
    strata = stratify(shares, lengths, in_b)
    _warn_if_weak(match, tested, shares, strata, in_b)

    def score(side: np.ndarray) -> np.ndarray:
        first, second = (_refit(pooled, documents.subset(part)) for part in (~side, side))
        distance = 1 - np.abs(np.diag(cosine(first, second)))
        # Sampling noise goes as 1/n1 + 1/n2, which the strata hold only roughly constant.
        return distance / (1 / (~side @ tokens + 1) + 1 / (side @ tokens + 1))

    rng = np.random.default_rng(seed)
    splits = [in_b, *(shuffle(in_b, strata, rng) for _ in range(num_permutations))]
    raw, adjusted = p_values(np.array([score(side) for side in splits]))
    return np.where(tested < 0, np.nan, raw[tested]), np.where(tested < 0, np.nan, adjusted[tested])


def p_values(statistics: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Raw and max-adjusted p-values (Westfall and Young 1993); row 0 is the observed split.

    Each column is standardised over all rows, the observed one included, so that the rows stay
    exchangeable and a noisy topic does not set the bar for the rest.
    """
    spread = statistics.std(0)
    z = (statistics - statistics.mean(0)) / np.where(spread > 0, spread, 1)
    observed = z[0] - 1e-9  # a tie counts against rejection
    return (z >= observed).mean(0), (z.max(1, keepdims=True) >= observed).mean(0)


def stratify(shares: np.ndarray, lengths: np.ndarray, in_b: np.ndarray) -> np.ndarray:
    """Label small groups of documents with one leading topic and like odds of being in B.

    The odds are a propensity score (Rosenbaum 1984) from topic shares (D, K) and length, so
    shuffling within groups keeps the sides' difference in all of those at once.
    """
    features = np.column_stack([shares, np.sqrt(shares), np.log1p(lengths)])
    features = (features - features.mean(0)) / np.maximum(features.std(0), 1e-3)
    features = np.column_stack([np.ones(len(features)), features])
    weights = np.zeros(features.shape[1])
    for _ in range(25):  # Newton's method for logistic regression with a unit ridge
        chance = expit(features @ weights)
        curvature = (features.T * (chance * (1 - chance))) @ features + np.eye(len(weights))
        weights += np.linalg.solve(curvature, features.T @ (in_b - chance) - weights)

    # Ties must not fall in corpus order, which would keep A and B apart.
    tie_break = np.random.default_rng(0).random(len(in_b))
    order, leading = np.lexsort([tie_break, features @ weights]), shares.argmax(1)
    strata = np.full(len(in_b), -1)
    for topic in np.unique(leading):
        rows = order[leading[order] == topic]
        num_groups = max(len(rows) // _STRATUM, 1)
        strata[rows] = strata.max() + 1 + np.arange(len(rows)) * num_groups // len(rows)
    return strata


def shuffle(in_b: np.ndarray, strata: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Permute the labels within each stratum."""
    result = np.empty_like(in_b)
    result[np.argsort(strata, kind="stable")] = in_b[np.lexsort([rng.random(len(in_b)), strata])]
    return result


def _fit_pooled(
    a: Any, b: Topics, match: Alignment, documents: Corpus, seed: int
) -> tuple[Any, np.ndarray]:
    """A's model on all documents, with room for B's new topics; and each pair's topic in it."""
    tries = []
    for start in range(seed, seed + _STARTS):
        if match.unmatched_b:
            size = a.num_topics + len(match.unmatched_b)
            pooled = a.model._replace(num_topics=size, seed=start).fit(documents, progress=False)
        else:
            pooled = a._refit(documents, seed=start)
        tries.append((pooled, locate(a, b, match, pooled)))
        if (tries[-1][1] >= 0).all():
            break
    return max(tries, key=lambda found: (found[1] >= 0).sum())


def locate(a: Topics, b: Topics, match: Alignment, pooled: Topics) -> np.ndarray:
    """The pooled topic that stands for each pair, or -1.

    If a pair's two topics stayed apart, their difference would pass for prevalence. If the pair
    was fused with another topic, a change in prevalence would pass for drift.
    """
    alike = THRESHOLDS["cosine"]
    topics = np.vstack([on_vocabulary(fit, pooled.vocabulary) for fit in (a, b)])
    between = np.abs(cosine(topics, pooled.topic_word))
    home = np.where(between.max(1) > alike, between.argmax(1), -1)
    i, j = match.aligned["topic_a"].to_numpy(), a.num_topics + match.aligned["topic_b"].to_numpy()
    to_pair = np.maximum(*(np.abs(cosine(topics[side], topics)) for side in (i, j)))
    alive = ~np.concatenate([a._dead(), b._dead()])
    # An unmatched topic that resembles the pair is a part of it; another pair must be a near copy.
    distinct = to_pair <= np.where(np.isin(np.arange(len(topics)), [i, j]), DUPLICATE_ABOVE, alike)
    fused = ((home == home[i, None]) & distinct & alive).any(1)
    return np.where((home[i] == home[j]) & ~fused, home[i], -1)


def _refit(pooled: Any, documents: Corpus) -> np.ndarray:
    """The topics of one side in the pooled fit's order, which a model need not keep."""
    topic_word = pooled._refit(documents, init=pooled.topic_word).topic_word
    between = np.abs(cosine(pooled.topic_word, topic_word))
    became = between.argmax(1)
    rows, columns = assign(between, 0.0)
    became[rows] = columns
    return topic_word[became]


def _warn_if_weak(
    match: Alignment, tested: np.ndarray, shares: np.ndarray, strata: np.ndarray, in_b: np.ndarray
) -> None:
    numbers = match.aligned["topic_a"]
    if len(lost := numbers[tested < 0]):
        warn(
            f"Topics {some(lost, 10)} of A are not tested, and their drifted is None: a fit of "
            "both corpora has no single topic for them and their partners. Either they differ "
            "too much to be one topic, or they are unstable at this number of topics."
        )
    mixed = np.isin(strata, np.intersect1d(strata[in_b], strata[~in_b]))
    movable = np.minimum((mixed & in_b) @ shares, (mixed & ~in_b) @ shares)
    if len(weak := numbers[(tested >= 0) & (movable[tested] < _FEW_DOCUMENTS)]):
        warn(
            f"Topics {some(weak, 10)} of A have under {_FEW_DOCUMENTS} documents' worth of text "
            "that can be swapped between the corpora, so the test can hardly detect their drift."
        )

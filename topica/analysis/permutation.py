"""A permutation test of whether a topic's words differ between two corpora.

One model is fitted to the pooled documents. A split of them into two sides is scored by refitting
each side from the pooled topics and measuring how far apart each topic ends up. The real split
and the shuffled ones are scored by that same procedure, so whatever the optimiser adds, it adds
to all alike. Documents swap only with others of like topic shares and length, so a shuffled side
keeps its corpus's prevalence, and only the wording is exchanged.
"""

from typing import Any

import numpy as np
from scipy.special import expit

from topica.analysis.alignment import Alignment, assign
from topica.analysis.inputs import provenance
from topica.analysis.pooling import pool
from topica.analysis.similarity import on_vocabulary
from topica.corpus import Corpus
from topica.corpus.messages import some, warn
from topica.fitted.ranking import cosine
from topica.fitted.topics import Topics, check_count

_STRATUM = 8  # documents that may swap with each other
_FEW_DOCUMENTS = 5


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
    """The p-value of each aligned pair, and that adjusted by the maximum statistic."""
    num_pairs = len(match.aligned)
    if not num_pairs:
        return np.empty(0), np.empty(0)
    documents = pool(*corpora)
    in_b = np.arange(len(documents)) >= len(corpora[0])
    start, rows = _pooled_start(a, b, match, documents)
    pooled = _fit_pooled(a, documents, start)
    tested = _follow(start, pooled.topic_word)[rows]

    lengths, shares = documents.counts.sum(1), np.abs(pooled.doc_topic)
    tokens = (shares * lengths[:, None])[:, tested]
    strata = stratify(shares, lengths, in_b)
    _warn_if_unmixed(match, shares[:, tested], strata, in_b)

    def score(side: np.ndarray) -> np.ndarray:
        first, second = (_refit(pooled, documents.subset(part))[tested] for part in (~side, side))
        distance = 1 - np.abs(np.diag(cosine(first, second)))
        # Sampling noise goes as 1/n1 + 1/n2, which the strata hold only roughly constant.
        return distance / (1 / (~side @ tokens + 1) + 1 / (side @ tokens + 1))

    rng = np.random.default_rng(seed)
    splits = [in_b, *(shuffle(in_b, strata, rng) for _ in range(num_permutations))]
    return p_values(np.array([score(side) for side in splits]))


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


def _pooled_start(
    a: Topics, b: Topics, match: Alignment, documents: Corpus
) -> tuple[np.ndarray, np.ndarray]:
    """A's topics, averaged with their partners, then B's new ones; and the rows of the pairs."""
    first, second = (on_vocabulary(fit, documents.vocabulary) for fit in (a, b))
    i, j = match.aligned["topic_a"].to_numpy(), match.aligned["topic_b"].to_numpy()
    facing = np.where((first[i] * second[j]).sum(1, keepdims=True) < 0, -1, 1)
    first[i] = (first[i] + facing * second[j]) / 2
    start = np.vstack([first, second[match.unmatched_b]])
    if not a._signed:
        start += 1e-3 / documents.num_words  # a word that starts at zero could never be taken up
        start /= start.sum(1, keepdims=True)
    return start, i


def _fit_pooled(a: Any, documents: Corpus, start: np.ndarray) -> Any:
    if len(start) == a.num_topics:
        return a._refit(documents, init=start)
    return a.model._replace(num_topics=len(start)).fit(documents, init=start, progress=False)


def _refit(pooled: Any, documents: Corpus) -> np.ndarray:
    """The topics of one side, in the pooled fit's order."""
    topic_word = pooled._refit(documents, init=pooled.topic_word).topic_word
    return topic_word[_follow(pooled.topic_word, topic_word)]


def _follow(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """The row of ``after`` that each row of ``before`` became; a model may reorder its topics."""
    between = np.abs(cosine(before, after))
    became = between.argmax(1)
    rows, columns = assign(between, 0.0)
    became[rows] = columns
    return became


def _warn_if_unmixed(
    match: Alignment, shares: np.ndarray, strata: np.ndarray, in_b: np.ndarray
) -> None:
    mixed = np.isin(strata, np.intersect1d(strata[in_b], strata[~in_b]))
    movable = np.minimum((mixed & in_b) @ shares, (mixed & ~in_b) @ shares)
    if len(weak := match.aligned["topic_a"][movable < _FEW_DOCUMENTS]):
        warn(
            f"Topics {some(weak, 10)} of A have under {_FEW_DOCUMENTS} documents' worth of text "
            "that can be swapped between the corpora, so the test can hardly detect their drift."
        )

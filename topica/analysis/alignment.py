"""Matching the topics of two fits."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from topica.analysis.similarity import check_overlap, resolve, similarity
from topica.fitted.topics import Topics, as_topics

_NEAR = 0.8  # a near miss reaches this fraction of the threshold
_TIE = 0.05  # similarities this close are not told apart when naming splits and merges


class Alignment:
    """Which topic of A is which topic of B.

    Attributes
    ----------
    aligned : DataFrame
        ``topic_a``, ``topic_b`` and ``similarity`` of each one-to-one pair above the threshold.
    unmatched_a, unmatched_b : list of int
        Topics in no pair: those that vanished, and those that appeared.
    splits, merges : dict
        ``{topic in A: [topics in B]}`` and ``{topic in B: [topics in A]}``. They overlay the
        pairs: the extra part of a split is also in ``unmatched_b``.
    near_misses : DataFrame
        Like ``aligned``, for unmatched topics that reach 80% of the threshold with each other.
    similarity : ndarray (Ka, Kb)
    metric : str
    threshold : float
    """

    def __init__(
        self,
        between: np.ndarray,
        within: tuple[np.ndarray, np.ndarray],
        metric: str,
        threshold: float,
    ) -> None:
        self.similarity, self.metric, self.threshold = between, metric, threshold
        rows, columns = assign(between, threshold)
        pairs = pd.DataFrame(
            {"topic_a": rows, "topic_b": columns, "similarity": between[rows, columns]}
        )
        kept = pairs["similarity"].to_numpy() > threshold
        near = ~kept & (pairs["similarity"] >= _NEAR * threshold)
        self.aligned = pairs[kept].reset_index(drop=True)
        self.near_misses = pairs[near].reset_index(drop=True)
        rows, columns = rows[kept], columns[kept]
        self.unmatched_a = np.setdiff1d(np.arange(between.shape[0]), rows).tolist()
        self.unmatched_b = np.setdiff1d(np.arange(between.shape[1]), columns).tolist()
        self.splits = _one_to_many(between, within[1], rows, columns, threshold)
        self.merges = _one_to_many(between.T, within[0], columns, rows, threshold)

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self._counts()}>"

    def _counts(self) -> str:
        return (
            f"{len(self.aligned)} matched, {len(self.unmatched_a)} vanished, "
            f"{len(self.unmatched_b)} appeared, {len(self.splits)} split, {len(self.merges)} merged"
        )


def align_topics(
    a: Any, b: Any, *, threshold: float | None = None, metric: str = "cosine"
) -> Alignment:
    """Match the topics of two fits one to one, leaving out those with no counterpart.

    Parameters
    ----------
    a, b : fit, Topics or (topic_word, vocabulary)
        Models, numbers of topics and vocabularies may differ.
    threshold : float, optional
        A pair must be more similar than this: by default 0.5, 0.6 or 0.2, by metric.
    metric : {"cosine", "jensen-shannon", "jaccard"}
        The cosine; one minus the Jensen-Shannon divergence in bits; or the overlap of the top 25.

    Returns
    -------
    Alignment
    """
    metric, threshold = resolve(metric, threshold)
    return Alignment(*similarities(as_topics(a, "a"), as_topics(b, "b"), metric), metric, threshold)


@dataclass(frozen=True, eq=False)
class Coverage:
    """How a fit's topics cover a set of reference topics.

    Attributes
    ----------
    coverage : float
        The share of reference topics that have a topic of their own in the fit.
    redundancy : float
        The share of the fit's topics that only repeat, or split, one that is already covered.
    table : DataFrame
        By reference topic: ``name``, ``covered``, its ``topic`` in the fit, their ``similarity``
        (if not covered, the best that any topic reaches) and the list of ``repeats``.
    """

    coverage: float
    redundancy: float
    table: pd.DataFrame


def coverage(
    fit: Any, reference: Any, *, threshold: float | None = None, metric: str = "cosine"
) -> Coverage:
    """Check a fit against topics known beforehand (after Chuang et al. 2013).

    The arguments are those of `align_topics`.
    """
    known = as_topics(reference, "reference")
    match = align_topics(known, as_topics(fit), threshold=threshold, metric=metric)
    pairs = match.aligned.set_index("topic_a").reindex(range(known.num_topics))
    nearest, best = match.similarity.argmax(0), match.similarity.max(0)
    repeats = [j for j in match.unmatched_b if best[j] > match.threshold]
    table = pd.DataFrame(
        {
            "name": known.topic_names,
            "covered": pairs["topic_b"].notna(),
            "topic": pairs["topic_b"].astype("Int64"),
            "similarity": pairs["similarity"].fillna(pd.Series(match.similarity.max(1))),
            "repeats": [[j for j in repeats if nearest[j] == k] for k in pairs.index],
        }
    ).rename_axis("reference")
    return Coverage(float(table["covered"].mean()), len(repeats) / len(best), table)


def similarities(
    a: Topics, b: Topics, metric: str
) -> tuple[np.ndarray, tuple[np.ndarray, np.ndarray]]:
    """Similarities between two fits, and within each."""
    check_overlap(a, b, metric)
    return similarity(a, b, metric), (similarity(a, a, metric), similarity(b, b, metric))


def assign(between: np.ndarray, threshold: float) -> tuple[np.ndarray, np.ndarray]:
    """Hungarian matching of min(Ka, Kb) pairs, as rows and columns.

    It maximises the total margin over the threshold, so a good pair is never given up for two
    that would be discarded. Topics left over are paired by their similarity.
    """
    from scipy.optimize import linear_sum_assignment

    gain = np.maximum(between - threshold, 0) + 1e-9 * between
    return linear_sum_assignment(gain, maximize=True)


def _one_to_many(
    between: np.ndarray, within: np.ndarray, rows: np.ndarray, columns: np.ndarray, threshold: float
) -> dict[int, list[int]]:
    """Rows of ``between`` that went to several columns; ``within`` is among those columns."""
    # A column comes from its partner, unless it has none or another row is clearly closer.
    claims = between.copy()
    claims[rows, columns] += 2 * _TIE
    source = claims.argmax(0)
    found = {}
    for row, to_row in enumerate(between):
        parts = np.flatnonzero(source == row)
        if len(parts) < 2 or to_row[parts].max() <= threshold:
            continue
        best = parts[to_row[parts].argmax()]
        # A mere neighbour is as like the row as it is like the best match. A true part is at
        # least half-way from there to the best match's own similarity.
        room = np.maximum((to_row[best] - within[best, parts]) / 2, _TIE)
        close = parts[to_row[best] - to_row[parts] <= room]
        if len(close) > 1:
            found[row] = close.tolist()
    return found

"""Choosing which words to keep."""

from dataclasses import dataclass
from numbers import Integral, Real
from typing import NamedTuple

import numpy as np
from scipy import sparse

from topica.corpus.messages import some, warn

_COMMON_ABOVE = 0.8
_PROSE_WORDS = 1000  # with fewer distinct words, one that is everywhere may well be a topic's own


class WordStats(NamedTuple):
    """How the documents that have any word use each of the V words."""

    num_docs: int
    docs: np.ndarray
    totals: np.ndarray

    @classmethod
    def of(cls, counts: sparse.csr_array) -> "WordStats":
        sums = (np.bincount(counts.indices, x, counts.shape[1]) for x in (None, counts.data))
        return cls(int(np.count_nonzero(np.diff(counts.indptr))), *sums)


@dataclass(frozen=True)
class Pruning:
    """Limits on words: an int is a number of documents, a float a share of them."""

    min_df: float | None = None
    max_df: float | None = None
    max_features: int | None = None

    def __post_init__(self) -> None:
        for name, value in ("min_df", self.min_df), ("max_df", self.max_df):
            top = np.inf if isinstance(value, Integral) else 1
            if value is not None and not (_is_number(value, Real) and 0 <= value <= top):
                raise ValueError(
                    f"{name} must be a number of documents (an int, like 5) or a share of them "
                    f"(a float from 0 to 1, like 0.05); got {value!r}."
                )
        size = self.max_features
        if size is not None and not (_is_number(size, Integral) and size >= 1):
            raise ValueError(f"max_features must be a positive int or None; got {size!r}.")

    def keep(self, stats: WordStats) -> np.ndarray:
        """Which columns pass, as a (V,) mask. Shares are of the documents that have any word."""
        num_docs, docs, totals = stats
        keep = np.ones(len(docs), bool)
        if self == Pruning() or not num_docs:
            return keep
        for limit, passes in (self.min_df, np.greater_equal), (self.max_df, np.less_equal):
            if limit is not None:
                keep &= passes(docs if isinstance(limit, Integral) else docs / num_docs, limit)

        if self.max_features is not None:
            by_frequency = np.argsort(-totals, kind="stable")
            keep[by_frequency[keep[by_frequency]][self.max_features :]] = False

        limits = ", ".join(f"{k}={v}" for k, v in vars(self).items() if v is not None)
        share = totals[keep].sum() / totals.sum()
        if share == 0:
            raise ValueError(
                f"No word is left after pruning {num_docs} documents with {limits}. Lower min_df "
                "or raise max_df; an int counts documents and a float is a share of them."
            )
        if share < 0.5:
            warn(f"Pruning with {limits} removed {1 - share:.0%} of the tokens.")
        return keep


def common_word_limit(stats: WordStats, words: list[str]) -> float | None:
    """The default `max_df`. Long documents share words that would head every topic."""
    if len(words) < _PROSE_WORDS:
        return None
    common = np.flatnonzero(stats.docs / stats.num_docs > _COMMON_ABOVE)
    if not len(common):
        return None
    totals = stats.totals[common]
    named = some((words[j] for j in common[np.argsort(-totals, kind="stable")]), 8)
    warn(
        f"Removed {len(common)} words that over {_COMMON_ABOVE:.0%} of the documents use "
        f"({named}). To keep them, pass max_df=1.0."
    )
    return _COMMON_ABOVE


def _is_number(value: object, kind: type) -> bool:
    return isinstance(value, kind) and not isinstance(value, bool)

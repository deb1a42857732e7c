"""Choosing which words to keep."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import NamedTuple

import numpy as np
from scipy import sparse

from topica.corpus.messages import some, warn

RARE, COMMON, LIMITED = "rare words", "common words", "words outside your limits"
ALL_PRUNED = "all its words were pruned"

_FULL_FROM = 100  # documents, from which the defaults are min_df=2 and max_df=0.8
_COMMON_ABOVE = 0.8
_COMMON_DOCS = 20, _FULL_FROM  # among fewer, a word in nearly all of them is often the subject
_COMMON_WORDS = 1000, 2000  # with fewer distinct words, it may well be a topic's own


class WordStats(NamedTuple):
    """How the documents that have any word use each of the V words."""

    num_docs: int
    docs: np.ndarray
    totals: np.ndarray

    @classmethod
    def of(cls, counts: sparse.csr_array) -> "WordStats":
        docs, totals = np.zeros(counts.shape[1], np.int64), np.zeros(counts.shape[1])
        step = max(2**18, counts.shape[1])  # bincount copies its input to 64 bits
        for start in range(0, counts.nnz, step):
            columns, values = (x[start : start + step] for x in (counts.indices, counts.data))
            docs += np.bincount(columns, minlength=len(docs))
            totals += np.bincount(columns, values, len(docs))
        return cls(int(np.count_nonzero(np.diff(counts.indptr))), docs, totals)


class Selection(NamedTuple):
    """Which of the V words stay, which the user's limits alone would let stay, and what goes."""

    keep: np.ndarray
    allowed: np.ndarray
    removed: dict[str, int]  # tokens, by cause


@dataclass(frozen=True)
class Pruning:
    """Limits on words: an int is a number of documents, a float a share of them.

    `rare` and `common` apply the defaults for raw texts, each unless a limit replaces it.
    """

    min_df: float | None = None
    max_df: float | None = None
    max_features: int | None = None
    rare: bool = False
    common: bool = False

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

    def with_defaults(self, rare: bool = True, common: bool = True) -> "Pruning":
        unset = self.min_df is None
        return replace(self, rare=rare and unset, common=common and unset and self.max_df is None)

    def select(
        self, stats: WordStats, words: list[str], counts: Callable[[], sparse.csr_array]
    ) -> Selection:
        """Shares are of the documents that have any word. Only a small corpus's counts are read."""
        num_docs, docs, totals = stats
        allowed = np.ones(len(docs), bool)
        if self == Pruning() or not num_docs:
            return Selection(allowed, allowed, {})
        for limit, passes in (self.min_df, np.greater_equal), (self.max_df, np.less_equal):
            if limit is not None:
                allowed &= passes(docs if isinstance(limit, Integral) else docs / num_docs, limit)
        nothing = np.zeros(len(docs), bool)
        rare = allowed & _rare(stats, counts) if self.rare else nothing
        common = _common(stats, words) if self.common else nothing
        keep = allowed & ~rare & ~common
        if self.max_features is not None:
            by_frequency = np.argsort(-totals, kind="stable")
            keep[by_frequency[keep[by_frequency]][self.max_features :]] = False
            allowed = keep

        given = {"min_df": 2} if self.rare and num_docs >= _FULL_FROM else {}
        given |= {k: v for k, v in vars(self).items() if v is not None and type(v) is not bool}
        limits = ", ".join(f"{k}={v}" for k, v in given.items()) or "the default limits"
        share = totals[keep].sum() / totals.sum()
        if share == 0:
            raise ValueError(
                f"No word is left after pruning {num_docs} documents with {limits}. Lower min_df "
                "or raise max_df; an int counts documents and a float is a share of them."
            )
        if share < 0.5:
            warn(f"Pruning with {limits} removed {1 - share:.0%} of the tokens.")
        causes = {RARE: rare, COMMON: common, LIMITED: ~keep & ~rare & ~common}
        return Selection(keep, allowed, {k: round(totals[x].sum()) for k, x in causes.items()})


def _rare(stats: WordStats, counts: Callable[[], sparse.csr_array]) -> np.ndarray:
    """The words that one document alone uses, unless they are over D percent of its tokens.

    So the documents of a growing corpus lose such words one after another, not all at one size.
    """
    rare = stats.docs <= 1
    if stats.num_docs < _FULL_FROM:
        matrix = counts()
        spared = _FULL_FROM * (matrix @ rare.astype(float)) > stats.num_docs * matrix.sum(1)
        rare[matrix[np.flatnonzero(spared)].indices] = False
    return rare


def _common(stats: WordStats, words: list[str]) -> np.ndarray:
    """Long documents share words that would head every topic. The most widespread go first."""
    ramps = (stats.num_docs, _COMMON_DOCS), (np.count_nonzero(stats.docs), _COMMON_WORDS)
    portion = np.prod([np.interp(size, ends, (0, 1)) for size, ends in ramps])
    above = np.flatnonzero(stats.docs / stats.num_docs > _COMMON_ABOVE)
    above = above[np.lexsort((-stats.totals[above], -stats.docs[above]))]
    chosen = above[np.cumsum(stats.totals[above]) <= portion * stats.totals[above].sum()]
    if len(chosen):
        named = some((words[j] for j in chosen[np.argsort(-stats.totals[chosen])]), 8)
        warn(
            f"Removed {len(chosen)} words that over {_COMMON_ABOVE:.0%} of the documents use "
            f"({named}). To keep them, pass max_df=1.0, or cut the documents into passages."
        )
    return np.isin(np.arange(len(words)), chosen)


def _is_number(value: object, kind: type) -> bool:
    return isinstance(value, kind) and not isinstance(value, bool)

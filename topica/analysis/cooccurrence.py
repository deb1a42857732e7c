"""Topic coherence: how often a topic's top words occur together."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from topica.analysis.inputs import as_corpus, by_topic, columns_of
from topica.corpus import Corpus
from topica.corpus.messages import some, warn
from topica.corpus.text.order import TokenOrder
from topica.fitted.topics import as_topics, check_count

_MEASURES = ("npmi", "umass", "c_v", "semantic")
_C_V_WINDOW = 110
_MAX_WORDS = 1000
_BLOCK = 2**18  # 64-bit words intersected at once
_EPSILON = 1e-12  # Röder et al.'s smoothing, which gensim also uses

# From n columns of a corpus to the (n, n) numbers of documents, or windows, that hold both words.
_PairCounter = Callable[[np.ndarray], np.ndarray]


def coherence(
    fit: Any,
    corpus: Any,
    measure: str = "npmi",
    *,
    n: int = 10,
    window: int | str | None = None,
    exact_windows: bool = False,
) -> pd.Series:
    """Score each topic by how its top words co-occur in a corpus. Higher is better.

    Parameters
    ----------
    fit : fit, Topics or (topic_word, vocabulary)
    corpus : Corpus, texts or token lists
        Need not be the fitted corpus: words are matched by name. Empty documents are not counted.
    measure : {"npmi", "umass", "c_v", "semantic"}
        Mean normalised pointwise mutual information (Lau, Newman and Baldwin 2014); mean log
        conditional probability (Mimno et al. 2011); C_V (Röder, Both and Hinneburg 2015); or the
        summed form of UMass that R's stm calls semantic coherence.
    n : int
        Words a topic.
    window : int or "document", optional
        Count in sliding windows of this many kept tokens, which needs token order, or in whole
        documents. The default is whole documents, but 110 tokens for ``"c_v"``; on a corpus
        without token order ``"c_v"`` uses whole documents too, and warns if any is longer.
    exact_windows : bool
        gensim forgets a word when one of its tokens leaves the window, even if another is still
        inside. By default windows are counted that way, so scores can be set beside gensim's.
        True counts a word in every window that holds it.

    Returns
    -------
    Series (K,)
        Indexed by topic number. ``attrs`` records ``measure``, ``n``, ``window``,
        ``exact_windows`` and ``coverage``: the share of each topic's top words that the corpus
        has. Absent words are left out with a warning; a topic left with fewer than two is NaN.
    """
    topics = as_topics(fit)
    if measure not in _MEASURES:
        raise ValueError(
            f"measure={measure!r} is unknown; use one of {', '.join(_MEASURES)}. gensim's u_mass "
            "is 'umass', and its c_npmi is 'npmi' with window=10."
        )
    if check_count(n, "n", 2) > _MAX_WORDS:
        raise ValueError(f"n={n} is past the limit of {_MAX_WORDS} words a topic; 10 is usual.")
    reference = as_corpus(corpus, topics, "corpus")
    top = topics.top_words(n)
    words = [word for row in top for word in row]
    columns = columns_of(words, reference.vocabulary)
    wanted = np.unique(columns[columns >= 0])
    holders = reference.counts[:, wanted].tocsc()
    present = np.isin(columns, wanted[np.diff(holders.indptr) > 0]).reshape(len(top), -1)
    columns = columns.reshape(present.shape)
    _report_absent(words, present)

    size = _window_size(window, measure, reference)
    if size is None or reference._order is None:
        count_pairs = _in_documents(holders, wanted)
        total = int(np.count_nonzero(np.diff(reference.counts.indptr)))
    else:
        count_pairs, total = _in_windows(reference._order, columns[present], size, exact_windows)

    # stm orders each pair by where its words first appear in the list of all topics' top words.
    first_seen = pd.factorize(columns.ravel())[0].reshape(columns.shape)
    values = np.full(len(top), np.nan)
    for k in np.flatnonzero(present.sum(1) >= 2):
        chosen = columns[k, present[k]]
        if measure == "semantic":
            chosen = chosen[np.argsort(first_seen[k, present[k]])]
        values[k] = _score(measure, count_pairs(chosen), total)
    return by_topic(
        values,
        measure,
        measure=measure,
        n=columns.shape[1],
        window=size or "document",
        exact_windows=exact_windows,
        coverage=present.mean(1).tolist(),
    )


def _report_absent(words: list[str], present: np.ndarray) -> None:
    if not present.any():
        raise ValueError(
            f"The corpus has none of the topics' top words ({some(words)}). Check that language, "
            "letter case and stemming match the fit."
        )
    if not present.all():
        absent = dict.fromkeys(words[i] for i in np.flatnonzero(~present))
        unscored = np.flatnonzero(present.sum(1) < 2).tolist()
        warn(
            f"{len(absent)} top words are not in the corpus and are left out of coherence "
            f"({some(absent)}); attrs['coverage'] has each topic's share."
            + (f" Topics {some(unscored)} have no pair left and are NaN." if unscored else "")
        )


def _window_size(window: Any, measure: str, corpus: Corpus) -> int | None:
    """The length of a window, or None for whole documents."""
    if window == "document" or (window is None and measure != "c_v"):
        return None
    size = _C_V_WINDOW if window is None else check_count(window, "window (or 'document')", 2)
    if corpus._order is not None or corpus.counts.sum(1).max() <= size:
        return size
    if window is not None:
        raise ValueError(
            f"window={size} needs token order, which a corpus made from a matrix lacks. Build the "
            "corpus from texts or tokens, or use window='document'."
        )
    warn(
        f"This corpus has no token order, so c_v counts whole documents, not windows of {size} "
        "tokens, and is not comparable with published c_v. Pass window='document' to accept that."
    )
    return None


def _score(measure: str, pairs: np.ndarray, total: float) -> float:
    rank = np.arange(len(pairs))
    later, earlier = np.nonzero(rank[:, None] > rank)
    if measure == "semantic":
        return np.log((pairs[later, earlier] + 0.01) / (pairs[earlier, earlier] + 0.01)).sum()
    joint, single = pairs / total + _EPSILON, np.diag(pairs) / total
    if measure == "umass":
        return np.log(joint[later, earlier] / single[earlier]).mean()
    # A pair that is in every document is 0/0; it always co-occurs, which is NPMI's 1.
    npmi = np.where(pairs == total, 1.0, np.log(joint / np.outer(single, single)) / -np.log(joint))
    if measure == "npmi":
        return npmi[later, earlier].mean()
    whole = npmi.sum(0)
    return np.mean(npmi @ whole / np.linalg.norm(npmi, axis=1)) / (np.linalg.norm(whole) or 1.0)


def _in_documents(holders: sparse.csc_array, wanted: np.ndarray) -> _PairCounter:
    """Count by intersecting bit sets, with a bit for each document.

    ``holders`` has the corpus's columns numbered in ``wanted``, which is sorted.
    """
    width = holders.shape[0] // 64 + 1
    bits = np.empty((len(wanted), width), np.uint64)
    documents, spans = holders.indices.astype(np.intp), pairwise(holders.indptr.tolist())
    for row, (start, end) in zip(bits.view(np.uint8), spans, strict=True):
        holds = np.zeros(64 * width, bool)
        holds[documents[start:end]] = True
        row[:] = np.packbits(holds)

    def count_pairs(columns: np.ndarray) -> np.ndarray:
        sets = bits[np.searchsorted(wanted, columns)]
        step = max(1, _BLOCK // sets.size)
        shared = (sets[i : i + step, None] & sets for i in range(0, len(sets), step))
        return np.concatenate([np.bitwise_count(part).sum(2, np.float64) for part in shared])

    return count_pairs


def _in_windows(
    order: TokenOrder, wanted: np.ndarray, size: int, exact: bool
) -> tuple[_PairCounter, int]:
    """Count without visiting windows: a word is present in a few runs of consecutive ones."""
    lengths = np.diff(order.offsets)
    windows = np.where(lengths > 0, np.maximum(lengths - size + 1, 1), 0)
    first_window = np.concatenate([[0], np.cumsum(windows)])
    positions = np.flatnonzero(np.isin(order.ids, wanted))
    positions = positions[np.argsort(order.ids[positions], kind="stable")]
    words = order.ids[positions]

    def runs(word: int) -> tuple[np.ndarray, np.ndarray]:
        """Disjoint half-open ranges of window numbers."""
        at = positions[np.searchsorted(words, word) : np.searchsorted(words, word, "right")]
        doc = np.searchsorted(order.offsets, at, "right") - 1
        enters = np.maximum(at - size + 1, order.offsets[doc])
        leaves = (at if exact else at[np.searchsorted(at, enters)]) + 1
        shift = first_window[doc] - order.offsets[doc]
        ends = np.minimum(leaves + shift, first_window[doc + 1])
        return np.maximum(enters + shift, np.concatenate([[0], ends[:-1]])), ends

    def count_pairs(columns: np.ndarray) -> np.ndarray:
        spans = [runs(word) for word in columns.astype(words.dtype)]
        starts, ends = (np.concatenate(part) for part in zip(*spans, strict=True))
        owners = np.repeat(np.arange(len(spans)), [len(span[0]) for span in spans])
        firsts = np.searchsorted(owners, np.arange(len(spans)))
        pairs = np.empty((len(spans), len(spans)))
        for i, (own_starts, own_ends) in enumerate(spans):
            # How many windows before a given one hold word i: piecewise linear between its runs.
            after = np.cumsum(own_ends - own_starts)
            knots = np.column_stack([own_starts, own_ends]).ravel()
            held = np.column_stack([after - (own_ends - own_starts), after]).ravel()
            shared = np.interp(ends, knots, held) - np.interp(starts, knots, held)
            pairs[i] = np.add.reduceat(shared, firsts)
        return pairs

    return count_pairs, int(first_window[-1])

"""From a program's sites to `topic_word` and `doc_topic`."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from topica.corpus.storage import mapped
from topica.inference.tracing.program import Site

Adapter = Callable[[Mapping[str, np.ndarray]], tuple[Any, Any]]
DEFAULT_SITES = ("topic_word", "doc_topic")
ROWS_AT_ONCE = 2**14  # of shares in a file: about 13 MB at 100 topics


def check_default(sites: Mapping[str, Site], num_words: int) -> None:
    """Refuse, before fitting, a program whose sites the default adapter cannot read."""
    for name in DEFAULT_SITES:
        if name not in sites:
            raise ValueError(
                f"the program has no site {name!r}, only {list(sites)}; give a sample site that "
                f"name, add numpyro.deterministic({name!r}, ...), or pass adapter="
            )
        if sites[name].kind == "observed":
            raise ValueError(
                f"site {name!r} is observed or conditioned on, so the fit has no value for it; "
                f"give it another name, and add numpyro.deterministic({name!r}, ...)"
            )
    topics, shares = sites["topic_word"], sites["doc_topic"]
    if topics.local or len(topics.shape) != 2 or topics.shape[1] != num_words:
        raise ValueError(
            f"site 'topic_word' must have shape (topics, {num_words}), outside docs.plate(); it "
            f"has {topics.shape}. For topics that vary by group, name their average so"
        )
    if not shares.local or shares.shape != topics.shape[:1]:
        raise ValueError(
            f"site 'doc_topic' must hold {topics.shape[0]} values for each document, inside "
            f"docs.plate(); it has shape {shares.shape}{' per document' * shares.local}"
        )


def adapt(
    adapter: Adapter | None, sites: Mapping[str, np.ndarray], signed: bool
) -> tuple[np.ndarray, np.ndarray]:
    """(K, V) and (D, K) in float64. Unless signed, rows sum to 1.

    A topic's total weight moves into the documents' shares, so that a share is one of tokens.
    """
    pair = adapter(sites) if adapter else tuple(sites[name] for name in DEFAULT_SITES)
    if not isinstance(pair, tuple) or len(pair) != 2:
        raise TypeError("an adapter must return the pair (topic_word, doc_topic)")
    topics, shares = (np.array(x, float) for x in pair)  # copies, which are then scaled in place
    if topics.ndim != 2 or shares.ndim != 2 or shares.shape[1] != len(topics):
        raise ValueError(
            "an adapter must return shapes (topics, words) and (documents, topics), not "
            f"{topics.shape} and {shares.shape}"
        )
    if signed:
        return topics, shares
    if (topics < 0).any() or (shares < 0).any():
        raise ValueError(
            "topic_word and doc_topic must not be negative; if they are logits, name their "
            "softmax so with numpyro.deterministic"
        )
    shares *= topics.sum(1)
    return _normalised(topics), _normalised(shares)


def adapt_all(
    adapter: Adapter | None, sites: Mapping[str, np.ndarray], signed: bool
) -> tuple[np.ndarray, np.ndarray]:
    """As `adapt`. Shares that lie in a file go to another, a part at a time."""
    if adapter or not isinstance(stored := sites["doc_topic"], np.memmap):
        return adapt(adapter, sites, signed)
    topics, shares = (
        adapt(None, {**sites, "doc_topic": stored[:1]}, signed)[0],
        mapped.scratch(stored.shape, float),
    )
    totals = sites["topic_word"].sum(1, float, keepdims=True)
    for start in range(0, len(stored), ROWS_AT_ONCE):
        part = {"topic_word": totals, "doc_topic": stored[start : start + ROWS_AT_ONCE]}
        shares[start : start + ROWS_AT_ONCE] = adapt(None, part, signed)[1]
        mapped.release(stored, shares)
    return topics, shares


def _normalised(weights: np.ndarray) -> np.ndarray:
    total = weights.sum(1, keepdims=True)
    weights /= np.where(total == 0, 1, total)
    weights[total[:, 0] == 0] = 1 / weights.shape[1]
    return weights

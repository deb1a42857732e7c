"""Consensus topics from several fits."""

from typing import Any

import numpy as np
import pandas as pd

from topica.analysis.alignment import assign
from topica.analysis.inputs import as_fit_list, check_share, same_documents
from topica.analysis.similarity import all_words, check_overlap, on_vocabulary, resolve
from topica.corpus.messages import warn
from topica.fitted.display import given_names
from topica.fitted.ranking import cosine
from topica.fitted.topics import Topics

_MAX_SWEEPS = 20


class Ensemble(Topics):
    """Topics averaged over several fits, most stable first. It is read like any fit.

    Attributes
    ----------
    stability : ndarray (K,)
        The mean cosine between two fits' versions of a topic, over all pairs of fits, counting 0
        where either lacks it. It is 1 only if every fit has the same topic.
    support : ndarray (K,)
        The share of fits that have the topic.
    members : DataFrame
        Each input topic: its ``fit`` (a position), ``topic`` and ``prevalence``, and the
        ``consensus`` topic that it joined, which is missing if it was left out.
    """

    stability: np.ndarray
    support: np.ndarray
    members: pd.DataFrame
    _recipe: Any
    _is_sampled = False
    _unshrunk_shares: np.ndarray | None = None

    def topic_table(self, topics: Any = None, **options: Any) -> pd.DataFrame:
        """`Topics.topic_table`, with ``stability`` and ``support``."""
        table = super().topic_table(topics, **options)
        rows = table.index.to_numpy(dtype=int)
        return table.assign(stability=self.stability[rows], support=self.support[rows])


def ensemble(fits: Any, *, threshold: float | None = None, min_support: float = 0.5) -> Ensemble:
    """Group the topics of several fits, at most one from each fit, and average each group.

    Parameters
    ----------
    fits : list of fits, Topics or (topic_word, vocabulary) pairs
        Models, numbers of topics and vocabularies may differ.
    threshold : float, optional
        The mean cosine with a group that a topic must exceed to join it; 0.5 by default.
    min_support : float
        Keep the groups found in more than this share of the fits, or in all of them.

    Returns
    -------
    Ensemble
        It has ``doc_topic`` if the fits are of the same documents: the mean over fits, rescaled
        to sum to 1 over the topics kept.
    """
    found = as_fit_list(fits, "fits", 2)
    first, (_, threshold) = found[0], resolve("cosine", threshold)
    check_share(min_support, "min_support")
    if len({fit._signed for fit in found}) > 1:
        raise ValueError("Signed topics, as in LSA, cannot be averaged with probabilities.")
    for fit in found[1:]:
        check_overlap(first, fit, "cosine")
    vocabulary = all_words(found)
    topics = np.vstack([on_vocabulary(fit, vocabulary) for fit in found])
    owner = np.repeat(np.arange(len(found)), [fit.num_topics for fit in found])
    between = cosine(topics, topics)
    group = _group(np.abs(between), owner, threshold)

    member = group == np.unique(group)[:, None]  # groups x input topics
    size = member.sum(1)
    agreement = ((member @ np.abs(between)) * member).sum(1) - member @ np.diag(between)
    stability = (agreement / (len(found) * (len(found) - 1))).clip(0, 1)
    order = np.argsort(-stability.round(9), kind="stable")
    order = order[(size[order] > min_support * len(found)) | (size[order] == len(found))]
    if not len(order):
        raise ValueError(
            f"No topic recurs in more than {min_support:.0%} of the fits. Lower min_support or "
            "threshold, or fit fewer topics."
        )
    member, size = member[order], size[order]
    if np.all(stability[order] > 1 - 1e-9) and member.sum() == len(topics):
        warn("The fits are identical, so stability says nothing. Give them different seeds.")

    # A signed topic and its negative are one topic: turn each to face its group's first.
    weights = member * np.where(between[member.argmax(1)] < 0, -1.0, 1.0)
    documents: dict[str, Any] = {}
    shares = [fit.doc_topic for fit in found if fit.doc_topic is not None]
    if len(shares) == len(found) and all(_same_rows(first, fit) for fit in found[1:]):
        total = sum(part @ weights[:, owner == i].T for i, part in enumerate(shares))
        documents = {
            # A document wholly in topics left out gets even shares rather than 0/0.
            "doc_topic": total / size if first._signed else total + 1e-300,
            "doc_ids": first.doc_ids,
            "lengths": first._lengths,
            "metadata": first._metadata,
            "word_counts": first._word_counts if vocabulary == first.vocabulary else None,
        }
    result = Ensemble(
        weights @ topics / size[:, None], vocabulary, signed=first._signed, **documents
    )
    result.stability, result.support = stability[order], size / len(found)
    result.members = pd.DataFrame(
        {
            "fit": owner,
            "topic": np.concatenate([np.arange(fit.num_topics) for fit in found]),
            "prevalence": np.concatenate([fit._prevalence() for fit in found]),
            "consensus": pd.Series(member.argmax(0), dtype="Int64").where(member.any(0)),
        }
    )
    result.topic_names = _names([name for fit in found for name in given_names(fit)], member)
    if documents:
        result._prior_columns = frozenset.intersection(*(fit._prior_columns for fit in found))
        kept: list[Any] = [getattr(fit, "_unshrunk_shares", None) for fit in found]
        if result._word_counts is not None and all(part is not None for part in kept):
            # One divisor for all the documents, since a document's own would not be linear.
            unshrunk = sum(part @ weights[:, owner == i].T for i, part in enumerate(kept))
            result._unshrunk_shares = unshrunk / np.mean(np.sum(total, axis=1))
            result._is_sampled = all(getattr(fit, "_is_sampled", False) for fit in found)
    # Held-out texts must be split into words as the fits' own were.
    result._recipe = getattr(first, "_recipe", None)
    return result


def _names(given: list[str], member: np.ndarray) -> list[str]:
    """Each group takes the first name that was given to a member, unless another group has it."""
    names = [f"topic_{k}" for k in range(len(member))]
    for k, row in enumerate(member):
        own = (given[i] for i in np.flatnonzero(row))
        names[k] = next((name for name in own if name and name not in names), names[k])
    return names


def _same_rows(a: Topics, b: Topics) -> bool:
    return same_documents(a, b) is not False and a.doc_ids.equals(b.doc_ids)


def _group(between: np.ndarray, owner: np.ndarray, threshold: float) -> np.ndarray:
    """Label topics so that no fit has two in a group, rematching one fit at a time to the rest."""
    group = np.full(len(owner), -1)
    for _ in range(_MAX_SWEEPS):
        before = group[:, None] == group
        for fit in np.unique(owner):
            own = np.flatnonzero(owner == fit)
            group[own] = -1
            labels = np.unique(group[group >= 0])
            member = group == labels[:, None]
            to_groups = between[own] @ member.T / member.sum(1)
            rows, columns = assign(to_groups, threshold)
            joins = to_groups[rows, columns] > threshold
            group[own] = group.max() + 1 + np.arange(len(own))
            group[own[rows[joins]]] = labels[columns[joins]]
        if np.array_equal(before, group[:, None] == group):
            break
    # Number groups by their first topic, so that ties in stability keep the first fit's order.
    return pd.factorize(group)[0]

"""Adding topics together: the arithmetic of `Topics.merge_topics`."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from topica.fitted.display import given_names

Members = list[list[int]]


def partition(fit: Any, groups: Any) -> tuple[Members, list[str]]:
    """The parts of each new topic, and its name. Topics in no group stay alone."""
    listed = pd.api.types.is_list_like
    labels = list(groups) if isinstance(groups, Mapping) else []
    lists = list(groups.values() if labels else groups) if listed(groups) else [groups]
    if not lists or not all(map(listed, lists)):
        raise TypeError(
            "groups lists the topics to merge, as in [[0, 3], [5, 7]] or {'economy': [0, 3]}; "
            f"got {groups!r:.60}."
        )
    merged = [sorted(fit._topic_numbers(group)) for group in lists]
    if not all(merged):
        raise ValueError("A group of topics to merge is empty.")
    uses = Counter(k for group in merged for k in group)
    if repeated := [k for k, count in uses.items() if count > 1]:
        raise ValueError(f"Topics {repeated} are listed more than once; each can join one group.")
    members = sorted([*merged, *([k] for k in range(fit.num_topics) if k not in uses)])
    chosen, given = dict(zip(map(tuple, merged), labels, strict=False)), given_names(fit)
    # A default name holds the topic's number, so it follows the new one.
    inherited = [
        " + ".join(filter(None, (given[k] for k in group))) or f"topic_{number}"
        for number, group in enumerate(members)
    ]
    return members, [chosen.get(tuple(g), name) for g, name in zip(members, inherited, strict=True)]


def add_shares(doc_topic: np.ndarray, members: Members) -> np.ndarray:
    """Shares (D, K) as (D, J), for J groups."""
    return np.column_stack([doc_topic[:, group].sum(1) for group in members])


def merge(
    topic_word: np.ndarray, doc_topic: np.ndarray, lengths: np.ndarray | None, members: Members
) -> tuple[np.ndarray, np.ndarray]:
    """Topics (J, V) and shares (D, J) under which each word's expected total stays the same."""
    tokens = doc_topic.sum(0) if lengths is None else lengths @ doc_topic
    tokens = np.maximum(tokens, 1e-300)  # topics that no document uses count equally
    words = [np.average(topic_word[group], axis=0, weights=tokens[group]) for group in members]
    return np.array(words), add_shares(doc_topic, members)

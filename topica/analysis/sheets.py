"""Sheets for coders, each with a key that they must not see."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from topica.fitted.documents import Documents
from topica.fitted.topics import Topics, as_topics, check_count


class Sheets(NamedTuple):
    """The `sheet` for coders, and the `key` to keep from them. Both have the column ``task``."""

    sheet: pd.DataFrame
    key: pd.DataFrame


def coding_sheet(
    fit: Any, corpus: Any, topics: Any = None, *, n: int = 20, strata: int = 5, seed: int = 0
) -> Sheets:
    """Documents from across each topic's range, for coders to rate without seeing the shares.

    Top documents show only that a topic is right where it is largest. Coders' ratings of these
    show whether the share measures the concept throughout (Grimmer and Stewart 2013).

    Parameters
    ----------
    fit
    corpus : Corpus
        The fitted corpus.
    topics : list of topic numbers or names, optional
        By default all that are not dead. Name them first: coders see the names.
    n : int
        Documents for each topic, without repeats. They are spread evenly over the strata, and a
        stratum that has too few leaves its places to the others.
    strata : int
        How many equal intervals the range from the lowest share to the highest is cut into.
    seed : int

    Returns
    -------
    sheet, key : DataFrame
        The sheet has ``task``, the topic's ``name``, ``text`` and an empty ``code``, shuffled. The
        key has ``task``, ``topic``, ``name``, ``id``, ``share``, ``stratum`` (from 0), and
        ``weight``: how many documents of its stratum the task stands for.
    """
    fit = as_topics(fit)
    shares, documents = fit._require_doc_topic("coding_sheet"), Documents(fit, corpus)
    count, strata = check_count(n, "n"), check_count(strata, "strata")
    if count < strata:
        raise ValueError(f"n={count} cannot cover {strata} strata; raise n or lower strata.")
    rng, tasks, rows = np.random.default_rng(check_count(seed, "seed", 0)), [], []
    for k in topics_in_use(fit, topics):
        own = shares[:, k]
        stratum = np.digitize(own, np.linspace(own.min(), own.max(), strata + 1)[1:-1])
        # Each stratum's first document in a random order, then each one's second, and so on.
        order = rng.permutation(len(own))
        turn = pd.Series(stratum[order]).groupby(stratum[order]).cumcount().to_numpy()
        chosen = documents.distinct(order[np.argsort(turn, kind="stable")], count)
        sizes, taken = np.bincount(stratum), np.bincount(stratum[chosen])
        for row, level in zip(chosen, stratum[chosen], strict=True):
            about = {"topic": k, "id": fit.doc_ids[row], "share": own[row], "stratum": level}
            tasks.append(about | {"weight": sizes[level] / taken[level]})
        rows += chosen.tolist()
    for task, text in zip(tasks, documents.texts(np.array(rows)), strict=True):
        task["text"] = text
    key = shuffled(fit, tasks, rng)
    return Sheets(key[["task", "name", "text"]].assign(code=""), key.drop(columns="text"))


def topics_in_use(fit: Topics, topics: Any) -> list[int]:
    """The topics asked for; by default those that are not dead."""
    if topics is None:
        return np.flatnonzero(~fit._dead()).tolist()
    if not (numbers := list(dict.fromkeys(fit._topic_numbers(topics)))):
        raise ValueError("topics is empty; leave it out to get every topic in use.")
    return numbers


def shuffled(fit: Topics, tasks: list[dict[str, Any]], rng: np.random.Generator) -> pd.DataFrame:
    """Tasks numbered from 1 in a random order, so that a number gives no topic away."""
    table, names = pd.DataFrame([tasks[i] for i in rng.permutation(len(tasks))]), fit.topic_names
    table.insert(0, "task", np.arange(1, len(table) + 1))
    table.insert(2, "name", [names[k] for k in table["topic"]])
    return table

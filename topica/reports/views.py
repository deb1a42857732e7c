"""What a model adds to its report. A view follows from a fit's results, never from its class."""

from collections.abc import Callable
from typing import Any

import numpy as np

from topica.display.cards import clipped
from topica.fitted.ranking import top_indices

NUM_WORDS, MAX_LEVELS, MAX_POSITIONS = 8, 24, 200
View = dict[str, Any]


def views(fit: Any) -> list[View]:
    """Each has a `kind`, a `title`, a `note` and its `data`, by topic where it depends on one."""
    makers: dict[str, Callable[[Any], View]] = {
        "times": _time,
        "groups": _groups,
        "pole_words": _poles,
        "positions": _positions,
        "tree": _tree,
        "trajectory": _trajectory,
    }
    # On the class first, so that a costly property is not computed twice.
    found = [
        make(fit) for name, make in makers.items() if hasattr(type(fit), name) and _has(fit, name)
    ]
    if hasattr(fit, "_record") and fit._record.corpus_recipes:
        found.append(_languages(fit))
    if not fit._has_topics:
        found.append(_ends(fit))
    return found


def spaced(total: int, most: int) -> np.ndarray:
    """At most `most` evenly spaced positions, with the first and the last."""
    return np.linspace(0, total - 1, min(total, most)).round().astype(int)


def _has(fit: Any, name: str) -> bool:
    return name != "groups" or hasattr(fit, name)


def _word_rows(title: str, note: str, labels: list[Any], tops: list[list[list[str]]]) -> View:
    """`tops` has words by label, then by topic."""
    names = [clipped(str(label).removesuffix(" 00:00:00"), 40) for label in labels]
    data = [[[clipped(w, 40) for w in words] for words in rows] for rows in zip(*tops, strict=True)]
    return {"kind": "words", "title": title, "note": note, "labels": names, "data": data}


def _leading(fit: Any, scores: np.ndarray) -> list[list[str]]:
    words = fit.vocabulary
    return [[words[j] for j in row] for row in top_indices(scores, NUM_WORDS)]


def _thinned(shown: int, total: int, unit: str) -> str:
    return f" These are {shown} of the {total:,} {unit}, evenly spaced." * (shown < total)


def _time(fit: Any) -> View:
    rows, by_time = spaced(len(fit.times), MAX_LEVELS), fit.estimates["topic_word_by_time"]
    note = "The topic's likeliest words at each time." + _thinned(len(rows), len(by_time), "times")
    return _word_rows(
        "Over time", note, list(fit.times[rows]), [_leading(fit, by_time[t]) for t in rows]
    )


def _groups(fit: Any) -> View:
    rows, by_group = spaced(len(fit.groups), MAX_LEVELS), fit.estimates["topic_word_by_group"]
    tops = [_leading(fit, by_group[g] - fit.topic_word) for g in rows]
    note = "The words that gain most probability in each group's wording of the topic."
    note += _thinned(len(rows), len(by_group), "groups")
    return _word_rows("By group", note, [fit.groups[g] for g in rows], tops)


def _poles(fit: Any) -> View:
    table, poles = fit.pole_words(NUM_WORDS), ["low", "neutral", "high"]
    note = "The topic's neutral words, and those that gain most at each end of the scale."
    return _word_rows("By position", note, poles, [list(table[pole]) for pole in poles])


def _languages(fit: Any) -> View:
    names = list(fit._record.corpus_recipes)
    tops = [fit[name].top_words(NUM_WORDS) for name in names]
    return _word_rows("By language", "The topic's likeliest words in each corpus.", names, tops)


def _ends(fit: Any) -> View:
    words = fit.words
    marks = list((words["slope"] / words["se"]).sort_values().index)
    tops = [[marks[: 2 * NUM_WORDS]], [marks[::-1][: 2 * NUM_WORDS]]]
    return _word_rows("Words", "The words that most surely mark each end.", ["low", "high"], tops)


def _positions(fit: Any) -> View:
    table = fit.positions.sort_values("estimate", ascending=False)
    shown = table.iloc[spaced(len(table), MAX_POSITIONS)]
    return {
        "kind": "positions",
        "title": "Positions",
        "note": "Estimates with 95% intervals." + _thinned(len(shown), len(table), "positions"),
        "labels": [clipped(str(author), 32) for author in shown.index],
        "data": shown[["estimate", "lower", "upper"]].round(3).to_numpy().tolist(),
    }


def _tree(fit: Any) -> View:
    data = fit.tree[["parent", "documents"]].to_numpy().tolist()
    return {"kind": "tree", "title": "Tree", "note": "Each topic and its documents.", "data": data}


def _trajectory(fit: Any) -> View:
    x = np.linspace(0, 1, 41)
    return {
        "kind": "curve",
        "title": "Along a document",
        "note": "The topic's prevalence, from a document's start (0) to its end (1).",
        "x": x.round(3).tolist(),
        "data": fit.trajectory(x).T.round(4).tolist(),
    }

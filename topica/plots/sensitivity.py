"""An effect across seeds and numbers of topics."""

from typing import Any

import numpy as np

from topica.analysis.sensitivity import Robustness
from topica.corpus.messages import some
from topica.plots import style

MOST_TOPICS = 25


def robustness(
    result: Robustness, term: str | None = None, topics: Any = None, *, ax: Any = None
) -> Any:
    """Each topic's pooled interval, over a dot for each run's estimate.

    A topic's label says in how many runs it had no match.

    Parameters
    ----------
    result : the result of `topica.robustness`
    term : str, optional
        A term of its table; by default the first.
    topics : list of topic numbers or names, optional
        By default the 25 most prevalent, ordered by their effects.
    ax : matplotlib Axes, optional
    """
    if not isinstance(result, Robustness):
        raise TypeError(f"Pass the result of topica.robustness, not {type(result).__name__}.")
    terms = list(result.table["term"].unique())
    term = terms[0] if term is None else term
    if term not in terms:
        raise ValueError(f"There is no term {term!r}; the terms are {some(terms, 30)}.")
    table = result.table[result.table["term"] == term].set_index("topic", drop=False)
    table = table.loc[style.chosen(result.fit, topics, MOST_TOPICS)]
    if topics is None:
        table = table.sort_values("estimate", ascending=False)
    names = style.topic_labels(result.fit)
    labels = [
        f"({lost} unmatched) " * bool(lost) + names[k] for k, lost in table["unmatched"].items()
    ]
    ax, rows = style.row_axes(ax, labels, 0.3), np.arange(len(table))
    ax.axvline(0, color=style.GREY, linewidth=0.6)
    handles, entries = [style.intervals(ax, table, rows - 0.2)], ["Pooled"]
    runs = result.runs[(result.runs["term"] == term) & result.runs["topic"].isin(table.index)]
    by_size = runs.groupby("num_topics")
    for series, (size, own) in enumerate(by_size, 1):
        heights = table.index.get_indexer(own["topic"]) + 0.4 * series / by_size.ngroups - 0.05
        colour = style.COLOURS[series % len(style.COLOURS)]
        marker = style.MARKERS[series % len(style.MARKERS)]
        handles += ax.plot(own["estimate"], heights, marker, color=colour, markersize=2, alpha=0.7)
        entries.append(f"{size} topics")
    label = f"Effect of {term}, with its {100 * result._level:g}% interval"
    style.finish(ax, table.reset_index(drop=True), label)
    style.legend(ax, handles, entries)
    return ax

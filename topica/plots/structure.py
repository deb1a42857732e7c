"""What particular models add: time, narrative order, positions and trees."""

from typing import Any

import numpy as np
import pandas as pd

from topica.analysis.similarity import leading_words
from topica.fitted.display import given_names
from topica.fitted.topics import check_count
from topica.plots import style

MAX_ROWS = 150


def word_evolution(fit: Any, topic: int | str, words: Any = None, *, ax: Any = None) -> Any:
    """Words' probabilities in a topic over time, in 95% bands.

    By default the words are the three that rise most, and the three that fall most.
    """
    style.require(fit, "word_evolution", "DTM")
    k = fit.topic_number(topic)
    words = fit.changing_words(k, 3).index if words is None else words
    if not (words := [words] if isinstance(words, str) else list(words)):
        raise ValueError("words is empty; leave it out to draw those that change most.")
    parts = {word: fit.word_evolution(k, word) for word in words}
    ax, x = style.axes(ax), fit.times
    if not (pd.api.types.is_numeric_dtype(x) or isinstance(x, pd.DatetimeIndex)):
        x = np.arange(len(x))
        ax.set_xticks(x, [style.text(time, 16) for time in fit.times], **style.plain())
    lines = [style.curve(ax, x, part, i) for i, part in enumerate(parts.values())]
    style.legend(ax, lines, parts)
    style.curve_axis(ax, fit.times)
    title = f"Topic {k} {given_names(fit)[k]}".rstrip()
    table = pd.concat(parts, names=["word"])
    return style.finish(ax, table, str(fit.times.name), "Probability (95% interval)", title)


def trajectory(fit: Any, topics: Any = None, *, ax: Any = None) -> Any:
    """Topics' prevalence along a document, in 95% bands; by default of the six largest."""
    style.require(fit, "trajectory_table", "NarrativeTM")
    numbers, labels = style.chosen(fit, topics, style.MAX_CURVES), style.topic_labels(fit)
    whole = fit.trajectory_table()
    parts = {k: whole.xs(k, level="topic") for k in numbers}
    ax = style.axes(ax, width=style.WIDE)
    lines = [style.curve(ax, part.index, part, i) for i, part in enumerate(parts.values())]
    style.legend(ax, lines, [labels[k] for k in parts], style.some_of(len(parts), fit.num_topics))
    style.percent(ax.yaxis)
    table = pd.concat(parts, names=["topic"])
    return style.finish(ax, table, "Position (0 is the start)", "Prevalence (95% interval)")


def positions(fit: Any, groups: Any = None, *, ax: Any = None) -> Any:
    """Ideal points with 95% intervals, in order. Beyond 150, they are drawn without names.

    ``groups`` colours them: a metadata column, or a dict or Series from author to group.
    """
    style.require(fit, "positions", "Wordfish, IdealPointTM, TBIP or STBS")
    table = fit.positions.sort_values("estimate", ascending=False)
    if groups is not None:
        table["group"] = _author_groups(fit, groups, table.index)
    if len(table) <= MAX_ROWS:
        ax = style.row_axes(ax, list(table.index), 0.16)
    else:
        ax = style.axes(ax, 6)
        ax.set(yticks=[], ylim=(1.02 * len(table), -0.02 * len(table)))
    ax.axvline(0, color=style.GREY, linewidth=0.8)
    if groups is None:
        style.intervals(ax, table, range(len(table)))
    else:
        members = table.groupby("group", observed=True).indices
        points = [style.intervals(ax, table.iloc[r], r, i) for i, r in enumerate(members.values())]
        style.legend(ax, points, members, groups if isinstance(groups, str) else "")
    return style.finish(ax, table, "Position (95% interval)")


def tree(fit: Any, *, n: int = 3, ax: Any = None) -> Any:
    """HLDA's tree, from the root at the left: each topic's ``n`` top words and its documents."""
    style.require(fit, "tree", "HLDA")
    tops = [", ".join(top) for top in leading_words(fit, check_count(n, "n"))]
    table = fit.tree.assign(name=fit.topic_names, top_words=tops)
    children = table.groupby("parent").groups
    rows: dict[int, float] = {}
    leaves: list[int] = []

    def place(k: int) -> float:
        if k not in children:
            leaves.append(k)
        below = [place(child) for child in children.get(k, [])] or [len(leaves) - 1]
        rows[k] = (below[0] + below[-1]) / 2
        return rows[k]

    place(children[-1][0])
    depth, names, props = table["level"].max() + 1, given_names(fit), style.plain(8)
    ax = style.axes(ax, 0.4 + 0.45 * len(leaves), 2.3 * depth)
    for k, node in enumerate(table.itertuples()):
        x, y = node.level, rows[k]
        corner = [] if node.parent < 0 else [(x - 0.05, rows[node.parent])]
        path = [*corner, (x - 0.05, y), (x + 0.95, y)]
        ax.plot(*zip(*path, strict=True), color=style.BLUE, linewidth=1)
        head = style.text(f"{k} {names[k]}".rstrip(), 24) + f" ({node.documents:,} documents)"
        for line, lift, va in (head, 2, "bottom"), (style.text(tops[k], 36), -2, "top"):
            ax.annotate(line, (x, y), (0, lift), textcoords="offset points", va=va, **props)
    ax.set(xlim=(-0.1, depth), ylim=(len(leaves) - 0.5, -0.5))
    ax.set_axis_off()
    return style.finish(ax, table)


def _author_groups(fit: Any, groups: Any, authors: pd.Index) -> Any:
    if isinstance(groups, str):
        metadata, author = fit._metadata, fit.model.settings["author"]
        if groups not in metadata:
            raise ValueError(
                f"The fit has no column {groups!r}. A loaded fit keeps only those that its model "
                "used: pass a dict from author to group."
            )
        by_author = metadata[groups].groupby(
            metadata[author] if author else metadata.index.to_flat_index()
        )
        if (by_author.nunique() > 1).any():
            raise ValueError(
                f"{groups!r} varies within an author; pass a dict from author to group."
            )
        groups = by_author.first()
    found = pd.Series(groups).reindex(authors)
    if found.isna().any():
        raise ValueError(f"groups has no value for {list(authors[found.isna()][:5])}.")
    return found.array

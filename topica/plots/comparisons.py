"""Two fits, side by side."""

from typing import Any

import pandas as pd

from topica.analysis.comparison import Comparison
from topica.display.cards import topic_labels
from topica.fitted.topics import Topics
from topica.plots import style
from topica.plots.lettering import SMALL, plain

_SIDE = 0.39  # of the width, for each fit's labels
_LINKS = {
    "matched": (style.BLUE, "-"),
    "drifted": (style.RED, "--"),
    "split": (style.COLOURS[2], "-."),
    "merge": (style.COLOURS[3], "-."),
    "near miss": (style.GREY, ":"),
}


def alignment(comparison: Comparison, *, ax: Any = None) -> Any:
    """The topics of `compare`'s two fits, joined by their matches, splits, merges and near misses.

    Matched topics share a row, which gives their similarity. A topic with no line has no match.
    """
    if not isinstance(comparison, Comparison):
        raise TypeError(f"alignment draws the result of compare, not {type(comparison).__name__}.")
    pairs = comparison.drift.sort_values("distance", kind="stable")
    a, b, near = list(pairs["topic_a"]), list(pairs["topic_b"]), comparison.near_misses
    kinds = ["drifted" if drifted else "matched" for drifted in pairs["drifted"]]
    links = list(zip(a, b, kinds, strict=True))
    others = [(i, j, "split") for i, parts in comparison.splits.items() for j in parts]
    others += [(i, j, "merge") for j, parts in comparison.merges.items() for i in parts]
    others += [(i, j, "near miss") for i, j in zip(near["topic_a"], near["topic_b"], strict=True)]
    links += [link for link in others if link[:2] not in set(zip(a, b, strict=True))]
    table = pd.DataFrame(links, columns=["topic_a", "topic_b", "link"])
    table["similarity"] = [comparison.similarity[i, j] for i, j, _ in links]

    left, right = a + comparison.unmatched_a, b + comparison.unmatched_b
    size, width = max(len(left), len(right)), style.room(ax)[0]
    ax, ruler, wrapped = style.row_layout(ax, size, style.TWO_LINES)
    lines = {}
    for i, j, kind in links:
        colour, dashes = _LINKS[kind]
        rows = left.index(i), right.index(j)
        (lines[kind],) = ax.plot([0, 1], rows, dashes, color=colour, linewidth=0.9)
    box, small = {"facecolor": "white", "edgecolor": "none", "pad": 0.3}, plain(SMALL)
    for row, value in enumerate(table["similarity"][: len(a)]):
        ax.text(0.5, row, f"{value:.2f}", ha="center", va="center", bbox=box, **small)
    for x, side, order in zip((0, 1), comparison._sides, (left, right), strict=True):
        labels = _labels(side)
        ax.plot([x] * len(order), range(len(order)), "o", color="0.2", markersize=2)
        beside = {"xytext": (8 * x - 4, 0), "textcoords": "offset points", "va": "center"}
        for row, k in enumerate(order):
            label = ruler.wrap(labels[k], _SIDE * width - 0.12, wrapped)
            ax.annotate(label, (x, row), ha=("right", "left")[x], **beside, **ruler.props)
        ax.text(x, -1, "AB"[x], ha="center", va="center", **ruler.props)
    # The labels lie inside the axes, so that the title and the legend have its whole width.
    margin = _SIDE / (1 - 2 * _SIDE)
    ax.set(xlim=(-margin, 1 + margin), ylim=(size - 0.5, -1.5))
    ax.set_axis_off()
    style.finish(ax, table, title=f"Similarity ({comparison.metric})")
    if lines:
        style.legend(ax, list(lines.values()), lines)
    return ax


def _labels(side: Any) -> list[str]:
    if isinstance(side, Topics):
        return style.topic_labels(side)
    return topic_labels(side.topic_names, [words[:3] for words in side.top_words])

"""How a fit went, and how good its topics are."""

from typing import Any

import pandas as pd

from topica.analysis import coherence, exclusivity
from topica.analysis.search import Search
from topica.fitted.display import given_names
from topica.fitted.topics import as_topics, check_count
from topica.plots import style
from topica.plots.lettering import FONT_SIZE, SMALL, plain

_MEASURES = {
    "perplexity": "Held-out perplexity",
    "coherence": "Coherence (NPMI)",
    "exclusivity": "Exclusivity",
    "diversity": "Diversity",
}


def trace(fit: Any, *, skip: int = 0, ax: Any = None) -> Any:
    """The objective at each pass. ``skip`` leaves out the first passes, which dwarf the rest."""
    style.require(fit, "history", "any model")
    table = fit.history.iloc[check_count(skip, "skip", 0) :]
    if table.empty:
        raise ValueError(f"skip={skip} leaves nothing of the {len(fit.history)} passes.")
    ax = style.axes(ax)
    marker = "." * (len(table) < 30)
    ax.plot(table.index, table["objective"], color=style.BLUE, linewidth=1.1, marker=marker)
    style.curve_axis(ax, table.index)
    ax.yaxis.set_major_formatter("{x:,.8g}")
    return style.finish(ax, table, "Pass", "Objective (higher is better)", fit.stop_reason)


def search(result: Search, measure: str | None = None, *, ax: Any = None) -> Any:
    """A measure against K, from `search_k`, with its recommendation marked.

    ``measure`` is "perplexity", "coherence", "exclusivity" or "diversity"; by default the one that
    chose K.
    """
    if not isinstance(result, Search):
        raise TypeError(f"search draws the result of search_k, not {type(result).__name__}.")
    table = result.table
    known = [name for name in _MEASURES if table[name].notna().all()]
    measure = known[0] if measure is None else measure
    if measure not in known:
        raise ValueError(f"measure={measure!r} cannot be drawn; use one of {', '.join(known)}.")
    ax = style.axes(ax)
    ax.plot(table["k"], table[measure], marker="o", color=style.BLUE, linewidth=1.1, markersize=3)
    ax.axvline(
        result.best_k, color=style.GREY, linestyle=":", label=f"recommended: {result.best_k}"
    )
    style.curve_axis(ax, table["k"])
    if len(table) <= 12:
        ax.set_xticks(table["k"])
    ax.legend(frameon=False, fontsize=FONT_SIZE)
    return style.finish(ax, table, "Number of topics", _MEASURES[measure])


def quality(fit: Any, corpus: Any, *, measure: str = "npmi", n: int = 10, ax: Any = None) -> Any:
    """Each topic's `coherence` against its `exclusivity`. Good topics lie at the upper right.

    Topics are drawn as their numbers. Up to 12 named topics are listed underneath.
    """
    fit = as_topics(fit)
    scores = {"coherence": coherence(fit, corpus, measure, n=n), "exclusivity": exclusivity(fit, n)}
    table = pd.DataFrame({"name": fit.topic_names, **scores})
    named = [f"{k} {name}" for k, name in enumerate(given_names(fit)) if name]
    named = named if len(named) <= 12 else []
    ax = style.axes(ax, 3 + (style.legend_height(named) if named else 0))
    ax.scatter(*scores.values(), s=90, color=style.BLUE, alpha=0.2, linewidths=0)
    props = plain(SMALL) | {"ha": "center", "va": "center_baseline"}
    for k, point in enumerate(zip(*scores.values(), strict=True)):
        ax.annotate(str(k), point, **props)
    ax.margins(0.08)
    ax.locator_params(nbins=5)
    style.finish(ax, table, f"Coherence ({measure.upper()})", "Exclusivity")
    if named:
        from matplotlib.lines import Line2D

        style.legend(ax, [Line2D([], [], linestyle="")] * len(named), named)
    return ax

"""How a fit went, and how good its topics are."""

from typing import Any

import pandas as pd

from topica.analysis import coherence, exclusivity
from topica.analysis.search import Search
from topica.fitted.display import given_names
from topica.fitted.topics import as_topics, check_count
from topica.plots import style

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
    ax.plot(table.index, table["objective"], color=style.BLUE, marker="." * (len(table) < 30))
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
    ax.plot(table["k"], table[measure], marker="o", color=style.BLUE)
    ax.axvline(
        result.best_k, color=style.GREY, linestyle=":", label=f"recommended: {result.best_k}"
    )
    style.curve_axis(ax, table["k"])
    if len(table) <= 12:
        ax.set_xticks(table["k"])
    ax.legend(frameon=False, fontsize=style.FONT_SIZE)
    return style.finish(ax, table, "Number of topics", _MEASURES[measure])


def quality(fit: Any, corpus: Any, *, measure: str = "npmi", n: int = 10, ax: Any = None) -> Any:
    """Each topic's `coherence` against its `exclusivity`. Good topics lie at the upper right.

    Up to 12 topics are labelled with their names; more are drawn as their numbers alone.
    """
    fit = as_topics(fit)
    scores = {"coherence": coherence(fit, corpus, measure, n=n), "exclusivity": exclusivity(fit, n)}
    table = pd.DataFrame({"name": fit.topic_names, **scores})
    few, names, props = len(table) <= 12, given_names(fit), style.plain(8)
    ax = style.axes(ax, 4.2 if few else 6)
    ax.scatter(
        *scores.values(),
        s=20 if few else 150,
        color=style.BLUE,
        alpha=1 if few else 0.2,
        linewidths=0,
    )
    props |= {"xytext": (0, 4 * few), "ha": "center", "va": "bottom" if few else "center"}
    for k, point in enumerate(zip(*scores.values(), strict=True)):
        label = style.text(f"{k} {names[k] * few}".rstrip(), 24)
        ax.annotate(label, point, textcoords="offset points", **props)
    ax.margins(0.1)
    return style.finish(ax, table, f"Coherence ({measure.upper()})", "Exclusivity")

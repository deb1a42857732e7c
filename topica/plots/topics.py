"""The topics of any fit: their sizes, their words, and which occur together."""

from typing import Any

import numpy as np
import pandas as pd

from topica.fitted.display import flags, given_names
from topica.fitted.ranking import top_indices
from topica.fitted.topics import as_topics, check_count
from topica.plots import style


def prevalence(
    fit: Any, topics: Any = None, *, n: int = 5, by: str = "prob", ax: Any = None
) -> Any:
    """Bars of each topic's mean share, largest first, with its ``n`` top words as in `top_words`.

    Dead and duplicate topics are grey, and say so.
    """
    fit = as_topics(fit)
    fit._require_doc_topic("prevalence")
    numbers, names, marks = style.chosen(fit, topics), given_names(fit), flags(fit)
    table = fit.topic_table(numbers, n=n, by=by)
    ax = style.row_axes(ax, [f"{k} {names[k]}".rstrip() for k in numbers], 0.22)
    colours = [style.GREY if marks[k] else style.BLUE for k in numbers]
    ax.barh(range(len(table)), table["prevalence"], 0.7, color=colours)
    words = [
        f"[{marks[k]}] " * bool(marks[k]) + top
        for k, top in zip(numbers, table["top_words"], strict=True)
    ]
    # The words stand beside the axes, so that the layout makes room for them at any length.
    props = style.plain() | {"xycoords": ax.get_yaxis_transform(), "va": "center"}
    for row, line in enumerate(words):
        ax.annotate(style.text(line, 60), (1.02, row), **props)
    ax.grid(axis="y", color="0.92", linewidth=0.6)
    ax.set_axisbelow(True)
    ax.locator_params(axis="x", nbins=4)
    style.percent(ax.xaxis)
    return style.finish(ax, table, "Share of squared scores" if fit._signed else "Mean share")


def words(fit: Any, topic: int | str, *, n: int = 15, by: str = "prob", ax: Any = None) -> Any:
    """Bars of the probabilities of a topic's ``n`` top words, ranked as in `top_words`.

    A signed topic shows its largest weights of either sign.
    """
    fit = as_topics(fit)
    k, vocabulary = fit.topic_number(topic), pd.Index(fit.vocabulary, name="word")
    weights = pd.Series(fit.topic_word[k], vocabulary)
    if fit._signed and by == "prob":
        top = weights.iloc[top_indices(np.abs(fit.topic_word[[k]]), check_count(n, "n"))[0]]
    else:
        top = weights.loc[fit.top_words(n, by)[k]]
    ax = style.row_axes(ax, list(top.index))
    ax.barh(range(len(top)), top, 0.7, color=np.where(top < 0, style.RED, style.BLUE))
    measure = "weight" if fit._signed else "probability"
    title = f"Topic {k} {given_names(fit)[k]}".rstrip()
    return style.finish(ax, top.to_frame(measure), measure.capitalize(), title=title)


def correlations(fit: Any, topics: Any = None, *, ax: Any = None) -> Any:
    """A heat map of correlations between topics, with related topics side by side.

    It shows `topic_correlation` where the model has one, and otherwise the correlation of
    documents' shares. Since shares sum to 1, unrelated topics correlate at about -1 / (K - 1),
    which is drawn white.
    """
    from matplotlib import colormaps
    from scipy.cluster import hierarchy

    fit = as_topics(fit)
    modelled = hasattr(fit, "topic_correlation")
    if modelled:
        matrix = fit.topic_correlation
    else:
        matrix = pd.DataFrame(fit._require_doc_topic("correlations")).corr().to_numpy()
    order = style.chosen(fit, topics)
    if topics is None and len(order) > 2:
        distances = (1 - np.nan_to_num(matrix)[np.triu_indices(len(order), 1)]).clip(0)
        order = hierarchy.leaves_list(hierarchy.linkage(distances, "average")).tolist()
    table = pd.DataFrame(matrix, pd.RangeIndex(len(matrix), name="topic")).loc[order, order]
    shown = np.where(np.eye(len(order), dtype=bool), np.nan, table)
    null = 0 if fit._signed else -1 / max(fit.num_topics - 1, 1)
    reach = np.nanmax(np.abs(shown - null), initial=0.2)

    side, labels = max(3, 0.13 * len(order)), style.topic_labels(fit)
    ax = style.axes(ax, side + 0.7, side + 3.3)
    colours = colormaps["RdBu_r"].with_extremes(bad="0.85")
    edges = np.arange(len(order) + 1) - 0.5
    mesh = ax.pcolormesh(edges, edges, shown, cmap=colours, vmin=null - reach, vmax=null + reach)
    props = style.plain(style.FONT_SIZE if len(order) <= 20 else 7)
    ax.set_yticks(range(len(order)), [style.text(labels[k], 32) for k in order], **props)
    ax.set_xticks(range(len(order)), order, rotation=90 * (len(order) > 12), **props)
    ax.set_ylim(edges[-1], edges[0])
    bar = ax.figure.colorbar(mesh, ax=ax, shrink=min(1, 3 / side))
    bar.set_label("Correlation of " + ("logits" if modelled else "documents' shares"))
    bar.ax.tick_params(labelsize=style.FONT_SIZE)
    return style.finish(ax, table, "Topic")

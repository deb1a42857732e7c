"""The topics of any fit: their sizes, their words, and which occur together."""

from typing import Any

import numpy as np
import pandas as pd

from topica.fitted.display import flags, given_names, shown_words
from topica.fitted.ranking import top_indices
from topica.fitted.topics import as_topics, check_count
from topica.plots import style
from topica.plots.lettering import SMALL, Ruler


def prevalence(
    fit: Any, topics: Any = None, *, n: int = 5, by: str = "prob", ax: Any = None
) -> Any:
    """Bars of each topic's mean share, largest first, with its ``n`` top words as in `top_words`.

    Dead and duplicate topics are grey, and say so. Beyond about 35 topics a page has no room for
    the words, and they stand in only for a missing name.
    """
    fit = as_topics(fit)
    fit._require_doc_topic("prevalence")
    numbers, names, marks = style.chosen(fit, topics), given_names(fit), flags(fit)
    table, tops = fit.topic_table(numbers, n=n, by=by), shown_words(fit, n, by)
    tags = [f"[{mark}] " * bool(mark) for mark in marks]
    width, height = style.room(ax)
    colours = [style.GREY if marks[k] else style.BLUE for k in numbers]
    rows = np.arange(len(numbers))
    if (height - style.MARGINS) / len(numbers) < 0.9 * style.TWO_LINES:
        ax = style.row_axes(ax, [f"{k} {tags[k]}{names[k] or ', '.join(tops[k])}" for k in numbers])
        ax.barh(rows, table["prevalence"], 0.7, color=colours)
    else:
        labels = [f"{k} {names[k]}".rstrip() for k in numbers]
        ax, small = style.row_axes(ax, labels, style.TWO_LINES), Ruler(SMALL)
        ax.barh(rows + 0.2, table["prevalence"], 0.36, color=colours)
        width -= 0.2 + min(max(map(Ruler().width, labels)), style.LABELS * width)
        # Each bar's words stand over it, where they take no width from the bars.
        props = small.props | {"xycoords": ax.get_yaxis_transform(), "va": "baseline"}
        for row, k in enumerate(numbers):
            line = tags[k] + small.list_words(tops[k], width - small.width(tags[k]))
            ax.annotate(line, (0.015, row - 0.1), color="0.25", in_layout=False, **props)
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
    title = style.topic_title(fit, k)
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

    labels = style.topic_labels(fit)
    ax = style.row_axes(ax, [labels[k] for k in order], 0.2 if len(order) <= 10 else 0.12, 0.4)
    colours = colormaps["RdBu_r"].with_extremes(bad="0.85")
    edges = np.arange(len(order) + 1) - 0.5
    mesh = ax.pcolormesh(edges, edges, shown, cmap=colours, vmin=null - reach, vmax=null + reach)
    across = (1 - style.LABELS) * style.room(ax)[0] / len(order)
    numbered = order if across >= style.LEAST_ROW else []
    ax.set_xticks(range(len(numbered)), numbered, rotation=90 * (across < 0.16), fontsize=SMALL)
    ax.set_ylim(edges[-1], edges[0])
    ax.tick_params(top=False, labeltop=False)
    gap = 0.05 / style.room(ax)[1]
    bar = ax.figure.colorbar(mesh, ax=ax, location="bottom", aspect=25, pad=gap)
    bar.set_label("Correlation of " + ("logits" if modelled else "shares"), **Ruler().props)
    bar.ax.tick_params(labelsize=SMALL)
    bar.ax.locator_params(nbins=4)
    return style.finish(ax, table, "Topic" if numbered else "Topics, in the same order")

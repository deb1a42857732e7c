"""How covariates shift which topics are used, and how they are worded."""

from typing import Any

import numpy as np
import pandas as pd

from topica.analysis.effect_results import Effects
from topica.analysis.effect_views import check_effects, chosen_outcomes, is_discrete
from topica.plots import style, trends


def effect(
    effects: Effects, column: str, topics: Any = None, *, by: str | None = None, ax: Any = None
) -> Any:
    """Predicted topic shares against a column of the formula, with their intervals.

    Predictions and intervals are cut off at 0 and 100%.

    Parameters
    ----------
    effects : the result of `estimate_effect`
    column : str
        A factor, or a number with two values, gives a point for each level. Any other number or
        date gives curves in bands, with a panel for each topic.
    topics : list of topic numbers or names, optional
        By default all of them as points, or the six most prevalent as curves.
    by : str, optional
        A factor or a two-valued column of the formula, for points or a curve at each of its levels.
    ax : Axes, optional
        Curves share one axes if given one, and take a list with an axes for each topic.
    """
    check_effects(effects)
    if by is not None and (by == column or not is_discrete(effects, by)):
        able = [c for c in effects._design.columns if c != column and is_discrete(effects, c)]
        raise ValueError(
            f"by= takes another column of the formula that is a factor or has two values; here "
            f"{able or 'there is none'}. To use a number's values as levels, write C({by}) in "
            "the formula."
        )
    grid = [column] if by is None else [by, column]
    table, points = trends.bounded(effects.predict(grid)), is_discrete(effects, column)
    keys = list(table.columns[1 : 1 + len(grid)])  # as `predict` names them
    # Bands that overlap hide each other, so one axes takes fewer topics.
    most = 2 if by is not None and hasattr(ax, "spines") else style.MAX_CURVES
    table, labels = _select(effects, table, topics, None if points else most)
    share = f"Mean share ({_level(effects)})"
    if points:
        return _points(table, labels, keys, ", ".join(grid), share, ax)

    x, curves = keys[-1], {}
    for topic, label in labels.items():
        own = table[table["topic"] == topic]
        parts = [(None, own)] if by is None else own.groupby(keys[0], sort=False, observed=True)
        curves[label] = {level: (_drawable(part[x]), part) for level, part in parts}
    unit = " (days)" * pd.api.types.is_timedelta64_dtype(table[x])
    note = style.some_of(len(labels), len(effects._shown)) * (topics is None)
    return trends.draw(trends.Trends(curves, table, column + unit, share, by or "", note), ax)


def contrast(
    effects: Effects, column: str, a: Any, b: Any, topics: Any = None, *, ax: Any = None
) -> Any:
    """Each topic's share with ``column`` at ``a``, minus that at ``b``, with its interval.

    Topics are sorted by the difference, unless ``topics`` lists them.
    """
    check_effects(effects)
    table, labels = _select(effects, effects.contrast(column, a, b), topics, None)
    if topics is None:
        table = table.sort_values("estimate", ascending=False, ignore_index=True)
    ax = style.row_axes(ax, [labels[topic] for topic in table["topic"]])
    ax.axvline(0, color=style.GREY, linewidth=0.6)
    style.intervals(ax, table, range(len(table)))
    ax.locator_params(axis="x", nbins=6)
    ax.xaxis.set_major_formatter(lambda value, _: f"{round(100 * value, 8):g}")
    title = f"{column}: {a} minus {b}"
    return style.finish(ax, table, f"Percentage points ({_level(effects)})", title=title)


def word_contrast(
    fit: Any, topic: int | str, a: Any, b: Any, *, n: int = 10, ax: Any = None
) -> Any:
    """The ``n`` words that most mark each of two groups' wording of a topic."""
    style.require(fit, "word_contrast", "SAGE, or of STM with content=")
    if not hasattr(fit, "groups"):
        raise ValueError("This fit has no groups: give the model content='column'.")
    table = fit.word_contrast(topic, a, b, n).sort_values("log_ratio", ascending=False)
    ax = style.row_axes(ax, list(table.index), below=style.legend_height([a, b], "Favoured by"))
    ratio, rows = table["log_ratio"].to_numpy(), np.arange(len(table))
    sides = (ratio > 0, style.BLUE), (ratio < 0, style.RED)
    bars = [ax.barh(rows[side], ratio[side], 0.7, color=colour) for side, colour in sides]
    if {"lower", "upper"} <= set(table):
        ax.hlines(rows, table["lower"], table["upper"], color="0.2", linewidth=0.6)
    ax.axvline(0, color=style.GREY, linewidth=0.6)
    title = style.topic_title(fit, fit.topic_number(topic))
    style.finish(ax, table, "Log ratio of the word's probabilities", title=title)
    if len(table):
        style.legend(ax, bars, [a, b], "Favoured by")
    return ax


def _points(
    table: pd.DataFrame, labels: dict[Any, str], keys: list[str], title: str, x: str, ax: Any
) -> Any:
    """A row for each topic and a colour for each level; or for one topic, a row for each level."""
    levels = list(table.groupby(keys, sort=False, observed=True))
    names = [", ".join(map(str, level)) for level, _ in levels]
    if len(labels) == 1 and len(levels) > 2:
        ax = style.row_axes(ax, names)
        style.intervals(ax, table, range(len(table)))
        style.finish(ax, table, x, title=next(iter(labels.values())))
    else:
        row, below = max(style.ROW, 0.06 * len(levels) + 0.06), style.legend_height(names, title)
        ax, handles = style.row_axes(ax, list(labels.values()), row, below), []
        for i, (_, part) in enumerate(levels):
            offset = 0.7 * ((i + 0.5) / len(levels) - 0.5)
            handles.append(style.intervals(ax, part, np.arange(len(part)) + offset, i))
        style.finish(ax, table, x)
        style.legend(ax, handles, names, title)
    low, high = ax.get_xlim()
    ax.set_xlim(max(low, 0), min(high, 1))
    style.percent(ax.xaxis)
    return ax


def _level(effects: Effects) -> str:
    return f"{100 * effects._level:g}% interval"


def _drawable(x: pd.Series) -> pd.Series:
    return x / pd.Timedelta(days=1) if pd.api.types.is_timedelta64_dtype(x) else x


def _select(
    effects: Effects, table: pd.DataFrame, topics: Any, most: int | None
) -> tuple[pd.DataFrame, dict[Any, str]]:
    """The rows of the chosen topics or sums of topics, in order, and a label for each."""
    fit, shown, keys = effects._fit, effects._shown, chosen_outcomes(effects, topics)
    if topics is None:
        sizes = fit._prevalence()
        keys = sorted(keys, key=lambda key: -sizes[list(shown[key])].sum())[:most]
    known = style.topic_labels(fit)
    labels = {key: known[key] if shown[key] == (key,) else str(key) for key in keys}
    table = pd.concat([table[table["topic"] == key] for key in labels], ignore_index=True)
    table.insert(1, "topic_label", table["topic"].map(labels))
    return table, labels

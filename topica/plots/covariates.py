"""How covariates shift which topics are used, and how they are worded."""

from typing import Any

import numpy as np
import pandas as pd

from topica.analysis.effect_results import Effects
from topica.fitted.display import given_names
from topica.plots import style


def effect(
    effects: Effects, column: str, topics: Any = None, *, by: str | None = None, ax: Any = None
) -> Any:
    """Predicted topic shares against a column of the formula, with their intervals.

    Parameters
    ----------
    effects : the result of `estimate_effect`
    column : str
        A factor gives a point for each level; a number or a date gives curves in bands.
    topics : list of topic numbers or names, optional
        By default all of them as points, or the six most prevalent as curves (two with ``by``).
    by : str, optional
        A factor of the formula, for a curve at each of its levels.
    """
    _check(effects)
    factors = effects._design.factors
    if by is not None and (column in factors or by not in factors):
        raise ValueError(
            f"by= draws a number's curve at each level of a factor; the formula's factors are "
            f"{list(factors)}."
        )
    table = effects.predict([column] if by is None else [by, column])
    most = None if column in factors else style.MAX_CURVES if by is None else 2
    table, labels = _select(effects, table, topics, most)
    x, share = table.columns[2 if by is None else 3], f"Mean share ({_level(effects)})"
    handles, names = [], []
    if column in factors:
        levels = list(table.groupby(x, sort=False, observed=True))
        ax = style.row_axes(ax, list(labels.values()), max(style.ROW, 0.1 * len(levels) + 0.05))
        for i, (level, part) in enumerate(levels):
            offset = 0.7 * ((i + 0.5) / len(levels) - 0.5)
            handles.append(style.intervals(ax, part, np.arange(len(part)) + offset, i))
            names.append(level)
        style.legend(ax, handles, names, column)
        style.percent(ax.xaxis)
        return style.finish(ax, table, share)

    ax, alone = style.axes(ax, width=style.WIDE), len(labels) == 1
    for i, (topic, label) in enumerate(labels.items()):
        own = table[table["topic"] == topic]
        parts = [(None, own)] if by is None else own.groupby(table.columns[2], sort=False)
        for j, (level, part) in enumerate(parts):
            handles.append(style.curve(ax, _drawable(part[x]), part, j if alone else i, j))
            names.append(label if by is None else level if alone else f"{label[:30]}: {level}")
    if by or not alone:
        title = by if by and alone else style.some_of(len(labels), len(effects._shown))
        style.legend(ax, handles, names, title)
    style.curve_axis(ax, table[x])
    style.percent(ax.yaxis)
    unit = " (days)" * pd.api.types.is_timedelta64_dtype(table[x])
    return style.finish(ax, table, column + unit, share, next(iter(labels.values())) * alone)


def contrast(
    effects: Effects, column: str, a: Any, b: Any, topics: Any = None, *, ax: Any = None
) -> Any:
    """Each topic's share with ``column`` at ``a``, minus that at ``b``, with its interval.

    Topics are sorted by the difference, unless ``topics`` lists them.
    """
    _check(effects)
    table, labels = _select(effects, effects.contrast(column, a, b), topics, None)
    if topics is None:
        table = table.sort_values("estimate", ascending=False, ignore_index=True)
    ax = style.row_axes(ax, [labels[topic] for topic in table["topic"]])
    ax.axvline(0, color=style.GREY, linewidth=0.8)
    style.intervals(ax, table, range(len(table)))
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
    ax = style.row_axes(ax, list(table.index))
    ratio, rows = table["log_ratio"].to_numpy(), np.arange(len(table))
    sides = (ratio > 0, style.BLUE), (ratio < 0, style.RED)
    bars = [ax.barh(rows[side], ratio[side], 0.7, color=colour) for side, colour in sides]
    if len(table):
        style.legend(ax, bars, [a, b], "Favoured by")
    ax.axvline(0, color=style.GREY, linewidth=0.8)
    k = fit.topic_number(topic)
    title = f"Topic {k} {given_names(fit)[k]}".rstrip()
    return style.finish(ax, table, "Log ratio of the word's probabilities", title=title)


def _check(effects: Any) -> None:
    if not isinstance(effects, Effects):
        raise TypeError(f"Pass the result of estimate_effect, not {type(effects).__name__}.")


def _level(effects: Effects) -> str:
    return f"{100 * effects._level:g}% interval"


def _drawable(x: pd.Series) -> pd.Series:
    return x / pd.Timedelta(days=1) if pd.api.types.is_timedelta64_dtype(x) else x


def _select(
    effects: Effects, table: pd.DataFrame, topics: Any, most: int | None
) -> tuple[pd.DataFrame, dict[Any, str]]:
    """The rows of the chosen topics or sums of topics, in order, and a label for each."""
    fit, shown = effects._fit, effects._shown
    if topics is None:
        sizes = fit._prevalence()
        keys = sorted(shown, key=lambda key: -sizes[list(shown[key])].sum())[:most]
    else:
        asked = topics if pd.api.types.is_list_like(topics) else [topics]
        keys = [t if isinstance(t, str) and t in shown else fit.topic_number(t) for t in asked]
        if not keys or not set(keys) <= set(shown):
            raise ValueError(f"These effects cover the topics {list(shown)}, not {topics!r}.")
    known = style.topic_labels(fit)
    labels = {key: known[key] if shown[key] == (key,) else str(key) for key in keys}  # type: ignore[index]
    table = pd.concat([table[table["topic"] == key] for key in labels], ignore_index=True)
    table.insert(1, "topic_label", table["topic"].map(labels))
    return table, labels

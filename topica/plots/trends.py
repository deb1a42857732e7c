"""Topics' shares along a number or a date: a panel for each topic, or all on one axes."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from topica.plots import style
from topica.plots.lettering import FONT_SIZE, SMALL, Ruler

Curve = tuple[pd.Series | pd.Index, pd.DataFrame]  # x, and a table of `estimate`, `lower`, `upper`


class Trends(NamedTuple):
    curves: Mapping[str, Mapping[Any, Curve]]  # by topic's label, then by level of `by`
    table: pd.DataFrame
    x: str
    y: str
    by: str = ""
    note: str = ""  # of the topics left out


def bounded(table: pd.DataFrame) -> pd.DataFrame:
    """A linear model's predictions can leave [0, 1], and a share cannot."""
    return table.assign(**{name: table[name].clip(0, 1) for name in ("estimate", "lower", "upper")})


def draw(trends: Trends, ax: Any) -> Any:
    """New facets, the user's own (one axes a topic), or one axes. Returns the first."""
    count = len(trends.curves)
    if isinstance(ax, list | tuple | np.ndarray):
        panels = list(np.ravel(np.array(ax, object)))
        if len(panels) != count:
            raise ValueError(f"ax has {len(panels)} axes for {count} topics; give one for each.")
        for panel, (label, curves) in zip(panels, trends.curves.items(), strict=True):
            _overlay(trends._replace(curves={label: curves}), panel)
        return panels[0]
    return _facets(trends) if ax is None and count > 1 else _overlay(trends, ax)


def _overlay(trends: Trends, ax: Any) -> Any:
    alone = len(trends.curves) == 1
    series = {
        (level if alone else label if level is None else f"{label}: {level}"): curve
        for label, curves in trends.curves.items()
        for level, curve in curves.items()
    }
    title, names = trends.by if alone else trends.note, list(series)
    keyed = bool(trends.by) or not alone
    ax = style.axes(ax, 2.3 + keyed * style.legend_height(names, title))
    handles = _curves(ax, list(series.values()), 5)
    _share_axis(ax, trends.table, 5)
    style.finish(ax, trends.table, trends.x, trends.y, next(iter(trends.curves)) * alone)
    if keyed:
        style.legend(ax, handles, names, title)
    return ax


def _facets(trends: Trends) -> Any:
    count, levels = len(trends.curves), list(next(iter(trends.curves.values())))
    columns = 2 if count <= 12 else 3
    rows, ruler = -(-count // columns), Ruler(FONT_SIZE if columns == 2 else SMALL)
    above = style.legend_height(levels, trends.by) if trends.by else 0
    fig = style.figure(0.5 + above + rows * (1.2 if columns == 2 else 0.8))
    panels = list(fig.subplots(rows, columns, sharex=True, sharey=True).flat)
    for unused in panels[count:]:
        unused.remove()
    for i, (label, curves) in enumerate(trends.curves.items()):
        panel = style.axes(panels[i])
        handles = _curves(panel, list(curves.values()), 3)
        title = ruler.wrap(label, (style.WIDTH - 0.55) / columns - 0.1, 3)
        panel.set_title(title, loc="left", pad=3, linespacing=1, **ruler.props)
        panel.tick_params(labelbottom=i + columns >= count, labelsize=ruler.props["fontsize"])
        panel._topica_data = trends.table
    _share_axis(panels[0], trends.table, 4)
    ruler = Ruler()
    x = f"{trends.x} ({trends.note})" if trends.note else trends.x
    fig.supxlabel(ruler.wrap(x, style.WIDTH - 0.2, 2), **ruler.props)
    fig.supylabel(ruler.wrap(trends.y, fig.get_figheight() - 0.1, 2), **ruler.props)
    if trends.by:
        style.shared_legend(fig, handles, levels, trends.by)
    return panels[0]


def _curves(ax: Any, curves: list[Curve], ticks: int) -> list[Any]:
    handles = [style.curve(ax, x, table, i) for i, (x, table) in enumerate(curves)]
    style.curve_axis(ax, curves[0][0], ticks)
    ax.grid(axis="y", color="0.92", linewidth=0.5)
    ax.set_axisbelow(True)
    return handles


def _share_axis(ax: Any, table: pd.DataFrame, ticks: int) -> None:
    highest = table[["estimate", "upper"]].max(axis=None)
    ax.set_ylim(0, min(1.05 * highest, 1) if highest > 0 else 1)
    ax.locator_params(axis="y", nbins=ticks, steps=[1, 2, 2.5, 5, 10])
    style.percent(ax.yaxis)

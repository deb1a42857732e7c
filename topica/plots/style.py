"""What all figures share: colours, sizes for print, legends, and their data."""

import os
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from topica.corpus.storage import atomic
from topica.fitted.display import given_names, shown_words
from topica.fitted.topics import Topics
from topica.plots.lettering import FONT_SIZE, SMALL, Ruler

# Okabe and Ito's colour-blind-safe palette, less its yellow, which is faint on white.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
BLUE, RED, GREY = COLOURS[0], COLOURS[1], "#777777"
DASHES, MARKERS = ("-", "--", ":", "-."), "os^Dv<"
# Inches: a column of a two-column journal, the text of its page, and a figure's axis and title.
WIDTH, PAGE, MARGINS = 3.4, 9.0, 0.65
ROW, TWO_LINES, THREE_LINES, LEAST_ROW = 0.15, 0.26, 0.38, SMALL / 72
LABELS = 0.46  # the most of a figure's width that its rows' labels take
MAX_CURVES = 6
_DEFAULT_AXES = 0.775  # the share of its cell that matplotlib gives an axes before any layout


def data(ax: Any) -> pd.DataFrame:
    """The numbers behind the topica figure that was last drawn on ``ax``."""
    if not hasattr(ax, "_topica_data"):
        raise ValueError("data takes the axes that a function of topica.plots returned.")
    return ax._topica_data.copy()


def save(ax: Any, path: str | os.PathLike[str], dpi: int = 300) -> None:
    """Write the figure of ``ax`` in its suffix's format, such as PDF, SVG or PNG.

    A PDF embeds TrueType fonts, as publishers ask, and an SVG keeps its text editable.
    """
    import matplotlib

    suffix = atomic.writable(path).suffix[1:].lower()
    if suffix not in ax.figure.canvas.get_supported_filetypes():
        raise ValueError(
            f"{str(path)!r} must end in a figure's format, such as .pdf, .svg or .png."
        )
    fonts: Any = {"pdf.fonttype": 42, "ps.fonttype": 42, "svg.fonttype": "none"}
    with matplotlib.rc_context(fonts), atomic.replacing(path) as file:
        ax.figure.savefig(file, format=suffix, dpi=dpi, bbox_inches="tight", pad_inches=0.02)


def figure(height: float) -> Any:
    import matplotlib.pyplot as plt

    # At matplotlib's usual 100 dots an inch, a notebook would blur print-sized text.
    return plt.figure(figsize=(WIDTH, height), dpi=160, layout="constrained")


def axes(ax: Any, height: float = 2.4) -> Any:
    ax = figure(height).subplots() if ax is None else _checked(ax)
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[:].set_linewidth(0.6)
    ax.tick_params(labelsize=FONT_SIZE, width=0.6, length=2.5, pad=2)
    ax.xaxis.get_offset_text().set_fontsize(FONT_SIZE)
    return ax


def _checked(ax: Any) -> Any:
    if not hasattr(ax, "spines"):
        raise TypeError(f"ax must be one matplotlib Axes, not {type(ax).__name__}.")
    return ax


def room(ax: Any) -> tuple[float, float]:
    """The width and height, in inches, that an axes has together with its labels."""
    if ax is None:
        return WIDTH, PAGE
    width, height = _checked(ax).figure.bbox.size / ax.figure.dpi
    if (cell := ax.get_subplotspec()) is None:
        own = ax.bbox.size / ax.figure.dpi / _DEFAULT_AXES
        return min(own[0], width), min(own[1], height)
    rows, columns = cell.get_gridspec().get_geometry()
    return width * len(cell.colspan) / columns, height * len(cell.rowspan) / rows


def row_layout(ax: Any, count: int, wanted: float, below: float = 0) -> tuple[Any, Ruler, int]:
    """Axes for `count` rows of up to `wanted` inches; a ruler for their labels; and their lines.

    Rows shrink until a new figure fits on a page, which holds 100 of them. `below` is a legend's.
    """
    row = min(wanted, (room(ax)[1] - MARGINS - below) / max(count, 1))
    ax = axes(ax, MARGINS + below + max(row, LEAST_ROW) * max(count, 4))
    ax.set_ylim(count - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)
    if count > 40:  # a tall figure needs its scale at both ends
        ax.tick_params(axis="x", top=True, labeltop=True)
    lines = 1 + (row >= 0.9 * TWO_LINES) + (row >= 0.9 * THREE_LINES)
    return ax, Ruler(FONT_SIZE if row >= 0.12 else SMALL), lines


def row_axes(ax: Any, labels: Sequence[Any], row: float = ROW, below: float = 0) -> Any:
    """Axes with one labelled row an item, the first at the top. Long labels wrap, or are cut."""
    width, ruler = LABELS * room(ax)[0], Ruler()
    breaks = max((ruler.wrap(label, width, 3).count("\n") for label in labels), default=0)
    row = max(row, (0, TWO_LINES, THREE_LINES if len(labels) <= 12 else TWO_LINES)[breaks])
    ax, ruler, lines = row_layout(ax, len(labels), row, below)
    shown = [ruler.wrap(label, width, lines) for label in labels]
    ax.set_yticks(range(len(labels)), shown, linespacing=1, **ruler.props)
    ax.locator_params(axis="x", nbins=4, steps=[1, 2, 5, 10])
    return ax


def finish(ax: Any, table: pd.DataFrame, x: str = "", y: str = "", title: str = "") -> Any:
    """Label the axes, within the width that the rows' labels leave, and attach their numbers."""
    ruler, (width, height) = Ruler(), room(ax)
    lines = [line for label in ax.get_yticklabels() for line in label.get_text().split("\n")]
    width -= (0.3 if y else 0.15) + min(max([0.4, *map(ruler.width, lines)]), LABELS * width)
    ax.set_xlabel(ruler.wrap(x, width, 2), **ruler.props)
    ax.set_ylabel(ruler.wrap(y, max(height - MARGINS, 1), 2), **ruler.props)
    ax.set_title(ruler.wrap(title, width, 3), **ruler.props)
    ax._topica_data = table
    return ax


def legend(ax: Any, handles: list[Any], labels: Iterable[Any], title: str = "") -> None:
    """A legend under the x axis's label, flush right, so that it takes no width from the plot."""
    from matplotlib.transforms import offset_copy

    drop = 29 + 9 * ax.get_xlabel().count("\n") if ax.axison else 0
    under = offset_copy(ax.transAxes, ax.figure, y=-drop, units="points")
    place = {"loc": "upper right", "bbox_to_anchor": (1, 0), "bbox_transform": under}
    _legend(ax, room(ax)[0], handles, list(labels), title, place)


def shared_legend(fig: Any, handles: list[Any], labels: Iterable[Any], title: str) -> None:
    """One legend over the panels of a figure that topica made."""
    _legend(fig, WIDTH, handles, list(labels), title, {"loc": "outside upper center"})


def legend_height(labels: Sequence[Any], title: str = "") -> float:
    """The inches that a new figure needs for a legend."""
    rows = -(-len(labels) // _legend_columns(labels, WIDTH))
    return 0.1 + 0.135 * (rows + bool(title))


def _legend_columns(labels: Sequence[Any], width: float) -> int:
    ruler = Ruler()
    widest = max(ruler.width(str(label)) for label in labels)
    return int(np.clip(0.9 * width // (widest + 0.35), 1, len(labels)))


def _legend(
    owner: Any, width: float, handles: list[Any], labels: list[Any], title: str, place: dict
) -> None:
    ruler = Ruler()
    # The labels are set afterwards, since matplotlib drops one that starts with an underscore.
    box = owner.legend(
        handles,
        ["-"] * len(handles),
        ncols=_legend_columns(labels, width),
        frameon=False,
        alignment="left",
        fontsize=FONT_SIZE,
        borderpad=0,
        borderaxespad=0,
        labelspacing=0.25,
        handlelength=1.6,
        handletextpad=0.4,
        columnspacing=1,
        **place,
    )
    box.set_title(ruler.wrap(title, 0.9 * width))
    box.get_title().set(**ruler.props)
    for entry, label in zip(box.get_texts(), labels, strict=True):
        entry.set(text=ruler.wrap(label, 0.9 * width - 0.3), **ruler.props)


def percent(axis: Any) -> None:
    axis.set_major_formatter(lambda value, _: f"{round(100 * value, 8):g}%")


def intervals(ax: Any, table: pd.DataFrame, rows: Any, series: int = 0) -> Any:
    """A point at each `estimate`, on a line from `lower` to `upper`."""
    colour, marker = COLOURS[series % len(COLOURS)], MARKERS[series % len(MARKERS)]
    size = 2 if abs(np.diff(ax.get_ylim())[0]) > 40 else 3
    ax.grid(axis="y", color="0.92", linewidth=0.5)
    ax.set_axisbelow(True)
    ax.hlines(rows, table["lower"], table["upper"], color=colour, linewidth=size / 3)
    return ax.plot(table["estimate"], rows, marker, color=colour, markersize=size)[0]


def curve(ax: Any, x: Any, table: pd.DataFrame, series: int) -> Any:
    """A line through each `estimate`, in a band from `lower` to `upper`."""
    # Dashes tell the series apart in a journal that prints in grey.
    colour, dashes = COLOURS[series % len(COLOURS)], DASHES[series % len(DASHES)]
    ax.fill_between(x, table["lower"], table["upper"], color=colour, alpha=0.18, linewidth=0)
    return ax.plot(x, table["estimate"], dashes, color=colour, linewidth=1.1)[0]


def curve_axis(ax: Any, x: Any, ticks: int = 5) -> None:
    """About `ticks` ticks that suit dates, and whole numbers such as years."""
    from matplotlib import dates, ticker

    if pd.api.types.is_datetime64_any_dtype(x):
        locator = dates.AutoDateLocator(minticks=2, maxticks=max(ticks, 5))
        ax.xaxis.set(major_locator=locator, major_formatter=dates.ConciseDateFormatter(locator))
    elif pd.api.types.is_numeric_dtype(x):
        whole = pd.api.types.is_integer_dtype(x)
        ax.xaxis.set_major_locator(ticker.MaxNLocator(ticks, integer=whole, steps=[1, 2, 5, 10]))
        ax.ticklabel_format(axis="x", useOffset=False)


def topic_labels(fit: Topics) -> list[str]:
    """Each topic's number, then its name, or without one its top three words."""
    pairs = zip(given_names(fit), shown_words(fit, 3), strict=True)
    labels = zip((name or ", ".join(top) for name, top in pairs), fit._dead(), strict=True)
    return [f"{k} {'[dead] ' * bool(dead)}{x}".rstrip() for k, (x, dead) in enumerate(labels)]


def topic_title(fit: Topics, k: int) -> str:
    return f"Topic {k} {given_names(fit)[k]}".rstrip()


def chosen(fit: Topics, topics: Any, most: int | None = None) -> list[int]:
    """The topics asked for, in that order; by default the `most` prevalent, largest first."""
    if topics is None:
        return np.argsort(-fit._prevalence(), kind="stable")[:most].tolist()
    if not (numbers := list(dict.fromkeys(fit._topic_numbers(topics)))):
        raise ValueError("topics is empty; leave it out to draw the default ones.")
    return numbers


def some_of(shown: int, total: int) -> str:
    return "" if shown == total else f"{shown} of {total} topics"


def require(fit: Any, result: str, models: str) -> None:
    if not isinstance(fit, Topics) or not hasattr(type(fit), result):
        raise TypeError(f"This figure needs a fit of {models}, not {type(fit).__name__}.")

"""What all figures share: colours, sizes, labels that stay text, and their data."""

import os
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from topica.analysis.similarity import leading_words
from topica.corpus.storage import atomic
from topica.display.cards import clipped, printable
from topica.fitted.display import given_names
from topica.fitted.topics import Topics

# Okabe and Ito's colour-blind-safe palette, less its yellow, which is faint on white.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
BLUE, RED, GREY = COLOURS[0], COLOURS[1], "#777777"
DASHES, MARKERS = ("-", "--", ":", "-."), "os^Dv<"
WIDTH, ROW, FONT_SIZE = 6.5, 0.2, 9  # inches, inches, points
WIDE = 8.0  # for a figure with topics' labels beside it
MAX_CURVES = 6
_CJK_FONTS = (
    *("Noto Sans CJK SC", "Noto Sans CJK JP", "Source Han Sans SC", "WenQuanYi Micro Hei"),
    *("PingFang SC", "Hiragino Sans GB", "Microsoft YaHei", "SimHei", "Arial Unicode MS"),
)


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
        ax.figure.savefig(file, format=suffix, dpi=dpi, bbox_inches="tight")


def axes(ax: Any, height: float = 3.6, width: float = WIDTH) -> Any:
    if ax is None:
        import matplotlib.pyplot as plt

        ax = plt.subplots(figsize=(width, height), layout="constrained")[1]
    elif not hasattr(ax, "spines"):
        raise TypeError(f"ax must be one matplotlib Axes, not {type(ax).__name__}.")
    ax.spines[["top", "right"]].set_visible(False)
    ax.tick_params(labelsize=FONT_SIZE)
    return ax


def row_axes(ax: Any, labels: Sequence[Any], row: float = ROW) -> Any:
    """Axes with one labelled row an item, the first at the top. They grow with the rows."""
    ax = axes(ax, 1 + row * max(len(labels), 4))
    ax.set_yticks(range(len(labels)), [text(label) for label in labels], **plain())
    ax.set_ylim(len(labels) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)
    if len(labels) > 40:  # a tall figure needs its scale at both ends
        ax.tick_params(axis="x", top=True, labeltop=True)
    return ax


def plain(size: float = FONT_SIZE) -> dict[str, Any]:
    """Properties under which users' words are not read as markup, and Chinese ones have a font."""
    from matplotlib import font_manager, rcParams

    installed = set(font_manager.get_font_names())
    family = [*rcParams["font.family"], *(name for name in _CJK_FONTS if name in installed)]
    return {"parse_math": False, "usetex": False, "fontfamily": family, "fontsize": size}


def text(value: Any, length: int = 48) -> str:
    return clipped(printable(str(value)), length)


def finish(ax: Any, table: pd.DataFrame, x: str = "", y: str = "", title: str = "") -> Any:
    ax.set_xlabel(printable(x), **plain(FONT_SIZE + 1))
    ax.set_ylabel(printable(y), **plain(FONT_SIZE + 1))
    ax.set_title(text(title, 70), **plain(FONT_SIZE + 1))
    ax._topica_data = table
    return ax


def legend(ax: Any, handles: list[Any], labels: Iterable[Any], title: str = "") -> None:
    # The labels are set afterwards, since matplotlib drops one that starts with an underscore.
    box = ax.legend(
        handles,
        ["-"] * len(handles),
        frameon=False,
        loc="upper left",
        bbox_to_anchor=(1, 1),
        alignment="left",
        fontsize=FONT_SIZE,
    )
    box.set_title(text(title))
    box.get_title().set(**plain())
    for entry, label in zip(box.get_texts(), labels, strict=True):
        entry.set(text=text(label), **plain())


def percent(axis: Any) -> None:
    axis.set_major_formatter(lambda value, _: f"{round(100 * value, 8):g}%")


def intervals(ax: Any, table: pd.DataFrame, rows: Any, series: int = 0) -> Any:
    """A point at each `estimate`, on a line from `lower` to `upper`."""
    colour, marker = COLOURS[series % len(COLOURS)], MARKERS[series % len(MARKERS)]
    ax.grid(axis="y", color="0.92", linewidth=0.6)
    ax.set_axisbelow(True)
    ax.hlines(rows, table["lower"], table["upper"], color=colour, linewidth=1.2)
    return ax.plot(table["estimate"], rows, marker, color=colour, markersize=4)[0]


def curve(ax: Any, x: Any, table: pd.DataFrame, series: int, dash: int = 0) -> Any:
    """A line through each `estimate`, in a band from `lower` to `upper`."""
    colour = COLOURS[series % len(COLOURS)]
    dashes = DASHES[(dash + series // len(COLOURS)) % len(DASHES)]
    ax.fill_between(x, table["lower"], table["upper"], color=colour, alpha=0.15, linewidth=0)
    return ax.plot(x, table["estimate"], dashes, color=colour, linewidth=1.6)[0]


def curve_axis(ax: Any, x: Any) -> None:
    """Ticks that suit dates, and whole numbers such as years."""
    from matplotlib import dates, ticker

    if pd.api.types.is_datetime64_any_dtype(x):
        ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(ax.xaxis.get_major_locator()))
    elif pd.api.types.is_integer_dtype(x):
        ax.xaxis.set_major_locator(ticker.MaxNLocator(6, integer=True, steps=[1, 2, 5, 10]))


def topic_labels(fit: Topics) -> list[str]:
    """Each topic's number, then its name, or without one its top three words."""
    pairs = zip(given_names(fit), leading_words(fit, 3), strict=True)
    return [f"{k} {name or ', '.join(top)}" for k, (name, top) in enumerate(pairs)]


def chosen(fit: Topics, topics: Any, most: int | None = None) -> list[int]:
    """The topics asked for, in that order; by default the `most` prevalent, largest first."""
    if topics is None:
        return np.argsort(-fit._prevalence(), kind="stable")[:most].tolist()
    if not (numbers := list(dict.fromkeys(fit._topic_numbers(topics)))):
        raise ValueError("topics is empty; leave it out to draw the default ones.")
    return numbers


def some_of(shown: int, total: int) -> str:
    return "Topic" if shown == total else f"{shown} of {total} topics"


def require(fit: Any, result: str, models: str) -> None:
    if not isinstance(fit, Topics) or not hasattr(type(fit), result):
        raise TypeError(f"This figure needs a fit of {models}, not {type(fit).__name__}.")

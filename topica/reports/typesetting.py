"""LaTeX and Markdown tables for a paper, with all of users' text escaped."""

import datetime
import re
from collections.abc import Iterator
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from topica.display.cards import escape_markdown, printable
from topica.reports import page_fitting
from topica.reports.cells import Grid
from topica.reports.page_fitting import Columns
from topica.reports.regression import Figure

_LATEX = str.maketrans(
    {c: "\\" + c for c in "&%$#_{}"}
    # After a row's \\ or a rule, [ and * would be read as arguments; the others form ligatures.
    | {c: f"{{{c}}}" for c in "[]*"}
    | {c: c + "{}" for c in "-'"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
    | {"`": r"\textasciigrave{}", '"': r"\texttt{\char34}"}
)
# The headings of topica's own tables, as a paper has them.
_HEADINGS = {"se": "SE", "p_value": "p", "p_adjusted": "Adjusted p", "frex": "FREX"}
_HEADINGS |= {"prob": "Probability", "topic_name": "Name", "top_words": "Top words", "k": "K"}
_HEADINGS |= {
    name: name.capitalize()
    for name in (
        *("topic", "name", "term", "estimate", "lower", "upper", "prevalence", "flags", "lift"),
        *("score", "share", "text"),
    )
}


def latex(grid: Grid, digits: int) -> str:
    """A `tabular` with the rules of the booktabs package; or several, if a page cannot hold one.

    A table that is wider than the line gets smaller type, and its long text wraps.
    """
    rows = [[_text(cell, digits) for cell in row] for row in (*grid.body(), *grid.foot)]
    # A power of ten is set wider than it is typed.
    rows = [[re.sub(r"(?<=\d)e(?=[-+]\d)", "e00", cell) for cell in row] for row in rows]
    columns, parts = Columns.of(_head(grid), rows, grid.numeric), list[str]()
    for chosen in columns.panels() if grid.paired else [list(range(len(grid.head)))]:
        parts += _tabulars(grid, digits, columns, chosen)
    if columns.is_tight:
        parts = [f"{{\\footnotesize\\setlength{{\\tabcolsep}}{{4pt}}%\n{x}}}" for x in parts]
    text = "\n\\par\\medskip\\noindent\n".join(parts)
    if grid.note:
        note = _latex_cell(grid.note, digits).replace(r" p \textless{} ", "~$p <$~")
        text += f"\n\\par\\smallskip\\noindent\\parbox{{\\linewidth}}{{\\footnotesize {note}}}"
    return "\\noindent\n" * columns.is_tight + text + "\n"


def _tabulars(grid: Grid, digits: int, columns: Columns, chosen: list[int]) -> Iterator[str]:
    """The chosen columns, a page of rows at a time."""
    numeric, whole = [grid.numeric[i] for i in chosen], columns.whole[chosen]
    widths = columns.widths(chosen) if columns.is_tight else whole
    wraps = widths < whole

    def escaped(cells: list[Any]) -> list[str]:
        return [_latex_cell(cells[i], digits) for i in chosen]

    def height(cells: list[Any]) -> int:
        sizes = np.array([page_fitting.width(_text(cells[i], digits)) for i in chosen])
        return int(np.where(sizes > widths, np.ceil(1.2 * sizes / widths), 1).max(initial=1))

    def row(texts: list[str], is_head: bool = False) -> str:
        for i in np.flatnonzero(wraps):
            if is_head or not numeric[i]:
                texts[i] = _box(texts[i], widths[i], numeric[i], is_head)
        return " & ".join(texts) + r" \\"

    cells = list(grid.body())
    heights, lines = list(map(height, cells)), []
    if not grid.paired:
        # Rows of several lines run together without a gap.
        gap = r" \addlinespace[2pt]" * (max(heights, default=1) > 1)
        lines = [row(escaped(own)) + gap for own in cells]
    else:
        heights = [max(size, 2) for size in heights[::2]]
        for pair in zip(map(escaped, cells[::2]), map(escaped, cells[1::2]), strict=True):
            lines.append(row(_stacked(*pair)) if wraps[0] else "\n".join(map(row, pair)))
    layout = "".join(("c" if grid.paired else "r") if x else "l" for x in numeric)
    top = [rf"\begin{{tabular}}{{{layout}}}", r"\toprule", row(escaped(_head(grid)), True)]
    foot = [r"\midrule"] * bool(grid.foot) + [row(escaped(own)) for own in grid.foot]
    most = page_fitting.PAGE_LINES * (1.2 if columns.is_tight else 1)
    for page in page_fitting.pages(heights, height(_head(grid)) + len(foot), most):
        yield "\n".join([*top, r"\midrule", *lines[page], *foot, r"\bottomrule", r"\end{tabular}"])


def _box(text: str, points: float, centred: bool, is_head: bool) -> str:
    """Not a p column, which would justify its text and leave gaps in it."""
    share = page_fitting.SMALL * points / page_fitting.LINE
    shape, text = "centering" if centred else "raggedright", text.replace(r"\_", r"\_\allowbreak ")
    box = rf"\parbox[{'b' if is_head else 't'}]{{{share:.3f}\linewidth}}"
    return rf"{box}{{\{shape}\strut\hspace{{0pt}}{text}\strut}}"


def _stacked(estimates: list[str], errors: list[str]) -> list[str]:
    """Two rows as one, so that a label that wraps does not push the standard errors down."""
    pairs = zip(estimates[1:], errors[1:], strict=True)
    start, end = r"\begin{tabular}[t]{@{}c@{}}", r"\end{tabular}"
    return [estimates[0], *(rf"{start}{top} \\ {bottom}{end}" for top, bottom in pairs)]


def markdown(grid: Grid, digits: int) -> str:
    """A GitHub-flavoured table, which Pandoc and Quarto also read."""

    def row(cells: list[Any]) -> str:
        return f"| {' | '.join(escape_markdown(_text(cell, digits)) for cell in cells)} |"

    figures = ":---:" if grid.paired else "---:"
    rule = f"| {' | '.join(figures if numeric else '---' for numeric in grid.numeric)} |"
    lines = [row(_head(grid)), rule, *map(row, grid.body()), *map(row, grid.foot)]
    if grid.note:
        lines += ["", escape_markdown(_text(grid.note, digits))]
    return "\n".join([*lines, ""])


def _head(grid: Grid) -> list[str]:
    return grid.head if grid.paired else [_HEADINGS.get(name, name) for name in grid.head]


def _text(value: Any, digits: int) -> str:
    if value is None:
        return ""
    if isinstance(value, datetime.date):
        return str(value).removesuffix(" 00:00:00")
    if not _is_number(value):
        return printable(" ".join(str(value).split()))
    if pd.api.types.is_integer(value):
        return str(value)
    tiny = value and not round(float(value), digits)  # such as a p-value, which is never 0.000
    return format(float(value), ".0e" if tiny else f".{digits}f")


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def _latex_cell(value: Any, digits: int) -> str:
    if isinstance(value, Figure):
        number = _mathematics(value.number())
        if value.after.startswith("*"):  # of no width, so that the column's digits line up
            return rf"${number}$\rlap{{$^{{{value.after}}}$}}"
        return f"${value.before}{number}{value.after}$"
    text = _text(value, digits)
    return f"${_mathematics(text)}$" if _is_number(value) else text.translate(_LATEX)


def _mathematics(number: str) -> str:
    mantissa, _, exponent = number.replace(",", "{,}").partition("e")
    power = rf" \times 10^{{{int(exponent)}}}" if exponent else ""
    return mantissa.replace("inf", r"\infty") + power

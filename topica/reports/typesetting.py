"""LaTeX and Markdown tables for a paper, with all of users' text escaped."""

import datetime
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from topica.display.cards import escape_markdown, printable
from topica.reports.cells import Grid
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
_LINE = 70  # characters: about an article's line, at 10 points


def latex(grid: Grid, digits: int) -> str:
    """A `tabular` with the rules of the booktabs package. Long text wraps, to fit the line."""
    widths, numeric = _wrapped_widths(grid, digits), grid.numeric

    def escaped(cells: list[Any]) -> list[str]:
        return [_latex_cell(cell, digits) for cell in cells]

    def row(texts: list[str], is_head: bool = False) -> str:
        for i, width in enumerate(widths):
            # A box, since a p column would justify its text and leave gaps in it.
            if width and (is_head or not numeric[i]):
                shape = r"\centering" if numeric[i] else r"\raggedright"
                box = rf"\parbox[{'b' if is_head else 't'}]{{{width}}}"
                texts[i] = rf"{box}{{{shape}\hspace{{0pt}}\strut {texts[i]}\strut}}"
        return " & ".join(texts) + r" \\"

    body = list(map(escaped, grid.body()))
    if grid.paired and widths[0]:
        body = list(map(_stacked, body[::2], body[1::2]))
    layout = "".join(("c" if grid.paired else "r") if x else "l" for x in numeric)
    lines = [rf"\begin{{tabular}}{{{layout}}}", r"\toprule", row(escaped(_head(grid)), True)]
    lines += [r"\midrule", *map(row, body)]
    if grid.foot:
        lines += [r"\midrule", *(row(escaped(cells)) for cells in grid.foot)]
    lines += [r"\bottomrule", r"\end{tabular}"]
    if grid.note:
        note = _latex_cell(grid.note, digits).replace(r" p \textless{} ", "~$p <$~")
        lines.append(rf"\par\smallskip\noindent\parbox{{\linewidth}}{{\footnotesize {note}}}")
    return "\n".join([*lines, ""])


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


def _wrapped_widths(grid: Grid, digits: int) -> list[str | None]:
    """For each column whose text or heading must wrap, its share of the line as a length."""
    head, rows = _head(grid), [*grid.body(), *grid.foot]
    cells = np.array(
        [max([1, *(len(_text(x[i], digits)) for x in rows)]) for i in range(len(head))]
    )
    sizes = np.maximum(cells, [len(name) for name in head]) + 2.5  # with the gaps between columns
    if sizes.sum() <= _LINE:
        return [None] * len(head)
    # The longest columns are cut to one width, but never so far that a number would not fit.
    least = np.where(grid.numeric, cells + 2.5 - 2 * grid.paired, np.minimum(sizes, 10))
    for cap in range(_LINE, 0, -1):
        if (widths := np.maximum(np.minimum(sizes, cap), least)).sum() <= _LINE:
            break
    return [
        None if width >= size else rf"\dimexpr{width / _LINE:.3f}\linewidth-2\tabcolsep\relax"
        for width, size in zip(widths, sizes, strict=True)
    ]

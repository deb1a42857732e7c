"""Tables as CSV, Excel and LaTeX files, in which users' text stays text."""

import datetime
import os
import re
from collections.abc import Iterator, Mapping
from decimal import Decimal
from numbers import Real
from typing import Any, BinaryIO

import pandas as pd

from topica.analysis.effect_results import Effects
from topica.analysis.search import Search
from topica.corpus.storage import atomic
from topica.display.cards import printable
from topica.fitted.display import flags
from topica.fitted.topics import Topics, check_count

_FORMULA = re.compile(r"[\t\r\n]|\s*[=+\-@＝＋－＠]")
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_EXCEL_ROWS, _EXCEL_COLUMNS, _EXCEL_CHARACTERS = 1_048_576, 16_384, 32_767
_LATEX = str.maketrans(
    {c: "\\" + c for c in "&%$#_{}"}
    # After a row's \\ or a rule, [ and * would be read as arguments; the others form ligatures.
    | {c: f"{{{c}}}" for c in "[]*"}
    | {c: c + "{}" for c in "-'"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
    | {"`": r"\textasciigrave{}", '"': r"\texttt{\char34}"}
)


def export(table: Any, path: str | os.PathLike[str], *, digits: int = 3) -> None:
    """Write a table as ``.csv``, ``.xlsx`` or ``.tex``, by the path's suffix.

    Parameters
    ----------
    table : DataFrame, fit, effects, K search, or dict of them
        A fit gives its topics (or positions), and in Excel also its documents' shares and
        metadata. A dict names Excel sheets. A frame's index is kept unless it only counts rows.
    path
    digits : int
        Decimal places in LaTeX. The other formats keep full precision.
    """
    suffix = atomic.writable(path).suffix.lower()
    if suffix not in (".csv", ".xlsx", ".tex"):
        raise ValueError(f"{str(path)!r} must end in .csv, .xlsx or .tex.")
    if isinstance(table, Mapping) and (suffix != ".xlsx" or not table):
        raise ValueError("A dict names the sheets of an .xlsx file, and needs at least one.")
    check_count(digits, "digits", 0)
    with atomic.replacing(path) as file:
        if suffix == ".xlsx":
            _excel({name: _frame(x) for name, x in _sheets(table).items()}, file)
        elif suffix == ".csv":
            _csv(_frame(table), file)
        else:
            file.write(_latex(_frame(table), digits).encode(errors="replace"))


def _sheets(table: Any) -> Mapping[str, Any]:
    if not isinstance(table, Topics):
        return table if isinstance(table, Mapping) else {"table": table}
    sheets: dict[str, Any] = {"topics": table} if table._has_topics else {}
    if sheets and table.doc_topic is not None:
        sheets["documents"] = table.doc_table(metadata=True).rename_axis(_id_names(table.doc_ids))
    if hasattr(type(table), "positions"):
        sheets["positions"] = table.positions  # type: ignore[attr-defined]
    return sheets


def _id_names(index: pd.Index) -> list[Any]:
    return ["id" if name is None else name for name in index.names]


def _frame(table: Any) -> pd.DataFrame:
    """The table with its index as ordinary columns."""
    if isinstance(table, Topics) and table._has_topics:
        marks = flags(table)
        table = table.topic_table().drop(columns=["dead", "duplicate", "duplicate_of"])
        table = table.assign(flags=marks) if any(marks) else table
    elif isinstance(table, Topics):
        table = table.positions  # type: ignore[attr-defined]
    elif isinstance(table, Effects):
        return table._named()
    elif isinstance(table, Search):
        return table.table
    elif isinstance(table, pd.Series):
        table = table.to_frame()
    elif not isinstance(table, pd.DataFrame):
        raise TypeError(
            "export takes a DataFrame, a fit, or the result of estimate_effect or search_k, not "
            f"{type(table).__name__}."
        )
    if table.index.names == [None] and table.index.equals(pd.RangeIndex(len(table))):
        return table
    return table.rename_axis(_id_names(table.index)).reset_index(allow_duplicates=True)


def _rows(table: pd.DataFrame) -> Iterator[list[Any]]:
    """The headings, then the rows, as None, numbers, dates and str."""

    def simple(value: Any) -> Any:
        if isinstance(value, list | tuple):
            return ", ".join(map(str, value))
        if pd.api.types.is_scalar(value) and pd.isna(value):
            return None
        if pd.api.types.is_bool(value):
            return bool(value)
        return value if isinstance(value, Real | Decimal | datetime.date) else str(value)

    yield [str(simple(name)) for name in table.columns]
    for row in table.itertuples(index=False, name=None):
        yield [simple(value) for value in row]


def _csv(table: pd.DataFrame, file: BinaryIO) -> None:
    import csv
    import io

    # The byte-order mark tells Excel that this is UTF-8.
    stream = io.TextIOWrapper(file, "utf-8-sig", "replace", newline="")
    csv.writer(stream).writerows(
        ["'" + x if isinstance(x, str) and _FORMULA.match(x) else x for x in row]
        for row in _rows(table)
    )
    stream.detach()


def _excel(sheets: Mapping[str, pd.DataFrame], file: BinaryIO) -> None:
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell

    def cell(sheet: Any, value: Any) -> Any:
        # Excel has no time zones or infinity, and keeps only 15 digits of a long id.
        inexact = isinstance(value, Real) and abs(float(value)) >= 1e15
        if not (isinstance(value, str) or inexact or getattr(value, "tzinfo", None)):
            return value
        text = _NOT_IN_XML.sub(lambda found: ascii(found[0])[1:-1], str(value))
        made = WriteOnlyCell(sheet, text)
        made.data_type = "s"  # or =1+1 would be a formula, and #N/A an error
        return made

    for name, table in sheets.items():
        if not isinstance(name, str) or not re.fullmatch(r"[^\\/*?:\[\]]{1,31}", name):
            raise ValueError(
                f"A sheet's name has 1 to 31 characters, none of \\/*?:[]; not {name!r}."
            )
        texts = table.select_dtypes(exclude=["number", "bool"]).to_numpy(object).flat
        if any(isinstance(x, str) and len(x) > _EXCEL_CHARACTERS for x in texts):
            raise ValueError(f"{name!r} has a text longer than an Excel cell holds; use .csv.")
        if len(table) >= _EXCEL_ROWS or table.shape[1] > _EXCEL_COLUMNS:
            raise ValueError(f"{name!r} has more rows or columns than Excel holds; use .csv.")
    book = Workbook(write_only=True)
    for name, table in sheets.items():
        sheet = book.create_sheet(name)
        sheet.freeze_panes = "A2"
        for row in _rows(table):
            sheet.append([cell(sheet, value) for value in row])
    book.save(file)


def _latex(table: pd.DataFrame, digits: int) -> str:
    """A `tabular` with the rules of the booktabs package. Columns of long text wrap."""

    def cell(value: Any) -> str:
        if value is None:
            return ""
        if isinstance(value, bool) or not isinstance(value, Real):
            return printable(" ".join(str(value).split())).translate(_LATEX)
        if isinstance(value, int) or pd.api.types.is_integer(value):
            return f"${value}$"
        if value and not round(float(value), digits):  # such as a p-value, which is never 0.000
            mantissa, exponent = f"{value:.0e}".split("e")
            return rf"${mantissa} \times 10^{{{int(exponent)}}}$"
        return f"${value:.{digits}f}$".replace("inf", r"\infty")

    columns = [column for _, column in table.items()]
    numeric = [pd.api.types.is_numeric_dtype(column) for column in columns]
    long = [max((len(str(x)) for x in column), default=0) > 40 for column in columns]
    wrapped = rf"p{{{0.5 / max(1, sum(long)):.2f}\linewidth}}"
    layout = ["r" if n else wrapped if w else "l" for n, w in zip(numeric, long, strict=True)]
    head, *body = (" & ".join(map(cell, row)) + r" \\" for row in _rows(table))
    lines = [rf"\begin{{tabular}}{{{''.join(layout)}}}", r"\toprule", head, r"\midrule", *body]
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}", ""])

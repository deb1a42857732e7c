"""Giving types to a file's columns, alike in every format, without guessing where it matters."""

import datetime
import re
from collections.abc import Container
from typing import Any

import numpy as np
import pandas as pd

from topica.corpus.files import dates
from topica.corpus.files.options import ReadOptions
from topica.corpus.inputs import find_column, is_missing
from topica.corpus.messages import some, warn

_EXCEL_ERRORS = "#N/A", "#NAME?", "#VALUE!", "#REF!", "#DIV/0!", "#NUM!", "#NULL!"
# What R, pandas, databases and Excel write for no value. "None" may be somebody's answer.
_MISSING_TEXTS = frozenset(["NA", "N/A", "<NA>", "NaN", "nan", "NULL", "null", *_EXCEL_ERRORS])
_MISSING = frozenset([*map(str.lower, _MISSING_TEXTS), "none", "nat", "."])
_SPACES = " \xa0\u202f"
_GROUPING = {".": "," + _SPACES, ",": "." + _SPACES}
# A leading zero makes a code, not a number: 007 stays 007.
_NUMBER = {
    mark: re.compile(
        rf"[-+−]?(?:inf|(?=[{mark}]?\d)(?:0|[1-9]\d*|[1-9]\d?\d?(?:[{group}]\d{{3}})+)?"
        rf"(?:[{mark}]\d*)?(?:e[-+]?\d\d?)?)",
        re.ASCII | re.IGNORECASE,
    )
    for mark, group in _GROUPING.items()
}
_PLAIN_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,18}")
_FORMATTED_NUMBER = re.compile(r"[-+($€£¥₹ ]*\d[\d.,． ]*(?:e[-+]?\d+)?[-)%$€£ ]*")


def text_cell(cell: Any) -> Any:
    """A document's text, or None. What is not a scalar stays, to be refused with its id."""
    if isinstance(cell, str):
        return None if len(cell) < 20 and cell.strip() in _MISSING_TEXTS else cell
    if is_missing(cell):
        return None
    return str(cell) if isinstance(cell, int | float | datetime.date | datetime.time) else cell


def id_column(cells: list[Any]) -> pd.Series:
    """Ids as integers only where that changes none of them."""
    ids: list[Any] = [(cell.strip() or None) if isinstance(cell, str) else cell for cell in cells]
    if all(_PLAIN_INTEGER.fullmatch(str(cell)) and abs(int(cell)) < 2**63 for cell in ids):
        return pd.Series([int(cell) for cell in ids], dtype=np.int64)
    if any(isinstance(cell, str) for cell in ids):
        ids = [None if cell is None else str(cell) for cell in ids]
    return pd.Series(ids)


def series(values: list[Any]) -> pd.Series:
    """Typed values as a column, where None is missing."""
    present = [value for value in values if value is not None]
    kinds = set(map(type, present))
    if len(present) < len(values):
        if kinds == {bool}:
            return pd.Series(values, dtype="boolean")
        if kinds == {int} and max(map(abs, present)) > 2**53:  # floats would round them
            return pd.Series(values, dtype=object)
    return pd.Series(values, dtype=None if present else float)


def typed_columns(
    columns: dict[str, Any], options: ReadOptions, dot_is_usual: bool = True, strict: bool = True
) -> dict[str, pd.Series]:
    """Read each column as numbers, booleans or dates if all of it is; else keep its text.

    A column is a list of cells, or a Series that has its type already. `dot_is_usual` says that the
    format gives no reason to suspect decimal commas. Unless `strict`, a column of numbers that
    could be read two ways stays text.
    """
    formats = {find_column(columns, k, "dates"): v for k, v in (options.dates or {}).items()}
    dated = {
        name: _dates(name, columns[name], format) for name, format in formats.items() if format
    }
    rest = {name: cells for name, cells in columns.items() if name not in dated}
    typed = _inferred(rest, options.decimal, dot_is_usual, strict, formats.keys())
    for name, column in typed.items():
        if pd.api.types.infer_dtype(column) in ("date", "datetime"):
            typed[name] = column = _datetimes(column)
        if name not in formats:
            dates.warn_if_coded(name, column)
    return {name: (typed | dated)[name] for name in columns}


def _datetimes(column: pd.Series) -> pd.Series:
    """Python's dates as pandas's, unless they are too early for it or mix time zones."""
    try:
        return pd.to_datetime(column).dt.as_unit("us")
    except ValueError:
        return column


def _dates(name: str, cells: Any, format: str) -> pd.Series:
    if isinstance(cells, pd.Series) and cells.dtype.kind == "M":
        return cells
    written = ["" if is_missing(cell) else str(cell).strip() for cell in cells]
    present = [x.removesuffix(".0") if x and x.lower() not in _MISSING else None for x in written]
    return dates.by_format(name, present, format)


def _inferred(
    columns: dict[str, Any],
    decimal: str | None,
    dot_is_usual: bool,
    strict: bool,
    not_dates: Container[str],
) -> dict[str, pd.Series]:
    texts = {
        name: ["" if cell is None else str(cell).strip() for cell in cells]
        for name, cells in columns.items()
        if isinstance(cells, list)
        and str in (kinds := set(map(type, cells)))
        and not kinds & {list, dict}
    }
    values = {
        name: sorted(cell for cell in set(cells) if cell and cell.lower() not in _MISSING)
        for name, cells in texts.items()
    }
    marks = {
        name: [m for m in decimal or ".," if present and all(map(_NUMBER[m].fullmatch, present))]
        for name, present in values.items()
    }
    proven = {options[0] for options in marks.values() if len(options) == 1}

    typed = {}
    for name, cells in columns.items():
        if name not in texts:
            typed[name] = series(cells) if isinstance(cells, list) else cells
        elif not marks[name]:
            typed[name] = _other_column(name, texts[name], values[name], name not in not_dates)
        else:
            mark = marks[name][0]
            try:
                if len(marks[name]) > 1:
                    mark = _choose_mark(name, values[name], proven, dot_is_usual)
            except ValueError as error:
                if strict:
                    raise
                warn(f"{error} It was kept as text.")
                typed[name] = series(cells)
                continue
            numbers = {value: _number(value, mark) for value in values[name]}
            typed[name] = series([numbers.get(cell) for cell in texts[name]])
    return typed


def _choose_mark(name: str, values: list[str], proven: set[str], dot_is_usual: bool) -> str:
    """The decimal mark of a column that parses under both."""
    if len(proven) == 1:
        return next(iter(proven))
    unclear = [v for v in values if "," in v or ("." in v and (proven or not dot_is_usual))]
    if unclear:
        value = unclear[0]
        raise ValueError(
            f"Column {name!r} has {value!r}, which could be {_number(value, '.')} or "
            f"{_number(value, ',')}. Say which mark is the decimal one: decimal='.' or decimal=','."
        )
    return "."


def _number(text: str, mark: str) -> int | float:
    for character in _GROUPING[mark]:
        text = text.replace(character, "")
    text = text.replace(mark, ".").replace("−", "-")
    return int(text) if text.lstrip("+-").isdigit() and len(text) < 100 else float(text)


def _other_column(name: str, cells: list[str], values: list[str], may_be_dates: bool) -> pd.Series:
    if values and all(value.lower() in ("true", "false") for value in values):
        return series([{"true": True, "false": False}.get(cell.lower()) for cell in cells])

    if values and all(map(dates.LOOKS_LIKE_DATE.match, values)):
        if may_be_dates and (times := dates.recognised(name, values)) is not None:
            return times.reindex(cells).reset_index(drop=True)
    else:
        odd = [v for v in values if not (_NUMBER["."].fullmatch(v) or _NUMBER[","].fullmatch(v))]
        numeric = sum(bool(_FORMATTED_NUMBER.fullmatch(value)) for value in values)
        undated = [value for value in values if not dates.LOOKS_LIKE_DATE.match(value)]
        if len(undated) < len(values) / 2:
            _warn_kept(name, "dates", undated, cells)
        elif numeric > len(values) / 2 and not any(re.fullmatch("0[0-9]+", value) for value in odd):
            _warn_kept(name, "numbers", odd, cells)
        elif 0 < len(odd) <= 2 and set(odd) <= set(cells[:2]) - set(cells[2:]) and len(cells) > 9:
            if len(odd) < len(values) and not any(map(str.isdigit, odd)):  # a rating, say
                _warn_kept(name, "numbers", odd, cells)
        elif "NA" in cells:
            warn(
                f"Column {name!r} has the text 'NA', which was kept as a value. If it means "
                "missing, leave those cells empty."
            )
    return series([cell or None for cell in cells])


def _warn_kept(name: str, kind: str, odd: list[str], cells: list[str]) -> None:
    cause = f"because of {some(odd)}." if odd else "as its decimal marks disagree."
    if odd and not set(odd) & set(cells[2:]):
        rows = [1] if cells[1] not in odd else [1, 2]
        cause += f" If those are further header rows, pass skip_rows={rows}."
    warn(f"Column {name!r} is mostly {kind}, but was kept as text {cause}")

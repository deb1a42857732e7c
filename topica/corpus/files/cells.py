"""Giving types to the cells of a CSV file or a sheet, without guessing where it matters."""

import re
from typing import Any

import numpy as np
import pandas as pd

from topica.corpus.messages import some, warn

_MISSING = frozenset(["na", "n/a", "#n/a", "nan", "null", "none", "<na>", "nat", "."])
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
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?(Z|[-+]\d\d:?\d\d)?)?")
_OTHER_DATE = re.compile(
    r"(?:\d\d?[-/. ]\w{1,9}[-/. ]\d{2,4}|\d{4}[-/.]\d\d?[-/.]\d\d?|\w+\.? \d\d?, \d{4})(?: |$)"
)
_FORMATTED_NUMBER = re.compile(r"[-+($€£¥₹ ]*\d[\d.,． ]*(?:e[-+]?\d+)?[-)%$€£ ]*")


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
    columns: dict[str, list[Any]], decimal: str | None, dot_is_usual: bool
) -> dict[str, pd.Series]:
    """Read each column as numbers, booleans or ISO dates if all of it is; else keep its text.

    `dot_is_usual` says that the file's format gives no reason to suspect decimal commas.
    """
    texts = {
        name: ["" if cell is None else str(cell).strip() for cell in cells]
        for name, cells in columns.items()
        if any(isinstance(cell, str) for cell in cells)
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
            typed[name] = series(cells)
        elif marks[name]:
            mark = marks[name][0]
            if len(marks[name]) > 1:
                mark = _choose_mark(name, values[name], proven, dot_is_usual)
            numbers = {value: _number(value, mark) for value in values[name]}
            typed[name] = series([numbers.get(cell) for cell in texts[name]])
        else:
            typed[name] = _other_column(name, texts[name], values[name])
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


def _other_column(name: str, cells: list[str], values: list[str]) -> pd.Series:
    if values and all(value.lower() in ("true", "false") for value in values):
        return series([{"true": True, "false": False}.get(cell.lower()) for cell in cells])

    if values and all(map(_ISO_DATE.fullmatch, values)):
        zoned = {bool(date[1]) for date in map(_ISO_DATE.fullmatch, values) if date}
        times = pd.to_datetime(values, format="ISO8601", utc=True in zoned, errors="coerce")
        if len(zoned) == 1 and not times.hasnans:
            return pd.Series(times, index=values).reindex(cells).reset_index(drop=True)
        warn(f"Column {name!r} was kept as text: a date is impossible, or only some have a zone.")
    elif values and all(map(_OTHER_DATE.match, values)):
        warn(
            f"Column {name!r} was kept as text: dates such as {values[0]!r} are not guessed at. "
            "Write them as year-month-day, or convert corpus.metadata with pandas.to_datetime."
        )
    else:
        odd = [v for v in values if not (_NUMBER["."].fullmatch(v) or _NUMBER[","].fullmatch(v))]
        numeric = sum(bool(_FORMATTED_NUMBER.fullmatch(value)) for value in values)
        if numeric > len(values) / 2 and not any(re.fullmatch("0[0-9]+", value) for value in odd):
            cause = f"because of {some(odd)}" if odd else "as its decimal marks disagree"
            warn(f"Column {name!r} is mostly numbers, but was kept as text {cause}.")
        elif "NA" in cells:
            warn(
                f"Column {name!r} has the text 'NA', which was kept as a value. If it means "
                "missing, leave those cells empty."
            )
    return series([cell or None for cell in cells])

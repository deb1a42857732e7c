"""`export`: results as tables, in the format that a path names."""

import os
from collections.abc import Mapping
from typing import Any

import pandas as pd

from topica.analysis.effect_results import Effects
from topica.analysis.search import Search
from topica.analysis.sensitivity import Robustness
from topica.corpus.storage import atomic
from topica.fitted.display import flags
from topica.fitted.topics import Topics, check_count
from topica.reports import spreadsheets, typesetting
from topica.reports.cells import Grid
from topica.reports.regression import RegressionTable, regression_table

_TYPESET = {".tex": typesetting.latex, ".md": typesetting.markdown}
SUFFIXES = (".csv", ".xlsx", *_TYPESET)


def export(table: Any, path: str | os.PathLike[str], *, digits: int = 3) -> None:
    """Write a table as ``.csv``, ``.xlsx``, ``.tex`` or ``.md``, by the path's suffix.

    Parameters
    ----------
    table : DataFrame, fit, effects, `regression_table`, K search, robustness, or dict of them
        A fit gives its topics (or positions), and in Excel also its documents' shares and
        metadata. Effects give their `regression_table` in LaTeX and Markdown, their ``table`` in
        CSV, and both in Excel. A dict names Excel sheets. A frame's index is kept unless it only
        counts rows.
    path
    digits : int
        Decimal places in LaTeX and Markdown. The other formats keep full precision.
    """
    suffix = atomic.writable(path).suffix.lower()
    if suffix not in SUFFIXES:
        raise ValueError(f"{str(path)!r} must end in .csv, .xlsx, .tex or .md.")
    if isinstance(table, Mapping) and (suffix != ".xlsx" or not table):
        raise ValueError("A dict names the sheets of an .xlsx file, and needs at least one.")
    check_count(digits, "digits", 0)
    with atomic.replacing(path) as file:
        if suffix == ".xlsx":
            sheets = {name: _grid(x) for name, x in _sheets(table, digits).items()}
            spreadsheets.write_excel(sheets, file)
        elif suffix == ".csv":
            spreadsheets.write_csv(_grid(table), file)
        else:
            table = regression_table(table, digits=digits) if isinstance(table, Effects) else table
            file.write(_TYPESET[suffix](_grid(table), digits).encode(errors="replace"))


def _sheets(table: Any, digits: int) -> Mapping[str, Any]:
    if isinstance(table, Effects):
        return {"table": table, "regression": regression_table(table, digits=digits)}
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


def _grid(table: Any) -> Grid:
    return Grid.of(table if isinstance(table, RegressionTable) else _frame(table))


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
    elif isinstance(table, Search | Robustness):
        return table.table
    elif isinstance(table, pd.Series):
        table = table.to_frame()
    elif not isinstance(table, pd.DataFrame):
        raise TypeError(
            "export takes a DataFrame, a fit, or the result of estimate_effect, regression_table, "
            f"robustness or search_k, not {type(table).__name__}."
        )
    if table.index.names == [None] and table.index.equals(pd.RangeIndex(len(table))):
        return table
    return table.rename_axis(_id_names(table.index)).reset_index(allow_duplicates=True)

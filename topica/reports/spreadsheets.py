"""CSV and Excel files, in which users' text never becomes a formula."""

import csv
import datetime
import io
import re
from collections.abc import Mapping
from numbers import Real
from typing import Any, BinaryIO

from topica.reports.cells import Grid
from topica.reports.regression import Figure

_FORMULA = re.compile(r"[\t\r\n]|\s*[=+\-@＝＋－＠]")
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_EXCEL_ROWS, _EXCEL_COLUMNS, _EXCEL_CHARACTERS = 1_048_576, 16_384, 32_767
_FIRST_DAY = (1900, 3)  # Excel has no earlier year, and its January and February 1900 are a day off
_WIDEST = 70  # characters; a longer text wraps


def write_csv(grid: Grid, file: BinaryIO) -> None:
    # The byte-order mark tells Excel that this is UTF-8.
    stream = io.TextIOWrapper(file, "utf-8-sig", "replace", newline="")
    csv.writer(stream).writerows(
        ["'" + x if isinstance(x, str) and _FORMULA.match(x) else x for x in row]
        for row in grid.rows()
    )
    stream.detach()


def write_excel(sheets: Mapping[str, Grid], file: BinaryIO) -> None:
    from openpyxl import Workbook
    from openpyxl.utils import get_column_letter

    for name, grid in sheets.items():
        _check_sheet(name, grid)
    book = Workbook(write_only=True)
    for name, grid in sheets.items():
        sheet = book.create_sheet(name)
        sheet.freeze_panes = "A2"
        columns = [column for _, column in grid.frame.items()]
        for i, (head, column) in enumerate(zip(grid.head, columns, strict=True), 1):
            longest = max(len(str(x)) for x in [head, *column[:1000]] if not isinstance(x, float))
            sheet.column_dimensions[get_column_letter(i)].width = min(max(longest + 2, 10), _WIDEST)
        # A column's dates all become text together, so that they still sort.
        early = [column.dtype.kind in "MO" and any(map(_is_early, column)) for column in columns]
        for row in grid.rows():
            sheet.append([_cell(sheet, *pair) for pair in zip(row, early, strict=False)])
    book.save(file)


def _check_sheet(name: Any, grid: Grid) -> None:
    if not isinstance(name, str) or not re.fullmatch(r"[^\\/*?:\[\]]{1,31}", name):
        raise ValueError(f"A sheet's name has 1 to 31 characters, none of \\/*?:[]; not {name!r}.")
    texts = grid.frame.select_dtypes(exclude=["number", "bool"]).to_numpy(object).flat
    if any(isinstance(x, str) and len(x) > _EXCEL_CHARACTERS for x in texts):
        raise ValueError(f"{name!r} has a text longer than an Excel cell holds; use .csv.")
    if len(grid.frame) >= _EXCEL_ROWS or grid.frame.shape[1] > _EXCEL_COLUMNS:
        raise ValueError(f"{name!r} has more rows or columns than Excel holds; use .csv.")


def _is_early(value: Any) -> bool:
    return isinstance(value, datetime.date) and (value.year, value.month) < _FIRST_DAY


def _cell(sheet: Any, value: Any, dates_as_text: bool) -> Any:
    from openpyxl.cell import WriteOnlyCell
    from openpyxl.styles import Alignment

    if isinstance(value, Figure):
        # Stars and brackets are the cell's format, so that it still holds the number.
        made, number = WriteOnlyCell(sheet, value.value), "#,##0"
        if value.digits:
            number = "0.0E+00" if "e" in value.number() else "0." + "0" * value.digits
        before, after = (f'"{x}"' if x else "" for x in (value.before, value.after))
        made.number_format, made.alignment = before + number + after, Alignment("center")
        return made
    if dates_as_text and isinstance(value, datetime.date):
        value = str(value).removesuffix(" 00:00:00")
    # Excel has no time zones or infinity, and keeps only 15 digits of a long id.
    inexact = isinstance(value, Real) and abs(float(value)) >= 1e15
    if not (isinstance(value, str) or inexact or getattr(value, "tzinfo", None)):
        return value
    text = _NOT_IN_XML.sub(lambda found: ascii(found[0])[1:-1], str(value))
    made = WriteOnlyCell(sheet, text)
    made.data_type = "s"  # or =1+1 would be a formula, and #N/A an error
    if len(text) > _WIDEST:
        made.alignment = Alignment(vertical="top", wrap_text=True)
    return made

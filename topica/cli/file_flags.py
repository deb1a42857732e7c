"""The flags that say how to read a file, which `fit` and `report` share."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

Text = Annotated[str, Option(help="The column of texts.")]
Id = Annotated[str | None, Option(help="The column of document ids.")]
Encoding = Annotated[str, Option(help="The file's encoding.")]
Delimiter = Annotated[str | None, Option(help="One character, or 'tab'.")]
Decimal = Annotated[str | None, Option(help="The decimal mark: '.' or ','.")]
Sheet = Annotated[str | None, Option(help="The name of an Excel sheet.")]
Columns = Annotated[str | None, Option(help="Names for a file with no header, as in id,text.")]
SkipRows = Annotated[
    str | None, Option(help="Rows to skip: how many at the top (3), or which, from 0 (1,2).")
]
Dates = Annotated[
    list[str] | None, Option(help="A column's date format, as in day=%d/%m/%Y. Repeat for each.")
]
Vocabulary = Annotated[Path | None, Option(help="The words of a file of counts, one a line.")]


def arguments(
    text: str,
    id: str | None,
    encoding: str,
    delimiter: str | None,
    decimal: str | None,
    sheet: str | None,
    columns: str | None,
    skip_rows: str | None,
    dates: list[str] | None,
) -> dict[str, Any]:
    """The flags as arguments of `Corpus.from_file`."""
    return {
        "text": text,
        "id": id,
        "encoding": encoding,
        "delimiter": "\t" if delimiter in ("tab", r"\t") else delimiter,
        "decimal": decimal,
        "sheet": sheet,
        "columns": None if columns is None else [name.strip() for name in columns.split(",")],
        "skip_rows": None if skip_rows is None else _rows(skip_rows),
        "dates": dict(map(_date_format, dates)) if dates else None,
    }


def _rows(typed: str) -> int | list[int]:
    try:
        if typed.strip().isdecimal():
            return int(typed)
        return [int(row) for row in typed.strip("[]").split(",") if row.strip()]
    except ValueError:
        raise ValueError(
            f"--skip-rows must be a number of rows, like 3, or a list, like 1,2; got {typed!r}."
        ) from None


def _date_format(typed: str) -> tuple[str, str | None]:
    name, _, format = typed.rpartition("=")
    if not name or not format:
        raise ValueError(f"--dates must be COLUMN=FORMAT, like day=%d/%m/%Y; got {typed!r}.")
    return name, None if format.lower() == "none" else format

"""The flags that say how to read a file, which every command that reads one shares."""

from typing import Annotated, Any

from typer import Option

from topica.cli.flag_groups import Group


def _arguments(
    text: Annotated[str, Option(help="The column of texts.")] = "text",
    id: Annotated[str | None, Option(help="The column of document ids.")] = None,
    encoding: Annotated[str, Option(help="The file's encoding.")] = "utf-8",
    delimiter: Annotated[str | None, Option(help="One character, or 'tab'.")] = None,
    decimal: Annotated[str | None, Option(help="The decimal mark: '.' or ','.")] = None,
    sheet: Annotated[str | None, Option(help="The name of an Excel sheet.")] = None,
    columns: Annotated[
        str | None, Option(help="Names for a file with no header, as in id,text.")
    ] = None,
    skip_rows: Annotated[
        str | None, Option(help="Rows to skip: how many at the top (3), or which, from 0 (1,2).")
    ] = None,
    dates: Annotated[
        list[str] | None,
        Option(help="A column's date format, as in day=%d/%m/%Y. Repeat for each."),
    ] = None,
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


Reading = Annotated[dict[str, Any], Group(_arguments)]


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

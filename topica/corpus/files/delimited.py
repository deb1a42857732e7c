"""Finding the header and the rows of a CSV file or a sheet."""

import csv
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, islice
from typing import Any

import pandas as pd

from topica.corpus.files import cells
from topica.corpus.inputs import find_column, name_key
from topica.corpus.messages import some, warn

Row = tuple[int, Sequence[Any]]  # where it starts in the file, and its cells

_HEADER_WITHIN = 30
_NO_DELIMITER = "\x1f"  # for a file of one column, whose commas are part of the text


def read_delimited(
    lines: Iterable[str],
    text: str,
    id: str | None,
    delimiter: str | None,
    decimal: str | None,
    take: Callable[[Any], None] | None = None,
) -> pd.DataFrame:
    """The table in the lines of a CSV or TSV file. `take` is given each text, which is not kept."""
    with _long_fields():
        chosen = delimiter or _choose_delimiter(lines, text)
        rest = (row for row in _parse(lines, chosen, strict=True) if filled([row]))
        rows = list(islice(rest, _HEADER_WITHIN))
        start = header_position(rows, text)
        if start is None:
            raise no_such_column(rows, text)
        header = rows[start][1]
        names = [" ".join(cell.split()) for cell in header]
        column = names.index(find_column(dict.fromkeys(names), text, "text"))
        rows, body = rows[: start + 1], chain(rows[start + 1 :], rest)
        for line, row in body:
            if take and column < len(row) and row != header:
                take(row[column])
                row = [*row[:column], "...", *row[column + 1 :]]
            rows.append((line, row))
    _check_widths(rows[start:])
    return table(rows, start, text, id, decimal, dot_is_usual=chosen != ";")


def filled(rows: Iterable[Row]) -> list[Row]:
    """The rows that are not blank."""
    return [row for row in rows if not all(map(_is_blank, row[1]))]


def header_position(rows: list[Row], text: str) -> int | None:
    """The row that names the text column, if all above it are narrow enough to be titles."""
    widest, key, found = 0, name_key(text), None
    for position, (_, row) in enumerate(rows[:_HEADER_WITHIN]):
        names = [name_key(cell) for cell in row if not _is_blank(cell)]
        if key in names and widest < max(len(names), 2):
            if len(names) > 1:
                return position
            if found is None:
                found = position  # alone on its row, it may yet prove to be a title
        widest = max(widest, len(names))
    return found


def no_such_column(rows: list[Row], text: str) -> ValueError:
    """The error for a table whose header lacks the text column."""
    if not rows:
        return ValueError("it is empty.")
    named = ([cell for cell in row if not _is_blank(cell)] for _, row in rows[:_HEADER_WITHIN])
    header = max(named, key=len)
    return ValueError(
        f"text={text!r} is not in the header, which seems to be {some(header, 20)}. "
        "Name the column of texts with text=; if that is not the header, add one or remove the "
        "lines above it."
    )


def table(
    rows: list[Row], start: int, text: str, id: str | None, decimal: str | None, dot_is_usual: bool
) -> pd.DataFrame:
    """The rows below the header at `start`, with texts and ids as written and the rest typed."""
    header, body = rows[start][1], rows[start + 1 :]
    if not body:
        raise ValueError("it has a header but no rows.")
    if again := [line for line, row in body if row == header and len(row) > 1]:
        raise ValueError(f"line {again[0]} repeats the header. Remove it.")

    columns: dict[str, list[Any]] = {}
    for i in range(max(len(row) for _, row in rows[start:])):
        values = [row[i] if i < len(row) else None for _, row in body]
        if i < len(header) and not _is_blank(header[i]):
            name = " ".join(str(header[i]).split())
        elif all(map(_is_blank, values)):
            continue
        else:
            name = f"column_{i + 1}"
        if name in columns:
            raise ValueError(f"more than one column is named {name!r}. Rename or remove one.")
        columns[name] = values

    if start:
        title = some(cell for _, row in rows[:start] for cell in row if not _is_blank(cell))
        warn(f"Took line {rows[start][0]} as the header, and skipped what is above it: {title}.")
    names = list(columns)
    text = find_column(names, text, "text")
    read = {text: pd.Series([None if cell is None else str(cell) for cell in columns.pop(text)])}
    if id is not None and (id := find_column(names, id, "id")) != text:
        read[id] = cells.id_column(columns.pop(id))
    return pd.DataFrame(read | cells.typed_columns(columns, decimal, dot_is_usual))[names]


def _is_blank(cell: Any) -> bool:
    return cell is None or (isinstance(cell, str) and not cell.strip())


@contextmanager
def _long_fields() -> Iterator[None]:
    """Lift the csv module's limit of 128 KiB a field, which a long speech exceeds."""
    limit = csv.field_size_limit(2**31 - 1)
    try:
        yield
    finally:
        csv.field_size_limit(limit)


def _parse(lines: Iterable[str], delimiter: str, strict: bool) -> Iterator[Row]:
    reader = csv.reader(
        lines, delimiter=delimiter, strict=strict, skipinitialspace=delimiter != " "
    )
    line = 1
    try:
        for row in reader:
            yield line, row
            line = reader.line_num + 1
    except csv.Error as error:
        raise ValueError(
            f"the row on line {line} has a stray or unclosed quotation mark ({error}). Quote the "
            'whole field and double the marks inside it (""). If the file never quotes fields, '
            "read it with pandas.read_csv(quoting=3) and use Corpus.from_dataframe."
        ) from None


def _choose_delimiter(lines: Iterable[str], text: str) -> str:
    """The delimiter under which the header has the text column and the most others."""
    scores = {}
    for delimiter in ",;\t|":
        rows = filled(islice(_parse(lines, delimiter, strict=False), 4 * _HEADER_WITHIN))
        start = header_position(rows, text)
        if start is not None:
            scores[delimiter] = True, len(rows[start][1])
        else:
            scores[delimiter] = False, len(rows[0][1]) if rows else 0
    best = max(scores, key=scores.__getitem__)
    return _NO_DELIMITER if scores[best] == (True, 1) else best


def _check_widths(rows: list[Row]) -> None:
    """Refuse ragged rows, whose values would land in the wrong columns."""
    header, body = rows[0][1], rows[1:]
    named = max(i + 1 for i, cell in enumerate(header) if not _is_blank(cell))
    # A delimiter at the end of every row, or of the header alone, shifts nothing.
    uniform = len({len(row) for _, row in body}) == 1
    for line, row in body:
        harmless = uniform and len(row) >= named and all(map(_is_blank, row[named:]))
        if len(row) != len(header) and not harmless:
            raise ValueError(
                f"line {line} has {len(row)} fields but the header has {len(header)}: "
                f"{some(row, 3)}. Put quotation marks around a text that holds the delimiter or a "
                "line break, and remove any notes below the table."
            )

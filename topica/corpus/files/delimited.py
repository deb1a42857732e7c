"""Reading delimited text: CSV, tab files with or without quoting, and one document a line."""

import csv
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice
from typing import Any

import pandas as pd

from topica.corpus.files import cells, grid
from topica.corpus.files.grid import HEADER_WITHIN, Row, is_blank
from topica.corpus.files.options import ReadOptions
from topica.corpus.inputs import find_column
from topica.corpus.messages import some, warn

OnText = Callable[[Any], None] | None  # is given each text, which is then not kept

_DELIMITERS = ",;\t|"
_NO_DELIMITER = "\x1f"  # for a file of one column, whose commas are part of the text
_QUOTED = re.compile(r' *"((?:[^"]++|"")*+)"')
_MALLET = ["id", "label", "text"]


def read_delimited(
    lines: Iterable[str], options: ReadOptions, is_txt: bool, on_text: OnText
) -> pd.DataFrame:
    """The table in some lines, which are read more than once."""
    with _long_fields():
        delimiter = options.delimiter or _choose_delimiter(lines, options)
        if is_txt and options.text == "text" and not (options.columns or options.delimiter):
            options, delimiter = _guess_columns(lines, options, delimiter)
        if delimiter == "\t":
            unquoted = _has_a_row_a_line(lines, options)
        else:
            unquoted = is_txt and delimiter == _NO_DELIMITER and bool(options.columns)
        parsed = _split(lines, delimiter) if unquoted else _parse(lines, delimiter, strict=True)
        (_, header), rest = grid.split_header(grid.wanted(parsed, options), options)
        names = [" ".join(cell.split()) for cell in header]
        column = names.index(find_column(dict.fromkeys(names), options.text, "text"))
        body: list[Row] = []
        for line, row in rest:
            if on_text and column < len(row) and (row != header or len(row) == 1):
                on_text(cells.text_cell(row[column]))
                row = [*row[:column], "...", *row[column + 1 :]]
            body.append((line, row))
    _check_widths(header, body)
    return grid.table(header, body, options, dot_is_usual=delimiter != ";")


@contextmanager
def _long_fields() -> Iterator[None]:
    """Lift the csv module's limit of 128 KiB a field, which a long speech exceeds."""
    limit = csv.field_size_limit(2**31 - 1)
    try:
        yield
    finally:
        csv.field_size_limit(limit)


def _parse(lines: Iterable[str], delimiter: str, strict: bool) -> Iterator[Row]:
    """Rows by CSV's rules of quoting."""
    reader = csv.reader(
        lines, delimiter=delimiter, strict=strict, skipinitialspace=delimiter != " "
    )
    line = 1
    try:
        for row in reader:
            if strict and reader.line_num > line:
                _warn_if_swallowed(row, delimiter, line)
            yield line, row
            line = reader.line_num + 1
    except csv.Error as error:
        raise ValueError(
            f"the row on line {line} has a stray or unclosed quotation mark ({error}). Quote the "
            'whole field and double the marks inside it (""). A tab file needs no quoting if all '
            "its lines have the same number of tabs."
        ) from None


def _warn_if_swallowed(row: list[str], delimiter: str, line: int) -> None:
    """Two stray quotation marks make valid CSV, with the rows between them in one field."""
    bare = re.compile(re.escape(delimiter) + ("" if delimiter == "\t" else r"(?! )"))
    lines = delimiter.join(row).split("\n")
    if len(row) > 1 and all(len(bare.findall(x)) >= len(row) - 1 for x in lines):
        warn(
            f"Lines {line} to {line + len(lines) - 1} were read as one row, since a quotation mark "
            "opens a field there, but each looks like a row. If they are, quote that whole field "
            'and double the marks inside it ("").'
        )


def _split(lines: Iterable[str], delimiter: str) -> Iterator[Row]:
    """A row for each line. Only a field that is quoted whole, and properly, loses its marks."""
    for number, line in enumerate(lines, 1):
        line = line.rstrip("\n")
        fields = [line] if delimiter == _NO_DELIMITER else line.split(delimiter)
        yield (
            number,
            [m[1].replace('""', '"') if (m := _QUOTED.fullmatch(x)) else x for x in fields],
        )


def _has_a_row_a_line(lines: Iterable[str], options: ReadOptions) -> bool:
    """Whether every line of data in a tab file is as wide as the header."""
    rows = grid.wanted(_split(lines, "\t"), options)
    top = list(islice(rows, HEADER_WITHIN))
    start = 0 if options.columns else grid.header_position(top, options.text)
    if start is None or (width := _named_width(header := top[start][1])) == 1:
        return False
    return all(
        len(row) >= width and all(map(is_blank, row[len(header) :]))
        for part in (top[start + 1 :], rows)
        for _, row in part
    )


def _top(lines: Iterable[str], delimiter: str, options: ReadOptions) -> list[Row]:
    """The first rows of the file itself."""
    rows = _parse(lines, delimiter, strict=False)
    return list(islice(grid.wanted(rows, replace(options, columns=None)), HEADER_WITHIN))


def _choose_delimiter(lines: Iterable[str], options: ReadOptions) -> str:
    """The one under which the header has the text column and the most others, or `columns` fit."""
    tops = {delimiter: _top(lines, delimiter, options) for delimiter in _DELIMITERS}
    if options.columns:
        width = len(options.columns)
        fits = {x: _share_of_width(tops[x], width) for x in "\t|;,"}
        if width == 1 or any(fits.values()):
            return _NO_DELIMITER if width == 1 else max(fits, key=fits.__getitem__)
    scores = {}
    for delimiter, rows in tops.items():
        start = grid.header_position(rows, options.text)
        scores[delimiter] = start is not None, len(rows[start or 0][1]) if rows else 0
    best = max(scores, key=scores.__getitem__)
    return _NO_DELIMITER if scores[best] == (True, 1) else best


def _share_of_width(rows: list[Row], width: int) -> float:
    return sum(len(row) == width for _, row in rows) / max(1, len(rows))


def _guess_columns(
    lines: Iterable[str], options: ReadOptions, delimiter: str
) -> tuple[ReadOptions, str]:
    """Read a .txt file with no header as MALLET's three columns, or as one document a line."""
    top = _top(lines, delimiter, options)
    if not top or grid.header_position(top, "text") is not None:
        return options, delimiter
    first = list(islice(grid.wanted(_split(lines, "\t"), options), HEADER_WITHIN))
    if _share_of_width(first, 3) == 1 and len(first) > 1:
        names = {re.sub(r"\d+", "0", row[0]) for _, row in first}
        if len(names) == 1 and "0" in names.pop():  # a header would not be numbered like the rest
            warn(f"The file has no header, and was read as MALLET's, with columns={_MALLET}.")
            return replace(options, columns=_MALLET), "\t"
    is_table = sum(len(row) > 1 for _, row in first) > len(first) / 2
    for rows in (_top(lines, mark, options) for mark in ",;|"):
        is_table |= any(len(row) > 1 and _share_of_width(rows, len(row)) > 0.7 for _, row in rows)
    if is_table:  # whose column of texts has another name
        return options, delimiter
    warn(
        "The file has no header, so each line was read as a document. Pass columns=['text'] to say "
        "so. To read whole files as documents, give their folder."
    )
    return replace(options, columns=["text"]), _NO_DELIMITER


def _named_width(header: Sequence[str]) -> int:
    return max(i + 1 for i, cell in enumerate(header) if not is_blank(cell))


def _check_widths(header: Sequence[str], body: list[Row]) -> None:
    """Refuse ragged rows, whose values would land in the wrong columns."""
    named = _named_width(header)
    # A delimiter at the end of every row, or of the header alone, shifts nothing.
    uniform = len({len(row) for _, row in body}) == 1
    for line, row in body:
        harmless = uniform and len(row) >= named and all(map(is_blank, row[named:]))
        if len(row) != len(header) and not harmless:
            raise ValueError(
                f"line {line} has {len(row)} fields but the header has {len(header)}: "
                f"{some(row, 3)}. Put quotation marks around a text that holds the delimiter or a "
                "line break, and remove any notes below the table."
            )

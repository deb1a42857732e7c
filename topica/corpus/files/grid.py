"""Finding the header and the columns among the rows of a delimited file or a sheet."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any

import pandas as pd

from topica.corpus.files import cells
from topica.corpus.files.options import ReadOptions
from topica.corpus.inputs import find_column, name_key
from topica.corpus.messages import some, warn

Row = tuple[int, Sequence[Any]]  # where it starts in the file, and its cells

HEADER_WITHIN = 30


def is_blank(cell: Any) -> bool:
    return cell is None or (isinstance(cell, str) and not cell.strip())


def wanted(rows: Iterable[Row], options: ReadOptions) -> Iterator[Row]:
    """The rows that are neither skipped nor blank, below the header that `columns` gives."""
    if options.columns:
        yield 0, options.columns
    for number, row in enumerate(rows):
        if number not in (options.skip_rows or ()) and not all(map(is_blank, row[1])):
            yield row


def header_position(rows: list[Row], text: str) -> int | None:
    """The row that names the text column, if all above it are narrow enough to be titles."""
    widest, key, alone = 0, name_key(text), None
    for position, (_, row) in enumerate(rows[:HEADER_WITHIN]):
        names = [name_key(cell) for cell in row if not is_blank(cell)]
        if key in names and widest < max(len(names), 2):
            if len(names) > 1:
                return position
            if alone is None:
                alone = position  # alone on its row, it may yet prove to be a title
        widest = max(widest, len(names))
    return alone


def no_such_column(rows: list[Row], text: str) -> ValueError:
    """The error for a table whose header lacks the text column."""
    if not rows:
        return ValueError("it is empty.")
    named = ([cell for cell in row if not is_blank(cell)] for _, row in rows[:HEADER_WITHIN])
    header = max(named, key=len)
    return ValueError(
        f"text={text!r} is not in the header, which seems to be {some(header, 20)}. "
        "Name the column of texts with text=. If the file has no header, name its columns with "
        "columns=; if other lines come first, pass over them with skip_rows=."
    )


def split_header(rows: Iterator[Row], options: ReadOptions) -> tuple[Row, Iterator[Row]]:
    """The header, and the rows of data below it. What else there is at the top is reported."""
    top = list(islice(rows, HEADER_WITHIN))
    if options.columns:
        find_column(options.columns, options.text, "text")
    if (start := 0 if options.columns else header_position(top, options.text)) is None:
        raise no_such_column(top, options.text)
    if start:
        title = some(cell for _, row in top[:start] for cell in row if not is_blank(cell))
        warn(f"Took line {top[start][0]} as the header, and skipped what is above it: {title}.")
    header, body = top[start], top[start + 1 :]
    extra = max(
        (i + 1 for i, x in enumerate(body[:2]) if _is_subheader(header[1], x[1])), default=0
    )
    if extra and options.columns:
        raise ValueError(f"line {body[0][0]} is a header. With columns=, also pass skip_rows=1.")
    if extra:
        lines = " and ".join(str(line) for line, _ in body[:extra])
        warn(f"Skipped line{'s' * (extra > 1)} {lines}: a survey export's further header rows.")
    return header, chain(body[extra:], rows)


def _is_subheader(header: Sequence[Any], row: Sequence[Any]) -> bool:
    """Qualtrics adds a row of labels and one of import ids; SurveyMonkey one of answer types."""
    texts = [cell.strip() if isinstance(cell, str) else "" for cell in row]
    if any(text.startswith('{"ImportId":') for text in texts):
        return True
    if "Open-Ended Response" in texts and not texts[0]:
        return True
    pairs = [(_letters(name), _letters(text)) for name, text in zip(header, texts, strict=False)]
    labels = sum(name == text != "" for name, text in pairs)
    return labels >= 2 or {"responseid", "startdate"} <= {text for _, text in pairs}


def _letters(cell: Any) -> str:
    return re.sub(r"[\W_]", "", str(cell or "")).casefold()


def table(
    header: Sequence[Any], body: list[Row], options: ReadOptions, dot_is_usual: bool = True
) -> pd.DataFrame:
    """The rows as columns, with texts and ids as written and the rest typed."""
    if not body:
        raise ValueError("it has a header but no rows.")
    if again := [line for line, row in body if row == header and len(row) > 1]:
        raise ValueError(f"line {again[0]} repeats the header. Remove it.")

    columns: dict[str, list[Any]] = {}
    for i in range(max(len(header), *(len(row) for _, row in body))):
        values = [row[i] if i < len(row) else None for _, row in body]
        if i < len(header) and not is_blank(header[i]):
            name = " ".join(str(header[i]).split())
        elif all(map(is_blank, values)):
            continue
        else:
            name = f"column_{i + 1}"
        if name in columns:
            raise ValueError(f"more than one column is named {name!r}. Rename or remove one.")
        columns[name] = values

    names = list(columns)
    text = find_column(names, options.text, "text")
    read = {text: pd.Series(list(map(cells.text_cell, columns.pop(text))), dtype=object)}
    if options.id is not None and (id := find_column(names, options.id, "id")) != text:
        read[id] = cells.id_column(columns.pop(id))
    return pd.DataFrame(read | cells.typed_columns(columns, options, dot_is_usual))[names]

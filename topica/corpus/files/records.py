"""Reading JSON and JSON Lines."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

import pandas as pd

from topica.corpus.files import cells
from topica.corpus.files.delimited import OnText
from topica.corpus.files.options import ReadOptions
from topica.corpus.inputs import find_column, name_key
from topica.corpus.messages import some


def read_json(
    lines: Iterable[str], options: ReadOptions, a_record_a_line: bool, on_text: OnText
) -> pd.DataFrame:
    text, records = options.text, []
    for record in _lines(lines) if a_record_a_line else _document(lines, text):
        keys = [text] if text in record else [k for k in record if name_key(k) == name_key(text)]
        record |= {key: cells.text_cell(record[key]) for key in keys}
        if on_text:
            on_text(record[keys[0]] if keys else None)
            record |= dict.fromkeys(keys)
        records.append(record)
    if not records:
        raise ValueError("it is empty.")
    names = list(dict.fromkeys(name for record in records for name in record))
    columns = {name: [record.get(name) for record in records] for name in names}
    as_written = {find_column(names, text, "text")}
    if options.id is not None:
        as_written.add(find_column(names, options.id, "id"))
    read = {name: cells.series(columns.pop(name)) for name in as_written}
    return pd.DataFrame(read | cells.typed_columns(columns, options, strict=False))[names]


def _lines(lines: Iterable[str]) -> Iterator[dict[str, Any]]:
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            record = json.loads(line)
        except (ValueError, RecursionError) as error:
            cause = getattr(error, "msg", error)
            raise ValueError(
                f"line {number} is not JSON ({cause}). Give one object a line; or, if the file is "
                "one array, name it .json."
            ) from None
        if isinstance(record, list) and record and all(isinstance(x, dict) for x in record):
            yield from record
        elif isinstance(record, dict):
            yield record
        else:
            raise ValueError(f'line {number} is not an object such as {{"text": "..."}}.')


def _document(lines: Iterable[str], text: str) -> Iterable[dict[str, Any]]:
    """The records of a .json file, which is often JSON Lines under that name."""
    try:
        value = json.loads("".join(lines))
    except json.JSONDecodeError as error:
        if error.msg == "Extra data":
            return _lines(lines)
        raise ValueError(f"line {error.lineno} is not JSON ({error.msg}).") from None
    except RecursionError:
        raise ValueError("it is nested too deeply.") from None
    if isinstance(value, dict):
        value = _records_in(value, text)
    if isinstance(value, list) and all(x is None or isinstance(x, str) for x in value):
        return [{text: x} for x in value]
    if not isinstance(value, list) or not all(isinstance(x, dict) for x in value):
        raise ValueError('it is not an array of objects such as {"text": "..."}, or of texts.')
    return value


def _records_in(value: dict[str, Any], text: str) -> list[Any]:
    """An object of columns, as pandas and R write; one that wraps an array; or a single record."""
    if any(name_key(key) == name_key(text) for key in value):
        if all(isinstance(x, dict) for x in value.values()):
            rows = dict.fromkeys(row for column in value.values() for row in column)
            return [{name: column.get(row) for name, column in value.items()} for row in rows]
        if not all(isinstance(x, list) for x in value.values()):
            return [value]
        if len(set(map(len, value.values()))) > 1:
            raise ValueError("its columns differ in length.")
        return [dict(zip(value, row, strict=True)) for row in zip(*value.values(), strict=True)]
    arrays = [x for x in value.values() if isinstance(x, list) and x and isinstance(x[0], dict)]
    if len(arrays) != 1:
        raise ValueError(
            f"it is an object with the keys {some(value)}, and neither has {text!r} nor wraps just "
            "one array of objects. Name the key of the texts with text=."
        )
    return arrays[0]

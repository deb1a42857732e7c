"""The arguments of `Corpus.from_file` that say how to read a file."""

import codecs
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from numbers import Integral
from typing import Any

from topica.corpus.files.dates import check_format


@dataclass
class ReadOptions:
    text: str = "text"
    id: str | None = None
    encoding: str = "utf-8"
    delimiter: str | None = None
    decimal: str | None = None
    sheet: str | int | None = None
    columns: Any = None
    skip_rows: Any = None
    dates: Any = None
    vocabulary: Any = None

    def __post_init__(self) -> None:
        delimiter = self.delimiter
        if delimiter is not None and not (isinstance(delimiter, str) and len(delimiter) == 1):
            raise ValueError(f"delimiter must be one character, like ';'; got {delimiter!r}.")
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"decimal must be '.' or ','; got {self.decimal!r}.")
        try:
            codecs.lookup(self.encoding)
        except LookupError:
            raise ValueError(
                f"encoding={self.encoding!r} is unknown. Try 'utf-8' or 'cp1252'."
            ) from None
        if self.columns is not None:
            given, self.columns = self.columns, _items(self.columns)
            if not self.columns or not all(isinstance(x, str) and x.strip() for x in self.columns):
                raise TypeError(f"columns must list names, like ['id', 'text']; got {given!r:.60}.")
        if (given := self.skip_rows) is not None and not isinstance(given, range):
            rows = _items(given) if isinstance(given, Iterable) else [given]
            if rows is None or not all(map(_is_count, rows)):
                raise ValueError(
                    "skip_rows must be a number of rows, or list rows counted from 0, like [1, 2]; "
                    f"got {given!r:.60}."
                )
            self.skip_rows = frozenset(rows) if isinstance(given, Iterable) else range(given)
        if self.dates is not None:
            if not isinstance(self.dates, Mapping):
                raise TypeError(
                    "dates must give each column's format, like {'day': '%d/%m/%Y'}; got "
                    f"{self.dates!r:.60}."
                )
            for name, format in self.dates.items():
                check_format(name, format)

    def refuse(self, names: Iterable[str], kind: str) -> None:
        """Raise if one of these options was given, since it would be ignored."""
        for field in fields(self):
            if field.name in names and getattr(self, field.name) is not None:
                raise ValueError(f"{field.name}= does not apply to {kind}. Leave it out.")


def _items(values: Any) -> list[Any] | None:
    return None if isinstance(values, str) or not isinstance(values, Iterable) else list(values)


def _is_count(value: Any) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= 0

"""A table as headings and rows of plain values, which every format writes."""

import datetime
from collections.abc import Iterator
from dataclasses import dataclass, field
from decimal import Decimal
from numbers import Real
from typing import Any

import pandas as pd

from topica.reports.regression import RegressionTable


@dataclass(frozen=True)
class Grid:
    """A cell is None, a number, a date, text, or a regression's `Figure`."""

    frame: pd.DataFrame
    foot: list[list[Any]] = field(default_factory=list)  # rows under a rule
    note: str = ""
    paired: bool = False  # each second row holds the standard errors of the one above

    @classmethod
    def of(cls, table: pd.DataFrame | RegressionTable) -> "Grid":
        if isinstance(table, pd.DataFrame):
            return cls(table)
        frame = pd.DataFrame(table._body, columns=table._head, dtype=object)
        return cls(frame, table._foot, table._note, True)

    @property
    def head(self) -> list[str]:
        return [str(_simple(name)) for name in self.frame.columns]

    @property
    def numeric(self) -> list[bool]:
        if self.paired:
            return [False] + [True] * (self.frame.shape[1] - 1)
        return [pd.api.types.is_numeric_dtype(column) for _, column in self.frame.items()]

    def body(self) -> Iterator[list[Any]]:
        for row in self.frame.itertuples(index=False, name=None):
            yield list(row) if self.paired else [_simple(value) for value in row]

    def rows(self) -> Iterator[list[Any]]:
        """Everything, in order, for a format that has no rules and no notes."""
        yield self.head
        yield from self.body()
        yield from self.foot
        if self.note:
            yield [self.note]


def _simple(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return ", ".join(map(str, value))
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return None
    if pd.api.types.is_bool(value):
        return bool(value)
    return value if isinstance(value, Real | Decimal | datetime.date) else str(value)

"""A column of times as ordered slices, with the time that elapses between them."""

from __future__ import annotations

import json
import math
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from topica.corpus.covariates.columns import (
    Covariate,
    Factor,
    Level,
    Numeric,
    as_level,
    listed,
    read_column,
    require,
)

MAX_SLICES = 500
DEFAULT_SLICES = 24  # dates take the shortest period that gives no more
# Each period's pandas frequency, and the one that `elapsed` counts in. pandas has no decade.
PERIODS = {
    "day": ("D", "D"),
    "week": ("W-SUN", "D"),
    "month": ("M", "M"),
    "quarter": ("Q", "M"),
    "year": ("Y", "Y"),
    "decade": ("Y", "Y"),
}
Period = str | float | None


def check_period(period: Any) -> Period:
    """The `period` of `Docs.times`, checked."""
    if isinstance(period, str) and period.lower() in PERIODS:
        return period.lower()
    if period is None:
        return None
    if isinstance(period, Real) and not isinstance(period, bool) and 0 < float(period) < math.inf:
        return int(float(period)) if float(period).is_integer() else float(period)
    raise ValueError(
        f"period must be one of {listed(PERIODS)} for dates, or a positive width for numbers; "
        f"got {period!r}."
    )


@dataclass(frozen=True)
class Times(Covariate):
    """A column as int32 positions in `levels`, shape (D,). Its key is JSON: [column, period].

    A level is a number, the first day of a calendar period, or an ordered category. `elapsed`
    places each level on a line, and `sizes` counts its documents.
    """

    kind: ClassVar[str] = "times"
    key: str
    unit: str  # "category", or that of a Numeric
    period: Period
    levels: tuple[Level, ...] = ()
    elapsed: tuple[float, ...] = ()
    sizes: tuple[int, ...] = ()

    @property
    def columns(self) -> tuple[str, ...]:
        return (json.loads(self.key)[0],)

    @classmethod
    def freeze(cls, key: str, metadata: pd.DataFrame) -> Times:
        column, period = json.loads(key)
        values, period = read_column(metadata, column), check_period(period)
        if isinstance(values.dtype, pd.CategoricalDtype) and values.cat.ordered:
            rule, positions = cls(key, "category", period), values.cat.codes.to_numpy()
        else:
            try:
                numeric = Numeric.freeze(column, metadata)
            except ValueError as error:
                raise ValueError(
                    f"{str(error).removesuffix(', or use it as a factor.')}. Labels have no order "
                    "of their own: give one with pandas.Categorical(values, categories=[...], "
                    "ordered=True)."
                ) from None
            positions = numeric.encode(metadata)
            if numeric.unit == "date" and period is None:
                period = _default_period(positions)
            rule = cls(key, numeric.unit, period)
        if period is not None and (
            rule.unit == "category" or isinstance(period, str) != (rule.unit == "date")
        ):
            advice = {"date": f"one of {listed(PERIODS)}", "category": "left out"}
            raise ValueError(
                f"Column {column!r} holds {rule.unit} values, so period must be "
                f"{advice.get(rule.unit, 'a width, such as 10')}, not {period!r}."
            )
        elapsed, first, sizes = np.unique(
            rule._slice_starts(positions), return_index=True, return_counts=True
        )
        levels = tuple(map(as_level, rule._labels(metadata).iloc[first]))
        if len(levels) < 2:
            raise ValueError(
                f"Every document falls in one time slice of {column!r}, {levels[0]!r}, so nothing "
                "can change over time. Use a shorter period=, or a static model such as LDA."
            )
        if len(levels) > MAX_SLICES:
            raise ValueError(
                f"Column {column!r} gives {len(levels):,} time slices, and the limit is "
                f"{MAX_SLICES}. Merge them with a longer period=."
            )
        return replace(
            rule, levels=levels, elapsed=tuple(elapsed.tolist()), sizes=tuple(sizes.tolist())
        )

    @classmethod
    def restore(cls, state: dict[str, Any]) -> Times:
        require(isinstance(json.loads(state["key"])[0], str), "its column is not text")
        require(state["unit"] in ("category", "number", "date", "duration"), "unknown unit")
        levels = Factor.restore(state).levels
        elapsed, sizes = tuple(map(float, state["elapsed"])), tuple(map(int, state["sizes"]))
        require(len(levels) == len(elapsed) == len(sizes) and min(sizes) > 0, "bad slices")
        require(bool((np.diff(elapsed) > 0).all()), "its slices are out of order")
        period = check_period(state["period"])
        return cls(state["key"], state["unit"], period, levels, elapsed, sizes)

    def _state(self) -> dict[str, Any]:
        lists = {name: list(getattr(self, name)) for name in ("levels", "elapsed", "sizes")}
        return {"unit": self.unit, "period": self.period, **lists}

    def encode(self, metadata: pd.DataFrame) -> np.ndarray:
        (column,) = self.columns
        return Factor(column, self.levels).encode(self._labels(metadata).to_frame(column))

    def _slice_starts(self, positions: np.ndarray) -> np.ndarray:
        """Where each document's slice starts, in the period's own unit."""
        if self.period is None:
            return positions.astype(float)
        if isinstance(self.period, str):
            return _period_starts(positions, self.period).asi8.astype(float)
        # Rounding first keeps 0.3 / 0.1 out of the slice below.
        return np.round(np.floor(np.round(positions / self.period, 9)) * self.period, 12)

    def _labels(self, metadata: pd.DataFrame) -> pd.Series:
        (column,) = self.columns
        if self.unit == "category":
            return read_column(metadata, column)
        positions = Numeric(column, self.unit).encode(metadata)
        if isinstance(self.period, str):
            days = _period_starts(positions, self.period).asfreq("D", how="start").asi8
            return pd.Series(days.astype("datetime64[D]").astype(str), metadata.index)
        starts = self._slice_starts(positions)
        integral = (starts % 1 == 0).all() and (np.abs(starts) < 2**53).all()
        return pd.Series(starts.astype(np.int64) if integral else starts, metadata.index)


def _period_starts(days: np.ndarray, period: str) -> pd.PeriodIndex:
    """The start of the period that holds each of some days since 1970-01-01."""
    frequency, unit = PERIODS[period]
    dates = pd.PeriodIndex.from_ordinals(np.floor(days).astype(np.int64), freq="D")
    starts = dates.asfreq(frequency).asfreq(unit, how="start")
    return starts - starts.year.to_numpy() % 10 if period == "decade" else starts


def _default_period(days: np.ndarray) -> str:
    few = (p for p in PERIODS if _period_starts(days, p).nunique() <= DEFAULT_SLICES)
    return next(few, "decade")

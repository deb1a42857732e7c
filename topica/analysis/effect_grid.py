"""The covariate values at which effects are predicted and contrasted."""

from __future__ import annotations

import itertools
import math
import warnings
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from topica.corpus.covariates.columns import Numeric, as_level, listed
from topica.corpus.covariates.design import Design

Grid = str | Iterable[str] | Mapping[str, Any]

NUM_POINTS = 50
MAX_POINTS = 10_000


def grid_points(grid: Grid, design: Design, data: pd.DataFrame) -> list[dict[str, Any]]:
    """Return every combination of the grid's values, the last column varying fastest."""
    if isinstance(grid, pd.DataFrame) or not isinstance(grid, Iterable):
        raise TypeError(
            "A grid is a column name, a list of names, or a dict such as "
            "{'party': ['Green', 'Labour'], 'day': None}."
        )
    if not isinstance(grid, Mapping):
        grid = dict.fromkeys([grid] if isinstance(grid, str) else grid)
    axes = [axis(name, values, design, data) for name, values in grid.items()]
    if (size := math.prod(map(len, axes))) > MAX_POINTS:
        raise ValueError(f"The grid has {size} points; give fewer values, {MAX_POINTS} at most.")
    return [dict(zip(grid, point, strict=True)) for point in itertools.product(*axes)]


def axis(name: str, values: Any, design: Design, data: pd.DataFrame) -> list[Any]:
    """Check the values given for a column, or with None choose some that span its data."""
    if name not in design.columns:
        raise ValueError(
            f"{name!r} is not a column of the formula {design.key!r}; "
            f"its columns are {listed(design.columns) or 'none'}."
        )
    if values is not None:
        values = list(values) if pd.api.types.is_list_like(values) else [values]
        if not values or any(not pd.api.types.is_hashable(x) or pd.isna(x) for x in values):
            raise ValueError(f"Give one value or more for {name!r}, none of them missing.")

    if factor := design.factors.get(name):
        if unknown := [value for value in values or [] if as_level(value) not in factor.levels]:
            raise ValueError(
                f"{listed(unknown)} is not a level of {name!r}. "
                f"The levels are {listed(factor.levels, 30)}."
            )
        return values or list(factor.levels)

    column = Numeric.freeze(name, data)
    seen, first = np.unique(column.encode(data), return_index=True)
    if values is None:
        if len(seen) <= NUM_POINTS:
            return data[name].iloc[first].tolist()
        points = np.linspace(seen[0], seen[-1], NUM_POINTS)
        if column.unit == "number":
            return points.tolist()
        convert = pd.to_datetime if column.unit == "date" else pd.to_timedelta
        return convert(points, unit="D").round("s" if np.ptp(seen) > 1 else "us").tolist()
    try:
        points = column.encode(pd.DataFrame({name: values}))
    except ValueError:
        raise ValueError(f"{name!r} takes {column.unit}s, not {listed(values)}.") from None
    if (outside := (points < seen[0]) | (points > seen[-1])).any():
        low, high = data[name].iloc[first[[0, -1]]]
        warnings.warn(
            f"{name!r} runs from {low} to {high} in the documents, so the result at "
            f"{listed(itertools.compress(values, outside))} is an extrapolation; "
            "a spline keeps its value at the nearest end.",
            stacklevel=3,
        )
    return values


class Population:
    """The documents, with some columns set by hand and the others left as observed."""

    def __init__(
        self, design: Design, data: pd.DataFrame, weights: np.ndarray, fixed: Iterable[str]
    ) -> None:
        free = [name for name in design.columns if name not in set(fixed)]
        # Documents that agree on every free column need only one row between them.
        groups = np.zeros(len(data), dtype=int)
        if free:
            groups = data.reset_index(drop=True).groupby(free, observed=True, sort=False).ngroup()
        self.design = design
        self.rows = data[free].iloc[np.unique(groups, return_index=True)[1]]
        self.weights = np.bincount(groups, weights) / weights.sum()

    def encode(self, point: Mapping[str, Any]) -> np.ndarray:
        """Return the standardised design of the distinct rows, (N, P)."""
        rows = self.rows.copy()
        for name, value in point.items():
            rows[name] = value
        with warnings.catch_warnings():  # `axis` has warned already, in the grid's own terms
            warnings.filterwarnings("ignore", ".* is outside the range it was fitted on")
            return self.design.encode(rows)

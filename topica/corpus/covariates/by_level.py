"""Covariates with one row for each level of a column, such as each author."""

from __future__ import annotations

import json
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from topica.corpus.covariates.columns import (
    Covariate,
    Factor,
    Numeric,
    listed,
    read_column,
    require,
)
from topica.corpus.covariates.design import Design
from topica.corpus.covariates.formula import Formula


@dataclass(frozen=True, eq=False)
class _ByLevel(Covariate):
    """Its rows are frozen whole, so no document carries anything of them."""

    key: str
    rows: np.ndarray

    def _state(self) -> dict[str, Any]:
        return {"rows": self.rows.tolist()}

    def encode(self, metadata: pd.DataFrame) -> np.ndarray:
        return np.zeros(len(metadata))


@dataclass(frozen=True, eq=False)
class LevelDesign(_ByLevel):
    """The standardised `rows`, (G, P), of a formula. Its key is JSON: [formula, by]."""

    kind: ClassVar[str] = "level design"
    design: Design

    @property
    def columns(self) -> tuple[str, ...]:
        return self.design.columns

    @classmethod
    def freeze(cls, key: str, metadata: pd.DataFrame) -> LevelDesign:
        formula, column = json.loads(key)
        factor = Factor.freeze(column, metadata)
        codes = factor.encode(metadata)
        for name in Formula(formula).mentioned:
            varies = read_column(metadata, name).groupby(codes).nunique().to_numpy() > 1
            if varies.any():
                raise ValueError(
                    f"Column {name!r} must have one value for each {column!r}, but has several for "
                    f"{listed(factor.levels[g] for g in np.flatnonzero(varies))}. Give each one "
                    f"value, or a separate {column!r} for each value."
                )
        table = metadata.iloc[np.unique(codes, return_index=True)[1]]
        design = Design.freeze(formula, table)
        return cls(key, design.encode(table), design)

    @classmethod
    def restore(cls, state: dict[str, Any]) -> LevelDesign:
        design, rows = Design.restore(state["design"]), np.array(state["rows"], float)
        require(rows.shape[1:] == (len(design.names),) and np.isfinite(rows).all(), "bad rows")
        return cls(state["key"], rows, design)

    def _state(self) -> dict[str, Any]:
        return {"design": self.design.to_json(), **super()._state()}


@dataclass(frozen=True, eq=False)
class LevelSums(_ByLevel):
    """A numeric column's sum over each level, `rows` (G,). Its key is JSON: [column, by]."""

    kind: ClassVar[str] = "level sums"

    @property
    def columns(self) -> tuple[str, ...]:
        return ()

    @classmethod
    def freeze(cls, key: str, metadata: pd.DataFrame) -> LevelSums:
        column, by = json.loads(key)
        codes = Factor.freeze(by, metadata).encode(metadata)
        return cls(key, np.bincount(codes, Numeric.freeze(column, metadata).encode(metadata)))

    @classmethod
    def restore(cls, state: dict[str, Any]) -> LevelSums:
        rows = np.array(state["rows"], float)
        require(rows.ndim == 1 and bool(np.isfinite(rows).all()), "bad sums")
        return cls(state["key"], rows)

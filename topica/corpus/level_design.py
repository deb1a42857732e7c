"""A design matrix with one row for each level of a column, such as each author."""

from __future__ import annotations

import json
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from topica.corpus.covariates import Covariate, Factor, listed, read_column, require
from topica.corpus.design import Design
from topica.corpus.formula import Formula


@dataclass(frozen=True, eq=False)
class LevelDesign(Covariate):
    """The standardised `rows`, (G, P), of a formula. Its key is JSON: [formula, column].

    The rows are frozen whole, so no document carries anything of them.
    """

    kind: ClassVar[str] = "level design"
    key: str
    design: Design
    rows: np.ndarray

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
        return cls(key, design, design.encode(table))

    @classmethod
    def restore(cls, state: dict[str, Any]) -> LevelDesign:
        design, rows = Design.restore(state["design"]), np.array(state["rows"], float)
        require(rows.shape[1:] == (len(design.names),) and np.isfinite(rows).all(), "bad rows")
        return cls(state["key"], design, rows)

    def _state(self) -> dict[str, Any]:
        return {"design": self.design.to_json(), "rows": self.rows.tolist()}

    def encode(self, metadata: pd.DataFrame) -> np.ndarray:
        return np.zeros(len(metadata))

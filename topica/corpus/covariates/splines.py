"""B-spline bases as in R's `splines::bs`, which stm's `s` calls."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

MAX_DF = 200
MAX_DEGREE = 5


@dataclass(frozen=True)
class Spline:
    """A B-spline basis without its first function, which the intercept stands for."""

    degree: int
    knots: tuple[float, ...]  # the two ends, with the interior knots between them

    @classmethod
    def place(cls, x: np.ndarray, df: int | None, degree: int | None, label: str) -> Spline:
        """Put knots at quantiles of `x`. With no `df`, take 10 or as many as `x` can bear."""
        distinct = np.unique(x)
        if df is None:
            df = max(1, min(10, len(distinct) - 1))
        if degree is None:
            degree = min(3, df)
        if not (1 <= degree <= MAX_DEGREE and degree <= df <= MAX_DF):
            raise ValueError(
                f"{label} needs a degree from 1 to {MAX_DEGREE}, and df from that to {MAX_DF}."
            )
        if df >= len(distinct):
            raise ValueError(
                f"{label} needs {df + 1} distinct values or more, and has {len(distinct)}. "
                "Lower df, or use the column without a spline."
            )
        # Heavy ties can stack knots, or leave a basis function with no data of its own.
        for sample in (x, distinct):
            knots = np.quantile(sample, np.linspace(0, 1, df - degree + 2))
            spline = cls(degree, tuple(knots.tolist()))
            if spline.is_valid():
                basis = spline.basis(distinct)
                if np.linalg.matrix_rank(basis - basis.mean(0), tol=1e-7) == df:
                    return spline
        raise ValueError(f"The values in {label} are too bunched for df={df}; lower df.")

    @property
    def df(self) -> int:
        return len(self.knots) + self.degree - 2

    def is_valid(self) -> bool:
        gaps = np.diff(self.knots)
        return bool(
            1 <= self.degree <= MAX_DEGREE
            and len(gaps) > 0
            and self.df <= MAX_DF
            and np.all(np.isfinite(gaps) & (gaps >= 0))
            and min(gaps[0], gaps[-1]) > 0
        )

    def outside(self, x: np.ndarray) -> np.ndarray:
        """Mark the values beyond the ends, allowing for rounding."""
        low, high = self.knots[0], self.knots[-1]
        return np.abs(x - np.clip(x, low, high)) > 1e-9 * (high - low)

    def basis(self, x: np.ndarray) -> np.ndarray:
        """Return the (len(x), df) basis; a value beyond an end takes that end's row."""
        from scipy.interpolate import BSpline

        if len(x) == 0:
            return np.zeros((0, self.df))
        knots = np.pad(self.knots, self.degree, mode="edge")
        inside = np.clip(x, knots[0], knots[-1])
        return BSpline.design_matrix(inside, knots, self.degree).toarray()[:, 1:]

"""The columns `estimate`, `se`, `lower` and `upper`, which every table of results shares."""

from typing import Any

import numpy as np
from scipy.special import stdtrit


def interval_columns(
    estimate: Any, *, draws: Any = None, se: Any = None, df: Any = np.inf, level: float = 0.95
) -> dict[str, np.ndarray]:
    """Each `estimate` with its `se`, and an interval from `lower` to `upper`, as flat columns.

    Parameters
    ----------
    estimate : array of any shape
    draws : array (M, *shape), optional
        Posterior draws, whose central quantiles are the interval.
    se, df : arrays that broadcast to the shape, optional
        In place of `draws`, for a t interval.
    level : float
    """
    if (draws is None) == (se is None):
        raise ValueError("interval_columns takes either draws= or se=")
    estimate = np.asarray(estimate, float)
    if draws is None:
        margin = stdtrit(np.minimum(df, 1e9), (1 + level) / 2) * se
        lower, upper = estimate - margin, estimate + margin
    else:
        se = np.std(draws, axis=0, ddof=1, dtype=float)
        lower, upper = np.quantile(draws, [(1 - level) / 2, (1 + level) / 2], axis=0)
    columns = {"estimate": estimate, "se": se, "lower": lower, "upper": upper}
    return {
        name: np.broadcast_to(x, estimate.shape).astype(float).ravel()
        for name, x in columns.items()
    }

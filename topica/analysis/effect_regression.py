"""Regressions of topic shares on one design, pooled over posterior draws."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.special import expit, logit

ADJUSTMENTS = ("holm", "bonferroni", "bh", "by")
LEAST_VISIBLE = 0.6  # of a variance, below which a sandwich standard error is not to be reported


@dataclass(frozen=True)
class Pooled:
    """One outcome's coefficients over all draws, by Rubin's (1987) rules."""

    mean: np.ndarray  # (P,)
    within: np.ndarray  # (P, P): the mean sampling covariance
    deviations: np.ndarray  # (M, P): each draw's coefficients less the mean
    residual_df: int

    @classmethod
    def missing(cls, size: int) -> Pooled:
        """For an outcome that has no estimate."""
        return cls(np.full(size, np.nan), np.full((size, size), np.nan), np.zeros((1, size)), 1)

    @property
    def failed(self) -> bool:
        return bool(np.isnan(self.mean).any())

    def with_wider_within(self, other: Pooled) -> Pooled:
        """These results, with the `other`'s sampling covariance if that is the larger."""
        is_wider = np.trace(other.within) > np.trace(self.within)
        return replace(self, within=other.within) if is_wider else self

    def spread(self, gradients: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the standard error and degrees of freedom of each row of `gradients` (N, P)."""
        draws = len(self.deviations)
        between_df = max(draws - 1, 1)
        within = np.maximum((gradients @ self.within * gradients).sum(1), 0.0)
        between = np.square(gradients @ self.deviations.T).sum(1) / between_df * (1 + 1 / draws)
        total = within + between
        share = between / np.where(total > 0, total, 1.0)
        df = 1 / (share**2 / between_df + (1 - share) ** 2 / self.residual_df)  # Satterthwaite
        return np.sqrt(total), np.minimum(df, self.residual_df)


class Regression:
    """Least squares, or the fractional logit of Papke and Wooldridge (1996).

    Coefficients refer to the orthonormal columns ``x @ basis``, which keeps splines and dates
    well conditioned.

    Parameters
    ----------
    x : (D, P) array of full rank
    weights : (D,) array, positive
    clusters : (D,) codes from 0, or None
    robust : bool
        Use a sandwich covariance (HC1, or CR1 with clusters) rather than the classical one.
    link : {"identity", "logit"}
    """

    def __init__(
        self,
        x: np.ndarray,
        weights: np.ndarray,
        clusters: np.ndarray | None,
        robust: bool,
        link: str,
    ) -> None:
        docs, size = x.shape
        self.weights = weights / weights.mean()
        self.robust, self.link = robust, link
        self.basis = np.linalg.inv(np.linalg.qr(x * np.sqrt(self.weights)[:, None], mode="r"))
        self.x = x @ self.basis
        self.members = None
        self.residual_df = docs - size
        self.correction = docs / (docs - size)
        if clusters is not None:
            self.members = sparse.csr_array((np.ones(docs), (clusters, np.arange(docs))))
            groups = self.members.shape[0]
            self.residual_df = groups - 1
            self.correction = groups / (groups - 1) * (docs - 1) / (docs - size)

    def fit(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return coefficients (P,) and their covariance (P, P); NaN where there is no estimate."""
        size = self.x.shape[1]
        failed = np.full(size, np.nan), np.full((size, size), np.nan)
        if np.ptp(y) <= 1e-6 * np.abs(y).max():  # only float32 rounding would be left to explain
            return failed
        if self.link == "identity":
            coefficients, bread = (self.weights * y) @ self.x, np.eye(size)
            residuals = y - self.x @ coefficients
        else:
            if (solution := self._logit(y)) is None:
                return failed
            coefficients, bread = solution
            residuals = y - expit(self.x @ coefficients)
        if not self.robust:
            return coefficients, bread * (residuals @ residuals / self.residual_df)
        scores = self.x * (self.weights * residuals)[:, None]
        if self.members is not None:
            scores = self.members @ scores
        return coefficients, self.correction * bread @ (scores.T @ scores) @ bread

    def bread(self, coefficients: np.ndarray) -> np.ndarray:
        """(P, P): how the coefficients move with ``x.T @ (weights * y)``."""
        if self.link == "identity" or np.isnan(coefficients).any():
            return np.eye(len(coefficients))
        fitted = expit(self.x @ coefficients)
        return np.linalg.inv((self.x.T * (self.weights * fitted * (1 - fitted))) @ self.x)

    def _logit(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
        def loss(eta: np.ndarray) -> float:
            return float(self.weights @ (np.logaddexp(0.0, eta) - y * eta))

        start = logit(np.clip(np.average(y, weights=self.weights), 1e-300, 1 - 1e-12))
        coefficients = start * (self.weights @ self.x)
        eta = self.x @ coefficients
        current = loss(eta)
        for _ in range(100):
            fitted = expit(eta)
            hessian = self.x.T @ (self.x * (self.weights * fitted * (1 - fitted))[:, None])
            values, vectors = np.linalg.eigh(hessian)
            if values[0] <= 1e-12 * values[-1]:  # a coefficient is on its way to infinity
                return None
            bread = vectors / values @ vectors.T
            step = bread @ ((self.weights * (y - fitted)) @ self.x)
            change = self.x @ step
            largest = np.abs(change).max()
            if largest < 1e-7:
                return coefficients + step, bread
            rate, ceiling = min(1.0, 4 / largest), current + 1e-10 * abs(current)
            while (trial := loss(eta + rate * change)) > ceiling and rate > 1e-6:
                rate /= 2
            coefficients, eta, current = coefficients + rate * step, eta + rate * change, trial
        return None

    def visible_variance(self, gradients: np.ndarray) -> np.ndarray:
        """The sandwich variance over the true one for each row, were the errors independent.

        It falls to zero for an effect that rests on one cluster, whose residuals cancel.
        """
        q = self.x * np.sqrt(self.weights)[:, None]
        influence = q @ gradients.T
        if self.members is None:
            hidden = np.square(q).sum(1) @ np.square(influence)
        else:
            groups = np.split(self.members.indices, self.members.indptr[1:-1])
            hidden = sum(np.square(q[rows].T @ influence[rows]).sum(0) for rows in groups)
        return self.correction * (1 - hidden / np.maximum(np.square(influence).sum(0), 1e-300))


def adjust_p_values(p: np.ndarray, method: str) -> np.ndarray:
    """Adjust one family of p-values (N,); a missing one counts as a test that found nothing."""
    order = np.argsort(p)  # NaN sorts last
    ranked, count = np.nan_to_num(p[order], nan=1.0), len(p)
    rank = np.arange(1, count + 1)
    if method == "bonferroni":
        ranked = ranked * count
    elif method == "holm":
        ranked = np.maximum.accumulate(ranked * rank[::-1])
    else:
        ranked = np.minimum.accumulate((ranked * count / rank)[::-1])[::-1]
        if method == "by":
            ranked = ranked * (1 / rank).sum()
    return np.where(np.isnan(p), np.nan, np.minimum(ranked, 1.0)[np.argsort(order)])

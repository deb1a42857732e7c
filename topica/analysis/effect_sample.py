"""The documents, columns and design of a regression. They can be checked before any fit."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd

from topica.analysis.effect_regression import LEAST_VISIBLE, Regression
from topica.corpus.covariates.columns import Factor, Numeric, as_level, listed
from topica.corpus.covariates.design import Design, check_rank
from topica.corpus.covariates.formula import Formula
from topica.corpus.messages import warn

FEW_CLUSTERS = 20


@dataclass(frozen=True)
class Sample:
    """The N documents of positive weight."""

    design: Design
    data: pd.DataFrame
    rows: np.ndarray  # (N,) their positions in the fit
    weights: np.ndarray | None  # (N,)
    cluster: str | None
    replaced: set[str]  # the columns of the fit that metadata= changed

    @classmethod
    def of(
        cls,
        ids: pd.Index,
        own: pd.DataFrame | None,
        formula: str,
        metadata: pd.DataFrame | None = None,
        weights: str | None = None,
        cluster: str | None = None,
    ) -> Sample:
        """From the documents' `own` columns, and the arguments of `estimate_effect`."""
        if not isinstance(formula, str):
            raise TypeError(
                f"formula is a string such as '~ party', not a {type(formula).__name__}."
            )
        for option, name in (("weights", weights), ("cluster", cluster)):
            if not isinstance(name, str | None):
                raise TypeError(f"{option}= names a column; pass a new column through metadata=.")
        needed = [*Formula(formula).mentioned, *(c for c in (weights, cluster) if c is not None)]
        data, replaced = _join(ids, own, metadata, list(dict.fromkeys(needed)))
        weight = np.ones(len(data)) if weights is None else _weights(weights, data)
        rows = np.flatnonzero(weight)
        data, kept = data.iloc[rows], None if weights is None else weight[rows]
        return cls(Design.freeze(formula, data), data, rows, kept, cluster, replaced)

    def regression(self, robust: bool, link: str = "identity") -> Regression:
        """The regression, or an error that names a term which cannot be estimated."""
        design, codes = self.design, None
        x = design.encode(self.data)
        if len(x) == x.shape[1]:
            raise ValueError(
                f"The formula {design.key!r} has as many terms as there are documents ({len(x)}), "
                "which leaves nothing to estimate the errors from. Use fewer terms."
            )
        weights = np.ones(len(x)) if self.weights is None else self.weights
        if np.ptp(weights) > 0:
            check_rank(x * np.sqrt(weights)[:, None], design.names, "the weighted design")
        if self.cluster is not None:
            codes = Factor.freeze(self.cluster, self.data).encode(self.data)
            if not np.ptp(codes):
                raise ValueError(f"cluster={self.cluster!r} has one group; clustering needs many.")
        robust = robust or self.weights is not None or codes is not None
        return Regression(x, weights, codes, robust, link)

    def warn_of_small_errors(self, regression: Regression) -> None:
        clusters = regression.members
        if clusters is not None and (count := clusters.shape[0]) < FEW_CLUSTERS:
            warn(
                f"{self.cluster!r} has only {count} clusters; with fewer than {FEW_CLUSTERS}, "
                "clustered standard errors are often too small."
            )
        if not regression.robust:
            return
        visible = regression.visible_variance(self.design.to_original @ regression.basis)
        names = zip(self.design.names, visible, strict=True)
        if terms := [name for name, share in names if share < LEAST_VISIBLE]:
            warn(
                f"In .table, the standard errors of {listed(terms)} are too small to report: each "
                f"rests on very few {'documents' if clusters is None else 'clusters'}. Its other "
                "rows are sound, and predict and contrast warn of any result that is not."
            )


def _join(
    ids: pd.Index, own: pd.DataFrame | None, metadata: pd.DataFrame | None, names: list[str]
) -> tuple[pd.DataFrame, set[str]]:
    """Return the named columns in the fit's row order, and those that `metadata` changed."""
    own = pd.DataFrame(index=ids) if own is None else own
    given = pd.DataFrame(index=ids) if metadata is None else _by_id(metadata, ids)
    if absent := [name for name in names if name not in given and name not in own]:
        there = listed(dict.fromkeys([*own.columns, *given.columns]), 30) or "none"
        raise ValueError(
            f"There is no column {listed(absent)}; the columns are {there}. A loaded fit keeps "
            "only those that its model used: pass others as metadata=, indexed by document id."
        )
    replaced = set()
    for name in names:
        if name in given and name in own:
            new, old = (frame[name].map(as_level).to_numpy(object) for frame in (given, own))
            differs = (new != old) & own[name].notna().to_numpy()
            if differs.any():
                replaced.add(name)
                warn(
                    f"metadata= replaces the fit's {name!r}, from which it differs in documents "
                    f"{listed(ids[differs])}. If you did not mean that, check its index."
                )
    columns = {name: (given if name in given else own)[name].array for name in names}
    return pd.DataFrame(columns, index=ids), replaced


def _by_id(metadata: pd.DataFrame, ids: pd.Index) -> pd.DataFrame:
    if not isinstance(metadata, pd.DataFrame):
        raise TypeError(
            f"metadata is a pandas DataFrame indexed by document id, not {type(metadata)}."
        )
    if metadata.columns.has_duplicates:
        repeated = metadata.columns[metadata.columns.duplicated()]
        raise ValueError(f"metadata has several columns named {listed(repeated)}; rename them.")
    if ids.name is not None and ids.name in metadata.columns:
        metadata = metadata.set_index(ids.name, drop=False)
    if len(absent := ids[~ids.isin(metadata.index)]):
        raise ValueError(
            f"metadata has no row for documents {listed(absent)}. It is joined by id, so index it "
            f"like fit.doc_ids; its index starts {listed(metadata.index[:3]) or 'nowhere'}."
        )
    metadata = metadata[metadata.index.isin(ids)]
    if len(repeated := metadata.index[metadata.index.duplicated()]):
        raise ValueError(f"metadata has several rows for documents {listed(repeated.unique())}.")
    return metadata.reindex(ids)


def _weights(name: str, data: pd.DataFrame) -> np.ndarray:
    column = Numeric.freeze(name, data)
    weights = column.encode(data)
    if column.unit != "number" or not weights.any():
        raise ValueError(f"The weights in {name!r} must be numbers, and not all zero.")
    if (weights < 0).any():
        raise ValueError(f"{name!r} is a negative weight in {listed(data.index[weights < 0])}.")
    return weights / weights.max()

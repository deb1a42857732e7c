"""Covariate effects on topic shares, by the method of composition."""

from __future__ import annotations

import copy
import dataclasses
import warnings
from collections.abc import Iterable, Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd

from topica.analysis.effect_regression import ADJUSTMENTS, Pooled, Regression
from topica.analysis.effect_results import Effects, Outcome
from topica.corpus.covariates.columns import Factor, Numeric, as_level, listed
from topica.corpus.covariates.design import MAX_CELLS, Design, check_rank
from topica.corpus.covariates.formula import Formula

FEW_CLUSTERS = 20
FEW_TOKENS = 30
MAX_SAMPLES = 10_000


def estimate_effect(
    fit: Any,
    formula: str,
    metadata: pd.DataFrame | None = None,
    *,
    topics: int | Iterable[int | Iterable[int]] | Mapping[str, Iterable[int]] | None = None,
    link: str = "identity",
    weights: str | None = None,
    cluster: str | None = None,
    robust: bool = False,
    adjust: str | None = None,
    level: float = 0.95,
    uncertainty: str = "global",
    num_samples: int = 50,
    seed: int = 0,
) -> Effects:
    """Regress topic shares on covariates, allowing for the uncertainty in the shares.

    The regression is run on each posterior draw of the (D, K) shares and the results are pooled:
    the method of composition of Roberts, Stewart and Airoldi (2016).

    Parameters
    ----------
    fit
        Any fit whose documents have topic shares.
    formula : str
        Such as ``"~ party * s(day)"``.
    metadata : DataFrame, optional
        Further columns, joined to the fit's documents by id.
    topics : int, list or dict, optional
        The topics to report, by default all. An inner list is a sum of topics, as in
        ``[3, [0, 2]]``; a dict names the sums.
    link : {"identity", "logit"}
        Under "logit", predictions and their intervals stay inside [0, 1].
    weights : str, optional
        A column of sampling weights. A document of weight 0 is left out.
    cluster : str, optional
        A column whose groups of documents may be dependent.
    robust : bool
        Use sandwich standard errors. Weights, clusters and the logit link always do.
    adjust : {"holm", "bonferroni", "bh", "by"}, optional
        Add `p_adjusted`, adjusting each term's p-value across all the topics of the fit.
    level : float
        The coverage of the intervals.
    uncertainty : {"global", "local"}
        For logistic-normal shares, as in STM and CTM: draw each document with the documents' mean
        posterior covariance, as R stm does by default, or with its own. Other fits use their own.
    num_samples, seed : int
        The number of posterior draws, and their seed.

    Returns
    -------
    Effects
        With `table`, `predict` and `contrast`.
    """
    _check_fit(fit)
    _check_options(link, robust, adjust, level, num_samples, seed)
    if uncertainty not in ("global", "local"):
        raise ValueError(f"uncertainty is 'global' or 'local', not {uncertainty!r}.")
    if not isinstance(formula, str):
        raise TypeError(f"formula is a string such as '~ party', not a {type(formula).__name__}.")
    for option, name in (("weights", weights), ("cluster", cluster)):
        if not isinstance(name, str | None):
            raise TypeError(f"{option}= names a column; pass a new column through metadata=.")
    shown = _outcomes(topics, fit.num_topics)
    needed = [*Formula(formula).mentioned, *(c for c in (weights, cluster) if c is not None)]
    data, replaced = _join(fit, metadata, list(dict.fromkeys(needed)))

    weight = np.ones(len(data)) if weights is None else _weights(weights, data)
    kept = np.flatnonzero(weight)
    data, weight = data.iloc[kept], weight[kept]
    design = Design.freeze(formula, data)
    robust = robust or link == "logit" or weights is not None or cluster is not None
    regression = _regression(design, data, weight, cluster, robust, link)

    singles = [(topic,) for topic in range(fit.num_topics)] if adjust else []
    outcomes = list(dict.fromkeys([*singles, *shown.values()]))
    source = _with_mean_covariance(fit) if uncertainty == "global" else fit
    pooled = _compose(source, regression, outcomes, kept, num_samples, seed)

    if unmodelled := [c for c in design.columns if c not in fit._prior_columns or c in replaced]:
        warnings.warn(
            f"The model's prior on topic shares did not include {listed(unmodelled)}, so these "
            "effects are shrunk towards zero, most on short texts. To lessen that, fit STM, "
            f"DMR or CPF with prevalence={formula!r}.",
            stacklevel=2,
        )
    elif design.columns and fit._lengths is not None and fit._lengths[kept].mean() < FEW_TOKENS:
        # The draws hold the prior's coefficients fixed, and on short texts the prior weighs much.
        warnings.warn(
            f"The documents average {fit._lengths[kept].mean():.0f} tokens, so their shares lean "
            "on the model's fitted prior: effects may be understated, and intervals too narrow. "
            "Check a marginal result against refits with the covariate shuffled.",
            stacklevel=2,
        )
    if not fit._has_uncertainty:
        warnings.warn(
            "This fit is a point estimate, so the intervals treat its topic shares as known.",
            stacklevel=2,
        )
    if failed := [name for name, o in shown.items() if np.isnan(pooled[o].mean).any()]:
        cause = ", or is exactly 0 or 1 throughout some group" if link == "logit" else ""
        warnings.warn(
            f"There is no estimate for topics {listed(failed)}, whose rows hold NaN: the share is "
            f"the same in every document{cause}.",
            stacklevel=2,
        )
    columns = data[list(design.columns)]
    return Effects(design, columns, regression, pooled, shown, level, adjust, fit)


def _with_mean_covariance(fit: Any) -> Any:
    """A copy of the fit in which all documents' Laplace factors have their mean covariance."""
    if not hasattr(fit, "_record"):
        return fit
    factors = dict(fit._record.factors)
    for name, factor in factors.items():
        if hasattr(factor, "root"):
            mean = np.einsum("dij,dkj->ik", factor.root, factor.root, dtype=float) / len(
                factor.root
            )
            root = np.linalg.cholesky(mean).astype(factor.root.dtype)
            factors[name] = factor._replace(root=np.broadcast_to(root, factor.root.shape))
    other = copy.copy(fit)
    other._record = dataclasses.replace(fit._record, factors=factors)
    return other


def _compose(
    fit: Any,
    regression: Regression,
    outcomes: list[Outcome],
    kept: np.ndarray,
    num_samples: int,
    seed: int,
) -> dict[Outcome, Pooled]:
    size = len(regression.basis)
    if len(outcomes) * size * max(size, num_samples) > MAX_CELLS:
        raise ValueError(
            f"{size} terms for each of {len(outcomes)} topics need too much memory; "
            "use a smaller formula, or ask for fewer topics without adjust=."
        )
    draws: Iterable[Any] = [fit.doc_topic]
    if fit._has_uncertainty:
        draws = (shares for _, shares in fit._topic_draws(int(num_samples), int(seed)))
    coefficients: dict[Outcome, list[np.ndarray]] = {outcome: [] for outcome in outcomes}
    within = {outcome: np.zeros((size, size)) for outcome in outcomes}
    for shares in draws:
        by_topic = np.ascontiguousarray(np.asarray(shares)[kept].T, dtype=np.float64)
        # One outcome at a time, so that not even rounding depends on which others were asked for.
        for outcome in outcomes:
            estimate, covariance = regression.fit(by_topic[list(outcome)].sum(0).clip(0.0, 1.0))
            coefficients[outcome].append(estimate)
            within[outcome] += covariance
    pooled = {}
    for outcome, estimates in coefficients.items():
        mean = np.mean(estimates, axis=0)
        covariance = within[outcome] / len(estimates)
        pooled[outcome] = Pooled(mean, covariance, estimates - mean, regression.residual_df)
    return pooled


def _regression(
    design: Design,
    data: pd.DataFrame,
    weights: np.ndarray,
    cluster: str | None,
    robust: bool,
    link: str,
) -> Regression:
    x = design.encode(data)
    if len(x) == x.shape[1]:
        raise ValueError(
            f"The formula {design.key!r} has as many terms as there are documents ({len(x)}), "
            "which leaves nothing to estimate the errors from. Use fewer terms."
        )
    if np.ptp(weights) > 0:
        check_rank(x * np.sqrt(weights)[:, None], design.names, "the weighted design")
    codes = None
    if cluster is not None:
        groups = Factor.freeze(cluster, data)
        codes, count = groups.encode(data), len(groups.levels)
        if count == 1:
            raise ValueError(f"cluster={cluster!r} has one group; clustering needs many.")
        if count < FEW_CLUSTERS:
            warnings.warn(
                f"{cluster!r} has only {count} clusters; with fewer than {FEW_CLUSTERS}, "
                "clustered standard errors are often too small.",
                stacklevel=3,
            )
    regression = Regression(x, weights, codes, robust, link)
    if robust:
        visible = regression.visible_variance(design.to_original @ regression.basis)
        if terms := [name for name, v in zip(design.names, visible, strict=True) if v < 0.6]:
            warnings.warn(
                f"The standard errors of {listed(terms)} are too small to report: each rests on "
                f"very few {'documents' if cluster is None else 'clusters'}.",
                stacklevel=3,
            )
    return regression


def _join(
    fit: Any, metadata: pd.DataFrame | None, names: list[str]
) -> tuple[pd.DataFrame, set[str]]:
    """Return the named columns in the fit's row order, and those that `metadata` changed."""
    ids, own = fit.doc_ids, fit._metadata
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
                warnings.warn(
                    f"metadata= replaces the fit's {name!r}, from which it differs in documents "
                    f"{listed(ids[differs])}. If you did not mean that, check its index.",
                    stacklevel=3,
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


def _outcomes(topics: Any, num_topics: int) -> dict[int | str, Outcome]:
    """Map each row label of the result to the topics that it adds up."""

    def members(item: Any) -> Outcome:
        numbers = list(item) if pd.api.types.is_list_like(item) else [item]
        for number in numbers:
            if not (_is_whole(number) and 0 <= number < num_topics):
                raise ValueError(f"Topics are numbered from 0 to {num_topics - 1}; got {number!r}.")
        if not numbers or len(set(numbers)) < len(numbers):
            raise ValueError(f"A sum needs one topic or more, each named once; got {item!r}.")
        return tuple(sorted(map(int, numbers)))

    if topics is None:
        topics = range(num_topics)
    shown: dict[int | str, Outcome]
    if isinstance(topics, Mapping):
        shown = {name: members(item) for name, item in topics.items()}
    else:
        sums = map(members, topics if pd.api.types.is_list_like(topics) else [topics])
        shown = {s[0] if len(s) == 1 else "+".join(map(str, s)): s for s in sums}
    if not shown:
        raise ValueError("topics is empty; leave it out to get every topic.")
    return shown


def _check_fit(fit: Any) -> None:
    if not hasattr(fit, "_topic_draws") or not hasattr(fit, "doc_topic"):
        raise TypeError(
            "estimate_effect needs a fit with topic shares, such as the result of "
            f"topica.LDA(...).fit(corpus); got a {type(fit).__name__}."
        )
    if fit._signed:
        raise ValueError(
            "This fit's documents have signed scores, not topic shares, so it has no effects on "
            "shares. Fit a model such as STM, LDA or NMF."
        )


def _check_options(
    link: str, robust: bool, adjust: str | None, level: float, num_samples: int, seed: int
) -> None:
    if link not in ("identity", "logit"):
        raise ValueError(f"link is 'identity' or 'logit', not {link!r}.")
    if not isinstance(robust, bool | np.bool_):
        raise TypeError(f"robust is True or False, not {robust!r}.")
    if adjust is not None and adjust not in ADJUSTMENTS:
        raise ValueError(f"adjust is None or one of {listed(ADJUSTMENTS)}, not {adjust!r}.")
    if not (isinstance(level, Real) and 0 < level < 1):
        raise ValueError(f"level is between 0 and 1, such as 0.95, not {level!r}.")
    if not (_is_whole(num_samples) and 2 <= num_samples <= MAX_SAMPLES):
        raise ValueError(f"num_samples is a whole number from 2 to {MAX_SAMPLES}: {num_samples!r}.")
    if not (_is_whole(seed) and seed >= 0):
        raise ValueError(f"seed is a whole number, 0 or more, not {seed!r}.")


def _is_whole(value: Any) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool)

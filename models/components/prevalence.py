"""Covariates in the prior on a document's topics: what STM, DMR, CPF and CSPF share."""

from typing import Any, ClassVar

import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
from jax import Array

from topica.corpus.covariates.formula import Formula
from topica.corpus.messages import warn
from topica.fitted.fit import Fit
from topica.fitted.intervals import interval_columns
from topica.inference.options import check_positive
from topica.inference.tracing.docs import Docs

INTERCEPT_ONLY = "~ 1"
DRAWS = 1000


def check_prevalence(prevalence: str, effect_scale: float) -> dict[str, Any]:
    """These two settings, checked. A formula's columns are checked at the fit."""
    if not isinstance(prevalence, str):
        raise TypeError(
            f"prevalence is a formula such as '~ party + s(day)', not a {type(prevalence).__name__}"
            "; put the covariates in the corpus's metadata, and name them"
        )
    Formula(prevalence)
    return {"prevalence": prevalence, "effect_scale": check_positive("effect_scale", effect_scale)}


def regression(docs: Docs, num_topics: int, prevalence: str | None, effect_scale: float) -> Array:
    """The standardised design times the site `coefficients` (P, K), of shape (n, K)."""
    design = docs.design(prevalence or INTERCEPT_ONLY)
    prior = dist.Normal(0.0, effect_scale).expand((design.shape[1], num_topics))
    return design @ numpyro.sample("coefficients", prior.to_event())


class PrevalenceFit(Fit):
    """The result of a program that calls `regression` with its setting `prevalence`.

    Attributes
    ----------
    relative_coefficients : bool
        Set by a subclass whose program identifies only differences between topics, as a softmax
        does. Each term's coefficients are then reported less their mean over the topics.
    """

    relative_coefficients: ClassVar[bool] = False

    @property
    def coefficients(self) -> pd.DataFrame:
        """The prior's regression, with a row for each term and a column for each topic.

        These are posterior means on a log scale, for one unit of the metadata's own. For effects
        on shares, use `topica.estimate_effect`.
        """
        values = self._in_own_units(self.estimates["coefficients"])
        return pd.DataFrame(values, self._terms.index, self.topic_names)

    def coefficient_table(self) -> pd.DataFrame:
        """`coefficients` by `topic` and `term`: `estimate`, `se`, and a 95% `lower` and `upper`.

        A dead topic's rows hold NaN. The last column is `topic_name`.
        """
        if not self._is_sampled:
            warn(
                "This fit was not sampled, so its coefficients' intervals are too narrow. Fit with "
                "method='gibbs', or use topica.estimate_effect, whose intervals need no sampler."
            )
        drawn = self._in_own_units(self.site_draws(["coefficients"], DRAWS)["coefficients"])
        columns = interval_columns(self.coefficients.to_numpy().T, draws=drawn.swapaxes(1, 2))
        rows = pd.MultiIndex.from_product(
            [range(self.num_topics), self._terms.index], names=["topic", "term"]
        )
        table = pd.DataFrame(columns, rows)
        table.loc[self._dead()[rows.get_level_values("topic")]] = np.nan
        names = np.array(self.topic_names, object)[rows.get_level_values("topic")]
        return table.assign(topic_name=names).reset_index()

    @property
    def _terms(self) -> pd.DataFrame:
        return self.fitted_docs.terms(self.model.settings["prevalence"] or INTERCEPT_ONLY)

    def _in_own_units(self, coefficients: np.ndarray) -> np.ndarray:
        values = self._terms.to_numpy() @ coefficients.astype(float)
        return values - values.mean(-1, keepdims=True) if self.relative_coefficients else values

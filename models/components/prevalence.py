"""Covariates in the prior on a document's topics: what STM, DMR, CPF and CSPF share."""

from typing import Any

import numpyro
import numpyro.distributions as dist
import pandas as pd
from jax import Array

from topica.corpus.covariates.formula import Formula
from topica.fitted.fit import Fit
from topica.inference.options import check_positive
from topica.inference.tracing.docs import Docs

INTERCEPT_ONLY = "~ 1"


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
    """The result of a program that calls `regression` with its setting `prevalence`."""

    @property
    def coefficients(self) -> pd.DataFrame:
        """The prior's regression, with a row for each term and a column for each topic.

        These are posterior means on a log scale, for one unit of the metadata's own. For effects
        on shares, with intervals, use `topica.estimate_effect`.
        """
        terms = self.fitted_docs.terms(self.model.settings["prevalence"] or INTERCEPT_ONLY)
        values = terms.to_numpy() @ self.estimates["coefficients"].astype(float)
        return pd.DataFrame(values, terms.index, self.topic_names)

"""Covariates in the prior on a document's topics: what STM, DMR, CPF and CSPF share."""

from typing import Any

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
from jax import Array

from topica.corpus.covariates.formula import Formula
from topica.fitted.fit import Fit
from topica.inference.options import check_positive
from topica.inference.tracing.docs import Docs, covariate_key

INTERCEPT_ONLY = "~ 1"


def prevalence_settings(prevalence: str, effect_scale: float) -> dict[str, Any]:
    """The checked settings. A formula's syntax is checked here, and its columns at the fit."""
    if not isinstance(prevalence, str):
        raise TypeError(
            f"prevalence is a formula such as '~ party + s(day)', not a {type(prevalence).__name__}"
            "; put the covariates in the corpus's metadata, and name them"
        )
    Formula(prevalence)
    return {"prevalence": prevalence, "effect_scale": check_positive("effect_scale", effect_scale)}


def regression(docs: Docs, num_topics: int, prevalence: str, effect_scale: float) -> Array:
    """The standardised design times the site `coefficients` (P, K), of shape (n, K)."""
    design = docs.design(prevalence)
    prior = dist.Normal(0.0, effect_scale).expand((design.shape[1], num_topics))
    return design @ numpyro.sample("coefficients", prior.to_event())


def concentrations(
    docs: Docs, num_topics: int, prevalence: str, effect_scale: float, alpha: float
) -> Array:
    """alpha * exp(regression), (n, K): the shapes of a Dirichlet or of Gammas."""
    return alpha * jnp.exp(regression(docs, num_topics, prevalence, effect_scale))


class PrevalenceFit(Fit):
    @property
    def coefficients(self) -> pd.DataFrame:
        """The prior's regression, with a row for each term and a column for each topic.

        These are posterior means on a log scale, for one unit of the metadata's own. For effects
        on shares, with intervals, use `topica.estimate_effect`.
        """
        formula = self.model.settings["prevalence"] or INTERCEPT_ONLY
        design: Any = self._record.covariates[covariate_key("design", formula)]
        terms = pd.Index(design.names, name="term")
        return pd.DataFrame(design.to_original @ self._coefficients(), terms, self.topic_names)

    def _coefficients(self) -> np.ndarray:
        return self.estimates["coefficients"].astype(float)

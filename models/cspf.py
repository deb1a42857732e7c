"""Covariate seeded Poisson factorization."""

from collections.abc import Mapping, Sequence

import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist

from topica import Docs, PoissonFactors
from topica.components import (
    KeywordFit,
    KeywordModel,
    PrevalenceFit,
    check_prevalence,
    gamma_topics,
    keyword_prior,
    regression,
)
from topica.models.pf import gamma_priors


def cspf(
    docs: Docs,
    num_topics: int,
    keywords: Mapping[str, Sequence[str]],
    num_residual_topics: int,  # counted in num_topics
    keyword_weight: float | None,
    prevalence: str,
    effect_scale: float,
    alpha: float,
    eta: float | None,
    rate: float,
) -> None:
    prior = keyword_prior(docs, num_topics, keywords, keyword_weight, eta)
    topics = gamma_topics(docs, num_topics, prior, rate)
    shapes = alpha * jnp.exp(regression(docs, num_topics, prevalence, effect_scale))
    with docs.plate():
        shares = numpyro.sample("doc_topic", dist.Gamma(shapes, rate).to_event(1))
        numpyro.sample("words", PoissonFactors(shares, topics), obs=docs.counts)


class CSPFFit(KeywordFit, PrevalenceFit):
    """Named topics, with `coefficients`."""


class CSPF(KeywordModel):
    """Poisson factorization with the keywords of `SPF` and the covariates of `CPF`.

    ::

        coefficients[p, k] ~ Normal(0, effect_scale)       (P, K), on the standardised design x
        beta[k, v]   ~ Gamma(eta + keyword_weight * is_keyword[k, v], rate)
        theta[d, k]  ~ Gamma(alpha * exp(x[d] @ coefficients[:, k]), rate)
        counts[d, v] ~ Poisson(theta[d] @ beta[:, v])

    Parameters
    ----------
    keywords : dict
        Each named topic's words, which pass through the corpus's own case folding and stemming.
    num_residual_topics : int
        Further topics, without keywords, for whatever else the corpus is about.
    keyword_weight : float, optional
        A keyword's extra pseudo-count in its topic: by default D / 100, and at least 1.
    prevalence : str
        A formula over the metadata, such as ``"~ party + s(day)"``.
    effect_scale, alpha, eta, rate : float
        As in `CPF`.
    seed : int

    References
    ----------
    See `SPF` and `CPF`.
    """

    purpose = "How covariates shift topics that you define"
    needs = (
        "a few words for each named topic (keywords) and a formula over the metadata (prevalence)"
    )
    result_type = CSPFFit

    def __init__(
        self,
        keywords: Mapping[str, Sequence[str]],
        *,
        num_residual_topics: int = 0,
        keyword_weight: float | None = None,
        prevalence: str,
        effect_scale: float = 1.0,
        alpha: float = 0.3,
        eta: float | None = None,
        rate: float = 0.3,
        seed: int = 0,
    ) -> None:
        priors = check_prevalence(prevalence, effect_scale) | gamma_priors(alpha, eta, rate)
        super().__init__(
            cspf, keywords, num_residual_topics, keyword_weight, seed=seed, settings=priors
        )

"""Covariate Poisson factorization."""

import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist

from topica import Docs, Model, PoissonFactors
from topica.components import PrevalenceFit, check_prevalence, gamma_topics, regression
from topica.models.pf import gamma_priors


def cpf(
    docs: Docs,
    num_topics: int,
    prevalence: str,
    effect_scale: float,
    alpha: float,
    eta: float | None,
    rate: float,
) -> None:
    topics = gamma_topics(docs, num_topics, eta, rate)
    shapes = alpha * jnp.exp(regression(docs, num_topics, prevalence, effect_scale))
    with docs.plate():
        shares = numpyro.sample("doc_topic", dist.Gamma(shapes, rate).to_event(1))
        numpyro.sample("words", PoissonFactors(shares, topics), obs=docs.counts)


class CPF(Model):
    """Poisson factorization in which covariates set the prior on a document's intensities.

    ::

        coefficients[p, k] ~ Normal(0, effect_scale)       (P, K), on the standardised design x
        beta[k, v]   ~ Gamma(eta, rate)                    (K, V)
        theta[d, k]  ~ Gamma(alpha * exp(x[d] @ coefficients[:, k]), rate)
        counts[d, v] ~ Poisson(theta[d] @ beta[:, v])

    The fit adds `coefficients`: changes in the log of a topic's expected intensity.

    Parameters
    ----------
    num_topics : int
    prevalence : str
        A formula over the metadata, such as ``"~ party + s(day)"``.
    effect_scale : float
        The prior's standard deviation for the effect of one standard deviation of a term.
    alpha, eta, rate : float
        As in `PF`. The intercepts multiply `alpha`.
    seed : int

    References
    ----------
    The Poisson factorization of `PF`, with the log-linear prior of `DMR`.
    """

    purpose = "PF in which covariates shift topics' intensities"
    needs = "a formula over the metadata (prevalence)"
    result_type = PrevalenceFit

    def __init__(
        self,
        num_topics: int = 10,
        *,
        prevalence: str,
        effect_scale: float = 1.0,
        alpha: float = 0.3,
        eta: float | None = None,
        rate: float = 0.3,
        seed: int = 0,
    ) -> None:
        settings = check_prevalence(prevalence, effect_scale) | gamma_priors(alpha, eta, rate)
        super().__init__(cpf, num_topics, seed=seed, settings=settings)

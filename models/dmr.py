"""Dirichlet-multinomial regression."""

import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist

from topica import Admixture, Docs, Model
from topica.components import (
    PrevalenceFit,
    check_prevalence,
    check_prior,
    dirichlet_topics,
    hyperparameter,
    log_normal,
    regression,
)


def dmr(
    docs: Docs,
    num_topics: int,
    prevalence: str,
    effect_scale: float,
    alpha: float | None,
    eta: float | None,
) -> None:
    topics = dirichlet_topics(docs, num_topics, eta)
    scale = hyperparameter("alpha", alpha, log_normal(0.2, 1.5))
    prior = scale * jnp.exp(regression(docs, num_topics, prevalence, effect_scale))
    with docs.plate():
        shares = numpyro.sample("doc_topic", dist.Dirichlet(prior))
        numpyro.sample("words", Admixture(shares, topics), obs=docs.counts)


class DMR(Model):
    """Dirichlet-multinomial regression: LDA in which covariates set each document's prior.

    ::

        coefficients[p, k] ~ Normal(0, effect_scale)       (P, K), on the standardised design x
        topic_word[k] ~ Dirichlet(eta)                     (K, V)
        doc_topic[d]  ~ Dirichlet(alpha * exp(x[d] @ coefficients))
        counts[d]     ~ Multinomial(doc_topic[d] @ topic_word)

    The fit adds `coefficients`.

    Parameters
    ----------
    num_topics : int
    prevalence : str
        A formula over the metadata, such as ``"~ party + s(day)"``.
    effect_scale : float
        The prior's standard deviation for the effect of one standard deviation of a term.
    alpha : float, optional
        The concentration that the intercepts multiply. If absent, it is learned.
    eta : float, optional
        As in `LDA`.
    seed : int

    References
    ----------
    Mimno and McCallum (2008). Topic models conditioned on arbitrary features with
    Dirichlet-multinomial regression. UAI.
    """

    purpose = "LDA in which covariates shift which topics are used"
    needs = "a formula over the metadata (prevalence)"
    result_type = PrevalenceFit

    def __init__(
        self,
        num_topics: int = 10,
        *,
        prevalence: str,
        effect_scale: float = 1.0,
        alpha: float | None = None,
        eta: float | None = None,
        seed: int = 0,
    ) -> None:
        priors = {"alpha": check_prior("alpha", alpha), "eta": check_prior("eta", eta)}
        settings = check_prevalence(prevalence, effect_scale) | priors
        super().__init__(dmr, num_topics, seed=seed, settings=settings)

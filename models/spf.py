"""Seeded Poisson factorization."""

from collections.abc import Mapping, Sequence

import numpyro

from topica import Docs, PoissonFactors
from topica.components import KeywordModel, gamma_shares, gamma_topics, keyword_prior
from topica.models.pf import gamma_priors


def spf(
    docs: Docs,
    num_topics: int,
    keywords: Mapping[str, Sequence[str]],
    num_residual_topics: int,  # counted in num_topics
    keyword_weight: float | None,
    alpha: float,
    eta: float | None,
    rate: float,
) -> None:
    prior = keyword_prior(docs, num_topics, keywords, keyword_weight, eta)
    topics = gamma_topics(docs, num_topics, prior, rate)
    shares = gamma_shares(docs, num_topics, alpha, rate)
    with docs.plate():
        numpyro.sample("words", PoissonFactors(shares, topics), obs=docs.counts)


class SPF(KeywordModel):
    """Poisson factorization in which keywords add prior mass to named topics.

    ::

        beta[k, v]   ~ Gamma(eta + keyword_weight * is_keyword[k, v], rate)
        theta[d, k]  ~ Gamma(alpha, rate)                  (D, K)
        counts[d, v] ~ Poisson(theta[d] @ beta[:, v])

    The paper adds a second Gamma to a keyword's intensity; at one rate, their sum is this one.
    Topics come in the keywords' order and under their names, and then the residual ones.

    Parameters
    ----------
    keywords : dict
        Each named topic's words, which pass through the corpus's own case folding and stemming.
    num_residual_topics : int
        Further topics, without keywords, for whatever else the corpus is about.
    keyword_weight : float, optional
        A keyword's extra pseudo-count in its topic: by default D / 100, and at least 1.
    alpha, eta, rate : float
        As in `PF`.
    seed : int

    References
    ----------
    Prostmaier, Vávra, Grün and Hofmarcher (2025). Seeded Poisson factorization: leveraging domain
    knowledge to fit topic models.
    """

    purpose = "PF with topics that you define beforehand"
    needs = "a few words for each named topic (keywords)"

    def __init__(
        self,
        keywords: Mapping[str, Sequence[str]],
        *,
        num_residual_topics: int = 0,
        keyword_weight: float | None = None,
        alpha: float = 0.3,
        eta: float | None = None,
        rate: float = 0.3,
        seed: int = 0,
    ) -> None:
        priors = gamma_priors(alpha, eta, rate)
        super().__init__(
            spf, keywords, num_residual_topics, keyword_weight, seed=seed, settings=priors
        )

"""Poisson factorization."""

import numpyro

from topica import Docs, Model, PoissonFactors
from topica.components import check_positive, check_prior, gamma_shares, gamma_topics


def pf(docs: Docs, num_topics: int, alpha: float, eta: float | None, rate: float) -> None:
    topics = gamma_topics(docs, num_topics, eta, rate)
    shares = gamma_shares(docs, num_topics, alpha, rate)
    with docs.plate():
        numpyro.sample("words", PoissonFactors(shares, topics), obs=docs.counts)


def gamma_priors(alpha: float, eta: float | None, rate: float) -> dict[str, float | None]:
    """The checked settings of a Poisson factorization."""
    return {
        "alpha": check_positive("alpha", alpha),
        "eta": check_prior("eta", eta),
        "rate": check_positive("rate", rate),
    }


class PF(Model):
    """Poisson factorization: a document's length is part of what its topics explain.

    ::

        beta[k, v]   ~ Gamma(eta, rate)                    (K, V)
        theta[d, k]  ~ Gamma(alpha, rate)                  (D, K)
        counts[d, v] ~ Poisson(theta[d] @ beta[:, v])

    The intensities are ``fit.estimates["topic_word"]`` and ``fit.estimates["doc_topic"]``. The
    fit's own `topic_word` and `doc_topic` are shares of tokens.

    Parameters
    ----------
    num_topics : int
    alpha, eta : float
        The shapes of the documents' and the topics' priors. By default `eta` is as in `LDA`.
    rate : float
        The rate of both.
    seed : int

    References
    ----------
    Gopalan, Hofman and Blei (2015). Scalable recommendation with hierarchical Poisson
    factorization. UAI.
    """

    purpose = "Topics where a document's length carries meaning"
    needs = "counts"

    def __init__(
        self,
        num_topics: int = 10,
        *,
        alpha: float = 0.3,
        eta: float | None = None,
        rate: float = 0.3,
        seed: int = 0,
    ) -> None:
        super().__init__(pf, num_topics, seed=seed, settings=gamma_priors(alpha, eta, rate))

"""Latent Dirichlet allocation."""

import numpyro

from topica import Admixture, Docs, Model
from topica.components import check_prior, dirichlet_shares, dirichlet_topics


def lda(docs: Docs, num_topics: int, alpha: float | None, eta: float | None) -> None:
    topics = dirichlet_topics(docs, num_topics, eta)
    shares = dirichlet_shares(docs, num_topics, alpha)
    with docs.plate():
        numpyro.sample("words", Admixture(shares, topics), obs=docs.counts)


class LDA(Model):
    """Latent Dirichlet allocation: each document mixes K topics.

    ::

        topic_word[k] ~ Dirichlet(eta)                     (K, V)
        doc_topic[d]  ~ Dirichlet(alpha)                   (D, K)
        counts[d]     ~ Multinomial(doc_topic[d] @ topic_word)

    Parameters
    ----------
    num_topics : int
    alpha : float, optional
        The documents' prior. If absent, one value per topic is learned: ``fit.estimates["alpha"]``.
    eta : float, optional
        The topics' prior. If absent, it is learned.
    seed : int

    References
    ----------
    Blei, Ng and Jordan (2003). Latent Dirichlet allocation. JMLR 3.
    """

    purpose = "A first look at any corpus"
    needs = "counts"

    def __init__(
        self,
        num_topics: int = 10,
        *,
        alpha: float | None = None,
        eta: float | None = None,
        seed: int = 0,
    ) -> None:
        settings = {"alpha": check_prior("alpha", alpha), "eta": check_prior("eta", eta)}
        super().__init__(lda, num_topics, seed=seed, settings=settings)

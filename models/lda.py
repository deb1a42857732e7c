"""Latent Dirichlet allocation."""

import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from numpyro.distributions import constraints

from topica.fitted.model import Model
from topica.inference.docs import Docs
from topica.inference.options import positive
from topica.likelihoods import Admixture
from topica.models.parts import ETA, dirichlet_topics, first_alpha


def lda(docs: Docs, num_topics: int, alpha: float | None, eta: float) -> None:
    topics = dirichlet_topics(docs, num_topics, eta)
    prior = jnp.full(num_topics, alpha or first_alpha(num_topics))
    if alpha is None:
        prior = numpyro.param("alpha", prior, constraint=constraints.positive)
    with docs.plate():
        shares = numpyro.sample("doc_topic", dist.Dirichlet(prior))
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
        The documents' prior. If absent, one value a topic is learned: ``fit.estimates["alpha"]``.
    eta : float
        The topics' prior.
    seed : int

    References
    ----------
    Blei, Ng and Jordan (2003). Latent Dirichlet allocation. JMLR 3.
    """

    def __init__(
        self, num_topics: int = 10, *, alpha: float | None = None, eta: float = ETA, seed: int = 0
    ) -> None:
        alpha = None if alpha is None else positive("alpha", alpha)
        settings = {"alpha": alpha, "eta": positive("eta", eta)}
        super().__init__(lda, num_topics, seed=seed, settings=settings)

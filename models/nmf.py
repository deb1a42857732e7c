"""Non-negative matrix factorization."""

import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from numpyro.infer.autoguide import AutoDelta

from topica import Docs, GaussianFactors, Model, PoissonFactors
from topica.components import check_positive

LIKELIHOODS = {"frobenius": GaussianFactors, "kl": PoissonFactors}


def nmf(docs: Docs, num_topics: int, loss: str, penalty: float) -> None:
    with numpyro.plate("topics", num_topics):
        prior = dist.Exponential(jnp.full(docs.num_words, penalty)).to_event(1)
        topics = numpyro.sample("topic_word", prior)
    with docs.plate():
        prior = dist.Exponential(jnp.full(num_topics, penalty)).to_event(1)
        shares = numpyro.sample("doc_topic", prior)
        numpyro.sample("words", LIKELIHOODS[loss](shares, topics), obs=docs.counts)


class NMF(Model):
    """Non-negative matrix factorization of counts or tf-idf weights: the mode of this program.

    ::

        H[k, v], W[d, k] ~ Exponential(penalty)            (K, V), (D, K)
        X ~ Normal(W @ H, 1)  or  Poisson(W @ H)

    W and H are ``fit.estimates["doc_topic"]`` and ``fit.estimates["topic_word"]``.

    Parameters
    ----------
    num_topics : int
    loss : {"frobenius", "kl"}
        Squared error, or the generalised Kullback-Leibler divergence.
    penalty : float
        The weight of the L1 penalty that the prior amounts to.
    seed : int

    References
    ----------
    Lee and Seung (1999). Learning the parts of objects by non-negative matrix factorization.
    Nature 401.
    """

    purpose = "Additive parts, without uncertainty"
    needs = "counts or tf-idf weights"

    def __init__(
        self, num_topics: int = 10, *, loss: str = "frobenius", penalty: float = 1e-3, seed: int = 0
    ) -> None:
        if loss not in LIKELIHOODS:
            raise ValueError(f"loss must be 'frobenius' or 'kl', not {loss!r}")
        settings = {"loss": loss, "penalty": check_positive("penalty", penalty)}
        super().__init__(nmf, num_topics, seed=seed, guide=AutoDelta, settings=settings)

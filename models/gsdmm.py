"""The Dirichlet-multinomial mixture, for short texts."""

from typing import Any

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist

from topica import Docs, Fit, Mixture, Model
from topica.components import TruncatedFit, check_positive, dirichlet_topics


def gsdmm(docs: Docs, num_topics: int, alpha: float, eta: float) -> None:
    topics = dirichlet_topics(docs, num_topics, eta, moves=True)
    weights = numpyro.sample("weights", dist.Dirichlet(jnp.full(num_topics, alpha)))
    # The documents in each cluster: what the weights' posterior mean adds to their prior.
    sizes = numpyro.deterministic("sizes", weights * (docs.num_docs + num_topics * alpha) - alpha)
    with docs.plate():
        numpyro.sample("words", Mixture(weights, topics), obs=docs.counts)
        in_use = Mixture(weights * occupied(sizes), topics)
        numpyro.deterministic("doc_topic", in_use.membership(docs.counts))


def occupied(sizes: Any) -> Any:
    """Which clusters hold half a document or more. The largest always counts."""
    return (sizes >= 0.5) | (sizes == sizes.max())


class GSDMMFit(TruncatedFit):
    """Its topics are the clusters that hold half a document or more, largest first."""

    topic_sites = ("topic_word", "doc_topic", "weights", "sizes")

    @property
    def doc_cluster(self) -> np.ndarray:
        """Each document's likeliest topic, (D,)."""
        return self.doc_topic.argmax(1)

    def select_topics(self, full: Fit) -> np.ndarray:
        sizes = full.estimates["sizes"]
        return np.argsort(-sizes, kind="stable")[: occupied(sizes).sum()]

    def describe_truncation(self, full: Fit) -> str:
        used = len(self.topic_rows)
        return f"all {used} clusters are in use; raise num_topics" * (used == full.num_topics)


class GSDMM(Model):
    """The Dirichlet-multinomial mixture: one topic per document, and unused topics empty out.

    ::

        topic_word[k] ~ Dirichlet(eta)                     (K, V)
        weights       ~ Dirichlet(alpha)                   (K,)
        cluster[d]    ~ Categorical(weights)               summed out
        counts[d]     ~ Multinomial(topic_word[cluster[d]])

    It keeps the usual name, whose GS is for Gibbs sampling, but is fitted variationally. The fit
    adds `doc_cluster`, and its `doc_topic` is the probability of each cluster.

    Parameters
    ----------
    num_topics : int
        An upper bound. The fit's `num_topics` is the number of clusters in use.
    alpha : float
        The prior of the clusters' weights.
    eta : float
        The topics' prior. A smaller one gives more, and narrower, clusters.
    seed : int

    References
    ----------
    Yin and Wang (2014). A Dirichlet multinomial mixture model-based approach for short text
    clustering. KDD.
    """

    purpose = "Clustering short texts, one topic each"
    needs = "counts"
    result_type = GSDMMFit

    def __init__(
        self, num_topics: int = 100, *, alpha: float = 0.1, eta: float = 0.1, seed: int = 0
    ) -> None:
        settings = {"alpha": check_positive("alpha", alpha), "eta": check_positive("eta", eta)}
        super().__init__(gsdmm, num_topics, seed=seed, settings=settings)

"""Latent semantic analysis."""

from collections.abc import Mapping

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro.infer.autoguide import AutoDelta

from topica import Docs, Fit, GaussianFactors, Model
from topica.components import check_positive


def lsa(docs: Docs, num_topics: int, scale: float) -> None:
    with numpyro.plate("topics", num_topics):
        topics = numpyro.sample(
            "loadings", dist.Normal(jnp.zeros(docs.num_words), scale).to_event(1)
        )
    with docs.plate():
        scores = numpyro.sample("scores", dist.Normal(jnp.zeros(num_topics), scale).to_event(1))
        numpyro.sample("words", GaussianFactors(scores, topics), obs=docs.counts)


def principal_axes(sites: Mapping[str, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Any rotation of the factors fits as well: report the orthonormal one, largest axis first."""
    loadings = sites["loadings"].astype(float)
    axes = np.linalg.svd(loadings, full_matrices=False)[2]
    axes *= np.sign(axes[np.arange(len(axes)), np.abs(axes).argmax(1)])[:, None]
    return axes, sites["scores"] @ (loadings @ axes.T)


class LSAFit(Fit):
    @property
    def singular_values(self) -> np.ndarray:
        """The K largest singular values of the matrix."""
        return np.linalg.norm(self.doc_topic, axis=0)


class LSA(Model):
    """Latent semantic analysis of counts or tf-idf weights: the mode of this program.

    ::

        loadings[k, v], scores[d, k] ~ Normal(0, scale)    (K, V), (D, K)
        X ~ Normal(scores @ loadings, 1)

    The mode is the truncated singular value decomposition, with each value less ``scale**-2``.
    `topic_word` holds the right singular vectors and `doc_topic` the documents' coordinates: both
    are signed. The fit adds `singular_values`.

    Parameters
    ----------
    num_topics : int
    scale : float
    seed : int

    References
    ----------
    Deerwester, Dumais, Furnas, Landauer and Harshman (1990). Indexing by latent semantic
    analysis. JASIS 41.
    """

    purpose = "A signed low-rank embedding"
    needs = "counts or tf-idf weights"
    result_type = LSAFit
    default_init = "svd"

    def __init__(self, num_topics: int = 10, *, scale: float = 100.0, seed: int = 0) -> None:
        settings = {"scale": check_positive("scale", scale)}
        super().__init__(
            lsa, num_topics, seed=seed, guide=AutoDelta, adapter=principal_axes, settings=settings
        )

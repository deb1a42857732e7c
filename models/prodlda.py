"""ProdLDA: topics multiply, and an encoder network infers the shares."""

import math
from collections.abc import Mapping

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax import Array
from numpyro.distributions import constraints
from scipy.special import softmax

from topica import Docs, Model
from topica.components import check_integer, check_positive

LEADING = 0.02  # of the documents describe the topics; with more, common words crowd out the rest


def prodlda(docs: Docs, num_topics: int, hidden: int, scale: float) -> None:
    uniform = jnp.full((num_topics, docs.num_words), 1 / docs.num_words)
    topics = numpyro.param("topic_word", uniform, constraint=constraints.positive)
    with docs.plate():
        logits = numpyro.sample("logits", dist.Normal(jnp.zeros(num_topics), scale).to_event(1))
        shares = numpyro.deterministic("doc_topic", jax.nn.softmax(logits))
        words = dist.Multinomial(docs.lengths, logits=shares @ jnp.log(topics))
        numpyro.sample("words", words, obs=docs.dense_counts)


def encoder(docs: Docs, num_topics: int, hidden: int, scale: float) -> None:
    def layer(name: str, inputs: Array, size: int, spread: float) -> Array:
        shape = inputs.shape[1], size
        weight = numpyro.param(f"{name}_weight", lambda key: spread * jax.random.normal(key, shape))
        return inputs @ weight + numpyro.param(f"{name}_bias", jnp.zeros(size))

    # Inputs of unit length do the work of the paper's batch norm, one document at a time.
    lengths = docs.lengths[:, None] + 1
    features = jax.nn.softplus(layer("hidden", jnp.sqrt(docs.dense_counts / lengths), hidden, 0.02))
    loc = layer("loc", features, num_topics, hidden**-0.5)
    width = layer("scale", jnp.hstack([features, jnp.log(lengths)]), num_topics, 0.01)
    with docs.plate():
        numpyro.sample("logits", dist.Normal(loc, jax.nn.softplus(width - 1)).to_event(1))


def typical_topics(sites: Mapping[str, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """The words of each topic's leading documents. No document may be near a pure topic."""
    shares = sites["doc_topic"].astype(float)
    count = math.ceil(LEADING * len(shares) / shares.shape[1])
    leading = np.argpartition(-shares, count - 1, axis=0)[:count]
    typical = shares[leading].mean(0)
    return softmax(typical @ np.log(sites["topic_word"].astype(float) + 1e-300), axis=1), shares


class ProdLDA(Model):
    """LDA with a product of topics in place of their mixture, fitted through an encoder.

    ::

        logits[d] ~ Normal(0, scale)                       (D, K)
        counts[d] ~ Multinomial(softmax(softmax(logits[d]) @ log(topics)))

    The topics, (K, V), are params. ``topic_word[k]`` is the word distribution of a document with
    the mean shares of the 2% / K of documents that have most of k. Documents are products of
    topics, so measures that assume a mixture, such as `topica.perplexity`, understate the fit.

    Parameters
    ----------
    num_topics : int
    hidden : int
        The width of the encoder's hidden layer.
    scale : float
        The prior's spread; larger values give documents fewer topics.
    seed : int

    References
    ----------
    Srivastava and Sutton (2017). Autoencoding variational inference for topic models. ICLR.
    """

    purpose = "Sharp topics, with a fast encoder for new documents"
    needs = "counts"

    def __init__(
        self, num_topics: int = 10, *, hidden: int = 100, scale: float = 5.0, seed: int = 0
    ) -> None:
        settings = {
            "hidden": check_integer("hidden", hidden),
            "scale": check_positive("scale", scale),
        }
        super().__init__(
            prodlda, num_topics, seed=seed, guide=encoder, adapter=typical_topics, settings=settings
        )

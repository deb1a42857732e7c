"""ProdLDA: topics multiply, and an encoder network infers the shares."""

import jax
import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from jax import Array

from topica.fitted.model import Model
from topica.inference.docs import Docs
from topica.inference.options import positive, whole


def prodlda(docs: Docs, num_topics: int, hidden: int, scale: float) -> None:
    uniform = jnp.full((num_topics, docs.num_words), 1 / docs.num_words)
    topics = numpyro.param("topic_word", uniform, constraint=dist.constraints.positive)
    with docs.plate():
        logits = numpyro.sample("logits", dist.Normal(jnp.zeros(num_topics), scale).to_event(1))
        shares = numpyro.deterministic("doc_topic", jax.nn.softmax(logits))
        words = dist.Multinomial(docs.lengths, logits=shares @ jnp.log(topics))
        numpyro.sample("words", words, obs=docs.dense_counts)


def encoder(docs: Docs, num_topics: int, hidden: int, scale: float) -> None:
    def layer(name: str, inputs: Array, size: int, gain: float = 1.0) -> Array:
        shape = inputs.shape[1], size
        weight = numpyro.param(
            f"{name}_weight", lambda key: gain * jax.random.normal(key, shape) / shape[0] ** 0.5
        )
        return inputs @ weight + numpyro.param(f"{name}_bias", jnp.zeros(size))

    lengths = docs.lengths[:, None] + 1
    features = jax.nn.softplus(layer("first", jnp.sqrt(docs.dense_counts / lengths), hidden))
    loc = layer("loc", features, num_topics)
    spread = jax.nn.softplus(
        layer("scale", jnp.hstack([features, jnp.log(lengths)]), num_topics, 0.1) - 1
    )
    with docs.plate():
        numpyro.sample("logits", dist.Normal(loc, spread).to_event(1))


class ProdLDA(Model):
    def __init__(
        self, num_topics: int = 10, *, hidden: int = 100, scale: float = 1.0, seed: int = 0
    ) -> None:
        settings = {"hidden": whole("hidden", hidden), "scale": positive("scale", scale)}
        super().__init__(prodlda, num_topics, seed=seed, guide=encoder, settings=settings)

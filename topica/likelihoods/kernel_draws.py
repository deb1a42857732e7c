"""The jax.numpy pass that draws the tokens' topics. `dispatch` says what it computes."""

import jax
import jax.numpy as jnp
from jax import Array

from topica.likelihoods import kernel
from topica.likelihoods.kernel_paths import as_runs
from topica.likelihoods.layout import SparseCounts


def draw_topics(
    key: Array, counts: SparseCounts, shares: Array, topics: Array, group: Array | None
) -> tuple[Array, Array]:
    table = kernel.as_table(topics)

    def tile(
        into: Array, rows: Array, words: Array, values: Array, key: Array
    ) -> tuple[Array, ...]:
        weights = kernel._take(table, words) * kernel._take(shares, rows)[:, None]
        total = weights.sum(-1)
        valid = (total > 0) & (total < jnp.inf) & (values > 0) & (values % 1 == 0)
        weights = jnp.where(valid[..., None], weights, 1)
        tokens = jax.random.multinomial(key, jnp.where(valid, values, 0), weights, dtype=into.dtype)
        failed = (~valid & (values != 0)).any(1, keepdims=True)
        return kernel._add(into, words, tokens), jnp.where(failed, jnp.nan, tokens.sum(1))

    by_doc, by_word = jnp.zeros_like(shares), jnp.zeros_like(table)
    for i, part in enumerate(as_runs(counts)):
        keys = jax.random.split(jax.random.fold_in(key, i), len(part.rows))
        by_word, tokens = kernel._over_tail(part, group, tile, by_word, keys)
        by_doc += tokens
    return by_doc, kernel._untabled(by_word, topics)

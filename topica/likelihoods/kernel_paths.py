"""The jax.numpy passes for topics in a tree. `dispatch` says what each computes."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from topica.likelihoods import kernel
from topica.likelihoods.layout import SparseCounts


def path_values(counts: SparseCounts, levels: Array, topics: Array, paths: np.ndarray) -> Array:
    tables = [topics[level].T for level in paths.T]

    def tail(_: None, rows: Array, words: Array, values: Array) -> tuple[None, Array]:
        own = kernel._take(levels, rows)
        mean = sum(own[:, i, None, None] * kernel._take(x, words) for i, x in enumerate(tables))
        logs = jnp.log(jnp.where(values[..., None] > 0, mean, 1))
        return None, jnp.einsum("sl,slp->sp", values, logs)

    parts = [kernel._over_tail(x, None, jax.checkpoint(tail), None)[1] for x in as_runs(counts)]
    return sum(parts[1:], parts[0])


def sweep_paths(
    counts: SparseCounts,
    levels: Array,
    topics: Array,
    paths: np.ndarray,
    chosen: Array,
    weight: Array,
) -> tuple[Array, Array]:
    along = topics[paths]

    def add(totals: Any, one: tuple[Array, Array]) -> tuple[Any, None]:
        for part in as_runs(counts):
            totals = jax.tree.map(jnp.add, totals, kernel.sweep(part, levels, along, *one)[1:])
        return totals, None

    zeros = jnp.zeros_like(levels), jnp.zeros_like(along)
    by_level, by_word = lax.scan(add, zeros, (chosen.T, weight.T))[0]
    return by_level, jnp.zeros_like(topics).at[paths].add(by_word)


def as_runs(counts: SparseCounts) -> list[SparseCounts]:
    """Layouts without a head that add up to `counts`, for passes that are no matrix product."""
    if not counts.head.size:
        return [counts]
    size, tail = counts.shape[0], dataclasses.replace(counts, head=counts.head[..., :0])
    values = counts.head.reshape(-1, 1, counts.head.shape[-1])[:size]
    words = jnp.broadcast_to(counts.head_words, values.shape)
    rows = jnp.arange(size)[:, None]
    return [tail, dataclasses.replace(tail, rows=rows, words=words, values=values)]

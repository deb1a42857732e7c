"""The passes over the non-zeros, where nearly all of a fit's time goes.

Throughout, `shares` is (n, K), and `topics` is (K, V), or (G, K, V) with `group` of shape (n,).
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from topica.likelihoods.layout import SparseCounts

_CHECKED = "promise_in_bounds"  # word and row numbers come from a valid CSR matrix


def sweep(
    counts: SparseCounts,
    shares: Array,
    topics: Array,
    group: Array | None,
    weight: Array | None = None,
) -> tuple[Array, Array, Array]:
    """Each document's sum of count * log(shares @ topics), and the gradients of their total.

    Returns shapes (n,), (n, K) and that of `topics`. `weight` (n,) weights the total.
    """
    table = _table(topics)
    sent = shares if weight is None else shares * weight[:, None]

    def tail(into: Array, rows: Array, words: Array, values: Array) -> tuple[Array, Any]:
        gathered = _take(table, words)
        mean = jnp.where(values > 0, jnp.einsum("slk,sk->sl", gathered, _take(shares, rows)), 1)
        ratio = values / mean
        into = _add(into, words, ratio[..., None] * _take(sent, rows)[:, None])
        return into, ((values * jnp.log(mean)).sum(1), jnp.einsum("sl,slk->sk", ratio, gathered))

    by_word, (value, by_doc) = _over_tail(counts, group, tail, jnp.zeros_like(table))

    if counts.head.size:
        frequent = _head_table(counts, table, group)
        across = frequent.T

        def head(into: Array, tile: tuple[Array, Array, Array]) -> tuple[Array, Any]:
            values, own, own_sent = tile
            mean = jnp.where(values > 0, own @ across, 1)
            ratio = values / mean
            return into + own_sent @ ratio, ((values * jnp.log(mean)).sum(1), ratio @ frequent)

        tiles = (counts.head, _tiled(counts, shares), _tiled(counts, sent).swapaxes(1, 2))
        head_by_word, (head_value, head_by_doc) = lax.scan(head, jnp.zeros_like(across), tiles)
        by_word = _add(by_word, counts.head_words, head_by_word.T)
        value += _untiled(counts, head_value)
        by_doc += _untiled(counts, head_by_doc)

    if weight is not None:
        by_doc *= weight[:, None]
    by_word = by_word.reshape(*topics.shape[:-2], counts.num_words, -1).swapaxes(-1, -2)
    return value, by_doc, by_word


@jax.custom_vjp
def log_mean_sum(counts: SparseCounts, shares: Array, topics: Array, group: Array | None) -> Array:
    """The value of `sweep`, differentiable without keeping a row of topics for each non-zero."""
    return sweep(counts, shares, topics, group)[0]


log_mean_sum.defvjp(
    lambda *args: (sweep(*args)[0], args),
    lambda args, weight: (None, *sweep(*args, weight)[1:], None),  # type: ignore[call-arg]
)


def project(counts: SparseCounts, topics: Array, group: Array | None) -> Array:
    """counts @ topics.T, of shape (n, K)."""
    table = _table(topics)

    def tail(_: None, rows: Array, words: Array, values: Array) -> tuple[None, Array]:
        gathered = _take(table, words)
        # A padded slot must not turn a log-probability of -inf into NaN.
        return None, jnp.einsum("sl,slk->sk", values, jnp.maximum(gathered, -1e30))

    out = _over_tail(counts, group, jax.checkpoint(tail), None)[1]
    if counts.head.size:
        frequent = jnp.maximum(_head_table(counts, table, group), -1e30)
        out += _untiled(counts, counts.head @ frequent)
    return out


def project_back(counts: SparseCounts, shares: Array, group: Array | None, like: Array) -> Array:
    """shares.T @ counts, in the shape of the topics `like`."""

    def tail(into: Array, rows: Array, words: Array, values: Array) -> tuple[Array, None]:
        update = values[..., None] * _take(shares, rows)[:, None]
        return _add(into, words, update), None

    out = _over_tail(counts, group, tail, jnp.zeros_like(_table(like)))[0]
    if counts.head.size:
        head = jnp.einsum("trk,trh->kh", _tiled(counts, shares), counts.head)
        out = _add(out, counts.head_words, head.T)
    return out.reshape(*like.shape[:-2], counts.num_words, -1).swapaxes(-1, -2)


def information(counts: SparseCounts, shares: Array, topics: Array, group: Array | None) -> Array:
    """Minus the Hessian of `sweep`'s value in each document's shares, (n, K, K)."""
    table = _table(topics)
    size = table.shape[1]

    def tail(into: Array, rows: Array, words: Array, values: Array) -> tuple[Array, None]:
        gathered = _take(table, words)
        mean = jnp.where(values > 0, jnp.einsum("slk,sk->sl", gathered, _take(shares, rows)), 1)
        scaled = gathered * (jnp.sqrt(values) / mean)[..., None]
        return _add(into, rows, jnp.einsum("slk,slj->skj", scaled, scaled)), None

    out = _over_tail(counts, group, tail, jnp.zeros((len(shares), size, size), table.dtype))[0]
    if counts.head.size:
        frequent = _head_table(counts, table, group)
        pairs = (frequent[:, :, None] * frequent[:, None]).reshape(len(frequent), -1)
        mean = jnp.where(counts.head > 0, _tiled(counts, shares) @ frequent.T, 1)
        out += _untiled(counts, (counts.head / mean / mean) @ pairs).reshape(out.shape)
    return out


def _over_tail(
    counts: SparseCounts, group: Array | None, body: Callable[..., Any], start: Any
) -> tuple[Any, Any]:
    """Scan `body(carry, rows, words, values)` over the tiles; sum its outputs by document."""

    def step(carry: Any, tile: tuple[Array, Array, Array]) -> Any:
        rows, words, values = tile
        if group is not None:
            words = words + counts.num_words * _take(group, rows)[:, None]
        return body(carry, rows, words, values)

    def by_document(by_run: Array) -> Array:
        return _add(
            jnp.zeros((counts.shape[0], *by_run.shape[2:]), by_run.dtype), counts.rows, by_run
        )

    carry, outputs = lax.scan(step, start, (counts.rows, counts.words, counts.values))
    return carry, jax.tree.map(by_document, outputs)


def _table(topics: Array) -> Array:
    """One row of K weights for each (group, word)."""
    return topics.swapaxes(-1, -2).reshape(-1, topics.shape[-2])


def _head_table(counts: SparseCounts, table: Array, group: Array | None) -> Array:
    if group is not None:
        raise ValueError("topics that vary by group need counts laid out without a dense head")
    return _take(table, counts.head_words)


def _take(array: Array, index: Array) -> Array:
    return array.at[index].get(mode=_CHECKED, wrap_negative_indices=False)


def _add(array: Array, index: Array, rows: Array) -> Array:
    return array.at[index].add(rows, mode=_CHECKED, wrap_negative_indices=False)


def _tiled(counts: SparseCounts, array: Array) -> Array:
    tiles, rows, _ = counts.head.shape
    return jnp.pad(array, ((0, tiles * rows - len(array)), (0, 0))).reshape(tiles, rows, -1)


def _untiled(counts: SparseCounts, array: Array) -> Array:
    return array.reshape(-1, *array.shape[2:])[: counts.shape[0]]

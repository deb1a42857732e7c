"""Laying a block out on an accelerator, so that its host only copies the CSR arrays."""

from functools import cache
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import gammaln
from scipy import sparse

from topica.likelihoods.compiler import shared_options
from topica.likelihoods.layout import Layout, SparseCounts, owners

MOST_SLOTS = 2**30  # so that places fit 32 bits


def pack_on(
    device: Any, counts: sparse.csr_array, layout: Layout, capacity: int, dtype: Any
) -> SparseCounts:
    """As `layout.pack`. Blocks with the same `capacity` for non-zeros share their compiled code."""
    words, values = np.zeros(capacity, np.int32), np.zeros(capacity, dtype)
    words[: counts.nnz], values[: counts.nnz] = (
        x[: counts.nnz] for x in (counts.indices, counts.data)
    )
    arrays = counts.indptr.astype(np.int32), words, values, layout.head_words
    return _compiled()(*jax.device_put(arrays, device), counts.shape[1], *layout[1:])  # type: ignore[no-any-return]


@cache
def _compiled() -> Any:
    return jax.jit(_pack, static_argnums=range(4, 9), compiler_options=shared_options(False))


def _pack(
    starts: Array,
    words: Array,
    values: Array,
    head_words: Array,
    num_words: int,
    head_rows: int,
    tiles: int,
    runs: int,
    run_length: int,
) -> SparseCounts:
    """Whatever has no place in a result is sent out of its range, and dropped."""
    size, width, slots = len(starts) - 1, len(head_words), tiles * runs * run_length
    rows, used = owners(starts, len(words)), jnp.arange(len(words)) < starts[-1]
    columns = jnp.full(num_words, width).at[head_words].set(jnp.arange(width))[words]
    head_tiles = -(-size // head_rows)
    head = jnp.zeros((head_tiles * head_rows, width), values.dtype)
    if width:
        head = head.at[rows, jnp.where(used, columns, width)].add(values, mode="drop")

    in_tail = used & (columns == width)
    before = jnp.cumulative_sum(in_tail, dtype=np.int32, include_initial=True)
    num_runs = -(-jnp.diff(before[starts]) // run_length)
    firsts = jnp.cumulative_sum(num_runs, dtype=np.int32, include_initial=True)
    places = jnp.where(in_tail, (firsts * run_length - before[starts])[rows] + before[:-1], slots)

    def in_runs(x: Array) -> Array:
        return jnp.zeros(slots, x.dtype).at[places].set(x, mode="drop").reshape(tiles, runs, -1)

    def row_sums(x: Array) -> Array:
        return jnp.zeros(size, x.dtype).at[jnp.where(used, rows, size)].add(x, mode="drop")

    return SparseCounts(
        head_words=head_words,
        head=head.reshape(head_tiles, head_rows, width),
        rows=owners(firsts, tiles * runs).reshape(tiles, runs),
        words=in_runs(words),
        values=in_runs(values),
        lengths=row_sums(values),
        log_factorials=row_sums(jnp.where(values == 1, 0, gammaln(values + 1))),
        squares=row_sums(values**2),
        num_words=num_words,
    )

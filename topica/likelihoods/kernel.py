"""The passes over the non-zeros, where nearly all of a fit's time goes.

Throughout, `shares` is (n, K), and `topics` is (K, V), or (G, K, V) with `group` of shape (n,).
A `term` is a function of (count, mean) that takes the place of count * log(mean).
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from topica.likelihoods.layout import SparseCounts

Term = Callable[[Array, Array], Array] | None
MOST_COPIES = 512
# Word and row numbers come from a valid CSR matrix.
_CHECKED: dict[str, Any] = {"mode": "promise_in_bounds", "wrap_negative_indices": False}


def sweep(
    counts: SparseCounts,
    shares: Array,
    topics: Array,
    group: Array | None,
    weight: Array | None = None,
    term: Term = None,
) -> tuple[Array, Array, Array]:
    """Each document's sum of count * log(shares @ topics), and the gradients of their total.

    Returns shapes (n,), (n, K) and that of `topics`. `weight` (n,) weights the total.
    """
    table = as_table(topics)
    sent = shares if weight is None else shares * weight[:, None]

    def tail(rows: Array, words: Array, values: Array) -> tuple[Array, Any]:
        ratio, by_run = _runs(term, table, shares, rows, words, values)
        return ratio[..., None] * _take(sent, rows)[:, None], by_run

    by_word, (value, by_doc) = _into_words(counts, group, tail, table)

    if counts.head.size:
        frequent = _head_table(counts, table, group)
        across = frequent.T

        def head(into: Array, tile: tuple[Array, Array, Array]) -> tuple[Array, Any]:
            ratio, by_row = _rows(term, frequent, across, *tile[:2])
            return into + tile[2] @ ratio, by_row

        tiles = (counts.head, _tiled(counts, shares), _tiled(counts, sent).swapaxes(1, 2))
        head_by_word, (head_value, head_by_doc) = lax.scan(head, jnp.zeros_like(across), tiles)
        by_word = _add(by_word, counts.head_words, head_by_word.T)
        value += _untiled(counts, head_value)
        by_doc += _untiled(counts, head_by_doc)

    if weight is not None:
        by_doc *= weight[:, None]
    return value, by_doc, _untabled(by_word, topics)


def sweep_documents(
    counts: SparseCounts, shares: Array, table: Array, group: Array | None, term: Term = None
) -> tuple[Array, Array]:
    """The first two results of `sweep`, for topics that are already `as_table`."""

    def tail(_: None, *tile: Array) -> tuple[None, Any]:
        return None, _runs(term, table, shares, *tile)[1]

    value, by_doc = _over_tail(counts, group, tail, None)[1]
    if counts.head.size:
        frequent = _head_table(counts, table, group)
        tiles = counts.head, _tiled(counts, shares)
        head = lax.map(lambda tile: _rows(term, frequent, frequent.T, *tile)[1], tiles)
        value, by_doc = value + _untiled(counts, head[0]), by_doc + _untiled(counts, head[1])
    return value, by_doc


def _runs(
    term: Term, table: Array, shares: Array, rows: Array, words: Array, values: Array
) -> tuple[Array, Any]:
    """A tile of the tail: counts over their means, and each run's value and gradient."""
    gathered = _take(table, words)
    mean = jnp.where(values > 0, _means(gathered, _take(shares, rows)), 1)
    terms, ratio = term_and_slope(term, values, mean)
    return ratio, (terms.sum(1), _weighted(gathered, ratio))


# On an accelerator these are sums, which fuse with the gather. A product would first write it out.


def _means(gathered: Array, shares: Array) -> Array:
    return lax.platform_dependent(  # type: ignore[no-any-return]
        gathered,
        shares,
        cpu=partial(jnp.einsum, "slk,sk->sl"),
        default=lambda a, b: (a * b[:, None]).sum(2),
    )


def _weighted(gathered: Array, weights: Array) -> Array:
    return lax.platform_dependent(  # type: ignore[no-any-return]
        weights,
        gathered,
        cpu=partial(jnp.einsum, "sl,slk->sk"),
        default=lambda a, b: (a[..., None] * b).sum(1),
    )


def _rows(
    term: Term, frequent: Array, across: Array, values: Array, shares: Array
) -> tuple[Array, Any]:
    """As `_runs`, for a tile of the head."""
    mean = jnp.where(values > 0, shares @ across, 1)
    terms, ratio = term_and_slope(term, values, mean)
    return ratio, (terms.sum(1), ratio @ frequent)


def term_and_slope(term: Term, values: Array, mean: Array) -> tuple[Array, Array]:
    """Each count's term, and its derivative in the mean. Both are 0 where the count is."""
    if term is None:
        return values * jnp.log(mean), values / mean
    pair = jax.jvp(partial(term, jnp.where(values > 0, values, 1)), (mean,), (jnp.ones_like(mean),))
    return jnp.where(values > 0, pair[0], 0), jnp.where(values > 0, pair[1], 0)


def _curvature(term: Term, values: Array, mean: Array) -> Array:
    """Minus each term's second derivative in the mean."""
    slopes = jax.grad(lambda at: term_and_slope(term, values, at)[1].sum())(mean)
    return jnp.maximum(-slopes, 0)


@partial(jax.custom_vjp, nondiff_argnums=(4,))
def log_mean_sum(
    counts: SparseCounts, shares: Array, topics: Array, group: Array | None, term: Term = None
) -> Array:
    """The value of `sweep`, differentiable without keeping a row of topics for each non-zero."""
    return sweep(counts, shares, topics, group, None, term)[0]


log_mean_sum.defvjp(
    lambda *args: (log_mean_sum.fun(*args), args[:4]),
    lambda term, args, weight: (None, *sweep(*args, weight, term)[1:], None),  # type: ignore[call-arg]
)


def project(counts: SparseCounts, topics: Array, group: Array | None) -> Array:
    """counts @ topics.T, of shape (n, K)."""
    table = as_table(topics)

    def tail(_: None, rows: Array, words: Array, values: Array) -> tuple[None, Array]:
        gathered = _take(table, words)
        # A padded slot must not turn a log-probability of -inf into NaN.
        return None, _weighted(jnp.maximum(gathered, -1e30), values)

    out = _over_tail(counts, group, jax.checkpoint(tail), None)[1]
    if counts.head.size:
        frequent = jnp.maximum(_head_table(counts, table, group), -1e30)
        out += _untiled(counts, counts.head @ frequent)
    return out


def project_back(counts: SparseCounts, shares: Array, group: Array | None, like: Array) -> Array:
    """shares.T @ counts, in the shape of the topics `like`."""

    def tail(rows: Array, words: Array, values: Array) -> tuple[Array, None]:
        return values[..., None] * _take(shares, rows)[:, None], None

    out = _into_words(counts, group, tail, as_table(like))[0]
    if counts.head.size:
        head = jnp.einsum("trk,trh->kh", _tiled(counts, shares), counts.head)
        out = _add(out, counts.head_words, head.T)
    return _untabled(out, like)


def information(
    counts: SparseCounts, shares: Array, topics: Array, group: Array | None, term: Term = None
) -> Array:
    """Minus the Hessian of `sweep`'s value in each document's shares, (n, K, K)."""
    table = as_table(topics)

    def tail(into: Array, rows: Array, words: Array, values: Array) -> tuple[Array, None]:
        return _add(into, rows, _run_information(term, table, shares, rows, words, values)), None

    start = _head_information(counts, 0, shares, table, group, term)
    return _over_tail(counts, group, tail, start)[0]


def information_from(
    counts: SparseCounts,
    first: Array,
    shares: Array,
    table: Array,
    group: Array | None,
    term: Term = None,
) -> Array:
    """`information` of the documents from `first` on, to whom `shares` and `group` belong."""
    rows, size = jnp.ravel(counts.rows), len(shares)
    words, values = (jnp.reshape(x, (len(rows), -1)) for x in (counts.words, counts.values))
    begin, end = jnp.searchsorted(rows, first + jnp.array([0, size]), method="scan_unrolled")
    chunk = min(counts.rows.shape[1], size)

    def add(number: Array, into: Array) -> Array:
        runs = begin + number * chunk + jnp.arange(chunk)
        inside, runs = runs < end, jnp.minimum(runs, end - 1)
        own, columns = _take(rows, runs) - first, _take(words, runs)
        if group is not None:
            columns += counts.num_words * _take(group, own)[:, None]
        tile = own, columns, _take(values, runs)
        matrices = _run_information(term, table, shares, *tile)
        return _add_where(inside & (tile[2] != 0).any(1), into, own, matrices)

    start = _head_information(counts, first, shares, table, group, term)
    return lax.fori_loop(0, -((begin - end) // chunk), add, start)


def _run_information(
    term: Term, table: Array, shares: Array, rows: Array, words: Array, values: Array
) -> Array:
    gathered = _take(table, words)
    mean = jnp.where(values > 0, _means(gathered, _take(shares, rows)), 1)
    root = jnp.sqrt(_curvature(term, values, mean)) if term else jnp.sqrt(values) / mean
    scaled = gathered * root[..., None]
    return jnp.einsum("slk,slj->skj", scaled, scaled)


def _head_information(
    counts: SparseCounts, first: Any, shares: Array, table: Array, group: Array | None, term: Term
) -> Array:
    shape = *shares.shape, shares.shape[1]
    if not counts.head.size:
        return jnp.zeros(shape, table.dtype)
    frequent = _head_table(counts, table, group)
    rows = jnp.reshape(counts.head, (-1, len(frequent)))
    values = lax.dynamic_slice_in_dim(rows, first, len(shares))
    pairs = (frequent[:, :, None] * frequent[:, None]).reshape(len(frequent), -1)
    mean = jnp.where(values > 0, shares @ frequent.T, 1)
    bend = _curvature(term, values, mean) if term else values / mean / mean
    return (bend @ pairs).reshape(shape)


@jax.custom_jvp
def row_sums(array: Array) -> Array:
    """`array.sum(-1)` as a product, which XLA's CPU back end runs several times faster."""
    ones = lax.optimization_barrier(jnp.ones(array.shape[-1], array.dtype))
    return (array.reshape(-1, len(ones)) @ ones).reshape(array.shape[:-1])


row_sums.defjvp(lambda primals, tangents: (row_sums(*primals), tangents[0].sum(-1)))


def rows_of_groups(array: Array, group: Array) -> Array:
    """`array[group]`. An accelerator reads copies, or the gradient would queue on a few rows."""
    copies = min(MOST_COPIES, len(group) // len(array))
    if copies < 2 or jax.default_backend() == "cpu":
        return array[group]
    return jnp.broadcast_to(array, (copies, *array.shape))[jnp.arange(len(group)) % copies, group]


def _into_words(
    counts: SparseCounts, group: Array | None, body: Callable[..., Any], like: Array
) -> tuple[Array, Any]:
    """As `_over_tail`, adding the K values that `body` gives each slot to its row of a table."""
    groups, width = len(like) // counts.num_words, like.shape[1]
    # Each group has spare rows of its own, and too many cost more to fold in than they save.
    if counts.targets is None or 3 * groups * len(counts.spare_words) > counts.words.size:

        def add(into: Array, rows: Array, words: Array, values: Array) -> tuple[Array, Any]:
            update, outputs = body(rows, words, values)
            return _add_where(values != 0, into, words, update), outputs

        return _over_tail(counts, group, add, jnp.zeros_like(like))

    height = counts.num_words + len(counts.spare_words)

    def write(into: Array, rows: Array, words: Array, values: Array, targets: Array) -> Any:
        update, outputs = body(rows, words, values)
        if group is not None:
            targets = targets + height * _take(group, rows)[:, None]
        update += _take(into, targets)
        return into.at[targets].set(update, **_CHECKED, unique_indices=True), outputs

    start = jnp.zeros((groups * height, width), like.dtype)
    into, outputs = _over_tail(counts, group, write, start, counts.targets)
    own, spare = jnp.split(into.reshape(groups, height, width), [counts.num_words], axis=1)
    homes = counts.spare_words + counts.num_words * jnp.arange(groups)[:, None]
    return _add(own.reshape(like.shape), homes, spare), outputs


def _over_tail(
    counts: SparseCounts, group: Array | None, body: Callable[..., Any], start: Any, *more: Array
) -> tuple[Any, Any]:
    """Scan `body(carry, rows, words, values, *more)` over tiles; sum its outputs by document."""

    def step(carry: Any, tile: tuple[Array, ...]) -> Any:
        rows, words, *rest = tile
        if group is not None:
            words = words + counts.num_words * _take(group, rows)[:, None]
        return body(carry, rows, words, *rest)

    def by_document(by_run: Array) -> Array:
        zeros = jnp.zeros((counts.shape[0], *by_run.shape[2:]), by_run.dtype)
        return _add_where((counts.values != 0).any(2), zeros, counts.rows, by_run)

    carry, outputs = lax.scan(step, start, (counts.rows, counts.words, counts.values, *more))
    return carry, jax.tree.map(by_document, outputs)


def as_table(topics: Array) -> Array:
    """One row of K weights for each (group, word)."""
    return _transposed(topics).reshape(-1, topics.shape[-2])


def _untabled(table: Array, like: Array) -> Array:
    return _transposed(table.reshape(*like.shape[:-2], like.shape[-1], -1))


def _transposed(array: Array) -> Array:
    """In a loop over groups, or XLA would repeat it inside each later operation, unvectorised."""
    return lax.map(jnp.transpose, array) if array.ndim == 3 else array.T


def _head_table(counts: SparseCounts, table: Array, group: Array | None) -> Array:
    if group is not None:
        raise ValueError("topics that vary by group need counts laid out without a dense head")
    return _take(table, counts.head_words)


def _take(array: Array, index: Array) -> Array:
    return array.at[index].get(**_CHECKED)


def _add(array: Array, index: Array, rows: Array) -> Array:
    return array.at[index].add(rows, **_CHECKED)


def _add_where(used: Array, array: Array, index: Array, rows: Array) -> Array:
    """The other rows go out of range and are dropped, so they contend for no row of `array`."""
    index = jnp.where(used, index, len(array))
    return array.at[index].add(rows, mode="drop", wrap_negative_indices=False)


def _tiled(counts: SparseCounts, array: Array) -> Array:
    tiles, rows, _ = counts.head.shape
    return jnp.pad(array, ((0, tiles * rows - len(array)), (0, 0))).reshape(tiles, rows, -1)


def _untiled(counts: SparseCounts, array: Array) -> Array:
    return array.reshape(-1, *array.shape[2:])[: counts.shape[0]]

"""The jax.numpy draws. `dispatch` says what each computes."""

import math
from collections.abc import Callable
from itertools import accumulate
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from topica.likelihoods import kernel
from topica.likelihoods.kernel_paths import as_runs
from topica.likelihoods.layout import SparseCounts

MANY = 1024  # a larger count is split by binomials, and not token by token
GAMMA_ROUNDS = 5  # all are rejected with probability below 3e-7, and the draw is then the mode

Tallies = tuple[Array, Array]  # (n, K) and (G * V, K)


def draw_topics(
    key: Array, counts: SparseCounts, shares: Array, topics: Array, group: Array | None
) -> tuple[Array, Array]:
    """Tokens are drawn a chunk at a time, so the cost follows them and not the largest count."""
    table, size = kernel.as_table(topics), shares.shape[1]
    rounding, token_key, many_key = jax.random.split(key, 3)
    docs, words, values = _slots(counts, group)
    whole = jnp.floor(values)
    whole += jax.random.uniform(rounding, values.shape, values.dtype) < values - whole
    binned = _in_bins(shares), _in_bins(table)

    def draw_tokens(step: Array, slots: Array, used: Array, into: Tallies) -> Tallies:
        """First a bin of topics and then one in it, so that no token needs a running sum of K."""
        doc, word = docs[slots], words[slots]
        uniform = jax.random.uniform(
            jax.random.fold_in(token_key, step), (2, len(slots)), shares.dtype
        )
        bins = (kernel._take(binned[0], doc) * kernel._take(binned[1], word)).sum(2)
        first, total = _choose(bins, uniform[0])
        second = _choose(binned[0][doc, first] * binned[1][word, first], uniform[1])[0]
        # Spare tokens go out of range, where they are dropped without contending for one cell.
        chosen = jnp.where(used, first * binned[0].shape[2] + second, size)
        return (
            into[0].at[doc, chosen].add(_one_if_valid(total), mode="drop"),
            into[1].at[word, chosen].add(1, mode="drop"),
        )

    def draw_many(step: Array, slots: Array, used: Array, into: Tallies) -> Tallies:
        weights = kernel._take(shares, docs[slots]) * kernel._take(table, words[slots])
        valid = jnp.where(used, _one_if_valid(weights.sum(1)), 0)[:, None]
        tokens = jax.random.multinomial(
            jax.random.fold_in(many_key, step),
            jnp.where(used, whole[slots], 0),
            jnp.where(valid == 1, weights, 1),
            dtype=weights.dtype,
        )
        return into[0].at[docs[slots]].add(valid * tokens), into[1].at[words[slots]].add(tokens)

    elements = 2**18 if jax.default_backend() == "cpu" else 2**28
    chunk = max(256, min(elements // size, len(values) // 4))
    tallies = jnp.zeros_like(shares), jnp.zeros_like(table)
    tallies = _over_repeats(jnp.where(whole > MANY, 0, whole), chunk, draw_tokens, tallies)
    by_doc, by_word = _over_repeats(whole > MANY, 256, draw_many, tallies)
    return by_doc + 0 * by_doc.sum(1, keepdims=True), kernel._untabled(by_word, topics)


def log_gamma_draw(key: Array, shape: Array) -> Array:
    """Marsaglia and Tsang (2000), with Gamma(a) = Gamma(a + 1) U^(1/a) below 1."""
    normal_key, uniform_key = jax.random.split(key)
    normals = jax.random.normal(normal_key, (GAMMA_ROUNDS, *shape.shape), shape.dtype)
    logs = -jax.random.exponential(uniform_key, (GAMMA_ROUNDS + 1, *shape.shape), shape.dtype)
    d, draw = jnp.where(shape < 1, shape + 1, shape) - 1 / 3, jnp.zeros_like(shape)
    for t, log_uniform in zip(normals * lax.rsqrt(9 * d), logs[1:], strict=True):
        # The log of the acceptance ratio is 3 d times the rest of log(1 + t) after three terms.
        series = -(t**4) * (1 / 4 - t * (1 / 5 - t * (1 / 6 - t / 7)))
        log = jnp.log1p(t)
        rest = jnp.where(jnp.abs(t) < 0.1, series, log - t + t * t * (1 / 2 - t / 3))
        draw = jnp.where(log_uniform <= 3 * d * rest, 3 * log, draw)
    draw += jnp.log(d) + jnp.where(shape < 1, logs[0] / shape, 0)
    return jnp.where(shape > 0, draw, jnp.log(shape))


def _in_bins(rows: Array) -> Array:
    """From (n, K) to about (n, sqrt(K), sqrt(K)), padded with zeros."""
    width = math.isqrt(rows.shape[1] - 1) + 1
    return jnp.pad(rows, ((0, 0), (0, -rows.shape[1] % width))).reshape(len(rows), -1, width)


def _choose(weights: Array, uniform: Array) -> tuple[Array, Array]:
    """A column of each row, in proportion to the weights, and the row's total."""
    sums = list(accumulate(jnp.unstack(weights, axis=1)))
    level = uniform * sums[-1]
    # Rounding may lift the level to the total, which must not choose a later column of no weight.
    passed = [(x <= level) & (x < sums[-1]) for x in sums]
    return sum(passed, jnp.zeros(len(weights), jnp.int32)), sums[-1]


def _slots(counts: SparseCounts, group: Array | None) -> tuple[Array, Array, Array]:
    """Each stored count's document, row of the table and value, as vectors."""
    parts = [jnp.broadcast_arrays(x.rows[..., None], x.words, x.values) for x in as_runs(counts)]
    docs, words, values = (
        jnp.concatenate([x.ravel() for x in xs]) for xs in zip(*parts, strict=True)
    )
    return docs, words if group is None else words + counts.num_words * group[docs], values


def _over_repeats(repeats: Array, chunk: int, body: Callable[..., Any], start: Any) -> Any:
    """Loop `body(step, slots, used, carry)` over chunks of the slots, each `repeats` times."""
    ends = jnp.cumsum(repeats.astype(jnp.int32), dtype=jnp.int32)

    def step(number: Array, carry: Any) -> Any:
        places = number * chunk + jnp.arange(chunk, dtype=jnp.int32)
        slots = jnp.searchsorted(ends, places, side="right", method="scan_unrolled")
        return body(number, jnp.minimum(slots, len(ends) - 1), places < ends[-1], carry)

    return lax.fori_loop(jnp.int32(0), -(-ends[-1] // chunk), step, start)


def _one_if_valid(total: Array) -> Array:
    return jnp.where((total > 0) & (total < jnp.inf), 1, jnp.nan).astype(total.dtype)

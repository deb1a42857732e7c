"""Making many small fits two at a time."""

import os
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import TypeVar

import jax

from topica.corpus import Corpus

MOST_NONZEROS = 2_000_000  # a larger fit keeps the cores busy alone, and needs the memory
Item = TypeVar("Item")
Result = TypeVar("Result")


def in_pairs(
    function: Callable[[Item], Result], items: Sequence[Item], corpus: Corpus
) -> Generator[Result, None, None]:
    """As `map`, for a function that fits `corpus`.

    A small fit spends much of its time on one core, tracing or in short steps, so a second one
    runs beside it. Several devices or processes must meet in the same order, and so take turns.
    """
    on_one_cpu = jax.default_backend() == "cpu" and jax.device_count() == 1
    if not on_one_cpu or corpus._rows.nnz > MOST_NONZEROS or (os.cpu_count() or 1) < 2:
        yield from map(function, items)
        return
    pool, is_x64 = ThreadPoolExecutor(2), jax.config.jax_enable_x64  # type: ignore[attr-defined]

    def call(item: Item) -> Result:
        with jax.enable_x64(is_x64):  # each thread has its own setting
            return function(item)

    try:
        futures = [pool.submit(copy_context().run, call, item) for item in items][::-1]
        while futures:
            yield futures.pop().result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)

"""One thread for NumPy's small products, since BLAS's idle threads spin on the cores XLA needs."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

MOST_WORK = 1e9  # multiplications in a product; larger ones repay their threads

_lock, _limit, _users = threading.Lock(), ExitStack(), set[object]()


@contextmanager
def one_thread(work: float) -> Iterator[None]:
    """The setting is the process's, so of several fits at once the last to end restores it."""
    user = object()
    with _lock, suppress(ImportError):  # a bare checkout fits without it
        from threadpoolctl import threadpool_limits

        if work <= MOST_WORK:
            if not _users:
                _limit.enter_context(threadpool_limits(1, "blas"))
            _users.add(user)
    try:
        yield
    finally:
        with _lock:
            _users.discard(user)
            if not _users:
                _limit.close()

"""Run the pages' tensor computations on one long-lived thread, and cache the results up to a byte limit.

Streamlit starts a new thread for every rerun. On each, torch would initialize its thread pool and kernels
again, and the allocator would retain another arena of freed memory.
"""

import threading
from collections import deque
from collections.abc import Callable, Hashable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from typing import Any, TypeVar

from bertlab.byte_cache import ByteCache
from components.runtime.limits import estimate_size, get_limits

T = TypeVar("T")

_ENTRY_OVERHEAD_BYTES = 10_000  # for a result's key and its cache entry
_MAX_ENTRY_FRACTION = 0.4  # of the limit is counted for one entry, so that two large traces both fit
_MAX_NESTED_CALLS = 4  # of `run_waiting`; each retains the stack and tensors of the function that called it

_executor = ThreadPoolExecutor(1, "compute")
_waiting = deque[tuple[Future[Any], Callable[[], Any]]]()
_nesting_slots = threading.Semaphore(_MAX_NESTED_CALLS)


def submit(function: Callable[[], T]) -> Future[T]:
    future = Future[T]()
    _waiting.append((future, function))
    _executor.submit(_run_next)
    return future


def _run_next() -> None:
    if not _waiting:  # `run_waiting` has run it
        return
    future, function = _waiting.popleft()
    if future.set_running_or_notify_cancel():
        try:
            future.set_result(function())
        except BaseException as error:
            future.set_exception(error)


def run_waiting() -> None:
    """Run the functions that are queued now. A long function calls this, on the compute thread, to yield."""
    if _nesting_slots.acquire(blocking=False):
        for _ in range(len(_waiting)):
            _run_next()
        _nesting_slots.release()


@cache
def _get_cache() -> ByteCache[Hashable, tuple[Any]]:
    """Each result is wrapped in a tuple, since it may be None."""
    max_bytes = get_limits().compute_cache_bytes
    return ByteCache(
        max_bytes,
        lambda entry: min(estimate_size(entry[0]) + _ENTRY_OVERHEAD_BYTES, _MAX_ENTRY_FRACTION * max_bytes),
    )


def get_or_compute(key: Hashable, function: Callable[[], T]) -> T:
    """Return the result cached under `key`, or compute `function()`. `key` must include every dependency."""

    def compute_entry() -> tuple[T]:
        if (entry := _get_cache().get(key)) is None:  # another thread may have computed it meanwhile
            _get_cache().put(key, entry := (function(),))
        return entry

    return (_get_cache().get(key) or run_on_compute_thread(compute_entry))[0]


def run_on_compute_thread(function: Callable[[], T]) -> T:
    """Run `function` on the compute thread, and block until it returns."""
    is_compute_thread = threading.current_thread().name.startswith("compute")
    return function() if is_compute_thread else submit(function).result()

"""The cache behind loaded models, computed results, extracted features and exported lessons."""

import math
import threading
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

from cachetools import LRUCache

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")


class ByteCache(Generic[K, V]):
    """A thread-safe LRU cache of at most `max_bytes`, by `get_size`.

    Pinned entries are neither counted nor evicted, and the `min_count` most recently used others always stay.
    """

    def __init__(self, max_bytes: float, get_size: Callable[[V], float], min_count: int = 0) -> None:
        self._max_bytes, self._min_count = max_bytes, min_count
        self._unpinned: LRUCache[K, V] = LRUCache(math.inf, get_size)
        self._pinned: dict[K, V] = {}
        self._lock = threading.RLock()

    def get(self, key: K) -> V | None:
        with self._lock:
            return self._pinned[key] if key in self._pinned else self._unpinned.get(key)

    def get_keys(self) -> list[K]:
        """Return the pinned keys and then the others, each in insertion order."""
        with self._lock:
            return [*self._pinned, *self._unpinned]

    def put(self, key: K, value: V, is_pinned: bool = False) -> None:
        with self._lock:
            (self._pinned if is_pinned else self._unpinned)[key] = value
            self.evict_while(lambda: self._unpinned.currsize > self._max_bytes)

    def evict_while(self, is_full: Callable[[], bool]) -> None:
        with self._lock:
            while len(self._unpinned) > self._min_count and is_full():
                self._unpinned.popitem()

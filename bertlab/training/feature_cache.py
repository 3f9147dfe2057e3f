"""Cache extracted features for reuse with other probe settings, within a temporary disk quota."""

import hashlib
import json
import math
import threading
import weakref
from collections.abc import Hashable, Sequence

from bertlab.byte_cache import ByteCache
from bertlab.engine.batches import Progress
from bertlab.errors import InputError
from bertlab.interventions import Interventions
from bertlab.model import Model
from bertlab.training.features import Features, compute_disk_bytes, extract_features

_MAX_IDLE_BYTES = 4e9  # the limit on cached features when a new extraction starts
_MAX_ENTRIES = 32  # each entry has an open file descriptor


class FeatureCache:
    """Features in use are never freed, so a request that does not fit beside them raises `InputError`."""

    def __init__(self) -> None:
        self.max_bytes = self.max_entry_bytes = math.inf
        self._lock = threading.Lock()
        self._entries: ByteCache[Hashable, Features] = ByteCache(_MAX_ENTRIES, lambda features: 1)
        self._live_features: weakref.WeakSet[Features] = weakref.WeakSet()  # cached or still in use
        self._reserved_bytes = 0  # for extractions in progress

    def get_or_extract(
        self,
        model: Model,
        inputs: Sequence[tuple[str, ...]],
        is_word_level: bool,
        interventions: Interventions,
        progress: Progress | None,
    ) -> Features:
        key = (
            weakref.ref(model),
            hashlib.sha256(json.dumps(inputs).encode()).digest(),
            is_word_level,
            interventions,
        )
        required_bytes = compute_disk_bytes(model, sum(map(len, inputs)) if is_word_level else len(inputs))
        with self._lock:
            if (cached := self._entries.get(key)) is not None:
                return cached
            self._evict_until_fits(required_bytes)
            self._reserved_bytes += required_bytes
        try:
            features = extract_features(model, inputs, is_word_level, interventions, progress)
            with self._lock:
                self._entries.put(key, features)
                self._live_features.add(features)
            return features
        finally:
            with self._lock:
                self._reserved_bytes -= required_bytes

    def _evict_until_fits(self, required_bytes: int) -> None:
        if required_bytes > self.max_entry_bytes:
            raise InputError(
                "features_too_large", gigabytes=required_bytes / 1e9, limit=self.max_entry_bytes / 1e9
            )

        def get_used_bytes() -> int:
            return sum(features.nbytes for features in self._live_features)

        available_bytes = self.max_bytes - self._reserved_bytes - required_bytes
        self._entries.evict_while(lambda: get_used_bytes() > min(available_bytes, _MAX_IDLE_BYTES))
        if get_used_bytes() > available_bytes:
            raise InputError("disk_quota_exceeded", limit=self.max_bytes / 1e9)


cache = FeatureCache()

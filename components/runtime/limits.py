"""The server's memory and disk quotas. docs/serving.md lists them."""

import math
import sys
from dataclasses import dataclass
from typing import Any

from bertlab.encoding import sample_evenly
from components.runtime import server_config

SMALL_UPLOAD_BYTES = 2_000_000  # in memory. Smaller uploads have a reserve, which large ones cannot use
_SIZE_SAMPLE_COUNT = 200  # items sampled to estimate the size of a long list


@dataclass(frozen=True)
class Limits:
    model_cache_bytes: float  # in memory, excluding the pinned models that the host allows
    compute_cache_bytes: float  # in memory: traces and figures, which can be recomputed
    workspace_bytes: float  # in memory: one session's uploads and results
    trained_result_bytes: float  # the part of `workspace_bytes` for trained results
    total_workspace_bytes: float
    reserve_bytes: float
    fine_tuning_parameters: float  # the largest parameter count of a model that may be fine-tuned
    feature_bytes: float  # on disk: the cached features of one training run
    total_feature_bytes: float
    download_bytes: float  # on disk: downloads that are being sent


_SINGLE_USER_LIMITS = Limits(
    model_cache_bytes=2.2e9,  # four base models, or Large and one
    compute_cache_bytes=400e6,
    workspace_bytes=2e9,
    trained_result_bytes=2e9,
    total_workspace_bytes=2e9,
    reserve_bytes=0,
    fine_tuning_parameters=math.inf,
    feature_bytes=16e9,
    total_feature_bytes=16e9,
    download_bytes=2e9,
)
_SHARED_LIMITS = Limits(
    model_cache_bytes=0,
    compute_cache_bytes=250e6,
    workspace_bytes=120e6,
    trained_result_bytes=70e6,  # three fine-tunings of BERT Tiny
    total_workspace_bytes=200e6,
    reserve_bytes=60e6,
    fine_tuning_parameters=12_000_000,
    feature_bytes=2e9,
    total_feature_bytes=8e9,
    download_bytes=1e9,
)


def get_limits() -> Limits:
    return _SHARED_LIMITS if server_config.get_allowed_models() else _SINGLE_USER_LIMITS


def estimate_size(value: Any) -> int:
    """Return the approximate number of bytes that `value` occupies in memory."""
    if hasattr(value, "nbytes"):
        return value.nbytes
    shallow_bytes = sys.getsizeof(value)
    if isinstance(value, dict):
        return shallow_bytes + estimate_size(list(value.values()))
    if isinstance(value, list | tuple):
        sampled = sample_evenly(value, _SIZE_SAMPLE_COUNT)
        return shallow_bytes + sum(map(estimate_size, sampled)) * len(value) // max(1, len(sampled))
    if hasattr(value, "__dict__") and not callable(value):
        return shallow_bytes + estimate_size(vars(value))
    return shallow_bytes

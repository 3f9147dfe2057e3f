import gc
import weakref
from dataclasses import replace
from functools import cache

import torch

from components.runtime import compute, model_cache
from components.runtime.limits import get_limits
from tests.checkpoints import save_random_model


def test_the_model_cache_retains_the_last_two_models_even_over_its_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(model_cache, "get_limits", lambda: replace(get_limits(), model_cache_bytes=1))
    monkeypatch.setattr(model_cache, "_get_cache", cache(model_cache._get_cache.__wrapped__))
    directories = [save_random_model(tmp_path / str(index), "bert") for index in range(5)]
    references = [
        weakref.ref(model_cache.request_model(model_cache.resolve_identity(directory)).future.result())
        for directory in directories * 2
    ]
    gc.collect()
    assert [reference() is not None for reference in references] == [False] * 8 + [True] * 2


def test_a_directory_that_is_saved_again_is_a_new_model(tmp_path):
    before = model_cache.resolve_identity(save_random_model(tmp_path, "bert"))
    assert model_cache.resolve_identity(save_random_model(tmp_path, "bert", num_hidden_layers=2)) != before


def test_results_are_cached_up_to_a_limit_in_bytes():
    calls = []

    def compute_large_result():
        calls.append(1)
        return {"values": torch.empty(150_000_000, dtype=torch.uint8)}

    for key in "abab":
        compute.get_or_compute(key, compute_large_result)
    assert len(calls) == 2
    for key in "ca":
        compute.get_or_compute(key, compute_large_result)
    assert len(calls) == 4

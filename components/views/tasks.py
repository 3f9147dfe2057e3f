"""Long-running tasks in a view: time estimates for this machine, and result look-up."""

import time
from collections.abc import Callable, Generator, Hashable, Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any

from bertlab.encoding import MAX_TOKENS
from components.runtime import compute
from components.state.view_context import ViewContext
from components.views.blocks import Block, Task


def get_result(context: ViewContext, task: Task) -> Any:
    """Return the result for `task.key`, or None until it is done. Another key's result is never returned."""
    return context.workspace.get_result(task.slot, task.key)


def with_result(task: Task, result: Any) -> Task:
    """Return the task's block for `result`, which a view gets first if its headline depends on it."""
    return replace(task, is_done=result is not None)


def yield_task(context: ViewContext, task: Task) -> Generator[Block, None, Any]:
    """Yield the task's block, and return its result, or None until it is done."""
    result = get_result(context, task)
    yield with_result(task, result)
    return result


def is_running(context: ViewContext, task: Task) -> bool:
    job = context.workspace.get_job(task.slot, task.key)
    return job is not None and job.is_active


def estimate_seconds(context: ViewContext, token_layers: float, sequence_length: float) -> float:
    """Estimate the seconds for `token_layers` (tokens times layers), from a short cached benchmark."""
    encoder, hidden_size = context.model.encoder, context.model.config.hidden_size

    def run_benchmark() -> float:
        hidden_states = next(encoder.backbone.parameters()).new_ones(8, 24, hidden_size)
        times = []
        for _ in range(3):
            start = time.perf_counter()
            next(encoder.iter_layers(hidden_states)).cpu()
            times.append(time.perf_counter() - start)
        return min(times) / (8 * 24)

    seconds_per_token = compute.get_or_compute((context.identity, "speed"), run_benchmark)
    return 1.15 * seconds_per_token * token_layers * (1 + sequence_length / (4 * hidden_size))


def get_mean_token_count(
    context: ViewContext, key: Hashable, get_sample: Callable[[], Sequence[str]]
) -> float:
    """Return the mean token count of the texts from `get_sample`, cached under `key`."""

    def measure() -> float:
        encode = context.model.tokenizer.backend.encode
        return fmean(min(MAX_TOKENS, len(encode(text[: 8 * MAX_TOKENS]).ids)) for text in get_sample())

    return compute.get_or_compute((context.identity, key, "length"), measure)

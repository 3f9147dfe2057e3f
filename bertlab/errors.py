"""Errors and warnings. Each has a message key and parameters, so that the UI can translate it."""

import tomllib
import warnings
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from numbers import Integral
from pathlib import Path
from typing import Any

MESSAGES: dict[str, str] = tomllib.loads(Path(__file__).with_name("errors.toml").read_text("utf-8"))


class LocalizableMessage(Exception):
    def __init__(self, key: str, /, **params: Any) -> None:
        super().__init__(MESSAGES[key].format(**params))
        self.key = key
        self.params = params

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(type(self), self.key, **self.params), ()


class InputError(LocalizableMessage, ValueError):
    """The input is invalid or unsupported. The message states the cause and the remedy."""


class InputWarning(LocalizableMessage, UserWarning):
    """The call continued, but on an assumption or with a doubtful result. The message says what to check."""


class TruncationWarning(UserWarning):
    """The input exceeded the model's maximum length and was truncated."""


_collected_warnings: ContextVar[list[InputWarning] | None] = ContextVar("collected_warnings", default=None)


def warn(key: str, /, **params: Any) -> None:
    if (collected := _collected_warnings.get()) is None:
        warnings.warn(InputWarning(key, **params), stacklevel=2)
    else:
        collected.append(InputWarning(key, **params))


@contextmanager
def collect_warnings() -> Iterator[list[InputWarning]]:
    """Collect this thread's `warn` calls in a list. `warnings.catch_warnings` is not thread-safe."""
    collected: list[InputWarning] = []
    token = _collected_warnings.set(collected)
    try:
        yield collected
    finally:
        _collected_warnings.reset(token)


def warn_if_truncated(truncated_count: int) -> None:
    """Issue one `TruncationWarning` for a data set in which `truncated_count` inputs were truncated."""
    if truncated_count:
        message = f"Inputs truncated to the maximum length in tokens: {truncated_count:,}."
        warnings.warn(message, TruncationWarning, stacklevel=3)


def format_list(items: Sequence[str], max_count: int = 8) -> str:
    """Join the first `max_count` items for a message."""
    return ", ".join(item[:80] for item in items[:max_count]) + (", …" if len(items) > max_count else "")


def summarize_error(error: Exception) -> str:
    """Return the first line of `error`'s message, or its type name, in at most 160 characters."""
    return (str(error).strip().splitlines() or [type(error).__name__])[0][:160]


def check_type(value: object, types: type | tuple[type, ...], expected: str) -> None:
    if not isinstance(value, types):
        raise InputError("wrong_type", expected=expected, actual=type(value).__name__)


def check_items(items: Any, types: type | tuple[type, ...], expected: str) -> None:
    """Raise `InputError` unless `items` is a collection of `types`. A str does not count as a collection."""
    if isinstance(items, str) or not isinstance(items, Collection) or getattr(items, "ndim", 1) == 0:
        raise InputError("wrong_type", expected=expected, actual=type(items).__name__)
    for item in items:
        check_type(item, types, expected)


def check_index(axis: str, index: int, count: int) -> None:
    """Raise `InputError` unless 0 <= `index` < `count`. `axis` is "layer", "head" or "token"."""
    if index not in range(count):
        raise InputError(f"no_such_{axis}", index=index, last=count - 1)


def check_choice(value: str, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise InputError("unknown_choice", value=value, choices=", ".join(choices))


def check_count(name: str, count: object) -> None:
    if not isinstance(count, Integral) or int(count) < 1:
        raise InputError("not_positive", name=name)

"""Shorten the input text that a saved figure quotes as its source."""

import re

from bertlab.encoding import HAN_PATTERN, find_chinese_word_starts

_MAX_SOURCE_LENGTH = 200  # characters
_LOOKAHEAD_LENGTH = 20  # characters past the limit, so that the segmenter sees the last word whole


def truncate_at_word(text: str, max_length: int = _MAX_SOURCE_LENGTH) -> str:
    """Return `text` in at most `max_length` characters. A longer one ends with a whole word and an ellipsis.

    A word is split only if no word ends in the second half of `max_length`.
    """
    if len(text) <= max_length:
        return text
    prefix = text[: max_length + _LOOKAHEAD_LENGTH]
    chinese_starts = {start for start in find_chinese_word_starts(prefix) if HAN_PATTERN.match(prefix, start)}
    boundaries = chinese_starts | {match.start() for match in re.finditer(r"\s", prefix)}
    end = max(
        (index for index in boundaries if max_length // 2 <= index < max_length), default=max_length - 1
    )
    return text[:end].rstrip() + "…"

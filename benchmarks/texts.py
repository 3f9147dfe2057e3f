"""Sample natural text with an exact token count, never the same text twice."""

import json
import random
from pydoc_data.topics import topics
from typing import Any

from benchmarks.harness import DATA_DIRECTORY


def read_paragraphs(language: str = "en") -> list[str]:
    """Return XQuAD's paragraphs, or text from Python's documentation if that file is missing."""
    path = DATA_DIRECTORY / f"xquad.{language}.json"
    if not path.exists():
        return [" ".join(word for word in topic.split() if word.isalpha()) for topic in topics.values()]
    return [p["context"] for article in json.loads(path.read_bytes())["data"] for p in article["paragraphs"]]


class TextSampler:
    def __init__(self, tokenizer: Any, language: str = "en") -> None:
        self.tokenizer = tokenizer
        self.corpus = " ".join(" ".join(read_paragraphs(language)).split())
        self.random = random.Random()
        self.used: set[str] = set()  # a repeat would hit a cache, or cause no rerun

    def sample(self, token_count: int, suffix: str = "") -> str:
        while True:
            start = (
                self.corpus.index(" ", self.random.randrange(len(self.corpus) - 8 * token_count - 500)) + 1
            )
            window = self.corpus[start : start + 8 * token_count]
            spans = self.tokenizer.backend_tokenizer.encode(window, add_special_tokens=False).offsets
            capacity = token_count - len(self.tokenizer(suffix).input_ids)
            text = window[: spans[min(capacity, len(spans)) - 1][1]] + suffix
            if len(self.tokenizer(text).input_ids) == token_count and text not in self.used:
                self.used.add(text)
                return text

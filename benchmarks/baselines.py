"""Baseline timings: the minimum computation that a view or a call needs, in plain transformers."""

from collections.abc import Callable
from statistics import median

import torch
import transformers

from benchmarks.harness import measure_seconds
from benchmarks.texts import TextSampler
from components.catalog import BASE, CHINESE, LARGE, TINY

MODELS = {"Tiny": TINY, "Base": BASE, "Chinese": CHINESE, "Large": LARGE}
ROUNDS = {10: 3, 100: 2, 512: 1}  # by length in tokens
B = "[MASK]"  # sentence B: two tokens, with its [SEP]


class Baselines:
    def __init__(self, name: str) -> None:
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(name)
        self.model = transformers.BertForPreTraining.from_pretrained(name, attn_implementation="eager")
        self.texts = TextSampler(self.tokenizer, "zh" if name == CHINESE else "en")

    def sample_text(self, token_count: int) -> str:
        """Return a new sentence A such that the pair (A, B) has `token_count` tokens."""
        return self.texts.sample(token_count - 2)

    def time_forward(self, token_count: int, batch_size: int = 1, rounds: int = 3) -> float:
        """Return the median seconds of one forward pass of the backbone."""
        inputs = self.tokenizer(
            [self.sample_text(token_count)] * batch_size, [B] * batch_size, return_tensors="pt"
        )
        return self._time_median(lambda: self.model.bert(**inputs), rounds)

    def measure(self, token_count: int) -> dict[str, float]:
        config, pass_seconds = (
            self.model.config,
            self.time_forward(token_count, rounds=max(3, 2 * ROUNDS[token_count] - 1)),
        )
        ids, row = torch.zeros(1, token_count, dtype=torch.long), torch.ones(1, config.hidden_size)
        head_seconds = self._time_median(lambda: self.model.cls.predictions(row))
        return {
            "nothing": 0,
            "embeddings": self._time_median(lambda: self.model.bert.embeddings(ids)),
            "one layer": pass_seconds / config.num_hidden_layers,
            "a pass": pass_seconds,
            "a pass and a word": pass_seconds + head_seconds,
            # For longer inputs, the app runs the per-word passes only on request.
            "a pass for each word": (pass_seconds + head_seconds)
            * (token_count - 3 if token_count == min(ROUNDS) else 1),
            "two passes and words": 2 * (pass_seconds + head_seconds),
        }

    @staticmethod
    def _time_median(function: Callable[[], object], rounds: int = 3) -> float:
        with torch.inference_mode():
            return median(measure_seconds(function) for _ in range(rounds))

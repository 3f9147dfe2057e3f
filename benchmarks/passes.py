"""Time `model.run` against a transformers forward pass, including tokenization, on new text each round."""

from functools import partial
from statistics import median

import torch
import transformers

import bertlab
from benchmarks import report
from benchmarks.harness import measure_seconds
from benchmarks.texts import TextSampler
from components.catalog import BASE

TARGETS = {11: 1.8, 32: 1.8, 128: 1.8, 512: 1.5}
_ROUNDS = {11: 21, 32: 21, 128: 11, 512: 7}


def main() -> None:
    model, tokenizer = bertlab.load(BASE, device="cpu"), transformers.AutoTokenizer.from_pretrained(BASE)
    reference, texts, rows = transformers.AutoModel.from_pretrained(BASE), TextSampler(tokenizer), []

    def run_reference(text: str) -> object:
        with torch.inference_mode():
            return reference(**tokenizer(text, return_tensors="pt"))

    for tokens, target in TARGETS.items():
        samples = [texts.sample(tokens) for _ in range(_ROUNDS[tokens])]
        times = [
            [measure_seconds(partial(run, text)) for run in (model.run, run_reference)] for text in samples
        ]
        ours, theirs = map(median, zip(*times, strict=True))
        rows.append(
            [tokens, *map(report.format_ms, (ours, theirs)), report.format_speedup(theirs / ours, target)]
        )
    report.print_table("One pass", ["Tokens", "bertlab", "Stock", "Ratio"], rows)

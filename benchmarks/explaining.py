"""Time word attribution against a forward pass per word and Captum, and `evaluate` against plain passes."""

import warnings
from functools import partial
from statistics import median
from typing import Any

import captum.attr
import torch
import transformers

import bertlab
from benchmarks import report
from benchmarks.harness import DATA_DIRECTORY, measure_seconds
from benchmarks.texts import TextSampler

MODEL_NAME = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
ROUNDS = {12: 9, 64: 3}
STEPS = 50


class Reference:
    def __init__(self) -> None:
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL_NAME)
        self.model = transformers.AutoModelForSequenceClassification.from_pretrained(MODEL_NAME)

    @torch.inference_mode()
    def occlude_words(self, words: list[range], text: str) -> None:
        ids = self.tokenizer(text, return_tensors="pt").input_ids
        for positions in [range(0), *words]:
            self.model(
                ids.index_fill(1, torch.tensor(positions, dtype=torch.long), self.tokenizer.mask_token_id)
            )

    def integrate_gradients(self, text: str) -> None:
        ids = self.tokenizer(text, return_tensors="pt").input_ids
        baseline_ids = ids.clone()
        baseline_ids[0, 1:-1] = self.tokenizer.pad_token_id
        method = captum.attr.LayerIntegratedGradients(
            lambda input_ids: self.model(input_ids).logits.diff(dim=-1)[:, 0],
            self.model.get_input_embeddings(),
        )
        method.attribute(ids, baseline_ids, n_steps=STEPS)

    @torch.inference_mode()
    def run_batches(self, texts: list[str]) -> None:
        ordered = sorted(texts, key=lambda text: len(self.tokenizer.tokenize(text)))
        for start in range(0, len(ordered), 32):
            self.model(**self.tokenizer(ordered[start : start + 32], padding=True, return_tensors="pt"))


def _build_row(name: str, pairs: list[tuple[Any, Any]], target: float) -> list[str]:
    ours, theirs = map(
        median, zip(*([measure_seconds(function) for function in pair] for pair in pairs), strict=True)
    )
    return [name, *map(report.format_ms, (ours, theirs)), report.format_speedup(theirs / ours, target)]


def main() -> None:
    warnings.simplefilter("ignore", bertlab.InputWarning)
    model, reference, rows = bertlab.load(MODEL_NAME, device="cpu"), Reference(), []
    texts, attribute = TextSampler(reference.tokenizer), partial(bertlab.attribute, model, label="POSITIVE")
    for tokens, rounds in ROUNDS.items():
        occlusion, gradients = [], []
        for text in (texts.sample(tokens) for _ in range(rounds)):
            words = [word.positions for word in model.encode(text).words[1:-1]]
            occlusion.append((partial(attribute, text), partial(reference.occlude_words, words, text)))
            integrate = partial(attribute, text, method="integrated_gradients", steps=STEPS)
            gradients.append((integrate, partial(reference.integrate_gradients, text)))
        rows.append(_build_row(f"Masking, {tokens} tokens", occlusion, 4 if tokens == 12 else 1))
        rows.append(_build_row(f"Integrated gradients, {tokens} tokens", gradients, 1))
    table = bertlab.read_table(DATA_DIRECTORY / "amazon_cells_labelled.txt")
    evaluation = partial(bertlab.evaluate, model, table), partial(reference.run_batches, table.texts)
    rows.append(_build_row("Error analysis of 1,000 reviews", [evaluation], 0.84))
    report.print_table("On a fine-tuned DistilBERT", ["", "bertlab", "Stock", "Ratio"], rows)

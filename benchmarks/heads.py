"""Time the ablation sweep against one forward pass per head, and corpus scoring against plain passes."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import cycle, islice
from typing import Any

import psutil
import torch
import transformers

import bertlab
from benchmarks import report
from benchmarks.harness import DATA_DIRECTORY, time_call
from benchmarks.texts import TextSampler, read_paragraphs
from bertlab.readers.plain_text import split_sentences
from components.catalog import BASE

TINY = "google/bert_uncased_L-2_H-128_A-2"


def sweep_with_hooks(reference: Any, inputs: Any, target: int) -> torch.Tensor:
    """Return the (layer, head) change in log probability, with a zeroing hook and a full pass per head."""
    mask_index = int((inputs.input_ids[0] == 103).nonzero())

    def compute_score() -> torch.Tensor:
        return reference(**inputs).logits[0, mask_index].log_softmax(dim=0)[target]

    def zero_head(head: int, module: Any, arguments: tuple[torch.Tensor, ...]) -> None:
        arguments[0][..., 64 * head : 64 * (head + 1)] = 0

    baseline, change = compute_score(), torch.empty(12, 12)
    for index, layer in enumerate(reference.bert.encoder.layer):
        for head in range(12):
            with layer.attention.output.dense.register_forward_pre_hook(partial(zero_head, head)):
                change[index, head] = compute_score() - baseline
    return change


def benchmark_sweep(model: Any, tokenizer: Any) -> None:
    reference, texts, rows = (
        transformers.AutoModelForMaskedLM.from_pretrained(BASE),
        TextSampler(tokenizer),
        [],
    )
    bertlab.sweep_heads(model, "Warm [MASK].", target="up")
    for tokens, target in ((10, 14), (32, 9)):
        text = texts.sample(tokens, " [MASK].")
        inputs = tokenizer(text, return_tensors="pt")
        reference(**inputs)
        ours, result = time_call(partial(bertlab.sweep_heads, model, text, target="city"))
        theirs, expected = time_call(partial(sweep_with_hooks, reference, inputs, tokenizer.vocab["city"]))
        error = f"{(result.change - expected).abs().max():.0e}"
        rows.append(
            [tokens, f"{ours:.2f} s", f"{theirs:.1f} s", report.format_speedup(theirs / ours, target), error]
        )
    report.print_table(
        "Sweeping 144 heads", ["Tokens", "bertlab", "One pass a head", "Ratio", "Largest difference"], rows
    )


def _get_sentences(count: int) -> list[str]:
    return list(
        islice(cycle(s for paragraph in read_paragraphs() for s in split_sentences(paragraph)), count)
    )


def benchmark_corpus(model: Any, tokenizer: Any) -> None:
    reference, rows = transformers.AutoModel.from_pretrained(BASE), []

    def run_reference(texts: list[str]) -> None:
        ordered = sorted(tokenizer(texts, truncation=True).input_ids, key=len)
        for start in range(0, len(ordered), 32):
            reference(**tokenizer.pad({"input_ids": ordered[start : start + 32]}, return_tensors="pt"))

    corpora: dict[str, Any] = {"plain text": _get_sentences(200)}
    if (DATA_DIRECTORY / "en_ewt-ud-dev.conllu").exists():
        corpora["treebank"] = bertlab.read_treebank(DATA_DIRECTORY / "en_ewt-ud-dev.conllu")[500:1000]
    for name, items in corpora.items():
        ours, _ = time_call(partial(bertlab.score_heads, model, items))
        baseline, _ = time_call(
            partial(
                run_reference, [item if isinstance(item, str) else " ".join(item.words) for item in items]
            )
        )
        rows.append(
            [
                f"{len(items)} sentences, {name}",
                f"{ours:.1f} s",
                f"{baseline:.1f} s",
                report.format_slowdown(ours / baseline, 1.3),
            ]
        )
    report.print_table("Scoring a corpus (target 1.3×)", ["Corpus", "bertlab", "Bare passes", "Ratio"], rows)


def _measure_peak_memory() -> list[int]:
    """Return the peak RSS in bytes during each tenth of scoring 20,000 sentences."""
    peaks = [0] * 10

    def record_peak(fraction: float, _: Any) -> None:
        tenth = min(9, int(fraction * 10))
        peaks[tenth] = max(peaks[tenth], psutil.Process().memory_info().rss)

    bertlab.score_heads(bertlab.load(TINY), _get_sentences(20_000), progress=record_peak)
    return peaks


def main() -> None:
    model, tokenizer = bertlab.load(BASE, device="cpu"), transformers.AutoTokenizer.from_pretrained(BASE)
    with torch.no_grad():
        benchmark_sweep(model, tokenizer)
        benchmark_corpus(model, tokenizer)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor:
        peaks = executor.submit(_measure_peak_memory).result()
    tenths = (0, 1, 4, 9)
    header = ["Sentences so far", *(f"{2000 * (tenth + 1):,}" for tenth in tenths)]
    report.print_table(
        "Memory, on the tiny model", header, [["Peak", *(f"{peaks[tenth] / 1e6:.0f} MB" for tenth in tenths)]]
    )

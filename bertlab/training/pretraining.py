"""Pre-train a tiny BERT from random weights, and record snapshots during training."""

import math
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import torch
import transformers
from torch import Tensor

from bertlab.engine.batches import Progress
from bertlab.engine.loading import build_model
from bertlab.engine.random_init import initialise_weights
from bertlab.engine.scratch_weights import export_state_dict
from bertlab.errors import InputError, check_choice
from bertlab.interventions import RANDOM_WEIGHTS_SUFFIX
from bertlab.model import Model
from bertlab.scratch import Bert, SelfAttention
from bertlab.training import corpus as corpora
from bertlab.training import loop
from bertlab.training.corpus import MAX_SENTENCE_TOKENS, Corpus
from bertlab.training.snapshots import Snapshot, SnapshotRecorder
from bertlab.training.trained_model import TrainedModel, check_hyperparameters

FAULTS = ("none", "no_positions", "left_to_right", "one_layer", "swapped_axes")
DEFAULT_STEPS = 3000
_SNAPSHOT_COUNT = 30
_INIT_STD = 0.1  # with BERT's 0.02, a model this small takes far longer to start learning


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class PretrainingState:
    """The current state of a pre-training run."""

    fault: str
    steps: int
    snapshots: list[Snapshot]
    tokens: list[str]  # of the example sentence
    mask_position: int
    answer: str
    noun_position: int | None  # in a synthetic language, the noun that the masked word agrees with
    plotted_words: list[str]  # the words of each snapshot's points
    vocab_size: int

    @property
    def agreement(self) -> float | None:
        """The latest agreement accuracy on the held-out hard cases; None when trained on user text."""
        return self.snapshots[-1].agreement


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class PretrainingResult(PretrainingState, TrainedModel):
    start: Model  # the model before the first step


class _CausalAttention(SelfAttention):
    def forward(self, x: Tensor, mask: Tensor | None) -> Tensor:
        assert mask is not None
        return super().forward(x, mask[:, None, :].expand(-1, x.shape[1], -1).tril())


class _SwappedAxesAttention(SelfAttention):
    """Swaps the batch and token axes, so a token attends to other inputs' tokens instead of its own."""

    def forward(self, x: Tensor, mask: Tensor | None) -> Tensor:
        if self.training:
            return super().forward(x.transpose(0, 1), None).transpose(0, 1)
        return super().forward(x, torch.eye(x.shape[1]).expand(len(x), -1, -1))  # as for batch size 1


def _build_config(corpus: Corpus, fault: str) -> Any:
    config = transformers.BertConfig(
        vocab_size=len(corpus.tokens),
        num_hidden_layers=1 if fault == "one_layer" else 2,
        hidden_size=64,
        num_attention_heads=4,
        intermediate_size=128,
        max_position_embeddings=2 * MAX_SENTENCE_TOKENS + 3,
        initializer_range=_INIT_STD,
        architectures=["BertForPreTraining"],
    )
    if fault == "left_to_right":
        config.update({"is_causal": True})
    return config


def _build_model(config: Any, fault: str, generator: torch.Generator) -> loop.Pretraining:
    with torch.device("meta"):
        bert = Bert(
            vocab=config.vocab_size,
            layers=config.num_hidden_layers,
            hidden=config.hidden_size,
            heads=config.num_attention_heads,
            feed_forward=config.intermediate_size,
            positions=config.max_position_embeddings,
            dropout=0,
        )
        model = loop.Pretraining(bert)
    initialise_weights(model.to_empty(device="cpu"), _INIT_STD, generator)
    if fault == "no_positions":
        bert.embeddings.position.weight.requires_grad_(False).zero_()
    if attention_class := {"left_to_right": _CausalAttention, "swapped_axes": _SwappedAxesAttention}.get(
        fault
    ):
        for layer in bert.layers:
            layer.get_submodule("attention").__class__ = attention_class
    return model


def _convert_to_model(name: str, model: loop.Pretraining, config: Any, corpus: Corpus) -> Model:
    heads = {
        "cls.predictions.transform.dense": model.transform[0],
        "cls.predictions.transform.LayerNorm": model.transform[2],
        "cls.seq_relationship": model.next_sentence,
    }
    weights = export_state_dict(model.bert) | {"cls.predictions.bias": model.bias.detach()}
    for path, module in heads.items():
        weights |= module.state_dict(prefix=f"{path}.")
    return build_model(name, config, weights, corpus.build_tokenizer(), torch.device("cpu"))


@contextmanager
def _use_single_thread() -> Iterator[None]:
    """Limit torch to one thread. A tiny model gains little from more, and one delayed thread stalls all."""
    thread_count = torch.get_num_threads()
    torch.set_num_threads(1)
    # That call also sets the default for new threads. Restore the default from another thread.
    with ThreadPoolExecutor(1) as executor:
        executor.submit(torch.set_num_threads, thread_count)
    try:
        yield
    finally:
        torch.set_num_threads(thread_count)


@_use_single_thread()
@torch.inference_mode(False)
@torch.enable_grad()
def pretrain(
    language: str = "en",
    *,
    text: Sequence[Sequence[str]] | Corpus | None = None,
    seed: int = 0,
    fault: str = "none",
    steps: int = DEFAULT_STEPS,
    learning_rate: float = 3e-3,
    name: str = "pre-trained",
    progress: Progress | None = None,
) -> PretrainingResult:
    """Pre-train on a synthetic `language`, or on `text` from `read_text`.

    `progress` receives the current `PretrainingState`.
    """
    check_choice(fault, FAULTS)
    check_hyperparameters(steps, "steps", learning_rate)
    if text is None:
        corpus = corpora.generate_corpus(language)
    else:
        corpus = text if isinstance(text, Corpus) else corpora.build_corpus(text)
    start_time, config = time.perf_counter(), _build_config(corpus, fault)
    generator = torch.Generator().manual_seed(int(seed))
    model, recorder = _build_model(config, fault, generator), SnapshotRecorder(corpus)
    start = _convert_to_model(name + RANDOM_WEIGHTS_SUFFIX, model, config, corpus)
    state = PretrainingState(
        fault=fault,
        steps=steps,
        snapshots=[recorder.take_snapshot(model, 0, [])],
        tokens=recorder.tokens,
        mask_position=recorder.mask_position,
        answer=recorder.answer,
        noun_position=recorder.noun_position,
        plotted_words=[corpus.tokens[id] for id in recorder.plotted_ids],
        vocab_size=len(corpus.tokens),
    )
    recent_losses = []
    for step, losses in enumerate(loop.train(model, corpus, steps, learning_rate, generator), 1):
        if not sum(losses) < 10 * math.log(2 * len(corpus.tokens)):  # 10x the chance-level loss, or NaN
            raise InputError("diverged", step=step, rate=learning_rate)
        recent_losses.append(losses)
        if step % max(1, steps // _SNAPSHOT_COUNT) == 0 or step == steps:
            state = replace(
                state, snapshots=[*state.snapshots, recorder.take_snapshot(model, step, recent_losses)]
            )
            recent_losses = []
        if progress and step % 10 == 0:
            progress(step / steps, state)
    trained = _convert_to_model(name, model, config, corpus)
    return PretrainingResult(
        **vars(state), model=trained, start=start, seconds=time.perf_counter() - start_time
    )

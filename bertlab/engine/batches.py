"""Batched inference in bounded memory, with inputs sorted by length to minimise padding."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import accumulate, islice
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from bertlab.encoding import MAX_TOKENS, Encoding
from bertlab.engine.encoder import AttentionFunction, compute_attention
from bertlab.interventions import Interventions
from bertlab.model import Model

# Called with the completed fraction and the partial result. An exception raised in it cancels the work.
Progress = Callable[[float, Any], None]

_SORT_WINDOW_TOKENS = 40_000  # tokens
_MAX_BATCH_TOKENS = 768


def scale_progress(progress: Progress | None, start: float, end: float) -> Progress | None:
    """Return a callback that maps a subtask's fraction, 0 to 1, onto `start` to `end` of `progress`."""
    if progress is None:
        return None
    return lambda fraction, partial_result: progress(start + fraction * (end - start), partial_result)


@dataclass(frozen=True, eq=False)
class Batch:
    indices: list[int]  # each input's index in the original order
    encodings: list[Encoding]
    processed_count: float = 0  # inputs processed up to and including this batch, weighted by length

    def pad_rows(self, rows: Iterable[list[int]], padding_value: int = 0) -> Tensor:
        """Pad `rows`, one list per input, to a (batch, max length) tensor."""
        tensors = [torch.tensor(row, dtype=torch.long) for row in rows]
        return pad_sequence(tensors, batch_first=True, padding_value=padding_value)

    @property
    def padding_mask(self) -> Tensor:
        """Shape (batch, token), False at padding."""
        lengths = torch.tensor([len(encoding.token_infos) for encoding in self.encodings])
        return torch.arange(int(lengths.max())) < lengths[:, None]

    def iter_hidden_states(
        self, model: Model, interventions: Interventions, attend_fn: AttentionFunction = compute_attention
    ) -> Iterator[Tensor]:
        """Yield the embeddings, then each layer's output: (batch, token, hidden)"""
        interventions.check_bounds(model.layer_count, model.head_count)
        encoder = model.encoder
        ids = self.pad_rows((e.ids for e in self.encodings), model.tokenizer.pad_id or 0).to(encoder.device)
        segment_ids = self.pad_rows(e.segment_ids for e in self.encodings).to(encoder.device)
        hidden = encoder.project(encoder.embed(ids, segment_ids, interventions.without).normalized)
        yield hidden
        padding_mask = self.padding_mask
        yield from encoder.iter_layers(
            hidden, attend_fn, interventions, None if padding_mask.all() else padding_mask.to(encoder.device)
        )


def iter_batches(encodings: Iterable[tuple[int, Encoding]]) -> Iterator[Batch]:
    """Yield batches of (index, encoding) pairs. Only one sort window is in memory at a time."""
    source, processed_count = iter(encodings), 0.0
    while True:
        window, token_count = [], 0
        while token_count < _SORT_WINDOW_TOKENS and (chunk := list(islice(source, 16))):
            window += chunk
            token_count += sum(len(encoding.token_infos) for _, encoding in chunk)
        if not window:
            return
        inputs_per_token = len(window) / token_count
        window.sort(key=lambda pair: len(pair[1].token_infos))
        while window:
            batch_size = max(1, _MAX_BATCH_TOKENS // len(window[-1][1].token_infos))
            indices, selected = zip(*window[-batch_size:], strict=True)
            del window[-batch_size:]
            processed_count += inputs_per_token * sum(len(encoding.token_infos) for encoding in selected)
            yield Batch(list(indices), list(selected), processed_count)


def encode_words(model: Model, words: list[str]) -> Encoding:
    return model.encode(" ".join(words), max_tokens=MAX_TOKENS, underscore_masks=False)


def align_word_ids(model: Model, words: list[str], encoding: Encoding) -> list[int]:
    """Return the word index of each token from `encode_words`, or −1 for one that the tokenizer added.

    A word that produces no tokens, or was truncated, does not appear; later words keep their indices.
    """
    texts = (model.tokenizer.normalize_masks(word, underscore_masks=False) for word in words)
    starts = list(accumulate((len(text) + 1 for text in texts), initial=0))
    return [
        -1 if token.sentence is None else min(bisect_right(starts, token.span[0]), len(words)) - 1
        for token in encoding.token_infos
    ]

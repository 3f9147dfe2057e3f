"""Extract all layers' features in one forward pass, to a temporary file so that only one is in memory."""

import shutil
import tempfile
import threading
import weakref
from collections.abc import Iterator, Sequence
from itertools import accumulate

import torch
from torch import Tensor

from bertlab.encoding import MAX_TOKENS, Encoding
from bertlab.engine.batches import Batch, Progress, align_word_ids, encode_words, iter_batches
from bertlab.errors import InputError, check_choice, check_index
from bertlab.interventions import Interventions
from bertlab.model import Model
from bertlab.word_pooling import build_mean_matrix, build_membership

POOLINGS = ("cls", "mean")  # in tagging: a word's first subword, or the mean of its subwords


def compute_disk_bytes(model: Model, row_count: int) -> int:
    return 4 * row_count * model.config.hidden_size * model.layer_count * len(POOLINGS)


def compute_row_offsets(inputs: Sequence[tuple[str, ...]], is_word_level: bool) -> list[int]:
    """Return the index of each input's first row, followed by the total row count."""
    return list(accumulate((len(item) if is_word_level else 1 for item in inputs), initial=0))


def encode_inputs(
    model: Model, inputs: Sequence[tuple[str, ...]], is_word_level: bool
) -> Iterator[tuple[int, Encoding]]:
    """Yield (index, encoding). An input with no tokens is skipped, and its rows are reported as missing."""
    for index, item in enumerate(inputs):
        try:
            encoding = (
                encode_words(model, list(item))
                if is_word_level
                else model.encode(*item, max_tokens=MAX_TOKENS, underscore_masks=False)
            )
        except InputError:
            continue
        yield index, encoding


def build_token_mask(
    model: Model, inputs: Sequence[tuple[str, ...]], batch: Batch, is_word_level: bool
) -> Tensor:
    """Return a mask of the tokens that belong to each row, shape (input, row, token)."""
    if not is_word_level:
        return batch.padding_mask[:, None].float()
    pairs = zip(batch.indices, batch.encodings, strict=True)
    return build_membership(
        batch.pad_rows((align_word_ids(model, list(inputs[i]), encoding) for i, encoding in pairs), -1)
    )


def select_first_subwords(token_mask: Tensor) -> Tensor:
    return token_mask * (token_mask.cumsum(dim=-1) == 1)


class Features:
    """One feature row per input or, in tagging, per word. `has_tokens` is False for rows with no tokens."""

    def __init__(
        self,
        model: Model,
        inputs: Sequence[tuple[str, ...]],
        is_word_level: bool,
        interventions: Interventions,
    ) -> None:
        self.is_word_level, self.interventions = is_word_level, interventions
        self.layers, self.hidden_size = model.layer_count, model.config.hidden_size
        self.row_offsets = compute_row_offsets(inputs, is_word_level)
        self.has_tokens = torch.zeros(self.row_offsets[-1], dtype=torch.bool)
        self.truncated_count = 0  # inputs truncated to the model's maximum length
        self._matrix_bytes = 4 * self.hidden_size * self.row_offsets[-1]
        self.nbytes = compute_disk_bytes(model, self.row_offsets[-1])
        if self.nbytes > shutil.disk_usage(tempfile.gettempdir()).free * 0.9:
            raise InputError("insufficient_disk_space", gigabytes=self.nbytes / 1e9)
        self._row_order: list[int] = []  # row indices in file order
        self._lock = threading.Lock()
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def get_rows(self, input_index: int) -> range:
        return range(self.row_offsets[input_index], self.row_offsets[input_index + 1])

    def read_layer(self, layer: int, pooling: str) -> Tensor:
        """Return the pooled output of `layer`, shape (row, hidden)."""
        check_index("layer", layer, self.layers)
        check_choice(pooling, POOLINGS)
        values = torch.zeros(self.row_offsets[-1], self.hidden_size)
        with self._lock:
            self._file.seek(self._matrix_bytes * (layer * len(POOLINGS) + POOLINGS.index(pooling)))
            for rows in (
                torch.tensor(self._row_order, dtype=torch.long).split(4096) if self._row_order else ()
            ):
                chunk = bytearray(self._file.read(4 * self.hidden_size * len(rows)))
                values[rows] = torch.frombuffer(chunk, dtype=torch.float32).view(-1, self.hidden_size)
        return values

    def _add_batch(self, model: Model, inputs: Sequence[tuple[str, ...]], batch: Batch) -> None:
        token_mask = build_token_mask(model, inputs, batch, self.is_word_level)
        has_tokens = token_mask.any(dim=-1)
        weights = torch.stack([select_first_subwords(token_mask), build_mean_matrix(token_mask)]).to(
            model.encoder.device
        )
        states = batch.iter_hidden_states(model, self.interventions)
        next(states)
        for layer, hidden in enumerate(states):
            for pooling, values in enumerate((weights @ hidden).cpu()):
                self._file.seek(
                    self._matrix_bytes * (layer * len(POOLINGS) + pooling)
                    + 4 * self.hidden_size * len(self._row_order)
                )
                self._file.write(values[has_tokens].numpy().tobytes())
        rows = [
            self.row_offsets[batch.indices[input_index]] + unit
            for input_index, unit in has_tokens.nonzero().tolist()
        ]
        self._row_order += rows
        self.has_tokens[rows] = True
        self.truncated_count += sum(any(encoding.truncated_counts) for encoding in batch.encodings)


def extract_features(
    model: Model,
    inputs: Sequence[tuple[str, ...]],
    is_word_level: bool,
    interventions: Interventions,
    progress: Progress | None = None,
) -> Features:
    features = Features(model, inputs, is_word_level, interventions)
    for batch in iter_batches(encode_inputs(model, inputs, is_word_level)):
        features._add_batch(model, inputs, batch)
        if progress:
            progress(batch.processed_count / len(inputs), None)
    return features

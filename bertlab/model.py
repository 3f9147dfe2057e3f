"""The model wrapper, which tokenizes text, runs the encoder and returns a `Trace`."""

import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from bertlab import predictions
from bertlab.encoding import Encoding
from bertlab.engine.encoder import Encoder
from bertlab.engine.incremental_forward import IncrementalForward
from bertlab.engine.task_heads import OutputHead
from bertlab.engine.tokenizer import Tokenizer
from bertlab.errors import InputError, InputWarning, TruncationWarning, check_index
from bertlab.interventions import NO_INTERVENTIONS, Interventions
from bertlab.parameters import ParameterCount
from bertlab.tokenization import TokenizationExplainer, TokenizationExplanation
from bertlab.trace import Trace


@dataclass(frozen=True)
class Neighbour:
    token: str
    id: int
    similarity: float


class Model:
    """A frozen encoder with its tokenizer and output heads. It is thread-safe: no call mutates it."""

    def __init__(
        self,
        name: str,
        encoder: Encoder,
        tokenizer: Tokenizer,
        output_heads: dict[str, OutputHead],
        parameters: ParameterCount,
        load_warnings: list[InputWarning],
    ) -> None:
        self.name = name
        self.encoder = encoder
        self.tokenizer = tokenizer
        self.output_heads = output_heads
        self.load_warnings = load_warnings  # warnings issued while loading
        self._parameters = parameters
        self.config = config = encoder.config
        self.layer_count: int = config.num_hidden_layers
        self.head_count: int = config.num_attention_heads
        self.max_tokens: int = config.max_position_embeddings - encoder.first_position

    def __repr__(self) -> str:
        return f"<Model {self.name}: {self.layer_count} layers of {self.head_count} heads>"

    @property
    def nbytes(self) -> int:
        """The size of the weights in bytes."""
        return self.count_parameters().nbytes

    def encode(
        self, a: str, b: str | None = None, *, max_tokens: int | None = None, underscore_masks: bool = True
    ) -> Encoding:
        """Tokenize without running the model. The result records how many tokens were truncated.

        "___" is a mask unless `underscore_masks` is False, as it must be for text from a data set.
        """
        max_tokens = min(max_tokens or self.max_tokens, self.max_tokens)
        return self.tokenizer.encode(a, b, max_tokens, underscore_masks=underscore_masks)

    def explain_tokenization(self, a: str | Encoding, b: str | None = None) -> TokenizationExplanation:
        """Return the normalised text, its pre-tokenized words, and the steps that split each word."""
        return self._tokenization_explainer.explain_encoding(self.encode_and_warn(a, b))

    @cached_property
    def _tokenization_explainer(self) -> TokenizationExplainer:
        return TokenizationExplainer(self.tokenizer.backend)

    def warn_if_out_of_vocabulary(self, texts: Sequence[str]) -> None:
        """Warn if a large fraction of `texts` is out of vocabulary."""
        if warning := self.tokenizer.get_vocabulary_warning(texts):
            warnings.warn(warning, stacklevel=2)

    def mask_tokens(self, encoding: Encoding, positions: Iterable[int]) -> Encoding:
        """Return `encoding` with the mask token at `positions`. The result records the original tokens."""
        return self.tokenizer.mask_tokens(encoding, positions)

    def run(self, a: str | Encoding, b: str | None = None, **interventions: Any) -> Trace:
        """Run a sentence or a pair. `Interventions.from_keywords` lists the `interventions`."""
        return self.compute_trace(self.encode_and_warn(a, b), Interventions.from_keywords(**interventions))

    def fill_mask(
        self, a: str, b: str | None = None, *, top_k: int = 5, **interventions: Any
    ) -> list[list[predictions.Candidate]]:
        """Return the `top_k` most probable tokens for each mask."""
        encoding = self.encode_and_warn(a, b)
        predictions.require_mask_positions(self, encoding)
        mask_predictions = predictions.predict_masked_tokens(
            self, self.compute_trace(encoding, Interventions.from_keywords(**interventions)), top_k
        )
        return [prediction.candidates for prediction in mask_predictions]

    def next_sentence(self, a: str, b: str, **interventions: Any) -> float:
        """Return the probability that `b` follows `a`."""
        trace = self.compute_trace(self.encode_and_warn(a, b), Interventions.from_keywords(**interventions))
        return float(predictions.compute_next_sentence_logits(self, trace).softmax(dim=0)[0])

    def predict(
        self, a: str, b: str | None = None, **interventions: Any
    ) -> predictions.ClassificationOutput | predictions.TaggingOutput | predictions.AnswerOutput:
        """Return the fine-tuned head's output. For an answer span, `a` is the question, `b` the passage."""
        return predictions.predict_task_output(
            self, self.compute_trace(self.encode_and_warn(a, b), Interventions.from_keywords(**interventions))
        )

    def get_output_head(self, kind: str) -> OutputHead:
        """Return the "masked_word" or "next_sentence" head. Raise `InputError` if missing or untrained."""
        if kind not in self.output_heads:
            is_in_checkpoint = any(row.block == kind for row in self._parameters.rows)
            raise InputError(f"untrained_{kind}" if is_in_checkpoint else f"no_head_{kind}", name=self.name)
        return self.output_heads[kind]

    def compute_trace(self, encoding: Encoding, interventions: Interventions = NO_INTERVENTIONS) -> Trace:
        """Run the model on `encoding`."""
        return IncrementalForward(self.encoder, encoding, interventions).compute_trace(self.encoder)

    def count_parameters(self) -> ParameterCount:
        return self._parameters

    def neighbours(self, token_id: int, count: int = 10) -> list[Neighbour]:
        """Return the `count` other tokens whose embeddings have the highest cosine similarity to this one."""
        table = self.encoder.parts["token"].weight
        check_index("token", token_id, len(table))
        similarity = (table @ table[token_id]) / (self._token_norms * self._token_norms[token_id])
        similarity[token_id] = -torch.inf
        values, ids = similarity.topk(min(count, len(table) - 1))
        nearest = zip(ids.tolist(), values.tolist(), strict=True)
        return [Neighbour(self.tokenizer.decode_token(id), id, value) for id, value in nearest]

    def position_similarity(self) -> Tensor:
        """Return the cosine similarities of the learned position embeddings: (position, position)."""
        if "position" not in self.encoder.parts:
            raise InputError("no_position_table", name=self.name)
        table = self.encoder.parts["position"].weight[self.encoder.first_position :]
        normalized = torch.nn.functional.normalize(table, dim=-1)
        return (normalized @ normalized.T).cpu()

    @cached_property
    def _token_norms(self) -> Tensor:
        return self.encoder.parts["token"].weight.norm(dim=1).clamp_min(1e-12)

    def encode_and_warn(self, a: str | Encoding, b: str | None = None) -> Encoding:
        """Tokenize, with a `TruncationWarning` on truncation. If `a` is an `Encoding`, return it."""
        if isinstance(a, Encoding):
            return a
        encoding = self.encode(a, b)
        if any(encoding.truncated_counts):
            count_a, count_b = encoding.truncated_counts
            warnings.warn(
                f"Truncated to {self.max_tokens} tokens: {count_a} removed from A and {count_b} "
                f"from B, {encoding.truncated_mask_count} of them masks.",
                TruncationWarning,
                stacklevel=3,
            )
        return encoding

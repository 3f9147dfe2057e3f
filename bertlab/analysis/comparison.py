"""Compare the attention and hidden states of two models on one input."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from bertlab.analysis import notebook_html
from bertlab.encoding import Encoding
from bertlab.errors import InputError, check_type
from bertlab.model import Model
from bertlab.trace import Trace


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """Two traces; renders as HTML in Jupyter. Members raise `InputError` if the shapes they need differ."""

    trace: Trace
    other: Trace

    def _check_compatible(self, error_key: str, sizes: list[int]) -> None:
        if self.trace.tokens != self.other.tokens:
            pairs = zip(self.trace.encoding.labels, self.other.encoding.labels, strict=False)
            one, other = next((pair for pair in pairs if pair[0] != pair[1]), ("…", "…"))
            raise InputError("tokens_differ", first_token=one, second_token=other)
        if (first := len(self.trace.query)) != (second := len(self.other.query)):
            raise InputError("layers_differ", first=first, second=second)
        if sizes[0] != sizes[1]:
            raise InputError(error_key, first=sizes[0], second=sizes[1])

    def difference(self, layer: int) -> Tensor:
        """Return the attention weights of `trace` minus those of `other`: (head, query, key)."""
        self._check_compatible("heads_differ", [trace.query.shape[1] for trace in (self.trace, self.other)])
        return self.trace.layer_attention(layer).sub_(self.other.layer_attention(layer))

    @cached_property
    def attention(self) -> Tensor:
        """The total variation distance between the attention rows, averaged over queries: (layer, head)."""
        layers = range(len(self.trace.query))
        return torch.stack([self.difference(layer).abs_().sum(dim=-1).mean(dim=-1) / 2 for layer in layers])

    @cached_property
    def similarity(self) -> Tensor:
        """The cosine similarity of each token's two hidden states, embeddings first: (layer + 1, token)."""
        self._check_compatible(
            "hidden_sizes_differ", [trace.hidden.shape[-1] for trace in (self.trace, self.other)]
        )
        return torch.cosine_similarity(self.trace.hidden, self.other.hidden, dim=-1)

    def __repr__(self) -> str:
        return f"<Comparison of {self.trace.model_name} with {self.other.model_name}>"

    def _repr_html_(self) -> str:
        names = f"{self.trace.model_name} and {self.other.model_name}"
        try:
            return notebook_html.render_head_table(
                f"The share of each head's attention that differs between {names}", self.attention
            )
        except InputError as error:
            return notebook_html.render_paragraph(f"{names}: {error}")


def retokenize(model: Model, encoding: Encoding, max_tokens: int | None = None) -> Encoding:
    """Tokenize the texts of `encoding` for `model`, masking the tokens that overlap its masked spans."""
    retokenized = model.encode(
        *encoding.texts, max_tokens=max_tokens, underscore_masks=False
    )  # already converted
    masked_positions = [
        position
        for position, token in enumerate(retokenized.token_infos)
        for _, original in encoding.masked_tokens
        if token.sentence == original.sentence
        and token.span[0] < original.span[1]
        and original.span[0] < token.span[1]
    ]
    return model.mask_tokens(retokenized, masked_positions) if masked_positions else retokenized


def compare(
    model: Model, other: Model, a: str | Encoding, b: str | None = None, **interventions: Any
) -> Comparison:
    """Run both models. `interventions` apply only to `model`, so it can be compared with its own baseline."""
    for argument in (model, other):
        check_type(argument, Model, "two models from bertlab.load")
    if isinstance(a, Encoding):
        return Comparison(
            model.run(a, **interventions),
            other.run(retokenize(other, a, len(a.token_infos) if any(a.truncated_counts) else None)),
        )
    return Comparison(model.run(a, b, **interventions), other.run(a, b))

"""The recorded activations of one forward pass, and the attention computations on them."""

import io
import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from pathlib import Path

import torch
from torch import Tensor

from bertlab.encoding import Encoding
from bertlab.errors import InputError, check_index
from bertlab.interventions import Interventions

_MAX_ATTENTION_BYTES = 4e9


def build_attention_mask(
    length: int, window: int | None, is_causal: bool, device: torch.device | None = None
) -> Tensor | None:
    """Return a (query, key) mask that is True where attention is allowed, or None if it is everywhere."""
    max_distance = length if window is None else window
    if max_distance >= length - 1 and not is_causal:
        return None
    mask = torch.ones(length, length, dtype=torch.bool, device=device)
    return mask.tril_(0 if is_causal else max_distance).triu_(-max_distance)


def compute_attention_weights(query: Tensor, key: Tensor, attention_mask: Tensor | None) -> Tensor:
    """Return softmax(Q Kᵀ / √d): (..., query, head_dim), (..., key, head_dim) -> (..., query, key)."""
    scores = (query @ key.mT).mul_(query.shape[-1] ** -0.5)
    if attention_mask is not None:
        scores.masked_fill_(~attention_mask, torch.finfo(scores.dtype).min)
    return torch.softmax(scores, dim=-1, out=None if scores.requires_grad else scores)


def compute_ablation_output(
    outputs: Tensor, ablation: str, is_causal: bool, padding_mask: Tensor | None = None
) -> Tensor:
    """Return the replacement for the ablated heads' `outputs`, shape (..., head, token, head_dim).

    "zero" returns zeros. "mean" averages the positions where `padding_mask` (batch, token) is True.
    """
    if ablation == "zero":
        return torch.zeros_like(outputs)
    weights = torch.ones_like(outputs[..., :1]) if padding_mask is None else padding_mask[:, None, :, None]
    if is_causal:  # a cumulative mean, so that later tokens do not leak into earlier ones
        return (outputs * weights).cumsum(dim=-2) / weights.cumsum(dim=-2)
    mean = (outputs * weights).sum(dim=-2, keepdim=True) / weights.sum(dim=-2, keepdim=True)
    return mean.expand_as(outputs)


def ablate_heads(
    outputs: Tensor, layer: int, interventions: Interventions, padding_mask: Tensor | None = None
) -> Tensor:
    """Replace, in place, the `outputs` of the heads that `interventions` ablates in `layer`."""
    if heads := interventions.get_ablated_heads(layer):
        outputs[..., heads, :, :] = compute_ablation_output(
            outputs[..., heads, :, :], interventions.ablation, interventions.left_to_right, padding_mask
        )
    return outputs


@dataclass(frozen=True, eq=False)
class Embeddings:
    """Embedding stages, each (token, hidden). A missing table is None, and an ablated one is zero."""

    token: Tensor
    segment: Tensor | None
    position: Tensor | None
    sum: Tensor
    normalized: Tensor

    def to_dict(self) -> dict[str, Tensor]:
        """Return the stages that are not None, by name and in order."""
        return {name: values for name, values in vars(self).items() if values is not None}


@dataclass(frozen=True, eq=False, repr=False)
class Trace:
    """The activations of one forward pass, as CPU tensors.

    Attention is quadratic in the input length, so a trace stores Q and K and computes attention on demand.
    """

    encoding: Encoding
    interventions: Interventions
    position_ids: list[int]
    embeddings: Embeddings
    hidden: Tensor  # (layer + 1, token, hidden)
    query: Tensor  # (layer, head, token, head_dim), as they enter the dot product
    key: Tensor
    value: Tensor
    windows: tuple[int | None, ...]  # each layer's sliding-window radius; None for global attention
    model_name: str = ""

    def __repr__(self) -> str:
        return f"<Trace of {len(self.tokens)} tokens through {len(self.query)} layers>"

    @property
    def tokens(self) -> list[str]:
        """Each token in the vocabulary's own spelling."""
        return self.encoding.tokens

    @property
    def nbytes(self) -> int:
        tensors = [self.hidden, self.query, self.key, self.value, *self.embeddings.to_dict().values()]
        return sum(tensor.nbytes for tensor in tensors)

    @cached_property
    def attention(self) -> Tensor:
        """The attention weights: (layer, head, query, key)."""
        self._check_attention_size()
        layer_count, head_count, length, _ = self.query.shape
        attention = torch.empty(layer_count, head_count, length, length)
        for layer in range(layer_count):
            attention[layer] = self.layer_attention(layer)
        return attention

    def slice_layers(self, layer_count: int) -> "Trace":
        """Return the trace of the first `layer_count` layers."""
        query, key, value = (tensor[:layer_count] for tensor in (self.query, self.key, self.value))
        return replace(
            self,
            hidden=self.hidden[: layer_count + 1],
            query=query,
            key=key,
            value=value,
            windows=self.windows[:layer_count],
        )

    def to_bytes(self) -> bytes:
        """Serialize as safetensors, with the model name, texts, tokens and interventions as metadata."""
        self._check_attention_size()
        file = io.BytesIO()
        file.writelines(self.file_parts())
        return file.getvalue()

    def file_parts(self) -> Iterator[bytes]:
        """Yield the file of `to_bytes` in chunks, holding one layer's attention in memory at a time.

        The safetensors library would need all layers at once.
        """
        layer_count, head_count, length, _ = self.query.shape
        tensors = {"ids": torch.tensor(self.encoding.ids)}
        tensors |= {f"embeddings.{name}": values for name, values in self.embeddings.to_dict().items()}
        tensors |= {name: getattr(self, name) for name in ("hidden", "query", "key", "value")}
        attention = torch.empty(layer_count, head_count, length, length, device="meta")

        description = {
            "model": Path(self.model_name).name,
            "texts": self.encoding.texts,
            "tokens": self.tokens,
            "changes": self.interventions.to_keywords(),
        }
        metadata = {name: json.dumps(value) for name, value in description.items()}
        header: dict[str, object] = {"__metadata__": metadata}
        offset = 0
        for name, tensor in (tensors | {"attention": attention}).items():
            dtype = "F32" if tensor.is_floating_point() else "I64"
            header[name] = {
                "dtype": dtype,
                "shape": tensor.shape,
                "data_offsets": [offset, offset + tensor.nbytes],
            }
            offset += tensor.nbytes
        header_bytes = json.dumps(header).encode()
        header_bytes += b" " * (-len(header_bytes) % 8)
        yield len(header_bytes).to_bytes(8, "little") + header_bytes
        for tensor in chain(tensors.values(), map(self.layer_attention, range(layer_count))):
            yield tensor.numpy().tobytes()

    def _check_attention_size(self) -> None:
        layer_count, head_count, length, _ = self.query.shape
        if (size_bytes := 4 * layer_count * head_count * length**2) > _MAX_ATTENTION_BYTES:
            raise InputError("attention_too_large", tokens=length, gigabytes=size_bytes / 1e9)

    def get_attention_mask(self, layer: int) -> Tensor | None:
        """Return the (query, key) attention mask of `layer`, or None if nothing is masked."""
        return build_attention_mask(len(self.tokens), self.windows[layer], self.interventions.left_to_right)

    def layer_attention(self, layer: int, queries: list[int] | slice = slice(None)) -> Tensor:
        """Return the attention weights of `layer` for the positions `queries`: (head, query, key)."""
        check_index("layer", layer, len(self.query))
        attention_mask = (
            None if (layer_mask := self.get_attention_mask(layer)) is None else layer_mask[queries]
        )
        return compute_attention_weights(self.query[layer][:, queries], self.key[layer], attention_mask)

    def compute_head_outputs(self, layer: int, attention: Tensor | None = None) -> Tensor:
        """Return the head outputs after ablation: (head, token, head_dim).

        Pass the layer's `attention` to avoid recomputing it.
        """
        attention = self.layer_attention(layer) if attention is None else attention
        return ablate_heads(attention @ self.value[layer], layer, self.interventions)

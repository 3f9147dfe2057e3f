"""Run a transformers backbone one layer at a time.

Each call passes its own `AttentionFunction`, so recording or ablating a head never mutates the model that
other callers share.
"""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any

import torch
import transformers
from torch import Tensor, nn
from transformers import AttentionInterface, AttentionMaskInterface, PreTrainedModel
from transformers.masking_utils import sdpa_mask

from bertlab.engine.devices import convert_out_of_memory
from bertlab.engine.families import FAMILIES
from bertlab.engine.fast_linear import convert_to_onednn
from bertlab.errors import InputError
from bertlab.interventions import NO_INTERVENTIONS, Interventions
from bertlab.trace import Embeddings, ablate_heads, build_attention_mask, compute_attention_weights

# (layer, query, key, value, attention_mask) -> head outputs. Tensors are (batch, head, token, head_dim),
# except `attention_mask`: boolean and broadcastable to (batch, head, query, key), or None for no masking.
AttentionFunction = Callable[[int, Tensor, Tensor, Tensor, Tensor | None], Tensor]

ATTENTION_IMPLEMENTATION = "bertlab"
_MAX_ATTENTION_ELEMENTS = 2**21  # above this, compute one head at a time, which also fits the CPU cache


def compute_attention(
    layer: int, query: Tensor, key: Tensor, value: Tensor, attention_mask: Tensor | None
) -> Tensor:
    """Return standard scaled dot-product attention, softmax(Q Kᵀ / √d) V."""
    if query[..., 0].numel() * key.shape[-2] <= _MAX_ATTENTION_ELEMENTS:
        return compute_attention_weights(query, key, attention_mask) @ value
    heads = zip(query.split(1, dim=-3), key.split(1, dim=-3), value.split(1, dim=-3), strict=True)
    return torch.cat([compute_attention_weights(q, k, attention_mask) @ v for q, k, v in heads], dim=-3)


def concatenate_heads(heads: Tensor) -> Tensor:
    """Concatenate the heads: (..., head, token, head_dim) -> (..., token, hidden)."""
    return heads.transpose(-3, -2).flatten(-2)


def _dispatch_attention(
    module: nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,
    bertlab_attend: Callable[..., Tensor] = partial(compute_attention, 0),  # noqa: B008
    **kwargs: Any,
) -> tuple[Tensor, None]:
    return bertlab_attend(query, key, value, attention_mask).transpose(1, 2), None


AttentionInterface.register(ATTENTION_IMPLEMENTATION, _dispatch_attention)
# Without this, calling the backbone directly would drop its padding mask.
AttentionMaskInterface.register(ATTENTION_IMPLEMENTATION, sdpa_mask)


@dataclass(frozen=True)
class Layer:
    module: nn.Module
    parts: dict[str, Any]  # modules by role; see families.py
    window: int | None  # sliding-window radius, or None for global attention


def _find_modules(root: nn.Module, paths: dict[str, str]) -> dict[str, Any]:
    modules = dict(root.named_modules())
    return {role: modules[path] for role, path in paths.items() if path in modules}


class Encoder:
    """A frozen backbone, with its modules indexed by role. Its tensors have a batch axis."""

    def __init__(self, backbone: PreTrainedModel) -> None:
        self.backbone = backbone
        self.config = config = backbone.config
        self.family = FAMILIES[config.model_type]
        self.parts = _find_modules(backbone, self.family.parts)
        self.device = backbone.device
        stack = backbone.get_submodule(self.family.layers)
        modules, layer_count = list(stack.children()), config.num_hidden_layers
        if not self.family.needs_default_matmul:
            convert_to_onednn(stack)
        self.layers = []
        for index in range(layer_count):
            module = modules[index * len(modules) // layer_count]  # ALBERT has fewer modules than layers
            is_local = getattr(module, "attention_type", None) == "sliding_attention"
            parts = _find_modules(module, self.family.layer_parts)
            self.layers.append(Layer(module, parts, config.sliding_window if is_local else None))
        self.is_causal = bool(getattr(config, "is_causal", False))
        self.first_position = config.pad_token_id + 1 if self.family.has_position_offset else 0

    def add_causal_mask(self, interventions: Interventions) -> Interventions:
        """Return `interventions` with the causal mask on, if the checkpoint's config sets `is_causal`."""
        return replace(interventions, left_to_right=True) if self.is_causal else interventions

    def get_position_ids(self, ids: Tensor) -> Tensor:
        """Return the position ids for the token `ids`. Both are (batch, token)."""
        if not self.family.has_position_offset:
            return torch.arange(ids.shape[1], device=ids.device).expand_as(ids)
        padding_mask = ids != self.config.pad_token_id
        return padding_mask.cumsum(dim=1) * padding_mask + self.config.pad_token_id

    def embed(self, ids: Tensor, segment_ids: Tensor, without: Collection[str] = ()) -> Embeddings:
        """Look up, sum and normalise the embeddings. Those named in `without` are zero."""
        indices = {"token": ids, "segment": segment_ids, "position": self.get_position_ids(ids)}
        embeddings = {part: self.parts[part](index) for part, index in indices.items() if part in self.parts}
        for part in embeddings.keys() & without:
            embeddings[part] = torch.zeros_like(embeddings[part])
        total = reduce(torch.add, embeddings.values())
        normalized = self.parts["embedding_norm"](total)
        return Embeddings(
            embeddings["token"], embeddings.get("segment"), embeddings.get("position"), total, normalized
        )

    def project(self, embedded: Tensor) -> Tensor:
        """Project ELECTRA's and ALBERT's factorised embeddings to the hidden size."""
        return self.parts["projection"](embedded) if "projection" in self.parts else embedded

    def iter_layers(
        self,
        hidden: Tensor,
        attend_fn: AttentionFunction = compute_attention,
        interventions: Interventions = NO_INTERVENTIONS,
        padding_mask: Tensor | None = None,
        layers: range | None = None,
    ) -> Iterator[Tensor]:
        """Yield the output of each of `layers` (default: all).

        `padding_mask` is (batch, token), and False at padding.
        """
        for index in range(len(self.layers)) if layers is None else layers:
            hidden = self._call_module(
                self.layers[index].module, index, hidden, attend_fn, interventions, padding_mask
            )
            yield self.apply_final_norm(hidden) if index == len(self.layers) - 1 else hidden

    def compute_last_hidden(
        self,
        positions: list[int],
        hidden: Tensor,
        interventions: Interventions,
        start_layer: int = 0,
        start_outputs: Tensor | None = None,
    ) -> Tensor:
        """Run from `hidden`, the input of `start_layer`, and return the last hidden state at `positions`.

        The last layer is completed only at `positions`. `start_outputs` replaces the head outputs of
        `start_layer`.
        """
        last_layer, outputs = len(self.layers) - 1, start_outputs
        for index in range(start_layer, last_layer):
            if outputs is None:
                (hidden,) = self.iter_layers(
                    hidden, interventions=interventions, layers=range(index, index + 1)
                )
            else:
                *_, hidden = self.run_post_attention(index, hidden, concatenate_heads(outputs)).values()
                outputs = None
        if outputs is None:
            outputs = self.compute_head_outputs(last_layer, hidden, interventions)
        *_, hidden = self.run_post_attention(
            last_layer, hidden[:, positions], concatenate_heads(outputs[:, :, positions])
        ).values()
        return hidden

    def compute_head_outputs(
        self,
        index: int,
        hidden: Tensor,
        interventions: Interventions,
        attend_fn: AttentionFunction = compute_attention,
    ) -> Tensor:
        """Run layer `index` up to its head outputs, and return them: (batch, head, token, head_dim)."""
        parts, captured = self.layers[index].parts, []

        def capture_outputs(*args: Any) -> Tensor:
            captured.append(attend_fn(*args))
            return captured[0]  # ablation then modifies this tensor in place

        normed = parts["attention_norm"](hidden) if self.family.is_pre_norm else hidden
        self._call_module(parts["attention"], index, normed, capture_outputs, interventions, None)
        return captured[0]

    def run_post_attention(self, index: int, hidden: Tensor, concatenated: Tensor) -> dict[str, Tensor]:
        """Return the position-wise stages of layer `index`, given its input and concatenated head outputs."""
        parts, stages = self.layers[index].parts, {}
        stages["projected"] = parts["attention_output"](concatenated)
        stages["attention_sum"] = hidden = hidden + stages["projected"]
        if self.family.is_pre_norm:
            stages["feed_forward_normed"] = normed = parts["feed_forward_norm"](hidden)
            stages["expanded_gated"] = parts["expand_gated"](normed)
            pre_activation, gate = stages["expanded_gated"].chunk(2, dim=-1)
            stages["gated"] = intermediate = parts["activation"](pre_activation) * gate
        else:
            stages["attention_normed"] = hidden = parts["attention_norm"](hidden)
            stages["expanded"] = parts["expand"](hidden)
            stages["activated"] = intermediate = parts["activation"](stages["expanded"])
        stages["contracted"] = parts["contract"](intermediate)
        stages["feed_forward_sum"] = hidden = hidden + stages["contracted"]
        if not self.family.is_pre_norm:
            stages["feed_forward_normed"] = parts["feed_forward_norm"](hidden)
        elif index == len(self.layers) - 1:
            stages["final_normed"] = self.apply_final_norm(hidden)
        return stages

    def apply_final_norm(self, hidden: Tensor) -> Tensor:
        """Apply the LayerNorm after the last layer, if the model has one (ModernBERT)."""
        return self.parts["final_norm"](hidden) if "final_norm" in self.parts else hidden

    def _call_module(
        self,
        module: nn.Module,
        index: int,
        hidden: Tensor,
        attend_fn: AttentionFunction,
        interventions: Interventions,
        padding_mask: Tensor | None,
    ) -> Any:
        """Run `module`, a layer or its attention module, with `attend_fn` as the attention function."""
        layer, length, call_count = self.layers[index], hidden.shape[1], 0
        interventions = self.add_causal_mask(interventions)
        attention_mask = build_attention_mask(length, layer.window, interventions.left_to_right, self.device)
        if padding_mask is not None:
            key_mask = padding_mask[:, None, None, :]
            attention_mask = key_mask if attention_mask is None else key_mask & attention_mask

        def attend_and_ablate(*tensors: Any) -> Tensor:
            nonlocal call_count
            call_count += 1
            return ablate_heads(attend_fn(index, *tensors), index, interventions, padding_mask)

        kwargs: dict[str, Any] = {"attention_mask": attention_mask, "bertlab_attend": attend_and_ablate}
        if "rotary" in self.parts:
            positions = torch.arange(length, device=self.device)[None]
            attention_type = layer.module.attention_type
            kwargs["position_embeddings"] = self.parts["rotary"](hidden, positions, attention_type)
        with convert_out_of_memory():
            output = module(hidden, **kwargs)
        if call_count != 1:  # nothing was recorded or ablated, so the results would be wrong
            raise InputError("attention_bypassed", layer=index, version=transformers.__version__)
        return output

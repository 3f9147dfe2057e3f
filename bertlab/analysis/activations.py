"""The intermediate activations of a trace, recomputed on demand with the model's own modules."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from bertlab.engine.encoder import concatenate_heads
from bertlab.errors import InputError, check_index
from bertlab.model import Model
from bertlab.trace import Trace

# For each stage that has parameters, the role of the module that computes it.
_ROLE_BY_STAGE = {
    "token": "token",
    "segment": "segment",
    "position": "position",
    "normalized": "embedding_norm",
    "widened": "projection",
    "query": "query",
    "key": "key",
    "value": "value",
    "fused": "query_key_value",
    "projected": "attention_output",
    "attention_normed": "attention_norm",
    "expanded": "expand",
    "expanded_gated": "expand_gated",
    "contracted": "contract",
    "feed_forward_normed": "feed_forward_norm",
    "final_normed": "final_norm",
    "dense": "pooler",
}
_NONLINEAR_STAGES = ("weights", "activated", "gated", "pooled")


@dataclass(frozen=True, eq=False)
class Stage:
    name: str
    values: Tensor  # (token, width); "weights" is (head, query, key)
    parameter_count: int
    is_nonlinear: bool


def _build_stages(values: dict[str, Tensor], parts: dict[str, Any]) -> list[Stage]:
    stages = []
    for name, value in values.items():
        module = parts.get(_ROLE_BY_STAGE.get(name, ""))
        count = sum(parameter.numel() for parameter in module.parameters()) if module else 0
        stages.append(
            Stage(name, value.cpu(), count, name in _NONLINEAR_STAGES or isinstance(module, nn.LayerNorm))
        )
    return stages


def compute_embedding_stages(model: Model, trace: Trace) -> list[Stage]:
    values = trace.embeddings.to_dict()
    if "projection" in model.encoder.parts:
        values["widened"] = trace.hidden[0]
    return _build_stages(values, model.encoder.parts)


def compute_layer_stages(model: Model, trace: Trace, layer: int) -> list[Stage]:
    """Return the activations of `layer`, in the order in which its model family computes them."""
    weights = trace.layer_attention(layer)
    encoder = model.encoder
    parts, hidden = encoder.layers[layer].parts, trace.hidden[layer].to(encoder.device)
    values = {"input": hidden}
    query, key, value = (concatenate_heads(heads[layer]) for heads in (trace.query, trace.key, trace.value))
    if "query_key_value" in parts:
        normed = parts["attention_norm"](hidden)
        if not isinstance(parts["attention_norm"], nn.Identity):  # it is an Identity in the first layer
            values["attention_normed"] = normed
        values |= {"fused": parts["query_key_value"](normed), "rotated_query": query, "rotated_key": key}
    else:
        values |= {"query": query, "key": key}
    concatenated = concatenate_heads(trace.compute_head_outputs(layer, weights))
    values |= {"value": value, "weights": weights, "concatenated": concatenated}
    values |= encoder.run_post_attention(layer, hidden, concatenated.to(encoder.device))
    return _build_stages(values, parts | encoder.parts)


def compute_pooler_stages(model: Model, trace: Trace) -> list[Stage]:
    if "pooler" not in model.encoder.parts:
        raise InputError("no_pooler", name=model.name)
    cls_hidden = trace.hidden[-1, :1]
    dense = model.encoder.parts["pooler"](cls_hidden.to(model.encoder.device))
    return _build_stages({"first": cls_hidden, "dense": dense, "pooled": dense.tanh()}, model.encoder.parts)


@dataclass(frozen=True, eq=False)
class AttentionSteps:
    """The steps of scaled dot-product attention for one query token in one head."""

    query: Tensor  # (head_dim,)
    keys: Tensor  # (key, head_dim)
    products: Tensor  # (key, head_dim): query × keys
    dots: Tensor  # (key,): each row of products, summed
    scores: Tensor  # (key,): dots / √d, and −∞ at masked keys
    weights: Tensor  # (key,): softmax of the scores
    values: Tensor  # (key, head_dim)
    weighted: Tensor  # (key, head_dim): weights × values
    sum: Tensor  # (head_dim,): each column of weighted, summed
    output: Tensor  # (head_dim,): `sum`, or its replacement if the head is ablated


def compute_attention_steps(trace: Trace, layer: int, head: int, token: int) -> AttentionSteps:
    for axis, index, count in zip(
        ("layer", "head", "token"), (layer, head, token), trace.query.shape, strict=False
    ):
        check_index(axis, index, count)
    query, keys, values = trace.query[layer, head, token], trace.key[layer, head], trace.value[layer, head]
    attention_mask = None if (layer_mask := trace.get_attention_mask(layer)) is None else layer_mask[token]
    products = query * keys
    dots = products.sum(dim=-1)
    scores = dots / len(query) ** 0.5
    if attention_mask is not None:
        scores = scores.masked_fill(~attention_mask, -torch.inf)
    weights = trace.layer_attention(layer, [token])[head, 0]
    weighted = weights[:, None] * values
    total = weighted.sum(dim=0)
    return AttentionSteps(
        query=query,
        keys=keys,
        products=products,
        dots=dots,
        scores=scores,
        weights=weights,
        values=values,
        weighted=weighted,
        sum=total,
        output=trace.compute_head_outputs(layer)[head, token]
        if (layer, head) in trace.interventions.ablate
        else total,
    )

"""Norm-weighted attention and attention rollout."""

from itertools import accumulate

import torch
from torch import Tensor

from bertlab.errors import check_index, check_type
from bertlab.model import Model
from bertlab.trace import Trace


def _split_output_projection(model: Model, layer: int) -> Tensor:
    """Return each head's slice of the output projection: (head, head_dim, hidden)."""
    check_index("layer", layer, model.layer_count)
    weight = model.encoder.layers[layer].parts["attention_output"].weight
    return weight.T.unflatten(0, (model.head_count, -1)).cpu()


def project_values(model: Model, trace: Trace, layer: int) -> Tensor:
    """Return the values after the output projection, f(x) of Kobayashi et al. (2020): (head, key, hidden)."""
    return trace.value[layer] @ _split_output_projection(model, layer)


def norm_weighted(model: Model, trace: Trace, layer: int) -> Tensor:
    """Return ‖α f(x)‖ (Kobayashi et al., 2020): (head, query, key). It is zero for an ablated head."""
    check_type(trace, Trace, "a trace from model.run")
    slices, values = _split_output_projection(model, layer), trace.value[layer]
    if values.shape[1] > 2 * values.shape[2]:  # ‖v W‖² = v W Wᵀ vᵀ is cheaper for a long input
        norms = (values @ (slices @ slices.mT) * values).sum(dim=-1).clamp_min(0).sqrt()
    else:
        norms = project_values(model, trace, layer).norm(dim=-1)
    norms[trace.interventions.get_ablated_heads(layer)] = 0
    return trace.layer_attention(layer).mul_(norms[:, None, :])


def compute_norm_fractions(model: Model, trace: Trace, layer: int) -> Tensor:
    """Return `norm_weighted` with each row normalised to sum to 1. An ablated head's rows stay zero."""
    norms = norm_weighted(model, trace, layer)
    return norms.div_(norms.sum(dim=-1, keepdim=True).clamp_min(1e-30))


def rollout(trace: Trace) -> Tensor:
    """Trace attention back to the input tokens (Abnar and Zuidema, 2020): (layer, query, key)"""
    check_type(trace, Trace, "a trace from model.run")
    identity, steps = torch.eye(len(trace.tokens)), []
    for layer in range(len(trace.query)):
        attention = trace.layer_attention(layer)
        attention[trace.interventions.get_ablated_heads(layer)] = 0
        # The identity models the residual connection, which contributes half of each row.
        step = attention.mean(dim=0) + identity
        steps.append(step / step.sum(dim=-1, keepdim=True))
    return torch.stack(list(accumulate(steps, lambda previous, step: step @ previous)))

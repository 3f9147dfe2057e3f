"""Token-to-token contributions in each layer, summed over its heads.

Key j contributes to query i the vector Σₕ αₕ[i, j] · fₕ[j], where fₕ[j] is head h's value after the output
projection (Kobayashi et al., 2020). Its squared norm is αᵀ G α, where G is the Gram matrix of the heads' f,
so no vector is materialised for each pair of tokens.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from bertlab.analysis.contributions import project_values
from bertlab.errors import check_type
from bertlab.model import Model
from bertlab.trace import Trace


@dataclass(frozen=True, eq=False, repr=False)
class LayerContributions:
    trace: Trace
    gram_matrices: Tensor  # (layer, key, head, head): G

    def by_head(self, queries: list[int] | slice = slice(None)) -> Tensor:
        """Split `shares` by head: (layer, query, key, head).

        A head's part is its vector's projection onto the sum of all heads, so the parts add up.
        """
        layers = range(len(self.gram_matrices))
        weights = torch.stack([self.trace.layer_attention(layer, queries) for layer in layers])
        weights = weights.permute(0, 3, 2, 1).contiguous()  # (layer, key, query, head)
        squared = (weights @ self.gram_matrices).mul_(weights).transpose(1, 2)
        norms = squared.sum(dim=-1, keepdim=True).clamp_min(0).sqrt()
        return squared / (norms * norms.sum(dim=2, keepdim=True)).clamp_min(1e-30)

    def shares(self, queries: list[int] | slice = slice(None)) -> Tensor:
        """Return the norm of each key's contribution as a fraction of its row: (layer, query, key)."""
        return self.by_head(queries).sum(dim=-1)


def flows(model: Model, trace: Trace) -> LayerContributions:
    """Return the contributions in every layer of `trace`. An ablated head contributes zero."""
    check_type(trace, Trace, "a trace from model.run")
    matrices = [compute_gram_matrices(model, trace, layer) for layer in range(len(trace.query))]
    return LayerContributions(trace, torch.stack(matrices))


def compute_gram_matrices(model: Model, trace: Trace, layer: int) -> Tensor:
    """Return G for each key of `layer`: (key, head, head)."""
    projected = project_values(model, trace, layer)
    projected[trace.interventions.get_ablated_heads(layer)] = 0
    by_key = projected.transpose(0, 1)  # (key, head, hidden)
    return by_key @ by_key.mT

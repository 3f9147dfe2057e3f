"""Cosine similarities and PCA projections of hidden states."""

import torch
from torch import Tensor
from torch.nn.functional import normalize


def compute_cosine_similarities(vectors: Tensor) -> Tensor:
    """Return the pairwise cosine similarities: (..., token, hidden) -> (..., token, token)."""
    normalized = normalize(vectors, dim=-1)
    return normalized @ normalized.mT


def compute_similarity_by_layer(hidden: Tensor, token: int) -> Tensor:
    """Return the cosine similarity of `token` to every token: (layer, token, hidden) -> (token, layer)."""
    return torch.cosine_similarity(hidden, hidden[:, token, None], dim=-1).T


def project_pca(points: Tensor) -> tuple[Tensor, float]:
    """Project (point, hidden) onto two principal components. Return (point, 2) and the explained variance."""
    centred = (points - points.mean(dim=0)).double()
    is_wide = len(centred) <= centred.shape[1]
    variances, vectors = torch.linalg.eigh(centred @ centred.T if is_wide else centred.T @ centred)
    top_variances, vectors = variances.flip(0)[:2].clamp_min(0), vectors.flip(1)[:, :2]
    projected = vectors * top_variances.sqrt() if is_wide else centred @ vectors
    projected = projected * torch.where(projected[0] > 0, -1, 1)  # the signs are arbitrary
    return projected.float(), float(top_variances.sum() / variances.sum().clamp_min(1e-30))


def compute_pca_trajectories(hidden: Tensor, tokens: list[int]) -> tuple[Tensor, float]:
    """Project the hidden states of `tokens` with one PCA: (layer, token, hidden) -> (token, layer, 2).

    Vectors are L2-normalised and centred on their layer's mean, which removes the component that all tokens
    share. Also return the explained variance ratio.
    """
    normalized = normalize(hidden, dim=-1)
    centred = (normalized[:, tokens] - normalized.mean(dim=1, keepdim=True)).transpose(0, 1)
    projected, explained_variance = project_pca(centred.flatten(0, 1))
    return projected.unflatten(0, centred.shape[:2]), explained_variance

"""BERT from scratch, in plain torch (Devlin et al., 2019). Read it from top to bottom.

Shapes are given with these axes: batch, token, hidden, head, head_dim, and query and key,
which are both the token axis.
"""

import math

import torch
from torch import Tensor, nn

from bertlab.architecture import Architecture


class Embeddings(nn.Module):
    """Turn each token into a vector that says what it is, which sentence it is in, and where."""

    def __init__(self, vocab: int, hidden: int, positions: int, segments: int, dropout: float) -> None:
        super().__init__()
        self.token = nn.Embedding(vocab, hidden)
        self.segment = nn.Embedding(segments, hidden)
        self.position = nn.Embedding(positions, hidden)
        self.embedding_norm = nn.LayerNorm(hidden, eps=1e-12)
        self.dropout = nn.Dropout(dropout)

    def forward(self, input_ids: Tensor, segment_ids: Tensor) -> Tensor:
        token = self.token(input_ids)  # (batch, token, hidden)
        segment = self.segment(segment_ids)  # (batch, token, hidden)
        position = self.position(torch.arange(input_ids.shape[1], device=input_ids.device))
        total = token + segment + position
        normalized = self.embedding_norm(total)
        return self.dropout(normalized)


class SelfAttention(nn.Module):
    """Let each token gather from the others: softmax(Q Kᵀ / √d) V, in several heads at once."""

    def __init__(self, hidden: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.heads = heads
        self.query = nn.Linear(hidden, hidden)
        self.key = nn.Linear(hidden, hidden)
        self.value = nn.Linear(hidden, hidden)
        self.attention_output = nn.Linear(hidden, hidden)
        self.dropout = nn.Dropout(dropout)

    def split(self, x: Tensor) -> Tensor:
        """(batch, token, hidden) -> (batch, head, token, head_dim)"""
        return x.unflatten(-1, (self.heads, -1)).transpose(1, 2)

    def forward(self, x: Tensor, mask: Tensor | None) -> Tensor:
        query = self.split(self.query(x))  # (batch, head, token, head_dim)
        key = self.split(self.key(x))  # (batch, head, token, head_dim)
        value = self.split(self.value(x))  # (batch, head, token, head_dim)
        scores = query @ key.mT / math.sqrt(query.shape[-1])  # (batch, head, query, key)
        if mask is not None:  # nobody attends to padding
            unseen = mask.reshape(len(x), 1, -1, x.shape[1]) == 0  # from (batch, key), or (batch, query, key)
            scores = scores.masked_fill(unseen, torch.finfo(scores.dtype).min)
        weights = scores.softmax(dim=-1)  # each row sums to 1
        mixed = self.dropout(weights) @ value  # (batch, head, token, head_dim)
        concatenated = mixed.transpose(1, 2).flatten(2)  # (batch, token, hidden)
        projected = self.attention_output(concatenated)
        return self.dropout(projected)


class FeedForward(nn.Module):
    """Work on each token by itself: up-projection, non-linearity, down-projection."""

    def __init__(self, hidden: int, feed_forward: int, dropout: float) -> None:
        super().__init__()
        self.expand = nn.Linear(hidden, feed_forward)
        self.contract = nn.Linear(feed_forward, hidden)
        self.dropout = nn.Dropout(dropout)

    def forward(self, x: Tensor) -> Tensor:
        expanded = self.expand(x)  # (batch, token, feed_forward)
        activated = nn.functional.gelu(expanded)
        contracted = self.contract(activated)  # (batch, token, hidden)
        return self.dropout(contracted)


class Layer(nn.Module):
    """Attention, then feed-forward. Each is added to its own input, and normalised."""

    def __init__(self, hidden: int, heads: int, feed_forward: int, dropout: float) -> None:
        super().__init__()
        self.attention = SelfAttention(hidden, heads, dropout)
        self.attention_norm = nn.LayerNorm(hidden, eps=1e-12)
        self.feed_forward = FeedForward(hidden, feed_forward, dropout)
        self.feed_forward_norm = nn.LayerNorm(hidden, eps=1e-12)

    def forward(self, x: Tensor, mask: Tensor | None) -> Tensor:
        attention_sum = x + self.attention(x, mask)
        attention_normed = self.attention_norm(attention_sum)
        feed_forward_sum = attention_normed + self.feed_forward(attention_normed)
        feed_forward_normed = self.feed_forward_norm(feed_forward_sum)
        return feed_forward_normed


class Bert(nn.Module):
    """The whole encoder. The defaults are BERT Base's sizes, and the weights start out random."""

    def __init__(
        self,
        vocab: int = 30_522,
        layers: int = 12,
        hidden: int = 768,
        heads: int = 12,
        feed_forward: int = 3072,
        positions: int = 512,
        segments: int = 2,
        dropout: float = 0.1,
    ) -> None:
        super().__init__()
        Architecture(vocab, layers, hidden, heads, feed_forward, positions)  # validates the sizes
        self.embeddings = Embeddings(vocab, hidden, positions, segments, dropout)
        self.layers = nn.ModuleList(Layer(hidden, heads, feed_forward, dropout) for _ in range(layers))
        self.pooler = nn.Linear(hidden, hidden)
        for module in self.modules():
            if isinstance(module, nn.Linear | nn.Embedding):
                nn.init.normal_(module.weight, std=0.02)

    def forward(
        self, input_ids: Tensor, segment_ids: Tensor | None = None, mask: Tensor | None = None
    ) -> tuple[Tensor | None, Tensor]:
        """Each argument is (batch, token); `mask` is 1 at real tokens and 0 at padding.

        Returns the pooled [CLS] vector (batch, hidden), and every token's (batch, token, hidden).
        """
        x = self.embeddings(input_ids, torch.zeros_like(input_ids) if segment_ids is None else segment_ids)
        for layer in self.layers:
            x = layer(x, mask)
        if self.pooler is None:  # some checkpoints have none
            return None, x
        first = x[:, 0]  # the vector at [CLS]
        dense = self.pooler(first)
        pooled = torch.tanh(dense)  # (batch, hidden)
        return pooled, x

    @classmethod
    def from_pretrained(cls, name: str) -> "Bert":
        """A real BERT checkpoint, from a Hub id or a folder. Call `.train()` to switch dropout on."""
        from bertlab.engine.scratch_weights import load_pretrained  # maps the checkpoint's weight names

        return load_pretrained(cls, name).eval()

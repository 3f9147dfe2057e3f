"""Closed-form parameter and FLOP counts for BERT. Needs neither weights nor torch."""

from dataclasses import dataclass

from bertlab.errors import InputError, check_count


@dataclass(frozen=True)
class Architecture:
    """The sizes of a BERT-shaped encoder. The defaults are BERT Base's."""

    vocab: int = 30_522
    layers: int = 12
    hidden: int = 768
    heads: int = 12
    feed_forward: int = 3072
    positions: int = 512
    segments: int = 2
    pooler: bool = True

    def __post_init__(self) -> None:
        for field_name in ("vocab", "layers", "hidden", "heads", "feed_forward", "positions"):
            check_count(field_name, getattr(self, field_name))
        if self.hidden % self.heads:
            raise InputError("hidden_size_not_divisible", hidden=self.hidden, heads=self.heads)

    def parameters(self) -> dict[str, int]:
        """Return the parameter counts of the embeddings, attention, feed-forward blocks and pooler."""
        h, f = self.hidden, self.feed_forward
        layer_norm = 2 * h
        return {
            "embeddings": (self.vocab + self.positions + self.segments) * h + layer_norm,
            "attention": self.layers * (4 * (h * h + h) + layer_norm),
            "feed_forward": self.layers * (2 * h * f + f + h + layer_norm),
            "pooler": h * h + h if self.pooler else 0,
        }

    @property
    def backbone(self) -> int:
        return sum(self.parameters().values())

    def flops(self, tokens: int) -> dict[str, int]:
        """Return the matmul FLOPs of one forward pass, by part. A multiply-add counts as two."""
        h, n = self.hidden, tokens
        return {
            "projections": self.layers * 8 * n * h * h,
            "scores": self.layers * 4 * n * n * h,  # Q Kᵀ, and the weights times V
            "feed_forward": self.layers * 4 * n * h * self.feed_forward,
            "pooler": 2 * h * h if self.pooler else 0,
        }

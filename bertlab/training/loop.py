"""Pre-training, whole: BERT's two tasks on top of `bertlab.scratch.Bert`, and the loop that learns them."""

from collections.abc import Iterator

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from bertlab.scratch import Bert
from bertlab.training.corpus import IGNORED, Batch, Corpus


class Pretraining(nn.Module):
    def __init__(self, bert: Bert) -> None:
        super().__init__()
        vocab, hidden = bert.embeddings.token.weight.shape
        self.bert = bert
        self.transform = nn.Sequential(nn.Linear(hidden, hidden), nn.GELU(), nn.LayerNorm(hidden, eps=1e-12))
        self.bias = nn.Parameter(torch.zeros(vocab))
        self.next_sentence = nn.Linear(hidden, 2)

    def words(self, hidden: Tensor) -> Tensor:
        """Score every word against the token embeddings: (position, hidden) -> (position, vocab)"""
        return self.transform(hidden) @ self.bert.embeddings.token.weight.T + self.bias

    def forward(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """The masked-word loss, and the next-sentence loss."""
        pooled, hidden = self.bert(batch.ids, batch.segment_ids, batch.mask)
        chosen = batch.targets != IGNORED  # only these positions count
        word_loss = cross_entropy(self.words(hidden[chosen]), batch.targets[chosen])
        return word_loss, cross_entropy(self.next_sentence(pooled), batch.is_random)


def train(
    model: Pretraining, corpus: Corpus, steps: int, learning_rate: float, draw: torch.Generator
) -> Iterator[tuple[float, float]]:
    """Yields the two losses after each step."""
    optimiser = torch.optim.AdamW(model.parameters(), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, learning_rate, total_steps=steps)
    for _ in range(steps):
        word_loss, next_loss = model(corpus.batch(32, draw))
        optimiser.zero_grad()
        (word_loss + next_loss).backward()  # how each weight should move to lower both
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimiser.step()  # move them
        schedule.step()
        yield word_loss.item(), next_loss.item()

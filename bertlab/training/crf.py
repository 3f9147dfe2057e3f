"""A linear-chain conditional random field (Lafferty et al., 2001)."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

_BATCH_SIZE = 256


def batch_row_indices(lengths: list[int]) -> list[Tensor]:
    """Return batches of row indices for sentences of `lengths`, sorted by length.

    Each has shape (batch, word) and is padded with -1.
    """
    sentences = sorted(torch.arange(sum(lengths)).split(lengths), key=len)
    return [
        pad_sequence(sentences[start : start + _BATCH_SIZE], batch_first=True, padding_value=-1)
        for start in range(0, len(sentences), _BATCH_SIZE)
    ]


@dataclass(frozen=True, eq=False)
class CRF:
    """CRF parameters. A path's score is the sum of its emissions, `start`, its transitions and `end`."""

    transitions: Tensor  # (from, to)
    start: Tensor  # (tag,)
    end: Tensor

    def compute_log_likelihood(self, emissions: Tensor, tags: Tensor, mask: Tensor) -> Tensor:
        """Return the log-likelihood of `tags`, shape (batch,).

        `emissions` is (batch, word, tag). `tags` and `mask` are (batch, word); `mask` is False at padding.
        """
        last_tags = tags.gather(1, mask.sum(dim=1, keepdim=True) - 1)[:, 0]
        emission_score = (emissions.gather(2, tags[..., None])[..., 0] * mask).sum(dim=1)
        transition_score = (self.transitions[tags[:, :-1], tags[:, 1:]] * mask[:, 1:]).sum(dim=1)
        return (
            self.start[tags[:, 0]]
            + emission_score
            + transition_score
            + self.end[last_tags]
            - self._compute_log_partition(emissions, mask)
        )

    def compute_marginals(self, emissions: Tensor, mask: Tensor) -> Tensor:
        """Return each tag's marginal probability at each word, shaped like `emissions`: (batch, word, tag).

        The marginals are the gradient of the log partition, so autograd replaces the backward algorithm.
        """
        with torch.inference_mode(False), torch.enable_grad():
            emissions = emissions.clone().requires_grad_()
            return torch.autograd.grad(self._compute_log_partition(emissions, mask.clone()).sum(), emissions)[
                0
            ]

    def _compute_log_partition(self, emissions: Tensor, mask: Tensor) -> Tensor:
        """Run the forward algorithm. Each step's logsumexp is one matmul, shifted for numerical stability."""
        steps, shift = emissions.unbind(dim=1), self.transitions.detach().max()
        scores, exp_transitions = self.start + steps[0], (self.transitions - shift).exp()
        for emission, step_mask in zip(steps[1:], mask.T[1:, :, None], strict=True):
            max_score = scores.detach().amax(dim=1, keepdim=True)
            next_scores = ((scores - max_score).exp() @ exp_transitions).clamp_min(1e-30).log() + (
                max_score + shift
            )
            scores = torch.where(step_mask, next_scores + emission, scores)
        return (scores + self.end).logsumexp(dim=1)

    def decode_tags(self, emissions: Tensor) -> list[int]:
        """Return the highest-scoring tag sequence (Viterbi) for `emissions` of shape (word, tag)."""
        scores, backpointers = self.start + emissions[0], []
        for emission in emissions[1:]:
            scores, previous_tags = (scores[:, None] + self.transitions).max(dim=0)
            scores = scores + emission
            backpointers.append(previous_tags.tolist())
        path = [int((scores + self.end).argmax())]
        for pointers in reversed(backpointers):
            path.append(pointers[path[-1]])
        return path[::-1]

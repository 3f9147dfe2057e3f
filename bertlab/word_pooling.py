"""Pool subword tokens into words.

Attention to a word is the sum over its tokens, and values from a word are their mean (Clark et al., 2019).
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from bertlab.encoding import Word


def build_membership(word_ids: Tensor) -> Tensor:
    """One-hot encode `word_ids`, where −1 means no word: (..., token) -> (..., word, token)."""
    words = torch.arange(int(word_ids.max()) + 1, device=word_ids.device)
    return (word_ids[..., None, :] == words[:, None]).float()


def get_word_ids(words: Sequence[Word]) -> list[int]:
    """Return each token's word index. `words` must cover all tokens."""
    return [index for index, word in enumerate(words) for _ in word.positions]


def build_mean_matrix(membership: Tensor) -> Tensor:
    """Return the (..., word, token) matrix that averages token rows into word rows."""
    return membership / membership.sum(dim=-1, keepdim=True).clamp_min(1)


def pool_attention(attention: Tensor, membership: Tensor) -> Tensor:
    """Pool attention by word: (..., query, key), (..., word, token) -> (..., word, word)."""
    return build_mean_matrix(membership) @ attention @ membership.mT

"""Filter attention maps: select a sentence block, pool tokens into words, or drop special tokens."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from bertlab.encoding import Encoding, Word
from bertlab.errors import InputError, check_choice
from bertlab.word_pooling import build_mean_matrix, build_membership, get_word_ids, pool_attention

# The sentences that queries and keys come from.
BLOCKS = {"all": None, "AA": (0, 0), "AB": (0, 1), "BA": (1, 0), "BB": (1, 1)}


@dataclass(frozen=True)
class AttentionFilter:
    """Which rows and columns of an attention map to show. Nothing is renormalised."""

    encoding: Encoding
    units: list[Word]  # every token, or every word
    queries: list[int]  # indices into `units` for the rows
    keys: list[int]  # indices into `units` for the columns

    def apply(self, attention: Tensor) -> Tensor:
        """Pool and select rows and columns: (..., token, token) -> (..., query, key)."""
        if self._membership is not None:
            attention = pool_attention(attention, self._membership)
        return _select_indices(_select_indices(attention, -2, self.queries), -1, self.keys)

    def compute_special_weight(self, attention: Tensor) -> Tensor:
        """Return the selected rows' mean attention to [CLS] and [SEP]: (..., token, token) -> (...)."""
        special = attention[..., self.encoding.find_positions("cls", "sep")].sum(dim=-1, keepdim=True)
        if self._membership is not None:
            special = build_mean_matrix(self._membership) @ special
        return _select_indices(special, -2, self.queries).mean(dim=(-2, -1))

    @cached_property
    def _membership(self) -> Tensor | None:
        """The (unit, token) membership matrix, or None if every unit is a single token."""
        if len(self.units) == len(self.encoding.token_infos):
            return None
        return build_membership(torch.tensor(get_word_ids(self.units)))


def build_attention_filter(
    encoding: Encoding, block: str = "all", special: bool = True, words: bool = False
) -> AttentionFilter:
    """Build a filter. `block` is "all", or the query's sentence and then the key's, such as "AB"."""
    check_choice(block, BLOCKS)
    units = encoding.words if words else encoding.token_units
    excluded = set() if special else set(encoding.find_positions("cls", "sep"))
    sentence_ids = {
        i: encoding.sentence_ids[unit.positions[0]]
        for i, unit in enumerate(units)
        if unit.positions[0] not in excluded
    }
    queries, keys = (
        [i for i, sentence_id in sentence_ids.items() if selected in (None, sentence_id)]
        for selected in BLOCKS[block] or (None, None)
    )
    if not queries or not keys:
        raise InputError("no_visible_tokens")
    return AttentionFilter(encoding, units, queries, keys)


def _select_indices(values: Tensor, dim: int, indices: list[int]) -> Tensor:
    return values if len(indices) == values.shape[dim] else values.index_select(dim, torch.tensor(indices))

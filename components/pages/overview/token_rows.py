"""The overview's rows, one per token. In a long input, each span of unimportant tokens shares one row."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import torch

from bertlab.analysis.layer_contributions import LayerContributions
from bertlab.encoding import Word
from bertlab.visualization.payloads import build_axis
from bertlab.word_pooling import build_membership, get_word_ids
from components.pages.embeddings.embedding_sum import get_row_indices
from components.state.view_context import ViewContext

_MAX_UNCOLLAPSED_TOKENS = 24
_MIN_RETAINED_TOKENS = 12  # tokens of a longer input that get their own row
_MIN_SOURCE_TOKENS = 5  # retained in addition to the tokens that the output requires
_MAX_LISTED_HEADS = 3  # per contribution curve


@dataclass(frozen=True)
class TokenRows:
    flows: LayerContributions
    units: list[Word]
    collapsed_count: int  # tokens

    @property
    def start_positions(self) -> list[int]:
        """The position of each row's first token."""
        return [unit.positions[0] for unit in self.units]

    def to_payload(self, context: ViewContext) -> dict[str, Any]:
        """Return the figure data. A collapsed row sums its tokens' contributions, so the total stays 1."""
        members = build_membership(torch.tensor(get_word_ids(self.units)))
        by_head = context.get_or_compute(
            ("flows", len(self.flows.gram_matrices), *self.start_positions),
            lambda: members @ self.flows.by_head(self.start_positions),
        )
        contributions = by_head.sum(dim=-1)
        head_contributions, heads = by_head.topk(min(_MAX_LISTED_HEADS, context.model.head_count))
        return {
            "rows": build_axis(context.encoding, self.units),
            "ids": {
                part: [values[position] for position in self.start_positions]
                for part, values in get_row_indices(context).items()
            },
            "contributions": contributions,  # (layer, query row, key row)
            "topHeads": heads.to(torch.uint16),
            "headFractions": head_contributions / contributions[..., None].clamp_min(1e-30),
        }

    def iter_csv_rows(self, context: ViewContext, focus: int) -> Iterator[list[object]]:
        """Yield a header, then each token's contribution to `focus` by layer, including collapsed tokens."""
        yield ["position", "token", *(f"L{layer}" for layer in range(context.model.layer_count))]
        for position, contributions in enumerate(self.flows.shares([focus])[:, 0].T.tolist()):
            yield [position, context.encoding.labels[position], *contributions]


def group_tokens(context: ViewContext, flows: LayerContributions, required: list[int]) -> TokenRows:
    """Give a row to each `required` position and to the top contributors to `required[0]` in any layer."""
    if context.token_count <= _MAX_UNCOLLAPSED_TOKENS:
        return TokenRows(flows, context.encoding.token_units, collapsed_count=0)
    strongest = flows.shares(required[:1]).amax(dim=(0, 1)).argsort(descending=True).tolist()
    retained = list(dict.fromkeys(required + strongest))[
        : max(_MIN_RETAINED_TOKENS, len(set(required)) + _MIN_SOURCE_TOKENS)
    ]
    boundaries = sorted({0, context.token_count, *retained, *(position + 1 for position in retained)})
    units = [Word(context.encoding.labels[start], range(start, end)) for start, end in pairwise(boundaries)]
    return TokenRows(
        flows, units, collapsed_count=sum(len(unit.positions) for unit in units if len(unit.positions) > 1)
    )

"""Score each head's attention patterns, such as previous-token attention."""

import unicodedata

import torch
from torch import Tensor

from bertlab.encoding import Token
from bertlab.engine.batches import Batch
from bertlab.errors import check_type
from bertlab.trace import Trace
from bertlab.word_pooling import get_word_ids, pool_attention

# Fractions of a query's attention. "same_word" is the same token id at another position, and "own_word" is
# the other subwords of the query's word.
FRACTION_PATTERNS = (
    "previous",
    "next",
    "itself",
    "cls",
    "sep",
    "punctuation",
    "same_word",
    "own_word",
    "other_sentence",
)
PATTERN_NAMES = (*FRACTION_PATTERNS, "distance", "entropy")  # distance is in tokens, entropy in nats
_WORD, _CLS, _SEP, _PUNCTUATION = range(4)  # kinds of token


def _classify_token(token: Token) -> int:
    if token.role in ("cls", "sep"):
        return _CLS if token.role == "cls" else _SEP
    if token.source and not token.role and all(unicodedata.category(c)[0] == "P" for c in token.source):
        return _PUNCTUATION
    return _WORD


class PatternMasks:
    """The (query, key) mask of each pattern for one batch. Queries exclude [CLS] and [SEP]."""

    def __init__(self, batch: Batch, device: torch.device | None = None) -> None:
        def split_query_key(rows: list[list[int]]) -> tuple[Tensor, Tensor]:
            values = batch.pad_rows(rows, -1)
            return values[:, :, None], values[:, None, :]

        encodings = batch.encodings
        _, kind = split_query_key([[_classify_token(token) for token in e.token_infos] for e in encodings])
        is_ordinary = (kind == _WORD) | (kind == _PUNCTUATION)
        same_id = torch.eq(*split_query_key([e.ids for e in encodings]))
        same_sentence = torch.eq(*split_query_key([e.sentence_ids for e in encodings]))
        same_word = torch.eq(*split_query_key([get_word_ids(e.words) for e in encodings]))
        positions = torch.arange(kind.shape[-1])
        offset = positions - positions[:, None]
        patterns = [
            *(offset == -1, offset == 1, offset == 0, kind == _CLS, kind == _SEP, kind == _PUNCTUATION),
            *(same_id & (offset != 0), same_word & (offset != 0), is_ordinary & ~same_sentence, offset.abs()),
        ]
        self.query_mask = is_ordinary.mT.float().to(device)  # (batch, query, 1)
        stacked = torch.stack([pattern.expand_as(same_id).float() for pattern in patterns], dim=1).to(device)
        self.masks = (stacked * self.query_mask[:, None]).flatten(2)  # (batch, pattern, query × key)

    def sum_scores(self, attention: Tensor) -> Tensor:
        """Sum each pattern's score over all queries: (batch, head, query, key) -> (pattern, head)."""
        weighted_sums = (self.masks @ attention.flatten(2).mT).sum(dim=0)
        by_query = -attention.clamp_min(1e-30).log_().mul_(attention).sum(dim=-1)
        entropy = (by_query @ self.query_mask).sum(dim=(0, 2))
        return torch.cat([weighted_sums, entropy[None]])


def behaviours(trace: Trace) -> dict[str, Tensor]:
    """Return a (layer, head) score for each of `PATTERN_NAMES`, averaged over the input's queries."""
    check_type(trace, Trace, "a trace from model.run")
    patterns = PatternMasks(Batch([0], [trace.encoding]))
    totals = [patterns.sum_scores(trace.layer_attention(layer)[None]) for layer in range(len(trace.query))]
    return dict(
        zip(PATTERN_NAMES, torch.stack(totals, dim=1) / patterns.query_mask.sum().clamp_min(1), strict=True)
    )


def compute_word_attention(trace: Trace, source: range, target: range) -> Tensor:
    """Return the attention from word `source` to word `target`, both token ranges: (layer, head)."""
    membership = torch.zeros(2, len(trace.tokens))
    membership[0, list(source)] = membership[1, list(target)] = 1
    layers = (pool_attention(trace.layer_attention(layer), membership) for layer in range(len(trace.query)))
    return torch.stack([words[:, 0, 1] for words in layers])

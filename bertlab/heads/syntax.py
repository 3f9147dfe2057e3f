"""Measure how often each attention head attends most to a word's syntactic head (Clark et al., 2019)."""

from collections import Counter, defaultdict
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from bertlab.engine.batches import Batch
from bertlab.errors import InputError
from bertlab.readers.treebanks import Sentence
from bertlab.word_pooling import build_membership, pool_attention

_MAX_RELATIONS = 300
EXAMPLE_COUNT = 5  # of the best and of the worst, for each relation and head


@dataclass(frozen=True)
class Example:
    sentence: int  # its index in the treebank
    word: int
    weight: float  # the attention from that word to its syntactic head


@dataclass(frozen=True, eq=False)
class Relation:
    count: int
    accuracy: Tensor  # (layer, head)
    best: tuple[int, int]
    offset: int  # the most frequent offset, in words, from a dependent to its syntactic head
    baseline: float  # the accuracy of always predicting `offset`
    chosen: tuple[int, int] | None  # the best head on the even-numbered sentences
    held_out: float | None  # its accuracy on the odd-numbered ones
    extremes: Tensor  # (best or worst, example, layer, head, 3): weight, sentence, word

    def examples(self, layer: int, head: int, worst: bool = False) -> list[Example]:
        rows = self.extremes[int(worst), :, layer, head].tolist()
        return [Example(int(sentence), int(word), weight) for weight, sentence, word in rows]


class Arcs:
    """The dependency arcs of one batch in which both words have tokens."""

    def __init__(
        self, batch: Batch, sentences: list[Sentence], word_ids: list[list[int]], device: torch.device
    ) -> None:
        self.relations: list[str] = []
        self.skipped_count, rows = 0, []
        for row, (index, sentence, tokenized_words) in enumerate(
            zip(batch.indices, sentences, map(set, word_ids), strict=True)
        ):
            for word, (head, relation) in enumerate(zip(sentence.heads, sentence.relations, strict=True)):
                if head is not None and relation is not None and {word, head} <= tokenized_words:
                    rows.append((row, index, word, head))
                    self.relations.append(relation)
                elif head is not None:
                    self.skipped_count += 1
        self.row, self.sentence, self.word, self.head = torch.tensor(rows, dtype=torch.long).view(-1, 4).T
        self.membership = build_membership(batch.pad_rows(word_ids, -1)).to(device)  # (batch, word, token)
        self.hits: list[Tensor] = []  # for each layer, (arc, head)
        self.weights: list[Tensor] = []

    def record_layer(self, attention: Tensor) -> None:
        """Record each arc's weights and hits from one layer's `attention`, (batch, head, query, key)."""
        sizes = self.membership.sum(dim=-1)  # (batch, word)
        words = pool_attention(attention, self.membership[:, None])
        rows = words[self.row, :, self.word]  # (arc, head, word)
        arcs = torch.arange(len(rows))
        self.weights.append(rows[arcs, :, self.head].cpu())
        rows = rows.masked_fill(sizes[self.row, None] == 0, -1)
        rows[arcs, :, self.word] = -1
        self.hits.append(rows.argmax(dim=-1).cpu() == self.head[:, None])


class RelationAccumulator:
    """Running counts for one relation. Memory use does not grow with the corpus."""

    def __init__(self) -> None:
        self.offsets: Counter[int] = Counter()
        self.counts = torch.zeros(2)  # for even and odd sentences
        self.hits = torch.zeros(2, 1, 1)
        self.extremes: Tensor | None = None

    def add_arcs(self, hits: Tensor, weights: Tensor, sentence: Tensor, word: Tensor, head: Tensor) -> None:
        """Accumulate arcs. `hits` and `weights` are (arc, layer, head); the other arguments are (arc,)."""
        self.offsets.update((head - word).tolist())
        folds = one_hot(sentence % 2, 2).float()
        self.counts += folds.sum(dim=0)
        self.hits = self.hits + torch.einsum("as,alh->slh", folds, hits.float())
        indices = (index[:, None, None].float() for index in (sentence, word))
        batch_examples = torch.stack(torch.broadcast_tensors(weights, *indices), dim=-1).expand(
            2, -1, -1, -1, -1
        )
        candidates = (
            batch_examples if self.extremes is None else torch.cat([self.extremes, batch_examples], dim=1)
        )
        sort_keys = candidates[..., 0] * torch.tensor([1, -1]).view(2, 1, 1, 1)
        order = sort_keys.topk(min(EXAMPLE_COUNT, candidates.shape[1]), dim=1).indices
        self.extremes = candidates.take_along_dim(order[..., None], dim=1)

    def build_relation(self) -> Relation:
        assert self.extremes is not None
        count, head_count = self.offsets.total(), self.hits.shape[-1]
        accuracy = self.hits.sum(dim=0) / count
        offset, match_count = max(self.offsets.items(), key=lambda item: (item[1], -abs(item[0]), item[0]))
        chosen = divmod(int(self.hits[0].argmax()), head_count) if self.counts.all() else None
        held_out = float(self.hits[1][chosen] / self.counts[1]) if chosen else None
        best = divmod(int(accuracy.argmax()), head_count)
        return Relation(count, accuracy, best, offset, match_count / count, chosen, held_out, self.extremes)


def accumulate_arcs(accumulators: dict[str, RelationAccumulator], arcs: Arcs) -> None:
    hits, weights = torch.stack(arcs.hits, dim=1), torch.stack(arcs.weights, dim=1)
    by_relation = defaultdict(list)
    for arc, relation in enumerate(arcs.relations):
        by_relation[relation].append(arc)
    for relation, indices in by_relation.items():
        if relation not in accumulators and len(accumulators) == _MAX_RELATIONS:
            raise InputError("too_many_relations", limit=_MAX_RELATIONS)
        accumulators.setdefault(relation, RelationAccumulator()).add_arcs(
            hits[indices], weights[indices], arcs.sentence[indices], arcs.word[indices], arcs.head[indices]
        )

"""Score every head over a corpus, in one pass that keeps only running totals."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from bertlab.encoding import MAX_TOKENS, Encoding, sample_evenly
from bertlab.engine.batches import Batch, Progress, align_word_ids, encode_words, iter_batches
from bertlab.errors import InputError, check_items, warn_if_truncated
from bertlab.heads.attention_patterns import PATTERN_NAMES, PatternMasks
from bertlab.heads.syntax import Arcs, Relation, RelationAccumulator, accumulate_arcs
from bertlab.interventions import Interventions
from bertlab.model import Model
from bertlab.readers.treebanks import Sentence, Treebank
from bertlab.trace import compute_attention_weights

Corpus = Sequence[Sentence | str]


@dataclass(frozen=True, eq=False)
class HeadScores:
    behaviour: dict[str, Tensor]  # (layer, head), as means over every query token
    relations: dict[str, Relation]  # most frequent first; empty for plain text
    sentence_count: int  # sentences that were scored
    unusable_count: int  # sentences with no tokens, or over the character limit
    truncated_count: int  # sentences truncated to the maximum length
    skipped_arc_count: int  # arcs with a word that has no tokens or was truncated

    @property
    def accuracy(self) -> dict[str, Tensor]:
        """Each relation's accuracy, from 0 to 1: (layer, head)."""
        return {name: relation.accuracy for name, relation in self.relations.items()}


def get_text(item: Sentence | str) -> str:
    return " ".join(item.words) if isinstance(item, Sentence) else item


def sample_texts(corpus: Corpus) -> list[str]:
    return [get_text(item) for item in sample_evenly(corpus)]


def _encode_corpus(model: Model, corpus: Corpus) -> Iterator[tuple[int, Encoding]]:
    for index, item in enumerate(corpus):
        try:
            if isinstance(item, Sentence):
                yield index, encode_words(model, item.words)
            else:
                yield index, model.encode(str(item), max_tokens=MAX_TOKENS, underscore_masks=False)
        except InputError:
            continue


def _build_arcs(model: Model, corpus: Corpus, batch: Batch) -> Arcs | None:
    sentences = [item for index in batch.indices if isinstance(item := corpus[index], Sentence)]
    if not sentences:
        return None
    word_ids = [
        align_word_ids(model, s.words, encoding)
        for s, encoding in zip(sentences, batch.encodings, strict=True)
    ]
    return Arcs(batch, sentences, word_ids, model.encoder.device)


def _score_batch(
    model: Model, batch: Batch, interventions: Interventions, patterns: PatternMasks, arcs: Arcs | None
) -> Tensor:
    """Run `batch` and return its score totals, (pattern, layer, head). Record each layer in `arcs`."""
    totals = []

    def attend_and_score(
        layer: int, query: Tensor, key: Tensor, value: Tensor, attention_mask: Tensor | None
    ) -> Tensor:
        attention = compute_attention_weights(query, key, attention_mask)
        totals.append(patterns.sum_scores(attention))
        if arcs and arcs.relations:
            arcs.record_layer(attention)
        return attention @ value

    for _ in batch.iter_hidden_states(model, interventions, attend_and_score):
        pass
    return torch.stack(totals, dim=1).cpu()


def score_heads(
    model: Model, corpus: Corpus, *, progress: Progress | None = None, **interventions: Any
) -> HeadScores:
    """Score attention patterns over `corpus` and, for a treebank, each head's accuracy on each relation."""
    corpus = [corpus] if isinstance(corpus, str) else corpus
    if not isinstance(corpus, Treebank):
        check_items(corpus, (str, Sentence), "a list of texts, or a treebank")
    model.warn_if_out_of_vocabulary(sample_texts(corpus))
    totals = torch.zeros(len(PATTERN_NAMES), model.layer_count, model.head_count, dtype=torch.float64)
    accumulators: dict[str, RelationAccumulator] = {}
    query_count = sentence_count = truncated_count = skipped_count = 0
    for batch in iter_batches(_encode_corpus(model, corpus)):
        patterns, arcs = PatternMasks(batch, model.encoder.device), _build_arcs(model, corpus, batch)
        totals += _score_batch(model, batch, Interventions.from_keywords(**interventions), patterns, arcs)
        if arcs and arcs.relations:
            accumulate_arcs(accumulators, arcs)
        skipped_count += arcs.skipped_count if arcs else 0
        query_count += int(patterns.query_mask.sum())
        sentence_count += len(batch.indices)
        truncated_count += sum(any(encoding.truncated_counts) for encoding in batch.encodings)
        if progress:
            progress(batch.processed_count / len(corpus), None)
    if not query_count:
        raise InputError("empty_corpus")
    warn_if_truncated(truncated_count)
    pattern_scores = dict(zip(PATTERN_NAMES, (totals / query_count).float(), strict=True))
    order = sorted(accumulators, key=lambda name: (-accumulators[name].offsets.total(), name))
    relations = {name: accumulators[name].build_relation() for name in order}
    return HeadScores(
        pattern_scores,
        relations,
        sentence_count,
        len(corpus) - sentence_count,
        truncated_count,
        skipped_count,
    )

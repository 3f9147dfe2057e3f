"""WordPiece, BPE and unigram segmentation of one word, with the steps that `tokenizers` does not report."""

import json
from array import array
from dataclasses import dataclass
from itertools import groupby, pairwise
from typing import Any

_UNKNOWN_PENALTY = 10.0  # SentencePiece scores an unknown character this far below its rarest subword
_SEGMENTATION_COUNT = 4


@dataclass(frozen=True)
class MatchStep:
    """One WordPiece search for the longest vocabulary entry that starts the rest of the word."""

    rejected: tuple[str, ...]  # candidates that are not in the vocabulary, longest first
    token: str | None  # None if every candidate is rejected, which makes the whole word unknown


@dataclass(frozen=True)
class MergeStep:
    """One BPE merge of two adjacent tokens."""

    left: str
    right: str
    rank: int  # index in the tokenizer's merge list
    index: int  # of the merged token in `tokens`
    tokens: tuple[str, ...]  # the whole word after the merge


@dataclass(frozen=True)
class Segmentation:
    """One way to split a word under a unigram model."""

    tokens: tuple[str, ...]
    scores: tuple[float, ...]  # each token's log-probability
    total: float


Step = MatchStep | MergeStep | Segmentation


class WordPiece:
    def __init__(self, backend_model: Any) -> None:
        self._model = backend_model

    def split_word(self, word: str) -> tuple[tuple[str, ...], tuple[Step, ...]]:
        """Return the tokens of `word`, and one step for each longest-match search."""
        steps: list[MatchStep] = []
        start = 0
        while start < len(word):
            prefix = self._model.continuing_subword_prefix if start else ""
            rejected: list[str] = []
            for end in range(len(word), start, -1):
                candidate = prefix + word[start:end]
                if self._model.token_to_id(candidate) is not None:
                    break
                rejected.append(candidate)
            else:
                return (self._model.unk_token,), (*steps, MatchStep(tuple(rejected), None))
            steps.append(MatchStep(tuple(rejected), candidate))
            start = end
        return tuple(step.token for step in steps if step.token), tuple(steps)


class BytePairEncoding:
    def __init__(self, backend_model: Any) -> None:
        merges = json.loads(backend_model.__getstate__())["merges"]
        self._ranks = {(left, right): rank for rank, (left, right) in enumerate(merges)}

    def split_word(self, word: str) -> tuple[tuple[str, ...], tuple[Step, ...]]:
        """Return the tokens of `word` and its merges. The lowest rank merges first, then the leftmost."""
        tokens, ranks = tuple(word), self._ranks
        steps: list[MergeStep] = []
        while merges := [
            (ranks[pair], index) for index, pair in enumerate(pairwise(tokens)) if pair in ranks
        ]:
            rank, index = min(merges)
            left, right = tokens[index : index + 2]
            tokens = (*tokens[:index], left + right, *tokens[index + 2 :])
            steps.append(MergeStep(left=left, right=right, rank=rank, index=index, tokens=tokens))
        return tokens, tuple(steps)


class Unigram:
    def __init__(self, backend_model: Any) -> None:
        self._model = backend_model
        state = json.loads(backend_model.__getstate__())
        self._scores = array("d", (score for _, score in state["vocab"]))  # indexed by token id
        self._max_token_length = max(len(token) for token, _ in state["vocab"])
        self._unknown_token: str = state["vocab"][state["unk_id"] or 0][0]
        self._unknown_score = min(self._scores) - _UNKNOWN_PENALTY

    def split_word(self, word: str) -> tuple[tuple[str, ...], tuple[Step, ...]]:
        """Return the tokens of `word`, and its highest-scoring segmentations, best first (Viterbi search)."""
        best_by_end = [[Segmentation((), (), 0.0)]]
        for end in range(1, len(word) + 1):
            candidates = []
            for start in range(max(0, end - self._max_token_length), end):
                if (id := self._model.token_to_id(word[start:end])) is not None:
                    token, score = word[start:end], self._scores[id]
                elif end - start == 1:
                    token, score = self._unknown_token, self._unknown_score
                else:
                    continue
                candidates += [
                    Segmentation((*prefix.tokens, token), (*prefix.scores, score), prefix.total + score)
                    for prefix in best_by_end[start]
                ]
            # The sort is stable, so a tie goes to the longer last token, as in `tokenizers`.
            best_by_end.append(sorted(candidates, key=lambda option: -option.total)[:_SEGMENTATION_COUNT])
        segmentations = tuple(map(self._fuse_unknown_tokens, best_by_end[-1]))
        return segmentations[0].tokens, segmentations

    def _fuse_unknown_tokens(self, segmentation: Segmentation) -> Segmentation:
        """Replace each run of unknown tokens with one, whose score is their sum."""
        fused: list[tuple[str, float]] = []
        scored_tokens = zip(segmentation.tokens, segmentation.scores, strict=True)
        for token, run in groupby(scored_tokens, key=lambda pair: pair[0]):
            run_scores = [score for _, score in run]
            if token == self._unknown_token:
                run_scores = [sum(run_scores)]
            fused += [(token, score) for score in run_scores]
        tokens, scores = zip(*fused, strict=True)
        return Segmentation(tokens, scores, segmentation.total)


SubwordAlgorithm = WordPiece | BytePairEncoding | Unigram
ALGORITHMS: dict[str, type[SubwordAlgorithm]] = {
    "wordpiece": WordPiece,
    "bpe": BytePairEncoding,
    "unigram": Unigram,
}

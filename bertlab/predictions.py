"""Apply a checkpoint's output heads to a trace."""

from dataclasses import dataclass
from typing import Any, Protocol, TypeGuard

import torch
from torch import Tensor

from bertlab.encoding import Encoding, is_word_start
from bertlab.engine.encoder import Encoder
from bertlab.engine.task_heads import FINE_TUNED_KINDS, OutputHead
from bertlab.engine.tokenizer import Tokenizer
from bertlab.errors import InputError, check_count, check_index, check_type
from bertlab.trace import Trace
from bertlab.word_pooling import build_membership

_MAX_ANSWER_TOKENS = 30  # tokens, as in Google's script for SQuAD
_MAX_BATCH_ROWS = 64  # each row holds one logit per vocabulary entry


class Predictor(Protocol):
    """The members of `Model` that this module uses. `Model` imports this module."""

    name: str
    config: Any
    encoder: Encoder
    tokenizer: Tokenizer
    output_heads: dict[str, OutputHead]

    def get_output_head(self, kind: str) -> OutputHead: ...


@dataclass(frozen=True)
class Candidate:
    token: str  # decoded text; "##" marks a subword that continues a word
    id: int
    probability: float
    rank: int  # from 1


@dataclass(frozen=True)
class MaskPrediction:
    """The MLM head's prediction at one position."""

    candidates: list[Candidate]
    target: Candidate | None


@dataclass(frozen=True)
class ClassificationOutput:
    scores: dict[str, float]  # by label
    kind: str  # "probability" (they sum to 1), "independent" (a sigmoid each) or "score" (a raw output)


@dataclass(frozen=True)
class TaggingOutput:
    labels: list[str]  # for each token
    probabilities: list[float]


@dataclass(frozen=True, eq=False)
class AnswerOutput:
    text: str  # empty if `no_answer` exceeds the probability of every span
    positions: range
    probability: float  # of `text`
    best_span: str  # the most probable span, even if `text` is empty
    span_probability: float
    no_answer: float  # the probability that the span starts and ends at [CLS]
    start: Tensor  # (token,): start probabilities, over [CLS] and the tokens of B
    end: Tensor


def compute_mlm_logits(model: Predictor, hidden: Tensor) -> Tensor:
    """Apply the MLM head: (row, hidden) -> (row, vocab)."""
    return model.get_output_head("masked_word")(hidden[None]).logits[0]


def require_mask_positions(model: Predictor, encoding: Encoding) -> list[int]:
    """Return the mask positions. Raise `InputError` if there are none, or the model has no MLM head."""
    model.get_output_head("masked_word")
    if not (positions := encoding.find_positions("mask")):
        raise InputError(
            "mask_truncated" if encoding.truncated_mask_count else "no_mask", mask=model.tokenizer.mask_token
        )
    return positions


def _predict_tokens(
    model: Predictor, encoding: Encoding, hidden: Tensor, positions: list[int], target: str | None, top_k: int
) -> list[MaskPrediction]:
    """Return a prediction per row of `hidden`. Row i is a hidden state of the token at `positions[i]`."""
    check_count("top_k", top_k)
    target_ids = [resolve_target_id(model, encoding, position, target) for position in positions]
    rows = (
        row
        for chunk in hidden.split(_MAX_BATCH_ROWS)
        for row in compute_mlm_logits(model, chunk).softmax(dim=-1)
    )
    results = []
    for row, position, target_id in zip(rows, positions, target_ids, strict=True):
        ranked = list(enumerate(row.topk(min(top_k, len(row))).indices.tolist(), 1))
        if target_id is not None:
            ranked.append((int((row > row[target_id]).sum()) + 1, target_id))
        prefix = encoding.get_text_before(position)
        candidates = [
            Candidate(model.tokenizer.decode_token(id, prefix), id, float(row[id]), rank)
            for rank, id in ranked
        ]
        results.append(
            MaskPrediction(candidates, None)
            if target_id is None
            else MaskPrediction(candidates[:-1], candidates[-1])
        )
    return results


def is_word_given(word: str | None) -> TypeGuard[str]:
    if word is not None:
        check_type(word, str, "one word (a str)")
    return bool(word and word.strip())


def resolve_target_id(model: Predictor, encoding: Encoding, position: int, word: str | None) -> int | None:
    """Return the token id of `word` at `position`. If `word` is blank, return the original token's id.

    Return None if the original token is not recorded or is the unknown token.
    """
    if is_word_given(word):
        return model.tokenizer.get_single_token_id(word, encoding, position)
    original = encoding.get_original_token(position)
    return original.id if original and original.role != "unk" else None


def predict_masked_tokens(
    model: Predictor, trace: Trace, top_k: int = 5, target: str | None = None
) -> list[MaskPrediction]:
    """Return a prediction for each mask. Logits are computed only at the mask positions."""
    positions = require_mask_positions(model, trace.encoding)
    return _predict_tokens(model, trace.encoding, trace.hidden[-1, positions], positions, target, top_k)


def predict_by_layer(
    model: Predictor, trace: Trace, position: int, top_k: int = 3, target: str | None = None
) -> list[MaskPrediction]:
    """Apply the MLM head after the embeddings and each layer (the logit lens).

    The head was trained only on the last layer's output.
    """
    check_index("token", position, len(trace.tokens))
    hidden = trace.hidden[:, position].to(model.encoder.device)
    hidden = torch.cat([model.encoder.apply_final_norm(hidden[:-1]), hidden[-1:]])
    return _predict_tokens(model, trace.encoding, hidden, [position] * len(hidden), target, top_k)


def check_next_sentence_input(model: Predictor, encoding: Encoding) -> None:
    model.get_output_head("next_sentence")
    if len(encoding.texts) < 2:
        raise InputError("needs_b")


def compute_next_sentence_logits(model: Predictor, trace: Trace) -> Tensor:
    """Return the NSP logits, shape (2,): "B follows A", then "B is random"."""
    check_next_sentence_input(model, trace.encoding)
    return model.output_heads["next_sentence"](trace.hidden[-1:, :1]).logits[0].cpu()


def get_task_kind(model: Predictor) -> str:
    if not (kinds := [kind for kind in FINE_TUNED_KINDS if kind in model.output_heads]):
        raise InputError("no_head_fine_tuned", name=model.name)
    return kinds[0]


def get_label_names(model: Predictor) -> list[str]:
    names = [str(name) for _, name in sorted((model.config.id2label or {}).items())]
    return [name if names.count(name) == 1 else f"{name} ({index})" for index, name in enumerate(names)]


def get_score_kind(model: Predictor) -> str:
    if model.config.problem_type == "multi_label_classification":
        return "independent"
    if model.config.num_labels == 1 or model.config.problem_type == "regression":
        return "score"
    return "probability"


def uses_mean_pooling(model: Predictor) -> bool:
    """Return whether the classifier averages all tokens, as ModernBERT's may, instead of using the first."""
    return getattr(model.config, "classifier_pooling", "cls") == "mean"


def predict_task_output(
    model: Predictor, trace: Trace
) -> ClassificationOutput | TaggingOutput | AnswerOutput:
    """Return the output of the fine-tuned head, with the checkpoint's label names."""
    kind = get_task_kind(model)
    output = model.output_heads[kind](trace.hidden[-1:])
    if kind == "span":
        return _extract_answer(trace, output.start_logits[0].cpu(), output.end_logits[0].cpu())
    logits, names = output.logits[0].cpu(), get_label_names(model)
    if kind == "sequence":
        scores_by_kind = {
            "probability": logits.softmax(dim=-1),
            "independent": logits.sigmoid(),
            "score": logits,
        }
        return ClassificationOutput(
            dict(zip(names, scores_by_kind[get_score_kind(model)].tolist(), strict=True)),
            get_score_kind(model),
        )
    if kind == "replaced_token":
        logits, names = torch.stack([torch.zeros_like(logits), logits], dim=-1), ["original", "replaced"]
    probabilities, best = logits.softmax(dim=-1).max(dim=-1)
    return TaggingOutput([names[index] for index in best.tolist()], probabilities.tolist())


def _extract_answer(trace: Trace, start: Tensor, end: Tensor) -> AnswerOutput:
    encoding = trace.encoding
    if len(encoding.texts) < 2:
        raise InputError("needs_passage")
    tokens = encoding.token_infos
    passage = [position for position, token in enumerate(tokens) if token.sentence == 1]
    is_excluded = torch.tensor(
        [token.sentence != 1 and position > 0 for position, token in enumerate(tokens)]
    )
    start, end = (logits.masked_fill(is_excluded, -torch.inf).softmax(dim=0) for logits in (start, end))
    spans = torch.outer(start[passage], end[passage]).triu().tril(_MAX_ANSWER_TOKENS - 1)

    # Extend each span to whole words, and sum the probabilities of spans that become identical.
    chinese_starts = range(len(encoding.texts[1]))  # every Chinese character may start a word
    word_starts = torch.tensor([is_word_start(tokens[i - 1], tokens[i], chinese_starts) for i in passage])
    word_ids = word_starts.cumsum(dim=0) - 1
    word_spans = build_membership(word_ids) @ spans @ build_membership(word_ids).T
    first, last = divmod(int(word_spans.argmax()), len(word_spans))
    positions = [i for i, index in zip(passage, word_ids.tolist(), strict=True) if first <= index <= last]
    text = encoding.texts[1][tokens[positions[0]].span[0] : tokens[positions[-1]].span[1]].strip()

    probability, no_answer = float(word_spans[first, last]), float(start[0] * end[0])
    has_answer = probability >= no_answer
    return AnswerOutput(
        text=text if has_answer else "",
        positions=range(positions[0], positions[-1] + 1) if has_answer else range(0),
        probability=max(probability, no_answer),
        best_span=text,
        span_probability=probability,
        no_answer=no_answer,
        start=start,
        end=end,
    )

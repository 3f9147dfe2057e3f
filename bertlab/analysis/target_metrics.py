"""Scalar target metrics for ablation, activation patching and attribution."""

from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor
from torch.nn.functional import logsigmoid

from bertlab import predictions
from bertlab.encoding import Encoding
from bertlab.errors import InputError, check_choice, check_index
from bertlab.model import Model
from bertlab.trace import Trace


@dataclass(frozen=True)
class TargetMetric:
    kind: str  # "word", "difference", "next_sentence", "label", "odds" or "score"
    positions: list[int]  # the only tokens whose last hidden state it reads
    compute: Callable[[Tensor], Tensor]  # (batch, position, hidden) -> (batch,)

    def evaluate(self, trace: Trace) -> float:
        return float(self.compute(trace.hidden[-1:, self.positions]))


def build_token_metric(model: Model, position: int, target: int, versus: int | None = None) -> TargetMetric:
    """Build the log-probability of token id `target` at `position`, minus that of `versus` if given."""

    def compute(hidden: Tensor) -> Tensor:
        scores = predictions.compute_mlm_logits(model, hidden[:, 0]).log_softmax(dim=-1)
        return scores[:, target] - (0 if versus is None else scores[:, versus])

    return TargetMetric("word" if versus is None else "difference", [position], compute)


def build_next_sentence_metric(model: Model, encoding: Encoding) -> TargetMetric:
    """Build the log-odds that B follows A. The probability itself often saturates near 1."""
    predictions.check_next_sentence_input(model, encoding)
    head = model.get_output_head("next_sentence")
    return TargetMetric("next_sentence", [0], lambda hidden: -head(hidden).logits.diff(dim=-1)[:, 0])


def build_label_metric(
    model: Model, encoding: Encoding, name: str, position: int | None = None, odds: bool = False
) -> TargetMetric:
    """Build the log-probability or raw score of label `name`. A tagger's is read at `position`.

    With `odds` the metric is log(P / (1 − P)), which does not saturate when P is near 1.
    """
    kind, names = predictions.get_task_kind(model), predictions.get_label_names(model)
    if kind not in ("sequence", "tags"):
        raise InputError("no_labels", name=model.name)
    check_choice(name, names)
    if kind == "tags":
        if position is None:
            raise InputError("needs_position")
        check_index("token", position, len(encoding.token_infos))
    index = names.index(name)
    score_kind = "probability" if kind == "tags" else predictions.get_score_kind(model)

    def compute(hidden: Tensor) -> Tensor:
        logits = model.output_heads[kind](hidden).logits.flatten(1)
        if score_kind != "probability":
            return logits[:, index] if odds or score_kind == "score" else logsigmoid(logits[:, index])
        if odds:
            others = [other for other in range(len(names)) if other != index]
            return logits[:, index] - logits[:, others].logsumexp(dim=-1)
        return logits.log_softmax(dim=-1)[:, index]

    is_mean_pooled = predictions.uses_mean_pooling(model)
    positions = (
        [position or 0] if kind == "tags" else list(range(len(encoding.token_infos) if is_mean_pooled else 1))
    )
    return TargetMetric("score" if score_kind == "score" else "odds" if odds else "label", positions, compute)


def predict_label(model: Model, trace: Trace, position: int | None = None) -> str:
    """Return a classifier's most probable label, or a tagger's at `position`."""
    output = predictions.predict_task_output(model, trace)
    if isinstance(output, predictions.ClassificationOutput):
        return max(output.scores, key=output.scores.__getitem__)
    if isinstance(output, predictions.AnswerOutput):
        raise InputError("no_labels", name=model.name)
    if position is None:
        raise InputError("needs_position")
    check_index("token", position, len(output.labels))
    return output.labels[position]


def select_metric(
    model: Model,
    encoding: Encoding,
    target: str | None = None,
    versus: str | None = None,
    label_name: str | None = None,
    position: int | None = None,
    odds: bool = False,
) -> TargetMetric:
    """Build the label metric if `label_name` is given, and otherwise the token metric.

    For a sentence pair with no `target`, `versus` or masked original token, build the next-sentence metric.
    """
    if label_name is not None:
        return build_label_metric(model, encoding, label_name, position, odds)
    has_target = predictions.is_word_given(target) or predictions.is_word_given(versus)
    if not (has_target or encoding.masked_tokens) and len(encoding.texts) == 2:
        return build_next_sentence_metric(model, encoding)
    mask_positions = predictions.require_mask_positions(model, encoding)
    if position is None and len(mask_positions) == 1:
        position = mask_positions[0]
    if position is None or position not in mask_positions:
        raise InputError("ambiguous_mask", positions=", ".join(map(str, mask_positions)))
    if (target_id := predictions.resolve_target_id(model, encoding, position, target)) is None:
        raise InputError("needs_target")
    versus_id = (
        model.tokenizer.get_single_token_id(versus, encoding, position)
        if predictions.is_word_given(versus)
        else None
    )
    return build_token_metric(model, position, target_id, versus_id)

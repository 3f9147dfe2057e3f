"""The headline of each output head's prediction."""

from collections.abc import Callable
from dataclasses import dataclass

from bertlab import predictions
from bertlab.interventions import NO_INTERVENTIONS
from bertlab.predictions import AnswerOutput, ClassificationOutput, TaggingOutput
from components.locales import Translator, format_percent
from components.state.settings import Settings
from components.state.view_context import ViewContext
from components.views import masks, task_outputs
from components.views.blocks import Headline
from components.views.canvas_figures import format_number
from components.views.scores import truncate_text

_MAX_ANSWER_LENGTH = 60  # characters
_TERMS_BY_TASK = {
    "sequence": "text_classification",
    "tags": "token_classification",
    "span": "question_answering",
}


@dataclass(frozen=True)
class _Finding:
    sentence: str
    summary: str  # the short form, which reports the baseline model's prediction


def _create_finding(t: Translator, key: str, label: str, value: str, **params: object) -> _Finding:
    return _Finding(
        t(f"predict.headline_{key}", label=label, value=value, **params),
        t("predict.headline_summary", label=label, value=value),
    )


def _build_headline(
    context: ViewContext, settings: Settings, describe: Callable[[ViewContext, Settings], _Finding], term: str
) -> Headline:
    """Return the finding for `context`, followed by the baseline model's if there are interventions."""
    text = describe(context, settings).sentence
    if context.interventions != NO_INTERVENTIONS:
        summary = describe(context.without_interventions, settings).summary
        text = settings.t("predict.headline_baseline", finding=text, summary=summary)
    return Headline(text, term)


def build_mlm_headline(context: ViewContext, settings: Settings) -> Headline:
    return _build_headline(context, settings, _describe_mask, "mlm")


def build_nsp_headline(context: ViewContext, settings: Settings) -> Headline:
    context.model.get_output_head("next_sentence")
    if len(context.encoding.texts) < 2:
        return Headline(settings.t("predict.headline_nsp_question"), "nsp")
    return _build_headline(context, settings, _describe_next_sentence, "nsp")


def build_task_headline(context: ViewContext, settings: Settings) -> Headline:
    kind = predictions.get_task_kind(context.model)
    is_regression = kind == "sequence" and predictions.get_score_kind(context.model) == "score"
    term = "output_head" if is_regression else _TERMS_BY_TASK.get(kind, "output_head")
    if kind == "span" and len(context.encoding.texts) < 2:
        return Headline(settings.t("predict.headline_answer_question"), term)
    return _build_headline(context, settings, _describe_task_output, term)


def _describe_mask(context: ViewContext, settings: Settings) -> _Finding:
    t, mask_predictions = settings.t, masks.get_predictions(context, settings)
    positions, position = (
        context.encoding.find_positions("mask"),
        masks.get_selected_position(context, settings),
    )
    prediction = mask_predictions[positions.index(position)]
    top, target = prediction.candidates[0], prediction.target
    key = "mlm_at" if len(positions) > 1 else "mlm"
    finding = _create_finding(t, key, top.token, format_percent(top.probability), position=position)
    if target is None or target.id == top.id or context.interventions != NO_INTERVENTIONS:
        return finding
    rank = t("predict.headline_target", label=target.token, rank=target.rank, probability=target.probability)
    return _Finding(finding.sentence + rank, finding.summary)


def _describe_next_sentence(context: ViewContext, settings: Settings) -> _Finding:
    t, (is_next, not_next) = settings.t, task_outputs.get_nsp_probabilities(context).tolist()
    label = t("predict.is_next") if is_next >= not_next else t("predict.not_next")
    return _create_finding(t, "nsp", label, format_percent(max(is_next, not_next)))


def _describe_task_output(context: ViewContext, settings: Settings) -> _Finding:
    output = task_outputs.get_output(context)
    if isinstance(output, ClassificationOutput):
        return _describe_classes(settings.t, output)
    if isinstance(output, TaggingOutput):
        return _describe_tags(context, settings, output)
    return _describe_answer(settings.t, output)


def _describe_classes(t: Translator, output: ClassificationOutput) -> _Finding:
    label, score = max(output.scores.items(), key=lambda entry: entry[1])
    value = format_number(score) if output.kind == "score" else format_percent(score)
    if (tie_count := list(output.scores.values()).count(score)) > 1:
        sentence = t("predict.headline_tie", count=tie_count, value=value)
        return _Finding(sentence, sentence)
    if output.kind == "score" and len(output.scores) == 1:
        return _Finding(t("predict.headline_score", value=value), value)
    return _create_finding(t, "top_score" if output.kind == "score" else "label", label, value)


def _describe_tags(context: ViewContext, settings: Settings, output: TaggingOutput) -> _Finding:
    """Describe the selected token's tag, or the only tag if all tokens of the text share it."""
    t, tokens, position = settings.t, context.encoding.token_infos, settings.token
    value = format_percent(output.probabilities[position])
    finding = _create_finding(t, "tag", output.labels[position], value, token=tokens[position].label)
    labels = [label for label, token in zip(output.labels, tokens, strict=True) if token.sentence is not None]
    if len(labels) > 1 and len(set(labels)) == 1 and context.interventions == NO_INTERVENTIONS:
        return _Finding(t("predict.headline_same_tag", label=labels[0]), finding.summary)
    return finding


def _describe_answer(t: Translator, output: AnswerOutput) -> _Finding:
    value = format_percent(output.probability)
    if output.text:
        return _create_finding(t, "answer", truncate_text(output.text, _MAX_ANSWER_LENGTH), value)
    return _Finding(
        t("predict.headline_no_answer", value=value), t("predict.headline_no_answer_summary", value=value)
    )

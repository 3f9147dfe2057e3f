"""The Overview's headline: the model's output for the current input."""

from bertlab.interventions import NO_INTERVENTIONS, RANDOM_WEIGHTS_SUFFIX
from bertlab.predictions import AnswerOutput, ClassificationOutput, TaggingOutput
from components.locales import Translator
from components.pages.overview.output import ModelOutput
from components.state.view_context import ViewContext
from components.views import task_outputs
from components.views.blocks import Headline
from components.views.canvas_figures import format_number

_Finding = tuple[str, dict[str, object]]  # the suffix of a locale key, and that string's parameters
_TERMS = {
    "words": "mlm",
    "next": "nsp",
    "classes": "text_classification",
    "tags": "token_classification",
    "answer": "question_answering",
    "vectors": "hidden_state",
}


def build_headline(context: ViewContext, t: Translator, model_output: ModelOutput) -> Headline:
    key, params = _describe_output(context, model_output)
    text = t(f"overview.headline_{key}", name=t(f"overview.name_{_get_model_kind(context)}"), **params)
    return Headline(text[0].upper() + text[1:], _TERMS[model_output.kind])


def _get_model_kind(context: ViewContext) -> str:
    if context.interventions != NO_INTERVENTIONS:
        return "intervened"
    if context.identity[0].endswith(RANDOM_WEIGHTS_SUFFIX):
        return "untrained"
    return "bert" if context.model.config.model_type == "bert" else "other"


def _describe_output(context: ViewContext, model_output: ModelOutput) -> _Finding:
    if model_output.kind == "words":
        return _describe_mask(context, model_output)
    if model_output.kind == "next":
        is_next, not_next = task_outputs.get_nsp_probabilities(context).tolist()
        return "is_next" if is_next >= not_next else "not_next", {"probability": max(is_next, not_next)}
    if model_output.kind == "vectors":
        return "vectors", {"count": context.token_count, "size": context.model.config.hidden_size}
    result = task_outputs.get_output(context)
    if isinstance(result, AnswerOutput):
        return "answer" if result.text else "no_answer", {
            "text": result.text,
            "probability": result.probability,
        }
    if isinstance(result, ClassificationOutput):
        label, value = model_output.head_outputs[0].values[0]
        key = "single_score" if result.kind == "score" and len(result.scores) == 1 else result.kind
        return key, {"label": label, "probability": value, "score": format_number(value)}
    return _describe_tags(context, result)


def _describe_mask(context: ViewContext, model_output: ModelOutput) -> _Finding:
    encoding, position = context.encoding, model_output.focus_position
    word, probability = model_output.head_outputs[0].values[0]
    params: dict[str, object] = {"word": word, "probability": probability}
    if len(mask_positions := encoding.find_positions("mask")) > 1:
        return "masks", params | {"number": mask_positions.index(position) + 1, "count": len(mask_positions)}
    if original := encoding.get_original_token(position):
        return "masked_word", params | {"original": original.label}
    return "mask", params | {"mask": encoding.labels[position]}


def _describe_tags(context: ViewContext, result: TaggingOutput) -> _Finding:
    """Describe the first tagged token of the text. A tagger is not trained on [CLS] and [SEP]."""
    tokens = context.encoding.token_infos
    text_positions = [position for position, token in enumerate(tokens) if token.sentence is not None] or [0]
    tagged_positions = set(task_outputs.get_tagged_positions(result))
    position = min(tagged_positions.intersection(text_positions), default=text_positions[0])
    return "tag" if position in tagged_positions else "no_tag", {
        "word": tokens[position].label,
        "label": result.labels[position],
        "probability": result.probabilities[position],
    }

"""Outputs of the next sentence prediction (NSP) head and of a fine-tuned checkpoint's task head."""

import torch
from torch import Tensor

from bertlab import predictions
from bertlab.interventions import NO_INTERVENTIONS
from bertlab.predictions import AnswerOutput, ClassificationOutput, TaggingOutput
from bertlab.visualization.payloads import build_axis
from components.locales import format_percent
from components.state.settings import Settings
from components.state.view_context import ViewContext
from components.views import canvas_figures, codegen
from components.views.blocks import Blocks, CanvasFigure, caption, detail
from components.views.canvas_figures import Bar, BarGroup, format_number
from components.views.codegen import Call

_MAX_CLASSES = 12


def get_variants(context: ViewContext, settings: Settings) -> dict[str, ViewContext]:
    """Return contexts by title prefix: `context`, preceded by the baseline if it has interventions."""
    if context.interventions == NO_INTERVENTIONS:
        return {"": context}
    return {
        settings.t("predict.baseline_prefix"): context.without_interventions,
        settings.t("predict.intervened_prefix"): context,
    }


def shows_percentages(settings: Settings) -> bool:
    """Return False on the pages that measure interventions, whose effects are often below 1%."""
    return settings.page == "predict"


def build_nsp_call(context: ViewContext) -> Call:
    predictions.check_next_sentence_input(context.model, context.encoding)  # raises before the model is run
    return Call(
        predictions.compute_next_sentence_logits, codegen.bind_model(context), codegen.bind_trace(context)
    )


def get_nsp_probabilities(context: ViewContext) -> Tensor:
    return codegen.evaluate_cached(context, build_nsp_call(context)).softmax(dim=0)


def build_nsp_chart(context: ViewContext, settings: Settings) -> CanvasFigure:
    t = settings.t
    labels = t("predict.is_next"), t("predict.not_next")
    groups = [
        BarGroup(
            prefix + t("predict.probability"), list(map(Bar, labels, get_nsp_probabilities(variant).tolist()))
        )
        for prefix, variant in get_variants(context, settings).items()
    ]
    return canvas_figures.build_bar_chart(
        "next-sentence", groups, context.token_count, as_percent=shows_percentages(settings)
    )


def build_output_call(context: ViewContext) -> Call:
    predictions.get_task_kind(context.model)  # raises before the model is run
    return Call(predictions.predict_task_output, codegen.bind_model(context), codegen.bind_trace(context))


def get_output(context: ViewContext) -> ClassificationOutput | TaggingOutput | AnswerOutput:
    return codegen.evaluate_cached(context, build_output_call(context))


def build_output_blocks(context: ViewContext, settings: Settings) -> Blocks:
    t = settings.t
    for index, (prefix, variant) in enumerate(get_variants(context, settings).items()):
        match get_output(variant):
            case ClassificationOutput(scores, kind):
                top_labels = sorted(scores, key=scores.__getitem__, reverse=True)[:_MAX_CLASSES]
                group = BarGroup(
                    prefix + t(f"predict.{kind}"), [Bar(label, scores[label]) for label in top_labels]
                )
                yield canvas_figures.build_bar_chart(
                    f"classes-{index}",
                    [group],
                    context.token_count,
                    limit=max(1, *map(abs, scores.values())),
                    as_percent=kind != "score" and shows_percentages(settings),
                )
                explanation = t(f"predict.{kind}_caption", count=len(scores))
            case TaggingOutput() as tags:
                yield build_tags_figure(context, f"tags-{index}", prefix, tags, shows_percentages(settings))
                explanation = t("predict.tags_caption")
            case AnswerOutput() as answer:
                yield from _build_answer_blocks(context, settings, index, prefix, answer)
                explanation = t("predict.span_caption")
    if settings.page == "predict":
        yield caption(explanation)


def get_tagged_positions(output: TaggingOutput) -> list[int]:
    """Return the positions of the tokens whose tag is neither "O" nor "original"."""
    return [position for position, label in enumerate(output.labels) if label not in ("O", "original")]


def build_tags_figure(
    context: ViewContext, key: str, prefix: str, output: TaggingOutput, as_percent: bool
) -> CanvasFigure:
    rows = list(zip(context.encoding.labels, output.labels, output.probabilities, strict=True))
    tags = [f"{label}\n{format_number(probability)}" for _, label, probability in rows]
    figure = canvas_figures.build_token_selector(
        key, prefix, context.encoding, get_tagged_positions(output), canvas_figures.select_token, tags=tags
    )
    if as_percent:
        percent_tags = [f"{label}\n{format_percent(probability)}" for _, label, probability in rows]
        figure.data |= {"tags": percent_tags, "exactTags": tags}
    figure.title, figure.rows = f"{prefix}tags", lambda: [("token", "tag", "probability"), *rows]
    return figure


def _build_answer_blocks(
    context: ViewContext, settings: Settings, index: int, prefix: str, answer: AnswerOutput
) -> Blocks:
    t = settings.t
    params = {
        "text": answer.best_span,
        "span_probability": answer.span_probability,
        "no_answer_probability": answer.no_answer,
    }
    yield canvas_figures.build_token_selector(f"answer-{index}", "", context.encoding, answer.positions)
    yield detail(prefix + t("predict.answer", **params))
    yield canvas_figures.build_heatmap(
        f"span-{index}",
        prefix + t("predict.span_title"),
        torch.stack([answer.start, answer.end]),
        canvas_figures.build_label_axis("", [t("predict.start"), t("predict.end")]),
        (t("inside.token_axis"), build_axis(context.encoding)),
        limit=1,
        signed=False,
        as_percent=True,
        height=240,
        token_count=context.token_count,
    )

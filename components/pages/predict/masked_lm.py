"""Masked language modelling: the candidates at each mask, and the predictions by layer (logit lens)."""

import torch

from bertlab import predictions
from bertlab.interventions import NO_INTERVENTIONS
from components.pages.predict import headlines
from components.state.settings import Settings
from components.state.view_context import ViewContext
from components.views import canvas_figures, codegen, controls, masks
from components.views.blocks import Blocks, Note, caption, columns, detail
from components.views.codegen import Call, Code


def build_controls(context: ViewContext, settings: Settings) -> Blocks:
    t = settings.t
    yield controls.text_input(settings, "metric.target", t("predict.target"), t("predict.target_hint"))
    if not context.model.encoder.is_causal:
        yield controls.toggle(settings, "left_to_right", t("predict.causal_mask"))


def build_blocks(context: ViewContext, settings: Settings, is_auto_masked: bool) -> Blocks:
    yield headlines.build_mlm_headline(context, settings)
    yield masks.build_mask_selector(context, settings)
    yield Code("{}", masks.build_prediction_call(context, settings))
    yield columns(
        [1, 1], _build_candidates(context, settings, is_auto_masked), _build_logit_lens(context, settings)
    )


def _build_candidates(context: ViewContext, settings: Settings, is_auto_masked: bool) -> Blocks:
    t, model, mask_count = settings.t, context.model, len(context.encoding.find_positions("mask"))
    if error := masks.get_target_error(context, settings):
        yield Note(t.format_message(error), "warning")
    yield masks.build_candidates_chart(context, settings)
    if is_auto_masked:
        word = context.encoding.masked_tokens[0][1].label
        yield detail(t("predict.implicit_mask", word=word, mask=model.tokenizer.mask_token))
    if mask_count > masks.MAX_VISIBLE_MASKS:
        yield detail(t("predict.many_masks", visible_count=masks.MAX_VISIBLE_MASKS, count=mask_count))
    is_tied = model.get_output_head("masked_word").is_tied
    lines = [t("predict.decoder_tied" if is_tied else "predict.decoder", vocab=model.config.vocab_size)]
    if context.interventions.left_to_right and not model.encoder.is_causal:
        lines.append(t("predict.causal_mask_caption"))
    yield caption(*lines)


def _build_logit_lens(context: ViewContext, settings: Settings) -> Blocks:
    t, position, word = (
        settings.t,
        masks.get_selected_position(context, settings),
        masks.get_valid_target(context, settings),
    )
    call = Call(
        predictions.predict_by_layer,
        codegen.bind_model(context),
        codegen.bind_trace(context),
        position,
        target=word,
    )
    layer_predictions = codegen.evaluate_cached(context, call)
    title_prefix = "" if context.interventions == NO_INTERVENTIONS else t("predict.intervened_prefix")
    titles = [t("predict.rank_1"), t("predict.rank_2"), t("predict.rank_3")][
        : len(layer_predictions[0].candidates)
    ]
    cells = [prediction.candidates for prediction in layer_predictions]
    texts = [[candidate.token for candidate in cell_row] for cell_row in cells]
    if target := layer_predictions[0].target:
        titles.append(target.token)
        for index, prediction in enumerate(layer_predictions):
            assert prediction.target
            cells[index] = [*cells[index], prediction.target]
            texts[index].append(f"#{prediction.target.rank:,}")
    layer_labels = canvas_figures.get_hidden_state_labels(context, settings)
    figure = canvas_figures.build_heatmap(
        "by-layer",
        title_prefix + t("predict.by_layer"),
        torch.tensor([[candidate.probability for candidate in cell_row] for cell_row in cells]),
        canvas_figures.build_label_axis(t("inside.after_layer"), layer_labels),
        canvas_figures.build_label_axis("", titles),
        limit=1,
        signed=False,
        has_column_names=True,
        as_percent=True,
        texts=texts,
        height=74 + max(150, 23 * len(layer_labels)),
        token_count=context.token_count,
    )
    export_rows = [
        [layer_label, candidate.token, candidate.probability, candidate.rank]
        for layer_label, prediction in zip(layer_labels, layer_predictions, strict=True)
        for candidate in masks.get_visible_candidates(prediction)
    ]
    figure.rows = lambda: [["after", "token", "probability", "rank"], *export_rows]
    yield figure
    yield caption(t("predict.by_layer_caption"))

"""The Predictions page: the predictions of the output heads, and their attribution to input words."""

from bertlab import predictions
from bertlab.analysis.activations import compute_pooler_stages
from bertlab.engine.task_heads import FINE_TUNED_KINDS
from bertlab.errors import InputError
from components.pages.predict import error_analysis, headlines, masked_lm, word_attribution
from components.state.settings import Settings, set_values
from components.state.view_context import ViewContext
from components.views import canvas_figures, codegen, controls, masks, metric_selector, notices, task_outputs
from components.views.blocks import Block, Blocks, Button, FileMenu, caption, catch_input_errors, heading, row
from components.views.canvas_figures import Vector, format_number
from components.views.codegen import Code
from components.views.figure_sources import with_default_source


def get_initial_settings(context: ViewContext, settings: Settings) -> Settings:
    """For a tagger, select the first token not tagged "O" or "original", unless such a token is selected."""
    output = task_outputs.get_output(context) if "tags" in context.model.output_heads else None
    tagged_positions = (
        task_outputs.get_tagged_positions(output) if isinstance(output, predictions.TaggingOutput) else []
    )
    return (
        settings.with_values(token=tagged_positions[0])
        if tagged_positions and settings.token not in tagged_positions
        else settings
    )


def add_implicit_mask(context: ViewContext, settings: Settings) -> ViewContext:
    return masks.ensure_mask(context) if _get_tab(context, settings) == "masked" else context


def _get_tab(context: ViewContext, settings: Settings) -> str:
    return settings.predict.tab or next(iter(_get_available_tabs(context)), "")


def build_blocks(context: ViewContext, settings: Settings) -> Blocks:
    available_tabs = _get_available_tabs(context)
    if not (tab := _get_tab(context, settings)):
        raise InputError("no_output_head", name=context.model.name)
    yield row(
        *controls.tabs(settings, available_tabs, tab),
        *(_build_tab_controls(context, settings, tab) if tab in available_tabs else ()),
    )
    if tab == "mistakes":
        yield from error_analysis.build_blocks(context, settings)
    elif tab == "masked":
        yield from _build_masked_lm_tab(context, settings)
    else:
        yield from (_build_next_sentence_tab if tab == "next" else _build_task_head_tab)(context, settings)


def _build_tab_controls(context: ViewContext, settings: Settings, tab: str) -> Blocks:
    if tab == "masked":
        yield from masked_lm.build_controls(context, settings)
    elif tab == "mistakes":
        yield FileMenu(error_analysis.get_upload_kind(context))
    elif tab == "next" and settings.b.strip():
        yield Button(
            settings.t("predict.swap"), lambda current: current.with_values(a=current.b, b=current.a), "swap"
        )


def _is_attribution_visible(settings: Settings) -> bool:
    """Return False if a lesson step restricts `visible_blocks` and omits the "words" block."""
    return not settings.visible_blocks or "words" in settings.visible_blocks


def _has_labels(context: ViewContext) -> bool:
    return bool(context.model.output_heads.keys() & {"sequence", "tags"})


def _get_available_tabs(context: ViewContext) -> list[str]:
    output_heads = context.model.output_heads
    availability = {
        "own": output_heads.keys() & set(FINE_TUNED_KINDS),
        "mistakes": "tags" in output_heads
        or ("sequence" in output_heads and predictions.get_score_kind(context.model) == "probability"),
        "masked": "masked_word" in output_heads,
        "next": "next_sentence" in output_heads,
    }
    return [tab for tab, is_available in availability.items() if is_available]


def _build_attribution(context: ViewContext, settings: Settings, *header_controls: Block) -> Blocks:
    """Yield the word attribution for `settings.metric`, and a link to that metric's ablation sweep."""
    if not _is_attribution_visible(settings):
        return
    if not settings.is_lesson_step:
        action = set_values(page="heads", heads__tab="sweep", metric__kind=settings.metric.kind)
        header_controls += (Button(settings.t("predict.open_sweep"), action, "which-heads", "tertiary"),)
    yield from word_attribution.build_blocks(context, settings, *header_controls)


def _build_masked_lm_tab(context: ViewContext, settings: Settings) -> Blocks:
    context.model.get_output_head("masked_word")
    t, masked_context = settings.t, masks.ensure_mask(context)
    yield from with_default_source(
        masked_context,
        settings,
        masked_lm.build_blocks(masked_context, settings, is_auto_masked=masked_context is not context),
    )
    versus_input = controls.text_input(settings, "metric.versus", t("metric.versus"), t("metric.versus_hint"))
    metric_settings = settings.with_values(
        metric__kind="word", metric__target=masks.get_valid_target(masked_context, settings) or ""
    )
    yield from with_default_source(
        masked_context, settings, _build_attribution(masked_context, metric_settings, versus_input)
    )


def _build_task_head_tab(context: ViewContext, settings: Settings) -> Blocks:
    yield headlines.build_task_headline(context, settings)
    yield from notices.report_masked_tokens(context, settings)
    yield from task_outputs.build_output_blocks(context, settings)
    yield Code("{}", task_outputs.build_output_call(context))
    if _has_labels(context):
        metric_settings = settings.with_values(
            metric__kind="label" if settings.metric.kind == "label" else "odds"
        )
        yield from _build_attribution(
            context, metric_settings, *metric_selector.build_label_menus(context, metric_settings)
        )


def _build_next_sentence_tab(context: ViewContext, settings: Settings) -> Blocks:
    yield headlines.build_nsp_headline(context, settings)
    yield from notices.report_masked_tokens(context, settings)
    t, call = settings.t, task_outputs.build_nsp_call(context)
    yield task_outputs.build_nsp_chart(context, settings)
    yield Code("{}.softmax(dim=0)", call, comment="B follows A, B is random")
    yield from catch_input_errors(
        _build_attribution(context, settings.with_values(metric__kind="next_sentence"))
    )

    yield heading(t("predict.pooler_title"))
    cls_vector, dense, pooled = (
        stage.values[0] for stage in compute_pooler_stages(context.model, context.trace)
    )
    vectors = [
        Vector(context.encoding.labels[0], cls_vector, "a", 2),
        Vector("W · x + b", dense, "muted", 4),
        Vector("tanh", pooled, "accent", 1),
    ]
    yield canvas_figures.build_vector_figure(
        "pooled", t("predict.pooler_title"), t("embeddings.vectors_hint"), vectors, context.token_count
    )
    is_next_logit, not_next_logit = map(format_number, codegen.evaluate_cached(context, call).tolist())
    probability = format_number(float(task_outputs.get_nsp_probabilities(context)[0]))
    yield caption(
        t(
            "predict.pooler_caption",
            width=len(cls_vector),
            is_next_logit=is_next_logit,
            not_next_logit=not_next_logit,
            probability=probability,
        )
    )

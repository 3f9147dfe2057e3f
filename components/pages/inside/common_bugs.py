"""The effect of common implementation bugs on attention and on the MLM prediction."""

from bertlab import predictions
from bertlab.analysis.bug_injection import BUGS, inject_bug, pad_encoding, run_with_padding_mask
from bertlab.predictions import MaskPrediction
from bertlab.trace import Trace
from components.pages.inside import headlines
from components.state.settings import Settings
from components.state.view_context import ViewContext
from components.views import canvas_figures, codegen, controls, masks
from components.views.blocks import Blocks, Control, attach_source, caption, columns, detail
from components.views.canvas_figures import BarGroup
from components.views.codegen import Call, Code
from components.views.figure_sources import get_source_lines

_PADDING_BUG = "no_padding_mask"
_MIN_PAD_TOKENS = 8  # a long input is padded by a quarter of its length


def add_mask(context: ViewContext, settings: Settings) -> ViewContext:
    """Mask the selected token (position 1 if it is special), unless there is a mask or no MLM head."""
    if context.encoding.find_positions("mask") or "masked_word" not in context.model.output_heads:
        return context
    return context.with_masked(1 if context.encoding.token_infos[settings.token].role else settings.token)


def _compute_traces(context: ViewContext, settings: Settings) -> tuple[Trace, Trace, Code]:
    """Return the correct trace, the trace with the selected bug, and the code that produces the latter."""
    if settings.inside.bug != _PADDING_BUG:
        injection = Call(inject_bug, codegen.bind_model(context), settings.inside.bug)
        buggy = context.get_or_compute(
            repr(injection), lambda: injection().compute_trace(context.encoding, context.interventions)
        )
        return context.trace, buggy, codegen.build_run_code(injection, context)
    length = min(
        context.token_count + max(_MIN_PAD_TOKENS, context.token_count // 4), context.model.max_tokens
    )
    padding = Call(pad_encoding, codegen.bind_model(context), codegen.bind_encoding(context), length)
    correct, buggy = context.get_or_compute(
        _PADDING_BUG,
        lambda: (
            run_with_padding_mask(context.model, padding(), context.interventions),
            context.model.compute_trace(padding(), context.interventions),
        ),
    )
    return correct, buggy, codegen.build_run_code(codegen.bind_model(context), context, padding)


def build_bug_menu(settings: Settings) -> Control:
    titles = settings.t.get_labels("bug.", (*BUGS, _PADDING_BUG))
    return controls.menu(settings, "inside.bug", settings.t("bug.label"), titles, width=230)


def build_blocks(context: ViewContext, settings: Settings) -> Blocks:
    t, layer, head = settings.t, settings.layer, settings.head
    original_context, context = context, add_mask(context, settings)
    correct, buggy, code = _compute_traces(context, settings)
    traces = {t("bug.correct"): correct, t("bug.with_bug"): buggy}
    maps, options = [], {"height": 370, "token_count": context.token_count}
    for index, (title, trace) in enumerate(traces.items()):
        key, title = f"slip-map-{index}", f"{title}: L{layer} H{head}"
        maps.append(
            canvas_figures.build_attention_heatmap(settings, key, title, trace, layer, head, **options)
        )

    if "masked_word" in context.model.output_heads and context.encoding.find_positions("mask"):
        results = predict_with_and_without_bug(context, settings)
        position = masks.get_selected_position(context, settings)
        yield headlines.describe_prediction_change(context, settings, position, results)
        if context is original_context:
            yield masks.build_mask_selector(context, settings)
        else:
            yield canvas_figures.build_token_selector(
                "token-picker",
                t("inside.token_to_mask"),
                original_context.encoding,
                [position],
                canvas_figures.select_token,
            )
        groups = [
            BarGroup(title, masks.build_candidate_bars(prediction))
            for title, prediction in zip(traces, results, strict=True)
        ]
        bars = canvas_figures.build_bar_chart("slip-guesses", groups, context.token_count, as_percent=True)
        side_by_side = columns([3, 3, 2], maps[:1], maps[1:], [bars], gap="medium")
    else:
        yield headlines.describe_attention_change(settings, *(figure.data["values"] for figure in maps))
        side_by_side = columns([1, 1], maps[:1], maps[1:], gap="medium")
    sentences, model = get_source_lines(context, settings)
    yield from attach_source(
        [sentences, f"{model} · {t('bug.with_bug')}: {t(f'bug.{settings.inside.bug}')}"], [side_by_side]
    )
    yield detail(t(f"bug.{settings.inside.bug}_description"))
    yield caption(t("bug.caption", count=len(buggy.tokens)))
    yield Code("{}.layer_attention({})[{}]", code, layer, head)


def predict_with_and_without_bug(context: ViewContext, settings: Settings) -> list[MaskPrediction]:
    """Return the correct model's prediction at the selected mask, and then the one with the bug."""
    index = predictions.require_mask_positions(context.model, context.encoding).index(
        masks.get_selected_position(context, settings)
    )
    traces = _compute_traces(context, settings)[:2]
    return context.get_or_compute(
        ("slip guesses", settings.inside.bug, index),
        lambda: [predictions.predict_masked_tokens(context.model, trace)[index] for trace in traces],
    )

"""Each head's effect on the target metric, measured by ablation or by activation patching."""

from collections.abc import Callable, Hashable, Sequence
from functools import partial

import bertlab
from bertlab.errors import InputError
from bertlab.heads import sweep
from bertlab.heads.sweep import Sweep
from bertlab.visualization.source_text import truncate_at_word
from components.catalog import PATCHING_EXAMPLES
from components.pages.heads import headlines
from components.state.settings import Action, Settings
from components.state.view_context import ViewContext
from components.views import canvas_figures, codegen, controls, head_map, metric_selector, notices, tasks
from components.views.blocks import (
    Block,
    Blocks,
    Button,
    ErrorBlock,
    Headline,
    Note,
    Task,
    Text,
    attach_source,
    caption,
    row,
)
from components.views.canvas_figures import format_number
from components.views.codegen import Call, Code
from components.views.figure_sources import get_source_lines

_TOP_HEAD_COUNT = 3  # heads ablated by each button below the sweep's heatmap


def estimate_sweep_seconds(context: ViewContext, token_count: float) -> float:
    layer_count = context.model.layer_count
    return (
        tasks.estimate_seconds(
            context,
            token_count * context.model.head_count * layer_count * (layer_count - 0.8) / 2,
            token_count,
        )
        + 0.01 * layer_count
    )


def _create_sweep_task(
    context: ViewContext,
    slot: str,
    key: Hashable,
    call: Call,
    label: str,
    build_result: Callable[[Sweep], Blocks],
) -> Task:
    seconds = estimate_sweep_seconds(context, context.token_count)
    return Task(slot, context.get_cache_key(key), call, label, seconds, build_result)


def _find_differing_positions(input_ids: Sequence[int], source_ids: Sequence[int]) -> list[int]:
    id_pairs = zip(input_ids, source_ids, strict=False)
    return [position for position, (input_id, source_id) in enumerate(id_pairs) if input_id != source_id]


def _create_ablate_action(heads: list[tuple[int, int]]) -> Action:
    return lambda current: current.with_values(
        ablate=tuple(sorted({*current.ablate, *heads})), heads__tab="off"
    )


def _build_unavailable_sweep(
    context: ViewContext, settings: Settings, headline: Headline, title: str, side_blocks: Blocks
) -> Blocks:
    """Yield the view while its controls, in `side_blocks`, do not define a sweep."""
    yield headline
    yield head_map.build_placeholder(context, settings, title, context.token_count, side_blocks)


def _build_patching_help(
    context: ViewContext, settings: Settings, source_context: ViewContext | None = None
) -> Blocks:
    t = settings.t
    if source_context:
        differing_positions = _find_differing_positions(context.encoding.ids, source_context.encoding.ids)
        yield canvas_figures.build_token_selector(
            "variant", t("heads.variant"), source_context.encoding, differing_positions
        )
        yield canvas_figures.build_token_selector(
            "patched", t("heads.patched"), context.encoding, differing_positions
        )
    yield Text("prose", [t(f"heads.patch_step_{step}") for step in (1, 2, 3)])


def build_ablation_sweep(context: ViewContext, settings: Settings) -> Blocks:
    t, selector = settings.t, list(metric_selector.build_selector(context, settings))
    try:
        selected_metric = metric_selector.get_selected_metric(context, settings)
    except InputError as error:
        headline = headlines.describe_sweep(t, t("heads_headline.target_metric"), None)
        yield from _build_unavailable_sweep(
            context,
            settings,
            headline,
            t("heads.sweep_title"),
            [*selector, ErrorBlock(error.key, error.params)],
        )
        return
    interventions = context.interventions.to_nondefault_keywords() | {"ablation": settings.ablation}
    call = Call(
        bertlab.sweep_heads,
        codegen.bind_model(context),
        codegen.bind_encoding(context),
        outcome=selected_metric.call,
        **interventions,
    )
    yield Code("{}.change", call, comment="(layer, head)")

    title = t(f"heads.change_by_{settings.ablation}", metric=selected_metric.title)

    def build_result(result: Sweep, side_blocks: Blocks = ()) -> Blocks:
        yield head_map.build_ranked_head_map(
            settings, "sweep", title, result.change, context.token_count, "largest", side_blocks=side_blocks
        )

    label = t("heads.sweep", count=context.model.layer_count * context.model.head_count)
    task = _create_sweep_task(context, "sweep", repr(call), call, label, build_result)
    result = tasks.get_result(context, task)
    yield headlines.describe_sweep(t, selected_metric.title, result.change if result else None)
    yield tasks.with_result(task, result)
    if result:
        yield from build_result(result, selector)
        top_heads = {
            direction: result.get_top_heads(_TOP_HEAD_COUNT, is_positive=direction == "raising")
            for direction in ("raising", "lowering")
        }
        yield row(
            *(
                Button(
                    t(f"heads.ablate_{direction}", count=len(heads)),
                    _create_ablate_action(heads),
                    direction,
                )
                for direction, heads in top_heads.items()
                if heads
            )
        )
        yield caption(
            t("heads.sweep_caption", metric=selected_metric.title, baseline=format_number(result.baseline))
        )
    elif tasks.is_running(context, task):
        yield from selector
    else:
        prediction_blocks = metric_selector.build_prediction_blocks(context, settings)
        side_blocks = [*selector, *prediction_blocks, caption(t("heads.sweep_description"))]
        yield head_map.build_placeholder(context, settings, title, context.token_count, side_blocks)


def _get_source_context(context: ViewContext, settings: Settings) -> ViewContext:
    source_b = settings.heads.source_b.strip() if settings.b else ""
    return context.with_input(settings.heads.source.strip() or settings.a, source_b or settings.b)


def find_differences(context: ViewContext, settings: Settings) -> list[int]:
    """Return the positions at which the patching source differs from the input, before masking."""
    try:
        source_ids = _get_source_context(context, settings).encoding.ids
    except InputError:  # `build_patching_sweep` reports the error below its text inputs
        return []
    return _find_differing_positions(context.with_input(settings.a, settings.b).encoding.ids, source_ids)


def load_patching_example(example: dict[str, str], settings: Settings) -> Settings:
    return settings.with_values(
        a=example["a"],
        b="",
        heads__source=example["source"],
        heads__source_b="",
        metric__kind="word",
        metric__target=example["target"],
        metric__versus=example["versus"],
    )


def build_patching_sweep(context: ViewContext, settings: Settings) -> Blocks:
    metric_selector.get_metric_kind(context, settings)  # raises if the model supports no target metric
    t, example = settings.t, PATCHING_EXAMPLES[notices.get_sample_language(context, settings)]
    names = ("source", "source_b") if settings.b else ("source",)
    text_inputs = (
        controls.text_input(settings, f"heads.{name}", t(f"heads.{name}"), t(f"heads.{name}_hint"))
        for name in names
    )
    example_button = Button(t("heads.example"), partial(load_patching_example, example), "patching-example")
    side_blocks: list[Block] = [
        row(*text_inputs, *([example_button] if "masked_word" in context.model.output_heads else []))
    ]
    if settings.heads.source.strip() or (settings.b and settings.heads.source_b.strip()):
        try:
            side_blocks += metric_selector.build_selector(context, settings)
            yield from _build_patching_task(context, settings, side_blocks)
            return
        except InputError as error:
            side_blocks.append(ErrorBlock(error.key, error.params))
    else:
        side_blocks += [Note(t("heads.source_prompt")), *_build_patching_help(context, settings)]
    headline = headlines.describe_patching(t, "", None)
    yield from _build_unavailable_sweep(
        context, settings, headline, t("heads.patching_description"), side_blocks
    )


def _build_patching_task(context: ViewContext, settings: Settings, input_blocks: list[Block]) -> Blocks:
    """Yield the view for a typed source. An unusable source or metric raises before the first block."""
    t = settings.t
    selected_metric = metric_selector.get_selected_metric(context, settings)
    source_context = _get_source_context(context, settings)
    if source_context.token_count == context.token_count:
        source_context = source_context.with_masked(
            *(position for position, _ in context.encoding.masked_tokens)
        )
    sweep.check_aligned(context.encoding, source_context.encoding)
    if context.encoding.ids == source_context.encoding.ids and find_differences(context, settings):
        raise InputError("difference_masked")
    input_value, source_value = (
        selected_metric.call().evaluate(input_context.trace) for input_context in (context, source_context)
    )
    # Raises before the sweep if the values are nearly equal
    sweep.compute_metric_gap(input_value, source_value)
    inputs = codegen.bind_encoding(context), codegen.bind_encoding(source_context, "source")
    call = Call(
        bertlab.patch_heads,
        codegen.bind_model(context),
        *inputs,
        outcome=selected_metric.call,
        **context.interventions.to_nondefault_keywords(),
    )
    yield Code("{}.share", call, comment="(layer, head)")

    title = t("heads.patching_title", metric=selected_metric.title)

    def build_result(result: Sweep, side_blocks: Blocks = ()) -> Blocks:
        sentences, model = get_source_lines(context, settings)
        heatmap = head_map.build_ranked_head_map(
            settings, "patch", title, result.share, context.token_count, "largest", side_blocks=side_blocks
        )
        yield from attach_source(
            [f"{sentences} ← {truncate_at_word(' / '.join(source_context.encoding.texts))}", model], [heatmap]
        )
        yield caption(
            t(
                "heads.patching_caption",
                target_value=format_number(input_value),
                source_value=format_number(source_value),
            )
        )

    label = t("heads.patch", count=context.model.layer_count * context.model.head_count)
    task = _create_sweep_task(
        context, "patch", (repr(call), source_context.encoding.texts), call, label, build_result
    )
    result = tasks.get_result(context, task)
    yield headlines.describe_patching(t, selected_metric.title, result.share if result else None)
    yield tasks.with_result(task, result)
    if result:
        yield from build_result(result, input_blocks)
    elif tasks.is_running(context, task):
        yield from input_blocks
    else:
        side_blocks = [*input_blocks, *_build_patching_help(context, settings, source_context)]
        yield head_map.build_placeholder(context, settings, title, context.token_count, side_blocks)

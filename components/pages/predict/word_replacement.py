"""Replace one word, compare the target metric, and open activation patching on the two inputs."""

from dataclasses import replace
from functools import partial

from bertlab.encoding import Word
from bertlab.errors import InputError
from components.state.settings import Settings
from components.state.view_context import ViewContext
from components.views import canvas_figures, controls
from components.views.blocks import Blocks, Button, Note, caption, catch_input_errors, columns
from components.views.canvas_figures import Bar, BarGroup
from components.views.metric_selector import SelectedMetric


def build_blocks(
    context: ViewContext, settings: Settings, selected_metric: SelectedMetric, words: list[Word]
) -> Blocks:
    if word := next(
        (candidate for candidate in words if candidate.positions[0] == settings.predict.replaced_position),
        None,
    ):
        if set(word.positions) & set(context.encoding.find_positions("mask")):
            yield Note(settings.t("attribution.partly_masked", word=word.text))
            return
        text_input = controls.text_input(
            settings, "predict.replacement", settings.t("attribution.replacement_label", word=word.text)
        )
        comparison = (
            catch_input_errors(_build_comparison(context, settings, selected_metric, word))
            if settings.predict.replacement.strip()
            else ()
        )
        yield columns([1, 3], [text_input], comparison, gap="medium")


def _replace_word(context: ViewContext, word: Word, replacement: str) -> list[str]:
    first, last = (context.encoding.token_infos[word.positions[index]] for index in (0, -1))
    texts, segment = [*context.encoding.texts, ""][:2], first.sentence or 0
    texts[segment] = texts[segment][: first.span[0]] + replacement + texts[segment][last.span[1] :]
    return texts


def _build_comparison(
    context: ViewContext, settings: Settings, selected_metric: SelectedMetric, word: Word
) -> Blocks:
    t, replacement, metric = settings.t, settings.predict.replacement.strip(), selected_metric.call()
    a, b = _replace_word(context, word, replacement)
    variant = context.with_input(a, b)
    if any(variant.encoding.truncated_counts):
        raise InputError("variant_truncated")
    length_delta = variant.token_count - context.token_count

    def map_position(position: int) -> int:
        if position > word.positions[-1]:
            return position + length_delta
        return min(position, word.positions[-1] + length_delta)

    variant = variant.with_masked(*(map_position(position) for position, _ in context.encoding.masked_tokens))
    is_sequence_wide = len(metric.positions) == context.token_count
    positions = range(variant.token_count) if is_sequence_wide else map(map_position, metric.positions)
    before, after = (
        metric.evaluate(context.trace),
        replace(metric, positions=list(positions)).evaluate(variant.trace),
    )
    bars = BarGroup(
        selected_metric.title, [Bar(word.text, before), Bar(replacement, after, is_highlighted=True)]
    )
    yield canvas_figures.build_bar_chart(
        "replaced", [bars], context.token_count, limit=max(abs(before), abs(after)) or 1
    )
    if length_delta:
        yield caption(
            t(
                "attribution.token_count_mismatch",
                count=len(word.positions),
                actual_count=len(word.positions) + length_delta,
            )
        )
        return
    metric_settings = {"metric.kind": settings.metric.kind, "metric.target": settings.metric.target}
    yield Button(
        t("attribution.open_patching"), partial(_open_patching, context, word, metric_settings), "to-patch"
    )


def _open_patching(
    context: ViewContext, word: Word, metric_settings: dict[str, str], settings: Settings
) -> Settings:
    a, b = _replace_word(context, word, settings.predict.replacement.strip())
    return settings.with_values(
        page="heads",
        heads__tab="patch",
        masked_positions=tuple(position for position, _ in context.encoding.masked_tokens),
        heads__source=a,
        heads__source_b="" if b == settings.b else b,
        **metric_settings,
    )

"""The lines that name a figure's input and model in its exports."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from bertlab.visualization.source_text import truncate_at_word
from components.state.settings import Settings
from components.state.view_context import ViewContext
from components.views.blocks import Block, Blocks, CanvasFigure, Figure, Task, attach_source, walk_blocks


def get_source_lines(context: ViewContext, settings: Settings, include_sentences: bool = True) -> list[str]:
    model = settings.t.describe_model(context.identity[0], context.interventions)
    if not include_sentences:
        return [model]
    input_text = truncate_at_word(" / ".join(filter(None, (settings.a, settings.b))))
    if masked_labels := [token.label for _, token in context.encoding.masked_tokens]:
        input_text += " · " + settings.t(
            "notice.masked_words", words=settings.t("notice.comma").join(masked_labels)
        )
    return [input_text, model]


def _build_transformed_preview(
    transform: Callable[[Blocks], Blocks], build_preview: Callable[[Any], Blocks], result: Any
) -> Blocks:
    return transform(build_preview(result))


def _transform_previews(transform: Callable[[Blocks], Blocks], blocks: Blocks) -> Iterator[Block]:
    """Yield `blocks`, with `transform` applied to each task's preview whenever that is built."""
    for block in blocks:
        for task in walk_blocks([block]):
            if isinstance(task, Task) and task.build_preview:
                task.build_preview = partial(_build_transformed_preview, transform, task.build_preview)
        yield block


def mark_previews_as_partial(settings: Settings, blocks: Blocks) -> Iterator[Block]:
    """Yield `blocks`. The source of each figure in a task's preview starts by saying that it is partial."""
    notice = settings.t("heads.partial_result")

    def add_notice(preview: Blocks) -> Blocks:
        preview = list(preview)
        for figure in walk_blocks(preview):
            if isinstance(figure, Figure) and notice not in (source := figure.source or ()):
                figure.source = [notice, *source]
        return preview

    return _transform_previews(add_notice, blocks)


def with_default_source(context: ViewContext, settings: Settings, blocks: Blocks) -> Iterator[Block]:
    """Yield `blocks`, setting the source of each figure that has none to the model and input of `context`.

    This includes the figures of tasks' previews.
    """

    def get_source(figure: Figure) -> list[str]:
        return get_source_lines(
            context, settings, isinstance(figure, CanvasFigure) and bool(figure.data.get("tokenCount"))
        )

    return _transform_previews(partial(attach_source, get_source), attach_source(get_source, blocks))

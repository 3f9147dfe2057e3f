"""Export a lesson as one HTML file: each step's view, with its tasks run to completion."""

from collections.abc import Collection, Iterator, Sequence
from functools import partial
from html import escape
from pathlib import Path

from bertlab.atomic_write import write_file
from bertlab.byte_cache import ByteCache
from bertlab.engine.batches import Progress, scale_progress
from bertlab.errors import InputError
from components import lessons, pages
from components.catalog import DEFAULT_MODELS
from components.export import markup
from components.export.static_page import StaticPage
from components.lessons import Step
from components.locales import get_translator
from components.pages import lesson
from components.runtime import server_config
from components.state import query_params, view_context
from components.state.query_params import Query
from components.state.session_state import SessionState
from components.state.settings import Settings
from components.state.view_context import ViewContext
from components.state.workspaces import Workspace
from components.views.blocks import (
    Block,
    Blocks,
    Download,
    ErrorBlock,
    Group,
    ModelLoading,
    Note,
    Task,
    caption,
    heading,
    walk_blocks,
)

_STEP_SECONDS, _TRAINING_STEP_SECONDS = 0.5, 25
# Exported lessons, by (TOML, language), since every student in a class requests the same one.
_html_cache: ByteCache[tuple[str, str], bytes] = ByteCache(30_000_000, len)


def _prepare_step(
    step: Step, language: str, workspace: Workspace, trusted: Collection[str]
) -> tuple[ViewContext, Settings, Query]:
    """Return the step's context and settings, and the fields of its view that could not be applied."""
    defaults = Settings(
        language=language, model=server_config.resolve_allowed_model(DEFAULT_MODELS[language])
    )
    parsed = query_params.apply_step(defaults, step, step.view, trusted)
    settings = parsed.settings
    identity, load = workspace.request_model(settings.model)
    if error := load.future.exception():
        raise error
    settings, context, _ = view_context.prepare_context(
        settings, identity, load.future.result(), workspace.copy_finished(), None
    )
    return (
        context,
        settings,
        parsed.ignored | query_params.get_clamped_params(parsed.accepted, parsed.settings, settings),
    )


def _find_tasks(blocks: Blocks) -> Iterator[Task]:
    """Yield the tasks on the page. One in a popover is a command, such as saving a model."""
    for block in blocks:
        if isinstance(block, Task):
            yield block
        elif isinstance(block, Group) and block.kind != "popover":
            yield from _find_tasks(block.children)


def _build_completed_blocks(
    context: ViewContext, settings: Settings, progress: Progress | None
) -> list[Block]:
    """Return the step's blocks once its tasks are done. They run inline, not as separate jobs."""
    while True:
        blocks = list(pages.build_page_blocks(context, settings))
        loads = [block.load.future for block in walk_blocks(blocks) if isinstance(block, ModelLoading)]
        if errors := [error for load in loads if (error := load.exception())]:
            raise errors[0]
        if loads:
            continue
        for block in walk_blocks(blocks):
            if isinstance(block, ErrorBlock) and block.key == "step_file_missing":
                raise InputError(block.key, **block.params)
        pending = (task for task in _find_tasks(blocks) if not task.is_done)
        task = next(
            (task for task in pending if not task.is_optional or task.slot in settings.visible_blocks), None
        )
        if task is None:
            return blocks
        result = task.work(progress=lambda fraction, _: progress and progress(fraction, None))
        context.workspace.add_result(task.slot, task.key, result)


def _render_section(
    page: StaticPage,
    number: int,
    step: Step,
    context: ViewContext,
    settings: Settings,
    ignored: Query,
    progress: Progress | None,
) -> str:
    t, step_text = settings.t, lesson.create_narration(context, settings, step)
    view = _build_completed_blocks(context, settings, progress)
    text = list(step_text.build_side_panel(include_exercise=False))[
        1 + bool(step.chapter) :
    ]  # the chapter and title go above
    notes: list[Block] = [Note(step_text.unmet_reason, "warning")] if step_text.unmet_reason else []
    if ignored:
        notes.append(Note(t("lesson.ignored", fields=query_params.format_params(ignored)), "warning"))
    if settings.page == "train" and any(task.is_done for task in _find_tasks(view)):
        notes.append(Note(t("lesson_html.recorded")))
    source_parts = [sentence for sentence in step_text.sentences if sentence and settings.uses_sentences]
    if settings.uses_model:
        source_parts.append(t.describe_model(settings.model, context.interventions))
    source = " · ".join(source_parts) if step.view else ""
    header = page.render_blocks([heading(f"{number}. {step.title}"), caption(source)], settings)
    body = page.render_blocks([*text, *notes, *step_text.build_header(), *view], settings)
    if step.question:
        checkbox_id, label = f"reveal-{number}", escape(t("lesson.reveal"))
        reveal = f'<input type="checkbox" id="{checkbox_id}"><label for="{checkbox_id}">{label}</label>'
        body = f'{markup.render_note(step_text.question)}{reveal}<div class="answer">{body}</div>'
    return f'<section id="step-{number}">{header}{body}</section>'


def render_lesson(
    steps: Sequence[Step],
    language: str,
    workspace: Workspace,
    trusted: Collection[str],
    progress: Progress | None = None,
) -> bytes:
    """Return the lesson as HTML. It may load the `trusted` models in addition to those that a link may."""
    t, page, parts, contents = get_translator(language), StaticPage(), [], []
    for index, step in enumerate(steps):
        if step.chapter and (index == 0 or step.chapter != steps[index - 1].chapter):
            parts.append(f'<h2 class="title">{escape(step.chapter)}</h2>')
        step_progress = scale_progress(progress, index / len(steps), (index + 1) / len(steps))
        if step_progress:
            step_progress(0, None)
        try:
            parts.append(
                _render_section(
                    page, index + 1, step, *_prepare_step(step, language, workspace, trusted), step_progress
                )
            )
        except InputError as error:
            raise InputError("step_failed", step=index + 1, cause=t.format_message(error)) from error
        contents.append(f'<li><a href="#step-{index + 1}">{escape(step.title)}</a></li>')
    header = f"<h1>{escape(t('lesson_html.title'))}</h1>{markup.render_note(t('lesson_html.fixed_inputs'))}"
    header += f"<ol>{''.join(contents)}</ol>"
    return page.render_document(t("lesson_html.title"), language, header + "".join(parts)).encode()


def _get_or_render_lesson(
    steps: list[Step], language: str, workspace: Workspace, is_own: bool, progress: Progress
) -> bytes:
    """Return the lesson as HTML, cached across sessions unless it is the user's own or uses an upload."""
    key, is_private = (
        (lessons.to_toml(steps), language),
        is_own or any("files" in step.view for step in steps),
    )
    cached = None if is_private else _html_cache.get(key)
    data = cached or render_lesson(
        steps,
        language,
        workspace if is_private else Workspace(),
        workspace.trusted_models if is_own else (),
        progress,
    )
    if not is_private:
        _html_cache.put(key, data)
    return data


def build_export_blocks(state: SessionState) -> Blocks:
    """Yield the task that exports the current lesson and, once it is done, the download."""
    t, steps, language = state.settings.t, list(state.steps), state.settings.language
    seconds = sum(_TRAINING_STEP_SECONDS if step.page == "train" else _STEP_SECONDS for step in steps)
    work = partial(_get_or_render_lesson, steps, language, state.workspace, state.settings.lesson.is_own)
    references = "".join(step.view.get("files", "") for step in steps)
    file_ids = [data.id for data in state.workspace.get_files() if data.digest[:16] in references]
    key = lessons.to_toml(steps), language, *file_ids
    data = state.workspace.get_result("lesson-export", key)
    yield caption(t("lesson_html.caption"))
    yield Task(
        "lesson-export",
        key,
        work,
        t("lesson_html.build"),
        seconds,
        has_cache_notice=False,
        is_done=data is not None,
    )
    if data:
        yield Download(t("lesson_html.save", megabytes=len(data) / 1e6), "lesson.html", lambda: [data])


def export_lesson(
    source: str | None, language: str, output_path: Path, models: Sequence[str], progress: Progress
) -> None:
    """Implement `bertlab export`.

    The models named in `source` are trusted, since the caller chose the file. `models` are the `--model`
    values, as for a shared server.
    """
    sources = server_config.assign_public_names(models)
    steps = lessons.read_lesson(source) if source else lessons.load_tour(language)
    steps = [step.rename_models(lambda name: sources.get(name, name)) for step in steps]
    trusted = [name for step in steps for name in step.models]
    write_file(output_path, render_lesson(steps, language, Workspace(), trusted, progress))

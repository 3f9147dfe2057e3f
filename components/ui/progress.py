"""Draw a job's start button and time estimate, its progress, or the reason it stopped."""

from collections.abc import Callable
from concurrent.futures import wait

import streamlit as st

from components.locales import Translator
from components.runtime.jobs import Job, JobState
from components.runtime.model_cache import ModelLoad
from components.ui import prose
from components.ui.event_dispatcher import EventDispatcher
from components.ui.labels import to_label
from components.views.blocks import Blocks, Task

_REFRESH_SECONDS = 0.5
_PROGRESS_DELAY_SECONDS = 0.15  # a job that finishes within this time shows no progress bar
_AUTO_PROGRESS_DELAY_SECONDS = 0.4  # the same, for a job that starts automatically

DrawBlocks = Callable[[EventDispatcher, Blocks], None]


def draw_task(dispatcher: EventDispatcher, block: Task, draw_blocks: DrawBlocks) -> None:
    workspace, t = dispatcher.state.workspace, dispatcher.state.settings.t
    job = workspace.get_job(block.slot, block.key)
    is_started = job and (job.is_active or job.state is JobState.DONE)
    is_requested = dispatcher.requested_slot == block.slot and not is_started
    pinned_models = dispatcher.state.settings.model, dispatcher.state.settings.compare.other_model
    if block.is_automatic and not is_requested:  # only a click may evict a trained result
        workspace.clear_announced_evictions()
    if is_requested or (block.is_automatic and job is None):
        dispatcher.requested_slot = None
        workspace.start_job(
            block.slot,
            block.key,
            block.work,
            block.estimated_seconds,
            block.nbytes,
            block.is_trained,
            pinned_models,
        )
        job = workspace.get_job(block.slot, block.key)
    if other_job := next(
        (
            candidate
            for candidate in workspace.jobs_by_slot.get(block.slot, ())
            if candidate.is_active and candidate is not job
        ),
        None,
    ):
        _draw_other_job(dispatcher, other_job, block.slot)
    if block.is_done:
        return
    if job and not job.wait(_AUTO_PROGRESS_DELAY_SECONDS if block.is_automatic else _PROGRESS_DELAY_SECONDS):
        _draw_progress(dispatcher, job, block, draw_blocks)
        return
    if job and job.state is JobState.DONE:  # it finished after the view was built
        st.rerun()
    eviction_count = workspace.announce_evictions(block.nbytes, pinned_models) if block.is_trained else 0
    if job and job.error:
        prose.draw_note(t.format_message(job.error), "error")
    elif (
        job is None
        and workspace.get_finished_jobs(block.slot)
        and block.has_cache_notice
        and not eviction_count
    ):
        prose.draw_caption(t("job.results_retained"))
    if eviction_count:
        prose.draw_note(t("job.eviction_warning", count=eviction_count), "warning")

    def request_start() -> None:
        dispatcher.requested_slot = block.slot  # the job starts with the settings of the next rerun

    with st.container(horizontal=True, vertical_alignment="center"):
        label = t("bar.retry") if job and job.state is JobState.FAILED else block.label
        dispatcher.draw_button(label, f"start-{block.slot}", request_start, type="primary")
        stop_messages = {JobState.CANCELLED: t("job.cancelled"), JobState.ABANDONED: t("job.preempted")}
        prose.draw_caption(
            (stop_messages.get(job.state, "") if job else "")
            + t("job.estimate", time=t.format_duration(block.estimated_seconds))
        )


def format_status(job: Job, t: Translator) -> str:
    if job.queue_position:
        return t("job.queued", position=job.queue_position)
    return (
        t("job.running")
        if job.remaining_seconds is None
        else t("job.time_remaining", time=t.format_duration(job.remaining_seconds))
    )


def _rerun_if_needed(dispatcher: EventDispatcher, job: Job) -> None:
    """Trigger a full rerun if `job` has ended or events are pending: a fragment does not dispatch them."""
    if not dispatcher.is_reconnecting and (
        not job.is_active or dispatcher.pending_clicks or dispatcher.get_pending_messages()
    ):
        st.rerun()


@st.fragment(run_every=_REFRESH_SECONDS)
def _draw_other_job(dispatcher: EventDispatcher, job: Job, slot: str) -> None:
    _rerun_if_needed(dispatcher, job)
    t = dispatcher.state.settings.t
    prose.draw_note_with_button(
        dispatcher, t("job.previous_job_running"), "info", t("job.stop"), f"stop-{slot}", job.cancel
    )


@st.fragment(run_every=_REFRESH_SECONDS)
def _draw_progress(dispatcher: EventDispatcher, job: Job, block: Task, draw_blocks: DrawBlocks) -> None:
    partial_result = job.result
    _rerun_if_needed(dispatcher, job)
    t = dispatcher.state.settings.t
    with st.container(horizontal=True, vertical_alignment="center"):
        dispatcher.draw_button(t("job.cancel"), f"cancel-{block.slot}", job.cancel)
        st.progress(min(job.progress_fraction, 1.0), to_label(format_status(job, t)))
    if partial_result is not None and block.build_preview and job.is_active:
        draw_blocks(dispatcher, block.build_preview(partial_result))


def wait_for_model(load: ModelLoad, name: str, t: Translator) -> None:
    placeholder = st.empty()
    while not load.future.done():
        with placeholder:
            if progress := load.progress:
                _, downloaded, total = progress
                text = t("bar.downloading", downloaded=downloaded / 1e6, total=total / 1e6)
                st.progress(min(downloaded / total, 1.0) if total else 0.0, to_label(text))
            else:
                prose.draw_note(t("bar.loading", name=name))
        wait([load.future], timeout=0.25)
    placeholder.empty()

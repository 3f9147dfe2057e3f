"""Schedule background jobs cooperatively: one runs at a time, and it can be preempted at a progress report.

Jobs of connected sessions have priority over those of disconnected ones, then short jobs over long ones.
Ties go to the least recently scheduled owner.
"""

import logging
import os
import sys
import threading
import time
from collections.abc import Callable, Hashable, Iterable
from concurrent.futures import CancelledError, ThreadPoolExecutor
from dataclasses import dataclass, field
from enum import Enum, auto
from itertools import count
from typing import Any

from bertlab.errors import InputError, summarize_error
from components.runtime.limits import estimate_size

JobFunction = Callable[..., Any]  # takes `progress`, and returns the result

SHORT_JOB_SECONDS = 4.0  # a short job's estimated and elapsed times are both below this
TIME_SLICE_SECONDS = 15.0  # for a long job, while another user's job waits
GRACE_PERIOD_SECONDS = 20.0  # for a tab to reconnect; then its job is cancelled if others wait
_MAX_STARTED_LONG_JOBS = 3  # each retains its memory while it is preempted


class JobState(Enum):
    WAITING = auto()
    RUNNING = auto()
    DONE = auto()
    FAILED = auto()
    CANCELLED = auto()
    ABANDONED = auto()  # cancelled because its tab disconnected


@dataclass(eq=False)
class JobOwner:
    """The user that jobs belong to. It persists across reloads."""

    connections: list[Callable[[], bool]] = field(default_factory=list)  # each returns whether it is open
    disconnected_at: float | None = None
    last_scheduled_at: float = 0.0

    def add_connections(self, connections: Iterable[Callable[[], bool]]) -> None:
        """Add `connections`, and drop the existing ones that have closed."""
        self.connections = [*(is_open for is_open in self.connections if is_open()), *connections]

    def mark_scheduled(self, timestamp: float) -> None:
        self.last_scheduled_at = timestamp

    def get_disconnected_seconds(self) -> float | None:
        """Return the seconds since the disconnect was first detected, or None while a connection is open."""
        if any(is_open() for is_open in self.connections):
            self.disconnected_at = None
            return None
        self.disconnected_at = self.disconnected_at or time.monotonic()
        return time.monotonic() - self.disconnected_at


@dataclass(eq=False)
class Job:
    owner: JobOwner
    key: Hashable  # the model, interventions, data and settings that the result depends on
    function: JobFunction | None
    estimated_seconds: float
    state: JobState = JobState.WAITING
    progress_fraction: float = 0.0
    result: Any = None  # the partial result until the job is done
    error: InputError | None = None
    nbytes: int = 0
    is_trained: bool = False  # the result holds trained weights, so it is evicted last and never unannounced
    serial: int = field(default_factory=count().__next__)
    has_started: bool = False
    elapsed_seconds: float = 0.0  # running time up to the last progress report
    slice_seconds: float = 0.0  # running time in the current time slice
    last_report_at: float = 0.0

    @property
    def is_active(self) -> bool:
        return self.state in (JobState.WAITING, JobState.RUNNING)

    @property
    def is_short(self) -> bool:
        return max(self.estimated_seconds, self.elapsed_seconds) < SHORT_JOB_SECONDS

    @property
    def queue_position(self) -> int:
        """The number of jobs ahead of this one."""
        with _scheduler_condition:
            order = sorted(_queue, key=lambda job: (job.state is JobState.WAITING, _get_priority(job)))
            return order.index(self) if self in order else 0

    @property
    def remaining_seconds(self) -> float | None:
        return (
            self.elapsed_seconds * (1 - self.progress_fraction) / self.progress_fraction
            if self.progress_fraction >= 0.02
            else None
        )

    def cancel(self) -> None:
        """Cancel the job, unless it has already ended."""
        with _scheduler_condition:
            _finish_job(self, JobState.CANCELLED)

    def wait(self, timeout_seconds: float) -> bool:
        """Wait up to `timeout_seconds` for the job to end, and return whether it has."""
        with _scheduler_condition:
            return _scheduler_condition.wait_for(lambda: not self.is_active, timeout_seconds)


def lower_priority() -> None:
    """Lower the priority of this thread and those that torch starts from it. Only Linux has it per thread."""
    if sys.platform == "linux":
        os.nice(10)


_executor = ThreadPoolExecutor(_MAX_STARTED_LONG_JOBS + 3, "job", lower_priority)
_scheduler_condition = threading.Condition()  # guards the queue and every job's state
_queue: list[Job] = []  # the active jobs, oldest first


def submit_job(
    owner: JobOwner,
    key: Hashable,
    function: JobFunction,
    estimated_seconds: float,
    nbytes: int = 0,
    is_trained: bool = False,
) -> Job:
    """Queue a job and return it. `nbytes` are reserved for its result."""
    job = Job(owner, key, function, estimated_seconds, nbytes=nbytes, is_trained=is_trained)
    with _scheduler_condition:
        _queue.append(job)
        _schedule_next()
    return job


def _get_priority(job: Job) -> tuple[bool, bool, float]:
    return job.owner.get_disconnected_seconds() is not None, not job.is_short, job.owner.last_scheduled_at


def _get_runnable_jobs() -> list[Job]:
    """Return the waiting jobs that may run now. Each owner may have only one started long job."""
    long_job_owners = [job.owner for job in _queue if job.has_started and not job.is_short]
    return [
        job
        for job in _queue
        if job.state is JobState.WAITING
        and (
            job.has_started
            or job.is_short
            or (len(long_job_owners) < _MAX_STARTED_LONG_JOBS and job.owner not in long_job_owners)
        )
    ]


def _schedule_next() -> None:
    if not any(job.state is JobState.RUNNING for job in _queue) and (waiting := _get_runnable_jobs()):
        job = min(waiting, key=_get_priority)
        job.state, job.slice_seconds, job.last_report_at = JobState.RUNNING, 0.0, time.monotonic()
        job.owner.mark_scheduled(job.last_report_at)
        if not job.has_started:
            job.has_started = True
            _executor.submit(_run_job, job, job.function)
    _scheduler_condition.notify_all()


def _finish_job(job: Job, state: JobState, result: Any = None) -> None:
    if job.is_active:
        job.result, job.nbytes, job.function, job.state = result, estimate_size(result), None, state
        _queue.remove(job)
        _schedule_next()


def _cancel_abandoned_jobs() -> None:
    disconnected_seconds = {job: job.owner.get_disconnected_seconds() for job in _queue}
    if None in disconnected_seconds.values():
        for job, seconds in disconnected_seconds.items():
            if seconds is not None and seconds > GRACE_PERIOD_SECONDS and job.has_started:
                _finish_job(job, JobState.ABANDONED)


def _report_progress(job: Job, fraction: float, partial_result: Any) -> None:
    with _scheduler_condition:
        _cancel_abandoned_jobs()
        if job.state is JobState.RUNNING:
            elapsed = time.monotonic() - job.last_report_at
            job.elapsed_seconds += elapsed
            job.slice_seconds += elapsed
            job.last_report_at += elapsed
            job.progress_fraction, job.result = fraction, partial_result
            is_preempted = any(
                _get_priority(other)[:2] < _get_priority(job)[:2] for other in _get_runnable_jobs()
            )
            if is_preempted or job.slice_seconds > TIME_SLICE_SECONDS:
                job.state = JobState.WAITING
                _schedule_next()
        while job.state is JobState.WAITING and threading.main_thread().is_alive():
            _scheduler_condition.wait(1)
        if job.state is not JobState.RUNNING or not threading.main_thread().is_alive():
            raise CancelledError


def _run_job(job: Job, function: Any) -> None:
    """Run the job. An error is stored without its traceback, which would keep the job's locals alive."""
    result, state = None, JobState.FAILED
    try:
        result, state = (
            function(
                progress=lambda fraction, partial_result: _report_progress(job, fraction, partial_result)
            ),
            JobState.DONE,
        )
    except CancelledError:
        state = JobState.CANCELLED
    except InputError as error:
        job.error = InputError(error.key, **error.params)
    except Exception as error:
        logging.getLogger(__name__).exception("A job failed")
        job.error = InputError("job_failed", cause=getattr(error, "strerror", None) or summarize_error(error))
    with _scheduler_condition:
        _finish_job(job, state, result)

import errno
import threading
import weakref

import pytest

from components.runtime import jobs
from components.runtime.jobs import JobOwner, JobState


def create_owner(is_tab_open=True):
    owner = JobOwner()
    owner.is_tab_open = is_tab_open
    owner.add_connections([lambda: owner.is_tab_open])
    return owner


@pytest.fixture
def start_endless_job():
    """Yield a function that starts a job which reports progress, and counts steps, until the test ends."""
    started = []

    def start_endless_job(owner):
        def work(progress):
            while True:
                steps.release()
                progress(0.5, None)
                threading.Event().wait(0.002)

        steps = threading.Semaphore(0)
        started.append(jobs.submit_job(owner, None, work, 600))
        started[-1].wait_for_step = lambda: steps.acquire(timeout=10)
        return started[-1]

    yield start_endless_job
    for job in started:
        job.cancel()


def test_a_short_job_does_not_wait_for_a_long_one(start_endless_job):
    long = start_endless_job(create_owner())
    assert long.wait_for_step()
    short = jobs.submit_job(create_owner(), None, lambda progress: "refit", 1)
    assert short.wait(10) and (short.state, short.result) == (JobState.DONE, "refit") and long.is_active


def test_users_are_scheduled_round_robin_regardless_of_job_count(start_endless_job, monkeypatch):
    greedy = create_owner()
    first, second, other = (
        start_endless_job(greedy),
        start_endless_job(greedy),
        start_endless_job(create_owner()),
    )
    assert first.wait_for_step() and (other.state, other.queue_position) == (JobState.WAITING, 1)
    monkeypatch.setattr(jobs, "TIME_SLICE_SECONDS", 0.01)
    assert other.wait_for_step() and first.is_active and not second.has_started


def test_a_job_runs_while_its_user_is_connected_and_then_yields(start_endless_job, monkeypatch):
    monkeypatch.setattr(jobs, "GRACE_PERIOD_SECONDS", 0)
    monkeypatch.setattr(jobs, "TIME_SLICE_SECONDS", 0.01)
    owner = create_owner()
    training, sweep = start_endless_job(owner), start_endless_job(create_owner())
    assert all(sweep.wait_for_step() and training.wait_for_step() for _ in range(20))
    owner.is_tab_open = False
    assert training.wait(10) and training.state is JobState.ABANDONED


def test_the_job_of_a_closed_tab_continues_while_the_queue_is_empty(start_endless_job, monkeypatch):
    monkeypatch.setattr(jobs, "GRACE_PERIOD_SECONDS", 0)
    job = start_endless_job(create_owner(is_tab_open=False))
    assert all(job.wait_for_step() for _ in range(20))


def test_stopping_a_finished_job_keeps_its_result():
    job = jobs.submit_job(create_owner(), None, lambda progress: 7, 1)
    job.wait(10)
    job.cancel()
    assert (job.state, job.result) == (JobState.DONE, 7)


def test_a_failure_reports_its_cause_and_retains_no_references(monkeypatch):
    # Pytest retains log records, and with them the traceback
    monkeypatch.setattr(jobs.logging.getLogger(jobs.__name__), "disabled", True)
    references = []

    def work(progress):
        features = threading.Event()
        references.append(weakref.ref(features))
        raise OSError(errno.ENOSPC, "No space left on device")

    job = jobs.submit_job(create_owner(), None, work, 1)
    assert job.wait(10) and job.state is JobState.FAILED and "No space left" in str(job.error)
    assert references[0]() is None

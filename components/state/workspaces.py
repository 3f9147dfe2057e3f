"""A session's uploads and job results, which a URL cannot hold."""

from collections.abc import Collection, Hashable, Iterable, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any, Protocol, runtime_checkable

from bertlab.errors import InputError
from bertlab.readers.column_inference import Columns
from bertlab.readers.files import Upload
from components.catalog import TRAINED_PREFIX
from components.runtime import jobs, model_cache
from components.runtime.jobs import Job, JobOwner, JobState
from components.runtime.limits import get_limits
from components.runtime.model_cache import ModelIdentity, ModelLoad
from components.state import uploads
from components.state.settings import Settings
from components.state.uploads import ParsedUpload, UploadGroup, UploadKind
from components.state.workspace_registry import WorkspaceRegistry

if TYPE_CHECKING:
    from bertlab.model import Model

_PARSED_BYTES_PER_SECOND = 2e6


@dataclass(eq=False)
class Workspace:
    owner: JobOwner = field(default_factory=JobOwner)
    upload_groups: dict[str, UploadGroup] = field(default_factory=dict)
    jobs_by_slot: dict[str, list[Job]] = field(default_factory=dict)  # the latest job is last
    evicted_counts: dict[str, int] = field(default_factory=dict)  # `count_items()` at eviction
    trusted_models: set[str] = field(default_factory=set)  # models that this tab has loaded
    announced_evictions: set[int] = field(default_factory=set)  # the jobs' serial numbers

    def trust_models(self, names: Iterable[str]) -> None:
        self.trusted_models.update(names)

    def get_upload_group(self, kind: UploadKind) -> UploadGroup:
        return self.upload_groups.setdefault(kind.slot, UploadGroup(kind))

    def get_file(self, kind: UploadKind, settings: Settings) -> ParsedUpload | None:
        """Return the upload that a view uses, or None for the bundled sample.

        A lesson step uses the upload that it refers to, whichever one is selected outside the lesson.
        """
        upload_group = self.upload_groups.get(kind.slot, UploadGroup(kind))
        if not (settings.is_lesson_step and kind.is_view_data):
            return upload_group.selected
        for reference in settings.step_files:
            slot, digest, name, *_ = *reference.split(":", 2), "", ""
            if slot == kind.slot:
                matches = [
                    data
                    for data in list(upload_group.uploads.values())
                    if digest and data.digest.startswith(digest)
                ]
                if not matches:
                    raise InputError("step_file_missing", name=name)
                return matches[0]
        return None

    def get_job(self, slot: str, key: Hashable) -> Job | None:
        return next((job for job in self.jobs_by_slot.get(slot, ()) if job.key == key), None)

    def get_result(self, slot: str, key: Hashable) -> Any:
        """Return the result of the job with `key`, or None until it is done."""
        job = self.get_job(slot, key)
        return job.result if job and job.state is JobState.DONE else None

    def add_result(self, slot: str, key: Hashable, result: Any) -> None:
        """Store a `result` that was computed outside the job queue. It does not count towards the quotas."""
        job = Job(self.owner, key, None, 0, JobState.DONE, result=result)
        self.jobs_by_slot.setdefault(slot, []).append(job)

    def discard_result(self, slot: str, key: Hashable) -> None:
        self.jobs_by_slot[slot] = [job for job in self.jobs_by_slot.get(slot, ()) if job.key != key]

    def get_finished_jobs(self, slot: str) -> list[Job]:
        return [job for job in self.jobs_by_slot.get(slot, ()) if job.state is JobState.DONE]

    def get_trained_models(self) -> dict[str, tuple[ModelIdentity, "Model"]]:
        """Return the identity and the model for each model that this session has trained, by name."""
        return {
            model.name: ((model.name, (job.serial,)), model)
            for job in self._get_jobs()
            for model in _get_job_models(job)
        }

    def get_model_result(self, name: str) -> Any:
        """Return the result of the training that made the model `name`, or None."""
        return next(
            (job.result for job in self._get_jobs() for model in _get_job_models(job) if model.name == name),
            None,
        )

    def request_model(self, name: str) -> tuple[ModelIdentity, ModelLoad]:
        """Return the identity and load of `name`: a model trained in this session, or a shared one."""
        if not name.startswith(TRAINED_PREFIX):
            return (identity := model_cache.resolve_identity(name)), model_cache.request_model(identity)
        load = ModelLoad()
        if trained := self.get_trained_models().get(name):
            load.future.set_result(trained[1])
            return trained[0], load
        load.future.set_exception(InputError("trained_model_unavailable", name=name))
        return (name, ()), load

    def get_files(self) -> list[ParsedUpload]:
        return [
            data
            for upload_group in list(self.upload_groups.values())
            for data in list(upload_group.uploads.values())
        ]

    def _get_jobs(self) -> list[Job]:
        return [job for slot in list(self.jobs_by_slot.values()) for job in slot]

    @property
    def nbytes(self) -> int:
        rejected = [
            upload_group.rejected
            for upload_group in list(self.upload_groups.values())
            if upload_group.rejected
        ]
        return sum(data.nbytes for data in self.get_files() + rejected) + sum(
            job.nbytes for job in self._get_jobs()
        )

    @property
    def is_empty(self) -> bool:
        return not (self.jobs_by_slot or self.upload_groups)

    def count_items(self) -> dict[str, int]:
        """Return the non-zero counts of files and results that evicting this workspace would delete."""
        result_count = sum(job.is_active or job.state is JobState.DONE for job in self._get_jobs())
        counts = {"files": len(self.get_files()), "results": result_count}
        return {kind: count for kind, count in counts.items() if count}

    def copy(self) -> "Workspace":
        """Return a copy for a reloaded tab. If the tab was duplicated, the original stays in use."""
        upload_groups = {
            slot: UploadGroup(
                upload_group.kind,
                dict(upload_group.uploads),
                upload_group.selected_digest,
                None,
                upload_group.pending,
            )
            for slot, upload_group in self.upload_groups.items()
        }
        jobs_by_slot = {slot: list(slot_jobs) for slot, slot_jobs in self.jobs_by_slot.items()}
        return Workspace(
            self.owner, upload_groups, jobs_by_slot, self.evicted_counts, set(self.trusted_models)
        )

    def copy_finished(self) -> "Workspace":
        """Return a copy with the files and the finished jobs, for use in another thread."""
        return replace(
            self.copy(), jobs_by_slot={slot: self.get_finished_jobs(slot) for slot in list(self.jobs_by_slot)}
        )

    def has_trained_result(self) -> bool:
        return any(job.is_trained and job.state is JobState.DONE for job in self._get_jobs())

    def announce_evictions(self, nbytes: int, pinned_models: Collection[str]) -> int:
        """Return how many trained results a new one of `nbytes` would evict, and allow `start_job` to do so.

        The caller must show that count to the user.
        """
        self.announced_evictions = {
            job.serial for job in self._select_trained_evictions(nbytes, pinned_models)
        }
        return len(self.announced_evictions)

    def clear_announced_evictions(self) -> None:
        self.announced_evictions = set()

    def _select_trained_evictions(self, nbytes: int, pinned_models: Collection[str]) -> list[Job]:
        """Return the oldest trained results to evict so that `nbytes` fit, or [] if eviction cannot suffice.

        Each slot's latest result is pinned, as are `pinned_models` and the base models of those results.
        """
        trained = [job for job in self._get_jobs() if job.is_trained]
        excess = max(
            nbytes - registry.get_available_bytes(self, nbytes),
            nbytes + sum(job.nbytes for job in trained) - get_limits().trained_result_bytes,
        )
        unpinned = [
            job for job in self._get_evictable() if job.is_trained and not _has_model(job, pinned_models)
        ]
        base_models = {_get_base_model(job) for job in trained if job not in unpinned}
        selected = []
        for job in unpinned:
            if excess > 0 and not _has_model(job, base_models):
                selected.append(job)
                excess -= job.nbytes
        return selected if excess <= 0 else []

    def _get_evictable(self) -> list[Job]:
        """Return the finished jobs, oldest first, without each slot's latest, which may be on screen."""
        superseded = [job for slot in list(self.jobs_by_slot) for job in self.get_finished_jobs(slot)[:-1]]
        return sorted(superseded, key=lambda job: job.serial)

    def get_recomputable_jobs(self) -> list[Job]:
        return [job for job in self._get_evictable() if not job.is_trained]

    def evict_jobs(self, evicted: Collection[Job]) -> None:
        for slot, slot_jobs in list(self.jobs_by_slot.items()):
            self.jobs_by_slot[slot] = [job for job in slot_jobs if job not in evicted]

    def evict_all(self) -> None:
        """Evict all uploads and results, cancel the jobs, and record the evicted counts."""
        self.record_evictions(self.count_items())
        for job in self._get_jobs():
            job.cancel()
        for upload_group in self.upload_groups.values():
            upload_group.clear_uploads()  # in place, since controls may refer to the group
        self.upload_groups, self.jobs_by_slot = {}, {}

    def record_evictions(self, counts: dict[str, int]) -> None:
        self.evicted_counts = counts

    def pop_evicted_counts(self) -> dict[str, int]:
        counts, self.evicted_counts = self.evicted_counts, {}
        return counts

    def start_job(
        self,
        slot: str,
        key: Hashable,
        function: jobs.JobFunction,
        estimated_seconds: float,
        nbytes: int = 0,
        is_trained: bool = False,
        pinned_models: Collection[str] = (),
    ) -> None:
        """Start a job, cancel the slot's active one, and evict results until `nbytes` more fit.

        Only a job that `is_trained` evicts trained results, and it does not start if `announce_evictions`
        has not returned them.
        """
        evicted = self._select_trained_evictions(nbytes, pinned_models) if is_trained else []
        if any(job.serial not in self.announced_evictions for job in evicted):
            return
        self.evict_jobs(evicted)
        for job in self.jobs_by_slot.get(slot, ()):
            job.cancel()
        self.jobs_by_slot[slot] = [job for job in self.get_finished_jobs(slot) if job.key != key]
        if not registry.evict_until_fits(self, nbytes) and nbytes:
            function, estimated_seconds, nbytes = partial(_raise_quota_error, nbytes), 0, 0
        self.jobs_by_slot[slot].append(
            jobs.submit_job(self.owner, key, function, estimated_seconds, nbytes, is_trained)
        )

    def start_upload(self, kind: UploadKind, file: Upload, columns: Columns | None = None) -> None:
        """Queue a job that parses `file`, since a large file takes seconds."""
        upload_group = self.get_upload_group(kind)
        if upload_group.pending:
            upload_group.pending[1].cancel()
        estimated_seconds = len(file.data) / _PARSED_BYTES_PER_SECOND
        job = jobs.submit_job(
            self.owner, None, lambda progress: uploads.parse_upload(kind, file, columns), estimated_seconds
        )
        upload_group.set_pending(file, job)

    def finish_upload(self, upload_group: UploadGroup, model: "Model | None" = None) -> ParsedUpload | None:
        """Store the parsed upload, evicting until it fits. Return it, or None if it is rejected."""
        file, job = upload_group.pop_pending()
        data = job.result or ParsedUpload(
            file, "", error=job.error or InputError("read_cancelled", name=file.name)
        )
        if model and upload_group.kind.check_model and not data.error:
            try:
                upload_group.kind.check_model(data.content, model)
            except InputError as error:
                data = ParsedUpload(file, "", error=copy(error))
        replaced = None if data.error else upload_group.uploads.get(data.digest)
        required_bytes = data.nbytes - (replaced.nbytes if replaced else 0)
        if not registry.evict_until_fits(self, required_bytes):
            quota_error = _build_upload_quota_error(data, self.nbytes + required_bytes)
            data = ParsedUpload(file, "", error=data.error or quota_error)
        upload_group.store_upload(data)
        return None if data.error else data


@runtime_checkable
class ModelResult(Protocol):
    """A job's result that holds trained models."""

    @property
    def models(self) -> Sequence["Model"]: ...

    @property
    def base(self) -> str:
        """The name of the model that training started from, or "" for random weights."""


def _get_job_models(job: Job) -> Sequence["Model"]:
    return job.result.models if job.state is JobState.DONE and isinstance(job.result, ModelResult) else ()


def _has_model(job: Job, names: Collection[str]) -> bool:
    return any(model.name in names for model in _get_job_models(job))


def _get_base_model(job: Job) -> str:
    return job.result.base if isinstance(job.result, ModelResult) else ""


def _raise_quota_error(nbytes: int, progress: object) -> None:
    raise InputError("result_quota_exceeded", required_megabytes=nbytes / 1e6)


def _build_upload_quota_error(data: ParsedUpload, workspace_bytes: int) -> InputError:
    """Return the error for `data`, which would increase its workspace to `workspace_bytes`."""
    key, quota = "server_quota_exceeded", get_limits().total_workspace_bytes
    if workspace_bytes > get_limits().workspace_bytes:
        key, quota = "session_quota_exceeded", get_limits().workspace_bytes
    return InputError(key, name=data.file.name, required_megabytes=data.nbytes / 1e6, limit=quota / 1e6)


registry: WorkspaceRegistry[Workspace] = WorkspaceRegistry()

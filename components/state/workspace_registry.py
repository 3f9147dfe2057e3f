"""All sessions' workspaces on this server, and their eviction under the memory quotas."""

import threading
from collections.abc import Collection
from typing import Generic, Protocol, TypeVar
from weakref import WeakValueDictionary

from components.runtime.jobs import Job, JobOwner
from components.runtime.limits import SMALL_UPLOAD_BYTES, get_limits

WORKSPACE_TTL_SECONDS = 3600  # after a disconnect, so that a suspended laptop can reconnect

W = TypeVar("W", bound="Evictable")


class Evictable(Protocol):
    """The part of `Workspace` that the registry uses. workspaces.py imports this module."""

    owner: JobOwner

    @property
    def nbytes(self) -> int: ...

    @property
    def is_empty(self) -> bool: ...

    def copy(self: W) -> W: ...

    def get_recomputable_jobs(self) -> list[Job]: ...

    def evict_jobs(self, evicted: Collection[Job]) -> None: ...

    def evict_all(self) -> None: ...


class WorkspaceRegistry(Generic[W]):
    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._retained: set[W] = set()  # the non-empty workspaces, until their TTL expires
        self._by_session_id: WeakValueDictionary[str, W] = WeakValueDictionary()

    def register_workspace(self, session_id: str, workspace: W) -> None:
        """Register `workspace` under `session_id`, and evict workspaces whose TTL has expired."""
        with self._lock:
            self._by_session_id[session_id] = workspace
            if not workspace.is_empty:
                self._retained.add(workspace)
            for other in list(self._retained):
                if (other.owner.get_disconnected_seconds() or 0) > WORKSPACE_TTL_SECONDS:
                    self._evict_workspace(other)

    def reclaim_workspace(self, session_id: str) -> W | None:
        """Return a copy of a previous session's workspace, for restoring that session, or None if it is gone.

        `session_id` maps to the copy, in case the tab is reloaded again immediately.
        """
        with self._lock:
            if (previous := self._by_session_id.get(session_id)) is None:
                return None
            self._retained.discard(previous)
            self.register_workspace(session_id, workspace := previous.copy())
            return workspace

    def get_available_bytes(self, workspace: W, required_bytes: int) -> float:
        """Return the most bytes that `evict_until_fits` could make available to `workspace`."""
        with self._lock:
            connected = [other for other in self._retained - {workspace} if _is_connected(other)]
        global_bytes = _get_global_quota(required_bytes) - sum(map(_get_pinned_bytes, connected))
        return min(get_limits().workspace_bytes, global_bytes) - _get_pinned_bytes(workspace)

    def evict_until_fits(self, workspace: W, required_bytes: int) -> bool:
        """Evict until `required_bytes` more fit in `workspace`, or else evict nothing and return False.

        Recomputable results are evicted first, oldest first; then disconnected sessions' workspaces, with
        their uploads, largest first.
        """
        with self._lock:
            if required_bytes > self.get_available_bytes(workspace, required_bytes):
                return False
            for job in workspace.get_recomputable_jobs():
                if workspace.nbytes + required_bytes > get_limits().workspace_bytes:
                    workspace.evict_jobs([job])
            workspaces = self._retained | {workspace}
            total_bytes = sum(other.nbytes for other in workspaces)
            excess = total_bytes + required_bytes - _get_global_quota(required_bytes)
            results = [(job, other) for other in workspaces for job in other.get_recomputable_jobs()]
            for job, other in sorted(results, key=lambda pair: pair[0].serial):
                if excess > 0:
                    other.evict_jobs([job])
                    excess -= job.nbytes
            disconnected = [other for other in workspaces - {workspace} if not _is_connected(other)]
            for other in sorted(disconnected, key=lambda other: -other.nbytes):
                if excess > 0:
                    excess -= other.nbytes
                    self._evict_workspace(other)
            return True

    def _evict_workspace(self, workspace: W) -> None:
        self._retained.remove(workspace)
        workspace.evict_all()


def _is_connected(workspace: Evictable) -> bool:
    return workspace.owner.get_disconnected_seconds() is None


def _get_pinned_bytes(workspace: Evictable) -> int:
    """Return the bytes of `workspace` that remain after its recomputable results are evicted."""
    return workspace.nbytes - sum(job.nbytes for job in workspace.get_recomputable_jobs())


def _get_global_quota(required_bytes: int) -> float:
    reserve_bytes = get_limits().reserve_bytes if required_bytes < SMALL_UPLOAD_BYTES else 0
    return get_limits().total_workspace_bytes + reserve_bytes

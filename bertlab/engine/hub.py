"""Resolve a Hub id, URL or path to a directory with a complete checkpoint. Does not import torch."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import httpx2
from huggingface_hub import (
    HfApi,
    constants,
    get_hf_file_metadata,
    get_session,
    hf_hub_download,
    hf_hub_url,
    try_to_load_from_cache,
)
from huggingface_hub.errors import (
    GatedRepoError,
    HfHubHTTPError,
    HFValidationError,
    LocalEntryNotFoundError,
    OfflineModeIsEnabled,
)
from huggingface_hub.utils import tqdm, validate_repo_id

from bertlab.engine import checkpoint_files
from bertlab.errors import InputError, summarize_error

Progress = Callable[[str, int, int], None]  # file name, downloaded bytes, total bytes (0 if unknown)

_TIMEOUT_SECONDS = 8  # for the Hub's first response
_TOKENIZER_CONFIG = "tokenizer_config.json"
_MODEL_URL = re.compile(
    rf"(?:(?:https?://)?(?:www\.)?(?:huggingface|hf)\.co|{re.escape(constants.ENDPOINT)})"
    r"/(?P<id>[\w.-]+(?:/[\w.-]+)??)"
    r"(?:/(?:tree|blob|resolve|commit)/(?P<revision>[^/?#]+)(?:/[^/?#]+\.\w+)?)?/?(?:[?#].*)?"
)


def normalize_name(name: str, revision: str | None = None) -> str:
    """Return a directory path unchanged, and a Hub id or model URL as "id" or "id@revision"."""
    if find_local_directory(name):
        if revision:
            raise InputError("directory_has_no_revision", name=name)
        return name
    if match := _MODEL_URL.fullmatch(name):
        name, name_revision = match["id"], unquote(match["revision"] or "")
    else:
        name, _, name_revision = name.partition("@")
    revision = revision or name_revision
    return name if revision in ("", "main") else f"{name}@{revision}"


def find_local_directory(name: str) -> Path | None:
    """Return `name` as a path if it is an existing directory, and otherwise None."""
    try:
        path = Path(name).expanduser()
        return path if name and path.is_dir() else None
    except (OSError, RuntimeError):  # too long for a path, or ~nobody
        return None


def strip_directories(name: str) -> str:
    """Return a Hub id as it is, and only the last component of a path, for files that leave this machine."""
    try:
        _parse_name(name)
    except InputError:
        return Path(name).name
    return Path(name).name if find_local_directory(name) else name


def find_cached_directory(name: str) -> Path | None:
    """Return the cached snapshot of a Hub model if it is loadable, or None. Makes no request."""
    try:
        if directory := _find_snapshot(name):
            checkpoint_files.check_checkpoint(name, directory)
        return directory
    except InputError:
        return None


def resolve_checkpoint(name: str, progress: Progress | None = None) -> Path:
    """Return the directory of a supported checkpoint, first downloading any files that are not cached."""
    directory = find_local_directory(name) or _download_if_incomplete(name, progress)
    checkpoint_files.check_checkpoint(name, directory)
    return directory


def _parse_name(name: str) -> tuple[str, str | None]:
    id, _, revision = name.partition("@")
    try:
        validate_repo_id(id)
    except HFValidationError as error:
        raise InputError("no_such_directory", name=name) from error
    if ".." in revision or not re.fullmatch(r"(\w[\w./+-]{0,200})?", revision):
        raise InputError("no_such_revision", name=id, revision=revision)
    return id, revision or None


def _find_snapshot(name: str) -> Path | None:
    id, revision = _parse_name(name)
    paths = (
        try_to_load_from_cache(id, config, revision=revision) for config in checkpoint_files.CONFIG_FILES
    )
    return next((Path(path).parent for path in paths if isinstance(path, str)), None)


def _get_no_exist_path(snapshot: Path, file: str) -> Path:
    """Return the marker path by which the Hub cache records that a revision lacks `file`."""
    return snapshot.parents[1] / ".no_exist" / snapshot.name / file


def _download_if_incomplete(name: str, progress: Progress | None) -> Path:
    if snapshot := _find_snapshot(name):
        checkpoint_files.read_config(name, snapshot)  # reject an unsupported model without a request
    cached = find_cached_directory(name)
    if cached and (
        (cached / _TOKENIZER_CONFIG).exists() or _get_no_exist_path(cached, _TOKENIZER_CONFIG).exists()
    ):
        return cached
    try:
        return download_checkpoint(name, progress)
    except InputError:
        if cached is None:
            raise
        return cached  # only tokenizer_config.json is missing, which is optional


def download_checkpoint(name: str, progress: Progress | None = None) -> Path:
    """Download the revision's current files. The previous snapshot stays in use until all are cached."""
    id, revision = _parse_name(name)
    with _convert_download_errors(id, revision):
        commit, files = _list_files(id, revision)

        def download_file(file: str) -> Path:
            tqdm_class = _build_tqdm_class(file, progress) if progress else None
            return Path(hf_hub_download(id, file, revision=commit, tqdm_class=tqdm_class))

        checkpoint_files.check_no_adapter(name, files)
        if not (config := checkpoint_files.find_first(checkpoint_files.CONFIG_FILES, files)):
            raise InputError("no_config", name=name)
        directory = Path(hf_hub_download(id, config, revision=commit)).parent
        checkpoint_files.read_config(name, directory)  # before any weights are fetched
        entry = checkpoint_files.find_weights_entry(name, files)
        if not files & checkpoint_files.VOCABULARY_FILES:
            raise InputError("no_tokenizer", name=name)
        for file in sorted(
            files & (checkpoint_files.VOCABULARY_FILES | checkpoint_files.EXTRA_TOKENIZER_FILES)
        ):
            download_file(file)
        for shard in checkpoint_files.list_shards(name, download_file(entry)):
            download_file(shard)
        if _TOKENIZER_CONFIG not in files:
            _get_no_exist_path(directory, _TOKENIZER_CONFIG).parent.mkdir(parents=True, exist_ok=True)
            _get_no_exist_path(directory, _TOKENIZER_CONFIG).touch()
        hf_hub_download(id, config, revision=revision)  # points the cache's ref at the new snapshot
        return directory


def _list_files(id: str, revision: str | None) -> tuple[str | None, set[str]]:
    """Return the commit hash of `revision`, and its file names."""
    try:
        info = HfApi().model_info(id, revision=revision, timeout=_TIMEOUT_SECONDS)
        return info.sha, {file.rfilename for file in info.siblings or []}
    except (HfHubHTTPError, json.JSONDecodeError):
        # The API has its own rate limit, and some mirrors serve only files. Ask for each file by name.
        commit, files = None, set[str]()
        non_config_files = {
            "adapter_config.json",
            *checkpoint_files.WEIGHT_FILES,
            *checkpoint_files.VOCABULARY_FILES,
            *checkpoint_files.EXTRA_TOKENIZER_FILES,
        }
        for file in (*checkpoint_files.CONFIG_FILES, *sorted(non_config_files)):
            if file in non_config_files and not files:
                raise
            try:
                url = hf_hub_url(id, file, revision=commit or revision)
                commit = get_hf_file_metadata(url, timeout=_TIMEOUT_SECONDS).commit_hash
                files.add(file)
            except HfHubHTTPError as error:
                if error.response.status_code != 404:
                    raise
        return commit, files


@contextmanager
def _convert_download_errors(name: str, revision: str | None) -> Iterator[None]:
    """Convert each kind of download failure to an `InputError` that states the cause and the remedy."""
    try:
        get_session()
    except (ImportError, ValueError, httpx2.InvalidURL) as error:
        raise InputError("bad_proxy", cause=summarize_error(error)) from error
    try:
        yield
    except GatedRepoError as error:
        raise InputError("gated_model", name=name) from error
    except HfHubHTTPError as error:
        status = error.response.status_code
        if status == 404 and revision:
            raise InputError("no_such_revision", name=name, revision=revision) from error
        if status in (401, 403, 404):
            raise InputError("not_on_hub", name=name) from error
        raise InputError("hub_unreachable", name=name, cause=f"HTTP {status}") from error
    except (httpx2.HTTPError, OfflineModeIsEnabled, LocalEntryNotFoundError, json.JSONDecodeError) as error:
        raise InputError("hub_unreachable", name=name, cause=type(error).__name__) from error
    except (OSError, RuntimeError) as error:
        if isinstance(error, OSError) and error.errno:
            raise InputError("cache_write_failed", name=name, cause=error.strerror) from error
        # Xet, the Hub's transfer backend, is compiled code that raises built-in exceptions.
        key = "hub_unreachable" if constants.HF_HUB_DISABLE_XET else "xet_failed"
        raise InputError(key, name=name, cause=summarize_error(error)) from error


def _build_tqdm_class(file: str, progress: Progress) -> type[tqdm]:
    class ProgressReporter(tqdm):
        """Xet reports received and written bytes in two bars, unless the class has `update_transfer`."""

        def __init__(self, *args: Any, **options: Any) -> None:
            super().__init__(*args, **options | {"disable": True})
            self.received = 0.0

        def update(self, n: float | None = 1) -> None:
            self.n += n or 0
            total = int(self.total or 0)
            progress(file, int(max(self.n, min(self.received, total - 1))), total)

        def update_transfer(self, n: float) -> None:
            self.received += n
            self.update(0)

        def set_transfer_postfix_str(self, *args: Any, **options: Any) -> None:
            pass

    return ProgressReporter

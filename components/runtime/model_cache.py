"""The in-memory model cache that all sessions share, and the loads in progress."""

import threading
import warnings
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import bertlab
from bertlab.byte_cache import ByteCache
from bertlab.engine import checkpoint_files, hub
from bertlab.errors import LocalizableMessage
from components.runtime import preload
from components.runtime.limits import get_limits
from components.runtime.server_config import get_allowed_models, get_device, get_source, is_model_allowed

if TYPE_CHECKING:
    from bertlab.model import Model

# The pages report both of these themselves.
warnings.simplefilter("ignore", bertlab.InputWarning)
warnings.simplefilter("ignore", bertlab.TruncationWarning)

# A model's name and its local files' modification times, so that a model saved again is reloaded.
ModelIdentity = tuple[str, tuple[int, ...]]

M = TypeVar("M", bound=LocalizableMessage)

_UNTRAINED_MARKER = -1  # appended to the modification times for random weights

_lock = threading.Lock()
_pending_loads: dict[ModelIdentity, "ModelLoad"] = {}


@dataclass
class ModelLoad:
    future: Future["Model"] = field(default_factory=Future)
    progress: tuple[str, int, int] | None = None  # filename, downloaded bytes, total bytes


@cache
def _get_cache() -> ByteCache[ModelIdentity, "Model"]:
    """Return the cache. It retains two models regardless of size, so that they can be compared."""
    return ByteCache(get_limits().model_cache_bytes, lambda model: model.nbytes, min_count=2)


def get_modification_times(directory: Path) -> tuple[int, ...]:
    """Return the checkpoint files' modification times, or () if the directory or a file was deleted."""
    suffixes = (".json", ".safetensors", ".bin", ".txt", ".model")
    try:
        return tuple(
            sorted(
                path.stat().st_mtime_ns
                for path in directory.iterdir()
                if path.suffix in suffixes and path.is_file()
            )
        )
    except OSError:
        return ()


def resolve_identity(name: str) -> ModelIdentity:
    """Return the identity of the model `name`.

    A loaded model keeps its identity while its directory is deleted or incomplete, as a Trainer can leave it.
    """
    directory = hub.find_local_directory(get_source(name))
    identity = name, get_modification_times(directory) if directory else ()
    in_memory = [key for key in _get_cache().get_keys() if key[0] == name and _UNTRAINED_MARKER not in key[1]]
    if in_memory and identity not in in_memory and not (directory and _is_complete(directory)):
        return in_memory[-1]
    return identity


def _is_complete(directory: Path) -> bool:
    try:
        checkpoint_files.check_checkpoint(directory.name, directory)
    except bertlab.InputError:
        return False
    return True


@lru_cache(maxsize=64)
def is_cached(name: str) -> bool:
    return hub.find_cached_directory(name) is not None


def get_untrained_identity(identity: ModelIdentity) -> ModelIdentity:
    """Return the identity of the same model with random weights."""
    return identity[0], (*identity[1], _UNTRAINED_MARKER)


def is_loaded(name: str) -> bool:
    return any(loaded_name == name for loaded_name, _ in _get_cache().get_keys())


def get_loaded_model(identity: ModelIdentity | None) -> "Model | None":
    return _get_cache().get(identity) if identity else None


def request_model(identity: ModelIdentity, factory: Callable[[], "Model"] | None = None) -> ModelLoad:
    """Return the model's load: finished, in progress or newly started. It continues if the user disconnects.

    If `factory` is given, it creates the model, which is then not loaded by name.
    """
    if not factory and not is_model_allowed(identity[0]):
        raise bertlab.InputError("model_not_allowed", name=identity[0])
    with _lock:
        load = _pending_loads.get(identity) or ModelLoad()
        if model := _get_cache().get(identity):
            load = ModelLoad()
            load.future.set_result(model)
        elif identity not in _pending_loads:
            _pending_loads[identity] = load
            factory = factory or partial(_load_model, identity[0], load)
            threading.Thread(target=_run_load, args=(identity, load, factory), daemon=True).start()
        return load


def _load_model(name: str, load: ModelLoad) -> "Model":
    def report_progress(filename: str, downloaded_bytes: int, total_bytes: int) -> None:
        load.progress = filename, downloaded_bytes, total_bytes

    source = get_source(name)
    try:
        # Before torch is imported, so that an invalid name fails fast
        hub.resolve_checkpoint(source, report_progress)
        load.progress = None
        is_cached.cache_clear()
        preload.ensure_imported()
        _set_feature_cache_limits()
        model = bertlab.load(source, device=get_device())
    except bertlab.InputError as error:
        raise _replace_in_params(error, source, name) from error
    model.name = model.config.name_or_path = name
    model.load_warnings = [_replace_in_params(warning, source, name) for warning in model.load_warnings]
    return model


def _replace_in_params(message: M, old: str, new: str) -> M:
    params = {
        key: value.replace(old, new) if isinstance(value, str) else value
        for key, value in message.params.items()
    }
    return type(message)(message.key, **params)


def _run_load(identity: ModelIdentity, load: ModelLoad, factory: Callable[[], "Model"]) -> None:
    try:
        model = factory()
    except Exception as error:
        with _lock:
            del _pending_loads[identity]
        load.future.set_exception(error)
    else:
        # The models that the host allows are pinned, or users would evict each other's.
        is_pinned = identity[0] in (get_allowed_models() or ()) and _UNTRAINED_MARKER not in identity[1]
        with _lock:
            _get_cache().put(identity, model, is_pinned)
            del _pending_loads[identity]
        load.future.set_result(model)


def _set_feature_cache_limits() -> None:
    """Apply the disk quotas to the training feature cache, which any loaded model may use."""
    from bertlab.training.feature_cache import cache as features

    features.max_bytes, features.max_entry_bytes = (
        get_limits().total_feature_bytes,
        get_limits().feature_bytes,
    )

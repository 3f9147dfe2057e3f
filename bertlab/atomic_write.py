"""Replace a file or a checkpoint so that a failed or killed write never leaves a mixture of old and new."""

import os
import shutil
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path
from uuid import uuid4

from bertlab.errors import InputError, summarize_error

_TEMP_PREFIX = ".bertlab-draft-"
_CONFIG_NAME = "config.json"


def write_file(path: str | os.PathLike[str], data: bytes) -> None:
    """Write `data` to a temporary file beside `path`, and then rename it to `path`."""
    target = Path(os.path.expanduser(path)).resolve()
    temp_path = target.with_name(_TEMP_PREFIX + uuid4().hex)
    try:
        temp_path.write_bytes(data)
        _flush_to_disk(temp_path)
        if target.exists():
            shutil.copymode(target, temp_path)
        temp_path.replace(target)
    except OSError as error:
        raise InputError("cannot_save", name=os.fspath(path), cause=error.strerror) from error
    finally:
        with suppress(OSError):
            temp_path.unlink()


def write_checkpoint(
    directory: str | os.PathLike[str],
    write_files: Callable[[Path], object],
    overwrite: bool,
    obsolete_names: Collection[str],
) -> None:
    """Call `write_files` on a temporary directory, and then move its files into `directory`.

    config.json is moved out first and in last, so a checkpoint that a killed process left half replaced does
    not load. Files in `obsolete_names` are removed, and all others in `directory` stay.
    """
    target = Path(os.path.expanduser(directory))
    temp_directory = target / (_TEMP_PREFIX + uuid4().hex)
    try:
        target.mkdir(parents=True, exist_ok=True)
        stale_directories = list(target.glob(f"{_TEMP_PREFIX}*"))
        was_interrupted = not (target / _CONFIG_NAME).exists() and any(
            (path / "old").exists() for path in stale_directories
        )
        if set(target.iterdir()) - set(stale_directories) and not (overwrite or was_interrupted):
            raise InputError("directory_not_empty", name=os.fspath(directory))
        (temp_directory / "new").mkdir(parents=True)
        try:
            write_files(temp_directory / "new")
            for file in (temp_directory / "new").iterdir():
                _flush_to_disk(file)
        except BaseException:
            shutil.rmtree(temp_directory, ignore_errors=True)
            raise
        _swap_files(temp_directory, target, obsolete_names)
    except OSError as error:
        raise InputError("cannot_save", name=os.fspath(directory), cause=summarize_error(error)) from error
    for path in (temp_directory, *stale_directories):
        shutil.rmtree(path, ignore_errors=True)


def _swap_files(temp_directory: Path, target: Path, obsolete_names: Collection[str]) -> None:
    new_names = sorted(
        (file.name for file in (temp_directory / "new").iterdir()), key=lambda name: name == _CONFIG_NAME
    )
    old_names = sorted({*new_names, *obsolete_names}, key=lambda name: name != _CONFIG_NAME)
    moves = [(target / name, temp_directory / "old" / name) for name in old_names if (target / name).exists()]
    moves += [(temp_directory / "new" / name, target / name) for name in new_names]
    (temp_directory / "old").mkdir()
    completed = []
    try:
        for source, destination in moves:
            source.replace(destination)
            completed.append((source, destination))
    except BaseException:  # such as Ctrl+C, or a file that is locked on Windows
        for source, destination in reversed(completed):
            destination.replace(source)
        shutil.rmtree(temp_directory, ignore_errors=True)
        raise


def _flush_to_disk(path: Path) -> None:
    with path.open("rb+") as file:
        os.fsync(file.fileno())

"""Find and validate the files in a checkpoint directory. Does not import torch."""

import json
import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

from bertlab.engine.families import FAMILIES
from bertlab.errors import InputError

CONFIG_FILES = ("config.json", "bert_config.json")  # the second is Google's own name for it
VOCABULARY_FILES = {"tokenizer.json", "vocab.txt", "vocab.json", "spiece.model", "sentencepiece.bpe.model"}
EXTRA_TOKENIZER_FILES = {
    "tokenizer_config.json",
    "special_tokens_map.json",
    "added_tokens.json",
    "merges.txt",
}
WEIGHT_FILES = (
    "model.safetensors",
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
)
_UNSUPPORTED_WEIGHTS = re.compile(r"\.(ckpt\.index|h5|msgpack|onnx)$")
_TRAINER_STEP = re.compile(r"checkpoint-(\d+)")


def list_files(directory: Path) -> set[str]:
    return {path.name for path in directory.iterdir() if path.is_file()}


def find_first(candidates: Collection[str], files: Collection[str]) -> str | None:
    return next((file for file in candidates if file in files), None)


def read_json(path: Path) -> dict[str, Any]:
    """Return the JSON object in `path`, or {} if the file is missing or invalid."""
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}


def read_config(name: str, directory: Path) -> dict[str, Any]:
    """Read and validate the config. Add "model_type", which the earliest BERT checkpoints lack."""
    config = read_json(directory / (find_first(CONFIG_FILES, list_files(directory)) or CONFIG_FILES[0]))
    if not config:
        raise InputError("no_config", name=name)
    return validate_config(name, config)


def validate_config(name: str, config: dict[str, Any]) -> dict[str, Any]:
    """Return `config` with "model_type" set. Raise `InputError` for an unsupported family or setting."""
    family = str(config.setdefault("model_type", "bert" if "type_vocab_size" in config else "non-BERT"))
    if family not in FAMILIES:
        raise InputError("unsupported_family", name=name, family=family)
    for setting, value in FAMILIES[family].required_config.items():
        if config.get(setting, value) != value:
            raise InputError("unsupported_setting", name=name, setting=f"{setting}={config[setting]}")
    if config.get("quantization_config"):
        raise InputError("unsupported_setting", name=name, setting="quantization_config")
    return config


def find_weights_entry(name: str, files: Collection[str]) -> str:
    """Return the name of the weights file, or of the shard index."""
    if entry := find_first(WEIGHT_FILES, files):
        return entry
    if unsupported := next(filter(_UNSUPPORTED_WEIGHTS.search, sorted(files)), None):
        raise InputError("non_pytorch_weights", name=name, file=unsupported)
    raise InputError("no_weights", name=name)


def list_shards(name: str, entry: Path) -> list[str]:
    if not entry.name.endswith(".index.json"):
        return [entry.name]
    weight_map = read_json(entry).get("weight_map")
    if not weight_map or not isinstance(weight_map, dict):
        raise InputError("unreadable_weights", name=name, cause=entry.name)
    return sorted({Path(str(file)).name for file in weight_map.values()})


def find_weight_files(name: str, directory: Path) -> list[Path]:
    files = list_files(directory)
    required = list_shards(name, directory / find_weights_entry(name, files))
    if missing := [file for file in required if file not in files]:
        raise InputError("missing_file", name=name, file=missing[0])
    return [directory / file for file in required]


def find_tokenizer_directory(name: str, directory: Path) -> Path:
    """Return the directory with the tokenizer files, which for a Trainer's checkpoint-N may be the parent."""
    candidates = [directory]
    if _TRAINER_STEP.fullmatch(directory.resolve().name):
        candidates.append(directory.resolve().parent)
    for candidate in candidates:
        files = list_files(candidate)
        if files & VOCABULARY_FILES == {"vocab.json"} and "merges.txt" not in files:
            raise InputError("missing_file", name=name, file="merges.txt")
        if files & VOCABULARY_FILES:
            return candidate
    raise InputError("no_tokenizer", name=name)  # transformers would silently build an empty vocabulary


def check_no_adapter(name: str, files: Collection[str]) -> None:
    if "adapter_config.json" in files:
        raise InputError(
            "adapter_with_base" if find_first(WEIGHT_FILES, files) else "adapter_only", name=name
        )


def check_checkpoint(name: str, directory: Path) -> None:
    """Raise `InputError` unless `directory` holds one complete checkpoint of a supported family."""
    try:
        files = list_files(directory)
        check_no_adapter(name, files)
        steps = [int(step[1]) for path in directory.iterdir() if (step := _TRAINER_STEP.fullmatch(path.name))]
        if steps and not find_first(WEIGHT_FILES, files):
            raise InputError("trainer_output", name=name, last=str(directory / f"checkpoint-{max(steps)}"))
        read_config(name, directory)
        find_weight_files(name, directory)
        find_tokenizer_directory(name, directory)
    except OSError as error:
        raise InputError("cannot_open", name=name, cause=error.strerror) from error

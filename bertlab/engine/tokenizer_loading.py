"""Load a checkpoint's tokenizer with the settings that the model was trained with."""

from pathlib import Path
from typing import Any

import transformers

from bertlab.engine import checkpoint_files
from bertlab.engine.tokenizer import Tokenizer
from bertlab.errors import InputError, InputWarning, summarize_error

_BERT_SPECIAL_TOKENS = {f"{role}_token": f"[{role.upper()}]" for role in ("unk", "sep", "pad", "cls", "mask")}
_NON_WORDPIECE_PREFIXES = ("Albert", "Roberta", "XLMRoberta")
# Published vocabulary sizes of BERT (uncased, cased, Chinese, two multilingual) and related models.
_PUBLISHED_SIZES = {30_522, 28_996, 21_128, 119_547, 105_879, 30_000, 50_265, 250_002}
_MAX_PADDING_ROWS = 128  # an embedding table is often padded to a round size


def read_tokenizer(name: str, directory: Path, config: Any, is_fine_tuned: bool) -> Tokenizer:
    directory = checkpoint_files.find_tokenizer_directory(name, directory)
    saved_config = checkpoint_files.read_json(directory / "tokenizer_config.json")
    class_name = str(saved_config.get("tokenizer_class") or getattr(config, "tokenizer_class", None) or "")
    try:
        hf_tokenizer = _load_hf_tokenizer(directory, config, saved_config, class_name)
    except Exception as error:  # each library raises its own types for a corrupt file
        raise InputError("unreadable_tokenizer", name=name, cause=summarize_error(error)) from error

    # transformers 4 emitted segment ids where 5 does not, and inputs must match those of fine-tuning.
    major_version = str(config.transformers_version or "0").partition(".")[0]
    use_input_names = "model_input_names" in saved_config or (
        is_fine_tuned and major_version.isdecimal() and int(major_version) >= 5
    )
    return wrap_tokenizer(name, hf_tokenizer, config, use_input_names)


def wrap_tokenizer(name: str, hf_tokenizer: Any, config: Any, use_input_names: bool) -> Tokenizer:
    """Return a `Tokenizer`. With `use_input_names`, it emits segment ids only if `hf_tokenizer` would."""
    if not hasattr(hf_tokenizer, "backend_tokenizer"):
        raise InputError("slow_tokenizer", name=name, kind=type(hf_tokenizer).__name__)
    omits_segments = use_input_names and "token_type_ids" not in hf_tokenizer.model_input_names
    uses_segments = getattr(config, "type_vocab_size", 0) > 1 and not omits_segments
    return Tokenizer(hf_tokenizer, config.vocab_size, uses_segments)


def _load_hf_tokenizer(directory: Path, config: Any, saved_config: dict[str, Any], class_name: str) -> Any:
    options: dict[str, Any] = {"local_files_only": True}
    vocabularies = checkpoint_files.list_files(directory) & checkpoint_files.VOCABULARY_FILES
    if "tokenizer.json" in vocabularies and "do_lower_case" not in saved_config:
        options |= {
            key: value for key, value in _read_normalization(directory).items() if key not in saved_config
        }
    if "vocab.txt" in vocabularies and vocabularies <= {"vocab.txt", "tokenizer.json"}:
        tokens = (directory / "vocab.txt").read_text("utf-8").split("\n")
        if "do_lower_case" not in saved_config | options and _has_capitals(tokens):
            options["do_lower_case"] = False
        # Chinese ALBERTs and RoBERTas ship BERT's vocabulary, which their family's tokenizer cannot read.
        if (
            "[UNK]" in tokens
            and config.model_type != "bert"
            and (not class_name or class_name.startswith(_NON_WORDPIECE_PREFIXES))
        ):
            options |= _BERT_SPECIAL_TOKENS | {"bos_token": None, "eos_token": None}
            return transformers.BertTokenizer.from_pretrained(directory, **options)
    return transformers.AutoTokenizer.from_pretrained(
        directory, config=config, trust_remote_code=False, **options
    )


def _read_normalization(directory: Path) -> dict[str, Any]:
    """Return tokenizer options for what tokenizer.json does. transformers would apply its own defaults."""
    normalizer = checkpoint_files.read_json(directory / "tokenizer.json").get("normalizer") or {}
    steps = normalizer.get("normalizers", [normalizer])
    for step in steps:
        if step.get("type") == "BertNormalizer":
            return {
                "do_lower_case": step.get("lowercase", True),
                "strip_accents": step.get("strip_accents"),
                "tokenize_chinese_chars": step.get("handle_chinese_chars", True),
            }
    step_types = {step.get("type") for step in steps}
    return {"do_lower_case": "Lowercase" in step_types, "strip_accents": "StripAccents" in step_types}


def _has_capitals(tokens: list[str]) -> bool:
    return sum(token.isalpha() and token != token.lower() for token in tokens) > len(tokens) / 100


def check_vocab_size(name: str, tokenizer: Tokenizer) -> list[InputWarning]:
    """Compare the vocabulary with the embedding table: raise on a clear mismatch, warn of a possible one."""
    token_count, row_count = tokenizer.backend.get_vocab_size(with_added_tokens=False), tokenizer.vocab_size
    if (
        token_count > row_count
        or token_count < row_count / 10
        or (token_count != row_count and {token_count, row_count} <= _PUBLISHED_SIZES)
    ):
        raise InputError("tokenizer_too_large", name=name, tokens=token_count, rows=row_count)
    if tokenizer.backend.get_vocab_size() + _MAX_PADDING_ROWS < row_count:
        return [InputWarning("tokenizer_smaller", name=name, tokens=token_count, rows=row_count)]
    return []

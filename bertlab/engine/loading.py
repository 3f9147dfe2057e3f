"""Load a checkpoint: one shared backbone, the tokenizer, and the output heads whose weights are present."""

import copy
import os
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
import transformers
from torch import Tensor, nn
from transformers.utils import logging

from bertlab.engine import checkpoint_files, hub, tokenizer_loading
from bertlab.engine.devices import convert_out_of_memory, select_device
from bertlab.engine.encoder import ATTENTION_IMPLEMENTATION, Encoder
from bertlab.engine.task_heads import FINE_TUNED_KINDS, OutputHead, get_candidate_classes, infer_task_kinds
from bertlab.engine.tokenizer import Tokenizer
from bertlab.errors import InputError, InputWarning, check_type, summarize_error
from bertlab.model import Model
from bertlab.parameters import count_parameters

_load_lock = threading.Lock()  # from_pretrained changes process-wide settings while it works

# These options only affect a forward call's return value, and would break fine-tuning or saving.
_OUTPUT_OPTIONS = ("output_attentions", "output_hidden_states", "return_dict", "torchscript")
_OUTPUT_WEIGHTS = ("classifier.weight", "classifier.out_proj.weight", "qa_outputs.weight")


@torch.inference_mode(False)  # tensors created in inference mode do not support autograd
def load(
    name: str | os.PathLike[str] | nn.Module = "google-bert/bert-base-uncased",
    tokenizer: Any = None,
    *,
    revision: str | None = None,
    device: str | None = None,
    progress: hub.Progress | None = None,
) -> Model:
    """Load a Hub id, its URL or a directory, in float32. A cached model needs no network.

    An in-memory transformers model, passed with its `tokenizer`, is copied and not modified. `device`
    defaults to CUDA if available. `progress(file, done, total)` reports the downloaded bytes.
    """
    check_type(name, (str, os.PathLike, nn.Module), "a Hub id, a folder's path or a transformers model")
    selected_device, device_warning = select_device(device)
    if isinstance(name, nn.Module):
        model = _copy_model(name, tokenizer, selected_device)
    elif tokenizer is not None:
        raise InputError("tokenizer_not_needed")
    else:
        model = _load_checkpoint(hub.normalize_name(os.fspath(name), revision), selected_device, progress)
    if device_warning:
        model.load_warnings.append(device_warning)
    for warning in model.load_warnings:
        warnings.warn(warning, stacklevel=2)
    return model


def _load_checkpoint(name: str, device: torch.device, progress: hub.Progress | None) -> Model:
    directory = hub.resolve_checkpoint(name, progress)
    with _load_lock, _suppress_logging():
        config = _parse_config(name, checkpoint_files.read_config(name, directory))
        load_tokenizer = partial(tokenizer_loading.read_tokenizer, name, directory, config)
        return _assemble_model(name, config, _read_weights(name, directory), load_tokenizer, device)


def _copy_model(source: nn.Module, hf_tokenizer: Any, device: torch.device) -> Model:
    if not isinstance(source, transformers.PreTrainedModel):
        raise InputError("not_transformers", actual=type(source).__name__)
    if not isinstance(hf_tokenizer, transformers.PreTrainedTokenizerBase):
        raise InputError("needs_tokenizer")
    name = source.name_or_path or type(source).__name__
    # `config.architectures` describes the original checkpoint, which may have had a different head.
    classes = [
        base.__name__ for base in type(source).__mro__ if base.__module__.startswith("transformers.models")
    ]
    config = _parse_config(
        name, checkpoint_files.validate_config(name, source.config.to_dict() | {"architectures": classes[:1]})
    )
    return build_model(name, config, source.state_dict(), copy.deepcopy(hf_tokenizer), device)


def build_model(
    name: str, config: Any, weights: dict[str, Tensor], hf_tokenizer: Any, device: torch.device
) -> Model:
    """Build a `Model` from copies of `weights` and `config`. It takes ownership of `hf_tokenizer`."""
    config = _parse_config(name, config.to_dict())
    weights = {
        key: tensor.to("cpu", torch.float32, copy=True)
        for key, tensor in weights.items()
        if tensor.is_floating_point()
    }
    tokenizer = tokenizer_loading.wrap_tokenizer(name, hf_tokenizer, config, use_input_names=True)
    with _load_lock, _suppress_logging(), torch.random.fork_rng(devices=[]):
        return _assemble_model(name, config, weights, lambda _: tokenizer, device)


@convert_out_of_memory()
def _assemble_model(
    name: str,
    config: Any,
    weights: dict[str, Tensor],
    load_tokenizer: Callable[[bool], Tokenizer],
    device: torch.device,
) -> Model:
    """Build a `Model` that shares `weights`. `load_tokenizer` receives whether the model is fine-tuned."""
    for key, tensor in weights.items():
        if not tensor.sum().isfinite():
            raise InputError("not_finite", name=name, example=key)
    backbone, missing = _instantiate_model(name, transformers.MODEL_MAPPING, config, weights)
    if missing_required := sorted(key for key in missing if not key.startswith("pooler")):
        if getattr(config, "pruned_heads", None):
            raise InputError("pruned_heads", name=name)
        raise InputError(
            "missing_weights", name=name, count=len(missing_required), example=missing_required[0]
        )
    if missing:
        backbone.pooler = None  # the checkpoint has no pooler weights

    tasks = {}
    head_config = copy.deepcopy(config)
    head_config.num_hidden_layers = 1  # only the head is used, so avoid building all layers again
    for kind, classes in (
        get_candidate_classes(config).items() if _find_unused_weights(weights, [backbone]) else ()
    ):
        task, missing = _instantiate_model(name, classes, head_config, weights)
        if not missing:
            tasks[kind] = task
    unused_shapes = _find_unused_weights(weights, [backbone, *tasks.values()])
    inferred = (
        {} if tasks.keys() & set(FINE_TUNED_KINDS) else _infer_task(name, head_config, weights, unused_shapes)
    )
    for kind, task in inferred.items():
        tasks[kind], unused_shapes = task, {}
        backbone.config.update(
            {key: getattr(task.config, key) for key in ("id2label", "label2id", "problem_type")}
        )
    backbone.config.name_or_path = name
    is_untrained = _is_untrained(backbone)
    encoder = Encoder(backbone.to(device))
    heads = {kind: OutputHead(task, encoder) for kind, task in tasks.items()}

    tokenizer = load_tokenizer(bool(heads.keys() & set(FINE_TUNED_KINDS)))
    load_warnings = tokenizer_loading.check_vocab_size(name, tokenizer)
    untrained = {kind for kind, head in heads.items() if not is_untrained and _is_untrained(head.task)}
    if is_untrained or untrained & set(FINE_TUNED_KINDS):
        load_warnings.append(InputWarning("untrained_model" if is_untrained else "untrained_head", name=name))
    load_warnings += [
        InputWarning("head_inferred", name=name, architecture=type(task).__name__)
        for task in inferred.values()
    ]
    excluded = untrained - set(FINE_TUNED_KINDS)
    return Model(
        name,
        encoder,
        tokenizer,
        output_heads={kind: head for kind, head in heads.items() if kind not in excluded},
        parameters=count_parameters(encoder, heads, unused_shapes),
        load_warnings=load_warnings,
    )


def _infer_task(
    name: str, config: Any, weights: dict[str, Tensor], unused: dict[str, tuple[int, ...]]
) -> dict[str, Any]:
    """Return {kind: task model} for a head that `config.architectures` does not name, or {}.

    The head must use all `unused` weights: any others, such as a CRF's, mean a custom forward pass.
    """
    output_sizes = [shape[0] for key, shape in unused.items() if key in _OUTPUT_WEIGHTS]
    if not output_sizes:
        return {}
    config = copy.deepcopy(config)
    config.num_labels = output_sizes[0]
    if any("multilabel" in architecture.lower() for architecture in config.architectures or ()):
        config.problem_type = "multi_label_classification"
    for kind, classes in infer_task_kinds(config).items():
        task, missing = _instantiate_model(name, classes, config, weights)
        if not missing and not _find_unused_weights({key: weights[key] for key in unused}, [task]):
            return {kind: task}
    return {}


@contextmanager
def _suppress_logging() -> Iterator[None]:
    """Suppress transformers' progress bars and its report of unused weights, which belong to the heads."""
    verbosity, had_progress_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if had_progress_bars:
            logging.enable_progress_bar()


def _is_untrained(module: nn.Module) -> bool:
    """Return whether all biases are exactly 0 and LayerNorm scales 1. One training step would change them.

    A single-element bias is ignored: a ranking loss compares two scores, and so never updates it.
    """
    vectors = [parameter for parameter in module.parameters() if parameter.dim() == 1 and len(parameter) > 1]
    return bool(vectors) and all((vector == 0).all() or (vector == 1).all() for vector in vectors)


def _find_unused_weights(weights: dict[str, Tensor], modules: list[Any]) -> dict[str, tuple[int, ...]]:
    """Return the shapes of the `weights` that none of `modules` uses, excluding copies of tied weights."""
    used = [tensor for module in modules for tensor in (*module.parameters(), *module.buffers())]
    addresses = {tensor.data_ptr() for tensor in used}
    vocab_size = modules[0].config.vocab_size
    tied = [tensor for tensor in used if tensor.shape[:1] == (vocab_size,)]
    return {
        key: tuple(tensor.shape)
        for key, tensor in weights.items()
        if tensor.data_ptr() not in addresses and not any(torch.equal(tensor, other) for other in tied)
    }


# The three functions below catch `Exception`: each library raises its own types for a corrupt file.


def _parse_config(name: str, values: dict[str, Any]) -> Any:
    values = {key: value for key, value in values.items() if key not in _OUTPUT_OPTIONS}
    try:
        return transformers.CONFIG_MAPPING[values["model_type"]].from_dict(values)
    except Exception as error:
        raise InputError("no_config", name=name) from error


def _read_weights(name: str, directory: Path) -> dict[str, Tensor]:
    """Read the weights into memory. With transformers' mmap, a file change would alter or crash the model."""
    weights: dict[str, Tensor] = {}
    for file in checkpoint_files.find_weight_files(name, directory):
        try:
            if file.suffix == ".safetensors":
                stored = safetensors.torch.load_file(file, backend="pread")
            else:
                stored = torch.load(file, map_location="cpu", weights_only=True)
            weights |= {key: tensor.float() for key, tensor in stored.items() if tensor.is_floating_point()}
        except Exception as error:
            raise InputError("unreadable_weights", name=name, cause=summarize_error(error)) from error
    return weights


def _instantiate_model(
    name: str, classes: Any, config: Any, weights: dict[str, Tensor]
) -> tuple[Any, set[str]]:
    """Return a frozen model of `config`'s family sharing `weights`, and its missing or mismatched keys."""
    try:
        model, info = classes[type(config)].from_pretrained(
            None,
            config=config,
            state_dict=dict(weights),
            dtype=torch.float32,
            attn_implementation=ATTENTION_IMPLEMENTATION,
            ignore_mismatched_sizes=True,
            output_loading_info=True,
        )
    except Exception as error:
        raise InputError("unreadable_weights", name=name, cause=summarize_error(error)) from error
    missing = {*info["missing_keys"], *(key for key, *_ in info["mismatched_keys"])}
    return model.eval().requires_grad_(False), missing

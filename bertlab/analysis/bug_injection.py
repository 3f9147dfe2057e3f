"""Common implementation bugs from tutorials, which produce correct shapes but wrong values."""

import copy
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from bertlab.encoding import Encoding, Token
from bertlab.engine.encoder import AttentionFunction, Encoder, compute_attention
from bertlab.engine.incremental_forward import IncrementalForward
from bertlab.errors import InputError, check_choice
from bertlab.interventions import Interventions
from bertlab.model import Model
from bertlab.trace import Trace

BUGS = ("swapped_axes", "relu", "no_embedding_norm", "no_scaling")


def inject_bug(model: Model, bug: str) -> Model:
    """Return a model that shares the weights of `model` and has `bug`, one of `BUGS`."""
    check_choice(bug, BUGS)
    encoder = copy.copy(model.encoder)
    if bug == "swapped_axes":  # every token becomes a sequence of its own
        encoder.layers = [replace(layer, window=0) for layer in encoder.layers]
    elif bug == "relu":
        shared: dict[int, Any] = {id(encoder.config): encoder.config}
        for layer in encoder.layers:
            shared |= {id(m): m for m in layer.module.modules() if isinstance(m, nn.Linear | nn.LayerNorm)}
            shared[id(layer.parts["activation"])] = nn.ReLU()
        encoder.layers = copy.deepcopy(encoder.layers, shared)
    elif bug == "no_embedding_norm":
        encoder.parts = encoder.parts | {"embedding_norm": nn.Identity()}
    else:
        encoder.__class__ = _UnscaledEncoder
    buggy_model = copy.copy(model)
    buggy_model.encoder = encoder
    return buggy_model


def pad_encoding(model: Model, encoding: Encoding, length: int) -> Encoding:
    """Return `encoding` padded to `length` tokens, as in a batch with a longer input."""
    id = model.tokenizer.pad_id
    if id is None or not len(encoding.token_infos) < length <= model.max_tokens:
        raise InputError("cannot_pad")
    token = model.tokenizer.decode_token(id)
    pad_token = Token(
        token, id, segment_id=0, sentence=None, span=(0, 0), source="", label=token, role="pad", word_id=None
    )
    return replace(
        encoding, token_infos=encoding.token_infos + (pad_token,) * (length - len(encoding.token_infos))
    )


def run_with_padding_mask(model: Model, encoding: Encoding, interventions: Interventions) -> Trace:
    """Run the result of `pad_encoding` with a padding mask. `model.run` applies none, which is the bug."""
    encoder = copy.copy(model.encoder)
    padding_mask = _build_padding_mask(encoding)[None].to(encoder.device)
    encoder.iter_layers = partial(model.encoder.iter_layers, padding_mask=padding_mask)  # type: ignore[method-assign]
    return _MaskedTrace(**vars(IncrementalForward(encoder, encoding, interventions).compute_trace(encoder)))


def _build_padding_mask(encoding: Encoding) -> Tensor:
    """Return a (token,) mask that is False at added padding. A [PAD] in the source text stays True."""
    return torch.tensor([token.role != "pad" or token.sentence is not None for token in encoding.token_infos])


class _MaskedTrace(Trace):
    def get_attention_mask(self, layer: int) -> Tensor:
        key_mask, layer_mask = (
            _build_padding_mask(self.encoding).expand(len(self.tokens), -1),
            super().get_attention_mask(layer),
        )
        return key_mask if layer_mask is None else key_mask & layer_mask


class _UnscaledEncoder(Encoder):
    """An encoder without attention scaling: multiplying the queries by √d cancels the division."""

    def iter_layers(
        self, hidden: Tensor, attend_fn: AttentionFunction = compute_attention, *args: Any, **kwargs: Any
    ) -> Iterator[Tensor]:
        def attend_unscaled(
            layer: int, query: Tensor, key: Tensor, value: Tensor, attention_mask: Tensor | None
        ) -> Tensor:
            return attend_fn(layer, query * query.shape[-1] ** 0.5, key, value, attention_mask)

        return super().iter_layers(hidden, attend_unscaled, *args, **kwargs)

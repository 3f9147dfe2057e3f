"""Parse any model's attention and tokens, in the format of BertViz's `head_view`."""

from collections.abc import Collection
from typing import Any

import torch
from torch import Tensor

from bertlab.encoding import Encoding, Token
from bertlab.errors import InputError, check_index, check_items

_ROLES = {"[CLS]": "cls", "<s>": "cls", "[SEP]": "sep", "</s>": "sep"}


def parse_attention(attention: Any) -> list[Tensor]:
    """Validate a sequence of (1, head, query, key) tensors, and return each as (head, query, key)."""
    if isinstance(attention, str) or not isinstance(attention, Collection) or isinstance(attention, dict):
        raise InputError("not_attention", actual=type(attention).__name__)
    if not len(attention) or any(layer is None for layer in attention):
        raise InputError("no_attention")
    layers = []
    for item in attention:
        try:
            layer = torch.as_tensor(item).detach().to("cpu", torch.float32)
        except (TypeError, ValueError, RuntimeError) as error:
            raise InputError("not_attention", actual=f"list of {type(item).__name__}") from error
        if layer.dim() == 4 and len(layer) != 1:
            raise InputError("attention_batch", count=len(layer))
        layers.append(layer[0] if layer.dim() == 4 else layer)
        shape = layers[-1].shape
        if len(shape) != 3 or shape[1] != shape[2] or shape != layers[0].shape or not layer.numel():
            raise InputError("attention_shape", layer=len(layers) - 1, shape=tuple(layer.shape))
        if not (layer.min() >= 0 and layer.max() <= 1.001):
            raise InputError("attention_range", layer=len(layers) - 1)
    return layers


def build_encoding(tokens: Any, length: int, sentence_b_start: int | None, prettify: bool) -> Encoding:
    check_items(tokens, str, "the tokens as a list of str, as from tokenizer.convert_ids_to_tokens")
    if len(tokens) != length:
        raise InputError("token_count_mismatch", tokens=len(tokens), length=length)
    if sentence_b_start is not None:
        check_index("token", sentence_b_start, length)
    token_infos = [
        Token(
            token=token,
            id=0,
            segment_id=0,
            sentence=int(sentence_b_start is not None and position >= sentence_b_start),
            span=(0, 0),
            source="",
            label=_strip_word_markers(token) if prettify else token,
            role=_ROLES.get(token),
            word_id=position,
        )
        for position, token in enumerate(tokens)
    ]
    return Encoding((" ".join(info.label for info in token_infos),), tuple(token_infos))


def _strip_word_markers(token: str) -> str:
    """Return `token` without the word-boundary markers "Ġ", "▁" and "</w>"."""
    return token.removeprefix("Ġ").removeprefix("▁").removesuffix("</w>") or "␣"

"""Copy weights into and out of `bertlab.scratch`, whose modules are named for the roles in families.py."""

from typing import Any

import torch
from torch import nn

from bertlab.engine.families import FAMILIES
from bertlab.engine.loading import load
from bertlab.errors import InputError


def load_pretrained(model_class: Any, name: str) -> Any:
    source = load(name, device="cpu").encoder
    config = source.config
    if config.model_type != "bert" or config.hidden_act != "gelu" or source.is_causal:
        raise InputError("not_plain_bert", name=name, family=config.model_type)
    with torch.device("meta"):
        model = model_class(
            config.vocab_size,
            config.num_hidden_layers,
            config.hidden_size,
            config.num_attention_heads,
            config.intermediate_size,
            config.max_position_embeddings,
            config.type_vocab_size,
            config.hidden_dropout_prob,
        )
    if "pooler" not in source.parts:
        model.pooler = None
    for path, module in model.named_modules():
        if isinstance(module, nn.Linear | nn.Embedding | nn.LayerNorm):
            components = path.split(".")
            parts = source.layers[int(components[1])].parts if components[0] == "layers" else source.parts
            weights = {key: value.clone() for key, value in parts[components[-1]].state_dict().items()}
            module.load_state_dict(weights, assign=True)
            if isinstance(module, nn.LayerNorm):
                module.eps = config.layer_norm_eps
    return model


def export_state_dict(model: nn.Module) -> dict[str, torch.Tensor]:
    """Return the weights of `model` under the keys of a transformers BERT checkpoint."""
    family, weights = FAMILIES["bert"], {}
    for key, tensor in model.state_dict().items():
        *components, role, kind = key.split(".")
        is_in_layer = components[:1] == ["layers"]
        path = (
            f"{family.layers}.{components[1]}.{family.layer_parts[role]}"
            if is_in_layer
            else family.parts[role]
        )
        weights[f"bert.{path}.{kind}"] = tensor
    return weights

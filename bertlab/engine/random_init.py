"""Random weight initialisation, for an untrained baseline."""

import copy

import torch
from torch import nn

from bertlab.errors import check_type
from bertlab.interventions import RANDOM_WEIGHTS_SUFFIX
from bertlab.model import Model


@torch.no_grad()
def initialise_weights(model: nn.Module, std: float, generator: torch.Generator) -> None:
    for module in model.modules():
        for kind, parameter in module.named_parameters(recurse=False):
            if parameter.dim() > 1:
                parameter.data = (
                    torch.randn(parameter.shape, generator=generator).mul_(std).to(parameter.device)
                )
            else:
                parameter.fill_(kind == "weight")  # a LayerNorm's scale starts at 1, and a bias at 0


@torch.inference_mode(False)
def with_random_weights(model: Model, seed: int = 0) -> Model:
    """Return a copy of `model` with BERT's random initialisation, and " (random weights)" after its name."""
    check_type(model, Model, "a model from bertlab.load")
    source = nn.ModuleList([model.encoder.backbone, *(head.task for head in model.output_heads.values())])
    # Every weight is replaced, so `deepcopy` is given uninitialised ones in place of copies.
    replacements = {
        id(weight): nn.Parameter(torch.empty_like(weight), False) for weight in source.parameters()
    }
    encoder, heads = copy.deepcopy((model.encoder, model.output_heads), replacements)
    encoder.config.name_or_path = name = model.name + RANDOM_WEIGHTS_SUFFIX
    modules = nn.ModuleList([encoder.backbone, *(head.task for head in heads.values())])
    initialise_weights(
        modules, getattr(model.config, "initializer_range", 0.02), torch.Generator().manual_seed(int(seed))
    )
    return Model(name, encoder, model.tokenizer, heads, model.count_parameters(), load_warnings=[])

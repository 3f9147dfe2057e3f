"""Count a loaded model's parameters, matrix by matrix."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from torch import nn

from bertlab.engine.encoder import Encoder
from bertlab.engine.task_heads import FINE_TUNED_KINDS, OutputHead

# Symbolic weight shapes in torch's order: (outputs, inputs), or (rows, width) for an embedding table.
# V vocabulary, P positions, S segments, E embedding width, H hidden size, F feed-forward size.
_AXIS_SYMBOLS = {
    "token": "V E",
    "segment": "S E",
    "position": "P E",
    "embedding_norm": "E",
    "projection": "H E",
    "query_key_value": "3H H",
    "expand": "F H",
    "expand_gated": "2F H",
    "contract": "H F",
}
_FEED_FORWARD_ROLES = ("expand", "expand_gated", "contract", "feed_forward_norm")


@dataclass(frozen=True)
class ParameterRow:
    section: str  # "embeddings", "layers", "final_norm", "pooler" or "heads"
    layer: int | None  # the first layer that uses it
    block: str | None  # "attention" or "feed_forward" in a layer; among the heads their kind, or "other"
    part: str  # its role, such as "query"; the module's own name in a head
    kind: str  # "weight" or "bias"
    shape: tuple[int, ...]
    formula: str  # such as "V × H"
    count: int  # 0 where it is tied
    is_tied: bool  # tied to the token embeddings, and counted in their row


@dataclass(frozen=True)
class ParameterCount:
    rows: tuple[ParameterRow, ...]
    unused_pooler: int = 0  # in the checkpoint but not in `rows`, because the fine-tuned head does not use it

    def count_section(self, name: str) -> int:
        return sum(row.count for row in self.rows if row.section == name)

    @property
    def total(self) -> int:
        """The parameter count including the output heads."""
        return sum(row.count for row in self.rows)

    @property
    def backbone(self) -> int:
        """The parameter count of the embeddings, layers and pooler."""
        return self.total - self.count_section("heads")

    @property
    def nbytes(self) -> int:
        """The size of all parameters in float32."""
        return 4 * self.total


def count_parameters(
    encoder: Encoder, heads: dict[str, OutputHead], unused_shapes: dict[str, tuple[int, ...]]
) -> ParameterCount:
    """Count parameters by tensor. `unused_shapes` has, by name, other weights such as an unknown head's."""
    table = encoder.parts["token"].weight
    hidden_size = encoder.config.hidden_size
    embedding_symbol = "E" if "projection" in encoder.parts else "H"
    symbols = {table.shape[1]: embedding_symbol, hidden_size: "H", table.shape[0]: "V"}
    rows, seen = [], set()
    for section, layer, block, part, module in _iter_modules(encoder, heads):
        for kind, parameter in module.named_parameters(recurse=False):
            is_tied = section == "heads" and parameter is table
            if parameter in seen and not is_tied:
                continue
            seen.add(parameter)
            shape = tuple(parameter.shape)
            if section == "heads":
                axes = [symbols.get(size, str(size)) for size in shape]
            else:
                axes = _AXIS_SYMBOLS.get(part, "H H").replace("E", embedding_symbol).split()[: len(shape)]
            count = 0 if is_tied else parameter.numel()
            rows.append(
                ParameterRow(section, layer, block, part, kind, shape, " × ".join(axes), count, is_tied)
            )
    for name, shape in unused_shapes.items():
        part, _, kind = name.rpartition(".")
        formula = " × ".join(symbols.get(size, str(size)) for size in shape)
        kind = "bias" if kind == "bias" else "weight"
        rows.append(
            ParameterRow("heads", None, "other", part or name, kind, shape, formula, math.prod(shape), False)
        )
    result = ParameterCount(tuple(rows))
    if heads.keys() & set(FINE_TUNED_KINDS) and not any(head.uses_pooler for head in heads.values()):
        return ParameterCount(
            tuple(row for row in rows if row.section != "pooler"), result.count_section("pooler")
        )
    return result


def _iter_modules(
    encoder: Encoder, heads: dict[str, OutputHead]
) -> Iterator[tuple[str, int | None, str | None, str, nn.Module]]:
    """Yield (section, layer, block, part, module) for every module, in forward-pass order."""
    for part in ("token", "segment", "position", "embedding_norm", "projection"):
        if part in encoder.parts:
            yield "embeddings", None, None, part, encoder.parts[part]
    for index, layer in enumerate(encoder.layers):
        for part, module in layer.parts.items():
            yield (
                "layers",
                index,
                "feed_forward" if part in _FEED_FORWARD_ROLES else "attention",
                part,
                module,
            )
    for part in ("final_norm", "pooler"):
        if part in encoder.parts:
            yield part, None, None, part, encoder.parts[part]
    for kind, head in heads.items():
        # Leaf modules first: a decoder's bias is also registered on its parent, but belongs to the decoder.
        for name, module in sorted(head.task.named_modules(), key=lambda pair: any(pair[1].children())):
            yield "heads", None, kind, name.rpartition(".")[2], module

"""Interventions that apply to one forward pass. They never mutate the model."""

import operator
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from bertlab.errors import InputError, check_choice, check_index

EMBEDDING_PARTS = ("token", "segment", "position")
ABLATIONS = ("zero", "mean")
RANDOM_WEIGHTS_SUFFIX = " (random weights)"  # appended to the name of a randomly initialised model


@dataclass(frozen=True)
class Interventions:
    without: frozenset[str] = frozenset()  # embeddings that are set to zero
    left_to_right: bool = False  # apply a causal attention mask, as in GPT
    ablate: frozenset[tuple[int, int]] = frozenset()  # (layer, head)
    ablation: str = "zero"  # an ablated head's output: "zero", or its "mean" over the input

    @classmethod
    def from_keywords(
        cls,
        without: Collection[str] = (),
        left_to_right: bool = False,
        ablate: Iterable[Sequence[int]] = (),
        ablation: str = "zero",
    ) -> "Interventions":
        """Validate and convert the intervention keywords of `Model.run` and similar calls."""
        parts = frozenset([without] if isinstance(without, str) else without)
        for part in parts:
            check_choice(part, EMBEDDING_PARTS)
        check_choice(ablation, ABLATIONS)
        try:
            heads = frozenset((operator.index(layer), operator.index(head)) for layer, head in ablate)
        except (TypeError, ValueError) as error:
            raise InputError("invalid_head_list") from error
        return cls(parts, left_to_right, heads, ablation if heads else "zero")

    def to_keywords(self) -> dict[str, Any]:
        """Return all arguments of `from_keywords`. Probe and trace files store these keys."""
        return {
            "without": sorted(self.without),
            "left_to_right": self.left_to_right,
            "ablate": sorted(self.ablate),
            "ablation": self.ablation,
        }

    def to_nondefault_keywords(self) -> dict[str, Any]:
        """Return the arguments of `from_keywords` that differ from their defaults."""
        defaults = NO_INTERVENTIONS.to_keywords()
        return {key: value for key, value in self.to_keywords().items() if value != defaults[key]}

    def check_bounds(self, layer_count: int, head_count: int) -> None:
        for layer, head in self.ablate:
            check_index("layer", layer, layer_count)
            check_index("head", head, head_count)

    def get_ablated_heads(self, layer: int) -> list[int]:
        return [head for head_layer, head in self.ablate if head_layer == layer]


NO_INTERVENTIONS = Interventions()

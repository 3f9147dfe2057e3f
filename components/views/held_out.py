"""The test split that a fine-tuned model brings to its error analysis."""

from collections.abc import Hashable
from dataclasses import dataclass

import bertlab
from components.state.view_context import ViewContext
from components.views.codegen import Call


@dataclass(frozen=True, eq=False)
class HeldOutRows:
    table: bertlab.Table
    code: Call  # reproduces `table`
    source_name: str
    source_id: Hashable  # the `ParsedUpload.id` of the file that was split
    training_inputs: frozenset[tuple[str, ...]]  # including those of any earlier fine-tuning


def find_held_out_rows(context: ViewContext) -> HeldOutRows | None:
    """Return the test split of the context's model, if the user fine-tuned it."""
    return getattr(context.workspace.get_model_result(context.identity[0]), "held_out", None)

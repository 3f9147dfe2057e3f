"""A checkpoint's output heads, applied to precomputed hidden states.

Each head is a transformers task model whose backbone is replaced by a passthrough module.
"""

import re
from functools import partial
from typing import Any

import transformers
from torch import Tensor, nn
from transformers.modeling_outputs import BaseModelOutputWithPoolingAndCrossAttentions as BackboneOutput

from bertlab.engine.encoder import Encoder
from bertlab.engine.fast_linear import convert_to_onednn

FINE_TUNED_KINDS = ("sequence", "tags", "span", "replaced_token")
_TASKS_BY_SUFFIX = {
    "ForSequenceClassification": ("sequence", transformers.MODEL_FOR_SEQUENCE_CLASSIFICATION_MAPPING),
    "ForTokenClassification": ("tags", transformers.MODEL_FOR_TOKEN_CLASSIFICATION_MAPPING),
    "ForQuestionAnswering": ("span", transformers.MODEL_FOR_QUESTION_ANSWERING_MAPPING),
}


def get_candidate_classes(config: Any) -> dict[str, Any]:
    """Return the possible heads, as {kind: mapping from config class to task model class}.

    Only the weights determine which of them the checkpoint has.
    """
    classes: dict[str, Any] = {"masked_word": transformers.MODEL_FOR_MASKED_LM_MAPPING}
    if config.model_type == "bert":
        classes["next_sentence"] = transformers.MODEL_FOR_NEXT_SENTENCE_PREDICTION_MAPPING
    if config.model_type == "electra":
        classes["replaced_token"] = transformers.MODEL_FOR_PRETRAINING_MAPPING
    # Sequence and token classifiers have weights of the same name and shape: the config tells them apart.
    for suffix, (kind, by_family) in _TASKS_BY_SUFFIX.items():
        if any(architecture.endswith(suffix) for architecture in config.architectures or ()):
            classes[kind] = by_family
    return classes


def infer_task_kinds(config: Any) -> dict[str, Any]:
    """Like `get_candidate_classes`, for a config that names no standard task class. Most likely first."""
    architectures = " ".join(config.architectures or ())
    if "MultipleChoice" in architectures:  # its weights would also load as a classifier's
        return {}
    classes = dict(_TASKS_BY_SUFFIX.values())
    has_entity_labels = any(str(label).startswith("B-") for label in config.id2label.values())
    if has_entity_labels or re.search("Token|Tagg|NER|Ner", architectures):
        del classes["sequence"]
    return classes


def apply_pooler(pooler: nn.Module, hidden: Tensor) -> Tensor:
    """Return tanh(W · [CLS] + b): (..., token, hidden) -> (..., hidden)."""
    return pooler(hidden[..., 0, :]).tanh()


class _PassthroughBackbone(nn.Module):
    """A backbone replacement that returns `inputs_embeds` as the last hidden state."""

    def __init__(self, pooler: nn.Module | None) -> None:
        super().__init__()
        # A partial, so that the backbone's pooler is not registered as a submodule
        self.pool = None if pooler is None else partial(apply_pooler, pooler)

    def forward(self, *args: Any, inputs_embeds: Any, **kwargs: Any) -> BackboneOutput:
        return BackboneOutput(
            last_hidden_state=inputs_embeds, pooler_output=self.pool(inputs_embeds) if self.pool else None
        )


class OutputHead:
    def __init__(self, task: Any, encoder: Encoder) -> None:
        decoder = task.get_output_embeddings()
        self.is_tied = decoder is not None and decoder.weight is task.get_input_embeddings().weight
        self.uses_pooler = getattr(task.base_model, "pooler", None) is not None
        setattr(
            task,
            task.base_model_prefix,
            _PassthroughBackbone(encoder.parts["pooler"] if self.uses_pooler else None),
        )
        if self.is_tied:
            decoder.weight = encoder.parts["token"].weight
        self.task = task.to(encoder.device)
        self.device = encoder.device
        if not encoder.family.needs_default_matmul:
            convert_to_onednn(task)

    def __call__(self, hidden: Tensor) -> Any:
        """Return the task model's output for `hidden`, which is (batch, token, hidden) without padding."""
        return self.task(inputs_embeds=hidden.to(self.device), return_dict=True)

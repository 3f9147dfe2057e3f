"""A trained linear probe: inference and serialisation."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import safetensors.torch
import torch
from torch import Tensor

from bertlab.engine.hub import strip_directories
from bertlab.errors import InputError, check_choice, warn_if_truncated
from bertlab.interventions import Interventions
from bertlab.model import Model
from bertlab.readers import files
from bertlab.training.crf import CRF, batch_row_indices
from bertlab.training.features import POOLINGS, extract_features
from bertlab.training.word_segmentation import SEGMENTATION_RULES

FORMAT = "bertlab-layer"
VERSION = 1
TASKS = ("classify", "next_sentence", "tag")
# The field of `ProbeSettings` for each key in a file's metadata
_SETTINGS_FIELDS = {
    "layer": "layer",
    "pooling": "pooling",
    "penalty": "penalty",
    "crf": "crf",
    "seed": "seed",
}


@dataclass(frozen=True)
class ProbeSettings:
    layer: int  # the features are this layer's output
    pooling: str = "cls"
    penalty: float = 100.0  # on the squared weights; 1 / C in scikit-learn's terms
    crf: bool = False
    seed: int = 0  # of the split

    def __post_init__(self) -> None:
        check_choice(self.pooling, POOLINGS)
        if not self.penalty > 0:
            raise InputError("bad_penalty")


def compute_fingerprint(model: Model) -> str:
    """Hash a sample of each weight matrix. The result is independent of the path, but changes with tuning."""
    encoder, digest = model.encoder, hashlib.sha256()
    for parts in (encoder.parts, *(layer.parts for layer in encoder.layers)):
        for role in sorted(parts.keys() - {"pooler"}):
            if (weight := getattr(parts[role], "weight", None)) is not None:
                digest.update(
                    weight.flatten()[:: weight.numel() // 256 | 1].cpu().numpy().astype("<f4").tobytes()
                )
    return digest.hexdigest()


@dataclass(frozen=True, eq=False)
class Probe:
    task: str
    labels: list[str]
    weight: Tensor  # (label, hidden)
    bias: Tensor
    crf: CRF | None
    settings: ProbeSettings
    interventions: Interventions  # applied to the model during probe training
    model_name: str
    model_fingerprint: str
    expects_pairs: bool  # each input is a pair of texts
    segmentation_rules: list[str]  # names of the rules that split a tagger's words further

    def check_model(self, model: Model) -> None:
        if compute_fingerprint(model) != self.model_fingerprint:
            raise InputError("probe_model_mismatch", trained_model=self.model_name, name=model.name)

    def classify_features(self, values: Tensor, lengths: Sequence[int]) -> tuple[Tensor, Tensor]:
        """Return label ids (row,) and probabilities (row, label) for `values` of shape (row, hidden).

        With a CRF, the probabilities are its marginals.
        """
        logits = values @ self.weight.T + self.bias
        if self.crf is None:
            return logits.argmax(dim=1), logits.softmax(dim=1)
        lengths = [length for length in lengths if length]
        probabilities = torch.empty_like(logits)
        for rows in batch_row_indices(lengths):
            mask = rows >= 0
            probabilities[rows[mask]] = self.crf.compute_marginals(logits[rows], mask)[mask]
        paths = [tag for sentence in logits.split(lengths) for tag in self.crf.decode_tags(sentence)]
        return torch.tensor(paths, dtype=torch.long), probabilities

    def predict_labels(
        self, model: Model, inputs: Sequence[tuple[str, ...]]
    ) -> tuple[list[list[str | None]], Tensor]:
        """Return each input's labels (None for a word with no token), and the probabilities of all rows."""
        self.check_model(model)
        for item in inputs if self.task != "tag" else ():
            model.encode_and_warn(*item)  # raises InputError for an empty text
        features = extract_features(model, inputs, self.task == "tag", self.interventions)
        if self.task == "tag":
            warn_if_truncated(features.truncated_count)
        spans = list(pairwise(features.row_offsets))
        values = features.read_layer(self.settings.layer, self.settings.pooling)[features.has_tokens]
        label_ids, probabilities = self.classify_features(
            values, [int(features.has_tokens[a:b].sum()) for a, b in spans]
        )
        id_iterator = iter(label_ids.tolist())
        labels = [
            self.labels[next(id_iterator)] if has_tokens else None
            for has_tokens in features.has_tokens.tolist()
        ]
        return [labels[start:end] for start, end in spans], probabilities

    def to_bytes(self) -> bytes:
        settings = {key: getattr(self.settings, name) for key, name in _SETTINGS_FIELDS.items()}
        metadata = {
            "format": FORMAT,
            "version": str(VERSION),
            "task": self.task,
            "model": strip_directories(self.model_name),
            "fingerprint": self.model_fingerprint,
            "pairs": json.dumps(self.expects_pairs),
            "splitting": json.dumps(self.segmentation_rules),
            "labels": json.dumps(self.labels, ensure_ascii=False),
            "settings": json.dumps(settings, default=lambda number: number.item()),
            "changes": json.dumps(self.interventions.to_keywords()),
        }
        tensors = {"weight": self.weight, "bias": self.bias}
        if self.crf:
            tensors |= {
                "transitions": self.crf.transitions,
                "start": self.crf.start,
                "end": self.crf.end,
            }
        return safetensors.torch.save(
            {name: tensor.contiguous() for name, tensor in tensors.items()}, metadata
        )


def read_probe(source: files.Source) -> Probe:
    file = files.read_source(source)
    try:
        tensors = safetensors.torch.load(file.data)
        metadata = json.loads(file.data[8 : 8 + int.from_bytes(file.data[:8], "little")])["__metadata__"]
        if metadata["format"] == FORMAT and int(metadata["version"]) > VERSION:
            raise InputError("newer_format", name=file.name, version=metadata["version"])
        settings = ProbeSettings(
            **{_SETTINGS_FIELDS[key]: value for key, value in json.loads(metadata["settings"]).items()}
        )
        labels = [str(label) for label in json.loads(metadata["labels"])]
        crf = CRF(tensors["transitions"], tensors["start"], tensors["end"]) if settings.crf else None
        if metadata["task"] not in TASKS or any(len(tensor) != len(labels) for tensor in tensors.values()):
            raise ValueError
        interventions = Interventions.from_keywords(**json.loads(metadata["changes"]))
        return Probe(
            task=metadata["task"],
            labels=labels,
            weight=tensors["weight"],
            bias=tensors["bias"],
            crf=crf,
            settings=settings,
            interventions=interventions,
            model_name=metadata["model"],
            model_fingerprint=metadata["fingerprint"],
            expects_pairs=json.loads(metadata["pairs"]),
            segmentation_rules=[
                rule for rule in SEGMENTATION_RULES if rule in json.loads(metadata.get("splitting", "[]"))
            ],
        )
    except InputError:
        raise
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError) as error:
        raise InputError("invalid_probe_file", name=file.name) from error

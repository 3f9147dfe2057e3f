"""Controls that show and edit the mapping from a file's labels to the model's labels."""

import hashlib
import re
from dataclasses import dataclass
from functools import cached_property, partial

from bertlab.errors import InputError
from bertlab.readers.labels import MAX_CLASSES
from bertlab.training import label_mapping
from bertlab.training.datasets import LabelledData
from components.state.settings import Settings
from components.views.blocks import Blocks, Button, Control, Note, detail, row, stack
from components.views.scores import truncate_text

LabelMapping = dict[str, str | None]  # file label to model label; None excludes the label's rows
_UNMAPPED, _EXCLUDED = -2, -1
_MAX_INLINE_MENUS = 4  # with more labels than this, the menus move into a popover


def get_classes(rows: LabelledData) -> list[str]:
    if len(classes := rows.classes) > MAX_CLASSES:
        raise InputError("too_many_classes", count=len(classes), limit=MAX_CLASSES)
    return classes


@dataclass(frozen=True)
class LabelMapper:
    """Reads and stores the user's label mapping, which applies only to this file and these model labels."""

    file_digest: str
    file_labels: list[str]
    model_labels: list[str]

    @cached_property
    def _prefix(self) -> str:
        return hashlib.sha256(repr(self).encode()).hexdigest()[:8] + ":"

    def _get_choices(self, settings: Settings) -> dict[str, int]:
        """Return the user's choices, stored as "prefix:0.-1.1" with one model label index per file label."""
        stored = next(
            (entry for entry in settings.predict.label_mappings if entry.startswith(self._prefix)), ""
        )
        indices = map(int, re.findall(r"-?\d{1,6}", stored.removeprefix(self._prefix)))
        choices = zip(self.file_labels, indices, strict=False)
        return {label: index for label, index in choices if _EXCLUDED <= index < len(self.model_labels)}

    def get_mapping(self, settings: Settings) -> LabelMapping:
        """Return the inferred mapping, overridden by the user's choices. Unmapped labels are omitted."""
        mapping: LabelMapping = {**label_mapping.infer_mapping(self.file_labels, self.model_labels)}
        for label, index in self._get_choices(settings).items():
            mapping[label] = None if index == _EXCLUDED else self.model_labels[index]
        return mapping

    def assign_labels(self, labels: list[str], settings: Settings, index: int) -> Settings:
        choices = self._get_choices(settings) | dict.fromkeys(labels, index)
        stored = self._prefix + ".".join(str(choices.get(label, _UNMAPPED)) for label in self.file_labels)
        other_entries = (
            entry for entry in settings.predict.label_mappings if not entry.startswith(self._prefix)
        )
        return settings.with_values(predict__label_mappings=(*other_entries, stored))


def build_blocks(settings: Settings, mapper: LabelMapper) -> Blocks:
    t, menus = settings.t, []
    file_labels, model_labels, mapping = mapper.file_labels, mapper.model_labels, mapper.get_mapping(settings)
    for label_index, label in enumerate(file_labels):
        options = {**dict(enumerate(model_labels)), _EXCLUDED: t("error_analysis.exclude")}
        if label not in mapping:
            options, value = {_UNMAPPED: "?"} | options, _UNMAPPED
        else:
            value = _EXCLUDED if (name := mapping[label]) is None else model_labels.index(name)
        titles = {index: f"{truncate_text(label, 20)} → {title}" for index, title in options.items()}
        on_change = partial(mapper.assign_labels, [label])
        title = t("error_analysis.label", label=truncate_text(label, 20))
        menus.append(Control("menu", f"match-{label_index}", title, value, on_change, titles, {"width": 230}))
    if len(file_labels) <= _MAX_INLINE_MENUS:
        yield row(*menus, detail(t("error_analysis.label_mapping")), gap="xsmall")
    else:
        pairs = (
            f"{truncate_text(label, 20)} → {name or t('error_analysis.exclude')}"
            for label, name in mapping.items()
        )
        summary = detail(
            t("error_analysis.label_mapping") + truncate_text(t("notice.comma").join(pairs), 600)
        )
        yield row(stack(menus, "popover", label=t("error_analysis.edit_mapping")), summary)
    if unmapped := [label for label in file_labels if label not in mapping]:
        exclude_button = Button(
            t("error_analysis.exclude_unmapped"),
            partial(mapper.assign_labels, unmapped, index=_EXCLUDED),
            "leave",
        )
        unmapped_text = truncate_text(t("notice.comma").join(unmapped))
        yield Note(
            t("error_analysis.unmapped_labels", labels=unmapped_text),
            "warning",
            exclude_button if mapping else None,
        )

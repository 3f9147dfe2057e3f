"""Map a file's labels to a model's, where the mapping is certain."""

from collections.abc import Collection, Sequence

_SYNONYMS = {
    "positive": ("pos", "good", "+", "true", "yes", "好评", "正面", "积极"),
    "negative": ("neg", "bad", "-", "false", "no", "差评", "负面", "消极"),
    "neutral": ("neu", "中评", "中性"),
}
_POLARITIES = {word: polarity for polarity, words in _SYNONYMS.items() for word in (polarity, *words)}
_SIGNED_POLARITIES = {"-1": "negative", "0": "neutral", "1": "positive", "+1": "positive"}
_BINARY_INDICES = {"false": 0, "true": 1, "-1": 0, "1": 1, "+1": 1}


def match_by_name(labels: Collection[str], model_labels: Sequence[str]) -> dict[str, str]:
    """Map the `labels` that are spelled as in `model_labels`, ignoring case."""
    spellings = {name.casefold(): name for name in model_labels} | {name: name for name in model_labels}
    matches = {label: spellings.get(label) or spellings.get(label.casefold()) for label in labels}
    return {label: name for label, name in matches.items() if name}


def infer_mapping(labels: Collection[str], model_labels: Sequence[str]) -> dict[str, str]:
    """Map `labels` by name, by polarity or by class index. Uncertain labels are omitted."""
    by_name = match_by_name(labels, model_labels)
    by_polarity = _match_by_polarity(labels, model_labels)
    for mapping in (by_name, by_polarity, _match_by_index(labels, model_labels)):
        if len(mapping) == len(labels) and by_name.items() <= mapping.items():
            return mapping
    return by_polarity | by_name


def _normalize(label: str) -> str:
    return label.casefold().replace("−", "-").removesuffix(".0")


def _match_by_polarity(labels: Collection[str], model_labels: Sequence[str]) -> dict[str, str]:
    names = {_POLARITIES[name.casefold()]: name for name in model_labels if name.casefold() in _POLARITIES}
    values, polarities = set(map(_normalize, labels)), _POLARITIES
    # Beside 0 and 1 with no neutral class, -1 may mark unlabelled rows, as in GLUE.
    if "-1" in values and values <= _SIGNED_POLARITIES.keys() and ("0" not in values or "neutral" in names):
        polarities = _SIGNED_POLARITIES
    return {
        label: names[polarity] for label in labels if (polarity := polarities.get(_normalize(label))) in names
    }


def _match_by_index(labels: Collection[str], model_labels: Sequence[str]) -> dict[str, str]:
    """Integers must span the model's range: 0 to n - 1 or, with more than two classes, 1 to n."""
    class_count, values = len(model_labels), {label: _normalize(label) for label in labels}
    if list(model_labels) in (["LABEL_0", "LABEL_1"], ["0", "1"]):
        indices = {label: _BINARY_INDICES.get(value) for label, value in values.items()}
        if set(indices.values()) == {0, 1}:
            return {label: model_labels[index or 0] for label, index in indices.items()}
    if not values or not all(value.isdecimal() and len(value) < 10 for value in values.values()):
        return {}
    first, last = min(map(int, values.values())), max(map(int, values.values()))
    if last - first + 1 != class_count or first not in ((0, 1) if class_count > 2 else (0,)):
        return {}
    # A file's lowest number is by convention negative, so a model in another order leaves it uncertain.
    if _POLARITIES.get(model_labels[0].casefold()) in ("positive", "neutral"):
        return {}
    return {label: model_labels[int(value) - first] for label, value in values.items()}

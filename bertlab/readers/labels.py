"""Label values: missing-value markers, spelling variants, and values that are not single classes."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable

from bertlab.errors import format_list, warn
from bertlab.readers.cells import SPREADSHEET_ERRORS, is_nested, is_number

MAX_CLASSES = 200
_NOT_AVAILABLE = {"NA", "N/A", "n/a"}
_CLASS_ID = re.compile(r"0|[1-9]\d*")  # which the "000" in "1,000" is not
_LABEL_DELIMITER = re.compile(r"\s*[,;|，；、]\s*|(?<=\d) (?=\d)")


def find_missing_markers(labels: Collection[str]) -> set[str]:
    """Return the values among `labels` that mean "no label".

    SNLI's "-" counts, except beside "+" or as one of only two labels. "NA" counts only among numbers.
    """
    markers = {"NaN", "nan", *SPREADSHEET_ERRORS}
    others = set(labels) - markers - {""}
    if "+" not in others and len(others) > 2:
        markers.add("-")
    if all(map(is_number, others - markers - _NOT_AVAILABLE)):
        markers |= _NOT_AVAILABLE
    return markers.intersection(labels)


def merge_spellings(name: str, labels: Iterable[str], keep_labels: Collection[str]) -> dict[str, str]:
    """Map each label to the most frequent one that differs from it only in case, width or a trailing ".0".

    Labels in `keep_labels` map to themselves. Merged labels are reported in a warning about the file `name`.
    """
    canonical_by_key: dict[str, str] = {}
    canonical = {}
    for label, _ in Counter(labels).most_common():
        key = re.sub(r"^(-?\d+)\.0+$", r"\1", unicodedata.normalize("NFKC", label).casefold())
        most_frequent = canonical_by_key.setdefault(key, label)
        canonical[label] = label if label in keep_labels else most_frequent
    if merged := [label for label in canonical if canonical[label] != label]:
        merges = format_list([f"“{label}” → “{canonical[label]}”" for label in merged])
        warn("labels_merged", name=name, merges=merges, labels=merged)
    return canonical


def find_multi_labels(labels: Collection[str]) -> set[str]:
    """Return the values among `labels` that hold several labels, such as "0,1" or "['a', 'b']".

    A delimited value counts if its parts are integers or are all labels themselves, so "Arts, Culture" can
    be a class.
    """
    multi_labels = set()
    for label in labels:
        parts = set(_LABEL_DELIMITER.split(label)) - {""}
        if is_nested(label):
            if label.startswith("[") and len(parts) > 1 and not is_nested(label[1:-1]):
                multi_labels.add(label)
        elif len(parts) > 1 and all(part in labels or _CLASS_ID.fullmatch(part) for part in parts):
            multi_labels.add(label)
    return multi_labels


def are_scores(labels: Collection[str]) -> bool:
    """Return whether `labels` are continuous values: nearly all numbers, and not all integers."""
    numbers = [float(label.replace(",", ".")) for label in labels if is_number(label)]
    return len(numbers) >= 0.8 * len(labels) and not all(number.is_integer() for number in numbers)

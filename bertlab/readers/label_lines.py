"""Lines that hold a label and a text with no column separator: fastText, and "LABEL text" as in TREC."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import Literal

from bertlab.encoding import sample_evenly
from bertlab.errors import InputError, warn
from bertlab.readers.cells import Row, has_repeated_values
from bertlab.readers.titles import is_table_header

_FASTTEXT_LABEL = re.compile(r'(?<!\S)__label__([^\s,;"]++)(?: ?,)?(?!\S)')
_LABEL_PREFIX = re.compile(r'\s*+([^\s,;"]{1,40})[ \u3000]++([^\s,;])')
_LABEL_CODE = re.compile(r"[-+]?\d+(\.\d+)?|[A-Z][A-Z\d-]+|\w+[:_][\w:]+")  # 3, POS, DESC:manner, not_spam
_SAMPLE_SIZE = 300


def is_fasttext(lines: list[str]) -> bool:
    first_lines = list(islice(filter(str.strip, lines), 50))
    return sum(bool(_FASTTEXT_LABEL.search(line)) for line in first_lines) > len(first_lines) / 2


def parse_fasttext(name: str, lines: list[str]) -> Iterator[Row]:
    """Yield a header, then a row for each line. `__label__NAME` may precede or follow the text."""
    yield Row(0, ["text", "label"])
    for line_number, line in enumerate(lines, 1):
        labels = set(_FASTTEXT_LABEL.findall(line))
        if len(labels) > 1:
            raise InputError("several_labels", name=name, line=line_number, count=len(labels))
        yield Row(line_number, [_FASTTEXT_LABEL.sub("", line), "".join(labels)])


def get_label_prefix_evidence(lines: list[str]) -> Literal["strong", "weak", "none"]:
    """Rate the evidence that each line starts with its label. "weak" also fits lower-case prose."""
    sampled_lines = sample_evenly(list(filter(str.strip, lines)), _SAMPLE_SIZE)
    matches = [match for line in sampled_lines if "\t" not in line and (match := _LABEL_PREFIX.match(line))]
    counts = Counter(match[1] for match in matches)
    repeated_count = sum(count for count in counts.values() if count > 1)
    if repeated_count < 0.8 * len(sampled_lines) or not has_repeated_values(counts.elements()):
        return "none"
    if sum(bool(_LABEL_CODE.fullmatch(match[1])) for match in matches) >= 0.9 * len(matches):
        return "strong"
    sentence_start_count = sum(match[1][0].isupper() and not match[2].isupper() for match in matches)
    return "weak" if sentence_start_count < len(matches) / 2 else "none"


def parse_label_prefixes(name: str, lines: list[str]) -> Iterator[Row]:
    """Yield a header, then a row for each line, with the line's first word as its label."""
    if get_label_prefix_evidence(lines) == "weak":
        warn("label_prefix_inferred", name=name)
    yield Row(0, ["text", "label"])
    for line_number, line in enumerate(lines, 1):
        label, text, *_ = *line.split(maxsplit=1), "", ""
        if line_number > 1 or not is_table_header([label, text]):
            yield Row(line_number, [text, label])

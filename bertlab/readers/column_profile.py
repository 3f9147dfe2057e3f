"""Statistics of a table's columns, from which their roles are inferred."""

import re
from collections import Counter
from dataclasses import dataclass
from functools import cached_property

from bertlab.encoding import HAN_PATTERN, sample_evenly
from bertlab.readers import titles
from bertlab.readers.cells import Row, is_nested, is_number
from bertlab.readers.labels import MAX_CLASSES, are_scores, find_missing_markers, find_multi_labels

_SAMPLE_SIZE = 2000  # rows
_IDENTIFIER = re.compile(r"(?=\S*(\d|://))[!-~]+")  # r17, img_001.jpg, a URL
_MAX_LABEL_WORDS = 5


@dataclass(frozen=True, eq=False)
class ColumnProfile:
    index: int
    first_cell: str  # which may be a title
    values: list[str]  # a sample of the other cells

    @cached_property
    def title(self) -> str:
        """The normalised first cell; empty if it recurs as a value, as a class named "target" would."""
        return "" if self.first_cell in self.values else titles.normalize_title(self.first_cell)

    @cached_property
    def non_empty_values(self) -> list[str]:
        return [value for value in self.values if value]

    @cached_property
    def counts(self) -> Counter[str]:
        """The count of each case-folded value, excluding missing-value markers."""
        missing = find_missing_markers(set(self.non_empty_values))
        return Counter(value.casefold() for value in self.non_empty_values if value not in missing)

    @cached_property
    def character_count(self) -> int:
        return sum(map(len, self.values))

    @cached_property
    def mean_word_count(self) -> float:
        """The mean number of words per cell; 0 for numbers, dates and identifiers."""
        text = " ".join(value[:200] for value in self.non_empty_values)
        if sum(map(str.isalpha, text)) <= 0.5 * len(text.replace(" ", "")):
            return 0
        if all(map(_IDENTIFIER.fullmatch, self.non_empty_values)):
            return 0
        return (len(HAN_PATTERN.sub("", text).split()) + len(HAN_PATTERN.findall(text)) / 1.6) / len(
            self.non_empty_values
        )

    @property
    def is_short(self) -> bool:
        return self.mean_word_count < _MAX_LABEL_WORDS

    @cached_property
    def is_numeric(self) -> bool:
        return bool(self.counts) and all(map(is_number, self.counts))

    @property
    def is_flag(self) -> bool:
        return bool(self.counts) and self.counts.keys() <= {"0", "1", "0.0", "1.0", "true", "false"}

    @cached_property
    def is_score(self) -> bool:
        return are_scores(self.counts)

    @cached_property
    def is_nested(self) -> bool:
        return sum(map(is_nested, self.non_empty_values)) > len(self.non_empty_values) / 2

    @property
    def is_index(self) -> bool:
        is_counter = len(self.counts) == len(self.values) > 2 and all(map(str.isdigit, self.values))
        return is_counter or self.title in titles.INDEX

    @property
    def is_metadata(self) -> bool:
        """Whether the title names a property such as a date or a length. A 0/1 column is a label even so."""
        return not self.is_flag and (
            self.title in titles.METADATA or self.title.endswith(("length", "count"))
        )

    @cached_property
    def is_categorical(self) -> bool:
        """Whether the values are a small set of classes, nearly all of which recur."""
        class_count, row_count = len(self.counts), self.counts.total()
        singleton_count = sum(count == 1 for count in self.counts.values())
        if not 0 < class_count <= min(MAX_CLASSES, max(3, row_count / 2)):
            return False
        if self.is_numeric and class_count > 20:  # a measurement has rare values in its tails
            return singleton_count <= class_count / 10
        return singleton_count <= max(3, row_count / 5)

    @cached_property
    def has_multi_labels(self) -> bool:
        return self.is_short and len(find_multi_labels(self.counts)) >= max(1, len(self.counts) / 5)

    @property
    def is_free_text(self) -> bool:
        """Whether the values cannot be labels, regardless of the title."""
        is_mostly_unique = len(self.counts) > max(3, self.counts.total() / 2)
        if not is_mostly_unique or self.is_nested or self.has_multi_labels:
            return False
        return self.mean_word_count >= 2.5

    def is_as_full_as(self, other: "ColumnProfile") -> bool:
        """Return whether this column has as many non-empty cells as `other`, within 1 cell or 5%."""
        return len(other.non_empty_values) - len(self.non_empty_values) <= max(
            1, len(other.non_empty_values) / 20
        )

    def is_equivalent_to(self, other: "ColumnProfile") -> bool:
        """Return whether both columns partition the rows identically, as a class id and its name do."""
        pair_count = len(set(zip(self.values, other.values, strict=True)))
        return pair_count == len(set(self.values)) == len(set(other.values))

    def is_additional_text(self, main_text: "ColumnProfile") -> bool:
        if self.title in titles.FIRST_TEXT + titles.SECOND_TEXT:
            return len(self.counts) > 1 and not self.is_numeric
        if self.is_nested or self.is_metadata or self.title.endswith(titles.NOT_TEXT_SUFFIXES):
            return False
        if len(self.counts) > len(self.non_empty_values) / 5:
            return self.mean_word_count >= min(2.5, max(0.7 * main_text.mean_word_count, 1))
        return len(self.counts) > 1 and not self.is_short  # a few questions, each with many answers


def profile_columns(rows: list[Row]) -> list[ColumnProfile]:
    body = sample_evenly(rows[1:], _SAMPLE_SIZE)
    return [
        ColumnProfile(index, first_cell.strip(), [row.cells[index].strip() for row in body])
        for index, first_cell in enumerate(rows[0].cells)
    ]

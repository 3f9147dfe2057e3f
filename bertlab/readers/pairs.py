"""Read minimal pairs: one acceptable and one unacceptable sentence per row."""

import re
from dataclasses import dataclass

from bertlab.encoding import HAN_PATTERN
from bertlab.errors import InputError
from bertlab.readers import files
from bertlab.readers.cells import Row
from bertlab.readers.column_profile import ColumnProfile, profile_columns
from bertlab.readers.raw_table import read_raw_table

# Recognised column titles, each optionally combined with a word for "sentence".
_GOOD_TITLES = "good grammatical correct right acceptable 正确 对 好 合语法".split()
_BAD_TITLES = "bad ungrammatical incorrect wrong unacceptable 错误 错 坏 病 不正确 不合语法".split()
_SENTENCE_WORD = re.compile(r"sentences?|sent?|text|example|句子|句|文本")
_MAX_TITLE_ROWS = 4


@dataclass(frozen=True)
class Pair:
    line: int
    good: str
    bad: str


def read_pairs(source: files.Source, *, encoding: str | None = None, sheet: str | None = None) -> list[Pair]:
    """Read BLiMP's JSON Lines, a table with "good" and "bad" columns, or two untitled ones (good first)."""
    raw_table = read_raw_table(files.read_source(source, encoding, sheet))
    for index, row in enumerate(raw_table.rows[:_MAX_TITLE_ROWS]):
        good, bad = _find_column(row, _GOOD_TITLES), _find_column(row, _BAD_TITLES)
        if good is not None and bad is not None:
            rows = raw_table.rows[index + 1 :]
            break
    else:
        if len(raw_table.rows[0].cells) != 2 or raw_table.has_header or _has_other_titles(raw_table.rows):
            raise InputError("no_pair_columns", name=raw_table.name)
        if sum(map(_is_label_column, profile_columns(raw_table.rows))) == 1:
            raise InputError("not_minimal_pairs", name=raw_table.name)
        rows, good, bad = raw_table.rows, 0, 1
    if not rows:
        raise InputError("empty_file", name=raw_table.name)
    return [Pair(row.line, row.cells[good].strip(), row.cells[bad].strip()) for row in rows]


def _is_label_column(column: ColumnProfile) -> bool:
    return column.is_numeric or (len(column.values) > 5 and column.is_categorical and column.is_short)


def _normalize_title(title: str) -> str:
    return re.sub(r"[\W_的]", "", _SENTENCE_WORD.sub("", title.lower()))


def _find_column(row: Row, titles: list[str]) -> int | None:
    return next((index for index, cell in enumerate(row.cells) if _normalize_title(cell) in titles), None)


def _has_other_titles(rows: list[Row]) -> bool:
    """Return whether row 0 has titles that do not identify the good column, such as "Sentence 1"."""

    def is_one_word(cell: str) -> bool:
        return len(cell.split()) == 1 and not HAN_PATTERN.search(cell)

    def is_title(cell: str) -> bool:
        is_numbered = bool(_SENTENCE_WORD.search(cell.lower())) and len(_normalize_title(cell)) < 2
        return (
            is_numbered
            or _normalize_title(cell) in _GOOD_TITLES + _BAD_TITLES
            or (is_one_word(cell) and has_sentences_below)
        )

    has_sentences_below = not all(is_one_word(row.cells[0]) for row in rows[1:20])
    return all(map(is_title, rows[0].cells))

"""Detect the column layout of files with one word per line: treebanks and tagged words."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import groupby, islice
from typing import Literal, NamedTuple

from bertlab.encoding import HAN_PATTERN
from bertlab.readers import titles
from bertlab.readers.cells import unquote

WORD_ID = re.compile(r"\d{1,6}([-.]\d+)?", re.ASCII)  # 3, the range 1-2, or the empty node 2.1
COMMENT = re.compile(r"\s*+-DOCSTART-|# id\s|# [\w .-]++=|# new(doc|par)\b")
_GLOBAL_COLUMNS = re.compile(r"#\s*global\.columns\s*=(.*)")
# A tag's first letter: B begins, I or M is inside, E or L ends, and S, U or W is an entity by itself.
_ENTITY_TAG = re.compile(r"O|[BIMELSUW]([-_].+)?")
_TAG_CODE = re.compile(r"[A-Z][A-Z0-9$]*+([-_]\S++)?")
_IDENTIFIER = re.compile(r"(?=\S*\d)[!-~]+")  # 3, 1-2, doc17
_PLACEHOLDERS = {"", "_", "-", "*"}
_SAMPLE_SIZE = 300


class TreebankColumns(NamedTuple):
    word: int
    tag: int | None
    head: int | None
    relation: int | None


CONLL_U = TreebankColumns(word=1, tag=3, head=6, relation=7)
_CONLL_2009 = TreebankColumns(word=1, tag=4, head=8, relation=10)


def is_entity_scheme(tags: Sequence[str]) -> bool:
    """Return whether `tags` follow the BIO, BIOES, BMES or BILOU scheme."""
    return all(map(_ENTITY_TAG.fullmatch, tags)) and any(tag == "B" or len(tag) > 1 for tag in tags)


def get_declared_columns(lines: list[str]) -> list[str]:
    """Return the column names in CoNLL-U Plus's `global.columns` comment, if there is one."""
    declaration = next(filter(None, map(_GLOBAL_COLUMNS.match, lines[:10])), None)
    return declaration[1].split() if declaration else []


def find_treebank_columns(lines: list[str]) -> TreebankColumns | None:
    """Return the layout of a CoNLL-U, CoNLL-U Plus or CoNLL-2009 file, or None for any other file."""
    if names := get_declared_columns(lines):
        if names[0] != "ID" or "FORM" not in names or not {"UPOS", "HEAD"}.intersection(names):
            return None
        others = (names.index(name) if name in names else None for name in ("UPOS", "HEAD", "DEPREL"))
        return TreebankColumns(names.index("FORM"), *others)
    word_lines = (line for line in lines if line.strip() and not line.lstrip().startswith("#"))
    rows = [line.strip().split("\t") for line in islice(word_lines, _SAMPLE_SIZE)]
    for columns in (_CONLL_2009, CONLL_U):
        if sum(_fits_layout(cells, columns) for cells in rows) > len(rows) / 2:
            return columns
    return None


def _fits_layout(cells: list[str], columns: TreebankColumns) -> bool:
    assert columns.head and columns.relation
    if len(cells) < (12 if columns is _CONLL_2009 else 8) or not WORD_ID.fullmatch(cells[0]):
        return False
    head, relation = cells[columns.head].strip(), cells[columns.relation].strip()
    is_word = " " not in cells[columns.word].strip() + relation
    return is_word and (head == "_" or head.isdecimal()) and not relation.isdecimal()


def blank_title_lines(lines: list[str]) -> list[str]:
    """Return `lines` with "" for each title above tab-separated words: a line with no tab and no tag."""
    first = next((index for index, line in enumerate(lines[:10]) if "\t" in line.strip()), 0)
    cells = {cell for line in lines[first : first + _SAMPLE_SIZE] for cell in split_cells(line[:1000])[1:]}
    is_tabbed = all("\t" in line for line in lines[first : first + 3] if line.strip())
    leading_lines = [
        line if not is_tabbed or COMMENT.match(line) or cells.intersection(line.split()[-1:]) else ""
        for line in lines[:first]
    ]
    return leading_lines + lines[first:]


def split_cells(line: str) -> list[str]:
    cells = map(str.strip, line.rstrip().split("\t")) if "\t" in line.strip() else line.split()
    return list(map(unquote, cells) if '"' in line else cells)


class TagColumns(NamedTuple):
    word: int
    tag: int
    width: int  # the most common number of cells per line
    has_header: bool
    has_sentence_ids: bool  # in the first column
    alternatives: list[int]  # other columns that could be the tags too, in a file with no header


def find_tag_columns(lines: list[str], sample_size: int = 20_000) -> TagColumns | None:
    """Return the word and tag columns, or None if the values do not look like words and tags."""
    rows = _sample_rows(lines, sample_size)
    header = get_declared_columns(lines)
    has_header = bool(not header and rows) and _is_header(rows[0], rows[1:])
    if has_header:
        header = rows.pop(0)
    if not rows:
        return None
    width = Counter(map(len, rows)).most_common(1)[0][0]
    full_rows = [cells for cells in rows if len(cells) >= width]
    if width < 2 or sum(len(cells) == width for cells in rows) < len(rows) / 2:
        return None
    columns = [[cells[index] for cells in full_rows] for index in range(width)]
    word = titles.find_title(header[:width], titles.WORD)
    if word is None:
        word = _find_word_column(columns)
    if not _are_words(columns[word]):
        return None
    tag = find_tag_column(columns, word, header[:width])
    if tag is None:
        return None
    id_run_count = len(list(groupby(filter(None, columns[0]))))
    alternatives = [
        index
        for index in _find_tag_candidates(columns, word, header)
        if index != tag and _is_varied(columns[index])
    ]
    if header or (_are_entity_tags(columns[tag]) and all(index < tag for index in alternatives)):
        alternatives = []
    return TagColumns(
        word,
        tag,
        width,
        has_header,
        has_sentence_ids=tag > word > 0 and id_run_count <= len(full_rows) / 2,
        alternatives=alternatives,
    )


def _sample_rows(lines: list[str], sample_size: int) -> list[list[str]]:
    word_lines = (line for line in lines if line.strip() and not COMMENT.match(line))
    return [split_cells(line[:1000]) for line in islice(word_lines, sample_size)]


def _is_header(cells: list[str], rows: list[list[str]]) -> bool:
    if titles.find_title(cells, titles.WORD) is None:
        return False
    if titles.find_title(cells, titles.TAG) is not None:
        return True
    return _has_entity_tag(rows[:_SAMPLE_SIZE]) and not any(map(_ENTITY_TAG.fullmatch, cells))


def _has_entity_tag(rows: list[list[str]]) -> bool:
    return any(len(cell) > 2 and _ENTITY_TAG.fullmatch(cell) for cells in rows for cell in cells)


def _find_word_column(columns: list[list[str]]) -> int:
    """Return the index of the first column that contains neither ids nor, in a two-column file, tags."""
    if len(columns) > 2:
        id_counts = (sum(bool(_IDENTIFIER.fullmatch(cell)) for cell in cells) for cells in columns[:-1])
        return next((index for index, count in enumerate(id_counts) if count < 0.8 * len(columns[0])), 0)
    first, second = map(set, columns)
    if _are_entity_tags(columns[1]):
        return 0
    return 1 if is_entity_scheme(list(first)) or len(second) > 1.3 * len(first) else 0


def _are_words(cells: list[str]) -> bool:
    spaced_count = sum(" " in cell for cell in cells)
    return spaced_count <= len(cells) / 4 and len(HAN_PATTERN.findall("".join(cells))) <= 4 * len(cells)


def _are_entity_tags(cells: list[str]) -> bool:
    counts = Counter(cells)
    return sum(counts[tag] for tag in counts if _ENTITY_TAG.fullmatch(tag)) >= 0.95 * len(cells)


def _is_varied(cells: list[str]) -> bool:
    return len(set(cells[1:])) > 1  # the first cell may be a title


def _find_tag_candidates(columns: list[list[str]], word: int, header: list[str]) -> list[int]:
    """Return the columns that hold a small set of short values, and are not ids before the words."""
    max_distinct = max(20, 0.6 * len(set(columns[word])))
    candidates = []
    for index, cells in enumerate(columns):
        tags = [cell for cell in cells if cell not in _PLACEHOLDERS]
        prose_count = sum(" " in tag or bool(re.search(r"[a-z][.,!?]$", tag)) for tag in tags)
        is_notes = titles.find_title(header[index : index + 1], titles.NOTES + titles.INDEX) is not None
        is_filled = len(tags) > len(cells) / 2 or (tags and "" not in cells and len(columns) == 2)
        is_tag_set = len(set(tags)) <= max_distinct and prose_count <= len(tags) / 10
        is_leading_id = index < word and len(columns) > 2 and not header
        if index != word and not is_leading_id and is_filled and is_tag_set and not is_notes:
            candidates.append(index)
    return candidates


def find_tag_column(columns: list[list[str]], word: int, header: list[str]) -> int | None:
    """Return the column titled as tags; else the last with entity tags; else the last with tag-like values.

    `header` is empty if the columns have no titles.
    """
    if not (candidates := _find_tag_candidates(columns, word, header)):
        return None
    if (
        header
        and (titled := titles.find_title([header[i] for i in candidates if i < len(header)], titles.TAG))
        is not None
    ):
        return candidates[titled]
    selected, selected_types = None, set[str]()
    for index in candidates:
        entity_types = {tag[2:] for tag in columns[index]} - {""}
        # Entities follow noun-phrase chunks in CoNLL-2003, and nested entities follow entities in GermEval.
        if entity_types:
            is_nested = bool(entity_types & selected_types)
        else:
            is_nested = bool(selected_types) and "NP" not in selected_types
        if _are_entity_tags(columns[index]) and not is_nested:
            selected, selected_types = index, entity_types
    if selected is not None:
        return selected
    return max(candidates, key=lambda index: (_is_varied(columns[index]), index))


def _are_codes(tags: list[str]) -> bool:
    return sum(bool(_TAG_CODE.fullmatch(tag)) for tag in tags) > len(tags) / 2


def get_tagged_evidence(lines: list[str]) -> Literal["strong", "weak", "none"]:
    """Rate the evidence that `lines` are words with tags. "weak" also fits a table of one-word texts."""
    columns = find_tag_columns(lines, _SAMPLE_SIZE)
    if columns is None:
        return "none"
    rows = [cells for cells in _sample_rows(lines, _SAMPLE_SIZE) if len(cells) >= columns.width]
    tags = [cells[columns.tag] for cells in rows[columns.has_header :]]
    if _are_entity_tags(tags) and _has_entity_tag([tags]):
        return "strong"
    first_lines = list(islice(lines, _SAMPLE_SIZE))
    block_count = len(re.split(r"\n\s*\n", "\n".join(first_lines).strip()))
    has_sentence_breaks = 3 <= block_count <= len(rows) / 2
    are_codes = _are_codes(tags)
    has_punctuation = any(cells[columns.word] in (".", ",", "。", "，") for cells in rows)
    if has_sentence_breaks and (are_codes or columns.has_header or (has_punctuation and columns.width == 2)):
        return "strong"
    if not any("\t" in line.strip() for line in first_lines):
        if columns.width > 4 and not has_sentence_breaks:  # sentences of equal length
            return "none"
        return "strong" if are_codes and len(rows) > 1 else "weak"
    has_text_column = sum(any(" " in cell for cell in cells) for cells in rows) > len(rows) / 2
    return "none" if has_text_column and not (has_sentence_breaks or columns.has_header) else "weak"

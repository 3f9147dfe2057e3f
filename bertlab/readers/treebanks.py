"""CoNLL-U, CoNLL-U Plus and CoNLL-2009: sentences with their tags and trees."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import overload

from bertlab.errors import InputError, warn
from bertlab.readers import files
from bertlab.readers.conll import CONLL_U, WORD_ID, TreebankColumns, find_treebank_columns
from bertlab.readers.formats import Document, open_document


@dataclass(frozen=True)
class Sentence:
    line: int
    words: list[str]
    tags: list[str | None]  # None where the file has "_"
    heads: list[int | None]  # the index of each word's syntactic head; None for the root, or where unknown
    relations: list[str | None]


class Treebank(Sequence[Sentence]):
    """CoNLL-U sentences, stored as text (a tenth of their parsed size) and parsed on access."""

    def __init__(self, name: str, blocks: list[tuple[int, str]], columns: TreebankColumns) -> None:
        self.name, self._blocks, self._columns = name, blocks, columns

    def __len__(self) -> int:
        return len(self._blocks)

    @overload
    def __getitem__(self, index: int) -> Sentence: ...
    @overload
    def __getitem__(self, index: slice) -> "Treebank": ...
    def __getitem__(self, index: int | slice) -> "Sentence | Treebank":
        if isinstance(index, slice):
            return Treebank(self.name, self._blocks[index], self._columns)
        return _parse_sentence(self.name, self._columns, *self._blocks[index])


def _parse_sentence(name: str, columns: TreebankColumns, start_line: int, block: str) -> Sentence:
    min_width = 1 + max(index for index in columns if index is not None)
    rows: list[tuple[int, list[str]]] = []
    for line_number, line in enumerate(block.split("\n"), start_line):
        if line.lstrip().startswith("#"):
            continue
        cells = [cell.strip() for cell in line.split("\t")]
        if len(cells) < min_width or not WORD_ID.fullmatch(cells[0]):
            raise InputError("bad_conllu", name=name, line=line_number)
        if cells[0].isdigit():  # not a range such as 1-2, nor an empty node such as 2.1
            if int(cells[0]) != len(rows) + 1:
                raise InputError("bad_word_number", name=name, line=line_number, expected=len(rows) + 1)
            rows.append((line_number, cells))

    def get_values(index: int | None) -> list[str | None]:
        return [None if index is None or cells[index] in ("_", "") else cells[index] for _, cells in rows]

    heads: list[int | None] = []
    for (line_number, _), head in zip(rows, get_values(columns.head), strict=True):
        if head and not (head.isdecimal() and int(head) <= len(rows)):
            raise InputError("bad_head", name=name, line=line_number, head=head)
        heads.append(int(head) - 1 if head and head != "0" else None)
    words = [cells[columns.word] for _, cells in rows]
    return Sentence(start_line, words, get_values(columns.tag), heads, get_values(columns.relation))


def split_blocks(lines: list[str]) -> Iterator[tuple[int, list[str]]]:
    """Yield (first line number, lines) for each block of consecutive non-blank lines."""
    for is_non_blank, group in groupby(enumerate(lines, 1), lambda pair: bool(pair[1].strip())):
        if is_non_blank:
            line_numbers, texts = zip(*group, strict=True)
            yield line_numbers[0], list(texts)


def parse_treebank(document: Document) -> Treebank:
    name, columns = document.file.name, find_treebank_columns(document.lines) or CONLL_U
    blocks = [(start, "\n".join(block)) for start, block in split_blocks(document.lines)]
    files.check_row_count(name, len(blocks))
    blocks = [block for block in blocks if _parse_sentence(name, columns, *block).words]
    if not blocks:
        raise InputError("empty_file", name=name)
    return Treebank(name, blocks, columns)


def warn_if_no_trees(treebank: Treebank) -> Treebank:
    """Return `treebank`, with a warning if no word has both a syntactic head and a relation."""
    arcs = (arc for sentence in treebank for arc in zip(sentence.heads, sentence.relations, strict=True))
    if not any(head is not None and relation for head, relation in arcs):
        warn("no_trees", name=treebank.name)
    return treebank


def read_treebank(source: files.Source, *, encoding: str | None = None) -> Treebank:
    return warn_if_no_trees(parse_treebank(open_document(files.read_source(source, encoding), "treebank")))

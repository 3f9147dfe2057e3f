"""Sentences with a tag for each word, from any supported format."""

import re
import sys
from collections.abc import Collection, Iterator, Sequence

from bertlab.errors import InputError, warn
from bertlab.readers import conll, files, tagged_records
from bertlab.readers.cells import Row
from bertlab.readers.formats import SLASH_TAGGED_WORD, Document, open_document
from bertlab.readers.labels import merge_spellings
from bertlab.readers.tagged_records import TaggedWords
from bertlab.readers.treebanks import Sentence, parse_treebank, split_blocks

# People's Daily starts a line with its id, and brackets compounds: [中央/n 电台/n]nt
_LINE_ID = re.compile(r"^\s*\d{8}-\d+-\d+-\d+/m")
_COMPOUND_BRACKET = re.compile(r"(?<!\S)\[(?=[^\s/])|(?<=[A-Za-z])\]/?[A-Za-z]+(?!\S)")


def read_tagged(
    source: files.Source, *, encoding: str | None = None, keep_labels: Collection[str] = ()
) -> Sequence[Sentence]:
    """Read CoNLL columns, a treebank, `word/tag` lines, or JSON or Parquet with tag lists or entity spans.

    Tags that differ only in case are merged with a warning, unless they are in `keep_labels`.
    """
    document = open_document(
        files.read_source(source, encoding, keep_labels=keep_labels), "tagged", "treebank"
    )
    return parse_treebank(document) if document.kind == "treebank" else parse_sentences(document)


@files.disable_gc()
def parse_sentences(document: Document) -> list[Sentence]:
    name = document.file.name
    match document.format:
        case "token_lists":
            parser = tagged_records.parse_token_lists(name, document.records)
        case "spans":
            parser = tagged_records.parse_span_records(name, document.records)
        case "slash_tags":
            parser = _parse_slash_tags(name, document.lines)
        case _:
            parser = _parse_columns(name, conll.blank_title_lines(document.lines))
    parsed = []
    for line, words, tags in parser:
        if words:
            parsed.append((line, list(map(sys.intern, words)), list(map(sys.intern, tags))))
            files.check_row_count(name, len(parsed))
    if not parsed:
        raise InputError("empty_file", name=name)
    all_tags = (tag for _, _, tags in parsed for tag in tags if tag not in ("_", ""))
    canonical = merge_spellings(name, all_tags, document.file.keep_labels)
    return [
        Sentence(
            line=line,
            words=words,
            tags=list(map(canonical.get, tags)),
            heads=[None] * len(words),
            relations=[None] * len(words),
        )
        for line, words, tags in parsed
    ]


def _parse_slash_tags(name: str, lines: list[str]) -> Iterator[TaggedWords]:
    for line_number, line in enumerate(lines, 1):
        words, tags = [], []
        for token in _COMPOUND_BRACKET.sub("", _LINE_ID.sub("", line)).split():
            if not (match := SLASH_TAGGED_WORD.fullmatch(token)):
                raise InputError("missing_slash_tag", name=name, line=line_number, word=token[:40])
            words.append(match[1])
            tags.append(match[2])
        yield line_number, words, tags


def _parse_columns(name: str, lines: list[str]) -> Iterator[TaggedWords]:
    columns = conll.find_tag_columns(lines)
    if columns is None:
        raise InputError("no_tag_column", name=name)
    if columns.alternatives:
        others = ", ".join(str(index + 1) for index in columns.alternatives)
        warn("tag_column_inferred", name=name, column=columns.tag + 1, others=others)
    expects_header = columns.has_header
    for start_line, block in split_blocks(lines):
        rows = list(_split_rows(name, start_line, block, columns))
        if expects_header and rows:
            rows, expects_header = rows[1:], False
        sentences: list[list[Row]] = []
        for row in rows:
            if not sentences or (
                columns.has_sentence_ids and row.cells[0] not in ("", sentences[-1][0].cells[0])
            ):
                sentences.append([])
            sentences[-1].append(row)
        for sentence in sentences:
            words, tags = ([row.cells[index] for row in sentence] for index in (columns.word, columns.tag))
            yield sentence[0].line, words, tags


def _split_rows(name: str, start_line: int, block: list[str], columns: conll.TagColumns) -> Iterator[Row]:
    for line_number, line in enumerate(block, start_line):
        cells = conll.split_cells(line)
        # "#" is a word only in the word column of a full line.
        is_comment = cells[0] == "#" and (
            columns.word > 0 or (line.startswith("# ") and len(cells) != columns.width)
        )
        if is_comment or conll.COMMENT.match(line):
            continue
        if line[0].isspace() and len(cells) == columns.width - 1:  # a tagged space, among characters
            continue
        # With tabs, trailing columns such as notes may be absent on some lines.
        is_complete = "\t" in line and len(cells) > max(columns.word, columns.tag)
        if len(cells) != columns.width and not is_complete:
            raise InputError(
                "bad_tagged_line", name=name, line=line_number, actual=len(cells), expected=columns.width
            )
        yield Row(line_number, cells)

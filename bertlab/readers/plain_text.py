"""Parse plain text into paragraphs of sentences."""

import re
from itertools import islice, pairwise
from statistics import median

from bertlab.encoding import HAN_PATTERN
from bertlab.readers import files
from bertlab.readers.formats import open_document
from bertlab.readers.tagged import parse_sentences
from bertlab.readers.treebanks import Treebank, parse_treebank, split_blocks, warn_if_no_trees

# After Chinese sentence marks; or after Western ones, before what could start a sentence.
_SENTENCE_END = re.compile(
    r"(?:(?<=[。！？])|(?<=[。！？][”’」』）]))(?![。！？”’」』）])\s*"
    r"|(?:(?<=[.!?])|(?<=[.!?][\"”’')]))(?<!\b[A-Z]\.)(?<!\b(?:Mr|Ms|Dr|St|vs|No)\.)(?<!\bMrs\.)\s+(?=[\"“‘'(]?[^\Wa-z])"
)
_END_PUNCTUATION = tuple("。！？.!?…")
_CLOSING_PUNCTUATION = "\"”’」』）')"
_SAMPLE_LINES = 2000
_MAX_WRAP_WIDTH = 200  # characters; longer lines are paragraphs


def read_text(source: files.Source, *, encoding: str | None = None) -> list[list[str]]:
    """Read a plain text file as a list of paragraphs, each a list of sentences."""
    document = open_document(files.read_source(source, encoding), "plain")
    return _parse_paragraphs(document.file.name, document.lines)


def read_corpus(source: files.Source, *, encoding: str | None = None) -> Treebank | list[str]:
    """Return a `Treebank` if `source` is a treebank, and otherwise its sentences without tags."""
    document = open_document(files.read_source(source, encoding), "plain", "treebank", "tagged")
    if document.kind == "treebank":
        return warn_if_no_trees(parse_treebank(document))
    if document.kind == "tagged":
        return [_join_text(sentence.words) for sentence in parse_sentences(document)]
    return [
        sentence
        for paragraph in _parse_paragraphs(document.file.name, document.lines)
        for sentence in paragraph
    ]


def split_sentences(paragraph: str) -> list[str]:
    return [sentence.strip() for sentence in _SENTENCE_END.split(paragraph) if sentence.strip()]


def _join_text(parts: list[str]) -> str:
    """Join `parts` with spaces, or without them for Chinese, which has none and can wrap anywhere."""
    is_chinese = sum(bool(HAN_PATTERN.search(part)) for part in parts) >= len(parts) / 2
    return ("" if is_chinese else " ").join(parts)


def _is_sentence_end(line: str) -> bool:
    return line.rstrip(_CLOSING_PUNCTUATION).endswith(_END_PUNCTUATION)


def _detect_wrap_width(sample: list[str]) -> float | None:
    """Return the wrap width in characters, or None if `sample` is not hard-wrapped.

    In hard-wrapped text, lines that end in mid-sentence are about as long as the longest lines.
    """
    unterminated_lengths = [len(line) for line in sample if not _is_sentence_end(line)]
    sentence_count = sum(line.count(mark) for line in sample for mark in _END_PUNCTUATION)
    if len(unterminated_lengths) < len(sample) / 4 or sentence_count < len(sample) / 10:
        return None
    width = median(unterminated_lengths)
    p95_length = sorted(map(len, sample))[len(sample) * 19 // 20]
    similar_count = sum(abs(length - width) <= width / 4 for length in unterminated_lengths)
    return (
        width
        if 0.6 * p95_length <= width <= _MAX_WRAP_WIDTH and similar_count >= 0.7 * len(unterminated_lengths)
        else None
    )


def _get_indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def _unwrap_lines(block: list[str], width: float | None, is_one_paragraph: bool) -> list[str]:
    """Join each hard-wrapped line in `block` with its continuation."""
    line_groups = [[block[0].strip()]]
    for previous_line, line in pairwise(block):
        last, text = line_groups[-1][-1], line.strip()
        if width is None:
            is_wrapped = is_one_paragraph and (text[0].islower() or last.endswith(tuple(",;，、；")))
        elif _get_indent(line) > _get_indent(previous_line):  # an indent starts a paragraph
            is_wrapped = False
        elif _is_sentence_end(last):
            is_wrapped = len(last) >= 0.9 * width
        else:
            is_wrapped = len(line_groups[-1]) > 1 or len(last) > width / 2  # a short line is a heading
        if is_wrapped:
            line_groups[-1].append(text)
        else:
            line_groups.append([text])
    return list(map(_join_text, line_groups))


@files.disable_gc()
def _parse_paragraphs(name: str, lines: list[str]) -> list[list[str]]:
    """Split `lines` into paragraphs at blank lines or, if there are none, after each unwrapped line."""
    sample = list(islice(filter(None, map(str.strip, lines)), _SAMPLE_LINES))
    width = _detect_wrap_width(sample)
    blocks = [block for _, block in split_blocks(lines)]
    if len(blocks) > 1:
        passages = [_unwrap_lines(block, width, is_one_paragraph=True) for block in blocks]
    else:
        passages = [[line] for line in _unwrap_lines(blocks[0], width, is_one_paragraph=False)]
    paragraphs, sentence_count = [], 0
    for passage in passages:
        paragraphs.append([sentence for line in passage for sentence in split_sentences(line)])
        sentence_count += len(paragraphs[-1])
        files.check_row_count(name, sentence_count)
    return paragraphs

"""Records with token and tag lists, or with a text and entity spans, as words and BIO tags."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

from bertlab.encoding import HAN_PATTERN, sample_evenly
from bertlab.errors import InputError, warn
from bertlab.readers import titles
from bertlab.readers.cells import format_cell
from bertlab.readers.conll import find_tag_column
from bertlab.readers.records import Record, unwrap_singleton

TaggedWords = tuple[int, list[str], list[str]]  # line number, words, tags

_SPAN_KEYS = {
    "start": ["start", "startoffset", "startidx", "startpos", "begin"],
    "end": ["end", "endoffset", "endidx", "endpos"],
    "type": ["label", "labels", "type", "labeltype", "entitytype", "tag"],
    "text": ["text", "entity", "value", "word", "mention"],
}
_UNSPACED = rf"{HAN_PATTERN.pattern}|[\u3040-\u30ff]"  # Chinese characters and kana are tagged one by one
_LETTER = rf"(?:(?!{_UNSPACED})[\w\u0300-\u036f])"
_WORD = re.compile(rf"{_LETTER}+(?:(?:['’]|(?<=\d)[.,](?=\d)){_LETTER}+)*|\S")
_SURROGATE = re.compile("[\ud800-\udfff]")  # JSON can encode a lone surrogate
_WORD_INTERIOR = re.compile(rf"(?<={_LETTER}){_LETTER}")


class _Span(NamedTuple):
    start: int
    end: int  # as in the file: exclusive or inclusive
    type: str
    text: str | None  # the entity's own text, if the file has it


def _find_key(fields: dict[str, Any], known_titles: list[str]) -> str | None:
    index = titles.find_title(fields, known_titles)
    return None if index is None else list(fields)[index]


def _is_flat_list(value: Any) -> bool:
    return isinstance(value, list) and not any(isinstance(item, list | dict) for item in value)


def find_token_list_keys(records: list[Record]) -> tuple[str, str] | None:
    """Return the keys of the token list and the tag list, if most records have such lists of equal length."""
    sampled = [record.fields for record in sample_evenly(records, 300)]
    keys = [key for key, value in sampled[0].items() if _is_flat_list(value)]
    word = titles.find_title(keys, titles.WORD + titles.TEXT)
    if word is None:
        return None

    def is_aligned(fields: dict[str, Any], key: str) -> bool:
        words, values = fields.get(keys[word]), fields.get(key)
        return _is_flat_list(words) and _is_flat_list(values) and len(fields[key]) == len(fields[keys[word]])

    aligned_keys = [
        key for key in keys if 2 * sum(is_aligned(fields, key) for fields in sampled) >= len(sampled)
    ]
    aligned = [fields for fields in sampled if all(is_aligned(fields, key) for key in aligned_keys)]
    if keys[word] not in aligned_keys:
        return None
    columns = [[format_cell(item) for fields in aligned for item in fields[key]] for key in aligned_keys]
    tag = find_tag_column(columns, aligned_keys.index(keys[word]), aligned_keys)
    return None if tag is None else (keys[word], aligned_keys[tag])


def parse_token_lists(name: str, records: list[Record]) -> Iterator[TaggedWords]:
    keys = find_token_list_keys(records)
    assert keys
    for line, fields in records:
        words, tags = (fields.get(key, None) for key in keys)
        if (
            not (isinstance(words, list) and isinstance(tags, list))
            or len(words) != len(tags)
            or not _is_flat_list(words + tags)
        ):
            raise InputError("bad_token_lists", name=name, line=line, tokens=keys[0], tags=keys[1])
        yield line, list(map(format_cell, words)), list(map(format_cell, tags))


def _parse_spans(value: Any) -> list[_Span]:
    """Parse doccano's triples, CLUENER's nested objects, or objects with offsets. Raises ValueError."""
    try:
        if isinstance(value, dict):
            return [
                _Span(int(start), int(end), entity_type, text)
                for entity_type, offsets_by_text in value.items()
                for text, offsets in offsets_by_text.items()
                for start, end in offsets
            ]
        return [_parse_span(item) for item in value]
    except (TypeError, AttributeError, KeyError, OverflowError) as error:
        raise ValueError(value) from error


def _parse_span(item: Any) -> _Span:
    if isinstance(item, list):
        start, end, entity_type = item
        return _Span(int(start), int(end), format_cell(entity_type), None)
    values = {role: item[key] for role, keys in _SPAN_KEYS.items() if (key := _find_key(item, keys))}
    text = None if values.get("text") is None else format_cell(values["text"])
    return _Span(
        int(values["start"]), int(values["end"]), format_cell(unwrap_singleton(values["type"])), text
    )


def find_span_keys(records: list[Record]) -> tuple[str, str] | None:
    """Return the keys of the text and of its entity spans, if the records have them."""
    for _, fields in records[:1000]:
        strings = {key: value for key, value in fields.items() if isinstance(value, str)}
        text_key = _find_key(strings, [*titles.TEXT, "originaltext", "data"])
        for key, value in fields.items():
            try:
                if text_key and isinstance(value, list | dict) and _parse_spans(value):
                    return text_key, key
            except ValueError:
                continue
    return None


def parse_span_records(name: str, records: list[Record]) -> Iterator[TaggedWords]:
    keys = find_span_keys(records)
    assert keys
    annotated = []
    for line, fields in records:
        try:
            if not isinstance(text := fields.get(keys[0]), str):
                raise ValueError(text)
            annotated.append((line, text, _parse_spans(fields.get(keys[1]) or [])))
        except ValueError as error:
            raise InputError("bad_spans", name=name, line=line, text=keys[0], spans=keys[1]) from error
    end_shift = _infer_end_shift(name, annotated)
    overlap_lines = []
    for line, text, spans in annotated:
        outermost: list[_Span] = []
        for span in sorted(set(spans), key=lambda span: (span.start, -span.end, span.type)):
            if outermost and span.start < outermost[-1].end:
                overlap_lines.append(line)
            else:
                outermost.append(span._replace(end=span.end + end_shift))
        yield line, *_convert_to_bio(_SURROGATE.sub("\ufffd", text), outermost)
    if overlap_lines:
        warn("spans_overlap", name=name, count=len(overlap_lines), line=overlap_lines[0])


def _infer_end_shift(name: str, annotated: list[tuple[int, str, list[_Span]]]) -> int:
    """Return 0 if span ends are exclusive, or 1 if they are inclusive.

    Every span must fit its text. If both conventions fit, the one that splits fewer words wins, and then
    exclusive ends, which are the annotation tools' default.
    """
    mismatches: dict[int, list[tuple[int, _Span]]] = {0: [], 1: []}
    split_word_lines: dict[int, list[int]] = {0: [], 1: []}
    for line, text, spans in annotated:
        for span in spans:
            for shift in (0, 1):
                end = span.end + shift
                span_text = text[span.start : end]
                if not 0 <= span.start < end <= len(text) or span.text not in (None, span_text):
                    mismatches[shift].append((line, span))
                elif _WORD_INTERIOR.match(text, end):
                    split_word_lines[shift].append(line)
    shift = min((0, 1), key=lambda shift: (len(mismatches[shift]), len(split_word_lines[shift])))
    if mismatches[shift]:
        line, span = mismatches[shift][0]
        raise InputError("span_mismatch", name=name, line=line, start=span.start, end=span.end)
    if lines := split_word_lines[shift]:
        if len(lines) > max(5, sum(len(spans) for _, _, spans in annotated) / 5):  # such as token offsets
            raise InputError("spans_split_words", name=name, count=len(lines), line=lines[0])
        warn("spans_split_words", name=name, count=len(lines), line=lines[0])
    return shift


def _convert_to_bio(text: str, spans: list[_Span]) -> tuple[list[str], list[str]]:
    """Split `text` into words, and also at the boundaries of `spans`, which are sorted and disjoint."""
    boundaries = sorted({0, len(text), *(offset for span in spans for offset in span[:2])})
    matches = [match for start, end in pairwise(boundaries) for match in _WORD.finditer(text, start, end)]
    starts, tags = [match.start() for match in matches], ["O"] * len(matches)
    for span in spans:
        first, stop = bisect_left(starts, span.start), bisect_left(starts, span.end)
        for index in range(first, stop):
            tags[index] = f"{'B' if index == first else 'I'}-{span.type.strip()}"
    return [match[0] for match in matches], tags

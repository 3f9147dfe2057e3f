"""A tokenized input: its tokens, their character spans in the source text, and their grouping into words."""

import re
import sys
import unicodedata
from collections.abc import Container, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeVar

from bertlab.errors import InputError, check_type

T = TypeVar("T")

MAX_CHARACTERS = 20_000
MAX_TOKENS = 512  # for an input from a page or a file, even if the model accepts more
_BYTES_PER_TOKEN = 1000  # a `Token` with its strings, and its entries in the cached lists

HAN_PATTERN = re.compile("[\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003134f]")
_INNER_PUNCTUATION = re.compile(r"(?<=\w)['’](?=\w)|(?<=\d)[.,](?=\d)")  # didn't, 3.5


@dataclass(frozen=True)
class Token:
    token: str  # the vocabulary's spelling
    id: int
    segment_id: int
    sentence: int | None  # 0 in A, 1 in B, None where the tokenizer added it
    span: tuple[int, int]  # character offsets in that sentence
    source: str  # the text at `span`
    label: str  # display text
    role: str | None  # "cls", "sep", "mask", "unk" or "pad", for a special token
    word_id: int | None  # index of the pre-tokenizer's word that contains this token


@dataclass(frozen=True)
class Word:
    text: str
    positions: range  # of its subword tokens


@dataclass(frozen=True)
class Encoding:
    """`[CLS] A [SEP] B [SEP]`, or the model's own equivalent."""

    texts: tuple[str, ...]  # A, and B if there is one, with masks in the model's spelling
    token_infos: tuple[Token, ...]
    truncated_counts: tuple[int, int] = (0, 0)  # tokens truncated from A and from B
    truncated_mask_count: int = 0  # mask tokens among the truncated tokens
    masked_tokens: tuple[tuple[int, Token], ...] = ()  # (position, original token) for each masked token

    @property
    def nbytes(self) -> int:
        """The approximate size in memory, for a cache. Measuring every token would take milliseconds."""
        return _BYTES_PER_TOKEN * len(self.token_infos) + sum(map(sys.getsizeof, self.texts))

    @cached_property
    def tokens(self) -> list[str]:
        return [token.token for token in self.token_infos]

    @cached_property
    def labels(self) -> list[str]:
        return [token.label for token in self.token_infos]

    @cached_property
    def ids(self) -> list[int]:
        return [token.id for token in self.token_infos]

    @cached_property
    def segment_ids(self) -> list[int]:
        return [token.segment_id for token in self.token_infos]

    @cached_property
    def sentence_ids(self) -> list[int]:
        """Per token: 0 for A and its surrounding special tokens, 1 from B's first token on."""
        sentences = [token.sentence for token in self.token_infos]
        b_start = sentences.index(1) if 1 in sentences else len(sentences)
        return [int(position >= b_start) for position in range(len(sentences))]

    def get_original_token(self, position: int) -> Token | None:
        return dict(self.masked_tokens).get(position)

    def find_positions(self, *roles: str) -> list[int]:
        """Return the positions of the special tokens that have one of `roles`."""
        return [position for position, token in enumerate(self.token_infos) if token.role in roles]

    @cached_property
    def token_units(self) -> list[Word]:
        """One `Word` per token, for code that accepts either tokens or words."""
        return [Word(label, range(position, position + 1)) for position, label in enumerate(self.labels)]

    @cached_property
    def words(self) -> list[Word]:
        """The tokens grouped into words. Each special token is a separate word, except a masked subword."""
        if originals := dict(self.masked_tokens):
            tokens = tuple(originals.get(position, token) for position, token in enumerate(self.token_infos))
            unmasked = replace(self, token_infos=tokens, masked_tokens=())
            return [self._insert_mask_labels(word) for word in unmasked.words]
        inner_offsets = {
            (sentence, offset)
            for sentence, text in enumerate(self.texts)
            for match in _INNER_PUNCTUATION.finditer(text)
            if not HAN_PATTERN.search(text, match.start() - 1, match.end() + 1)
            for offset in match.span()
        }
        start_positions = [0]
        for part in self.word_parts[1:]:
            previous, token = self.token_infos[part.positions[0] - 1], self.token_infos[part.positions[0]]
            if previous.role or token.role or (token.sentence, token.span[0]) not in inner_offsets:
                start_positions.append(part.positions[0])
        return self._group_tokens(start_positions)

    @cached_property
    def word_parts(self) -> list[Word]:
        """The words, split at every punctuation mark: "didn't" has three parts."""
        chinese_starts = [find_chinese_word_starts(text) for text in self.texts]
        start_positions = [0]
        for position, token in enumerate(self.token_infos[1:], 1):
            if is_word_start(self.token_infos[position - 1], token, chinese_starts[token.sentence or 0]):
                start_positions.append(position)
        return self._group_tokens(start_positions)

    def _insert_mask_labels(self, word: Word) -> Word:
        """Return `word` with the mask token in place of each masked subword, as in "un[MASK]homable"."""
        tokens = [self.token_infos[position] for position in word.positions]
        if not (mask_tokens := [token for token in tokens if token.role == "mask"]):
            return word
        source, offset, text = self.texts[tokens[0].sentence or 0], tokens[0].span[0], ""
        for token in mask_tokens:
            text += source[offset : token.span[0]] + token.label
            offset = token.span[1]
        return replace(word, text=(text + source[offset : tokens[-1].span[1]]).strip())

    def _group_tokens(self, start_positions: list[int]) -> list[Word]:
        words = []
        for start, end in zip(start_positions, [*start_positions[1:], len(self.token_infos)], strict=True):
            token, last = self.token_infos[start], self.token_infos[end - 1]
            source = self.texts[token.sentence or 0][token.span[0] : last.span[1]].strip()
            words.append(Word(source if source and not token.role else token.label, range(start, end)))
        return words

    def get_text_before(self, position: int) -> str:
        """Return the text that precedes the token at `position` in its sentence."""
        token = self.token_infos[position]
        return self.texts[token.sentence or 0][: token.span[0]]


def find_chinese_word_starts(text: str) -> set[int]:
    if not HAN_PATTERN.search(text):
        return set()
    import rjieba  # imported lazily, because loading its dictionary is slow

    return {start for _, start, _ in rjieba.tokenize(text)}


def is_word_start(previous: Token, token: Token, chinese_starts: Container[int]) -> bool:
    if previous.role or token.role or previous.sentence != token.sentence:
        return True
    if not previous.source or not token.source:
        return previous.word_id != token.word_id
    if token.span[0] < previous.span[1]:  # bytes of one character
        return False
    boundary = previous.source[-1] + token.source[0]
    if HAN_PATTERN.search(boundary):
        return token.span[0] in chinese_starts
    return previous.word_id != token.word_id or any(unicodedata.category(c)[0] == "P" for c in boundary)


def sample_evenly(items: Sequence[T], max_count: int = 50) -> list[T]:
    """Return at most `max_count` evenly spaced items, indexed singly because a treebank parses lazily."""
    return [items[index] for index in range(0, len(items), len(items) // max_count + 1)]


def is_blank(text: str) -> bool:
    if text[:1].isalnum():
        return False
    return all(unicodedata.category(character) in ("Zs", "Zl", "Zp", "Cc", "Cf") for character in text)


def check_texts(a: str, b: str | None) -> tuple[str, ...]:
    """Validate `a` and `b` without a model. Return `(a, b)`, or `(a,)` if `b` is None or blank."""
    b = "" if b is None else b
    for text in (a, b):
        check_type(text, str, "one text (a str)")
    if (length := len(a) + len(b)) > MAX_CHARACTERS:
        raise InputError("too_long", length=length, limit=MAX_CHARACTERS)
    if re.search("[\ud800-\udfff]", a + b):
        raise InputError("unpaired_surrogate")
    if is_blank(a):
        raise InputError("empty_text" if is_blank(b) else "b_without_a")
    return (a,) if is_blank(b) else (a, b)

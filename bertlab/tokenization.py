"""Explain how a text becomes tokens: normalisation, pre-tokenization, and each word's subword steps."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import tokenizers

from bertlab.encoding import Encoding
from bertlab.engine.subword_algorithms import ALGORITHMS, MatchStep, MergeStep, Step, SubwordAlgorithm

MAX_EXPLAINED_LENGTH = 256  # characters of a word (bytes, if byte-level); the steps' size is quadratic in it
_MAX_PRINTED_ITEMS = 40

# A byte-level vocabulary spells a printable Latin-1 byte as itself, and the others in order from U+0100.
_PRINTABLE_BYTES = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
_BYTES_BY_CHARACTER = {chr(byte): byte for byte in _PRINTABLE_BYTES} | {
    chr(0x100 + index): byte for index, byte in enumerate(sorted(set(range(0x100)) - set(_PRINTABLE_BYTES)))
}
_UNDECODED_BYTES_PATTERN = re.compile("[\udc80-\udcff]+")  # from the "surrogateescape" error handler
_WHITESPACE_SYMBOLS = {" ": "␣", "\n": "⏎", "\t": "⇥"}


def escape_invisible(text: str) -> str:
    """Return `text` with a symbol or a code point in place of each whitespace or control character."""
    return "".join(
        _WHITESPACE_SYMBOLS.get(character, f"‹U+{ord(character):04X}›")
        if character.isspace() or unicodedata.category(character) in ("Cc", "Cf")
        else character
        for character in text
    )


def _join_items(items: Iterable[object], separator: str = " ") -> str:
    texts = list(map(str, items))
    return separator.join(texts[:_MAX_PRINTED_ITEMS] + ["…"] * (len(texts) > _MAX_PRINTED_ITEMS))


@dataclass(frozen=True, repr=False)
class WordExplanation:
    """One pre-tokenized word, or one added token, and the tokens that it becomes."""

    source: str  # as written in the text
    normalized: str
    text: str  # the subword algorithm's input, in the vocabulary's spelling
    tokens: tuple[str, ...]  # before truncation and `mask_tokens`
    ids: tuple[int, ...]
    positions: range  # in the encoding; shorter than `tokens` if the word is truncated
    is_added: bool  # an added token, such as [MASK], is matched whole before pre-tokenization
    _explainer: "TokenizationExplainer" = field(compare=False)

    @property
    def exceeds_length_limit(self) -> bool:
        """Whether WordPiece replaces this word with the unknown token because of its length alone."""
        limit = self._explainer.max_word_length
        return limit is not None and len(self.text) > limit

    @cached_property
    def steps(self) -> tuple[Step, ...] | None:
        """The subword algorithm's steps. None for an added token, a very long word or an unknown variant."""
        if self.is_added or self.exceeds_length_limit or len(self.text) > MAX_EXPLAINED_LENGTH:
            return None
        if (algorithm := self._explainer.subword_algorithm) is None:
            return None
        tokens, steps = algorithm.split_word(self.text)
        # Options such as byte fallback are not implemented, and steps must never contradict the tokenizer.
        return steps if tokens == self.tokens else None

    def format_token(self, token: str) -> str:
        """Return `token` as readable text. "␣" is a space, and ‹E7 8C› is part of a UTF-8 character."""
        if self._explainer.is_byte_level and not self.is_added and set(token) <= _BYTES_BY_CHARACTER.keys():
            token = bytes(_BYTES_BY_CHARACTER[symbol] for symbol in token).decode(errors="surrogateescape")
        return _UNDECODED_BYTES_PATTERN.sub(
            lambda match: f"‹{match[0].encode(errors='surrogateescape').hex(' ').upper()}›",
            escape_invisible(token),
        )

    def __repr__(self) -> str:
        word = _join_items(self.format_token(self.text), "")
        lines = [f"{word} → {self._format_tokens(self.tokens)}"]
        if self.is_added:
            lines.append("added token, matched whole")
        elif self.exceeds_length_limit:
            lines.append(f"longer than WordPiece's limit of {self._explainer.max_word_length} characters")
        elif self.steps is None:
            lines.append("steps are not available")
        return _join_items([*lines, *map(self._format_step, self.steps or ())], "\n    ")

    def _format_tokens(self, tokens: Iterable[str]) -> str:
        return _join_items(map(self.format_token, tokens))

    def _format_step(self, step: Step) -> str:
        if isinstance(step, MatchStep):
            match = f"match {self.format_token(step.token)}" if step.token else "no match"
            return match + (f", after rejecting {self._format_tokens(step.rejected)}" * bool(step.rejected))
        if isinstance(step, MergeStep):
            left, right = map(self.format_token, (step.left, step.right))
            return f"rank {step.rank}: {left} + {right} → {self._format_tokens(step.tokens)}"
        scored_tokens = zip(map(self.format_token, step.tokens), step.scores, strict=True)
        terms = (f"{token} ({score:.4f})" for token, score in scored_tokens)
        return f"{step.total:.4f} = {_join_items(terms, ' + ')}"


@dataclass(frozen=True, repr=False)
class TokenizationExplanation:
    algorithm: str  # "wordpiece", "bpe", "unigram", or another `tokenizers` model's name
    normalized_texts: tuple[str, ...]  # A, and B if there is one
    words: tuple[WordExplanation, ...]  # of A and then B, without those that truncation removed entirely
    encoding: Encoding

    def __repr__(self) -> str:
        lines = [f"algorithm:  {self.algorithm}"]
        for text, normalized in zip(self.encoding.texts, self.normalized_texts, strict=True):
            lines += [f"text:       {text[:200]!r}" + "…" * (len(text) > 200)]
            lines += [f"normalized: {normalized[:200]!r}" + "…" * (len(normalized) > 200)]
        lines += [_join_items(self.words, "\n"), f"tokens:     {_join_items(self.encoding.tokens)}"]
        return "\n".join([*lines, f"ids:        {_join_items(self.encoding.ids)}"])


class TokenizationExplainer:
    """Explains the encodings of one `tokenizers.Tokenizer`, and caches its merge ranks or scores."""

    def __init__(self, backend: Any) -> None:
        self._backend = backend
        self.algorithm = type(backend.model).__name__.lower()
        self.has_normalizer = backend.normalizer is not None
        self.is_byte_level = isinstance(backend.decoder, tokenizers.decoders.ByteLevel)
        self.max_word_length: int | None = getattr(backend.model, "max_input_chars_per_word", None)
        # A unigram model with no subwords returns each word whole, as an unknown token that keeps its text.
        # This pipeline therefore stops after the backend's added tokens, normalizer and pre-tokenizer.
        self._word_splitter = tokenizers.Tokenizer(tokenizers.models.Unigram([("<word>", 0.0)], unk_id=0))
        self._word_splitter.normalizer = backend.normalizer
        self._word_splitter.pre_tokenizer = backend.pre_tokenizer
        self._word_splitter.encode_special_tokens = backend.encode_special_tokens
        self._word_splitter.add_tokens(list(backend.get_added_tokens_decoder().values()))
        self._added_tokens = {
            id: token.content for id, token in self._word_splitter.get_added_tokens_decoder().items()
        }

    @cached_property
    def subword_algorithm(self) -> SubwordAlgorithm | None:
        return ALGORITHMS[self.algorithm](self._backend.model) if self.algorithm in ALGORITHMS else None

    def explain_encoding(self, encoding: Encoding) -> TokenizationExplanation:
        splits = [self._word_splitter.encode(text) for text in encoding.texts]
        words = [
            word
            for sentence, split in enumerate(splits)
            for word in self._iter_words(encoding, sentence, split)
        ]
        return TokenizationExplanation(
            algorithm=self.algorithm,
            normalized_texts=tuple(map(self._normalize_around_added_tokens, encoding.texts, splits)),
            words=tuple(words),
            encoding=encoding,
        )

    def _iter_words(self, encoding: Encoding, sentence: int, split: Any) -> Iterator[WordExplanation]:
        positions_by_word: dict[int | None, list[int]] = defaultdict(list)
        for position, token in enumerate(encoding.token_infos):
            if token.sentence == sentence:
                positions_by_word[token.word_id].append(position)
        rows = zip(split.word_ids, split.ids, split.tokens, split.offsets, strict=True)
        for word_id, split_id, text, (start, end) in rows:
            if not (positions := positions_by_word.get(word_id)):
                continue
            source = encoding.texts[sentence][start:end].strip()
            if is_added := split_id in self._added_tokens:
                text = self._added_tokens[split_id]
                ids = [self._backend.token_to_id(text)]
            else:
                ids = [token.id for token in self._backend.model.tokenize(text)]
            yield WordExplanation(
                source=source,
                normalized=source if is_added else self._normalize_text(source).strip(),
                text=text,
                tokens=tuple(map(self._backend.id_to_token, ids)),
                ids=tuple(ids),
                positions=range(positions[0], positions[-1] + 1),
                is_added=is_added,
                _explainer=self,
            )

    def _normalize_text(self, text: str) -> str:
        return str(self._backend.normalizer.normalize_str(text)) if self.has_normalizer else text

    def _normalize_around_added_tokens(self, text: str, split: Any) -> str:
        parts, offset = [], 0
        for id, (start, end) in zip(split.ids, split.offsets, strict=True):
            if id in self._added_tokens:
                parts += [self._normalize_text(text[offset:start]), text[start:end]]
                offset = end
        return "".join([*parts, self._normalize_text(text[offset:])])

"""Convert user text to an `Encoding`, and token ids to display text."""

import copy
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from tokenizers import AddedToken

from bertlab.encoding import HAN_PATTERN, MAX_TOKENS, Encoding, Token, check_texts, sample_evenly
from bertlab.errors import InputError, InputWarning, check_index

_MASK_PATTERN = re.compile(
    r"[\[【［]\s?(?:mask|ｍａｓｋ)\s?[\]】］]|[<＜](?:mask|ｍａｓｋ)[>＞]", re.IGNORECASE
)
# A character that joins adjacent underscores into an identifier or a longer run. Thai, kana and Han
# characters do not, because those scripts have no spaces between words.
_IDENTIFIER_CHARACTER = r"[^\W\u0e00-\u0e7f\u3005-\u30ff\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003134f]|＿"
# A run of more than 16 underscores is a horizontal rule.
_UNDERSCORE_MASK_PATTERN = re.compile(
    rf"(?<!{_IDENTIFIER_CHARACTER})[_＿]{{3,16}}(?!{_IDENTIFIER_CHARACTER})"
)
_UNKNOWN_WARNING_FRACTION = 0.2  # of the characters
_SAMPLE_CHARACTERS = 300  # per text


def _get_truncated_lengths(token_counts: list[int], max_total: int) -> list[int]:
    """Return the token counts of A and B after `longest_first` truncation to `max_total` tokens."""
    shorter = int(token_counts[0] > token_counts[1])
    retained = [0, 0]
    retained[shorter] = min(token_counts[shorter], max_total // 2)
    retained[1 - shorter] = min(token_counts[1 - shorter], max_total - retained[shorter])
    return retained


class Tokenizer:
    """A thread-safe wrapper of a transformers tokenizer: no method changes its settings after `__init__`."""

    def __init__(self, hf_tokenizer: Any, vocab_size: int, uses_segments: bool) -> None:
        self._hf_tokenizer = hf_tokenizer
        self.backend = hf_tokenizer.backend_tokenizer
        self.backend.no_truncation()
        self.backend.no_padding()
        self.vocab_size = vocab_size
        self.mask_token: str | None = hf_tokenizer.mask_token
        # The config's pad_token_id may be another token: <s>, in paraphrase-multilingual-MiniLM-L12-v2.
        pad_id = hf_tokenizer.pad_token_id
        self.pad_id: int | None = pad_id if pad_id is not None and pad_id < vocab_size else None
        self.roles = {
            getattr(hf_tokenizer, f"{role}_token_id"): role for role in ("pad", "unk", "mask", "sep", "cls")
        }
        self._uses_segments = uses_segments
        self._is_wordpiece = type(self.backend.model).__name__ == "WordPiece"
        if self.mask_token and not self._is_wordpiece:
            # A word's token includes the preceding space, so the mask token must consume that space too.
            mask = AddedToken(self.mask_token, lstrip=True, normalized=False, special=True)
            self.backend.add_special_tokens([mask])
        # Most byte-level vocabularies omit the word-start marker on the first word of a text.
        self._has_unmarked_start = (
            not self.backend.encode("a", add_special_tokens=False).tokens[0].startswith(("Ġ", "▁"))
        )

    def copy_hf_tokenizer(self) -> Any:
        """Return a copy of the transformers tokenizer that emits segment ids exactly when this one does."""
        hf_tokenizer = copy.deepcopy(self._hf_tokenizer)
        segments = ["token_type_ids"] if self._uses_segments else []
        names = ["input_ids", *segments, "attention_mask"]
        hf_tokenizer.model_input_names = hf_tokenizer.init_kwargs["model_input_names"] = names
        return hf_tokenizer

    def normalize_masks(self, text: str, *, underscore_masks: bool = True) -> str:
        """Replace each mask variant in `text`, such as [mask], <mask> or ___, with this model's mask token.

        Text from a data set needs `underscore_masks=False`, which leaves its underscores unchanged.
        """
        if underscore_masks:
            text = _UNDERSCORE_MASK_PATTERN.sub(lambda match: self.mask_token or match[0], text)
        return _MASK_PATTERN.sub(lambda match: self.mask_token or match[0], text)

    def encode(self, a: str, b: str | None, max_tokens: int, *, underscore_masks: bool = True) -> Encoding:
        texts = tuple(
            self.normalize_masks(text, underscore_masks=underscore_masks) for text in check_texts(a, b)
        )
        raw = self.backend.encode(*texts)
        sentences = raw.sequence_ids
        lengths = [sentences.count(0), sentences.count(1)]
        if not lengths[0]:
            raise InputError("b_without_a" if lengths[1] else "empty_text")
        if len(texts) == 2 and not lengths[1]:
            return self.encode(a, None, max_tokens, underscore_masks=underscore_masks)
        special_count = sentences.count(None)
        if max_tokens < special_count + len(texts):
            raise InputError("limit_too_small", limit=max_tokens, minimum=special_count + len(texts))
        retained = _get_truncated_lengths(lengths, max_tokens - special_count)

        tokens, seen, truncated_mask_count = [], [0, 0], 0
        rows = zip(raw.tokens, raw.ids, raw.type_ids, sentences, raw.offsets, raw.word_ids, strict=True)
        for token, id, segment_id, sentence, span, word_id in rows:
            if sentence is not None:
                seen[sentence] += 1
                if seen[sentence] > retained[sentence]:
                    truncated_mask_count += self.roles.get(id) == "mask"
                    continue
            text = "" if sentence is None else texts[sentence]
            tokens.append(self._build_token(token, id, segment_id, sentence, text, span, word_id))
        truncated_counts = (lengths[0] - retained[0], lengths[1] - retained[1])
        return Encoding(
            texts,
            tuple(tokens if self._is_wordpiece else _label_byte_tokens(tokens)),
            truncated_counts,
            truncated_mask_count,
        )

    def mask_tokens(self, encoding: Encoding, positions: Iterable[int]) -> Encoding:
        if not (mask := self.mask_token):
            raise InputError("no_mask_token")
        tokens, originals = list(encoding.token_infos), dict(encoding.masked_tokens)
        for position in positions:
            check_index("token", position, len(tokens))
            if (token := tokens[position]).role != "mask":
                originals[position] = token
                tokens[position] = replace(
                    token, token=mask, label=mask, id=self.backend.token_to_id(mask), role="mask"
                )
        return replace(encoding, token_infos=tuple(tokens), masked_tokens=tuple(originals.items()))

    def get_single_token_id(self, word: str, encoding: Encoding, position: int) -> int:
        """Return the token id of `word` at `position`. Raise `InputError` unless it is one known token."""
        word = check_texts(word, None)[0].strip()
        if word.startswith("##") and (
            id := self.backend.token_to_id(word if self._is_wordpiece else word[2:])
        ):
            return id
        prefix = encoding.get_text_before(position)
        # In a byte-level vocabulary, a word has a different token after a space.
        encoded = self.backend.encode(" " * prefix[-1:].isspace() + word, add_special_tokens=False)
        ids = [
            id
            for id, token in zip(encoded.ids, encoded.tokens, strict=True)
            if token != "▁" or prefix[-1:] == " "
        ]
        if not ids or any(self.roles.get(id) == "unk" or id >= self.vocab_size for id in ids):
            raise InputError("word_unknown", word=word)
        if len(ids) > 1:
            raise InputError(
                "multi_token_word",
                word=word,
                count=len(ids),
                pieces=" ".join(map(self.decode_token, ids[:8])) + " …" * (len(ids) > 8),
            )
        return ids[0]

    def decode_token(self, id: int, prefix: str = " ") -> str:
        """Return the display text of token `id` after the text `prefix`. "##" marks a word continuation."""
        token = self.backend.id_to_token(id) or f"[{id}]"
        if self._is_wordpiece or id in self.roles:
            return token
        text = self.backend.decode([id], skip_special_tokens=False).strip()
        if not text:
            return "␣"
        if token[0] in "Ġ▁":
            return "␣" + text if self._has_unmarked_start and not prefix else text
        if prefix:
            is_word_start = not (prefix[-1].isalnum() or prefix[-1].isspace())
        else:
            is_word_start = self._has_unmarked_start
        return (
            "##" + text if text[0].isalpha() and not HAN_PATTERN.match(text) and not is_word_start else text
        )

    def get_vocabulary_warning(self, texts: Sequence[str]) -> InputWarning | None:
        """Return a warning if 20% or more of a sample of `texts` is [UNK] or Chinese split into bytes."""
        unknown: list[str] = []
        character_count = 0
        for text in sample_evenly(texts):
            with suppress(InputError):
                tokens = self.encode(
                    text[:_SAMPLE_CHARACTERS], None, MAX_TOKENS, underscore_masks=False
                ).token_infos
                counts_by_offset = Counter(token.span[0] for token in tokens if token.source)
                for token in {token.span[0]: token for token in tokens if token.source}.values():
                    is_byte_split = counts_by_offset[token.span[0]] > 1 and HAN_PATTERN.match(token.source)
                    if is_byte_split or (token.role == "unk" and token.source != token.token):
                        unknown.append(token.source)
                    character_count += len(token.source)
        fraction, preview = sum(map(len, unknown)) / max(1, character_count), " ".join(unknown)
        if fraction < _UNKNOWN_WARNING_FRACTION:
            return None
        return InputWarning(
            "many_unknown_tokens", fraction=fraction, text=preview[:30] + "…" * (len(preview) > 30)
        )

    def _build_token(
        self,
        token: str,
        id: int,
        segment_id: int,
        sentence: int | None,
        text: str,
        span: tuple[int, int],
        word_id: int | None,
    ) -> Token:
        if id >= self.vocab_size:
            raise InputError("token_without_embedding", token=token)
        source = text[span[0] : span[1]]
        start = span[0] + len(source) - len(source.lstrip())
        source = "" if token == "▁" else source.strip()  # "▁" has the next character's span
        role = self.roles.get(id)
        if role or self._is_wordpiece:
            token = self.backend.id_to_token(id)
            label = f"{token} {source}" if role == "unk" and source != token else token
        else:
            label = source or "␣"
        span = (start, start + len(source))
        return Token(
            token, id, segment_id * self._uses_segments, sentence, span, source, label, role, word_id
        )


def _label_byte_tokens(tokens: list[Token]) -> list[Token]:
    """Number the labels of byte-level tokens that share a character, as in "猫 1/3"."""
    token_counts = Counter((token.sentence, index) for token in tokens for index in range(*token.span))
    seen: Counter[tuple[int | None, int]] = Counter()
    labelled = []
    for token in tokens:
        characters = [(token.sentence, index) for index in range(*token.span)]
        seen.update(characters)
        split = next((character for character in characters if token_counts[character] > 1), None)
        labelled.append(
            replace(token, label=f"{token.label} {seen[split]}/{token_counts[split]}") if split else token
        )
    return labelled

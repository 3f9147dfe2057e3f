"""Pre-training corpora, and batch sampling for MLM and NSP (Devlin et al., 2019)."""

import random
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import tokenizers
import torch
import transformers
from torch import Tensor

from bertlab.errors import InputError, check_choice, check_items
from bertlab.training.grammars import GRAMMARS, Grammar

SPECIAL_TOKENS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
PAD, UNK, CLS, SEP, MASK = range(len(SPECIAL_TOKENS))
IGNORED = -100  # the target value that the loss ignores
MAX_SENTENCE_TOKENS = 22  # longer sentences are truncated
_VOCAB_SIZE = 1000  # for a vocabulary trained on user text
_MAX_SENTENCES = 20_000  # a run of the default length samples each only a few times
_MIN_SENTENCES = 20

Document = list[list[int]]  # sentences of token ids


@dataclass(frozen=True, eq=False)
class Batch:
    """A pre-training batch. All shapes are (batch, token), except `is_random`, which is (batch,)."""

    original_ids: Tensor
    ids: Tensor  # the model's input, after masking
    segment_ids: Tensor
    mask: Tensor  # 0 at padding
    targets: Tensor  # the original id at the selected positions, and IGNORED elsewhere
    is_random: Tensor  # 0 where B follows A


@dataclass(frozen=True, eq=False, repr=False)
class Corpus:
    tokens: list[str]  # the vocabulary
    documents: list[Document]
    held_out: list[Document]
    grammar: Grammar | None = None
    skipped_count: int = 0  # the number of sentences beyond `_MAX_SENTENCES`

    def build_tokenizer(self) -> Any:
        vocabulary = {token: id for id, token in enumerate(self.tokens)}
        return transformers.BertTokenizer(vocab=vocabulary, model_max_length=2 * MAX_SENTENCE_TOKENS + 3)

    def batch(self, size: int, generator: torch.Generator, held_out: bool = False) -> Batch:
        documents = self.held_out if held_out else self.documents
        is_random = torch.randint(2, (size,), generator=generator)
        uniform_samples = torch.rand(size, 4, generator=generator, dtype=torch.double).tolist()
        pairs = [
            _sample_pair(documents, bool(is_random_pair), *samples)
            for is_random_pair, samples in zip(is_random.tolist(), uniform_samples, strict=True)
        ]
        rows = [[CLS, *a, SEP, *b, SEP] for a, b in pairs]
        max_length = max(map(len, rows))
        original_ids = torch.tensor([row + [PAD] * (max_length - len(row)) for row in rows])
        is_segment_b = torch.arange(max_length) >= torch.tensor([len(a) + 2 for a, _ in pairs])[:, None]
        ids, targets = self._mask_tokens(original_ids, generator)
        return Batch(
            original_ids,
            ids,
            (is_segment_b & (original_ids != PAD)).long(),
            (original_ids != PAD).long(),
            targets,
            is_random,
        )

    def _mask_tokens(self, original_ids: Tensor, generator: torch.Generator) -> tuple[Tensor, Tensor]:
        """Return the input ids and MLM targets.

        15% of the non-special tokens are selected: 80% of them become [MASK], 10% become a random token, and
        10% are unchanged.
        """
        is_word = original_ids >= len(SPECIAL_TOKENS)
        rank_noise, action_noise = torch.rand(2, *original_ids.shape, generator=generator)
        ranks = rank_noise.masked_fill(~is_word, 2).argsort(dim=1).argsort(dim=1)
        is_selected = is_word & (ranks < (0.15 * is_word.sum(dim=1, keepdim=True)).round().clamp_min(1))
        random_ids = torch.randint(
            len(SPECIAL_TOKENS), len(self.tokens), original_ids.shape, generator=generator
        )
        ids = torch.where(
            is_selected & (action_noise < 0.8),
            MASK,
            torch.where(is_selected & (action_noise >= 0.9), random_ids, original_ids),
        )
        return ids, original_ids.masked_fill(~is_selected, IGNORED)


def _sample_pair(
    documents: list[Document],
    is_random: bool,
    a_document: float,
    a_sentence: float,
    b_document: float,
    b_sentence: float,
) -> tuple[list[int], list[int]]:
    """Return sentence A and its successor or, if `is_random`, a sentence B from another document.

    The four floats are uniform samples in [0, 1) that select the document and sentence of A and B.
    """
    index = int(a_document * len(documents))
    document = documents[index]
    a_index = int(a_sentence * (len(document) - 1))
    if not is_random:
        return document[a_index], document[a_index + 1]
    other_document = documents[(index + 1 + int(b_document * (len(documents) - 1))) % len(documents)]
    return document[a_index], other_document[1 + int(b_sentence * (len(other_document) - 1))]


@lru_cache(len(GRAMMARS))
def generate_corpus(language: str) -> Corpus:
    check_choice(language, GRAMMARS)
    grammar = GRAMMARS[language]
    tokens = [*SPECIAL_TOKENS, *(word for words in grammar.words_by_category.values() for word in words)]
    ids = {token: id for id, token in enumerate(tokens)}
    documents = [
        [[ids[word] for word in item.words] for item in topic]
        for topic in grammar.generate_documents(random.Random(0))
    ]
    return Corpus(tokens, [item[100:] for item in documents], [item[:100] for item in documents], grammar)


def build_corpus(paragraphs: Sequence[Sequence[str]]) -> Corpus:
    """Build a corpus and train its WordPiece vocabulary on `paragraphs`. 10% of the text is held out."""
    check_items(paragraphs, Collection, "a list of paragraphs, as from bertlab.read_text")
    for paragraph in paragraphs:
        check_items(paragraph, str, "paragraphs that are lists of sentences")
    sentences = [sentence for paragraph in paragraphs for sentence in paragraph]
    used = sentences[:_MAX_SENTENCES]
    tokenizer = tokenizers.BertWordPieceTokenizer()
    tokenizer.train_from_iterator(
        used, _VOCAB_SIZE, limit_alphabet=_VOCAB_SIZE, special_tokens=SPECIAL_TOKENS, show_progress=False
    )
    rows = (encoding.ids for encoding in tokenizer.encode_batch(used, add_special_tokens=False))
    encoded_sentences = [
        words[:MAX_SENTENCE_TOKENS]
        for row in rows
        if (words := [id for id in row if id == UNK or id >= len(SPECIAL_TOKENS)])
    ]
    if len(encoded_sentences) < _MIN_SENTENCES or max(map(max, encoded_sentences)) < len(SPECIAL_TOKENS):
        raise InputError("pretraining_corpus_too_small", count=len(encoded_sentences), minimum=_MIN_SENTENCES)
    # Chunks of 5 consecutive sentences serve as documents, because a text may have too few of its own.
    chunks = [encoded_sentences[start : start + 5] for start in range(0, len(encoded_sentences) - 1, 5)]
    held_out_indices = range(0, len(chunks), min(10, len(chunks) // 2))
    return Corpus(
        tokens=[tokenizer.id_to_token(id) for id in range(tokenizer.get_vocab_size())],
        documents=[chunk for index, chunk in enumerate(chunks) if index not in held_out_indices],
        held_out=[chunks[index] for index in held_out_indices],
        skipped_count=len(sentences) - len(used),
    )

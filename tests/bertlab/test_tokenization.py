"""`explain_tokenization` reproduces the stock tokenizers, for WordPiece, BPE and unigram models."""

import copy
import functools
import json
from itertools import pairwise

import pytest
import tokenizers
import transformers
from hypothesis import example, given, settings
from hypothesis import strategies as st

import bertlab
from bertlab.engine.tokenizer import Tokenizer
from bertlab.tokenization import TokenizationExplainer
from tests.checkpoints import ALBERT, CHINESE, MODERNBERT, ROBERTA, TINY, load, load_reference_tokenizer

pytestmark = pytest.mark.download
XLM_ROBERTA = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"

FRAGMENTS = [
    *"unfathomable Tokenizers didn't café cafe\u0301 İstanbul Straße ﬁ ½ … 3.14 aaaaaaa ``q'' ## ▁ Ġ".split(),
    *"我们学习 语言模型 𠮷 한국어 😀 👩‍👩‍👧 🇫🇷 [MASK] [SEP] [UNK] <s> </s> <unk> <UNK> [unused1]".split(),
    *[" ", " ", "   ", "\t", "\n", "\r\n", "\xa0", "\u3000", "\u200b", "\x00", "\x1f", "\x85", "\ufffd"],
]
TEXTS = st.lists(
    st.sampled_from(FRAGMENTS)
    | st.text(st.characters(codec="utf-8"), max_size=4)
    | st.text("abeinst ", max_size=9),
    max_size=8,
).map(lambda fragments: "x" + "".join(fragments))


@functools.cache
def load_explainer(name):
    """Return a tokenizer and its explainer, without the model's weights."""
    reference = load_reference_tokenizer(name)
    tokenizer = Tokenizer(copy.deepcopy(reference), len(reference), uses_segments=False)
    return tokenizer, TokenizationExplainer(tokenizer.backend)


def explain_text(name, a, b=None):
    tokenizer, explainer = load_explainer(name)
    return explainer.explain_encoding(tokenizer.encode(a, b, 512))


def replay_steps(algorithm, word):
    """Return the word's tokens from its steps alone."""
    if word.is_added:
        return [word.text]
    if algorithm == "unigram":
        return list(word.steps[0].tokens)
    if algorithm == "wordpiece":
        matches = [step.token for step in word.steps]
        return ["[UNK]"] if None in matches else matches
    tokens = list(word.text)
    for step in word.steps:
        assert tokens[step.index : step.index + 2] == [step.left, step.right]
        tokens[step.index : step.index + 2] = [step.left + step.right]
    return tokens


@pytest.mark.parametrize("name", [TINY, CHINESE, ROBERTA, MODERNBERT, ALBERT, XLM_ROBERTA])
@settings(max_examples=150)
@given(a=TEXTS, b=st.none() | TEXTS)
@example(a=" ".join(FRAGMENTS), b=None)
def test_the_steps_give_the_stock_tokenizers_ids(name, a, b):
    explanation, reference = explain_text(name, a, b), load_reference_tokenizer(name)
    texts = explanation.encoding.texts
    expected_ids = reference(*texts, add_special_tokens=False).input_ids
    tokens = [token for word in explanation.words for token in replay_steps(explanation.algorithm, word)]
    assert reference.convert_tokens_to_ids(tokens) == expected_ids
    full_ids = reference(*texts).input_ids
    assert [full_ids[position] for word in explanation.words for position in word.positions] == expected_ids
    repr(explanation).encode()  # raises if an undecoded byte is left as a surrogate


def test_wordpiece_rejects_each_longer_candidate():
    explanation = load(TINY).explain_tokenization("Tokenizers [MASK] Café", "a😀")
    assert explanation.normalized_texts == ("tokenizers [MASK] cafe", "a😀")
    word, mask, _, unknown = explanation.words
    assert [(step.rejected, step.token) for step in word.steps] == [
        (("tokenizers", "tokenizer", "tokenize", "tokeniz", "tokeni"), "token"),
        (("##izers",), "##izer"),
        ((), "##s"),
    ]
    assert (mask.is_added, mask.steps) == (True, None)
    assert ([step.token for step in unknown.steps], unknown.tokens) == (["a", None], ("[UNK]",))
    assert "tokenizers → token ##izer ##s\n    match token, after rejecting tokenizers" in repr(explanation)


def test_wordpiece_tries_no_subword_above_100_characters():
    at_limit, above_limit = explain_text(TINY, "a" * 100 + " " + "a" * 101).words
    assert len(at_limit.steps) == len(at_limit.tokens) > 1
    assert (above_limit.exceeds_length_limit, above_limit.tokens, above_limit.steps) == (
        True,
        ("[UNK]",),
        None,
    )


def read_model_state(name):
    return json.loads(load_reference_tokenizer(name).backend_tokenizer.to_str())["model"]


def test_bpe_ranks_index_the_merge_list_and_bytes_are_readable():
    _, word, chinese = explain_text(ROBERTA, "An unfathomable 猫").words
    merges = read_model_state(ROBERTA)["merges"]
    assert [merges[step.rank] for step in word.steps] == [[step.left, step.right] for step in word.steps]
    assert all(first.rank < second.rank for first, second in pairwise(word.steps))
    assert list(map(chinese.format_token, chinese.text)) == ["␣", "‹E7›", "‹8C›", "‹AB›"]
    assert chinese.format_token(chinese.text) == "␣猫"


def test_unigram_segmentations_are_the_best_of_an_exhaustive_search():
    scores = dict(read_model_state(ALBERT)["vocab"])

    def list_totals(text):
        prefixes = [text[:end] for end in range(1, len(text) + 1) if text[:end] in scores]
        totals = [scores[prefix] + rest for prefix in prefixes for rest in list_totals(text[len(prefix) :])]
        return totals if text else [0]

    (word,) = explain_text(ALBERT, "unfathomable").words
    assert [step.total for step in word.steps] == pytest.approx(sorted(list_totals("▁unfathomable"))[:-5:-1])
    assert all(step.scores == tuple(map(scores.get, step.tokens)) for step in word.steps)


@pytest.mark.parametrize("name", [TINY, ROBERTA, ALBERT])
def test_a_20000_character_word_has_tokens_but_no_steps(name):
    text = "ab" * 10_000
    explanation = explain_text(name, text)
    (word,) = explanation.words
    assert list(word.ids) == load_reference_tokenizer(name)(text, add_special_tokens=False).input_ids
    assert word.steps is None and len(repr(explanation)) < 2000


def test_truncated_words_are_omitted_with_a_warning():
    with pytest.warns(bertlab.TruncationWarning):
        explanation = load(TINY).explain_tokenization("a " * 509 + "tokenizers end")
    last = explanation.words[-1]
    assert (last.tokens, last.positions) == (("token", "##izer", "##s"), range(510, 511))


def test_steps_that_would_contradict_the_tokenizer_are_omitted():
    vocab = {"a": 0, "b": 1, "ab": 2}
    backend = tokenizers.Tokenizer(tokenizers.models.BPE(vocab, [], ignore_merges=True))

    tokenizer = Tokenizer(transformers.PreTrainedTokenizerFast(tokenizer_object=backend), 3, False)
    (word,) = TokenizationExplainer(tokenizer.backend).explain_encoding(tokenizer.encode("ab", None, 8)).words
    assert (word.tokens, word.steps) == (("ab",), None)

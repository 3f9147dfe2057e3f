import pytest
from hypothesis import given
from hypothesis import strategies as st

import bertlab
from bertlab.engine.batches import align_word_ids, encode_words
from bertlab.training.features import encode_inputs
from tests.checkpoints import BASE, CHINESE, ROBERTA, TINY, load, tokenize_reference


@pytest.mark.download
def test_b_is_found_by_position_and_not_by_the_first_sep():
    encoding = load(TINY).encode("x [SEP] y", "z")
    assert encoding.tokens == ["[CLS]", "x", "[SEP]", "y", "[SEP]", "z", "[SEP]"]
    assert encoding.segment_ids == encoding.sentence_ids == [0, 0, 0, 0, 0, 1, 1]


@pytest.mark.download
def test_roberta_has_two_sequence_ids_but_one_segment_id():
    encoding = load(ROBERTA).encode("x", "z")
    assert (encoding.sentence_ids, encoding.segment_ids) == ([0, 0, 0, 0, 1, 1], [0] * 6)


@pytest.mark.download
def test_each_unk_label_shows_its_source_text():
    labels = load(CHINESE).encode("他说：“BERT很强……”").labels
    assert [label[6:] for label in labels if label.startswith("[UNK]")] == ["“", "BERT", "…", "…", "”"]


@pytest.mark.download
def test_byte_tokens_are_labelled_with_the_source_text():
    labels = load(ROBERTA).encode("café 猫 dog").labels
    assert labels == ["<s>", "c", "af", "é", "猫 1/3", "猫 2/3", "猫 3/3", "dog", "</s>"]


@pytest.mark.download
@pytest.mark.parametrize("spelling", ["[mask]", "<mask>", "【MASK】", "［MASK］", "[MASK]", "___", "＿＿＿"])
@pytest.mark.parametrize(("name", "mask"), [(TINY, "[MASK]"), (ROBERTA, "<mask>")])
def test_any_mask_spelling_maps_to_the_models_mask_token(name, mask, spelling):
    assert (
        load(name).encode(f"a {spelling} b").ids
        == tokenize_reference(name, f"a {mask} b").input_ids[0].tolist()
    )


@pytest.mark.download
@pytest.mark.parametrize("name", [TINY, ROBERTA])
@pytest.mark.parametrize(("a", "b"), [("", None), ("   ", ""), ("\u200b", None), ("", "only b")])
def test_an_empty_sentence_a_is_rejected(name, a, b):
    with pytest.raises(bertlab.InputError, match="Type something in sentence A"):
        load(name).run(a, b)


@pytest.mark.download
def test_a_blank_sentence_b_is_ignored():
    assert load(TINY).run("a", " \u200b").tokens == ["[CLS]", "a", "[SEP]"]


@pytest.mark.download
@pytest.mark.parametrize(("text", "message"), [("a" * 20_001, "20,000"), ("a\ud83d", "broken character")])
def test_unusable_text_is_rejected(text, message):
    with pytest.raises(bertlab.InputError, match=message):
        load(TINY).run(text)


@pytest.mark.download
@given(st.integers(1, 30), st.integers(1, 30), st.integers(5, 40))
def test_truncation_matches_transformers(count_a, count_b, limit):
    a, b = "a " * count_a, "b " * count_b
    encoding = load(TINY).encode(a, b, max_tokens=limit)
    assert (
        encoding.ids
        == tokenize_reference(TINY, a, b, truncation=True, max_length=limit).input_ids[0].tolist()
    )
    assert encoding.truncated_counts == (
        count_a - encoding.tokens.count("a"),
        count_b - encoding.tokens.count("b"),
    )


@pytest.mark.download
@pytest.mark.parametrize("name", [TINY, ROBERTA])
def test_past_the_limit_the_api_truncates_and_warns(name):
    with pytest.warns(bertlab.TruncationWarning, match="91 removed from A and 0 from B, 1 of them masks"):
        assert len(load(name).run("a" + " a" * 599 + " [MASK]").tokens) == 512


@pytest.mark.download
@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        (BASE, "Unfathomable tokenizers, sadly.", ["Unfathomable", "tokenizers", ",", "sadly", "."]),
        (TINY, "He didn’t pay 'Anna's' 3.5", ["He", "didn’t", "pay", "'", "Anna's", "'", "3.5"]),
        (ROBERTA, "I didn't, it's", ["I", "didn't", ",", "it's"]),
        (CHINESE, "我们去公园散步", ["我们", "去", "公园", "散步"]),
        (ROBERTA, "café 北京 dog", ["café", "北京", "dog"]),
    ],
)
def test_subwords_merge_into_words(name, text, words):
    assert [word.text for word in load(name).encode(text).words[1:-1]] == words


@pytest.mark.parametrize("name", [TINY, ROBERTA])
@given(st.text(max_size=40), st.text(max_size=40))
def test_any_pair_is_rejected_or_has_a_label_and_a_word_for_each_token(name, a, b):
    try:
        encoding = load(name).encode(a, b)
    except bertlab.InputError:
        return
    assert all(encoding.labels)
    assert [position for word in encoding.words for position in word.positions] == list(
        range(len(encoding.ids))
    )


@pytest.mark.download
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("___ is in ________.", "[MASK] is in [MASK]."),
        ("the (___)'s " + "_" * 16, "the ([MASK])'s [MASK]"),
        ("巴黎是___国的首＿＿＿。", "巴黎是[MASK]国的首[MASK]。"),
        ("これは___です", "これは[MASK]です"),
    ],
)
def test_underscores_are_a_mask_unless_disabled(text, expected):
    assert load(TINY).encode(text).ids == tokenize_reference(TINY, expected).input_ids[0].tolist()
    literal = load(TINY).encode(text, underscore_masks=False)
    assert literal.ids == tokenize_reference(TINY, text).input_ids[0].tolist()


@pytest.mark.download
@pytest.mark.parametrize("text", ["a __ b", "a___b", "____init____", "é___", "___1", "_" * 17, "＿" * 40])
def test_underscores_in_an_identifier_or_a_horizontal_rule_are_not_a_mask(text):
    assert load(TINY).encode(text).texts == (text,)


@pytest.mark.download
def test_underscores_in_a_data_set_are_not_a_mask():
    model, words = load(TINY), ["sign", "___", "a", "b"]
    ((_, encoding),) = encode_inputs(model, [("sign ___ a b",)], is_word_level=False)
    assert encoding.ids == tokenize_reference(TINY, "sign ___ a b").input_ids[0].tolist()
    assert align_word_ids(model, words, encode_words(model, words)) == [-1, 0, 1, 1, 1, 2, 3, -1]

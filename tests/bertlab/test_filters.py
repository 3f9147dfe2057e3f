import pytest

import bertlab
from bertlab.analysis.attention_filter import build_attention_filter
from tests.checkpoints import TINY, all_close, load


@pytest.fixture
def trace():
    trace = load(TINY).run("a tokenizer", "b c")
    assert trace.tokens == ["[CLS]", "a", "token", "##izer", "[SEP]", "b", "c", "[SEP]"]
    return trace


@pytest.mark.download
def test_a_block_is_a_slice_and_is_not_rescaled(trace):
    assert all_close(
        build_attention_filter(trace.encoding, "AB").apply(trace.attention), trace.attention[..., :5, 5:], 0
    )
    assert all_close(
        build_attention_filter(trace.encoding, "BA", special=False).apply(trace.attention),
        trace.attention[..., 5:7, 1:4],
        0,
    )


@pytest.mark.download
def test_word_pooling_sums_over_keys_and_averages_over_queries(trace):
    head = trace.attention[1, 0]
    merged = build_attention_filter(trace.encoding, words=True).apply(head)
    assert all_close(merged[1, 2], head[1, 2] + head[1, 3])
    assert all_close(merged[2, 1], (head[2, 1] + head[3, 1]) / 2)
    assert all_close(merged.sum(dim=-1), [1.0] * 7)


@pytest.mark.download
@pytest.mark.parametrize("words", [False, True])
def test_special_token_weight_is_one_minus_the_filtered_row_sum(trace, words):
    attention_filter = build_attention_filter(trace.encoding, special=False, words=words)
    assert all_close(
        attention_filter.compute_special_weight(trace.attention),
        1 - attention_filter.apply(trace.attention).sum(dim=-1).mean(dim=-1),
    )


@pytest.mark.download
def test_a_block_of_a_missing_sentence_is_rejected():
    with pytest.raises(bertlab.InputError, match="sentence B"):
        build_attention_filter(load(TINY).encode("alone"), "AB")

import math

import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st
from torch.utils.flop_counter import FlopCounterMode

import bertlab
from tests.checkpoints import BASE, CHINESE, DISTILBERT, ROBERTA, TINY, load, load_reference_model


@pytest.mark.download
@pytest.mark.parametrize(
    ("name", "count"),
    [
        (CHINESE, 102_267_648),
        (TINY, 4_385_920),
        (DISTILBERT, 66_362_880),
        (ROBERTA, 124_055_040),
        (BASE, 109_482_240),
    ],
)
def test_backbones_have_their_known_counts(name, count):
    assert load(name).count_parameters().backbone == count


@pytest.mark.download
def test_base_counts_its_tied_matrix_once():
    count = load(BASE).count_parameters()
    assert count.total == 110_106_428
    assert (count.count_section("embeddings"), count.count_section("pooler")) == (23_837_184, 590_592)
    assert sum(row.count for row in count.rows if row.layer == 5) == 7_087_872
    assert [(row.shape, row.count) for row in count.rows if row.is_tied] == [((30_522, 768), 0)]


def test_rows_add_up_to_the_modules_and_formulas_give_the_shapes(checkpoint):
    count = load(checkpoint).count_parameters()
    model = load_reference_model(checkpoint, transformers.AutoModelForMaskedLM)
    assert (count.total, count.backbone) == (model.num_parameters(), model.base_model.num_parameters())
    sizes = {"V": 68, "P": 66, "S": getattr(model.config, "type_vocab_size", 0), "E": 14, "H": 24, "F": 40}
    for row in count.rows:
        assert row.shape == tuple(int(axis[:-1] or 1) * sizes[axis[-1]] for axis in row.formula.split(" × "))
        assert row.count == (0 if row.is_tied else math.prod(row.shape))


@given(
    st.integers(1, 60_000), st.integers(1, 5), st.integers(1, 16), st.integers(1, 80), st.integers(1, 5000)
)
def test_the_formula_equals_the_real_modules(vocab, layers, heads, head_dim, feed_forward):
    config = transformers.BertConfig(
        vocab_size=vocab,
        num_hidden_layers=layers,
        hidden_size=heads * head_dim,
        num_attention_heads=heads,
        intermediate_size=feed_forward,
    )
    with torch.device("meta"):
        expected = transformers.BertModel(config).num_parameters()
    assert bertlab.Architecture(vocab, layers, heads * head_dim, heads, feed_forward).backbone == expected


@pytest.mark.download
def test_flops_equal_torchs_own_count():
    with FlopCounterMode(display=False) as counter:
        load_reference_model(TINY)(torch.ones(1, 37, dtype=torch.long))
    tiny = bertlab.Architecture(layers=2, hidden=128, heads=2, feed_forward=512)
    assert sum(tiny.flops(37).values()) == counter.get_total_flops()


def test_heads_must_divide_the_hidden_size():
    with pytest.raises(bertlab.InputError, match="multiple"):
        bertlab.Architecture(heads=7)

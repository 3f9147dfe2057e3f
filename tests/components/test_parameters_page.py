"""The Parameters page's headlines, its model comparison and its calculator."""

import re

import pytest
import transformers

from components.catalog import MODELS
from components.views.blocks import Button, Control, ErrorBlock, Headline, Table
from tests.checkpoints import BASE, DISTILBERT, SST2, load_uncached_reference, save_random_model
from tests.components.view_harness import ViewHarness


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return save_random_model(tmp_path_factory.mktemp("model"), "bert")


def get_headline(page):
    (headline,) = page.find_blocks(Headline)
    return headline.text


def get_table_rows(page):
    return {cells[0]: cells[1:] for _, cells in page.find_blocks(Table)[0].body}


def enter_size(page, size, value):
    control = next(control for control in page.find_blocks(Control) if control.name == f"calculator.{size}")
    return ViewHarness.from_settings(control.reducer(page.settings, value))


@pytest.mark.parametrize(
    ("sizes", "name_pattern", "part"),
    [
        ({}, r"\.attention\.", "self-attention"),
        ({"intermediate_size": 200}, r"\d\.(intermediate|output)\.", "the feed-forward blocks"),
        ({"max_position_embeddings": 2000}, r"^embeddings\.", "the embeddings"),
    ],
)
def test_the_headline_names_the_largest_part_of_the_backbone(tmp_path, sizes, name_pattern, part):
    model = save_random_model(tmp_path, "bert", transformers.AutoModel, **sizes)
    counts = {name: tensor.numel() for name, tensor in load_uncached_reference(model).named_parameters()}
    total = sum(counts.values())
    fraction = sum(count for name, count in counts.items() if re.search(name_pattern, name)) / total
    assert get_headline(ViewHarness(model, "parameters")) == (
        f"The backbone has {total:,} parameters, {fraction:.0%} of them in {part}"
    )


def test_the_comparison_lists_each_backbone_and_the_ratio_of_the_extremes(model):
    page = ViewHarness(model, "parameters", view="compare")
    assert get_table_rows(page)["Backbone"] == [109_482_240, 335_141_888, 102_267_648]
    assert get_headline(page).startswith("BERT Large has 3.28 times the parameters of BERT Chinese")


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ([], "Which model has the most parameters?"),
        ([BASE], "BERT Base has 109,482,240 parameters in its backbone"),
        ([DISTILBERT, SST2], "These 2 models each have 66,362,880 parameters in their backbone"),
    ],
)
def test_the_comparison_states_no_ratio_without_two_different_sizes(model, names, expected):
    page = ViewHarness(model, "parameters", view="compare", **{"parameters-compared": ",".join(names)})
    assert get_headline(page) == expected


def test_every_catalog_model_can_be_compared_at_once(model):
    page = ViewHarness(model, "parameters", view="compare", **{"parameters-compared": ",".join(MODELS)})
    assert len(get_table_rows(page)["Backbone"]) == len(MODELS)


def test_the_calculators_counts_depend_on_layers_and_not_on_heads(model):
    page = ViewHarness(model, "parameters", view="calculator")
    flops = 12 * 2 * 128 * (4 * 768 * 768 + 2 * 128 * 768 + 2 * 768 * 3072) + 2 * 768 * 768
    assert (
        get_headline(page)
        == f"This encoder has 109,482,240 parameters, and needs {flops:,} FLOPs for 128 tokens"
    )
    assert get_table_rows(enter_size(page, "heads", 16)) == get_table_rows(page)
    assert get_table_rows(enter_size(page, "layers", 13))["Parameters"][-1] == 109_482_240 + 7_087_872


@pytest.mark.parametrize(
    ("size", "value", "hidden", "heads", "divisors"),
    [("heads", 13, 768, 13, [12, 16]), ("heads", 11, 768, 11, [8, 12]), ("hidden", 769, 769, 12, [1])],
)
def test_the_calculator_keeps_an_indivisible_size_and_offers_divisors(
    model, size, value, hidden, heads, divisors
):
    page = enter_size(ViewHarness(model, "parameters", view="calculator"), size, value)
    assert {control.name: control.value for control in page.find_blocks(Control)}[
        f"calculator.{size}"
    ] == value
    assert get_headline(page) == f"The hidden size, {hidden}, is not divisible by {heads} attention heads"
    assert page.find_blocks(ErrorBlock) and not page.find_blocks(Table)
    corrected = [button.action(page.settings).parameters.calculator for button in page.find_blocks(Button)]
    assert [sizes.heads for sizes in corrected] == divisors

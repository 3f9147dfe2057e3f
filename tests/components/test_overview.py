import pytest
import torch
import transformers

import bertlab
from components.locales import get_translator
from components.views.blocks import Control, ErrorBlock
from tests.checkpoints import (
    FAMILIES,
    all_close,
    load,
    load_reference_model,
    run_reference,
    save_random_model,
    tokenize_reference,
)
from tests.components.view_harness import ViewHarness

BERT_ORDER = (
    "query weights projected attention_sum attention_normed activated feed_forward_sum feed_forward_normed"
)
MODERN_ORDER = (
    "attention_normed rotated_query weights projected attention_sum "
    "feed_forward_normed gated feed_forward_sum"
)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_layers_diagram_has_its_familys_order_and_every_parameter(tmp_path, family):
    directory = save_random_model(tmp_path, family)
    nodes = (
        ViewHarness(directory, "overview", layer=1, opened="layer")
        .get_figure("overview")
        .data["layer"]["nodes"]
    )
    assert " ".join(node["stage"] for node in nodes) == (
        MODERN_ORDER if family == "modernbert" else BERT_ORDER
    )
    module = load(directory).encoder.layers[1].module
    assert sum(node["parameters"] for node in nodes) == sum(
        parameter.numel() for parameter in module.parameters()
    )
    assert ViewHarness(directory, "inside", layer=1).get_figure("layer").data["layer"]["nodes"] == nodes


def test_a_long_input_keeps_the_top_contributing_tokens_and_merges_the_rest(tmp_path):
    directory, text = save_random_model(tmp_path, "bert"), "my dog is cute he likes playing " * 8 + "[MASK]"
    page = ViewHarness(directory, "overview", a=text, b="")
    data, contributions = (
        page.get_figure("overview").data,
        bertlab.flows(load(directory), page.context.trace).shares()[:, 57],
    )
    retained = [row["positions"][0] for row in data["rows"] if len(row["positions"]) == 1]
    assert {57, *contributions.argmax(dim=1).tolist()} <= set(retained) and len(retained) < 24
    assert f"{59 - len(retained)} tokens are collapsed" in page.get_figure("focus").title
    mask = [row["positions"] for row in data["rows"]].index([57])
    assert all_close(
        data["contributions"][:, mask],
        torch.stack([contributions[:, row["positions"]].sum(1) for row in data["rows"]], 1),
    )


def test_the_output_is_the_checkpoints_own(tmp_path):
    classifier = transformers.AutoModelForSequenceClassification
    directory = save_random_model(tmp_path, "bert", classifier, num_labels=3)
    (head_output,) = (
        ViewHarness(directory, "overview", a="my dog", b="")
        .get_figure("overview")
        .data["output"]["headOutputs"]
    )
    expected = (
        load_reference_model(directory, classifier)(**tokenize_reference(directory, "my dog"))
        .logits[0]
        .softmax(dim=0)
    )
    assert all_close([bar["length"] for bar in head_output["bars"]], expected.sort(descending=True).values)


@pytest.mark.parametrize("task", ["", "ForTokenClassification", "ForQuestionAnswering", "ForPreTraining"])
@pytest.mark.parametrize("b", ["", "he likes [MASK]"])
def test_every_kind_of_checkpoint_has_an_overview(tmp_path, task, b):
    directory = save_random_model(tmp_path, "bert", getattr(transformers, f"AutoModel{task}"))
    page = ViewHarness(directory, "overview", b=b)
    assert not page.find_blocks(ErrorBlock) and all_close(page.run_code().sum(dim=1), torch.ones(3))


def test_a_cell_ranks_the_heads_as_transformers_does(tmp_path):
    directory = save_random_model(tmp_path, "bert")
    page = ViewHarness(directory, "attention", cell="7,2", block="BA")
    weights = run_reference(directory, *page.context.encoding.texts)[0][:, :, 7, 2]
    best = [divmod(index, 4) for index in weights.flatten().topk(6).indices.tolist()]
    assert [head[:2] for head in page.get_figure("attention-view").data["ranking"]["heads"]] == best
    assert (
        ViewHarness(directory, "attention", cell="7,2", block="AB")
        .get_figure("attention-view")
        .data["ranking"]
        is None
    )


def test_only_usable_tabs_are_offered_and_a_link_to_another_shows_an_error(tmp_path):
    directory = save_random_model(tmp_path, "bert", transformers.AutoModel)

    def get_tabs(page):
        return [
            tab
            for control in page.find_blocks(Control)
            if control.name == "heads_tab"
            for tab in control.titles
        ]

    assert get_tabs(ViewHarness(directory, "heads")) == ["find", "link", "corpus"]
    for tab in ("off", "sweep", "patch", "pairs"):
        linked = ViewHarness(directory, "heads", view=tab)
        assert tab in get_tabs(linked) and linked.find_blocks(ErrorBlock)


def test_one_pair_is_singular():
    assert [get_translator("en")("heads.sweep_pairs", count=count) for count in (1, 2)] == [
        "Sweep 1 pair",
        "Sweep 2 pairs",
    ]

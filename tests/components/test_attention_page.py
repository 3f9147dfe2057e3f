"""The Attention page's headlines, controls and initial head."""

import pytest
import torch

from bertlab.visualization.source_text import truncate_at_word
from components.locales import get_translator
from components.pages import attention
from components.pages.attention import headlines
from components.pages.attention.selection import Selection
from components.views.blocks import Control, Headline
from tests.checkpoints import PAIR, load, run_reference, save_random_model
from tests.components.view_harness import ViewHarness

LABELS = ["[CLS]", "my", "dog", "is", "cute", "[SEP]", "he", "likes", "playing", "[SEP]"]
WORD_POSITIONS = [1, 2, 3, 4, 6, 7, 8]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return save_random_model(tmp_path_factory.mktemp("bert"), "bert")


@pytest.fixture(scope="module")
def reference(model):
    return run_reference(model, *PAIR)[0]


def get_headline(model, **query):
    (headline,) = ViewHarness(model, "attention", **query).find_blocks(Headline)
    return headline.text


def describe_maps(model, text, **maps):
    return headlines.describe_pattern(get_translator("en"), load(model).encode(text), maps)


def compute_other_sentence_fraction(weights):
    a, b = WORD_POSITIONS[:4], WORD_POSITIONS[4:]
    return float(weights[a][:, b].sum() + weights[b][:, a].sum()) / len(WORD_POSITIONS)


def test_a_pattern_is_named_only_if_it_has_half_of_the_attention(model):
    uniform, shifted = torch.full((6, 6), 1 / 6), torch.eye(6).roll(1, dims=1)
    assert (
        describe_maps(model, PAIR[0], H0=0.7 * shifted + 0.3 * uniform) == "H0 attends to the next token: 75%"
    )
    weak = 0.1 * shifted + 0.9 * uniform
    assert describe_maps(model, PAIR[0], H0=weak) == (
        "H0 has no dominant pattern; the closest is the next token: 25%"
    )
    assert describe_maps(model, PAIR[0], H0=weak, H1=shifted.T) == (
        "Clearest pattern of 2 heads: H1 attends to the previous token, 100%"
    )
    assert describe_maps(model, PAIR[0], H0=weak, H1=uniform).startswith("None of these 2")


def test_after_one_token_the_next_token_is_called_sep(model):
    assert describe_maps(model, "dog", H0=torch.eye(3).roll(1, dims=1)) == "H0 attends to [SEP]: 100%"


def test_the_headline_describes_the_selected_head_or_the_mean(model, reference):
    # Random heads are nearly uniform, so the pattern with the most keys is the closest.
    for query, name, weights in [
        ({}, "L1 H2", reference[1, 2]),
        ({"combine": "average", "others": "0"}, "L1 (mean of 2 heads)", reference[1, [0, 2]].mean(dim=0)),
    ]:
        headline = get_headline(model, layer=1, head=2, **query)
        assert headline.startswith(name)
        assert headline.endswith(f"the other sentence: {compute_other_sentence_fraction(weights):.0%}")


def test_a_filtered_overlay_names_its_largest_visible_weight(model, reference):
    weights = reference[1, :3, 6:9, 1:5]
    head, query, key = (weights == weights.max()).nonzero()[0].tolist()
    assert get_headline(model, layer=1, combine="overlay", others="1,2", block="BA", hide_special=1) == (
        f"Largest weight shown for L1 H{head}: "
        f"“{LABELS[6 + query]}” → “{LABELS[1 + key]}”, {weights.max():.0%}"
    )


@pytest.mark.parametrize("view", ["explorer", "norms", "rollout"])
def test_a_block_that_the_causal_mask_excludes_has_no_largest_weight(model, view):
    headline = get_headline(model, view=view, block="AB", left_to_right=1)
    assert headline.endswith("Every weight in the heat map is 0")


def test_rollout_names_the_key_with_the_largest_mean(model, reference):
    steps = (reference.mean(dim=1) + torch.eye(10)) / 2
    means = (steps[1] @ steps[0]).mean(dim=0)
    assert get_headline(model, view="rollout", layer=1) == (
        f"After L1, rollout traces the most to “{LABELS[means.argmax()]}”: {means.max():.0%} on average"
    )


@pytest.mark.parametrize("view", ["explorer", "norms"])
def test_an_ablated_head_is_described_as_ablated(model, view):
    assert get_headline(model, view=view, ablate="0.0") == "L0 H0 is ablated: its output is replaced by zero"


@pytest.mark.parametrize("language", ["en", "zh"])
@pytest.mark.parametrize("view", ["explorer", "norms", "rollout", "bertviz_head", "bertviz_model"])
@pytest.mark.parametrize("a", ["dog", "[SEP]", "dog " * 60])
def test_every_tab_has_one_headline(model, language, view, a):
    assert get_headline(model, view=view, lang=language, a=a, b="", bertviz_layers="0,1,2")


def test_the_headline_needs_only_the_selected_layer(model):
    page = ViewHarness(model, "attention")
    context = page.context.with_input("the cat is playing")
    headlines.build_headline(Selection.from_settings(context, page.settings), page.settings)
    assert context._get_forward_pass().completed_layer_count <= 1


def test_controls_that_do_not_apply_are_absent(model):
    def get_names(**query):
        return {control.name for control in ViewHarness(model, "attention", **query).find_blocks(Control)}

    assert get_names() - get_names(b="") == {"block"}
    assert get_names() - get_names(view="rollout") == {"combine", "badges"}


@pytest.mark.parametrize(("layer", "head"), [(1, 0), (2, 0), (0, 3)])
def test_a_head_selected_on_another_page_is_retained(model, layer, head):
    page = ViewHarness(model, "attention", layer=layer, head=head)
    assert attention.get_initial_settings(page.context, page.settings) == page.settings


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("my dog is cute", "my dog is cute"),
        ("my dog is adorable", "my dog is…"),
        ("我们明天下午一起去北京的图书馆看书", "我们明天下午一起去北京的…"),
        ("x" * 20, "x" * 13 + "…"),
    ],
)
def test_a_long_source_ends_at_a_word_boundary(text, expected):
    assert truncate_at_word(text, 14) == expected

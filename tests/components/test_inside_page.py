"""The Layers page's headlines and controls. Expected values come from transformers."""

import re

import pytest
import torch
import transformers

from components.views.blocks import CanvasFigure, Control, ErrorBlock, Headline
from tests.checkpoints import (
    FAMILIES,
    PAIR,
    TINY,
    load_reference_model,
    load_reference_tokenizer,
    load_uncached_reference,
    run_reference,
    save_random_model,
    tokenize_reference,
)
from tests.components.view_harness import ViewHarness

pytestmark = pytest.mark.download


def get_headline(model=TINY, **query):
    (headline,) = ViewHarness(model, "inside", **query).find_blocks(Headline)
    return headline.text


def split_numbers(text):
    """Return `text` with "#" for each decimal number, and the numbers."""
    pattern = r"−?\d+\.\d+"
    numbers = [float(number.replace("−", "-")) for number in re.findall(pattern, text)]
    return re.sub(pattern, "#", text), numbers


def approx(*values):
    return pytest.approx([float(value) for value in values], abs=1e-4)


def compute_cosine(first, second):
    return first @ second / (first.norm() * second.norm())


def test_the_forward_pass_headline_compares_a_layers_input_and_output():
    hidden = run_reference(TINY, *PAIR)[1]
    assert split_numbers(get_headline(layer=1)) == (
        "L1 updates “dog” in 13 steps: its output has cosine similarity # to its input",
        approx(compute_cosine(hidden[1, 2], hidden[2, 2])),
    )
    assert get_headline(part="embeddings").endswith("10 token ids into 10 vectors of 128 numbers")


def test_the_pooler_has_its_own_headline_and_no_token_picker():
    pooled = load_reference_model(TINY)(**tokenize_reference(TINY, *PAIR)).pooler_output
    text, numbers = split_numbers(get_headline(part="pooler"))
    assert "“[CLS]” into 128 numbers" in text and numbers == approx(pooled.min(), pooled.max())
    figures = ViewHarness(TINY, "inside", part="pooler").find_blocks(CanvasFigure)
    assert "token-picker" not in [figure.key for figure in figures]


def test_the_attention_headline_names_the_key_with_the_largest_weight():
    attention, hidden = run_reference(TINY, *PAIR)
    weight, position = attention[1, 1, 4].max(dim=0)
    module = load_reference_model(TINY).encoder.layer[1].attention.self
    score = module.query(hidden[1])[4, 64:] @ module.key(hidden[1])[position, 64:] / 8
    token = load_reference_tokenizer(TINY).decode(tokenize_reference(TINY, *PAIR).input_ids[0, position])
    text, numbers = split_numbers(get_headline(view="arithmetic", layer=1, head=1, token=4))
    assert text.startswith(f"In L1 H1, “cute” attends most to “{token}”") and numbers == approx(score, weight)


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ({"without": "token,segment,position"}, "10 keys tie for the largest weight of “dog”: 0.1000 each"),
        ({"left_to_right": 1, "token": 0}, "“[CLS]” attends most to itself"),
        ({"ablate": "0.0"}, "L0 H0 is ablated"),
    ],
)
def test_the_attention_headline_reports_ties_self_attention_and_ablation(query, expected):
    assert expected in get_headline(view="arithmetic", **query)


def test_the_hidden_states_headline_reports_a_similarity_that_rises():
    hidden = run_reference(TINY, "river bank", "bank loan")[1]
    first, last = (compute_cosine(states[2], states[4]) for states in hidden[[0, -1]])
    assert last > first
    assert split_numbers(get_headline(view="drift", a="river bank", b="bank loan")) == (
        "“bank” (2) and “bank” (4) end more similar than they start: cosine # → #",
        approx(first, last),
    )


def test_the_hidden_states_headline_reports_a_similarity_that_falls():
    # Both occurrences have the same embedding, and the causal mask gives them different contexts.
    headline = get_headline(view="drift", a="dog bites dog", b="", without="position", left_to_right=1)
    assert "end less similar than they start: cosine 1.0000 → 0." in headline


def test_without_positions_a_repeated_word_keeps_similarity_one():
    headline = get_headline(view="drift", a="dog bites dog", b="", without="position")
    assert headline == "“dog” (1) and “dog” (3) end as similar as they start: cosine 1.0000 → 1.0000"


def test_a_single_tracked_token_is_compared_with_its_embedding():
    hidden = run_reference(TINY, "dog")[1]
    _, numbers = split_numbers(get_headline(view="drift", a="dog", b="", followed=1))
    assert numbers == approx(compute_cosine(hidden[0, 1], hidden[-1, 1]))


def test_the_bug_headline_compares_the_top_predictions():
    text, results = "the capital of france is [MASK] .", []
    model = load_uncached_reference(TINY, transformers.AutoModelForMaskedLM)
    input_ids = tokenize_reference(TINY, text).input_ids
    # With swapped axes, the mask attends only to itself.
    for inputs in (
        {"input_ids": input_ids},
        {"input_ids": input_ids[:, 6:7], "position_ids": torch.tensor([[6]])},
    ):
        is_mask = inputs["input_ids"] == load_reference_tokenizer(TINY).mask_token_id
        probability, token_id = model(**inputs).logits[is_mask][0].softmax(dim=0).max(dim=0)
        results.append(f"“{load_reference_tokenizer(TINY).decode(token_id)}” ({probability:.0%})")
    assert get_headline(view="slips", a=text, b="").endswith("changes from {} to {}".format(*results))


def test_without_an_mlm_head_the_bug_headline_compares_attention(tmp_path):
    model, query = save_random_model(tmp_path, "bert", transformers.AutoModel), {"view": "slips"}
    weights = run_reference(model, *PAIR)[0][0, 0]
    assert split_numbers(get_headline(model, **query))[1] == approx(1 - weights.diagonal().min())
    assert "no attention weight of L0 H0 changes" in get_headline(model, slip="relu", **query)
    assert not ViewHarness(model, "inside", **query).find_blocks(ErrorBlock)


@pytest.mark.parametrize("family", FAMILIES)
def test_every_tab_has_one_row_of_controls_and_then_its_headline(tmp_path, family):
    model = save_random_model(tmp_path, family)
    for tab in ("walk", "arithmetic", "drift", "slips"):
        page = ViewHarness(model, "inside", view=tab, stage="weights", a="dog", b="", lang="zh")
        control_row, headline, *_ = page.blocks
        assert isinstance(control_row.children[0], Control) and isinstance(headline, Headline)
        assert not page.find_blocks(ErrorBlock)

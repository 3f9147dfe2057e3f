"""The Heads page's headlines, controls and partial results."""

import pytest
import torch
import transformers

from bertlab.heads.minimal_pairs import PairSweep
from components.locales import get_translator
from components.pages.heads import headlines
from components.views.blocks import Button, Control, ErrorBlock, Figure, Headline, Task, walk_blocks
from tests.checkpoints import PAIR, TINY, load_uncached_reference, run_reference, tokenize_reference
from tests.components.view_harness import ViewHarness

pytestmark = pytest.mark.download
MASKED = {"a": "The keys to the cabinet [MASK] here.", "b": "", "target": "are"}
t = get_translator("en")


def get_headline(page):
    (headline,) = page.find_blocks(Headline)
    return headline.text


def get_control(page, name):
    return next(control for control in page.find_blocks(Control) if control.name == name)


def format_maximum(values):
    return "L{} H{}".format(*divmod(int(values.argmax()), values.shape[1]))


def compute_reference_log_probability(ablated_heads):
    """Return log P("are") at the mask, with each ablated head's columns of the output projection zeroed."""
    model = load_uncached_reference(TINY, transformers.AutoModelForMaskedLM)
    with torch.no_grad():
        for layer, head in ablated_heads:
            model.bert.encoder.layer[layer].attention.output.dense.weight[:, 64 * head : 64 * head + 64] = 0
        logits = model(**tokenize_reference(TINY, MASKED["a"])).logits[0, 6]
    return float(logits.log_softmax(dim=-1)[tokenize_reference(TINY, "are")["input_ids"][0, 1]])


@pytest.mark.parametrize("language", ["en", "zh"])
@pytest.mark.parametrize("tab", ["find", "link", "corpus", "off", "sweep", "patch", "pairs"])
def test_every_tab_has_one_headline_and_a_job_changes_it(tab, language):
    source = MASKED["a"].replace("keys", "key")
    page = ViewHarness(TINY, "heads", view=tab, lang=language, source=source, **MASKED | {"heads-sample": 2})
    before, has_job = get_headline(page), bool(page.find_blocks(Task))
    assert has_job == (tab in ("corpus", "sweep", "patch", "pairs"))
    assert (get_headline(page.run_tasks()) != before) == has_job and not page.find_blocks(ErrorBlock)


def test_the_pattern_and_word_pair_headlines_name_the_reference_maximum():
    attention = run_reference(TINY, *PAIR)[0]
    to_next = attention.diagonal(1, -2, -1)[..., [1, 2, 3, 4, 6, 7, 8]].mean(dim=-1)
    headline = get_headline(ViewHarness(TINY, "heads", behaviour="next"))
    assert format_maximum(to_next) in headline and f"{to_next.max():.0%}" in headline
    weights = attention[:, :, 6, 2]
    assert get_headline(ViewHarness(TINY, "heads", view="link", linked="6,2")) == (
        f"Attention from “he” to “dog” peaks at {weights.max():.0%}, in {format_maximum(weights)}"
    )


@pytest.mark.parametrize(
    ("values", "order", "expected"),
    [
        ([0.1, 0.99], "highest", "L0 H1 attends to the next token: 99%"),
        (
            [0.1, 0.2],
            "highest",
            "No attention head attends mainly to the next token: the maximum is 20%, in L0 H1",
        ),
        ([0.1, 0.99], "lowest", "The minimum attention to the next token is 10%, in L0 H0"),
    ],
)
def test_a_pattern_is_claimed_only_for_most_of_a_heads_attention(values, order, expected):
    assert headlines.describe_pattern(t, "next", torch.tensor([values]), order).text == expected


def test_a_causal_mask_leaves_no_head_that_attends_forward():
    pattern = ViewHarness(TINY, "heads", behaviour="next", left_to_right=1)
    assert get_headline(pattern) == "No attention head attends to the next token"
    word_pair = ViewHarness(TINY, "heads", view="link", linked="2,6", left_to_right=1)
    assert get_headline(word_pair) == "No attention head attends from “dog” to “he”"


def test_the_other_sentence_pattern_needs_sentence_b():
    assert "other_sentence" in get_control(ViewHarness(TINY, "heads"), "behaviour").titles
    assert "other_sentence" not in get_control(ViewHarness(TINY, "heads", b=""), "behaviour").titles


def test_the_ablation_and_sweep_headlines_state_the_reference_effect():
    baseline = compute_reference_log_probability([])
    values = torch.tensor([[compute_reference_log_probability([(i, j)]) for j in (0, 1)] for i in (0, 1)])
    *words, before, _, after = get_headline(
        ViewHarness(TINY, "heads", view="off", ablate="1.0", **MASKED)
    ).split()
    assert (
        " ".join(words)
        == f"Ablating L1 H0 {'raises' if values[1, 0] > baseline else 'lowers'} log P(are) from"
    )
    numbers = [float(text.replace("−", "-")) for text in (before, after)]
    assert numbers == pytest.approx([baseline, float(values[1, 0])], abs=2e-4)

    changes = values - baseline
    largest = float(changes.flatten()[changes.abs().argmax()])
    text, _, size = get_headline(ViewHarness(TINY, "heads", view="sweep", **MASKED).run_tasks()).rpartition(
        " by "
    )
    assert text.endswith(
        f"{format_maximum(changes.abs())} {'raises' if largest > 0 else 'lowers'} log P(are)"
    )
    assert float(size) == pytest.approx(abs(largest), abs=2e-4)


def test_reset_is_offered_only_when_heads_are_ablated():
    assert not ViewHarness(TINY, "heads", view="off", **MASKED).find_blocks(Button)
    page = ViewHarness(TINY, "heads", view="off", ablate="0.1,1.0", **MASKED)
    reset = next(button for button in page.find_blocks(Button) if button.key == "reset-ablation")
    assert reset.action(page.settings).ablate == ()


@pytest.mark.parametrize(
    ("tab", "expected"),
    [
        ("off", "Ablated: L0 H1"),
        ("sweep", "Which attention head has the largest effect on the target metric?"),
        ("patch", "Which attention heads carry the difference between two sentences?"),
    ],
)
def test_an_unusable_target_word_keeps_the_headline_and_its_input(tab, expected):
    query = MASKED | {"target": "two words", "ablate": "0.1", "source": MASKED["a"].replace("keys", "key")}
    page = ViewHarness(TINY, "heads", view=tab, **query)
    assert get_headline(page) == expected and len(page.find_blocks(ErrorBlock)) == 1
    assert get_control(page, "target").value == "two words"


def test_no_effect_a_negative_share_and_a_wide_interval_are_not_reported_as_findings():
    assert "by less than 0.0001" in headlines.describe_sweep(t, "m", torch.zeros(2, 2)).text
    assert "by less than 0.0001" in headlines.describe_ablation(t, [(0, 0)], "m", 1, 1 + 1e-6).text
    patching = headlines.describe_patching(t, "m", torch.tensor([[0.2, -0.4]]))
    assert patching.text.endswith("L0 H1 widens the difference in m by 40%")
    for margin, expected in ((0.6, "cannot be distinguished from 0"), (0.4, "L0 H1 lowers")):
        result = PairSweep(torch.tensor([[0.1, -0.5]]), torch.full((1, 2), margin), 8, 1, {})
        assert expected in headlines.describe_pairs(t, result).text


def test_the_relation_menu_uses_the_usual_names():
    titles = get_control(ViewHarness(TINY, "heads", view="corpus").run_tasks(), "relation").titles
    assert "direct object" in titles["obj"] and "nominal subject" in titles["nsubj"]


@pytest.mark.parametrize("show", ["", "sweep"])
def test_a_sweeps_preview_names_its_source_and_says_that_it_is_partial(show):
    page = ViewHarness(TINY, "heads", view="sweep", a="the dog barks loudly", b="", show=show)
    (task,), partial_results = page.find_blocks(Task), []
    task.work(progress=lambda _, result: partial_results.append(result))
    figures = [
        block for block in walk_blocks(task.build_preview(partial_results[0])) if isinstance(block, Figure)
    ]
    source = page.run_tasks().get_figure("sweep").source
    assert source[0].startswith("the dog barks loudly · ") and source[1] == TINY.split("/")[1]
    assert figures and all(figure.source == [t("heads.partial_result"), *source] for figure in figures)

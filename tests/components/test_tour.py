"""The tour's text is accurate for its own examples, for other sentences, and after each control is used."""

import re

import pytest
import torch
import transformers

from components import lessons
from components.catalog import LESSON
from components.export import lesson_html
from components.pages import lesson
from components.pages.lesson.template_variables import TEMPLATE_VARIABLES
from components.state import query_params
from components.state.settings import Settings
from components.state.workspaces import Workspace
from components.views import masks
from components.views.blocks import Button, CanvasFigure, Control, ErrorBlock, Note, Task
from tests.checkpoints import (
    BASE,
    CHINESE,
    TINY,
    load,
    load_reference_model,
    run_reference,
    tokenize_reference,
)
from tests.components.view_harness import ViewHarness

pytestmark = pytest.mark.download

EVERY_STEP = [(language, index) for language in ("en", "zh") for index in range(len(lessons.load_tour("en")))]
OTHER_INPUTS = [
    {"a": "dog bites man", "b": ""},
    {"a": "one [MASK] and one [MASK] and one", "b": "two"},
    {"a": "the [MASK] saw the cat", "b": ""},
    {"a": "", "b": ""},
]


def open_step(step, language="en", **view):
    view = step.view | view
    return ViewHarness.from_settings(
        query_params.apply_step(Settings(language=language, model=TINY), step, view, [TINY]).settings
    )


def get_narration(page, step):
    return lesson.create_narration(page.context, page.settings, step)


def find_step(title_prefix):
    (step,) = [step for step in lessons.load_tour("en") if step.title.startswith(title_prefix)]
    return step


def iter_claims(language):
    """Yield (step index, expected substrings), and assert that each example shows its effect.

    The reference values come from transformers.
    """
    name, is_english = {"en": BASE, "zh": CHINESE}[language], language == "en"
    views = [step.view for step in lessons.load_tour(language)]
    reference, tokenizer = (
        load_reference_model(name, transformers.AutoModelForPreTraining),
        load(name).tokenizer.backend,
    )

    def get_texts(step):
        return [views[step][key] for key in "ab" if key in views[step]]

    def predict_mask(step):
        inputs = tokenize_reference(name, *get_texts(step))
        best = reference(**inputs).prediction_logits[0, inputs.tokens().index("[MASK]")].softmax(0).max(0)
        return f"“{tokenizer.id_to_token(int(best.indices))}”", f"{best.values.item():.0%}".replace(
            "100%", ">99%"
        )

    def compute_similarity(step):
        hidden = run_reference(name, *get_texts(step))[1][
            :, list(map(int, views[step]["followed"].split(",")))
        ]
        return torch.cosine_similarity(hidden[:, 0], hidden[:, 1], dim=-1)

    def predict_with_interventions(step, **interventions):
        prediction = f"“{load(name).fill_mask(*get_texts(step), **interventions)[0][0].token}”"
        assert prediction != predict_mask(step)[0]
        return predict_mask(step)[0], prediction

    yield 0, predict_mask(0)
    yield 1, ["768", "12"]
    yield 2, predict_with_interventions(2, left_to_right=True)
    tokens = tokenize_reference(name, *get_texts(3)).tokens()
    assert any("##" in token for token in tokens)
    yield 3, [f" {len(tokens)}", f"{reference.config.vocab_size:,}"]
    yield 4, ["“dogs”" if is_english else "“犬”"]
    yield 6, ["1.00", f"{compute_similarity(6)[-1]:.2f}"]
    layer, head, token = (int(views[8][key]) for key in ("layer", "head", "token"))
    # So that values are really mixed
    assert run_reference(name, *get_texts(8))[0][layer, head, token].max() < 0.7
    yield 8, ["√64"]
    weights = run_reference(name, *get_texts(9))[0]
    queries = [
        i for i, token in enumerate(tokenize_reference(name, *get_texts(9)).tokens()) if token[0] != "["
    ]
    fraction = weights[int(views[9]["layer"]), int(views[9]["head"])].diagonal(1)[queries].mean()
    assert fraction > 0.6
    yield 9, [f"{fraction:.0%}".replace("100%", ">99%")]
    previous = weights[..., queries, [query - 1 for query in queries]].mean(dim=-1)
    yield 10, ["144", "L{} H{}".format(*divmod(int(previous.argmax()), 12))]
    assert compute_similarity(12)[0] > 0.9 and compute_similarity(12)[-1] < 0.65
    yield 12, [f"{compute_similarity(12)[0]:.2f}", f"{compute_similarity(12)[-1]:.2f}"]
    unmasked = tokenize_reference(name, get_texts(13)[0])
    ids = torch.nn.functional.pad(unmasked.input_ids, (0, 8))  # and no attention mask
    buggy_id = reference(ids).prediction_logits[0, unmasked.tokens().index("[MASK]")].argmax()
    assert f"“{tokenizer.id_to_token(int(buggy_id))}”" != predict_mask(13)[0]
    yield 14, ["109,482,240", "335,141,888", "3.1"]
    yield 15, predict_mask(15)
    nsp_logits = reference(**tokenize_reference(name, *get_texts(16))).seq_relationship_logits
    assert nsp_logits.softmax(1)[0, 0] < 0.005
    yield 16, ["<1%"]
    yield 18, ["109,482,240" if is_english else "102,267,648"]
    yield 22, [predict_mask(22)[0], *(["“France” matters most"] if is_english else [])]
    ablated_heads = [tuple(map(int, head.split("."))) for head in views[23]["ablate"].split(",")]
    yield 23, predict_with_interventions(23, ablate=ablated_heads)


@pytest.mark.parametrize("language", ["en", "zh"])
def test_each_steps_claim_holds_for_its_own_example(language):
    for index, expected in iter_claims(language):
        step = lessons.load_tour(language)[index]
        text = get_narration(open_step(step, language), step).text
        assert [fact for fact in expected if fact not in text] == [], text


@pytest.mark.parametrize(("language", "index"), EVERY_STEP)
def test_a_step_meets_its_own_preconditions_and_has_content(language, index):
    step = lessons.load_tour(language)[index]
    page = open_step(step, language)
    assert get_narration(page, step).unmet_reason == "" and page.find_blocks(ErrorBlock) == []
    assert set(re.findall(r"\{(\w+)\}", step.text + step.question)) <= TEMPLATE_VARIABLES.keys()
    assert step.page == LESSON or page.find_blocks(CanvasFigure | Task) or step.page == "parameters"


def iter_control_results(page):
    for control in page.find_blocks(Control):
        values = {"toggle": [not control.value], "text": ["lyon"]}.get(control.kind, control.titles)
        yield from (control.reducer(page.settings, value) for value in values)
    notes = [note.button for note in page.find_blocks(Note) if note.button]
    yield from (button.action(page.settings) for button in page.find_blocks(Button) + notes)


@pytest.mark.parametrize(("language", "index"), EVERY_STEP)
def test_after_any_input_or_control_a_step_matches_its_figure_or_reports_a_precondition(language, index):
    step = lessons.load_tour(language)[index]
    original = open_step(step, language, model=TINY)
    for settings in [
        *(original.settings.with_values(**texts) for texts in OTHER_INPUTS),
        *iter_control_results(original),
    ]:
        page = ViewHarness.from_settings(settings)
        narration = get_narration(page, step)
        assert (
            bool(narration.text) != bool(narration.unmet_reason)
            and "{" not in narration.text + narration.question
        )
        if narration.text and "{guess}" in step.text:
            masked = masks.ensure_mask(page.context).encoding
            best = load(TINY).fill_mask(masked, **settings.interventions.to_nondefault_keywords())[0][0]
            assert f"“{best.token}”" in narration.text


@pytest.mark.parametrize(
    ("title", "view", "message"),
    [
        ("Hidden states", {"a": "dog bites man", "followed": ""}, "exactly twice"),
        ("Hidden states", {"a": "dog bites man", "followed": "1,2"}, "exactly twice"),
        ("Hidden states", {"a": "no no no", "followed": ""}, "exactly twice"),
        ("Why positions", {"a": "a dog", "b": "the dog", "followed": ""}, "B to be empty"),
        ("Why positions", {"without": ""}, "its own interventions"),
        ("BERT, GPT", {"left_to_right": "0"}, "its own interventions"),
        ("BERT predicts", {"a": "no mask"}, "exactly one [MASK]"),
        ("Word attribution", {"target": "lyon"}, "“target”"),
        ("Pre-training: NSP", {"b": ""}, "both sentence A and sentence B"),
    ],
)
def test_a_step_whose_precondition_fails_reports_it_and_has_no_text(title, view, message):
    narration = get_narration(open_step(find_step(title), **view), find_step(title))
    assert message in narration.unmet_reason and narration.text == ""


def test_a_target_word_does_not_replace_the_top_prediction():
    step = lessons.Step("", "“{guess}”, with probability {probability}", "predict", {"view": "masked"})
    page = open_step(step, model=BASE, a="The capital of France is [MASK].", target="lyon")
    assert get_narration(page, step).text == "“paris”, with probability 42%"


def test_a_step_reports_when_the_server_has_replaced_its_model(monkeypatch):
    monkeypatch.setattr(lesson.server_config, "get_allowed_models", lambda: (TINY,))
    step = lessons.load_tour("en")[0]
    notes = [
        block.text
        for block in get_narration(open_step(step), step).build_side_panel()
        if isinstance(block, Note)
    ]
    assert f"written for {BASE}" in notes[0] and TINY in notes[0]


def test_an_exported_lesson_waits_for_a_second_model_and_reports_invalid_fields():
    view = {"model": TINY, "a": "a dog"}
    steps = [
        lessons.Step("", "", "compare", view | {"other": "random"}),
        lessons.Step(
            "",
            "",
            "attention",
            view | {"layer": "40", "haed": "1"},
            visible_blocks=("map",),
            preconditions=("msk",),
        ),
    ]
    page = lesson_html.render_lesson(steps, "en", Workspace(), []).decode()
    assert page.count('data-widget="matrix" data-frame') == 5
    assert all(message in page for message in ("haed=1, layer=40", "shows: map", "“msk”"))


def test_a_repeated_word_is_tracked_before_a_repeated_comma():
    step = lessons.load_tour("zh")[12]
    page = open_step(step, "zh", a="今天，他在银行，门口有人行走。", followed="")
    assert "两个“行”" in get_narration(page, step).text


def test_a_text_only_step_reports_why_it_has_no_values():
    step = lessons.Step("", "It guesses {guess}")
    assert "has only text" in get_narration(open_step(step), step).unmet_reason

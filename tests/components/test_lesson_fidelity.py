"""A lesson step shows, and exports, the view that its author saw."""

from dataclasses import replace

import pytest
import transformers

import bertlab
from components import lessons, pages
from components.export import lesson_html
from components.layout.save_menu import _add_step
from components.lessons import Step
from components.pages import lesson
from components.pages.train.datasets import TASKS
from components.state import query_params, session_snapshot
from components.state.lesson_draft import LessonDraft
from components.state.session_state import SessionState
from components.state.settings import Settings, set_values
from components.state.workspaces import Workspace
from components.views.blocks import CanvasFigure, Table, Text, walk_blocks
from tests.checkpoints import load, save_random_model
from tests.components.test_workspaces import build_csv, upload_text
from tests.components.view_harness import ViewHarness


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return save_random_model(tmp_path_factory.mktemp("model"), "bert", transformers.AutoModelForPreTraining)


def prepare_context(state):
    if state.page == "lesson":
        state.open_selected_step()
    return state.prepare_context((state.settings.model, ()), load(state.settings.model))


def open_own_lesson(model, steps, workspace=None, **query):
    state = SessionState(
        Settings(model=model), "lesson", workspace=workspace or Workspace(), draft=LessonDraft(list(steps))
    )
    state.workspace.trusted_models.add(model)
    state.open_link({"v": "2", "own_lesson": "1"} | query)
    prepare_context(state)
    return state


def build_blocks(state):
    return list(walk_blocks(pages.build_page_blocks(prepare_context(state), state.settings)))


def add_as_step(page):
    state = SessionState(page.settings, page.settings.page, workspace=page.context.workspace)
    _add_step(state, page.context, page.blocks)
    return state.draft.steps[0]


def export_step(model, step, workspace):
    return lesson_html.render_lesson([step], "en", workspace, [model]).decode()


def test_a_changed_sentence_or_head_is_saved_in_the_step_and_can_be_undone(model):
    view = {"model": model, "a": "my dog", "b": "", "head": "2"}
    state = open_own_lesson(model, [Step("One", "", "attention", view), Step("Two", "")])
    state.apply_action(set_values(a="the cat", head=0, layer=1))
    state.apply_action(set_values(lesson__step=1))  # in the same rerun
    prepare_context(state)
    assert state.draft.steps[0].view == {"model": model, "a": "the cat", "b": "", "layer": "1"}
    state.draft.undo()
    assert state.draft.steps[0].view == view


def test_neither_presenting_nor_an_old_link_rewrites_a_step(model):
    step = Step("One", "", "attention", {"model": model, "a": "my dog"})
    state = open_own_lesson(model, [step], step="0", which=step.digest, a="an older sentence", present="1")
    assert state.settings.a == "my dog"
    state.apply_action(set_values(a="tried in class"))
    prepare_context(state)
    state.apply_action(set_values(is_presenting=False))
    prepare_context(state)
    assert (state.settings.a, state.draft.steps) == ("my dog", [step])


def test_a_tab_stays_on_its_step_when_another_tab_removes_an_earlier_one(model):
    steps = [Step(title, "", id=title) for title in "abc"]
    editing, watching = open_own_lesson(model, steps), open_own_lesson(model, steps, which="b")
    editing.draft.apply_edit(steps[1:], 0)
    session_snapshot.restore_lesson_draft(watching, session_snapshot.create_snapshot(editing)["writing"])
    prepare_context(watching)
    assert (watching.step.title, watching.settings.lesson.step) == ("b", 0)


def test_a_predict_step_keeps_its_attribution(model):
    page = ViewHarness(model, "predict", a="my [MASK] is cute").run_tasks()
    step = add_as_step(page)
    blocks = build_blocks(open_own_lesson(model, [step], page.context.workspace))
    assert "words" in [block.key for block in blocks if isinstance(block, CanvasFigure)]
    assert 'data-widget="words" data-frame' in export_step(model, step, Workspace())


def test_a_step_uses_the_upload_that_it_was_created_with(model):
    workspace = Workspace()
    upload_text(workspace, build_csv("first"), name="first.csv")
    step = add_as_step(ViewHarness(model, "train", workspace))
    upload_text(workspace, build_csv("second"), name="second.csv")
    (preview,) = (b for b in build_blocks(open_own_lesson(model, [step], workspace)) if isinstance(b, Table))
    assert preview.body[0][1][0] == "a first text number 0"
    assert "Trained on first.csv" in export_step(model, step, workspace)
    with pytest.raises(bertlab.InputError, match=r"Step 1 .* first\.csv, which is not here"):
        export_step(model, step, Workspace())


def test_a_step_made_without_an_upload_shows_neither_an_upload_nor_its_result(model):
    workspace = Workspace()
    upload_text(workspace, build_csv("mine"), TASKS["classify"].kind)
    ViewHarness(model, "train", workspace).run_tasks()
    (step,) = [step for step in lessons.load_tour("en") if step.title == "A linear probe"]
    blocks = build_blocks(
        open_own_lesson(model, [replace(step, view=step.view | {"model": model})], workspace)
    )
    assert {block.source[0] for block in blocks if isinstance(block, Table)} == {
        "Bundled sample, model-labelled"
    }
    assert "accuracy" not in [block.key for block in blocks if isinstance(block, CanvasFigure)]


def test_exporting_a_fine_tuning_step_saves_no_model(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    step = add_as_step(ViewHarness(model, "train", weights="all", **{"train-classify-epochs": 1}))
    assert "Recorded from a real run" in export_step(model, step, Workspace()) and not list(
        tmp_path.iterdir()
    )


@pytest.mark.parametrize(
    ("page", "view", "expected"),
    [
        ("predict", {}, "my dog is [MASK] ."),
        ("predict", {"hidden": "2"}, "my [MASK] is playing ."),
        ("inside", {"view": "slips", "token": "1"}, "[MASK] dog is playing ."),
    ],
)
def test_a_question_does_not_print_the_masked_word(model, page, view, expected):
    step = Step("", "", page, {"model": model, "a": "my dog is playing ."} | view, question="Which word?")
    state = open_own_lesson(model, [step])
    blocks = lesson.create_narration(prepare_context(state), state.settings, step).build_header(
        is_question_pending=True
    )
    assert [block.paragraphs[0] for block in blocks if isinstance(block, Text)] == ["Which word?", expected]
    assert f">{expected} · " in export_step(model, step, Workspace())


@pytest.mark.parametrize(
    "bug", ["swapped_axes", "relu", "no_embedding_norm", "no_scaling", "no_padding_mask"]
)
def test_the_text_on_a_bug_agrees_with_the_predictions_shown(model, bug):
    step = Step(
        "", "{slip_effect}", "inside", {"model": model, "view": "slips", "slip": bug, "a": "my dog is"}
    )
    page = ViewHarness.from_settings(query_params.apply_step(Settings(), step, step.view, [model]).settings)
    baseline, buggy = (group["bars"][0]["label"] for group in page.get_figure("slip-guesses").data["groups"])
    text = lesson.create_narration(page.context, page.settings, step).text
    assert (f"stays “{baseline}”" if baseline == buggy else f"to “{buggy}”") in text

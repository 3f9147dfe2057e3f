"""The tour's terms, its released links, and the selection of steps in the editor."""

import pytest

from components import lessons
from components.layout.lesson_editor import keep_steps
from components.lessons import Step
from components.locales.glossary import get_glossary
from components.state.lesson_draft import LessonDraft
from components.state.session_state import SessionState
from components.state.settings import Settings
from tests.components.test_stored_formats import STORED_DIRECTORY

OWN_STEPS = [Step(title, "", id=title) for title in "abcde"]
TOUR_TERMS = """mlm nsp wordpiece subword self_attention attention_head scaled_dot_product residual
contribution hidden_state linear_probe fine_tuning head_ablation occlusion causal_mask
implementation_bug""".split()


def open_lesson(own_steps, **query):
    state = SessionState(Settings(), "lesson", draft=LessonDraft(list(own_steps)))
    state.open_link({"v": "2"} | query)
    state.open_selected_step()
    return state


def get_open_title(state):
    return state.steps[state.settings.lesson.step].title


@pytest.mark.parametrize("language", ["en", "zh"])
def test_the_tour_spells_its_terms_as_the_glossary_does(language):
    marked_keys = set()
    for step in lessons.load_tour(language):
        list(get_glossary(language).split_terms(f"{step.title}\n{step.text}", marked_keys))
    assert set(TOUR_TERMS) - marked_keys == set()


def test_released_links_to_the_tour_and_to_its_copy_open_the_same_steps():
    released_steps = lessons.read_lesson(STORED_DIRECTORY / "lesson-2.toml")
    for index, released in enumerate(released_steps):
        step = open_lesson([], step=str(index)).step
        assert (step.page, step.view.get("view")) == (released.page, released.view.get("view"))
        assert open_lesson(released_steps, own_lesson="1", which=released.id).step is released


@pytest.mark.parametrize(("open_id", "expected_title"), [("a", "b"), ("c", "d"), ("d", "d"), ("e", "d")])
def test_keeping_steps_is_one_edit_and_opens_the_nearest_kept_step(open_id, expected_title):
    state = open_lesson(OWN_STEPS, own_lesson="1", which=open_id)
    keep_steps(state, [3, 1])
    assert [step.id for step in state.draft.steps] == ["b", "d"] and get_open_title(state) == expected_title
    state.draft.undo()
    assert state.draft.steps == OWN_STEPS

from copy import deepcopy
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

import bertlab
from bertlab.readers.files import Upload
from components import lessons
from components.catalog import LESSON_MODELS
from components.state.lesson_draft import LessonDraft


def test_both_tours_have_the_same_steps_and_use_the_models_that_download_fetches():
    en, zh = lessons.load_tour("en"), lessons.load_tour("zh")

    def outline(steps):
        return [
            (
                s.page,
                s.view.get("view"),
                bool(s.question),
                s.visible_blocks,
                s.preconditions,
                s.model_location,
            )
            for s in steps
        ]

    assert outline(en) == outline(zh)
    assert {step.view["model"] for step in en + zh if step.view} == set(LESSON_MODELS)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "gbk"])
def test_a_lesson_round_trips(encoding):
    steps = [
        lessons.Step(
            "注意力头把每个词的注意力分给句子里的其他词",
            'Two\n\nparagraphs with """ and {braces} \\',
            "attention",
            {"a": "你好", "layer": "3"},
            "Why?",
        )
    ]
    assert (
        lessons.read_lesson(Upload("l.toml", lessons.to_toml(steps).replace("\n", "\r\n").encode(encoding)))
        == steps
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("title = ", "not valid TOML"),
        ("a = 1", "not a bertlab lesson"),
        ('format = "bertlab-lesson"\nversion = 3\n[[step]]\npage = "inside"', "newer"),
        (
            'format = "bertlab-lesson"\nversion = 1\n[[step]]\npage = "lesson"',
            "Step 1 of l.toml needs a page",
        ),
    ],
)
def test_an_invalid_lesson_raises_a_specific_error(text, message):
    with pytest.raises(bertlab.InputError, match=message):
        lessons.read_lesson(Upload("l.toml", text.encode()))


TEXTS = st.text(st.characters() | st.sampled_from("\n\r\"'\\\0\ufeff"), max_size=12)
STEPS = st.builds(lessons.Step, TEXTS, TEXTS, st.just("inside"), st.dictionaries(TEXTS, TEXTS), TEXTS)


@given(st.lists(STEPS, min_size=1, max_size=3))
def test_an_edit_is_either_rejected_without_effect_or_round_trips(steps):
    draft = LessonDraft([lessons.Step("first", "")])
    try:
        draft.apply_edit(steps, 0)
    except bertlab.InputError:
        assert [step.title for step in draft.steps] == ["first"]
    else:
        opened = lessons.read_lesson(Upload("l.toml", lessons.to_toml(draft.steps).encode()))
        assert [step.digest for step in opened] == [step.digest for step in draft.steps]


@pytest.mark.parametrize("steps", [[lessons.Step("", "")] * 201, [lessons.Step("", "好" * 700_000)]])
def test_a_lesson_cannot_grow_past_the_readers_limits(steps):
    with pytest.raises(bertlab.InputError, match=r"200 steps|2 MB"):
        LessonDraft().apply_edit(steps, 0)


@pytest.mark.parametrize("template", ["{} = 1", "[{}]", "x = {{{} = 1}}"])
@pytest.mark.parametrize("part", ["a", '"a.b" ', "'a'"])
def test_a_key_of_thousands_of_parts_is_rejected_before_it_is_parsed(template, part):
    with pytest.raises(bertlab.InputError, match=r"Line 4 .* more than 50 dotted parts"):
        parse_steps(template.format(".".join([part] * 20_000)))


def sync_drafts(*drafts):
    """Deliver each tab's stored copy to the other, until neither has anything new to store."""
    for _ in range(3):
        stored = deepcopy(drafts)
        for draft, other in zip(drafts, reversed(stored), strict=True):
            draft.merge(other, 0)
        if all(
            draft.revision == other.revision for draft, other in zip(drafts, reversed(stored), strict=True)
        ):
            return
    pytest.fail("The tabs keep storing new revisions")


EDITS = st.lists(
    st.tuples(st.sampled_from(["rewrite", "remove", "insert", "move"]), st.integers(0, 2)), max_size=3
)


@given(EDITS, EDITS)
def test_concurrent_edits_to_different_steps_are_all_kept(first_edits, second_edits):
    first = LessonDraft()
    first.apply_edit([lessons.Step(title, "", id=title) for title in "abcdef"], 0)
    second, expected = deepcopy(first), set(map(repr, first.steps))
    for draft, edits, own_ids in ((first, first_edits, "ace"), (second, second_edits, "bdf")):
        for operation, index in edits:
            before = draft.steps
            target = next((step for step in before if step.id == own_ids[index]), None)
            if target is None:
                continue
            others = [step for step in before if step is not target]
            steps = {
                "rewrite": [
                    replace(step, text=step.text + "!") if step is target else step for step in before
                ],
                "remove": others,
                "insert": [*before, target.with_new_id()],
                "move": [target, *others],
            }[operation]
            draft.apply_edit(steps, 0)
            expected = expected - (set(map(repr, before)) - set(map(repr, steps))) | (
                set(map(repr, steps)) - set(map(repr, before))
            )
    sync_drafts(first, second)
    assert first.steps == second.steps and set(map(repr, first.steps)) == expected


def parse_steps(*steps):
    tables = "".join(f"\n[[step]]\n{step}" for step in steps)
    return lessons.read_lesson(Upload("l.toml", f'format = "bertlab-lesson"\nversion = 2{tables}'.encode()))


def test_a_view_is_read_as_it_was_typed_and_inherits_a_previous_steps_model():
    first, _, last = parse_steps(
        'page = "heads"\nview = {model = "m", ablate = 1.10}',
        "",
        'page = "heads"\nview = {ablate = [1.2, "3.4"]}',
    )
    assert (first.view["ablate"], last.view) == ("1.10", {"ablate": "1.2,3.4", "model": "m"})


@pytest.mark.parametrize("line", ['titel = "a"', 'place = "titel"', 'light = "titel"'])
def test_a_misspelt_key_or_value_is_reported(line):
    with pytest.raises(bertlab.InputError, match=r"Step 1 of l\.toml has “titel”"):
        parse_steps(line)

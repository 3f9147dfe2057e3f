from urllib.parse import urlencode

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.harness import ROOT
from bertlab.readers.files import Upload
from components import lessons, migrations
from components.catalog import PAGES
from components.state import query_params, session_snapshot
from components.state.lesson_draft import LessonDraft
from components.state.session_state import SessionState
from components.state.settings import SPECS, Settings

TEXTS = st.sampled_from("0 1 3 1,2 0.1,2.3 mean AB norms drift tag relu 0.5".split()) | st.text(max_size=6)
QUERIES = st.dictionaries(
    st.sampled_from(sorted({r.query_key for r in SPECS.values()} - {"model"})), TEXTS, min_size=10
)


def open_link(page, /, **query):
    state = SessionState(Settings(a="mine"), page)
    state.open_link(query)
    return state


@given(st.sampled_from(list(PAGES)), QUERIES)
def test_a_view_round_trips_through_its_url_and_its_snapshot(page, query):
    state = open_link(page, **query)
    url_params = query_params.build_url_query(state.settings)
    assert query_params.build_url_query(open_link(page, **url_params).settings) == url_params

    restored = SessionState(Settings(), "")
    session_snapshot.restore_settings(restored, session_snapshot.create_snapshot(state))
    assert (restored.settings, restored.step) == (state.settings, state.step)
    assert restored.navigation.suspended_settings == state.navigation.suspended_settings


def test_a_link_without_a_version_loses_only_the_view_that_was_never_read():
    assert open_link("embeddings", view="sum", token="3").settings == Settings(
        page="embeddings", a="mine", token=3
    )
    assert open_link("embeddings", view="sum", v="2").settings.embeddings.tab == "sum"
    assert open_link("inside", view="drift").settings.inside.tab == "drift"


def test_a_link_from_a_later_version_opens_and_reports_the_version():
    state = open_link("attention", v="3", layer="4")
    assert (state.settings.layer, state.ignored_params) == (4, {"v": "3"})


def test_a_link_holds_only_its_own_pages_settings_and_fits_a_url():
    settings = Settings(page="inside", a="好" * 9000, b="short").with_values(
        attention__combine="average", inside__bug="relu"
    )
    assert query_params.build_url_query(settings).keys() == {"v", "lang", "model", "b", "slip"}
    assert len(urlencode(query_params.build_url_query(settings))) < 200


def test_a_lesson_has_settings_of_its_own_and_leaves_none_behind():
    state = open_link("attention", layer="5", ablate="1.1", words="1")
    before = state.settings
    state.navigate_to("lesson", {})
    state.open_selected_step()
    assert state.settings.page == "overview" and state.settings.ablate == ()
    state.navigate_to("attention", {})
    assert state.settings == before
    state.navigate_to("embeddings", {})
    assert "view" not in query_params.serialize_settings(state.settings)


def test_a_link_to_a_missing_lesson_is_reported():
    state = open_link("lesson", own_lesson="1", step="3", a="theirs")
    assert "own_lesson" in state.ignored_params and state.settings.a == lessons.load_tour("en")[0].view["a"]


@pytest.mark.parametrize(
    "step", lessons.read_lesson(ROOT / "tests" / "stored" / "lesson-1.toml"), ids=lambda s: s.page
)
def test_every_field_of_a_released_lesson_is_understood(step):
    opened = query_params.apply_query(Settings(page=step.page), step.view, [])
    assert opened.ignored == {} and {SPECS[name].query_key for name in opened.accepted} == step.view.keys()


def test_a_released_link_or_step_keeps_the_log_probability_metric():
    assert open_link("heads", view="sweep").settings.metric.kind == "label"
    assert open_link("heads", view="sweep", v="2").settings.metric.kind == ""
    released = b'format = "bertlab-lesson"\nversion = 1\n[[step]]\npage = "heads"\nview = {view = "off"}'
    assert lessons.read_lesson(Upload("l.toml", released))[0].view["outcome"] == "label"


@pytest.mark.parametrize(
    ("old_index", "title"),
    list(
        enumerate(
            """Tokenization; Token embeddings; Three embeddings are added; Why positions matter;
            One attention head; Scaled dot-product attention; Multi-head attention;
            Feed-forward and residuals; Hidden states depend on context; Parameters: Base and Large;
            Pre-training: MLM; Pre-training: NSP; BERT, GPT and ELMo; Head ablation; A linear probe""".split(
                ";"
            )
        )
    ),
)
def test_a_released_link_into_the_tour_opens_the_step_on_its_subject(old_index, title):
    state = open_link("lesson", step=str(old_index), a="my words")
    assert (state.step.title, state.settings.a, state.ignored_params) == (title.strip(), "my words", {})


def test_a_link_to_a_private_step_follows_it_and_never_opens_another():
    one, two = (lessons.Step(title, "", "attention", {"a": "same"}) for title in ("one", "two"))

    def open_with(steps, query):
        state = SessionState(Settings(), "lesson", draft=LessonDraft(steps))
        state.open_link(query)
        return state

    url_params = query_params.build_url_query(
        open_with([one, two], {"v": "2", "own_lesson": "1", "which": two.digest}).settings
    )
    assert open_with([two, one], url_params).step is two
    other = open_with([one, one], url_params)
    assert other.step is lessons.load_tour("en")[0] and "own_lesson" in other.ignored_params


@given(st.sampled_from(list(PAGES)), QUERIES)
def test_a_migrated_link_keeps_its_values_and_is_not_migrated_twice(page, query):
    migrated = migrations.migrate_link(page, query, query_params.has_view_keys(query))
    assert migrations.migrate_link(page, migrated | {"v": str(migrations.LINK_VERSION)}, True) == migrated
    changed = {name for name in query if migrated.get(name) != query[name]}
    assert changed <= {"embeddings": {"view"}, "lesson": {"step"}}.get(page, set())

"""Views are pure functions, so these tests need no page. Their model is a small random one."""

import base64
import gzip
import re
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
import transformers
from hypothesis import given, settings
from hypothesis import strategies as st

from bertlab.engine.encoder import Encoder
from bertlab.engine.incremental_forward import IncrementalForward
from bertlab.trace import Trace
from components import pages, widgets
from components.export import code, downloads
from components.state import view_context
from components.state.page_settings import TABS
from components.state.settings import SPECS, Settings
from components.state.workspaces import Workspace
from components.views.blocks import Button, CanvasFigure, Control, ErrorBlock, Figure, Note, Text, walk_blocks
from tests.checkpoints import PAIR, all_close, load, run_reference, save_random_model
from tests.components.view_harness import ViewHarness

VIEWS = [(page, tab) for page, tabs in TABS.items() for tab in tabs] + [("overview", ""), ("compare", "")]
MASKED = {"a": "my dog [MASK] cute", "source": "my cat [MASK] cute", "target": "is"}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return save_random_model(tmp_path_factory.mktemp("model"), "bert", transformers.AutoModelForPreTraining)


def test_each_layer_runs_once_and_only_when_a_view_needs_it(model, monkeypatch):
    runs, walk = [], Encoder.iter_layers
    monkeypatch.setattr(
        Encoder,
        "iter_layers",
        lambda *args, layers=None: runs.extend(layers or ()) or walk(*args, layers=layers),
    )
    texts = {"a": "only here [MASK] once", "b": "and no more"}
    ViewHarness(model, "embeddings", **texts)
    assert runs == []
    ViewHarness(model, "inside", **texts)
    assert runs == [0]
    for page, tabs in {
        "inside": "drift",
        "attention": "explorer norms rollout",
        "predict": "masked next",
    }.items():
        for tab in tabs.split():
            ViewHarness(model, page, view=tab, **texts)
    assert runs == [0, 1, 2]


@pytest.mark.parametrize(("page", "trace_count"), [("overview", 1), ("compare", 2)])
def test_a_view_keeps_its_traces_even_if_each_is_over_half_of_the_limit(
    model, monkeypatch, page, trace_count
):
    calls, original_init = [], IncrementalForward.__init__
    monkeypatch.setattr(IncrementalForward, "__init__", lambda *args: calls.append(1) or original_init(*args))
    for cls in (IncrementalForward, Trace):  # as large as those of BERT Large at 512 tokens
        monkeypatch.setattr(cls, "nbytes", 212_000_000)
    ViewHarness(model, page, a=f"a [MASK] for the {page} alone").rebuild_blocks()
    assert len(calls) == trace_count


VALUES = st.sampled_from(
    "0 1 2 99 -1 1,1 0.1 9.9 AB average token mean word label [MASK]x".split()
) | st.text(max_size=8)
FIELDS = sorted({spec.query_key for spec in SPECS.values() if spec.pages} - {"model", "view"})
TEXTS = st.lists(
    st.text(max_size=6) | st.sampled_from(["[MASK]", "[SEP]", " ", "猫", "the"]), max_size=6
).map("".join)


@pytest.mark.parametrize(("page", "tab"), VIEWS)
@settings(max_examples=10)
@given(st.dictionaries(st.sampled_from(FIELDS), VALUES, min_size=8), TEXTS, TEXTS)
def test_any_link_and_any_pair_give_blocks_that_can_be_rendered(model, page, tab, query, a, b):
    harness = ViewHarness(model, page, **query | {"view": tab, "a": a, "b": b})
    assert harness.blocks and all(
        widgets.pack_figure(canvas_figure, harness.settings)
        for canvas_figure in harness.find_blocks(CanvasFigure)
    )
    for control in harness.find_blocks(Control):
        assert control.kind not in ("choice", "menu") or control.value in (*control.titles, None)


@pytest.mark.parametrize("interventions", [{}, {"ablate": "0.1", "ablation": "mean", "without": "segment"}])
@pytest.mark.parametrize(
    ("page", "tab"), [view for view in VIEWS if view[1] not in ("own", "mistakes", "pretrain")]
)
def test_every_view_has_runnable_code_and_downloads_that_name_their_source(model, page, tab, interventions):
    harness = ViewHarness(model, page, view=tab, **MASKED, **interventions).run_tasks()
    assert not harness.find_blocks(ErrorBlock) and harness.run_code() is not None
    for header, *rows in harness.read_csvs().values():
        assert rows and all(len(row) == len(header) for row in rows)
    model_figures = [figure for figure in harness.find_blocks(Figure) if len(figure.source) > 1]
    assert all(("L0 H1" in figure.source[-1]) == bool(interventions) for figure in model_figures)


def test_a_view_can_be_built_for_two_contexts_concurrently(model):
    texts, barrier = ("my dog plays", "the cat is"), threading.Barrier(2, timeout=30)

    def build_in_lockstep(text):
        """Build one block at a time, each after the other thread has built its previous one."""
        settings = Settings(page="inside", a=text).with_values(inside__tab="arithmetic")
        settings, context, _ = view_context.prepare_context(
            settings, (model, ()), loaded_model, Workspace(), None
        )
        blocks = []
        for block in pages.build_page_blocks(context, settings):
            blocks.append(block)
            barrier.wait()
        return next(
            block
            for block in walk_blocks(blocks)
            if isinstance(block, CanvasFigure) and block.key == "arithmetic"
        )

    loaded_model = load(model)
    with ThreadPoolExecutor(2) as executor:
        for text, figure in zip(texts, executor.map(build_in_lockstep, texts), strict=True):
            assert all_close(figure.data["weights"], run_reference(model, text)[0][0, 0, 2])


@pytest.mark.parametrize(
    ("query", "title"),
    [
        ({"combine": "average", "others": "0,2", "head": 1}, "Attention weights: Mean of L1 H0 H2 H1"),
        ({"view": "norms", "ablate": "1.0", "head": 0}, "Norm-weighted: L1 H0"),
        (
            {"view": "norms", "combine": "average", "others": 3, "words": 1, "block": "BA"},
            "Norm-weighted: Mean",
        ),
        ({"view": "rollout", "hide_special": 1}, "Rollout: L1"),
    ],
)
def test_the_csv_the_code_and_the_html_hold_the_attention_on_screen(model, query, title):
    harness = ViewHarness(model, "attention", layer=1, **query)
    canvas_figure = harness.get_figure("attention-view")
    on_screen = canvas_figure.data["detail"]["weights"][0].float() / 10_000
    ((name, (_, *rows)),) = harness.read_csvs().items()
    assert all_close([[float(cell) for cell in row[1:]] for row in rows], on_screen) and all_close(
        harness.run_code(), on_screen
    )
    assert canvas_figure.title.startswith(title) and downloads.build_file_name(title) in name

    html = b"".join(
        downloads.build_trace_downloads(harness.context, harness.settings)[0].generate_chunks()
    ).decode()
    payload = gzip.decompress(base64.b64decode(re.search(r'Uint8Array.from\(atob\("(.*?)"', html)[1]))
    assert (
        canvas_figure.data["detail"]["weights"].numpy().tobytes() in payload
        and canvas_figure.source[-1] in html
    )
    assert f'"combine": "{query.get("combine", "one")}"'.encode() in payload


def test_an_average_is_the_mean_of_reference_heads(model):
    harness = ViewHarness(model, "attention", combine="average", others=2, head=1)
    assert all_close(harness.run_code(), run_reference(model, *PAIR)[0][0, 1:3].mean(dim=0))


def test_the_code_for_a_multi_token_word_gives_the_displayed_predictions(model):
    harness = ViewHarness(model, "predict", a="my [MASK]", target="bird")
    assert "a mask holds only one" in harness.find_blocks(Note)[0].text
    (bars,) = harness.get_figure("candidates").data["groups"]
    assert [c.probability for c in harness.run_code()[0].candidates] == [bar["value"] for bar in bars["bars"]]


@pytest.mark.parametrize(
    ("query", "layers"),
    [({"view": "bertviz_head"}, 2), ({"view": "bertviz_model", "bertviz_layers": "2,0"}, [0, 2])],
)
def test_the_code_for_bertviz_gives_all_heads_of_the_layers_shown(model, query, layers):
    assert all_close(
        ViewHarness(model, "attention", layer=2, **query).run_code(), run_reference(model, *PAIR)[0][layers]
    )


@pytest.mark.parametrize(("tab", "key"), [("sweep", "sweep"), ("patch", "patch"), ("link", "links")])
def test_the_code_of_a_map_of_heads_gives_that_map(model, tab, key):
    harness = ViewHarness(
        model, "heads", view=tab, **MASKED | {"hidden": 1, "token": 3, "left_to_right": 1}
    ).run_tasks()
    assert torch.equal(harness.run_code(), harness.get_figure(key).data["values"])


def test_a_click_acts_on_the_current_settings(model):
    harness = ViewHarness(model, "predict", view="next")
    swap = next(button for button in harness.find_blocks(Button) if button.key == "swap")
    swapped = swap.action(harness.settings.with_values(b="just typed"))
    assert (swapped.a, swapped.b) == ("just typed", PAIR[0])


def test_a_result_names_its_interventions_and_is_marked_when_outdated(model):
    trained = ViewHarness(model, "train", ablate="0.1").run_tasks()
    assert "L0 H1 ablated to zero" in trained.get_figure("accuracy").source[-1]
    reset = ViewHarness(model, "train", workspace=trained.context.workspace)
    headings = [text.paragraphs[0] for text in reset.find_blocks(Text) if text.kind == "heading"]
    assert "An earlier result" in headings[0] and "L0 H1 ablated to zero" in headings[0]
    assert "L0 H1" in reset.get_figure("accuracy").source[-1]


def test_the_code_includes_occlusion_and_integrated_gradients(model):
    page, printed = ViewHarness(model, "predict", **MASKED).run_tasks(), []
    exec(code.build_script(page.blocks), {"print": printed.append})
    occlusion, gradients, _ = (line["values"] for line in page.get_figure("words").data["lines"])
    assert all_close(printed[1].scores, occlusion) and all_close(printed[2].scores, gradients)


def test_the_code_of_two_models_side_by_side_gives_both_maps(model, tmp_path):
    other = save_random_model(tmp_path, "bert", num_hidden_layers=2)
    page = ViewHarness.from_settings(
        ViewHarness(model, "compare", layer=2, other_head=3).settings.with_values(compare__other_model=other)
    )
    ours, theirs = page.run_code()
    assert all_close(ours, run_reference(model, *PAIR)[0][2, 0]) and all_close(
        theirs, run_reference(other, *PAIR)[0][1, 3]
    )


def test_the_code_is_that_of_the_fine_tuning_that_is_shown(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # saving the model is one of the page's tasks
    first = ViewHarness(model, "train", weights="all", **{"train-classify-epochs": 1}).run_tasks()
    later = ViewHarness(
        model, "train", first.context.workspace, weights="all", **{"train-classify-epochs": 2}
    )
    assert "epochs=1" in code.build_script(later.blocks)
    assert "epochs=2" in code.build_script(later.run_tasks().blocks)


def test_the_selected_token_does_not_become_a_special_token_of_a_shorter_text(model):
    settings = Settings(a="my dog is very cute", token=4)
    settings, _, previous_input = view_context.prepare_context(
        settings, (model, ()), load(model), Workspace(), None
    )
    shorter, prepared, _ = view_context.prepare_context(
        settings.with_values(a="a dog is"), (model, ()), load(model), Workspace(), previous_input
    )
    assert prepared.encoding.token_infos[shorter.token].role is None

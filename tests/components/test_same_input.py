"""Each view computes from the input, the rows and the label mapping that the user means."""

import pytest
import transformers

import bertlab
from benchmarks.harness import ROOT
from components.catalog import PATCHING_EXAMPLES
from components.export import code
from components.pages.heads.sweeps import load_patching_example
from components.pages.predict.error_analysis import TABLE_UPLOAD
from components.pages.train.datasets import TASKS
from components.state import view_context
from components.state.settings import Settings
from components.state.workspaces import Workspace
from components.views.blocks import Button, Control, ErrorBlock, Note, Table, Task, Text
from tests.checkpoints import all_close, load, save_random_model
from tests.components.test_workspaces import build_csv, upload_text
from tests.components.view_harness import ViewHarness


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return save_random_model(tmp_path_factory.mktemp("model"), "bert", transformers.AutoModelForPreTraining)


@pytest.fixture(scope="module")
def classifier(tmp_path_factory):
    labels = dict(enumerate(["negative", "neutral", "positive"]))
    directory = tmp_path_factory.mktemp("classifier")
    return save_random_model(
        directory, "bert", transformers.AutoModelForSequenceClassification, id2label=labels
    )


def get_bars(page, key):
    return [bar["value"] for bar in page.get_figure(key).data["groups"][0]["bars"]]


def test_with_a_masked_word_the_next_sentence_score_is_the_same_on_every_page(model):
    predict = ViewHarness(model, "predict", view="next", hidden=2)
    heads = ViewHarness(model, "heads", view="off", outcome="next_sentence", hidden=2)
    expected = load(model).next_sentence("my [MASK] is cute", "he likes playing")
    assert all_close([get_bars(page, "next-sentence")[0] for page in (predict, heads)], [expected] * 2, 1e-6)
    assert predict.find_blocks(Note)[0].text == "Masked: dog"


def test_patching_masks_a_word_that_both_inputs_share(model):
    query = {"view": "patch", "a": "my dog is playing .", "b": "", "source": "my dog is cute ."}
    page = ViewHarness(model, "heads", **query)
    assert not page.find_blocks(ErrorBlock) and page.get_figure("patched").data["selectedIndices"] == [4]
    assert [
        error.key for error in ViewHarness(model, "heads", **query, hidden=4).find_blocks(ErrorBlock)
    ] == ["difference_masked"]


@pytest.mark.parametrize(("target", "expected"), [("are", ""), ("cute", "cute")])
def test_the_patching_examples_target_is_cleared_when_its_sentence_changes(model, target, expected):
    settings = load_patching_example(PATCHING_EXAMPLES["en"] | {"target": target}, Settings())
    settings, _, previous_input = view_context.prepare_context(
        settings, (model, ()), load(model), Workspace(), None
    )
    settings, _, _ = view_context.prepare_context(
        settings.with_values(a="my [MASK]"), (model, ()), load(model), Workspace(), previous_input
    )
    assert settings.metric.target == expected


def select_mapping(page, *indices):
    settings = page.settings
    for control, index in zip(
        [c for c in page.find_blocks(Control) if c.name.startswith("match-")], indices, strict=True
    ):
        settings = control.reducer(settings, index)
    page.settings = settings
    page.rebuild_blocks()


def test_an_uncertain_mapping_waits_and_each_file_keeps_its_own(classifier):
    workspace = Workspace()
    first = upload_text(workspace, build_csv("first"), TABLE_UPLOAD).selected_digest
    page = ViewHarness(classifier, "predict", workspace, view="mistakes")
    assert not page.find_blocks(Task)
    select_mapping(page, 0, 2)
    group = upload_text(workspace, build_csv("second"), TABLE_UPLOAD)
    page.rebuild_blocks()
    select_mapping(page, 2, 1)
    group.selected_digest = first
    page.rebuild_blocks()
    assert "labels={'0': 'negative', '1': 'positive'}" in code.build_script(page.blocks)


def test_why_opens_the_row_with_its_line_breaks(classifier):
    workspace = Workspace()
    upload_text(
        workspace,
        "text,label\n" + "".join(f'"my\ndog",{label}\n' for label in ("negative", "positive")),
        TABLE_UPLOAD,
    )
    page = ViewHarness(classifier, "predict", workspace, view="mistakes").run_tasks()
    why = next(button for button in page.find_blocks(Button) if button.label == "Why?")
    assert why.action(page.settings).a == "my\ndog"


def test_error_analysis_of_a_model_fine_tuned_here_uses_its_held_out_rows(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # saving the model is one of the page's tasks
    workspace = (
        ViewHarness(model, "train", weights="all", **{"train-classify-epochs": 1})
        .run_tasks()
        .context.workspace
    )
    ((name, (identity, tuned)),) = workspace.get_trained_models().items()
    assert "fine-tuned reviews.en 1 epochs lr 0.0003 seed 0 from model" in name
    page = ViewHarness.__new__(ViewHarness)
    page.settings, page.context, _ = view_context.prepare_context(
        Settings(page="predict", model=name).with_values(predict__tab="mistakes"),
        identity,
        tuned,
        workspace,
        None,
    )
    page.rebuild_blocks()
    expected = workspace.get_model_result(name).tuned
    assert get_bars(page.run_tasks(), "accuracy")[0] == expected.test_accuracy
    assert "Bundled sample, model-labelled (held-out rows): 24 inputs" in page.find_blocks(Text)[0].paragraphs
    (tmp_path / "components").symlink_to(ROOT / "components")
    scope = {"print": id}
    exec(code.build_script(page.blocks), scope)
    assert scope["result"].inputs == expected.report.inputs

    reviews = bertlab.read_table(ROOT / "components/samples/reviews.en.tsv")
    upload_text(
        workspace, "\n".join(map("\t".join, zip(reviews.texts, reviews.labels, strict=True))), TABLE_UPLOAD
    )
    page.rebuild_blocks()
    assert page.find_blocks(Note)[0].text.endswith("inflate its accuracy: 96.")


def test_fine_tuning_reports_truncated_and_skipped_rows_and_a_deleted_save(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    workspace = Workspace()
    upload_text(workspace, build_csv("my") + "dog " * 100 + ",0\nno label,\n", TASKS["classify"].kind)
    page = ViewHarness(model, "train", workspace, weights="all", **{"train-classify-epochs": 1}).run_tasks()
    notes = [note.text for note in page.find_blocks(Note)]
    assert "Texts truncated to the model's maximum length: 1. " in notes and "Saved." in notes
    assert page.find_blocks(Table)[-1].body[0][1][1] == "12"
    next(tmp_path.iterdir()).rename(tmp_path / "moved")
    page.rebuild_blocks()
    assert "Saved." not in [note.text for note in page.find_blocks(Note)]

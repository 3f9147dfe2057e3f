"""The Train page's headlines and partial results."""

import inspect
from collections import Counter

import pytest

import bertlab
from benchmarks.harness import ROOT
from components.locales import get_translator
from components.views.blocks import Headline, Table, Task
from tests.checkpoints import TINY, load
from tests.components.view_harness import ViewHarness

pytestmark = pytest.mark.download
SAMPLES_DIRECTORY = ROOT / "components" / "samples"


def get_headline(page):
    (headline,) = page.find_blocks(Headline)
    return headline.text


def run_first_task(page):
    task = page.find_blocks(Task)[0]
    result = task.work(progress=lambda *_: None)
    page.context.workspace.add_result(task.slot, task.key, result)
    page.rebuild_blocks()
    return result


def test_the_probes_headline_counts_correct_predictions_and_is_only_for_the_current_options():
    page = ViewHarness(TINY, "train")
    assert get_headline(page) == "How accurately can a linear probe on L1 predict 2 labels?"
    run_first_task(page)
    table = bertlab.read_table(SAMPLES_DIRECTORY / "reviews.en.tsv")
    test_split = bertlab.get_test_split(table, seed=0)
    predicted = bertlab.train_classifier(load(TINY), table).predict(test_split.texts)
    accuracy = sum(map(str.__eq__, predicted, test_split.labels)) / len(predicted)
    baseline = max(Counter(test_split.labels).values()) / len(predicted)
    assert get_headline(page) == (
        f"A linear probe reaches {accuracy:.0%} on the test split; "
        f"the majority-class baseline is {baseline:.0%}"
    )
    other_seed = ViewHarness(TINY, "train", page.context.workspace, **{"train-classify-seed": 1})
    assert get_headline(other_seed).endswith("?") and other_seed.get_figure("accuracy")


def test_next_sentence_is_compared_with_the_pretrained_head():
    page = ViewHarness(TINY, "train", view="next_sentence")
    run_first_task(page)
    text = bertlab.read_text(SAMPLES_DIRECTORY / "paragraphs.en.txt")
    expected = bertlab.train_next_sentence(load(TINY), text).report
    assert [
        (bar["label"], bar["text"]) for bar in page.get_figure("accuracy").data["groups"][0]["bars"][:2]
    ] == [
        ("Accuracy", f"{expected.test_accuracy:.0%}"),
        ("Pre-trained NSP head", f"{expected.pretrained_accuracy:.0%}"),
    ]


def test_a_fine_tuning_for_other_options_is_called_earlier_and_exports_exact_numbers():
    page = ViewHarness(TINY, "train", weights="all", **{"train-classify-epochs": 1})
    assert get_headline(page).endswith("?")
    report = run_first_task(page).tuned.report
    accuracy = int((report.predicted == report.targets).sum()) / len(report.targets)
    assert get_headline(page).startswith(f"Full fine-tuning reaches {accuracy:.0%} on the test split")
    assert list(page.find_blocks(Table)[0].rows())[2][1] == pytest.approx(accuracy)
    later = ViewHarness(TINY, "train", page.context.workspace, weights="all", **{"train-classify-epochs": 2})
    assert get_headline(later).startswith(f"In an earlier run, full fine-tuning reached {accuracy:.0%}")


@pytest.mark.parametrize("weights", ["frozen", "all"])
def test_a_training_preview_names_its_data_and_says_that_it_is_partial(weights):
    (task,) = ViewHarness(TINY, "train", weights=weights, ablate="0.1").find_blocks(Task)
    (curve,) = task.build_preview([0.7, 0.6])
    t = get_translator("en")
    notice, data_name, model = curve.source
    assert (notice, data_name) == (t("heads.partial_result"), t("upload.sample"))
    assert ("L0 H1" in model) == (weights == "frozen")  # fine-tuning ignores interventions


@pytest.mark.parametrize("example", range(4))
def test_the_examples_headline_counts_the_targets_in_its_figure(example):
    page = ViewHarness(TINY, "train", view="pretrain", example=example)
    count = sum(map(bool, page.get_figure("example").data["lines"][-1]))
    assert f"predict {count} selected {'token' if count == 1 else 'tokens'} (MLM)" in get_headline(page)


def test_the_pretraining_headline_names_the_ablation_and_the_steps_that_ran(monkeypatch):
    monkeypatch.setitem(inspect.unwrap(bertlab.pretrain).__kwdefaults__, "steps", 30)
    page = ViewHarness(TINY, "train", view="pretrain", pretraining="run", fault="one_layer")
    assert get_headline(page).startswith("Can a tiny BERT with one layer learn")
    (task,) = page.find_blocks(Task)
    run = run_first_task(page).pretrained
    assert get_headline(page) == (
        f"After 30 steps, a tiny BERT with one layer reaches {run.agreement:.0%} agreement accuracy; "
        "chance is 50%"
    )
    (preview,) = task.build_preview(run)
    assert preview.source == [
        get_translator("en")("heads.partial_result"),
        *page.get_figure("learning").source,
    ]

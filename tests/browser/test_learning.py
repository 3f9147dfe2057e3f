"""Pre-training and fine-tuning on the Train page, and the resulting models."""

import os
import re
import zipfile

import pytest
import transformers

from benchmarks.harness import ROOT, serve
from tests.checkpoints import BASE, TINY, load_uncached_reference, tokenize_reference

START_LABEL = "Pre-train from random weights"
FIRST_STEPS_PATTERN = re.compile(r"step [1-9]")


def test_pretraining_shows_progress_supports_ablation_and_opens_the_result(open_app, instrumented_server):
    driver = open_app("overview", server=instrumented_server)
    driver.click("Train")
    assert driver.page.get_by_role("combobox", name="Model").count() == 0  # pre-training does not use it
    example = driver.get_labels("example")
    driver.click("Another example")
    assert "[PAD]" in example and "MLM target" in example and driver.get_labels("example") != example
    driver.click("Go to training →")
    driver.page.get_by_text(START_LABEL).click()
    driver.get_widget("learning").get_by_text(FIRST_STEPS_PATTERN).wait_for(timeout=120_000)
    driver.reload()
    driver.page.get_by_text("This run took").wait_for(timeout=600_000)
    driver.wait_until_idle()
    final_curves = driver.get_labels("learning", ".curves")
    prediction = driver.get_labels("learning", ".heads")[-10:-8]
    driver.page.get_by_label("Snapshot").fill("0")
    curves = driver.get_labels("learning", ".curves")
    assert int(curves[curves.index("Agreement accuracy") + 1].strip("%")) < 70 and curves != final_curves

    driver.select_option("Architecture ablation", "Swapped axes")
    driver.page.get_by_text(START_LABEL).click()
    driver.get_widget("learning").get_by_text(FIRST_STEPS_PATTERN).wait_for(timeout=120_000)
    assert [label.split(" · ")[0] for label in driver.get_labels("learning", ".curves")[-2:]] == [
        "Swapped axes",
        "No architecture ablation",
    ]
    driver.click("Cancel")
    driver.select_option("Architecture ablation", "No architecture ablation")
    driver.click("Open this model")
    driver.reload()
    labels = driver.get_labels("overview")
    assert labels[labels.index(prediction[1]) - 1] == prediction[0]
    driver.page.get_by_label("Sentence A").fill("the cats [MASK] the toy .")
    driver.wait_for_tokens(8)
    driver.wait_until_idle()
    other_user = open_app("overview", server=instrumented_server, **driver.query)
    assert (
        "trained in another tab or by someone else" in other_user.text and other_user.query["model"] == BASE
    )
    driver.click("Train")
    driver.click("Compare with the initial model")
    assert "(random weights)" in driver.get_readout("other-map")


def test_a_custom_corpus_is_rejected_if_short_and_otherwise_explained(open_app):
    driver = open_app("train", view="pretrain", corpus="text")
    driver.upload("Upload a text", "short.txt", b"One sentence. And another.")
    assert "needs at least 20" in driver.text
    driver.upload("Upload a text", "mine.txt", (ROOT / "components/samples/paragraphs.zh.txt").read_bytes())
    assert "What a small text can teach" in driver.text and "[SEP]" in driver.get_labels("example")
    driver.click("3. Code")
    assert "optimiser.step()" in driver.text


def test_fine_tuning_is_compared_with_the_probe_and_saves_a_transformers_checkpoint(open_app, tmp_path):
    driver = open_app("train", weights="all")
    assert "GB of memory" in driver.text
    driver.run_job("Fine-tune")
    rows = driver.get_table_rows()
    assert (rows["Linear probe (frozen encoder)"][2], rows["Full fine-tuning"][2]) == ("258", "4,386,178")
    (tmp_path / "notes.txt").write_text("mine")
    driver.click("Save to a directory")
    for directory, message in ((tmp_path, "is not empty"), (tmp_path / "tuned", "Saved.")):
        driver.type_text("A new or empty directory", str(directory))
        driver.run_job("Save")
        assert message in driver.page.get_by_test_id("stPopoverBody").inner_text()
    driver.page.keyboard.press("Escape")
    driver.click("Compare with the initial model")
    reference = load_uncached_reference(directory, transformers.AutoModelForSequenceClassification)
    expected = (
        reference(**tokenize_reference(str(directory), driver.query["a"])).logits.softmax(dim=-1).max().item()
    )
    assert driver.read_first_bar("this-prediction") == pytest.approx(expected, abs=1e-4)
    assert driver.query["other"] == TINY and driver.get_widget("differences").count()
    assert (
        "The tiny model takes seconds"
        in open_app("train", weights="all", model=BASE, **{"train-classify-epochs": 50}).text
    )


def test_on_a_shared_server_only_small_models_are_tuned_and_the_result_is_downloaded(open_app):
    with serve(env=os.environ | {"BERTLAB_MODELS": f"{BASE},{TINY}"}) as shared:
        driver = open_app("train", server=shared, weights="all", model=BASE)
        assert "so that the whole class can do it" in driver.text
        driver.click("Use BERT Tiny")
        driver.run_job("Fine-tune")
        assert "Save to a directory" not in driver.text
        assert "model.safetensors" in zipfile.ZipFile(driver.download("Download as a ZIP")).namelist()
        driver.click("Open this model")
        assert {"good", "bad"} <= set(driver.get_labels("overview"))
        assert open_app("overview", server=shared, **driver.query).query["model"] == BASE


def test_the_result_on_screen_is_that_of_the_open_model_and_any_other_can_be_selected(open_app):
    def get_download_name():
        return driver.page.get_by_role("button", name="Download as a ZIP").get_attribute("title")[:4]

    driver, names = open_app("train", weights="all"), []
    for epochs in (1, 2):
        driver.click("Options")
        driver.type_text("Epochs (0 for the default)", str(epochs))
        driver.page.keyboard.press("Escape")
        driver.run_job("Fine-tune")
        names.append(get_download_name())
    driver.select_model(f"★ {names[0]}")
    assert get_download_name() == names[0] != names[1]
    driver.page.get_by_role("combobox", name="Result").click()
    driver.page.get_by_role("option", name="2 epochs").click()
    driver.wait_until_idle()
    assert get_download_name() == names[1]

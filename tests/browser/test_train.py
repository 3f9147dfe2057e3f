import csv

import pytest

import bertlab
from benchmarks.harness import ROOT
from tests.browser.app_driver import parse_numbers
from tests.checkpoints import CHINESE, TINY, load

SAMPLES_DIRECTORY = ROOT / "components" / "samples"


def test_the_class_exercise_in_one_click(open_app):
    driver = open_app("train", model=CHINESE)
    diagram = driver.get_widget("training-diagram").inner_text()
    assert (
        "102,267,648 parameters" in diagram
        and "1,538 parameters" in diagram
        and "model-labelled" in driver.text
    )
    driver.run_job("Train the probe")
    assert int(driver.get_labels("accuracy")[2].strip(">%")) > 85
    driver.type_text("Try a text of your own", "质量太差了，不想再用。")
    assert driver.get_labels("try-classify-result")[1] == "差评"


def test_results_follow_the_settings_and_survive_a_bad_upload_a_download_and_another_model(open_app):
    driver, table = open_app("train"), bertlab.read_table(SAMPLES_DIRECTORY / "reviews.en.tsv")
    driver.run_job("Train the probe")
    driver.click("[CLS]")
    driver.wait_for_jobs()
    expected = bertlab.train_classifier(load(TINY), table, pooling="cls")
    assert driver.hover_cell("confusion", 0, 1, (2, 2)).split()[-1] == str(
        int(expected.report.confusion[0, 1])
    )
    driver.run_job("Plot accuracy by layer")
    plotted = driver.page.locator(".st-key-by-layer .js-plotly-plot").evaluate("plot => plot.data[0].y")
    assert plotted == pytest.approx(expected.accuracy_by_layer())

    driver.upload("Upload data", "empty.csv", b" ")
    assert "empty.csv holds no data" in driver.text
    rows = list(
        csv.DictReader(driver.download("Download the predictions").read_text("utf-8-sig").splitlines())
    )
    assert [row["predicted"] for row in rows] == expected.predict([row["text"] for row in rows])
    lines = (SAMPLES_DIRECTORY / "reviews.en.tsv").read_text("utf-8").splitlines()
    assert all(lines[int(row["line"]) - 1].startswith(row["text"]) for row in rows)
    probe_bytes = driver.download("Download the probe").read_bytes()
    driver.select_model(CHINESE)
    assert driver.get_labels("accuracy")[2] == f"{expected.test_accuracy:.0%}"
    assert "has other weights" in driver.text

    other = open_app("train")
    other.upload("Open a saved probe", "layer.safetensors", probe_bytes)
    other.type_text("Try a text of your own", "A lovely day")
    assert other.get_labels("try-opened-result")[1] == expected.predict(["A lovely day"])[0]


def test_an_upload_is_previewed_and_its_columns_can_be_changed(open_app):
    driver = open_app("train")
    rows = [
        "mood;note;size",
        *(f"{'ab'[n % 2]};<b>note</b> number {n};{'xyz'[n % 3]}" for n in range(12)),
        "a;;x",
    ]
    driver.upload("Upload data", "notes.csv", "\r\n".join(rows).encode("utf-16"))
    assert "could hold the labels: 1 (“mood”), 3 (“size”)" in driver.text
    driver.select_option("Label:", "Label: column 1 (mood)")
    assert driver.get_table_rows()["<b>note</b> number 1"] == ["b"] and driver.get_table_rows()[
        "The text is empty"
    ] == [
        "14",
        "1",
    ]
    driver.page.get_by_role("combobox", name="Label:").click()
    driver.click("Label: column 3 (size)")
    assert driver.get_table_rows()["<b>note</b> number 1"] == ["y"]
    driver.run_job("Train the probe")
    driver.click("See its attention")
    assert driver.query["a"].startswith("<b>note</b> number") and "/attention" in driver.page.url


def test_a_crfs_transitions_are_drawn(open_app):
    driver = open_app("train", view="tag")
    driver.click("Add a CRF")
    driver.run_job("Train the probe")
    probe = bertlab.train_tagger(
        load(TINY), bertlab.read_tagged(SAMPLES_DIRECTORY / "tagged.en.tsv"), crf=True
    ).probe
    det, noun = probe.labels.index("DET"), probe.labels.index("NOUN")
    shape = (len(probe.labels),) * 2
    assert parse_numbers(driver.hover_cell("transitions", det, noun, shape)) == pytest.approx(
        [probe.crf.transitions[det, noun].item()], abs=0.02
    )
    driver.type_text("Try a text of your own", "The dog ran")
    assert driver.page.locator(".tagged b").all_inner_texts()[:2] == ["DET", "NOUN"]

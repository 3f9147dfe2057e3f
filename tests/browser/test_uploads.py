"""Uploads that are ambiguous, of the wrong kind, or hold markup."""

import bertlab
from tests.bertlab.test_file_kinds import format_rows, to_parquet
from tests.checkpoints import SST2, TINY, load, save_random_model


def test_a_multi_label_table_waits_for_a_column_and_a_rejected_file_is_removed_alone(open_app):
    driver = open_app("train")
    driver.upload("Upload data", "good.parquet", to_parquet({"text": list("abcd"), "label": list("xyxy")}))
    driver.upload("Upload data", "old.xls", b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(600))
    assert "old.xls is in the Office 97–2003" in driver.text
    driver.click("Upload data")
    driver.click("Remove old.xls")
    assert "Office 97" not in driver.text and "good.parquet: 4 inputs" in driver.text
    driver.page.keyboard.press("Escape")
    driver.upload("Upload data", "multi.csv", format_rows("text,food,price", "{text},{bit},0").encode())
    assert "multi-label data" in driver.text and "good.parquet: 4 inputs" in driver.text
    driver.select_option("Label:", "Label: column 2 (food)")
    assert "multi.csv: 20 inputs and 2 labels" in driver.text and "multi-label" not in driver.text


def test_an_upload_error_can_be_dismissed(open_app):
    driver = open_app("train")
    driver.upload("Upload data", "empty.csv", b"\n")
    assert "empty.csv" in driver.text
    driver.click("Dismiss")
    assert "empty.csv" not in driver.text


def test_a_dropped_or_merged_label_is_named_and_can_be_kept(open_app):
    driver = open_app("train")
    rows = [("", label) for label in ["Mb", "Mb", "MB", "-", "kB"] * 4]
    driver.upload("Upload data", "units.csv", format_rows("text,label", "unit {n},{label}", rows).encode())
    assert "“-” × 4" in driver.text and "“MB” → “Mb”" in driver.text
    driver.click("Keep “-” as a class")
    driver.click("Keep “MB” as a class")
    driver.reload()
    assert "20 inputs and 4 labels" in driver.text and "were merged" not in driver.text
    driver.click("Keep “-” as a class")
    assert "16 inputs and 3 labels" in driver.text


def test_a_label_written_in_markdown_makes_no_request(open_app):
    load(SST2)
    driver = open_app("predict", model=SST2, view="mistakes")
    image = f"![]({driver.server.url}/leak.png)"
    requests = []
    driver.page.on("request", lambda request: requests.append(request.url))
    rows = [("", label) for label in ["![](/leak.png)", image, image.upper(), "www.a.org"] * 4]
    driver.upload(
        "Upload labelled data", "![](leak).csv", format_rows("text,label", "row {n},{label}", rows).encode()
    )
    driver.click("Upload labelled data")
    assert (
        driver.page.locator("[data-testid=stMain] :is(img, a), [data-testid=stPopoverBody] img").count() == 0
    )
    assert "![](/leak.png)" in driver.text and not [url for url in requests if "leak" in url.lower()]


def test_a_probe_for_another_model_does_not_replace_the_open_one(open_app, tmp_path):
    driver, table = open_app("train"), bertlab.Table([f"text {n}" for n in range(10)], list("ab") * 5)
    for name, model in (("mine", TINY), ("other", save_random_model(tmp_path, "bert"))):
        driver.upload(
            "Open a saved probe",
            f"{name}.safetensors",
            bertlab.train_classifier(load(model), table).probe.to_bytes(),
        )
    assert "has other weights" in driver.text and "mine.safetensors, trained on" in driver.text

"""End-to-end workflows that span several pages."""

import json
import math
from xml.etree import ElementTree

import pytest
import torch
import transformers

from tests.browser.app_driver import parse_numbers
from tests.checkpoints import (
    PAIR,
    TINY,
    load_uncached_reference,
    run_reference,
    save_random_model,
    tokenize_reference,
)

PHONE = {"viewport": {"width": 390, "height": 844}, "has_touch": True, "is_mobile": True}


def test_a_student_on_a_phone_checks_one_weight_by_hand(open_app):
    driver = open_app("attention", layer=1, head=1, options=PHONE)
    canvas, position = driver.locate_cell("attention-view", ".heatmap", 4, 2, (10, 10))
    canvas.tap(position=position)
    (displayed_weight,) = parse_numbers(driver.get_readout("attention-view"))
    driver.page.get_by_role("button", name="check by hand").tap()
    worksheet = driver.get_widget("arithmetic").locator("canvas")
    worksheet.wait_for()
    driver.wait_until_idle()
    plot = json.loads(worksheet.get_attribute("data-columns"))
    weights = plot["columns"][-1]
    assert (
        weights["name"] == "weights"
        and worksheet.bounding_box()["x"] + weights["x"] + weights["width"] <= 390
    )
    worksheet.tap(position={"x": weights["x"] + 40, "y": plot["top"] + 2.5 * plot["pitch"]})
    dot, _, exponent, exponential, total, weight = parse_numbers(driver.get_readout("arithmetic"))
    assert [exponent, math.exp(exponent)] == pytest.approx([dot / 8, exponential], rel=2e-5, abs=1e-5)
    assert displayed_weight == weight == pytest.approx(exponential / total, abs=6e-5)
    assert weight == pytest.approx(run_reference(TINY, *PAIR)[0][1, 1, 4, 2].item(), abs=6e-5)


def test_a_researcher_goes_from_a_local_models_prediction_to_a_figure_of_its_heads(open_app, tmp_path):
    classifier = transformers.AutoModelForSequenceClassification
    directory = save_random_model(tmp_path / "my model", "bert", classifier, num_labels=3)
    driver = open_app("predict", b="")
    driver.select_model(directory)
    driver.type_text("Sentence A", "my dog")
    driver.click("Which attention heads matter? →")
    driver.run_job("Sweep all 12 heads")

    def compute_log_odds(model):
        probabilities = model(**tokenize_reference(directory, "my dog")).logits[0].softmax(dim=0)
        return torch.logit(probabilities).tolist()

    model = load_uncached_reference(directory, classifier)
    baseline = compute_log_odds(model)
    model.bert.encoder.layer[1].attention.output.dense.weight[:, 12:18] = 0
    best = baseline.index(max(baseline))
    assert parse_numbers(driver.hover_cell("sweep", 1, 2, (3, 4))) == pytest.approx(
        [compute_log_odds(model)[best] - baseline[best]], abs=1e-4
    )
    figure = ElementTree.parse(driver.download("Save this figure as SVG"))
    assert {"my dog", "my model"} <= set(figure.getroot().itertext())

    driver.click("Ablate the 3 heads that raise it most")
    link = driver.query
    assert link["view"] == "off" and link["ablate"].count(",") == 2
    driver.open("attention", link | {"layer": 2})  # a link may name a directory that this tab has opened
    assert driver.query["model"] == directory and driver.get_attention_shape() == (3, 4, 4)


def test_after_browser_back_the_url_still_matches_the_page(open_app):
    driver = open_app("attention", a="first")
    for page in ("Layers", "Predictions"):
        driver.click(page)
        driver.type_text("Sentence A", page)
    for _ in range(2):
        driver.page.go_back()
        driver.wait_until_idle()
        assert driver.query["a"] == driver.page.get_by_label("Sentence A").input_value()

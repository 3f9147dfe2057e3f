import json

import pytest
import torch

from benchmarks.harness import ROOT
from components.export.static_page import StaticPage
from tests.browser.app_driver import parse_numbers
from tests.checkpoints import MODERNBERT, PAIR, TINY, load_reference_model, run_reference
from tests.components.view_harness import ViewHarness


def test_a_stage_shows_real_values_beside_its_lines_of_scratch_py(open_app):
    driver, hidden = open_app("inside"), run_reference(TINY, *PAIR)[1]
    driver.get_widget("diagram").get_by_text("L1").click()
    driver.wait_until_idle()
    assert {"(10, 512)", "66,048", "∿", "GELU"} <= set(driver.get_labels("stage-list"))
    expected = load_reference_model(TINY).encoder.layer[1].attention.self.query(hidden[1])[3, 40].item()
    assert parse_numbers(driver.hover_cell("stage", 3, 40, (10, 128))) == pytest.approx([expected], abs=6e-5)

    driver.click_cell("stage-list", 13, 0, (14, 1), ".stages")
    driver.wait_until_idle()
    assert parse_numbers(driver.hover_cell("stage-list", 13, 7, (14, 128), ".stages")) == pytest.approx(
        [hidden[2, 2, 7].item()], abs=6e-5
    )
    code_lines = driver.page.locator("code").inner_text().splitlines()[1:]
    assert len(code_lines) == 2 and "self.feed_forward_norm(" in code_lines[1]
    assert all(line in (ROOT / "bertlab/scratch.py").read_text("utf-8") for line in code_lines)


def test_the_diagram_opens_the_pooler_and_links_to_the_output_heads(open_app):
    driver = open_app("inside")
    driver.click("Pooler")
    assert "tanh" in driver.get_labels("stage-list")
    driver.click("Output heads")
    assert "/predict" in driver.page.url


def test_modernbert_normalises_first(open_app):
    driver = open_app("inside", layer=1)
    driver.select_model(MODERNBERT)
    labels = driver.get_labels("stage-list")
    assert labels.index("LayerNorm") < labels.index("Fused Q, K, V") < labels.index("Q after RoPE")


def test_one_weight_can_be_checked_by_hand(open_app):
    driver, (attention, hidden) = (
        open_app("inside", view="arithmetic", layer=1, head=1),
        run_reference(TINY, *PAIR),
    )
    driver.get_widget("token-picker").get_by_text("cute").click()
    driver.wait_until_idle()
    reference, canvas = (
        load_reference_model(TINY).encoder.layer[1].attention.self,
        driver.get_widget("arithmetic").locator("canvas"),
    )
    query, key = reference.query(hidden[1])[4, 64:], reference.key(hidden[1])[2, 64:]
    plot = json.loads(canvas.get_attribute("data-columns"))

    def hover_column(column, fraction):
        bounds = plot["columns"][column]
        canvas.hover(
            position={"x": bounds["x"] + fraction * bounds["width"], "y": plot["top"] + 2.5 * plot["pitch"]}
        )
        return parse_numbers(driver.get_readout("arithmetic"))

    assert hover_column(1, 9.5 / 64) == pytest.approx(
        [query[9].item(), key[9].item(), (query * key)[9].item()], abs=1e-4
    )
    dot, score, _, exponential, total, weight = hover_column(4, 0.5)
    assert [dot, score] == pytest.approx([float(query @ key), float(query @ key) / 8], abs=1e-4)
    assert [weight, exponential / total] == pytest.approx([attention[1, 1, 4, 2].item()] * 2, abs=6e-5)
    assert driver.get_widget("token-picker").locator(".highlighted").inner_text() == "dog"


def test_a_repeated_word_is_tracked_through_the_layers(open_app):
    driver, hidden = (
        open_app("inside", view="drift", a="river bank", b="bank loan"),
        run_reference(TINY, "river bank", "bank loan")[1],
    )
    assert {"bank (2)", "bank (4)"} <= set(driver.get_labels("paths"))
    expected = torch.cosine_similarity(hidden[2, 2], hidden[2, 4], dim=0).item()
    assert parse_numbers(driver.hover_cell("by-layer", 4, 2, (7, 3))) == pytest.approx([expected], abs=6e-5)
    driver.get_widget("followed").get_by_text("loan").click()
    driver.wait_until_idle()
    driver.type_text("Sentence A", "another another bank")
    assert {"bank (3)", "bank (5)", "loan (6)"} <= set(driver.get_labels("paths"))


def test_with_swapped_axes_each_token_attends_only_to_itself(open_app):
    driver, attention = (
        open_app("inside", view="slips", a="my [MASK] is cute"),
        run_reference(TINY, "my [MASK] is cute")[0],
    )
    assert parse_numbers(driver.hover_cell("slip-map-0", 3, 3, (6, 6))) == pytest.approx(
        [attention[0, 0, 3, 3].item()], abs=6e-5
    )
    assert parse_numbers(driver.hover_cell("slip-map-1", 3, 3, (6, 6))) == [1]


def test_every_button_of_the_exported_attention_computation_works_on_a_phone(browser, tmp_path):
    view, document = ViewHarness(TINY, "inside", view="arithmetic"), StaticPage()
    body = document.render_blocks(view.blocks, view.settings)
    (tmp_path / "page.html").write_text(document.render_document("", "en", body), "utf-8")
    with browser.new_context(viewport={"width": 390, "height": 844}, has_touch=True) as context:
        page = context.new_page()
        page.goto((tmp_path / "page.html").as_uri())
        picker, table = (page.locator(f'[data-key="{key}"]') for key in ("token-picker", "arithmetic"))
        picker.get_by_text("cute").wait_for()
        assert picker.get_by_role("button").count() == 0  # only the server can compute another query
        for label, first_column in (("q × k", "keys"), ("× v", "values"), ("softmax", "dots")):
            table.get_by_role("button", name=label).tap()
            plot = json.loads(table.locator("canvas").get_attribute("data-columns"))
            assert plot["columns"][0]["name"] == first_column

import contextlib
import csv
import io
import json
from xml.etree import ElementTree

import pytest
import safetensors.torch
from PIL import Image

import bertlab
from benchmarks.harness import ROOT
from components.catalog import PAGES
from tests.browser.app_driver import parse_numbers
from tests.checkpoints import TINY, all_close, load, run_reference

VIEW = "attention-view"
MASKED = {"a": "The 'keys' \"\\\" [MASK] here.", "target": "are", "versus": "is"}


def save_figure(driver, selector, file_format):
    with driver.page.expect_download() as download_info:
        driver.get_widget(VIEW).locator(selector).get_by_text(file_format).click()
    return download_info.value.path()


def test_its_link_restores_the_view(open_app):
    driver = open_app("attention", ablate="0.1", without="segment")
    driver.click("Overlay")
    driver.select_option("Sentences", "B→A")
    driver.toggle_options("Omit special tokens", "Merge subwords into words")
    driver.click_cell(VIEW, 1, 1, (2, 2), ".thumbnails")
    driver.wait_until_idle()
    before = driver.hover_cell(VIEW, 1, 2, (3, 4)), driver.text
    driver = open_app("attention", **driver.query)
    driver.page.mouse.move(0, 0)
    assert (driver.hover_cell(VIEW, 1, 2, (3, 4)), driver.text) == before


def test_a_figure_saves_as_png_and_as_svg_with_labels_and_legend(open_app):
    driver = open_app("attention", a="a < b & c")
    box = driver.get_widget(VIEW).locator(".heatmap").bounding_box()
    assert Image.open(save_figure(driver, ".heatmap", "PNG")).width == pytest.approx(3 * box["width"], abs=3)
    for selector in (".heatmap", ".lines", ".thumbnails"):
        svg = ElementTree.parse(save_figure(driver, selector, "SVG"))
        *texts, sentences, model = (text.text for text in svg.findall(".//{*}text"))
        labels = driver.get_labels(VIEW, selector)
        assert texts[-len(labels) :] == labels and texts[0].startswith("Attention weights")
        assert (sentences, model) == ("a < b & c", TINY.partition("/")[2])


def test_a_chart_saves_as_svg(open_app):
    driver = open_app("parameters", view="compare")
    driver.click("Export")
    driver.click("Charts as SVG")
    driver.page.keyboard.press("Escape")
    with driver.page.expect_download() as download_info:
        driver.page.locator(".modebar-btn").dispatch_event("click")
    assert "BERT Large" in download_info.value.path().read_text("utf-8")


def test_data_saves_as_csv_and_the_trace_as_safetensors(open_app):
    driver, (attention, hidden) = open_app("attention", a="x = y", layer=1), run_reference(TINY, "x = y")
    driver.click("Export")
    header, *rows = csv.reader(driver.download("CSV").read_text("utf-8-sig").splitlines())
    assert header == ["", "[CLS]", "x", "'=", "y", "[SEP]"]
    assert all_close([[float(cell) for cell in row[1:]] for row in rows], attention[1, 0])
    path = driver.download("The whole trace")
    tensors = safetensors.torch.load_file(path)
    assert all_close(tensors["attention"], attention) and all_close(tensors["hidden"], hidden)
    assert json.loads(safetensors.safe_open(path, "pt").metadata()["tokens"])[2] == "="


@pytest.mark.parametrize("source", ["app", "notebook"])
def test_the_explorer_works_as_one_file_with_no_network(open_app, browser, tmp_path, source):
    text = "</script> " + "word " * 140
    if source == "app":
        driver = open_app("attention", a=text)
        driver.click("Export")
        html = driver.download("as one HTML file").read_text("utf-8")
    else:
        html = bertlab.explorer(load(TINY).run(text))._repr_html_()
    (tmp_path / "explorer.html").write_text(html, "utf-8")
    with browser.new_context(offline=True) as context:
        page = context.new_page()
        page.goto((tmp_path / "explorer.html").as_uri())
        view = page if source == "app" else page.frame_locator("iframe")
        view.locator("[data-drawn-tokens='146']").wait_for()
        view.locator(".thumbnails canvas").press("ArrowDown")
        for key in ("ArrowDown", "ArrowDown"):
            view.locator(".heatmap canvas").press(key)
        assert view.locator(".readout").inner_text().startswith("< #1 → [CLS] #0")
        assert parse_numbers(view.locator(".readout").inner_text()) == pytest.approx(
            [run_reference(TINY, text)[0][1, 0, 1, 0].item()], abs=6e-5
        )


def run_snippet(driver):
    driver.click("Export")
    driver.click("Show the code")
    scope = {}
    with contextlib.chdir(ROOT), contextlib.redirect_stdout(io.StringIO()):
        exec(driver.page.locator("[data-testid=stPopoverBody] code").inner_text(), scope)
    driver.page.keyboard.press("Escape")
    return scope["result"]


@pytest.mark.parametrize(
    ("page", "query", "widget"),
    [
        (
            "attention",
            {"block": "AB", "hide_special": 1, "combine": "average", "others": 1, "hidden": 2},
            VIEW,
        ),
        ("inside", {"view": "slips", "slip": "relu", "layer": 1}, "slip-map-1"),
        ("heads", {"behaviour": "entropy", "without": "position"}, "scores"),
        ("heads", {"view": "sweep", "job": "Sweep all 4 heads", **MASKED}, "sweep"),
        ("heads", {"view": "pairs", "job": "Sweep 8 pairs"}, "pairs"),
    ],
)
def test_the_code_gives_the_matrix_that_is_rendered(open_app, page, query, widget):
    driver = open_app(page, **query)
    if "job" in query:
        driver.run_job(query["job"])
    result = run_snippet(driver)
    assert parse_numbers(driver.hover_cell(widget, 1, 0, result.shape))[0] == pytest.approx(
        result[1, 0].item(), abs=1e-4
    )


@pytest.mark.parametrize("task", ["classify", "next_sentence", "tag"])
def test_the_code_trains_the_same_probe(open_app, task):
    driver = open_app("train", view=task)
    driver.run_job("Train the probe")
    assert driver.read_first_bar("accuracy") == pytest.approx(run_snippet(driver), abs=6e-5)


def test_presenter_mode_enlarges_the_font_and_keeps_hover_accurate(open_app):
    driver = open_app("attention", present=1)
    x, y, _, bottom = next(
        entry["box"] for entry in driver.get_canvas_texts(VIEW, ".lines") if entry["text"] == "dog"
    )
    driver.get_widget(VIEW).locator(".lines canvas").hover(position={"x": x + 5, "y": y + 9})
    assert (
        bottom - y > 18
        and driver.get_readout(VIEW).startswith("dog →")
        and "Each row is one query token" not in driver.text
    )


@pytest.mark.parametrize("page", PAGES)
def test_every_page_fits_a_phone(open_app, page):
    options = {"viewport": {"width": 390, "height": 844}, "has_touch": True, "is_mobile": True}
    driver = open_app(page.replace("embeddings", ""), options=options, hidden=2)
    assert driver.page.locator("[data-testid=stMain]").evaluate("main => main.scrollWidth") <= 390
    if page == "attention":
        canvas, position = driver.locate_cell(VIEW, ".heatmap", 1, 3, (10, 10))
        canvas.tap(position=position)
        assert driver.get_readout(VIEW).startswith("my → is")

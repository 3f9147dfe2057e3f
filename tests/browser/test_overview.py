import re
from xml.etree import ElementTree

import pytest

from components.export.static_page import StaticPage
from components.locales import get_translator
from tests.browser.app_driver import parse_numbers
from tests.browser.test_journeys import PHONE
from tests.checkpoints import BASE, CHINESE, TINY, save_random_model
from tests.components.view_harness import ViewHarness

FRANCE = "The capital of France is [MASK]."
# Returns every canvas text that is clipped or covered by its figure's buttons.
FIND_COVERED_TEXTS_SCRIPT = """(canvases) => canvases.flatMap((canvas) => {
    const outer = canvas.getBoundingClientRect();
    const corner = canvas.parentElement.querySelector(".toolbar").getBoundingClientRect();
    const under = ([, , right, bottom]) => outer.x + right > corner.x + 1 && outer.y + bottom > corner.y + 1;
    const outside = ([left, top, right]) => left < -1 || top < -1 || right > outer.width + 1;
    return (canvas.texts ?? []).filter(({ box }) => under(box) || outside(box)).map(({ text }) => text);
})"""


def get_canvas(driver):
    return driver.get_widget("overview").locator("canvas")


def locate_hit_region(driver, name):
    x, y, width, height = get_canvas(driver).evaluate(
        "(c, name) => c.hitRegions.find((s) => s.name === name).box", name
    )
    return {"x": x + width / 2, "y": y + height - min(8, height / 2)}


def locate_contribution(driver, name):
    x, y = get_canvas(driver).evaluate("(c, name) => c.curves.find((r) => r.name === name).points[3]", name)
    return {"x": x, "y": y}


def get_contribution_targets(driver):
    return set(get_canvas(driver).evaluate("c => c.curves.map((r) => r.to)"))


def click_canvas(driver, position):
    get_canvas(driver).click(position=position)
    driver.wait_until_idle()


@pytest.mark.parametrize(
    ("locale", "model", "prediction"), [("en-US", BASE, "paris"), ("zh-CN", CHINESE, "黎")]
)
def test_the_first_page_shows_a_prediction_in_the_users_language_without_scrolling(
    open_app, locale, model, prediction
):
    driver = open_app("", model=None, options={"locale": locale})
    box = get_canvas(driver).bounding_box()
    assert "/overview?" in driver.page.url and driver.query["model"] == model
    assert prediction in driver.get_labels("overview") and box["y"] + box["height"] <= 720


def test_the_open_layer_fits_with_20_tokens_and_its_parts_are_defined_on_hover_and_focus(open_app):
    driver, t = open_app("overview", a="word " * 17 + "[MASK]"), get_translator("en")
    box, tooltip = get_canvas(driver).bounding_box(), driver.get_widget("overview").locator(".tooltip")
    assert box["y"] + box["height"] <= 720
    for part, term in {"attention_normed": "layer_norm", "activated": "activation", "key": "key"}.items():
        get_canvas(driver).hover(position=locate_hit_region(driver, part))
        assert t(f"definition.{term}") in tooltip.inner_text()
    assert get_canvas(driver).bounding_box() == box
    driver.page.mouse.move(0, 0)
    get_canvas(driver).press("Tab")
    assert t("definition.query") in tooltip.inner_text()
    driver.page.keyboard.press("ArrowRight")
    assert t("definition.key") in tooltip.inner_text()


def test_on_a_phone_the_prediction_is_on_the_first_screen_and_an_exported_play_bar_scrolls(open_app):
    driver = open_app("overview", a="word " * 17 + "[MASK]", options=PHONE)
    bottom = get_canvas(driver).bounding_box()["y"] + locate_hit_region(driver, "output masked 18")["y"]
    assert bottom <= driver.page.viewport_size["height"]

    view, document = ViewHarness(TINY, "overview", a="word " * 17 + "[MASK]", b=""), StaticPage()
    body = document.render_blocks(view.blocks, view.settings)
    page = driver.page.context.new_page()
    page.set_content(document.render_document("Overview", "en", body))
    page.locator("[data-drawn-tokens]").wait_for()
    page.evaluate("scrollTo(0, 400)")
    assert page.get_by_role("button", name="Play").bounding_box()["y"] < 0


def test_a_released_link_to_the_root_opens_embeddings_and_back_leaves_it(open_app):
    driver = open_app("attention", a="before")
    driver.open("", {"model": TINY, "a": "an old link", "b": ""})
    assert "/embeddings?" in driver.page.url and "old" in driver.get_labels("embedding-view")
    driver.page.go_back()
    driver.wait_until_idle()
    assert driver.query["a"] == "before"


def test_a_contribution_shows_its_fraction_and_links_to_its_head(open_app):
    driver = open_app("overview", model=BASE, a=FRANCE)
    assert "Inside L9: (9, 768) in and out" in driver.get_labels("overview")
    get_canvas(driver).hover(position=locate_contribution(driver, "curve 10 4"))
    readout = driver.get_readout("overview")
    assert readout.startswith("L10: france → [MASK]") and parse_numbers(readout) == pytest.approx(
        [0.51], abs=0.005
    )
    click_canvas(driver, locate_contribution(driver, "curve 10 4"))
    assert "/attention?" in driver.page.url and (driver.query["layer"], driver.query["token"]) == (
        "10",
        "6",
    )
    assert "“[MASK]” → “france”" in driver.get_widget("attention-view").inner_text()
    assert f"mostly through H{driver.query.get('head', 0)} " in readout


def test_hovering_over_a_token_needs_no_server_and_a_click_survives_a_reload(open_app):
    driver = open_app("overview", a=FRANCE)
    driver.page.evaluate("void (window.sent = 0, WebSocket.prototype.send = () => sent++)")
    get_canvas(driver).hover(position=locate_hit_region(driver, "token 2"))
    assert get_contribution_targets(driver) == {2} and driver.page.evaluate("sent") == 0
    driver.reload()
    click_canvas(driver, locate_hit_region(driver, "token 4"))
    click_canvas(driver, locate_hit_region(driver, "L0"))
    driver.page.mouse.move(0, 0)
    before = driver.get_labels("overview")
    driver.reload()
    assert get_contribution_targets(driver) == {4} and driver.get_labels("overview") == before


@pytest.mark.parametrize(
    ("part", "page", "query"),
    [
        ("embeddings 3", "embeddings", {"token": "3"}),
        ("activated", "inside", {"stage": "activated", "layer": "1", "token": "6"}),
        ("L1 H1", "attention", {"layer": "1", "head": "1"}),
        ("output masked 6", "predict", {"view": "masked", "token": "6"}),
        ("2 Transformer encoder layers", "parameters", {}),
    ],
)
def test_every_part_leads_to_its_page_and_back_returns(open_app, part, page, query):
    driver = open_app("overview", a=FRANCE, layer=1, opened="layer")
    click_canvas(driver, locate_hit_region(driver, part))
    assert f"/{page}?" in driver.page.url and query.items() <= driver.query.items()
    driver.page.go_back()
    driver.wait_until_idle()
    assert "Top prediction so far" in driver.get_labels("overview")


def test_a_link_keeps_the_implicit_mask_and_back_removes_it(open_app):
    driver = open_app("overview", a="The capital of France is Paris.", layer=1, opened="layer")
    click_canvas(driver, locate_hit_region(driver, "L1 H1"))
    assert "/attention?" in driver.page.url and driver.query["hidden"] == "2"
    driver.page.go_back()
    driver.wait_until_idle()
    assert "hidden" not in driver.query and "“capital” was masked" in driver.get_labels("overview")


def test_keys_step_through_the_layers_and_reduced_motion_disables_animation(open_app):
    driver = open_app("overview", a=FRANCE, options={"reduced_motion": "reduce"})
    for _ in range(2):
        driver.page.keyboard.press("ArrowRight")
    assert driver.get_readout("overview").startswith(
        "L0: [MASK] ←"
    ) and "Prediction" not in driver.get_labels("overview")
    driver.page.get_by_role("button", name="Play").click()
    count_endpoints_script = """c => new Promise((resolve) => {
        const seen = new Set();
        const look = () => {
            c.curves.forEach((r) => seen.add(r.points.at(-1)[0]));
            if (c.texts.some(({ text }) => text === "Prediction")) resolve(seen.size);
            else requestAnimationFrame(look);
        };
        look();
    })"""
    assert get_canvas(driver).evaluate(count_endpoints_script) == 2


def test_the_overview_follows_typing_shows_ablations_and_saves(open_app):
    driver = open_app("overview", a=FRANCE, ablate="0.0,0.1")
    driver.page.get_by_label("Sentence A").fill("Dogs <b> [MASK]")
    driver.wait_until_idle()
    layers = get_canvas(driver).evaluate("c => c.curves.map((r) => r.layer)")
    assert set(layers) == {1} and {"×2", "dogs"} <= set(driver.get_labels("overview"))
    get_canvas(driver).hover()
    texts = set(ElementTree.parse(driver.download("Save this figure as SVG")).getroot().itertext())
    assert any(re.fullmatch(r"0\.\d{4}", text) for text in texts)
    assert {"Dogs <b> [MASK]", "Feed-forward", "×2"} <= texts
    assert driver.download("Save this figure as PNG").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("options", [{}, PHONE], ids=["projector", "phone"])
def test_no_label_is_clipped_or_under_a_button(open_app, options):
    views = """overview embeddings attention inside inside:arithmetic inside:drift inside:slips
        predict predict:next heads heads:off"""
    driver, covered = open_app("overview", options=options), {}
    for page, _, tab in (view.partition(":") for view in views.split()):
        driver.open(page, {"model": TINY, "view": tab, "a": "one more word " * 9, "b": "[MASK] here"})
        covered[page, tab] = driver.page.locator(".figure canvas").evaluate_all(FIND_COVERED_TEXTS_SCRIPT)
    assert {view: texts for view, texts in covered.items() if texts} == {}


def test_attention_selects_an_interpretable_head_once_and_a_released_link_keeps_its_head(open_app):
    driver = open_app("overview", model=BASE, a=FRANCE)
    driver.click("Attention")
    assert driver.query["layer"] == "2" and "attends to the next token" in driver.text
    driver.click_cell("attention-view", 0, 0, (12, 12), ".thumbnails")
    driver.wait_until_idle()
    for page in ("Predictions", "Attention"):
        driver.click(page)
    for each_driver in (driver, open_app("attention", model=BASE, a=FRANCE)):
        assert each_driver.get_widget("attention-view").locator(".name").inner_text() == "L0 H0"


def test_in_a_long_text_a_word_is_found_and_zoom_stays_on_it_through_a_filter(open_app):
    driver = open_app("attention", a="word " * 200 + "unfathomable " + "word " * 100, b="")
    driver.page.get_by_label("Find a query").fill("Unfathomable")
    assert driver.get_readout("attention-view").startswith("un #201 →")
    assert "query #186–215" in driver.get_labels("attention-view", ".heatmap")
    driver.toggle_options("Omit special tokens")
    assert "query #186–215" in driver.get_labels("attention-view", ".heatmap")
    driver.hover_cell("attention-view", 27, 27, (30, 30))
    driver.get_widget("attention-view").locator(".heatmap canvas").press("+")
    assert "query #200–214" in driver.get_labels("attention-view", ".heatmap")


def test_the_picker_accepts_a_partial_name_and_keeps_typed_paths(open_app, tmp_path):
    driver, directory = open_app("attention"), save_random_model(tmp_path / "mine", "bert")
    picker = driver.page.get_by_role("combobox", name="Model")

    def submit_model(typed):
        picker.fill(typed)
        driver.page.keyboard.press("Enter")
        driver.wait_until_idle()

    submit_model(directory + "x")
    correction = driver.page.get_by_label("Correct the name or path")
    assert correction.input_value() == directory + "x"
    correction.fill(directory)
    correction.press("Enter")
    driver.wait_until_idle()
    assert driver.query["model"] == directory and correction.count() == 0
    submit_model("chinese")
    driver.type_text("Sentence A", "Plain English Words")
    assert driver.query["model"] == CHINESE and "Use BERT Base" in driver.text
    submit_model("mine")
    assert driver.query["model"] == directory


def test_on_a_phone_the_page_menu_closes_and_totals_are_on_screen(open_app):
    driver = open_app("overview", options=PHONE)
    driver.page.get_by_test_id("stExpandSidebarButton").tap()
    driver.page.get_by_role("link", name="Parameters").tap()
    driver.wait_until_idle()
    assert driver.page.get_by_test_id("stSidebar").bounding_box()["width"] == 0
    opener = driver.page.get_by_test_id("stExpandSidebarButton")
    assert opener.evaluate("button => getComputedStyle(button, '::after').content") == '"Parameters"'
    total = driver.page.locator("tr.strong td.number").last.bounding_box()
    assert total["x"] + total["width"] <= 390 and driver.page.get_by_label("Sentence A").count() == 0


def test_selections_survive_typing_and_a_click_right_after_typing_is_applied(open_app):
    driver = open_app("overview", a=FRANCE)
    click_canvas(driver, locate_hit_region(driver, "token 2"))
    driver.type_text("Sentence A", FRANCE + " Yes")
    assert driver.query["focus"] == "2"
    driver.page.get_by_label("Sentence A").fill("A new [MASK] here")
    driver.wait_for_tokens(6)
    click_canvas(driver, locate_hit_region(driver, "token 4"))
    assert driver.query["focus"] == "4"
    driver.page.get_by_role("button", name="Next layer").click()
    driver.page.keyboard.press("PageDown")
    assert driver.get_readout("overview").startswith("L0: here ←") and "prediction" not in driver.get_readout(
        "overview"
    )

import json
import re

import pytest
import torch
from playwright.sync_api import expect

from tests.browser.app_driver import parse_numbers
from tests.checkpoints import (
    DISTILBERT,
    PAIR,
    TINY,
    load,
    load_reference_model,
    run_reference,
    tokenize_reference,
)

VIEW = "embedding-view"


def get_layout(driver):
    return json.loads(driver.get_widget(VIEW).locator("canvas").get_attribute("data-layout"))


def hover_number(driver, token, dimension):
    canvas, layout = driver.get_widget(VIEW).locator("canvas"), get_layout(driver)
    column = next(column for column in layout["columns"] if column["index"] == token)
    x = column["numbersLeft"] + (dimension + 0.5) * layout["numberPitch"]
    position = {"x": x, "y": layout["rowTops"][3] + 15}
    canvas.hover(position=position)
    return canvas, position


def test_hovering_over_a_cell_shows_its_embedding_sum(open_app):
    driver, tables = open_app(token=7), load_reference_model(TINY).embeddings
    ids = tokenize_reference(TINY, *PAIR).input_ids[0].tolist()
    assert {*map(str, ids), f"E[{ids[7]}]", "table E: 30,522 × 128", "[CLS]", "playing"} <= set(
        driver.get_labels(VIEW)
    )
    hover_number(driver, 7, 2)
    rows = (
        tables.word_embeddings.weight[ids[7]],
        tables.token_type_embeddings.weight[1],
        tables.position_embeddings.weight[7],
    )
    terms = [row[2].item() for row in rows]
    expected = [*terms, sum(terms), run_reference(TINY, *PAIR)[1][0, 7, 2].item()]
    assert parse_numbers(driver.get_readout(VIEW)) == pytest.approx(expected, abs=6e-5)
    assert driver.get_widget(VIEW).locator(".highlighted").inner_text() == "likes"


def test_a_selected_token_shows_its_norms_and_neighbours(open_app):
    driver, table = open_app(), load_reference_model(TINY).embeddings.word_embeddings.weight
    canvas, position = hover_number(driver, 4, 0)
    canvas.click(position=position)
    driver.wait_until_idle()
    driver.get_widget(VIEW).get_by_role("button", name="All 128 dimensions of “cute”").click()
    expect(driver.get_widget("token-vectors")).to_be_in_viewport(ratio=0.9)
    cute = table[tokenize_reference(TINY, "cute").input_ids[0, 1]]
    assert f"norm {cute.norm():.4f}" in driver.get_labels("token-vectors")
    assert parse_numbers(driver.hover_cell("token-vectors", 0, 5, (5, 128), ".bars"))[0] == pytest.approx(
        cute[5].item(), abs=6e-5
    )
    similarity = torch.cosine_similarity(table, cute[None]).topk(2).values[1]
    assert f"{similarity:.4f}" in [cells[0] for cells in driver.get_table_rows().values()]


def test_the_drawn_terms_add_up_to_the_drawn_sum_unless_it_is_marked(open_app):
    driver = open_app()
    texts = driver.get_canvas_texts(VIEW)
    numbers_by_right_edge = {}
    for entry in texts:
        if re.fullmatch(r"−?\d+\.\d{4}", entry["text"]):
            digits = round(parse_numbers(entry["text"])[0] * 10_000)
            numbers_by_right_edge.setdefault(round(entry["box"][2], 2), []).append(digits)
    inexact_edges = {edge for edge, terms in numbers_by_right_edge.items() if sum(terms[:3]) != terms[3]}
    assert all(abs(sum(terms[:3]) - terms[3]) <= 2 for terms in numbers_by_right_edge.values())
    assert 0 < len(inexact_edges) < len(numbers_by_right_edge)
    assert {round(entry["box"][0], 2) for entry in texts if entry["text"] == "*"} == inexact_edges


def test_the_position_map_can_be_read_by_keyboard(open_app):
    driver, table = open_app(), load_reference_model(TINY).embeddings.position_embeddings.weight
    driver.get_widget("position-map").locator("canvas").focus()
    for key in ("ArrowDown", "ArrowDown", "ArrowRight", "ArrowRight", "ArrowRight"):
        driver.page.keyboard.press(key)
    expected = torch.cosine_similarity(table[1], table[3], dim=0).item()
    assert parse_numbers(driver.get_readout("position-map")) == pytest.approx([expected], abs=6e-5)


def test_an_ablated_embedding_stays_ablated_on_other_pages_until_reset(open_app):
    driver, other = open_app(), open_app("attention")
    driver.click("Position embeddings")
    driver.click("Attention")
    driver.click_cell("attention-view", 0, 0, (2, 2), ".thumbnails")
    assert "Position embeddings ablated" in driver.text
    ablated = load(TINY).run(*PAIR, without=["position"]).attention[0, 0, 2, 3].item()
    baseline = run_reference(TINY, *PAIR)[0][0, 0, 2, 3].item()
    assert parse_numbers(driver.hover_cell("attention-view", 2, 3, (10, 10))) == pytest.approx(
        [ablated], abs=6e-5
    )
    driver.click("Reset")
    for each_driver in (driver, other):
        assert parse_numbers(each_driver.hover_cell("attention-view", 2, 3, (10, 10))) == pytest.approx(
            [baseline], abs=6e-5
        )


def test_a_missing_embedding_table_is_labelled_as_absent(open_app):
    driver = open_app(model=DISTILBERT)
    assert "Absent: this model has no segment embeddings." in driver.get_labels(VIEW)
    hover_number(driver, 1, 0)
    first, second, total, _ = parse_numbers(driver.get_readout(VIEW))
    assert first + second == pytest.approx(total, abs=2e-4)


def test_a_long_input_opens_at_the_selected_token_and_scrolls_to_its_end(open_app):
    text = " ".join(map(str, range(300)))
    driver = open_app(a=text, b="", token=150)
    hover_number(driver, 150, 0)
    driver.page.mouse.wheel(100_000, 0)
    expect(driver.get_widget(VIEW).locator("canvas")).to_have_attribute(
        "data-layout", re.compile('"index":301')
    )
    hover_number(driver, 300, 0)
    expected = run_reference(TINY, text)[1][0, 300, 0].item()
    assert parse_numbers(driver.get_readout(VIEW))[-1] == pytest.approx(expected, abs=6e-5)

import pytest

from tests.checkpoints import BASE


def test_the_table_and_the_treemap_show_bert_base_counts(open_app):
    driver = open_app("parameters", model=BASE)
    table = driver.get_table_rows()
    assert table["Backbone"] == ["109,482,240"]
    assert table["With the output heads"] == ["110,106,428"]
    assert table["Query projection"] == ["(768, 768), (768,)", "H × H + H", "590,592", "12", "7,087,104"]
    inner = driver.page.locator("tr.indented td:last-child").all_inner_texts()
    assert sum(int(cell.replace(",", "")) for cell in inner) == 110_106_428

    canvas = driver.get_widget("treemap").locator("canvas")
    for label in ("Layer 3", "Query projection"):  # a box's children cover all but its title
        regions = {region["name"]: region["box"] for region in canvas.evaluate("canvas => canvas.hitRegions")}
        canvas.click(position={"x": regions[label][0] + 8, "y": regions[label][1] + 8})
    assert driver.get_labels("treemap")[1:3] == ["weight 768 × 768", "589,824"]
    weight, bias = (region["box"] for region in canvas.evaluate("canvas => canvas.hitRegions")[1:])
    assert weight[2] * weight[3] / (bias[2] * bias[3]) == pytest.approx(768)
    canvas.press("Enter")
    assert driver.get_readout("treemap").startswith("Self-attention: 2,363,904")


def test_the_calculator_keeps_a_typed_head_count_until_a_divisor_is_clicked(open_app):
    driver = open_app("parameters", view="calculator")
    driver.type_text("Attention heads", "13")
    assert driver.page.get_by_label("Attention heads").input_value() == "13"
    assert "768, is not divisible by 13" in driver.text
    driver.click("Use 16 attention heads")
    assert "16 of width 48" in driver.text

"""The messages and controls that pages show for an ambiguous file or checkpoint."""

import csv
import re

import pytest
import transformers

import bertlab
from components import lessons
from tests.bertlab.test_tables import ROWS, SECOND_TEXTS, to_xlsx
from tests.browser.app_driver import parse_numbers
from tests.browser.test_exports import run_snippet
from tests.checkpoints import CHINESE, NER, PAIR, SQUAD, TINY, load, save_random_model

MIXED = "\n".join(f"{text},{'差好'[int(label)]}" for text, label in ROWS).encode("gbk")


def test_a_detected_encoding_is_shown_can_be_changed_and_survives_a_reload(open_app, tmp_path):
    driver = open_app("train")
    driver.upload("Upload data", str(tmp_path / "mixed.csv"), MIXED)
    assert "is not Unicode, and was read as" in driver.text
    driver.select_option("Encoding:", "Encoding: GBK")
    driver.select_option("Encoding:", "Encoding: UTF-8")
    assert "cannot be read as UTF-8" in driver.text and driver.get_table_rows()[ROWS[1][0]] == ["好"]
    driver.reload()
    assert "read as GBK" in driver.text and driver.get_table_rows()[ROWS[1][0]] == ["好"]
    (tmp_path / "mixed.csv").write_bytes(MIXED)
    driver.run_job("Train the probe")
    assert driver.read_first_bar("accuracy") == pytest.approx(run_snippet(driver), abs=6e-5)


def test_a_lesson_read_in_another_encoding_replaces_its_own_steps(open_app):
    driver = open_app("lesson")
    step = lessons.Step("标题", "Some English notes, and a good many of them.", "parameters")
    driver.upload("Open a lesson", "old.toml", lessons.to_toml([step]).encode("gbk"))
    driver.select_option("Encoding:", "Encoding: GBK")
    assert [step.title for step in lessons.read_lesson(driver.download("Download"))] == ["标题"]


def test_the_sheet_is_named_and_another_can_be_selected(open_app):
    driver, other = (
        open_app("train"),
        [(text, label) for text, (_, label) in zip(SECOND_TEXTS, ROWS, strict=True)],
    )
    driver.upload("Upload data", "book.xlsx", to_xlsx(old=other, notes=[["Read me"]], data=ROWS))
    assert ROWS[0][0] in driver.get_table_rows()
    driver.select_option("Sheet:", "Sheet: notes")
    assert "only one column" in driver.text and ROWS[0][0] in driver.get_table_rows()
    driver.select_option("Sheet:", "Sheet: old")
    assert SECOND_TEXTS[0] in driver.get_table_rows()


@pytest.mark.parametrize(
    ("page", "view", "button", "row"),
    [
        ("train", "classify", "Upload data", "这个质量真棒{n},{odd}\n"),
        ("heads", "corpus", "Upload a corpus", "这个质量真棒{n}。\n"),
        ("heads", "pairs", "Upload pairs", "我买了一本书,我买了一条书\n"),
    ],
)
def test_chinese_data_on_an_english_model_is_one_click_from_a_chinese_one(open_app, page, view, button, row):
    driver = open_app(page, view=view)
    driver.upload(button, "中文.txt", "".join(row.format(n=n, odd=n % 2) for n in range(10)).encode())
    assert "not in this model's vocabulary" in driver.text
    driver.click("Use BERT Chinese")
    assert driver.query["model"] == CHINESE and "中文.txt" in driver.text
    assert "not in this model's vocabulary" not in driver.text


def test_a_masked_word_is_named_beside_the_next_sentence_and_can_be_unmasked(open_app):
    driver = open_app("predict", hidden=2)
    driver.click("Next sentence prediction (NSP)")
    assert "Masked: dog" in driver.text
    driver.click("Unmask")
    expected = load(TINY).next_sentence(*PAIR)
    assert driver.read_first_bar("next-sentence") == pytest.approx(expected, abs=6e-5)
    assert run_snippet(driver)[0].item() == pytest.approx(expected, abs=1e-6)


def test_a_released_link_between_two_words_names_the_same_two(open_app):
    text = "The animal didn't cross the street because it was too tired."
    driver = open_app("heads", view="link", a=text, linked="10,2")
    assert "didn't" in driver.get_widget("link-from").inner_text()
    assert "from “it” to “animal”" in driver.get_widget("links").inner_text()
    driver.get_widget("link-to").get_by_text("street", exact=True).click()
    driver.wait_until_idle()
    assert "from “it” to “street”" in driver.get_widget("links").inner_text()


def test_an_answer_is_shown_beside_the_no_answer_probability(open_app):
    load(SQUAD)
    driver = open_app(
        "predict", model=SQUAD, a="How many metres tall is the tower?", b="The tower is 330m tall."
    )
    assert "The model answers “330m”: 91%" in driver.text and "no answer" in driver.text


def test_a_pasted_url_opens_and_its_totals_list_what_they_exclude(open_app):
    driver = open_app("parameters")
    driver.select_model(f"https://huggingface.co/{NER}/tree/main")
    assert driver.query["model"] == NER and "a pooler of 590,592 parameters" in driver.text
    driver.select_model(CHINESE)
    assert "9,394 fewer tokens" in driver.text and "round figure" not in driver.text


def test_an_unknown_head_is_listed_and_a_mismatched_tokenizer_is_flagged(open_app, tmp_path):
    driver = open_app("parameters")
    driver.select_model(
        save_random_model(tmp_path, "bert", transformers.AutoModelForMultipleChoice, vocab_size=400)
    )
    assert driver.get_table_rows()["Other weights"] == ["25"] and "has 68 tokens" in driver.text


def test_a_sweep_offers_to_ablate_the_heads_whose_effects_have_one_sign(open_app):
    driver = open_app("heads", view="sweep", a="Dogs [MASK] here.", target="are")
    driver.run_job("Sweep all 4 heads")
    driver.page.get_by_role("button", name="that raise it most").click()
    driver.wait_until_idle()
    change = bertlab.sweep_heads(load(TINY), "Dogs [MASK] here.", target="are").change
    ablated_heads = [[int(part) for part in head.split(".")] for head in driver.query["ablate"].split(",")]
    assert ablated_heads and all(change[layer, head] < 0 for layer, head in ablated_heads)


def test_the_attention_computation_of_an_ablated_head_outputs_zero(open_app):
    driver = open_app("inside", view="arithmetic", ablate="0.0")
    canvas = driver.get_widget("arithmetic").locator("canvas")
    canvas.hover(position={"x": canvas.bounding_box()["width"] - 60, "y": 70})
    assert (
        "Ablated" in driver.get_readout("arithmetic")
        and parse_numbers(driver.get_readout("arithmetic"))[-1] == 0
    )


@pytest.mark.parametrize(
    ("page", "query"),
    [
        ("", {}),
        ("inside", {"view": "drift"}),
        ("predict", {"hidden": 2}),
        ("parameters", {"view": "calculator"}),
    ],
)
def test_every_csv_has_a_header_and_one_plain_value_in_each_cell(open_app, page, query):
    driver = open_app(page, **query)
    driver.click("Export")
    buttons = driver.page.get_by_role("button", name="CSV", exact=True).all()
    assert buttons
    for button in buttons:
        with driver.page.expect_download() as download_info:
            button.click()
        header, *rows = csv.reader(download_info.value.path().read_text("utf-8-sig").splitlines())
        assert not any(re.search(r"\d\.\d", title) for title in header)
        assert all(len(row) == len(header) for row in rows)
        assert not any(re.search(r"−\d|'-\d|\w \d\.\d{4}|\w #\d", cell) for row in rows for cell in row)

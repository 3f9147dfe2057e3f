"""Error analysis, word attribution and patching on a fine-tuned model, and the Compare page."""

import csv

import pytest

from tests.browser.app_driver import parse_numbers
from tests.checkpoints import BASE, CHINESE, NER, PAIR, SST2, TINY, load, run_reference, save_random_model

REVIEWS = (
    "text,label\nYou'll love how thin it is.,1\nIt broke after a day.,0\nA fine <b>phone</b>.,1\n=Awful.,0\n"
)


def open_with_model(open_app, name, page, **query):
    load(name)  # a link never starts a download
    return open_app(page, model=name, **query)


def click_word(driver, index):
    canvas = driver.get_widget("words").locator("canvas")
    x, y, *_ = canvas.evaluate("(c, index) => c.boxes[index]", index)
    canvas.click(position={"x": x + 9, "y": y + 9})
    driver.wait_until_idle()


def test_error_analysis_leads_from_a_file_to_word_attribution_and_patching(open_app):
    driver = open_with_model(open_app, SST2, "predict", v=2, view="mistakes")
    driver.upload("Upload labelled data", "mine.csv", REVIEWS.encode())
    driver.run_automatic_jobs()
    assert driver.get_labels("accuracy")[0] == "3 of 4 correct"
    assert driver.page.get_by_role("combobox", name="Label “0”").input_value() == "0 → NEGATIVE"
    rows = list(csv.reader(driver.download("Download the predictions").read_text("utf-8-sig").splitlines()))
    assert [row[:3] for row in rows[-2:]] == [
        ["A fine <b>phone</b>.", *["POSITIVE"] * 2],
        ["'=Awful.", *["NEGATIVE"] * 2],
    ]

    driver.click("Why?")
    driver.run_automatic_jobs()
    visible = driver.get_labels("words")
    assert parse_numbers(visible[visible.index("thin") + 1]) == pytest.approx([13.7451], abs=3e-4)
    driver.run_job("Add integrated gradients")
    assert "Integrated gradients" in driver.get_labels("words") and "and miss that by" in driver.text
    click_word(driver, 3)
    driver.type_text("In place of “thin”", "unfathomable")
    assert "needs a word of 1 token" in driver.text
    driver.type_text("In place of “thin”", "light")
    driver.reload()
    driver.run_automatic_jobs()
    before, after = parse_numbers(" ".join(driver.get_labels("replaced")))
    driver.click("Open in activation patching →")
    driver.run_job("Patch all 72 heads")
    assert before == pytest.approx(4.7926, abs=3e-4) and f"{after:.4f}".replace("-", "−") in driver.text


def test_the_label_mapping_can_be_changed_and_ablation_counts_fixed_and_broken_rows(open_app):
    ablated_heads = [(layer, head) for layer in (3, 4, 5) for head in range(12)]
    driver = open_with_model(
        open_app, SST2, "predict", view="mistakes", ablate=",".join(f"{a}.{b}" for a, b in ablated_heads)
    )
    driver.upload(
        "Upload labelled data", "mine.csv", REVIEWS.replace(",1", ",up").replace(",0", ",down").encode()
    )
    assert "these stand for: down, up" in driver.text and driver.get_widget("accuracy").count() == 0
    driver.select_option("Label “up”", "up → POSITIVE")
    driver.select_option("Label “down”", "down → NEGATIVE")
    driver.run_automatic_jobs()
    rows = [line.rsplit(",", 1) for line in REVIEWS.splitlines()[1:]]
    hits = [
        [
            (load(SST2).predict(text, ablate=heads).scores["POSITIVE"] > 0.5) == int(label)
            for heads in ([], ablated_heads)
        ]
        for text, label in rows
    ]
    fixed, broken = hits.count([False, True]), hits.count([True, False])
    message = f"correct {fixed} {'error' if fixed == 1 else 'errors'} and introduce {broken}"
    driver.reload()
    assert message in driver.text


def test_a_taggers_error_opens_on_its_word(open_app):
    new_history = {"locale": "en-GB"}  # unique options give a new tab
    driver = open_with_model(open_app, NER, "predict", options=new_history, view="mistakes")
    assert "Upload a labelled file" in driver.text
    driver.upload("Upload labelled data", "mine.txt", b"Zzyzx B-LOC\nis O\nnear O\nParis B-ORG\n")
    driver.run_automatic_jobs()
    assert "Entity F1" in driver.get_labels("accuracy")
    driver.click("Why?")
    driver.run_automatic_jobs()
    assert driver.page.get_by_role("combobox", name="Token").input_value().startswith("Paris")
    assert "the log-odds of B-LOC" in driver.get_readout("words")
    for navigate, view, visible in (
        (driver.page.go_back, "mistakes", "confusion"),
        (driver.page.go_forward, "own", "words"),
    ):
        navigate()
        driver.run_automatic_jobs()
        assert driver.query["view"] == view and driver.get_widget(visible).is_visible()


def test_an_english_classifier_gets_the_english_sample_in_a_chinese_interface(open_app):
    driver = open_with_model(open_app, SST2, "predict", view="mistakes")
    driver.click("中文")
    driver.run_automatic_jobs()
    assert int(driver.get_labels("accuracy")[2].strip(">%")) > 90


def test_a_word_in_b_is_patched_from_b_and_a_long_input_waits_for_a_click(open_app):
    driver = open_app("predict", view="next")
    driver.run_automatic_jobs()
    click_word(driver, 5)
    driver.type_text("In place of “likes”", "hates")
    driver.click("Open in activation patching →")
    assert driver.get_widget("variant").locator(".selected").inner_text() == "hates"
    assert "Mask each word in turn" in open_app("predict", model=BASE, a="word " * 200 + "[MASK]").text


def test_compare_shows_the_difference_of_two_reference_runs_and_follows_a_click(open_app, tmp_path):
    one, other = (
        save_random_model(tmp_path / str(std), "bert", initializer_range=std) for std in (0.02, 0.3)
    )
    driver = open_app("compare")
    assert "BERT Tiny (random weights)" in driver.get_readout("other-map")
    driver.select_model(one)
    driver.page.get_by_role("combobox", name="Compare with").fill(other)
    driver.page.keyboard.press("Enter")
    driver.wait_until_idle()
    driver.click_cell("differences", 2, 1, (3, 4))
    driver.wait_until_idle()
    driver.reload()
    assert "was left out" not in driver.text
    difference = (run_reference(one, *PAIR)[0] - run_reference(other, *PAIR)[0])[2, 1]
    assert parse_numbers(driver.hover_cell("difference", 3, 4, (10, 10))) == pytest.approx(
        [difference[3, 4].item()], abs=1e-4
    )
    distance = difference.abs().sum(dim=1).mean().item() / 2
    assert parse_numbers(driver.hover_cell("differences", 2, 1, (3, 4))) == pytest.approx(
        [distance], abs=1e-4
    )
    assert "was left out" in open_app("compare", other=other).text  # a link cannot open a directory


def test_compare_uses_the_baseline_and_explains_why_other_sizes_have_no_difference(open_app):
    driver = open_app("compare", ablate="0.1", a="Dogs [MASK] here")
    assert "BERT Tiny (baseline)" in driver.get_readout("other-map")
    top_probabilities = set()
    for key in ("this-prediction", "other-prediction"):
        driver.get_widget(key).locator("canvas").hover(position={"x": 100, "y": 46})
        top_probabilities.add(float(driver.get_labels(key)[2]))
    assert len(top_probabilities) == 2
    for other, reason in ((BASE, "2 and 12 layers"), (CHINESE, "different tokens")):
        driver.open("compare", {"model": TINY, "other": other, "a": "Unfathomable [MASK]"})
        assert (
            reason in driver.text
            and driver.get_widget("other-map").count()
            and not driver.get_widget("difference").count()
        )


def test_a_model_of_another_size_has_its_own_head_selection(open_app):
    driver = open_app("compare", model=TINY, other=BASE, layer=1, a=PAIR[0], b=PAIR[1])
    assert "L1 H0" in driver.get_readout("other-map")
    driver.select_option("The other model's layer", "L2")
    driver.select_option("The other model's head", "H5")
    driver.reload()
    assert "L1 H0" in driver.get_readout("this-map")
    expected = run_reference(BASE, *PAIR)[0][2, 5, 3, 4].item()
    assert parse_numbers(driver.hover_cell("other-map", 3, 4, (10, 10))) == pytest.approx(
        [expected], abs=1e-4
    )


def test_clicking_a_tag_shows_its_word_attribution(open_app):
    driver = open_with_model(open_app, NER, "overview", a="Today he met Angela in Paris")
    driver.click("Predictions")
    driver.run_automatic_jobs()
    assert "the log-odds of B-PER at “Angela” (4)" in driver.get_readout("words")
    driver.get_widget("tags-0").get_by_text("Paris").click()
    driver.run_automatic_jobs()
    assert "the log-odds of B-LOC at “Paris” (6)" in driver.get_readout("words")


def test_presenter_mode_keeps_the_misclassified_rows(open_app):
    driver = open_with_model(open_app, SST2, "predict", view="mistakes", present=1)
    driver.upload("Upload labelled data", "mine.tsv", b"text\tlabel\nA joy.\tnegative\nA bore.\tpositive\n")
    driver.run_automatic_jobs()
    assert "A joy." in driver.text and "A bore." in driver.text

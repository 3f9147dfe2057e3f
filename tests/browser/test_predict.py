import pytest
import transformers

from tests.checkpoints import (
    BASE,
    NER,
    PAIR,
    ROBERTA,
    TINY,
    load_reference_model,
    run_reference,
    tokenize_reference,
)


def test_a_typed_mask_and_a_target_word(open_app):
    driver = open_app("predict", model=BASE, a="The capital of France is <mask>.")
    assert driver.get_labels("candidates")[1:3] == ["paris", "42%"]
    driver.get_widget("candidates").locator("canvas").hover(position={"x": 100, "y": 46})
    assert driver.get_labels("candidates")[1:3] == ["paris", "0.4168"]
    assert driver.hover_cell("by-layer", 12, 0, (13, 3)).endswith("paris 0.4168")
    driver.type_text("Word to score", "Paris")
    assert driver.hover_cell("by-layer", 12, 3, (13, 4)).endswith("#1 0.4168")
    driver.type_text("Word to score", "unfathomable")
    assert "a mask holds only one" in driver.text and driver.get_labels("candidates")[1] == "paris"
    driver.click("Causal attention mask")
    labels = driver.get_labels("candidates")
    assert labels[:3] == ["Baseline · Mask at position 6", "paris", "42%"] and labels.count("42%") == 1


def test_with_no_mask_a_click_masks_a_word_until_the_text_changes(open_app):
    driver = open_app("predict")
    assert "so “likes” is masked" in driver.text
    driver.get_widget("hide").get_by_text("is", exact=True).click()
    driver.wait_until_idle()
    logits = load_reference_model(TINY, transformers.AutoModelForMaskedLM)(
        **tokenize_reference(TINY, "my dog [MASK] cute", PAIR[1])
    ).logits
    assert driver.hover_cell("by-layer", 2, 3, (3, 4)).endswith(f"{logits[0, 3].softmax(0)[2003]:.4f}")
    driver.type_text("Sentence A", "a new text")
    assert "so “likes” is masked" in driver.text


def test_next_sentence_and_its_swap(open_app):
    a, b = "She opened the fridge.", "Saturn has many moons."
    driver, head = (
        open_app("predict", view="next", a=a, b=b),
        load_reference_model(TINY, transformers.AutoModelForNextSentencePrediction),
    )
    for pair in ((a, b), (b, a)):
        logits = head(**tokenize_reference(TINY, *pair)).logits[0]
        driver.get_widget("next-sentence").locator("canvas").hover(position={"x": 100, "y": 46})
        assert float(driver.get_labels("next-sentence")[2]) == pytest.approx(
            logits.softmax(0)[0].item(), abs=6e-5
        )
        driver.click("Swap A and B")
    driver.type_text("Sentence B", "")
    assert "needs two sentences" in driver.text


def test_a_tagger_shows_its_own_tags_and_explains_unavailable_tabs(open_app):
    driver = open_app("predict", a="Angela lives in Berlin")
    driver.select_model(NER)
    assert "Berlin\nB-LOC" in driver.get_widget("tags-0").inner_text()
    assert "(MLM)" not in driver.text and "(NSP)" not in driver.text
    for tab, reason in (
        ("masked", "no masked language modelling (MLM) head"),
        ("next", "no next sentence prediction (NSP) head"),
    ):
        driver.open("predict", driver.query | {"view": tab})
        assert reason in driver.text


def test_bertviz_draws_offline_and_gets_only_the_layer_asked_for(open_app):
    driver, attention = open_app("attention", view="bertviz_head", layer=1), run_reference(TINY, *PAIR)[0]
    frame = driver.page.frame_locator("iframe")
    assert frame.locator("#layer option").all_inner_texts() == ["1"]
    rendered_weights = frame.locator("svg line").evaluate_all("lines => lines.map(line => line.__data__)")
    assert rendered_weights == pytest.approx(attention[1].flatten().tolist(), abs=6e-5)


@pytest.mark.parametrize("view", ["bertviz_head", "bertviz_model"])
def test_bertviz_keeps_markup_as_text(open_app, view):
    driver = open_app("attention", view=view, model=ROBERTA, a="</script> <!-- x")
    frame = driver.page.frame_locator("iframe")
    if view == "bertviz_model":
        frame.locator("svg rect").last.dispatch_event("click")
    assert {"<s>", "</", "</s>"} <= set(frame.locator("svg text").all_text_contents())


def test_bertviz_rejects_input_that_would_freeze_the_tab(open_app):
    driver = open_app("attention", view="bertviz_head", a="word " * 200)
    assert "freezes the tab" in driver.text
    driver.click("Show all heads")
    assert driver.get_widget("attention-view").get_attribute("data-drawn-tokens") == "202"

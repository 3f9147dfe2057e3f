"""The navigation, the input bar and the glossary, which every page shares."""

import pytest

from components.locales.glossary import get_glossary

SENTENCE = "The animal didn't cross the street because it was too tired."
CONTRAST_SCRIPT = """(button) => {
    const style = getComputedStyle(button);
    const [darker, lighter] = [style.color, style.backgroundColor].map((colour) => {
        const toLinear = (value) => ((value / 255 + 0.055) / 1.055) ** 2.4;
        const [red, green, blue] = colour.match(/[\\d.]+/g).map(toLinear);
        return 0.2126 * red + 0.7152 * green + 0.0722 * blue + 0.05;
    }).sort((a, b) => a - b);
    return lighter / darker;
}"""


def test_every_page_is_one_click_away_and_the_input_shows_a_sentence(open_app):
    driver = open_app("attention", a=SENTENCE, b="")
    links = driver.page.locator("[data-testid=stTopNavLink]:visible").all_inner_texts()
    assert links[:4] == ["Overview", "Lesson", "Tokens and embeddings", "Attention"] and links[-1] == "Train"
    assert driver.page.get_by_label("Sentence A").evaluate("input => input.scrollWidth <= input.clientWidth")


def test_an_example_is_selected_by_keyboard_and_the_focus_returns(open_app):
    driver = open_app("attention", a="first text")
    button = driver.page.get_by_role("button", name="Examples")
    button.focus()
    for key in ("Enter", "Tab", "Enter"):
        driver.page.keyboard.press(key)
        driver.wait_until_idle()
    assert driver.query["a"] == "Tokenizers split unfathomable words"
    assert button.evaluate("button => button === document.activeElement && button.ariaExpanded") == "false"


def test_a_term_shows_its_definition_on_a_tap(open_app):
    options = {"viewport": {"width": 390, "height": 844}, "has_touch": True, "is_mobile": True}
    term = open_app("attention", options=options).page.locator(".headline dfn")
    get_tooltip = "term => getComputedStyle(term, '::after').content"
    assert term.evaluate(get_tooltip) == "none"
    term.tap()
    assert get_glossary("en").definitions["self_attention"] in term.evaluate(get_tooltip)


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_a_primary_button_has_the_contrast_that_wcag_asks_for(open_app, scheme):
    driver = open_app("overview", options={"color_scheme": scheme})
    assert driver.page.get_by_test_id("stBaseButton-primary").first.evaluate(CONTRAST_SCRIPT) >= 4.5

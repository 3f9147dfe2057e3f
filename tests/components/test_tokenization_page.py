"""The tab "tokens": its headline, its two figures and their exports."""

import pytest

from components.views.blocks import Headline, Text
from tests.checkpoints import ROBERTA, TINY, tokenize_reference
from tests.components.view_harness import ViewHarness

pytestmark = pytest.mark.download


def open_tab(a, model=TINY, **query):
    return ViewHarness(model, "embeddings", view="tokens", **{"a": a, "b": ""} | query)


def get_headline(page):
    (headline,) = page.find_blocks(Headline)
    return headline.text


@pytest.mark.parametrize(
    ("a", "query", "expected"),
    [
        ("Tokenizers split", {}, "WordPiece splits “Tokenizers” into 3 subwords"),
        ("Tokenizers split", {"hidden": 2}, "WordPiece splits “Tokenizers” into 3 subwords"),
        ("Tokenizers split", {"lang": "zh"}, "WordPiece 把“Tokenizers”切分为 3 个子词"),
        ("a Tokenizers", {"token": 0}, "WordPiece splits “Tokenizers” into 3 subwords"),
        ("my dog likes tokenizers", {}, "WordPiece splits “tokenizers” into 3 subwords"),
        ("dog", {}, "WordPiece keeps “dog” as one token"),
        ("a dog😀", {}, "The vocabulary cannot spell “dog😀”, so it becomes [UNK]"),
        ("a dog😀", {"hidden": 2}, "The vocabulary cannot spell “dog😀”, so it becomes [UNK]"),
        ("a [UNK]", {"clicked": 2}, "“[UNK]” is matched whole, as one token"),
        ("a ___", {"clicked": 2}, "“[MASK]” is matched whole, as one token"),
        ("a" * 101, {}, f"“{'a' * 23}…” is too long for WordPiece, so it becomes [UNK]"),
        ("猫", {"model": ROBERTA}, "BPE splits “猫” into 3 tokens"),
    ],
)
def test_the_headline_describes_the_selected_word(a, query, expected):
    assert get_headline(open_tab(a, **query)) == expected


@pytest.mark.parametrize(("position", "word"), [(1, "my"), (2, "dog")])
def test_a_click_selects_a_word_that_is_not_split(position, word):
    page = open_tab("my dog likes tokenizers")
    clicked = ViewHarness.from_settings(page.get_figure("tokens").reducer(page.settings, position))
    assert clicked.settings.token == position
    assert get_headline(clicked) == f"WordPiece keeps “{word}” as one token"


def test_the_figure_its_csv_and_its_code_have_the_stock_ids_of_a_masked_pair():
    page = open_tab("Tokenizers split", b="我们 Café", hidden=4)
    expected_ids = tokenize_reference(TINY, "Tokenizers [MASK]", "我们 Café").input_ids[0].tolist()
    figure = page.get_figure("tokens")
    assert [token["id"] for column in figure.data["columns"] for token in column["tokens"]] == expected_ids
    _, *rows = figure.rows()
    assert [row[-1] for row in rows] == page.run_code().encoding.ids == expected_ids
    assert rows[-2][1:6] == ["B", "Café", "cafe", "cafe", "cafe"]


def test_a_truncated_word_has_all_its_steps_and_a_notice():
    page = open_tab("a " * 509 + "tokenizers end", token=510)
    assert sum(len(column["tokens"]) for column in page.get_figure("tokens").data["columns"]) == 512
    assert [row[-1] for row in page.get_figure("tokenization-steps").rows()][1:] == ["token", "##izer", "##s"]
    paragraphs = [paragraph for text in page.find_blocks(Text) for paragraph in text.paragraphs]
    assert "Truncation keeps 1 of this word's 3 tokens." in paragraphs

"""Terms are marked in interface text, and users' text stays text."""

import pytest

from components.export import markup
from components.locales import format_percent
from components.locales.glossary import get_glossary
from components.state.settings import Settings
from components.state.workspaces import Workspace
from components.views import model_names
from components.views.blocks import Headline, caption


def find_terms(language, text):
    return [part for part, definition in get_glossary(language).split_terms(text, set()) if definition]


@pytest.mark.parametrize(
    ("language", "text", "expected"),
    [
        ("en", "Token embeddings, then LayerNorm and LayerNorm", ["Token embeddings", "LayerNorm"]),
        ("en", "a spooler, logitech and “softmax”", []),
        ("zh", "先算位置嵌入再做LayerNorm，“熵”除外", ["位置嵌入", "LayerNorm"]),
    ],
)
def test_the_longest_whole_term_is_marked_once_and_never_in_quotes(language, text, expected):
    assert find_terms(language, text) == expected
    assert "".join(part for part, _ in get_glossary(language).split_terms(text, set())) == text


def test_marked_text_is_still_escaped():
    glossary = get_glossary("en")
    html = markup.render_text(caption("<b>softmax</b>"), glossary)
    assert "<b>" not in html and "&lt;b&gt;<dfn" in html
    assert "<img" not in markup.render_headline(Headline("<img src=x>", "mlm"), glossary)


@pytest.mark.parametrize(
    ("fraction", "expected"),
    [(0, "0%"), (1e-9, "<1%"), (0.005, "<1%"), (0.4168, "42%"), (0.99998, ">99%"), (1, "100%")],
)
def test_a_percentage_never_rounds_to_certainty(fraction, expected):
    assert format_percent(fraction) == expected


@pytest.mark.parametrize("quotes", ['""', "''", "“”"])
def test_a_quoted_path_names_its_directory(tmp_path, quotes):
    text = f" {quotes[0]}{tmp_path}{quotes[1]} "
    assert model_names.resolve_name(text, Settings(), Workspace()) == str(tmp_path)

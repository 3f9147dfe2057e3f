"""Render text blocks as HTML. Text is escaped and never parsed as Markdown, so user input stays literal."""

from collections.abc import Sequence
from html import escape

from components.locales import InterfaceText
from components.locales.glossary import Glossary
from components.views.blocks import Headline, Table, TaggedWords, Text

_TEMPLATES = {
    "title": '<h2 class="title">{}</h2>',
    "heading": '<h3 class="heading">{}</h3>',
    "caption": '<p class="caption">{}</p>',
    "detail": '<p class="detail">{}</p>',
    "prose": '<p class="prose">{}</p>',
    "standalone": '<p class="prose standalone">{}</p>',
    "question": '<p class="prose question">{}</p>',
    "sentences": '<p class="prose sentences">{}</p>',
    "listing": "<pre>{}</pre>",
}
_USER_TEXT_KINDS = ("sentences", "listing")  # their words are not glossary terms


def _render_term(text: str, definition: str) -> str:
    """Return `text` with a tooltip that layout/prose.css shows on hover, tap or keyboard focus."""
    return f'<dfn tabindex="0" data-definition="{escape(definition)}">{escape(text)}</dfn>'


def _mark_terms(text: str, glossary: Glossary | None, marked_keys: set[str]) -> str:
    parts = glossary.split_terms(text, marked_keys) if glossary else [(text, "")]
    return "".join(
        _render_term(part, definition) if definition else escape(part) for part, definition in parts
    )


def render_text(block: Text, glossary: Glossary | None = None) -> str:
    """Return the paragraphs of `block`, with the first use of each term of `glossary` marked."""
    glossary, marked_keys = None if block.kind in _USER_TEXT_KINDS else glossary, set[str]()
    template = _TEMPLATES[block.kind]
    return "".join(template.format(_mark_terms(text, glossary, marked_keys)) for text in block.paragraphs)


def render_headline(block: Headline, glossary: Glossary) -> str:
    term = _render_term(glossary.titles[block.term], glossary.definitions[block.term]) if block.term else ""
    return f'<div class="headline"><h2 class="title">{escape(block.text)}</h2>{term}</div>'


def render_note(message: str, kind: str = "info") -> str:
    """Return `message` as a highlighted paragraph. `kind` is "info", "warning" or "error"."""
    return f'<p class="note {kind}" role="{"status" if kind == "info" else "alert"}">{escape(message)}</p>'


def render_table(block: Table, glossary: Glossary) -> str:
    """Return `block` as a table. Terms are marked in the cells that come from the locale files."""
    marked_keys = set[str]()

    def render_row(tag: str, css_class: str, cells: Sequence[object]) -> str:
        inner = ""
        for index, cell in enumerate(cells):
            cell_text = f"{cell:,}" if isinstance(cell, int) else str(cell)
            content = _mark_terms(
                cell_text, glossary if isinstance(cell, InterfaceText) else None, marked_keys
            )
            cell_class = "text" if index < block.text_column_count else "number"
            inner += f'<{tag} class="{cell_class}">{content}</{tag}>'
        return f'<tr class="{css_class}">{inner}</tr>'

    header = render_row("th", "", block.header)
    body = "".join(render_row("td", css_class, cells) for css_class, cells in block.body)
    return f'<div class="table"><table>{header}{body}</table></div>'


def render_block(block: Headline | Table | Text, glossary: Glossary) -> str:
    if isinstance(block, Headline):
        return render_headline(block, glossary)
    return render_table(block, glossary) if isinstance(block, Table) else render_text(block, glossary)


def render_tagged_words(block: TaggedWords) -> str:
    chips = (
        f"<span><bdi>{escape(word)}</bdi><b>{escape(tag or '–')}</b></span>" for word, tag in block.words
    )
    return f'<div class="tagged">{"".join(chips)}</div>'

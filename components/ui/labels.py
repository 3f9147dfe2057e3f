"""Streamlit renders every label as Markdown. `to_label` is the only way for text to become one."""

import re

from components.locales import InterfaceText

# Characters that start emphasis, code, links, images, maths, directives, entities or autolinks.
_MARKDOWN_SYNTAX = re.compile(r"[\\`*_\[\]<>~$:@&#|]|(?<=www)\.", re.IGNORECASE)
_FULLWIDTH_OFFSET = ord("＊") - ord("*")


def to_label(text: str) -> str:
    """Return `text` with no Markdown syntax in it, unless all of it comes from the locale files.

    Syntax characters become their full-width forms. Backslash escapes would not do: Streamlit finds links and
    icons after it has removed them.
    """
    if isinstance(text, InterfaceText):
        return text
    return _MARKDOWN_SYNTAX.sub(lambda match: chr(ord(match[0]) + _FULLWIDTH_OFFSET), " ".join(text.split()))

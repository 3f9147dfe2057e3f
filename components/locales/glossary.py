"""Find the field's terms in interface text, so that each can show its definition on hover or tap."""

import re
from collections.abc import Iterator
from functools import cache

from components.locales import InterfaceText, get_translator

_QUOTED_PATTERN = "“[^”]*”"  # the user's words, which are not terms


class Glossary:
    """The terms of one language, from its glossary.toml."""

    def __init__(self, language: str) -> None:
        sections = get_translator(language).sections
        self.definitions = sections["definition"]
        self.titles = {key: spellings.split("|")[0] for key, spellings in sections["term"].items()}
        self._keys_by_spelling = {
            spelling.lower(): key
            for key, spellings in sections["term"].items()
            for spelling in spellings.split("|")
        }
        longest_first = "|".join(map(re.escape, sorted(self._keys_by_spelling, key=len, reverse=True)))
        # Latin letters delimit a term, since Chinese has no word boundaries. A plural "s" is included.
        self._pattern = re.compile(
            f"{_QUOTED_PATTERN}|(?<![a-z](?=[a-z]))({longest_first})s?(?!(?<=[a-z])[a-z])",
            re.IGNORECASE | re.ASCII,
        )

    def split_terms(self, text: str, marked_keys: set[str]) -> Iterator[tuple[str, str]]:
        """Yield `text` as (substring, definition) pairs. The definition is "" between terms.

        A term in `marked_keys` is skipped, and each term that is found is added to it.
        """
        start = 0
        for match in self._pattern.finditer(text):
            if match[1] and (key := self._keys_by_spelling[match[1].lower()]) not in marked_keys:
                marked_keys.add(key)
                yield text[start : match.start()], ""
                yield match[0], self.definitions[key]
                start = match.end()
        yield text[start:], ""

    def find_definition(self, label: str) -> InterfaceText:
        """Return the definition of the first term in `label`, or an empty text."""
        definitions = (definition for _, definition in self.split_terms(label, set()) if definition)
        return InterfaceText(next(definitions, ""))


@cache
def get_glossary(language: str) -> Glossary:
    return Glossary(language)

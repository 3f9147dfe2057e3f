"""Split new text into words as a tagger's training data was split."""

import re
from collections.abc import Collection, Iterable

from bertlab.encoding import HAN_PATTERN, Encoding

_CLITIC = r"(?i:n['’]t|['’](?:s|m|d|re|ve|ll))"

# Patterns for the boundaries at which a data set may split words further.
SEGMENTATION_RULES = {
    "chinese_characters": re.compile(f"(?<={HAN_PATTERN.pattern})|(?={HAN_PATTERN.pattern})"),
    "all_characters": re.compile(""),
    "clitics": re.compile(f"(?={_CLITIC}$)"),  # did n't, John 's
}


def infer_segmentation_rules(sentences: Iterable[Iterable[str]]) -> list[str]:
    words = [word for sentence in sentences for word in sentence]
    chinese = [word for word in words if HAN_PATTERN.search(word)]
    others = [word for word in words if word.isalnum() and not HAN_PATTERN.search(word)]
    if _are_characters(chinese):
        return ["all_characters" if _are_characters(others) else "chinese_characters"]
    return ["clitics"] if any(re.fullmatch(_CLITIC, word) for word in words) else []


def _are_characters(words: list[str]) -> bool:
    return sum(len(word) == 1 for word in words) > 0.98 * len(words)


def split_words(encoding: Encoding, rules: Collection[str]) -> tuple[str, ...]:
    words: list[str] = []
    for word in encoding.words:
        first, last = encoding.token_infos[word.positions[0]], encoding.token_infos[word.positions[-1]]
        parts = [encoding.texts[0][first.span[0] : last.span[1]]]
        for rule in rules if first.role != "mask" else ():
            parts = [segment for part in parts for segment in SEGMENTATION_RULES[rule].split(part)]
        words += filter(None, map(str.strip, parts))
    return tuple(words)

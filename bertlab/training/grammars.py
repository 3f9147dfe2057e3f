"""Two small synthetic languages, each with one agreement rule that applies across a distractor noun.

Some noun pairs never co-occur in the corpus. The hard cases that measure agreement use only those pairs.
"""

import random
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import permutations

_SENTENCES_PER_TOPIC = 3000
_HARD_CASE_ATTEMPTS = 40  # per noun pair


@dataclass(frozen=True)
class Sentence:
    words: list[str]
    target_index: int  # the word that has to agree
    noun_index: int  # the noun that it agrees with
    distractor_form: str  # the form that would agree with the distractor noun

    @property
    def is_hard(self) -> bool:
        return self.distractor_form != self.words[self.target_index]


@dataclass(frozen=True)
class Grammar:
    topics: Mapping[str, Sequence[str]]  # nouns by topic
    generate_sentence: Callable[
        [random.Random, str, str, str | None], Sentence
    ]  # (rng, topic, noun, distractor)
    words_by_category: dict[str, list[str]]  # the whole vocabulary
    example: Sentence  # a hard case
    separator: str

    def _get_noun_pairs(self, topic: str, held_out: bool) -> list[tuple[str, str]]:
        nouns = self.topics[topic]
        held_out_pairs = [(nouns[i], nouns[j]) for i, j in ((0, 2), (2, 0), (1, 3), (3, 1))]
        return (
            held_out_pairs
            if held_out
            else [pair for pair in permutations(nouns, 2) if pair not in held_out_pairs]
        )

    def generate_documents(self, rng: random.Random) -> list[list[Sentence]]:
        """Return one document per topic. 60% of the sentences have a distractor noun."""
        documents = []
        for topic in self.topics:
            pairs = rng.choices(self._get_noun_pairs(topic, held_out=False), k=_SENTENCES_PER_TOPIC)
            documents.append(
                [
                    self.generate_sentence(rng, topic, noun, distractor if rng.random() < 0.6 else None)
                    for noun, distractor in pairs
                ]
            )
        return documents

    def generate_hard_cases(self) -> list[Sentence]:
        """Return held-out sentences whose distractor requires another form. The seed is fixed."""
        rng, cases = random.Random(0), list[Sentence]()
        for topic in self.topics:
            for pair in self._get_noun_pairs(topic, held_out=True):
                sentences = (self.generate_sentence(rng, topic, *pair) for _ in range(_HARD_CASE_ATTEMPTS))
                cases += (sentence for sentence in sentences if sentence.is_hard)
        return cases


_NOUNS = {
    "pets": "dog cat bird rabbit".split(),
    "kitchen": "cook baker guest waiter".split(),
    "school": "teacher student girl boy".split(),
}
_VERBS = {"pets": ["chase", "find"], "kitchen": ["eat", "serve"], "school": ["read", "write"]}
_OBJECTS = {
    "pets": ["ball", "toy", "stick"],
    "kitchen": ["soup", "bread", "cake"],
    "school": ["book", "poem", "note"],
}
_ADJECTIVES = ["old", "young", "small", "happy"]
_PREPOSITIONS = ["near", "behind", "beside"]


def _generate_english(rng: random.Random, topic: str, noun: str, distractor: str | None) -> Sentence:
    """Generate a sentence of the form "the [old] dog(s) [near the cat(s)] chase(s) the ball ."

    Brackets mark optional parts.
    """
    is_plural, is_distractor_plural, verb = rng.random() < 0.5, rng.random() < 0.5, rng.choice(_VERBS[topic])
    subject = ["the", *rng.sample(_ADJECTIVES, rng.randint(0, 1)), noun + "s" * is_plural]
    modifier = (
        [rng.choice(_PREPOSITIONS), "the", distractor + "s" * is_distractor_plural] if distractor else []
    )
    words = [*subject, *modifier, verb + "s" * (not is_plural), "the", rng.choice(_OBJECTS[topic]), "."]
    return Sentence(
        words,
        target_index=len(words) - 4,
        noun_index=len(subject) - 1,
        distractor_form=verb + "s" * (not is_distractor_plural),
    )


_MEASURE_WORDS = dict(zip("狗猫马牛鱼书笔纸刀伞山桥河树花", "只只匹头条本支张把把座座条棵朵", strict=True))
_NOUNS_BY_VERB = {"喂": list("狗猫马牛鱼"), "买": list("书笔纸刀伞"), "画": list("山桥河树花")}
_PRONOUNS, _CHINESE_ADJECTIVES = list("我你他她"), list("大小好")


def _generate_chinese(rng: random.Random, verb: str, noun: str, distractor: str | None) -> Sentence:
    """Generate a sentence of the form 我喂了一只[马旁边的][大]狗。"""
    modifier = [distractor, *"旁边的"] if distractor else []
    adjectives = rng.sample(_CHINESE_ADJECTIVES, rng.randint(0, 1))
    words = [
        rng.choice(_PRONOUNS),
        verb,
        "了",
        "一",
        _MEASURE_WORDS[noun],
        *modifier,
        *adjectives,
        noun,
        "。",
    ]
    return Sentence(
        words, target_index=4, noun_index=len(words) - 2, distractor_form=_MEASURE_WORDS[distractor or noun]
    )


def _flatten_words(by_topic: dict[str, list[str]], suffix: str = "") -> list[str]:
    return [word + suffix for words in by_topic.values() for word in words]


GRAMMARS = {
    "en": Grammar(
        topics=_NOUNS,
        generate_sentence=_generate_english,
        words_by_category={
            "singular_noun": _flatten_words(_NOUNS),
            "plural_noun": _flatten_words(_NOUNS, "s"),
            "singular_verb": _flatten_words(_VERBS, "s"),
            "plural_verb": _flatten_words(_VERBS),
            "object": _flatten_words(_OBJECTS),
            "adjective": _ADJECTIVES,
            "other": [*_PREPOSITIONS, "the", "."],
        },
        example=Sentence(
            "the old dog near the birds chases the ball .".split(),
            target_index=6,
            noun_index=2,
            distractor_form="chase",
        ),
        separator=" ",
    ),
    "zh": Grammar(
        topics=_NOUNS_BY_VERB,
        generate_sentence=_generate_chinese,
        words_by_category={
            "noun": list(_MEASURE_WORDS),
            "measure_word": list(dict.fromkeys(_MEASURE_WORDS.values())),
            "verb": list(_NOUNS_BY_VERB),
            "pronoun": _PRONOUNS,
            "adjective": _CHINESE_ADJECTIVES,
            "other": list("了一旁边的。"),
        },
        example=Sentence(
            list("我喂了一只马旁边的大狗。"), target_index=4, noun_index=10, distractor_form="匹"
        ),
        separator="",
    ),
}

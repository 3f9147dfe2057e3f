"""Entity F1, for tags in the BIO, BIOES, BMES or BILOU scheme."""

from itertools import pairwise


def _extract_entities(sentences: list[list[str]]) -> set[tuple[int, int, int, str]]:
    """Return (sentence index, first word index, last word index, type) for each entity.

    As in CoNLL scoring, a tag that cannot continue an entity starts a new one.
    """
    entities: list[tuple[int, int, int, str]] = []
    for sentence_index, tags in enumerate(sentences):
        for index, (previous_tag, tag) in enumerate(pairwise(["O", *tags])):
            if previous_tag[0] in "BIM" and tag[0] in "IMEL" and previous_tag[2:] == tag[2:]:
                entities[-1] = (sentence_index, entities[-1][1], index, tag[2:])
            elif tag != "O":
                entities.append((sentence_index, index, index, tag[2:]))
    return set(entities)


def compute_entity_f1(targets: list[list[str]], predicted: list[list[str]]) -> float:
    true_entities, predicted_entities = _extract_entities(targets), _extract_entities(predicted)
    return 2 * len(true_entities & predicted_entities) / max(1, len(true_entities) + len(predicted_entities))

"""The same tagged sentences in every supported layout."""

import json
from itertools import accumulate

import pytest
from hypothesis import given
from hypothesis import strategies as st

import bertlab
from bertlab.training import datasets
from tests.bertlab.test_file_kinds import get_error, to_json_lines, to_parquet, to_upload
from tests.checkpoints import get_data_file

WORDS = ["Mira", "Holt", "flew", "to", "Oslo", "."]
TAGS = ["B-PER", "I-PER", "O", "O", "B-LOC", "O"]
POS = ["PROPN", "PROPN", "VERB", "ADP", "PROPN", "PUNCT"]
TEXT = "Mira Holt flew to Oslo."
SPANS = [(0, 9, "PER"), (18, 22, "LOC")]


def read_tagged(data, **options):
    return [(sentence.words, sentence.tags) for sentence in bertlab.read_tagged(to_upload(data), **options)]


def format_columns(header, template):
    rows = enumerate(zip(WORDS, TAGS, POS, strict=True), 1)
    lines = [
        template.format(n=n, word=word, tag=tag, pos=pos, note="check this" * (n == 2))
        for n, (word, tag, pos) in rows
    ]
    return header + "\n\n".join(["\n".join(lines)] * 3).replace("|", "\t")


def format_spans(make_span, key="entities"):
    return [{"text": TEXT, key: [make_span(*span) for span in SPANS]}] * 3


@pytest.mark.parametrize(
    "data",
    [
        format_columns("", "{n}|{word}|{tag}|-|batch7"),
        format_columns("", "{word}|{tag}|{note}"),
        format_columns("#\thttp://a.example/b\t[2009-10-17]\n", "{n}|{word}|{tag}|O"),
        format_columns("", "doc1 0 {n} {word} {tag}"),
        "sentence_id\tword\ttag\n"
        + "\n".join(f"{n}\t{word}\t{tag}" for n in range(3) for word, tag in zip(WORDS, TAGS, strict=True)),
        format_columns("", "{word}|{tag}|{pos}"),
        format_columns("", "{n}|{word}|{tag}|B-PER"),
        format_columns("Token\tGold\tRemark\n", "{word}|{tag}|fine by me"),
        format_columns("# global.columns = ID FORM NE\n", "{n}|{word}|{tag}"),
        to_json_lines([{"id": 1, "tokens": WORDS, "ner_tags": TAGS, "pos_tags": POS}] * 3),
        "\n".join([json.dumps({"words": WORDS, "gold": TAGS}, indent=2)] * 3),
        to_parquet(
            {"tokens": [WORDS] * 3, "ner_tags": [[1, 2, 0, 0, 3, 0]] * 3},
            {
                "ner_tags": {
                    "_type": "List",
                    "feature": {"_type": "ClassLabel", "names": ["O", "B-PER", "I-PER", "B-LOC"]},
                }
            },
        ),
        to_json_lines(format_spans(lambda *span: span, "label")),
        to_json_lines(format_spans(lambda start, end, kind: [start, end - 1, kind], "label")),
        to_json_lines(
            format_spans(
                lambda start, end, kind: {"id": 1, "label": kind, "start_offset": start, "end_offset": end}
            )
        ),
        json.dumps(
            format_spans(
                lambda start, end, kind: {
                    "start_idx": start,
                    "end_idx": end - 1,
                    "type": kind,
                    "entity": TEXT[start:end],
                }
            ),
            indent=2,
        ),
        to_json_lines(
            [{"text": TEXT, "label": {"PER": {"Mira Holt": [[0, 8]]}, "LOC": {"Oslo": [[18, 21]]}}}] * 3
        ),
        "\n".join([" ".join(map("/".join, zip(WORDS, TAGS, strict=True)))] * 3),
    ],
    ids=lambda data: data[:40] if isinstance(data, str) else "parquet",
)
def test_every_layout_gives_the_same_entities(data):
    assert read_tagged(data) == [(WORDS, TAGS)] * 3


@pytest.mark.parametrize(
    "data",
    [
        format_columns("word\ttag\tannotator\n", "{word}|{pos}|a{n}"),
        format_columns("", "{word}|{pos}|{note}"),
        format_columns("", "{word}|{pos}|checked"),
        format_columns("Spring report\n\n", "{word}|{pos}"),
        format_columns("", "{n}|{word}|lemma|lemma|{pos}|X|_|_|0|0|ROOT|ROOT|_|_|_"),
        format_columns(
            "# global.columns = ID FORM UPOS HEAD DEPREL MISC A B PARSEME:MWE\n",
            "{n}|{word}|{pos}|0|root|_|_|_|*",
        ),
    ],
    ids=["titled", "notes", "constant", "title line", "CoNLL-2009", "CoNLL-U Plus"],
)
def test_the_tag_column_need_not_be_the_last_or_the_fourth(data):
    assert read_tagged(data) == [(WORDS, POS)] * 3


@pytest.mark.parametrize(
    ("header", "columns"),
    [
        ("", [0, 1, 2, 2, 3, 4, 5, 5, 6, 6, 7, 7, 8, 9]),
        ("# global.columns = ID FORM DEPREL HEAD UPOS\n", [0, 1, 7, 6, 3]),
    ],
    ids=["CoNLL-2009", "CoNLL-U Plus"],
)
def test_a_public_treebank_has_the_same_trees_in_another_layout(header, columns):
    path = get_data_file("zh_gsdsimp-ud-dev.conllu")
    rows = [line.split("\t") for line in path.read_text("utf-8").split("\n") if not line.startswith("#")]
    converted = header + "\n".join(
        "\t".join(cells[index] for index in columns) if cells[0] else "" for cells in rows
    )
    actual, expected = (
        [(s.words, s.tags, s.heads, s.relations) for s in bertlab.read_treebank(file)]
        for file in (to_upload(converted), path)
    )
    assert actual == expected


def test_of_several_untitled_tag_columns_the_last_is_taken_with_a_warning():
    with pytest.warns(
        bertlab.InputWarning, match="Column 3 of data was taken as the tags. Other candidates: 2"
    ):
        assert read_tagged(format_columns("", "{word}|{pos}|{n}"))[0][1] == list("123456")


def test_token_offsets_are_not_mistaken_for_character_offsets():
    assert (
        get_error(read_tagged, to_json_lines([{"text": TEXT, "spans": [[0, 2, "PER"]]}] * 9)).key
        == "spans_split_words"
    )


def test_a_treebank_without_trees_or_without_tags_is_reported():
    with pytest.warns(bertlab.InputWarning, match="no dependency trees"):
        bertlab.read_corpus(to_upload(format_columns("", "{n}|{word}|_|{pos}|_|_|_|_|_|_")))
    untagged = bertlab.read_tagged(to_upload(format_columns("", "{n}|{word}|_|_|_|_|0|root|_|_")))
    assert get_error(datasets.build_tagging_examples, untagged).key == "no_tags"


def test_slash_tags_lose_the_line_ids_and_compound_brackets_of_peoples_daily():
    line = "19980101-01-001-002/m  [中央/n  电台/n]nt  1/2/m  [/w  ]/w"
    assert read_tagged(line) == [(["中央", "电台", "1/2", "[", "]"], ["n", "n", "m", "w", "w"])]
    assert get_error(read_tagged, "a/x b/y c/z\n" * 9 + "a/x b c/z").params["line"] == 10


def test_tags_that_differ_in_case_are_reported_and_can_be_kept():
    with pytest.warns(bertlab.InputWarning, match="“Ng” → “ng”"):
        assert read_tagged("a/ng b/ng c/Ng")[0][1] == ["ng"] * 3
    assert read_tagged("a/ng b/ng c/Ng", keep_labels=["Ng"])[0][1] == ["ng", "ng", "Ng"]


@pytest.mark.parametrize(
    ("bad_record", "key"),
    [
        ({"text": "北京很大", "label": {"address": {"北京": [[1, 2]]}}}, "span_mismatch"),
        ({"text": "北京很大", "label": {"address": {"北京": [[0, 2]]}}}, "span_mismatch"),
        ({"text": "北京很大", "label": "address"}, "bad_spans"),
    ],
)
def test_a_span_that_contradicts_its_text_is_reported_by_line(bad_record, key):
    records = [{"text": "去成都吧", "label": {"address": {"成都": [[1, 2]]}}}] * 2 + [bad_record]
    error = get_error(read_tagged, to_json_lines(records))
    assert (error.key, error.params["line"]) == (key, 3)


def test_token_and_tag_lists_of_unequal_length_are_reported_by_line():
    records = [{"tokens": WORDS, "tags": TAGS}] * 2 + [{"tokens": WORDS, "tags": TAGS[1:]}]
    assert get_error(read_tagged, to_json_lines(records)).params["line"] == 3


def test_of_overlapping_spans_the_outer_one_is_kept_with_a_warning():
    with pytest.warns(bertlab.InputWarning, match="overlap"):
        assert read_tagged(json.dumps({"text": TEXT, "label": [[0, 4, "NAME"], *SPANS]})) == [(WORDS, TAGS)]


@given(
    st.lists(
        st.tuples(st.text("abé", min_size=1, max_size=4) | st.sampled_from("好坏😀."), st.booleans()),
        min_size=1,
    ),
    st.sampled_from([0, 1]),
)
def test_spans_with_their_text_survive_either_convention(tokens, end_shift):
    tokens = [("first", True), *tokens]
    starts = accumulate((len(word) + 1 for word, _ in tokens), initial=0)
    spans = [
        {"start": start, "end": start + len(word) - end_shift, "label": "X", "text": word}
        for (word, is_entity), start in zip(tokens, starts, strict=False)
        if is_entity
    ]
    words = [word for word, _ in tokens]
    expected_tags = ["B-X" if is_entity else "O" for _, is_entity in tokens]
    assert read_tagged(json.dumps({"text": " ".join(words), "spans": spans})) == [(words, expected_tags)]

"""Tables in the layouts of well-known data sets, with synthetic rows."""

import io
import json
import warnings

import openpyxl
import pytest

import bertlab
from bertlab.readers.files import Upload
from tests.checkpoints import get_data_file

FIRST_TEXTS = [f"Train {n} left the station at noon." for n in range(12)]
SECOND_TEXTS = [f"Train {n} was painted a dark green." for n in range(12)]
LABELS = [str(n % 2) for n in range(12)]
ROWS = list(zip(FIRST_TEXTS, LABELS, strict=True))


def to_upload(data):
    return Upload("table", data.encode() if isinstance(data, str) else data)


def read_table(data, **options):
    return bertlab.read_table(to_upload(data), **options)


def format_rows(header, template):
    rows = [
        template.format(n=n, id=7001 + 13 * n, a=a, b=b, y=y, mark="" if y == "1" else "?*"[n % 4 // 2 :])
        for n, (a, b, y) in enumerate(zip(FIRST_TEXTS, SECOND_TEXTS, LABELS, strict=True))
    ]
    return "\n".join(filter(None, [header, *rows])).replace("|", "\t")


@pytest.mark.parametrize(
    ("header", "template"),
    [
        ("", "{a}|{b}|{y}"),
        ("", "{n}|{a}|{b}|{y}"),
        ("", "{y},{a},{b}"),
        ("\ufeffQuality|#1 ID|#2 ID|#1 String|#2 String", "{y}|{id}|{id}9|{a}|{b}"),
        ("index|question|sentence|label", "{n}|{a}|{b}|{y}"),
        ("sentence|question|label", "{b}|{a}|{y}"),
        ("id|qid1|qid2|question1|question2|is_duplicate", "{n}|{id}|{id}9|{a}|{b}|{y}"),
        ("hypothesis|premise|label", "{b}|{a}|{y}"),
        ("genre|sentence1_parse|sentence1|sentence2|label1|gold_label", "x|({a})|{a}|{b}|1|{y}"),
        ("label,title,content", "{y},{a},{b}"),
        ("q2,q1,same", "{b},{a},{y}"),
        ("left,right,same", "{a},{b},{y}"),
    ],
)
def test_both_texts_of_a_pair_are_read(header, template):
    with warnings.catch_warnings(action="error"):
        table = read_table(format_rows(header, template))
    assert (table.texts, table.seconds, table.labels) == (FIRST_TEXTS, SECOND_TEXTS, LABELS)


def test_short_chinese_questions_are_a_pair():
    rows = [
        (f"{x}多少钱", f"{x}贵吗" if n % 2 else f"{x}在哪", str(n % 2)) for n, x in enumerate("伞灯壶书笔碗")
    ]
    table = read_table("\n".join(map("\t".join, rows)))
    assert list(zip(table.texts, table.seconds, table.labels, strict=True)) == rows


@pytest.mark.parametrize(
    ("header", "template"),
    [
        ("", "gj0{y}|{y}|{mark}|{a}"),
        ("", "{y},{id},Mon Apr 06 22:19:{n} PDT 2009,NO_QUERY,user{n},{a}"),
        ("text,label,author", "{a},{y},Writer{id} Name"),
        ("split,tweet,airline_sentiment,batch", "train,{a},{y},b{mark}"),
        ("", "__label__{y} {a}"),
        ("", "__label__{y} , {a}"),
        ("", "{a}|__label__{y}"),
    ],
)
def test_marks_ids_dates_and_names_are_neither_labels_nor_texts(header, template):
    table = read_table(format_rows(header, template))
    assert (table.texts, table.seconds, table.labels, table.skipped) == (FIRST_TEXTS, None, LABELS, {})


def test_unused_text_columns_and_skipped_rows_are_reported():
    with pytest.warns(bertlab.InputWarning, match="not used, in the columns that start with “notes”"):
        assert read_table(format_rows("text,label,notes", "{a},{y},{b}")).seconds is None
    with pytest.warns(bertlab.InputWarning, match="6 of the 12 rows"):
        read_table(format_rows("text,label", "{a},{mark}"))


def test_in_fasttext_commas_are_text_and_several_labels_are_rejected():
    table = read_table('__label__boil eggs, "soft", or not\n__label__bake bread, now')
    assert (table.texts, table.labels) == (['eggs, "soft", or not', "bread, now"], ["boil", "bake"])
    with pytest.raises(bertlab.InputError, match="Line 2 of table has 2 labels"):
        read_table("__label__a one\n__label__a __label__b two")


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ("yes no - #N/A NaN #VALUE! None", "yes no None"),
        ("1 0 NA n/a", "1 0"),
        ("EU NA", "EU NA"),
        ("+ - 0", "+ - 0"),
        ("spam -", "spam -"),
        ("1 1.0 1 -1 1.1 1.10", "1 1 1 -1 1.1 1.10"),
    ],
)
def test_a_missing_value_marker_is_not_a_class(labels, expected):
    table = read_table("text,label\n" + "\n".join(f"some text,{label}" for label in labels.split()))
    assert table.labels == expected.split()
    assert list(table.skipped.values()) == ["no_label"] * (len(labels.split()) - len(expected.split()))


@pytest.mark.parametrize(
    ("serialize", "lines"),
    [
        (lambda records: "\n".join(map(json.dumps, records)), [3, 4]),
        (json.dumps, [3, 4]),
        (lambda records: json.dumps(records, indent=2), [10, 14]),
    ],
)
def test_json_is_read_by_lines_or_as_an_array(serialize, lines):
    rows = [("a", 1), ("b\ud83d", 1.0), ("c", float("nan")), (float("nan"), 0), ("d", 0.5)]
    table = read_table(serialize([{"text": text, "label": label} for text, label in rows]))
    assert (table.texts, table.labels) == (["a", "b\ufffd", "d"], ["1", "1", "0.5"])
    assert table.skipped == dict(zip(lines, ["no_label", "no_text"], strict=True))


@pytest.mark.parametrize(
    ("text", "message"),
    [('{"text": {"0": "a"}, "label": {"0": 1}}', "orient"), ('[["a", 1], ["b", 0]]', "not one JSON object")],
)
def test_json_of_another_shape_reports_the_expected_shape(text, message):
    with pytest.raises(bertlab.InputError, match=message):
        read_table(text)


def test_an_overlong_cell_skips_only_its_row():
    table = read_table(f'text,label\n"{"word, " * 50_000}",1\nfine,0')
    assert (table.texts, table.skipped) == (["fine"], {2: "too_long"})


def test_a_quoted_tab_on_the_first_line_stays_in_its_text():
    assert read_table('"one\ttwo"\t1\nthree\t0\nfour\t1').texts == ["one\ttwo", "three", "four"]


def to_xlsx(**sheets):
    workbook, file = openpyxl.Workbook(), io.BytesIO()
    workbook.remove(workbook.active)
    for title, rows in sheets.items():
        sheet = workbook.create_sheet(title)
        sheet.sheet_state = "hidden" if title == "old" else "visible"
        for row in rows:
            sheet.append(row)
    workbook.active = len(sheets) - 1
    workbook.save(file)
    return file.getvalue()


def test_the_visible_sheet_with_a_table_is_read_and_the_others_are_offered():
    notes, key = [["Read this first"], ["Labels are 0 and 1"]], [[f"term {n}", f"use {n}"] for n in range(20)]
    data = to_xlsx(old=[(text, 9) for text in SECOND_TEXTS] + ROWS, notes=notes, key=key, data=ROWS)
    with pytest.warns(bertlab.InputWarning, match="“data” of table was read. Its other sheets are: key, old"):
        table = read_table(data)
    assert (table.sheet, table.texts) == ("data", FIRST_TEXTS)
    assert read_table(data, sheet="old").texts == SECOND_TEXTS + FIRST_TEXTS
    with pytest.raises(bertlab.InputError, match="not one of: data, key"):
        read_table(data, sheet="Data")


def test_a_workbooks_escapes_and_errors_are_not_text():
    table = read_table(
        to_xlsx(data=[("text", "label"), ("one_x000D_\ntwo", 1), ("x", "#N/A"), ("#REF!", 0), ("y", 0.0)])
    )
    assert (table.texts, table.labels) == (["one\ntwo", "y"], ["1", "0"])


@pytest.mark.parametrize("first", range(0, 1000, 200))
def test_english_reviews_in_windows_1252_keep_their_apostrophes(first):
    lines = get_data_file("amazon_cells_labelled.txt").read_text("utf-8").splitlines()[first : first + 200]
    text = "\n".join(lines).replace("'", "’")
    with pytest.warns(bertlab.InputWarning, match="read as Windows-1252.*’"):
        assert read_table(text.encode("cp1252")).texts == read_table(text).texts


@pytest.mark.parametrize(
    ("text", "encoding"), [("这个手机很好用，推荐", "gbk"), ("這個手機很好用，推薦", "big5")]
)
def test_chinese_is_read_in_gbk_and_big5(text, encoding):
    assert read_table(f"text,label\n{text},好\n很慢,差".encode(encoding)).texts[0] == text


def test_a_detected_encoding_is_reported_with_a_sample_line_and_can_be_overridden():
    data = "\n".join(f"{text},{'差好'[int(label)]}" for text, label in ROWS).encode("gbk")
    with pytest.warns(bertlab.InputWarning, match="not Unicode.*line 1 should not read “Train 0"):
        read_table(data)
    with warnings.catch_warnings(action="error"):
        assert read_table(data, encoding="gbk").labels[:2] == ["差", "好"]
    with pytest.raises(bertlab.InputError, match="Line 1 of table cannot be read as UTF-8"):
        read_table(data, encoding="utf-8")


@pytest.mark.parametrize(
    "header",
    ["bad_sentence, good_sentence", "Ungrammatical Sentence,Grammatical Sentence", "错误的句子,正确的句子"],
)
def test_minimal_pair_order_follows_the_header(header):
    (pair,) = bertlab.read_pairs(to_upload(f"{header}\nDogs is here.,Dogs are here."))
    assert (pair.good, pair.bad) == ("Dogs are here.", "Dogs is here.")


@pytest.mark.parametrize("header", ["Sentence 1,Sentence 2", "original,changed", "句子1,句子2"])
def test_an_ambiguous_minimal_pair_header_is_rejected(header):
    with pytest.raises(bertlab.InputError, match="does not say which sentence is the good one"):
        bertlab.read_pairs(to_upload(f"{header}\nDogs are here.,Dogs is here."))


def test_sentences_about_good_and_bad_are_not_a_header():
    assert len(bertlab.read_pairs(to_upload("It is bad,It is good\nDogs are,Dogs is"))) == 2

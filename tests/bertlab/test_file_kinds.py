"""All readers agree on a file's kind, and name the real cause when they reject it."""

import gzip
import io
import json
import random
import tracemalloc
import warnings
import zipfile
from collections import Counter

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest

import bertlab
from benchmarks.harness import ROOT
from bertlab.readers.files import Upload
from bertlab.training import datasets
from tests.bertlab.test_files import to_xlsx
from tests.checkpoints import get_data_file, read_articles

SAMPLES = ROOT / "components" / "samples"
TEXTS = [f"The parcel number {n} arrived on a {day}." for n in range(10) for day in ("Monday", "Friday")]
LABELS = ["pos", "neg"] * 10
ROWS = list(zip(TEXTS, LABELS, strict=True))


def to_upload(data, name="data"):
    return Upload(name, data.encode() if isinstance(data, str) else data)


def read_table(data, **options):
    return bertlab.read_table(to_upload(data), **options)


def format_rows(header, template, rows=ROWS):
    lines = [template.format(n=n, text=text, label=label, bit=n % 2) for n, (text, label) in enumerate(rows)]
    return "\n".join(filter(None, [header, *lines]))


def to_json_lines(records):
    return "\n".join(json.dumps(record, ensure_ascii=False) for record in records)


def to_parquet(columns, features=None):
    metadata = {"huggingface": json.dumps({"info": {"features": features}})} if features else None
    file = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.table(columns, metadata=metadata), file)
    return file.getvalue()


def to_zip(entry_name):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(entry_name, "x")
    return file.getvalue()


def get_error(function, *args, **kwargs):
    with pytest.raises(bertlab.InputError) as raised:
        function(*args, **kwargs)
    return raised.value


FILES_BY_KIND = {
    "table": [
        format_rows("text,label", "{text},{label}"),
        format_rows("", "{label}, {text}"),
        format_rows("", '"{text} Yes, really.";{bit}'),
        format_rows("", "{n},{text}"),
        format_rows("", "{bit} {text} Yes , really ."),
        format_rows("", "很好，第{n}个包裹到了。,{bit}"),
        to_parquet({"text": TEXTS, "label": LABELS}),
        to_xlsx(ROWS),
    ],
    "tagged": [
        (SAMPLES / "tagged.en.tsv").read_bytes(),
        (SAMPLES / "tagged.zh.tsv").read_bytes(),
        "我/r 去/v 北京/ns\n他/r 在/p 上海/ns",
        to_json_lines([{"tokens": ["Oslo", "."], "ner_tags": ["B-LOC", "O"]}] * 2),
    ],
    "treebank": [(SAMPLES / "treebank.en.conllu").read_bytes()],
    "plain": [
        (SAMPLES / "paragraphs.en.txt").read_bytes(),
        (SAMPLES / "paragraphs.zh.txt").read_bytes(),
        "The tide came in at night,\nThe gulls were out of sight,\nThe boats lay still,\nBelow the hill.",
        "\n".join(
            f"{word} is the parcel number {n}{' ok' * n} ?" for n in range(9) for word in ("What", "Where")
        ),
    ],
}


@pytest.mark.parametrize(
    ("kind", "data"),
    [pytest.param(kind, data, id=kind) for kind, files in FILES_BY_KIND.items() for data in files],
)
def test_a_reader_of_another_kind_names_the_files_kind(kind, data):
    readers = {
        "table": bertlab.read_table,
        "tagged": bertlab.read_tagged,
        "treebank": bertlab.read_treebank,
        "plain": bertlab.read_text,
    }
    for expected_kind, reader in readers.items():
        if expected_kind != kind and (kind, expected_kind) != ("treebank", "tagged"):
            assert get_error(reader, to_upload(data)).key == f"{kind}_not_{expected_kind}"


@pytest.mark.parametrize("language", ["en", "zh"])
@pytest.mark.parametrize("separator", ["\n", "\n\n"])
def test_every_public_article_is_plain_text(language, separator):
    for article in read_articles(language):
        file = to_upload(separator.join(" ".join(paragraph.split()) for paragraph in article))
        assert len(bertlab.read_text(file)) == len(article)
        assert get_error(bertlab.read_tagged, file).key == "plain_not_tagged"


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(600), ".xls"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + "EncryptedPackage".encode("utf-16-le"), "password"),
        (to_zip("content.xml"), "OpenDocument"),
        (to_zip("train.csv"), "ZIP"),
        (gzip.compress(b"text,label"), "gzip"),
        (to_parquet({"text": TEXTS})[:-9], "cannot be read as Parquet"),
        (json.dumps([{"id": 1, "data": {"text": "a"}, "annotations": [{"result": []}]}]), "Label Studio"),
        ('<?xml version="1.0"?>\n<sentences>', "XML"),
        ("T1\tPER 0 4\tMira\nT2\tLOC 9 13\tOslo", "brat"),
        ("(3 (2 It) (4 (2 works) (2 .)))", "Penn Treebank"),
        (format_rows("", "{n}_!_{label}_!_{text}_!_one,two"), "“_!_” as its column separator"),
        (format_rows("text|label", "{text}|{label}"), "“|” as its column separator"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 35 else "",
)
def test_an_unsupported_format_is_rejected_by_name(data, expected):
    for reader in (bertlab.read_table, bertlab.read_tagged, bertlab.read_text):
        assert expected in str(get_error(reader, to_upload(data)))


@pytest.mark.parametrize(
    "data",
    [
        format_rows("评论内容,评价", "{text},{label}"),
        format_rows("Tweet,Review", "{text},{label}"),
        format_rows("label,text", "{text},{label}"),
        format_rows('Comment,"Overall, were you satisfied?"', "{text},{label}"),
        format_rows(
            'What happened to your parcel last week?,"Overall, were you satisfied?"', "{text},{label}"
        ),
        format_rows('"Overall, were you satisfied?",Answer', "{text},{label}"),
        format_rows("Overall, were you satisfied?\nreply,verdict", "{text},{label}"),
        format_rows("Overall, were you satisfied?\nid,text,label", "{n},{text},{label}"),
        format_rows("message,label_id,label_name", "{text},{bit},{label}"),
        format_rows("link,headline,verdict", "https://a.example/{label},{text},{label}"),
        format_rows(
            "full_name,created_at,text,label", "Ann Mary Lee {n},Monday the {n}th of May,{text},{label}"
        ),
        format_rows("query,text,label", "NO_QUERY,{text},{label}"),
        format_rows("Q1,Q2,Sentiment", "{text},{bit},{label}"),
        to_json_lines({"text": text, "label": label, "entities": [[4, 10, "X"]]} for text, label in ROWS),
        format_rows("reply,verdict,checked", "{text},{label},1"),
        to_parquet({"text": TEXTS, "label": LABELS}),
        to_parquet(
            {"text": TEXTS, "label": [1, 0] * 10}, {"label": {"_type": "ClassLabel", "names": ["neg", "pos"]}}
        ),
        to_json_lines({"text": text, "label": [label], "meta": {"a": 1}} for text, label in ROWS),
        "\n".join(json.dumps({"text": text, "label": label}, indent=2) for text, label in ROWS),
    ],
    ids=lambda data: data[:30] if isinstance(data, str) else "parquet",
)
def test_values_decide_the_columns_and_the_header(data):
    with warnings.catch_warnings(action="error"):
        table = read_table(data)
    assert (table.texts, table.seconds, table.labels, table.skipped) == (TEXTS, None, LABELS, {})


def test_a_first_row_that_could_be_data_is_not_dropped_silently():
    with pytest.warns(bertlab.InputWarning, match="Line 1 of data was taken as the column titles"):
        read_table(format_rows("The first parcel never arrived at all.,maybe", "{text},{bit}"))


@pytest.mark.parametrize("labels", [("Poor", "Average"), ("1,000", "5,000")])
def test_a_class_that_looks_like_a_summary_or_a_list_is_kept(labels):
    rows = [(text, labels[n // 10]) for n, text in enumerate(TEXTS)]
    assert read_table(format_rows("label\ttext", "{label}\t{text}", rows)).labels == [
        label for _, label in rows
    ]


def test_a_tab_separated_export_may_have_mostly_multi_line_cells():
    assert read_table(format_rows("Genre\tLyrics", '{label}\t"{text}\na\nb\nc"')).labels == LABELS


def test_a_title_such_as_category_does_not_hide_another_label_column():
    rows = [(f"{text},{'abc'[n % 3]}", label) for n, (text, label) in enumerate(ROWS)]
    assert (
        get_error(read_table, format_rows("review,category,sentiment", "{text},{label}", rows)).key
        == "ambiguous_label_column"
    )
    with pytest.warns(bertlab.InputWarning, match="Other candidates: 3 .“Stance”."):
        read_table(format_rows("Tweet,Target,Stance", "{text},{label}", rows))


def test_a_labelled_table_is_not_minimal_pairs():
    assert (
        get_error(bertlab.read_pairs, to_upload(format_rows("", "{text}\t{bit}"))).key == "not_minimal_pairs"
    )


@pytest.mark.parametrize("summary", ["Total,10", "合计,", "TOTAL:,1"])
def test_a_total_row_is_skipped_and_reported(summary):
    table = read_table(format_rows("reply,liked", "{text},{bit}") + f"\n{summary}")
    assert (table.texts, table.skipped) == (TEXTS, {22: "summary"})


@pytest.mark.parametrize("labels", [("DESC:manner", "NUM:date"), ("0", "4"), ("POS", "NEG")])
def test_a_label_may_precede_its_text_in_a_sorted_file(labels):
    rows = [(f"Well , how did it , {n} , go ?", label) for label in labels for n in range(400)]
    table = read_table(format_rows("", "{label} {text}", rows))
    assert list(zip(table.texts, table.labels, strict=True)) == rows


def test_a_lower_case_first_word_is_a_label_only_with_a_warning():
    with pytest.warns(bertlab.InputWarning, match="first word of each line"):
        assert read_table(format_rows("", "{label} {text}")).labels == LABELS


@pytest.mark.parametrize(
    ("data", "key", "expected_text"),
    [
        (format_rows("id,label", "r{n},{label}"), "no_text_column", "id"),
        (format_rows("id,label", "{n},{label}"), "no_text_column", "id"),
        (format_rows("id,text", "{n},{text}"), "no_label_column", "text"),
        (
            "text,topic,stance\n"
            + "\n".join(f"{text},{'abc'[n % 3]},{label}" for n, (text, label) in enumerate(ROWS)),
            "ambiguous_label_column",
            "2 (“topic”), 3 (“stance”)",
        ),
        (
            format_rows("text,food,service,price", "{text},{bit},{bit},0"),
            "multi_label_columns",
            "2 (“food”), 3 (“service”), 4 (“price”)",
        ),
        (format_rows("", "{text}\t{bit}") + "\nOne more.\t0,1", "multi_label_rows", "“0,1” on line 21"),
        (format_rows("text,label", "{text},{label}") + "\nOne more.,pos|neg", "multi_label_rows", "line 22"),
        (format_rows("text,labels", "{text},\"['{label}', 'x']\""), "multi_label_rows", "20 in all"),
        (
            to_json_lines({"text": text, "genres": [label, "x"]} for text, label in ROWS),
            "multi_label_rows",
            "line 1",
        ),
        (to_parquet({"text": TEXTS, "labels": [[0], [0, 1]] * 10}), "multi_label_rows", "line 2"),
        (
            to_json_lines({"text": text, "label": {"name": label}} for text, label in ROWS),
            "nested_value",
            "Line 1",
        ),
        (
            to_json_lines({"text": text.split(), "label": label} for text, label in ROWS),
            "nested_value",
            "Line 1",
        ),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "parquet",
)
def test_an_unusable_table_raises_a_specific_error(data, key, expected_text):
    error = get_error(read_table, data)
    assert error.key == key and expected_text in str(error)


def test_a_measurement_is_not_a_label_column():
    texts = bertlab.read_table(get_data_file("amazon_cells_labelled.txt")).texts
    assert get_error(read_table, "\n".join(f"{text}\t{len(text)}" for text in texts)).key == "no_label_column"


def test_one_of_several_label_columns_can_be_chosen_but_joined_labels_cannot():
    data = format_rows("text,food,service", "{text},{bit},0")
    assert read_table(data, columns=bertlab.Columns(0, 1, header=True)).labels == ["0", "1"] * 10
    assert get_error(read_table, "a\t0\nb\t0,1", columns=bertlab.Columns(0, 1)).key == "multi_label_rows"
    assert read_table('text,label\na,"Arts, Culture"\nb,Sport').labels == ["Arts, Culture", "Sport"]


@pytest.mark.parametrize(("separator", "decimal_mark"), [("\t", "."), (";", ",")])
def test_similarity_scores_are_read_but_are_not_classes(separator, decimal_mark):
    scores = [f"{n % 5}{decimal_mark}{n % 4 * 2}" for n in range(20)]
    rows = [
        ("genre", "sentence1", "sentence2", "score"),
        *zip(LABELS, TEXTS, TEXTS[::-1], scores, strict=True),
    ]
    table = read_table("\n".join(map(separator.join, rows)))
    assert table.labels == scores
    assert get_error(datasets.build_classification_examples, table).key == "scores_not_classes"


def test_a_list_is_no_label_in_a_table_built_in_memory():
    assert "one label for each text" in str(
        get_error(datasets.build_classification_examples, bertlab.Table(TEXTS, [[0, 1]] * 20))
    )


@pytest.mark.parametrize("line", [1, 8])
def test_a_misspelt_label_is_reported_with_its_line(line):
    rows = [
        (f"phone {n}", "postive" if n + 1 == line else ("positive", "negative")[n % 2]) for n in range(20)
    ]
    error = get_error(
        datasets.build_classification_examples, read_table(format_rows("", "{text},{label}", rows))
    )
    assert (error.params["label"], error.params["line"]) == ("postive", line)


def test_dropped_and_merged_labels_are_reported_and_can_be_kept():
    labels = ["Mb", "Mb", "MB", "-", "kB", "#SPILL!", "#CALC!"] * 10
    data = format_rows("text,label", "unit {n},{label}", [("", label) for label in labels])
    with pytest.warns(bertlab.InputWarning) as caught:
        assert Counter(read_table(data).labels) == {"Mb": 30, "kB": 10}
    messages = " ".join(str(warning.message) for warning in caught)
    assert "“#CALC!” × 10, “#SPILL!” × 10, “-” × 10" in messages and "“MB” → “Mb”" in messages
    assert Counter(read_table(data, keep_labels=["-", "MB"]).labels) == {
        "Mb": 20,
        "MB": 10,
        "-": 10,
        "kB": 10,
    }


def test_empty_styled_cells_in_the_last_column_take_no_memory():
    styled_workbook, file = openpyxl.Workbook(), io.BytesIO()
    for number in range(1, 301):
        styled_workbook.active.append([f"text number {number}", number % 2])
        styled_workbook.active.cell(number, 16_384).number_format = "0.00"
    styled_workbook.save(file)
    tracemalloc.start()
    table = read_table(file.getvalue())
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert len(table.texts) == 300 and peak_bytes < 5e6  # padded rows would take 40 MB


def test_parquet_is_limited_by_its_decoded_size_and_its_rows():
    text = "".join(random.Random(0).choices("abc ", k=50_000))
    repeated = pyarrow.DictionaryArray.from_arrays([0] * 3000, [text]).cast(pyarrow.string())
    assert get_error(read_table, to_parquet({"text": repeated})).key == "decompressed_too_large"
    assert get_error(read_table, to_parquet({"text": ["a"] * 100_001})).key == "too_many_rows"

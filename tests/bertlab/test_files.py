import contextlib
import csv
import io
import json
import zipfile

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bertlab
from bertlab.readers.files import Upload
from bertlab.readers.plain_text import read_corpus, split_sentences
from components.views.spreadsheet import to_csv
from tests.checkpoints import get_data_file

ROWS = [
    ("很好用，推荐", "好"),
    ('He said "no", twice', "差"),
    ("null", "好"),
    ("N/A; sorry", "差"),
    ("又便宜又结实", "好"),
    ("太慢了", "差"),
]


def to_delimited(rows, separator=",", line_ending="\n", **options):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, lineterminator=line_ending, **options).writerows(rows)
    return text.getvalue()


def to_xlsx(rows):
    workbook, file = openpyxl.Workbook(), io.BytesIO()
    for row in rows:
        workbook.active.append(row)
    workbook.save(file)
    return file.getvalue()


def read_table(data, **options):
    return bertlab.read_table(Upload("table", data.encode() if isinstance(data, str) else data), **options)


def read_rows(data):
    table = read_table(data)
    return list(zip(table.texts, table.labels, strict=True))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "gbk", "utf-16"])
@pytest.mark.parametrize("separator", ",;\t")
@pytest.mark.parametrize("line_ending", ["\n", "\r\n"])
def test_encodings_separators_and_line_ends_give_the_same_rows(encoding, separator, line_ending):
    assert (
        read_rows(to_delimited([("text", "label"), *ROWS], separator, line_ending).encode(encoding)) == ROWS
    )


@pytest.mark.parametrize(
    "serialize", [to_delimited, to_xlsx, lambda rows: to_delimited(rows, "\t", quoting=csv.QUOTE_ALL)]
)
@pytest.mark.parametrize(
    "rows",
    [
        ROWS,
        [("文本", "标签"), *ROWS],
        [("what they wrote", "verdict"), *ROWS],
        [row[::-1] for row in ROWS],
        [("Reviews of March",), (), ("text", "label"), *ROWS[:2], (), ("", ""), *ROWS[2:]],
        [("", "text", "label"), *((index, *row) for index, row in enumerate(ROWS))],
        [(index, *row) for index, row in enumerate(ROWS)],
    ],
    ids=[
        "no header",
        "chinese header",
        "unknown header",
        "label first",
        "title",
        "pandas index",
        "bare index",
    ],
)
def test_layouts_give_the_same_rows(rows, serialize):
    assert read_rows(serialize(rows)) == ROWS


def test_json_lines_and_pairs():
    table = read_table(
        "\n".join(
            json.dumps({"id": 7, "premise": a, "hypothesis": "b", "label": 1.0 if x == "好" else 0})
            for a, x in ROWS
        )
    )
    assert (table.texts, table.seconds, table.labels[:2]) == ([a for a, _ in ROWS], ["b"] * 6, ["1", "0"])


def test_the_columns_can_be_chosen():
    assert read_table("a,b,c\nd,e,f", columns=bertlab.Columns(text=2, label=0)).texts == ["c", "f"]


@pytest.mark.parametrize(
    "texts", [['"It broke', "fine", 'ten inches"', "ok"], ["a\x85b", "c\u2028d", '"quoted" start', "e, f; g"]]
)
def test_in_a_tab_separated_file_every_line_is_one_row(texts):
    assert read_table("".join(f"{text}\t{index % 2}\n" for index, text in enumerate(texts))).texts == texts


@pytest.mark.parametrize("separator", ",\t")
def test_a_quoted_text_may_span_lines(separator):
    table = read_table(to_delimited([("text", "label"), ("one\ntwo", "a"), ("three", "b")], separator))
    assert (table.texts, table.lines) == (["one\ntwo", "three"], [2, 4])


def test_labels_stay_strings_and_ignore_case_and_whitespace():
    labels = ["01", "1", "None", "Positive", "positive ", "Positive"]
    assert read_table(to_delimited([("text", "label"), *(("some text", x) for x in labels)])).labels == [
        "01",
        "1",
        "None",
        *["Positive"] * 3,
    ]


def test_empty_texts_and_labels_are_reported_by_line():
    table = read_table("text,label\ngood,1\n,0\nno label,\n\nbad,0\n")
    assert (table.texts, table.skipped) == (["good", "bad"], {3: "no_text", 4: "no_label"})


def build_zip(byte_count):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("xl/sharedStrings.xml", bytes(byte_count))
    return file.getvalue()


@pytest.mark.parametrize(
    ("make_data", "message"),
    [
        (lambda: "", "holds no data"),
        (lambda: "just\nsome\nlines", "only one column"),
        (lambda: "text,label\nfine,1\nslow, and loud,0", "Line 3 of table has 3 cells"),
        (lambda: 'text,label\n"open,1\nfine,0', "Line 2 of table has a quotation mark"),
        (lambda: '{"text": "a", "label": 1}\n{"text": ', "Line 2 of table is not one JSON object"),
        (lambda: bytes(range(256)) * 9 + bytes(99), "not a text file"),
        (lambda: to_xlsx(ROWS)[:900], "cannot be read as an Excel workbook"),
        (lambda: build_zip(101_000_000), "unpacks to more than 100 MB"),
        (lambda: b"a" * 25_000_001, "larger than 25 MB"),
        (lambda: "text,1\n" * 100_002, "more than 100,000 rows"),
    ],
)
def test_an_unreadable_file_raises_a_specific_error(make_data, message):
    with pytest.raises(bertlab.InputError, match=message):
        read_table(make_data())


def test_the_review_file_is_read_completely():
    table = bertlab.read_table(get_data_file("amazon_cells_labelled.txt"))
    assert (len(table.texts), table.labels.count("1"), table.skipped) == (1000, 500, {})


def test_conllu_skips_ranges_and_empty_nodes_and_keeps_the_last_sentence():
    rows = [
        "# text = x",
        "1-2 Don't _ _ _ _ _ _",
        "1 Do _ AUX _ _ 0 root",
        "2 n't _ _ _ _ 1 advmod",
        "2.1 go _ VERB _ _ _ _",
        "",
        "1 # _ SYM _ _ 0 root",
    ]
    first, last = bertlab.read_tagged(
        Upload("a.txt", "\n".join(row.replace(" ", "\t") + "\t_\t_" * bool(row) for row in rows).encode())
    )
    assert (first.words, first.tags, first.heads, last.words) == (
        ["Do", "n't"],
        ["AUX", None],
        [None, 0],
        ["#"],
    )


@pytest.mark.parametrize("separator", ["\t", " "])
def test_two_columns_of_words_and_tags(separator):
    text = "word tag\r\n-DOCSTART- O\r\n\r\nNew B-LOC\r\n# O\r\n\r\n\r\n北京 B-LOC".replace(" ", separator)
    sentences = bertlab.read_tagged(Upload("a.txt", text.encode("gbk")))
    assert [(s.words, s.tags) for s in sentences] == [(["New", "#"], ["B-LOC", "O"]), (["北京"], ["B-LOC"])]


def test_tags_may_come_first_be_quoted_and_vary_in_case():
    text = "".join(
        f'"{tag}"\t"{word}"\n' for word, tag in zip("abcde", ["N", "V", "N", "n", "V"], strict=True)
    )
    (sentence,) = bertlab.read_tagged(Upload("a.tsv", text.encode()))
    assert (sentence.words, sentence.tags) == (list("abcde"), list("NVNNV"))


def test_plain_text_splits_into_paragraphs_and_sentences():
    assert split_sentences('Dr. Li paid 3.5 dollars. "Why?" He left. 他说：“好。”然后走了！') == [
        "Dr. Li paid 3.5 dollars.",
        '"Why?"',
        "He left.",
        "他说：“好。”",
        "然后走了！",
    ]
    assert bertlab.read_text(Upload("a.txt", b"One is\nwrapped. Two.\n\nThree.")) == [
        ["One is wrapped.", "Two."],
        ["Three."],
    ]


@pytest.mark.parametrize("reader", [bertlab.read_table, bertlab.read_tagged, bertlab.read_pairs, read_corpus])
@given(st.binary(max_size=60) | st.text('a1²_#,;\t\n\r" {}:好', max_size=80).map(str.encode))
def test_any_bytes_are_read_or_rejected(reader, data):
    with contextlib.suppress(bertlab.InputError):
        assert reader(Upload("any", data)) is not None


@given(
    st.lists(
        st.text(st.characters(exclude_categories=["Cs", "Cc", "Cf", "Z"]), min_size=1, max_size=12),
        min_size=1,
        max_size=6,
    )
)
def test_any_utf8_text_survives_a_csv(texts):
    assert read_table(to_delimited([("text", "label"), *((text, "0") for text in texts)])).texts == texts


@pytest.mark.parametrize("text", ["£5 ½ ©", "(╯°□°)╯"])
def test_utf8_full_of_symbols_is_not_mistaken_for_another_encoding(text):
    assert read_table(f"text,label\n{text},1").texts == [text]


def test_a_formula_stays_text_in_a_download():
    data = b"".join(to_csv([["=1+1", "+a", "-b", "@c", "plain", "", -0.5, "-1", "-1+2"]]))
    rows = list(csv.reader(io.StringIO(data.decode("utf-8-sig"))))
    assert rows == [["'=1+1", "'+a", "'-b", "'@c", "plain", "", "-0.5", "-1", "'-1+2"]]


@pytest.mark.parametrize("title", ["My reviews, 2024", "Reviews, spring, 2024\nexported by hand, twice"])
def test_a_title_with_commas_above_the_header_is_skipped(title):
    table = bertlab.read_table(Upload("t.csv", f"{title}\ntext,label\nfine,good\npoor,bad".encode()))
    assert (table.texts, table.labels) == (["fine", "poor"], ["good", "bad"])


def test_a_data_row_that_resembles_a_header_drops_nothing():
    rows = b"a first one,other\nreview,target\na third one,target\na fourth one,other"
    assert len(bertlab.read_table(Upload("t.csv", rows)).texts) == 4

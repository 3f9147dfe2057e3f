"""Round trips: data written in a supported format is read back unchanged."""

import json
import textwrap

from hypothesis import given
from hypothesis import strategies as st

import bertlab
from bertlab.readers.files import Upload
from tests.bertlab.test_files import read_rows, to_xlsx

WORDS = st.text("abcxyzé好坏词'", min_size=1, max_size=6)
PARTS = st.text("abé好坏,;\"'<\\😀", min_size=1, max_size=5)
SENTENCES = st.builds(lambda first, rest: " ".join([first, *rest]), WORDS, st.lists(PARTS, max_size=4))
ROWS = st.lists(st.tuples(SENTENCES, st.sampled_from(["pos", "neg", "中性"])), min_size=2, max_size=8)
TAGS = st.sampled_from(["O", "B-PER", "I-PER", "S-LOC"])


@given(ROWS, st.booleans(), st.sampled_from([None, 2, "lines"]))
def test_json(rows, ensure_ascii, layout):
    records = [{"id": number, "label": label, "text": text} for number, (text, label) in enumerate(rows)]
    if layout == "lines":
        data = "\n".join(json.dumps(record, ensure_ascii=ensure_ascii) for record in records)
    else:
        data = json.dumps(records, ensure_ascii=ensure_ascii, indent=layout)
    assert read_rows(data) == rows


@given(ROWS, st.sampled_from(["__label__{1} {0}", "{0}\t__label__{1}"]))
def test_fasttext(rows, line):
    assert read_rows("\n".join(line.format(*row) for row in rows)) == rows


@given(ROWS)
def test_a_workbook(rows):
    assert read_rows(to_xlsx([("text", "label"), *rows])) == rows


@given(st.lists(st.lists(st.tuples(WORDS, TAGS), min_size=1, max_size=6), min_size=1, max_size=4))
def test_conll_2003(sentences):
    blocks = ["\n".join(f"{word} NN B-NP {tag}" for word, tag in sentence) for sentence in sentences]
    actual = bertlab.read_tagged(Upload("train", "\n\n".join(["-DOCSTART- -X- -X- O", *blocks]).encode()))
    assert [list(zip(sentence.words, sentence.tags, strict=True)) for sentence in actual] == sentences


@given(
    st.lists(
        st.lists(st.lists(st.text("abc", min_size=2, max_size=6), min_size=6, max_size=14), min_size=1),
        min_size=2,
    ),
    st.integers(30, 80),
)
def test_hard_wrapped_text_loses_no_word_and_keeps_its_paragraphs(words, width):
    paragraphs = [
        " ".join(" ".join(sentence).capitalize() + "." for sentence in paragraph_words)
        for paragraph_words in words
    ]
    data = "\n\n".join(textwrap.fill(paragraph, width) for paragraph in paragraphs)
    assert list(map(" ".join, bertlab.read_text(Upload("text", data.encode())))) == paragraphs

"""Reading tagged and plain text, and training token classifiers."""

import textwrap
from itertools import pairwise, product

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from seqeval.metrics import f1_score
from torch.utils._python_dispatch import TorchDispatchMode

import bertlab
from bertlab.readers.conll import is_entity_scheme
from bertlab.readers.files import Upload
from bertlab.training import probe_optimizer
from bertlab.training.entities import compute_entity_f1
from tests.checkpoints import CHINESE, TINY, all_close, get_data_file, load, read_articles

CITIES = ["北京", "上海", "南京", "天津", "广州", "杭州", "武汉", "成都"]


def to_upload(text):
    return Upload("file.txt", text.encode())


def build_character_tags():
    return "\n".join(
        f"{subject} O\n{verb} O\n{a} B-LOC\n{b} M-LOC\n市 E-LOC\n"
        for subject, verb, (a, b) in product("我他", "去在", CITIES)
    )


@pytest.mark.parametrize(
    "line", ["{w} NNP {t}", "{w} NNP B-NP {t}", "{w}\t{w}\tNNP\tI-NC\t{t}", "{n}\t{w}\t{t}", "{w} _ {t} _"]
)
def test_the_word_is_first_and_its_tag_last(line):
    words, tags = ["Ships", "#", "Oslo"], ["O", "O", "B-LOC"]
    block = "\n".join(line.format(n=n, w=w, t=t) for n, (w, t) in enumerate(zip(words, tags, strict=True)))
    sentences = bertlab.read_tagged(
        to_upload(f"-DOCSTART- -X- -X- O\n\n{block}\n\n# id 7 domain=en\n{block}")
    )
    assert [(s.words, s.tags) for s in sentences] == [(words, tags)] * 2


def test_a_line_with_a_column_missing_is_reported():
    with pytest.raises(bertlab.InputError, match=r"Line 3 .* has 3 columns, where 4"):
        bertlab.read_tagged(to_upload("a N B-NP O\nb N B-NP O\nc N O"))


@pytest.mark.parametrize("scheme", ["BIIB", "BIES", "BMES", "BILU"])
@given(st.data())
def test_entity_f1_equals_seqeval(scheme, data):
    tags = st.sampled_from(["O", *(f"{prefix}-{kind}" for prefix in scheme for kind in ("LOC", "PER"))])
    rows = data.draw(
        st.lists(st.lists(st.tuples(tags, tags), min_size=1, max_size=8), min_size=1, max_size=4)
    )
    truth, predicted = ([[pair[side] for pair in row] for row in rows] for side in (0, 1))

    def to_bioes(sentences):  # seqeval's default scoring supports only these prefixes
        return [[dict(zip("MLU", "IES", strict=True)).get(t[0], t[0]) + t[1:] for t in s] for s in sentences]

    assert compute_entity_f1(truth, predicted) == pytest.approx(
        f1_score(to_bioes(truth), to_bioes(predicted), zero_division=0)
    )


def test_word_classes_and_sizes_mark_no_entities():
    assert not is_entity_scheme(["NOUN", "VERB"]) and not is_entity_scheme(["S", "M", "L"])


@pytest.mark.download
def test_a_tagger_of_characters_splits_new_text_into_characters_even_from_its_file(tmp_path):
    result = bertlab.train_tagger(
        load(CHINESE), bertlab.read_tagged(to_upload(build_character_tags())), penalty=1
    )
    result.save(tmp_path / "layer")
    (actual,) = bertlab.load_layer(load(CHINESE), tmp_path / "layer").predict("我去苏州市")
    assert actual == list(zip("我去苏州市", ["O", "O", "B-LOC", "M-LOC", "E-LOC"], strict=True))
    assert result.report.entity_f1 == 1


@pytest.mark.download
@pytest.mark.parametrize(
    ("training_words", "text", "words"),
    [
        ("did n't", "Anna's dog didn't", "Anna 's dog did n't"),
        ("didn't go", "Anna's dog didn't", "Anna's dog didn't"),
        ("北京 大学", "北京大学2008年", "北京大学 2008 年"),
        ("北 京", "北京2008年", "北 京 2008 年"),
    ],
)
def test_new_text_is_split_as_the_training_data_was(training_words, text, words):
    first, second = training_words.split()
    file = "\n".join(f"{first} A\n{second} B\nno{n} A\n" for n in range(6))
    (actual,) = bertlab.train_tagger(load(TINY), bertlab.read_tagged(to_upload(file))).predict(text)
    assert [word for word, _ in actual] == words.split()


@pytest.mark.download
def test_with_a_crf_the_probabilities_are_its_marginals():
    probe = bertlab.train_tagger(
        load(TINY), bertlab.read_tagged(to_upload(build_character_tags())), crf=True
    ).probe
    torch.manual_seed(0)
    values, crf = torch.randn(4, 128), probe.crf
    emissions = (values @ probe.weight.T + probe.bias)[:3]
    paths = list(product(range(4), repeat=3))
    scores = [
        crf.start[p[0]]
        + crf.end[p[-1]]
        + emissions[range(3), p].sum()
        + sum(crf.transitions[x] for x in pairwise(p))
        for p in paths
    ]
    expected = torch.einsum("p,pwt->wt", torch.stack(scores).softmax(0), torch.eye(4)[torch.tensor(paths)])
    actual = probe.classify_features(values, [3, 0, 1])[1][:3]
    assert all_close(actual, expected) and (actual - emissions.softmax(1)).abs().max() > 0.01


def test_crf_training_cost_is_linear_in_the_word_count(monkeypatch):
    class Counter(TorchDispatchMode):
        numbers = 0

        def __torch_dispatch__(self, operation, types, args, kwargs=None):
            result = operation(*args, **kwargs or {})
            self.numbers += result.numel() if torch.is_tensor(result) else 0
            return result

    def count_elements(sentences):
        with Counter() as counter:
            probe_optimizer.fit_probe(
                torch.randn(2 * sentences, 2), torch.arange(2 * sentences) % 3, 3, 1, print, [2] * sentences
            )
        return counter.numbers

    monkeypatch.setattr(
        probe_optimizer, "_minimise_loss", lambda _, losses, *rest: [sum(losses()).backward()]
    )
    assert count_elements(25_600) < 11 * count_elements(2560)


@pytest.mark.parametrize("language", ["zh", "en"])
@pytest.mark.parametrize(("separator", "indent"), [("\n\n", ""), ("\n", "\u3000\u3000")])
def test_hard_wrapped_text_gives_the_sentences_of_the_plain_text(language, separator, indent):
    paragraphs = [" ".join(p.split()) for article in read_articles(language)[:6] for p in article]
    if language == "zh":
        paragraphs = [paragraph.replace(" ", "") for paragraph in paragraphs]
    width = {"zh": 35, "en": 72}[language]
    wrapped = [textwrap.fill(p, width, initial_indent=indent, break_on_hyphens=False) for p in paragraphs]
    assert bertlab.read_text(to_upload(separator.join(wrapped))) == bertlab.read_text(
        to_upload("\n".join(paragraphs))
    )


@pytest.mark.parametrize(
    "text",
    [
        "今天天气很好\n我们去公园吧\n那里有很多花",
        "第一章\n今天天气很好，我们一起去公园散步，看见了很多花。\n第二章\n完。",
    ],
)
def test_unwrapped_lines_are_not_joined(text):
    assert bertlab.read_text(to_upload(text)) == [[line] for line in text.split("\n")]


def test_tagged_words_and_tables_are_not_read_as_plain_text():
    for file in (
        to_upload(build_character_tags()),
        get_data_file("zh_gsdsimp-ud-dev.conllu"),
        to_upload("a DT B-NP O\nb NN I-NP O"),
    ):
        with pytest.raises(bertlab.InputError, match="holds tagged words, not running text"):
            bertlab.read_text(file)
    assert bertlab.read_corpus(to_upload(build_character_tags()))[:2] == ["我去北京市", "我去上海市"]
    with pytest.raises(bertlab.InputError, match="is a table"):
        bertlab.read_corpus(get_data_file("amazon_cells_labelled.txt"))


def test_any_number_of_blank_lines_may_end_in_cr():
    (sentence,) = bertlab.read_tagged(to_upload("\r" * 900_000 + "dog\tN"))
    assert sentence.line == 900_001


@pytest.mark.download
def test_chinese_data_on_an_english_model_gets_a_warning():
    table = bertlab.Table(
        [f"这个质量{word}了{n}" for n in range(4) for word in ("棒极", "糟透")], list("ab") * 4
    )
    for call in (
        lambda: bertlab.train_classifier(load(TINY), table),
        lambda: bertlab.score_heads(load(TINY), table.texts),
    ):
        with pytest.warns(bertlab.InputWarning, match="of the text is not in this model's vocabulary"):
            call()
    assert load(CHINESE).tokenizer.get_vocabulary_warning(table.texts) is None

"""The script under "Show the code" gives the view's numbers, and uses only documented names."""

import ast
import re

import pytest
import torch
import transformers

import bertlab
from benchmarks.harness import ROOT
from components.export import code
from components.state.page_settings import TABS
from tests.checkpoints import PAIR, TINY, all_close, load, run_reference, save_random_model
from tests.components.view_harness import ViewHarness

MASKED = {"a": "The 'keys' \"\\\" [MASK] here.", "b": "", "target": "are", "versus": "is"}
API_NAMES = set(
    re.findall(r"\w+", " ".join(re.findall(r"`+([^`]+)`+", (ROOT / "docs/api.md").read_text("utf-8"))))
)


@pytest.mark.download
@pytest.mark.parametrize(
    ("page", "query", "extract", "expected"),
    [
        ("embeddings", {}, lambda r: r, lambda: run_reference(TINY, *PAIR)[1][0, 2]),
        (
            "inside",
            {"layer": 1},
            lambda r: r["feed_forward_normed"],
            lambda: run_reference(TINY, *PAIR)[1][2],
        ),
        (
            "inside",
            {"view": "arithmetic"},
            lambda r: r.weights,
            lambda: run_reference(TINY, *PAIR)[0][0, 0, 2],
        ),
        (
            "inside",
            {"view": "drift"},
            lambda r: r[1, 2, 3],
            lambda: torch.cosine_similarity(*run_reference(TINY, *PAIR)[1][1, 2:4], dim=0),
        ),
        (
            "predict",
            MASKED,
            lambda r: r[0].candidates[0].probability,
            lambda: load(TINY).fill_mask(MASKED["a"])[0][0].probability,
        ),
        ("predict", {"view": "next"}, lambda r: r[0], lambda: load(TINY).next_sentence(*PAIR)),
        (
            "heads",
            {"view": "off", "ablate": "1.0"},
            lambda r: r[1],
            lambda: bertlab.sweep_heads(load(TINY), *PAIR).change[1, 0].item(),
        ),
        ("heads", {"view": "corpus"}, lambda r: r.sentence_count, lambda: 30),
        ("parameters", {}, lambda r: r[0], lambda: 4_385_920),
        ("parameters", {"view": "compare"}, lambda r: sum(r[1].values()), lambda: 335_141_888),
        ("parameters", {"view": "calculator"}, lambda r: sum(r[0].values()), lambda: 109_482_240),
    ],
)
def test_the_code_gives_the_views_numbers(page, query, extract, expected):
    assert all_close(extract(ViewHarness(TINY, page, **query).run_tasks().run_code()), expected())


@pytest.fixture(scope="module")
def checkpoints(tmp_path_factory):
    classes = transformers.AutoModelForPreTraining, transformers.AutoModelForSequenceClassification
    return [
        save_random_model(tmp_path_factory.mktemp("model"), "bert", model_class) for model_class in classes
    ]


@pytest.mark.parametrize("page", [*TABS, "overview", "compare"])
def test_the_code_runs_and_uses_only_documented_names(checkpoints, page):
    query = {"a": "my dog is cute", "hidden": 2, "source": "my cat is cute", "ablate": "0.1"}
    variants = {"inside": [{"part": "embeddings"}, {"part": "pooler", "slip": "no_padding_mask"}]}
    names = set()
    for checkpoint in checkpoints:
        for tab in TABS.get(page, [""]):
            for variant in [{}, *variants.get(page, [])]:
                view = ViewHarness(checkpoint, page, view=tab, **query | variant)
                script = code.build_script(view.blocks) or ""
                if script and page != "train":  # training has its own tests
                    assert view.run_code() is not None
                nodes = list(ast.walk(ast.parse(script)))
                assert [ast.unparse(node) for node in nodes if isinstance(node, ast.ImportFrom)] == []
                names |= {node.attr for node in nodes if isinstance(node, ast.Attribute)}
                names |= {node.arg for node in nodes if isinstance(node, ast.keyword)}
    assert names and names - API_NAMES - {"mean", "softmax", "dim"} == set()

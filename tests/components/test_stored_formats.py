"""Links, the tour and a probe that released versions wrote, each with what its version showed for it."""

import json
import re
from urllib.parse import parse_qsl, urlsplit

import pytest
import safetensors
import torch

import bertlab
from benchmarks.harness import ROOT
from components import lessons
from components.pages import lesson
from components.state import query_params
from components.state.session_state import SessionState
from components.state.setting_spec import serialize_value
from components.state.settings import FIELDS_BY_KEY, SPECS, Settings
from components.views.blocks import CanvasFigure, Figure, _get_key, walk_blocks
from tests.checkpoints import TINY, load
from tests.components.view_harness import ViewHarness

pytestmark = pytest.mark.download
STORED_DIRECTORY = ROOT / "tests" / "stored"


def read_json(name):
    return json.loads((STORED_DIRECTORY / name).read_text("utf-8"))


def summarize_figures(page):
    """Return each figure's row count and the sum of its absolute values."""
    tables = [list(figure.rows()) for figure in page.find_blocks(Figure) if figure.rows]
    return [
        [len(rows), sum(abs(cell) for row in rows for cell in row if isinstance(cell, int | float))]
        for rows in tables
    ]


@pytest.mark.parametrize(
    "stored", read_json("links-2.json"), ids=lambda stored: urlsplit(stored["link"]).path
)
def test_a_link_of_every_tab_keeps_its_keys_and_its_numbers(stored):
    url = urlsplit(stored["link"])
    query, state = dict(parse_qsl(url.query, keep_blank_values=True)), SessionState(Settings(), url.path)
    state.open_link(query)
    assert (query_params.build_url_query(state.settings), state.ignored_params) == (query, {})
    page = ViewHarness.from_settings(state.settings)
    if url.path == "heads":
        page.run_tasks()
    # A tab may gain figures, but it must keep the released ones, in their order.
    summaries = summarize_figures(page)
    remaining = iter(summaries)
    for expected in stored["figures"]:
        assert pytest.approx(expected, rel=1e-3, abs=1e-3) in remaining, summaries


def collect_numbers(page):
    """Return every number that the page's figures export, and the norm of each vector that they draw."""
    cells = [
        cell for figure in page.find_blocks(Figure) if figure.rows for row in figure.rows() for cell in row
    ]
    cells += [
        row["norm"]
        for figure in page.find_blocks(CanvasFigure)
        if figure.widget == "vectors"
        for row in figure.data["rows"]
    ]
    numeric = [cell for cell in cells if re.fullmatch(r"-?\d+(\.\d+)?(e-?\d+)?", str(cell))]
    return torch.tensor(list(map(float, numeric)), dtype=torch.float64)


@pytest.mark.parametrize(
    "stored",
    [entry for entry in read_json("links-1.json") if not entry["link"].startswith("lesson")],
    ids=lambda stored: urlsplit(stored["link"]).path,
)
def test_a_version_1_link_keeps_its_settings_and_its_numbers(stored):
    url = urlsplit(stored["link"])
    query = dict(parse_qsl(url.query, keep_blank_values=True))
    state = SessionState(Settings(), url.path or query_params.get_root_page(query))
    state.open_link(query)
    specs = {spec.query_key: path for path, spec in SPECS.items() if state.page in spec.pages}
    assert {key: serialize_value(state.settings.get_value(specs[key])) for key in query} == query
    assert state.ignored_params == {}

    page = ViewHarness.from_settings(state.settings)
    numbers = collect_numbers(page if url.path == "train" else page.run_tasks())
    # The random controls are excluded: version 1 could draw the ablated heads among them.
    shown = stored["shown"].partition("Mean of 20 random")[0].replace("−", "-")
    shown = re.sub(r"\|0\|[\d.]+\|[\d.]+\|Highest", "", shown)  # a colour scale's ticks
    for text in re.findall(r"-?\d+\.\d{4}\b|\d+(?:,\d{3}){2,}", shown):
        # A fourth decimal may round the other way, since processors sum in different orders.
        assert (numbers - float(text.replace(",", ""))).abs().min() < 1.1e-4, text


def test_the_copied_tour_is_written_back_unchanged_and_each_step_shows_the_same_blocks():
    steps = lessons.read_lesson(STORED_DIRECTORY / "lesson-2.toml")
    assert lessons.to_toml(steps) == (STORED_DIRECTORY / "lesson-2.toml").read_text("utf-8")
    for step, expected_keys in zip(steps, read_json("lesson-2-blocks.json"), strict=True):
        opened = query_params.apply_step(Settings(model=TINY), step, step.view, [])
        page = ViewHarness.from_settings(opened.settings)
        narration = lesson.create_narration(page.context, page.settings, step)
        assert (opened.ignored, narration.unmet_reason) == ({}, "") and "{" not in narration.text
        assert list(filter(None, map(_get_key, walk_blocks(page.blocks)))) == expected_keys


def test_every_snapshot_key_still_names_a_setting():
    # "match" held a label mapping for an upload, and uploads do not outlast the restart for an upgrade.
    assert set(read_json("snapshot-keys-2.json")) - FIELDS_BY_KEY.keys() == {"match"}


def test_a_probe_keeps_its_options_and_its_predictions(tmp_path):
    probe = bertlab.load_layer(load(TINY), STORED_DIRECTORY / "tagger-2.safetensors")
    (tagged,) = probe.predict(["The old dog sleeps in the garden."])
    assert [tag for _, tag in tagged] == "DET ADJ NOUN VERB ADP DET NOUN PUNCT".split()
    probe.save(tmp_path / "copy")
    copy, original = (
        safetensors.safe_open(path, "pt")
        for path in (tmp_path / "copy", STORED_DIRECTORY / "tagger-2.safetensors")
    )
    assert (copy.metadata(), copy.keys()) == (original.metadata(), original.keys())

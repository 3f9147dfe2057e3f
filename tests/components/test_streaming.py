"""Partial views equal transformers' first layers, and a pass can be abandoned or yield between layers."""

import threading
from concurrent.futures import CancelledError
from contextlib import nullcontext
from dataclasses import replace

import pytest
import torch

from components import pages
from components.runtime import compute
from components.server import live_preview
from components.views.blocks import CanvasFigure, Headline
from tests.checkpoints import all_close, run_reference, save_random_model
from tests.components.view_harness import ViewHarness

LONG_TEXT = "my dog is cute " * 15 + "he likes"  # 64 tokens


@pytest.fixture
def model(tmp_path):
    return save_random_model(tmp_path, "bert")


def get_figure_data(blocks):
    return next(block.data for block in blocks if isinstance(block, CanvasFigure))


def test_the_selected_head_arrives_with_its_layer_and_equals_transformers(model):
    page = ViewHarness(model, "attention", layer=1, head=2)
    context = page.context.with_input("my cat is cute")
    first, second = (list(view.build_blocks()) for view in pages.iter_partial_views(context, page.settings))
    assert "detail" not in get_figure_data(first) and len(get_figure_data(first)["thumbnails"]) == 1
    expected = run_reference(model, "my cat is cute")[0][1, 2]
    assert all_close(get_figure_data(second)["detail"]["weights"][0].float() / 10_000, expected)
    blocks = list(pages.build_page_blocks(context, page.settings))
    assert [block for block in blocks if isinstance(block, Headline)] == second[:1]
    assert get_figure_data(second)["isPartial"] and not get_figure_data(blocks)["isPartial"]
    assert torch.equal(get_figure_data(blocks)["thumbnails"][:2], get_figure_data(second)["thumbnails"])


def test_the_overviews_partial_columns_are_those_of_the_whole_figure(checkpoint):
    page = ViewHarness(checkpoint, "overview", a="my [MASK] is cute", b="")
    views = pages.iter_partial_views(page.context, page.settings)
    partials = [get_figure_data(view.build_blocks()) for view in views]
    assert [len(data["contributions"]) for data in partials] == [1, 2]
    assert all_close(partials[1]["contributions"], page.get_figure("overview").data["contributions"][:2])
    assert partials[1]["output"]["headOutputs"] == []


def test_an_abandoned_pass_stops_at_the_next_layer_and_can_be_resumed(model):
    context, calls = ViewHarness(model, "embeddings", a=LONG_TEXT, b="").context, []

    def cancel_second_layer():
        calls.append(None)
        if len(calls) == 2:
            raise CancelledError

    with pytest.raises(CancelledError):
        replace(context, before_layer=cancel_second_layer).get_trace(3)
    assert context._get_forward_pass().completed_layer_count == 1
    assert all_close(context.trace.attention, run_reference(model, LONG_TEXT)[0])


@pytest.mark.parametrize(
    ("text", "expected"), [(LONG_TEXT, "layer other layer layer"), ("my dog", "layer layer layer other")]
)
def test_only_a_long_input_yields_to_other_requests_between_layers(model, text, expected):
    context, events, is_done = ViewHarness(model, "embeddings", a=text, b="").context, [], threading.Event()

    def record_layer():
        if not events:
            compute.submit(lambda: (events.append("other"), is_done.set()))
        events.append("layer")

    replace(context, before_layer=record_layer).get_trace(3)
    assert is_done.wait(10) and events == expected.split()


@pytest.mark.parametrize(
    ("is_keystroke", "has_sent_frame", "is_outdated"),
    [(True, False, False), (True, True, True), (False, False, True)],
)
def test_a_paste_cancels_a_text_at_once_and_a_keystroke_once_it_has_been_shown(
    is_keystroke, has_sent_frame, is_outdated, monkeypatch
):
    monkeypatch.setattr(live_preview, "_MAX_OUTDATED_SECONDS", 1000)
    request = live_preview._Request(("a", ""), True, has_sent_frame=has_sent_frame)
    request.successor = live_preview._Request(("ab", ""), is_keystroke)
    with pytest.raises(CancelledError) if is_outdated else nullcontext():
        request.raise_if_outdated()

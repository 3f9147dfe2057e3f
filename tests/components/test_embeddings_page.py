"""The Tokens and embeddings page's headlines and numbers, against transformers' own embedding tables."""

import pytest
import torch
import transformers

from components.views.blocks import CanvasFigure, Control, Headline, Table
from tests.checkpoints import (
    BASE,
    PAIR,
    TINY,
    load_reference_model,
    load_reference_tokenizer,
    save_random_model,
    tokenize_reference,
)
from tests.components.view_harness import ViewHarness

pytestmark = pytest.mark.download


def get_headline(page):
    (headline,) = page.find_blocks(Headline)
    return headline.text


def get_rows(page, key="embedding-view"):
    return {row["stage"]: row for row in page.get_figure(key).data["rows"]}


def get_tab_control(page):
    return next(control for control in page.find_blocks(Control) if control.name == "embeddings_tab")


@pytest.mark.parametrize(
    ("without", "expected"),
    [
        ("", "“likes” starts as the sum of three table rows: E[7777] + S[1] + P[7]"),
        ("segment", "“likes” starts as the sum of two table rows: E[7777] + P[7]"),
        ("token,segment", "“likes” starts as one table row: P[7]"),
        (
            "token,segment,position",
            "Every embedding table is ablated, so all tokens start as the same vector",
        ),
    ],
)
def test_the_headline_names_only_the_rows_that_are_added(without, expected):
    assert tokenize_reference(TINY, *PAIR).input_ids[0, 7] == 7777
    assert get_headline(ViewHarness(TINY, "embeddings", token=7, without=without)) == expected


def test_each_cell_holds_the_first_dimensions_of_the_row_that_it_names():
    page, reference = ViewHarness(TINY, "embeddings"), load_reference_model(TINY).embeddings
    values, rows = page.get_figure("embedding-view").data["values"], get_rows(page)
    tables = {
        "token": reference.word_embeddings.weight,
        "segment": reference.token_type_embeddings.weight,
        "position": reference.position_embeddings.weight,
    }
    for part, table in tables.items():
        indices = [int(lookup[2:-1]) for lookup in rows[part]["lookups"]]
        assert torch.equal(values[part], table[indices, :8])
        assert rows[part]["subtitle"].endswith(f"{len(table):,} × 128")
    inputs = tokenize_reference(TINY, *PAIR)
    expected = reference(inputs.input_ids, inputs.token_type_ids)[0, :, :8]
    assert torch.allclose(values["normalized"], expected, atol=1e-5)


@pytest.mark.parametrize(
    ("text", "token", "other_position"), [(PAIR[0], 2, 12), ("dog " * 600, 505, 3)], ids=["short", "long"]
)
def test_the_contrast_equals_transformers_at_another_position_and_segment(text, token, other_position):
    page = ViewHarness(TINY, "embeddings", view="sum", a=text, b="", token=token)
    expected = load_reference_model(TINY).embeddings(
        tokenize_reference(TINY, "dog").input_ids[:, [1, 1, 1]],
        token_type_ids=torch.tensor([[0, 0, 1]]),
        position_ids=torch.tensor([[token, other_position, token]]),
    )[0]
    data = page.get_figure("embedding-contrast").data
    assert data["notes"][1:] == [f"at position {other_position}", "in sentence B"]
    assert torch.allclose(data["values"]["normalized"], expected[:, :8], atol=1e-5)
    similarities = torch.cosine_similarity(expected[1:], expected[:1]).tolist()
    assert list(map(float, data["similarities"][1:])) == pytest.approx(similarities, abs=6e-5)


def test_an_ablated_table_is_zero_and_makes_no_contrast():
    page = ViewHarness(TINY, "embeddings", without="position")
    assert set(get_rows(page)["position"]["lookups"]) == {"ablated"}
    assert not page.get_figure("embedding-view").data["values"]["position"].any()
    assert float(page.get_figure("embedding-contrast").data["similarities"][1]) == pytest.approx(1)


@pytest.mark.parametrize(
    ("family", "absent_parts", "changed_parts"),
    [
        ("distilbert", ["segment"], ["position"]),
        ("modernbert", ["segment", "position"], []),
        ("albert", [], ["position", "segment"]),
    ],
)
def test_the_figures_show_only_the_tables_that_a_family_has(tmp_path, family, absent_parts, changed_parts):
    checkpoint = save_random_model(tmp_path, family, transformers.AutoModel)
    page = ViewHarness(checkpoint, "embeddings")
    rows, figures = get_rows(page), {figure.key: figure for figure in page.find_blocks(CanvasFigure)}
    assert [stage for stage, row in rows.items() if "absentText" in row] == absent_parts
    assert get_headline(page).count("[") == 3 - len(absent_parts)
    width = load_reference_model(checkpoint).get_input_embeddings().embedding_dim
    assert rows["token"]["subtitle"].endswith(f"× {width}")
    contrast = figures.get("embedding-contrast")
    assert (contrast.data["changedStages"][1:] if contrast else []) == changed_parts
    assert ("positions" in get_tab_control(page).titles) == ("position" not in absent_parts)


@pytest.mark.parametrize("tab", ["all", "sum"])
def test_the_tabs_are_in_reading_order_with_one_button_for_the_sum(tab):
    page = ViewHarness(TINY, "embeddings", view=tab)
    assert list(get_tab_control(page).titles) == ["tokens", tab, "token", "positions"]
    settings = page.get_figure("embedding-view").reducer(page.settings, {"opensTokenization": True})
    assert settings.embeddings.tab == "tokens"


def test_subtracting_the_mean_removes_the_numbers_among_the_neighbours_of_dog():
    page, tokenizer = ViewHarness(BASE, "embeddings", view="token"), load_reference_tokenizer(BASE)
    table, dog = load_reference_model(BASE).embeddings.word_embeddings.weight, tokenizer.vocab["dog"]
    mean, rankings = table.mean(dim=0), []
    for group, rows in zip(page.get_figure("neighbours").data["groups"], (table, table - mean), strict=True):
        values, ids = torch.cosine_similarity(rows, rows[dog][None]).topk(11)
        rankings.append([bar["label"] for bar in group["bars"]])
        assert rankings[-1] == tokenizer.convert_ids_to_tokens(ids[1:])
        assert [bar["value"] for bar in group["bars"]] == pytest.approx(values[1:].tolist(), abs=1e-5)
    assert [any(map(str.isdigit, labels)) for labels in rankings] == [True, False]
    assert get_headline(page).startswith(f"The nearest token embedding to “dog” is “{rankings[0][0]}”")
    (neighbour_table,) = page.find_blocks(Table)
    expected = torch.cosine_similarity(table[tokenizer.convert_tokens_to_ids(rankings[0])], mean[None])
    assert [float(cells[2]) for _, cells in neighbour_table.body] == pytest.approx(
        expected.tolist(), abs=6e-5
    )


def test_the_headline_names_no_neighbour_in_a_tie(tmp_path):
    # Every similarity with a row of zeros is zero.
    checkpoint = save_random_model(tmp_path, "bert", transformers.AutoModel)
    model = transformers.AutoModel.from_pretrained(checkpoint)
    model.get_input_embeddings().weight.data[load_reference_tokenizer(checkpoint).vocab["dog"]] = 0
    model.save_pretrained(checkpoint)
    page = ViewHarness(checkpoint, "embeddings", view="token")
    assert get_headline(page) == "Several token embeddings are equally near to “dog”: 0.0000"


def test_the_position_headline_compares_adjacent_pairs_with_all_pairs():
    table = load_reference_model(TINY).embeddings.position_embeddings.weight
    adjacent = torch.cosine_similarity(table[1:], table[:-1]).mean()
    # For unit vectors, the squared distance is 2 minus twice the cosine similarity.
    overall = (1 - torch.pdist(torch.nn.functional.normalize(table.double())) ** 2 / 2).mean()
    assert get_headline(ViewHarness(TINY, "embeddings", view="positions")).replace("−", "-") == (
        f"Mean cosine similarity is {adjacent:.4f} for adjacent positions, and {overall:.4f} for all pairs"
    )

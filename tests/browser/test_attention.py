from itertools import combinations
from xml.etree import ElementTree

import pytest
import torch
import transformers

from bertlab.palette import SERIES_COLOURS
from tests.browser.app_driver import parse_numbers
from tests.checkpoints import BASE, CHINESE, PAIR, TINY, read_articles, run_reference, save_random_model

VIEW = "attention-view"


def approx_four_decimals(value):
    return pytest.approx(value.tolist(), abs=6e-5)


def toggle_option(driver, label):
    driver.click("Options")
    driver.click(label)
    driver.page.keyboard.press("Escape")


def save_svg_texts(driver, selector):
    """Save the figure at `selector` as SVG. Return its texts and the fill colours of its rectangles."""
    with driver.page.expect_download() as download_info:
        driver.get_widget(VIEW).locator(selector).get_by_text("SVG").click()
    svg = ElementTree.parse(download_info.value.path())
    return [text.text for text in svg.findall(".//{*}text")], {
        rect.get("fill") for rect in svg.findall(".//{*}rect")
    }


def test_the_default_page_shows_bert_base_weights_and_thumbnails(open_app):
    driver, attention = open_app("attention", model=None, layer=7, head=9), run_reference(BASE, *PAIR)[0]
    readout = driver.hover_cell(VIEW, 8, 7, (10, 10))
    assert readout.startswith("playing → likes")
    assert parse_numbers(readout) == approx_four_decimals(attention[7, 9, 8, 7:8])
    assert f"{attention[7, 9, 8, 7]:.2f}" in driver.get_labels(VIEW, ".heatmap")

    # The middle pixel of every cell of every thumbnail is darker as its weight is larger.
    darkness = (
        driver.get_widget(VIEW)
        .locator(".thumbnails canvas")
        .evaluate(
            """(canvas) => {
            const [left, top, width] = canvas.dataset.plot.split(",").map(Number);
            const place = (outer, inner) => (width / 12) * outer + ((width / 12 - 3) * (inner + 0.5)) / 10;
            return Array.from({ length: 14400 }, (_, i) => {
                const indices = [i / 1200, (i / 100) % 12, (i / 10) % 10, i % 10];
                const [layer, head, query, key] = indices.map(Math.floor);
                const [x, y] = [left + place(head, key), top + place(layer, query)];
                return 255 - canvas.getContext("2d").getImageData(x, y, 1, 1).data[1];
            });
        }"""
        )
    )
    assert torch.corrcoef(torch.stack([torch.tensor(darkness), attention.flatten().sqrt()]))[0, 1] > 0.97


def test_clicks_and_arrow_keys_change_head_without_the_server(open_app):
    driver, attention = open_app("attention"), run_reference(TINY, *PAIR)[0]
    driver.page.evaluate("WebSocket.prototype.send = () => {}; null")
    driver.page.keyboard.press("ArrowDown")
    assert parse_numbers(driver.hover_cell(VIEW, 2, 3, (10, 10))) == approx_four_decimals(
        attention[1, 0, 2, 3:4]
    )
    driver.click_cell(VIEW, 0, 1, (2, 2), ".thumbnails")
    assert parse_numbers(driver.hover_cell(VIEW, 2, 3, (10, 10))) == approx_four_decimals(
        attention[0, 1, 2, 3:4]
    )


def test_the_selected_head_survives_a_new_sentence_and_a_page_change(open_app):
    driver = open_app("attention")
    driver.click_cell(VIEW, 1, 1, (2, 2), ".thumbnails")
    driver.wait_until_idle()
    driver.type_text("Sentence A", "another one")
    driver.click("Parameters")
    driver.click("Attention")
    assert driver.get_widget(VIEW).locator(".name").inner_text() == "L1 H1"
    assert driver.query.items() >= {"layer": "1", "head": "1", "a": "another one"}.items()


def test_hovering_over_the_lines_lists_the_largest_weights(open_app):
    driver, attention = open_app("attention"), run_reference(TINY, *PAIR)[0]
    x, y, *_ = next(
        entry["box"] for entry in driver.get_canvas_texts(VIEW, ".lines") if entry["text"] == "dog"
    )
    driver.get_widget(VIEW).locator(".lines canvas").hover(position={"x": x + 5, "y": y + 7})
    assert parse_numbers(driver.get_readout(VIEW)) == approx_four_decimals(attention[0, 0, 2].topk(3).values)


def test_heads_overlay_and_average(open_app):
    driver, attention = open_app("attention", layer=1), run_reference(TINY, *PAIR)[0]
    driver.click("Overlay")
    driver.click_cell(VIEW, 1, 1, (2, 2), ".thumbnails")
    driver.wait_until_idle()
    assert parse_numbers(driver.hover_cell(VIEW, 4, 2, (10, 10))) == approx_four_decimals(
        attention[1, :, 4, 2]
    )
    driver.click("Average")
    assert parse_numbers(driver.hover_cell(VIEW, 4, 2, (10, 10))) == approx_four_decimals(
        attention[1, :, 4, 2:3].mean(dim=0)
    )


def test_a_block_without_special_tokens_reports_the_hidden_weight(open_app):
    driver, head = open_app("attention"), run_reference(TINY, *PAIR)[0][0, 0]
    driver.select_option("Sentences", "A→B")
    assert "sum to less than 1" in driver.text
    assert {"query", "key"} <= set(driver.get_labels(VIEW, ".heatmap"))
    toggle_option(driver, "Omit special tokens")
    assert parse_numbers(driver.hover_cell(VIEW, 1, 2, (4, 3))) == approx_four_decimals(head[2, 8:9])
    assert f"receive {head[1:5, [0, 5, 9]].sum(dim=1).mean():.1%}" in driver.get_widget(VIEW).inner_text()


def test_chinese_characters_merge_into_words(open_app):
    driver, head = (
        open_app("attention", model=CHINESE, a="我们去公园"),
        run_reference(CHINESE, "我们去公园")[0][0, 0],
    )
    toggle_option(driver, "Merge subwords into words")
    readout = driver.hover_cell(VIEW, 1, 3, (5, 5))
    assert readout.startswith("我们 → 公园")
    assert parse_numbers(readout) == approx_four_decimals(head[1:3, 4:6].sum()[None] / 2)


def test_repeated_and_numeric_tokens_keep_their_own_rows(open_app):
    text = "the cat saw the cat 1 2 10 2020 7"
    labels = open_app("attention", a=text).get_labels(VIEW, ".lines")
    assert labels[2:14] == labels[14:26] == ["[CLS]", *text.split(), "[SEP]"]


@pytest.mark.parametrize(
    ("model", "a", "b"),
    [
        (
            CHINESE,
            "自然语言处理是人工智能领域的一个重要方向，它研究人与计算机之间用自然语言通信的方法",
            "internationalization",
        ),
        (TINY, "internationalization telecommunications", "مرحبا بالعالم"),
    ],
)
def test_no_label_is_missing_clipped_or_overlapping(open_app, model, a, b):
    driver = open_app("attention", model=model, a=a, b=b)
    token_count = int(driver.get_widget(VIEW).get_attribute("data-drawn-tokens"))
    for selector in (".heatmap", ".lines"):
        size = driver.get_widget(VIEW).locator(selector).bounding_box()
        boxes = [entry["box"] for entry in driver.get_canvas_texts(VIEW, selector)]
        assert len(boxes) >= 2 * token_count + 2
        assert all(
            x >= 0 and y >= 0 and x2 <= size["width"] + 1 and y2 <= size["height"] + 1
            for x, y, x2, y2 in boxes
        )
        for one, other in combinations(boxes, 2):
            assert (
                min(min(one[axis + 2], other[axis + 2]) - max(one[axis], other[axis]) for axis in (0, 1))
                < 0.5
            )


def test_384_heads_at_512_tokens_stay_exact_and_zoom(open_app, tmp_path):
    sizes = {
        "num_hidden_layers": 24,
        "num_attention_heads": 16,
        "hidden_size": 32,
        "max_position_embeddings": 512,
    }
    directory, text = (
        save_random_model(tmp_path, "bert", transformers.AutoModel, **sizes),
        read_articles("en")[0][0][:900],
    )
    attention = run_reference(directory, text, truncation=True, max_length=512)[0]
    driver = open_app("attention", a=text)
    driver.select_model(directory)
    assert "512 tokens" in driver.text
    driver.click_cell(VIEW, 23, 15, (24, 16), ".thumbnails")
    driver.wait_until_idle()
    for _ in range(5):
        driver.get_widget(VIEW).get_by_label("Zoom in").click()
    assert parse_numbers(driver.hover_cell(VIEW, 9, 4, (16, 16))) == approx_four_decimals(
        attention[23, 15, 9, 4:5]
    )
    driver.page.mouse.wheel(0, 100_000)
    driver.page.wait_for_timeout(200)
    assert parse_numbers(driver.hover_cell(VIEW, 15, 4, (16, 16))) == approx_four_decimals(
        attention[23, 15, 511, 4:5]
    )

    driver.select_model("BERT Tiny")
    assert driver.get_widget(VIEW).locator(".name").inner_text() == "L1 H1"


def test_clicking_a_head_does_not_resend_all_attention_weights(open_app):
    driver, sizes = open_app("parameters", options={"locale": "en-AU"}), []  # a new tab, to log its traffic
    driver.page.on(
        "websocket", lambda socket: socket.on("framereceived", lambda frame: sizes.append(len(frame)))
    )
    driver.open("attention", {"model": BASE, "a": "word " * 100, "b": ""})
    weights = 144 * 102 * 102 * 2  # bytes
    assert max(sizes) > weights
    sizes.clear()
    driver.click_cell(VIEW, 3, 4, (12, 12), ".thumbnails")
    driver.wait_until_idle()
    assert driver.query["head"] == "4" and sum(sizes) < weights / 4


def test_the_headline_is_faded_until_the_server_has_the_selected_head(open_app):
    driver = open_app("attention")
    headline = driver.page.locator(".headline")
    driver.click_cell(VIEW, 1, 1, (2, 2), ".thumbnails")
    driver.page.wait_for_url("**head=1**")
    driver.wait_until_idle()
    assert headline.inner_text().startswith("L1 H1")
    assert headline.evaluate("element => getComputedStyle(element).opacity") == "1"
    driver.page.evaluate("WebSocket.prototype.send = () => {}; null")
    driver.click_cell(VIEW, 0, 1, (2, 2), ".thumbnails")
    assert headline.evaluate("element => getComputedStyle(element).opacity") == "0.25"


def test_a_linked_cell_stays_marked_in_another_head_and_offers_its_computation(open_app):
    driver, attention = open_app("attention", cell="4,2"), run_reference(TINY, *PAIR)[0]
    button = driver.page.get_by_role("button", name="check by hand")
    assert button.inner_text().startswith("cute")
    driver.hover_cell(VIEW, 7, 7, (10, 10))
    driver.click_cell(VIEW, 1, 1, (2, 2), ".thumbnails")
    driver.page.wait_for_url("**head=1**")
    driver.wait_until_idle()
    assert parse_numbers(driver.get_readout(VIEW)) == approx_four_decimals(attention[1, 1, 4, 2:3])
    button.click()
    driver.page.wait_for_url("**/inside?**token=4**")
    assert driver.query.items() >= {"layer": "1", "head": "1"}.items()


def test_a_distant_query_and_key_are_found_and_a_missing_word_is_explained(open_app):
    text = "zebra " + "a " * 400 + "piano " + "a " * 150 + "violin, 公园"
    driver = open_app("attention", a=text, b="", hide_special=1)
    driver.page.get_by_label("Find a query").fill("Piano")
    key_input = driver.page.get_by_label("Find a key")
    key_input.fill("zebra")
    readout, attention = (
        driver.get_readout(VIEW),
        run_reference(TINY, text, truncation=True, max_length=512)[0],
    )
    assert readout.startswith("piano #402 → zebra #1")
    assert parse_numbers(readout) == approx_four_decimals(attention[0, 0, 402, 1:2])
    assert {"piano", "zebra"} <= set(driver.get_labels(VIEW, ".heatmap"))
    truncated = "Truncated: beyond the 512-token limit"
    statuses = {"Violin": truncated, "园": truncated, "[SEP]": "Excluded by a filter", "olin": "Not found"}
    for word, expected in statuses.items():
        key_input.fill(word)
        assert driver.get_widget(VIEW).locator(".search .hint").last.inner_text().strip() == expected


def test_a_saved_overlay_has_a_colour_key_and_its_whole_source(open_app):
    a, b = (
        "internationalization and telecommunications " * 2 + "again",
        "自然语言处理是人工智能领域的一个重要方向" * 2,
    )
    driver = open_app("attention", a=a, b=b, combine="overlay", others=1)
    for selector in (".heatmap", ".lines"):
        texts, fills = save_svg_texts(driver, selector)
        *source_lines, model = texts[texts.index("L0 H0") + 1 :]
        assert "L0 H1" in texts and set(SERIES_COLOURS[:2]) <= fills
        assert len(source_lines) > 1 and " ".join(source_lines).split()[:7] == a.split()
        assert "".join(source_lines).replace(" ", "").endswith(b) and model == TINY.partition("/")[2]

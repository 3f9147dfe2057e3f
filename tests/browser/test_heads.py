import pytest

import bertlab
from tests.browser.app_driver import parse_numbers
from tests.checkpoints import BASE, PAIR, TINY, get_data_file, load, run_reference

MASKED = "The keys to the cabinet [MASK] here."


def approx_list(value):
    return pytest.approx([float(value)], abs=1e-4)


def test_an_attention_pattern_is_scored_and_a_click_opens_the_head(open_app):
    driver, attention = open_app("heads", behaviour="next", badges=1), run_reference(TINY, *PAIR)[0]
    expected = attention[1, 0].diagonal(1)[[1, 2, 3, 4, 6, 7, 8]].mean()
    assert parse_numbers(driver.hover_cell("scores", 1, 0, (2, 2))) == approx_list(expected)
    assert "Clark" not in driver.text
    driver.click_cell("scores", 1, 0, (2, 2))
    driver.wait_until_idle()
    assert driver.get_widget("attention-view").locator(".name").inner_text() == "L1 H0"


def test_on_base_a_named_head_opens_its_example_and_heads_get_badges(open_app):
    driver = open_app("heads", model=BASE, badges=1)
    driver.click("L7 H9")
    assert (driver.query["a"], driver.query["layer"], driver.query["head"]) == (
        "They bought a small house last year.",
        "7",
        "9",
    )
    assert {"→", "←", "S"} <= set(driver.get_labels("attention-view", ".thumbnails"))


def test_two_words_rank_the_heads_that_link_them(open_app):
    driver, weights = open_app("heads", view="link"), run_reference(TINY, *PAIR)[0][:, :, 6, 2]
    for selector_key, word in (("link-from", "he"), ("link-to", "dog")):
        driver.get_widget(selector_key).get_by_text(word, exact=True).click()
        driver.wait_until_idle()
    assert driver.get_labels("links-ranking")[1:3] == [
        "L{} H{}".format(*divmod(int(weights.argmax()), 2)),
        f"{weights.max():.0%}",
    ]


def test_norms_and_rollout_are_views_of_the_attention_page(open_app):
    trace = load(TINY).run(*PAIR)
    norms = bertlab.norm_weighted(load(TINY), trace, 1)[1, 2]
    for view, expected in (("norms", norms[5] / norms.sum()), ("rollout", bertlab.rollout(trace)[1, 2, 5])):
        driver = open_app("attention", view=view, layer=1, head=1)
        assert parse_numbers(driver.hover_cell("attention-view", 2, 5, (10, 10))) == approx_list(expected)


def test_a_treebank_is_scored_and_a_bad_upload_loses_nothing(open_app):
    path, driver = get_data_file("zh_gsdsimp-ud-dev.conllu"), open_app("heads", view="corpus")
    driver.upload("Upload a corpus", path.name, path.read_bytes())
    driver.run_job("Score every head")
    expected = bertlab.score_heads(load(TINY), bertlab.read_treebank(path)).relations["det"]
    driver.upload("Upload a corpus", "broken.conllu", b"1\tword")
    assert "Line 1 of broken.conllu is not CoNLL-U" in driver.text
    assert parse_numbers(driver.hover_cell("accuracy", 0, 1, (2, 2))) == approx_list(expected.accuracy[0, 1])
    assert driver.get_table_rows()["det · determiner"][0] == str(expected.count)
    driver.get_widget("examples-True").locator("canvas").click(position={"x": 100, "y": 46})
    driver.wait_until_idle()
    assert driver.query["a"] == " ".join(
        bertlab.read_treebank(path)[expected.examples(*expected.best, True)[0].sentence].words
    )


def test_head_ablation_affects_only_one_session(open_app):
    driver, other = open_app("heads", view="off", a=MASKED, target="are"), open_app("predict", a=MASKED)
    grid_box = driver.get_widget("switches").bounding_box()
    assert "Reset" not in driver.text
    driver.click_cell("switches", 1, 0, (2, 2))
    driver.wait_until_idle()
    assert driver.get_widget("switches").bounding_box() == pytest.approx(grid_box, abs=1)
    driver.page.get_by_text("Random controls that changed it").wait_for()
    baseline, ablated = (
        f"{load(TINY).fill_mask(MASKED, ablate=ablated_heads)[0][0].probability:.4f}"
        for ablated_heads in ([], [(1, 0)])
    )
    assert {baseline, ablated} <= set(driver.get_labels("candidates"))
    assert parse_numbers(driver.get_labels("controls")[2]) == approx_list(
        bertlab.sweep_heads(load(TINY), MASKED, target="are").change[1, 0]
    )
    driver.click_cell("switches", 0, -0.53, (2, 2))
    driver.wait_until_idle()
    assert driver.query["ablate"] == "0.0,0.1,1.0"
    other.type_text("Word to score", "are")
    assert other.read_first_bar("candidates") == float(baseline) and "Interventions" not in other.text
    driver.click("Reset")
    assert ablated not in driver.get_labels("candidates")


def test_a_sweep_maps_each_head_and_is_never_shown_under_another_sentence(open_app):
    driver = open_app("heads", view="sweep", a=MASKED, target="are", versus="is")
    driver.run_job("Sweep all 4 heads")
    expected = bertlab.sweep_heads(load(TINY), MASKED, target="are", versus="is").change
    assert parse_numbers(driver.hover_cell("sweep", 0, 1, (2, 2))) == approx_list(expected[0, 1])
    driver.type_text("Sentence A", "Dogs [MASK] here.")
    assert driver.get_widget("sweep").count() == 0
    driver.run_job("Sweep all 4 heads")
    driver.type_text("Sentence A", MASKED)
    assert parse_numbers(driver.hover_cell("sweep", 0, 1, (2, 2))) == approx_list(expected[0, 1])


def test_a_long_sweep_shows_an_estimate_and_partial_results_and_can_be_cancelled(open_app):
    driver = open_app("heads", view="sweep", model=BASE, a="word " * 150 + "[MASK]")
    assert "This will take about" in driver.text
    driver.page.get_by_text("Sweep all 144 heads").click()
    driver.get_widget("sweep").locator("canvas").wait_for()
    assert driver.hover_cell("sweep", 0, 0, (12, 12)).endswith("…") and parse_numbers(
        driver.hover_cell("sweep", 11, 0, (12, 12))
    )
    driver.type_text("Sentence A", "another [MASK]")
    assert "still running" in driver.text and driver.get_widget("sweep").count() == 0
    driver.type_text("Sentence A", "word " * 150 + "[MASK]")
    driver.click("Cancel")
    assert "Cancelled." in driver.text


def test_patching_has_an_example_and_rejects_unequal_lengths(open_app):
    driver = open_app("heads", view="patch")
    driver.click("Try an example")
    driver.run_job("Patch all 4 heads")
    expected = bertlab.patch_heads(
        load(TINY), MASKED, MASKED.replace("keys", "key"), target="are", versus="is"
    ).share
    assert parse_numbers(driver.hover_cell("patch", 1, 1, (2, 2))) == approx_list(expected[1, 1])
    driver.type_text("Sentence to patch from", "The old key to the cabinet [MASK] here.")
    assert "They first differ at token 2" in driver.text


def test_minimal_pairs_give_a_mean_with_its_interval(open_app):
    path, driver = (
        get_data_file("distractor_agreement_relational_noun.jsonl"),
        open_app("heads", view="pairs"),
    )
    driver.upload("Upload pairs", path.name, path.read_bytes())
    driver.run_job("Sweep 8 pairs")
    result = bertlab.sweep_pairs(load(TINY), bertlab.read_pairs(path), limit=8)
    assert parse_numbers(driver.hover_cell("pairs", 1, 0, (2, 2))) == pytest.approx(
        [result.change[1, 0].item(), result.margin[1, 0].item()], abs=1e-4
    )
    assert driver.get_table_rows()["The two differ in their number of tokens"][1] == str(
        list(result.skipped.values()).count("lengths")
    )

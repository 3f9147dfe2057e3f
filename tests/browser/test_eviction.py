"""The notice before a trained result is evicted. The instrumented server's quota fits two fine-tunings."""

import re

NOTICE = "Starting this removes your oldest trained result (1)"
TABLE = "text,label\n" + "".join(f"review number {index},{index % 2}\n" for index in range(12))


def test_the_oldest_trained_result_is_evicted_only_after_a_notice_and_a_click(open_app, instrumented_server):
    def set_epochs(epoch_count):
        driver.click("Options")
        driver.type_text("Epochs (0 for the default)", str(epoch_count))
        driver.page.keyboard.press("Escape")

    def get_result_epochs():
        driver.page.get_by_role("combobox", name="Result").click()
        driver.page.get_by_role("option").first.wait_for()
        titles = driver.page.get_by_role("option").all_inner_texts()
        driver.page.keyboard.press("Escape")
        return [int(re.search(r"(\d+) epoch", title)[1]) for title in titles]

    driver = open_app("train", server=instrumented_server, weights="all")
    driver.upload("Upload data", "reviews.csv", TABLE.encode())
    for epoch_count in (1, 2):
        set_epochs(epoch_count)
        assert NOTICE not in driver.text
        driver.run_job("Fine-tune")
    set_epochs(3)
    assert NOTICE in driver.text
    assert get_result_epochs() == [1, 2]

    driver.run_job("Fine-tune")
    assert NOTICE not in driver.text
    assert get_result_epochs() == [2, 3]

"""Drive the app through a Playwright page, and read what it rendered."""

import re
from urllib.parse import parse_qsl, urlencode, urlsplit

from benchmarks.page_idle import track_page, wait_until_idle

# Records in `canvas.texts` each text drawn since the canvas was last cleared, with its bounding box.
_RECORD_TEXT_SCRIPT = """
const { clearRect, fillText } = CanvasRenderingContext2D.prototype;
CanvasRenderingContext2D.prototype.clearRect = function (...box) {
    this.canvas.texts = [];
    clearRect.apply(this, box);
};
CanvasRenderingContext2D.prototype.fillText = function (text, x, y, maxWidth) {
    const width = Math.min(this.measureText(text).width, maxWidth ?? Infinity);
    const size = parseFloat(this.font.match(/[\\d.]+px/));
    const left = x - { left: 0, center: width / 2, right: width }[this.textAlign];
    const corners = [[left, y - size / 2], [left + width, y + size / 2]]
        .map(([x, y]) => this.getTransform().transformPoint({ x, y }));
    const [xs, ys] = ["x", "y"].map((axis) => corners.map((corner) => corner[axis]).sort((a, b) => a - b));
    this.canvas.texts?.push({ text, box: [xs[0], ys[0], xs[1], ys[1]] });
    fillText.call(this, text, x, y, maxWidth);
};
"""


def parse_numbers(text):
    return [
        float(number.replace("−", "-").replace(" ", "")) for number in re.findall(r"(?:− ?)?\d+\.\d+", text)
    ]


def open_tab(context):
    page = context.new_page()
    track_page(page)
    page.add_init_script(_RECORD_TEXT_SCRIPT)
    return page


class AppDriver:
    def __init__(self, page, server):
        self.server, self.errors, self.page = server, [], page
        self.listeners = {
            "request": self._check_request,
            "websocket": self._check_request,
            "pageerror": lambda error: self.errors.append(error.stack),
        }
        for event, listener in self.listeners.items():
            page.on(event, listener)

    def _check_request(self, request):
        if not request.url.startswith(
            (self.server.url, self.server.url.replace("http", "ws"), "blob:", "data:")
        ):
            self.errors.append(request.url)

    def open(self, path, query, wait=True):
        self.page.goto(
            f"{self.server.url}/{path}?{urlencode({k: v for k, v in query.items() if v is not None})}"
        )
        if wait:
            self.wait_until_idle()
        return self

    def reload(self):
        def accept(dialog):
            dialog.accept()

        self.page.on("dialog", accept)
        self.page.reload()
        self.page.remove_listener("dialog", accept)
        self.wait_until_idle()

    def wait_until_idle(self):
        wait_until_idle(self.page)

    def tear_down(self):
        alerts = self.page.locator('[data-testid="stException"], [data-testid="stAlert"]').all_inner_texts()
        for event, listener in self.listeners.items():
            self.page.remove_listener(event, listener)
        self.page.mouse.move(0, 0)
        # So that the next test does not restore this session
        self.page.evaluate("sessionStorage.clear(); localStorage.clear(); onbeforeunload = null")
        self.page.goto("about:blank")
        assert self.errors + alerts == []

    @property
    def text(self):
        return self.page.locator('[data-testid="stMain"]').inner_text()

    @property
    def query(self):
        return dict(parse_qsl(urlsplit(self.page.url).query))

    def submit_text(self, label, text):
        self.page.get_by_label(label, exact=True).fill(text)
        self.page.keyboard.press("Enter")

    def type_text(self, label, text):
        self.submit_text(label, text)
        self.wait_until_idle()

    def wait_for_tokens(self, token_count):
        self.page.locator(f'[data-drawn-tokens="{token_count}"]').first.wait_for()

    def click(self, text):
        self.page.get_by_text(text, exact=True).first.click()
        self.wait_until_idle()

    def select_model(self, name):
        self.page.get_by_role("combobox", name="Model").fill(name)
        self.page.get_by_role("option").first.click()
        self.wait_until_idle()

    def select_option(self, menu, option):
        self.page.get_by_role("combobox", name=menu).click()
        self.page.get_by_role("option", name=option, exact=True).click()
        self.wait_until_idle()

    def upload(self, button, name, data):
        self.click(button)
        self.page.locator("input[type=file]").last.set_input_files(
            {"name": name, "mimeType": "text/plain", "buffer": data}
        )
        self.page.locator("[data-testid=stPopoverBody]").wait_for(state="detached")  # it closes by itself
        self.wait_until_idle()

    def download(self, button):
        with self.page.expect_download() as download_info:
            self.page.get_by_role("button", name=button).first.click()
        return download_info.value.path()

    def run_job(self, button):
        self.page.get_by_role("button", name=button, exact=True).click()
        self.wait_for_jobs()

    def wait_for_jobs(self):
        self.wait_until_idle()
        while self.page.locator("[class*=st-key-cancel-]").count():
            self.wait_until_idle()
        self.wait_until_idle()

    def run_automatic_jobs(self):
        """Run the jobs that start automatically only if their estimated time is short, and wait for them."""
        self.wait_for_jobs()
        for button in self.page.locator(":is(.st-key-start-mistakes, .st-key-start-words) button").all():
            button.click()
            self.wait_for_jobs()

    def get_widget(self, key):
        return self.page.locator(f".st-key-{key} .widget")

    def get_readout(self, key):
        return self.get_widget(key).locator(".readout").first.inner_text()

    def get_canvas_texts(self, key, selector=".figure"):
        """Return the texts drawn on a canvas, each as {"text": ..., "box": [left, top, right, bottom]}."""
        return self.get_widget(key).locator(f"{selector} canvas").first.evaluate("canvas => canvas.texts")

    def get_labels(self, key, selector=".figure"):
        return [entry["text"] for entry in self.get_canvas_texts(key, selector)]

    def read_first_bar(self, key):
        """Return the value of a bar chart's first bar, which has four decimals while it is hovered."""
        self.get_widget(key).locator("canvas").hover(position={"x": 100, "y": 46})
        return parse_numbers(" ".join(self.get_labels(key)[2:]))[0]

    def get_attention_shape(self):
        """Return the (layer, head, token) counts of the Attention page's figure."""
        indices = self.get_labels("attention-view", ".thumbnails")[2:-3]  # between the titles and the legend
        head_count = indices.index("0", 1)
        token_count = int(self.get_widget("attention-view").get_attribute("data-drawn-tokens"))
        return len(indices) - head_count, head_count, token_count

    def toggle_options(self, *labels):
        self.click("Options")
        for label in labels:
            self.click(label)
        self.page.keyboard.press("Escape")
        self.wait_until_idle()

    def locate_cell(self, key, selector, row, column, shape):
        """Return a canvas and the centre of one cell of its grid. `shape` is (rows, columns)."""
        canvas = self.get_widget(key).locator(f"{selector} canvas").first
        left, top, width, height = map(float, canvas.get_attribute("data-plot").split(","))
        return canvas, {
            "x": left + width * (column + 0.5) / shape[1],
            "y": top + height * (row + 0.5) / shape[0],
        }

    def hover_cell(self, key, row, column, shape, selector=".heatmap"):
        canvas, position = self.locate_cell(key, selector, row, column, shape)
        canvas.hover(position=position)
        return self.get_readout(key)

    def click_cell(self, key, row, column, shape, selector=".heatmap"):
        canvas, position = self.locate_cell(key, selector, row, column, shape)
        canvas.click(position=position)

    def get_table_rows(self):
        """Return every table row on the page, keyed by its first cell. The first of equal keys wins."""
        rows = self.page.locator("tr").evaluate_all(
            "rows => rows.map(r => [...r.cells].map(c => c.innerText))"
        )
        return {row[0]: row[1:] for row in reversed(rows)}

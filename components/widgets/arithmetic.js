// [array name, width weight, title colour]. Columns with weight 0 contain scalars.
/** @type {[string, number, string?][]} */
const COLUMNS = [
  ["keys", 1, "key"],
  ["products", 1, "text"],
  ["dots", 0],
  ["scores", 0],
  ["weights", 0],
  ["values", 1, "value"],
  ["weighted", 1, "text"],
];
const SCALE_ALIASES = { query: "keys", output: "weighted" };
// A narrow screen shows one group at a time.
const COLUMN_GROUPS = { "q × k": COLUMNS.slice(0, 2), softmax: COLUMNS.slice(2, 5), "× v": COLUMNS.slice(5) };
const NARROW_WIDTH = 700;
const NUMBER_WIDTH = 84;
const [TABLE_TOP, TABLE_BOTTOM] = [54, 66 + TOOLBAR.height];

/** One row per key: k, q × k, their sum, ÷ √d, softmax, v, and the weighted v. */
class ComputationTable extends CanvasFigure {
  constructor(parent, view) {
    super(parent, "sheet");
    this.view = view;
    this.row = null;
    this.dimension = null;
    this.column = null;
    this.columnGroup = "softmax";
  }

  setData(data) {
    if (this.rowViewport?.total !== data.tokenCount) {
      this.rowViewport = new AxisViewport(data.tokenCount);
      this.row = null;
      this.dimension = null;
    }
    this.headDim = data.query.length;
    this.scales = Object.fromEntries(
      Object.entries(data.limits).map((
        [name, limit],
      ) => [name, new ColourScale("signed", limit, { clipped: true })]),
    );
    this.images = {};
    for (const name of [...Object.keys(this.scales), ...Object.keys(SCALE_ALIASES)]) {
      const [values, scale] = [data[name], this.scales[SCALE_ALIASES[name] ?? name]];
      this.images[name] = createBitmap(
        this.headDim,
        values.length / this.headDim,
        (index) => scale.getPixel(values[index]),
      );
    }
    this.shouldRevealQuery = true;
    super.setData(data);
  }

  computeLayout(renderer) {
    const { data, rowViewport } = this;
    const availableHeight = this.height - TABLE_TOP - TABLE_BOTTOM;
    rowViewport.exactCount = clamp(Math.floor(availableHeight / 17), 1, data.tokenCount);
    if (this.shouldRevealQuery) rowViewport.scrollIntoView(data.token);
    this.shouldRevealQuery = false;
    rowViewport.scrollBy(0);
    const pitch = Math.min(34, availableHeight / rowViewport.count);
    const isNarrow = this.width * theme.magnification < NARROW_WIDTH;
    this.columns = isNarrow ? COLUMN_GROUPS[this.columnGroup] : COLUMNS;
    const left = clamp(measureWidestLabel(renderer, data.tokens, 15), 60, isNarrow ? 84 : 130) + 22;
    const vectorColumnCount = this.columns.filter(([, widthWeight]) => widthWeight).length;
    const gap = isNarrow ? 0 : 20; // before the values
    const vectorWidth = (this.width - left - (this.columns.length - vectorColumnCount) * NUMBER_WIDTH - gap) /
      vectorColumnCount;
    let x = left;
    const columns = this.columns.map(([name, widthWeight, colour]) => {
      if (name === "values") x += gap;
      const column = {
        name,
        widthWeight,
        colour,
        x,
        width: widthWeight ? vectorWidth - 10 : NUMBER_WIDTH,
      };
      x += widthWeight ? vectorWidth : NUMBER_WIDTH;
      return column;
    });
    return { left, pitch, columns, top: TABLE_TOP, bottom: TABLE_TOP + rowViewport.count * pitch };
  }

  getRowY(row) {
    return TABLE_TOP + (row - this.rowViewport.first) * this.plot.pitch;
  }

  paint(renderer) {
    const { data, rowViewport } = this;
    const { left, pitch, columns, bottom } = (this.plot = this.computeLayout(renderer));
    if (rowViewport.contains(this.row)) {
      renderer.fillRect(0, this.getRowY(this.row), this.width, pitch, theme.panel);
    }
    for (const column of columns) this.paintColumn(renderer, column);
    for (let row = rowViewport.first; rowViewport.contains(row); row++) {
      const style = {
        isHighlighted: row === this.row,
        size: Math.min(15, pitch - 3),
        align: "right",
        maxWidth: left - 22,
      };
      paintLabel(renderer, data.tokens[row], left - 8, this.getRowY(row + 0.5), style);
    }
    this.paintQueryAndOutput(renderer);
    if (rowViewport.count < rowViewport.total) {
      renderer.drawText(rowViewport.formatRange(), left, bottom + 18, { size: 13, colour: theme.muted });
    }
    this.canvas.style.touchAction = rowViewport.count < rowViewport.total ? "none" : "auto";
    this.canvas.dataset.columns = JSON.stringify(this.plot);
  }

  paintColumn(renderer, { name, widthWeight, colour, x, width }) {
    const { rowViewport, headDim, plot: { pitch, bottom } } = this;
    const style = {
      bold: true,
      colour: theme[colour],
      align: widthWeight ? "left" : "right",
      maxWidth: width - 4,
    };
    renderer.drawText(
      translate(`column_${name}`, { size: headDim }),
      widthWeight ? x : x + width - 8,
      42,
      style,
    );
    for (let row = rowViewport.first; rowViewport.contains(row); row++) {
      if (widthWeight) {
        renderer.drawImage(this.images[name], x, this.getRowY(row) + 1, width, pitch - 2, [
          0,
          row,
          headDim,
          1,
        ]);
      } else this.paintNumber(renderer, name, row, x, this.getRowY(row), pitch);
    }
    this.scales[name]?.paintLegend(renderer, x, bottom + 40, Math.min(width, 170));
    if (widthWeight && this.dimension !== null) {
      const cellWidth = width / headDim;
      renderer.strokeRect(
        x + this.dimension * cellWidth - 1,
        TABLE_TOP,
        cellWidth + 2,
        bottom - TABLE_TOP,
        theme.text,
      );
    }
  }

  /** Paint the query above the keys, and the output below the weighted values. */
  paintQueryAndOutput(renderer) {
    const { left, columns, bottom } = this.plot;
    const [first, last] = [columns[0], columns.at(-1)];
    if (first.name === "keys") {
      const label = `\u2068${this.data.tokens[this.data.token].label}\u2069`;
      const x = first.x + first.width + 10;
      renderer.drawText("q", left - 8, 15, { size: 16, bold: true, colour: theme.query, align: "right" });
      renderer.drawImage(this.images.query, first.x, 3, first.width, 24);
      renderer.drawText(translate("query_of", { label }), x, 15, {
        colour: theme.query,
        maxWidth: this.width - x,
      });
    }
    if (last.name === "weighted") {
      renderer.drawImage(this.images.output, last.x, bottom + 8, last.width, 24);
      renderer.drawText(this.view.getOutputName(), last.x - 8, bottom + 20, { bold: true, align: "right" });
    }
  }

  paintNumber(renderer, name, row, x, y, pitch) {
    const value = this.data[name][row];
    if (name === "weights") {
      renderer.fillRect(x + 8, y + pitch - 4, (NUMBER_WIDTH - 8) * value, 3, theme.accent);
    }
    const style = { size: Math.min(15, pitch - 3), align: "right", bold: name === "weights" };
    renderer.drawText(
      Number.isFinite(value) ? formatNumber(value) : "−∞",
      x + NUMBER_WIDTH - 8,
      y + pitch / 2 - 1,
      style,
    );
  }

  setHover(row, column, dimension) {
    this.column = column;
    this.dimension = dimension;
    broadcastHighlight(row === null ? null : [row]);
  }

  handleHover(x, y) {
    const column = this.plot.columns.findIndex((bounds) => x >= bounds.x && x < bounds.x + bounds.width);
    const bounds = this.plot.columns[column];
    const row = this.rowViewport.getIndexAt((y - TABLE_TOP) / (this.plot.pitch * this.rowViewport.count));
    this.setHover(
      row,
      bounds ? column : null,
      bounds?.widthWeight ? Math.floor(((x - bounds.x) / bounds.width) * this.headDim) : null,
    );
  }

  handleLeave() {
    this.setHover(null, null, null);
  }

  /** Up and down move between keys, left and right between dimensions. Enter moves to the next column. */
  handleArrowKey(rowDelta, columnDelta) {
    const row = clamp(
      this.row === null ? this.rowViewport.first : this.row + rowDelta,
      0,
      this.data.tokenCount - 1,
    );
    this.rowViewport.scrollIntoView(row);
    const column = this.column ?? 1;
    this.setHover(
      row,
      column,
      this.columns[column][1] ? clamp((this.dimension ?? 0) + columnDelta, 0, this.headDim - 1) : null,
    );
  }

  handleEnter() {
    this.column = ((this.column ?? 0) + 1) % this.columns.length;
    this.handleArrowKey(0, 0);
  }

  pan(_dx, dy) {
    const hasMoved = this.rowViewport.scrollBy(-dy / this.plot.pitch);
    if (hasMoved) this.render();
    return hasMoved;
  }
}

class View {
  constructor(root) {
    this.minWidthToMagnify = 1000;
    this.readout = root.appendChild(createReadout());
    this.groupButtons = root.appendChild(
      createElement(
        "div",
        "column-groups",
        ...Object.keys(COLUMN_GROUPS).map((columnGroup) =>
          createButton(columnGroup, columnGroup, () => this.selectColumnGroup(columnGroup))
        ),
      ),
    );
    this.table = new ComputationTable(root, this);
    this.selectColumnGroup(this.table.columnGroup);
  }

  selectColumnGroup(columnGroup) {
    for (const groupButton of this.groupButtons.children) {
      groupButton.ariaPressed = String(groupButton.textContent === columnGroup);
    }
    Object.assign(this.table, { columnGroup, column: null, dimension: null }).render();
  }

  update(data) {
    this.data = data;
    this.table.setData({ ...data, title: translate("hint_arithmetic") });
    this.updateReadout();
  }

  getOutputName() {
    return this.data.isAblated ? translate("head_ablated") : translate("head_output");
  }

  highlightTokens([row = null]) {
    this.table.row = row;
    this.table.render();
    this.updateReadout();
  }

  updateReadout() {
    const { row, column, dimension } = this.table;
    const { data } = this;
    const name = this.table.columns?.[column]?.[0];
    const createNumber = (value, colour = "") => createElement("b", colour, formatNumber(value));
    const getCell = (arrayName) => getSubarray(data[arrayName], row)[dimension];
    const dimensionText = dimension === null ? " " : ` ${translate("dimension", { index: dimension })} `;
    const setReadout = (...parts) => this.readout.replaceChildren(...parts);
    if (row === null && name === "weighted") {
      return setReadout(this.getOutputName(), dimensionText, createNumber(data.output[dimension]));
    }
    if (row === null && name === "keys") {
      return setReadout("q", dimensionText, createNumber(data.query[dimension], "query"));
    }
    if (row === null) return setReadout(createHint(translate("hint_arithmetic")));
    const prefix = [createTokenLabel(data.tokens[row]), dimensionText];
    if (name === "keys" || name === "products") {
      return setReadout(
        ...prefix,
        "q ",
        createNumber(data.query[dimension], "query"),
        " × k ",
        createNumber(getCell("keys"), "key"),
        " = ",
        createNumber(getCell("products")),
      );
    }
    if (name === "values" || name === "weighted") {
      const total = [`; ${translate("column_sum")} `, createNumber(data.sum[dimension])];
      if (data.isAblated) total.push(`; ${this.getOutputName()} `, createNumber(data.output[dimension]));
      return setReadout(
        ...prefix,
        createNumber(data.weights[row]),
        " × v ",
        createNumber(getCell("values"), "value"),
        " = ",
        createNumber(getCell("weighted")),
        ...total,
      );
    }
    if (!Number.isFinite(data.scores[row])) return setReadout(...prefix, translate("masked_key"));
    const createStep = (...parts) => createElement("span", "step", ...parts);
    // Enough digits to reproduce the result on a calculator.
    const exponent = `exp(${formatNumber(data.scores[row], 6)})`;
    setReadout(
      createStep(createTokenLabel(data.tokens[data.token]), " → ", createTokenLabel(data.tokens[row]), ":"),
      createStep("q · k = ", createNumber(data.dots[row]), ";"),
      createStep(`÷ √${data.query.length} → `, createNumber(data.scores[row]), ";"),
      createStep(
        `${exponent} ÷ Σ exp = ${data.exponentials[row]} ÷ ${data.denominator} = `,
        createNumber(data.weights[row]),
      ),
    );
  }
}

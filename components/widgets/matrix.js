/** Format `fraction` as `format_percent` does in Python. */
function formatCellPercent(fraction) {
  if (fraction > 0 && fraction <= 0.005) return "<1%";
  return fraction >= 0.995 && fraction < 1 ? ">99%" : `${formatNumber(100 * fraction, 0)}%`;
}

class View {
  constructor(root, send) {
    this.readout = root.appendChild(createReadout());
    const onSelect = (row, column) => this.data.isClickable && send([row, column]);
    this.heatmap = new Heatmap(root, { onHover: () => this.updateReadout(), onSelect });
  }

  update(data) {
    this.data = data;
    const { values, rows, columns, limit } = data;
    const clipped = values.some((value) => Math.abs(value) > limit * 1.001);
    const scale = new ColourScale(data.signed ? "signed" : "weight", limit, {
      clipped,
      linear: data.isHeadMap || data.linear,
    });
    const image = createBitmap(
      columns.length,
      rows.length,
      (cell) => (Number.isNaN(values[cell]) ? 0 : scale.getPixel(values[cell])),
    );
    this.getValue = (row, column) => values[row * columns.length + column];
    // Presenter mode enlarges the font, and the figure too, up to the window height.
    this.heatmap.setHeight(
      clamp(innerHeight - 310, data.height, data.height * theme.magnification) / theme.magnification,
    );
    const decorate = (renderer, getCellBox) => {
      if (data.asPercent) this.paintPercentages(renderer, getCellBox, scale);
      values.forEach((value, cell) => {
        const box = data.isHeadMap && Number.isNaN(value) &&
          getCellBox(Math.floor(cell / columns.length), cell % columns.length);
        // NaN marks a head that is not computed yet.
        if (box) renderer.fillRect(box[0] + 1, box[1] + 1, box[2] - 2, box[3] - 2, theme.panel);
      });
      if (data.selectedCell && getCellBox(...data.selectedCell)) {
        renderer.strokeRect(...getCellBox(...data.selectedCell), theme.b, 3);
      }
      data.ablatedHeads?.forEach((cell) =>
        getCellBox(...cell) && paintCross(renderer, ...getCellBox(...cell))
      );
    };
    this.heatmap.canvas.style.cursor = data.isClickable ? "pointer" : "";
    this.heatmap.setData({
      ...data,
      image,
      scale,
      decorate,
      value: data.asPercent ? null : this.getValue,
      digits: limit < 0.1 ? 3 : data.digits,
    });
    this.updateReadout();
  }

  paintPercentages(renderer, getCellBox, scale) {
    const { values, columns, texts } = this.data;
    const { cellWidth, cellHeight } = this.heatmap.plot;
    if (cellWidth < 26 || cellHeight < 13) return;
    const size = clamp(Math.min(cellWidth / 3, cellHeight - 2), 10, 15);
    values.forEach((value, cell) => {
      const [row, column] = [Math.floor(cell / columns.length), cell % columns.length];
      const box = getCellBox(row, column);
      if (!box || (!texts && !(Math.abs(value) > 0.005))) return;
      const text = `${texts ? `${texts[row][column]}  ` : ""}${formatCellPercent(value)}`;
      const style = { size, align: "center", colour: scale.getTextColour(value), maxWidth: cellWidth };
      renderer.drawText(text, box[0] + cellWidth / 2, box[1] + cellHeight / 2, style);
    });
  }

  updateReadout() {
    const { row, column } = this.heatmap;
    const { rows, columns, rowTitle, columnTitle, title } = this.data;
    if (row === null || column === null) return this.readout.replaceChildren(createHint(title));
    const describeUnit = (
      axis,
      unit,
    ) => (unit.positions ? [this.heatmap.createUnitLabel(unit)] : [`${axis} `, createTokenLabel(unit)]);
    const [value, margin] = [this.getValue(row, column), this.data.margins?.[row * columns.length + column]];
    const number = createElement(
      "b",
      "",
      Number.isNaN(value) ? "…" : formatNumber(value, this.data.digits === 0 ? 0 : 4),
      Number.isFinite(margin) ? ` ± ${formatNumber(margin)}` : "",
    );
    if (this.data.isHeadMap) return this.readout.replaceChildren(`${formatHeadName(row, column)}  `, number);
    this.readout.replaceChildren(
      ...describeUnit(rowTitle, rows[row]),
      " · ",
      ...describeUnit(columnTitle, columns[column]),
      "  ",
      this.data.texts ? createElement("bdi", "", `${this.data.texts[row][column]}  `) : "",
      number,
    );
  }

  highlightTokens(positions) {
    this.heatmap.highlightTokens(positions);
  }
}

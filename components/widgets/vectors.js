const ROW_HEIGHT = 58;

class VectorBars extends CanvasFigure {
  constructor(parent, onHover) {
    super(parent, "bars");
    this.onHover = onHover;
    this.dimension = null;
  }

  paint(renderer) {
    const left = 104;
    const width = this.width - left - 52;
    this.plot = { left, width };
    this.canvas.dataset.plot = [left, 0, width, this.height].join();
    this.data.rows.forEach(({ label, values, colour, limit, norm }, row) => {
      const middle = (row + 0.5) * ROW_HEIGHT;
      const halfHeight = ROW_HEIGHT / 2 - 4;
      const pitch = width / values.length;
      renderer.drawText(label, 0, middle - 8, {
        bold: true,
        size: 15,
        colour: theme[colour],
        maxWidth: left - 6,
      });
      renderer.drawText(translate("norm", { norm: formatNumber(norm) }), 0, middle + 10, {
        size: 13,
        colour: theme.muted,
        maxWidth: left - 6,
      });
      renderer.fillRect(left, middle, width, 1, theme.border);
      values.forEach((value, index) => {
        renderer.fillRect(
          left + index * pitch,
          middle,
          Math.max(pitch - 1, 0.8),
          -halfHeight * clamp(value / limit, -1, 1),
          theme[colour],
        );
      });
      renderer.drawText(`±${limit}`, this.width, middle, { size: 12, colour: theme.muted, align: "right" });
      if (this.dimension !== null) {
        renderer.fillRect(
          left + (this.dimension + 0.5) * pitch,
          middle - halfHeight,
          1,
          2 * halfHeight,
          theme.text,
        );
      }
    });
  }

  setHover(dimension) {
    this.dimension = dimension;
    this.render();
    this.onHover();
  }

  handleHover(x) {
    this.setHover(
      new AxisViewport(this.data.rows[0].values.length).getIndexAt((x - this.plot.left) / this.plot.width),
    );
  }

  handleLeave() {
    this.setHover(null);
  }

  handleArrowKey(rowDelta, columnDelta) {
    this.setHover(
      clamp((this.dimension ?? -1) + columnDelta + rowDelta, 0, this.data.rows[0].values.length - 1),
    );
  }
}

class View {
  constructor(root) {
    this.readout = root.appendChild(createReadout());
    this.bars = new VectorBars(root, () => this.updateReadout());
  }

  update(data) {
    this.bars.dimension = null;
    this.bars.setHeight(ROW_HEIGHT * data.rows.length + TOOLBAR.height);
    this.bars.setData(data);
    this.updateReadout();
  }

  updateReadout() {
    const { dimension, data } = this.bars;
    if (dimension === null) return this.readout.replaceChildren(createHint(data.title));
    const numbers = data.rows.map((row) =>
      createElement("b", row.colour, `  ${formatNumber(row.values[dimension])}`)
    );
    this.readout.replaceChildren(translate("dimension", { index: dimension }), ...numbers);
  }
}

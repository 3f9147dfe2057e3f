// A sentence, with each word coloured by its attribution and its scores below it.
// Data: {title, units, lines: [{name, values, limit, signed}], selectedIndex}.
// The first line colours the words.

const WORD_HEIGHT = 34;
const LINE_HEIGHT = 24;

class WordScores extends CanvasFigure {
  constructor(parent, view) {
    super(parent, "sentence");
    this.view = view;
    this.hoveredIndex = null;
  }

  /** Compute each word's box, with line wrapping. */
  arrangeContent(renderer) {
    const { units, lines } = this.data;
    this.left = Math.min(
      this.width / 3,
      10 + measureWidestLabel(renderer, lines.map(({ name }) => ({ label: name })), 14),
    );
    const height = WORD_HEIGHT + LINE_HEIGHT * lines.length;
    let [x, y] = [this.left, 0];
    this.boxes = units.map(({ label }) => {
      const width = clamp(renderer.measureText(label, 20, true) + 14, 68, this.width - this.left);
      if (x + width > this.width) [x, y] = [this.left, y + height + 12];
      x += width + 3;
      return [x - width - 3, y, width, height];
    });
    this.contentBottom = y + height + 8;
    return this.contentBottom + LEGEND_HEIGHT;
  }

  paint(renderer) {
    const { units, lines, selectedIndex } = this.data;
    const scales = lines.map(({ signed, limit }) =>
      new ColourScale(signed ? "signed" : "weight", limit, { linear: true })
    );
    this.boxes.forEach(([x, y, width, height], index) => {
      lines.forEach(({ name, values }, line) => {
        const [value, top] = [values[index], y + WORD_HEIGHT + line * LINE_HEIGHT];
        const start = line ? top + 1 : y;
        renderer.fillRect(x, start, width, top + LINE_HEIGHT - start, scales[line].getColour(value));
        const style = { align: "center", colour: scales[line].getTextColour(value), maxWidth: width - 4 };
        if (!line) {
          renderer.drawText(units[index].label, x + width / 2, y + 20, { ...style, size: 20, bold: true });
        }
        renderer.drawText(formatNumber(value), x + width / 2, top + LINE_HEIGHT / 2, style);
        const labelStyle = { align: "right", colour: theme.muted, maxWidth: this.left - 8 };
        if (x === this.left) renderer.drawText(name, x - 8, top + LINE_HEIGHT / 2, labelStyle);
      });
      if (index === selectedIndex || index === this.hoveredIndex) {
        renderer.strokeRect(x, y + 1, width, height - 1, theme.text, index === selectedIndex ? 3 : 1.5);
      }
    });
    const left = this.width < 600 ? 0 : this.left;
    const legendWidth = Math.min(200, this.toolbarLeft - left);
    scales[0].paintLegend(renderer, left, this.contentBottom, legendWidth);
    const remainingWidth = this.toolbarLeft - left - legendWidth - 14;
    if (remainingWidth > 200) {
      renderer.drawText(translate("per_row_scales"), left + legendWidth + 14, this.contentBottom + 6, {
        size: 13,
        colour: theme.muted,
        maxWidth: remainingWidth,
      });
    }
    this.canvas.boxes = this.boxes;
  }

  setHover(index) {
    if (index === this.hoveredIndex) return;
    this.hoveredIndex = index;
    this.canvas.style.cursor = index === null || this.data.isStandalone ? "" : "pointer";
    this.render();
    broadcastHighlight(this.data.units[index]?.positions);
  }

  handleHover(x, y) {
    const index = this.boxes.findIndex((box) => isInside(x, y, box));
    this.setHover(index < 0 ? null : index);
  }

  handleLeave() {
    this.setHover(null);
  }

  handleArrowKey(rowDelta, columnDelta) {
    this.setHover(clamp((this.hoveredIndex ?? -1) + rowDelta + columnDelta, 0, this.boxes.length - 1));
  }

  handleClick() {
    if (this.hoveredIndex !== null) this.view.send(this.hoveredIndex);
  }

  handleEnter() {
    this.handleClick();
  }
}

class View {
  constructor(root, send) {
    this.send = send;
    this.readout = root.appendChild(createReadout());
    this.sentence = new WordScores(root, this);
  }

  update(data) {
    this.readout.replaceChildren(
      createHint([data.title, translate("hint_attribution")].filter(Boolean).join(" · ")),
    );
    this.sentence.setData(data);
  }

  highlightTokens(positions) {
    const index = findUnitIndex(this.sentence.data.units, positions);
    if (index === this.sentence.hoveredIndex) return;
    this.sentence.hoveredIndex = index;
    this.sentence.render();
  }
}

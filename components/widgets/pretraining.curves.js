/** Training curves, dashed for a second run, with a vertical line at the displayed snapshot. */
class TrainingCurves extends CanvasFigure {
  constructor(parent, view) {
    super(parent, "curves");
    this.view = view;
  }

  arrangeContent() {
    this.columnCount = this.width < 760 ? 2 : this.data.panels.length;
    this.rowPitch = 128 / theme.magnification; // leaves room for the heads in presenter mode
    this.contentBottom = this.rowPitch * Math.ceil(this.data.panels.length / this.columnCount);
    return this.contentBottom + (this.width < 760 ? 18 * this.data.runs.length + 8 : 24);
  }

  paint(renderer) {
    const pitch = this.width / this.columnCount;
    this.plots = this.data.panels.map((panel, index) => {
      const plot = {
        left: (index % this.columnCount) * pitch + 38,
        top: Math.floor(index / this.columnCount) * this.rowPitch + 24,
      };
      this.paintPanel(
        renderer,
        panel,
        Object.assign(plot, { width: pitch - 54, height: this.rowPitch - 42 }),
      );
      return plot;
    });
    let [x, y] = [2, this.contentBottom + 10];
    this.data.runs.forEach(({ name }, run) => {
      renderer.drawPolyline([[x, y], [x + 24, y]], this.getLineStyle(run));
      const maxWidth = this.width < 760 ? this.toolbarLeft - 32 : this.toolbarLeft / 2 - 40;
      renderer.drawText(name, x + 30, y, { size: 13, colour: theme.muted, maxWidth });
      if (this.width < 760) y += 18;
      else x += Math.min(maxWidth, renderer.measureText(name, 13)) + 50;
    });
  }

  getLineStyle(runIndex) {
    return runIndex
      ? { stroke: theme.b, lineWidth: 2.5, dash: [6, 4] }
      : { stroke: theme.accent, lineWidth: 3 };
  }

  paintPanel(renderer, panel, { left, top, width, height }) {
    const { name, title, chanceLevel, chanceText, valueTexts, fixedMax } = panel;
    const { runs, steps } = this.data;
    const yMax = fixedMax ??
      Math.ceil(Math.max(chanceLevel * 1.1, ...runs.flatMap((run) => run[name] ?? [])));
    const toPoint = (step, value) => [left + (width * step) / steps, top + height * (1 - value / yMax)];
    const tickStyle = { size: 12, colour: theme.muted, align: "right" };
    const { snapshotIndex: index } = this.view;
    renderer.drawText(title, left - 36, top - 14, { bold: true, maxWidth: width - 6 });
    renderer.drawText(valueTexts[index], left + width, top - 14, {
      bold: true,
      colour: theme.accent,
      align: "right",
    });
    renderer.fillRect(left, top, width, height, theme.panel);
    for (const value of [0, yMax]) {
      const text = fixedMax ? `${100 * value}%` : `${value}`;
      renderer.drawText(text, left - 4, toPoint(0, value)[1] + (value ? 5 : -4), tickStyle);
    }
    renderer.drawText(translate("step", { step: steps }), left + width, top + height + 9, tickStyle);
    if (chanceLevel) {
      const y = toPoint(0, chanceLevel)[1];
      renderer.drawPolyline([[left, y], [left + width, y]], { stroke: theme.muted, dash: [2, 3] });
      renderer.drawText(
        `${translate("chance_level")} ${chanceText}`,
        left + width - 3,
        y + 9,
        tickStyle,
      );
    }
    const currentPoint = toPoint(runs[0].step[index], runs[0][name][index]);
    renderer.drawLines([[currentPoint[0], top, currentPoint[0], top + height]], theme.border, 1.5);
    for (const run of range(runs.length).reverse()) {
      const values = runs[run][name];
      if (values) {
        renderer.drawPolyline(
          values.map((value, snapshotIndex) => toPoint(runs[run].step[snapshotIndex], value)),
          this.getLineStyle(run),
        );
      }
    }
    renderer.drawCircle(...currentPoint, 4, theme.accent);
  }

  handleClick(x) {
    const plot = this.plots.findLast(({ left }) => x >= left - 38);
    const step = ((x - plot.left) / plot.width) * this.data.steps;
    const distances = this.data.runs[0].step.map((snapshotStep) => Math.abs(snapshotStep - step));
    this.view.showSnapshot(distances.indexOf(Math.min(...distances)));
  }

  handleArrowKey(rowDelta, columnDelta) {
    this.view.showSnapshot(this.view.snapshotIndex + rowDelta + columnDelta);
  }
}

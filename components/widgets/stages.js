const ROW_PITCH = 22;

/** One token's vector at each stage. Data: {stages: [{name, title, shape, parameters, values, limit, ...}],
 *  selectedStage}. */
class StageVectors extends CanvasFigure {
  constructor(parent, view) {
    super(parent, "stages");
    this.view = view;
  }

  setData(data) {
    this.images = data.stages.map(({ values, limit, signed }) => {
      const scale = new ColourScale(signed ? "signed" : "weight", limit);
      const foldedWidth = Math.ceil(values.length / 4);
      const [columnCount, rowCount] = values.length > 256 && values.length % 4 === 0
        ? [foldedWidth, 4]
        : [values.length, 1];
      // Long vectors fill four rows in column-major order, so that indices still increase from left to right.
      return {
        rowCount,
        image: createBitmap(
          columnCount,
          rowCount,
          (pixel) =>
            scale.getPixel(values[(pixel % columnCount) * rowCount + Math.floor(pixel / columnCount)]),
        ),
      };
    });
    this.contentHeight = 20 + ROW_PITCH * data.stages.length;
    this.setHeight(this.contentHeight + TOOLBAR.height);
    super.setData(data);
  }

  paint(renderer) {
    const isNarrow = this.width < 520;
    const left = isNarrow ? 180 : 196;
    const width = this.width - left - (isNarrow ? 0 : 170);
    this.plot = { left, width };
    this.canvas.dataset.plot = [left, 20, width, this.contentHeight - 20].join();
    const captionStyle = { size: 13, colour: theme.muted, align: "right" };
    renderer.drawText(this.data.title, left, 9, { ...captionStyle, align: "left", maxWidth: width });
    if (!isNarrow) {
      Object.entries({ shape: 72, parameters: 2 }).forEach(([name, x]) =>
        renderer.drawText(translate(name), this.width - x, 9, captionStyle)
      );
    }
    this.data.stages.forEach((stage, row) => {
      const y = 20 + row * ROW_PITCH;
      const middle = y + ROW_PITCH / 2;
      const isSelected = stage.name === this.data.selectedStage;
      if (isSelected) renderer.fillRect(0, y, this.width, ROW_PITCH, theme.panel);
      if (isSelected) renderer.fillRect(0, y, 3, ROW_PITCH, theme.accent);
      if (stage.nonlinear) renderer.drawText("∿", 7, middle, { size: 17, bold: true, colour: theme.b });
      renderer.drawText(stage.title, 26, middle, {
        size: 15,
        bold: isSelected,
        colour: theme[stage.colour],
        maxWidth: left - 32,
      });
      renderer.drawImage(this.images[row].image, left, y + 3, width, ROW_PITCH - 6);
      renderer.strokeRect(left, y + 3, width, ROW_PITCH - 6, theme.border);
      if (isNarrow) return;
      renderer.drawText(stage.shape, this.width - 72, middle, { ...captionStyle, maxWidth: 92 });
      renderer.drawText(stage.parameters, this.width - 2, middle, { ...captionStyle, maxWidth: 66 });
    });
  }

  handleHover(x, y) {
    const row = Math.floor((y - 20) / ROW_PITCH);
    const fraction = (x - this.plot.left) / this.plot.width;
    if (!this.images[row] || fraction < 0 || fraction >= 1) return this.handleLeave();
    const { rowCount, image } = this.images[row];
    const pixelRow = clamp(
      Math.floor((((y - 23) - row * ROW_PITCH) / (ROW_PITCH - 6)) * rowCount),
      0,
      rowCount - 1,
    );
    this.view.updateReadout(this.data.stages[row], Math.floor(fraction * image.width) * rowCount + pixelRow);
  }

  handleLeave() {
    this.view.updateReadout();
  }

  handleClick(_x, y) {
    const stage = this.data.stages[Math.floor((y - 20) / ROW_PITCH)];
    if (stage) this.view.send(stage.name);
  }

  handleArrowKey(rowDelta) {
    const { stages, selectedStage } = this.data;
    const next = stages[stages.findIndex((stage) => stage.name === selectedStage) + rowDelta];
    if (rowDelta && next) this.view.send(next.name);
  }
}

class View {
  constructor(root, send) {
    this.send = send;
    this.readout = root.appendChild(createReadout());
    this.stages = new StageVectors(root, this);
  }

  update(data) {
    this.stages.setData(data);
    this.updateReadout();
  }

  updateReadout(stage, index) {
    if (!stage) return this.readout.replaceChildren(createHint(translate("hint_stages")));
    const indexText = stage.signed ? translate("dimension", { index }) : `${translate("key")} ${index}:`;
    this.readout.replaceChildren(
      `${stage.title} · ${indexText} `,
      createElement("b", "", formatNumber(stage.values[index])),
    );
  }
}

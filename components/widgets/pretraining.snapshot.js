const KEY_LABEL_SIZE = 13; // of the mask and its noun, when the other tokens have no label

/** Every head's attention on the fixed sentence, beside the predictions for its masked token. */
class SnapshotHeads extends CanvasFigure {
  /** @type {[number, number, number, number]} */
  predictionBox = [0, 0, 0, 0];

  constructor(parent, view) {
    super(parent, "heads");
    this.view = view;
  }

  arrangeContent() {
    const [, layerCount, headCount] = this.data.attention.shape;
    this.isNarrow = this.width < 560;
    this.mapSize = Math.min(116, (this.width - 58 - (this.isNarrow ? 0 : 180)) / headCount - 6);
    this.contentBottom = 50 + layerCount * (this.mapSize + 18);
    return Math.max(this.contentBottom + (this.isNarrow ? 160 : 0), 170) + LEGEND_HEIGHT - 4;
  }

  getMapOrigin(layer, head) {
    return [58 + head * (this.mapSize + 6), 50 + layer * (this.mapSize + 18)];
  }

  /** Return the axis labels: every token if the cells fit readable text, else only the mask and its noun. */
  getTokenLabels(cellSize) {
    const { tokens, mask, sourceToken, isPresenterMode } = this.data;
    const keyPositions = [mask, sourceToken ?? mask];
    const labelsAll = cellSize >= (isPresenterMode ? 12 : 9.5);
    const size = labelsAll ? clamp(cellSize, 10, 12) : KEY_LABEL_SIZE;
    const middle = (keyPositions[0] + keyPositions[1]) / 2;
    return (labelsAll ? range(tokens.length) : [...new Set(keyPositions)]).map((position) => {
      const distance = (position - middle) * cellSize;
      // Two labels of nearby positions move apart until they do not overlap.
      const shift = labelsAll ? 0 : Math.sign(distance) * Math.max(0, size / 2 - Math.abs(distance));
      const bold = keyPositions.includes(position);
      const style = { size, bold, colour: bold ? theme.b : theme.muted };
      return { token: tokens[position], offset: (position + 0.5) * cellSize + shift, style };
    });
  }

  paint(renderer) {
    const { mask } = this.data;
    const maps = getSubarray(this.data.attention, this.view.snapshotIndex);
    const [layerCount, headCount, tokenCount] = maps.shape;
    const [scale, cellSize] = [new ColourScale("weight", 1), this.mapSize / tokenCount];
    const labels = this.getTokenLabels(cellSize);
    for (const layer of range(layerCount)) {
      for (const head of range(headCount)) {
        const [x, y] = this.getMapOrigin(layer, head);
        const weights = getSubarray(maps, layer, head);
        renderer.drawImage(
          createBitmap(tokenCount, tokenCount, (index) => scale.getPixel(weights[index])),
          x,
          y,
          this.mapSize,
          this.mapSize,
        );
        renderer.strokeRect(x, y + mask * cellSize, this.mapSize, cellSize, theme.b, 1.5);
        renderer.drawText(formatHeadName(layer, head), x + this.mapSize / 2, y + this.mapSize + 9, {
          size: 12,
          align: "center",
        });
        labels.forEach(({ token, offset, style }) => {
          if (!head) renderer.drawText(token, x - 4, y + offset, { ...style, align: "right", maxWidth: 52 });
          const orientation = isOneWideCharacter(token)
            ? { align: "center" }
            : { angle: -Math.PI / 2, maxWidth: 46 };
          if (!layer) {
            renderer.drawText(token, x + offset, y - (orientation.angle ? 3 : 8), {
              ...style,
              ...orientation,
            });
          }
        });
      }
    }
    scale.paintLegend(renderer, 58, this.height - 26, Math.min(160, this.toolbarLeft - 58));
    const [left, top] = this.isNarrow
      ? [58, this.contentBottom + 14]
      : [this.getMapOrigin(0, headCount)[0] + 8, 40];
    this.paintPredictions(renderer, left, top);
  }

  paintPredictions(renderer, left, top) {
    const width = Math.min(230, this.width - left - 4);
    this.predictionBox = [left, top + 17, width, 25 * this.data.predictions[0].length];
    renderer.drawText(this.data.predictionTitle, left, top, { bold: true, maxWidth: width });
    this.data.predictions[this.view.snapshotIndex].forEach(([word, probability, text], rank) => {
      const y = top + 28 + 25 * rank;
      renderer.fillRect(left, y - 11, width, 22, theme.panel);
      renderer.drawRoundedRect(left, y - 11, width * probability, 22, {
        fill: theme.accent,
        opacity: 0.4,
        radius: 0,
      });
      renderer.drawText(word, left + 5, y, { size: 16, bold: !rank, maxWidth: width - 70 });
      renderer.drawText(text, left + width - 4, y, { align: "right" });
    });
  }

  handleHover(x, y) {
    const { tokens, attention, predictions } = this.data;
    if (isInside(x, y, this.predictionBox)) {
      const rank = Math.floor((y - this.predictionBox[1]) / 25);
      const [word, probability] = predictions[this.view.snapshotIndex][rank];
      const number = createElement("b", "", ` ${formatNumber(probability)}`);
      return this.view.updateReadout(createElement("bdi", "", word), number);
    }
    const [left, top] = this.getMapOrigin(0, 0);
    const head = Math.floor((x - left) / (this.mapSize + 6));
    const layer = Math.floor((y - top) / (this.mapSize + 18));
    const [key, query] = [x, y].map((coordinate, axis) =>
      Math.floor(((coordinate - this.getMapOrigin(layer, head)[axis]) / this.mapSize) * tokens.length)
    );
    const isInMap = [layer, head, query, key].every((index, axis) =>
      index >= 0 && index < attention.shape[axis + 1]
    );
    if (!isInMap) return this.handleLeave();
    const weight = getSubarray(attention, this.view.snapshotIndex, layer, head, query)[key];
    this.view.updateReadout(
      `${formatHeadName(layer, head)}  `,
      createElement("bdi", "", tokens[query]),
      " → ",
      createElement("bdi", "", tokens[key]),
      createElement("b", "", ` ${formatNumber(weight)}`),
    );
  }

  handleLeave() {
    this.view.updateReadout();
  }
}

/** Token embeddings in 2D, coloured by category. A label that would overlap another is omitted. */
class EmbeddingScatter extends CanvasFigure {
  constructor(parent, view) {
    super(parent, "map");
    this.view = view;
    this.element.style.minHeight = "280px";
  }

  paint(renderer) {
    const { plottedWords, categories } = this.data;
    const points = getSubarray(this.data.points, this.view.snapshotIndex);
    const extent = Math.max(...points.map(Math.abs)) * 1.08;
    renderer.drawText(translate("word_embeddings"), 2, 10, { bold: true, maxWidth: this.width - 4 });
    let [x, y] = [4, 32];
    categories.forEach((category, index) => {
      const width = renderer.measureText(category, 13) + 24;
      if (x + width > this.width) [x, y] = [4, y + 17];
      renderer.drawCircle(x + 4, y, 4, getSeriesColour(index));
      renderer.drawText(category, x + 12, y, { size: 13, colour: theme.muted });
      x += width;
    });
    const [top, height] = [y + 12, this.height - y - 12 - TOOLBAR.height];
    renderer.strokeRect(1, top, this.width - 2, height, theme.border);
    this.positions = plottedWords.map((_, word) => [
      this.width / 2 + (points[2 * word] / extent) * (this.width / 2 - 30),
      top + height / 2 + 4 - (points[2 * word + 1] / extent) * (height / 2 - 12),
    ]);
    plottedWords.forEach(([, category], word) =>
      renderer.drawCircle(...this.positions[word], 4, getSeriesColour(category))
    );
    const labelBounds = [];
    plottedWords.forEach(([text], word) => {
      const [[x, y], halfWidth] = [this.positions[word], Math.min(30, renderer.measureText(text, 13) / 2)];
      const isNear = ([left, top, otherHalfWidth]) =>
        Math.abs(left - x) < halfWidth + otherHalfWidth + 3 && Math.abs(top - y) < 14;
      if (labelBounds.some(isNear)) return;
      labelBounds.push([x, y, halfWidth]);
      renderer.drawText(text, x, y - 10, { size: 13, align: "center", maxWidth: 60 });
    });
  }

  handleHover(x, y) {
    const nearbyWords = this.data.plottedWords.filter((_, word) =>
      Math.hypot(this.positions[word][0] - x, this.positions[word][1] - y) < 10
    );
    this.view.updateReadout(...nearbyWords.flatMap(([word]) => [createElement("bdi", "", word), " "]));
  }

  handleLeave() {
    this.view.updateReadout();
  }
}

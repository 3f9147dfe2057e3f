// One residual stream per token: embeddings, contributions in each layer, and output (overview.output.js).

const HEADINGS_HEIGHT = 44;
const MIN_CONTRIBUTION = 0.02; // smaller contributions are not drawn
const TABLE_SYMBOLS = { token: "E", segment: "S", position: "P" };
const PAGE_HEADER_HEIGHT = 186; // of the navigation, the input bar, the headline and the toolbar
const MIN_OUTLINED_PITCH = 17; // closer rows are drawn without outlines
const isCollapsed = (row) => row.positions.length > 1;
const formatPercent = (fraction, digits = 0) => `${formatNumber(100 * fraction, digits)}%`;
const createRowLabel = (row) =>
  isCollapsed(row) ? translate("collapsed_tokens", { count: row.positions.length }) : createTokenLabel(row);

/** Return points along an S-curve from (x1, y1) to (x2, y2), up to the fraction `progress`. */
function computeCurvePoints(x1, y1, x2, y2, progress = 1) {
  return range(17).map((step) => {
    const t = (progress * step) / 16;
    return [x1 + (x2 - x1) * t * (1.5 - 1.5 * t + t * t), y1 + (y2 - y1) * t * t * (3 - 2 * t)];
  });
}

class ResidualStreams {
  /** @param {OverviewFigure} figure */
  constructor(figure, view) {
    const { width, data } = figure;
    this.figure = figure;
    this.view = view;
    this.data = data;
    this.isNarrow = width < 720;
    this.layerCount = data.layerCount;
    this.completedLayerCount = data.contributions.shape[0];
    const rowWeights = data.rows.map((row) => (isCollapsed(row) ? 0.62 : 1));
    const total = rowWeights.reduce((a, b) => a + b);
    // Fit the expanded layer on screen if possible, and otherwise at least the predictions below the rows.
    const hasHorizontalDiagram = figure.reservesLayer && width >= MIN_HORIZONTAL_WIDTH;
    const availableHeight = (innerHeight - PAGE_HEADER_HEIGHT) / theme.magnification - HEADINGS_HEIGHT - 52 -
      (hasHorizontalDiagram ? DIAGRAM_HEIGHT + 14 : 56);
    // A collapsed row is lower than the others, and its label would overlap theirs at the smallest pitch.
    const minPitch = this.isNarrow ? 21 : data.rows.some(isCollapsed) ? 18 : 13;
    this.pitch = clamp(availableHeight / total, minPitch, this.isNarrow ? 27 : 38);
    this.isDense = this.pitch < MIN_OUTLINED_PITCH;
    this.output = new OutputPanel(this);
    this.top = this.output.isAbove ? this.output.height + 36 : 0;
    const rowsHeight = Math.max(total * this.pitch, this.isNarrow ? 0 : this.output.height - 20);
    let y = this.top + HEADINGS_HEIGHT + 4 + (rowsHeight - total * this.pitch) / 2;
    this.ys = rowWeights.map((weight) => (y += weight * this.pitch) - (weight * this.pitch) / 2);
    this.contentBottom = this.top + HEADINGS_HEIGHT + rowsHeight + 26;

    this.tokenWidth = this.isNarrow ? 74 : 98;
    this.badgeWidths = { token: 60, segment: 32, position: 40 };
    if (this.isNarrow) this.badgeWidths = { token: 7, segment: 7, position: 7 };
    this.badgeGap = this.isNarrow ? 2 : 12;
    const badgesWidth = Object.keys(data.ids).reduce(
      (sum, part) => sum + this.badgeWidths[part] + this.badgeGap,
      0,
    );
    this.left = this.tokenWidth + (this.isNarrow ? badgesWidth + 10 : Math.max(badgesWidth, 124) + 20);
    this.right = width - (this.isNarrow ? 12 : clamp(width * 0.2, 200, 280));
    this.columnWidth = (this.right - this.left) / this.layerCount;
    const { predictions } = data.output;
    // Rotate the predictions if the columns are too narrow for horizontal labels.
    this.isRotated = this.columnWidth < 50 && predictions.some(([word]) => [...word].length > 1);
    this.predictionHeight = predictions.length ? (this.isRotated ? 68 : 26) : 0;
    const isOutputBelow = this.isNarrow && !this.output.isAbove;
    this.height = this.contentBottom + this.predictionHeight + (isOutputBelow ? this.output.height + 28 : 0);
  }

  getLayerX(layer) {
    return this.left + layer * this.columnWidth;
  }

  /** Return [left, right, y], where the connector to the diagram of `layer` starts, or null if narrow. */
  getConnectorOrigin(layer) {
    return this.isNarrow ? null : [this.getLayerX(layer) + 2, this.getLayerX(layer + 1) - 2, this.height];
  }

  get layerProgress() {
    return this.view.layerProgress ?? this.completedLayerCount;
  }

  /** Whether the active row is the masked token that the predictions are for. */
  get isPredictedTokenActive() {
    return this.data.rows[this.view.activeRow].positions[0] === this.data.output.maskedPosition;
  }

  paint(renderer) {
    this.paintHeadings(renderer);
    range(this.layerCount).forEach((layer) => this.paintColumn(renderer, layer));
    this.data.rows.forEach((row, index) =>
      isCollapsed(row) ? this.paintCollapsedRow(renderer, row, index) : this.paintToken(renderer, row, index)
    );
    this.paintContributions(renderer);
    this.paintPredictions(renderer);
    if (!this.isNarrow) this.paintLegend(renderer);
    if (this.layerProgress >= this.completedLayerCount) this.output.paint(renderer);
  }

  paintHeadings(renderer) {
    const { headings } = this.data;
    const headingSpans = [
      ["tokens", 0, this.tokenWidth, "embeddings"],
      ["layers", this.left, this.right, "parameters"],
    ];
    if (!this.isNarrow) headingSpans.push(["embeddings", this.tokenWidth, this.left, "embeddings"]);
    for (const [name, from, to, page] of headingSpans) {
      this.paintHeading(renderer, headings[name], from, to, this.top, page);
    }
  }

  paintHeading(renderer, [title, size], from, to, y, page) {
    const style = { align: "center", maxWidth: to - from - 4 };
    const colour = this.figure.isHovered(title) ? theme.accent : theme.text;
    renderer.drawText(title, (from + to) / 2, y + 13, { ...style, size: 16, bold: true, colour });
    renderer.drawText(size, (from + to) / 2, y + 31, { ...style, size: 13, colour: theme.muted });
    this.figure.addHitRegion([from, y, to - from, 40], {
      name: title,
      describe: () => [`${title} · ${size}`, createClickHint(page)],
      message: { target: page },
      navigatesAway: true,
    });
  }

  paintColumn(renderer, layer) {
    const { layerProgress } = this.view;
    const isExpanded = this.data.layer?.index === layer;
    const isHighlighted = layerProgress === null ? isExpanded : Math.ceil(layerProgress) - 1 === layer;
    const gap = this.columnWidth > 30 ? 2 : 0.5;
    const box = [
      this.getLayerX(layer) + gap,
      this.top + HEADINGS_HEIGHT,
      this.columnWidth - 2 * gap,
      this.contentBottom - this.top - HEADINGS_HEIGHT,
    ];
    const name = `L${layer}`;
    if (layer >= this.completedLayerCount) return renderer.drawRoundedRect(...box, { stroke: theme.border });
    renderer.drawRoundedRect(...box, { fill: theme.panel });
    if (isHighlighted) renderer.drawRoundedRect(...box, { fill: theme.accent, opacity: 0.13 });
    if (isHighlighted || this.figure.isHovered(name)) {
      renderer.drawRoundedRect(...box, { stroke: theme.accent, lineWidth: 1.5 });
    }
    const middle = this.getLayerX(layer + 0.5);
    if (this.columnWidth >= 18 || layer % 2 === 0) {
      const style = { size: this.columnWidth > 30 ? 13 : 11, align: "center", bold: isHighlighted };
      const colour = isHighlighted ? theme.accent : theme.muted;
      renderer.drawText(this.columnWidth > 26 ? name : `${layer}`, middle, this.contentBottom - 11, {
        ...style,
        colour,
      });
    }
    const ablatedCount = this.data.ablatedHeads[layer].length;
    if (ablatedCount) {
      const style = { size: 13, bold: true, align: "center", colour: theme.value };
      renderer.drawText(this.columnWidth > 24 ? `×${ablatedCount}` : "×", middle, box[1] + 8, style);
    }
    this.figure.addHitRegion(box, {
      name,
      describe: () => [...this.describeLayer(layer), createClickHint(isExpanded ? "none" : "layer")],
      message: { target: isExpanded ? "none" : "layer", layer },
    });
  }

  paintCollapsedRow(renderer, row, index) {
    const y = this.ys[index];
    const style = { size: 11, align: "center", colour: theme.muted, maxWidth: this.tokenWidth };
    renderer.drawText(`⋯ ${row.positions.length} ⋯`, this.tokenWidth / 2, y, style);
    renderer.drawPolyline([[this.left, y], [this.right, y]], { stroke: theme.border, dash: [2, 4] });
  }

  paintToken(renderer, row, index) {
    const [y, token] = [this.ys[index], row.positions[0]];
    const height = this.isDense ? this.pitch : Math.min(this.pitch * 0.86, 26);
    const isActive = index === this.view.activeRow;
    const isSelected = token === this.view.focus;
    renderer.drawLines(
      [[this.tokenWidth, y, this.right, y]],
      isActive ? theme.accent : theme.border,
      isActive ? 2 : 1,
    );
    const box = [1, y - height / 2, this.tokenWidth - 2, height];
    let fill = isActive || this.data.output.span.includes(token) ? theme.highlight : theme.background;
    if (isSelected) fill = theme.accent;
    const outlineColour = isSelected ? theme.accent : theme.border;
    renderer.drawRoundedRect(...box, { fill, stroke: this.isDense ? undefined : outlineColour });
    renderer.drawText(row.label, this.tokenWidth / 2, y + 1, {
      size: clamp(height - 2, 13, 17),
      align: "center",
      bold: isSelected,
      colour: isSelected ? theme.background : getSegmentColour(row),
      maxWidth: this.tokenWidth - 8,
    });
    this.figure.addHitRegion([0, y - this.pitch / 2, this.tokenWidth, this.pitch], {
      name: `token ${token}`,
      row: index,
      describe: () => [createTokenLabel(row), ` #${token}`, createClickHint("token")],
      message: { target: "token", token },
    });
    this.paintEmbeddings(renderer, index, height);
  }

  paintEmbeddings(renderer, index, height) {
    const { ids, ablatedParts, rows, labels } = this.data;
    const [y, start] = [this.ys[index], this.tokenWidth + (this.isNarrow ? 4 : 12)];
    const parts = Object.keys(ids);
    let x = start;
    for (const part of parts) {
      const [width, isAblated] = [this.badgeWidths[part], ablatedParts.includes(part)];
      const box = [x, y - height / 2 + 0.5, width, height - 1];
      const colour = isAblated ? theme.border : theme[part];
      if (part !== parts[0]) renderer.fillRect(x - this.badgeGap, y - 2, this.badgeGap, 4, theme.background);
      renderer.drawRoundedRect(...box, { fill: theme.background });
      renderer.drawRoundedRect(...box, { fill: colour, opacity: this.isNarrow ? 0.6 : 0.13 });
      if (!this.isDense) renderer.drawRoundedRect(...box, { stroke: colour });
      if (!this.isNarrow) {
        const style = { size: this.isDense ? 11 : 13, align: "center", maxWidth: width - 4 };
        const text = isAblated ? "×" : `${TABLE_SYMBOLS[part]}[${ids[part][index]}]`;
        renderer.drawText(text, x + width / 2, y + 1, { ...style, colour: isAblated ? theme.value : colour });
        if (part !== parts[0]) {
          renderer.drawText("+", x - this.badgeGap / 2, y, { ...style, colour: theme.muted });
        }
      }
      x += width + this.badgeGap;
    }
    const createTerm = (part) =>
      createElement(
        "span",
        part,
        ablatedParts.includes(part)
          ? `${TABLE_SYMBOLS[part]} ×`
          : labels[part].replace("{id}", ids[part][index]),
      );
    const describeSum = () =>
      parts.flatMap((part, partIndex) => [partIndex ? " + " : ": ", createTerm(part)]);
    this.figure.addHitRegion([start, y - this.pitch / 2, x - start, this.pitch], {
      name: `embeddings ${rows[index].positions[0]}`,
      row: index,
      describe: () => [createTokenLabel(rows[index]), ...describeSum(), createClickHint("embeddings")],
      message: { target: "embeddings", token: rows[index].positions[0] },
      navigatesAway: true,
    });
  }

  getCurveWidth(contribution) {
    return Math.max(0.8, contribution * Math.min(30, 1.15 * this.pitch, 0.9 * this.columnWidth));
  }

  paintCurve(renderer, points, contribution, colour = theme.accent) {
    renderer.drawPolyline(points, {
      stroke: colour,
      lineWidth: this.getCurveWidth(contribution),
      opacity: Math.min(0.9, 0.22 + 1.7 * contribution),
    });
  }

  paintContributions(renderer) {
    const to = this.view.activeRow;
    this.curves = [];
    for (const layer of range(Math.ceil(this.layerProgress))) {
      getSubarray(this.data.contributions, layer, to).forEach((contribution, from) => {
        if (contribution < MIN_CONTRIBUTION) return;
        const progress = Math.min(1, this.layerProgress - layer);
        const points = computeCurvePoints(
          this.getLayerX(layer),
          this.ys[from],
          this.getLayerX(layer + 1),
          this.ys[to],
          progress,
        );
        const name = `curve ${layer} ${from}`;
        const colour = isCollapsed(this.data.rows[from]) ? theme.border : theme.accent;
        this.paintCurve(renderer, points, contribution, this.figure.isHovered(name) ? theme.b : colour);
        this.curves.push({ name, points, contribution, layer, from, to });
      });
    }
    const radius = clamp(this.columnWidth / 12, 1.2, 2.6);
    this.data.rows.forEach((row, index) => {
      for (const layer of isCollapsed(row) ? [] : range(Math.floor(this.layerProgress) + 1)) {
        const [size, colour] = index === to ? [2 * radius, theme.accent] : [radius, theme.muted];
        renderer.drawCircle(this.getLayerX(layer), this.ys[index], size, colour);
      }
    });
    this.figure.canvas.curves = this.curves;
  }

  findCurveAt(x, y) {
    const getDistance = ({ points, contribution }) => {
      const distances = points.slice(1).map((end, step) => distanceToSegment(x, y, points[step], end));
      return Math.min(...distances) - this.getCurveWidth(contribution) / 2;
    };
    const layerCurves = this.curves.filter(({ layer }) =>
      x >= this.getLayerX(layer) && x < this.getLayerX(layer + 1)
    );
    const [nearest] = layerCurves.filter((curve) => getDistance(curve) < 2).sort((a, b) =>
      getDistance(a) - getDistance(b)
    );
    if (!nearest) return null;
    const { name, layer, from, to, contribution } = nearest;
    const { rows } = this.data;
    const [heads, fractions] = [this.data.topHeads, this.data.headFractions].map((array) =>
      getSubarray(array, layer, to, from)
    );
    const topHeads = [...heads].map((head, rank) => `H${head} ${formatPercent(fractions[rank])}`).join(", ");
    return {
      name,
      describe: () => [
        `L${layer}: `,
        createRowLabel(rows[from]),
        " → ",
        createRowLabel(rows[to]),
        createElement("b", "", ` ${formatNumber(contribution)}`),
        ` · ${translate("top_heads", { heads: topHeads })}`,
        createClickHint("head"),
      ],
      message: {
        target: "head",
        layer,
        head: heads[0],
        source: isCollapsed(rows[from]) ? null : rows[from].positions[0],
      },
      navigatesAway: true,
    };
  }

  describeLayer(layer) {
    const { rows, output } = this.data;
    const contributions = getSubarray(this.data.contributions, layer, this.view.activeRow);
    const sources = range(contributions.length).filter((from) => contributions[from] > 0).sort((a, b) =>
      contributions[b] - contributions[a]
    );
    const content = sources.slice(0, 3).flatMap((from, rank) => [
      rank ? " · " : " ← ",
      createRowLabel(rows[from]),
      createElement("b", "", ` ${formatNumber(contributions[from])}`),
    ]);
    if (!content.length) content.push(` ← ${translate("no_contributions")}`);
    const prediction = this.isPredictedTokenActive && output.predictions[layer];
    if (prediction) {
      content.push(
        ` │ ${translate("top_prediction")}: `,
        createElement("bdi", "", prediction[0]),
        ` ${prediction[1]}`,
      );
    }
    return [`L${layer}: `, createRowLabel(rows[this.view.activeRow]), ...content];
  }

  paintPredictions(renderer) {
    const { predictions } = this.data.output;
    if (!predictions.length || !this.isPredictedTokenActive) return;
    const y = this.contentBottom + 14;
    renderer.drawText(translate("top_prediction"), this.left - 8, y, {
      align: "right",
      colour: theme.muted,
      maxWidth: this.left - 10,
    });
    predictions.slice(0, Math.floor(this.layerProgress)).forEach(([word], layer) => {
      const isFinal = word === predictions.at(-1)[0];
      const style = { bold: isFinal, colour: isFinal ? theme.accent : theme.muted };
      const x = this.getLayerX(layer + 0.5);
      const horizontalStyle = { size: 15, align: "center", maxWidth: Math.max(12, this.columnWidth - 5) };
      const rotatedStyle = {
        size: clamp(this.columnWidth - 1, 9, 14),
        align: "right",
        angle: -Math.PI / 2,
        maxWidth: 62,
      };
      renderer.drawText(word, x, this.isRotated ? this.contentBottom + 4 : y, {
        ...style,
        ...(this.isRotated ? rotatedStyle : horizontalStyle),
      });
    });
    this.figure.addHitRegion([0, this.contentBottom, this.right, this.predictionHeight], {
      name: "predictions",
      describe: () => [translate("top_prediction"), createClickHint("masked")],
      message: { target: "masked", token: this.data.output.maskedPosition },
      navigatesAway: true,
    });
  }

  paintLegend(renderer) {
    const [y, style] = [this.contentBottom - 10, { size: 12, colour: theme.muted }];
    const label = this.data.labels.contribution;
    renderer.drawText(label, 2, y, style);
    [0.1, 0.4].forEach((contribution, index) => {
      const x = renderer.measureText(label, style.size) + 12 + 68 * index;
      this.paintCurve(renderer, [[x, y], [x + 26, y]], contribution);
      renderer.drawText(formatPercent(contribution), x + 31, y, style);
    });
  }
}

const createClickHint = (target) => createHint(`  ${translate(`click_${target}`)}`);

function distanceToSegment(x, y, [x1, y1], [x2, y2]) {
  const [dx, dy] = [x2 - x1, y2 - y1];
  const fraction = clamp(((x - x1) * dx + (y - y1) * dy) / (dx * dx + dy * dy || 1), 0, 1);
  return Math.hypot(x - x1 - fraction * dx, y - y1 - fraction * dy);
}

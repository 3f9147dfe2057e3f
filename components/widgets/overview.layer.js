// One layer as a block diagram: horizontal, or vertical on narrow screens.
// Data: {index, title, nodes, terms, thumbnails, ablatedHeads, stage?, head?}. Each node is {kind, stage, title,
// shape, parameters, startsResidual?, children?}, and `terms` has a [title, definition] for each stage.

const PROJECTIONS = ["query", "key", "value"];
const DIAGRAM_HEIGHT = 154; // of the horizontal layout
const MIN_HORIZONTAL_WIDTH = 820;
const getChildWidth = ({ title, shape }) => Math.max(44, 6.2 * Math.max(title.length, shape.length) + 8);

class LayerDiagram {
  /** @param {OverviewFigure} figure */
  constructor(figure, top) {
    this.figure = figure;
    this.top = top;
    this.data = figure.data.layer;
    this.isVertical = figure.width < MIN_HORIZONTAL_WIDTH;
    const headCount = this.data.thumbnails.shape[0];
    this.thumbnailColumns = headCount > 4 ? Math.ceil(headCount / 2) : headCount;
    const lengths = this.data.nodes.map((node) => this.getNodeLength(node));
    const totalLength = lengths.reduce((a, b) => a + b);
    const gapCount = this.data.nodes.length + 1;
    const scaleFactor = this.isVertical ? 1 : Math.min(1, (figure.width - 16 - 12 * gapCount) / totalLength);
    this.gap = this.isVertical ? 18 : (figure.width - 16 - totalLength * scaleFactor) / gapCount;
    let mainOffset = this.isVertical ? top + 28 : 8;
    this.spans = lengths.map((length) => [mainOffset += this.gap, mainOffset += length * scaleFactor]);
    this.ends = [this.spans[0][0] - this.gap, mainOffset + this.gap];
    this.middle = this.isVertical ? figure.width / 2 + 10 : top + 78;
    this.residualOffset = this.isVertical ? 22 : top + 141; // on the cross axis
    this.bottom = this.isVertical ? this.ends[1] + TOOLBAR.height : top + DIAGRAM_HEIGHT;
  }

  /** Return the node's size on the main axis, the direction of data flow. */
  getNodeLength({ kind, title, shape, children }) {
    if (children) {
      return this.isVertical ? 84 : children.reduce((sum, child) => sum + getChildWidth(child), 20);
    }
    const fixedLength = {
      add: 26,
      split: this.isVertical ? 84 : 104,
      heads: this.isVertical ? 108 : Math.max(this.thumbnailColumns, 4) * 36 + 14,
    };
    return fixedLength[kind] ??
      (this.isVertical ? 56 : Math.max(96, 7.5 * Math.max(title.length, shape.length) + 16));
  }

  toPoint(mainOffset, crossOffset) {
    return this.isVertical ? [crossOffset, mainOffset] : [mainOffset, crossOffset];
  }

  /** Return the box that spans [from, to] on the main axis and is centred, with `crossSize`, on the other. */
  getBox([from, to], crossSize) {
    return [...this.toPoint(from, this.middle - crossSize / 2), ...this.toPoint(to - from, crossSize)];
  }

  paint(renderer, connectorOrigin) {
    const { width } = this.figure;
    const { nodes, title } = this.data;
    if (connectorOrigin) {
      const [left, right, y] = connectorOrigin;
      renderer.drawPolyline([[left, y], [right, y], [width - 8, this.top], [8, this.top]], {
        fill: theme.accent,
        opacity: 0.13,
      });
    }
    renderer.drawRoundedRect(1, this.top, width - 2, this.bottom - this.top, { stroke: theme.accent });
    renderer.drawText(title, 12, this.top + 14, {
      size: 15,
      bold: true,
      maxWidth: this.isVertical ? width - 24 : this.spans[2][1],
    });
    renderer.drawPolyline(this.ends.map((end) => this.toPoint(end, this.middle)), {
      stroke: theme.accent,
      lineWidth: 2.5,
    });
    let fork;
    nodes.forEach((node, index) => {
      const span = this.spans[index];
      if (node.startsResidual) fork = span[0] - this.gap / 2;
      if (node.kind === "add") this.paintResidual(renderer, fork, (span[0] + span[1]) / 2);
      if (node.kind === "split") this.paintSplit(renderer, node, span);
      else if (node.kind === "heads") this.paintHeads(renderer, node, span);
      else if (node.children) this.paintFeedForward(renderer, node, span);
      else this.paintBox(renderer, node, span);
    });
  }

  paintResidual(renderer, from, to) {
    const corners = [[from, this.middle], [from, this.residualOffset], [to, this.residualOffset], [
      to,
      this.middle,
    ]];
    renderer.drawPolyline(corners.map((corner) => this.toPoint(...corner)), {
      stroke: theme.muted,
      lineWidth: 1.5,
      dash: [5, 4],
    });
    renderer.drawCircle(...this.toPoint(from, this.middle), 3.5, theme.accent);
    const style = { size: 12, colour: theme.muted };
    if (!this.isVertical) {
      renderer.drawText(translate("residual"), to - 8, this.residualOffset - 9, { ...style, align: "right" });
    } else {
      renderer.drawText(translate("residual"), 12, (from + to) / 2, {
        ...style,
        align: "center",
        angle: -Math.PI / 2,
      });
    }
  }

  /** Return the tooltip for `part`, a key of `terms`. In the horizontal layout it is above all the nodes. */
  getTooltip(part, box) {
    const [x, y, width] = box;
    return { term: this.data.terms[part], x: x + width / 2, y: this.isVertical ? y : this.top + 24 };
  }

  /** Paint a node's outline, and add a hit region called `name` that navigates to `stage`. */
  paintNodeOutline(renderer, box, node, { stage = node.stage, name = stage, colour = theme.accent } = {}) {
    const isSelected = name === this.data.stage;
    const radius = node.kind === "add" ? 13 : 6;
    const fill = isSelected || this.figure.isHovered(name) ? theme.highlight : theme.background;
    renderer.drawRoundedRect(...box, { fill, stroke: colour, radius, lineWidth: isSelected ? 2.5 : 1 });
    const formatDetails = () =>
      [node.title, node.shape, this.formatParameterCount(node)].filter(Boolean).join(" · ");
    this.figure.addHitRegion(box, {
      name,
      tooltip: this.getTooltip(name, box),
      describe: () => [formatDetails(), createClickHint("stage")],
      message: { target: "stage", stage, layer: this.data.index },
      navigatesAway: true,
    });
  }

  formatParameterCount({ parameters }) {
    return parameters ? translate("parameter_count", { count: parameters.toLocaleString("en") }) : "";
  }

  paintDetails(renderer, node, x, y, maxWidth) {
    const style = { size: 12, colour: theme.muted, align: "center", maxWidth };
    renderer.drawText(node.shape, x, y, style);
    renderer.drawText(this.formatParameterCount(node), x, y + 14, style);
  }

  paintBox(renderer, node, span) {
    const box = this.getBox(span, node.kind === "add" ? 26 : this.isVertical ? 220 : 58);
    const [x, y] = [box[0] + box[2] / 2, box[1] + box[3] / 2];
    const style = { bold: true, colour: theme.accent, align: "center", maxWidth: box[2] - 6 };
    this.paintNodeOutline(renderer, box, node);
    if (node.kind === "add") return renderer.drawText("+", x, y + 1, { ...style, size: 19 });
    renderer.drawText(node.title, x, y - 14, { ...style, size: 15 });
    this.paintDetails(renderer, node, x, y + 3, box[2] - 6);
  }

  paintFeedForward(renderer, node, span) {
    const box = this.getBox(span, this.isVertical ? Math.min(this.figure.width - 76, 290) : 84);
    const [left, top, width] = box;
    const style = { align: "center", colour: theme.accent, bold: true };
    this.paintNodeOutline(renderer, box, node, { name: "feed_forward" });
    renderer.drawText(node.title, left + width / 2, top + 13, { ...style, size: 15 });
    this.paintDetails(renderer, node, left + width / 2, top + 59, width - 6);
    const totalWidth = node.children.reduce((sum, child) => sum + getChildWidth(child), 0);
    let x = left + 5;
    for (const child of node.children) {
      const childWidth = (getChildWidth(child) * (width - 20)) / totalWidth;
      const [centre, textStyle] = [x + childWidth / 2, { ...style, size: 12, maxWidth: childWidth - 4 }];
      if (child !== node.children[0]) renderer.drawLines([[x - 5, top + 43, x, top + 43]], theme.accent, 2);
      this.paintNodeOutline(renderer, [x, top + 25, childWidth, 36], child);
      renderer.drawText(child.title, centre, top + (child.shape ? 36 : 44), textStyle);
      renderer.drawText(child.shape, centre, top + 51, { ...textStyle, bold: false, colour: theme.muted });
      x += childWidth + 5;
    }
  }

  paintSplit(renderer, node, [from, to]) {
    const [width, height, spacing] = [44, 22, this.isVertical ? 62 : 25];
    const end = this.isVertical ? to - 34 : to;
    const centre = (from + end) / 2;
    const middle = this.isVertical ? this.middle : this.middle - 12; // leaves space for the details
    renderer.fillRect(...this.getBox([from, to], 4), theme.background);
    PROJECTIONS.forEach((name, index) => {
      const crossOffset = middle + (index - 1) * spacing;
      const half = (this.isVertical ? height : width) / 2;
      const points = [[from, this.middle], [centre - half, crossOffset], [centre + half, crossOffset], [
        end,
        this.middle,
      ]];
      renderer.drawPolyline(points.map((point) => this.toPoint(...point)), {
        stroke: theme[name],
        lineWidth: 2,
      });
      const [x, y] = this.toPoint(centre, crossOffset);
      this.paintNodeOutline(
        renderer,
        [x - width / 2, y - height / 2, width, height],
        node,
        { stage: node.stages[index], colour: theme[name] },
      );
      renderer.drawText("QKV"[index], x, y + 1, {
        size: 15,
        bold: true,
        colour: theme[name],
        align: "center",
      });
    });
    if (this.isVertical) this.paintDetails(renderer, node, this.middle, end + 10, 220);
    else this.paintDetails(renderer, node, centre, this.middle + 36, to - from + this.gap - 8);
  }

  paintHeads(renderer, node, span) {
    const { thumbnails, ablatedHeads, index: layer } = this.data;
    const [headCount, rows, columns] = thumbnails.shape;
    const box = this.getBox(span, this.isVertical ? Math.min(this.figure.width - 76, 290) : 104);
    const [left, top, width, height] = box;
    this.paintNodeOutline(renderer, box, node);
    renderer.drawText(node.title, left + width / 2, top + 13, {
      bold: true,
      colour: theme.accent,
      align: "center",
      maxWidth: width - 8,
    });
    const thumbnailRows = Math.ceil(headCount / this.thumbnailColumns);
    const pitch = Math.min((width - 10) / this.thumbnailColumns, (height - 28) / thumbnailRows);
    const scale = new ColourScale("weight", 1);
    const atlas = createBitmap(columns, headCount * rows, (cell) => scale.pixels[thumbnails[cell]]);
    for (const head of range(headCount)) {
      const x = left + (width - pitch * this.thumbnailColumns) / 2 + (head % this.thumbnailColumns) * pitch +
        1.5;
      const y = top + 24 + (height - 28 - pitch * thumbnailRows) / 2 +
        Math.floor(head / this.thumbnailColumns) * pitch + 1.5;
      const [cell, name] = [[x, y, pitch - 3, pitch - 3], formatHeadName(layer, head)];
      renderer.drawImage(atlas, ...cell, [0, head * rows, columns, rows]);
      if (ablatedHeads.includes(head)) paintCross(renderer, ...cell);
      if (this.figure.isHovered(name) || head === this.data.head) renderer.strokeRect(...cell, theme.text, 2);
      this.figure.addHitRegion(cell, {
        name,
        tooltip: this.getTooltip("head", box),
        describe: () => [createElement("b", "", name), ` · ${node.shape}`, createClickHint("head")],
        message: { target: "head", layer, head },
        navigatesAway: true,
      });
    }
  }
}

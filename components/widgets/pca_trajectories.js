const getDistance = ([x1, y1], [x2, y2]) => Math.hypot(x2 - x1, y2 - y1);

/** Places each label at the first position around its point that overlaps no path or earlier label. */
class LabelPlacer {
  constructor(renderer, { width, height }, paths) {
    const interpolate = (from, to) =>
      range(12).map((sample) => from.map((value, axis) => value + ((to[axis] - value) * sample) / 11));
    const points = paths.flatMap((path) => path.slice(1).flatMap((to, step) => interpolate(path[step], to)));
    this.renderer = renderer;
    this.width = width;
    this.height = height;
    this.occupiedBoxes = points.map(([x, y]) => [x, y, 8, 8]);
  }

  /** A bold label is drawn even if every candidate position overlaps. */
  add(text, [x, y], gaps, style) {
    const [width, height] = [
      Math.min(this.renderer.measureText(text, style.size, style.bold), 150),
      style.size,
    ];
    const getCandidate = (gap, angle) => [
      x + Math.cos(angle) * (gap + width / 2),
      y - Math.sin(angle) * (gap + height / 2),
    ];
    const bounds = [width / 2 + 2, height / 2 + 2, this.width - width - 4, this.height - height - 4];
    const candidates = gaps.flatMap((gap) =>
      range(8).map((direction) => getCandidate(gap, (direction * Math.PI) / 4))
    );
    const candidatesInBounds = candidates.filter((position) => isInside(...position, bounds));
    const overlaps = ([x, y], box) =>
      Math.abs(box[0] - x) <= (box[2] + width) / 2 && Math.abs(box[1] - y) <= (box[3] + height) / 2;
    const freePosition = candidatesInBounds.find((position) =>
      !this.occupiedBoxes.some((box) => overlaps(position, box))
    );
    const position = freePosition ?? (style.bold && candidatesInBounds[0]);
    if (!position) return;
    this.occupiedBoxes.push([...position, width + 4, height + 2]);
    this.renderer.drawText(text, ...position, { ...style, align: "center", maxWidth: width });
  }
}

/** Token trajectories across layers. Data: {title, tokens, points (token, layer, 2), steps}. */
class Trajectories extends CanvasFigure {
  highlightedToken = null;

  /** Both axes use the same scale, so that distances are comparable. */
  computeLayout() {
    const { tokens, points, steps } = this.data;
    const [xs, ys] = [0, 1].map((axis) => {
      const values = points.filter((_, index) => index % 2 === axis);
      const [low, high] = [Math.min(...values), Math.max(...values)];
      return { middle: (low + high) / 2, length: high - low || 1 };
    });
    const scale = Math.min((this.width - 150) / xs.length, (this.height - 70) / ys.length);
    const toPoint = ([x, y]) => [
      this.width / 2 + (x - xs.middle) * scale,
      this.height / 2 + (y - ys.middle) * scale,
    ];
    return tokens.map((_, token) =>
      range(steps.length).map((step) => toPoint(getSubarray(points, token, step)))
    );
  }

  paint(renderer) {
    this.trajectories = this.computeLayout();
    renderer.strokeRect(0.5, 0.5, this.width - 1, this.height - 1, theme.border);
    this.trajectories.forEach((path, token) => this.paintPath(renderer, path, token));
    this.paintLabels(renderer);
  }

  paintPath(renderer, path, token) {
    // Widen a path that later paths cover, so that it stays visible.
    const overlaps = (other) => other.every((point, step) => getDistance(point, path[step]) < 2);
    const extraWidth = this.trajectories.slice(token + 1).filter(overlaps).length * 1.5;
    const colour = getSeriesColour(token);
    const lineWidth = (this.data.tokens[token].positions[0] === this.highlightedToken ? 5 : 2.5) +
      extraWidth * 1.5;
    renderer.drawLines(path.slice(1).map((point, step) => [...path[step], ...point]), colour, lineWidth);
    path.forEach(([x, y], step) =>
      renderer.drawCircle(x, y, (step === path.length - 1 ? 7 : 4) + extraWidth, colour)
    );
    renderer.drawCircle(...path[0], 2.5, theme.background);
  }

  paintLabels(renderer) {
    const labels = new LabelPlacer(renderer, this, this.trajectories);
    this.data.tokens.forEach(({ label, positions: [position] }, token) => {
      const style = { size: 16, bold: true, colour: getSeriesColour(token) };
      labels.add(`${label} (${position})`, this.trajectories[token].at(-1), [13, 24, 40, 60, 80, 100], style);
    });
    const labelledPoints = [];
    for (const path of this.trajectories) {
      path.slice(0, -1).forEach((point, step) => {
        if (labelledPoints.some((other) => getDistance(other, point) < 14)) return;
        labelledPoints.push(point);
        labels.add(this.data.steps[step], point, [8], { size: 12, colour: theme.muted });
      });
    }
  }

  handleHover(x, y) {
    const distances = this.trajectories.map((path) =>
      Math.min(...path.map((point) => getDistance(point, [x, y])))
    );
    const nearest = Math.min(...distances);
    broadcastHighlight(nearest < 24 ? this.data.tokens[distances.indexOf(nearest)].positions : null);
  }

  handleLeave() {
    broadcastHighlight(null);
  }
}

class View {
  constructor(root) {
    this.title = root.appendChild(createReadout());
    this.paths = new Trajectories(root, "paths");
  }

  update(data) {
    this.title.replaceChildren(createHint(data.title));
    this.paths.setData(data);
  }

  highlightTokens([token = null]) {
    this.paths.highlightedToken = token;
    this.paths.render();
  }
}

/** The drawing primitives that all figures use. */
class CanvasRenderer {
  constructor(context) {
    this.context = context;
    context.textBaseline = "middle";
  }

  translateY(offset) {
    this.context.translate(0, offset);
  }

  setFont(size, bold) {
    const font = `${bold ? 700 : 400} ${size}px ${theme.font}`;
    if (font !== this.font) this.context.font = this.font = font;
  }

  measureText(text, size, bold = false) {
    this.setFont(size, bold);
    return this.context.measureText(text).width;
  }

  /** Truncate `text` with an ellipsis beyond 1.3 × `maxWidth`. Up to that, `drawText` condenses it. */
  truncateText(text, size, bold, maxWidth) {
    const characters = maxWidth ? [...text].slice(0, 60) : [];
    while (characters.length > 1 && this.measureText(text, size, bold) > maxWidth * 1.3) {
      characters.pop();
      text = `${characters.join("")}…`;
    }
    return text;
  }

  drawText(
    text,
    x,
    y,
    { size = 14, bold = false, colour = theme.text, align = "left", angle = 0, maxWidth = undefined } = {},
  ) {
    const { context } = this;
    const truncated = this.truncateText(text, size, bold, maxWidth);
    this.setFont(size, bold);
    Object.assign(context, { fillStyle: colour, textAlign: align });
    if (!angle) return context.fillText(truncated, x, y, maxWidth);
    context.save();
    context.translate(x, y);
    context.rotate(angle);
    context.fillText(truncated, 0, 0, maxWidth);
    context.restore();
  }

  fillRect(x, y, width, height, colour) {
    this.context.fillStyle = colour;
    this.context.fillRect(x, y, width, height);
  }

  strokeRect(x, y, width, height, colour, lineWidth = 1) {
    Object.assign(this.context, { strokeStyle: colour, lineWidth });
    this.context.strokeRect(x, y, width, height);
  }

  /** Draw `segments`, each [x1, y1, x2, y2]. */
  drawLines(segments, colour, lineWidth = 1, opacity = 1) {
    const { context } = this;
    Object.assign(context, { strokeStyle: colour, lineWidth, globalAlpha: opacity });
    for (const [x1, y1, x2, y2] of segments) {
      context.beginPath(); // one path with many intersections rasterises far more slowly
      context.moveTo(x1, y1);
      context.lineTo(x2, y2);
      context.stroke();
    }
    context.globalAlpha = 1;
  }

  /** Draw a line through `points`, each [x, y]. */
  drawPolyline(points, style) {
    this.drawPath(`M${points.map(([x, y]) => `${+x.toFixed(2)} ${+y.toFixed(2)}`).join("L")}`, style);
  }

  drawRoundedRect(x, y, width, height, { radius = 5, ...style }) {
    const r = Math.min(radius, width / 2, height / 2);
    const [innerWidth, innerHeight] = [width - 2 * r, height - 2 * r];
    const formatArc = (dx, dy) => `a${r} ${r} 0 0 1 ${dx} ${dy}`;
    const topAndRight = `h${innerWidth}${formatArc(r, r)}v${innerHeight}${formatArc(-r, r)}`;
    const bottomAndLeft = `h${-innerWidth}${formatArc(-r, -r)}v${-innerHeight}${formatArc(r, -r)}`;
    this.drawPath(`M${x + r} ${y}${topAndRight}${bottomAndLeft}z`, style);
  }

  /** `pathData` uses SVG path syntax. */
  drawPath(pathData, { fill = undefined, stroke = undefined, lineWidth = 1, opacity = 1, dash = [] }) {
    const { context } = this;
    const path = new Path2D(pathData);
    Object.assign(context, {
      fillStyle: fill,
      strokeStyle: stroke,
      lineWidth,
      globalAlpha: opacity,
    });
    context.setLineDash(dash);
    if (fill) context.fill(path);
    if (stroke) context.stroke(path);
    context.setLineDash([]);
    context.globalAlpha = 1;
  }

  drawCircle(x, y, radius, colour) {
    this.context.fillStyle = colour;
    this.context.beginPath();
    this.context.arc(x, y, radius, 0, 2 * Math.PI);
    this.context.fill();
  }

  /** Upscale without smoothing so that cells stay sharp; downscale with it so that no cell is dropped. */
  drawImage(canvas, x, y, width, height, crop = [0, 0, canvas.width, canvas.height]) {
    const { a: pixelRatio } = this.context.getTransform();
    const [columns, rows] = [Math.ceil(width * pixelRatio), Math.ceil(height * pixelRatio)];
    const isDownscaled = [crop[2] > columns, crop[3] > rows];
    if (isDownscaled[0] !== isDownscaled[1]) {
      // Smoothing would also blur the upscaled axis, so downscale the other axis first.
      const size = [Math.min(columns, crop[2]), Math.min(rows, crop[3])];
      const intermediate = createCanvas(...size);
      getContext(intermediate).drawImage(canvas, ...crop, 0, 0, ...size);
      [canvas, crop] = [intermediate, [0, 0, ...size]];
    }
    this.context.imageSmoothingEnabled = isDownscaled[0] && isDownscaled[1];
    this.context.drawImage(canvas, ...crop, x, y, width, height);
  }
}

/** Mark an ablated head. `box` is x, y, width, height. */
function paintCross(renderer, ...box) {
  const [x, y, width, height] = box;
  renderer.fillRect(x, y, width, height, `${theme.background}c0`);
  renderer.drawLines(
    [[x + 2, y + 2, x + width - 2, y + height - 2], [x + 2, y + height - 2, x + width - 2, y + 2]],
    theme.value,
    2.5,
  );
}

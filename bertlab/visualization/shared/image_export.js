// Export a figure as PNG or SVG by repainting it with another renderer.

const MAX_SVG_CELLS = 20000; // cells beyond this total are embedded as raster images
// deno-lint-ignore no-control-regex
const INVALID_XML_CHARACTERS = /[\0-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]/g;

/** Implements CanvasRenderer's primitives as SVG elements. */
class SvgRenderer extends CanvasRenderer {
  constructor(width, height) {
    super(document.createElement("canvas").getContext("2d"));
    this.svg = this.createElement("svg", {
      width,
      height,
      viewBox: `0 0 ${width} ${height}`,
      "font-family": theme.font,
    });
    this.group = this.svg.appendChild(this.createElement("g", {}));
  }

  createElement(tag, attributes) {
    const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
    for (const [name, value] of Object.entries(attributes)) {
      element.setAttribute(name, typeof value === "number" ? +value.toFixed(3) : value);
    }
    return element;
  }

  appendElement(tag, attributes) {
    return this.group.appendChild(this.createElement(tag, attributes));
  }

  translateY(offset) {
    this.group = this.appendElement("g", { transform: `translate(0 ${offset})` });
  }

  drawText(
    text,
    x,
    y,
    { size = 14, bold = false, colour = theme.text, align = "left", angle = 0, maxWidth = undefined } = {},
  ) {
    const truncated = this.truncateText(text, size, bold, maxWidth);
    // Set textLength, because a viewer's fallback font may be wider and overflow `maxWidth`.
    const lengthAttributes = maxWidth
      ? {
        textLength: Math.min(maxWidth, this.measureText(truncated, size, bold)),
        lengthAdjust: "spacingAndGlyphs",
      }
      : {};
    this.appendElement("text", {
      transform: `translate(${x} ${y}) rotate(${(angle * 180) / Math.PI})`,
      dy: "0.35em",
      fill: colour,
      "font-size": size,
      "font-weight": bold ? 700 : 400,
      "text-anchor": { left: "start", center: "middle", right: "end" }[align],
      ...lengthAttributes,
    }).textContent = truncated.replace(INVALID_XML_CHARACTERS, "\ufffd");
  }

  fillRect(x, y, width, height, colour) {
    const opacity = colour.length > 7 ? { "fill-opacity": parseInt(colour.slice(7), 16) / 255 } : {};
    const corner = { x: Math.min(x, x + width), y: Math.min(y, y + height) };
    this.appendElement("rect", {
      ...corner,
      width: Math.abs(width),
      height: Math.abs(height),
      fill: colour.slice(0, 7),
      ...opacity,
    });
  }

  strokeRect(x, y, width, height, colour, lineWidth = 1) {
    this.appendElement("rect", {
      x,
      y,
      width,
      height,
      fill: "none",
      stroke: colour,
      "stroke-width": lineWidth,
    });
  }

  drawLines(segments, colour, lineWidth = 1, opacity = 1) {
    for (const [x1, y1, x2, y2] of segments) {
      this.appendElement("line", { x1, y1, x2, y2, stroke: colour, "stroke-width": lineWidth, opacity });
    }
  }

  drawPath(d, { fill = "none", stroke = "none", lineWidth = 1, opacity = 1, dash = [] }) {
    const dashes = dash.join(" ") || "none";
    this.appendElement("path", {
      d,
      fill,
      stroke,
      opacity,
      "stroke-width": lineWidth,
      "stroke-dasharray": dashes,
    });
  }

  drawCircle(x, y, radius, colour) {
    this.appendElement("circle", { cx: x, cy: y, r: radius, fill: colour });
  }

  drawImage(canvas, x, y, width, height, crop = [0, 0, canvas.width, canvas.height]) {
    const [, , columns, rows] = crop;
    const { data } = canvas.getContext("2d").getImageData(...crop);
    this.cellCount = (this.cellCount ?? 0) + columns * rows;
    if (this.cellCount > MAX_SVG_CELLS) {
      const pixels = new Uint32Array(data.buffer);
      const href = createBitmap(columns, rows, (index) => pixels[index]).toDataURL();
      return this.appendElement("image", {
        x,
        y,
        width,
        height,
        href,
        preserveAspectRatio: "none",
        style: "image-rendering:pixelated",
      });
    }
    const cellGroup = this.appendElement("g", {
      transform: `translate(${x} ${y}) scale(${width / columns} ${height / rows})`,
      "shape-rendering": "crispEdges",
    });
    for (let index = 0; index < columns * rows; index++) {
      if (!data[4 * index + 3]) continue;
      const fill = `rgb(${data.subarray(4 * index, 4 * index + 3).join()})`;
      cellGroup.append(
        this.createElement("rect", {
          x: index % columns,
          y: Math.floor(index / columns),
          width: 1,
          height: 1,
          fill,
        }),
      );
    }
  }
}

/** Split `text` into lines of at most `maxWidth` pixels. A line breaks after a space or before a Chinese
 *  character, and inside a word only if that word is wider than a line. */
function wrapExportText(renderer, text, maxWidth, size, bold = false) {
  const isTooWide = (line) => renderer.measureText(line.trimEnd(), size, bold) > maxWidth;
  const words = text.split(/(?<=\s)|(?=\p{sc=Han})/u).flatMap((word) => isTooWide(word) ? [...word] : word);
  const lines = [];
  for (const word of words) {
    if (lines.length && !isTooWide(lines.at(-1) + word)) lines[lines.length - 1] += word;
    else lines.push(word);
  }
  return lines.map((line) => line.trim()).filter(Boolean);
}

/** Download `figure` with its title, its widget's source, and `data.colourKey`, a list of {label, colour}. */
async function exportFigure(figure, format) {
  const { width, data: { colourKey = [] } } = figure;
  const title = figure.data.heading ?? figure.data.title; // `title` may be only a usage hint
  const { source, dataset } = figure.element.closest(".widget");
  const [measurer, maxWidth] = [new CanvasRenderer(getContext(createCanvas(1, 1))), width - 8];
  const titleLines = wrapExportText(measurer, title ?? "", maxWidth, 16, true);
  const sourceLines = source.flatMap((text) => wrapExportText(measurer, text, maxWidth, 12));
  const top = titleLines.length ? 12 + 20 * titleLines.length : 6;
  const keyTop = figure.contentHeight ?? figure.height;
  const keyPitch = 30 + Math.max(0, ...colourKey.map(({ label }) => measurer.measureText(label, 13)));
  const keyColumnCount = Math.max(1, Math.floor(maxWidth / keyPitch));
  const sourceTop = keyTop + 20 * Math.ceil(colourKey.length / keyColumnCount);
  const height = top + sourceTop + 18 * sourceLines.length + 4;
  const canvas = createCanvas(3 * width, 3 * height);
  canvas.getContext("2d").scale(3, 3);
  const renderer = format === "svg"
    ? new SvgRenderer(width, height)
    : new CanvasRenderer(canvas.getContext("2d"));
  renderer.fillRect(0, 0, width, height, theme.background);
  titleLines.forEach((line, index) =>
    renderer.drawText(line, 4, 15 + 20 * index, { size: 16, bold: true, maxWidth })
  );
  renderer.translateY(top);
  figure.paint(renderer);
  colourKey.forEach(({ label, colour }, index) => {
    const [x, y] = [
      4 + keyPitch * (index % keyColumnCount),
      keyTop + 20 * Math.floor(index / keyColumnCount),
    ];
    renderer.fillRect(x, y + 4, 12, 12, colour);
    renderer.drawText(label, x + 16, y + 10, { size: 13 });
  });
  sourceLines.forEach((line, index) =>
    renderer.drawText(line, 4, sourceTop + 18 * index + 10, { size: 12, colour: theme.muted, maxWidth })
  );
  const blob = renderer instanceof SvgRenderer
    ? new Blob([new XMLSerializer().serializeToString(renderer.svg)], { type: "image/svg+xml" })
    : await new Promise((resolve) => canvas.toBlob(resolve));
  downloadBlob(blob, `bertlab-${dataset.key}-${figure.kind}.${format}`);
}

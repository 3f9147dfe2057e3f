// The output heads' predictions, or each token's tag or vector. On narrow screens, predictions are above
// the streams so that they show without scrolling, and vectors are below.

const BAR_PITCH = 25;

class OutputPanel {
  /** @param {ResidualStreams} streams */
  constructor(streams) {
    this.streams = streams;
    this.data = streams.data.output;
    this.figure = streams.figure;
    const { headOutputs, tags, vectors } = this.data;
    this.isAbove = streams.isNarrow && !vectors;
    this.pitch = this.data.hasPhrases ? 2 * BAR_PITCH : BAR_PITCH; // a phrase needs a separate line
    this.heights = headOutputs.map(({ bars }) => bars.length * this.pitch + 12);
    this.height = this.heights.reduce((a, b) => a + b, 0);
    if (streams.isNarrow) this.height = 14 + (tags || vectors ? 20 * streams.data.rows.length : this.height);
  }

  /** Return the text of a bar's or a tag's value. A saved image has no readout, so it has four decimals. */
  getValueText(renderer, { text, preciseText }) {
    return renderer.context.canvas === this.figure.canvas ? text : preciseText;
  }

  paint(renderer) {
    const { streams } = this;
    const { headOutputs, tags, vectors } = this.data;
    const headingTop = streams.isNarrow && !this.isAbove
      ? streams.contentBottom + streams.predictionHeight
      : 0;
    this.left = streams.isNarrow ? 0 : streams.right + 14;
    this.right = this.figure.width - (this.figure.data.highlightedPart ? 8 : 0);
    this.top = headingTop + 42;
    const page = vectors ? "vectors" : headOutputs.at(-1)?.tab ?? "own";
    streams.paintHeading(renderer, streams.data.headings.output, this.left, this.right, headingTop, page);
    if (tags || vectors) return this.paintTokenOutputs(renderer, page);
    let nextTop = this.top;
    headOutputs.forEach((headOutput, index) => {
      const row = findUnitIndex(streams.data.rows, [headOutput.position]);
      const maxTop = streams.contentBottom + 4 - this.heights.slice(index).reduce((a, b) => a + b);
      const y = streams.isNarrow
        ? nextTop
        : Math.max(nextTop, Math.min(streams.ys[row] - this.heights[index] / 2, maxTop));
      this.paintHeadOutput(renderer, headOutput, row, y, this.heights[index]);
      nextTop = y + this.heights[index];
    });
  }

  paintHeadOutput(renderer, { bars, tab, position: token }, row, top, height) {
    const { streams, left, right } = this;
    const [from, to] = [top + 4, top + height - 4];
    const lineStyle = { stroke: theme.accent, lineWidth: 2 };
    renderer.drawPolyline([[left + 7, from], [left + 1, from], [left + 1, to], [left + 7, to]], lineStyle);
    if (!streams.isNarrow) {
      renderer.drawPolyline(
        computeCurvePoints(streams.right, streams.ys[row], left + 1, clamp(streams.ys[row], from, to)),
        lineStyle,
      );
    }
    const labelWidth = this.data.hasPhrases
      ? -4
      : clamp(measureWidestLabel(renderer, bars, 16), 40, (right - left) * 0.46);
    const start = left + labelWidth + 18;
    const texts = bars.map((bar) => this.getValueText(renderer, bar));
    const valueWidth = 12 + measureWidestLabel(renderer, texts.map((label) => ({ label })), 14);
    bars.forEach(({ label, length }, rank) => {
      const y = top + 6 + (rank + 1) * this.pitch - BAR_PITCH / 2;
      if (this.data.hasPhrases) {
        renderer.drawText(label, start, y - 21, { size: 16, bold: !rank, maxWidth: right - start });
      } else {
        renderer.drawText(label, start - 7, y, {
          size: 16,
          bold: !rank,
          align: "right",
          maxWidth: labelWidth,
        });
      }
      renderer.fillRect(start, y - 8, right - start - valueWidth, 16, theme.panel);
      renderer.fillRect(start, y - 8, (right - start - valueWidth) * length, 16, theme.accent);
      renderer.drawText(texts[rank], right - 2, y, {
        align: "right",
        bold: !rank,
        colour: rank ? theme.muted : theme.text,
      });
    });
    this.figure.addHitRegion([left, top, right - left, height], {
      name: `output ${tab} ${token}`,
      row,
      describe: () => [
        createRowLabel(streams.data.rows[row]),
        ...bars.flatMap(({ label, preciseText }, rank) => [
          rank ? " · " : " → ",
          createElement("bdi", "", label),
          ` ${preciseText}`,
        ]),
        createClickHint(tab),
      ],
      message: { target: tab, token },
      navigatesAway: true,
    });
  }

  paintTokenOutputs(renderer, page) {
    const { streams, right } = this;
    const { tags, vectors, limit } = this.data;
    const scale = vectors && new ColourScale("signed", limit);
    const image = vectors &&
      createBitmap(vectors.shape[1], vectors.shape[0], (cell) => scale.getPixel(vectors[cell]));
    const left = streams.isNarrow ? streams.tokenWidth + 8 : this.left;
    const height = Math.min(16, streams.pitch - 1);
    streams.data.rows.forEach((row, index) => {
      if (isCollapsed(row)) return;
      const y = streams.isNarrow ? this.top + 20 * index + 10 : streams.ys[index];
      if (streams.isNarrow) {
        renderer.drawText(row.label, left - 8, y, {
          align: "right",
          colour: getSegmentColour(row),
          maxWidth: left - 8,
        });
      }
      const tag = tags?.[index];
      if (vectors) {
        const crop = [0, index, image.width, 1];
        renderer.drawImage(image, left, y - height / 2, right - left - 2, height, crop);
      } else {
        const isDefaultTag = ["O", "original"].includes(tag.label);
        const style = {
          size: height,
          bold: !isDefaultTag,
          colour: isDefaultTag ? theme.muted : theme.accent,
        };
        renderer.drawText(tag.label, left, y, { ...style, maxWidth: right - left - 76 });
        renderer.drawText(this.getValueText(renderer, tag), right - 2, y, {
          size: Math.min(14, height),
          align: "right",
          colour: theme.muted,
        });
      }
      this.figure.addHitRegion([left, y - height / 2 - 1, right - left, height + 2], {
        name: `output ${row.positions[0]}`,
        row: index,
        describe: () => [
          createTokenLabel(row),
          tag ? ` → ${tag.label} ${tag.preciseText}` : "",
          createClickHint(page),
        ],
        message: { target: page, token: row.positions[0] },
        navigatesAway: true,
      });
    });
  }
}

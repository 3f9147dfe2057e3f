const MAX_LINES = 700; // the largest weights are drawn; hovering a token draws all of its lines

const MAX_ROLLOUT_LINES = 90; // rollout weights are so uniform that more lines would merge into a solid area

/** Bipartite view with queries on the left and keys on the right. It shares the heatmap's viewports. */
class AttentionLines extends CanvasFigure {
  constructor(parent, heatmap) {
    super(parent, "lines");
    this.heatmap = heatmap;
  }

  paint(renderer) {
    const { rows, columns } = this.data;
    const { rowViewport, columnViewport, row, column } = this.heatmap;
    const top = 22;
    const height = Math.min(
      this.height - top - TOOLBAR.height,
      44 * Math.max(rowViewport.count, columnViewport.count),
    );
    const pitches = [height / rowViewport.count, height / columnViewport.count];
    const labels = [
      rowViewport.getVisibleLabels(pitches[0], row),
      columnViewport.getVisibleLabels(pitches[1], column),
    ];
    const labelWidths = [rows, columns].map((units, axis) => {
      const [maxLabelWidth, requiredWidth] = [
        this.width * 0.34,
        measureWidestLabel(renderer, units, labels[axis].size),
      ];
      labels[axis].size = Math.max(
        Math.min(labels[axis].size, 11),
        Math.floor(labels[axis].size * Math.min(1, (1.25 * maxLabelWidth) / requiredWidth)),
      );
      return Math.min(maxLabelWidth, requiredWidth);
    });
    const [x1, x2] = [Math.max(labelWidths[0] + 8, 36), this.width - Math.max(labelWidths[1] + 8, 36)];
    const getY = (axis, index) =>
      top + (index - [rowViewport, columnViewport][axis].first + 0.5) * pitches[axis];
    this.plot = { top, height, pitch: pitches[0] };
    renderer.drawText(translate("query"), x1 - 5, 8, { size: 13, colour: theme.muted, align: "right" });
    renderer.drawText(translate("key"), x2 + 5, 8, { size: 13, colour: theme.muted });
    const paintAxisLabels = (axis, units, highlightedIndex, x, align) => {
      const { indices, size } = labels[axis];
      for (const index of indices) {
        const style = { isHighlighted: index === highlightedIndex, size, align, maxWidth: labelWidths[axis] };
        paintLabel(renderer, units[index], x, getY(axis, index), style);
      }
    };
    paintAxisLabels(0, rows, row, x1 - 5, "right");
    paintAxisLabels(1, columns, column, x2 + 5, "left");
    const isSampled = this.data.rollout && row === null && column === null;
    const stride = isSampled ? Math.ceil(9 / pitches[0]) : 1;
    const { links, isTruncated } = this.selectLinks(stride, isSampled ? MAX_ROLLOUT_LINES : MAX_LINES);
    const lineWidth = clamp(Math.min(...pitches) / 7, 1, 4);
    for (const [query, key, weight, colour] of links) {
      const intensity = lineWidth * Math.min(1, weight / this.data.limit) ** 0.8;
      // A 1 px line of equal intensity renders many times faster.
      const width = intensity < 0.6 ? 1 : lineWidth;
      renderer.drawLines([[x1, getY(0, query), x2, getY(1, key)]], colour, width, intensity / width);
    }
    if (isTruncated || stride > 1) {
      const style = { size: 12, colour: theme.muted, maxWidth: this.toolbarLeft - 4 };
      renderer.drawText(
        translate(stride > 1 ? "sampled_links" : "strongest_links", { count: links.length, stride }),
        2,
        this.height - 12,
        style,
      );
    }
  }

  /** Return up to `maxCount` links with the largest weights, from every `stride`-th query. Each is [query,
   *  key, weight, colour]. */
  selectLinks(stride, maxCount) {
    const { maps, columns, limit } = this.data;
    const { rowViewport, columnViewport, row, column } = this.heatmap;
    const getRange = (viewport, hoveredIndex) => {
      if (viewport.contains(hoveredIndex)) return [hoveredIndex, hoveredIndex + 1];
      return [viewport.first, viewport.first + viewport.count];
    };
    const [queries, keys] = [
      getRange(rowViewport, row),
      getRange(columnViewport, row === null ? column : null),
    ];
    const forEachWeight = (callback) => {
      for (const { weights, colour } of maps) {
        for (let query = queries[0]; query < queries[1]; query += stride) {
          for (let key = keys[0]; key < keys[1]; key++) {
            callback(query, key, weights[query * columns.length + key], colour);
          }
        }
      }
    };
    const histogram = new Uint32Array(WEIGHT_SCALE + 1);
    forEachWeight((_query, _key, weight) => histogram[weight]++);
    const minVisibleWeight = Math.ceil(limit / 200);
    let [threshold, count] = [WEIGHT_SCALE + 1, 0];
    while (threshold > minVisibleWeight && (!count || count + histogram[threshold - 1] <= maxCount)) {
      count += histogram[--threshold];
    }
    const links = [];
    forEachWeight((query, key, weight, colour) =>
      weight >= threshold && links.length < maxCount && links.push([query, key, weight, colour])
    );
    return { links, isTruncated: threshold > minVisibleWeight || count > maxCount };
  }

  handleHover(x, y) {
    const fraction = (y - this.plot.top) / this.plot.height;
    const { rowViewport, columnViewport } = this.heatmap;
    this.heatmap.setHover(
      ...(x < this.width / 2
        ? [rowViewport.getIndexAt(fraction), null]
        : [null, columnViewport.getIndexAt(fraction)]),
    );
  }

  handleLeave() {
    this.heatmap.handleLeave();
  }

  handleArrowKey(rowDelta) {
    const row = clamp((this.heatmap.row ?? -1) + rowDelta, 0, this.data.rows.length - 1);
    this.heatmap.rowViewport.scrollIntoView(row);
    this.heatmap.setHover(row, null);
  }
}

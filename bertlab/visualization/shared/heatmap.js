// A matrix with labelled rows and columns, zoom and pan, and a legend.

const LEGEND_HEIGHT = 34;

const LONG_AXIS_THRESHOLD = 24; // longer axes get zoom buttons, and their token labels include positions

const isSameAxis = (previousUnits, units) =>
  previousUnits?.length === units.length &&
  previousUnits.at(-1).positions?.[0] === units.at(-1).positions?.[0];

/** Return a viewport over `units`. If `previous` was zoomed in, it shows the same tokens after a filter
 *  change or a text edit. */
function remapViewport(previous, previousUnits, units) {
  const viewport = new AxisViewport(units.length);
  if (!previous || previous.count === previous.total || !units[0].positions || !previousUnits[0].positions) {
    return viewport;
  }
  const [from, to] = [
    previousUnits[previous.first].positions[0],
    previousUnits[previous.first + previous.count - 1].positions.at(-1),
  ];
  const visibleIndices = range(units.length).filter((index) =>
    units[index].positions.at(-1) >= from && units[index].positions[0] <= to
  );
  if (visibleIndices.length) viewport.setRange(visibleIndices[0], visibleIndices.length);
  return viewport;
}

/** Data: {title, rows, columns, rowTitle, columnTitle, image, scale, value?(row, column), square?,
 *  decorate?}. Rows and columns are {label, sentenceId?, positions?}. With `value`, cells that are large enough display
 *  their value. */
class Heatmap extends CanvasFigure {
  constructor(parent, { onHover, onSelect, onViewportChange = undefined }) {
    super(parent, "heatmap");
    this.onHover = onHover;
    this.onSelect = onSelect;
    this.onViewportChange = onViewportChange;
    this.row = null;
    this.column = null;
  }

  setData(data) {
    const [rows, columns] = [this.data?.rows, this.data?.columns];
    if (!isSameAxis(rows, data.rows) || !isSameAxis(columns, data.columns)) {
      this.rowViewport = remapViewport(this.rowViewport, rows, data.rows);
      this.columnViewport = remapViewport(this.columnViewport, columns, data.columns);
      this.row = this.column = this.selectedCell = null;
    }
    this.setZoomButtonsVisible(Math.max(data.rows.length, data.columns.length) > LONG_AXIS_THRESHOLD);
    super.setData(data);
  }

  computeLayout(renderer) {
    const { rows, columns, square } = this.data;
    const maxLabelWidth = Math.min(140, this.width / 3.5);
    const getFontSize = (pitch) => (pitch < 9 ? 12 : clamp(Math.floor(pitch), 9, 15));
    const estimatedPitches = [
      (this.height - 90) / this.rowViewport.count,
      (this.width - 70) / this.columnViewport.count,
    ];
    const [rowLabelWidth, columnLabelWidth] = [rows, columns].map((units, axis) =>
      Math.min(
        maxLabelWidth,
        measureWidestLabel(
          renderer,
          units,
          getFontSize(square ? Math.min(...estimatedPitches) : estimatedPitches[axis]),
        ),
      )
    );
    const left = rowLabelWidth + 26;
    const isNumbered = !columns[0].positions && !this.data.hasColumnNames;
    const isHorizontal = isNumbered ||
      columnLabelWidth <= (square ? Math.min(...estimatedPitches) : estimatedPitches[1]) - 6;
    const top = 24 + (isHorizontal ? 16 : columnLabelWidth);
    let width = this.width - left - (isNumbered ? 14 : 4);
    let height = this.height - top - LEGEND_HEIGHT;
    if (square) {
      const cell = Math.min(width / this.columnViewport.count, height / this.rowViewport.count, 72);
      // With few rows and many columns the plot would be too thin, so allow non-square cells.
      const isElongated = Math.max(this.columnViewport.count, this.rowViewport.count) >
        1.5 * Math.min(this.columnViewport.count, this.rowViewport.count);
      const cellSize = isElongated ? Math.max(cell, 32) : cell;
      [width, height] = [
        Math.min(width, cellSize * this.columnViewport.count),
        Math.min(height, cellSize * this.rowViewport.count),
      ];
    }
    const [cellWidth, cellHeight] = [width / this.columnViewport.count, height / this.rowViewport.count];
    return { left, top, width, height, cellWidth, cellHeight, rowLabelWidth, columnLabelWidth, isHorizontal };
  }

  paint(renderer) {
    const { data, rowViewport, columnViewport } = this;
    const plot = (this.plot = this.computeLayout(renderer));
    const { left, top, width, height, cellWidth, cellHeight } = plot;
    const getX = (column) => left + (column - columnViewport.first) * cellWidth;
    const getY = (row) => top + (row - rowViewport.first) * cellHeight;
    renderer.drawImage(data.image, left, top, width, height, [
      columnViewport.first,
      rowViewport.first,
      columnViewport.count,
      rowViewport.count,
    ]);
    renderer.strokeRect(left, top, width, height, theme.border);
    this.paintLabels(renderer, getX, getY);
    if (data.value && cellWidth >= (data.digits === 0 ? 18 : 26) && cellHeight >= 13) {
      this.paintNumbers(renderer, getX, getY);
    }
    data.decorate?.(
      renderer,
      (row, column) =>
        rowViewport.contains(row) && columnViewport.contains(column)
          ? [getX(column), getY(row), cellWidth, cellHeight]
          : null,
    );
    if (rowViewport.contains(this.row)) {
      renderer.strokeRect(left, getY(this.row), width, cellHeight, theme.text);
    }
    if (columnViewport.contains(this.column)) {
      renderer.strokeRect(getX(this.column), top, cellWidth, height, theme.text);
    }
    const legendWidth = Math.min(clamp(width, 120, 200), this.toolbarLeft - 4);
    const legendLeft = Math.min(left, this.toolbarLeft - legendWidth);
    data.scale.paintLegend(renderer, legendLeft, top + height + 8, legendWidth);
    this.canvas.style.touchAction =
      rowViewport.count < rowViewport.total || columnViewport.count < columnViewport.total ? "none" : "pan-y";
    this.canvas.dataset.plot = [left, top, width, height].join();
  }

  paintLabels(renderer, getX, getY) {
    const { data, plot } = this;
    const titleStyle = { size: 13, colour: theme.muted, align: "center" };
    const formatAxisTitle = (name, units, { first, count, total }) =>
      units[0].positions && total > LONG_AXIS_THRESHOLD
        ? `${name} #${units[first].positions[0]}–${units[first + count - 1].positions.at(-1)}`
        : name;
    renderer.drawText(
      formatAxisTitle(data.columnTitle, data.columns, this.columnViewport),
      plot.left + plot.width / 2,
      8,
      titleStyle,
    );
    renderer.drawText(
      formatAxisTitle(data.rowTitle, data.rows, this.rowViewport),
      8,
      plot.top + plot.height / 2,
      {
        ...titleStyle,
        angle: -Math.PI / 2,
      },
    );
    const rows = this.rowViewport.getVisibleLabels(plot.cellHeight, this.row);
    for (const row of rows.indices) {
      const style = {
        isHighlighted: row === this.row,
        size: rows.size,
        align: "right",
        maxWidth: plot.rowLabelWidth,
      };
      paintLabel(renderer, data.rows[row], plot.left - 5, getY(row + 0.5), style);
    }
    // Horizontal labels are spaced by their width, rotated labels by their height.
    const pitch = plot.isHorizontal
      ? plot.cellWidth * Math.min(1, 14 / (plot.columnLabelWidth + 12))
      : plot.cellWidth;
    const columns = this.columnViewport.getVisibleLabels(
      plot.isHorizontal && (data.columns[0].positions || data.hasColumnNames) ? plot.cellWidth : pitch,
      this.column,
    );
    for (const column of columns.indices) {
      const unit = data.columns[column];
      const { size } = columns;
      const isHorizontal = plot.isHorizontal || isOneWideCharacter(unit.label);
      const orientation = isHorizontal
        ? { align: "center" }
        : { align: "left", angle: -Math.PI / 2, maxWidth: plot.columnLabelWidth };
      paintLabel(renderer, unit, getX(column + 0.5), plot.top - (isHorizontal ? 10 : 4), {
        isHighlighted: column === this.column,
        size,
        ...orientation,
      });
    }
  }

  paintNumbers(renderer, getX, getY) {
    const { value, scale, texts, digits = 2 } = this.data;
    const size = clamp(Math.min(this.plot.cellWidth / 2.7, this.plot.cellHeight - 2), 10, 15);
    for (let row = this.rowViewport.first; this.rowViewport.contains(row); row++) {
      for (let column = this.columnViewport.first; this.columnViewport.contains(column); column++) {
        const number = value(row, column);
        if (!texts && !(Math.abs(number) >= 0.5 / 10 ** digits)) continue;
        const style = {
          size,
          align: "center",
          colour: scale.getTextColour(number),
          maxWidth: this.plot.cellWidth - 2,
        };
        const text = texts
          ? `${texts[row][column]}  ${formatNumber(number, digits)}`
          : formatNumber(number, digits);
        renderer.drawText(text, getX(column + 0.5), getY(row + 0.5), style);
      }
    }
  }

  /** Outline `row` and `column`. Either may be null. */
  setCrosshair(row, column) {
    if (row === this.row && column === this.column) return;
    this.row = row;
    this.column = column;
    this.render();
  }

  highlightTokens(positions) {
    if (!this.data || this.isBroadcasting) return;
    const row = findUnitIndex(this.data.rows, positions);
    this.setCrosshair(row, row === null ? findUnitIndex(this.data.columns, positions) : null);
  }

  setHover(row, column) {
    if (row === this.row && column === this.column) return;
    this.setCrosshair(row, column);
    this.isBroadcasting = true;
    broadcastHighlight(this.data.rows[row]?.positions ?? this.data.columns[column]?.positions);
    this.isBroadcasting = false;
    this.onHover?.(row, column);
  }

  handleHover(x, y) {
    const { left, top, width, height } = this.plot;
    const isInPlot = x < left + width && y < top + height;
    this.setHover(
      isInPlot ? this.rowViewport.getIndexAt((y - top) / height) : null,
      isInPlot ? this.columnViewport.getIndexAt((x - left) / width) : null,
    );
  }

  handleLeave() {
    this.setHover(null, null);
  }

  /** Create a row or column label for the readout. */
  createUnitLabel(unit) {
    const isLongAxis = Math.max(this.rowViewport.total, this.columnViewport.total) > LONG_AXIS_THRESHOLD;
    return isLongAxis && unit.positions
      ? createElement("span", "", createTokenLabel(unit), createHint(` #${unit.positions[0]}`))
      : createTokenLabel(unit);
  }

  handleClick() {
    this.selectedCell = [this.row, this.column];
    if (this.row !== null) this.onSelect?.(this.row, this.column);
  }

  handleEnter() {
    this.handleClick();
  }

  handleArrowKey(rowDelta, columnDelta) {
    const row = clamp(
      this.row === null ? this.rowViewport.first : this.row + rowDelta,
      0,
      this.rowViewport.total - 1,
    );
    const requestedColumn = this.column === null ? this.columnViewport.first : this.column + columnDelta;
    const column = clamp(requestedColumn, 0, this.columnViewport.total - 1);
    this.rowViewport.scrollIntoView(row);
    // Moving left from the first column selects the row label.
    if (this.row !== null && (this.column === null ? columnDelta <= 0 : this.column + columnDelta < 0)) {
      return this.setHover(row, null);
    }
    this.columnViewport.scrollIntoView(column);
    this.setHover(row, column);
  }

  pan(dx, dy) {
    const moved = [
      this.columnViewport.scrollBy(-dx / this.plot.cellWidth),
      this.rowViewport.scrollBy(-dy / this.plot.cellHeight),
    ];
    if (moved.includes(true)) this.notifyViewportChange();
    return moved.includes(true);
  }

  /** Zoom around (x, y). Keys and buttons pass no point, and zoom around the hovered or last clicked cell. */
  zoom(factor, x, y) {
    const { left, top, width, height } = this.plot;
    const [row, column] = this.row === null && this.column === null
      ? this.selectedCell ?? []
      : [this.row, this.column];
    const getAnchor = (viewport, index) =>
      viewport.contains(index) ? (index - viewport.first + 0.5) / viewport.count : 0.5;
    this.columnViewport.zoom(
      factor,
      x === undefined ? getAnchor(this.columnViewport, column ?? row) : clamp((x - left) / width, 0, 1),
    );
    this.rowViewport.zoom(
      factor,
      y === undefined ? getAnchor(this.rowViewport, row ?? column) : clamp((y - top) / height, 0, 1),
    );
    this.notifyViewportChange();
  }

  /** Centre the row of the token at `rowPosition` and the column of the one at `columnPosition`, zoom in
   *  until their labels are visible, and hover them. An axis whose position is null follows the other. */
  focusToken(rowPosition, columnPosition = null) {
    const row = findUnitIndex(this.data.rows, [rowPosition ?? columnPosition]);
    const column = findUnitIndex(this.data.columns, [columnPosition ?? rowPosition]);
    for (const [viewport, index] of [[this.rowViewport, row], [this.columnViewport, column]]) {
      const count = Math.min(viewport.count, 30);
      if (index !== null) viewport.setRange(index - Math.floor(count / 2), count);
    }
    this.selectedCell = [row, column];
    this.setHover(rowPosition === null ? null : row, columnPosition === null && row !== null ? null : column);
    this.notifyViewportChange();
  }

  notifyViewportChange() {
    this.render();
    this.onViewportChange?.();
  }
}

const TITLE_LEFT = 3; // clears the canvas's focus outline
const TITLE_WIDTH = 168;
const NARROW_WIDTH = 600; // below this, each row's title is above the row
const NUMBER_PITCH = 57;
const COLUMN_GAP = 6;
const COLUMN_PADDING = 24; // the gap, and room for the ellipsis
const OPERATOR_HEIGHT = 16;
const OPERATORS = { segment: "+", position: "+", sum: "=", normalized: "↓" };

/** One column per token and one row per stage. A vector's first dimensions run left to right, so that the
 *  terms of each sum are vertically aligned. The selected token's column is wider, and shows more of them. */
class EmbeddingGrid extends CanvasFigure {
  constructor(parent, view) {
    super(parent, "grid");
    this.view = view;
    this.cursor = null; // {column, dimension}
    this.definition = null; // of the row title under the pointer
    this.highlightedToken = null;
  }

  setData(data) {
    const inputKey = JSON.stringify([data.texts, data.tokens.length]);
    if (inputKey !== this.inputKey) {
      this.inputKey = inputKey;
      this.viewport = new AxisViewport(data.tokens.length);
      this.cursor = this.highlightedToken = this.selectedToken = null;
    }
    if (data.selectedToken !== undefined && data.selectedToken !== this.selectedToken) {
      this.selectedToken = data.selectedToken;
      this.pendingCenterToken = data.centerToken;
    }
    const createPageButton = (label, title, direction) =>
      createButton(label, title, () => this.scrollColumns(direction * this.viewport.count));
    this.pageButtons = [
      createPageButton("‹", data.strings.previous_tokens, -1),
      createPageButton("›", data.strings.next_tokens, 1),
    ];
    super.setData(data);
  }

  getValue(stage, column, dimension) {
    return getSubarray(this.data.values[stage], column)[dimension];
  }

  /** Return whether the displayed terms add up to the displayed sum. Each is rounded separately. */
  isDisplayedSumExact(column, dimension) {
    const getDigits = (stage) => Number(this.getValue(stage, column, dimension).toFixed(4).replace(".", ""));
    const terms = this.data.rows.filter((row) => row.lookups).map((row) => getDigits(row.stage));
    return terms.reduce((total, term) => total + term) === getDigits("sum");
  }

  arrangeContent() {
    this.isNarrow = this.width < NARROW_WIDTH;
    this.left = this.isNarrow ? 0 : TITLE_WIDTH;
    this.arrangeColumns();
    let y = 72;
    this.rows = this.data.rows.map((row, index) => {
      const top = y + (this.isNarrow ? 24 : index ? OPERATOR_HEIGHT : 0);
      const height = row.lookups ? 48 : 30;
      y = top + height;
      return { ...row, top, height };
    });
    this.bottom = y + (this.data.similarities ? (this.isNarrow ? 52 : 36) : 0);
    const isScrollable = this.viewport.count < this.viewport.total;
    const buttons = isScrollable ? this.pageButtons : [];
    if (this.zoomButtons.firstChild !== buttons[0]) this.zoomButtons.replaceChildren(...buttons);
    return this.bottom + TOOLBAR.height + (isScrollable ? (this.isNarrow ? 30 : 12) : 0);
  }

  arrangeColumns() {
    const { viewport, selectedToken } = this;
    const availableWidth = this.width - this.left + COLUMN_GAP - 2;
    const extraWidth = selectedToken === null ? 0 : (this.isNarrow ? 2 : 3) * NUMBER_PITCH;
    const capacity = Math.floor((availableWidth - extraWidth) / (NUMBER_PITCH + COLUMN_PADDING));
    viewport.exactCount = clamp(capacity, 1, viewport.total);
    viewport.scrollBy(0);
    if (this.pendingCenterToken !== undefined) {
      viewport.scrollBy(this.pendingCenterToken - (viewport.count >> 1) - viewport.offset);
      viewport.scrollIntoView(selectedToken);
      this.pendingCenterToken = undefined;
    }
    const maxWidth = this.data.values.sum.shape[1] * NUMBER_PITCH + COLUMN_PADDING;
    const pitch = (availableWidth - (viewport.contains(selectedToken) ? extraWidth : 0)) / viewport.count;
    let x = this.left + 1;
    this.columns = range(viewport.count).map((offset) => {
      const index = viewport.first + offset;
      const outerWidth = Math.min(maxWidth, pitch + (index === selectedToken ? extraWidth : 0));
      const dimensionCount = Math.max(1, Math.floor((outerWidth - COLUMN_PADDING) / NUMBER_PITCH + 1e-6));
      const margin = (outerWidth - COLUMN_PADDING - dimensionCount * NUMBER_PITCH) / 2;
      const column = {
        index,
        x,
        width: outerWidth - COLUMN_GAP,
        dimensionCount,
        numbersLeft: x + margin + 3,
      };
      x += outerWidth;
      return column;
    });
  }

  paint(renderer) {
    this.canvas.dataset.layout = JSON.stringify({
      columns: this.columns,
      rowTops: this.rows.map((row) => row.top),
      numberPitch: NUMBER_PITCH,
    });
    if (!this.isNarrow) {
      const style = { size: 15, colour: theme.muted };
      renderer.drawText(this.data.tokensTitle, TITLE_LEFT, 15, style);
      renderer.drawText(this.data.notesTitle, TITLE_LEFT, 42, style);
    }
    for (const row of this.rows) this.paintRowTitle(renderer, row);
    for (const column of this.columns) {
      this.paintColumnHeader(renderer, column);
      for (const row of this.rows) if (!row.absentText) this.paintCell(renderer, row, column);
    }
    if (this.data.similarities) this.paintSimilarities(renderer);
    this.paintFooter(renderer);
  }

  paintRowTitle(renderer, { stage, title, subtitle, absentText, top, height }) {
    const style = { size: 15, bold: true, colour: absentText ? theme.muted : theme[stage] ?? theme.text };
    const subtitleStyle = { size: 13, colour: theme.muted };
    const middle = top + height / 2;
    if (this.isNarrow) {
      renderer.drawText(`${OPERATORS[stage] ?? ""} ${title}`.trim(), TITLE_LEFT, top - 11, style);
      if (subtitle) renderer.drawText(subtitle, this.width, top - 11, { ...subtitleStyle, align: "right" });
    } else {
      const maxWidth = this.left - 8;
      renderer.drawText(title, TITLE_LEFT, subtitle ? middle - 9 : middle, { ...style, maxWidth });
      if (subtitle) renderer.drawText(subtitle, TITLE_LEFT, middle + 10, { ...subtitleStyle, maxWidth });
    }
    if (absentText) {
      renderer.drawText(absentText, this.left, middle, {
        colour: theme.muted,
        maxWidth: this.width - this.left,
      });
    }
  }

  paintColumnHeader(renderer, { index, x, width, dimensionCount, numbersLeft }) {
    const isSelected = index === this.selectedToken;
    const token = this.data.tokens[index];
    renderer.drawRoundedRect(x, 1, width, 28, {
      fill: index === this.highlightedToken ? theme.highlight : theme.panel,
      stroke: isSelected ? theme.accent : theme.border,
      lineWidth: isSelected ? 2 : 1,
    });
    const style = { size: 15, align: "center", maxWidth: width - 6 };
    renderer.drawText(token.label, x + width / 2, 15, {
      ...style,
      size: 17,
      bold: true,
      colour: getSegmentColour(token),
    });
    const noteColour = this.data.changedStages ? theme[this.data.changedStages[index]] : theme.token;
    renderer.drawText(this.data.notes[index], x + width / 2, 42, { ...style, colour: noteColour });
    for (const dimension of range(dimensionCount)) {
      renderer.drawText(
        this.data.dimensionLabels[dimension],
        numbersLeft + (dimension + 0.5) * NUMBER_PITCH,
        63,
        {
          size: 12,
          align: "center",
          colour: theme.muted,
        },
      );
    }
  }

  paintCell(renderer, { stage, lookups, isAblated, top, height }, column) {
    const { index, x, width } = column;
    const changedStage = this.data.changedStages?.[index];
    const isUnchanged = Boolean(changedStage && lookups) && stage !== changedStage;
    const isEmphasized = index === this.selectedToken || stage === changedStage;
    const isMuted = isAblated || isUnchanged;
    const colour = isMuted ? theme.muted : theme[stage] ?? theme.muted;
    if (!isMuted) {
      renderer.drawRoundedRect(x, top, width, height, { fill: colour, opacity: isEmphasized ? 0.15 : 0.07 });
    }
    renderer.drawRoundedRect(x, top, width, height, {
      stroke: colour,
      opacity: isEmphasized ? 1 : 0.3,
      lineWidth: isEmphasized ? 1.5 : 1,
      dash: isAblated ? [4, 3] : [],
    });
    const style = { size: 15, align: "center", maxWidth: width - 6 };
    if (lookups) renderer.drawText(lookups[index], x + width / 2, top + 14, { ...style, bold: true, colour });
    if (OPERATORS[stage] && !this.isNarrow) {
      renderer.drawText(OPERATORS[stage], x + width / 2, top - OPERATOR_HEIGHT / 2, { ...style, size: 14 });
    }
    this.paintNumbers(renderer, stage, column, top + height - 14.5, isMuted ? theme.muted : theme.text);
  }

  paintNumbers(renderer, stage, { index, dimensionCount, numbersLeft }, y, colour) {
    for (const dimension of range(dimensionCount)) {
      const right = numbersLeft + (dimension + 1) * NUMBER_PITCH;
      if (this.cursor?.column === index && this.cursor.dimension === dimension) {
        renderer.fillRect(right - NUMBER_PITCH, y - 10, NUMBER_PITCH, 20, theme.highlight);
      }
      renderer.drawText(formatNumber(this.getValue(stage, index, dimension)), right - 6, y, {
        size: 15,
        align: "right",
        colour,
        maxWidth: NUMBER_PITCH - 7,
      });
      if (stage === "sum" && !this.isDisplayedSumExact(index, dimension)) {
        renderer.drawText("*", right - 6, y - 1, { size: 13, colour: theme.muted });
      }
    }
    renderer.drawText("…", numbersLeft + dimensionCount * NUMBER_PITCH, y, { size: 12, colour: theme.muted });
  }

  paintSimilarities(renderer) {
    const y = this.bottom - 14;
    renderer.drawText(this.data.similaritiesTitle, TITLE_LEFT, this.isNarrow ? y - 22 : y, {
      size: 15,
      bold: true,
    });
    for (const { index, x, width } of this.columns) {
      const colour = theme[this.data.changedStages[index]];
      const style = { size: 19, bold: true, align: "center", colour };
      renderer.drawText(this.data.similarities[index], x + width / 2, y, style);
    }
  }

  paintFooter(renderer) {
    const { viewport, left } = this;
    const style = { size: 13, colour: theme.muted };
    let [x, y] = [left, this.bottom + 16];
    if (viewport.count < viewport.total) {
      const tokenWidth = (this.width - left) / viewport.total;
      renderer.fillRect(left, y - 9, this.width - left, 5, theme.border);
      renderer.fillRect(
        left + tokenWidth * viewport.first,
        y - 9,
        tokenWidth * viewport.count,
        5,
        theme.muted,
      );
      y += 10;
      renderer.drawText(viewport.formatRange(), x, y, style);
      if (this.isNarrow) y += 18;
      else x += renderer.measureText(viewport.formatRange(), style.size) + 24;
    }
    const hasInexactSum = this.columns.some(({ index, dimensionCount }) =>
      range(dimensionCount).some((dimension) => !this.isDisplayedSumExact(index, dimension))
    );
    if (hasInexactSum) renderer.drawText(this.data.strings.rounding, x, y, style);
  }

  setCursor(cursor, definition = null) {
    this.cursor = cursor;
    this.definition = definition;
    this.canvas.style.cursor = cursor && this.selectedToken !== null ? "pointer" : "";
    this.view.showCursor();
  }

  /** Return the definition of the row whose title is at `x`, `y`, if any. */
  findDefinition(x, y) {
    if (this.data.similarities && isInside(x, y, [0, this.bottom - 28, this.width, 28])) {
      return this.data.similarityDefinition;
    }
    const isOnTitle = ({ top, height }) =>
      isInside(x, y, this.isNarrow ? [0, top - 24, this.width, 24] : [0, top, this.left, height]);
    return this.rows.find(isOnTitle)?.definition;
  }

  handleHover(x, y) {
    const definition = this.findDefinition(x, y);
    const column = this.columns.find((column) =>
      isInside(x, y, [column.x, 0, column.width + COLUMN_GAP, this.bottom])
    );
    if (definition || !column) return this.setCursor(null, definition);
    const dimension = clamp(
      Math.floor((x - column.numbersLeft) / NUMBER_PITCH),
      0,
      column.dimensionCount - 1,
    );
    this.setCursor({ column: column.index, dimension });
  }

  handleLeave() {
    this.setCursor(null);
  }

  handleClick(x, y) {
    const { viewport, left } = this;
    if (!isInside(x, y, [left, this.bottom, this.width - left, 18])) return this.handleEnter();
    const centerToken = ((x - left) / (this.width - left)) * viewport.total; // a click on the scroll bar
    this.scrollColumns(centerToken - viewport.count / 2 - viewport.offset);
  }

  handleEnter() {
    if (this.cursor && this.selectedToken !== null) this.view.selectToken(this.cursor.column);
  }

  /** Left and right move between columns, up and down between the column's displayed dimensions. */
  handleArrowKey(rowDelta, columnDelta) {
    const previous = this.cursor ?? { column: this.viewport.first - columnDelta, dimension: -rowDelta };
    const column = clamp(previous.column + columnDelta, 0, this.viewport.total - 1);
    this.viewport.scrollIntoView(column);
    this.arrangeColumns();
    const { dimensionCount } = this.columns[column - this.viewport.first];
    this.setCursor({ column, dimension: clamp(previous.dimension + rowDelta, 0, dimensionCount - 1) });
  }

  /** Return false at the boundary. */
  scrollColumns(count) {
    const hasMoved = this.viewport.scrollBy(count);
    if (hasMoved) this.setCursor(null);
    return hasMoved;
  }

  pan(dx) {
    return this.scrollColumns(-dx / (NUMBER_PITCH + COLUMN_PADDING));
  }
}

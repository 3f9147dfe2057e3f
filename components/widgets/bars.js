const BAR_PITCH = 27;
const GROUP_GAP = 28;

const isClickable = (bar) => (bar?.clickValue ?? null) !== null;

class BarGroups extends CanvasFigure {
  highlightedToken = null;

  constructor(parent, send) {
    super(parent, "groups");
    this.send = send;
    this.canvas.onfocus = this.canvas.onblur = () => this.render();
  }

  get grid() {
    const { groups } = this.data;
    const columnCount = clamp(Math.floor((this.width + GROUP_GAP) / 270), 1, groups.length);
    const height = 40 + BAR_PITCH * Math.max(...groups.map((group) => group.bars.length));
    return { columnCount, height, pitch: Math.min(640, (this.width + GROUP_GAP) / columnCount) };
  }

  arrangeContent() {
    this.contentHeight = this.grid.height * Math.ceil(this.data.groups.length / this.grid.columnCount);
    return this.contentHeight + TOOLBAR.height - 8;
  }

  paint(renderer) {
    const { columnCount, height, pitch } = this.grid;
    const width = pitch - GROUP_GAP;
    const allBars = this.data.groups.flatMap((group) => group.bars);
    const signed = this.data.isColouredBySign || allBars.some((bar) => bar.value < 0);
    const labelWidth = clamp(measureWidestLabel(renderer, allBars, 16), 40, width * 0.45);
    const valueWidth = 20 +
      Math.max(62, measureWidestLabel(renderer, allBars.map((bar) => ({ label: bar.exactText })), 16));
    const hasKeyboardFocus = this.canvas.matches(":focus-visible");
    this.data.groups.forEach((group, index) => {
      const [x, y] = [(index % columnCount) * pitch, Math.floor(index / columnCount) * height];
      const isGroupHighlighted = group.position !== null && group.position === this.highlightedToken;
      if (isGroupHighlighted) renderer.fillRect(x, y, width, 26, theme.highlight);
      renderer.drawText(group.title, x + 2, y + 13, { size: 16, bold: true, maxWidth: width });
      renderer.fillRect(
        x,
        y + 26,
        width,
        group.isSelected ? 3 : 1,
        group.isSelected ? theme.accent : theme.border,
      );
      group.bars.forEach((bar, row) => {
        const { label, value, isHighlighted } = bar;
        const text = hasKeyboardFocus || bar === this.hoveredBar ? bar.exactText : bar.text;
        const middle = y + 46 + row * BAR_PITCH;
        const trackWidth = width - labelWidth - valueWidth;
        if (bar === this.hoveredBar) renderer.fillRect(x, middle - 12, width, 24, theme.highlight);
        renderer.drawText(label, x + labelWidth, middle, {
          size: 16,
          bold: isHighlighted,
          align: "right",
          maxWidth: labelWidth,
        });
        renderer.fillRect(x + labelWidth + 8, middle - 9, trackWidth, 18, theme.panel);
        const zero = signed ? trackWidth / 2 : 0;
        const length = (trackWidth - zero) * clamp(value / this.data.limit, -1, 1);
        const unsignedColour = isHighlighted ? theme.b : theme.accent;
        renderer.fillRect(
          x + labelWidth + 8 + zero,
          middle - 9,
          length,
          18,
          this.data.isColouredBySign ? getSignColour(value) : unsignedColour,
        );
        renderer.drawText(text, x + width, middle, { size: 16, bold: isHighlighted, align: "right" });
      });
    });
  }

  findGroupAt(x, y) {
    const { columnCount, height, pitch } = this.grid;
    return x < columnCount * pitch
      ? this.data.groups[Math.floor(y / height) * columnCount + Math.floor(x / pitch)]
      : undefined;
  }

  handleHover(x, y) {
    this.setHover(this.findBarAt(x, y));
    const token = this.findGroupAt(x, y)?.position ?? null;
    if (token !== this.highlightedToken) broadcastHighlight(token === null ? null : [token]);
  }

  handleLeave() {
    this.setHover(undefined);
    broadcastHighlight(null);
  }

  findBarAt(x, y) {
    return this.findGroupAt(x, y)?.bars[Math.floor(((y % this.grid.height) - 32) / BAR_PITCH)];
  }

  handleClick(x, y) {
    const clickedValue = this.findBarAt(x, y)?.clickValue ?? this.findGroupAt(x, y)?.position ?? null;
    if (clickedValue !== null) this.send(clickedValue);
  }

  setHover(bar) {
    if (bar === this.hoveredBar) return;
    this.hoveredBar = bar;
    this.canvas.style.cursor = isClickable(bar) && !this.data.isStandalone ? "pointer" : "";
    this.render();
  }

  handleEnter() {
    if (isClickable(this.hoveredBar)) this.send(this.hoveredBar.clickValue);
  }

  handleArrowKey(rowDelta, columnDelta) {
    const { groups } = this.data;
    const clickableBars = groups.flatMap((group) => group.bars).filter(isClickable);
    if (clickableBars.length) {
      return this.setHover(
        clickableBars[
          clamp(clickableBars.indexOf(this.hoveredBar) + rowDelta + columnDelta, 0, clickableBars.length - 1)
        ],
      );
    }
    const token = groups[groups.findIndex((group) => group.isSelected) + rowDelta + columnDelta]?.position ??
      null;
    if (token !== null) this.send(token);
  }
}

class View {
  constructor(root, send) {
    this.groups = new BarGroups(root, send);
  }

  update(data) {
    this.groups.setData(data);
  }

  highlightTokens([token = null]) {
    this.groups.highlightedToken = token;
    this.groups.render();
  }
}

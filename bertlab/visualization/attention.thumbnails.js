/** A layer × head grid of attention thumbnails. */
class Thumbnails extends CanvasFigure {
  constructor(parent, view) {
    super(parent, "thumbnails");
    this.view = view;
  }

  paint(renderer) {
    const { atlas, shape, scale, completedLayerCount } = this.data;
    const [layerCount, headCount, rows, columns] = shape;
    const [left, top] = [42, 34];
    const maxPitch = Math.min(
      (this.width - left - 2) / headCount,
      (this.height - top - LEGEND_HEIGHT) / layerCount,
    );
    const pitch = Math.min(maxPitch, 110);
    this.grid = { left, top, pitch, cellSize: pitch - (pitch > 22 ? 3 : 2) };
    this.canvas.dataset.plot = [left, top, pitch * headCount, pitch * layerCount].join();
    this.paintAxes(renderer);
    for (const layer of range(layerCount)) {
      for (const head of range(headCount)) {
        if (layer >= completedLayerCount) {
          renderer.strokeRect(...this.getBox(layer, head), theme.border, 1);
          continue;
        }
        renderer.drawImage(atlas, ...this.getBox(layer, head), [
          0,
          (layer * headCount + head) * rows,
          columns,
          rows,
        ]);
      }
    }
    this.paintMarks(renderer);
    scale.paintLegend(renderer, left, top + layerCount * pitch + 6, Math.min(200, this.toolbarLeft - left));
    this.contentHeight = top + layerCount * pitch + LEGEND_HEIGHT;
  }

  getBox(layer, head) {
    const { left, top, pitch, cellSize } = this.grid;
    return [left + head * pitch, top + layer * pitch, cellSize, cellSize];
  }

  paintAxes(renderer) {
    const [layerCount, headCount] = this.data.shape;
    const { left, top, pitch, cellSize } = this.grid;
    const { selection } = this.view;
    const titleStyle = { size: 13, colour: theme.muted, align: "center" };
    const getNumberStyle = (isSelected, align) => ({
      size: clamp(pitch * 0.6, 10, 14),
      bold: isSelected,
      colour: isSelected ? theme.text : theme.muted,
      align,
    });
    const { rollout } = this.view.data; // a rollout has no head axis
    if (!rollout) renderer.drawText(translate("head"), left + (pitch * headCount) / 2, 8, titleStyle);
    renderer.drawText(translate("layer"), 8, top + (pitch * layerCount) / 2, {
      ...titleStyle,
      angle: -Math.PI / 2,
    });
    for (const head of rollout ? [] : range(headCount)) {
      const style = getNumberStyle(selection.heads.includes(head), "center");
      renderer.drawText(`${head}`, left + head * pitch + cellSize / 2, 24, style);
    }
    for (const layer of range(layerCount)) {
      const style = getNumberStyle(layer === selection.layer, "right");
      renderer.drawText(`${layer}`, left - 6, top + layer * pitch + cellSize / 2, style);
    }
  }

  /** Mark ablated heads, heads with a badge, and selected heads. */
  paintMarks(renderer) {
    const { data, selection, isOverlay } = this.view;
    for (const [layer, head] of data.ablatedHeads) paintCross(renderer, ...this.getBox(layer, head));
    const size = clamp(this.grid.pitch * 0.45, 9, 16);
    for (const [layer, head, symbol] of data.badges) {
      const [x, y, cellSize] = this.getBox(layer, head);
      renderer.fillRect(x + cellSize - size, y, size, size, theme.highlight);
      renderer.drawText(symbol, x + cellSize - size / 2, y + size / 2, {
        size: size - 1,
        bold: true,
        align: "center",
      });
    }
    selection.heads.forEach((head, index) => {
      const [x, y, cellSize] = this.getBox(selection.layer, head);
      renderer.strokeRect(
        x - 1,
        y - 1,
        cellSize + 2,
        cellSize + 2,
        isOverlay ? getSeriesColour(index) : theme.text,
        2.5,
      );
    });
  }

  handleClick(x, y) {
    const [layerCount, headCount] = this.data.shape;
    const layer = Math.floor((y - this.grid.top) / this.grid.pitch);
    const head = Math.floor((x - this.grid.left) / this.grid.pitch);
    if (layer >= 0 && layer < layerCount && head < headCount) {
      this.view.handleThumbnailClick(layer, head < 0 ? null : head);
    }
  }

  handleArrowKey(rowDelta, columnDelta) {
    this.view.moveSelection(rowDelta, columnDelta);
  }

  handleEnter() {
    this.view.addNextHead();
  }
}

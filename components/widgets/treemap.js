// A treemap of parameter counts. `data.nodes` are {label, value, text, parent, colour}, each after its parent.

const HEADER_HEIGHT = 22; // of a box that shows its children
const ASPECT_RATIO = 2.5; // a label needs a wide box more than a tall one
const VISIBLE_DEPTH = 3; // levels under the selected node

/** Return a box in `[x, y, width, height]` for each of `values`, in reading order, with areas in their
 *  proportions. A row takes boxes for as long as that brings their shapes nearer to ASPECT_RATIO. */
function splitBox(values, [x, y, width, height]) {
  const boxes = [];
  const sum = (items) => items.reduce((a, b) => a + b);
  const getRow = (count) => {
    const items = values.slice(boxes.length, boxes.length + count);
    const rowHeight = (height * sum(items)) / sum(values);
    const widths = items.map((value) => (width * value) / sum(items));
    const errors = widths.map((boxWidth) => Math.abs(Math.log(boxWidth / rowHeight / ASPECT_RATIO)));
    return { rowHeight, widths, error: sum(errors) / count };
  };
  while (boxes.length < values.length) {
    let count = 1;
    while (boxes.length + count < values.length && getRow(count + 1).error <= getRow(count).error) count++;
    const { rowHeight, widths } = getRow(count);
    let left = x;
    for (const boxWidth of widths) {
      boxes.push([left, y, boxWidth, rowHeight]);
      left += boxWidth;
    }
    y += rowHeight;
  }
  return boxes;
}

class Treemap extends CanvasFigure {
  constructor(parent, readout) {
    super(parent, "treemap");
    this.readout = readout;
    this.selected = 0;
    this.hovered = null;
  }

  getChildren(index) {
    return range(this.data.nodes.length).filter((child) => this.data.nodes[child].parent === index);
  }

  getPath(index) {
    const { label, parent } = this.data.nodes[index];
    return parent === null ? label : `${this.getPath(parent)} › ${label}`;
  }

  arrangeContent() {
    return this.data.height;
  }

  paint(renderer) {
    this.canvas.hitRegions = [];
    this.paintNode(renderer, this.selected, [0, 0, this.width, this.height - TOOLBAR.height], 0);
    const region = this.canvas.hitRegions.find(({ index }) => index === this.hovered);
    if (region) renderer.strokeRect(...region.box, theme.text, 2);
  }

  paintNode(renderer, index, box, depth) {
    const [x, y, width, height] = box;
    const { label, text, colour } = this.data.nodes[index];
    this.canvas.hitRegions.push({ index, box, name: label });
    renderer.fillRect(...box, colour);
    renderer.strokeRect(...box, theme.background, 1);
    const children = this.getChildren(index);
    const isExpanded = children.length && depth < VISIBLE_DEPTH && width > 60 && height > 2.5 * HEADER_HEIGHT;
    const drawLine = (line, row) => {
      const size = Math.min(14, (14 * (width - 8)) / renderer.measureText(line, 14));
      const fits = (size >= 11 || !depth) && height >= 20 + 17 * row;
      const style = { size: Math.max(size, 11), colour: "#fff", maxWidth: width - 8 };
      if (fits) renderer.drawText(line, x + 4, y + 12 + 17 * row, style);
      return fits;
    };
    const title = depth ? label : this.getPath(index);
    if (drawLine(title, 0) && !isExpanded) drawLine(text, 1);
    if (!isExpanded) return;
    const values = children.map((child) => this.data.nodes[child].value);
    splitBox(values, [x + 3, y + HEADER_HEIGHT, width - 6, height - HEADER_HEIGHT - 3])
      .forEach((childBox, rank) => this.paintNode(renderer, children[rank], childBox, depth + 1));
  }

  setHover(index) {
    this.hovered = index;
    const { label, text, percentText } = this.data.nodes[index] ?? {};
    this.readout.replaceChildren(
      index === null ? createHint(this.data.hint) : `${label}: ${text} (${percentText})`,
    );
    this.render();
  }

  handleHover(x, y) {
    const index = this.canvas.hitRegions.findLast(({ box }) => isInside(x, y, box))?.index ?? null;
    if (index !== this.hovered) this.setHover(index);
  }

  handleLeave() {
    this.setHover(null);
  }

  /** Zoom in on the hovered box, or out if it is the outermost one. */
  handleEnter() {
    if (this.hovered === null) return;
    const isOutermost = this.hovered === this.selected;
    this.selected = isOutermost ? this.data.nodes[this.selected].parent ?? 0 : this.hovered;
    this.setHover(this.selected);
  }

  handleClick(x, y) {
    this.handleHover(x, y);
    this.handleEnter();
  }

  handleArrowKey(rowDelta, columnDelta) {
    const indices = [this.selected, ...this.getChildren(this.selected)];
    this.setHover(
      indices[clamp(indices.indexOf(this.hovered) + rowDelta + columnDelta, 0, indices.length - 1)],
    );
  }
}

class View {
  constructor(root) {
    this.figure = new Treemap(root, root.appendChild(createReadout()));
  }

  update(data) {
    if (data.nodes[0].label !== this.figure.data?.nodes[0].label) this.figure.selected = 0;
    this.figure.setData(data);
    this.figure.setHover(null);
  }
}

// One training example, with one column per position. Data: {title, names, lines}.
// `lines` are the original token, masking action, input token, segment, attention mask and target.

const EXAMPLE_PITCH = 25;

class TrainingExample extends CanvasFigure {
  arrangeContent(renderer) {
    const { names, lines } = this.data;
    const measureWidest = (texts, size) => Math.max(...texts.map((text) => renderer.measureText(text, size)));
    this.left = Math.min(this.width / 3, measureWidest(names, 14) + 10);
    const height = EXAMPLE_PITCH * lines.length;
    let [x, y] = [this.left, 0];
    this.columns = lines[0].map((_, position) => {
      const width = Math.max(24, measureWidest(lines.map((line) => line[position]), 14) + 8);
      if (x + width > this.width) [x, y] = [this.left, y + height + 12];
      x += width + 1;
      return [x - width - 1, y, width];
    });
    this.contentHeight = y + height + 2;
    return this.contentHeight + TOOLBAR.height - 4;
  }

  paint(renderer) {
    const { names, lines } = this.data;
    const [, maskingActions, , segments, mask] = lines;
    this.columns.forEach(([x, y, width], position) => {
      const isSelected = Boolean(maskingActions[position]);
      renderer.fillRect(
        x,
        y,
        width,
        EXAMPLE_PITCH * lines.length,
        isSelected ? theme.highlight : theme.panel,
      );
      const colour = mask[position] === "0" ? theme.muted : theme[segments[position].toLowerCase()];
      lines.forEach((line, index) => {
        const middle = y + (index + 0.5) * EXAMPLE_PITCH;
        const style = { align: "center", maxWidth: width - 2, bold: isSelected && [2, 5].includes(index) };
        renderer.drawText(line[position], x + width / 2, middle, {
          ...style,
          colour: [0, 2, 3].includes(index) ? colour : theme.text,
        });
        const labelStyle = { align: "right", colour: theme.muted, maxWidth: this.left - 8 };
        if (x === this.left) renderer.drawText(names[index], x - 8, middle, labelStyle);
      });
    });
  }
}

class View {
  constructor(root) {
    this.example = new TrainingExample(root, "example");
  }

  update(data) {
    this.example.setData(data);
  }
}

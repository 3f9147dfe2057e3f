// Draws either of two figures.
// The pipeline: {rowLabels, columns: [{word: {source, normalized, text} or null, tokens, isSelected, sentenceId}]}.
// One word's steps: {title, algorithm, steps: [{label, chips: [{label, style, score}], note}]}.

// Widths in em, as in tokenization.css.
const CHIP_PADDING = 0.9;
const TOKEN_GAP = 0.15;
const COLUMN_PADDING = 0.5;
const ID_DIGIT_WIDTH = 0.53;

const createChip = (label, style) => createElement("bdi", `chip ${style}`, label);

function createStepRow({ label, chips, note }) {
  const chipElements = chips.map(({ label, style, score }) =>
    score
      ? createElement("span", "scored", createChip(label, style), createElement("small", "", score))
      : createChip(label, style)
  );
  const content = createElement("div", "chips", ...chipElements, note && createElement("span", "note", note));
  return createElement("li", "", createElement("span", "row-label", label), content);
}

class View {
  constructor(root, send) {
    this.send = send;
    this.container = root.appendChild(createElement("div"));
    this.tokenElements = new Map();
    this.buttons = [];
    // The words are a single tab stop; arrow keys move the focus between them.
    this.container.onkeydown = (event) => {
      const next = this.buttons[this.buttons.indexOf(event.target) + ARROW_DELTAS[event.key]?.[1]];
      if (!next || next === event.target) return;
      event.preventDefault();
      next.focus();
    };
    new ResizeObserver(() => {
      if (this.data?.columns && this.container.offsetWidth !== this.layoutWidth) {
        requestAnimationFrame(() => this.drawPipeline());
      }
    }).observe(this.container);
  }

  update(data) {
    this.data = data;
    if (data.columns) return this.drawPipeline();
    this.container.className = `steps ${data.algorithm}`;
    const list = createElement("ol", "", ...data.steps.map(createStepRow));
    this.container.replaceChildren(createElement("h4", "", data.title), createElement("div", "scroll", list));
  }

  /** Return the columns in lines of at most `lineWidth` em. A word wider than a line continues on the next. */
  wrapColumns(lineWidth, measureText) {
    const lines = [[]];
    let usedWidth = 0;
    const appendColumn = (column, tokens, tokensWidth) => {
      const wordWidth = Math.max(...Object.values(column.word ?? {}).map(measureText), 0) + CHIP_PADDING;
      const width = Math.min(lineWidth, Math.max(tokensWidth, wordWidth) + COLUMN_PADDING);
      if (usedWidth && usedWidth + width > lineWidth) {
        lines.push([]);
        usedWidth = 0;
      }
      lines.at(-1).push({ ...column, tokens, width });
      usedWidth += width;
    };
    for (const column of this.data.columns) {
      let tokens = [];
      let tokensWidth = 0;
      for (const token of column.tokens) {
        const idWidth = String(token.id).length * ID_DIGIT_WIDTH;
        const width = Math.max(measureText(token.label) + CHIP_PADDING, idWidth) + TOKEN_GAP;
        if (tokens.length && tokensWidth + width + COLUMN_PADDING > lineWidth) {
          appendColumn(column, tokens, tokensWidth);
          [tokens, tokensWidth] = [[], 0];
        }
        tokens.push(token);
        tokensWidth += width;
      }
      appendColumn(column, tokens, tokensWidth);
    }
    return lines;
  }

  drawPipeline() {
    const { container, data } = this;
    const focusedIndex = this.buttons.findIndex((button) => button.matches(":focus"));
    const { scrollTop } = container;
    Object.assign(container, { className: "pipeline", role: "group", ariaLabel: data.title });
    const createLabels = () =>
      createElement(
        "div",
        "labels",
        ...Object.values(data.rowLabels).map((label) => createElement("span", "row-label", label)),
      );
    const sampleLabels = createLabels();
    container.replaceChildren(createElement("div", "line", sampleLabels));
    this.layoutWidth = container.offsetWidth;
    const { fontSize, fontFamily } = getComputedStyle(container);
    const pixelsPerEm = parseFloat(fontSize);
    const context = createElement("canvas").getContext("2d");
    context.font = `400 ${fontSize} ${fontFamily}`;
    // A hidden container has no width, and is drawn again when it gets one.
    const lineWidth = (container.clientWidth - sampleLabels.offsetWidth) / pixelsPerEm || Infinity;
    const lines = this.wrapColumns(lineWidth, (text) => context.measureText(text).width / pixelsPerEm);

    this.buttons = [];
    this.tokenElements.clear();
    container.replaceChildren(
      ...lines.map((columns) =>
        createElement("div", "line", createLabels(), ...columns.map((column) => this.createColumn(column)))
      ),
    );
    const selected = this.buttons.find((button) => button.ariaPressed === "true");
    selected.tabIndex = 0;
    container.scrollTop = scrollTop;
    const top = selected.offsetTop;
    if (focusedIndex >= 0) this.buttons[focusedIndex]?.focus({ preventScroll: true });
    else if (top < scrollTop || top + selected.offsetHeight > scrollTop + container.clientHeight) {
      container.scrollTop = top;
    }
  }

  createColumn({ word, tokens, isSelected, sentenceId, width }) {
    const tokenElements = tokens.map(({ label, id, position, isSpecial }) => {
      const chip = createChip(label, isSpecial ? "special" : "subword");
      const element = createElement("span", "token-cell", chip, createElement("span", "id", String(id)));
      element.onpointerenter = () => broadcastHighlight([position]);
      element.onpointerleave = () => broadcastHighlight(null);
      this.tokenElements.set(position, chip);
      return element;
    });
    const column = createElement(word ? "button" : "div", `column sentence-${"ab"[sentenceId]}`);
    column.style.width = `${width}em`;
    if (word) {
      column.append(
        createElement("bdi", "stage", word.source),
        createElement(
          "bdi",
          `stage ${word.normalized === word.source ? "unchanged" : "changed"}`,
          word.normalized,
        ),
        createChip(word.text, "word"),
      );
      Object.assign(column, {
        ariaPressed: String(isSelected),
        tabIndex: -1,
        onclick: () => this.send(tokens[0].position),
      });
      this.buttons.push(column);
    }
    column.append(createElement("span", "tokens", ...tokenElements));
    return column;
  }

  highlightTokens(positions) {
    this.tokenElements.forEach((chip, position) =>
      chip.classList.toggle("highlighted", positions.includes(position))
    );
  }
}

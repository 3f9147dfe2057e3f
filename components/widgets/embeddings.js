/** The input text, the grid of embeddings.grid.js, and a readout of the arithmetic under the pointer. */
class View {
  minWidthToMagnify = 1400; // below this, presenter mode would not fit ten tokens

  constructor(root, send) {
    this.send = send;
    this.spans = [];
    this.textsTitle = createHint();
    this.sources = createElement("div", "sources");
    this.readout = createReadout();
    this.tokenizationLink = createElement("button", "link");
    this.tokenizationLink.onclick = () => send({ opensTokenization: true });
    this.vectorsLink = createElement("button", "link");
    this.vectorsLink.onclick = () =>
      document.querySelector(".st-key-token-vectors")?.scrollIntoView({ block: "center" });
    this.textRow = createElement("div", "text-row", this.textsTitle, this.sources, this.tokenizationLink);
    root.append(this.textRow);
    this.grid = new EmbeddingGrid(root, this);
    root.append(createElement("div", "readout-row", this.readout, this.vectorsLink));
  }

  update(data) {
    this.grid.setData(data);
    this.textRow.hidden = !data.texts;
    this.textRow.style.setProperty("--title-width", `${TITLE_WIDTH * theme.magnification}px`);
    this.textsTitle.textContent = data.textsTitle;
    for (const name of ["tokenizationLink", "vectorsLink"]) {
      Object.assign(this[name], { textContent: data[name], hidden: !data[name] });
    }
    if (data.texts) this.showSources();
    this.updateReadout();
  }

  /** Show the input texts, with each token's character span underlined. */
  showSources() {
    this.spans = [];
    const sentences = this.grid.data.texts.map((text, sentence) => {
      const characters = [...text];
      const line = createElement("bdi", ["a", "b"][sentence]);
      let offset = 0;
      this.grid.data.tokenSpans.forEach(([textIndex, start, end], token) => {
        if (textIndex !== sentence || start === end) return;
        if (end <= offset) return (this.spans[token] = line.lastChild);
        const span = (this.spans[token] = createElement(
          "span",
          "",
          characters.slice(Math.max(start, offset), end).join(""),
        ));
        span.onpointerenter = () => broadcastHighlight([token]);
        span.onpointerleave = () => broadcastHighlight(null);
        span.onclick = () => this.selectToken(token);
        line.append(characters.slice(offset, start).join(""), span);
        offset = end;
      });
      return line;
    });
    this.sources.replaceChildren(...sentences);
  }

  selectToken(token) {
    const { grid } = this;
    grid.selectedToken = token;
    grid.viewport.scrollIntoView(token);
    grid.render();
    this.send({ token, centerToken: grid.viewport.first + (grid.viewport.count >> 1) });
  }

  showCursor() {
    const { cursor, data } = this.grid;
    if (data.texts) broadcastHighlight(cursor && [cursor.column]); // which also redraws this widget
    else this.grid.render();
    this.updateReadout();
  }

  highlightTokens([token = null]) {
    if (!this.grid.data.texts) return; // the columns are not the input's tokens
    this.spans[this.grid.highlightedToken]?.classList.remove("highlighted");
    this.grid.highlightedToken = token;
    this.spans[token]?.classList.add("highlighted");
    this.grid.render();
  }

  updateReadout() {
    const { cursor, definition, data } = this.grid;
    if (!cursor) return this.readout.replaceChildren(createHint(definition ?? data.hint));
    const { column, dimension } = cursor;
    const formatValue = (stage) => formatNumber(this.grid.getValue(stage, column, dimension));
    const terms = data.rows.filter((row) => row.lookups).flatMap(({ stage }, index) => {
      const text = formatValue(stage);
      return index
        ? [text[0] === "−" ? " − " : " + ", createElement("b", stage, text.replace("−", ""))]
        : [createElement("b", stage, text)];
    });
    this.readout.replaceChildren(
      createTokenLabel(data.tokens[column]),
      ` ${translate("dimension", { index: dimension })}  `,
      ...terms,
      this.grid.isDisplayedSumExact(column, dimension) ? " = " : " ≈ ",
      createElement("b", "", formatValue("sum")),
      ` → ${translate("normalized")} `,
      createElement("b", "", formatValue("normalized")),
    );
  }
}

class View {
  constructor(root, send) {
    this.send = send;
    this.row = root.appendChild(createElement("div", "token-selector"));
    // The token list is a single tab stop; arrow keys move focus within it.
    this.row.onkeydown = (event) => {
      const next = this.items[this.items.indexOf(event.target) + ARROW_DELTAS[event.key]?.[1]];
      if (!next || event.target === this.row) return;
      event.preventDefault();
      next.focus();
    };
  }

  update({ title, tokens, selectedIndices, tags, exactTags, isClickable, titleRequiresClick }) {
    const focusedIndex = this.items?.indexOf(this.row.getRootNode().activeElement) ?? -1;
    this.tokens = tokens;
    this.items = tokens.map((token, index) => {
      const isSelected = selectedIndices.includes(index);
      const item = createElement(
        isClickable ? "button" : "span",
        isSelected ? "item selected" : "item",
        createTokenLabel(token),
        tags ? createElement("small", exactTags ? "rounded" : "", tags[index]) : "",
        exactTags ? createElement("small", "exact", exactTags[index]) : "",
      );
      item.onpointerenter = () => broadcastHighlight(token.positions);
      item.onpointerleave = () => broadcastHighlight(null);
      if (!isClickable) return item;
      return Object.assign(item, {
        ariaPressed: String(isSelected),
        tabIndex: index === (selectedIndices[0] ?? 0) ? 0 : -1,
        onclick: () => this.send(index),
      });
    });
    this.row.classList.toggle("tagged", Boolean(tags));
    this.row.replaceChildren(
      title && (isClickable || !titleRequiresClick) ? createHint(title) : "",
      ...this.items,
    );
    this.items[focusedIndex]?.focus();
    const top = this.items[selectedIndices[0]]?.offsetTop;
    const { scrollTop, clientHeight } = this.row;
    if (focusedIndex < 0 && !tags && (top < scrollTop || top > scrollTop + clientHeight - 20)) {
      this.row.scrollTop = top;
    }
  }

  highlightTokens(positions) {
    this.items.forEach((item, index) =>
      item.classList.toggle("highlighted", this.tokens[index].positions.includes(positions[0]))
    );
  }
}

/** The model's blocks as a row of buttons. Data: {blocks: [{id, label, note, isWide}], selectedId, isDisabled?, label?}. */
class View {
  constructor(root, send) {
    this.send = send;
    this.row = root.appendChild(createElement("div", "model-diagram"));
  }

  update({ blocks, selectedId, isDisabled, label: title }) {
    const focusedIndex = this.buttons?.indexOf(this.row.getRootNode().activeElement) ?? -1;
    this.buttons = blocks.map(({ id, label, note, isWide }) =>
      Object.assign(
        createElement(
          "button",
          isWide ? "wide" : "",
          createElement("div", "", label),
          createElement("small", "", note),
        ),
        {
          ariaPressed: String(id === selectedId),
          disabled: Boolean(isDisabled),
          onclick: () => this.send(id),
        },
      )
    );
    const hasArrow = (index) => index && (blocks[index].isWide || blocks[index - 1].isWide);
    const createArrow = (index) => (hasArrow(index) ? createElement("span", "", "→") : "");
    this.row.classList.toggle("small", Boolean(title));
    this.row.replaceChildren(
      title ? createElement("span", "", title) : "",
      ...this.buttons.flatMap((block, index) => [createArrow(index), block]),
    );
    this.buttons[focusedIndex]?.focus();
  }
}

/** Back button, step selector and next button. Presentation remotes send PageUp/PageDown or arrow keys. */
class View {
  constructor(root, send) {
    this.send = send;
    this.row = root.appendChild(createElement("div", "steps"));
    const handleKey = (event) => {
      if (isForInputMethod(event)) return; // an IME uses these keys to page through candidates
      const direction =
        { PageDown: "next", ArrowRight: "next", PageUp: "back", ArrowLeft: "back" }[event.key];
      const target = event.composedPath()[0];
      const isInInputBar = target.matches?.(".st-key-bar [data-testid=stTextInput] input");
      // Blur on Enter so that arrow keys navigate the lesson again. The debounce's synthetic Enter keeps
      // focus.
      if (isInInputBar && event.key === "Enter" && event.isTrusted) {
        setTimeout(() => target.blur());
      }
      const needsArrows = target.matches?.(
        "input, textarea, select, canvas, [role=radio], .token-selector *",
      );
      if (!direction || event.altKey || event.metaKey || (needsArrows && ARROW_DELTAS[event.key])) return;
      event.preventDefault();
      // Blur first to commit the text, so that it is stored with the step on which it was typed.
      const isInTextInput = target.matches?.("input, textarea");
      if (isInTextInput) target.blur();
      setTimeout(send, isInTextInput ? 60 : 0, direction);
    };
    listenWhileConnected(root, "keydown", handleKey, true);
  }

  update({ titles, chapters, step, back, next, hasEnded }) {
    const select = createElement("select");
    /** @type {HTMLElement} */
    let group = select;
    titles.forEach((title, index) => {
      if (chapters[index] !== (chapters[index - 1] ?? "")) {
        group = chapters[index]
          ? select.appendChild(Object.assign(createElement("optgroup"), { label: chapters[index] }))
          : select;
      }
      group.append(
        createElement(
          "option",
          "",
          index === step ? `${index + 1} / ${titles.length}` : `${index + 1}. ${title}`,
        ),
      );
    });
    Object.assign(select, {
      selectedIndex: step,
      ariaLabel: titles[step],
      onchange: () => {
        select.blur(); // otherwise it captures the arrow keys
        this.send(select.selectedIndex);
      },
    });
    const focusedIndex = [...this.row.children].indexOf(this.row.getRootNode().activeElement);
    this.row.replaceChildren(
      createButton("←", back, () => this.send("back")),
      select,
      createButton(next, next, () => this.send("next")),
    );
    this.row.lastChild.disabled = hasEnded;
    this.row.children[focusedIndex]?.focus();
  }
}

/** A checkbox for each step of a lesson, for each chapter and for all steps. Sends the selected indices. */
class View {
  constructor(root, send) {
    this.root = root;
    this.send = send;
    this.selected = null;
  }

  update({ titles, chapters, allLabel, submitLabel }) {
    const selected = (this.selected ??= new Set(range(titles.length)));
    const checkboxes = [];
    const count = createHint();
    const submit = createButton(submitLabel, submitLabel, () => this.send([...selected]));
    const showSelection = () => {
      for (const { input, indices } of checkboxes) {
        input.checked = indices.every((index) => selected.has(index));
        input.indeterminate = !input.checked && indices.some((index) => selected.has(index));
      }
      count.textContent = `${selected.size} / ${titles.length}`;
      submit.disabled = selected.size === 0 || selected.size === titles.length;
    };
    const createCheckbox = (className, text, indices) => {
      const input = Object.assign(createElement("input"), { type: "checkbox" });
      input.onchange = () => {
        indices.forEach((index) => input.checked ? selected.add(index) : selected.delete(index));
        showSelection();
      };
      checkboxes.push({ input, indices });
      return createElement("label", className, input, text);
    };

    const groups = []; // the indices of consecutive steps in one chapter
    chapters.forEach((chapter, index) => {
      if (chapter !== chapters[index - 1]) groups.push([]);
      groups.at(-1).push(index);
    });
    const sections = groups.map((indices) => {
      const chapter = chapters[indices[0]];
      return createElement(
        "section",
        "",
        chapter && createCheckbox("group", chapter, indices),
        ...indices.map((index) => createCheckbox("step", `${index + 1}. ${titles[index]}`, [index])),
      );
    });
    this.root.replaceChildren(
      createElement("header", "", createCheckbox("group", allLabel, range(titles.length)), count, submit),
      createElement("div", "chapters", ...sections),
    );
    showSelection();
  }
}

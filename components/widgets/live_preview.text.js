/** Displays a preview's headline, tables and captions in the elements that Streamlit drew for the committed
 *  text. Streamlit rewrites an element only if its HTML changes, so the original nodes are retained. */
class TextPreview {
  /** For each element that displays a preview: {originalNodes, firstNode, texts}. */
  entries = new Map();

  /** Blocks are matched by class and order. A class whose number of blocks has changed is not previewed. */
  show(html, texts) {
    const view = document.querySelector(".st-key-lesson-view") ?? document.querySelector(".st-key-page-body");
    this.markCurrent(null);
    const groupByClass = (parents) => Map.groupBy(parents, (parent) => parent.firstElementChild?.className);
    const elementsByClass = groupByClass(view?.querySelectorAll(".stHtml") ?? []);
    // The server has escaped the user's text: see export/markup.py.
    const blocks = html.map((innerHTML) => Object.assign(createElement("div"), { innerHTML }));
    for (const [className, classBlocks] of groupByClass(blocks)) {
      const elements = elementsByClass.get(className);
      if (!className || elements?.length !== classBlocks.length) continue;
      elements.forEach((element, index) => {
        const originalNodes = this.getEntry(element)?.originalNodes ?? [...element.childNodes];
        const { innerHTML, childNodes } = classBlocks[index];
        if (element.innerHTML !== innerHTML) element.replaceChildren(...childNodes);
        this.entries.set(element, { originalNodes, firstNode: element.firstElementChild, texts });
      });
    }
  }

  /** Return the entry of `element`, unless Streamlit has rewritten it since. */
  getEntry(element) {
    const entry = this.entries.get(element);
    return entry?.firstNode.parentNode === element ? entry : null;
  }

  /** Mark the previews of `typedTexts`, which layout/style.css exempts from fading. */
  markCurrent(typedTexts) {
    for (const { firstNode, texts } of this.entries.values()) {
      firstNode.toggleAttribute("data-is-current", texts === typedTexts);
    }
  }

  restore() {
    this.markCurrent(null);
    for (const element of this.entries.keys()) {
      const entry = this.getEntry(element);
      if (entry) element.replaceChildren(...entry.originalNodes);
    }
    this.entries.clear();
  }
}

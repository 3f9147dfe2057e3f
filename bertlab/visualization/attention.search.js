const normalizeSearchText = (text) =>
  text.normalize("NFD").toLowerCase().replace(/^##|^\[unk\] |[\s\p{M}]/gu, "");

/** Return the indices of `labels` at which `text` starts. A word may be split into subwords, so a match can
 *  span the following labels. */
function findMatchIndices(labels, text) {
  const normalized = labels.map(normalizeSearchText);
  const isMatch = (first) =>
    normalized[first] && normalized.slice(first, first + text.length).join("").startsWith(text);
  return range(labels.length).filter(isMatch);
}

/** Split `text` at spaces, and around punctuation marks and Chinese characters. */
const splitSearchWords = (text) => text.split(/\s+|([\p{P}\p{sc=Han}])/u).filter(Boolean);

/** A search field for one axis of a long input. Enter moves to the next match. */
class TokenSearch {
  /** `getLabel` returns the field's translated name. `onChange` is called after each search. */
  constructor(getLabel, onChange) {
    this.getLabel = getLabel;
    this.input = Object.assign(createElement("input"), { type: "search", size: 11 });
    this.status = Object.assign(createHint(), { role: "status" });
    this.element = createElement("span", "search", this.input, this.status);
    this.matchIndex = 0;
    const search = (matchIndex) => {
      this.selectMatch(matchIndex);
      onChange();
    };
    this.input.oninput = (event) => event.isComposing || search(0);
    this.input.addEventListener("compositionend", () => search(0));
    this.input.onkeydown = (event) => {
      event.stopPropagation(); // Streamlit binds single letters as shortcuts
      if (event.key === "Enter" && !isForInputMethod(event)) {
        search(this.matchIndex + (event.shiftKey ? -1 : 1));
      }
    };
  }

  /** `units` is the axis to search, and `data` is the figure's payload. */
  setData(units, data) {
    this.units = units;
    this.data = data;
    this.element.hidden = Math.max(data.rows.length, data.columns.length) <= LONG_AXIS_THRESHOLD;
    this.input.placeholder = this.input.ariaLabel = this.getLabel();
    this.selectMatch(this.matchIndex);
  }

  /** Set `position` to that of the match at `matchIndex`, which wraps around, or to null without a match. */
  selectMatch(matchIndex) {
    const text = normalizeSearchText(this.input.value);
    const matches = text ? findMatchIndices(this.units.map((unit) => unit.label), text) : [];
    this.matchIndex = matches.length ? (matchIndex + matches.length) % matches.length : 0;
    this.position = this.units[matches[this.matchIndex]]?.positions[0] ?? null;
    if (matches.length) this.status.textContent = ` ${this.matchIndex + 1}/${matches.length}`;
    else this.status.textContent = text && ` ${this.describeAbsence(text)}`;
  }

  /** Return why `text` is not on this axis. */
  describeAbsence(text) {
    const { tokenLabels, truncatedTexts, tokenCount } = this.data;
    const containsText = (labels) => findMatchIndices(labels, text).length > 0;
    if (containsText(tokenLabels)) return translate("found_filtered");
    const isTruncated = truncatedTexts.map(splitSearchWords).some(containsText);
    return isTruncated ? translate("found_truncated", { count: tokenCount }) : translate("not_found");
  }
}

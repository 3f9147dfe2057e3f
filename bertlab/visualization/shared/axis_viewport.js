/** The visible range of a figure's rows or columns. */
class AxisViewport {
  constructor(total, minCount = 10) {
    this.total = total;
    this.minCount = Math.min(total, minCount);
    this.offset = 0;
    this.exactCount = total;
  }

  get count() {
    return Math.round(this.exactCount);
  }

  get first() {
    return Math.round(this.offset);
  }

  /** Return true if the offset changed, and false at the boundary. */
  scrollBy(delta) {
    const previous = this.offset;
    this.offset = clamp(previous + delta, 0, this.total - this.count);
    return this.offset !== previous;
  }

  /** `anchor` is the fraction of the viewport, from 0 to 1, that stays fixed. */
  zoom(factor, anchor) {
    const previous = this.count;
    this.exactCount = clamp(this.exactCount / factor, this.minCount, this.total);
    this.scrollBy((previous - this.count) * anchor);
  }

  setRange(first, count) {
    this.exactCount = clamp(count, this.minCount, this.total);
    this.scrollBy(first - this.offset);
  }

  scrollIntoView(index) {
    this.scrollBy(Math.min(0, index - this.first) + Math.max(0, index - this.first - this.count + 1));
  }

  /** Return the index at `fraction` of the viewport, or null outside [0, 1). */
  getIndexAt(fraction) {
    return fraction >= 0 && fraction < 1 ? this.first + Math.floor(fraction * this.count) : null;
  }

  contains(index) {
    return index !== null && index >= this.first && index < this.first + this.count;
  }

  formatRange() {
    return translate("visible_tokens", {
      first: this.first,
      last: this.first + this.count - 1,
      count: this.total,
    });
  }

  /** Return the font size and the indices to label at `pitch` pixels each: as many as fit, always including
   *  `highlightedIndex`. */
  getVisibleLabels(pitch, highlightedIndex) {
    const size = clamp(Math.floor(pitch), 9, 15);
    const stride = pitch >= 9 ? 1 : 2 ** Math.ceil(Math.log2(13 / Math.max(pitch, 0.001)));
    const indices = range(this.count)
      .map((index) => index + this.first)
      .filter((index) =>
        index % stride === 0 &&
        !(this.contains(highlightedIndex) && Math.abs(index - highlightedIndex) < stride)
      );
    return {
      size: stride > 1 ? 12 : size,
      indices: this.contains(highlightedIndex) ? [...indices, highlightedIndex] : indices,
    };
  }
}

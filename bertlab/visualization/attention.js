const WEIGHT_SCALE = 10000; // weights arrive as integers, multiplied by this
const SCALE_LIMITS = [0.01, 0.02, 0.05, 0.1, 0.2, 0.4, 0.6, 0.8, 1]; // allowed maxima of the colour scale
const MAX_LABELLED_TOKENS = 56; // a longer axis needs zooming to label every token

class View {
  constructor(root, send) {
    this.root = root;
    this.send = send;
    this.pendingSelections = [];
    this.headLabel = createElement("span", "name");
    this.readout = createReadout();
    this.specialWeightHint = createHint();
    const explorer = (this.explorer = createElement("div", "explorer"));
    this.computationButton = Object.assign(createElement("button"), { hidden: true });
    this.querySearch = new TokenSearch(() => translate("find_query"), () => this.showSearchMatches());
    this.keySearch = new TokenSearch(() => translate("find_key"), () => this.showSearchMatches());
    this.staleHeadlineStyle = createElement("style", "stale-headline");
    this.ranking = createElement("div", "ranking");
    const bar = createElement(
      "div",
      "bar",
      this.headLabel,
      this.readout,
      this.computationButton,
      this.specialWeightHint,
      createElement("div", "searches", this.querySearch.element, this.keySearch.element),
    );
    root.append(bar, explorer, this.ranking);
    this.thumbnails = new Thumbnails(explorer, this);
    this.heatmap = new Heatmap(explorer, {
      onHover: () => this.handleHeatmapHover(),
      onSelect: (row, column) => this.handleCellSelect(row, column),
      onViewportChange: () => this.lines.render(),
    });
    this.lines = new AttentionLines(explorer, this.heatmap);
    addGlobalKeyHandler(root, ({ key }) => {
      if (ARROW_DELTAS[key]) this.moveSelection(...ARROW_DELTAS[key]);
      else if (ZOOM_KEYS[key]) this.heatmap.zoom(ZOOM_KEYS[key]);
      return Boolean(ARROW_DELTAS[key] ?? ZOOM_KEYS[key]);
    });
  }

  update(data) {
    // Later layers of the same input leave the selected maps as they are.
    const hasSameMaps = this.data?.isPartial && this.maps &&
      serializeTexts(data) === serializeTexts(this.data);
    const previousSelection = this.selection;
    const isNewCell = String(data.ranking?.cell) !== String(this.data?.ranking?.cell);
    const isLinkedCell = isNewCell && data.ranking && !this.hasClickedCell;
    if (isNewCell || data.id !== this.data?.id) {
      this.markedCell = data.ranking?.cell;
      this.computationRow = this.markedCell?.[0];
    }
    this.data = data;
    this.syncSelection(data.initialSelection);
    this.isOverlay = data.combine === "overlay";
    // Above 30 labels, increase the figure height so that every token is labelled.
    const labelCount = Math.max(data.rows.length, data.columns.length);
    const minHeight = labelCount > 30 && labelCount <= MAX_LABELLED_TOKENS ? `${labelCount * 9 + 130}px` : "";
    if (minHeight !== this.explorer.style.minHeight) {
      this.explorer.style.minHeight = minHeight;
      this.explorer.classList.toggle("tall", minHeight !== "");
      for (const figure of [this.thumbnails, this.heatmap, this.lines]) figure.updateSize();
    }
    const { thumbnails } = data;
    const [layerCount, headCount, rows, columns] = thumbnails.shape;
    const scale = new ColourScale("weight", 1);
    const atlas = createBitmap(
      columns,
      layerCount * headCount * rows,
      (index) => scale.pixels[thumbnails[index]],
    );
    this.thumbnails.setData({
      title: `${data.measure}: ${translate("all_heads")}`,
      atlas,
      shape: [data.layerCount, headCount, rows, columns],
      completedLayerCount: layerCount,
      scale,
    });
    this.querySearch.setData(data.rows, data);
    this.keySearch.setData(data.columns, data);
    if (!hasSameMaps || data.ranking || this.selection !== previousSelection) this.showSelection();
    this.showRanking();
    this.showComputationButton();
    if (isLinkedCell && this.maps) this.showLinkedCell(labelCount > MAX_LABELLED_TOKENS);
  }

  /** Hover the cell that a link has marked, and zoom in on it if `shouldZoom`. */
  showLinkedCell(shouldZoom) {
    const [row, column] = (this.heatmap.selectedCell = this.markedCell);
    const { rows, columns } = this.data;
    if (shouldZoom) this.heatmap.focusToken(rows[row].positions[0], columns[column].positions[0]);
    else if (this.heatmap.row === null) this.heatmap.setHover(row, column);
  }

  showSearchMatches() {
    const [query, key] = [this.querySearch.position, this.keySearch.position];
    if (query !== null || key !== null) this.heatmap.focusToken(query, key);
  }

  /** Show a button that opens the computation of `computationRow` in the selected head. */
  showComputationButton() {
    const query = this.data.rows[this.computationRow];
    this.computationButton.hidden = !this.data.canOpenComputation || query?.positions.length !== 1;
    if (this.computationButton.hidden) return;
    this.computationButton.replaceChildren(createTokenLabel(query), translate("open_computation"));
    this.computationButton.onclick = () => this.send({ ...this.selection, token: query.positions[0] });
  }

  /** The page's headline describes the server's selection, so fade it while the client's differs. An
   *  exported lesson has no server to update it, so hide it there. The rule is a child of the shadow host,
   *  where it applies to the document and is removed with the widget. */
  markHeadlineStale() {
    const { layer, heads } = this.selection;
    if (String([layer, ...heads]) === this.serverSelection) return this.staleHeadlineStyle.remove();
    const [container, opacity] = this.data.isStandalone ? ["section", 0] : ["body", 0.25];
    this.staleHeadlineStyle.textContent =
      `${container}:has(.stale-headline) .headline { opacity: ${opacity} }`;
    this.root.getRootNode().host.append(this.staleHeadlineStyle);
  }

  showRanking() {
    const { ranking } = this.data;
    const buttons = ranking?.heads.map(([layer, head, weight], rank) => {
      const label = `${rank + 1}. ${formatHeadName(layer, head)}  ${formatNumber(weight)}`;
      return createButton(label, label, () => this.selectHeads(layer, [head]));
    });
    this.ranking.replaceChildren(
      ...(ranking ? [createElement("span", "", translate("ranking", ranking)), ...buttons] : []),
    );
  }

  /** Apply the server's selection, unless it echoes a pending one: the client's selection may be newer. */
  syncSelection({ layer, heads, step }) {
    const serverSelection = String([layer, ...heads]);
    const echoIndex = step === this.lessonStep ? this.pendingSelections.indexOf(serverSelection) : -1;
    const hasChanged = serverSelection !== this.serverSelection || step !== this.lessonStep;
    if (hasChanged && echoIndex < 0) {
      this.selection = { layer, heads };
      this.pendingSelections = [];
    } else this.pendingSelections.splice(0, echoIndex + 1);
    this.serverSelection = serverSelection;
    this.lessonStep = step;
  }

  /** Return the selected heads' attention maps, or null until the server sends them. */
  getSelectedMaps() {
    const { layer, heads } = this.selection;
    const { id, detail, peaks, special, combine } = this.data;
    const weights = this.data.weights ??
      (window.bertlabDeferredPayload?.id === id && window.bertlabDeferredPayload.weights);
    const getColour = (head) => (this.isOverlay ? getSeriesColour(heads.indexOf(head)) : theme.accent);
    if (weights && combine !== "average") {
      const getMap = (head) => ({
        weights: getSubarray(weights, layer, head),
        peak: getSubarray(peaks, layer)[head],
        special: getSubarray(special, layer)[head],
      });
      return heads.map((head) => ({ head, colour: getColour(head), ...getMap(head) }));
    }
    if (detail?.layer !== layer || String(detail.heads) !== String(heads)) return null;
    const getMap = (index) => ({
      weights: getSubarray(detail.weights, index),
      peak: detail.peaks[index],
      special: detail.special[index],
    });
    return (combine === "average" ? heads.slice(0, 1) : heads).map((head, index) => ({
      head,
      colour: getColour(head),
      ...getMap(index),
    }));
  }

  showSelection() {
    const { layer, heads } = this.selection;
    const { combine } = this.data;
    const names = heads.map((head, index) =>
      this.createHeadText("span", ` H${head}`, getSeriesColour(index))
    );
    this.headLabel.replaceChildren(
      combine === "average" ? `${translate("mean")} L${layer}` : `L${layer}`,
      ...(this.data.rollout ? [] : names),
    );
    this.markHeadlineStale();
    this.maps = this.getSelectedMaps();
    this.root.classList.toggle("loading", !this.maps && !this.data.isPartial);
    this.root.dataset.drawnHeadTokens = this.maps ? this.data.tokenCount : "";
    if (!this.maps && this.data.isPartial) return this.showPendingMaps();
    if (!this.maps) return this.readout.replaceChildren();
    this.showMaps();
    const percentages = this.maps.map((map) => `${formatNumber(100 * map.special, 1)}%`).join(" / ");
    this.specialWeightHint.textContent = translate(
      this.data.hideSpecial ? "hidden_special_weight" : "special_weight",
      {
        fraction: percentages,
      },
    );
    this.updateReadout();
  }

  /** Draw the new tokens around an empty map, until the selected layer has run. */
  showPendingMaps() {
    const { rows, columns, measure: title } = this.data;
    const [image, scale] = [createCanvas(columns.length, rows.length), new ColourScale("weight", 1)];
    const decorate = (renderer) => {
      const { left, top, width, height } = this.heatmap.plot;
      const style = { size: 18, colour: theme.muted, align: "center" };
      renderer.drawText(translate("pending"), left + width / 2, top + height / 2, style);
    };
    const axes = { rows, columns, rowTitle: translate("query"), columnTitle: translate("key") };
    this.heatmap.setData({ title, ...axes, image, scale, decorate, square: true });
    this.lines.setData({ title, rows, columns, maps: [], limit: WEIGHT_SCALE });
    this.readout.replaceChildren();
    this.specialWeightHint.textContent = "";
  }

  /** In overlay mode, each cell has the colour of the head with the largest weight. */
  showMaps() {
    const { maps, data: { rows, columns } } = this;
    const peak = Math.max(...maps.map((map) => map.peak));
    const limit = WEIGHT_SCALE * SCALE_LIMITS.find((step) => step >= Math.min(peak, 1));
    const zeroColour = PALETTE.ramps.weight[theme.dark][0];
    const createScale = (colour) =>
      new ColourScale("weight", limit / WEIGHT_SCALE, this.isOverlay ? { stops: [zeroColour, colour] } : {});
    const scales = maps.map((map) => createScale(map.colour));
    const image = createBitmap(columns.length, rows.length, (cell) => {
      let maxIndex = 0;
      for (let index = 1; index < maps.length; index++) {
        if (maps[index].weights[cell] > maps[maxIndex].weights[cell]) maxIndex = index;
      }
      return scales[maxIndex].getPixel(maps[maxIndex].weights[cell] / WEIGHT_SCALE);
    });
    const title = `${this.data.measure}: ${this.headLabel.textContent}`;
    const value = maps.length === 1
      ? (row, column) => maps[0].weights[row * columns.length + column] / WEIGHT_SCALE
      : null;
    const scale = maps.length === 1 ? scales[0] : createScale(theme.muted);
    const colourKey = maps.length === 1
      ? []
      : maps.map(({ head, colour }) => ({ label: formatHeadName(this.selection.layer, head), colour }));
    this.heatmap.setData({
      title,
      colourKey,
      decorate: (renderer, getCellBox) => this.paintMarkedCell(renderer, getCellBox),
      rows,
      columns,
      rowTitle: translate("query"),
      columnTitle: translate("key"),
      image,
      scale,
      value,
      square: true,
    });
    this.lines.setData({ title, colourKey, rows, columns, maps, limit, rollout: this.data.rollout });
  }

  /** Outline the marked cell, on a wider stroke of the background colour so that it shows on any weight. */
  paintMarkedCell(renderer, getCellBox) {
    const box = this.markedCell && getCellBox(...this.markedCell);
    if (!box) return;
    renderer.strokeRect(...box, theme.background, 5);
    renderer.strokeRect(...box, theme.text, 2.5);
  }

  /** Mark the clicked cell, request a ranking of heads by it, and offer its row's computation. */
  handleCellSelect(row, column) {
    if (column !== null) {
      const { rows, columns } = this.data;
      this.markedCell = [row, column];
      this.hasClickedCell = true;
      this.heatmap.render();
      this.sendSelection({ cell: [rows[row].positions[0], columns[column].positions[0]] });
    }
    this.computationRow = row;
    this.showComputationButton();
  }

  handleHeatmapHover() {
    this.lines.render();
    this.updateReadout();
  }

  /** Show the weights under the pointer, or else the marked cell's. */
  updateReadout() {
    const hovered = [this.heatmap.row, this.heatmap.column];
    const [row, column] = hovered.every((index) => index === null) ? this.markedCell ?? hovered : hovered;
    const { rows, columns, combine } = this.data;
    if (!this.maps) return;
    if (row === null && column === null) {
      return this.readout.replaceChildren(
        createHint(
          translate(this.data.isStandalone || this.data.rollout ? "hint_standalone" : `hint_${combine}`),
        ),
      );
    }
    const getWeight = (map, query, key) => map.weights[query * columns.length + key];
    const getMaxWeight = ([query, key]) => Math.max(...this.maps.map((map) => getWeight(map, query, key)));
    /** @type {[number, number][]} */
    let pairs = [[row, column]];
    if (column === null) pairs = range(columns.length).map((key) => [row, key]);
    if (row === null) pairs = range(rows.length).map((query) => [query, column]);
    const topPairs = pairs.sort((a, b) => getMaxWeight(b) - getMaxWeight(a)).slice(
      0,
      this.maps.length > 1 ? 1 : 3,
    );
    const describePair = ([query, key], index) => [
      index ? " · " : "",
      this.heatmap.createUnitLabel(rows[query]),
      " → ",
      this.heatmap.createUnitLabel(columns[key]),
      ...this.maps.map((map) =>
        this.createHeadText("b", ` ${formatNumber(getWeight(map, query, key) / WEIGHT_SCALE)}`, map.colour)
      ),
    ];
    this.readout.replaceChildren(...topPairs.flatMap(describePair));
  }

  /** Create a `tag` element, coloured with the head's `colour` in overlay mode. */
  createHeadText(tag, text, colour) {
    return Object.assign(createElement(tag, "", text), { style: this.isOverlay ? `color:${colour}` : "" });
  }

  highlightTokens(positions) {
    if (this.heatmap.isBroadcasting || !this.maps) return;
    this.heatmap.highlightTokens(positions);
    this.handleHeatmapHover();
  }

  /** `head` is null for a click on the layer label. */
  handleThumbnailClick(layer, head) {
    const { heads } = this.selection;
    const allHeads = range(this.data.thumbnails.shape[1]);
    if (this.data.combine === "one") return this.selectHeads(layer, [head ?? heads.at(-1)]);
    const isLayerSelected = layer === this.selection.layer && heads.length === allHeads.length;
    if (head === null) return this.selectHeads(layer, isLayerSelected ? heads.slice(-1) : allHeads);
    const otherHeads = heads.filter((other) => other !== head);
    const shouldRemove = layer === this.selection.layer && otherHeads.length && heads.includes(head);
    this.selectHeads(layer, shouldRemove ? otherHeads : [...otherHeads, head]);
  }

  /** Move the most recently selected head, skipping the other selected heads. */
  moveSelection(rowDelta, columnDelta) {
    const [layerCount, headCount] = this.thumbnails.data.shape;
    const otherHeads = this.selection.heads.slice(0, -1);
    let head = this.selection.heads.at(-1) + columnDelta;
    while (columnDelta && otherHeads.includes(head)) head += columnDelta;
    if (head >= 0 && head < headCount) {
      this.selectHeads(clamp(this.selection.layer + rowDelta, 0, layerCount - 1), [...otherHeads, head]);
    }
  }

  /** In a multi-head mode, keep the current heads and add the next unselected one. */
  addNextHead() {
    const { layer, heads } = this.selection;
    const headCount = this.data.thumbnails.shape[1];
    const next = range(headCount).map((step) => (heads.at(-1) + step) % headCount).find((head) =>
      !heads.includes(head)
    );
    if (this.data.combine !== "one" && next !== undefined) this.selectHeads(layer, [...heads, next]);
  }

  selectHeads(layer, heads) {
    this.selection = { layer, heads };
    // An exported file has no server to compute another average.
    if (this.data.isStandalone && this.data.combine === "average") {
      this.data.combine = "one";
      this.selection.heads = heads.slice(-1);
    }
    this.thumbnails.render();
    this.showSelection();
    // Debounce, because the response re-renders the page. Send immediately if the weights are missing.
    clearTimeout(this.sendTimer);
    this.sendTimer = setTimeout(() => this.sendSelection(), this.maps ? 200 : 0);
  }

  sendSelection(extraFields = {}) {
    clearTimeout(this.sendTimer);
    this.pendingSelections.push(String([this.selection.layer, ...this.selection.heads]));
    this.send({ ...this.selection, ...extraFields });
  }
}

// The model overview: residual streams (overview.streams.js) above one expanded layer (overview.layer.js).
// Either may be absent.

const LAYER_DURATION_MS = 1100; // during playback
// For each value of a lesson step's `light`, patterns for the names of the hit regions to highlight.
const HIGHLIGHT_PATTERNS = {
  tokens: [/^token /],
  embeddings: [/^embeddings /],
  layers: [/^L\d+$/],
  output: [/^output /],
  qkv: [/^(rotated_)?(query|key|value)$/],
  heads: [/^weights$/],
  feed_forward: [/^feed_forward$/, /^attention_sum$/, /^feed_forward_sum$/],
};

class OverviewFigure extends CanvasFigure {
  constructor(parent, view) {
    super(parent, "whole");
    this.view = view;
    // Below the streams, which use the canvas's arrow keys, the layer diagram is a separate tab stop.
    this.layerTabStop = Object.assign(createElement("div", "layer-tab-stop"), { tabIndex: 0, role: "group" });
    this.canvas.after(this.layerTabStop);
    this.layerTabStop.onfocus = () => this.moveHover(0);
    this.layerTabStop.onblur = () => this.handleLeave();
    this.layerTabStop.onkeydown = (event) => {
      const deltas = ARROW_DELTAS[event.key];
      if (event.ctrlKey || event.metaKey || event.altKey) return;
      if (deltas) this.moveHover(deltas[0] + deltas[1]);
      else if (["Enter", " "].includes(event.key)) this.handleEnter();
      else return;
      event.preventDefault();
    };
    this.canvas.onfocus = () => !this.streams && this.canvas.matches(":focus-visible") && this.moveHover(0);
    this.canvas.onblur = () => view.hovered?.tooltip && this.handleLeave();
  }

  arrangeContent() {
    const { rows, layer, isPartial } = this.data;
    // A partial figure has no expanded layer yet, and retains its space so that the rows do not move.
    if (!isPartial) this.reservesLayer = Boolean(layer);
    this.streams = rows && new ResidualStreams(this, this.view);
    this.layer = layer && new LayerDiagram(this, this.streams ? this.streams.height + 14 : 1);
    this.layerTabStop.hidden = !(rows && layer) || this.view.layerProgress !== null;
    if (this.layer) {
      this.layerTabStop.ariaLabel = layer.title;
      this.layerTabStop.style.top = `${this.layer.top * theme.magnification}px`;
    }
    if (isPartial) return Math.max(this.height, this.streams.height + TOOLBAR.height);
    return this.layer ? this.layer.bottom + 2 : this.streams.height + TOOLBAR.height;
  }

  paint(renderer) {
    this.hitRegions = [];
    this.streams?.paint(renderer);
    if (this.view.layerProgress === null) {
      this.layer?.paint(renderer, this.streams?.getConnectorOrigin(this.data.layer.index));
    }
    for (const pattern of HIGHLIGHT_PATTERNS[this.data.highlightedPart] ?? []) {
      this.paintHighlight(renderer, pattern);
    }
    this.canvas.hitRegions = this.hitRegions;
  }

  paintHighlight(renderer, pattern) {
    const boxes = this.hitRegions.filter(({ name }) => pattern.test(name)).map(({ box }) => box);
    if (!boxes.length) return;
    const [left, top] = [0, 1].map((axis) => Math.min(...boxes.map((box) => box[axis])) - 4);
    const [right, bottom] = [0, 1].map((axis) =>
      Math.max(...boxes.map((box) => box[axis] + box[axis + 2])) + 4
    );
    const [x, end] = [Math.max(left, 2), Math.min(right, this.width - 1)];
    renderer.drawRoundedRect(x, top, end - x, bottom - top, { fill: theme.b, opacity: 0.09, radius: 9 });
    renderer.drawRoundedRect(x, top, end - x, bottom - top, { stroke: theme.b, lineWidth: 2, radius: 9 });
  }

  /** `region` is {name, describe(), row?, tooltip?, message?, navigatesAway?}. Later regions take precedence. */
  addHitRegion(box, region) {
    this.hitRegions.push({ box, ...region });
  }

  isHovered(name) {
    return this.view.hovered?.name === name;
  }

  findRegionAt(x, y) {
    return this.streams?.findCurveAt(x, y) ?? this.hitRegions.findLast(({ box }) => isInside(x, y, box)) ??
      null;
  }

  handleHover(x, y) {
    this.view.setHover(this.findRegionAt(x, y));
  }

  handleLeave() {
    this.view.setHover(null);
  }

  handleClick(x, y, event) {
    const region = this.findRegionAt(x, y);
    // Touch input has no hover, so the first tap on a region that navigates away only describes it.
    const isFirstTap = event.pointerType === "touch" && this.tappedName !== region?.name &&
      region?.navigatesAway;
    this.tappedName = region?.name;
    if (region?.message && !isFirstTap) this.view.sendMessage(region.message);
  }

  handleArrowKey(rowDelta, columnDelta) {
    if (!this.streams) return this.moveHover(rowDelta + columnDelta);
    if (columnDelta) this.view.advance(columnDelta);
    else this.view.moveFocus(rowDelta);
  }

  /** Move the hover by `delta` parts of the layer diagram, or to its first part if none is hovered. */
  moveHover(delta) {
    const regions = this.hitRegions.filter((region) => region.tooltip);
    const index = regions.findIndex((region) => this.isHovered(region.name));
    this.view.setHover(regions[clamp(index + delta, 0, regions.length - 1)]);
  }

  handleEnter() {
    const { hovered, layerProgress } = this.view;
    if (hovered?.message) this.view.sendMessage(hovered.message);
    else if (layerProgress > 0) {
      this.view.sendMessage({ target: "layer", layer: Math.ceil(layerProgress) - 1 });
    } else if (this.streams) this.view.togglePlayback();
  }
}

class View {
  constructor(root, send) {
    this.minWidthToMagnify = 1150; // below this, presenter mode would switch to the mobile layout
    this.send = send;
    this.hovered = null;
    this.highlightedRow = null;
    this.layerProgress = null; // layers that the animation has completed, or null to show all
    this.readout = createReadout();
    this.buttons = {
      play: Object.assign(createButton("", "", () => this.togglePlayback()), { className: "play" }),
      back: createButton("‹", "", () => this.advance(-1)),
      forward: createButton("›", "", () => this.advance(1)),
    };
    this.toolbar = root.appendChild(
      createElement("div", "bar", ...Object.values(this.buttons), this.readout),
    );
    this.figure = new OverviewFigure(root, this);
    this.tooltip = root.appendChild(Object.assign(createElement("div", "tooltip"), { ariaLive: "polite" }));
    const handleStepKey = (event) => {
      const delta = this.data.rows && { ArrowLeft: -1, PageUp: -1, ArrowRight: 1, PageDown: 1 }[event.key];
      if (delta) this.advance(delta);
      return Boolean(delta);
    };
    addGlobalKeyHandler(root, handleStepKey);
    root.onkeydown = (event) => {
      if (!event.defaultPrevented && !event.altKey && handleStepKey(event)) event.preventDefault();
    };
  }

  update(data) {
    const isEdited = serializeTexts(data) !== serializeTexts(this.data ?? {});
    const hoveredName = isEdited ? null : this.hovered?.name;
    if (isEdited) this.stopAnimation(null);
    this.data = data;
    this.focus = data.focus;
    this.hovered = null;
    this.highlightedRow = null;
    this.toolbar.classList.toggle("layer-only", !data.rows);
    this.toolbar.classList.toggle("standalone", Boolean(data.isStandalone));
    this.figure.setData(data);
    this.hovered = this.figure.hitRegions?.find(({ name }) => name === hoveredName) ?? null;
    this.updateReadout();
  }

  get layerCount() {
    return this.data.contributions.shape[0];
  }

  /** The row whose incoming contributions are drawn. */
  get activeRow() {
    return this.hovered?.row ?? this.highlightedRow ?? findUnitIndex(this.data.rows, [this.focus]);
  }

  refresh() {
    this.figure.render();
    this.updateReadout();
  }

  setHover(region) {
    if (region?.name === this.hovered?.name) return;
    this.hovered = region;
    this.figure.canvas.style.cursor = region?.message ? "pointer" : "";
    broadcastHighlight(this.data.rows?.[region?.row]?.positions);
    this.refresh();
  }

  highlightTokens(positions) {
    const row = this.data.rows ? findUnitIndex(this.data.rows, positions) : null;
    const highlightedRow = row === null || isCollapsed(this.data.rows[row]) ? null : row;
    if (highlightedRow === this.highlightedRow) return;
    this.highlightedRow = highlightedRow;
    if (!this.hovered) this.refresh();
  }

  sendMessage(message) {
    if (message.target === "token") this.focus = message.token;
    else this.stopAnimation(null);
    this.refresh();
    this.send({ token: this.focus, implicitMask: this.data.implicitMask, ...message });
  }

  moveFocus(delta) {
    const tokens = this.data.rows.filter((row) => !isCollapsed(row)).map((row) => row.positions[0]);
    this.hovered = null;
    this.sendMessage({
      target: "token",
      token: tokens[clamp(tokens.indexOf(this.focus) + delta, 0, tokens.length - 1)],
    });
  }

  stopAnimation(layerProgress) {
    cancelAnimationFrame(this.animationFrameId);
    this.animationFrameId = null;
    this.layerProgress = layerProgress;
  }

  /** Step by `delta` layers. The last layer is followed by the complete figure, and then wraps to the
   *  start. */
  advance(delta) {
    const stepCount = this.layerCount + 2;
    const next = (Math.floor(this.layerProgress ?? stepCount - 1) + delta + stepCount) % stepCount;
    this.hovered = null;
    this.stopAnimation(next === stepCount - 1 ? null : next);
    this.refresh();
  }

  togglePlayback() {
    if (this.animationFrameId) {
      this.stopAnimation(Math.ceil(this.layerProgress));
      return this.refresh();
    }
    const isMotionReduced = matchMedia("(prefers-reduced-motion: reduce)").matches;
    const [from, start] = [this.layerProgress ?? 0, performance.now()];
    const animate = () => {
      const time = from + (performance.now() - start) / LAYER_DURATION_MS;
      // A layer's curves extend during the second half of its duration, or instantly with reduced motion.
      const layerProgress = Math.floor(time) + (isMotionReduced ? 0 : Math.max(0, 2 * (time % 1) - 1));
      const previousProgress = this.layerProgress;
      if (layerProgress > this.layerCount || !this.toolbar.isConnected) this.stopAnimation(null);
      else {
        this.layerProgress = layerProgress;
        this.animationFrameId = requestAnimationFrame(animate);
      }
      if (this.layerProgress !== previousProgress || time - from < 0.1) this.refresh();
    };
    animate();
  }

  updateReadout() {
    const { play, back, forward } = this.buttons;
    const label = translate(this.animationFrameId ? "pause" : "play");
    if (play.title !== label) play.textContent = `${this.animationFrameId ? "❚❚" : "▶"} ${label}`;
    for (
      const [control, title] of [[play, label], [back, translate("step_back")], [
        forward,
        translate("step_forward"),
      ]]
    ) {
      Object.assign(control, { title, ariaLabel: title });
    }
    let content = [createHint(translate(this.data.rows ? "hint_overview" : "hint_layer"))];
    if (this.hovered) content = this.hovered.describe();
    else if (this.layerProgress >= 1) {
      content = this.figure.streams.describeLayer(Math.floor(this.layerProgress) - 1);
    } else if (this.layerProgress !== null) content = [translate("embedded")];
    this.readout.replaceChildren(...content);
    this.updateTooltip();
  }

  /** Show the definition of the hovered part, above the point (x, y) of the figure. */
  updateTooltip() {
    if (!this.hovered?.tooltip) return this.tooltip.replaceChildren();
    const { term: [title, definition], x, y } = this.hovered.tooltip;
    const { element } = this.figure;
    this.tooltip.replaceChildren(createElement("b", "", title), createElement("div", "", definition));
    const { offsetWidth: width, offsetHeight: height } = this.tooltip;
    this.tooltip.style.left = `${
      clamp(x * theme.magnification - width / 2, 0, element.clientWidth - width)
    }px`;
    this.tooltip.style.top = `${element.offsetTop + y * theme.magnification - height - 4}px`;
  }
}

// A resizable, high-DPI canvas that maps mouse, touch and keyboard events to handler methods.

const TOOLBAR = { width: 100, zoom: 64, height: 30 }; // bottom-right area reserved for buttons
const ZOOM_KEYS = { "+": 2, "=": 2, "-": 0.5 };

const isInside = (x, y, [left, top, width, height]) =>
  x >= left && x < left + width && y >= top && y < top + height;

/** @typedef {"paint" | "arrangeContent" | "pan" | "zoom" | `handle${InputName}`} Hook
 *  @typedef {"Hover" | "Leave" | "Click" | "ArrowKey" | "Enter"} InputName */

/** Subclasses define paint(renderer), and optionally handleHover(x, y), handleLeave(), handleClick(x, y,
 *  event), handleArrowKey(rowDelta, columnDelta), handleEnter(), pan(dx, dy) and zoom(factor, x, y). If the
 *  height depends on the width and data, they define arrangeContent(renderer), which computes the layout
 *  and returns the height. */
class CanvasFigure {
  /** `this`, typed with the subclass's methods. Declaring those as fields would shadow them.
   *  @type {CanvasFigure & Partial<Record<Hook, Function>>} */
  hooks = this;
  width;
  height;

  constructor(parent, className) {
    this.canvas = Object.assign(createElement("canvas"), { tabIndex: 0, role: "img" });
    this.zoomButtons = createElement("div", "zoom-buttons");
    this.kind = className;
    this.exportButtons = createElement("div", "export-buttons");
    this.element = parent.appendChild(
      createElement(
        "div",
        `figure ${className}`,
        this.canvas,
        createElement("div", "toolbar", this.exportButtons, this.zoomButtons),
      ),
    );
    new ResizeObserver(() => this.updateSize() && this.render()).observe(this.element);
    this.addPointerHandlers();
    this.canvas.onkeydown = (event) => {
      const factor = ZOOM_KEYS[event.key];
      if (event.ctrlKey || event.metaKey || event.altKey) return;
      if (ARROW_DELTAS[event.key] && this.hooks.handleArrowKey) {
        this.hooks.handleArrowKey(...ARROW_DELTAS[event.key]);
      } else if (factor && this.hooks.zoom) this.hooks.zoom(factor);
      else if (["Enter", " "].includes(event.key) && this.hooks.handleEnter) this.hooks.handleEnter();
      else return;
      event.preventDefault();
    };
  }

  /** Read the element's size, and return true if it changed. */
  updateSize() {
    const previous = [this.width, this.height];
    [this.width, this.height] = [this.element.clientWidth, this.element.clientHeight].map((size) =>
      size / theme.magnification
    );
    this.appliedMagnification = theme.magnification;
    return previous[0] !== this.width || previous[1] !== this.height;
  }

  setHeight(pixels) {
    if (this.requestedHeight === pixels * theme.magnification) return;
    this.element.style.height = `${(this.requestedHeight = pixels * theme.magnification)}px`;
    this.updateSize();
  }

  /** Store `data` and render it. `data.title` is the accessible name. */
  setData(data) {
    this.data = data;
    this.canvas.ariaLabel = data.title;
    if (this.exportTitle !== translations.save) {
      const createExportButton = (format) =>
        createButton(format, translate("save", { format }), () => exportFigure(this, format.toLowerCase()));
      this.exportButtons.replaceChildren(createExportButton("PNG"), createExportButton("SVG"));
      this.exportTitle = translations.save;
    }
    if (!this.width || this.appliedMagnification !== theme.magnification) this.updateSize();
    this.render();
  }

  render() {
    if (!this.data || !this.width) return;
    const { canvas } = this;
    if (this.hooks.arrangeContent) {
      this.setHeight(this.hooks.arrangeContent(new CanvasRenderer(getContext(canvas))));
    }
    const pixelRatio = devicePixelRatio * theme.magnification;
    const [width, height] = [this.width, this.height].map((size) => Math.round(size * pixelRatio));
    if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
    const context = getContext(canvas);
    context.setTransform(pixelRatio, 0, 0, pixelRatio, 0, 0);
    context.clearRect(0, 0, this.width, this.height);
    this.hooks.paint(new CanvasRenderer(context));
  }

  /** The maximum x for a legend along the bottom edge. */
  get toolbarLeft() {
    return this.width -
      (TOOLBAR.width + (this.zoomButtons.children.length ? TOOLBAR.zoom : 0)) / theme.magnification;
  }

  setZoomButtonsVisible(isVisible) {
    const buttonSpecs = isVisible ? [["−", translate("zoom_out"), 0.5], ["+", translate("zoom_in"), 2]] : [];
    if (this.zoomTitles === String(buttonSpecs)) return;
    this.zoomTitles = String(buttonSpecs);
    this.zoomButtons.replaceChildren(
      ...buttonSpecs.map(([label, title, factor]) =>
        createButton(label, title, () => this.hooks.zoom(factor))
      ),
    );
  }

  addPointerHandlers() {
    const { canvas } = this;
    const getPosition = (event) => [event.offsetX / theme.magnification, event.offsetY / theme.magnification];
    let drag = null;
    canvas.onpointerdown = (event) => {
      const [x, y] = getPosition(event);
      drag = { x, y, moved: false };
      canvas.setPointerCapture(event.pointerId);
      this.hooks.handleHover?.(...getPosition(event));
    };
    canvas.onpointermove = (event) => {
      const [x, y] = getPosition(event);
      if (!drag || !this.hooks.pan) return this.hooks.handleHover?.(x, y);
      if (!drag.moved && Math.hypot(x - drag.x, y - drag.y) < 5) return;
      this.hooks.pan(x - drag.x, y - drag.y);
      drag = { x, y, moved: true };
    };
    canvas.onpointerup = (event) => {
      if (drag && !drag.moved) this.hooks.handleClick?.(...getPosition(event), event);
      drag = null;
    };
    canvas.onpointercancel = () => (drag = null);
    canvas.onpointerleave = (event) => event.pointerType === "mouse" && this.hooks.handleLeave?.();
    const handleWheel = (event) => {
      if (event.ctrlKey && this.hooks.zoom) {
        this.hooks.zoom(Math.exp(-event.deltaY / 200), ...getPosition(event));
      } else if (!this.hooks.pan?.(-event.deltaX, -event.deltaY)) return; // at the boundary, the page scrolls
      event.preventDefault();
    };
    canvas.addEventListener("wheel", handleWheel, { passive: false });
  }
}

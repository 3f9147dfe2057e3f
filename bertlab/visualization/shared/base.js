// Shared by all widgets: frame decoding, DOM helpers, and linked token highlighting.
// Each widget defines `class View { constructor(root, send); update(data); highlightTokens(positions) }`.

const TYPED_ARRAYS = { float32: Float32Array, uint16: Uint16Array, uint8: Uint8Array };
const NON_CONTROL_SELECTOR = "body, a, [data-testid=stMain], [data-testid=stAppScrollToBottomContainer]";
let translations = {};

function unpackFrame(frame) {
  const bytes = frame.byteOffset % 4 ? frame.slice() : frame;
  const headerLength = new DataView(bytes.buffer, bytes.byteOffset).getUint32(0, true);
  return JSON.parse(new TextDecoder().decode(bytes.subarray(4, 4 + headerLength)), (_, value) => {
    if (!value?.array) return value;
    const count = value.shape.reduce((a, b) => a * b, 1);
    const array = new TYPED_ARRAYS[value.array](
      bytes.buffer,
      bytes.byteOffset + 4 + headerLength + value.offset,
      count,
    );
    return Object.assign(array, { shape: value.shape });
  });
}

/** Return a view of `array` at the leading `indices`. */
function getSubarray(array, ...indices) {
  const shape = array.shape.slice(indices.length);
  const size = shape.reduce((a, b) => a * b, 1);
  const start = indices.reduce((offset, index, axis) => offset * array.shape[axis] + index, 0) * size;
  return Object.assign(array.subarray(start, start + size), { shape });
}

/** Create an element. Strings in `children` become text nodes, never markup.
 *  @template {keyof HTMLElementTagNameMap} Tag
 *  @param {Tag} tag */
function createElement(tag, className = "", ...children) {
  const element = document.createElement(tag);
  element.className = className;
  element.append(...children);
  return element;
}

function createButton(label, title, onclick) {
  return Object.assign(createElement("button", "", label), { title, ariaLabel: title, onclick });
}

const createHint = (text = "") => createElement("span", "hint", text);
const translate = (key, parameters = {}) =>
  translations[key].replace(/\{(\w+)\}/g, (_, name) => parameters[name]);
const clamp = (value, low, high) => Math.max(low, Math.min(high, value));
const range = (count) => Array.from({ length: count }, (_, index) => index);
const formatNumber = (value, digits = 4) =>
  value.toFixed(digits).replace(/^-(?=0\.0*$)/, "").replace("-", "−");
const formatHeadName = (layer, head) => `L${layer} H${head}`;
/** Create an inline token label. <bdi> stops right-to-left text from reordering its neighbours. */
const createTokenLabel = (unit) => createElement("bdi", ["a", "b"][unit.sentenceId] ?? "", unit.label);
const ARROW_DELTAS = { ArrowLeft: [0, -1], ArrowRight: [0, 1], ArrowUp: [-1, 0], ArrowDown: [1, 0] };

/** Highlight the token `positions` in every widget on the page. */
function broadcastHighlight(positions) {
  window.dispatchEvent(new CustomEvent("bertlab-highlight", { detail: positions ?? [] }));
}

/** Add a window listener that removes itself once `root` is detached. */
function listenWhileConnected(root, type, handler, capture = false) {
  const listener = (event) => {
    if (root.isConnected) handler(event);
    else window.removeEventListener(type, listener, capture);
  };
  window.addEventListener(type, listener, capture);
}

/** Handle keydown while no control has focus. `handler` returns true if it consumed the key. */
function addGlobalKeyHandler(root, handler) {
  if (window.bertlabIsStaticPage) return;
  listenWhileConnected(root, "keydown", (event) => {
    const isUnmodified = !(event.altKey || event.metaKey || event.ctrlKey || event.defaultPrevented);
    if (event.target.matches?.(NON_CONTROL_SELECTOR) && isUnmodified && handler(event)) {
      event.preventDefault();
    }
  });
}

/** Return whether a Streamlit rerun is in progress or requested. */
function isRerunning() {
  const runningSelector = "[data-test-script-state=running], [data-test-script-state=rerunRequested]";
  return Boolean(document.querySelector(runningSelector));
}

function downloadBlob(blob, fileName) {
  const link = Object.assign(createElement("a"), { href: URL.createObjectURL(blob), download: fileName });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60000);
}

function createReadout() {
  return Object.assign(createElement("div", "readout"), { role: "status" });
}

/** Return the frame's input texts, if any, in the JSON format of `window.bertlabGetInputTexts()`. */
const serializeTexts = (frame) => frame.inputTexts && JSON.stringify(frame.inputTexts);

function markStale(widget) {
  const isStale = Boolean(widget.texts && window.bertlabGetInputTexts) &&
    widget.texts !== window.bertlabGetInputTexts();
  widget.root.classList.toggle("stale", isStale);
}

function renderWidget(widget, bytes, frame = unpackFrame(bytes)) {
  const { root, view } = widget;
  Object.assign(widget, { bytes, key: frame.key, texts: serializeTexts(frame), isPartial: frame.isPartial });
  root.dataset.key = frame.key;
  root.source = frame.source ?? [];
  if (frame.translations) {
    translations = frame.translations;
    readTheme(root, frame.isPresenterMode && !(root.clientWidth < view.minWidthToMagnify));
  }
  const onDrawn = () => {
    if (frame.isPartial) delete root.dataset.drawnTokens;
    else if (frame.tokenCount !== undefined) root.dataset.drawnTokens = frame.tokenCount;
    markStale(widget);
    root.dispatchEvent(new CustomEvent("bertlab-drawn", { bubbles: true, composed: true }));
  };
  const pendingPaint = view.update(frame); // a promise if the view paints asynchronously
  if (pendingPaint) pendingPaint.then(onDrawn);
  else onDrawn();
}

function areBytesEqual(bytes, otherBytes) {
  for (let index = 0; index < bytes.length; index++) if (bytes[index] !== otherBytes[index]) return false;
  return bytes.length === otherBytes.length;
}

const mountedWidgets = new WeakMap();

export default function mount({ data, parentElement, setStateValue }) {
  let widget = mountedWidgets.get(parentElement);
  if (!widget) {
    const root = parentElement.appendChild(createElement("div", "widget"));
    // Streamlit forwards only changed values, so each message includes a timestamp.
    const send = (value) => setStateValue("message", { value, time: Date.now() });
    /** @type {new (root: HTMLElement, send: Function) => View} */
    const ViewClass = View; // its constructor may omit either parameter
    widget = { root, view: new ViewClass(root, send) };
    mountedWidgets.set(parentElement, widget);
  }
  // Keep a live preview if it is identical to this frame, or shows text typed after this frame's.
  const frame = unpackFrame(data);
  const isSuperseded = widget.isPreview && widget.texts === window.bertlabGetInputTexts() &&
    serializeTexts(frame) !== widget.texts;
  if (!isSuperseded) {
    if (!widget.isPreview || !areBytesEqual(widget.bytes, data)) renderWidget(widget, data, frame);
    widget.isPreview = false;
  }
  widget.listenerController?.abort();
  const listenerController = (widget.listenerController = new AbortController());
  const listen = (type, handler) =>
    window.addEventListener(type, (event) => handler(event.detail), { signal: listenerController.signal });
  listen("bertlab-highlight", (positions) => widget.view.highlightTokens?.(positions));
  listen("bertlab-preview", (frames) => {
    const bytes = frames[widget.key];
    const isCurrent = widget.texts === window.bertlabGetInputTexts() && !widget.isPartial;
    if (!bytes || isCurrent) return;
    widget.isPreview = true;
    renderWidget(widget, bytes);
  });
  listen("bertlab-input", () => {
    const typedTexts = window.bertlabGetInputTexts();
    // Editing back to the committed text triggers no rerun, so restore the committed frame.
    if (widget.isPreview && widget.texts !== typedTexts && serializeTexts(frame) === typedTexts) {
      renderWidget(widget, data, frame);
    }
    markStale(widget);
  });
  return () => listenerController.abort();
}

/** Safari ends an IME composition before its last keydown, so only keyCode 229 marks that key. */
const isForInputMethod = (event) => event.isComposing || event.keyCode === 229;

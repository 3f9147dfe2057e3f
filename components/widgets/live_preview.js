// Requests live previews while the user types (see server/live_preview.py), and commits the text to Streamlit
// after a debounce delay.
const COMMIT_DELAY_MS = 350;
const INCOMPLETE_COMMIT_DELAY_MS = 2500; // used if text A is empty or a mask token is partly typed
const FADE_DELAY_MS = 500; // rerun duration after which the page fades
const STALE_DELAY_MS = 100; // marking an edit repaints the page, competing with inference for a CPU core
const PARTIAL_MASK_PATTERN = /[[<【［](m|ma|mas|mask)?$|(?<![_＿a-z0-9])[_＿]{1,2}$/i;

const queryAll = (selector) => [...document.querySelectorAll(selector)];

/** Return the inputs for texts A and B: the textareas while the long-text editor is open. */
function getInputs() {
  const textareas = queryAll(".st-key-long-editor textarea");
  return textareas.length === 2 ? textareas : queryAll(".st-key-bar [data-testid=stTextInput] input");
}

// A single-line input displays a newline as ⏎: see ui/controls.py.
const getText = (input) => input.matches("textarea") ? input.value : input.value.replaceAll("⏎", "\n");
const serializeInputs = () => JSON.stringify(getInputs().map(getText));
const dispatchWindowEvent = (type, detail) => window.dispatchEvent(new CustomEvent(type, { detail }));

class View {
  constructor(root) {
    this.textPreview = new TextPreview();
    const listen = (type, handler) =>
      listenWhileConnected(root, type, (event) => getInputs().includes(event.target) && handler(event), true);
    listen("input", (event) => this.handleEdit(event.target, event.isComposing, event.data?.length === 1));
    listen("compositionend", (event) => this.handleEdit(event.target, false, false));
    listen("keydown", (event) => event.key === "Enter" && !isForInputMethod(event) && this.handleCommit());
    listen("focusout", () => this.handleCommit());
    window.bertlabGetInputTexts = () => this.getCurrentTexts();
    const attributeFilter = ["data-test-script-state"];
    new MutationObserver(() => this.handleScriptStateChange()).observe(document.body, {
      attributeFilter,
      subtree: true,
    });
  }

  update({ id, path, texts }) {
    this.id = id;
    this.path = path;
    this.texts = JSON.stringify(texts);
    this.connect();
    this.markStale();
  }

  /** Streamlit may update the inputs after the figures, so read them only during an uncommitted edit. */
  getCurrentTexts() {
    if (!this.commitTimer && serializeInputs() === this.texts) this.hasUncommittedEdit = false;
    return this.hasUncommittedEdit ? serializeInputs() : this.texts;
  }

  connect() {
    const previousSocket = window.previewSocket;
    if (previousSocket?.readyState <= WebSocket.OPEN && previousSocket.sessionId === this.id) return;
    previousSocket?.close();
    const socket = new WebSocket(new URL(this.path, location.href.replace(/^http/, "ws")), this.id);
    const onmessage = ({ data }) => this.handleResponse(unpackFrame(new Uint8Array(data)));
    window.previewSocket = Object.assign(socket, {
      sessionId: this.id,
      binaryType: "arraybuffer",
      onmessage,
    });
  }

  /** The server may skip the preview if `isKeystroke`, since more input is likely, but not after a paste. */
  handleEdit(input, isComposing, isKeystroke) {
    this.hasUncommittedEdit = true;
    clearTimeout(this.commitTimer);
    this.commitTimer = null;
    if (this.getCurrentTexts() === this.texts) this.markStale();
    else setTimeout(() => this.markStale(), STALE_DELAY_MS);
    if (isComposing) return;
    const isIncomplete = !getInputs()[0].value.trim() ||
      PARTIAL_MASK_PATTERN.test(input.value.slice(0, input.selectionStart));
    const lengthChange = Math.abs(serializeInputs().length - (this.lastTexts ?? this.texts).length);
    this.lastTexts = serializeInputs();
    if (!isIncomplete) this.requestPreview(isKeystroke || lengthChange === 1);
    const enterEvent = new KeyboardEvent("keydown", { key: "Enter", code: "Enter", bubbles: true });
    // A textarea commits only on blur, because Enter inserts a newline there.
    const commit = () => (input.matches("textarea") ? this.handleCommit() : input.dispatchEvent(enterEvent));
    this.commitTimer = setTimeout(commit, isIncomplete ? INCOMPLETE_COMMIT_DELAY_MS : COMMIT_DELAY_MS);
  }

  handleCommit() {
    if (!this.commitTimer) return;
    clearTimeout(this.commitTimer);
    this.commitTimer = null;
    if (this.servedTexts !== serializeInputs()) this.requestPreview(false);
  }

  requestPreview(isKeystroke) {
    if (window.previewSocket.readyState !== WebSocket.OPEN) return this.connect();
    this.servedTexts = isKeystroke ? null : serializeInputs(); // the server may drop only a keystroke
    window.previewSocket.send(JSON.stringify([...JSON.parse(serializeInputs()), isKeystroke]));
  }

  handleResponse({ texts, figures, html, isFinal }) {
    this.previewedTexts = JSON.stringify(texts);
    if (isFinal && this.previewedTexts === serializeInputs()) this.servedTexts = this.previewedTexts;
    dispatchWindowEvent("bertlab-preview", figures);
    if (this.getCurrentTexts() === this.texts) return; // the rerun has this text, or a later one
    this.textPreview.show(html, this.previewedTexts);
    this.textPreview.markCurrent(this.getCurrentTexts());
  }

  markStale() {
    document.body.classList.toggle("uncommitted", this.getCurrentTexts() !== this.texts);
    if (this.getCurrentTexts() === this.texts && !isRerunning()) this.textPreview.restore();
    this.textPreview.markCurrent(this.getCurrentTexts());
    dispatchWindowEvent("bertlab-input");
  }

  /** Fade the page once a rerun has lasted FADE_DELAY_MS. */
  handleScriptStateChange() {
    const isBusy = isRerunning();
    if (isBusy === this.isBusy) return;
    this.isBusy = isBusy;
    document.body.classList.remove("rerunning");
    clearTimeout(this.fadeTimer);
    if (isBusy) this.scheduleFade();
    else setTimeout(() => this.markStale(), STALE_DELAY_MS); // by then, text set by a click is in the inputs
  }

  /** A rerun that is waiting for the preview of the typed text must not fade that preview. */
  scheduleFade() {
    this.fadeTimer = setTimeout(() => {
      const typedTexts = this.getCurrentTexts();
      if (typedTexts !== this.texts && typedTexts === this.previewedTexts) this.scheduleFade();
      else document.body.classList.add("rerunning");
    }, FADE_DELAY_MS);
  }
}

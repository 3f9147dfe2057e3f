// Renders nothing. Synchronises the URL and the browser's session snapshot: see layout/session_restore.py.
const SESSION_KEY = "bertlab-visit"; // in sessionStorage: this tab's snapshot
const DRAFTS_KEY = "bertlab-writing"; // in localStorage: the lesson and drafts last edited in any tab
const COMMIT_DELAY_MS = 700;

/** @param {"localStorage" | "sessionStorage"} storage */
function readStorage(storage, key) {
  try {
    return JSON.parse(window[storage].getItem(key));
  } catch {
    return null; // storage is disabled
  }
}

/** @param {"localStorage" | "sessionStorage"} storage */
function writeStorage(storage, key, value) {
  try {
    window[storage].setItem(key, JSON.stringify(value));
  } catch (error) {
    console.warn(error); // storage is full or disabled
  }
}

// Streamlit pushes a history entry on every query change. Push one only for a different page or view.
history.pushState = (state, unused, url) => {
  const isOtherPage = new URL(url, location.href).pathname !== location.pathname;
  if (isOtherPage) History.prototype.pushState.call(history, state, unused, url);
};

/** Escape would close a popover while its text input has focus, and the text would never be committed. */
function blurBeforeClosing(event) {
  if (event.key !== "Escape" || isForInputMethod(event)) return;
  if (!event.target.matches("[data-testid=stPopoverBody] :is(input, textarea)")) return;
  event.stopPropagation();
  event.target.blur();
  setTimeout(() => document.querySelector("[data-testid=stPopoverButton][aria-expanded=true]")?.click(), 50);
}

/** In Safari, Streamlit would commit an input or close a popover on the key that ends an IME composition. */
function stopInputMethodKeys(event) {
  if (isForInputMethod(event) && ["Enter", "Escape"].includes(event.key)) event.stopPropagation();
}

// Polyfill: the copy button of a code block calls the Clipboard API, which is unavailable over plain HTTP.
// @ts-expect-error: `clipboard` is read-only only where it exists.
navigator.clipboard ??= {
  writeText(text) {
    const container = document.body.appendChild(document.createElement("pre"));
    container.textContent = text;
    getSelection().selectAllChildren(container);
    const isCopied = document.execCommand("copy");
    container.remove();
    return isCopied ? Promise.resolve() : Promise.reject(new Error("The browser refused to copy"));
  },
};

/** On mobile, navigation is in a sidebar, which Streamlit leaves open over the selected page. */
function closePageMenu({ target }) {
  if (!target.closest?.("[data-testid=stSidebar] a")) return;
  setTimeout(() => document.querySelector("[data-testid=stSidebarCollapseButton] button")?.click());
}

// Stored on `window`, because Streamlit may remount this widget.
const tabState = (window.bertlabTab ??= {
  importedDrafts: new Set(),
  lastHistoryEntry: null,
  urlTimer: null,
  isTyping: false,
});
const confirmUnload = (event) => event.preventDefault();

/** Commit lesson editor text after COMMIT_DELAY_MS without input. Until it is stored, confirm before
 *  unload. */
function debounceCommit({ type, target, isComposing = false }) {
  if (!target.matches?.("[class*=st-key-step-] *, [class*=st-key-draft_] *")) return;
  clearTimeout(target.commitTimer);
  tabState.isTyping = type !== "focusout"; // Streamlit commits an input on blur
  if (!tabState.isTyping) return;
  window.onbeforeunload = confirmUnload;
  const commit = () => {
    tabState.isTyping = false;
    const eventInit = { key: "Enter", code: "Enter", ctrlKey: true, bubbles: true };
    target.dispatchEvent(new KeyboardEvent("keydown", eventInit));
  };
  if (!isComposing) target.commitTimer = setTimeout(commit, COMMIT_DELAY_MS);
}

class View {
  constructor(_root, send) {
    this.send = send;
    window.onpopstate = () => {
      clearTimeout(tabState.urlTimer);
      window.isUrlWritten = true;
      const address = Object.fromEntries(new URLSearchParams(location.search));
      if (tabState.lastHistoryEntry?.page === location.pathname && address.v) send({ address });
      tabState.lastHistoryEntry = null;
    };
    window.onstorage = ({ key, newValue }) => {
      if (key !== DRAFTS_KEY || !newValue) return;
      tabState.importedDrafts.add(newValue); // prevents storing it again over a later edit
      send({ writing: JSON.parse(newValue) });
    };
    window.addEventListener("keydown", stopInputMethodKeys, true);
    window.addEventListener("keydown", blurBeforeClosing, true);
    window.addEventListener("click", closePageMenu, true);
    for (const type of ["input", "compositionend", "focusout"]) {
      window.addEventListener(type, debounceCommit, true);
    }
  }

  update({ record: snapshot, query, language, isInitialized }) {
    document.documentElement.lang = { en: "en", zh: "zh-Hans" }[language];
    const storedSnapshot = readStorage("sessionStorage", SESSION_KEY);
    const storedDrafts = readStorage("localStorage", DRAFTS_KEY);
    const hasDrafts = storedDrafts?.step?.length || Object.keys(storedDrafts?.drafts ?? {}).length;
    window.isUrlWritten = false;
    if (!isInitialized && storedSnapshot?.id !== snapshot.id && (storedSnapshot || hasDrafts)) {
      if (storedDrafts) tabState.importedDrafts.add(JSON.stringify(storedDrafts));
      return this.send(
        storedSnapshot
          ? { record: { ...storedSnapshot, writing: storedDrafts ?? storedSnapshot.writing } }
          : { writing: storedDrafts },
      );
    }
    const currentDrafts = JSON.stringify(snapshot.writing);
    if (
      storedSnapshot && JSON.stringify(storedSnapshot.writing) !== currentDrafts &&
      !tabState.importedDrafts.has(currentDrafts)
    ) {
      writeStorage("localStorage", DRAFTS_KEY, snapshot.writing);
    }
    if (currentDrafts === JSON.stringify(readStorage("localStorage", DRAFTS_KEY))) {
      tabState.importedDrafts.clear();
    }
    writeStorage("sessionStorage", SESSION_KEY, snapshot);
    window.onbeforeunload = snapshot.unsaved || tabState.isTyping ? confirmUnload : null;
    // Updating the URL can delay a frame, so let the figures paint first.
    clearTimeout(tabState.urlTimer);
    const entry = { page: location.pathname, view: snapshot.aside ? "" : snapshot.address.view };
    tabState.urlTimer = setTimeout(() => this.writeUrl(entry, query), 60);
  }

  writeUrl(entry, query) {
    if (location.pathname === entry.page) {
      const isOtherView = tabState.lastHistoryEntry?.page === entry.page &&
        tabState.lastHistoryEntry.view !== entry.view;
      History.prototype[isOtherView ? "pushState" : "replaceState"].call(
        history,
        history.state,
        "",
        `?${query}`,
      );
      tabState.lastHistoryEntry = entry;
    }
    window.isUrlWritten = true;
  }
}

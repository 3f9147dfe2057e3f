// Renders nothing. Streamlit appends a popover menu to the document, outside the app's element. This gives it
// the theme's colour scheme, and the focus while it is open, if it was opened by keyboard.
const MENU_SELECTOR = "[data-testid=stPopoverBody]";
const FOCUSABLE_SELECTOR = ":is(button, input, textarea):not([tabindex='-1'], [hidden], :disabled)";

class View {
  constructor(root) {
    listenWhileConnected(root, "click", (event) => this.handleClick(event), true);
  }

  update() {}

  handleClick(event) {
    const button = event.target.closest?.("[data-testid=stPopoverButton]");
    if (!button) return;
    document.body.style.colorScheme = getComputedStyle(document.querySelector(".stApp")).colorScheme;
    const isFromKeyboard = event.detail === 0;
    if (!isFromKeyboard || button.ariaExpanded === "true") return;
    let hasEntered = false;
    this.observer?.disconnect();
    // The menu's contents may arrive only after a rerun.
    this.observer = new MutationObserver(() => {
      const menu = document.querySelector(MENU_SELECTOR);
      /** @type {HTMLElement} */
      const firstControl = menu?.querySelector(FOCUSABLE_SELECTOR);
      if (!hasEntered && firstControl) {
        firstControl.focus();
        hasEntered = menu.contains(document.activeElement);
      } else if (hasEntered && !menu) {
        this.observer.disconnect();
        if (document.activeElement === document.body) button.focus();
      }
    });
    this.observer.observe(document.body, { childList: true, subtree: true });
  }
}

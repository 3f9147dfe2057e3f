/** Third-party HTML in a sandboxed iframe with no access to the app's origin. Data: {html, height, title}. */
class View {
  constructor(root) {
    this.iframe = root.appendChild(createElement("iframe"));
    this.iframe.sandbox = "allow-scripts";
  }

  update({ html, height, title }) {
    this.iframe.title = title;
    this.iframe.style.cssText =
      `width:100%;height:${height}px;border:0;border-radius:6px;background:#fff;color-scheme:light`;
    return new Promise((resolve) => Object.assign(this.iframe, { onload: resolve, srcdoc: html }));
  }
}

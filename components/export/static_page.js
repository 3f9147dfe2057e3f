// Runtime for exported pages, in addition to the widgets' scripts.

const PRINTED_WIDTH = 690; // pixels that fit on A4 and on Letter
window.bertlabIsStaticPage = true; // disables the widgets' global arrow-key handlers

window.decompressBase64 = async (base64) => {
  const compressed = Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));
  const stream = new Blob([compressed]).stream().pipeThrough(new DecompressionStream("gzip"));
  return new Uint8Array(await new Response(stream).arrayBuffer());
};

document.querySelectorAll("[data-chart]").forEach(async (host) => {
  const { data, layout } = JSON.parse(new TextDecoder().decode(await decompressBase64(host.dataset.chart)));
  const layoutOverrides = {
    margin: { l: 60, r: 0, t: 24, b: 50 },
    legend: { orientation: "h", y: 1.02, yanchor: "bottom" },
  };
  Plotly.newPlot(host, data, { ...layout, ...layoutOverrides }, { displayModeBar: false, responsive: true });
});

// Canvases are not repainted for printing, so fix the page's width and scale the whole page.
const main = document.querySelector("main");
window.onbeforeprint = () => {
  const width = main.clientWidth;
  main.style.cssText = `width:${width}px;zoom:${Math.min(1, PRINTED_WIDTH / width)}`;
};
window.onafterprint = () => main.removeAttribute("style");

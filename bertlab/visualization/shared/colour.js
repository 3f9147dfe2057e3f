// Theme, colour scales, and matrix-to-bitmap conversion.

const theme = {};
const parseHexColour = (hex) => [1, 3, 5].map((start) => parseInt(hex.slice(start, start + 2), 16));

function readTheme(root, isPresenterMode) {
  theme.magnification = isPresenterMode ? 1.25 : 1;
  const style = getComputedStyle(root);
  const dark = Number(parseHexColour(style.getPropertyValue("--st-background-color").trim())[0] < 128);
  if (theme.dark === dark) return;
  Object.assign(theme, { dark, font: style.fontFamily });
  for (const [name, pair] of Object.entries(PALETTE.colours)) theme[name] = pair[dark];
}

const getSegmentColour = (unit) => [theme.a, theme.b][unit.sentenceId] ?? theme.text;
/** Return an endpoint of the signed scale: blue if `value` is negative, otherwise red. */
const getSignColour = (value) => PALETTE.ramps.signed[theme.dark].at(value < 0 ? 0 : -1);
const getSeriesColour = (index) => PALETTE.series[index % PALETTE.series.length];

/** Return 256 RGBA pixels, as uint32, interpolated between the evenly spaced `stops`. */
function createGradient(stops) {
  const colours = stops.map(parseHexColour);
  const bytes = new Uint8ClampedArray(1024).fill(255);
  for (let step = 0; step < 256; step++) {
    const position = (step / 255) * (colours.length - 1);
    const low = Math.min(Math.floor(position), colours.length - 2);
    for (let channel = 0; channel < 3; channel++) {
      bytes[4 * step + channel] = colours[low][channel] +
        (position - low) * (colours[low + 1][channel] - colours[low][channel]);
    }
  }
  return new Uint32Array(bytes.buffer);
}

/** Kind "signed" covers [−limit, limit]. Kind "weight" covers [0, limit], with square-root scaling unless
 *  `linear`, so that small weights are visible. */
class ColourScale {
  constructor(
    kind,
    limit,
    { stops = PALETTE.ramps[kind][theme.dark], clipped = false, linear = false } = {},
  ) {
    this.signed = kind === "signed";
    this.limit = limit || 1;
    this.clipped = clipped;
    this.exponent = linear ? 1 : 0.5;
    this.pixels = createGradient(stops);
  }

  normalize(value) {
    const fraction = value / this.limit;
    if (this.signed) return clamp(0.5 + fraction / 2, 0, 1);
    return this.exponent === 1 ? clamp(fraction, 0, 1) : Math.sqrt(clamp(fraction, 0, 1));
  }

  getPixel(value) {
    return this.pixels[Math.round(255 * this.normalize(value))];
  }

  getColour(value) {
    const pixel = this.getPixel(value);
    return `#${[0, 8, 16].map((shift) => ((pixel >> shift) & 255).toString(16).padStart(2, "0")).join("")}`;
  }

  /** Return black or white, whichever is legible on the colour of `value`. */
  getTextColour(value) {
    return ((this.getPixel(value) >> 8) & 255) > 112 ? "#000" : "#fff";
  }

  paintLegend(renderer, x, y, width) {
    renderer.drawImage(createBitmap(256, 1, (index) => this.pixels[index]), x, y, width, 9);
    const formatTick = (value) => String(Number(value.toPrecision(3))).replace("-", "−");
    const ticks = this.signed
      ? [-this.limit, 0, this.limit]
      : [0, this.limit * 0.5 ** (1 / this.exponent), this.limit];
    ticks.forEach((value, index) => {
      const prefix = this.clipped && value ? (value < 0 ? "≤ " : "≥ ") : "";
      const align = ["left", "center", "right"][index];
      renderer.drawText(prefix + formatTick(value), x + (width * index) / 2, y + 18, {
        align,
        size: 12,
        colour: theme.muted,
      });
    });
  }
}

const createCanvas = (width, height) => Object.assign(document.createElement("canvas"), { width, height });
/** Return a CPU-rendered context, because these figures consist of many small strokes and bitmaps. */
const getContext = (canvas) => canvas.getContext("2d", { willReadFrequently: true });

/** Return a `width` × `height` canvas, filled in row-major order from `getPixel(index)`. */
function createBitmap(width, height, getPixel) {
  const canvas = createCanvas(width, height);
  const image = new ImageData(width, height);
  const pixels = new Uint32Array(image.data.buffer);
  for (let index = 0; index < pixels.length; index++) pixels[index] = getPixel(index);
  getContext(canvas).putImageData(image, 0, 0);
  return canvas;
}

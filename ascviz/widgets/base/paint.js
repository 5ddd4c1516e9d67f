// Painting one plot, as laid out by the kernel, on a 2D canvas.

const FONT = "11px system-ui, sans-serif";
const LINE = 16;

/** Maps between an axis's units and pixels, for the part of it that is in view. */
class Ruler {
  constructor(axis, span, start, length) {
    const [warp, unwarp] = axis.log ? [Math.log, Math.exp] : [(v) => v, (v) => v];
    Object.assign(this, { axis, span, start, length, warp, unwarp });
    [this.low, this.high] = span.map(warp);
  }

  pixel(value) {
    return this.start + ((this.warp(value) - this.low) / (this.high - this.low)) * this.length;
  }

  value(pixel) {
    return this.unwarp(this.low + ((pixel - this.start) / this.length) * (this.high - this.low));
  }

  /** The span between two pixels, moved and limited so that it stays on the axis. */
  spanOf(from, to) {
    const [min, max] = this.axis.full.map(this.warp);
    const [low, high] = [from, to].map((p) => this.warp(this.value(p))).sort((a, b) => a - b);
    const size = Math.max(high - low, 2 * this.axis.cell, (max - min) * 1e-7);
    if (size >= (max - min) * 0.999) return this.axis.full;
    const first = Math.min(Math.max((low + high - size) / 2, min), max - size);
    const [floor, ceiling] = this.axis.full;
    return [Math.max(this.unwarp(first), floor), Math.min(this.unwarp(first + size), ceiling)];
  }
}

function rulers(plot, zoom) {
  const [left, top, width, height] = plot.frame;
  const [xSpan, ySpan] = zoom ?? [plot.x.full, plot.y.full];
  return [
    new Ruler(plot.x, xSpan, left, width),
    plot.y.index ? new Ruler(plot.y, ySpan, top, height) : new Ruler(plot.y, ySpan, top + height, -height),
  ];
}

/** Resolves the colours that follow the notebook's theme. */
function themeOf(element) {
  const style = getComputedStyle(element);
  const known = {};
  return (color) =>
    color[0] === "#" ? color : (known[color] ??= style.getPropertyValue(`--ascviz-${color}`).trim());
}

/** Size a canvas in CSS pixels, with a backing store as fine as the screen. */
function prepare(canvas, width, height) {
  const ratio = window.devicePixelRatio;
  const size = `${width} ${height} ${ratio}`;
  if (canvas.dataset.size !== size) {
    canvas.dataset.size = size;
    Object.assign(canvas, { width: Math.round(width * ratio), height: Math.round(height * ratio) });
    Object.assign(canvas.style, { width: `${width}px`, height: `${height}px` });
  }
  const pen = canvas.getContext("2d");
  pen.reset();
  pen.scale(ratio, ratio);
  pen.font = FONT;
  pen.textBaseline = "middle";
  return pen;
}

const snap = (pixel) => Math.round(pixel * window.devicePixelRatio) / window.devicePixelRatio;
const floats = (view) => new Float64Array(view.buffer.slice(view.byteOffset, view.byteOffset + view.byteLength));

const HATCH_TILES = {};

function hatchTile(hatch) {
  const tile = document.createElement("canvas");
  const ink = prepare(tile, 6, 6);
  ink.strokeStyle = ink.fillStyle = "#777777";
  ink.lineWidth = 0.9;
  if (hatch === ".") ink.fillRect(2, 2, 1.5, 1.5);
  if ("/x".includes(hatch)) ink.stroke(new Path2D("M-1 7L7 -1M-1 1L1 -1M5 7L7 5"));
  if ("\\x".includes(hatch)) ink.stroke(new Path2D("M-1 -1L7 7M5 -1L7 1M-1 5L1 7"));
  return tile;
}

function hatchPattern(pen, hatch) {
  const tile = (HATCH_TILES[hatch + window.devicePixelRatio] ??= hatchTile(hatch));
  const pattern = pen.createPattern(tile, "repeat");
  pattern.setTransform(new DOMMatrix().scale(6 / tile.width));
  return pattern;
}

function finish(pen, path, style, fill, theme) {
  pen.save();
  pen.globalAlpha = style.alpha;
  pen.fillStyle = pen.strokeStyle = theme(style.color);
  pen.lineWidth = style.width;
  pen.setLineDash(style.dashed ? [5, 3] : []);
  if (fill) pen.fill(path);
  else pen.stroke(path);
  if (fill && style.hatch) {
    pen.globalAlpha = 1;
    pen.fillStyle = hatchPattern(pen, style.hatch);
    pen.fill(path);
  }
  pen.restore();
}

function addMarker(path, marker, x, y, size) {
  const r = size / 2;
  const outlines = {
    s: `M${x - r} ${y - r}h${size}v${size}h${-size}z`,
    D: `M${x} ${y - r}l${r} ${r}l${-r} ${r}l${-r} ${-r}z`,
    "^": `M${x} ${y - r}l${r} ${size}h${-size}z`,
    x: `M${x - r} ${y - r}l${size} ${size}m0 ${-size}l${-size} ${size}`,
  };
  if (marker !== "o") return path.addPath(new Path2D(outlines[marker]));
  path.moveTo(x + r, y);
  path.arc(x, y, r, 0, 2 * Math.PI);
}

function bitmap(shape, theme) {
  const { buffer, byteOffset, byteLength } = shape.codes;
  const codes = new Uint8Array(buffer, byteOffset, byteLength);
  // Let the browser parse the palette, since a theme may spell its colours in any way.
  const strip = new OffscreenCanvas(shape.palette.length, 1).getContext("2d", { willReadFrequently: true });
  shape.palette.forEach((color, code) => {
    strip.fillStyle = theme(color);
    strip.fillRect(code, 0, 1, 1);
  });
  const palette = new Uint32Array(strip.getImageData(0, 0, shape.palette.length, 1).data.buffer);
  const image = new ImageData(shape.cols, codes.length / shape.cols);
  const pixels = new Uint32Array(image.data.buffer);
  for (let i = 0; i < codes.length; i++) pixels[i] = palette[codes[i]];
  const canvas = new OffscreenCanvas(image.width, image.height);
  canvas.getContext("2d").putImageData(image, 0, 0);
  return canvas;
}

const PAINTERS = {
  image(pen, shape, x, y, theme) {
    const look = theme("paper") + theme("ink");
    if (shape.look !== look) Object.assign(shape, { look, bitmap: bitmap(shape, theme) });
    const [x0, y0, x1, y1] = shape.extent.map((v, i) => snap((i % 2 ? y : x).pixel(v)));
    pen.imageSmoothingEnabled = false;
    pen.drawImage(shape.bitmap, x0, y0, x1 - x0, y1 - y0);
  },

  boxes(pen, shape, x, y, theme) {
    const at = floats(shape.at);
    const path = new Path2D();
    const nudge = shape.fill ? 0 : ((shape.width * window.devicePixelRatio) % 2) / 2 / window.devicePixelRatio;
    const place = (ruler, value) => snap(Math.min(Math.max(ruler.pixel(value), -1e4), 1e4));
    for (let i = 0; i < at.length; i += 4) {
      const [x0, x1] = [place(x, at[i]), place(x, at[i + 2])];
      const [y0, y1] = [place(y, at[i + 1]), place(y, at[i + 3])];
      // However thin a box is, it stays visible.
      const [width, height] = [x1 - x0, y1 - y0].map((size) => Math.max(Math.abs(size), 1));
      path.rect(Math.min(x0, x1) + nudge, Math.min(y0, y1) + nudge, width, height);
    }
    finish(pen, path, shape, shape.fill, theme);
  },

  line(pen, shape, x, y, theme) {
    const at = floats(shape.at);
    const path = new Path2D();
    for (let i = 0, joined = false; i < at.length; i += 2) {
      const point = [x.pixel(at[i]), y.pixel(at[i + 1])];
      const finite = point.every(Number.isFinite);
      if (finite) path[joined ? "lineTo" : "moveTo"](...point);
      joined = finite;
    }
    pen.lineJoin = "round";
    finish(pen, path, shape, false, theme);
  },

  points(pen, shape, x, y, theme) {
    const at = floats(shape.at);
    const path = new Path2D();
    for (let i = 0; i < at.length; i += 2) {
      const point = [x.pixel(at[i]), y.pixel(at[i + 1])];
      if (point.every(Number.isFinite)) addMarker(path, shape.marker, ...point, shape.size);
    }
    finish(pen, path, shape, shape.fill && shape.marker !== "x", theme);
  },

  text(pen, shape, x, y, theme) {
    pen.fillStyle = theme(shape.color);
    pen.textAlign = shape.align;
    pen.fillText(shape.text, x.pixel(shape.x) + shape.shift[0], y.pixel(shape.y) + shape.shift[1] + 0.5);
  },
};

function paintShapes(pen, plot, shapes, [x, y], theme) {
  for (const shape of shapes) {
    pen.save();
    if (shape.kind !== "text") pen.clip(new Path2D(`M${plot.frame[0]} ${plot.frame[1]}h${plot.frame[2]}v${plot.frame[3]}h${-plot.frame[2]}z`));
    PAINTERS[shape.kind](pen, shape, x, y, theme);
    pen.restore();
  }
}

function paintPlot(canvas, plot, [x, y], theme) {
  const pen = prepare(canvas, ...plot.size);
  const [left, top, width, height] = plot.frame;
  const bottom = top + height;
  const inView = (ruler) =>
    ruler.axis.ticks
      .filter(([at]) => at >= ruler.span[0] && at <= ruler.span[1])
      .map(([at, text]) => [snap(ruler.pixel(at)), text]);
  const [xTicks, yTicks] = [inView(x), inView(y)];

  pen.fillStyle = theme("faint");
  if (!plot.x.index) for (const [at] of xTicks) pen.fillRect(at, top, 1, height);
  if (!plot.y.index) for (const [at] of yTicks) pen.fillRect(left, at, width, 1);
  paintShapes(pen, plot, plot.shapes, [x, y], theme);
  pen.strokeStyle = theme("rule");
  pen.strokeRect(left - 0.5, top - 0.5, width + 1, height + 1);

  pen.fillStyle = theme("muted");
  pen.textAlign = "right";
  for (const [at, text] of yTicks) {
    pen.fillRect(left - 4, at - 0.5, 3, 1);
    pen.fillText(text, left - 7, at, left - (plot.y.label ? 22 : 8));
  }
  pen.textAlign = "center";
  for (const [at, text] of xTicks) {
    pen.fillRect(at - 0.5, bottom + 1, 1, 3);
    pen.fillText(text, at, bottom + 13);
  }
  pen.fillText(plot.x.label, left + width / 2, bottom + 29, plot.size[0]);
  const widest = Math.max(0, ...yTicks.map(([, text]) => pen.measureText(text).width));
  pen.save();
  pen.translate(Math.max(8, left - widest - 18), top + height / 2);
  pen.rotate(-Math.PI / 2);
  pen.fillText(plot.y.label, 0, 0, height + 50);
  pen.restore();

  pen.font = `600 ${FONT.replace("11", "12")}`;
  pen.fillStyle = theme("ink");
  pen.textAlign = "left";
  plot.title.forEach((line, i) => pen.fillText(line, left, top - 11 - LINE * (plot.title.length - 1 - i), plot.size[0] - left));
}

function paintSwatch(canvas, entry, theme) {
  const pen = prepare(canvas, 16, 12);
  const outline = new Path2D("M0.5 0.5h15v11h-15z");
  if (entry.kind === "fill") {
    finish(pen, outline, entry, true, theme);
    finish(pen, outline, { color: "rule", alpha: 1, width: 1 }, false, theme);
  } else if (entry.kind === "outline" || entry.kind === "line") {
    finish(pen, entry.kind === "line" ? new Path2D("M0 6h16") : outline, entry, false, theme);
  } else {
    const path = new Path2D();
    addMarker(path, entry.kind, 8, 6, 8);
    finish(pen, path, entry, entry.fill && entry.kind !== "x", theme);
  }
}

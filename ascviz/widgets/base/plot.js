// One plot's pointer and keyboard. `page` is the Page of canvas.js.

const KEYS = "Arrows move (Shift: faster), Enter picks, + and - zoom, Home resets.";

function isOurKey({ key, ctrlKey, metaKey, altKey, shiftKey }) {
  return !ctrlKey && !metaKey && !altKey && (/^(Arrow|Home$|[-+=]$)/.test(key) || (key === "Enter" && !shiftKey));
}

/** One plot: a canvas for the picture, and one over it for whatever follows the pointer. */
class PlotView {
  constructor(page) {
    this.page = page;
    this.element = make("div", "plot");
    this.base = make("canvas", "base");
    this.top = make("canvas", "top");
    this.element.append(this.base, this.top);
    this.element.tabIndex = 0;
    this.element.setAttribute("role", "application");
    const on = (type, handler) => this.element.addEventListener(type, handler.bind(this), { passive: false });
    on("pointerdown", this.press);
    on("pointermove", this.move);
    on("pointerup", this.release);
    on("wheel", this.wheel);
    on("keydown", this.key);
    for (const type of ["pointerleave", "pointercancel", "blur"]) on(type, this.leave);
  }

  get rulers() {
    return rulers(this.plot, this.page.zooms[this.plot.link]);
  }

  paint(theme) {
    paintPlot(this.base, this.plot, this.rulers, theme);
    this.element.setAttribute("aria-label", `${this.plot.title.join(" ")}. ${KEYS}`);
  }

  paintTop(theme) {
    const { cursor, overlays } = this.page;
    this.top.toggleAttribute("hidden", !cursor && !this.drag);
    if (this.top.hidden) return;
    const pen = prepare(this.top, ...this.plot.size);
    const [x, y] = this.rulers;
    paintShapes(pen, this.plot, overlays[this.plot.key] ?? [], [x, y], theme);
    if (this.drag?.to && !this.drag.pan) {
      const [[x0, y0], [x1, y1]] = [this.drag.from, this.drag.to];
      pen.fillStyle = "#56b4e944";
      pen.fillRect(x0, y0, x1 - x0, y1 - y0);
    } else if (cursor?.view.plot.link === this.plot.link) {
      const [[x0, x1], [y0, y1]] = [x, y].map((ruler, i) => cursorEdges(ruler, cursor.at[i]));
      const cells = this.plot.x.index && this.plot.y.index;
      for (const [color, width] of cells || cursor.keyed ? [["#000000", 3], ["#ffffff", 1.2]] : []) {
        Object.assign(pen, { strokeStyle: color, lineWidth: width });
        pen.strokeRect(x0, y0, x1 - x0, y1 - y0);
      }
    }
  }

  place(event) {
    const corner = this.base.getBoundingClientRect();
    return [event.clientX - corner.left, event.clientY - corner.top];
  }

  contains([px, py]) {
    const [left, top, width, height] = this.plot.frame;
    return px >= left && px < left + width && py > top && py < top + height;
  }

  values(point) {
    return this.rulers.map((ruler, i) => ruler.value(point[i]));
  }

  press(event) {
    const from = this.place(event);
    if (event.button !== 0 || !this.contains(from)) return;
    this.drag = { from, pan: event.shiftKey, rulers: this.rulers };
    this.element.setPointerCapture(event.pointerId);
  }

  move(event) {
    const point = this.place(event);
    const { drag } = this;
    if (!drag) return this.page.point(this.contains(point) ? { view: this, at: this.values(point) } : null);
    if (!drag.to && Math.hypot(point[0] - drag.from[0], point[1] - drag.from[1]) < 5) return;
    drag.to = point;
    if (drag.pan) this.zoom((edge, i) => edge + drag.from[i] - point[i], drag.rulers);
    this.page.point(null);
  }

  release() {
    const { drag } = this;
    this.drag = null;
    if (drag && !drag.to) this.page.click(this, this.values(drag.from));
    else if (drag && !drag.pan) {
      // A drag along one axis leaves the other as it is.
      const spans = this.rulers.map((ruler, i) =>
        Math.abs(drag.to[i] - drag.from[i]) < 5 ? ruler.span : ruler.spanOf(drag.from[i], drag.to[i]),
      );
      this.page.zoom(this.plot, spans);
    }
  }

  leave() {
    this.drag = null;
    if (this.page.cursor?.view === this) this.page.point(null);
  }

  /** Show what lies between the frame's edges once `moved` has moved them. */
  zoom(moved, from = this.rulers) {
    const spans = from.map((ruler, i) => ruler.spanOf(moved(ruler.start, i), moved(ruler.start + ruler.length, i)));
    this.page.zoom(this.plot, spans);
  }

  scale(about, factor) {
    this.zoom((edge, i) => about[i] + (edge - about[i]) * factor);
  }

  wheel(event) {
    if (!event.ctrlKey && !event.metaKey) return;
    event.preventDefault();
    this.scale(this.place(event), Math.exp(Math.max(-0.4, Math.min(0.4, event.deltaY * 0.01))));
  }

  key(event) {
    const axes = this.rulers;
    const { cursor } = this.page;
    const at = cursor?.view === this ? [...cursor.at] : axes.map((r) => r.value(r.start + r.length / 2));
    const pixels = () => axes.map((ruler, i) => ruler.pixel(at[i]));
    const arrow = { ArrowLeft: [0, -1], ArrowRight: [0, 1], ArrowUp: [1, -1], ArrowDown: [1, 1] }[event.key];
    if (!isOurKey(event)) return;
    if (arrow) {
      const [i, sign] = arrow;
      const { axis, length, span } = axes[i];
      const cell = Math.abs((axis.cell / (span[1] - span[0])) * length) || 4;
      const step = sign * (event.shiftKey ? Math.max(cell, Math.abs(length) / 10) : cell);
      const next = axes[i].value(pixels()[i] + step);
      if (next >= axis.full[0] && next < axis.full[1]) at[i] = next;
      if (at[i] < span[0] || at[i] >= span[1]) this.zoom((edge, along) => edge + (along === i ? step : 0));
    } else if (event.key === "Enter") this.page.click(this, at, true);
    else if (event.key === "Home") this.page.resetZoom();
    else this.scale(pixels(), event.key === "-" ? 2 : 0.5);
    event.preventDefault();
    event.stopPropagation();
    this.page.point({ view: this, at, keyed: true });
  }
}

/** The pixel edges of the cell that holds a value, at least 6 pixels apart. */
function cursorEdges(ruler, value) {
  const { cell, full } = ruler.axis;
  const first = cell ? full[0] + Math.floor((value - full[0]) / cell) * cell : value;
  const [from, to] = [ruler.pixel(first), ruler.pixel(first + cell)];
  const half = Math.max(Math.abs(to - from), 6) / 2;
  return [(from + to) / 2 - half, (from + to) / 2 + half];
}

// The live side of a Picture: the page around the plots. It ends a module of four files.

const HELP = "Drag or Ctrl+scroll to zoom, Shift+drag to pan.";
const REVEAL_MS = 5000;
const BUSY_MS = 350;

function make(tag, className = "", text = "") {
  const element = document.createElement(tag);
  if (className) element.className = `ascviz-${className}`;
  element.textContent = text;
  return element;
}

function button(text, action) {
  const element = make("button", "link", text);
  element.addEventListener("click", action);
  return element;
}

/** The inverse of `pack` in frames.py. */
function unpack(json, binary) {
  const restore = (node) => {
    if (Array.isArray(node?.$bytes)) return new Uint8Array(binary.buffer, binary.byteOffset + node.$bytes[0], node.$bytes[1]);
    for (const key in node) if (typeof node[key] === "object") node[key] = restore(node[key]);
    return node;
  };
  return restore(JSON.parse(json));
}

/** Requests to the kernel. While one is unanswered, only the newest of its kind waits behind it. */
class Requests {
  constructor(model, root, onReply) {
    Object.assign(this, { model, root });
    this.waiting = new Map();
    this.receive = (message, buffers) => {
      if (!this.waiting.has(message.kind)) return;
      const next = this.waiting.get(message.kind);
      this.waiting.delete(message.kind);
      if (next) this.send(next);
      onReply({ kind: message.kind, ...unpack(message.json, buffers[0]) });
    };
  }

  send(request) {
    if (this.root.closest(".jupyter-widgets-disconnected")) return;
    const busy = this.waiting.has(request.kind);
    this.waiting.set(request.kind, busy ? request : null);
    if (!busy) this.model.send(request);
  }
}

class Page {
  constructor(model, root) {
    Object.assign(this, { model, root, views: new Map(), zooms: {}, overlays: {}, cursor: null, frames: 0 });
    this.requests = new Requests(model, root, (reply) => this.answered(reply));
    const isInUse = () => this.cursor || document.querySelector(".noUi-active");
    this.still = new StillKeeper(model, (request) => this.requests.send(request), isInUse);
    for (const part of ["lead", "why", "notes", "busy", "tip", "footer"]) this[part] = make("div", part);
    this.bands = [];
    this.code = make("pre", "code");
    this.hint = make("span", "hint");
    const advise = (text) => (this.hint.textContent = `${model.get("hint")} ${text}`);
    advise(HELP);
    this.reset = button("Reset zoom", () => this.resetZoom());
    this.exports = [
      button("Copy as Python", () => this.requests.send({ kind: "code" })),
      ...["png", "svg"].map((format) =>
        button(`Save ${format.toUpperCase()}`, () => this.requests.send({ kind: "save", format })),
      ),
    ];
    this.footer.append(this.hint, this.reset, ...this.exports);
    this.lead.setAttribute("role", "status");
    this.tip.setAttribute("role", "status");
    // These keep MathJax off users' text.
    root.classList.add("ascviz-canvas", "tex2jax_ignore", "mathjax_ignore");
    root.append(this.lead, this.why, this.notes, this.footer, this.code, this.busy, this.tip);
    root.addEventListener("keyup", (event) => advise(event.target.matches(".ascviz-plot") ? KEYS : HELP));
  }

  /** Give plain keys to the view's plots and controls. JupyterLab keeps the others, such as Ctrl+S. */
  claimKey(event) {
    const isTheirs = event.key === "Escape" || (event.shiftKey && event.key === "Enter");
    const isPlain = !event.ctrlKey && !event.metaKey && !event.altKey && !isTheirs;
    // The mark has to be on the focused element itself, which is what the shortcuts select.
    if (this.root.parentElement?.contains(event.target)) event.target.toggleAttribute("data-lm-suppress-shortcuts", isPlain);
  }

  showStatus() {
    const alert = this.model.get("alert");
    this.setHtml(this.lead, alert || (this.banner ?? ""));
    this.root.classList.toggle("ascviz-failed", !!alert);
    for (const each of this.exports) each.toggleAttribute("disabled", !!alert);
    if (alert) this.code.textContent = "";
    this.still.changed();
  }

  /** Only work that takes a noticeable time shows, so a quick redraw costs the page nothing here. */
  showBusy() {
    const show = () => (this.busy.textContent = this.model.get("busy"));
    if (this.busy.textContent) show();
    else if (this.model.get("busy")) this.busyTimer ??= setTimeout(show, BUSY_MS);
    if (this.model.get("busy")) return;
    clearTimeout(this.busyTimer);
    this.busyTimer = null;
  }

  /** The kernel has escaped all the text in it. */
  setHtml(element, html) {
    if (element.html !== html) element.innerHTML = element.html = html;
  }

  showFrame() {
    const { json = "{}", bytes } = this.model.get("frame");
    const frame = unpack(json, bytes);
    this.banner = frame.banner;
    this.showStatus();
    if (!frame.bands) return;
    this.setHtml(this.why, frame.detail);
    this.why.style.order = 3 * frame.main + 2;
    this.setHtml(this.notes, frame.notes);
    this.code.textContent = this.code.dataset.note = "";
    this.hint.hidden = !frame.bands.length;
    this.placePlots(frame.bands);
    this.paint();
    this.root.dataset.frames = ++this.frames;
    this.point(this.cursor?.view.element.isConnected ? this.cursor : null);
  }

  /** Plots keep their elements from frame to frame, and so their focus. */
  placePlots(bands) {
    const old = this.views;
    this.views = new Map();
    for (const gone of this.bands.splice(bands.length)) gone.remove();
    bands.forEach((band, i) => {
      const [row, legend] = (this.bands[i] ??= this.addBand(i)).children;
      let edge = 0;
      band.plots.forEach((plot, j) => {
        const view = Object.assign(old.get(plot.key) ?? new PlotView(this), { plot });
        this.views.set(plot.key, view);
        view.element.dataset.key = plot.key;
        view.element.dataset.frame = plot.frame;
        view.element.style.marginLeft = `${plot.left - edge}px`;
        edge = plot.left + plot.size[0];
        if (row.children[j] !== view.element) row.insertBefore(view.element, row.children[j] ?? null);
        const fits = (span, { full }) => span[0] >= full[0] && span[1] <= full[1];
        const zoom = this.zooms[plot.link];
        if (zoom && !(fits(zoom[0], plot.x) && fits(zoom[1], plot.y))) delete this.zooms[plot.link];
      });
      const entries = JSON.stringify(band.legend);
      if (legend.entries !== entries) legend.replaceChildren(...band.legend.map((entry) => this.legendEntry(entry)));
      legend.entries = entries;
    });
    for (const [key, view] of old) if (!this.views.has(key)) view.element.remove();
  }

  /** After each band there are places for another view, and for the banner's detail. */
  addBand(number) {
    const band = make("div", "band");
    band.style.order = 3 * (number + 1);
    band.append(make("div", "plots"), make("div", "legend"));
    return this.root.insertBefore(band, this.why);
  }

  legendEntry(entry) {
    const item = make("span", entry.kind === "remark" ? "remark" : "entry", entry.label);
    if (entry.kind === "bar") {
      const bar = make("span", "bar");
      bar.style.background = `linear-gradient(to right, ${entry.colors})`;
      item.append(make("span", "end", entry.ends[0]), bar, entry.ends[1]);
    } else if (entry.kind !== "remark") {
      item.prepend(Object.assign(make("canvas"), { entry }));
    }
    return item;
  }

  paint() {
    const theme = themeOf(this.root);
    // Off the page there is no theme to read. Being attached resizes the root, which paints.
    this.ink = theme("ink");
    if (!this.ink) return;
    for (const view of this.views.values()) view.paint(theme);
    for (const canvas of this.root.querySelectorAll(".ascviz-entry > canvas")) {
      if (canvas.ink !== this.ink) paintSwatch(canvas, canvas.entry, theme);
      canvas.ink = this.ink;
    }
    this.reset.toggleAttribute("hidden", Object.keys(this.zooms).length === 0);
    this.paintTops();
  }

  paintTops() {
    const theme = themeOf(this.root);
    for (const view of this.views.values()) view.paintTop(theme);
  }

  /** Ask for the picture at the present width and zoom. */
  look() {
    this.width = Math.floor(this.lead.clientWidth);
    this.requests.send({ kind: "look", width: this.width, zooms: this.zooms });
  }

  resized() {
    const width = Math.floor(this.lead.clientWidth);
    if (!width) return;
    this.followTheme();
    // A tab that comes to the front is now what is on screen.
    this.still.changed();
    if (width !== this.width) this.look();
  }

  followTheme() {
    if (themeOf(this.root)("ink") !== this.ink) this.paint();
  }

  zoom(plot, spans) {
    const zoomed = String(spans) !== String([plot.x.full, plot.y.full]);
    if (zoomed) this.zooms[plot.link] = spans;
    else delete this.zooms[plot.link];
    this.paint();
    this.look();
  }

  resetZoom() {
    this.zooms = {};
    this.paint();
    this.look();
  }

  point(cursor) {
    if (cursor) {
      this.requests.send({ kind: "hover", at: [cursor.view.plot.key, ...cursor.at, !!cursor.keyed] });
    } else {
      this.overlays = {};
      this.tip.textContent = "";
    }
    this.cursor = cursor;
    this.paintTops();
  }

  click(view, at, keyed = false) {
    this.requests.send({ kind: "click", at: [view.plot.key, ...at, keyed] });
  }

  /** Put the detail right under the panel that was clicked, and scroll its first panels into view. */
  reveal(key) {
    const view = this.root.parentElement;
    const band = this.views.get(key)?.element.closest(".ascviz-band");
    if (band) view.style.setProperty("--ascviz-detail-order", Number(band.style.order) + 1);
    const deadline = performance.now() + REVEAL_MS;
    const scroll = () => {
      const panels = view.querySelector(".ascviz-detail .ascviz-base[data-size]")?.closest(".ascviz-band");
      if (panels) panels.scrollIntoView({ block: "nearest", behavior: "smooth" });
      else if (performance.now() < deadline) requestAnimationFrame(scroll);
    };
    requestAnimationFrame(scroll);
  }

  answered(reply) {
    if (reply.kind === "hover" && this.cursor) this.showTip(reply);
    if (reply.kind === "still") this.still.store(reply.outputs);
    if (reply.detail) this.reveal(reply.key);
    if (reply.code) {
      this.code.textContent = reply.code;
      // Only secure pages have a clipboard. Elsewhere the code is there to select.
      navigator.clipboard?.writeText(reply.code).then(() => (this.code.dataset.note = "Copied"), () => {});
    }
    if (reply.file) {
      const href = URL.createObjectURL(new Blob([reply.file]));
      Object.assign(make("a"), { href, download: reply.name }).click();
      URL.revokeObjectURL(href);
    }
  }

  showTip({ text = "", overlays = {} }) {
    this.overlays = overlays;
    this.paintTops();
    this.tip.textContent = text;
    const { view, at } = this.cursor;
    const [page, plot] = [this.root.parentElement, view.base].map((element) => element.getBoundingClientRect());
    const [px, py] = view.rulers.map((ruler, i) => ruler.pixel(at[i]));
    const [x, y] = [plot.left - page.left + px, plot.top - page.top + py];
    const { offsetWidth: width, offsetHeight: height } = this.tip;
    this.tip.style.left = `${Math.max(0, Math.min(x + 14, page.width - width))}px`;
    this.tip.style.top = `${y + 14 + height > page.height ? y - 14 - height : y + 14}px`;
  }
}

function render({ model, el }) {
  const page = new Page(model, el);
  model.on("change:frame", () => page.showFrame());
  model.on("change:alert", () => page.showStatus());
  model.on("change:busy", () => page.showBusy());
  model.on("msg:custom", page.requests.receive);
  page.showFrame();

  const sizes = new ResizeObserver(() => page.resized());
  sizes.observe(page.lead);
  // Front ends name the theme on the body, once its styles have loaded.
  const themes = new MutationObserver(() => page.followTheme());
  themes.observe(document.body, { attributes: true });
  // JupyterLab looks for its shortcuts at the document, so the window has to come first.
  const listening = new AbortController();
  window.addEventListener("keydown", (event) => page.claimKey(event), { capture: true, signal: listening.signal });
  return () => {
    listening.abort();
    sizes.disconnect();
    themes.disconnect();
    page.still.close();
  };
}

export default { render };

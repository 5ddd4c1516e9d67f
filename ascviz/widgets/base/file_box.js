// Jupyter's server drops any message over 10 MiB, so files and pastes travel in parts, one at a time.
const PART = 4 << 20;
const LONGEST_PATH = 1000;

function render({ model, el }) {
  const make = (tag, properties) => Object.assign(document.createElement(tag), properties);
  const chooser = make("input", { type: "file", hidden: true, multiple: true });
  const box = make("input", { type: "text", spellcheck: false, ariaLabel: "Files" });
  const browse = make("button", { className: "ascviz-link", textContent: "Browse" });
  const say = (text) => (box.placeholder = text || model.get("invitation"));
  el.classList.add("ascviz-drop");
  el.append(box, browse, chooser);
  say();
  model.on("change:invitation", () => say());

  let received = () => {};
  model.on("msg:custom", () => received());
  const send = (content, buffers = []) =>
    new Promise((resolve) => {
      received = resolve;
      model.send(content, undefined, buffers);
    });

  async function upload(files) {
    await send({ kind: "start" });
    for (const file of files) {
      for (let at = 0; at === 0 || at < file.size; at += PART) {
        say(`Sending ${file.name ?? "the text"}: ${Math.round((100 * at) / (file.size || 1))}%`);
        await send({ kind: "part", name: file.name ?? "" }, [await file.slice(at, at + PART).arrayBuffer()]);
      }
    }
    say("Reading");
    await send({ kind: "end" });
  }

  // What arrives during an upload waits its turn.
  let queue = Promise.resolve();
  function take(job) {
    box.value = "";
    queue = queue.then(job).then(
      () => say(),
      () => say("The browser could not read that. For a folder, type its path"),
    );
  }
  const takeFiles = (list) => {
    const files = [...list];
    if (files.length) take(() => upload(files));
  };

  browse.onclick = () => chooser.click();
  chooser.onchange = () => {
    takeFiles(chooser.files);
    chooser.value = "";
  };
  box.onkeydown = (event) => {
    const path = box.value.trim();
    if (event.key === "Enter" && !event.shiftKey && path) take(() => send({ kind: "path", path }));
  };
  box.onpaste = (event) => {
    const { files } = event.clipboardData;
    const text = event.clipboardData.getData("text");
    // No path has a line break, or a list or a struct in it.
    const isContent = text.length > LONGEST_PATH || /\n|[[{=].*,/.test(text.trim());
    if (!files.length && !isContent) return;
    event.preventDefault();
    takeFiles(isContent ? [new Blob([text])] : files);
  };

  // Files can be dropped anywhere on the view.
  const listening = new AbortController();
  for (const type of ["dragover", "dragleave", "drop"]) {
    const handle = (event) => {
      const isOurs = el.closest(".ascviz-view")?.contains(event.target);
      if (!isOurs || !event.dataTransfer.types.includes("Files")) return;
      event.preventDefault();
      event.stopPropagation();
      el.classList.toggle("ascviz-wanted", type === "dragover");
      if (type === "drop") takeFiles(event.dataTransfer.files);
    };
    document.addEventListener(type, handle, { capture: true, signal: listening.signal });
  }
  return () => listening.abort();
}

export default { render };

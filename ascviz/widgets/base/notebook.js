// Keeping the notebook's static outputs the same as what is on screen.

const SETTLE_MS = 2500;

/** Asks the kernel for new outputs once the user pauses, or as soon as the notebook is saved. */
class StillKeeper {
  constructor(model, request, isInUse) {
    Object.assign(this, { request, isInUse });
    // JupyterLab and Notebook 7 give a widget its notebook. Elsewhere the kernel updates the outputs.
    this.context = model.widget_manager?.context;
    this.saved = (_, state) => {
      if (state !== "completed" || !this.isBehind) return;
      this.saveAgain = true;
      this.ask();
    };
    this.context?.saveState.connect(this.saved);
  }

  changed() {
    this.isBehind = true;
    clearTimeout(this.timer);
    this.timer = setTimeout(() => (this.isInUse() ? this.changed() : this.ask()), SETTLE_MS);
  }

  ask() {
    clearTimeout(this.timer);
    this.timer = null;
    this.request({ kind: "still", stores: !!this.context });
  }

  store(outputs = []) {
    const byMark = new Map(outputs.map((output) => [output.metadata.ascviz, output]));
    for (const cell of outputs.length ? this.context.model.cells : []) {
      for (let i = 0; i < (cell.outputs?.length ?? 0); i++) {
        const output = byMark.get(cell.outputs.get(i).metadata.ascviz);
        if (output) cell.outputs.set(i, { output_type: "display_data", ...output });
      }
    }
    this.isBehind = this.timer !== null;
    if (this.saveAgain && outputs.length) this.context.save();
    this.saveAgain = false;
  }

  close() {
    clearTimeout(this.timer);
    this.context?.saveState.disconnect(this.saved);
  }
}

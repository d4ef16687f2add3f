// What the editor can do: move from gap to gap, decide, and export.

function toast(message) {
  byId("toast").textContent = message;
  clearTimeout(toast.timer);
  toast.timer = setTimeout(() => (byId("toast").textContent = ""), 5000);
}

function download(title, suffix, content) {
  const href = URL.createObjectURL(new Blob([content]));
  const name = title.replace(/[^\p{L}\p{N}._-]+/gu, "_").slice(0, 60) + suffix;
  element("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
  return name;
}

class Editor {
  gap = 0;
  queue = []; // the doubtful gaps
  #turn = -1; // the index in the queue of the last one that was visited

  constructor(sheet, decisions) {
    Object.assign(this, { sheet, decisions });
    this.leaf = new Leaf(sheet, decisions);
    this.panel = new Panel(sheet, decisions, (mark) => this.put([mark]));
    byId("map").append(...sheet.leaves.map((start) => element("i", { onclick: () => this.go(start) })));
  }

  line(threshold, order) {
    this.queue = this.sheet.doubtful(threshold, order);
    this.isInOrder = order === "reading";
    this.#turn = -1;
    this.leafOf = this.queue.map(this.sheet.leafAt);
    this.#drawProgress();
  }

  go(gap) {
    if (!this.sheet.isGap(gap)) return;
    this.gap = gap;
    this.leaf.choose(gap);
    this.panel.draw(gap);
    const leaves = this.sheet.leaves.length;
    byId("leaf-number").textContent = `Leaf ${this.leaf.number + 1} of ${leaves}`;
    byId("leaf-back").disabled = this.leaf.number === 0;
    byId("leaf-on").disabled = this.leaf.number === leaves - 1;
    byId("map").querySelector(".open")?.classList.remove("open");
    byId("map").children[this.leaf.number].classList.add("open");
  }

  turnLeaf = (step) => this.go(this.sheet.leaves[this.leaf.number + step] ?? -1);
  move = (step) => this.go(step > 0 ? this.sheet.after(this.gap) : this.sheet.before(this.gap));

  /** Goes on to the next doubtful gap that is unchecked, or back to the last one, checked or not. */
  step(direction) {
    const { queue } = this;
    if (this.isInOrder) this.#turn = countUpTo(queue, this.gap - (direction < 0)) - (direction > 0);
    else if (direction < 0 && this.gap !== queue[this.#turn]) this.#turn++;
    for (let n = 1; n <= queue.length; n++) {
      const turn = (this.#turn + n * direction + 2 * queue.length) % queue.length;
      if (direction > 0 && this.decisions.isChecked(queue[turn])) continue;
      this.#turn = turn;
      return this.go(queue[turn]);
    }
    this.go(this.gap);
    toast(this.decisions.unexported() ? "No doubtful gap is left. Export your edits." : "No doubtful gap is left.");
  }

  decide(marks) {
    this.decisions.decide(this.gap, marks);
    this.refresh(this.gap);
  }

  accept() {
    this.decide(this.decisions.marksAt(this.gap));
    this.step(1);
  }

  /** Changes the marks of the gap, which `change` sees with curly quotes. They are kept in the passage's style. */
  change(change) {
    const marks = change(translate(this.decisions.marksAt(this.gap), CURLS));
    this.decide(this.sheet.styled(this.gap, marks));
  }

  put(marks) {
    const { sheet, gap } = this;
    const fits = (mark) => !(OPENERS.includes(mark) ? sheet.endsParagraph(gap) : sheet.beginsParagraph(gap));
    if (!marks.length) toast("Only marks can be typed here. The characters never change.");
    else if (!marks.every(fits)) toast("A paragraph cannot begin with a closing mark or end with an opening one.");
    else this.change((now) => marks.reduce(withMark, now));
  }

  type = (typed) => this.put(typedMarks(typed, (pair) => this.decisions.isOpen(this.gap, pair)));

  find(characters) {
    const gap = this.sheet.find(characters, this.gap);
    if (gap < 0) toast(`“${characters}” is not in the text. Leave out the added marks.`);
    this.go(gap);
  }

  refresh(gap = this.gap) {
    this.go(gap);
    this.#drawProgress();
  }

  #drawProgress() {
    const { decisions, queue } = this;
    const [all, left] = [0, 1].map(() => this.sheet.leaves.map(() => 0));
    queue.forEach((gap, n) => {
      all[this.leafOf[n]]++;
      left[this.leafOf[n]] += !decisions.isChecked(gap);
    });
    const most = Math.max(1, ...all);
    left.forEach((count, leaf) => byId("map").children[leaf].style.setProperty("--left", `${(100 * count) / most}%`));
    const checked = queue.length - left.reduce((sum, count) => sum + count);
    Object.assign(byId("progress"), { max: queue.length || 1, value: queue.length ? checked : 1 });
    byId("count").textContent =
      `${numeral(checked)} of ${numeral(queue.length)} checked · ${numeral(decisions.changes())} changed`;
    const waiting = decisions.unexported();
    byId("export").textContent = waiting ? `Export edits (${numeral(waiting)} new)` : "Export edits";
    byId("undo").disabled = !decisions.undoable.length;
    byId("redo").disabled = !decisions.redoable.length;
  }

  async export() {
    const content = await this.decisions.export();
    this.refresh();
    if (!content.edits.length) return toast("There is nothing to export yet.");
    const name = download(this.sheet.title, ".edits.json", JSON.stringify(content));
    toast(`Exported. To put the edits into the text: speado apply ${name} ${this.sheet.file ? "FILE" : "DIR"}`);
  }

  saveText = () => download(this.sheet.title, ".punctuated.txt", this.decisions.text(0, this.sheet.length));
}

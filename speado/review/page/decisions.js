// What the editor has decided, gap by gap. To confirm the model's marks is a decision too.

// A withdrawn decision is exported only to overrule an earlier export.
const isExportable = (record) => !record.isWithdrawn || record.exported > 0;
const isWaiting = (record) => isExportable(record) && record.exported < record.edit.time;

/** The file for `speado apply`, with all of a page's records. They are stored as exported. */
function exportOf(page, records, store) {
  const waiting = records.filter(isWaiting);
  for (const record of waiting) record.exported = record.edit.time;
  store.put("decisions", waiting);
  const edits = records.filter(isExportable).sort((a, b) => a.gap - b.gap);
  return { speado_edits: page.format, file: page.file, edits: edits.map((record) => record.edit) };
}

class Decisions {
  #records = new Map();
  #clock;
  undoable = [];
  redoable = [];

  constructor(sheet, store) {
    Object.assign(this, { sheet, store });
    const { id, format, title, file } = sheet;
    this.page = { id, format, title, file, address: location.pathname };
    this.#clock = sheet.latest;
  }

  /** Takes in what was stored, by an earlier visit or by another tab. */
  async load() {
    for (const record of await this.store.decisions(this.page.id)) {
      if (record.edit.time >= (this.#records.get(record.gap)?.edit.time ?? 0)) this.#records.set(record.gap, record);
      this.#clock = Math.max(this.#clock, record.edit.time);
    }
  }

  /** The marks that the editor chose for the gap, or undefined. */
  at(gap) {
    const record = this.#records.get(gap);
    return record && !record.isWithdrawn ? record.edit.marks : undefined;
  }

  marksAt = (gap) => this.at(gap) ?? this.sheet.marksAt(gap);
  isChecked = (gap) => this.at(gap) !== undefined || this.sheet.settled.has(gap);
  unexported = () => [...this.#records.values()].filter(isWaiting).length;
  changes = () => [...this.#records.keys()].filter((gap) => this.marksAt(gap) !== this.sheet.marksAt(gap)).length;

  /** `marks` of undefined withdraws the decision. */
  decide(gap, marks) {
    if (marks === this.at(gap)) return;
    this.undoable.push([gap, this.at(gap)]);
    this.redoable = [];
    this.#set(gap, marks);
  }

  undo = () => this.#replay(this.undoable, this.redoable);
  redo = () => this.#replay(this.redoable, this.undoable);

  #replay(from, to) {
    if (!from.length) return undefined;
    const [gap, marks] = from.pop();
    to.push([gap, this.at(gap)]);
    this.#set(gap, marks);
    return gap;
  }

  #set(gap, marks) {
    if (!this.isStored) this.store.put("pages", [this.page]);
    this.isStored = true;
    // Of two edits of a gap the later holds, so time must go on even if this computer's clock is behind.
    const time = (this.#clock = Math.max(Date.now(), this.#clock + 1));
    const edit = { ...this.sheet.describe(gap), marks: marks ?? this.sheet.marksAt(gap), time };
    const exported = this.#records.get(gap)?.exported ?? 0; // the time of the last edit here that was exported
    const record = { id: this.page.id, gap, exported, isWithdrawn: marks === undefined, edit };
    this.#records.set(gap, record);
    this.store.put("decisions", [record]);
  }

  async export() {
    await this.load();
    return exportOf(this.page, [...this.#records.values()], this.store);
  }

  /** Whether a quote or a title, by its index in OPENERS, is open at the gap. */
  isOpen(gap, pair) {
    for (let at = gap; !this.sheet.beginsParagraph(at); at = this.sheet.before(at)) {
      const previous = this.sheet.before(at);
      const text = translate(this.marksAt(previous) + this.sheet.characterAt(previous), CURLS);
      const [opened, closed] = [OPENERS, CLOSERS].map((marks) => text.lastIndexOf(marks[pair]));
      if (opened !== closed) return opened > closed;
    }
    return false;
  }

  /** The text between two gaps with its marks as they stand, those of the first gap included. */
  text(start, end) {
    let text = "";
    for (let gap = start; gap < end; gap = this.sheet.after(gap)) text += this.marksAt(gap) + this.sheet.characterAt(gap);
    return text;
  }
}

// The text and what the model made of it. Nothing here ever changes.
//
// Passages lie end to end, each followed by a line break. A gap is known by the index of the code point after it.

const LEAF_LENGTH = 2400; // only one leaf is laid out at a time, so a book is as quick as a page
const BREAKS = "\n\r\f\x85\u2028\u2029";

/** How many of the sorted numbers are at most `value`. */
function countUpTo(sorted, value) {
  let [low, high] = [0, sorted.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (sorted[middle] <= value) low = middle + 1;
    else high = middle;
  }
  return low;
}

class Sheet {
  constructor(data) {
    Object.assign(this, data);
    this.points = Array.from(data.text);
    this.length = this.points.length;
    this.joined = new Set(data.joined);
    this.removed = new Set(data.removed);
    this.settled = new Set(data.settled);
    this.proposed = new Map();
    const note = (gap, mark, confidence, votes) => {
      const here = this.proposed.get(gap) ?? { marks: "", confidence: Infinity };
      here.marks += mark;
      if (confidence < here.confidence) Object.assign(here, { confidence, votes, about: mark });
      this.proposed.set(gap, here);
    };
    const { marks, doubts } = data;
    marks.gap.forEach((gap, n) => note(gap, marks.mark[n], marks.confidence[n], marks.votes[n]));
    doubts.gap.forEach((gap, n) => note(gap, "", doubts.confidence[n]));
    this.leaves = this.#leaves();
  }

  /** The first gap of each leaf, which begins with a paragraph if one is near, or else with a sentence. */
  #leaves() {
    const starts = [0];
    for (let least = LEAF_LENGTH; least < this.length - LEAF_LENGTH / 4; least = starts.at(-1) + LEAF_LENGTH) {
      const near = Array.from({ length: LEAF_LENGTH / 4 }, (_, n) => least + n).filter((gap) => this.isGap(gap));
      const start =
        near.find((gap) => this.beginsParagraph(gap)) ??
        near.find((gap) => this.marksAt(gap - 1) === "。" || this.points[gap - 2] === "。") ??
        this.after(least);
      if (start >= this.length) break;
      starts.push(start);
    }
    return starts;
  }

  isGap = (gap) => gap >= 0 && gap < this.length && !this.joined.has(gap);
  marksAt = (gap) => this.proposed.get(gap)?.marks ?? "";
  passageAt = (gap) => countUpTo(this.passages.start, gap) - 1;
  passageEnd = (passage) => (this.passages.start[passage + 1] ?? this.length) - 1;
  leafAt = (gap) => countUpTo(this.leaves, gap) - 1;
  beginsParagraph = (gap) => gap === 0 || BREAKS.includes(this.points[gap - 1]);
  endsParagraph = (gap) => BREAKS.includes(this.characterAt(gap)[0]);
  slice = (start, end) => this.points.slice(start, end).join("");

  /** Writes curly quotes in the style of the gap's passage. */
  styled = (gap, text) => translate(text, this.passages.corner[this.passageAt(gap)] ? CORNERS : {});

  after(gap) {
    do gap++;
    while (this.joined.has(gap));
    return gap;
  }

  before(gap) {
    do gap--;
    while (this.joined.has(gap));
    return gap;
  }

  /** The source's own marks that the job replaced at this gap. They are not shown in the text. */
  replacedAt(gap) {
    let end = gap;
    while (this.removed.has(end)) end++;
    return this.slice(gap, end);
  }

  /** The character after the gap, with its selectors. */
  characterAt = (gap) => this.slice(gap + this.replacedAt(gap).length, this.after(gap));

  /** The gaps that the model is less sure of than `threshold` percent, in the order in which to visit them. */
  doubtful(threshold, order) {
    const confidence = (gap) => this.proposed.get(gap).confidence;
    const gaps = [...this.proposed.keys()].filter((gap) => confidence(gap) < threshold && !this.settled.has(gap));
    gaps.sort((a, b) => a - b);
    return order === "reading" ? gaps : gaps.sort((a, b) => confidence(a) - confidence(b));
  }

  /** The readings or references that cover the gap. */
  covering = (spans, gap) => spans.filter(({ start, end }) => gap <= end && start < gap + this.beginsParagraph(gap));

  /** The gap before the next place where the source has these characters, or -1. */
  find(characters, gap) {
    const from = this.slice(0, gap + 1).length; // in UTF-16 units, as `indexOf` counts
    const found = [from, 0].map((start) => this.text.indexOf(characters, start)).find((index) => index >= 0);
    return found === undefined ? -1 : this.before(Array.from(this.text.slice(0, found)).length + 1);
  }

  /** What `speado apply` needs to find the gap, even after the text around it has changed. */
  describe(gap) {
    const passage = this.passageAt(gap);
    const { start, source, number, digest } = this.passages;
    return {
      source: this.sources[source[passage]],
      passage: number[passage],
      digest: digest[passage],
      offset: gap - start[passage],
      before: this.slice(Math.max(gap - this.context, start[passage]), gap),
      after: this.slice(gap, Math.min(gap + this.context, this.passageEnd(passage))),
      replaces: this.replacedAt(gap),
    };
  }
}

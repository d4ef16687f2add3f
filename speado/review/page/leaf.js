// Draws one leaf of the text. Whatever comes from a file reaches the page as a text node, never as HTML.

const byId = (id) => document.getElementById(id);
const numeral = (number) => number.toLocaleString("en");
const counted = (number, noun) => `${numeral(number)} ${noun}${number === 1 ? "" : "s"}`;

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter((child) => child !== ""));
  return made;
}

function shade(sheet, decisions, gap) {
  if (decisions.isChecked(gap)) return "decided";
  const { confidence = 100, marks } = sheet.proposed.get(gap) ?? {};
  // Most gaps without a mark need none, so only the real doubts among them break up the line.
  if (confidence >= (marks ? 90 : 80)) return "sure";
  return confidence >= 80 ? "unsure" : confidence >= 60 ? "doubtful" : "guess";
}

class Leaf {
  number = -1;
  #gaps = new Map();

  constructor(sheet, decisions) {
    Object.assign(this, { sheet, decisions });
  }

  draw(number) {
    const { sheet } = this;
    const [first, end] = [sheet.leaves[number], sheet.leaves[number + 1] ?? sheet.length];
    const blocks = [];
    let source;
    this.number = number;
    this.#gaps.clear();
    for (let gap = first; gap < end; gap = sheet.after(gap)) {
      if (gap === first || sheet.beginsParagraph(gap)) {
        const passage = sheet.passageAt(gap);
        if (sheet.sources.length > 1 && source !== sheet.passages.source[passage]) {
          source = sheet.passages.source[passage];
          blocks.push(element("div", { className: "source" }, sheet.sources[source]));
        }
        blocks.push(element("p", { className: sheet.passages.kind[passage] }));
      }
      if (!sheet.beginsParagraph(gap)) {
        const follows = sheet.before(gap);
        blocks.at(-1).append(element("span", { follows }, sheet.characterAt(follows)));
      }
      this.#gaps.set(gap, element("span", { gap }));
      this.#paint(gap);
      blocks.at(-1).append(this.#gaps.get(gap));
    }
    byId("text").replaceChildren(...blocks);
  }

  #paint(gap) {
    const span = this.#gaps.get(gap);
    if (!span) return;
    span.className = `gap ${shade(this.sheet, this.decisions, gap)}${gap === this.chosen ? " chosen" : ""}`;
    span.textContent = this.decisions.marksAt(gap);
  }

  choose(gap) {
    const last = this.chosen;
    this.chosen = gap;
    if (this.sheet.leafAt(gap) !== this.number) {
      this.draw(this.sheet.leafAt(gap));
      byId("paper").scrollTo(0, 0);
    }
    this.#paint(last);
    this.#paint(gap);
    const span = this.#gaps.get(gap);
    span.scrollIntoView({ block: "nearest", inline: "nearest" });
    // An input method opens its window at the field that has the focus.
    const [box, desk] = [span, byId("paper").parentElement].map((node) => node.getBoundingClientRect());
    Object.assign(byId("typing").style, { left: `${box.left - desk.left}px`, top: `${box.bottom - desk.top}px` });
  }

  /** The gap that a click means: the nearer side of a character. */
  clicked({ target, clientX, clientY }, isVertical) {
    if (target.follows === undefined) return target.gap;
    const box = target.getBoundingClientRect();
    const share = isVertical ? (clientY - box.top) / box.height : (clientX - box.left) / box.width;
    return share < 0.35 ? target.follows : this.sheet.after(target.follows);
  }
}

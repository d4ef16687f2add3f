// Draws what is known of the chosen gap.

const CLOSE_UP = 6; // characters on either side
const READING = 7;
const chinese = (tag, ...children) => element(tag, { lang: "zh-Hant" }, ...children);
const isHan = (symbol) => /[\p{Script=Han}\p{Co}]/u.test(symbol);

class Panel {
  constructor(sheet, decisions, onMark) {
    Object.assign(this, { sheet, decisions });
    for (const [mark, key] of KEYS) {
      const button = element("button", { value: mark, onclick: () => onMark(mark) });
      button.append(element("span"), element("kbd", {}, key));
      byId("palette").append(button);
    }
  }

  draw(gap) {
    const { source, number, page } = this.sheet.passages;
    const passage = this.sheet.passageAt(gap);
    const place = `Passage ${number[passage]}${page[passage] ? `, from page ${page[passage]}` : ""}`;
    const file = this.sheet.sources.length > 1 ? ` · ${this.sheet.sources[source[passage]]}` : "";
    byId("place").textContent = byId("place").title = place + file;
    byId("verdict").textContent = this.#verdict(gap);
    this.#drawCloseUp(gap);
    this.#drawButtons(gap);
    this.#drawReadings(gap);
    this.#drawReferences(gap);
  }

  #verdict(gap) {
    const { sheet } = this;
    const { marks = "", about, confidence, votes } = sheet.proposed.get(gap) ?? {};
    const decided = this.decisions.at(gap);
    const replaced = sheet.replacedAt(gap) && ` The source had ${sheet.replacedAt(gap)}`;
    if (decided === marks) return `You confirmed this.${replaced}`;
    if (decided !== undefined) return `You changed this from ${marks || "no mark"}${replaced}`;
    if (sheet.settled.has(gap)) return `Checked in an earlier round.${replaced}`;
    if (confidence === undefined) return `The model sees no mark here.${replaced}`;
    if (!about) return `${confidence}% sure that no stop belongs here.${replaced}`;
    return `${confidence}% sure of ${marks.length > 1 ? about : "this mark"} (${counted(votes, "vote")}).${replaced}`;
  }

  #drawCloseUp(gap) {
    const { sheet, decisions } = this;
    let [start, end] = [gap, gap];
    for (let n = 0; n < CLOSE_UP; n++) {
      if (!sheet.beginsParagraph(start)) start = sheet.before(start);
      if (!sheet.endsParagraph(end)) end = sheet.after(end);
    }
    const marks = decisions.marksAt(gap);
    const after = decisions.text(gap, end).slice(marks.length) + (end > gap ? decisions.marksAt(end) : "");
    byId("close-up").replaceChildren(
      element("span", {}, decisions.text(start, gap)),
      element("b", { className: `gap chosen ${shade(sheet, decisions, gap)}` }, marks),
      element("span", {}, after),
    );
  }

  #drawButtons(gap) {
    const marks = translate(this.decisions.marksAt(gap), CURLS);
    for (const button of byId("palette").children) {
      button.firstChild.textContent = this.sheet.styled(gap, button.value);
      button.setAttribute("aria-pressed", marks.includes(button.value));
    }
    byId("swap").disabled = stopPosition(marks) < 0 || !only(CLOSERS, marks).length;
    byId("reset").disabled = this.decisions.at(gap) === undefined;
  }

  #drawReadings(gap) {
    const rows = this.sheet.covering(this.sheet.readings, gap).map(({ start, expert, text }) => {
      // A reading has no spaces or selectors, so the gap is found in it by counting Han characters.
      const points = Array.from(this.sheet.styled(gap, text));
      let [from, left] = [0, this.sheet.points.slice(start, gap).filter(isHan).length];
      while (left && from < points.length) left -= isHan(points[from++]);
      let to = from;
      while (to < points.length && isMark(points[to])) to++;
      const part = (first, last) => points.slice(Math.max(first, 0), last).join("");
      const marks = element("span", { className: "gap doubtful" }, part(from, to));
      return [expert, chinese("dd", part(from - READING, from), marks, part(to, to + READING))];
    });
    this.#drawList("readings", rows);
  }

  #drawReferences(gap) {
    const found = this.sheet.covering(this.sheet.references, gap);
    const rows = found.map(({ book, text }) => [book, chinese("dd", text)]);
    this.#drawList("references", rows);
    rows.forEach(([, box], n) => {
      const share = (gap - found[n].start) / (found[n].end - found[n].start);
      box.scrollTop = share * box.scrollHeight - box.clientHeight / 2;
    });
  }

  #drawList(id, rows) {
    byId(id).hidden = !rows.length;
    byId(id).lastElementChild.replaceChildren(...rows.flatMap(([name, text]) => [element("dt", {}, name), text]));
  }
}

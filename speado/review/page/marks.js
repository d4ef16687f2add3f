// The marks of one gap, as a string: closers and a stop, then openers.

const STOPS = "，。、：；？！";
const OPENERS = "“‘《"; // outermost first
const CLOSERS = "”’》";
const CORNERS = { "“": "「", "”": "」", "‘": "『", "’": "』" };
const CURLS = Object.fromEntries(Object.entries(CORNERS).map(([curl, corner]) => [corner, curl]));

// Each mark, then the keys for it: the first on a Latin keyboard, the rest what input methods send for them.
const KEYS = ["，,", "。.．", "、\\/／＼", "：:", "；;", "？?", "！!", "“[「【［", "”]」】］", "‘{『｛", "’}』｝", "《<〈＜", "》>〉＞"];
// These open or close, whichever is due. Some input methods send both ends of a pair for one key.
const PAIR_KEYS = [['"', "＂", "“”", "「」", "【】"], ["'", "＇", "‘’", "『』", "｛｝"], ["《》", "〈〉"]];

const translate = (marks, table) => marks.replace(/./g, (mark) => table[mark] ?? mark);
const only = (kinds, marks) => [...kinds].filter((mark) => marks.includes(mark));
const isMark = (symbol) => (STOPS + OPENERS + CLOSERS).includes(CURLS[symbol] ?? symbol);

/** The marks that typed text stands for. Characters stand for none. */
function typedMarks(typed, isOpen) {
  const pair = PAIR_KEYS.findIndex((keys) => keys.includes(typed));
  if (pair >= 0) return [(isOpen(pair) ? CLOSERS : OPENERS)[pair]];
  return [...typed].flatMap((key) => KEYS.find((keys) => keys.includes(key))?.[0] ?? []);
}

/** Nests the marks, with the stop after the first `early` closers. By default it follows a title alone. */
function arrange(marks, early) {
  const closers = only(CLOSERS, marks).reverse();
  closers.splice(early ?? Number(marks.includes("》")), 0, ...only(STOPS, marks));
  return [...closers, ...only(OPENERS, marks)].join("");
}

const stopPosition = (marks) => [...marks].findIndex((mark) => STOPS.includes(mark));

/** A stop takes the place of the gap's stop. Any other mark is added, or taken away if it is there. */
function withMark(marks, mark) {
  if (STOPS.includes(mark) && stopPosition(marks) >= 0) return marks.replace(marks[stopPosition(marks)], mark);
  if (marks.includes(mark)) return marks.replace(mark, "");
  return arrange(marks + mark, OPENERS.includes(mark) && stopPosition(marks) >= 0 ? stopPosition(marks) : undefined);
}

/** Moves the stop on past one closer, as from 。” to ”。, and in the end back to the front. */
const withStopMoved = (marks) => arrange(marks, (stopPosition(marks) + 1) % (only(CLOSERS, marks).length + 1));

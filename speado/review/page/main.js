// Opens the sheet, and connects the keys and the buttons.

let storageWarning;
const store = await new Store(() => {
  storageWarning ??= element("p", {}, "This browser cannot keep your edits. Export them before you close the page.");
  byId("alerts").append(storageWarning);
}).open();
const sheet = new Sheet(JSON.parse(byId("sheet").textContent));
const decisions = new Decisions(sheet, store);
await decisions.load();
const editor = new Editor(sheet, decisions);
const typing = byId("typing");
const isVertical = () => document.body.classList.contains("vertical");

const actions = {
  accept: () => editor.accept(),
  skip: () => editor.step(1),
  back: () => editor.step(-1),
  clear: () => editor.decide(""),
  swap: () => editor.change(withStopMoved),
  reset: () => editor.decide(undefined),
  undo: () => editor.refresh(decisions.undo()),
  redo: () => editor.refresh(decisions.redo()),
  export: () => editor.export(),
  "save-text": () => editor.saveText(),
  "leaf-back": () => editor.turnLeaf(-1),
  "leaf-on": () => editor.turnLeaf(1),
};
for (const [id, action] of Object.entries(actions)) byId(id).onclick = action;

// No command is a bare letter, because an input method would take it for the start of a word.
function actionFor({ key, shiftKey, ctrlKey, metaKey }) {
  if (ctrlKey || metaKey) {
    const find = () => byId("find").select();
    return { z: shiftKey ? actions.redo : actions.undo, y: actions.redo, s: actions.export, f: find }[key.toLowerCase()];
  }
  const [on, back] = [() => editor.move(1), () => editor.move(-1)];
  return {
    ArrowRight: isVertical() ? actions.back : on,
    ArrowLeft: isVertical() ? actions.skip : back,
    ArrowDown: isVertical() ? on : actions.skip,
    ArrowUp: isVertical() ? back : actions.back,
    Enter: shiftKey ? actions.back : actions.accept,
    " ": actions.skip,
    Backspace: () => editor.change((marks) => marks.slice(0, -1)),
    Delete: actions.clear,
    Escape: actions.reset,
    PageDown: actions["leaf-on"],
    PageUp: actions["leaf-back"],
  }[key];
}

// Marks are read from a real text field, since key events do not say what an input method has typed.
function takeTyped(event) {
  const typed = typing.value;
  if (event.isComposing || !typed) return;
  typing.value = "";
  if ("=＝".includes(typed)) actions.swap();
  else editor.type(typed);
}
typing.addEventListener("input", takeTyped);
typing.addEventListener("compositionend", takeTyped);
addEventListener("keydown", (event) => {
  const isComposing = event.isComposing || event.keyCode === 229; // Safari ends a composition before its last key
  const isShortcut = event.ctrlKey || event.metaKey;
  if (isComposing || event.altKey || (!isShortcut && event.target.matches("button, select, #find, [type=radio]"))) return;
  if (!isShortcut) typing.focus({ preventScroll: true });
  const action = actionFor(event);
  if (action) event.preventDefault();
  action?.();
});
addEventListener("click", (event) => {
  const isByKeyboard = event.detail === 0 && event.target.matches("button:enabled, [type=radio]:focus-visible");
  const isSelecting = !getSelection().isCollapsed && !event.target.closest("button");
  if (!isByKeyboard && !isSelecting && !event.target.closest("select, #find")) typing.focus({ preventScroll: true });
});
byId("text").onclick = (event) => editor.go(editor.leaf.clicked(event, isVertical()) ?? -1);
byId("find").onkeydown = (event) => {
  if (event.isComposing || event.keyCode === 229) return;
  if (event.key === "Enter" && event.target.value) editor.find(event.target.value);
  if (event.key === "Escape") typing.focus({ preventScroll: true });
};
byId("paper").onwheel = (event) => {
  if (isVertical() && !event.ctrlKey && !event.deltaX) byId("paper").scrollBy(-event.deltaY, 0);
};

// The view is kept in the address, which a reload preserves.
const controls = [byId("threshold"), byId("order"), ...document.getElementsByName("direction")];
function showView() {
  const direction = document.querySelector("[name=direction]:checked").value;
  const [threshold, order] = [byId("threshold").value, byId("order").value];
  history.replaceState(null, "", `#${direction},${threshold},${order}`);
  document.body.className = direction;
  [byId("along").textContent, byId("across").textContent] = isVertical() ? ["↑ ↓", "→ ←"] : ["← →", "↑ ↓"];
  editor.line(Number(threshold), order);
}
for (const choice of document.querySelectorAll("option, [name=direction]")) {
  if (location.hash.slice(1).split(",").includes(choice.value)) choice.selected = choice.checked = true;
}
for (const control of controls) {
  control.onchange = () => {
    showView();
    if (control.id === "order" && !editor.isInOrder) editor.step(1);
    else editor.refresh();
    if (control.id) typing.focus({ preventScroll: true });
  };
}

addEventListener("focus", async () => {
  await decisions.load(); // another tab may have added to them
  editor.leaf.draw(editor.leaf.number);
  editor.refresh();
});
addEventListener("beforeunload", (event) => storageWarning && decisions.unexported() && event.preventDefault());

// A page that was written over this one has another id, but must not strand the edits that were made here.
for (const page of await store.pages()) {
  if (page.address !== location.pathname || page.id === sheet.id) continue;
  const records = await store.decisions(page.id);
  const waiting = records.filter(isWaiting).length;
  if (!waiting) continue;
  const alert = element("p", {}, `An earlier page at this address has ${counted(waiting, "unexported edit")}.`);
  const onclick = () => {
    download(page.title, ".earlier.edits.json", JSON.stringify(exportOf(page, records, store)));
    alert.remove();
  };
  alert.append(element("button", { onclick }, "Export them"));
  byId("alerts").append(alert);
}

document.title = `${sheet.title} · Proof sheet`;
byId("title").textContent = sheet.title;
byId("size").textContent =
  `${counted(sheet.length - sheet.passages.start.length, "character")} · ${counted(sheet.marks.gap.length, "added mark")}`;
showView();
editor.go(editor.queue.find((gap) => !decisions.isChecked(gap)) ?? 0);
typing.focus({ preventScroll: true });

"use strict";
// Users' text reaches the page only through textContent, so it is never markup.
const sheet = JSON.parse(document.getElementById("sheet").textContent);
const byId = (id) => document.getElementById(id);
const typed = byId("typed"), note = byId("note"), main = byId("main");
const KEY_NAMES = { ArrowLeft: "←", ArrowRight: "→" };

const answers = new Map(); // by the row's id: {answer, note}
let marked = 0; // which of the search's matches Enter would pick

function withStorage(use) {
  try {
    use(localStorage);
  } catch {
    byId("no-storage").hidden = false;
  }
}

// One entry for each row, so that two tabs do not undo each other's work.
const storageKey = (item) => `beatblind/${sheet.storageKey}/${item.id}`;

function load() {
  withStorage((storage) => {
    for (const item of sheet.items) {
      const stored = JSON.parse(storage.getItem(storageKey(item)));
      if (stored) answers.set(item.id, stored);
      else answers.delete(item.id);
    }
  });
  show();
}

// There is no skipping, since a sheet counts only up to its first gap.
const currentItem = () => sheet.items.find((item) => !answers.has(item.id));

function previousItem() {
  const item = currentItem();
  return sheet.items[(item ? sheet.items.indexOf(item) : sheet.items.length) - 1];
}

function give(answer) {
  const item = currentItem(), given = { answer, note: note.value };
  answers.set(item.id, given);
  withStorage((storage) => storage.setItem(storageKey(item), JSON.stringify(given)));
  note.value = "";
  show();
}

function undo() {
  const item = previousItem();
  if (!item) return;
  note.value = answers.get(item.id).note;
  answers.delete(item.id);
  withStorage((storage) => storage.removeItem(storageKey(item)));
  show();
}

function element(tag, text = "", className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className });
}

function block({ title, text, images = [] }) {
  const section = element("section", "", "block");
  section.append(element("h2", title), element("div", text, "text"));
  section.append(...images.map((src) => Object.assign(element("img"), { src })));
  return section;
}

function button(choice) {
  const made = element("button");
  if (choice.key) made.append(element("kbd", KEY_NAMES[choice.key] ?? choice.key), " ");
  made.append(element("bdi", choice.title || choice.answer));
  // The second click of a double click would answer the next row unseen.
  made.addEventListener("click", (event) => event.detail < 2 && give(choice.answer));
  return made;
}

const choicesOf = (item) => [...item.choices, ...sheet.choices];

function matches() {
  const words = (text) => text.toLowerCase().split(/[\s_-]+/).filter(Boolean);
  const wanted = words(typed.value), start = wanted.join(" ");
  const name = (choice) => words(choice.answer).join(" ");
  const rank = (choice) => (name(choice) === start) + name(choice).startsWith(start);
  return sheet.choices
    .filter((choice) => !choice.key && wanted.every((word) => name(choice).includes(word)))
    .sort((first, second) => rank(second) - rank(first));
}

function showMatches() {
  const buttons = matches().map(button);
  byId("others").replaceChildren(...buttons);
  if (!buttons.length) byId("others").textContent = "No class has those words.";
  if (typed.value && buttons[marked]) {
    buttons[marked].className = "marked";
    buttons[marked].scrollIntoView({ block: "nearest" });
  }
}

function show() {
  const item = currentItem(), previous = previousItem(), total = sheet.items.length;
  const canSearch = sheet.choices.some((choice) => !choice.key);
  Object.assign(byId("progress"), { max: total, value: answers.size });
  byId("count").textContent = `${answers.size} of ${total}`;
  byId("last").textContent = previous ? `Last: ${answers.get(previous.id).answer}` : "";
  byId("undo").disabled = !previous;
  byId("turns").replaceChildren(...(item?.turns ?? []).map(block));
  byId("panels").replaceChildren(...(item?.panels ?? []).map(block));
  byId("keyed").replaceChildren(...(item ? choicesOf(item) : []).filter((c) => c.key).map(button));
  byId("answering").hidden = !item;
  byId("ending").hidden = Boolean(item);
  byId("ending-title").textContent = "Every row has its answer. Press Save, or Enter.";
  byId("others").hidden = !canSearch;
  typed.hidden = !(canSearch || sheet.takesText);
  typed.value = "";
  marked = 0;
  showMatches();
  main.focus();
  main.scrollTop = 0;
}

// The apostrophe keeps a spreadsheet from running a cell, or turning it into a date or a number.
function guarded(text) {
  const safe = text.replace(/(?<=[;\t\n])(?=[ "]*[=+@-])/g, "'");
  return /^\s*[=+@'-]|\d/.test(text) ? `'${safe}` : safe;
}

function save() {
  const rows = sheet.items.map((item) => {
    const given = answers.get(item.id) ?? { answer: "", note: "" };
    const cells = { ...item.cells, [sheet.column]: guarded(given.answer), note: guarded(given.note) };
    return sheet.columns.map((column) => cells[column]);
  });
  const line = (cells) => cells.map((cell) => `"${cell.replaceAll('"', '""')}"`).join(",") + "\r\n";
  const file = new Blob(["\ufeff", ...[sheet.columns, ...rows].map(line)], { type: "text/csv" });
  Object.assign(element("a"), { href: URL.createObjectURL(file), download: sheet.fileName }).click();
  byId("ending-title").textContent = `Saved ${answers.size} of ${rows.length} answers, as a download.`;
  byId("ending").hidden = false;
  main.focus();
  byId("ending").scrollIntoView({ block: "nearest" });
}

function onKeyInBox(event) {
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key], text = typed.value.trim();
  if (event.key === "Escape") show();
  else if (event.key === "Enter" && text && sheet.takesText) give(text);
  else if (event.key === "Enter" && text && matches()[marked]) give(matches()[marked].answer);
  else if (step) {
    event.preventDefault();
    marked = Math.max(0, Math.min(matches().length - 1, marked + step));
    showMatches();
  }
}

function actionOf(event) {
  const item = currentItem(), key = event.key.toLowerCase();
  const choice = item && choicesOf(item).find((offered) => offered.key.toLowerCase() === key);
  if (choice) return () => give(choice.answer);
  if (key === "backspace") return undo;
  if (key === "n" && item && !note.hidden) return () => note.focus();
  if (key !== "enter" || event.target.tagName === "BUTTON") return null;
  return item ? () => typed.focus() : save;
}

document.addEventListener("keydown", (event) => {
  const isInBox = event.target === typed || event.target === note;
  if (event.isComposing) return;
  if (event.ctrlKey || event.metaKey || event.altKey) {
    const action = event.altKey ? null : { s: save, z: isInBox ? null : undo }[event.key];
    if (action) event.preventDefault();
    if (action && !event.repeat) action();
  } else if (event.target === typed) {
    onKeyInBox(event);
  } else if (event.target === note) {
    if (event.key === "Enter" || event.key === "Escape") main.focus();
  } else if (actionOf(event)) {
    event.preventDefault();
    if (!event.repeat) actionOf(event)(); // a key that is held answers one row
  } else if (event.key.length === 1 && event.key !== " ") {
    typed.focus();
  }
});
typed.addEventListener("input", () => {
  marked = 0;
  showMatches();
});
byId("undo").addEventListener("click", undo);
byId("save").addEventListener("click", save);
window.addEventListener("storage", load);
load();

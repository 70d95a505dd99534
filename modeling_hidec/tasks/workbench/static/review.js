// One text at a time, by keyboard. Nothing here tells a random row from a picked one.

import { byId, call, count, element, highlighted, labelView, percent, searchBox } from "./parts.js";
import { act, namesOf, onState, showError, state, toast, undo } from "./session.js";

const LONG_TEXT = 240;
const search = searchBox("Or search all labels", call, choose);
let row;
let options = [];
let chosen = new Set();

function showWords(option) {
  const words = row.suggestions.find(({ id }) => id === option?.id)?.words ?? [];
  byId("text").replaceChildren(...highlighted(row.text, words));
}

const firstChosen = () => options.find(({ id }) => chosen.has(id)) ?? options[0];

function showOptions() {
  const buttons = options.map((option, position) => {
    const parts = [position < 9 && element("kbd", {}, `${position + 1}`), labelView(option)];
    const events = { onclick: () => choose(option), onfocus: () => showWords(option), onmouseenter: () => showWords(option) };
    const properties = { ...events, ariaPressed: chosen.has(option.id), title: option.description };
    return element("button.choice", properties, ...parts, element("span.score", {}, percent(option.score)));
  });
  byId("suggestions").replaceChildren(...(buttons.length ? buttons : [element("p.note", {}, "No suggestions yet.")]));
  byId("accept").disabled = !chosen.size;
  showWords(firstChosen());
}

function show(next) {
  row = next;
  byId("question").hidden = byId("similar-card").hidden = !row;
  byId("finished").hidden = Boolean(row);
  if (!row) return;
  const own = row.labels.filter((label) => !row.suggestions.some(({ id }) => id === label.id));
  options = [...own, ...row.suggestions];
  chosen = new Set((row.labels.length || row.is_labelled ? row.labels : options.slice(0, 1)).map(({ id }) => id));
  const about = [state.several ? "Which labels fit?" : "Which label fits?"];
  if (row.copies > 1) about.push(`Your answer goes to ${count(row.copies, "equal row")}.`);
  if (row.is_labelled) about.push(`It is labelled now as: ${namesOf(row.labels)}.`);
  byId("about").textContent = about.join(" ");
  byId("text").classList.toggle("long", row.text.length > LONG_TEXT);
  byId("cells").textContent = row.cells.slice(0, 6).map(([column, cell]) => `${column}: ${cell}`).join(" · ");
  byId("similar").replaceChildren();
  search.clear();
  showOptions();
  byId("question").focus();
  addDetails();
}

/** They may come later than the row. Suggestions that are on screen never move, since a key may be on its way. */
async function addDetails() {
  const asked = row;
  const details = await call(`texts/${asked.id}`).catch(() => null);
  if (!details || row !== asked) return;
  Object.assign(row, { suggestions: details.suggestions, has_words: details.has_words });
  if (!options.length && row.suggestions.length) {
    options = [...row.suggestions];
    showOptions();
  }
  showWords(firstChosen());
  const similar = details.similar.map(({ text, labels }) =>
    element("li", {}, element("p", { dir: "auto" }, text), ...labels.map((label) => labelView(label, false)), !labels.length && "No label"),
  );
  byId("similar").replaceChildren(...(similar.length ? similar : [element("li.note", {}, "None yet.")]));
}

/** With `null` for its labels, the row is skipped. */
function save(labels) {
  act(async () => {
    const { id, action, copies } = row;
    try {
      state.last_action = await call("label", { text: id, action, labels: labels?.map((label) => label.id) ?? null });
    } catch (error) {
      if (error.status === 422) show(await call(`texts/${id}`));
      throw error;
    }
    toast(labels ? `Saved: ${namesOf(labels)}${copies > 1 ? `, for ${count(copies, "row")}` : ""}` : "Skipped");
    if (location.hash === "#review") show(await call("next"));
    else location.hash = "rows"; // The row was opened from the list.
  });
}

function choose(label) {
  if (!state.several) return save([label]);
  const isSuggested = options.includes(label);
  if (!options.some(({ id }) => id === label.id)) options.push(label);
  if (!(isSuggested && chosen.delete(label.id))) chosen.add(label.id);
  showOptions();
  byId("question").focus();
}

function moveFocus(step) {
  const buttons = [...byId("suggestions").children];
  buttons.at((buttons.indexOf(document.activeElement) + step) % buttons.length).focus();
}

function onKey(event) {
  if (byId("review-view").hidden || event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.key === "Escape") return search.clear(), byId("question").focus();
  if (event.target.matches("input") || (event.key === "Enter" && event.target.matches("button, a"))) return;
  const click = (id) => () => byId(id).click();
  const actions = { u: click("review-undo") };
  if (row) {
    Object.assign(actions, { enter: click("accept"), n: click("no-label"), s: click("skip"), "/": () => search.input.focus() });
    Object.assign(actions, { arrowdown: () => moveFocus(1), arrowup: () => moveFocus(-1) });
    options.forEach((option, position) => (actions[position + 1] = () => choose(option)));
  }
  const action = actions[event.key.toLowerCase()];
  if (!action) return;
  event.preventDefault();
  if (!event.repeat) action();
}

export function showReview(text) {
  call(text ? `texts/${text}` : "next").then(show, showError);
}

onState(() => row && !row.has_words && !byId("review-view").hidden && addDetails());
search.querySelector("span").append(" ", element("kbd", {}, "/"));
byId("review-actions").before(search);
byId("accept").onclick = () => save(options.filter(({ id }) => chosen.has(id)));
byId("no-label").onclick = () => save([]);
byId("skip").onclick = () => save(null);
byId("review-undo").onclick = () =>
  act(async () => {
    const { texts, first } = await undo();
    show(await call(texts === 1 ? `texts/${first}` : "next"));
  });
document.addEventListener("keydown", onKey);

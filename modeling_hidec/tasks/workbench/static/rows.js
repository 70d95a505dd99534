// The list of rows, with its filters and its actions on many rows at once.

import { button, byId, call, count, element, labelView, percent, searchBox } from "./parts.js";
import { act, showError, state, toast, undo } from "./session.js";

const PAGE_ROWS = 50;
const filter = { status: "all", words: "", order: "file", branch: null };
const ticked = new Set();
let page = { shown: [] };
let start = 0;
let isAllTicked = false;
let latestLoad = 0;

function statusOf(row) {
  if (row.is_labelled) return element("span.note.legend.labelled", {}, "Labelled");
  if (row.is_automated) return element("span.note.legend.automated", {}, "Automated");
  const title = { skipped: "Skipped", blank: "No text" }[row.state];
  return element("span.note.legend.open", {}, title ?? (row.confidence === null ? "Waiting" : `${percent(row.confidence)} sure`));
}

function rowView(row) {
  const onchange = ({ target }) => {
    ticked[target.checked ? "add" : "delete"](row);
    showTicks(false);
  };
  const text = element("span", {}, element("span.clamped", { dir: "auto" }, row.text || "(blank)"));
  if (row.copies > 1) text.append(element("span.note", {}, count(row.copies, "equal row")));
  return element(
    "li",
    {},
    element("input", { type: "checkbox", ariaLabel: `Select: ${row.text.slice(0, 80)}`, onchange }),
    button(text, () => (location.hash = `review/${row.id}`)),
    element("div", {}, ...row.labels.map((label) => labelView(label)), row.is_labelled && !row.labels.length && "No label"),
    statusOf(row),
  );
}

function showTicks(all) {
  isAllTicked = all;
  byId("list").querySelectorAll("input").forEach((box, position) => (box.checked = ticked.has(page.shown[position])));
  byId("tick-page").checked = ticked.size > 0 && ticked.size === page.shown.length;
  byId("tick-all").hidden = all || !byId("tick-page").checked || page.texts === ticked.size;
  byId("tick-all").textContent = `Select all ${count(page.rows, "row")}`;
  byId("bulk").hidden = !ticked.size;
  const rows = all ? page.rows : [...ticked].reduce((sum, row) => sum + row.copies, 0);
  byId("ticked").textContent = `${count(rows, "row")} selected`;
}

async function load(from = 0) {
  const own = ++latestLoad;
  const found = await call("rows", { filter, start: from }).catch(showError);
  if (!found || own !== latestLoad) return;
  [page, start] = [found, from];
  ticked.clear();
  byId("list").replaceChildren(...page.shown.map(rowView));
  byId("found").textContent = page.rows ? `${count(page.rows, "row")} found` : "No row matches.";
  byId("branch").hidden = !filter.branch;
  byId("branch").textContent = `Under ${filter.branch} ×`;
  byId("earlier").disabled = !start;
  byId("later").disabled = start + PAGE_ROWS >= page.texts;
  showTicks(false);
}

/** Without `labels`, each row's own answer is accepted. */
function labelTicked(labels) {
  act(async () => {
    const texts = Object.fromEntries([...ticked].map((row) => [row.id, row.labels.map(({ id }) => id)]));
    const which = isAllTicked ? { filter, expected: page.texts } : { texts };
    const rows = await call("bulk", { ...which, labels, seen_action: page.seen_action }).finally(() => load());
    toast(`Saved for ${count(rows, "row")}. Rows that you checked one by one keep their labels.`);
  });
}

export function showRows(branch) {
  if (branch) filter.branch = branch;
  load(branch ? 0 : start);
}

for (const name of ["words", "status", "order"]) {
  byId(name).oninput = () => ((filter[name] = byId(name).value), load());
}
byId("filters").append(searchBox("Under the label", call, ({ id }) => showRows(id)));
byId("bulk").append(searchBox("Or give them all this label", call, ({ id }) => labelTicked([id])));
byId("bulk-accept").onclick = () => labelTicked();
byId("branch").onclick = () => ((filter.branch = null), load());
byId("tick-all").onclick = () => showTicks(true);
byId("tick-page").onchange = ({ target }) => {
  page.shown.forEach((row) => ticked[target.checked ? "add" : "delete"](row));
  showTicks(false);
};
byId("earlier").onclick = () => load(start - PAGE_ROWS).then(() => scrollTo(0, 0));
byId("later").onclick = () => load(start + PAGE_ROWS).then(() => scrollTo(0, 0));
byId("rows-view").querySelector(".undo").onclick = () => act(() => undo().then(() => load(start)));

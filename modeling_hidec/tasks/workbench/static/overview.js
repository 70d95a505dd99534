// How far the work is, how good the model is, and where the rows go.

import { byId, call, count, element, labelView, percent } from "./parts.js";
import { act, onState, showError, state } from "./session.js";

const LEAST_ROWS = 20;
const SHARES = { labelled: "labelled", automated: "automated", open: "to review" };
const openBranches = new Set();
let spreadOf;

function fill(id, figure, note) {
  byId(id).textContent = figure;
  byId(`${id}-note`).textContent = note;
}

function showAccuracy({ rows, right }) {
  if (rows < LEAST_ROWS) {
    const advice = `Review up to ${count(2 * (LEAST_ROWS - rows), "more row")} for a first measure.`;
    fill("accuracy", "Not known yet", state.counts.open ? advice : "Too few rows were left to test it on.");
    return;
  }
  const margin = Math.round(200 * Math.sqrt(((right + 2) * (rows - right + 2)) / (rows + 4) ** 3));
  const tested = `It got ${right} of ${rows} test rows wholly right, without having learnt them.`;
  fill("accuracy", `${percent(right / rows)} right`, `${tested} That is give or take ${margin} points. A skipped row counts as wrong.`);
}

function showAutomation({ more, gain }) {
  const level = percent(state.precision);
  const { automated, open } = state.counts;
  const share = automated / (automated + open || 1);
  if (automated) fill("automated", count(automated, "row"), `That is ${percent(share)} of those without a label. At least ${level} of these answers are right.`);
  else fill("automated", "Nothing yet", `The rows reviewed so far cannot show that its answers are right ${level} of the time.`);

  const rows = count(10 * Math.ceil((more ?? 0) / 10), "more row");
  let [figure, outlook] = ["Keep reviewing", "More tests alone would not raise it, but the model learns from the rows you review."];
  if (!state.counts.open) [figure, outlook] = ["Nothing", "Every row is labelled or automated."];
  else if (more > state.counts.open) [figure, outlook] = ["Finish by hand", "Fewer rows are left than it would take to automate more."];
  else if (gain) [figure, outlook] = [rows, `Review about ${rows} to automate ${percent(Math.min(1, share + gain))}, if the model goes on as it has.`];
  else if (more) [figure, outlook] = [rows, `Review at least ${rows} before any can be automated at ${level}.`];
  fill("more", figure, outlook);
  byId("outlook").textContent = outlook;
}

function sharesView() {
  const parts = Object.keys(SHARES).map((name) => {
    const part = element(`div.${name}`);
    part.style.flex = state.counts[name];
    return part;
  });
  const legend = ([name, title]) => element(`span.legend.${name}`, {}, `${state.counts[name].toLocaleString("en")} ${title}`);
  return [element("div.meter", {}, ...parts), element("div.row", {}, ...Object.entries(SHARES).map(legend))];
}

function showWaiting() {
  const { all, unanswered } = state.counts;
  byId("waiting").hidden = !unanswered;
  byId("waiting-title").textContent = state.model ? `Answering your rows: ${count(unanswered, "row")} to go` : "Reading your labels";
  byId("waiting-note").textContent = state.model ? "You can start to review." : "The first time, this includes a download.";
  if (state.model) byId("progress").value = 1 - unanswered / all;
  else byId("progress").removeAttribute("value");
}

async function branchesOf(parent) {
  const nodes = await call(parent ? `spread?parent=${encodeURIComponent(parent.id)}` : "spread");
  const items = nodes.map(async (node) => {
    const onclick = () => (location.hash = `rows/${encodeURIComponent(node.id)}`);
    const rows = element("button", { onclick, ariaLabel: `Show the rows of ${node.label}` }, "Show");
    const bar = element("button.choice", { onclick }, labelView(node, false), element("span.score", {}, count(node.rows, "row")));
    bar.style.setProperty("--share", `${(100 * node.rows) / (parent?.rows ?? nodes[0].rows)}%`);
    const below = element("div");
    const setOpen = async (isOpen) => {
      bar.ariaExpanded = isOpen;
      openBranches[isOpen ? "add" : "delete"](node.id);
      below.replaceChildren(isOpen ? await branchesOf(node) : "");
    };
    if (!node.is_leaf) {
      bar.onclick = () => setOpen(!openBranches.has(node.id)).catch(showError);
      await setOpen(openBranches.has(node.id));
    }
    return element("li", {}, element("div.row", {}, bar, rows), below);
  });
  return element("ul", {}, ...(await Promise.all(items)));
}

export async function showOverview() {
  spreadOf = JSON.stringify([state.counts, state.activity]);
  const tree = await branchesOf().catch(showError);
  byId("spread").replaceChildren(tree?.firstChild ? tree : element("p.note", {}, "No row has an answer yet."));
}

onState(() => {
  if (!state.table) return;
  showWaiting();
  byId("quality").hidden = !state.model;
  if (state.model) {
    showAccuracy(state.model.quality);
    showAutomation(state.forecast);
  }
  byId("precision").value = state.precision;
  for (const shares of document.querySelectorAll(".shares")) shares.replaceChildren(...sharesView());
  const isInUse = byId("overview-view").hidden || byId("spread").contains(document.activeElement);
  if (!isInUse && spreadOf !== JSON.stringify([state.counts, state.activity])) showOverview();
});
byId("precision").onchange = ({ target }) => act(() => call("settings", { precision: Number(target.value) }));
byId("to-review").onclick = () => (location.hash = "review");

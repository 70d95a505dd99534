// Shows one view at a time, and keeps the state fresh.

import { showFiles } from "./files.js";
import { showOverview } from "./overview.js";
import { byId } from "./parts.js";
import { showReview } from "./review.js";
import { showRows } from "./rows.js";
import { onState, refresh, state } from "./session.js";

const POLL_SECONDS = 1.5;
const VIEWS = { setup: showFiles, overview: showOverview, review: showReview, rows: showRows, files: showFiles };
const ACTIVITIES = {
  starting: "Starting the model…",
  reading: "Reading your labels…",
  answering: "Answering rows…",
  training: "Learning from your labels…",
};
let shown;

/** An address such as `#rows/A` names a view, and what it is to show. */
function route() {
  const address = state.table ? location.hash.slice(1) : "setup";
  if (address === shown || !state.name) return;
  shown = address;
  const [name, argument] = address.split("/");
  const view = !state.table || (Object.hasOwn(VIEWS, name) && name !== "setup") ? name : "overview";
  for (const other in VIEWS) byId(`${other}-view`).hidden = other !== view;
  for (const link of document.querySelectorAll("nav a")) link.ariaCurrent = link.hash === `#${view}` ? "page" : null;
  scrollTo(0, 0);
  VIEWS[view](argument && decodeURIComponent(argument));
}

onState(() => {
  document.title = `${state.name} · hidec`;
  document.querySelector("nav").hidden = !state.table;
  byId("project").textContent = state.name;
  const activity = ACTIVITIES[state.activity] ?? (state.is_behind ? "Will learn shortly" : "Model up to date");
  byId("activity").textContent = state.table && !state.failure ? activity : "";
  for (const undo of document.querySelectorAll(".undo")) undo.disabled = !state.last_action;
  route();
});

async function poll() {
  if (!document.hidden || !state.name) await refresh();
  setTimeout(poll, 1000 * POLL_SECONDS);
}

window.onhashchange = route;
poll();

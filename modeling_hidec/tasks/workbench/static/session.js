// What all views share: the project's state, and how an action tells its outcome.

import { button, byId, call, count, element } from "./parts.js";

const TOAST_SECONDS = 4;
export const state = {};
const listeners = [];
let latestRefresh = 0;
let toastTimer;
let isActing = false;

export const onState = (listener) => listeners.push(listener);

export async function refresh() {
  const own = ++latestRefresh;
  let trouble = [];
  try {
    const fresh = await call("state");
    if (own !== latestRefresh) return;
    Object.assign(state, fresh);
    listeners.forEach((listener) => listener());
    if (state.failure) trouble = [`The model has stopped, and your labels are safe. ${state.failure}`, retry];
  } catch (error) {
    trouble = [`${error.message} All that was shown as saved is on disk.`];
  }
  if (byId("trouble").firstChild?.textContent !== trouble[0]) byId("trouble").replaceChildren(...trouble);
  byId("trouble").hidden = !trouble.length;
}

const retry = button("Try again", () => act(() => call("retry", {})));

export function toast(message, kind = "") {
  Object.assign(byId("toast"), { textContent: message, className: kind });
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (byId("toast").textContent = ""), 1000 * TOAST_SECONDS * (kind ? 3 : 1));
}

export const showError = (error) => toast(error.message, "error");

/** One action at a time, so that a double click or a held key cannot reach a row that nobody has seen. */
export async function act(action) {
  if (isActing) return;
  isActing = true;
  latestRefresh++; // A state that is on its way is out of date.
  await action().catch(showError);
  isActing = false;
  refresh();
}

/** For slow work: `part` looks busy, and `note` says why. */
export async function whileBusy(part, note, work) {
  const shown = element("p.note", { role: "status" }, note);
  part.append(shown);
  part.ariaBusy = true;
  await work().catch(showError);
  part.ariaBusy = false;
  shown.remove();
  await refresh();
}

/** Take back the last action. Returns what was undone. */
export async function undo() {
  const undone = await call("undo", { action: state.last_action });
  state.last_action = undone.last_action;
  toast(undone.texts > 1 ? `Undone, for ${count(undone.texts, "text")}` : "Undone");
  return undone;
}

export const namesOf = (labels) => labels.map((label) => label.path.at(-1)).join(", ") || "no label";

// What the server's page and the workbench share.

export const byId = (id) => document.getElementById(id);
export const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

/** `tag` may end in classes, as in "p.note". Strings become text nodes, so no user's text is ever read as HTML. */
export function element(tag, properties = {}, ...children) {
  const [name, ...classes] = tag.split(".");
  const made = Object.assign(document.createElement(name), properties);
  made.classList.add(...classes);
  made.append(...children.filter(Boolean));
  return made;
}

export const button = (title, onclick, kind = "button") => element(kind, { type: "button", onclick }, title);

export function percent(score) {
  if (score === undefined || score === null) return "";
  if (score > 0 && score < 0.005) return "<1%";
  return score >= 0.995 && score < 1 ? ">99%" : `${Math.round(100 * score)}%`;
}

/**
 * A response that succeeded, or an error in plain words, with the `status` of the server's own refusal.
 * The address is relative, so that a page also works behind a proxy's prefix.
 */
export async function request(address, options) {
  const response = await fetch(address, options).catch(() => {
    throw new Error("The server cannot be reached. Check that it is still running, and try again.");
  });
  if (response.ok) return response;
  const { error } = await response.json().catch(() => ({}));
  if (typeof error === "string") throw Object.assign(new Error(error), { status: response.status });
  throw new Error(`The server did not answer (error ${response.status}). Try again in a moment.`);
}

export async function call(address, body, headers = {}) {
  const posted = body && { method: "POST", body: JSON.stringify(body) };
  const response = await request(address, { headers: { "Content-Type": "application/json", ...headers }, ...posted });
  return response.json().catch(() => {
    throw new Error("Something other than the server answered, such as a sign-in page. Reload this page.");
  });
}

/** An id is a code too, unless it only spells the name or the path. */
export function codeOf({ code, codes, id, label, path }) {
  return code ?? codes?.[0] ?? (id !== label && id !== path.at(-1) && /^\S{1,20}$/.test(id) ? id : "");
}

/** A label's code and name, above its ancestors' names. */
export function labelView(label, withAncestors = true) {
  const code = codeOf(label);
  const ancestors = withAncestors && [...new Set(label.path.slice(0, -1))].join(" › ");
  return element(
    "span.label",
    {},
    code && element("span.code", {}, code),
    element("bdi.name", {}, label.path.at(-1)),
    ancestors && element("span.note", {}, ancestors),
    label.entry && element("span.note", {}, `Found by “${label.entry}”`),
  );
}

/** The offsets count code points, and JavaScript's strings count UTF-16 units. */
export function highlighted(text, words) {
  const characters = [...text];
  const strongest = Math.max(...words.map((word) => word.weight));
  const parts = [];
  let position = 0;
  for (const word of [...words].sort((a, b) => a.start - b.start)) {
    const mark = element("mark", {}, characters.slice(word.start, word.end).join(""));
    mark.style.setProperty("--strength", 0.1 + (0.6 * word.weight) / strongest);
    parts.push(characters.slice(position, word.start).join(""), mark);
    position = word.end;
  }
  return [...parts, characters.slice(position).join("")];
}

let searchBoxes = 0;

/** A search of the labels as one types. `get` fetches an address, and `choose` is given the label that is chosen. */
export function searchBox(title, get, choose) {
  const list = element("div.choices", { id: `found-${++searchBoxes}`, role: "listbox", ariaLabel: "Labels found" });
  const note = element("p.note", { role: "status" });
  const placeholder = "Name, code or words";
  const input = element("input", { type: "search", role: "combobox", ariaExpanded: false, maxLength: 200, placeholder });
  input.setAttribute("aria-controls", list.id);
  let selected = 0;
  let searching;

  function select(position) {
    selected = (position + list.children.length) % list.children.length;
    [...list.children].forEach((option, at) => (option.ariaSelected = at === selected));
    input.setAttribute("aria-activedescendant", list.children[selected]?.id ?? "");
  }

  function show(labels, message = "") {
    const options = labels.map((label, at) => {
      const onclick = () => (clear(), choose(label));
      const properties = { id: `${list.id}-${at}`, type: "button", role: "option", tabIndex: -1, title: label.description };
      return element("button.choice", { ...properties, onclick }, labelView(label));
    });
    list.replaceChildren(...options);
    note.textContent = message;
    input.ariaExpanded = labels.length > 0;
    select(0);
    list.children[2]?.scrollIntoView({ block: "nearest" });
  }

  function clear() {
    input.value = "";
    show([]);
  }

  async function search() {
    const query = input.value;
    if (!query.trim()) return show([]);
    try {
      const labels = await get(`taxonomy?limit=8&q=${encodeURIComponent(query.toWellFormed())}`);
      if (query === input.value) show(labels, labels.length ? "" : "No label has these words. Try fewer, or others.");
    } catch (error) {
      show([], error.message);
    }
  }

  input.oninput = () => (searching = search());
  input.onkeydown = async (event) => {
    const step = { ArrowDown: 1, ArrowUp: -1, Enter: 0 }[event.key];
    if (step === undefined || event.isComposing) return;
    event.preventDefault();
    await searching; // A quick typist's Enter is for what was typed, and not for what is still shown.
    select(selected + step);
    if (step) list.children[selected]?.scrollIntoView({ block: "nearest" });
    else list.children[selected]?.click();
  };
  const field = element("label.field", {}, element("span", {}, title), input);
  return Object.assign(element("div.choices", {}, field, list, note), { input, clear });
}

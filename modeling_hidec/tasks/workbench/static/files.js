// Bringing files in, and taking them away.

import { button, byId, call, count, element, request } from "./parts.js";
import { act, onState, state, toast, whileBusy } from "./session.js";

const DOWNLOADS = [
  ["answers", "Your table with its answers", "Every row, with its label and whether it still needs a review."],
  ["labels", "Your labels", "A filled review sheet, from which a model can be trained again."],
  ["to-check", "Rows for a colleague", "A review sheet with the next rows. Bring it back below when it is filled in."],
  ["model", "The model", "For other files and programs. Unpack it, and give the folder to hidec predict."],
];
const USUAL_OPTIONS = /^((text|label|name|code|parent)_column|sheet|header_row)$/;

const titleOf = (name) => name[0].toUpperCase() + name.slice(1).replaceAll("_", " ");

/** A control for one of the reader's options, which writes its value into `options`. */
function optionField({ name, type, help, choices }, options, columns) {
  const offered = type.includes("bool") ? ["yes"] : (choices ?? []);
  const values = (list) => list.map((value) => new Option(value));
  const list = element("datalist", { id: crypto.randomUUID() }, ...values(name.endsWith("_column") ? columns : []));
  const input = offered.length ? element("select", {}, ...values(["", ...offered])) : element("input");
  input.setAttribute("list", list.id);
  input.value = options[name] === true ? "yes" : (options[name] ?? "");
  input.onchange = () => {
    options[name] = type.includes("bool") || (type.includes("int") ? Number(input.value) : input.value);
    if (!input.value) delete options[name];
  };
  return element("label.field", {}, element("span", {}, titleOf(name)), input, list, element("span.note", {}, help));
}

/** How a file was read, or why it was not, with the other ways to read it. */
function readingView(found, read) {
  const { upload, problem } = found;
  const choice = (title, result, changes) => {
    const text = element("span.label", {}, title, element("span.note", {}, result));
    return button(text, () => read({ ...upload, ...changes }), "button.choice");
  };
  const choices = found.readings.map(({ description, result, options }) =>
    choice(description, `This gives ${result}.`, { options: { ...upload.options, ...options } }),
  );
  if (found.has_labels) choices.push(choice("Leave its labels out.", "Every row gets a new answer.", { without_labels: true }));
  const readings = element("div.choices", {}, ...choices);
  const options = { ...upload.options };
  const { usual, rare } = Object.groupBy(found.fields, ({ name }) => (USUAL_OPTIONS.test(name) ? "usual" : "rare"));
  const fields = (specs) => element("div.fields", {}, ...specs.map((spec) => optionField(spec, options, found.columns)));
  const more = element("details", {}, element("summary", {}, "More settings"), element("div.stack", {}, fields(rare)));
  const again = element("div", {}, button("Read it again", () => read({ ...upload, options, without_labels: false })));
  const others = element("div.stack", {}, !problem && readings, fields(usual), more, again);
  return [
    problem ? element("p.notice.error", { role: "alert" }, problem) : element("p.notice.good", {}, found.summary),
    problem && readings,
    ...(found.warnings ?? []).map((warning) => element("p.notice.warning", {}, warning)),
    found.samples && element("ul.samples", {}, ...found.samples.map((text) => element("li", { dir: "auto" }, text))),
    element("details", {}, element("summary", {}, "Read it another way"), others),
  ].filter(Boolean);
}

/** `actionFor` gives the button, if any, that goes below a file that could be read. */
function fileCard(kind, title, help, actionFor) {
  const input = element("input", { type: "file", ariaLabel: title });
  const prompt = element("span");
  const outcome = element("div.stack");
  const heading = element("div", {}, element("h2", {}, title), element("p.note", {}, help));
  const card = Object.assign(element("div.card", {}, heading, element("label.drop", {}, prompt, input), outcome), { input });

  card.show = (found) => {
    card.found = found;
    prompt.textContent = found ? `${found.upload.name} · choose another file` : "Choose a file, or drop it here";
    outcome.hidden = !found;
    outcome.replaceChildren(...(found ? readingView(found, (upload) => reading(async () => upload)) : []));
    const earlier = state.drafts?.[kind];
    if (found?.problem && (earlier || kind === "labels")) {
      outcome.append(element("div", {}, button(earlier ? `Go back to ${earlier.upload.name}` : "Do without", () => card.show(earlier))));
    }
    if (found && !found.problem && actionFor) outcome.append(element("div", {}, actionFor(found.upload)));
    enableSetup();
  };
  const reading = (upload) => whileBusy(card, "Reading the file…", async () => card.show(await call(`read/${kind}`, await upload())));
  input.onchange = () =>
    reading(async () => {
      const [file] = input.files;
      input.value = "";
      if (file.size > state.max_bytes) throw new Error(state.too_large);
      return (await request(`uploads?name=${encodeURIComponent(file.name)}`, { method: "PUT", body: file })).json();
    });
  return card;
}

const drafts = {
  taxonomy: fileCard("taxonomy", "1. Your taxonomy", "The labels to choose from: a workbook, a CSV file, a list, JSON or SKOS."),
  table: fileCard("table", "2. Your table", "The rows to label: a workbook, a CSV file, or one text a line."),
  labels: fileCard("labels", "3. Examples or an index, if you have any", "Texts whose labels are known. The model learns them, and the search finds them."),
};
const returned = fileCard("labels", "Bring in labels", "A filled review sheet, an index, or any table of texts and labels.", (upload) => {
  const add = async () => (toast(await call("add-labels", upload)), returned.show());
  return button("Add these labels", () => whileBusy(returned, "Adding them…", add), "button.primary");
});

function enableSetup() {
  const { taxonomy, table, labels } = drafts;
  const isRead = (card) => card.found && !card.found.problem;
  table.input.disabled = labels.input.disabled = !isRead(taxonomy);
  byId("start").disabled = !isRead(taxonomy) || !isRead(table) || Boolean(labels.found?.problem);
}

async function download(name) {
  const href = URL.createObjectURL(await (await request(`download/${name}`)).blob());
  element("a", { href, download: `${state.name}-${name}` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

function downloadView([name, title, help]) {
  const row = element("div.row", {}, element("span.label", {}, element("b", {}, title), element("span.note", {}, help)));
  for (const [suffix, kind] of Object.entries(name === "model" ? { zip: "Zip" } : { xlsx: "Excel", csv: "CSV" })) {
    const onclick = () => whileBusy(row, "Preparing the file…", () => download(`${name}.${suffix}`));
    row.append(element("button", { onclick, ariaLabel: `${title}: ${kind}` }, kind));
  }
  return row;
}

export function showFiles() {
  for (const [kind, card] of Object.entries(drafts)) card.show(state.drafts[kind]);
  returned.show();
}

onState(() => {
  for (const box of document.querySelectorAll(".several")) box.checked = state.several;
  const waiting = state.counts.unanswered;
  const behind = state.is_behind || state.activity ? "The model is still at work. Its answers will change a little." : "";
  byId("files-note").textContent = waiting ? `${count(waiting, "row")} still to be answered.` : behind;
  byId("reset").hidden = Boolean(state.last_action);
});
for (const box of document.querySelectorAll(".several")) box.onchange = () => act(() => call("settings", { several: box.checked }));
byId("drafts").append(...Object.values(drafts));
byId("returns").append(returned);
byId("downloads").append(...DOWNLOADS.map(downloadView));
byId("reset").onclick = () => act(() => call("reset", {}));
byId("start").onclick = () =>
  whileBusy(byId("setup-view"), "Bringing in the rows…", async () => {
    byId("start").disabled = true;
    await call("start", { with_labels: Boolean(drafts.labels.found) }).finally(enableSetup);
    location.hash = "overview";
  });

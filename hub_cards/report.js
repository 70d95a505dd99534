"use strict";

const data = JSON.parse(document.getElementById("data").textContent);
const nodes = data.nodes;
const PAGE = 200;
const byId = (id) => document.getElementById(id);
const count = (value) => value.toLocaleString("en");
const fold = (text) => text.normalize("NFKD").replace(/[\u0300-\u036f]/g, "").toLowerCase();
const colour = (f1) => `hsl(${f1 < 50 ? 18 : 205} 85% ${96 - Math.abs(f1 - 50) * 0.5}%)`; // Orange to blue.

// Strings become text nodes, so nothing in the data is ever read as HTML.
function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function fillTable(id, header, rows) {
  const line = (cells, tag) => element("tr", {}, ...cells.map((cell) => element(tag, {}, cell)));
  byId(id).append(line(header, "th"), ...(rows.length ? rows : [["None"]]).map((row) => line(row, "td")));
}

function bar(f1) {
  const made = element("div", { className: "bar" }, f1.toFixed(1));
  made.style.background = `linear-gradient(to right, #a9d1f5 ${f1}%, #f2f4f8 ${f1}%)`;
  return made;
}

function pathOf(node) {
  const names = [];
  for (; node !== nodes.names.length; node = nodes.parents[node]) names.unshift(nodes.names[node]);
  return names.join(" > ");
}

function nodeLine(node, title) {
  const f1 = nodes.f1[node];
  const badge = element("span", { className: "f1" }, f1 === null ? "–" : f1.toFixed(0));
  if (f1 !== null) badge.style.background = colour(f1);
  return [badge, title, element("span", { className: "support" }, count(nodes.support[node]))];
}

// Lists are drawn a page at a time, and a node's children only when it opens, so any size stays quick.
function fillPaged(container, items, draw, start = 0) {
  container.append(...items.slice(start, start + PAGE).map(draw));
  if (items.length > start + PAGE) {
    const more = element("button", {}, `Show more (${count(items.length - start - PAGE)} left)`);
    more.addEventListener("click", () => {
      more.remove();
      fillPaged(container, items, draw, start + PAGE);
    });
    container.append(more);
  }
}

const bySupport = (list) => list.sort((a, b) => nodes.support[b] - nodes.support[a]);
const childrenOf = (node) => bySupport(nodes.children.slice(nodes.offsets[node], nodes.offsets[node + 1]));

function branch(node) {
  const line = nodeLine(node, nodes.names[node]);
  if (nodes.offsets[node] === nodes.offsets[node + 1]) return element("div", { className: "leaf" }, ...line);
  const below = element("div", {});
  const details = element("details", {}, element("summary", {}, ...line), below);
  details.addEventListener("toggle", () => fillPaged(below, childrenOf(node), branch), { once: true });
  return details;
}

function setUpSearch() {
  const folded = nodes.names.map((_, node) => fold(`${pathOf(node)}\n${nodes.ids[node]}`));
  byId("search").addEventListener("input", (event) => {
    const query = fold(event.target.value.trim());
    byId("tree").hidden = Boolean(query);
    byId("matches").hidden = !query;
    if (!query) return;
    const words = query.split(/\s+/);
    const found = bySupport([...folded.keys()].filter((node) => words.every((word) => folded[node].includes(word))));
    byId("matches").replaceChildren(element("p", { className: "note" }, `${count(found.length)} found`));
    fillPaged(byId("matches"), found, (node) => element("div", {}, ...nodeLine(node, pathOf(node))));
  });
}

function highlighted(text, words) {
  const letters = Array.from(text); // Offsets count code points, and JavaScript's strings do not.
  const strongest = Math.max(...words.map((word) => word.weight));
  const parts = [];
  let done = 0;
  for (const word of [...words].sort((a, b) => a.start - b.start)) {
    const mark = element("mark", {}, letters.slice(word.start, word.end).join(""));
    mark.style.background = `rgb(255 196 0 / ${0.2 + (0.6 * word.weight) / strongest})`;
    parts.push(letters.slice(done, word.start).join(""), mark);
    done = word.end;
  }
  return [...parts, letters.slice(done).join("")];
}

function mistake(row) {
  const text = element("p", { className: "text" });
  const buttons = row.steps.map((step) => element("button", { onclick: () => show(step) }, step.name));
  function show(step) {
    buttons.forEach((button, at) => button.setAttribute("aria-pressed", row.steps[at] === step));
    text.replaceChildren(...highlighted(row.text, step.words));
  }
  show(row.steps.at(-1));
  return element(
    "article",
    {},
    element("p", {}, element("b", {}, `Answered (${row.score.toFixed(2)}): `), ...buttons),
    element("p", {}, element("b", {}, "Labelled: "), row.gold.map(pathOf).join("; ") || "no label"),
    text,
    element("p", { className: "note" }, row.place),
  );
}

function shape(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

// An axis is [title, least, most]. A point is [x, y, what hovering over it shows].
function plot(xAxis, yAxis, points, withDiagonal = false) {
  const share = ([, least, most], value) => (value - least) / (most - least);
  const x = (value) => 44 + 204 * share(xAxis, value);
  const y = (value) => 188 - 180 * share(yAxis, value);
  const ticks = ([, least, most]) => [0, 1, 2, 3, 4].map((step) => +(least + ((most - least) * step) / 4).toFixed(2));
  return shape(
    "svg",
    { viewBox: "0 0 262 226", role: "img", "aria-label": `${yAxis[0]} against ${xAxis[0]}` },
    ...ticks(xAxis).map((tick) => shape("text", { x: x(tick), y: 202 }, tick)),
    ...ticks(yAxis).map((tick) => shape("text", { x: 30, y: y(tick) + 4 }, tick)),
    ...ticks(yAxis).map((tick) => shape("path", { d: `M44 ${y(tick)}H248` })),
    shape("path", { d: withDiagonal ? "M44 188L248 8" : "", class: "ideal" }),
    shape("text", { x: 146, y: 220 }, xAxis[0]),
    shape("text", { transform: "translate(10 98) rotate(-90)" }, yAxis[0]),
    shape("polyline", { points: points.map((point) => `${x(point[0])},${y(point[1])}`).join(" ") }),
    ...points.map((point) => shape("circle", { cx: x(point[0]), cy: y(point[1]), r: 3 }, shape("title", {}, point[2]))),
  );
}

function drawPlots() {
  byId("calibration").textContent =
    `Calibration error ${data.calibration_error.toFixed(3)}, over the nodes scored 0.05 or more.` +
    (data.calibrated ? "" : " This model is not calibrated.");
  const bins = data.reliability.map((bin) => [bin.score, bin.right, `${count(bin.nodes)} nodes`]);
  byId("reliability").append(plot(["Score", 0, 1], ["Share that is right", 0, 1], bins, true));
  const lowest = Math.min(80, ...data.trade_off.map((step) => step.answer_precision));
  const precision = ["Precision", Math.floor(lowest / 20) * 20, 100];
  const deepest = Math.ceil(Math.max(1, ...data.trade_off.map((step) => step.mean_depth)));
  const curve = (key) => data.trade_off.map((step) => [step[key], step.answer_precision, `Score ${step.min_score}`]);
  byId("trade-off").append(
    plot(["Rows answered", 0, 100], precision, curve("coverage")),
    plot(["Mean depth", 0, deepest], precision, curve("mean_depth")),
  );
}

function drawFirstScreen() {
  const facts = [
    ["Model", `${data.model}, with ${count(nodes.names.length)} nodes`],
    ["File", `${data.file}, with ${count(data.rows)} rows`],
    ["Options", data.options],
  ];
  byId("facts").append(...facts.flatMap(([name, value]) => [element("dt", {}, name), element("dd", {}, value)]));
  byId("sentences").append(...data.sentences.map((sentence) => element("li", {}, sentence)));
  byId("headline").append(...data.tiles.map(([title, figure]) => element("div", {}, element("b", {}, figure), title)));
  fillTable(
    "automation",
    ["Promised to be right", "Rows automated", "Right among them", "Most this file allows"],
    data.automation.map((row) => [
      `${+(100 * row.level).toFixed(3)}%`,
      row.automated === null ? "not promised" : bar(row.automated),
      row.automated ? row.automated_precision.toFixed(1) : "–",
      row.in_hindsight.toFixed(1),
    ]),
  );
}

function drawComparison(against) {
  byId("against").hidden = false;
  fillTable(
    "moved",
    ["Label", "Mistakes before", "Mistakes now", "Rows"],
    against.labels.map((row) => [row.label, count(row.old_mistakes), count(row.new_mistakes), count(row.support)]),
  );
  const joined = (labels) => labels.join("; ") || "no label";
  for (const id of ["better", "worse"]) {
    const rows = against[id].map((row) => [row.row, row.text, joined(row.old), joined(row.new)]);
    fillTable(id, ["Row", "Text", "Before", "Now"], rows);
  }
}

drawFirstScreen();
if (data.against) drawComparison(data.against);
fillTable(
  "levels",
  ["Level", "F1", "Precision", "Recall", "Support"],
  data.levels.map((row) => [row.level, bar(row.f1), row.precision.toFixed(1), row.recall.toFixed(1), count(row.support)]),
);
fillTable(
  "frequencies",
  ["Rows per label here", "Mean F1", "Labels"],
  data.frequencies.map((row) => [row.title, bar(row.f1), count(row.labels)]),
);
fillTable(
  "confusions",
  ["Labelled", "Answered", "Under", "Rows"],
  data.confusions.map(([gold, answered, parent, rows]) => [
    nodes.names[gold],
    nodes.names[answered],
    nodes.names[parent] ?? "the top level",
    count(rows),
  ]),
);
fillPaged(byId("tree"), childrenOf(nodes.names.length), branch);
setUpSearch();
drawPlots();
byId("mistakes").append(...(data.mistakes.length ? data.mistakes.map(mistake) : ["None"]));

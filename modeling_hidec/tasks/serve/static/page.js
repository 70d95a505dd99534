// The page of `hidec serve`.

import { button, byId, call, codeOf, count, element, highlighted, labelView, percent, searchBox } from "./parts.js";

const PATHS = 5;
const MOST_PER_LEVEL = 100;
const REASONS = {
  "labelled in different ways": "people have given this text different labels",
  "unlike the training texts": "the text is unlike those that the model has learnt from, whatever its score",
};
let facts;
let latestQuestion = 0;

/** A header holds only Latin-1, so the token goes as the bytes of its UTF-8, as the server compares it. */
function ask(address, body) {
  const token = String.fromCharCode(...new TextEncoder().encode(byId("token").value.trim()));
  return call(address, body, token ? { Authorization: `Bearer ${token}` } : {}).catch((error) => {
    if (error.status !== 401) throw error;
    byId("login").hidden = false;
    byId("token").select();
    if (facts) throw new Error("The server's token has changed. Enter the new one. Your text is kept.");
    throw new Error(token && "That is not the token. Check that no quotation mark was copied with it.");
  });
}

const predict = (text, parameters) => ask("predict", { inputs: text, parameters });

async function openModel() {
  try {
    facts = await ask("model");
    const parts = [count(facts.nodes, "label"), count(facts.depth, "level")];
    parts.push(facts.single_path ? "one label for each text" : "a text may have several labels");
    if (facts.calibration !== "fitted") parts.push("the scores are rough");
    document.title = byId("name").textContent = facts.name;
    byId("facts").textContent = parts.join(" · ");
    const levels = facts.automation.map(({ precision }) => new Option(percent(precision), precision, false, precision <= 0.95));
    byId("automate").replaceChildren(...levels);
    byId("levels").hidden = !levels.length;
    byId("login").hidden = true;
    byId("question").hidden = byId("lookup").hidden = false;
    byId("error").textContent = "";
    byId("text").focus();
  } catch (error) {
    byId("error").textContent = error.message;
  }
}

/** The clipboard's own interface is missing on a page that comes over plain HTTP from another machine. */
function copyButton(title, text) {
  return button(title, ({ target }) => {
    const copy = (event) => (event.clipboardData.setData("text/plain", text), event.preventDefault());
    document.addEventListener("copy", copy, { once: true });
    target.textContent = document.execCommand("copy") ? "Copied" : "Cannot copy";
    setTimeout(() => (target.textContent = title), 1500);
  });
}

function answerView(answer) {
  const code = codeOf(answer);
  const score = element("span.score", {}, percent(answer.score));
  const copies = element("div.row", {}, code && copyButton("Copy code", code), copyButton("Copy label", answer.label));
  return element("div.choices", {}, element("div.row", {}, labelView(answer), score), copies);
}

/** A node's own score covers all below it. It is that of an answer that may go no deeper. */
async function nodesByPath(text, answers) {
  const deepest = Math.max(0, ...answers.map((answer) => answer.path.length));
  const depths = Array.from({ length: deepest }, (_, level) => level + 1);
  const levels = await Promise.all(depths.map((depth) => predict(text, { max_depth: depth, top_k: MOST_PER_LEVEL })));
  const nodes = [...answers, ...levels.flatMap((level, above) => level.filter(({ path }) => path.length === above + 1))];
  return new Map(nodes.map((node) => [JSON.stringify(node.path), node]));
}

function treeOf(answers, nodes) {
  const root = { children: new Map() };
  for (const answer of answers) {
    let node = root;
    answer.path.forEach((name, level) => {
      const path = answer.path.slice(0, level + 1);
      const facts = { id: name, path, ...nodes.get(JSON.stringify(path)), words: answer.explanation?.[level].words };
      if (!node.children.has(name)) node.children.set(name, { ...facts, children: new Map() });
      node = node.children.get(name);
    });
    node.isBest ||= answer === answers[0];
  }
  return root;
}

function listOf(parent, select) {
  const nodes = [...parent.children.values()].sort((a, b) => (b.score ?? 0) - (a.score ?? 0));
  const items = nodes.map((node) => {
    const parts = [labelView(node, false), element("span.score", {}, percent(node.score))];
    const choice = element("button.choice", { onclick: () => select(node, choice) }, ...parts);
    if (node.isBest) select(node, choice);
    return element("li", {}, choice, node.children.size && listOf(node, select));
  });
  return element("ul", {}, ...items);
}

function showTree(text, root) {
  let pressed;
  const select = (node, choice) => {
    if (pressed) {
      pressed.ariaPressed = false;
      byId("words-title").scrollIntoView({ block: "nearest" });
    }
    pressed = Object.assign(choice, { ariaPressed: true });
    byId("words-title").textContent = `Words behind “${node.path.at(-1)}”`;
    byId("words").replaceChildren(...(node.words ? highlighted(text, node.words) : ["This model cannot show them."]));
  };
  byId("words-title").textContent = byId("words").textContent = "";
  byId("tree").replaceChildren(root.children.size ? listOf(root, select) : "This text has nothing that the model can read.");
}

function decisionOf([first], level) {
  if (!level) return ["", "Nothing is automated yet: this model has not been checked on enough labelled rows."];
  if (first?.decision === "auto") return ["good", `Would be automated. At least ${percent(level.precision)} of such answers are right.`];
  let reason = REASONS[first?.reason] ?? first?.reason ?? "no label fits";
  if (reason === "not sure enough") {
    const whole = facts.single_path ? "" : " that the labels are right and none is missing";
    const least = `${+(100 * level.min_confidence).toFixed(1)}%`;
    reason = `for ${percent(level.precision)} of the automated answers to be right, the model must be ${least} sure${whole}`;
  }
  return ["warning", `Goes to review: ${reason}.`];
}

function cutNote({ is_long: isLong, is_cut: isCut }) {
  if (isCut) return "This text is too long for the model, which has read only a part of it.";
  return isLong ? "This text is long. The model has read a part of it closely, and only the keywords of the rest." : "";
}

/** An answer that is shown, or on its way, belongs to an earlier text. */
function forget() {
  byId("result").hidden = true;
  byId("error").textContent = byId("status").textContent = "";
  return ++latestQuestion;
}

async function classify() {
  const question = forget();
  const text = byId("text").value;
  const level = facts.automation[byId("automate").selectedIndex];
  const withoutWords = (error) => (error.status === 422 ? predict(text, { top_k: PATHS }) : Promise.reject(error));
  byId("status").textContent = "Classifying…";
  try {
    if (!text.trim()) throw new Error("Type a text first.");
    const [likeliest, answers, decided, reach] = await Promise.all([
      predict(text, { top_k: PATHS, explain: true }).catch(withoutWords),
      predict(text, {}),
      level ? predict(text, { automate: level.precision }) : [],
      ask("reach", { text }),
    ]);
    const nodes = await nodesByPath(text, likeliest);
    if (question !== latestQuestion) return;
    const [kind, decision] = decisionOf(decided, level);
    Object.assign(byId("decision"), { className: `notice ${kind}`, textContent: decision });
    byId("answers").replaceChildren(...(answers.length ? answers.map(answerView) : ["No label fits."]));
    byId("cut").textContent = cutNote(reach);
    showTree(text, treeOf(likeliest, nodes));
    byId("result").hidden = false;
    byId("words").scrollIntoView({ block: "nearest" });
  } catch (error) {
    if (question !== latestQuestion) return;
    byId("error").textContent = error.message;
  }
  byId("status").textContent = "";
}

byId("login").onsubmit = (event) => (event.preventDefault(), openModel());
byId("question").onsubmit = (event) => (event.preventDefault(), classify());
byId("automate").onchange = () => byId("result").hidden || classify();
byId("text").oninput = forget;
byId("text").onkeydown = (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) classify();
};
const showLabel = (label) => byId("looked-up").replaceChildren(answerView(label), element("p.note", {}, label.description));
byId("lookup").prepend(searchBox("Look up a label", ask, showLabel));
openModel();

"use strict";

const PATHS = 5;
const MOST_PER_LEVEL = 100;
const byId = (id) => document.getElementById(id);
let latestQuestion = 0;

function element(tag, text = "", className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className });
}

/** The address is relative, so that the page also works behind a proxy's prefix. */
async function call(address, body) {
  const headers = { "Content-Type": "application/json" };
  const token = byId("token").value.trim();
  if (token) headers.Authorization = `Bearer ${token}`;
  const response = await fetch(address, { method: body ? "POST" : "GET", headers, body: JSON.stringify(body) });
  const content = await response.json();
  if (!response.ok) throw Object.assign(new Error(content.error), { status: response.status });
  return content;
}

const predict = (text, parameters) => call("predict", { inputs: text, parameters });

/** What this model cannot do, such as to explain or to automate, is an answer and no failure. */
function refusal(error) {
  if (error.status !== 422) throw error;
  return error;
}

function showError(message) {
  byId("error").textContent = message;
  byId("error").hidden = !message;
}

async function openModel() {
  try {
    const facts = await call("model");
    const parts = [
      `${facts.nodes.toLocaleString("en")} labels`,
      `depth ${facts.depth}`,
      facts.single_path ? "one path per text" : "several paths per text",
    ];
    if (facts.calibration !== "fitted") parts.push("scores are not calibrated");
    document.title = byId("name").textContent = facts.name;
    byId("facts").textContent = parts.join(" · ");
    byId("login").hidden = true;
    byId("question").hidden = false;
    showError("");
    byId("text").focus();
  } catch (error) {
    byId("login").hidden = error.status !== 401;
    if (error.status !== 401) showError(error.message);
    else if (byId("token").value) showError("That is not the token.");
  }
}

/** A node's own score covers all below it. It is that of an answer that may go no deeper. */
async function scoresByPath(text, answers) {
  const deepest = Math.max(0, ...answers.map((answer) => answer.path.length));
  const depths = Array.from({ length: deepest }, (_, level) => level + 1);
  const levels = await Promise.all(depths.map((depth) => predict(text, { max_depth: depth, top_k: MOST_PER_LEVEL })));
  const scores = new Map(answers.map((answer) => [JSON.stringify(answer.path), answer.score]));
  levels.forEach((level, above) => {
    for (const answer of level.filter(({ path }) => path.length === above + 1)) {
      scores.set(JSON.stringify(answer.path), answer.score);
    }
  });
  return scores;
}

function treeOf(answers, scores) {
  const root = { children: new Map() };
  for (const answer of answers) {
    let node = root;
    answer.path.forEach((name, level) => {
      const isLast = level === answer.path.length - 1;
      const step = answer.explanation?.[level];
      if (!node.children.has(name)) {
        const score = scores.get(JSON.stringify(answer.path.slice(0, level + 1)));
        node.children.set(name, { name, score, words: step?.words, children: new Map() });
      }
      node = node.children.get(name);
      if (isLast) node.code = answer.code;
      if (isLast && answer === answers[0]) node.isBest = true;
    });
  }
  return root;
}

function percent(score) {
  if (score === undefined) return "";
  if (score < 0.005) return "<1%";
  return score >= 0.995 ? ">99%" : `${Math.round(100 * score)}%`;
}

function listOf(parent, select) {
  const list = element("ul");
  const nodes = [...parent.children.values()].sort((a, b) => (b.score ?? 0) - (a.score ?? 0));
  for (const node of nodes) {
    const button = element("button");
    button.style.setProperty("--score", `${100 * (node.score ?? 0)}%`);
    button.append(element("span", node.code ? `${node.code} ${node.name}` : node.name, "name"));
    button.append(element("span", percent(node.score), "score"));
    button.onclick = () => select(node, button);
    if (node.isBest) select(node, button);
    const item = element("li");
    item.append(button);
    if (node.children.size) item.append(listOf(node, select));
    list.append(item);
  }
  return list;
}

/** The offsets count code points, and JavaScript's strings count UTF-16 units. */
function highlighted(text, words) {
  const characters = [...text];
  const strongest = Math.max(...words.map((word) => word.weight));
  const parts = [];
  let position = 0;
  for (const word of [...words].sort((a, b) => a.start - b.start)) {
    const mark = element("mark", characters.slice(word.start, word.end).join(""));
    mark.style.setProperty("--strength", 0.15 + (0.75 * word.weight) / strongest);
    parts.push(characters.slice(position, word.start).join(""), mark);
    position = word.end;
  }
  return [...parts, characters.slice(position).join("")];
}

function showTree(text, root, whyNoWords) {
  let pressed;
  const select = (node, button) => {
    pressed?.setAttribute("aria-pressed", "false");
    button.setAttribute("aria-pressed", "true");
    pressed = button;
    byId("words-title").textContent = `Words behind “${node.name}”`;
    byId("words").replaceChildren(...(node.words ? highlighted(text, node.words) : [whyNoWords]));
  };
  byId("words-title").textContent = byId("words").textContent = "";
  byId("tree").replaceChildren(root.children.size ? listOf(root, select) : "This text has nothing that the model can read.");
}

function showDecision(decided) {
  let kind = "review";
  let parts = ["Goes to review", `: ${decided[0]?.reason ?? "no label fits"}.`];
  if (decided instanceof Error) {
    kind = "";
    parts = ["Cannot be automated", `. ${decided.message}`];
  } else if (decided[0]?.decision === "auto") {
    kind = "auto";
    parts = ["Would be automated", ` as ${decided.map((answer) => answer.label).join("; ")}`];
  }
  byId("decision").className = kind;
  byId("decision").replaceChildren(element("b", parts[0]), parts[1]);
}

async function classify() {
  const question = ++latestQuestion;
  const text = byId("text").value;
  byId("result").setAttribute("aria-busy", "true");
  try {
    if (!text.trim()) throw new Error("Type a text first.");
    const [explained, decided] = await Promise.all([
      predict(text, { top_k: PATHS, explain: true }).catch(refusal),
      predict(text, { automate: Number(byId("automate").value) }).catch(refusal),
    ]);
    const answers = explained instanceof Error ? await predict(text, { top_k: PATHS }) : explained;
    const scores = await scoresByPath(text, answers);
    if (question !== latestQuestion) return;
    showDecision(decided);
    showTree(text, treeOf(answers, scores), explained.message);
    showError("");
    byId("result").hidden = false;
  } catch (error) {
    if (question !== latestQuestion) return;
    showError(error.message);
    byId("result").hidden = true;
  }
  byId("result").setAttribute("aria-busy", "false");
}

function onSubmit(id, action) {
  byId(id).onsubmit = (event) => {
    event.preventDefault();
    action();
  };
}

onSubmit("login", openModel);
onSubmit("question", classify);
byId("automate").onchange = () => byId("result").hidden || classify();
byId("text").onkeydown = (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) classify();
};
openModel();

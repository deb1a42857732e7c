"use strict";
// Users' text reaches the page only as text nodes, never as HTML.
const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const topics = data.topics;
const signed = document.body.dataset.signed === "1";
const order = [...topics.keys()].sort((a, b) => topics[b].share - topics[a].share);
let current = order[0] ?? 0;

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}
const el = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const note = (text, tag = "p") => el(tag, { class: "note" }, text);
const percent = (x, digits = 1) => `${(100 * x).toFixed(digits)}%`;
const number = (x) => x.toLocaleString("en", { maximumSignificantDigits: 8 });
const fold = (text) => text.normalize("NFD").replace(/[\u0300-\u036f]/g, "").toLowerCase();
const query = () => fold(byId("search")?.value.trim() ?? "");
const marked = (text) => el("bdi", query() && fold(text).includes(query()) ? { class: "hit" } : {}, text);

function selectable(node, k) {
  node.dataset.topic = k;
  node.addEventListener("click", () => select(k));
  return node;
}

function topicButton(k, aside) {
  const { name, top, flags } = topics[k];
  const label = el("b", {}, `${k} ${name}`);
  const words = ` ${top.join(", ")}${flags && ` [${flags}]`}`;
  return selectable(el("button", { type: "button" }, note(aside, "span"), label, words), k);
}

function ticks(low, high) {
  const rough = (high - low || 1) / 5;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((m) => m * power >= rough);
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step + 1e-9) - first + 1 }, (_, i) => (first + i) * step);
}

const scale = (low, high, from, to) => (x) => from + ((x - low) / (high - low || 1)) * (to - from);

function lineChart(points, floor) {
  const ys = points.map(([, y]) => y);
  const [left, right, low, high] = [points[0][0], points.at(-1)[0], floor ?? Math.min(...ys), Math.max(...ys)];
  const x = scale(left, right, 80, 580), y = scale(low, high, 160, 10);
  return svg("svg", { viewBox: "0 0 600 185" },
    ...ticks(low, high).flatMap((t) => [
      svg("line", { class: "grid", x1: 80, x2: 580, y1: y(t), y2: y(t) }),
      svg("text", { x: 74, y: y(t) + 4, "text-anchor": "end" }, number(t))]),
    ...ticks(left, right).map((t) => svg("text", { x: x(t), y: 178, "text-anchor": "middle" }, number(t))),
    svg("polyline", { class: "ink", points: points.map(([a, b]) => `${x(a)},${y(b)}`).join(" ") }));
}

const viewKinds = {
  words: (view) => el("table", {}, ...view.data[current].map((words, i) =>
    el("tr", {}, el("th", { scope: "row" }, view.labels[i]),
      el("td", {}, ...words.flatMap((word, j) => [j ? ", " : "", marked(word)]))))),
  curve: (view) => lineChart(view.x.map((x, i) => [x, view.data[current][i]]), 0),
  tree(view) {
    const branch = (parent) => el("ul", {}, ...view.data.flatMap(([own, size], k) =>
      own === parent ? [el("li", {}, topicButton(k, `${number(size)} documents`), branch(k))] : []));
    return branch(-1);
  },
  positions(view) {
    const all = view.data.flat(), low = Math.min(...all), high = Math.max(...all);
    const x = scale(low, high, 200, 585), height = 30 + 15 * view.data.length;
    return svg("svg", { viewBox: `0 0 600 ${height}` },
      ...ticks(low, high).flatMap((t) => [
        svg("line", { class: "grid", x1: x(t), x2: x(t), y1: 16, y2: height }),
        svg("text", { x: x(t), y: 11, "text-anchor": "middle" }, number(t))]),
      ...view.data.map(([estimate, lower, upper], i) =>
        svg("g", { transform: `translate(0 ${28 + 15 * i})` },
          svg("title", {}, `${view.labels[i]}: ${estimate} (${lower} to ${upper})`),
          svg("text", { x: 190, y: 4, "text-anchor": "end" }, view.labels[i]),
          svg("line", { class: "ink", x1: x(lower), x2: x(upper) }),
          svg("circle", { class: "dot", cx: x(estimate), r: 3 }))));
  },
};

function drawViews() {
  byId("views").replaceChildren(...data.views.map((view) =>
    el("section", {}, el("h2", {}, view.title), note(view.note), viewKinds[view.kind](view))));
}

// Nudges overlapping circles apart, so that each can be read and clicked.
function separate(circles) {
  for (let round = 0; round < 60; round++) {
    circles.forEach((a, i) => {
      for (const b of circles.slice(0, i)) {
        const dx = a.x - b.x || Math.cos(i), dy = a.y - b.y || Math.sin(i), gap = Math.hypot(dx, dy);
        const push = Math.max(0, Math.max(a.r, 7) + Math.max(b.r, 7) + 1 - gap) / gap / 2;
        [a.x, a.y, b.x, b.y] = [a.x + push * dx, a.y + push * dy, b.x - push * dx, b.y - push * dy];
      }
    });
    for (const c of circles) [c.x, c.y] = [c.x, c.y].map((v) => Math.min(394 - c.r, Math.max(c.r + 6, v)));
  }
  return circles;
}

function drawMap() {
  const largest = Math.max(...topics.map((topic) => topic.share ?? 1));
  const radius = Math.min(38, 140 / Math.sqrt(topics.length));
  const place = scale(0, 1, radius + 6, 394 - radius);
  const circles = separate(topics.map(({ at, share }) =>
    ({ x: place(at[0]), y: place(at[1]), r: Math.max(2, radius * Math.sqrt((share ?? 1) / largest)) })));
  byId("map").append(...circles.map(({ x, y, r }, k) =>
    selectable(svg("g", { transform: `translate(${x} ${y})` },
      svg("title", {}, `${k} ${topics[k].name} ${topics[k].top.join(", ")}`),
      svg("circle", { r }),
      svg("text", { "font-size": topics.length > 40 ? 9 : 13 }, String(k))), k)));
}

function drawWords() {
  const weight = Number(byId("relevance").value);
  const relevance = ([, own, overall]) =>
    signed ? Math.abs(own) : Math.log(own) - (1 - weight) * Math.log(overall);
  const words = [...topics[current].words].sort((a, b) => relevance(b) - relevance(a))
    .slice(0, Number(document.body.dataset.words));
  const longest = Math.max(...words.map(([, own, overall]) => Math.max(Math.abs(own), signed ? 0 : overall)));
  const bar = (kind, value) => el("div", { class: kind, style: `width: ${percent(Math.abs(value) / longest)}` });
  byId("weight").textContent = `λ = ${weight.toFixed(2)}`;
  byId("words").replaceChildren(...words.map(([word, own, overall]) =>
    el("div", { class: "word" }, el("span", {}, marked(word)),
      el("div", {}, bar(own < 0 ? "negative" : "own", own), signed ? "" : bar("overall", overall)),
      note(own.toPrecision(3), "span"))));
}

function drawDocuments() {
  const documents = topics[current].documents;
  const article = ({ id, share, about, text }) => el("article", {},
    el("b", {}, signed ? `score ${share}` : percent(share, 0)), " ",
    note([`id: ${id}`, ...about].join(" · "), "span"), el("p", { dir: "auto" }, ...text.split(/( )/).map((part) =>
      query() && fold(part).includes(query()) ? el("mark", {}, part) : part)));
  byId("documents").replaceChildren(...(documents?.map(article) ??
    [note("To quote documents, make the report with the corpus.")]));
}

function select(k) {
  current = k;
  const { name, share, scores, flags } = topics[k];
  const size = share === null ? [] : [`prevalence ${percent(share)}`];
  byId("heading").textContent = `Topic ${k}${name && `: ${name}`}`;
  byId("scores").textContent = [...size, ...scores, flags].filter(Boolean).join(" · ");
  drawWords();
  drawDocuments();
  drawViews();
  for (const node of document.querySelectorAll("[data-topic]")) {
    node.classList.toggle("chosen", Number(node.dataset.topic) === k);
  }
}

let foldedIndex;

// The topics that match the search, best first, each with the reason.
function matches(text) {
  foldedIndex ??= data.index.map(([word]) => fold(word));
  const rows = [...foldedIndex.keys()].filter((i) => foldedIndex[i].includes(text));
  const exact = rows.filter((i) => foldedIndex[i] === text);
  const found = new Map();
  const add = (k, reason) => found.has(k) || found.set(k, reason);
  order.filter((k) => String(k) === text || fold(topics[k].name).includes(text)).forEach((k) => add(k, "name"));
  for (const i of (exact.length ? exact : rows).slice(0, 10)) {
    const [word, ...shares] = data.index[i];
    for (let j = 0; j < shares.length; j += 2) add(shares[j], `${shares[j + 1]}% of “${word}”`);
  }
  order.filter((k) => topics[k].documents?.some((doc) => fold(doc.text).includes(text)))
    .forEach((k) => add(k, "in a top document"));
  return found;
}

function search() {
  const share = (k) => (topics[k].share === null ? "" : percent(topics[k].share));
  const found = query() ? matches(query()) : new Map(order.map((k) => [k, share(k)]));
  const rare = data.unindexed ? ` The ${number(data.unindexed)} rarest words are not searched.` : "";
  byId("found").textContent = query() ? `${found.size} of ${topics.length} topics match.${rare}` : "";
  byId("topics").replaceChildren(...[...found].map(([k, aside]) => topicButton(k, aside)));
  for (const node of byId("map").children) node.classList.toggle("dim", !found.has(Number(node.dataset.topic)));
  select(query() && found.size ? [...found.keys()][0] : current);
}

if (data.trace.length > 1) {
  byId("diagnostics").append(note("The objective at each pass; higher is better."), lineChart(data.trace));
}
if (topics.length) {
  drawMap();
  byId("search").addEventListener("input", search);
  byId("relevance").addEventListener("input", drawWords);
  search();
} else {
  drawViews();
}

// The address holds the page's whole state, so that a link, a reload and Back all show the same.
const DEFAULTS = {
  page: topics.length ? "topics" : "authors", topic: "", q: "", relevance: "1", sort: "-prevalence", author: "", rank: "-position",
};
let state = parse(location.hash);

function parse(hash) {
  const given = new URLSearchParams(hash.slice(1));
  const read = Object.fromEntries(Object.entries(DEFAULTS).map(([name, value]) => [name, given.get(name) ?? value]));
  read.topic = /^\d+$/.test(read.topic) && topics[Number(read.topic)] ? String(Number(read.topic)) : "";
  if (read.topic) read.page = "topic";
  else if (read.page === "topic" || !byId(`page-${read.page}`)) read.page = DEFAULTS.page;
  if (!(parseFloat(read.relevance) >= 0 && Number(read.relevance) <= 1)) read.relevance = DEFAULTS.relevance;
  return read;
}

function address(of) {
  const changed = Object.entries(of).filter(([name, value]) => value !== DEFAULTS[name] && !(name === "page" && of.topic));
  return `#${new URLSearchParams(changed)}`;
}

// Opening a page is a step for Back to undo. Typing, sliding and sorting amend the present one.
function go(changes, isStep = false) {
  const before = address(state), hash = address({ ...state, ...changes });
  state = parse(hash);
  try {
    history[isStep && hash !== before ? "pushState" : "replaceState"](null, "", hash);
  } catch {
    // A notebook's frame has no address of its own.
  }
  draw();
}

function openPage(changes) {
  go(changes, true);
  const heading = byId(`page-${state.page}`).querySelector("h2");
  heading.focus({ preventScroll: true });
  reveal(heading);
}

function reveal(heading) {
  const { top } = heading.getBoundingClientRect();
  if (top < 0 || top > innerHeight / 2) heading.closest("main").scrollIntoView();
}

// A part is drawn again only if what it shows has changed, so that the focus stays in it.
const drawnFor = new Map();
function redraw(id, inputs, make) {
  if (!byId(id) || drawnFor.get(id) === JSON.stringify(inputs)) return;
  drawnFor.set(id, JSON.stringify(inputs));
  byId(id).replaceChildren(...make());
}

let listed = order;

function topicList(query) {
  const share = (k) => (topics[k].share === null ? "" : percent(topics[k].share));
  const { found, lacking } = query.trim() ? matches(query) : { found: new Map(order.map((k) => [k, share(k)])) };
  const rare = data.index.omitted ? ` The ${number(data.index.omitted)} rarest words are not searched.` : "";
  const why = lacking && !found.size ? ` The model does not count this word or phrase: it is absent, too rare or too common.${rare}` : "";
  byId("found").textContent = query.trim() ? `${found.size} of ${topics.length} topics match.${why}` : "";
  listed = [...found.keys()];
  for (const node of byId("map").children) node.classList.toggle("dim", !found.has(Number(node.dataset.topic)));
  return [...found].map(([k, aside]) => topicEntry(k, aside));
}

function drawTopic(k, query) {
  byId("heading").textContent = title(k);
  redraw("scores", [k], () => scoreLines(k));
  redraw("words", [k, query, state.relevance], () => wordBars(k, Number(state.relevance), Number(document.body.dataset.words), query));
  redraw("views", [k, query], () => viewSections(k, query));
  redraw("documents", [k, query], () => documentArticles(k, Infinity, query));
  const at = listed.indexOf(k), step = (other, label) => (other === undefined ? el("span", {}) : topicLink(other, label(title(other))));
  redraw("steps", [k, query], () => [step(listed[at - 1], (name) => `← ${name}`), step(listed[at + 1], (name) => `${name} →`)]);
}

// The list is one stop for the Tab key, and the arrow keys move within it.
function markCurrent() {
  const list = byId("topics"), entries = [...list.children];
  const current = entries.find((entry) => entry.dataset.topic === state.topic);
  for (const entry of entries) {
    entry.ariaCurrent = entry === current ? "true" : null;
    entry.tabIndex = entry === (current ?? entries[0]) ? 0 : -1;
  }
  if (current) list.scrollTop = Math.min(current.offsetTop, Math.max(list.scrollTop, current.offsetTop + current.offsetHeight - list.clientHeight));
}

function drawAuthors(query) {
  redraw("authors", [query, state.rank], () => authorTables(query, state.rank));
  const { rows } = data.positions[0];
  byId("authors-found").textContent = query.trim() ? `${authorsMatching(rows, query).length} of ${rows.length} authors match.` : "";
}

const CONTROLS = { search: "q", relevance: "relevance", author: "author" };
const pageTitle = document.title;

function draw() {
  for (const [id, name] of Object.entries(CONTROLS)) {
    if (byId(id) && byId(id).value !== state[name]) byId(id).value = state[name];
  }
  for (const page of document.querySelectorAll(".page")) page.hidden = page.id !== `page-${state.page}`;
  for (const link of byId("pages").children) link.ariaCurrent = link.hash === `#page=${state.page}` ? "page" : null;
  document.body.classList.toggle("searching", Boolean(state.q.trim()));
  document.title = state.topic ? `${title(Number(state.topic))} · ${pageTitle}` : pageTitle;
  if (topics.length) {
    redraw("topics", [state.q], () => topicList(state.q));
    redraw("table", [state.q, state.sort], () => topicTable(listed, state.sort));
    if (state.topic) drawTopic(Number(state.topic), state.q);
    markCurrent();
  }
  if (state.page === "authors") drawAuthors(state.author);
}

function onClick(event) {
  const target = event.target.closest("[data-topic], [data-sort], a[href^='#page=']");
  if (!target || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  const { topic, sort, key, column } = target.dataset;
  if (topic) openPage({ topic });
  else if (!sort) openPage({ page: target.hash.slice("#page=".length), topic: "" });
  else {
    go({ [key]: sort });
    document.querySelector(`[data-key="${key}"][data-column="${column}"]`).focus();
  }
}

function onListKey(event) {
  const entries = [...byId("topics").children], at = entries.indexOf(event.target);
  const next = entries[{ ArrowDown: at + 1, ArrowUp: at - 1, Home: 0, End: entries.length - 1 }[event.key]];
  if (event.key === "ArrowUp" && at === 0) byId("search").focus();
  if (!next) return;
  event.preventDefault();
  go({ topic: next.dataset.topic }, state.page !== "topic");
  next.focus({ preventScroll: true });
  reveal(byId("heading"));
}

function onSearchKey(event) {
  if (!listed.length || event.isComposing) return;
  if (event.key === "Enter" && state.q.trim()) openPage({ topic: String(listed[0]) });
  else if (event.key === "ArrowDown") onListKey(event);
}

// Paper gets every topic and author, whatever the screen was showing.
function drawPrinted() {
  redraw("printed", [], () => order.map(printedTopic));
  redraw("table", ["", state.sort], () => topicTable(order, state.sort));
  if (data.positions.length) drawAuthors("");
}

if (data.trace.length > 1) {
  const explained = "How well the model fitted after each pass over the documents. Higher is better, and the line should level off.";
  const chart = lineChart(data.trace.map(([x]) => x), data.trace.map(([, y]) => [y]), null, { x: number, y: number }, explained);
  byId("diagnostics").append(note(explained), chart);
}
if (topics.length) {
  byId("map").append(...mapCircles());
  byId("tree")?.append(treeBranch(-1));
  byId("topics").addEventListener("keydown", onListKey);
  byId("search").addEventListener("keydown", onSearchKey);
} else {
  byId("views").append(...viewSections(0, ""));
}
for (const [id, name] of Object.entries(CONTROLS)) {
  byId(id)?.addEventListener("input", (event) => go({ [name]: event.target.value }));
}
document.addEventListener("click", onClick);
addEventListener("hashchange", () => {
  state = parse(location.hash);
  draw();
});
addEventListener("beforeprint", drawPrinted);
addEventListener("afterprint", draw);
draw();

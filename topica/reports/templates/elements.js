// Users' text reaches the page only as text nodes, never as HTML.
const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const topics = data.topics;
const signed = document.body.dataset.signed === "1";
const order = [...topics.keys()].sort((a, b) => topics[b].share - topics[a].share);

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
const title = (k) => `Topic ${k}${topics[k].name && `: ${topics[k].name}`}`;
const topicLink = (k, ...children) => el("a", { href: `#topic=${k}`, "data-topic": k }, ...children);

// Each column has a `name`, a `label`, a `cell(row)`, and if it can be sorted a `value(row)`.
// `sort` is a column's name, after "-" for falling values; `key` is where the address keeps it.
function sortedTable(columns, rows, sort, key) {
  const falling = sort.startsWith("-"), name = sort.replace(/^-/, "");
  const sorted = columns.find((column) => column.value && column.name === name);
  const compare = (a, b) => {
    if (a == null || b == null) return (a == null) - (b == null);
    const rising = typeof a === "string" ? a.localeCompare(b, undefined, { numeric: true }) : a - b;
    return falling ? -rising : rising;
  };
  const heading = (column) => {
    const th = el("th", { scope: "col", class: column.style ?? "" });
    if (!column.value) return fill(th, {}, [column.label]);
    const next = (column === sorted ? !falling : column.style?.includes("number")) ? "-" : "";
    if (column === sorted) th.setAttribute("aria-sort", falling ? "descending" : "ascending");
    const action = { type: "button", "data-key": key, "data-sort": next + column.name, "data-column": column.name };
    return fill(th, {}, [el("button", action, column.label)]);
  };
  const shown = sorted ? [...rows].sort((a, b) => compare(sorted.value(a), sorted.value(b))) : rows;
  const body = el("tbody", {});
  for (const row of shown) {
    body.append(el("tr", {}, ...columns.map((column) => el("td", { class: column.style ?? "" }, ...column.cell(row)))));
  }
  return el("table", {}, el("thead", {}, el("tr", {}, ...columns.map(heading))), body);
}

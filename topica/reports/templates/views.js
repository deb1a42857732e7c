// Each function makes the elements of one part of the page.
const MAX_AUTHORS = 1000, MAX_LEVEL_COLUMNS = 3;

function wordNode(word, query) {
  return el("bdi", hits(word, query).includes(true) ? { class: "hit" } : {}, word);
}

function topicEntry(k, aside) {
  const { name, top, flags } = topics[k];
  const words = note(`${flags && `[${flags}] `}${top.slice(0, 5).join(", ")}`, "span");
  return topicLink(k, el("span", { class: "aside note" }, aside), el("b", {}, `${k} ${name}`), " ", words);
}

function scoreLines(k) {
  const { share, scores, flags } = topics[k];
  const lines = share === null ? [] : [["Prevalence", percent(share), signed ? "of the variation" : "of the average document"]];
  const meanings = { coherence: "how far its top words occur together", exclusivity: "how far they are its own" };
  for (const [name, meaning] of Object.entries(meanings)) {
    if (!(name in scores)) continue;
    const rank = 1 + topics.filter((other) => other.scores[name] > scores[name]).length;
    lines.push([name[0].toUpperCase() + name.slice(1), scores[name].toFixed(2), `${meaning}; rank ${rank} of ${topics.length}`]);
  }
  const why = flags.includes("dead") ? "The documents hardly use it, so its words mean little." : "It nearly repeats a larger topic.";
  return [flags && el("p", { class: "warning" }, `This topic is marked “${flags}”. ${why}`),
    el("div", { class: "scores" }, ...lines.map(([name, value, meaning]) =>
      el("p", {}, `${name} `, el("b", {}, value), el("br", {}), note(meaning, "span"))))];
}

function wordBars(k, weight, count, query) {
  const relevance = ([, own, overall]) => (signed ? Math.abs(own) : Math.log(own) - (1 - weight) * Math.log(overall));
  const words = [...topics[k].words].sort((a, b) => relevance(b) - relevance(a)).slice(0, count);
  const longest = Math.max(...words.map(([, own, overall]) => Math.max(Math.abs(own), signed ? 0 : overall)));
  if (!words.length) return [note("No word stands out in this topic.")];
  return words.map(([word, own, overall]) => el("div", { class: "word" }, el("span", {}, wordNode(word, query)),
    bars([own < 0 ? "negative" : "own", Math.abs(own) / longest], ...(signed ? [] : [["overall", overall / longest]])),
    note(signed ? own.toPrecision(3) : percent(own, 2), "span")));
}

const viewKinds = {
  // An entry is a word, or a word and a remark on it.
  words: (view, rows, query) => el("table", { class: "rows" }, ...rows.map((entries, i) =>
    el("tr", {}, el("th", { scope: "row" }, view.labels[i]), el("td", {}, ...entries.flatMap((entry, j) => {
      const [word, remark] = [entry].flat();
      return [j ? ", " : "", wordNode(word, query), remark ? note(` (${remark})`, "span") : ""];
    }))))),
  levels(view, rows) {
    const high = Math.max(...rows.flat());
    return sortedTable([
      { label: view.column, style: "label", cell: (i) => [el("bdi", {}, view.labels[i])] },
      { label: "Documents", style: "number note optional", cell: (i) => [number(view.sizes[i])] },
      { label: "Share", style: "number", cell: (i) => [percent(rows[i][0])] },
      { label: "Interval", style: "number note", cell: (i) => [`${percent(rows[i][1])} to ${percent(rows[i][2])}`] },
      { label: "", style: "plot", cell: (i) => [interval(rows[i], 0, high)] },
    ], [...rows.keys()], "");
  },
  curve(view, rows) {
    const span = view.x.at(-1) - view.x[0], digits = Math.min(20, Math.max(0, 2 - Math.floor(Math.log10(span))));
    const days = span / 864e5, length = days > 3000 ? 4 : days > 200 ? 7 : days > 4 ? 10 : 16;
    const x = (value) => (view.dates ? new Date(value).toISOString().slice(0, length).replace("T", " ") : String(Number(value.toFixed(digits))));
    const shares = rows.map(([estimate]) => estimate), peak = shares.indexOf(Math.max(...shares));
    const summary = `It starts at ${percent(shares[0])}, ends at ${percent(shares.at(-1))}, ` +
      `and is highest, ${percent(shares[peak])}, at about ${x(view.x[peak])}.`;
    const formats = { x, y: (value) => `${number(100 * value)}%`, dates: view.dates };
    return el("div", {}, lineChart(view.x, rows, 0, formats, view.title), note(summary));
  },
};

function viewSections(k, query) {
  return data.views.map((view) => el("section", {}, el("h3", {}, view.title), note(view.note),
    view.data[k] ? viewKinds[view.kind](view, view.data[k], query) : el("p", {}, "There is no estimate for this topic."),
    view.kind !== "words" && document.querySelector(".caution")
      ? el("p", { class: "note" }, "See the cautions in ", el("a", { href: "#page=fit" }, "About the fit"), ".") : ""));
}

// `marks` cut a text, in code points, into parts that are plain and marked in turn. A match may span them.
function quotation(text, marks, query) {
  const found = hits(text, query), characters = [...text];
  const parts = [0, ...marks].map((start, i) => characters.slice(start, marks[i]).join(""));
  let at = 0;
  return parts.map((part, i) => {
    const runs = [];
    for (let start = 0, end; start < part.length; start = end) {
      for (end = start + 1; end < part.length && found[at + end] === found[at + start];) end++;
      runs.push(found[at + start] ? el("span", { class: "hit" }, part.slice(start, end)) : part.slice(start, end));
    }
    at += part.length;
    return el(i % 2 ? "mark" : "span", {}, ...runs);
  });
}

function documentArticles(k, count, query) {
  return topics[k].documents?.slice(0, count).map(({ id, share, about, text, marks }) => el("article", {},
    el("b", {}, signed ? `score ${share}` : percent(share, 0)), " ", note([`id: ${id}`, ...about].join(" · "), "span"),
    el("p", { dir: "auto" }, ...quotation(text, marks, query)))) ?? [note("This report was made without the corpus, so it quotes no documents.")];
}

function topicTable(shown, sort) {
  const largest = Math.max(...topics.map(({ share }) => share));
  const column = (name, label, value, format) =>
    ({ name, label, value, style: "number", cell: (k) => [value(k) == null ? "" : format(value(k))] });
  const columns = [
    { name: "topic", label: "Topic", style: "topic", value: (k) => k, cell: (k) => [
      topicLink(k, el("b", {}, `${k} ${topics[k].name}`), " ", el("span", topics[k].name ? { class: "note" } : {}, topics[k].top.join(", "))),
      topics[k].flags && el("span", { class: "flag" }, topics[k].flags)] },
  ];
  if (topics[0].share !== null) {
    const cell = (k) => [percent(topics[k].share), bars(["own", topics[k].share / largest])];
    columns.push({ name: "prevalence", label: "Prevalence", style: "number", value: (k) => topics[k].share, cell });
  }
  const view = data.views.find(({ kind }) => kind === "levels");
  const levels = [...(view?.sizes.keys() ?? [])].sort((a, b) => view.sizes[b] - view.sizes[a]).slice(0, MAX_LEVEL_COLUMNS);
  for (const i of levels.sort((a, b) => a - b)) {
    columns.push(column(`level${i}`, `${view.column}: ${view.labels[i]}`, (k) => view.data[k]?.[i][0], percent));
  }
  for (const [name, label] of [["coherence", "Coherence"], ["exclusivity", "Exclusivity"]]) {
    if (topics.some(({ scores }) => name in scores)) columns.push(column(name, label, (k) => topics[k].scores[name], (x) => x.toFixed(2)));
  }
  const some = view && levels.length < view.labels.length ? "its commonest values" : "its values";
  const explained = view && `The columns of ${view.column} are the expected prevalence at ${some}. A topic's own page has them all, with intervals.`;
  return [el("div", { class: "wide" }, sortedTable(columns, shown, sort, "sort")), explained ? note(explained) : ""];
}

function treeBranch(parent) {
  return el("ul", {}, ...data.tree.flatMap(([own, size], k) =>
    own === parent ? [el("li", {}, topicEntry(k, `${number(size)} documents`), treeBranch(k))] : []));
}

// Each typed word must start a word of the name, so that a name is found while it is typed.
function authorsMatching(rows, query) {
  const typed = wordsOf(query);
  return rows.filter(([name]) => typed.every((part) =>
    wordsOf(name).some((word) => (unspaced.test(part) ? word.includes(part) : word.startsWith(part)))));
}

function authorTables(query, sort) {
  return data.positions.flatMap(({ title, note: thinned, rows }) => {
    const low = Math.min(...rows.map((row) => row[2])), high = Math.max(...rows.map((row) => row[3]));
    const ranks = new Map(rows.map((row, i) => [row, i + 1])), found = authorsMatching(rows, query);
    const step = Math.ceil(found.length / MAX_AUTHORS);
    return [title && el("h3", {}, title), note(thinned + (step > 1 ? ` One in ${step} is listed; search for any other.` : "")), sortedTable([
      { label: "Rank", style: "number note optional", cell: (row) => [number(ranks.get(row))] },
      { name: "name", label: "Author", style: "label", value: (row) => row[0], cell: (row) => [el("bdi", {}, row[0])] },
      { name: "position", label: "Position", style: "number", value: (row) => row[1], cell: (row) => [row[1].toFixed(2)] },
      { label: "95% interval", style: "number note", cell: (row) => [`${row[2].toFixed(2)} to ${row[3].toFixed(2)}`] },
      { label: "", style: "plot", cell: (row) => [interval(row.slice(1), low, high)] },
    ], found.filter((_, i) => i % step === 0), sort, "rank")];
  });
}

function printedTopic(k) {
  return el("div", { class: "printed-topic" },
    el("section", {}, el("h2", {}, title(k)), ...scoreLines(k), el("div", { class: "words" }, ...wordBars(k, 1, 10, ""))),
    ...viewSections(k, ""),
    topics[k].documents ? el("section", {}, el("h3", {}, "Top documents"), ...documentArticles(k, 2, "")) : "");
}

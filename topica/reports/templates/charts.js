// Charts are SVG, which prints, and are laid out in percentages, so that text keeps its size on a phone.
const scale = (low, high, from, to) => (x) => from + ((x - low) / (high - low || 1)) * (to - from);

function ticks(low, high, count = 4) {
  const rough = (high - low || 1) / count;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((m) => m * power >= rough);
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step + 1e-9) - first + 1 }, (_, i) => (first + i) * step || 0);
}

// Each bar is [class, share of the full width].
function bars(...parts) {
  return svg("svg", { class: "bars", "aria-hidden": "true" }, ...parts.map(([kind, share], i) =>
    svg("rect", { class: kind, y: 10 * i, height: i ? 4 : 10, width: percent(share || 0) })));
}

function interval([estimate, lower, upper], low, high) {
  const place = scale(low, high, 3, 97), x = (value) => `${place(value)}%`;
  return svg("svg", { class: "bars", "aria-hidden": "true" },
    svg("line", { class: "grid", x1: x(0), x2: x(0), y1: -8, y2: 22 }),
    svg("line", { class: "ink", x1: x(lower), x2: x(upper), y1: 7, y2: 7 }),
    svg("circle", { class: "dot", cx: x(estimate), cy: 7, r: 3.5 }));
}

// Each of `ys` is [value] or [value, lower, upper]. `formats` write the ticks of `x` and `y`.
function lineChart(xs, ys, floor, formats, label) {
  const [left, right] = [xs[0], xs.at(-1)], low = floor ?? Math.min(...ys.flat()), high = Math.max(...ys.flat());
  const x = scale(left, right, 0, 100), y = scale(low, high, 100, 0);
  const line = (column) => xs.map((value, i) => `${x(value)},${y(ys[i][column])}`);
  const marks = formats.dates ? [0, 1, 2, 3].map((i) => left + ((right - left) * i) / 3) : ticks(left, right, 5);
  const margin = 12 + 7 * Math.max(...ticks(low, high).map((t) => formats.y(t).length));
  return el("div", { class: "chart", style: `padding-left: ${margin}px` }, svg("svg", { role: "img", "aria-label": label },
    ...ticks(low, high).flatMap((t) => [
      svg("line", { class: "grid", x1: 0, x2: "100%", y1: `${y(t)}%`, y2: `${y(t)}%` }),
      svg("text", { x: -6, y: `${y(t)}%`, dy: 4, "text-anchor": "end" }, formats.y(t))]),
    ...marks.map((t) => svg("text", { x: `${x(t)}%`, y: "100%", dy: 17, "text-anchor": "middle" }, formats.x(t))),
    svg("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none" },
      ys[0].length > 1 ? svg("polygon", { class: "band", points: [...line(1), ...line(2).reverse()].join(" ") }) : "",
      svg("polyline", { class: "ink", points: line(0).join(" ") }))));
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

function mapCircles() {
  const largest = Math.max(...topics.map((topic) => topic.share ?? 1));
  const radius = Math.min(38, 140 / Math.sqrt(topics.length));
  const place = scale(0, 1, radius + 6, 394 - radius);
  const circles = separate(topics.map(({ at, share }) =>
    ({ x: place(at[0]), y: place(at[1]), r: Math.max(2, radius * Math.sqrt((share ?? 1) / largest)) })));
  return circles.map(({ x, y, r }, k) =>
    svg("g", { transform: `translate(${x} ${y})`, "data-topic": k },
      svg("title", {}, `${title(k)} (${topics[k].top.join(", ")})`),
      svg("circle", { r }),
      svg("text", { "font-size": topics.length > 40 ? 9 : 12 }, String(k))));
}

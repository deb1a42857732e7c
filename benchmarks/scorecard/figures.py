"""The figures of docs/comparison.md. Each returns its caption, or nothing if it has no results."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from libraries.worker import Record
from scorecard.axes import spread
from scorecard.real import JOBS, is_cut_short

OURS, THEIRS, BETWEEN = "#0072B2", "#D55E00", "#222222"


def curves(figure: Figure, records: list[Record]) -> str | None:
    sizes, concentrations, mixed = (2, 4, 6, 8, 12, 16), (0.1, 1, 10), range(1, 6)
    shares = [f"cosine of shares, {n} mixed" for n in mixed]
    panels = [
        *(
            (f"{model}: cosine of shares", "topics in a document", mixed, "mixtures", points)
            for model in ("LDA", "CTM", "GSDMM")
            for points in [[(model, measure) for measure in shares]]
        ),
        *(
            (f"LDA: {measure}", "topics fitted (6 planted)", sizes, "wrong-k", points)
            for measure in ("coverage", "redundancy")
            for points in [[(f"LDA, K={k}", measure) for k in sizes]]
        ),
        (
            "HDP: topics found (6 planted)",
            "concentration",
            concentrations,
            "hdp",
            [(f"HDP, concentration {c}", "topics found") for c in concentrations],
        ),
    ]
    figure.set_size_inches(10, 6)
    grid = figure.subplots(2, 3).ravel()
    for plot, (title, label, ticks, axis, points) in zip(grid, panels, strict=True):
        _lines(plot, [r for r in records if r["axis"] == axis and "values" in r], points)
        plot.set(title=title, xlabel=label, xticks=range(len(ticks)), xticklabels=ticks)
    for plot in grid[1:3]:
        plot.sharey(grid[0])
    grid[0].autoscale()
    handles = {line.get_label(): line for plot in grid for line in plot.containers}
    if not handles:
        return None
    figure.legend(handles.values(), handles, loc="outside upper center", ncols=4, frameon=False)
    return "Recovery by topics in a document, by topics fitted, and by HDP's concentration"


def _lines(plot: Axes, records: list[Record], points: list[tuple[str, str]]) -> None:
    for library, name, colour, nudge in [
        ("topica", "topica", OURS, -1),
        ("rust", "Rust", THEIRS, 1),
    ]:
        for hard in (False, True):
            own = [r for r in records if (r["library"], r["hard"]) == (library, hard)]
            cases = {record["case"]: record["values"] for record in own}
            if all(case in cases for case, _ in points):
                values = [cases[case][measure] for case, measure in points]
                plot.errorbar(
                    np.arange(len(points)) + 0.04 * nudge,
                    [np.mean(x) for x in values],
                    [spread(x) for x in values],
                    fmt="o--" if hard else "o-",
                    color=colour,
                    markerfacecolor="white" if hard else colour,
                    markersize=4,
                    label=name + ", hard" * hard,
                )


def _pairs(records: list[Record]) -> dict[str, tuple[Record, Record]]:
    """Our record and its reference's, by a label for the two."""
    pairs = {}
    for name, job in JOBS.items():
        own = [record for record in records if record["job"] == name]
        for other in own[1:]:
            if own[0]["status"] == other["status"] == "ok":
                limited = " *" * is_cut_short(other)
                corpus = ", banking77" * name.endswith("-banking")
                pairs[f"{job.model}{corpus}: {other['library']}{limited}"] = own[0], other
    return pairs


def _dots(figure: Figure, rows: list[str], series: list[tuple[str, str, str, list]]) -> Axes:
    figure.set_size_inches(8, 1.3 + 0.28 * len(rows))
    plot = figure.subplots()
    for label, colour, marker, values in series:
        x = np.array(values, float)
        fill = "none" if marker == "s" else colour
        plot.plot(x, range(len(rows)), marker, color=colour, markerfacecolor=fill, label=label)
    plot.set(yticks=range(len(rows)), yticklabels=rows, ylim=(len(rows) - 0.5, -0.5))
    plot.grid(color="0.9")
    figure.legend(loc="outside upper center", ncols=3, frameon=False)
    return plot


def agreement(figure: Figure, records: list[Record]) -> str | None:
    pairs = {k: pair for k, pair in _pairs(records).items() if pair[1]["agreement"] is not None}
    pairs = {name: pair for name, pair in pairs.items() if not is_cut_short(pair[1])}
    if not pairs:
        return None
    ours, theirs = zip(*pairs.values(), strict=True)
    series = [
        ("topica with itself", OURS, "o", [record["self_agreement"] for record in ours]),
        ("reference with itself", THEIRS, "s", [record["self_agreement"] for record in theirs]),
        ("with each other", BETWEEN, "x", [record["agreement"] for record in theirs]),
    ]
    plot = _dots(figure, list(pairs), series)
    plot.set(xlabel="agreement", xlim=(0, 1.02))
    return "Agreement with the reference, beside each side's agreement with itself"


def seconds(figure: Figure, records: list[Record]) -> str | None:
    if not (pairs := _pairs(records)):
        return None
    ours, theirs = ([np.mean(p[side]["seconds"]) for p in pairs.values()] for side in (0, 1))
    series = [("topica", OURS, "o", ours), ("reference", THEIRS, "s", theirs)]
    plot = _dots(figure, list(pairs), series)
    plot.set(xscale="log", xlabel="seconds (* the reference was stopped early)")
    plot.xaxis.set_major_formatter("{x:g}")
    return "Seconds for one fit, beside the reference"


def save(name: str, records: list[Record], path: Path) -> str | None:
    figure = Figure(layout="constrained")
    draw = {"curves": curves, "agreement": agreement, "seconds": seconds}[name]
    if caption := draw(figure, records):
        for plot in figure.axes:
            plot.spines[["top", "right"]].set_visible(False)
        path.parent.mkdir(exist_ok=True)
        figure.savefig(path, dpi=100, metadata={"Software": None})
    return caption

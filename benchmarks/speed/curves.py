"""Quality against time: each library at several budgets, and when it matches the others."""

from collections import defaultdict
from pathlib import Path

import harness
from libraries.worker import Record

SCORES = {"perplexity": -1, "npmi": 1}  # the sign of better
# Iterations, for a peer that the job leaves at its default.
LADDERS = {"topica": [5, 10, 20, 40], "rust": [10, 30, 100, 300], "sklearn": [2, 5]}
COLUMNS: list[harness.Column] = [
    ("Job", "job", str),
    ("Seed", "seed", str),
    ("Score", "score", str),
    ("Target", "target", "{:.5g}".format),
    ("Final score of", "library", str),
]


def budgets(name: str, full: int | None) -> list[int | None]:
    """They end with the job's own, which may be None for the library's default."""
    if full is None:
        return [*LADDERS.get(name, []), None]
    return [*sorted({max(1, full // part) for part in (50, 20, 10, 5, 2, 1)})]


def table(records: list[Record]) -> str:
    """The seconds, with import, in which each library reaches each one's final score."""
    lines = [harness.table_head(COLUMNS).replace("Notes", "Seconds to reach it")]
    for (job, seed, score), found in _curves(records).items():
        for library, own in found.items():
            target, times = own[-1][1], []
            for name, points in found.items():
                reached = [time for time, x in points if SCORES[score] * (x - target) >= 0]
                times.append(f"{name} {min(reached):.1f}" if reached else f"{name} never")
            row = {"job": job, "seed": seed, "score": score, "target": target, "library": library}
            lines.append(harness.table_row(COLUMNS, row | {"notes": "; ".join(times)}))
    return "\n".join(lines)


def plot(records: list[Record], path: Path) -> None:
    from matplotlib.figure import Figure

    curves = _curves(records)
    rows = list(dict.fromkeys(key[:2] for key in curves))
    figure = Figure((10, 3.5 * max(len(rows), 1)), layout="constrained")
    for (job, seed, score), found in curves.items():
        place = 2 * rows.index((job, seed)) + list(SCORES).index(score) + 1
        axes = figure.add_subplot(len(rows), 2, place, xscale="log", title=f"{job}, seed {seed}")
        axes.set(xlabel="Seconds, with import", ylabel="NPMI" if score == "npmi" else "Perplexity")
        for library, points in found.items():
            axes.plot(*zip(*points, strict=True), marker="o", label=library)
        axes.legend()
    figure.savefig(path, dpi=120)


def _curves(records: list[Record]) -> dict[tuple[str, int, str], dict[str, list[list[float]]]]:
    """Points of (seconds, score), by job, seed and score, and then by library."""
    curves: dict = defaultdict(lambda: defaultdict(list))
    for record in records:
        library = " ".join(filter(None, [record["implementation"], record.get("method")]))
        for score in SCORES:
            if record["status"] == "ok" and record.get(score) is not None:
                point = [record["total_seconds"], record[score]]
                curves[record["job"], record["seed"], score][library].append(point)
    return curves

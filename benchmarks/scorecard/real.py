"""Every model on real data, beside a reference implementation. See docs/comparison.md."""

import argparse
import json
import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from itertools import combinations, product
from pathlib import Path
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment
from sklearn.metrics import adjusted_rand_score

import harness
from harness import INTERPRETERS
from libraries import model_fits
from libraries.worker import Arrays, Record
from scorecard import annotated_data as n
from scorecard import real_data as d
from speed import peers

RESULTS = Path(__file__).resolve().parents[1] / "results" / "real.json"
SMOKE_TOPICS, SMOKE_ITERATIONS = 5, 2


@dataclass(frozen=True)
class Side:
    library: str
    seeds: int = 2
    iterations: int | None = None  # sweeps, passes or steps; None is the library's default
    settings: dict[str, Any] = field(default_factory=dict)
    scale_to: int | None = None  # only timed: the time is extended to this many iterations


@dataclass(frozen=True)
class Job:
    model: str
    others: list[Side] = field(default_factory=list)
    settings: dict[str, Any] = field(default_factory=dict)  # for topica and the Rust topica
    num_topics: int | None = 10
    data: Callable[[Path, bool], d.Data] = d.poliblog
    quality: Callable[[d.Data, Arrays], Record] = d.predictive
    seeds: int = 2


def senate(model: str, others: list[Side], seeds: int, num_topics: int | None = 50) -> Job:
    settings = {"author": "author", "log_counts": True}
    return Job(model, others, settings, num_topics, d.senate, d.against_votes, seeds)


RUST, RATING = Side("rust"), {"prevalence": "~ rating"}
SEEDED = {"keywords": d.KEYWORDS, "num_residual_topics": 5}
# Each of its steps builds V x V tables, so an affordable run has few steps, and needs large ones.
RUST_INFOCTM = Side("rust", 1, 1, {"batch_size": 2000, "lr": 0.02})
# Its default of 100 passes, in batches of 1,000, would be far from converged on so few posts.
RUST_DETM = Side("rust", 1, 1000, {"batch_size": 100, "hidden_size": 100, "eta_hidden_size": 50})
SPARE = {"num_residual_topics": 2}
DEBATES = {"author": "author", "debate": "debate", "log_counts": True}
LABELS, OUTCOME, AUTHORS = ({name: name} for name in ("labels", "outcome", "authors"))

JOBS = {
    "lda": Job("LDA", [Side("tomotopy", 2, 1000)], seeds=3),
    "online-lda": Job("OnlineLDA", [Side("gensim", 2, 5)]),
    "ctm": Job("CTM", [RUST]),
    "nmf": Job("NMF", [Side("sklearn")]),
    "lsa": Job("LSA", [RUST], quality=d.explained),
    "prodlda": Job("ProdLDA", [Side("rust", 1, 20)]),
    "dmr": Job("DMR", [Side("tomotopy", 2, 500, {"metadata": "rating"})], RATING),
    "stm": Job("STM", [RUST], RATING),
    "sage": Job("SAGE", [Side("rust", 1, 250)], {"content": "rating"}),
    "pf": Job("PF", [Side("ptm", 1, 50, peers.PTM.settings)]),
    "cpf": Job("CPF", [], RATING),
    "seeded-lda": Job("SeededLDA", [Side("rust", 2, 200)], SEEDED),
    "spf": Job("SPF", [], SEEDED),
    "cspf": Job("CSPF", [], SEEDED | RATING),
    "dtm": Job("DTM", [Side("rust", 1)], {"time": "span"}, quality=d.by_slice),
    "key-atm": Job("KeyATM", [RUST], SPARE, None, d.keyworded_posts, d.classified),
    "key-atm-banking": Job("KeyATM", [RUST], SPARE, None, d.keyworded_queries, d.classified),
    "topics-over-time": Job("TopicsOverTime", [RUST], {"time": "day"}, data=d.few_blogs),
    "pa": Job("PA", [RUST], {"num_super_topics": 3}, data=d.few_blogs),
    "sts": Job("STS", [RUST], {"sentiment": "rating"}, data=d.few_words),
    "detm": Job("DETM", [RUST_DETM], {"time": "span"}, 10, d.few_blogs, d.by_slice, 3),
    "wordshoal": Job("Wordshoal", [RUST], DEBATES, None, d.senate_debates, d.against_votes),
    "btm": Job("BTM", [RUST], {}, 100, d.tweets, d.clustered),
    "gsdmm": Job("GSDMM", [RUST], {}, 150, d.tweets, d.clustered),
    "wordfish": Job("Wordfish", [RUST], {"author": "doc_id"}, None, d.irish, d.against_quanteda),
    "etm": Job("ETM", [Side("rust", 1, 5)], {}, 20, d.news, d.coherent, 1),
    "infoctm": Job("InfoCTM", [RUST_INFOCTM], {}, 20, d.bilingual_news, d.transfer, 1),
    "tbip": senate("TBIP", [Side("rust", 1, 7, scale_to=150)], 3),
    "ideal-point": senate("IdealPointTM", [], 1),
    "stbs": senate("STBS", [], 1),
    "hdp": Job("HDP", [Side("rust", 1)], {"max_topics": 50}, None, quality=d.counted, seeds=1),
    "hlda": Job("HLDA", [Side("rust", 1, 25)], {}, None, quality=d.counted, seeds=1),
    "labeled-lda": Job("LabeledLDA", [RUST], LABELS, None, n.labelled_posts, n.accurate),
    "labeled-lda-banking": Job("LabeledLDA", [RUST], LABELS, None, n.labelled_queries, n.accurate),
    "supervised-lda": Job("SupervisedLDA", [RUST], OUTCOME, 20, n.rated_blogs, n.accurate),
    "author-topic": Job("AuthorTopic", [RUST], AUTHORS, 20, n.speeches, n.by_author),
    "rtm": Job("RTM", [RUST], {}, 20, n.linked_posts, n.ranked),
    "polylingual": Job("PolylingualLDA", [RUST], {}, 20, n.paired_news, n.in_both_languages),
    "contextual": Job("ContextualTM", [RUST], {}, 77, n.embedded_queries, n.clustered),
    "narrative": Job("NarrativeTM", [Side("rust", 1, 250)], {}, 10, d.addresses, d.coherent, 1),
}

COLUMNS: list[harness.Column] = [
    ("Job", "job", str),
    ("Library", "library", str),
    ("Seconds", "seconds", lambda seconds: ", ".join(f"{s:.1f}" for s in seconds)),
    ("Peak MB", "peak_bytes", harness.megabytes),
    ("Quality", "quality", lambda q: ", ".join(f"{k} {np.mean(x):.4g}" for k, x in q.items())),
    ("With itself", "self_agreement", "{:.3f}".format),
    ("With topica", "agreement", "{:.3f}".format),
]


def is_cut_short(record: Record) -> bool:
    """Whether a peer ran too few iterations for its scores to say anything of it."""
    return bool(record["iterations"]) and record["iterations"] < 1000


def agreement(a: Arrays, b: Arrays) -> float:
    """Of positions, of clusters, or else of topics matched one to one. Signs are arbitrary."""
    if "positions" in a:
        return float(abs(np.corrcoef(a["positions"], b["positions"])[0, 1]))
    if "doc_cluster" in a:
        return adjusted_rand_score(a["doc_cluster"], b["doc_cluster"])
    cosine = np.abs(harness.cosines(a["topic_word"], b["topic_word"]))
    # A topic left without a partner counts as 0.
    return float(cosine[linear_sum_assignment(cosine, maximize=True)].sum() / max(cosine.shape))


def mean_agreement(pairs: Iterable[tuple[Arrays, Arrays]]) -> float | None:
    values = [agreement(a, b) for a, b in pairs]
    return float(np.mean(values)) if values else None


def fit(
    job: Job, side: Side, data: d.Data, seed: int, args: argparse.Namespace
) -> tuple[Record, Arrays]:
    python = getattr(args, f"{side.library}_python", None)
    if side.library in INTERPRETERS and not python:
        return {"status": "not installed", "reason": f"set {INTERPRETERS[side.library]}"}, {}
    ours, arrays = side.library == "topica", dict(data.arrays)
    settings = (job.settings if ours or side.library == "rust" else {}) | side.settings
    settings |= data.settings
    if "prevalence" in settings:
        arrays["prevalence"] = harness.design_matrix(settings["prevalence"], data.metadata)
    task = {
        "implementation": side.library,
        "counts": data.counts,
        "vocabulary": data.vocabulary,
        "metadata": data.metadata,
        "arrays": arrays,
        "model": job.model,
        "num_topics": job.num_topics,
        "seed": seed,
        "settings": settings,
        "iterations": side.iterations,
        "function": model_fits.ours if ours else None,
    }
    if args.smoke:
        task["num_topics"] = job.num_topics and SMOKE_TOPICS
        task["iterations"] = min(side.iterations or SMOKE_ITERATIONS, SMOKE_ITERATIONS)
        return harness.run_untimed([task], python)[0]
    return harness.run(**task, python=python, limit=args.limit)


def kept_fit(
    name: str, side: Side, data: d.Data, seed: int, args: argparse.Namespace
) -> tuple[Record, Arrays]:
    """As `fit`, but with --keep a peer is run once, and read from that folder afterwards."""
    if args.smoke or not args.keep or side.library == "topica":
        return fit(JOBS[name], side, data, seed, args)
    path = args.keep / f"{name}_{side.library}_{side.iterations}_{seed}.npz"
    if path.exists():
        arrays = dict(np.load(path))
        return json.loads(arrays.pop("record").item()), arrays
    record, arrays = fit(JOBS[name], side, data, seed, args)
    if arrays:
        args.keep.mkdir(parents=True, exist_ok=True)
        np.savez(path, record=json.dumps(record), **arrays)
    return record, arrays


def extended(first: float, seconds: float, iterations: int, to: int) -> float:
    """The time of `to` iterations, from those of one and of several, so set-up counts once."""
    return first + (seconds - first) / (iterations - 1) * (to - 1)


def measure(
    name: str, side: Side, data: d.Data, args: argparse.Namespace
) -> tuple[Record, list[Arrays]]:
    """One side's record, and its fits."""
    record = {"job": name, "library": side.library, "settings": side.settings}
    record |= {"iterations": side.iterations, "machine": harness.describe_machine()}
    plan = [(side, seed) for seed in range(1, 1 + (args.seeds or side.seeds))]
    runs, fits = [], []
    for one, seed in [(replace(side, iterations=1), 1), (side, 1)] if side.scale_to else plan:
        run, arrays = kept_fit(name, one, data, seed, args)
        if not arrays:
            return record | run, []
        runs.append(run)
        fits.append(arrays)
    seconds = [run["seconds"] for run in runs]
    record |= {"status": "ok", "seconds": seconds, "versions": runs[0]["versions"]}
    record["peak_bytes"] = max(run["peak_bytes"] for run in runs)
    if side.scale_to:
        scaled = [extended(*seconds, side.iterations, side.scale_to)]
        return record | {"seconds": scaled, "measured": seconds, "scaled_to": side.scale_to}, []
    try:
        scores = [JOBS[name].quality(data, arrays) for arrays in fits]
    except ValueError as error:
        return record | {"status": "failed", "reason": f"its result was refused: {error}"}, []
    record["quality"] = {key: [one[key] for one in scores] for key in scores[0]}
    record |= {key: [run[key] for run in runs] for key in ("passes", "converged") if key in runs[0]}
    return record | {"self_agreement": mean_agreement(combinations(fits, 2))}, fits


def run_job(name: str, args: argparse.Namespace) -> list[Record]:
    job, records = JOBS[name], []
    data = job.data(args.data, args.smoke)
    record, ours = measure(name, Side("topica", job.seeds), data, args)
    records.append(record)
    for side in job.others:
        record, fits = measure(name, side, data, args)
        records.append(record | {"agreement": mean_agreement(product(ours, fits))})
    return records


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("jobs", nargs="*", metavar="JOB", help=f"default: all of {', '.join(JOBS)}")
    add("--seeds", type=int, metavar="N", help="fits a side; by default each has its own number")
    add("--limit", type=float, metavar="SECONDS", help="stop a fit's process after this long")
    add("--keep", type=Path, metavar="FOLDER", help="keep the peers' fits here, and reuse them")
    add("--json", type=Path, metavar="FILE", help="merge into this; default: results/real.json")
    add("--smoke", action="store_true", help="check the set-up on a few documents and iterations")
    harness.add_data(parser)
    for library in INTERPRETERS:
        harness.add_interpreter(parser, library)
    args = parser.parse_args(argv)
    if unknown := [name for name in args.jobs if name not in JOBS]:
        parser.error(f"no job named {unknown[0]!r}: choose from {', '.join(JOBS)}")
    if args.seeds is not None and args.seeds < 1:
        parser.error("--seeds must be at least 1")
    if not args.data.is_dir():
        parser.error(f"no folder {args.data}: set TOPICA_DATA, as docs/benchmarks.md describes")
    if args.smoke:
        warnings.simplefilter("ignore")
        print("Smoke run: these figures measure nothing.", end="\n\n")
    print(harness.table_head(COLUMNS), flush=True)
    failed = False
    for name in args.jobs or JOBS:
        records = run_job(name, args)
        print(*(harness.table_row(COLUMNS, record) for record in records), sep="\n", flush=True)
        if args.json or not args.smoke:
            harness.merge_results(args.json or RESULTS, records, ("job",))
        failed |= any(record["status"] == "failed" for record in records)
    return int(failed)

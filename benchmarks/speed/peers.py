"""Time and score topica beside other topic-model libraries. See docs/benchmarks.md."""

import argparse
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import xlogy

import harness
from harness import INTERPRETERS, add_data, add_interpreter, design_matrix, load, split
from libraries.worker import IMPLEMENTATIONS, Record
from speed import curves


@dataclass(frozen=True)
class Peer:
    name: str
    iterations: int | None = None  # sweeps, passes or steps; None is the library's default
    settings: dict[str, Any] = field(default_factory=dict)
    design: str | None = None  # a formulaic formula, for a peer that takes a matrix of covariates
    method: str | None = None  # of our own fit


@dataclass(frozen=True)
class Job:
    corpus: str
    model: str
    num_topics: int
    peers: list[Peer]
    settings: dict[str, Any] = field(default_factory=dict)  # for our model's constructor
    reference: str | None = None  # a saved fit of all the documents; then none is held out


TOMOTOPY, RUST = Peer("tomotopy", 1000), Peer("rust")
LDA_PEERS = [TOMOTOPY, RUST, Peer("gensim", 10), Peer("sklearn")]
PTM = Peer("ptm", 1000, {"batch_size": 256, "lr": 0.05})
SKLEARN_KL = Peer("sklearn", settings={"beta_loss": "kullback-leibler", "solver": "mu"})
RUST_STM = Peer("rust", design="~ rating + bs(day, df=10)")
TOMOTOPY_DMR = Peer("tomotopy", 1000, {"metadata": "rating"})

JOBS = {
    "lda-poliblog-20": Job("poliblog5k", "LDA", 20, LDA_PEERS),
    "lda-20news-20": Job("20newsgroups", "LDA", 20, LDA_PEERS),
    "lda-poliblog-100": Job("poliblog5k", "LDA", 100, LDA_PEERS),
    "lda-poliblog-1000": Job("poliblog5k", "LDA", 1000, [TOMOTOPY]),
    "pf-poliblog": Job("poliblog5k", "PF", 20, [PTM]),
    "ctm-poliblog": Job("poliblog5k", "CTM", 20, [RUST]),
    "prodlda-poliblog": Job("poliblog5k", "ProdLDA", 20, [RUST]),
    "nmf-poliblog": Job("poliblog5k", "NMF", 20, [Peer("sklearn")], {"loss": "frobenius"}),
    "nmf-kl-poliblog": Job("poliblog5k", "NMF", 20, [SKLEARN_KL], {"loss": "kl"}),
    "stm-poliblog": Job(
        "poliblog5k", "STM", 20, [RUST_STM], {"prevalence": "~ rating + s(day)"}, "stm_k20.npz"
    ),
    "dmr-poliblog": Job("poliblog5k", "DMR", 20, [TOMOTOPY_DMR], {"prevalence": "~ rating"}),
}

SMOKE_DOCS, SMOKE_ITERATIONS = 300, 3

COLUMNS: list[harness.Column] = [
    ("Job", "job", str),
    ("Library", "implementation", str),
    ("Method", "method", str),
    ("Cache", "cache", str),
    ("Seed", "seed", str),
    ("Seconds", "seconds", "{:.2f}".format),
    ("Time / ours", "ratio", lambda x: " ".join(f"{r:.2f}" for r in x)),
    ("With import", "total_seconds", "{:.2f}".format),
    ("With import / ours", "total_ratio", lambda x: " ".join(f"{r:.2f}" for r in x)),
    ("Peak MB", "peak_bytes", harness.megabytes),
    ("Perplexity", "perplexity", "{:.1f}".format),
    ("NPMI", "npmi", "{:.3f}".format),
]


def nmf_objective(
    counts: sparse.csr_matrix, left: np.ndarray, right: np.ndarray, loss: str
) -> float:
    """Half the squared error, or the generalised KL divergence, of ``left @ right`` from counts."""
    left, right, entries = left.astype(float), right.astype(float), counts.tocoo()
    x = entries.data.astype(float)
    fitted = np.einsum("nk,nk->n", left[entries.row], right.T[entries.col])
    if loss == "frobenius":
        return float(x @ x - 2 * x @ fitted + np.sum((left.T @ left) * (right @ right.T))) / 2
    # Multiplicative updates reach exact zeros, so floor the fit where scikit-learn does.
    fitted = np.maximum(fitted, np.finfo(np.float32).eps)
    return float(xlogy(x, x / fitted).sum() - x.sum() + left.sum(0) @ right.sum(1))


def run_job(name: str, args: argparse.Namespace) -> Iterator[Record]:
    """Yield a record for each seed and fit, ours first."""
    job = JOBS[name]
    counts, vocabulary, metadata = load(args.data / job.corpus)
    if job.reference:
        rows, held_out = np.arange(counts.shape[0]), None
        reference = np.load(args.data / job.corpus / "reference" / job.reference)["topic_word"]
    else:
        rows, others = split(counts.shape[0])
        held_out = counts[others]
    rows = rows[:SMOKE_DOCS] if args.smoke else rows
    train, metadata = counts[rows], metadata.iloc[rows]

    def measure(peer: Peer, seed: int, cache: str) -> Record:
        python = getattr(args, f"{peer.name}_python", None)
        if peer.name in INTERPRETERS and not python:
            return {"status": "not installed", "reason": f"set {INTERPRETERS[peer.name]}"}
        record, arrays = harness.run(
            peer.name,
            train,
            vocabulary,
            model=job.model,
            num_topics=job.num_topics,
            seed=seed,
            settings=peer.settings,
            iterations=SMOKE_ITERATIONS if args.smoke else peer.iterations,
            metadata=metadata if "prevalence" in job.settings else None,
            arrays={"prevalence": design_matrix(peer.design, metadata)} if peer.design else None,
            python=python,
            limit=args.limit,
            cache=cache,
            fit_options={"method": peer.method} if peer.method else None,
        )
        if not arrays:
            return record
        record["total_seconds"] = record["seconds"] + record["import_seconds"]
        if args.keep:
            label = "-".join(filter(None, [peer.name, peer.method]))
            np.savez(args.keep / f"{name}_{label}_{seed}.npz", **arrays)
        try:
            record |= harness.score(arrays["topic_word"], vocabulary, train, held_out)
        except ValueError as error:
            return record | {"status": "failed", "reason": f"its topics were refused: {error}"}
        notes = [f"{record['passes']} passes"] if "passes" in record else []
        if job.model == "NMF":
            loss = job.settings["loss"]
            record["objective"] = nmf_objective(train, arrays["left"], arrays["right"], loss)
            notes.append(f"objective {record['objective']:,.0f}")
        if job.reference:
            record["cosine"] = harness.aligned_cosine(arrays["topic_word"], reference)
            notes.append(f"cosine with the saved fit {record['cosine']:.3f}")
        return record | {"notes": "; ".join(notes)}

    def fits(peer: Peer, seed: int) -> Iterator[Record]:
        """Ours with an empty cache and then a warm one; or for curves, a peer at each budget."""
        label = {"job": name, "implementation": peer.name, "method": peer.method, "seed": seed}
        if args.curves and peer.method in (None, "svi"):
            for iterations in curves.budgets(peer.name, peer.iterations):
                found = measure(replace(peer, iterations=iterations), seed, "off")
                notes = f"at most {iterations} iterations" if iterations else "its default"
                yield label | found | {"iterations": iterations, "notes": notes}
                if found["status"] != "ok":
                    return
        elif peer.method and not args.curves:
            with tempfile.TemporaryDirectory() as folder:
                for cache in "empty", "warm":
                    yield label | {"cache": cache} | measure(peer, seed, folder)
        else:
            yield label | measure(peer, seed, "off")

    ours = [Peer("topica", settings=job.settings, method=method) for method in args.methods]
    for seed in args.seeds:
        timed: list[Record] = []
        for peer in (peer for peer in [*ours, *job.peers] if peer.name in args.only):
            for record in fits(peer, seed):
                if record["status"] == "ok" and peer.method:
                    timed.append(record)
                elif record["status"] == "ok" and timed and not args.curves:
                    for ratio, key in ("ratio", "seconds"), ("total_ratio", "total_seconds"):
                        record[ratio] = [record[key] / own[key] for own in timed]
                yield record


def parse(argv: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("jobs", nargs="*", metavar="JOB", help=f"default: all of {', '.join(JOBS)}")
    add("--only", metavar="IMPL,...", default=",".join(IMPLEMENTATIONS), help="of %(default)s")
    add("--seeds", type=int, nargs="+", default=[1], help="one fit a library for each; default: 1")
    add("--methods", nargs="+", default=["svi", "auto"], help="of our fits; default: svi auto")
    add("--curves", type=Path, metavar="PNG", help="plot quality against time, over many budgets")
    add("--json", type=Path, metavar="FILE", help="write every record here")
    add("--keep", type=Path, metavar="FOLDER", help="keep each fit's arrays here")
    add("--limit", type=float, metavar="SECONDS", help="stop a fit's process after this long")
    add("--smoke", action="store_true", help="check the set-up on a few documents and iterations")
    add_data(parser)
    for name in INTERPRETERS:
        add_interpreter(parser, name)
    args = parser.parse_args(argv)
    args.jobs, args.only = args.jobs or list(JOBS), args.only.split(",")
    for kind, given, known in [("job", args.jobs, JOBS), ("library", args.only, IMPLEMENTATIONS)]:
        if unknown := [name for name in given if name not in known]:
            parser.error(f"no {kind} named {unknown[0]!r}: choose from {', '.join(known)}")
    for name in args.jobs:
        if not (folder := args.data / JOBS[name].corpus).is_dir():
            parser.error(f"{name} needs {folder}: set TOPICA_DATA, as docs/benchmarks.md describes")
    return args


def main(argv: list[str] | None = None) -> int:
    args = parse(argv)
    if args.keep:
        args.keep.mkdir(parents=True, exist_ok=True)
    records: list[Record] = []
    harness.save_json(args.json, records)
    print(harness.describe_machine(), end="\n\n")
    if args.smoke:
        print("Smoke run: these figures measure nothing.", end="\n\n")
    print(harness.table_head(COLUMNS), flush=True)
    for name in args.jobs:
        for record in run_job(name, args):
            records.append(record)
            print(harness.table_row(COLUMNS, record), flush=True)
            harness.save_json(args.json, records)
    if args.curves:
        curves.plot(records, args.curves)
        print("\n" + curves.table(records))
    print("\n" + harness.describe_versions(records))
    return int(any(record["status"] == "failed" for record in records))

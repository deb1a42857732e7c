"""Time SVI beside an earlier release of topica, and on one core. See docs/benchmarks.md."""

import argparse
import json
import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from typing import Any

import harness
from harness import planted
from libraries import disk_fits, model_fits
from libraries.worker import Record
from scorecard import real
from speed import scale

SVI = {"method": "svi"}
COLUMNS: list[harness.Column] = [
    ("Job", "job", str),
    ("Side", "side", str),
    ("Seconds", "seconds", "{:.1f}".format),
    ("Time / ours", "ratio", "{:.2f}".format),
    ("Passes", "passes", str),
    ("Peak MB", "peak_bytes", harness.megabytes),
    ("Quality", "quality", lambda q: ", ".join(f"{k} {x:.5g}" for k, x in q.items())),
]
generate = cache(planted.generate)


def of_scorecard(name: str, args: argparse.Namespace, **process: Any) -> Record:
    job = real.JOBS[name]
    data = job.data(args.data, False)
    record, arrays = harness.run(
        "topica",
        data.counts,
        data.vocabulary,
        metadata=data.metadata,
        model=job.model,
        num_topics=job.num_topics,
        seed=args.seed,
        settings=job.settings,
        function=model_fits.ours,
        fit_options=SVI,
        **process,
    )
    return record | ({"quality": job.quality(data, arrays)} if arrays else {})


def large(args: argparse.Namespace, **process: Any) -> Record:
    corpus = generate(*scale.DEFAULT_SIZES["large"], harness.NUM_HELD_OUT)
    truth = corpus.topic_word.toarray()
    vocabulary = [f"w{j}" for j in range(truth.shape[1])]
    task = {"model": "LDA", "num_topics": len(truth), "seed": args.seed, "fit_options": SVI}
    record, arrays = harness.run("topica", corpus.counts, vocabulary, **task, **process)
    if not arrays:
        return record
    quality = harness.score(arrays["topic_word"], vocabulary, corpus.counts, corpus.held_out)
    quality["cosine"] = harness.aligned_cosine(arrays["topic_word"], truth)
    return record | {"quality": quality}


def from_disk(
    args: argparse.Namespace,
    sizes: tuple[int, int, int] = (1_000_000, 100_000, 100),
    passes: int = 1,
    **process: Any,
) -> Record:
    """LDA on documents x words x topics, with about 116 tokens a document."""
    docs, words, topics = sizes
    corpus = generate(docs, words, 90 * docs, topics, harness.NUM_HELD_OUT)
    vocabulary = [f"w{j}" for j in range(words)]
    with tempfile.TemporaryDirectory() as folder:
        task = {"model": "LDA", "num_topics": topics, "seed": args.seed, "iterations": passes}
        task |= {"settings": {"folder": f"{folder}/corpus"}, **process}
        for counts, function in (corpus.counts, disk_fits.write), (corpus.held_out, disk_fits.fit):
            record, arrays = harness.run("topica", counts, vocabulary, function=function, **task)
            if record["status"] != "ok":
                return record
    cosine = harness.aligned_cosine(arrays["topic_word"], corpus.topic_word.toarray())
    return record | {"tokens": int(corpus.counts.sum()), "quality": {"cosine": cosine}}


JOBS: dict[str, Callable[..., Record]] = {
    **{name: partial(of_scorecard, name) for name in ("gsdmm", "hdp", "hlda", "prodlda", "tbip")},
    "large": large,
    "disk": from_disk,
}


@contextmanager
def one_core() -> Iterator[None]:
    """A process that starts meanwhile inherits the limit."""
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)


def sides(name: str, args: argparse.Namespace) -> Iterator[tuple[str, Record]]:
    with tempfile.TemporaryDirectory() as folder:
        yield "ours", JOBS[name](args, cache=folder)
        if args.warm:
            yield "ours, warm cache", JOBS[name](args, cache=folder)
    if args.one_core:
        with one_core():
            yield "ours, one core", JOBS[name](args)
    path = args.keep and args.keep / f"{name}_{args.seed}.json"
    if path and path.exists():
        yield "release, kept", json.loads(path.read_text())
    elif args.release_python:
        record = JOBS[name](args, python=args.release_python)
        if path and record["status"] == "ok":
            args.keep.mkdir(parents=True, exist_ok=True)
            path.write_text(json.dumps(record, default=float))
        yield "release", record


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("jobs", nargs="*", metavar="JOB", help=f"default: all of {', '.join(JOBS)}")
    add("--release-python", type=harness.interpreter, help="of an environment with the release")
    add("--warm", action="store_true", help="also fit with the compiled steps in the cache")
    add("--one-core", action="store_true", help="also fit on one core; Linux only")
    add("--keep", type=Path, metavar="FOLDER", help="keep the release's figures, and reuse them")
    add("--seed", type=int, default=1, help="default: 1")
    harness.add_data(parser)
    args = parser.parse_args(argv)
    if unknown := [name for name in args.jobs if name not in JOBS]:
        parser.error(f"no job named {unknown[0]!r}: choose from {', '.join(JOBS)}")
    print(harness.describe_machine(), harness.table_head(COLUMNS), sep="\n\n", flush=True)
    failed = False
    for name in args.jobs or JOBS:
        ours = None
        for side, record in sides(name, args):
            failed |= record["status"] != "ok"
            if side == "ours":
                ours = record.get("seconds")
            elif ours and "seconds" in record:
                record["ratio"] = record["seconds"] / ours
            print(harness.table_row(COLUMNS, record | {"job": name, "side": side}), flush=True)
    return int(failed)

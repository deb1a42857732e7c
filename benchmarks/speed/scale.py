"""Fit a generated corpus of any size on the device that JAX finds. See docs/benchmarks.md."""

import argparse
from pathlib import Path

import harness
from harness import planted
from libraries.worker import Record

SIZE_OPTIONS = ["docs", "words", "nonzeros", "topics"]
DEFAULT_SIZES = {
    "fit": (20_000, 10_000, 2_000_000, 20),
    "growth": (10_000, 10_000, 1_000_000, 20),
    "large": (200_000, 100_000, 20_000_000, 50),
    "repeat": (2_000, 2_000, 100_000, 10),
}
GROWTH, REPEATS = 10, 30

COLUMNS: list[harness.Column] = [
    *[(name.capitalize(), name, "{:,}".format) for name in SIZE_OPTIONS],
    ("Device", "device", str),
    ("Seconds", "seconds", "{:.2f}".format),
    ("Passes", "passes", str),
    ("Tokens a second", "tokens_per_second", "{:,.0f}".format),
    ("Peak host MB", "peak_bytes", harness.megabytes),
    ("Peak device MB", "peak_device_bytes", harness.megabytes),
    ("Perplexity", "perplexity", "{:.1f}".format),
    ("Planted perplexity", "planted_perplexity", "{:.1f}".format),
    ("NPMI", "npmi", "{:.3f}".format),
    ("Cosine", "cosine", "{:.3f}".format),
]
REPEAT_COLUMNS: list[harness.Column] = [
    ("Seed", "seed", str),
    ("Seconds", "seconds", "{:.2f}".format),
    ("Compilations", "compilations", str),
    ("Resident MB", "resident_bytes", harness.megabytes),
]


def measure(args: argparse.Namespace, times: int = 1, repeats: int = 1) -> Record:
    """Generate `times` the documents here, fit them in another process, and score the topics."""
    docs = args.docs * times
    corpus = planted.generate(
        docs, args.words, args.nonzeros * times, args.topics, harness.NUM_HELD_OUT
    )
    vocabulary = [f"w{j}" for j in range(args.words)]
    record, arrays = harness.run(
        "topica",
        corpus.counts,
        vocabulary,
        model=args.model,
        num_topics=args.topics,
        seed=args.seed,
        iterations=args.passes,
        repeats=repeats,
        fit_options={"method": args.method},
    )
    record.update(model=args.model, docs=docs, words=args.words, topics=args.topics)
    record.update(nonzeros=corpus.counts.nnz, tokens=int(corpus.counts.sum()))
    if not arrays or repeats > 1:
        return record
    truth, documents = corpus.topic_word.toarray(), (corpus.counts, corpus.held_out)
    return record | {
        **harness.score(arrays["topic_word"], vocabulary, *documents),
        "planted_perplexity": harness.score(truth, vocabulary, *documents)["perplexity"],
        "cosine": harness.aligned_cosine(arrays["topic_word"], truth),
        "tokens_per_second": record["tokens"] * record["passes"] / record["seconds"],
        "notes": record["stop_reason"],
    }


def report_sizes(args: argparse.Namespace, multiples: list[int]) -> list[Record]:
    records = []
    for times in multiples:
        records.append(measure(args, times))
        if len(records) == 1:
            print(harness.table_head(COLUMNS))
        print(harness.table_row(COLUMNS, records[-1]), flush=True)
    if len(records) > 1 and all(record["status"] == "ok" for record in records):
        ratio = records[-1]["seconds"] / records[0]["seconds"]
        print(f"\n{multiples[-1]} times the documents took {ratio:.1f} times as long.")
    return records


def report_repeats(args: argparse.Namespace) -> list[Record]:
    record = measure(args, repeats=REPEATS)
    print(harness.table_head(REPEAT_COLUMNS))
    for fit in record.get("fits", [record]):
        print(harness.table_row(REPEAT_COLUMNS, fit))
    if record["status"] == "ok":
        later = record["fits"][1:]
        change = (later[-1]["resident_bytes"] - later[0]["resident_bytes"]) / 1e6
        print(
            f"\nFrom the second fit to the last, resident memory changed by {change:+,.0f} MB. "
            f"Compilations after the first fit: {sum(fit['compilations'] for fit in later)}."
        )
    return [record]


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add(
        "check",
        nargs="?",
        choices=list(DEFAULT_SIZES),
        default="fit",
        help=f"one fit (the default); that and {GROWTH} times the documents; one large fit; "
        f"or {REPEATS} fits in one process",
    )
    for name in SIZE_OPTIONS:
        add(f"--{name}", type=int, help="the default depends on the check")
    add("--model", default="LDA", help="a model that needs no covariates; default: LDA")
    add("--method", default="svi", help="of the fit; default: svi")
    add("--passes", type=int, help="at most this many; default: the model's own limit")
    add("--seed", type=int, default=1, help="the model's seed; the corpus stays the same")
    add("--json", type=Path, metavar="FILE", help="write every record here")
    args = parser.parse_args(argv)
    for name, default in zip(SIZE_OPTIONS, DEFAULT_SIZES[args.check], strict=True):
        if getattr(args, name) is None:
            setattr(args, name, default)

    harness.save_json(args.json, [])
    print(f"{args.model} on {harness.describe_machine()}", end="\n\n", flush=True)
    try:
        if args.check == "repeat":
            records = report_repeats(args)
        else:
            records = report_sizes(args, [1, GROWTH] if args.check == "growth" else [1])
    except ValueError as error:
        parser.exit(2, f"{error}\n")
    print("\n" + harness.describe_versions(records))
    harness.save_json(args.json, records)
    return int(any(record["status"] != "ok" for record in records))

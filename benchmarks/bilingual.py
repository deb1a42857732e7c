"""ETM and InfoCTM beside the Rust topica's, on ecnews_en_zh and on the planted council corpora.

The Rust models' default runs on ecnews_en_zh take from many minutes (ETM) to days (InfoCTM), so
they get a stated number of iterations there. The classifier needs scikit-learn.
"""

import argparse
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import bilingual_worker as fits
import harness
import numpy as np
import pandas as pd
from peers import interpreter, load
from scipy import sparse
from worker import Arrays, Record

import topica

NUM_TOPICS = 20
# Each of its steps builds V x V tables, so an affordable run has few steps, and needs large ones.
RUST_INFOCTM = {"batch_size": 2000, "lr": 0.02}
COLUMNS: list[harness.Column] = [
    ("Job", "job", str),
    ("Fit", "fit", str),
    ("Seconds", "seconds", "{:.1f}".format),
    ("Peak MB", "peak_bytes", harness.megabytes),
    ("NPMI", "npmi", "{:.3f}".format),
    ("Diversity", "diversity", "{:.2f}".format),
    ("Accuracy: within", "within", "{:.3f}".format),
    ("en to zh", "a_to_b", "{:.3f}".format),
    ("zh to en", "b_to_a", "{:.3f}".format),
    ("Aligned of 6", "aligned", str),
]


def run(args: argparse.Namespace, name: str, *data: Any, **task: Any) -> tuple[Record, Arrays]:
    library = name.split()[0]
    if library == "rust" and not args.rust_python:
        return {"status": "not installed", "reason": "set TOPICA_RUST_PYTHON"}, {}
    function = getattr(fits, f"{'rust' if library == 'rust' else 'our'}_{task['model'].lower()}")
    python = args.rust_python if library == "rust" else None
    record, arrays = harness.run(
        library, *data, function=function, python=python, seed=args.seed, limit=args.limit, **task
    )
    if arrays and args.keep:
        np.savez(args.keep / f"{task['model']}_{task['num_topics']}_{name}.npz", **arrays)
    return record | {"fit": name}, arrays


def quality(topic_word: np.ndarray, counts: Any, vocabulary: list[str]) -> Record:
    diversity = float(topica.diversity((topic_word, vocabulary)))
    return harness.score(topic_word, vocabulary, counts, None) | {"diversity": diversity}


def transfer(shares: list[np.ndarray], metadata: list[pd.DataFrame]) -> Record:
    """Accuracy on the test documents, of logistic regressions fitted to the training ones."""
    from sklearn.linear_model import LogisticRegression

    def part(side: int, split: str) -> tuple[np.ndarray, np.ndarray]:
        rows = (metadata[side]["split"] == split).to_numpy()
        return shares[side][rows], metadata[side]["label"].to_numpy()[rows]

    models = [LogisticRegression(C=100, max_iter=500).fit(*part(side, "train")) for side in (0, 1)]
    scores = np.array([[m.score(*part(side, "test")) for side in (0, 1)] for m in models])
    return {"within": scores.trace() / 2, "a_to_b": scores[0, 1], "b_to_a": scores[1, 0]}


def paired(
    args: argparse.Namespace, name: str, sides: list[Any], pairs: pd.DataFrame, **task: Any
) -> tuple[Record, Arrays]:
    """InfoCTM on two (counts, vocabulary, ...) tuples."""
    counts = sparse.block_diag([side[0] for side in sides], format="csr")
    given = {"first": np.array(sides[0][0].shape), "dictionary": pairs.to_numpy(str)}
    words = sides[0][1] + sides[1][1]
    return run(args, name, sparse.csr_matrix(counts), words, model="InfoCTM", arrays=given, **task)


def etm(args: argparse.Namespace) -> Iterator[Record]:
    folder = args.data / "ecnews_en_zh" / "en"
    counts, vocabulary, _ = load(folder)
    task = {"model": "ETM", "num_topics": NUM_TOPICS, "iterations": args.rust_iterations}
    given = {"vectors": np.load(folder / "word2vec.npz")["vectors"]}
    for name in args.only:
        record, arrays = run(args, name, counts, vocabulary, arrays=given, **task)
        yield record | (quality(arrays["topic_word"], counts, vocabulary) if arrays else {})


def infoctm(args: argparse.Namespace) -> Iterator[Record]:
    folder = args.data / "ecnews_en_zh"
    sides = [load(folder / language) for language in ("en", "zh")]
    pairs = pd.read_csv(folder / "dictionary.csv", keep_default_na=False)
    task = {"num_topics": NUM_TOPICS, "iterations": args.rust_epochs}
    runs = {"topica": {}, "topica unaligned": {"alignment": 0}, "rust": RUST_INFOCTM}
    for name, settings in runs.items():
        if name.split()[0] in args.only:
            record, arrays = paired(args, name, sides, pairs, settings=settings, **task)
            if arrays:
                record |= quality(arrays["topic_word_a"], *sides[0][:2])
                shares = [arrays[f"doc_topic_{side}"] for side in fits.SIDES]
                record |= transfer(shares, [side[2] for side in sides])
            yield record


def planted(args: argparse.Namespace) -> Iterator[Record]:
    """A planted topic is aligned if one fitted topic is the nearest to it in both languages."""
    data = [topica.datasets.council(seed=args.seed, kind=k) for k in ("statements", "spanish")]
    sides = [(side.corpus.counts, side.corpus.vocabulary) for side in data]
    for name in args.only:
        record, arrays = paired(args, name, sides, data[1].glossary, num_topics=6)
        if arrays:
            found = [arrays[f"topic_word_{side}"] for side in fits.SIDES]
            a, b = (
                (side.topic_word @ (x / np.linalg.norm(x, axis=1, keepdims=True)).T).argmax(1)
                for side, x in zip(data, found, strict=True)
            )
            record |= {"aligned": len(set(a[a == b]))}
        yield record


JOBS = {job.__name__: job for job in (etm, infoctm, planted)}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("job", choices=JOBS)
    add("--only", nargs="+", choices=["topica", "rust"], default=["topica", "rust"])
    add("--seed", type=int, default=1)
    add("--rust-iterations", type=int, default=25, help="of its ETM; default: %(default)s")
    add("--rust-epochs", type=int, default=1, help="of its InfoCTM on ecnews; default: %(default)s")
    add("--limit", type=float, metavar="SECONDS", help="stop a fit's process after this long")
    add("--keep", type=Path, metavar="FOLDER", help="keep each fit's arrays here")
    add("--json", type=Path, metavar="FILE", help="write every record here")
    data = os.environ.get("TOPICA_DATA", Path(__file__).resolve().parents[2] / "shared" / "data")
    add("--data", type=Path, metavar="FOLDER", default=data, help="default: $TOPICA_DATA")
    add("--rust-python", type=interpreter, default=os.environ.get("TOPICA_RUST_PYTHON") or None)
    args = parser.parse_args()
    if args.job != "planted" and not (folder := args.data / "ecnews_en_zh").is_dir():
        parser.error(f"{args.job} needs {folder}: set TOPICA_DATA, as docs/benchmarks.md describes")
    if args.keep:
        args.keep.mkdir(parents=True, exist_ok=True)
    print(harness.describe_machine(), harness.table_head(COLUMNS), sep="\n\n", flush=True)
    records: list[Record] = []
    for record in JOBS[args.job](args):
        records.append(record | {"job": args.job})
        print(harness.table_row(COLUMNS, records[-1]), flush=True)
        harness.save_json(args.json, records)
    return int(any(record["status"] == "failed" for record in records))


if __name__ == "__main__":
    raise SystemExit(main())

"""Default fits beside the peers' on a panel of corpora, most of them small. Judge defaults here.

    python benchmarks/panel.py --rust-python PYTHON            # everything, three seeds
    python benchmarks/panel.py --libraries topica --models LDA # after a change; peers are on record
    python benchmarks/panel.py --table                         # print what is on record

Raw texts are counted by scikit-learn, so the corpora favour no library and outlast our tokeniser.
"""

import argparse
import re
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

import harness
from libraries.model_fits import ours
from libraries.worker import Record
from topica.fitted.topics import DEAD_BELOW

RESULTS = Path(__file__).resolve().parents[1] / "results" / "panel.json"
KEYS = ("corpus", "model", "library", "seed")
LIBRARIES = {"LDA": ("topica", "tomotopy", "rust"), "CTM": ("topica", "rust")}
LIBRARIES["STM"] = LIBRARIES["CTM"]


class Case(NamedTuple):
    folder: str
    num_topics: int
    formula: str | None = None  # for STM
    sample: int | None = None  # documents to train on
    sentences: int | None = None  # in a passage


PANEL = {
    "gadarian": Case("gadarian", 3, "~ treatment + pid_rep"),
    "trec_tweets": Case("trec_tweets", 20),
    "banking77": Case("banking77", 20),
    "sotu-3": Case("sotu", 20, "~ party + year", sentences=3),
    "sotu-10": Case("sotu", 20, "~ party + year", sentences=10),
    "poliblog-500": Case("poliblog5k", 20, "~ rating + day", sample=500),
    "poliblog-2000": Case("poliblog5k", 20, "~ rating + day", sample=2000),
    "poliblog5k": Case("poliblog5k", 20, "~ rating + day"),
    "poliblog5k-100": Case("poliblog5k", 100),
    "20newsgroups": Case("20newsgroups", 20),
}


@cache
def prepare(data: Path, name: str) -> tuple[Any, Any, list[str], pd.DataFrame]:
    """Training counts, held-out counts, their words, and the training documents' metadata."""
    case, folder = PANEL[name], data / PANEL[name].folder
    if (folder / "counts.npz").exists():
        counts, words, metadata = harness.load(folder)
    else:
        counts, words, metadata = _count(pd.read_csv(folder / "docs.csv.gz"), case.sentences)
    order = np.random.default_rng(0).permutation(counts.shape[0])
    held_out, train = np.split(order, [min(harness.NUM_HELD_OUT, len(order) // 5)])
    train = train[: case.sample]
    # Some libraries drop unseen words and empty documents, so none are given any.
    seen = np.flatnonzero(counts[train].getnnz(0))
    counts = sparse.csr_matrix(counts[:, seen], dtype=np.int32)
    train, held_out = (rows[counts[rows].getnnz(1) > 0] for rows in (train, held_out))
    metadata = metadata.iloc[train].reset_index(drop=True)
    return counts[train], counts[held_out], [words[j] for j in seen], metadata


def _count(texts: pd.DataFrame, sentences: int | None) -> tuple[Any, list[str], pd.DataFrame]:
    from sklearn.feature_extraction.text import CountVectorizer

    def passages(text: str) -> list[str]:
        parts, size = re.split(r"(?<=[.!?])\s+", text), sentences or 0
        return [" ".join(parts[i : i + size]) for i in range(0, len(parts), size)]

    if sentences:
        texts = texts.query("year >= 1945")
        texts = texts.assign(text=texts["text"].map(passages)).explode("text")
    counter = CountVectorizer(stop_words="english", min_df=5, token_pattern=r"[a-z]{2,}")
    counts = counter.fit_transform(texts["text"])
    return counts, counter.get_feature_names_out().tolist(), texts.drop(columns="text")


def measure(args: argparse.Namespace, name: str, model: str, library: str, seed: int) -> Record:
    train, held_out, words, metadata = prepare(args.data, name)
    case, task = PANEL[name], dict[str, Any]()
    if model == "STM":
        design = harness.design_matrix(case.formula or "", metadata)
        design = (design - design.mean(0)) / design.std(0)
        task = {"settings": {"prevalence": case.formula}, "arrays": {"prevalence": design}}
    if library == "topica":
        task["function"] = ours
    task |= {"counts": train, "vocabulary": words, "metadata": metadata, "model": model}
    task |= {"implementation": library, "num_topics": case.num_topics, "seed": seed}
    if library == "tomotopy":
        task["iterations"] = 1000  # its default is 10
    python = args.rust_python if library == "rust" else None
    ((record, arrays),) = harness.run_untimed([task], python)
    row = dict(zip(KEYS, (name, model, library, seed), strict=True))
    if record["status"] != "ok":
        raise SystemExit(f"{row}: {record['reason']}")
    row |= harness.score(arrays["topic_word"], words, train, held_out)
    return row | {"dead": int((arrays["doc_topic"].mean(0) < DEAD_BELOW / case.num_topics).sum())}


def table(records: list[Record]) -> str:
    """Means over the seeds on record: perplexity / NPMI, and dead topics if there are any."""
    frame, lines = pd.DataFrame(records), []
    for model, libraries in LIBRARIES.items():
        lines += ["", f"| {model} | " + " | ".join(libraries) + " |"]
        lines.append("|---" * (len(libraries) + 1) + "|")
        for name in PANEL:
            rows = frame[(frame["model"] == model) & (frame["corpus"] == name)]
            if len(rows):
                cells = [_cell(rows[rows["library"] == library]) for library in libraries]
                lines.append(f"| {name} | " + " | ".join(cells) + " |")
    return "\n".join(lines)


def _cell(rows: pd.DataFrame) -> str:
    if rows.empty:
        return "-"
    perplexity, npmi, dead = rows[["perplexity", "npmi", "dead"]].mean()
    notes = [f"{dead:.1f} dead"] * bool(dead) + [f"{len(rows)} of 3 seeds"] * (len(rows) < 3)
    return f"{perplexity:,.1f} / {npmi:.3f}" + f" ({', '.join(notes)})" * bool(notes)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    harness.add_data(parser)
    harness.add_interpreter(parser, "rust")
    parser.add_argument("--corpora", nargs="+", choices=PANEL, default=list(PANEL))
    parser.add_argument("--models", nargs="+", choices=LIBRARIES, default=list(LIBRARIES))
    parser.add_argument("--libraries", nargs="+", default=LIBRARIES["LDA"])
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--results", type=Path, default=RESULTS)
    parser.add_argument("--table", action="store_true", help="fit nothing")
    args = parser.parse_args()
    jobs = product(args.seeds, args.corpora, args.models, args.libraries)
    for seed, name, model, library in () if args.table else jobs:
        if library in LIBRARIES[model] and (model != "STM" or PANEL[name].formula):
            print(row := measure(args, name, model, library, seed), flush=True)
            harness.merge_results(args.results, [row], KEYS)
    print(table(harness.read_results(args.results)))

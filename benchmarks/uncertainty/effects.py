"""Covariate effects against R stm's saved fits. See docs/effects.md."""

import argparse
import time
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment

import harness
import topica

Rows = Iterator[dict[str, Any]]


def matched(reference: np.ndarray, found: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each reference topic, its topic in `found` and their cosine."""
    a, b = (x / np.linalg.norm(x, axis=1, keepdims=True) for x in (reference, found))
    rows, order = linear_sum_assignment(a @ b.T, maximize=True)
    return order, (a @ b.T)[rows, order]


def term(table: pd.DataFrame, name: str) -> pd.DataFrame:
    return table[table["term"] == name].set_index("topic")


def beside(fit: Any, formula: str, name: str, topics: np.ndarray, theirs: pd.DataFrame) -> Rows:
    """The term `name` by both methods, against R's `topics` (K, V) and its effects on them."""
    order, cosines = matched(topics, fit.topic_word)
    estimates, errors = theirs["estimate"].to_numpy(), theirs["se"].to_numpy()
    for method in ("composition", "unshrunk"):
        ours = term(topica.estimate_effect(fit, formula, method=method).table, name).loc[order]
        yield {
            "method": method,
            "cosine with R's topics": cosines.mean(),
            "r of effects": np.corrcoef(ours["estimate"], estimates)[0, 1],
            "size over R's": ours["estimate"] @ estimates / (estimates @ estimates),
            "median SE over R's": np.median(ours["se"] / errors),
        }


def poliblog(args: argparse.Namespace) -> Rows:
    folder, formula = args.data / "poliblog5k", "~ rating + s(day)"
    counts, vocabulary, metadata = harness.load(folder)
    corpus = topica.Corpus.from_matrix(counts, vocabulary, metadata=metadata)
    topics = np.load(folder / "reference/stm_k20.npz")["topic_word"]
    theirs = term(pd.read_csv(folder / "reference/stm_k20_effects.csv"), "ratingLiberal")
    fit = topica.STM(20, prevalence=formula, seed=1).fit(corpus, method=args.method, init=args.init)
    return beside(fit, formula, "rating[T.Liberal]", topics, theirs)


def gadarian(args: argparse.Namespace) -> Rows:
    folder = args.data / "gadarian"
    published = np.load(folder / "reference/gadarianFit.npz")
    theirs = term(pd.read_csv(folder / "reference/effects.csv"), "treatment")
    corpus = topica.Corpus.from_file(folder / "docs.csv", text="text", stem=True, min_df=3)
    fit = topica.STM(3, prevalence="~ treatment * pid_rep").fit(
        corpus, method=args.method, init=args.init
    )
    words = pd.DataFrame(published["topic_word"], columns=published["vocab"])
    topics = words.reindex(columns=fit.vocabulary, fill_value=0).to_numpy()
    return beside(fit, "~ treatment", "treatment", topics, theirs)


def robustness(args: argparse.Namespace) -> Rows:
    """Seconds for five seeds at three K on poliblog5k, compiling included."""
    formula, (counts, words, metadata) = "~ rating + s(day)", harness.load(args.data / "poliblog5k")
    corpus = topica.Corpus.from_matrix(counts, words, metadata=metadata)
    model, start = topica.STM(20, prevalence=formula), time.perf_counter()
    result = topica.robustness(model, corpus, formula, num_topics=[15, 20, 25], method=args.method)
    rows = term(result.table, "rating[T.Liberal]")
    yield {
        "method": args.method,
        "seconds": time.perf_counter() - start,
        "topics that every run has": int((rows["unmatched"] == 0).sum()),
        "pooled intervals that exclude zero": int((rows["lower"] * rows["upper"] > 0).sum()),
    }


JOBS = {job.__name__: job for job in (poliblog, gadarian, robustness)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("jobs", nargs="*", metavar="JOB", help=f"default: all of {', '.join(JOBS)}")
    add("--method", choices=["auto", "svi"], default="auto", help="of the fits")
    add("--init", choices=["spectral"], help="start poliblog and gadarian as R stm does")
    harness.add_data(parser)
    args = parser.parse_args()
    jobs = args.jobs or list(JOBS)
    if unknown := set(jobs) - set(JOBS):
        parser.error(f"no job named {unknown.pop()!r}: choose from {', '.join(JOBS)}")
    for job in jobs:
        corpus = "gadarian" if job == "gadarian" else "poliblog5k"
        if not (args.data / corpus).is_dir():
            parser.error(f"{job} needs {args.data / corpus}: set TOPICA_DATA")
    print(harness.describe_machine())
    for job in jobs:
        for number, row in enumerate(JOBS[job](args)):
            if not number:
                print(f"\n{job}\n\n| {' | '.join(row)} |\n{'|---' * len(row)}|")
            cells = (f"{x:.3f}" if isinstance(x, float) else str(x) for x in row.values())
            print(f"| {' | '.join(cells)} |", flush=True)

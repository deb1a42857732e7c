"""Covariate effects against R stm's saved fits and against planted truth. See docs/effects.md."""

import argparse
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment

import harness
import topica

Rows = Iterator[dict[str, Any]]
COUNCIL = "~ year + party + region"


def matched(reference: np.ndarray, found: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each reference topic, its topic in `found` and their cosine."""
    a, b = (x / np.linalg.norm(x, axis=1, keepdims=True) for x in (reference, found))
    rows, order = linear_sum_assignment(a @ b.T, maximize=True)
    return order, (a @ b.T)[rows, order]


def term(table: pd.DataFrame, name: str) -> pd.DataFrame:
    return table[table["term"] == name].set_index("topic")


def poliblog(args: argparse.Namespace) -> Rows:
    folder, formula = args.data / "poliblog5k", "~ rating + s(day)"
    counts, vocabulary, metadata = harness.load(folder)
    corpus = topica.Corpus.from_matrix(counts, vocabulary, metadata=metadata)
    topics = np.load(folder / "reference/stm_k20.npz")["topic_word"]
    theirs = term(pd.read_csv(folder / "reference/stm_k20_effects.csv"), "ratingLiberal")
    starts = [(f"default, seed {seed}", seed, None) for seed in (1, 2, 3)]
    for start, seed, init in [*starts, ("spectral", 1, "spectral"), ("R's topics", 1, topics)]:
        fit = topica.STM(20, prevalence=formula, seed=seed).fit(corpus, init=init)
        order, cosines = matched(topics, fit.topic_word)
        ours = term(topica.estimate_effect(fit, formula).table, "rating[T.Liberal]").loc[order]
        yield {
            "start": start,
            "cosine with R": cosines.mean(),
            "NPMI": harness.score(fit.topic_word, vocabulary, counts, None)["npmi"],
            "r of effects": np.corrcoef(ours["estimate"], theirs["estimate"])[0, 1],
            "median SE over R's": np.median(ours["se"].to_numpy() / theirs["se"].to_numpy()),
        }


def gadarian(args: argparse.Namespace) -> Rows:
    folder = args.data / "gadarian"
    published = np.load(folder / "reference/gadarianFit.npz")
    theirs = term(pd.read_csv(folder / "reference/effects.csv"), "treatment")
    corpus = topica.Corpus.from_file(folder / "docs.csv", text="text", stem=True, min_df=3)
    for seed in range(5):
        fit = topica.STM(3, prevalence="~ treatment * pid_rep", seed=seed).fit(corpus)
        effects = topica.estimate_effect(fit, "~ treatment")
        words = pd.DataFrame(fit.topic_word, columns=fit.vocabulary)
        shared = words.reindex(columns=published["vocab"], fill_value=0).to_numpy()
        order, cosines = matched(published["topic_word"], shared)
        ours = term(effects.table, "treatment").loc[order]
        pairs = zip(ours["estimate"], ours["se"], strict=True)
        largest = theirs["estimate"].abs().idxmax()
        gap = ours["estimate"].iloc[largest] - theirs["estimate"][largest]
        yield {
            "seed": seed,
            "cosine": cosines.mean(),
            **{f"topic {k}": f"{x:+.3f} ({se:.3f})" for k, (x, se) in enumerate(pairs)},
            "same signs": int((ours["estimate"].to_numpy() * theirs["estimate"] > 0).sum()),
            "gap in R's SEs": gap / theirs["se"][largest],
        }


def size(args: argparse.Namespace) -> Rows:
    """The five links of the council, against the same regression on its true shares."""
    for hard in (False, True):
        council = topica.datasets.council(hard=hard)
        corpus, links = council.corpus, council.links
        names = [f"{c}[T.{x}]" if x else c for c, x in links[["column", "level"]].to_numpy()]
        truth = topica.Topics(
            council.topic_word, corpus.vocabulary, council.doc_topic, metadata=corpus.metadata
        )
        known = topica.estimate_effect(truth, COUNCIL).table.set_index(["topic", "term"])
        known = known.loc[list(zip(links["topic"], names, strict=True)), "estimate"].to_numpy()
        for name in ("STM", "DMR", "CPF", "LDA"):
            own = {} if name == "LDA" else {"prevalence": COUNCIL}
            fit = getattr(topica, name)(6, seed=1, **own).fit(corpus)
            order = matched(council.topic_word, fit.topic_word)[0]
            table = topica.estimate_effect(fit, COUNCIL).table.set_index(["topic", "term"])
            table = table.loc[list(zip(order[links["topic"]], names, strict=True))]
            ratio = table["estimate"] / known
            yield {
                "corpus": "hard" if hard else "default",
                "model": name,
                "links found": int(((ratio > 0) & (table["p_value"] < 0.05)).sum()),
                "mean size over the truth": ratio.mean(),
                "least": ratio.min(),
                "most": ratio.max(),
            }


def shuffled(args: argparse.Namespace) -> Rows:
    """Each refit has the shuffled party in its prior, which could then learn the noise."""
    for hard in (False, True):
        corpus = topica.datasets.council(400, hard=hard).corpus
        party = corpus.metadata["party"].to_numpy()
        for name in ("STM", "DMR", "CPF"):
            rng, excluded = np.random.default_rng(0), []
            for seed in range(args.refits):
                metadata = pd.DataFrame({"party": rng.permutation(party)})
                own = topica.Corpus.from_matrix(corpus.counts, corpus.vocabulary, metadata=metadata)
                fit = getattr(topica, name)(6, prevalence="~ party", seed=seed).fit(own)
                table = topica.estimate_effect(fit, "~ party", seed=seed).table
                table = table[table["term"] != "Intercept"]
                excluded.append((table["lower"] * table["upper"] > 0).mean())
            yield {
                "corpus": "hard" if hard else "default",
                "model": name,
                "intervals that exclude zero": np.mean(excluded),
                "its standard error": np.std(excluded, ddof=1) / args.refits**0.5,
            }


JOBS = {job.__name__: job for job in (poliblog, gadarian, size, shuffled)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("jobs", nargs="*", metavar="JOB", help=f"default: all of {', '.join(JOBS)}")
    add("--refits", type=int, default=40, help="shuffles for each model; default: 40")
    harness.add_data(parser)
    args = parser.parse_args()
    jobs = args.jobs or list(JOBS)
    if unknown := set(jobs) - set(JOBS):
        parser.error(f"no job named {unknown.pop()!r}: choose from {', '.join(JOBS)}")
    for job, corpus in (("poliblog", "poliblog5k"), ("gadarian", "gadarian")):
        if job in jobs and not (args.data / corpus).is_dir():
            parser.error(f"{job} needs {args.data / corpus}: set TOPICA_DATA")
    warnings.filterwarnings("ignore", "The model's prior|This fit is a point estimate")
    print(harness.describe_machine())
    for job in jobs:
        for number, row in enumerate(JOBS[job](args)):
            if not number:
                print(f"\n{job}\n\n| {' | '.join(row)} |\n{'|---' * len(row)}|")
            cells = (f"{x:.3f}" if isinstance(x, float) else str(x) for x in row.values())
            print(f"| {' | '.join(cells)} |", flush=True)

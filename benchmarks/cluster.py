"""Fits from disk, on accelerators, and what a step exchanges. See docs/clusters.md."""

import argparse
import json
import math
import os
import re
import sys
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

sys.path.append(str(Path(__file__).resolve().parents[1]))  # for a checkout that is not installed

import harness
import topica
from harness import planted
from libraries.worker import Record, fit_multicore
from speed import accelerator
from speed.accelerator import SETTINGS, labelled


def disk(args: argparse.Namespace) -> list[Record]:
    from speed import release

    records = []
    for docs in args.docs // 10, args.docs:
        found = release.from_disk(args, (docs, args.words, args.topics), args.passes or 1)
        if found["status"] != "ok":
            raise SystemExit(found["reason"])
        shown = {key: found[key] for key in ("tokens", "passes", "seconds")}
        records.append({"docs": docs, **shown, "peak MB": found["peak_bytes"] / 1e6})
        records[-1] |= found["quality"]
    return records


def exchange(args: argparse.Namespace) -> list[Record]:
    """The all-reduces in each model's compiled pass, on two CPU devices."""
    import jax

    from topica.inference.runtime import compilation
    from topica.inference.svi import coordinate

    jax.config.update("jax_num_cpu_devices", 2)
    corpus, records = labelled(planted.generate(500, args.words, 45_000, args.topics, 1).counts), []
    for name in args.models:
        compilation._executables.clear()
        model = getattr(topica, name)(args.topics, **SETTINGS[name])
        model.fit(corpus, max_passes=1, init="random")
        total = 0
        for (key, *_), step in compilation._executables.items():
            lines = step._compiled.result().as_text().splitlines()
            for line in lines if key[0] in ("assign", "update", "accumulate") else ():
                if found := re.search(r"= (.*) all-reduce(?:-start)?\(", line):
                    sizes = re.findall(r"32\[([\d,]*)\]", found[1])
                    repeats = coordinate.OPTAX_STEPS if "/while/" in line else 1
                    total += 4 * repeats * sum(math.prod(json.loads(f"[{x}]")) for x in sizes)
        records.append({"model": name, "bytes a step": total})
    return records


def online(args: argparse.Namespace) -> list[Record]:
    """OnlineLDA at its defaults, and gensim at 4, 8... passes until it is as good or too slow."""
    from harness import load, split

    counts, vocabulary, _ = load(args.data / "20newsgroups")
    train, held_out = (counts[rows] for rows in split(counts.shape[0]))

    def run(library: str, model: str, **more: Any) -> Record:
        record, arrays = harness.run(
            library, train, vocabulary, model=model, num_topics=20, seed=1, **more
        )
        scores = harness.score(arrays["topic_word"], vocabulary, train, held_out)
        passes = record.get("passes", more.get("iterations"))
        return {"library": library, "passes": passes, "seconds": record["seconds"], **scores}

    records = [run("topica", "OnlineLDA")]
    for passes in 2 ** np.arange(2, 8):
        records.append(run("gensim", "LDA", iterations=int(passes), function=fit_multicore))
        ours, theirs = records[0], records[-1]
        if theirs["perplexity"] <= ours["perplexity"] or theirs["seconds"] > 6 * ours["seconds"]:
            break
    return records


def main() -> None:
    jobs = {job.__name__: job for job in (disk, exchange, online)} | {
        "accelerator": accelerator.run
    }
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("job", choices=jobs)
    add("--docs", type=int, default=1_000_000)
    add("--words", type=int, default=100_000)
    add("--topics", type=int, default=100)
    add("--passes", type=int, help="at most this many; by default 1 from disk")
    add("--models", nargs="+", choices=SETTINGS, default=list(SETTINGS))
    add("--no-tests", action="store_true", help="leave out the accelerator's tests")
    add("--small", action="store_true", help="the accelerator's job at a size for a CPU")
    add("--json", type=Path, metavar="FILE", help="write the accelerator's rows here as they end")
    add("--data", type=Path, default=os.environ.get("TOPICA_DATA", "../shared/data"))
    parser.set_defaults(seed=1)
    args = parser.parse_args()
    warnings.filterwarnings("ignore", "The fit did not converge")
    table = pd.DataFrame(jobs[args.job](args))
    if "method" in table:  # a method's speed and its fit end at different times
        keys = ["model", "side", "method"]
        table = table.groupby(keys, sort=False, dropna=False).last().reset_index()
    print(harness.describe_machine(), table.round(3).to_string(index=False), sep="\n\n")


if __name__ == "__main__":
    main()

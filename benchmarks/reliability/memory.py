"""The memory that a fit is estimated to need, beside the peak that it reaches. It needs Linux.

Each model makes a few passes, in a fresh process, over a generated corpus that takes it a gigabyte
or more. The peak is the growth of resident memory from the call of `fit`.
"""

import argparse
import inspect
import json
import re
import subprocess
import sys
import tempfile
import time
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

TOLERANCE = 0.3
TOKENS = 40  # in a document
SIZES = {"documents": (160_000, 2_000, 100), "words": (10_000, 150_000, 100)}  # and topics
# Unless sizes are given, these grow until the estimate is near the aim.
FIRST, AIM = (8_000, 4_000, 50), 1.55e9
DENSE = "ProdLDA", "InfoCTM"  # a pass costs documents x words, so only the words grow
# Options of the benchmark's jobs beside the usual one, which is two passes of SVI in memory.
JOBS: dict[str, dict[str, Any]] = {
    "svi": {},
    "minibatch": {"batch_size": 8192},
    "disk": {"max_passes": 1},
    "gibbs": {"method": "gibbs", "num_warmup": 2, "num_samples": 10, "num_chains": 1},
}
SEARCH = {"tol": 0.5, "max_passes": 12}  # it settles in ten passes, and then makes two trials


def build(name: str, num_docs: int, num_words: int, num_topics: int) -> tuple[Any, Any]:
    """A model, with the settings that this corpus has a use for; and the corpus."""
    import topica

    kind, corpus = getattr(topica, name), generate(name, num_docs, num_words, num_topics)
    words, parameters = corpus.vocabulary, inspect.signature(kind).parameters
    known = {
        "num_topics": num_topics,
        "max_topics": num_topics,
        "prevalence": "~ C(party) + C(year)",
        "author": "author",
        "keywords": {"first": words[:3], "second": words[3:6]},
        "num_residual_topics": 0 if name == "LabeledLDA" else num_topics - 2,
    }
    known |= {x: x for x in ("labels", "outcome", "authors", "links", "sentiment", "debate")}
    known |= {"content": "party"} if name == "SAGE" else {}
    known |= {"tokens": 20} if name == "NarrativeTM" else {}
    known |= {"time": "year"} if name != "KeyATM" else {}
    known |= {"embeddings": "vector"} if name == "ContextualTM" else {}
    if name == "InfoCTM":
        known["dictionary"] = [(word, word) for word in words[::10]]
        corpus = topica.Corpus.stack({"a": corpus, "b": corpus})
    if name == "PolylingualLDA":
        corpus = topica.components.pair_corpora({"a": corpus, "b": corpus})
    return kind(**{x: value for x, value in known.items() if x in parameters}), corpus


def generate(name: str, num_docs: int, num_words: int, num_topics: int) -> Any:
    import pandas as pd

    import topica
    from harness import planted

    length = TOKENS // 5 if name == "BTM" else TOKENS
    counts = planted.generate_in_parallel(num_docs, num_words, num_topics, length)[0]
    rows, rng = np.arange(num_docs), np.random.default_rng(0)
    words = np.array([f"w{i}" for i in range(num_words)], object)
    columns = {"party": rows % 3, "year": 2000 + rows % 5, "author": rows % 6}
    columns |= {"sentiment": rows % 2, "debate": rows % 7, "outcome": rng.normal(size=num_docs)}
    lists = {"LabeledLDA": ("labels", num_topics), "AuthorTopic": ("authors", 500)}
    if found := (lists | {"RTM": ("links", num_docs)}).get(name):
        columns[found[0]] = ((rows[:, None] + [1, 7]) % found[1]).tolist()
    if name == "ContextualTM":
        columns["vector"] = list(rng.standard_normal((num_docs, 384), np.float32))
    if name == "NarrativeTM":
        tokens = np.split(words[np.repeat(counts.indices, counts.data)], counts.sum(1).A1.cumsum())
        return topica.Corpus.from_tokens(map(list, tokens[:-1]), pd.DataFrame(columns))
    return topica.Corpus.from_matrix(counts, words.tolist(), pd.DataFrame(columns))


def options_for(model: Any, job: str) -> dict[str, Any]:
    name, options = type(model).__name__, {"method": "svi", "max_passes": 2} | JOBS[job]
    options |= SEARCH if name in ("HDP", "GSDMM", "HLDA") else {}
    return options | ({"init": "anchors"} if callable(model.default_init) else {})  # no first fit


def choose_sizes(name: str, job: str) -> list[int]:
    """Each fit here ends at its estimate."""
    from topica.inference import driver
    from topica.inference.runtime import footprint, memory

    sizes, grows = np.array(FIRST), [name not in DENSE, True, False]
    sizes[0] = 1000 if name in DENSE else sizes[0]
    model, corpus = build(name, *sizes.tolist())
    with (
        mock.patch.object(memory, "require") as require,
        mock.patch.object(footprint, "COMPILER", (0, 0)),
        mock.patch.object(driver, "fit", side_effect=StopIteration),
        suppress(StopIteration),
    ):
        model.fit(corpus, **options_for(model, job))
    factor = (AIM - footprint.COMPILER[1]) / max(x.args[0] for x in require.call_args_list)
    return [*np.where(grows, np.round(sizes * factor, -3), sizes).astype(int).tolist()]


def resident(key: str) -> int:
    found = re.search(rf"{key}:\s+(\d+) kB", Path("/proc/self/status").read_text())
    assert found
    return 1024 * int(found[1])


def measure(name: str, job: str, sizes: list[int] | None) -> dict[str, Any]:
    import ctypes

    import jax

    import topica
    from topica.inference import driver
    from topica.inference.runtime import memory
    from topica.inference.search import placement
    from topica.inference.svi import coordinate

    def require(size: float, *args: Any, **keywords: Any) -> None:
        estimates.append(size)
        plain_require(size, *args, **keywords)

    def mark(stage: str) -> None:
        """The peak since the last mark."""
        peaks[stage] = max(peaks.get(stage, 0), round((resident("VmHWM") - before) / 1e6))
        Path("/proc/self/clear_refs").write_text("5")

    def stages(run: Any) -> Any:
        run.start.result()
        mark("start")
        for stage in plain_stages(run):
            yield stage
            mark(getattr(stage, "__name__", "sampling"))

    warnings.simplefilter("ignore")
    sizes = sizes or choose_sizes(name, job)
    plain_require, plain_stages, estimates, peaks = memory.require, driver.stages, [], {}
    memory.require, driver.stages = require, stages
    # More of these would take minutes, and no more memory.
    coordinate.HELD_STEPS = placement.FIRST_PASSES = placement.LONG_PASSES = 2
    placement.SWAP_PASSES, placement.REPEATS, placement.FEWEST_SWAPS = 2, 1, 0
    model, corpus = build(name, *sizes)
    options = options_for(model, job)
    with tempfile.TemporaryDirectory() as folder:
        if job == "disk":
            corpus = topica.DiskCorpus.write(corpus, Path(folder) / "corpus")
        jax.devices()
        ctypes.CDLL(None).malloc_trim(0)  # or the fit would reuse what generating has freed
        Path("/proc/self/clear_refs").write_text("5")
        before, began = resident("VmRSS"), time.process_time()
        model.fit(corpus, **options)
        mark("result")
    estimate, peak = round(max(estimates) / 1e6), max(peaks.values())
    record = {"model": name, "job": job, "sizes": sizes, "estimate MB": estimate, "peak MB": peak}
    record |= {"ratio": round(estimate / peak, 2), "CPU s": round(time.process_time() - began)}
    return record | {"stages": {stage: x for stage, x in peaks.items() if x > peak / 3}}


def in_a_process(name: str, job: str, sizes: Any) -> dict[str, Any]:
    script, task = Path(__file__).resolve().parents[1] / "memory.py", json.dumps([name, job, sizes])
    done = subprocess.run([sys.executable, script, "--task", task], capture_output=True, text=True)
    if done.returncode:
        return {"model": name, "did not run": done.stderr.strip().rpartition("\n")[2]}
    return json.loads(done.stdout.splitlines()[-1])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", help="by default all")
    parser.add_argument("--job", choices=JOBS, default="svi")
    parser.add_argument("--sizes", help=f"one of {', '.join(SIZES)}; or DOCUMENTS,WORDS,TOPICS")
    parser.add_argument("--task", type=json.loads, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.task:
        print(json.dumps(measure(*args.task)))
        return 0
    import topica

    missed = 0
    for name in args.models or topica.models.__all__:
        sizes = args.sizes and (SIZES.get(args.sizes) or json.loads(f"[{args.sizes}]"))
        record = in_a_process(name, args.job, sizes)
        missed += (
            record.get("peak MB", 1000) >= 1000 and abs(record.get("ratio", 0) - 1) > TOLERANCE
        )
        print(json.dumps(record), flush=True)
    return int(missed > 0)

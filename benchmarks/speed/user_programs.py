"""The programs of docs/writing-a-model.md, timed against the built-in LDA."""

import argparse
import ast
import re
import time
import warnings
from pathlib import Path

import jax
import numpy as np
import pandas as pd

import topica

GUIDE = Path(__file__).parents[2] / "docs" / "writing-a-model.md"
NUM_AUTHORS, LENGTH = 200, 150


def programs() -> dict:
    """The guide's imports and functions, without its fits."""
    code = "".join(re.findall(r"```python\n(.*?)```", GUIDE.read_text("utf-8"), re.DOTALL))
    kept = [x for x in ast.parse(code).body if isinstance(x, ast.Import | ast.FunctionDef)]
    names: dict = {}
    exec(compile(ast.Module(kept, []), str(GUIDE), "exec"), names)
    return names


def generate(num_docs: int, num_words: int, num_topics: int) -> topica.Corpus:
    rng = np.random.default_rng(0)
    topics = rng.dirichlet(np.full(num_words, 0.05), num_topics)
    author = rng.integers(NUM_AUTHORS, size=num_docs)
    interests = rng.dirichlet(np.full(num_topics, 0.3), NUM_AUTHORS)
    shares = rng.gamma(0.02 + 3 * interests[author])
    shares /= shares.sum(1, keepdims=True)
    stars = rng.normal(shares @ rng.normal(0, 2, num_topics), 0.4)
    metadata = pd.DataFrame({"author": [f"a{i}" for i in author], "stars": stars})
    counts = rng.multinomial(LENGTH, shares @ topics)
    return topica.Corpus.from_matrix(counts, [f"w{j}" for j in range(num_words)], metadata=metadata)


def timed(model: topica.Model, corpus: topica.Corpus, **options) -> tuple[float, int]:
    start = time.perf_counter()
    fit = model.fit(corpus, progress=False, **options)
    return time.perf_counter() - start, len(fit.history)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--docs", type=int, default=4000)
    parser.add_argument("--words", type=int, default=2000)
    parser.add_argument("--topics", type=int, default=20)
    parser.add_argument("--passes", type=int, default=100, help="over which one pass is timed")
    args = parser.parse_args()
    warnings.filterwarnings("ignore", "The fit did not converge")
    jax.config.update("jax_enable_compilation_cache", False)
    corpus, names = generate(args.docs, args.words, args.topics), programs()
    models = {"built-in LDA": topica.LDA(args.topics)}
    models |= {
        n: topica.Model(names[n], args.topics) for n in ("lda", "author_topic", "supervised")
    }
    topica.LDA(2).fit(generate(20, 10, 2), max_passes=1)  # imports and the back end's start
    print("| Program | First fit, s | Refit, s | Passes | A pass, ms |\n|---|---|---|---|---|")
    base = None
    for name, model in models.items():
        first, passes = timed(model, corpus)
        again = timed(model, corpus)[0]
        # The difference leaves out the start, and all else that a fit does once.
        short, long = (
            min(timed(model, corpus, max_passes=count, tol=0)[0] for _ in range(2))
            for count in (10, 10 + args.passes)
        )
        row = np.array([first, again, 1000 * (long - short) / args.passes])
        base = row if base is None else base
        cells = [f"{x:.2f} ({ratio:.2f}x)" for x, ratio in zip(row, row / base, strict=True)]
        print(f"| {name} | {cells[0]} | {cells[1]} | {passes} | {cells[2]} |", flush=True)

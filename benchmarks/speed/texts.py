"""The time and memory of counting raw texts, beside scikit-learn's CountVectorizer."""

import argparse
import multiprocessing
import re
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from harness import corpora, reporting
from libraries.worker import peak_bytes

PEER = "CountVectorizer"
BUILDERS = PEER, "topica", "topica, phrases"
FUNCTION_WORDS = "the of and to in a that is for it as with on be by this are from at or"


def generated(length: int, data: Path) -> Iterator[str]:
    """Sentences of Zipf-distributed words, whose vocabulary keeps growing as real text's does."""
    rng = np.random.default_rng(0)
    letters = rng.choice(list("abcdefghijklmnopqrstuvwxyz"), (500_000, 10)).view("U10").ravel()
    words = FUNCTION_WORDS.split() + [word[: 4 + i % 7] for i, word in enumerate(letters.tolist())]
    cumulative = np.cumsum((np.arange(len(words)) + 2.7) ** -1.2)
    while True:
        size = 1 + rng.poisson(length)
        ranks = np.searchsorted(cumulative, rng.random(size) * cumulative[-1])
        marks = rng.choice(["", ",", "."], size, p=[0.88, 0.07, 0.05])
        text = " ".join(words[rank] + mark for rank, mark in zip(ranks, marks, strict=True))
        yield ". ".join(map(str.capitalize, text.split(". ")))


def speeches(length: int, data: Path) -> Iterator[str]:
    """Sentences drawn at random from the State of the Union addresses."""
    texts = pd.read_csv(data / "sotu" / "docs.csv.gz")["text"]
    sentences = [" ".join(x.split()) for text in texts for x in re.split(r"(?<=[.!?])\s", text)]
    rng = np.random.default_rng(0)
    while True:
        yield " ".join(sentences[i] for i in rng.integers(len(sentences), size=length // 28))


TEXTS = {"articles": (generated, 300), "posts": (generated, 20), "sotu": (speeches, 300)}


def write(path: Path, texts: Iterator[str], megabytes: float) -> None:
    with path.open("wb") as file:
        while file.tell() < megabytes * 1e6:
            file.write(next(texts).encode() + b"\n")


def builder(name: str) -> Callable[[list[str]], Any]:
    """Both libraries remove English stop words, and the words of a single document."""
    if name == PEER:
        from sklearn.feature_extraction.text import CountVectorizer

        return CountVectorizer(stop_words="english", min_df=2).fit_transform
    from topica import Corpus

    return lambda texts: Corpus.from_texts(texts, phrases="phrases" in name, min_df=2)


def measure(name: str, path: Path) -> tuple[float, int]:
    """CPU seconds, and the rise in peak memory, once the imports and the texts are loaded."""
    warnings.simplefilter("ignore")
    build = builder(name)
    build(["Oak, elm and ash.", "Oak and (fir)."])
    with path.open(encoding="utf-8") as file:
        texts = [line.rstrip() for line in file]
    before, start = peak_bytes(), time.process_time()
    build(texts)
    return time.process_time() - start, peak_bytes() - before


def best(name: str, path: Path, repeats: int) -> np.ndarray:
    runs = []
    for _ in range(repeats):
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            runs.append(pool.apply(measure, (name, path)))
    return np.min(runs, 0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("texts", nargs="*", default=list(TEXTS), help=f"of {', '.join(TEXTS)}")
    parser.add_argument("--megabytes", type=float, nargs="+", default=[5, 50])
    parser.add_argument("--repeats", type=int, default=3, help="the least of which is shown")
    corpora.add_data(parser)
    args = parser.parse_args()
    print(reporting.describe_machine(), end="\n\n")
    print("| Texts | MB | Builder | CPU, s | Added memory, MB |\n|---|---|---|---|---|")
    for texts in args.texts:
        if texts == "sotu" and not (args.data / texts).is_dir():
            continue
        for megabytes in args.megabytes:
            with tempfile.TemporaryDirectory() as folder:
                make, length = TEXTS[texts]
                write(path := Path(folder) / "texts.txt", make(length, args.data), megabytes)
                rows = {name: best(name, path, args.repeats) for name in BUILDERS}
            for name, (seconds, size) in rows.items():
                slower, larger = rows[name] / np.maximum(rows[PEER], 1e-3)
                cells = f"{seconds:.2f} ({slower:.2f}x) | {size / 1e6:.0f} ({larger:.2f}x)"
                print(f"| {texts} | {megabytes:g} | {name} | {cells} |", flush=True)

"""Agreement and speed of coherence beside gensim's CoherenceModel. See docs/evaluation.md."""

import argparse
import time
from collections.abc import Callable
from functools import partial

import gensim
import numpy as np
import pandas as pd
from sklearn.decomposition import NMF

import harness
import topica

# gensim's name, and the same measure here
MEASURES = {"u_mass": ("umass", None), "c_npmi": ("npmi", 10), "c_v": ("c_v", 110)}


def timed(function: Callable[[], object], seconds: float) -> tuple[np.ndarray, float]:
    """The result, and the least time taken in as many runs as begin within `seconds`."""
    times: list[float] = []
    while not times or sum(times) < seconds:
        start = time.perf_counter()
        result = function()
        times.append(time.perf_counter() - start)
    return np.asarray(result), min(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    harness.add_data(parser)
    parser.add_argument("--every", type=int, default=4, help="windows read every nth passage")
    parser.add_argument("--topics", type=int, default=20)
    parser.add_argument("--seconds", type=float, default=1, help="repeat each timing this long")
    args = parser.parse_args()
    if not (files := sorted((args.data / "sotu").glob("docs.csv*"))):
        parser.error(f"{args.data / 'sotu'} is absent: set TOPICA_DATA")

    # Passages of 500 words are long enough for c_v's window to slide.
    speeches = (text.split() for text in pd.read_csv(files[0])["text"])
    passages = [" ".join(s[i : i + 500]) for s in speeches for i in range(0, len(s), 500)]
    corpus = topica.Corpus.from_texts(passages, min_df=5)
    tokens = np.array(corpus.vocabulary, dtype=object)[corpus._order.ids]
    texts = [part.tolist() for part in np.split(tokens, corpus._order.offsets[1:-1])]
    weights = NMF(args.topics, init="nndsvda", tol=1e-2, random_state=0).fit(corpus.counts)
    fit = topica.Topics(weights.components_, corpus.vocabulary)
    # Each library starts from its own prepared corpus.
    dictionary = gensim.corpora.Dictionary(texts)
    bags = [dictionary.doc2bow(text) for text in texts]

    def with_gensim(name: str) -> list[float]:
        source = {"corpus": bags} if name == "u_mass" else {"texts": texts[:: args.every]}
        return gensim.models.CoherenceModel(
            topics=fit.top_words(10), dictionary=dictionary, coherence=name, topn=10, **source
        ).get_coherence_per_topic()

    print(f"{harness.describe_machine()}, gensim {gensim.__version__}\n{corpus}\n")
    print("| Measure | Passages | Largest gap | gensim, s | topica, s | Speed-up ", end="")
    print("| Mean | With exact windows |")
    print("|---" * 8 + "|")
    for name, (measure, window) in MEASURES.items():
        part = corpus.subset(slice(None, None, args.every)) if window else corpus
        score = partial(topica.coherence, fit, part, measure, window=window)
        theirs, slow = timed(partial(with_gensim, name), args.seconds)
        ours, fast = timed(score, args.seconds)
        print(
            f"| {name} | {len(part)} | {np.abs(ours - theirs).max():.1e} | {slow:.3f} | {fast:.3f} "
            f"| {slow / fast:.0f}x | {ours.mean():.3f} | {score(exact_windows=True).mean():.3f} |",
            flush=True,
        )

"""Whether search_k recommends the planted number of topics. See docs/evaluation.md."""

import argparse

import numpy as np

import topica

NUM_DOCS, NUM_WORDS, LENGTH = 500, 300, 60


def simulate(num_topics: int, seed: int) -> topica.Corpus:
    rng = np.random.default_rng([num_topics, seed])
    topic_word = rng.dirichlet(np.full(NUM_WORDS, 0.05), num_topics)
    shares = rng.dirichlet(np.full(num_topics, 0.2), NUM_DOCS)
    counts = rng.multinomial(1 + rng.poisson(LENGTH, NUM_DOCS), shares @ topic_word)
    return topica.Corpus.from_matrix(counts, [f"w{j}" for j in range(NUM_WORDS)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--corpora", type=int, default=1, help="for each planted number")
    args = parser.parse_args()
    print("| Planted | Tried | Recommended |\n|---|---|---|")
    for planted in 4, 6, 12:
        ks = [planted - 1, planted, planted + 1, 2 * planted]
        found = [
            topica.search_k(simulate(planted, seed), ks, progress=False).best_k
            for seed in range(args.corpora)
        ]
        print(f"| {planted} | {str(ks)[1:-1]} | {str(found)[1:-1]} |", flush=True)

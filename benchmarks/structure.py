"""Whether HDP and HLDA find planted structure. See docs/models/structure.md."""

import argparse
import itertools
import warnings
from collections.abc import Sequence

import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_rand_score

import topica

WORDS = 30  # of each planted topic's own
# For each domain, its number of leaves.
SHAPES = ((3, 3, 3), (3, 2), (2, 2, 2, 2), (5, 2, 3), (4, 1, 2))


def corpus_of(rng: np.random.Generator, rates: np.ndarray, length: int) -> topica.Corpus:
    counts = rng.multinomial(length, rates / rates.sum(1, keepdims=True))
    return topica.Corpus.from_matrix(counts, [f"w{i}" for i in range(rates.shape[1])])


def own_words(rng: np.random.Generator, size: int) -> np.ndarray:
    """(size, size * WORDS): each topic has its own words, of uneven frequency."""
    return np.kron(np.eye(size), np.ones(WORDS)) * rng.dirichlet([2] * WORDS, size).ravel()


def flat(num_topics: int, common: float, seed: int) -> topica.Corpus:
    """800 documents of 100 tokens, whose topics give `common` of their mass to shared words."""
    rng = np.random.default_rng([seed, num_topics])
    topics = own_words(rng, num_topics + 1)
    shares = rng.dirichlet(np.full(num_topics, 1 / num_topics), 800)
    return corpus_of(rng, shares @ ((1 - common) * topics[1:] + common * topics[0]), 100)


def tree(shape: Sequence[int], seed: int) -> tuple[topica.Corpus, np.ndarray]:
    """600 documents of 80 tokens on leaves of uneven size, and their (600, 3) paths."""
    rng = np.random.default_rng([seed, *shape])
    domains = 1 + np.repeat(np.arange(len(shape)), shape)
    paths = np.column_stack([0 * domains, domains, 1 + len(shape) + np.arange(len(domains))])
    paths = rng.choice(paths, 600, p=rng.dirichlet([8] * len(paths)))
    along = own_words(rng, 1 + len(shape) + len(domains))[paths]
    return corpus_of(rng, np.einsum("dl,dlv->dv", rng.dirichlet([4] * 3, 600), along), 80), paths


def hdp(seeds: Sequence[int]) -> pd.DataFrame:
    rows = []
    for size, common, concentration in itertools.product((4, 6, 10, 20), (0, 1 / 3), (0.1, 1, 10)):
        fits = (
            topica.HDP(40, concentration=concentration, seed=seed).fit(flat(size, common, seed))
            for seed in seeds
        )
        found = [fit.num_topics for fit in fits]
        passed = all(abs(k - size) <= 1 for k in found)
        rows.append((size, round(common, 2), concentration, found, passed))
    return pd.DataFrame(rows, columns=["planted", "common", "concentration", "found", "passed"])


def hlda(seeds: Sequence[int]) -> pd.DataFrame:
    rows = []
    for shape, seed in itertools.product(SHAPES, seeds):
        corpus, paths = tree(shape, seed)
        fit = topica.HLDA(seed=seed).fit(corpus)
        ari = [adjusted_rand_score(paths[:, level], fit.doc_paths[:, level]) for level in (1, 2)]
        # Of the tokens of each domain's own words, the share that inner nodes explain. With one
        # leaf, a domain's words cannot be told from the leaf's.
        tokens = fit.doc_topic.sum(0)[:, None] * fit.topic_word
        shared = np.isin(
            np.arange(corpus.num_words) // WORDS, 1 + np.flatnonzero(np.array(shape) > 1)
        )
        inner = tokens[fit.tree["level"] == 1][:, shared].sum() / tokens[:, shared].sum()
        planted = 1 + len(shape) + sum(shape)
        passed = min(*ari, inner) >= 0.9 and fit.num_topics <= 1.25 * planted
        rows.append((shape, seed, planted, fit.num_topics, *ari, inner, passed))
    columns = ["leaves", "seed", "planted", "found", "ARI 1", "ARI 2", "inner", "passed"]
    return pd.DataFrame(rows, columns=columns)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", choices=["hdp", "hlda"])
    parser.add_argument("--seeds", type=int, nargs="+", default=range(5))
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    table = {"hdp": hdp, "hlda": hlda}[args.model](args.seeds)
    print(table.round(3).to_string(index=False))
    return int(not table["passed"].all())


if __name__ == "__main__":
    raise SystemExit(main())

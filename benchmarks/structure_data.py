"""Planted corpora whose number of topics, or whose tree, is to be found."""

from typing import Any

import numpy as np

import topica

NUM_WORDS = 400


def mixed(num_topics: int, seed: int, common: float = 0.0) -> tuple[topica.Corpus, np.ndarray]:
    """400 documents of 80 tokens, and their topics, which share `common` of their mass."""
    rng = np.random.default_rng([seed, num_topics])
    topics = rng.dirichlet(np.full(NUM_WORDS, 0.05), num_topics)
    topics = (1 - common) * topics + common * _zipf(rng.permutation(NUM_WORDS)[:40])
    shares = rng.dirichlet(np.full(num_topics, 1 / num_topics), 400)
    return _corpus(rng.multinomial(80, shares @ topics)), topics


def tree(shape: list[Any], seed: int) -> tuple[topica.Corpus, np.ndarray, np.ndarray]:
    """500 documents of 80 tokens, each one's path (D, depth), and each node's topic.

    `shape` lists the root's children: a number is a node with that many leaves, and a list is a
    node with those children. Each node has 15 words of its own, and 2% of noise.
    """
    rng, paths, count = np.random.default_rng(seed), [], 0

    def grow(children: Any, above: list[int]) -> None:
        nonlocal count
        path, count = [*above, count], count + 1
        if not children:
            paths.append(path)
        for child in [0] * children if isinstance(children, int) else children:
            grow(child, path)

    grow(shape, [])
    words = rng.permutation(NUM_WORDS)[: 15 * count].reshape(count, 15)
    topics = 0.98 * np.array([_zipf(own) for own in words]) + 0.02 / NUM_WORDS
    popularity = rng.dirichlet(np.full(len(paths), 8.0))
    chosen = np.array(paths)[rng.choice(len(paths), 500, p=popularity)]
    levels = rng.dirichlet(np.full(chosen.shape[1], 4.0), 500)
    counts = rng.multinomial(80, np.einsum("dl,dlv->dv", levels, topics[chosen]))
    return _corpus(counts), chosen, topics


def _zipf(words: np.ndarray) -> np.ndarray:
    topic = np.zeros(NUM_WORDS)
    topic[words] = 1 / np.arange(3, len(words) + 3)
    return topic / topic.sum()


def _corpus(counts: np.ndarray) -> topica.Corpus:
    return topica.Corpus.from_matrix(counts, [f"w{i}" for i in range(NUM_WORDS)])

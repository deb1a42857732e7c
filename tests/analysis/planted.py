"""Corpora drawn from known topics."""

import numpy as np

from topica.corpus import Corpus


def words(size):
    return [f"w{j}" for j in range(size)]


def block_topics(num_topics, width=30):
    """Topics with Zipf-like weights on disjoint blocks of words, over a faint common floor."""
    weights = 1 / np.arange(3, width + 3)
    topics = np.kron(np.eye(num_topics), weights / weights.sum())
    return 0.98 * topics + 0.02 / topics.shape[1]


def draw(topic_word, num_docs, seed, alpha=0.2, length=60):
    """An LDA corpus; ``alpha`` may have one value a topic."""
    rng = np.random.default_rng(seed)
    shares = rng.dirichlet(np.broadcast_to(alpha, len(topic_word)), num_docs)
    counts = rng.multinomial(1 + rng.poisson(length, num_docs), shares @ topic_word)
    return Corpus.from_matrix(counts, words(topic_word.shape[1]))


def changed_topics():
    """Two sets of topics, which differ as follows.

    A's 0 and 1 stay; 2 is reworded; 3 is removed; 4 splits into B's 3 and 4; 5 and 6 merge into
    B's 5; and B's 6 is new.
    """
    t = block_topics(10)
    a = np.array([t[0], t[1], t[2], t[3], (t[4] + t[5]) / 2, t[6], t[7]])
    b = np.array([t[0], t[1], 0.7 * t[2] + 0.3 * t[9], t[4], t[5], (t[6] + t[7]) / 2, t[8]])
    return a, b

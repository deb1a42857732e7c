"""A corpus of any size with known topics, drawn from LDA without a documents x words array."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
from scipy import sparse

ZIPF_OFFSET = 50  # flattens the head of the frequency curve, as removing stop words does
TOPICS_PER_WORD = 3
CONCENTRATION = 1.0  # the sum of the documents' Dirichlet prior
BLOCK_ENTRIES = 4_000_000  # tokens, or documents x topics, drawn at once
MAX_REPEATS = 20  # tokens a non-zero, beyond which a density counts as out of reach


@dataclass(frozen=True)
class Planted:
    counts: sparse.csr_matrix  # (D, V)
    held_out: sparse.csr_matrix  # further documents from the same topics
    topic_word: sparse.csr_matrix  # (K, V); rows sum to 1
    prevalence: np.ndarray  # (K,): the expected share of each topic


def generate(
    num_docs: int, num_words: int, nonzeros: int, num_topics: int, num_held_out: int, seed: int = 0
) -> Planted:
    """Draw a corpus with about `nonzeros` entries.

    The word of rank r has frequency proportional to 1 / (r + ZIPF_OFFSET), split at random among
    at most TOPICS_PER_WORD topics. The topics depend only on the seed and their own shape.
    """
    if not 1 <= num_topics <= num_words or not 1 <= num_docs <= nonzeros:
        raise ValueError("ask for at least one word a topic and one non-zero a document")
    rng = np.random.default_rng(seed)
    topic_word, prevalence = _draw_topics(rng, num_words, num_topics)

    def draw(size: int, mean_length: float) -> sparse.csr_matrix:
        step = max(1, int(BLOCK_ENTRIES / max(mean_length, num_topics)))
        blocks = [
            _draw_block(rng, topic_word, prevalence, min(step, size - start), mean_length)
            for start in range(0, size, step)
        ]
        return sparse.vstack(blocks, format="csr")

    # Words repeat within a document, so trial runs find the length that gives the density.
    wanted = mean_length = nonzeros / num_docs
    for _ in range(30):
        shortfall = wanted / (draw(2000, mean_length).nnz / 2000)
        mean_length *= shortfall
        if mean_length > MAX_REPEATS * wanted:
            raise ValueError(
                f"topics this sparse cannot fill {wanted:,.0f} of {num_words:,} words a document: "
                "ask for fewer non-zeros, or more words or documents"
            )
        if abs(shortfall - 1) < 0.005:
            break
    return Planted(
        draw(num_docs, mean_length), draw(num_held_out, mean_length), topic_word, prevalence
    )


def generate_in_parallel(
    num_docs: int, num_words: int, num_topics: int, mean_length: float, seed: int = 0
) -> tuple[sparse.csr_matrix, sparse.csr_matrix]:
    """Counts and topics as from `generate`, for a given length. Each block has its own stream."""
    rng = np.random.default_rng(seed)
    topic_word, prevalence = _draw_topics(rng, num_words, num_topics)
    step = max(1, int(BLOCK_ENTRIES / max(mean_length, num_topics)))
    sizes = [min(step, num_docs - start) for start in range(0, num_docs, step)]

    def draw(stream: np.random.Generator, size: int) -> sparse.csr_matrix:
        return _draw_block(stream, topic_word, prevalence, size, mean_length)

    with ThreadPoolExecutor() as pool:
        blocks = list(pool.map(draw, rng.spawn(len(sizes)), sizes))
    return sparse.vstack(blocks, format="csr"), topic_word


def _draw_topics(
    rng: np.random.Generator, num_words: int, num_topics: int
) -> tuple[sparse.csr_matrix, np.ndarray]:
    frequency = 1 / (np.arange(1, num_words + 1) + ZIPF_OFFSET)
    topics = rng.integers(num_topics, size=(num_words, TOPICS_PER_WORD))
    topics[:, 0] = np.arange(num_words) % num_topics  # so that no topic is empty
    mass = frequency[:, None] * rng.dirichlet(np.full(TOPICS_PER_WORD, 0.5), num_words)
    # Columns in order of frequency would flatter the processor's caches.
    columns = np.repeat(rng.permutation(num_words), TOPICS_PER_WORD)
    joint = sparse.csr_matrix((mass.ravel(), (topics.ravel(), columns)), (num_topics, num_words))
    totals = np.asarray(joint.sum(1)).ravel()
    # Using each topic in proportion to its mass keeps the corpus's frequencies on the curve.
    return sparse.diags(1 / totals) @ joint, totals / totals.sum()


def _draw_block(
    rng: np.random.Generator,
    topic_word: sparse.csr_matrix,
    prevalence: np.ndarray,
    size: int,
    mean_length: float,
) -> sparse.csr_matrix:
    spread = rng.gamma(4, size=size)
    lengths = 1 + rng.poisson(max(mean_length - 1, 0) * spread / spread.mean())
    assigned = rng.multinomial(lengths, rng.dirichlet(CONCENTRATION * prevalence, size))
    rows, columns = [], []
    for topic, tokens in zip(topic_word, assigned.T, strict=True):
        rows.append(np.repeat(np.arange(size), tokens))
        columns.append(rng.choice(topic.indices, tokens.sum(), p=topic.data))
    entries = (np.ones(lengths.sum(), np.int32), (np.concatenate(rows), np.concatenate(columns)))
    return sparse.csr_matrix(entries, (size, topic_word.shape[1]))

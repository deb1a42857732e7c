"""What a fit leaves unexplained, as a check for too few topics."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import linalg, sparse
from scipy.sparse.linalg import LinearOperator, svds

from topica.analysis.held_out import has_whole_counts
from topica.corpus import Corpus
from topica.fitted.documents import Documents
from topica.fitted.topics import Topics, as_topics, check_count
from topica.fitted.word_topics import own_topics

LEAST_EXPECTED = 0.1  # below it, a cell's residual says more of the smoothing than of the topics
SHOWN_WORDS = 8
_BLOCK = 2**22  # cells of the dense (documents, words) table at a time


def check_residuals(
    fit: Any, corpus: Corpus, *, num_simulations: int = 39, seed: int = 0
) -> pd.Series:
    """Whether the counts hold more than the fit's topics explain.

    Real texts always do, if only because a word once used tends to recur. So compare the numbers
    between fits, and read the words, rather than raise K until the test passes.

    Parameters
    ----------
    fit
    corpus : Corpus
        The fitted corpus.
    num_simulations, seed : int
        How many corpora to draw from the fit for the test, and their seed.

    Returns
    -------
    Series
        ``dispersion``: Pearson's statistic over its degrees of freedom (Taddy 2012), in the cells
        that expect over 0.1 tokens. It is near 1 for a model that is right, and NaN if the fit has
        more parameters than there are such cells.
        ``singular_value_ratio``: a missing topic leaves a pattern in the residuals. This is their
        largest singular value over its mean in the simulations, and ``p_value`` is its rank there.
        ``words``: those that mark the pattern.
    """
    fit = as_topics(fit)
    fit._require_probabilities("check_residuals")
    shares = fit._require_doc_topic("check_residuals")
    count = check_count(num_simulations, "num_simulations")
    rng = np.random.default_rng(check_count(seed, "seed", 0))
    if not isinstance(corpus, Corpus):
        raise TypeError(f"corpus must be the Corpus that was fitted, not {type(corpus).__name__}.")
    if corpus.vocabulary != fit.vocabulary:
        raise ValueError("check_residuals needs the fitted corpus, and this one has other words.")
    if not has_whole_counts(corpus):
        raise ValueError("check_residuals needs whole counts; this corpus has fractional weights.")
    if min(len(shares), corpus.num_words) <= fit.num_topics + 1:
        raise ValueError(
            f"check_residuals needs more documents and words than the {fit.num_topics} topics, or "
            "no residual is left."
        )
    counts = corpus.counts[Documents(fit, corpus).rows]
    lengths, own = np.asarray(counts.sum(1)).astype(np.int64), own_topics(fit)

    value, vector = _leading_pattern(fit, counts)
    null = [_leading_pattern(fit, _simulate(shares, lengths, *own, rng))[0] for _ in range(count)]
    vector = vector * np.sign((vector**3).sum())  # its sign is arbitrary; take the heavier end
    found = {
        "dispersion": _dispersion(fit, counts, lengths, *own),
        "singular_value_ratio": value / float(np.mean(null)),
        "p_value": (1 + sum(other >= value for other in null)) / (1 + count),
        "words": ", ".join(corpus.vocabulary[j] for j in np.argsort(-vector)[:SHOWN_WORDS]),
    }
    return pd.Series(found, name="residuals")


def _dispersion(
    fit: Topics, counts: Any, lengths: np.ndarray, codes: np.ndarray, topics: np.ndarray
) -> float:
    shares, statistic, cells = fit._require_doc_topic("check_residuals"), 0.0, 0
    for code in np.unique(codes):
        members = np.flatnonzero(codes == code)
        for rows in np.array_split(members, 1 + len(members) * counts.shape[1] // _BLOCK):
            probability = shares[rows] @ topics[code]
            expected = lengths[rows, None] * probability
            used = (expected > LEAST_EXPECTED) & (probability < 1)
            observed, expected = counts[rows].toarray()[used], expected[used]
            statistic += ((observed - expected) ** 2 / (expected * (1 - probability[used]))).sum()
            cells += used.sum()
    # A parameter counts if a token rests on it. A word's must also bear on some cell in use.
    tokens = lengths[:, None] * shares
    free_shares = ((tokens >= 1).sum(1) - 1).clip(0).sum()
    in_use = tokens.max(0)[:, None] * fit.topic_word > LEAST_EXPECTED
    df = cells - free_shares - (in_use & (tokens.sum(0)[:, None] * fit.topic_word >= 1)).sum()
    return float(statistic / df) if df > 0 else np.nan


def _leading_pattern(fit: Topics, counts: Any) -> tuple[float, np.ndarray]:
    """The first singular value, and word vector (V,), of what the topics leave of the counts.

    Counts are scaled as in correspondence analysis. Taking out the span of the shares and of the
    topics removes the expected counts, and also any shrinkage of them by the priors.
    """
    lengths, totals = (np.asarray(counts.sum(axis), float) for axis in (1, 0))
    # The mean total is added, since otherwise one rare word's repeats would outweigh any topic.
    by_doc, by_word = np.maximum(lengths, 1) ** -0.5, (totals + totals.mean()) ** -0.5
    scaled = sparse.csr_array(counts.multiply(by_doc[:, None]).multiply(by_word))
    shares = linalg.orth(fit._require_doc_topic("check_residuals") / by_doc[:, None])
    topics = linalg.orth((fit.topic_word * by_word).T)

    def outside(basis: np.ndarray, x: np.ndarray) -> np.ndarray:
        return x - basis @ (basis.T @ x)

    residuals = LinearOperator(
        scaled.shape,
        matvec=lambda x: outside(shares, scaled @ outside(topics, x)),
        rmatvec=lambda x: outside(topics, scaled.T @ outside(shares, x)),
        dtype=float,
    )
    start = np.random.default_rng(0).normal(size=min(scaled.shape))
    _, (value,), (vector,) = svds(residuals, 1, tol=1e-2, v0=start)
    return float(value), vector


def _simulate(
    shares: np.ndarray,
    lengths: np.ndarray,
    codes: np.ndarray,
    topics: np.ndarray,
    rng: np.random.Generator,
) -> sparse.csr_array:
    """Counts (D, V) of documents with these shares (D, K), and their groups' topics (G, K, V)."""
    tokens = rng.multinomial(lengths, shares / shares.sum(1, keepdims=True))
    rows, columns = [], []
    for code in np.unique(codes):
        members = np.flatnonzero(codes == code)
        for own, topic in zip(tokens[members].T, topics[code], strict=True):
            rows.append(np.repeat(members, own))
            totals = rng.multinomial(own.sum(), topic / topic.sum())
            columns.append(rng.permutation(np.repeat(np.arange(len(topic)), totals)))
    cells = np.concatenate(rows), np.concatenate(columns)
    return sparse.csr_array((np.ones(len(cells[0])), cells), (len(shares), topics.shape[-1]))

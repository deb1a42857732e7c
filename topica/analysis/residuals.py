"""The dispersion of a fit's residuals, as a check for too few topics (Taddy 2012)."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtr

from topica.analysis.held_out import has_whole_counts
from topica.corpus import Corpus
from topica.fitted.documents import Documents
from topica.fitted.topics import as_topics
from topica.fitted.word_topics import own_topics

LEAST_EXPECTED = 0.01  # Taddy's bound on the cells that count
_BLOCK = 2**22  # cells of the dense (documents, words) table at a time


def check_residuals(fit: Any, corpus: Corpus) -> pd.Series:
    """Whether the counts scatter more around the fit than its multinomials allow (Taddy 2012).

    The dispersion is Pearson's statistic over its degrees of freedom. It is about 1 if the model
    is right, and larger if topics are missing. In real texts a word once used tends to recur, which
    raises it at any K, so compare it between fits rather than wait for it to reach 1.

    Parameters
    ----------
    fit
    corpus : Corpus
        The fitted corpus.

    Returns
    -------
    Series
        ``dispersion``, ``df``, and the one-sided ``p_value`` of a dispersion of 1. Both the
        statistic and ``df`` cover the cells with an expected count above 0.01, and ``df`` is less
        one for each share and each topic's word that rests on a token or more.
    """
    fit = as_topics(fit)
    fit._require_probabilities("check_residuals")
    shares = fit._require_doc_topic("check_residuals")
    if not isinstance(corpus, Corpus):
        raise TypeError(f"corpus must be the Corpus that was fitted, not {type(corpus).__name__}.")
    if corpus.vocabulary != fit.vocabulary:
        raise ValueError("check_residuals needs the fitted corpus, and this one has other words.")
    if not has_whole_counts(corpus):
        raise ValueError("check_residuals needs whole counts; this corpus has fractional weights.")
    counts = corpus.counts[Documents(fit, corpus).rows]
    lengths, (codes, topics) = np.asarray(counts.sum(1), float), own_topics(fit)

    statistic = cells = variance = 0.0
    for code in np.unique(codes):
        members = np.flatnonzero(codes == code)
        for rows in np.array_split(members, 1 + len(members) * corpus.num_words // _BLOCK):
            probability = shares[rows] @ topics[code]
            expected = lengths[rows, None] * probability
            used = (expected > LEAST_EXPECTED) & (probability < 1)
            observed, expected = counts[rows].toarray()[used], expected[used]
            statistic += ((observed - expected) ** 2 / (expected * (1 - probability[used]))).sum()
            cells += used.sum()
            # A chi-squared term's variance of 2 holds only where the expected count is large.
            variance += (2 + 1 / expected).sum()

    tokens = lengths[:, None] * shares
    free_shares = ((tokens >= 1).sum(1) - 1).clip(0).sum()
    df = cells - free_shares - (tokens.sum(0)[:, None] * fit.topic_word >= 1).sum()
    if df <= 0:
        raise ValueError(
            "The fit has more parameters than the corpus has counts to test it with, so its "
            "residuals say nothing. Use held-out perplexity, as search_k does."
        )
    p_value = ndtr((df - statistic) / np.sqrt(variance))
    return pd.Series({"dispersion": statistic / df, "df": df, "p_value": p_value}, name="residuals")

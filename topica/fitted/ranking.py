"""Scores that order the words of a topic, and the cosine between topics."""

import numpy as np

RANKINGS = ("prob", "frex", "lift", "score")
_TINY = np.finfo(np.float64).tiny


def top_indices(scores: np.ndarray, n: int) -> np.ndarray:
    """Columns of the ``n`` largest scores of each row, best first; ties keep column order."""
    n = min(n, scores.shape[1])
    top = np.empty((len(scores), n), np.intp)
    for k, row in enumerate(scores):
        candidates = np.flatnonzero(row >= np.partition(row, -n)[-n])
        top[k] = candidates[np.argsort(-row[candidates], kind="stable")[:n]]
    return top


def floor_ties(topic_word: np.ndarray) -> np.ndarray:
    """(K, V): the words that lie at each topic's lowest probability, up to rounding."""
    return topic_word <= 1.001 * topic_word.min(1, keepdims=True)


def word_scores(topic_word: np.ndarray, by: str, word_counts: np.ndarray | None) -> np.ndarray:
    """Score every word in every topic.

    Parameters
    ----------
    topic_word : ndarray (K, V)
    by : {"prob", "frex", "lift", "score"}
    word_counts : ndarray (V,) or None
        Corpus totals. Without them FREX is not shrunk and lift is relative to the mean topic.

    Returns
    -------
    ndarray (K, V)
        Larger is more characteristic. Under FREX, lift and score, a word that the corpus never
        used comes last: its probability is the prior's alone.
    """
    if by not in RANKINGS:
        raise ValueError(f"by={by!r} is not a word ranking; use one of {', '.join(RANKINGS)}.")
    if by == "prob":
        return topic_word
    if by == "frex":
        scores = frex(topic_word, 0.5, word_counts)
    elif by == "lift":  # Taddy (2012)
        base = topic_word.mean(0) if word_counts is None else word_counts / word_counts.sum()
        scores = np.divide(topic_word, base, out=np.zeros_like(topic_word), where=base > 0)
    else:  # Blei and Lafferty (2009)
        # R stm's floor for the log of zero, so that the two order words alike.
        log = np.log(topic_word, out=np.full_like(topic_word, -1000.0), where=topic_word > 0)
        scores = topic_word * (log - log.mean(0))
    return scores if word_counts is None else np.where(word_counts > 0, scores, -np.inf)


def frex(topic_word: np.ndarray, weight: float, word_counts: np.ndarray | None) -> np.ndarray:
    """Harmonic mean of a word's ranks in exclusivity and frequency (Bischof and Airoldi 2012).

    ``weight`` goes to exclusivity. With ``word_counts`` (V,), a rare word's split among topics is
    shrunk towards an even one, so that a word seen twice does not count as fully exclusive.
    """
    from scipy.stats import rankdata

    num_topics, num_words = topic_word.shape
    total = topic_word.sum(0)
    share = np.divide(topic_word, total, out=np.zeros_like(topic_word), where=total > 0)
    if word_counts is not None:
        # James-Stein intensity (Hausser and Strimmer 2009): variance over squared bias.
        bias = (word_counts - 1) * ((share - 1 / num_topics) ** 2).sum(0)
        variance = (share * (1 - share)).sum(0)
        pull = np.divide(variance, bias, out=np.ones(num_words), where=bias > 0).clip(0, 1)
        share = pull / num_topics + (1 - pull) * share
    exclusive, frequent = (rankdata(x, axis=1) / num_words for x in (share, topic_word))
    return 1 / (weight / exclusive + (1 - weight) / frequent)


def cosine(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Cosine of each row of ``a`` (K, V) with each row of ``b`` (J, V); 0 for a zero row."""
    a, b = (x / np.maximum(np.linalg.norm(x, axis=1, keepdims=True), _TINY) for x in (a, b))
    return (a @ b.T).clip(-1, 1)

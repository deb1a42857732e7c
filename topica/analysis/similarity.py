"""How alike topics are, on a scale from 0 to 1, with words matched by name."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse
from scipy.special import entr

from topica.analysis.inputs import check_share, columns_of
from topica.corpus.messages import some, warn
from topica.fitted.ranking import cosine, top_indices
from topica.fitted.topics import Topics

# Any two topics of one corpus share its common words, which lifts Jensen-Shannon the most.
THRESHOLDS = {"cosine": 0.5, "jensen-shannon": 0.6, "jaccard": 0.2}
JACCARD_WORDS = 25


def resolve(metric: str | None, threshold: float | None) -> tuple[str, float]:
    """The metric and threshold, with defaults filled in."""
    metric = "cosine" if metric is None else metric
    if not isinstance(metric, str) or metric not in THRESHOLDS:
        raise ValueError(f"metric={metric!r} is unknown; use one of {', '.join(THRESHOLDS)}.")
    return metric, THRESHOLDS[metric] if threshold is None else check_share(threshold, "threshold")


def similarity(a: Topics, b: Topics, metric: str) -> np.ndarray:
    """The (Ka, Kb) similarities. A word that one fit lacks has probability 0 there."""
    if metric == "jaccard":
        return jaccard(leading_words(a, JACCARD_WORDS), leading_words(b, JACCARD_WORDS))
    vocabulary = all_words([a, b])
    first, second = (on_vocabulary(fit, vocabulary) for fit in (a, b))
    if metric == "cosine":
        return np.abs(cosine(first, second))  # the sign of a signed topic is arbitrary
    for fit in a, b:
        fit._require_probabilities("metric='jensen-shannon'")
    mixed = np.array([entr((row + second) / 2).sum(1) for row in first])
    divergence = mixed - np.add.outer(entr(first).sum(1), entr(second).sum(1)) / 2
    return (1 - divergence / np.log(2)).clip(0, 1)


def jaccard(a: Sequence[Sequence[str]], b: Sequence[Sequence[str]]) -> np.ndarray:
    """Shared words over all words, for each list of ``a`` with each list of ``b``."""
    lists = [*a, *b]
    words = [word for row in lists for word in row]
    sizes = np.array([len(row) for row in lists])
    where = np.repeat(np.arange(len(lists)), sizes), columns_of(words, words)
    member = sparse.csr_array((np.ones(len(words)), where))
    shared = (member[: len(a)] @ member[len(a) :].T).toarray()
    return shared / (np.add.outer(sizes[: len(a)], sizes[len(a) :]) - shared)


def leading_words(fit: Topics, n: int) -> list[list[str]]:
    """Each topic's ``n`` heaviest words, of either sign."""
    vocabulary = fit.vocabulary
    return [[vocabulary[j] for j in row] for row in top_indices(np.abs(fit.topic_word), n)]


def all_words(fits: Sequence[Topics]) -> list[str]:
    """The union of the vocabularies, in order of first appearance."""
    return list(dict.fromkeys(word for fit in fits for word in fit.vocabulary))


def on_vocabulary(fit: Topics, vocabulary: list[str]) -> np.ndarray:
    """``topic_word`` with the given columns, which are zero for words that the fit lacks."""
    columns = columns_of(vocabulary, fit.vocabulary)
    return np.where(columns >= 0, fit.topic_word[:, columns], 0.0)


def check_overlap(a: Topics, b: Topics, metric: str) -> None:
    """Refuse or warn where the vocabularies, not the topics, would decide the similarities."""
    shares = []
    for fit, other in (a, b), (b, a):
        weight = np.abs(fit.topic_word).sum(0)
        shared = columns_of(fit.vocabulary, other.vocabulary) >= 0
        if not shared.any():
            raise ValueError(
                f"The fits share no word: one has {some(a.vocabulary, 3)} and the other "
                f"{some(b.vocabulary, 3)}. Words are matched by name, so prepare both alike."
            )
        shares.append(weight[shared].sum() / (weight.sum() or 1.0))
    if min(shares) < 0.5:
        warn(
            f"Only {min(shares):.0%} of one fit's weight is on words that the other has, which "
            "lowers every similarity. Check that stemming, letter case and stop words match."
        )
    if metric == "jaccard":
        warn_if_crowded(JACCARD_WORDS, min(len(a.vocabulary), len(b.vocabulary)))


def warn_if_crowded(n: int, num_words: int) -> None:
    """Warn where lists of ``n`` words overlap by chance about as much as a match requires."""
    if 3 * n > num_words:
        warn(
            f"Lists of {min(n, num_words)} top words from a vocabulary of {num_words} overlap by "
            "chance, so Jaccard similarity will match unrelated topics. Compare the fits by cosine."
        )

"""How far topics keep their words to themselves."""

from typing import Any

import numpy as np
import pandas as pd

from topica.analysis.inputs import by_topic, check_share
from topica.fitted.ranking import frex, top_indices
from topica.fitted.topics import as_topics, check_count


def exclusivity(fit: Any, n: int = 10, weight: float = 0.7) -> pd.Series:
    """The summed FREX score of each topic's most probable words (Roberts et al. 2014).

    Parameters
    ----------
    fit : fit, Topics or (topic_word, vocabulary)
    n : int
        Words a topic. The result lies between 0 and ``n``; higher is more exclusive.
    weight : float
        FREX's weight on exclusivity, against frequency. The defaults are those of R's stm.

    Returns
    -------
    Series (K,)
        Indexed by topic number.
    """
    topics = as_topics(fit)
    topics._require_probabilities("exclusivity")
    top = top_indices(topics.topic_word, check_count(n, "n"))
    scores = frex(topics.topic_word, check_share(weight, "weight"), None)
    values = np.take_along_axis(scores, top, axis=1).sum(1)
    return by_topic(values, "exclusivity", n=top.shape[1], weight=weight)


def diversity(fit: Any, n: int = 25) -> float:
    """The share of distinct words among all topics' top ``n`` (Dieng, Ruiz and Blei 2020).

    It is 1 when no two topics share a top word, and 1/K when all have the same ones.
    """
    top = top_indices(as_topics(fit).topic_word, check_count(n, "n"))
    return len(np.unique(top)) / top.size

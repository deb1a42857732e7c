"""The calibration benchmark's planted corpora.

Each corpus has 400 documents, 200 words and 5 topics. The covariate x raises topic 0 and lowers
topic 1, and z does nothing.
"""

import functools
import warnings
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import softmax

import topica

NUM_DOCS, NUM_WORDS, NUM_TOPICS = 400, 200, 5
FORMULA = "~ x + z"
ALPHA, LOGIT_SD, LOGIT_EFFECT = 0.3, 2.0, 0.9
BURSTINESS = 50.0  # the concentration of a document's own word probabilities
DIRECTION = np.array([1.0, -1.0, 0.0, 0.0, 0.0])
WORDS = [f"w{j}" for j in range(NUM_WORDS)]


class Design(NamedTuple):
    eta: float  # of the planted topics: 0.1 separates them, and at 1 they overlap
    length: int
    num_topics: int = NUM_TOPICS  # fitted
    bursty: bool = False


DESIGNS = {
    "separated-15": Design(0.1, 15),
    "separated-100": Design(0.1, 100),
    "overlapping-100": Design(1.0, 100),
    "overlapping-15": Design(1.0, 15),
    "twice-the-topics": Design(0.1, 100, num_topics=2 * NUM_TOPICS),
    "bursty": Design(0.1, 100, bursty=True),
}
MODELS = "LDA", "DMR", "STM"


class Planted(NamedTuple):
    corpus: topica.Corpus
    topic_word: np.ndarray  # (K, V)
    doc_topic: np.ndarray  # (D, K)
    effect: np.ndarray  # (K,) of x on the population's mean shares


def plant(model: str, design: str, replicate: int) -> Planted:
    """Shares are logistic-normal for STM, and else Dirichlet."""
    eta, length, _, bursty = DESIGNS[design]
    topics = np.random.default_rng(1).dirichlet(np.full(NUM_WORDS, eta), NUM_TOPICS)
    rng = np.random.default_rng([length, replicate])
    x, z = np.arange(NUM_DOCS) % 2, rng.permutation(NUM_DOCS) % 2
    shares = _shares(rng, x, model == "STM")
    rates = shares @ topics
    if bursty:
        rates = rng.gamma(BURSTINESS * rates) + 1e-300
    counts = rng.multinomial(length, rates / rates.sum(1, keepdims=True))
    metadata = pd.DataFrame({"x": x, "z": z}, dtype=float)
    corpus = topica.Corpus.from_matrix(counts, WORDS, metadata=metadata)
    return Planted(corpus, topics, shares, _effect(model == "STM"))


def fitted(model: str, design: str, replicate: int, method: str) -> Any:
    """The model's fit at its defaults."""
    settings = {} if model == "LDA" else {"prevalence": FORMULA}
    unfitted = getattr(topica, model)(DESIGNS[design].num_topics, seed=replicate, **settings)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return unfitted.fit(plant(model, design, replicate).corpus, method=method, progress=False)


def _shares(rng: np.random.Generator, x: np.ndarray, logistic_normal: bool) -> np.ndarray:
    shift = np.outer(x, DIRECTION)
    if logistic_normal:
        return softmax(LOGIT_EFFECT * shift + LOGIT_SD * rng.standard_normal(shift.shape), axis=1)
    weights = rng.gamma(ALPHA * (1 + shift / 2)) + 1e-300
    return weights / weights.sum(1, keepdims=True)


@functools.cache
def _effect(logistic_normal: bool) -> np.ndarray:
    if not logistic_normal:
        return DIRECTION / (2 * NUM_TOPICS)
    treated, control = (
        _shares(np.random.default_rng(0), np.full(400_000, x), True).mean(0) for x in (1, 0)
    )
    return treated - control

"""The calibration benchmark's rows for positions, word contrasts and word evolution."""

from functools import partial

import numpy as np
import pandas as pd
from scipy.special import softmax

import topica
from topica.analysis.alignment import assign
from topica.fitted.ranking import cosine, top_indices

NUM_DOCS, NUM_WORDS, NUM_TOPICS, LENGTH = 300, 200, 3, 100
NUM_AUTHORS, SLOPE_SD, HABIT_SD = 30, 0.5, 0.3
NUM_PERIODS, CHANGE_SD = 5, 0.5
WORDS = [f"w{j}" for j in range(NUM_WORDS)]


def positions(model: str, replicate: int) -> dict[str, float]:
    """Each author also has a liking for each word, which the model knows nothing of."""
    rng = np.random.default_rng([1, replicate])
    logits = _topic_logits(rng, 1 if model == "Wordfish" else NUM_TOPICS)
    x = rng.standard_normal(NUM_AUTHORS)
    x = (x - x.mean()) / x.std(ddof=1)
    shifts = x[:, None, None] * rng.normal(0, SLOPE_SD, logits.shape)
    shifts += rng.normal(0, HABIT_SD, (NUM_AUTHORS, 1, NUM_WORDS))
    corpus = _corpus(rng, softmax(logits + shifts, axis=2))
    sizes = () if model == "Wordfish" else (NUM_TOPICS,)
    anchors = int(x.argmin()), int(x.argmax())
    table = getattr(topica, model)(*sizes, author="group", anchors=anchors).fit(corpus).positions
    return _score(table, table["estimate"], x)


def contrasts(replicate: int) -> dict[str, float]:
    """The words that `word_contrast` picks. Half of all the words differ between the groups."""
    rng = np.random.default_rng([2, replicate])
    logits = _topic_logits(rng, NUM_TOPICS)
    change = rng.normal(0, CHANGE_SD, logits.shape) * (rng.random(logits.shape) < 0.5)
    topics = softmax([logits + change, logits - change], axis=2)
    fit = topica.SAGE(NUM_TOPICS, content="group").fit(_corpus(rng, topics))
    order = assign(cosine(topics.mean(0), fit.topic_word), 0.0)[1]
    tables = [fit.word_contrast(int(k), 0, 1) for k in order]
    ratios = pd.DataFrame(np.log(topics[0] / topics[1]), columns=WORDS)
    truth = np.concatenate([ratios.loc[k, table.index] for k, table in enumerate(tables)])
    table = pd.concat(tables)
    return _score(table, table["log_ratio"], truth)


def evolution(replicate: int) -> dict[str, float]:
    """Each topic's five top words. Their size is that of the changes about their means."""
    rng = np.random.default_rng([3, replicate])
    logits = _topic_logits(rng, NUM_TOPICS)
    steps = rng.normal(0, CHANGE_SD / np.sqrt(NUM_PERIODS - 1), (NUM_PERIODS, *logits.shape))
    topics = softmax(logits + steps.cumsum(0), axis=2)
    fit = topica.DTM(NUM_TOPICS, time="group").fit(_corpus(rng, topics))
    order = assign(cosine(topics.mean(0), fit.topic_word), 0.0)[1]
    pairs = [(k, j) for k, top in enumerate(top_indices(topics.mean(0), 5)) for j in top]
    table = pd.concat([fit.word_evolution(int(order[k]), WORDS[j]) for k, j in pairs])
    truth = np.array([topics[:, k, j] for k, j in pairs])
    changes = (truth - truth.mean(1, keepdims=True)).ravel()
    sizes = {"Size": table["estimate"] @ changes, "truth": changes @ changes}
    return _score(table, table["estimate"], truth.ravel()) | sizes


STUDIES = {
    "Wordfish": ("positions", partial(positions, "Wordfish")),
    "TBIP": ("positions", partial(positions, "TBIP")),
    "SAGE": ("word contrasts", contrasts),
    "DTM": ("word evolution", evolution),
}


def _topic_logits(rng: np.random.Generator, num_topics: int) -> np.ndarray:
    return np.log(rng.dirichlet(np.full(NUM_WORDS, 0.2), num_topics) + 1e-6)


def _corpus(rng: np.random.Generator, topics: np.ndarray) -> topica.Corpus:
    """Documents take turns among the groups of `topics`, (G, K, V)."""
    group = np.arange(NUM_DOCS) % len(topics)
    shares = rng.dirichlet(np.full(topics.shape[1], 0.3), NUM_DOCS)
    counts = rng.multinomial(LENGTH, np.einsum("dk,dkv->dv", shares, topics[group]))
    return topica.Corpus.from_matrix(counts, WORDS, metadata=pd.DataFrame({"group": group}))


def _score(table: pd.DataFrame, estimate: pd.Series, truth: np.ndarray) -> dict[str, float]:
    covered = (table["lower"].to_numpy() <= truth) & (truth <= table["upper"].to_numpy())
    return {"Size": estimate.to_numpy() @ truth, "truth": truth @ truth, "Covered": covered.mean()}

"""City-council statements with planted topics, covariate effects and party frames."""

from dataclasses import dataclass, field
from numbers import Integral

import numpy as np
import pandas as pd

from topica.corpus import Corpus
from topica.corpus.text import Recipe
from topica.datasets._lexicon import PARTIES, THEMES
from topica.datasets._sentences import expected_counts, render, slots_for

TOPICS = list(THEMES)
YEARS = (2021, 2022, 2023, 2024)
REGIONS = ("Central", "Hillside", "Riverside")
MAX_DOCS = 1_000_000

_SENTENCES = 12, 20
_CONCENTRATION = 0.3
# Column, level (None for a slope), topic, and the change in the topic's log concentration.
# No level is the first in alphabetical order, so each is a term under default coding.
_LINKS = (
    ("year", None, "housing", 0.4),
    ("party", "Enterprise", "policing", 0.8),
    ("party", "Enterprise", "parks", -0.8),
    ("region", "Hillside", "transit", 0.8),
    ("region", "Riverside", "budget", 0.8),
)


@dataclass(frozen=True, eq=False)
class Council:
    """Generated statements and their answer key.

    Attributes
    ----------
    documents : pandas.DataFrame
        D rows of ``text``, ``year``, ``party`` and ``region``.
    corpus : Corpus
        The same documents, counted with the default stop words and no pruning.
    topic_names : list of str
    topic_word : ndarray (6, V)
        The distribution of kept tokens under each topic, shared words included, over
        ``corpus.vocabulary``. It averages the parties by how much each spoke on the topic.
    doc_topic : ndarray (D, 6)
        The shares from which each sentence's topic was drawn.
    links : pandas.DataFrame
        The planted effects: ``column``, ``level`` (None for a slope), ``topic`` (a number) and
        ``sign``. Shares sum to one, so other topics move a little the opposite way.
    frames : pandas.DataFrame
        ``topic`` (a number), ``party`` and ``word``: the words each party favours in each topic.
    """

    documents: pd.DataFrame = field(repr=False)
    corpus: Corpus
    topic_names: list[str]
    topic_word: np.ndarray = field(repr=False)
    doc_topic: np.ndarray = field(repr=False)
    links: pd.DataFrame = field(repr=False)
    frames: pd.DataFrame = field(repr=False)


def council(num_docs: int = 1200, seed: int = 0) -> Council:
    """Generate city-council statements on six topics, with the answer key.

    A statement's topic shares are Dirichlet, with concentrations log-linear in its year, party and
    region (Mimno and McCallum 2008). Each of its 12 to 20 sentences takes one topic and fills a
    template with five countable words.

    Parameters
    ----------
    num_docs
        From 1 to 1,000,000.
    seed
        The same seed and size give the same statements.
    """
    if not (isinstance(num_docs, Integral) and 1 <= num_docs <= MAX_DOCS):
        raise ValueError(f"num_docs must be an int from 1 to {MAX_DOCS:,}; got {num_docs!r}.")
    if not (isinstance(seed, Integral) and seed >= 0):
        raise ValueError(f"seed must be an int of 0 or more; got {seed!r}.")
    # One stream a stage, so that a change to one stage leaves the others' draws as they were.
    for_metadata, for_topics, for_words = np.random.default_rng(seed).spawn(3)

    levels = {"year": YEARS, "party": PARTIES, "region": REGIONS}
    documents = pd.DataFrame({k: for_metadata.choice(v, num_docs) for k, v in levels.items()})
    doc_topic = for_topics.gamma(_concentrations(documents))
    doc_topic /= doc_topic.sum(1, keepdims=True)
    lengths = for_topics.integers(*_SENTENCES, size=num_docs, endpoint=True)
    docs = np.repeat(np.arange(num_docs), lengths)
    topics = (for_topics.random((len(docs), 1)) > doc_topic.cumsum(1)[docs, :-1]).sum(1)

    texts, emitted = _write(documents, docs, topics, for_words)
    documents.insert(0, "text", texts)
    corpus = Corpus.from_dataframe(documents, min_df=1)
    topic_word = emitted.reindex(columns=corpus.vocabulary).to_numpy()
    topic_word = topic_word / topic_word.sum(1, keepdims=True)
    return Council(documents, corpus, list(TOPICS), topic_word, doc_topic, _links(), _frames())


def _concentrations(metadata: pd.DataFrame) -> np.ndarray:
    """(D, 6) Dirichlet parameters."""
    logs = np.zeros((len(metadata), len(TOPICS)))
    for column, level, topic, effect in _LINKS:
        values = metadata[column].to_numpy()
        x = values - np.mean(YEARS) if level is None else (values == level) - 0.5
        logs[:, TOPICS.index(topic)] += effect * x
    return _CONCENTRATION * np.exp(logs)


def _write(
    metadata: pd.DataFrame, docs: np.ndarray, topics: np.ndarray, rng: np.random.Generator
) -> tuple[list[str], pd.DataFrame]:
    """Texts from each sentence's document and topic, and expected counts as topics x words."""
    recipe = Recipe.build()
    sentences = np.empty(len(docs), object)
    emitted: list[dict[str, float]] = [{} for _ in TOPICS]
    for party in PARTIES:
        spoken = (metadata["party"] == party).to_numpy()[docs]
        for number, topic in enumerate(TOPICS):
            rows = np.flatnonzero(spoken & (topics == number))
            slots = slots_for(topic, party)
            sentences[rows] = render(slots, len(rows), rng)
            weight = len(rows) or 1e-9  # a topic that nobody raised still has a distribution
            for word, count in expected_counts(slots, recipe).items():
                emitted[number][word] = emitted[number].get(word, 0) + weight * count
    texts = [" ".join(part) for part in np.split(sentences, np.flatnonzero(np.diff(docs)) + 1)]
    return texts, pd.DataFrame(emitted).fillna(0)


def _links() -> pd.DataFrame:
    rows = [(c, level, TOPICS.index(t), 1 if size > 0 else -1) for c, level, t, size in _LINKS]
    # Built as objects, or pandas would turn the slope's None into NaN.
    links = pd.DataFrame(rows, columns=["column", "level", "topic", "sign"], dtype=object)
    return links.astype({"column": str, "topic": int, "sign": int})


def _frames() -> pd.DataFrame:
    rows = [
        (number, party, word)
        for number, theme in enumerate(THEMES.values())
        for party, words in zip(PARTIES, theme.frames, strict=True)
        for word in words.split()
    ]
    return pd.DataFrame(rows, columns=["topic", "party", "word"])

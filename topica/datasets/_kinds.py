"""What each kind of council corpus plants: its documents' sentences, and their topics."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from topica.datasets import _spanish
from topica.datasets._lexicon import DRIFT, LEANINGS, MEMBERS, PARTIES, TEMPLATES, THEMES
from topica.datasets._sentences import Slots, blended, slots_for, spanish_slots, tilted

TOPICS = list(THEMES)
LEAVES = [topic for topic in TOPICS if THEMES[topic].domain != "finance"]
YEARS = (2021, 2022, 2023, 2024)
REGIONS = ("Central", "Hillside", "Riverside")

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
# Log odds between the two poles' words: for a year, and for a standard deviation of leaning.
_DRIFT, _LEANING = 1.0, 2.0


class Setting(NamedTuple):
    strength: float  # multiplies every effect
    shorter: int  # divides the number of sentences
    overlap: float  # the share of a topic's own words that come from the other topics


EASY, HARD = Setting(1.0, 1, 0.0), Setting(0.5, 4, 0.4)


@dataclass(frozen=True)
class Script:
    """S sentences to write for D documents.

    `slots(topic, docs)` is what fills a topic's sentences in those documents, which all have the
    same `voice`. `key` holds the kind's own part of the answer key.
    """

    metadata: pd.DataFrame
    docs: np.ndarray  # (S,) ascending
    topics: np.ndarray  # (S,)
    slots: Callable[[str, np.ndarray], Slots] = lambda topic, docs: slots_for(topic)
    doc_topic: np.ndarray | None = None  # by default, the shares of a document's sentences
    voice: np.ndarray | None = None  # (D,)
    names: Sequence[str] = tuple(TOPICS)
    language: str = "english"
    templates: Sequence[str] = TEMPLATES
    key: dict[str, Any] = field(default_factory=dict)


def statements(size: int, setting: Setting, rng: np.random.Generator) -> Script:
    for_metadata, for_topics = rng.spawn(2)
    levels: dict[str, Any] = {"year": YEARS, "party": PARTIES, "region": REGIONS}
    metadata = pd.DataFrame({k: for_metadata.choice(v, size) for k, v in levels.items()})
    members, party = _members(), (metadata["party"] == PARTIES[1]).to_numpy(int)
    benches = np.array([members.index[members["party"] == name] for name in PARTIES])
    metadata["member"] = benches[party, for_metadata.integers(benches.shape[1], size=size)]
    leaning = members["leaning"][metadata["member"]].to_numpy()
    years = metadata["year"].to_numpy() - np.mean(YEARS)

    logs = np.zeros((size, len(TOPICS)))
    for column, level, topic, effect in _LINKS:
        x = years if level is None else (metadata[column].to_numpy() == level) - 0.5
        logs[:, TOPICS.index(topic)] += setting.strength * effect * x
    docs, topics, shares = _admixed(_CONCENTRATION * np.exp(logs), setting, for_topics)

    def slots(topic: str, docs: np.ndarray) -> Slots:
        found = slots_for(topic, PARTIES[party[docs[0]]], setting.strength)
        nouns = tilted(found["noun"], LEANINGS[topic], setting.strength * _LEANING * leaning[docs])
        if topic in DRIFT:
            nouns = tilted(nouns, DRIFT[topic], setting.strength * _DRIFT * years[docs])
        return found | {"noun": nouns}

    frames = _poles({topic: theme.frames for topic, theme in THEMES.items()}, "party", PARTIES)
    key = {"links": _links(), "frames": frames, "members": members}
    key |= {"drift": _poles(DRIFT), "leaning_words": _poles(LEANINGS)}
    return Script(metadata, docs, topics, slots, shares, party, key=key)


def narratives(size: int, setting: Setting, rng: np.random.Generator) -> Script:
    order = np.repeat(np.arange(len(TOPICS)), 4 // setting.shorter)
    topics = np.tile(order, size)
    strays = rng.random(len(topics)) >= 0.8 * setting.strength
    topics[strays] = rng.integers(len(TOPICS), size=strays.sum())
    return Script(_blank(size), np.repeat(np.arange(size), len(order)), topics)


def sentences(size: int, setting: Setting, rng: np.random.Generator) -> Script:
    return Script(_blank(size), np.arange(size), rng.integers(len(TOPICS), size=size))


def mixtures(size: int, setting: Setting, rng: np.random.Generator) -> Script:
    counts, length = 1 + np.arange(size) % 5, 20 // setting.shorter
    chosen = rng.permuted(np.tile(np.arange(len(TOPICS)), (size, 1)), axis=1)
    topics = np.take_along_axis(chosen, np.arange(length) % counts[:, None], 1)
    docs = np.repeat(np.arange(size), length)
    return Script(pd.DataFrame({"num_topics": counts}), docs, rng.permuted(topics, axis=1).ravel())


def tree(size: int, setting: Setting, rng: np.random.Generator) -> Script:
    leaves, broad = rng.integers(len(LEAVES), size=size), rng.beta(3, 7, size) * setting.strength
    docs = np.repeat(np.arange(size), _lengths(size, setting, rng))

    def slots(topic: str, docs: np.ndarray) -> Slots:
        found = slots_for(topic)
        return found | {"noun": blended(found["noun"], [found["domain"]], broad[docs])}

    return Script(_blank(size), docs, leaves[docs], slots, names=LEAVES)


def spanish(size: int, setting: Setting, rng: np.random.Generator) -> Script:
    docs, topics, shares = _admixed(np.full((size, len(TOPICS)), _CONCENTRATION), setting, rng)
    pairs = dict.fromkeys(_spanish.glossary()[:: round(2 / setting.strength)])
    return Script(
        _blank(size),
        docs,
        topics,
        lambda topic, docs: spanish_slots(topic),
        shares,
        language="spanish",
        templates=_spanish.TEMPLATES,
        key={"glossary": pd.DataFrame(list(pairs), columns=["en", "es"])},
    )


KINDS = {f.__name__: f for f in (statements, narratives, sentences, mixtures, tree, spanish)}


def _blank(size: int) -> pd.DataFrame:
    return pd.DataFrame(index=pd.RangeIndex(size))


def _lengths(size: int, setting: Setting, rng: np.random.Generator) -> np.ndarray:
    return rng.integers(12 // setting.shorter, 20 // setting.shorter, size=size, endpoint=True)


def _admixed(
    concentrations: np.ndarray, setting: Setting, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each sentence's document and topic, and the documents' Dirichlet shares."""
    shares = rng.gamma(concentrations)
    shares /= shares.sum(1, keepdims=True)
    docs = np.repeat(np.arange(len(shares)), _lengths(len(shares), setting, rng))
    return docs, (rng.random((len(docs), 1)) > shares.cumsum(1)[docs, :-1]).sum(1), shares


def _members() -> pd.DataFrame:
    """Evenly spaced leanings. Parties alternate as ABBA, so that the two do not correlate."""
    rank = np.arange(len(MEMBERS))
    columns = {
        "party": np.array(PARTIES)[(rank + 1) // 2 % 2],
        "leaning": (rank - rank.mean()) / rank.std(),
    }
    return pd.DataFrame(columns, pd.Index(MEMBERS, name="member")).sort_index()


def _links() -> pd.DataFrame:
    rows = [(c, level, TOPICS.index(t), 1 if size > 0 else -1) for c, level, t, size in _LINKS]
    # Built as objects, or pandas would turn the slope's None into NaN.
    links = pd.DataFrame(rows, columns=["column", "level", "topic", "sign"], dtype=object)
    return links.astype({"column": str, "topic": int, "sign": int})


def _poles(
    poles: dict[str, tuple[str, str]], column: str = "sign", labels: Sequence[Any] = (-1, 1)
) -> pd.DataFrame:
    rows = [
        (TOPICS.index(topic), label, word)
        for topic, pair in poles.items()
        for label, words in zip(labels, pair, strict=True)
        for word in words.split()
    ]
    return pd.DataFrame(rows, columns=["topic", column, "word"])

"""City-council statements with planted structure, and its answer key."""

from dataclasses import dataclass, field, replace
from numbers import Integral

import numpy as np
import pandas as pd

from topica.corpus import Corpus
from topica.corpus.text.recipe import Recipe
from topica.datasets._kinds import EASY, HARD, KINDS, LEAVES, Script
from topica.datasets._lexicon import DOMAINS, THEMES
from topica.datasets._sentences import blended, expected_counts, render, slots_for

MAX_DOCS = 1_000_000
_TOPICAL = ("noun", "verb", "adjective")


@dataclass(frozen=True, eq=False)
class Council:
    """Generated documents and their answer key. A part that a kind does not plant is None.

    Attributes
    ----------
    documents : pandas.DataFrame
        D rows of ``text``. Statements add ``year``, ``party``, ``region`` and ``member``, and
        mixtures ``num_topics``.
    corpus : Corpus
        The same documents, counted with the default stop words and no pruning.
    topic_names : list of str
        The K topics: six, or the eight nodes of the tree.
    topic_word : ndarray (K, V)
        The distribution of kept tokens under each topic, over ``corpus.vocabulary``. Outside the
        tree it includes the shared words. It averages over years and speakers.
    doc_topic : ndarray (D, K)
        The shares from which each sentence's topic was drawn, where they were drawn; else the
        shares of a document's sentences, or in the tree of its tokens.
    links : pandas.DataFrame
        The planted effects: ``column``, ``level`` (None for a slope), ``topic`` (a number) and
        ``sign``. Shares sum to one, so other topics move a little the opposite way.
    frames : pandas.DataFrame
        ``topic``, ``party`` and ``word``: the words each party favours in each topic.
    drift, leaning_words : pandas.DataFrame
        ``topic``, ``sign`` and ``word``: the words that rise (1) or fall (-1) with the year, and
        with a member's leaning.
    members : pandas.DataFrame
        By member: ``party``, and ``leaning``, which has mean 0 and standard deviation 1.
    tree : pandas.DataFrame
        By topic: ``parent`` (-1 for the root) and ``level``.
    doc_paths : ndarray (D, 3)
        Each document's root, domain and leaf, as topic numbers.
    glossary : pandas.DataFrame
        Translations of some of the words: ``en`` and ``es``.
    """

    documents: pd.DataFrame = field(repr=False)
    corpus: Corpus
    topic_names: list[str]
    topic_word: np.ndarray = field(repr=False)
    doc_topic: np.ndarray = field(repr=False)
    links: pd.DataFrame | None = field(default=None, repr=False)
    frames: pd.DataFrame | None = field(default=None, repr=False)
    drift: pd.DataFrame | None = field(default=None, repr=False)
    leaning_words: pd.DataFrame | None = field(default=None, repr=False)
    members: pd.DataFrame | None = field(default=None, repr=False)
    tree: pd.DataFrame | None = field(default=None, repr=False)
    doc_paths: np.ndarray | None = field(default=None, repr=False)
    glossary: pd.DataFrame | None = field(default=None, repr=False)


def council(
    num_docs: int = 1200, seed: int = 0, *, kind: str = "statements", hard: bool = False
) -> Council:
    """Generate city-council documents on six topics, with the answer key.

    Each sentence takes one topic and fills a template with about five countable words.

    Parameters
    ----------
    num_docs
        From 1 to 1,000,000.
    seed
        The same arguments give the same documents.
    kind
        ``"statements"``: 12 to 20 sentences, with Dirichlet shares that are log-linear in year,
        party and region (Mimno and McCallum 2008), and words that vary by party, year and member.
        ``"narratives"``: 24 sentences that move through the topics in order.
        ``"sentences"``: one sentence each.
        ``"mixtures"``: 20 sentences, spread evenly over exactly 1 to 5 topics.
        ``"tree"``: one of five leaves each, under two domains and a root.
        ``"spanish"``: statements in Spanish, which translate no others, with a partial glossary.
    hard
        Overlap the topics, halve the effects, and cut documents to a quarter of their length.
    """
    if not (isinstance(num_docs, Integral) and 1 <= num_docs <= MAX_DOCS):
        raise ValueError(f"num_docs must be an int from 1 to {MAX_DOCS:,}; got {num_docs!r}.")
    if not (isinstance(seed, Integral) and seed >= 0):
        raise ValueError(f"seed must be an int of 0 or more; got {seed!r}.")
    if not (isinstance(kind, str) and kind in KINDS):
        raise ValueError(f"kind must be one of {list(KINDS)}; got {kind!r}.")
    if not isinstance(hard, bool | np.bool_):
        raise ValueError(f"hard must be True or False; got {hard!r}.")
    setting = HARD if hard else EASY
    rng = np.random.default_rng([seed, list(KINDS).index(kind)])
    script = KINDS[kind](num_docs, setting, rng)

    texts, emitted = _write(script, setting.overlap, rng.spawn(1)[0])
    documents = script.metadata.copy()
    documents.insert(0, "text", texts)
    corpus = Corpus.from_dataframe(documents, language=script.language, min_df=1)
    topic_word = _normalised(emitted.reindex(columns=corpus.vocabulary).to_numpy())
    doc_topic = script.doc_topic
    if doc_topic is None:
        doc_topic = np.zeros((num_docs, len(script.names)))
        np.add.at(doc_topic, (script.docs, script.topics), 1)
        doc_topic = _normalised(doc_topic)
    data = Council(documents, corpus, list(script.names), topic_word, doc_topic, **script.key)
    return _as_tree(data) if kind == "tree" else data


def _write(
    script: Script, overlap: float, rng: np.random.Generator
) -> tuple[list[str], pd.DataFrame]:
    """The documents' texts, and expected counts as topics x words."""
    recipe, docs = Recipe.build(script.language), script.docs
    voices = np.zeros(len(docs), int) if script.voice is None else script.voice[docs]
    sentences = np.empty(len(docs), object)
    emitted: list[dict[str, float]] = [{} for _ in script.names]
    for voice in np.unique(voices):
        for number, topic in enumerate(script.names):
            rows = np.flatnonzero((voices == voice) & (script.topics == number))
            # A topic that nobody raised still has a distribution.
            speakers = docs[rows] if len(rows) else docs[:1]
            slots = script.slots(topic, speakers)
            if overlap:
                others = [script.slots(name, speakers) for name in script.names if name != topic]
                for slot in slots.keys() & _TOPICAL:
                    slots[slot] = blended(slots[slot], [other[slot] for other in others], overlap)
            sentences[rows] = render(slots, len(rows), rng, script.templates)
            for word, count in expected_counts(slots, recipe, script.templates).items():
                emitted[number][word] = emitted[number].get(word, 0) + (len(rows) or 1e-9) * count
    texts = [" ".join(part) for part in np.split(sentences, np.flatnonzero(np.diff(docs)) + 1)]
    return texts, pd.DataFrame(emitted).fillna(0)


def _as_tree(data: Council) -> Council:
    """Give each word of the leaves' distributions to the level that it belongs to."""
    domains = list(dict.fromkeys(THEMES[leaf].domain for leaf in LEAVES))
    above = [1 + domains.index(THEMES[leaf].domain) for leaf in LEAVES]
    paths = np.column_stack([[0] * len(LEAVES), above, 1 + len(domains) + np.arange(len(LEAVES))])
    own = [word for t in LEAVES for s in (*_TOPICAL, "frame") for word in slots_for(t)[s][0]]
    words = data.corpus.vocabulary
    level = np.isin(words, " ".join(DOMAINS.values()).split()) + 2 * np.isin(words, own)
    at_level = level == np.arange(3)[:, None]

    parents = [-1, *[0] * len(domains), *above]
    weight = (data.doc_topic.sum(0) + 1e-9)[:, None, None]
    topic_word = np.full((len(parents), len(words)), 1e-300)
    np.add.at(topic_word, paths, weight * data.topic_word[:, None] * at_level)
    doc_paths = paths[data.doc_topic.argmax(1)]
    doc_topic = np.zeros((len(doc_paths), len(parents)))
    np.put_along_axis(doc_topic, doc_paths, data.corpus.counts @ at_level.T.astype(float), 1)
    levels = [0, *[1] * len(domains), *[2] * len(LEAVES)]
    return replace(
        data,
        topic_names=["root", *domains, *LEAVES],
        topic_word=_normalised(topic_word),
        doc_topic=_normalised(doc_topic),
        tree=pd.DataFrame({"parent": parents, "level": levels}).rename_axis("topic"),
        doc_paths=doc_paths,
    )


def _normalised(weights: np.ndarray) -> np.ndarray:
    return weights / weights.sum(1, keepdims=True)

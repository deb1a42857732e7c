"""A bilingual dictionary: checked, matched to two stacked corpora, widened, and used as a start."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
import numpyro
import pandas as pd
from pandas.api.types import is_list_like
from scipy import sparse

from topica import Admixture, Corpus, Docs, Model
from topica.components import (
    WordVectors,
    dirichlet_shares,
    dirichlet_topics,
    listed,
    with_counts,
    word_finder,
)

NEIGHBOUR = 0.4  # the least cosine at which a word borrows another's translations
Pairs = list[list[str]]


def word_pairs(dictionary: Any) -> Pairs:
    """From pairs, a two-column DataFrame, or a mapping from a word to its translations."""
    if isinstance(dictionary, pd.DataFrame):
        dictionary = dictionary.to_numpy().tolist()
    elif isinstance(dictionary, Mapping):
        several = {a: b if is_list_like(b) else [b] for a, b in dictionary.items()}
        dictionary = [(a, b) for a, words in several.items() for b in words]
    if not is_list_like(dictionary):
        raise TypeError(f"dictionary takes word pairs, as [('bus', 'autobús')]: {dictionary!r:.60}")
    pairs = [list(pair) if is_list_like(pair) else [pair] for pair in dictionary]
    for pair in pairs:
        if len(pair) != 2 or not all(isinstance(word, str) for word in pair):
            raise ValueError(f"each entry of dictionary must be two words, not {pair!r:.60}")
    if not pairs:
        raise ValueError("the dictionary is empty, so nothing links the two languages' topics")
    return [[str(a), str(b)] for a, b in pairs]


def columns(pairs: Pairs, names: Sequence[str], find: Callable[[str], int | None]) -> np.ndarray:
    """(pairs, 2): the distinct pairs of which the corpora have both words."""
    located = {(find(f"{names[0]}:{a}"), find(f"{names[1]}:{b}")) for a, b in pairs}
    return np.array(sorted(pair for pair in located if None not in pair), int).reshape(-1, 2)


def matched(given: Pairs, corpus: Corpus, embeddings: Mapping[str, WordVectors]) -> Pairs:
    """The pairs turned to the two corpora's order, cut to their words, and widened."""
    names, find = _lookup(corpus)
    turns = given, [pair[::-1] for pair in given]
    pairs = max(([p for p in x if len(columns([p], names, find))] for x in turns), key=len)
    if not pairs:
        raise ValueError(
            f"no pair of the dictionary has one word in {names[0]!r} and the other in "
            f"{names[1]!r}, so nothing links their topics; it starts {listed(map(tuple, given), 5)}"
        )
    linked = columns(pairs, names, find)
    for name, vectors in embeddings.items():
        if name not in names:
            raise ValueError(f"embeddings names {name!r}, but the corpora are {names}")
        pairs += _borrowed(corpus, name, vectors, linked)
    return pairs


def count_aligned(topic_word: np.ndarray, pairs: np.ndarray) -> int:
    """The topics that keep their numbers, if the languages' are matched one to one by `pairs`."""
    from scipy.optimize import linear_sum_assignment

    a, b = (np.sqrt(topic_word[:, words]) for words in pairs.T)
    partners = linear_sum_assignment(a @ b.T, maximize=True)[1]
    return int((partners == np.arange(len(partners))).sum())


class TranslatedLDA(Model):
    """A start: LDA on one language, whose topics pass through the dictionary to the other.

    An LDA of both would spend its topics on telling the languages apart.
    """

    def __init__(self, num_topics: int, dictionary: Pairs, seed: int) -> None:
        empty = {"pairs": np.zeros((0, 2), int), "target": np.zeros(0)}
        super().__init__(_translated, num_topics, seed=seed, settings=empty)
        self.dictionary = dictionary

    def settings_for(self, corpus: Corpus) -> dict[str, Any]:
        """The target is the language of whose tokens the dictionary covers more."""
        names, find = _lookup(corpus)
        pairs, totals = columns(self.dictionary, names, find), corpus.counts.sum(0)
        shares = np.zeros((2, corpus.num_words))
        for share, name in zip(shares, names, strict=True):
            words = _columns_of(corpus, name)
            share[words] = totals[words] / totals[words].sum()
        language = int(np.argmax([shares[i, np.unique(pairs[:, i])].sum() for i in (0, 1)]))
        return {"pairs": pairs[:, [1 - language, language]], "target": shares[language]}

    def prepare(self, corpus: Corpus) -> Corpus:
        counts = sparse.csr_array(corpus.counts * (self.settings["target"] == 0))
        counts.eliminate_zeros()
        return with_counts(corpus, counts)


def _translated(docs: Docs, num_topics: int, pairs: np.ndarray, target: np.ndarray) -> None:
    """`pairs` are (source, target) columns, and `target` (V,) is that language's word shares."""
    topics = dirichlet_topics(docs, num_topics, name="source_topics")
    votes = jnp.full_like(topics, 1e-12).at[:, pairs[:, 1]].add(topics[:, pairs[:, 0]])
    translated = (0.9 * num_topics * votes / votes.sum(0) + 0.1) * target
    numpyro.deterministic("topic_word", jnp.where(target > 0, translated, topics))
    shares = dirichlet_shares(docs, num_topics, None)
    with docs.plate():
        numpyro.sample("words", Admixture(shares, topics), obs=docs.counts)


def _lookup(corpus: Corpus) -> tuple[list[str], Callable[[str], int | None]]:
    names = list(dict.fromkeys(word.partition(":")[0] for word in corpus.vocabulary))
    if len(names) != 2 or "corpus" not in corpus.metadata:
        raise ValueError('a dictionary links two named corpora, as in fit({"en": a, "zh": b})')
    return names, word_finder(corpus)


def _columns_of(corpus: Corpus, name: str) -> np.ndarray:
    return np.flatnonzero([word.startswith(f"{name}:") for word in corpus.vocabulary])


def _borrowed(corpus: Corpus, name: str, given: WordVectors, pairs: np.ndarray) -> Pairs:
    """Pairs for one corpus's words that have none: those of the nearest word that has."""
    language, vectors = _lookup(corpus)[0].index(name), given.matched(corpus, name)
    words = _columns_of(corpus, name)
    words = words[[corpus.vocabulary[j].partition(":")[2] in vectors for j in words]]
    known = np.isin(words, pairs[:, language])
    if not known.any():
        raise ValueError(f"embeddings[{name!r}] has a vector for none of the dictionary's words")
    norms = np.linalg.norm(vectors.whitened, axis=1, keepdims=True)
    rows, borrowed = vectors.whitened / np.maximum(norms, 1e-30), []
    for i in np.flatnonzero(~known):
        cosines = np.where(known, rows @ rows[i], -1)
        if cosines.max() >= NEIGHBOUR:
            translations = pairs[pairs[:, language] == words[cosines.argmax()], 1 - language]
            borrowed += [sorted([words[i], other]) for other in translations]
    return [[corpus.vocabulary[j].partition(":")[2] for j in pair] for pair in borrowed]

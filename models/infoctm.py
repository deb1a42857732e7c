"""InfoCTM: topics shared by two languages, held together by a dictionary."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import jax.numpy as jnp
import numpy as np
import numpyro
import pandas as pd
from jax import Array
from pandas.api.types import is_list_like
from scipy import sparse

from topica.corpus import Corpus, stack
from topica.corpus.lexicon import Lexicon
from topica.corpus.messages import some
from topica.fitted.model import Model
from topica.fitted.vectors import WordVectors
from topica.inference.docs import Docs
from topica.inference.options import positive
from topica.inference.proposals import unit
from topica.likelihoods import Admixture
from topica.models.lda import lda
from topica.models.parts import dirichlet_shares, normalised, optional, topic_weights

NEGATIVES = 64  # words of the other language, with which each word is contrasted
NEIGHBOUR = 0.4  # the least cosine at which a word borrows another's translations


def infoctm(
    docs: Docs,
    num_topics: int,
    dictionary: list[list[str]],
    alignment: float,
    temperature: float,
    alpha: float | None,
    eta: float | None,
    **_: Any,
) -> None:
    language = docs.factor("corpus")
    spoken = np.array([[w.startswith(f"{n}:") for w in docs.vocabulary] for n in language.levels])
    tables = topic_weights(docs, num_topics, eta) * spoken[:, None]
    topics = numpyro.deterministic("topic_word", normalised(tables).mean(0))
    if alignment:
        pairs = columns(dictionary, language.levels, docs.find)
        information = mutual_information(topics, pairs, spoken, temperature)
        numpyro.factor("alignment", alignment * docs.num_docs / 2 * information)
    shares = dirichlet_shares(docs, num_topics, alpha)
    with docs.plate():
        words = Admixture(shares, tables, group=language.codes, normalize=True)
        numpyro.sample("words", words, obs=docs.counts)


def mutual_information(
    topics: Array, pairs: np.ndarray, spoken: np.ndarray, temperature: float
) -> Array:
    """InfoNCE: the mean log probability of picking a word's translation out of its language.

    Words are dealt at random into groups, once, and a word's group stands for the whole language.
    """
    rng = np.random.default_rng(0)
    count = math.ceil(spoken.sum(1).min() / NEGATIVES)
    dealt = [rng.permutation(np.flatnonzero(own)) for own in spoken]
    a, b = (np.append(x, [-1] * (-len(x) % count)).astype(int).reshape(-1, count).T for x in dealt)
    size = spoken.shape[1]
    linked = np.isin(a[:, :, None] * size + b[:, None], pairs @ [size, 1])
    negative = (a >= 0)[:, :, None] & (b >= 0)[:, None] & ~linked

    profiles = jnp.sqrt(normalised(topics.T + 1e-20))  # of unit length
    scores = negative * jnp.exp(
        (jnp.einsum("gik,gjk->gij", profiles[a], profiles[b]) - 1) / temperature
    )
    others = jnp.concatenate([scores.sum(2).ravel(), scores.sum(1).ravel()]) * count
    place = np.argsort(np.append(a, b), kind="stable")[-size:]
    own = ((profiles[pairs[:, 0]] * profiles[pairs[:, 1]]).sum(1, keepdims=True) - 1) / temperature
    return (own - jnp.log(jnp.exp(own) + others[place[pairs]])).mean()


def columns(dictionary: Any, names: Any, find: Callable[[str], int | None]) -> np.ndarray:
    """(pairs, 2): the distinct pairs of which the corpora have both words."""
    found = {(find(f"{names[0]}:{a}"), find(f"{names[1]}:{b}")) for a, b in dictionary}
    return np.array(sorted(pair for pair in found if None not in pair), int).reshape(-1, 2)


class _Translated(Model):
    """The start: LDA on documents that also hold their words' translations."""

    def prepare(self, corpus: Corpus) -> Corpus:
        find = stack.lexicon(corpus.vocabulary, None, corpus._sides).find
        pairs = columns(self.settings["dictionary"], list(corpus._sides or ()), find)
        links = _links(np.vstack([pairs, pairs[:, ::-1]]), corpus.num_words)
        # A word's count is shared among its translations, by how common they are.
        links = links * np.sqrt(corpus.counts.sum(0))
        added = (corpus.counts @ (links / np.maximum(links.sum(1), 1e-9)[:, None])).tocsr()
        added.data = np.floor(added.data + np.random.default_rng(self.seed).random(added.nnz))
        counts = (corpus.counts + added).astype(np.int32)
        return Corpus._from_parts(counts, corpus.vocabulary, corpus.metadata)


def _pooled(docs: Docs, num_topics: int, dictionary: list[list[str]]) -> None:
    lda(docs, num_topics, None, None)


class InfoCTM(Model):
    """Topics that two languages share, from corpora that need not be translations.

    ::

        topic_word[l, k] ~ Dirichlet(eta)                  over the words of language l
        doc_topic[d]     ~ Dirichlet(alpha)                (D, K)
        counts[d]        ~ Multinomial(doc_topic[d] @ topic_word[language[d]])
        log joint       += alignment * D / 2 * InfoNCE(a word's topics; its translation's)

    The last term is the paper's bound on mutual information. It draws translations to the same
    topics, and pushes other words apart. The paper's topic model is a ProdLDA; this is an LDA.
    ``fit({"en": a, "zh": b})`` gives a fit whose parts ``fit["en"]`` and ``fit["zh"]`` are
    ordinary fits.

    Parameters
    ----------
    num_topics : int
    dictionary : word pairs, a two-column DataFrame, or a dict from a word to its translations
        In either order of the languages. Words pass through each corpus's stemming.
    embeddings : dict, optional
        For a corpus's name, its word vectors, as in `ETM`. A word without a translation then
        takes those of its nearest neighbour that has some, at a cosine of 0.4 or more.
    alignment : float
        The weight of the alignment term. At 0 the dictionary is not used, even for the start.
    temperature : float
        Of the contrast between a word's translation and the other words.
    alpha, eta : float, optional
        As in `LDA`.
    seed : int

    References
    ----------
    Wu, Dong, Nguyen, Liu, Pan and Luu (2023). InfoCTM: a mutual information maximization
    perspective of cross-lingual topic modeling. AAAI.
    """

    def __init__(
        self,
        num_topics: int = 10,
        *,
        dictionary: Any,
        embeddings: Mapping[str, Any] | None = None,
        alignment: float = 2.0,
        temperature: float = 0.2,
        alpha: float | None = None,
        eta: float | None = None,
        seed: int = 0,
    ) -> None:
        if not isinstance(embeddings, Mapping | None):
            raise TypeError("embeddings maps a corpus's name to its word vectors")
        vectors = {
            n: WordVectors.of(x, f"embeddings[{n!r}]") for n, x in (embeddings or {}).items()
        }
        settings = {
            "dictionary": _word_pairs(dictionary),
            "embeddings": vectors or None,
            "alignment": positive("alignment", alignment, or_zero=True),
            "temperature": positive("temperature", temperature),
            "alpha": optional("alpha", alpha),
            "eta": optional("eta", eta),
        }
        super().__init__(infoctm, num_topics, seed=seed, settings=settings)

    def default_init(self, num_topics: int, seed: int) -> Model:
        pairs = self.settings["dictionary"] if self.settings["alignment"] else []
        return _Translated(_pooled, num_topics, seed=seed, settings={"dictionary": pairs})

    def settings_for(self, corpus: Corpus) -> dict[str, Any]:
        """The dictionary is turned to the corpora's order, cut to their words, and widened."""
        names, given = list(corpus._sides or ()), self.settings["dictionary"]
        if len(names) != 2:
            raise ValueError('InfoCTM fits two named corpora, as in fit({"en": a, "zh": b})')
        find = stack.lexicon(corpus.vocabulary, None, corpus._sides).find
        turns = given, [pair[::-1] for pair in given]
        pairs = max(([p for p in x if len(columns([p], names, find))] for x in turns), key=len)
        if not pairs:
            raise ValueError(
                f"no pair of the dictionary has one word in {names[0]!r} and the other in "
                f"{names[1]!r}, so nothing links their topics; it starts {some(map(tuple, given))}"
            )
        found = columns(pairs, names, find)
        for name, vectors in (self.settings["embeddings"] or {}).items():
            if name not in names:
                raise ValueError(f"embeddings names {name!r}, but the corpora are {names}")
            pairs += _borrowed(corpus, name, vectors, found)
        return self.settings | {"dictionary": pairs, "embeddings": None}


def _word_pairs(dictionary: Any) -> list[list[str]]:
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


def _links(pairs: np.ndarray, size: int) -> sparse.csr_array:
    return sparse.csr_array((np.ones(len(pairs)), pairs.T), (size, size))


def _borrowed(corpus: Corpus, name: str, given: WordVectors, pairs: np.ndarray) -> list[list[str]]:
    """Pairs for one corpus's words that have none: those of the nearest word that has."""
    sides, (own, words) = corpus._sides or {}, stack.words_of(corpus.vocabulary, name)
    side, vectors = list(sides).index(name), given.matched(Lexicon(words, sides[name]))
    own = own[[word in vectors for word in words]]
    known = np.isin(own, pairs[:, side])
    if not known.any():
        raise ValueError(f"embeddings[{name!r}] has a vector for none of the dictionary's words")
    rows = unit(vectors.whitened)
    translations = _links(pairs[:, [side, 1 - side]], corpus.num_words).tolil().rows
    found = []
    for i in np.flatnonzero(~known):
        cosines = np.where(known, rows @ rows[i], -1)
        if cosines.max() >= NEIGHBOUR:
            found += [sorted([own[i], other]) for other in translations[own[cosines.argmax()]]]
    return [[corpus.vocabulary[j].partition(":")[2] for j in pair] for pair in found]

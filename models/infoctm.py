"""InfoCTM: topics shared by two languages, held together by a dictionary."""

import functools
import math
from collections.abc import Callable, Mapping
from typing import Any

import jax.numpy as jnp
import numpy as np
import numpyro
from jax import Array

from topica import Admixture, Corpus, Docs, Fit, Model
from topica.components import (
    WordVectors,
    check_positive,
    check_prior,
    dirichlet_shares,
    gamma_topics,
    normalised,
    warn,
)
from topica.models.shared.dictionary import (
    Pairs,
    TranslatedLDA,
    columns,
    count_aligned,
    matched,
    word_pairs,
)

NEGATIVES = 64  # words of the other language, with which each word is contrasted


def signed_profiles(topics: Array) -> Array:
    """Each word's log probabilities in the topics, less their mean, at unit length: (V, K)."""
    logs = jnp.log(topics.T + 1e-20)
    centred = logs - logs.mean(1, keepdims=True)
    return centred / jnp.sqrt(jnp.square(centred).sum(1, keepdims=True) + 1e-6)


def infoctm(
    docs: Docs,
    num_topics: int,
    dictionary: Pairs,
    alignment: float,
    temperature: float,
    alpha: float | None,
    eta: float | None,
    profiles: Callable[[Array], Array] = signed_profiles,
    **_: Any,
) -> None:
    language = docs.factor("corpus")
    spoken = np.array([[w.startswith(f"{n}:") for w in docs.vocabulary] for n in language.levels])
    tables = gamma_topics(docs, num_topics, eta, name="weights") * spoken[:, None]
    topics = numpyro.deterministic("topic_word", normalised(tables).mean(0))
    if alignment:
        pairs = columns(dictionary, language.levels, docs.find)
        information = mutual_information(profiles(topics), pairs, spoken, temperature)
        numpyro.factor("alignment", alignment * docs.num_docs / 2 * information)
    shares = dirichlet_shares(docs, num_topics, alpha)
    with docs.plate():
        words = Admixture(shares, tables, group=language.codes, normalize=True)
        numpyro.sample("words", words, obs=docs.counts)


def mutual_information(
    profiles: Array, pairs: np.ndarray, spoken: np.ndarray, temperature: float
) -> Array:
    """InfoNCE: the mean log probability of picking a word's translation out of its language.

    `profiles` are (V, K), of unit length. Words are dealt at random into groups, once, and a word's
    group stands for the whole language.
    """
    rng = np.random.default_rng(0)
    count = math.ceil(spoken.sum(1).min() / NEGATIVES)
    dealt = [rng.permutation(np.flatnonzero(words)) for words in spoken]
    a, b = (np.append(x, [-1] * (-len(x) % count)).astype(int).reshape(-1, count).T for x in dealt)
    size = spoken.shape[1]
    linked = np.isin(a[:, :, None] * size + b[:, None], pairs @ [size, 1])
    negative = (a >= 0)[:, :, None] & (b >= 0)[:, None] & ~linked

    scores = negative * jnp.exp(
        (jnp.einsum("gik,gjk->gij", profiles[a], profiles[b]) - 1) / temperature
    )
    others = jnp.concatenate([scores.sum(2).ravel(), scores.sum(1).ravel()]) * count
    place = np.argsort(np.append(a, b), kind="stable")[-size:]
    positive = (
        (profiles[pairs[:, 0]] * profiles[pairs[:, 1]]).sum(1, keepdims=True) - 1
    ) / temperature
    return (positive - jnp.log(jnp.exp(positive) + others[place[pairs]])).mean()


class InfoCTM(Model):
    """Topics that two languages share, from corpora that need not be translations.

    ::

        topic_word[l, k] ~ Dirichlet(eta)                  over the words of language l
        doc_topic[d]     ~ Dirichlet(alpha)                (D, K)
        counts[d]        ~ Multinomial(doc_topic[d] @ topic_word[language[d]])
        log joint       += alignment * D / 2 * InfoNCE(a word's profile; its translation's)

    The last term is the paper's bound on mutual information. A word's profile is its log
    probability in each topic, less their mean. The term draws translations' profiles together, and
    pushes other words' apart. The paper's topic model is a ProdLDA; this is an LDA.
    ``fit({"en": a, "zh": b})`` gives a fit whose parts ``fit["en"]`` and ``fit["zh"]`` are
    ordinary fits. It starts from an `LDA` of one language, translated into the other.

    Parameters
    ----------
    num_topics : int
    dictionary : word pairs, a two-column DataFrame, or a dict from a word to its translations
        In either order of the languages. Words pass through each corpus's stemming.
    embeddings : dict, optional
        For a corpus's name, its word vectors, as in `ETM`. A word without a translation then
        takes those of its nearest neighbour that has some, at a cosine of 0.4 or more.
    alignment : float
        The weight of the alignment term. At 0 the dictionary gives only the start.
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

    purpose = "Topics that two languages share"
    needs = "two corpora and word pairs (dictionary)"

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
            "dictionary": word_pairs(dictionary),
            "embeddings": vectors or None,
            "alignment": check_positive("alignment", alignment, or_zero=True),
            "temperature": check_positive("temperature", temperature),
            "alpha": check_prior("alpha", alpha),
            "eta": check_prior("eta", eta),
        }
        super().__init__(infoctm, num_topics, seed=seed, settings=settings)

    @functools.wraps(Model.fit, assigned=())  # keeps the names of its options
    def fit(self, corpus: Any, **options: Any) -> Fit:
        """As `Model.fit`, for a dict of two corpora. It warns if their topics are out of line."""
        fit = super().fit(corpus, **options)
        docs, size = fit.fitted_docs, fit.num_topics
        pairs = columns(fit.model.settings["dictionary"], docs.factor("corpus").levels, docs.find)
        if (count := count_aligned(fit.topic_word, pairs)) <= size / 2:
            warn(
                f"By the dictionary, only {count} of {size} topics have the same theme in both "
                "languages. The alignment term cannot reorder topics, so keep the default init; "
                "or give a fuller dictionary, or fit fewer topics."
            )
        return fit

    def default_init(self, num_topics: int, seed: int) -> Model:
        return TranslatedLDA(num_topics, self.settings["dictionary"], seed)

    def settings_for(self, corpus: Corpus) -> dict[str, Any]:
        """The dictionary is turned to the corpora's order, cut to their words, and widened."""
        pairs = matched(self.settings["dictionary"], corpus, self.settings["embeddings"] or {})
        return self.settings | {"dictionary": pairs, "embeddings": None}

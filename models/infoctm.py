"""InfoCTM: topics shared by two languages, held together by a dictionary."""

import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import jax.numpy as jnp
import numpy as np
import numpyro
import pandas as pd
from jax import Array
from scipy import sparse

from topica.corpus import Corpus, stack
from topica.corpus.lexicon import Lexicon
from topica.corpus.messages import some
from topica.fitted.fit import Fit
from topica.fitted.model import Model
from topica.fitted.vectors import WordVectors
from topica.inference.docs import Docs
from topica.inference.options import positive
from topica.likelihoods import Admixture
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
    scores = negative * jnp.exp((jnp.einsum("gik,gjk->gij", profiles[a], profiles[b]) - 1) / temperature)
    others = jnp.concatenate([scores.sum(2).ravel(), scores.sum(1).ravel()]) * count
    place = np.argsort(np.append(a, b), kind="stable")[-size:]
    own = ((profiles[pairs[:, 0]] * profiles[pairs[:, 1]]).sum(1, keepdims=True) - 1) / temperature
    return (own - jnp.log(jnp.exp(own) + others[place[pairs]])).mean()


def columns(dictionary: Any, names: Any, find: Callable[[str], int | None]) -> np.ndarray:
    """(pairs, 2): the distinct pairs of which the corpora have both words."""
    found = {(find(f"{names[0]}:{a}"), find(f"{names[1]}:{b}")) for a, b in dictionary}
    return np.array(sorted(pair for pair in found if None not in pair), int).reshape(-1, 2)

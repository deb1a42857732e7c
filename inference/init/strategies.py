"""The ways to start a fit. As in NumPyro, each is a callable."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from topica.inference.data import blocks
from topica.inference.init.anchors import anchor_topics, keyword_indicators
from topica.inference.init.clusters import cluster_topics
from topica.inference.init.cooccurrence import bootstrap_weights
from topica.inference.init.spectral import singular_topics, spectral_topics
from topica.inference.posterior.factors import Factors
from topica.inference.runtime import sharding
from topica.inference.runtime.sharding import sum_over_hosts

SAMPLE_NONZEROS = 8_000_000  # a start reads about this many at most, which bounds its memory
SHORT = 30  # tokens per document, below which passes would leave words where the anchors put them


class InitialValues(NamedTuple):
    """Where a fit starts."""

    topics: np.ndarray  # (K, V) expected counts, which enter any program through its likelihood
    values: Mapping[str, np.ndarray] = MappingProxyType({})  # of global sites, unconstrained
    posterior: Factors | None = None  # of earlier documents, to go on from
    num_seen: int = 0  # how many those were
    exchangeable: bool = True  # no topic was asked for, so a starved one may start again
    ordered: bool = False  # each topic is in the place that the program means for it


# (counts, num_topics, rng, whether topics may be negative). The counts are CSR, or on disk.
Start = Callable[[Any, int, np.random.Generator, bool], InitialValues]


def start_rng(seed: int) -> np.random.Generator:
    """The start's own stream, so that another start changes no other draw."""
    return np.random.default_rng([seed, 1])


def init_to_anchors(
    counts: Any, num_topics: int, rng: np.random.Generator, signed: bool
) -> InitialValues:
    sample, tokens = _subsample(counts), counts.sum()

    def anchored(size: int) -> np.ndarray:
        return _to_counts(anchor_topics(sample, size, rng), sample, size, rng)

    short = sample.dtype.kind in "iu" and tokens < SHORT * counts.shape[0]
    topics = cluster_topics(anchored, sample, num_topics) if short else anchored(num_topics)
    return InitialValues(topics * (tokens / topics.sum()))


def init_to_spectral(
    counts: Any, num_topics: int, rng: np.random.Generator, signed: bool, resample: bool = False
) -> InitialValues:
    sample = _subsample(counts)
    # Whole rows are noisier than their leading eigenvectors, so less reweighting moves them.
    weight = bootstrap_weights(sample, rng, 64.0) if resample else 1.0
    topics = _to_counts(spectral_topics(sample, num_topics, weight), sample, num_topics, rng)
    return InitialValues(topics * (counts.sum() / topics.sum()))


def init_to_random(
    counts: Any, num_topics: int, rng: np.random.Generator, signed: bool
) -> InitialValues:
    topics = _to_counts(np.zeros((0, counts.shape[1])), _subsample(counts), num_topics, rng)
    return InitialValues(topics * (counts.sum() / topics.sum()))


def init_to_svd(
    counts: Any, num_topics: int, rng: np.random.Generator, signed: bool
) -> InitialValues:
    return InitialValues(singular_topics(blocks.in_memory(counts), num_topics, rng, signed))


def init_to_topics(
    weights: np.ndarray,
    values: Mapping[str, np.ndarray] | None = None,
    posterior: Factors | None = None,
    ordered: bool = True,
) -> Start:
    """The start at checked (K, V) weights. Unless signed, each topic gets 1 / K of the tokens."""

    def start(counts: Any, _: int, rng: np.random.Generator, signed: bool) -> InitialValues:
        topics = weights
        if not signed:
            topics = weights / weights.sum(1, keepdims=True) * counts.sum() / len(weights)
        return InitialValues(topics, values or {}, posterior, exchangeable=False, ordered=ordered)

    return start


STRATEGIES: dict[str, Start] = {
    "anchors": init_to_anchors,
    "spectral": init_to_spectral,
    "resampled": partial(init_to_spectral, resample=True),
    "random": init_to_random,
    "svd": init_to_svd,
}


def keyword_topics(
    corpus: Any, num_topics: int, keywords: Sequence[Sequence[int]], seed: int
) -> np.ndarray:
    """(K, V) weights as from the anchors, but the first topics' anchors are lists of columns."""
    counts, rng = _subsample(corpus), start_rng(seed)
    shares = anchor_topics(counts, num_topics, rng, keywords)
    marked = keyword_indicators(keywords, counts.shape[1])
    owners = marked.sum(0)
    # A keyword belongs to its topics even where co-occurrence cannot tell them apart.
    shares *= np.where(owners > 0, 0.2, 1)
    shares[: len(marked)] += 0.8 * marked / np.maximum(owners, 1)
    return _to_counts(shares, counts, num_topics, rng)


def _subsample(corpus: Any) -> sparse.csr_array:
    """Runs of documents from all over a large corpus, with other processes' rows left empty.

    Every sum over these rows is then added up over the processes.
    """
    mesh, rows = sharding.current(), np.arange(corpus.shape[0])
    step = math.ceil(corpus.nnz / SAMPLE_NONZEROS)
    if step == 1 and not mesh.several_hosts:
        return blocks.in_memory(corpus)
    runs = np.random.default_rng(0).permutation(len(rows) // blocks.RUN + 1)
    rows = rows[runs[rows // blocks.RUN] % step == 0]
    is_local = np.isin(blocks.owners(rows, corpus.shape[0]), mesh.local_shards)
    part = corpus[rows[is_local]]
    indptr = part.indptr[np.append(0, np.cumsum(is_local))]
    return sparse.csr_array((part.data, part.indices, indptr), (len(rows), corpus.shape[1]))


def _to_counts(
    anchored: np.ndarray, counts: sparse.csr_array, num_topics: int, rng: np.random.Generator
) -> np.ndarray:
    """Counts from p(topic | word). Topics beyond those `anchored` start at random."""
    missing = rng.dirichlet(np.ones(num_topics), counts.shape[1]).T[len(anchored) :]
    shares = np.vstack([anchored, missing])
    shares = 0.95 * shares / np.maximum(shares.sum(0), 1e-12) + 0.05 / num_topics
    return shares * sum_over_hosts(counts.sum(0))

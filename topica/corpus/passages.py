"""Putting passages back together as the documents that they were cut from."""

import numpy as np
import pandas as pd
from scipy import sparse

from topica.corpus.corpus import Corpus
from topica.corpus.text.order import TokenOrder


def pooled(values: np.ndarray, parents: np.ndarray | None, lengths: np.ndarray) -> np.ndarray:
    """Passages' rows, (P, K), averaged over each document's tokens. With no parents, unchanged."""
    if parents is None:
        return values
    weights = np.maximum(np.asarray(lengths, float), 1e-9)
    weights /= np.bincount(parents, weights)[parents]
    return sparse.csr_array((weights, (parents, np.arange(len(parents))))) @ values


def rejoined(passages: Corpus, parents: np.ndarray | None, metadata: pd.DataFrame | None) -> Corpus:
    """The documents that simulated passages make up. Each passage becomes one sentence."""
    if parents is None or metadata is None:
        return passages
    counts = passages.counts
    ids = np.repeat(counts.indices, counts.data.astype(int)).astype(np.int32)
    offsets = np.append(0, np.cumsum(counts.sum(1))).astype(np.int64)
    firsts = np.searchsorted(parents, np.arange(len(metadata) + 1))
    order = TokenOrder(ids, offsets[firsts], np.isin(np.arange(len(ids)), offsets))
    words = passages.vocabulary
    documents = Corpus._from_parts(order.count(len(words)), words, metadata.copy(), order=order)
    documents.truth = passages.truth
    return documents

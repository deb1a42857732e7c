"""Cutting a corpus into blocks of one shape."""

import math
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
import pandas as pd
from scipy import sparse

from topica.corpus.covariates import Covariate
from topica.inference.docs import Block
from topica.inference.survey import example, float_type
from topica.likelihoods.layout import choose_layout, pack, round_up

DENSE_BYTES = 16 * 2**20
CHUNK_DOCS = 4096


@dataclass(frozen=True)
class Data:
    """A corpus as the driver reads it."""

    counts: sparse.csr_array
    covariates: dict[str, np.ndarray]

    @staticmethod
    def encode(
        counts: sparse.csr_array,
        metadata: pd.DataFrame,
        covariates: Mapping[str, Covariate],
        needed: Collection[str] | None = None,
    ) -> "Data":
        """Encode the `needed` covariates; the others, which nothing will read, are zeros."""
        arrays = {key: example(c, counts.shape[0]) for key, c in covariates.items()}
        for key, covariate in covariates.items():
            if needed is None or key in needed:
                arrays[key][...] = covariate.encode(metadata)
        return Data(counts, arrays)

    @property
    def num_docs(self) -> int:
        return self.counts.shape[0]


@dataclass(frozen=True)
class Batches:
    """Blocks of n documents. `rows[i]` are the corpus positions of block i, without padding."""

    blocks: list[Block]
    rows: list[np.ndarray]

    def __iter__(self) -> Iterator[tuple[Block, np.ndarray]]:
        return zip(self.blocks, self.rows, strict=True)

    def take(self, tree: Any, i: int) -> Any:
        """Block i's rows of arrays that have one for each document."""
        return jax.tree.map(lambda x: x[np.asarray(self.blocks[i].index)], tree)

    def gather(self, trees: list[Any]) -> Any:
        """One array a block, as one host array in corpus order."""
        order = np.argsort(np.concatenate(self.rows))

        def join(*parts: Any) -> np.ndarray:
            kept = [np.asarray(x)[: len(rows)] for x, rows in zip(parts, self.rows, strict=True)]
            return np.concatenate(kept)[order]

        return jax.tree.map(join, *trees)


def dense_limit(num_words: int) -> int:
    """The most documents in a block of a program that reads dense counts."""
    return max(1, DENSE_BYTES // (num_words * np.dtype(float_type()).itemsize))


def batches(data: Data, size: int, num_topics: int, *, head: bool, seed: int = 0) -> Batches:
    """Blocks of at most `size` documents, nearly equal, dealt out at random once."""
    count = math.ceil(data.num_docs / size)
    order = np.arange(data.num_docs)
    if count > 1:
        order = np.random.default_rng(seed).permutation(order)
    rows = [np.sort(part) for part in np.array_split(order, count)]
    return _build(data, rows, len(rows[0]), num_topics, head=head)


def chunks(data: Data, num_topics: int, limit: int = CHUNK_DOCS) -> Batches:
    """Consecutive blocks in one of a few standard shapes, for work that is not repeated."""
    size = min(limit, round_up(max(data.num_docs, 32), 1))
    rows = np.split(np.arange(data.num_docs), range(size, data.num_docs, size))
    return _build(data, rows, size, num_topics, coarse=True)


def _build(data: Data, rows: list[np.ndarray], size: int, num_topics: int, **how: bool) -> Batches:
    parts = [data.counts if len(r) == size == data.num_docs else data.counts[r] for r in rows]
    for part in parts:
        part.resize(size, part.shape[1])
    layout = choose_layout(parts, num_topics, **how)
    blocks = []
    for part, own in zip(parts, rows, strict=True):
        # Padding repeats a real document's covariates, so that its terms stay finite.
        index = np.pad(own, (0, size - len(own)), mode="edge").astype(np.int32)
        weight = (np.arange(size) < len(own)) * (data.num_docs / len(own))
        covariates = {key: array[index] for key, array in data.covariates.items()}
        counts = pack(part, layout, float_type())
        blocks.append(Block(counts, covariates, index, weight.astype(float_type())))
    return Batches(jax.device_put(blocks), rows)

"""Cutting a corpus into blocks of one shape."""

import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
import pandas as pd
from scipy import sparse

from topica.inference.docs import Block
from topica.inference.survey import Survey, example, float_type
from topica.likelihoods.layout import choose_layout, pack, round_up, with_targets

DENSE_BYTES = 16 * 2**20
TABLE_BYTES = 32 * 2**20
CHUNK_DOCS = 4096


@dataclass(frozen=True)
class Data:
    """A corpus as the driver reads it."""

    counts: sparse.csr_array
    covariates: dict[str, np.ndarray]
    groups: np.ndarray | None  # (D,) the codes of docs.groups
    group_limit: int  # the most of those groups in a block

    @staticmethod
    def encode(
        counts: sparse.csr_array,
        metadata: pd.DataFrame,
        survey: Survey,
        needed: Collection[str] | None = None,
    ) -> "Data":
        """Encode the `needed` covariates; the others, which nothing will read, are zeros."""
        covariates = survey.program.covariates
        arrays = {key: example(c, counts.shape[0]) for key, c in covariates.items()}
        for key, covariate in covariates.items():
            if needed is None or key in needed:
                arrays[key][...] = covariate.encode(metadata)
        table = math.prod(survey.topics_shape or counts.shape[1:]) * float_type().itemsize
        groups = arrays.get(survey.program.grouping or "")
        return Data(counts, arrays, groups, max(1, TABLE_BYTES // table))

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
    rng, rows = np.random.default_rng(seed), []
    for order in _by_group(data):
        count = math.ceil(len(order) / size)
        rows += map(np.sort, np.array_split(rng.permutation(order) if count > 1 else order, count))
    return _build(data, rows, max(map(len, rows)), num_topics, head=head)


def whole(data: Data, num_topics: int, *, head: bool) -> Block:
    """The corpus as one block, however many groups it has."""
    return _build(data, [np.arange(data.num_docs)], data.num_docs, num_topics, head=head).blocks[0]


def chunks(data: Data, num_topics: int, limit: int = CHUNK_DOCS) -> Batches:
    """Consecutive blocks in one of a few standard shapes, for work that is not repeated."""
    parts = _by_group(data)
    size = min(limit, round_up(max(*map(len, parts), 32), 1))
    rows = [own for part in parts for own in np.split(part, range(size, len(part), size))]
    return _build(data, rows, size, num_topics, coarse=True)


def _by_group(data: Data) -> list[np.ndarray]:
    """The documents in as few sets as the limit on groups allows, of like numbers of non-zeros."""
    if data.groups is None:
        return [np.arange(data.num_docs)]
    codes = np.unique(data.groups, return_inverse=True)[1]
    work = np.bincount(codes, np.diff(data.counts.indptr) + 1)
    count = math.ceil(len(work) / data.group_limit)
    owner, loads = np.zeros(len(work), int), np.zeros(count)
    # Each round gives its heaviest group to the lightest set.
    for dealt in np.split(np.argsort(-work, kind="stable"), range(count, len(work), count)):
        owner[dealt] = np.argsort(loads, kind="stable")[: len(dealt)]
        loads[owner[dealt]] += work[dealt]
    order = np.argsort(owner[codes], kind="stable")
    return np.split(order, np.cumsum(np.bincount(owner[codes]))[:-1])


def _build(data: Data, rows: list[np.ndarray], size: int, num_topics: int, **how: bool) -> Batches:
    parts = [data.counts if len(r) == size == data.num_docs else data.counts[r] for r in rows]
    for part in parts:
        part.resize(size, part.shape[1])
    layout = choose_layout(parts, num_topics, **how)
    width = 0 if data.groups is None else max(len(np.unique(data.groups[r])) for r in rows)
    packed, blocks = [pack(part, layout, float_type()) for part in parts], []
    for counts, own in zip(
        packed if how.get("coarse") else with_targets(packed), rows, strict=True
    ):
        # Padding repeats a real document's covariates, so that its terms stay finite.
        index = np.pad(own, (0, size - len(own)), mode="edge").astype(np.int32)
        scale, groups = data.num_docs / len(own), None
        if data.groups is not None:
            present, codes = np.unique(data.groups[index], return_inverse=True)
            groups = np.pad(present, (0, width - len(present)), "edge"), codes.astype(np.int32)
            scale = len(rows)  # these blocks differ in size, and their mean must be the corpus
        weight = (np.arange(size) < len(own)) * scale
        covariates = {key: array[index] for key, array in data.covariates.items()}
        blocks.append(Block(counts, covariates, index, weight.astype(float_type()), groups))
    return Batches(jax.device_put(blocks), rows)

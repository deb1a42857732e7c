"""Cutting a corpus into blocks of one shape."""

import math
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from typing import Any

import jax
import numpy as np
import pandas as pd
from scipy import sparse

from topica.corpus.storage import mapped
from topica.inference.data.pairs import Pairs
from topica.inference.runtime import sharding
from topica.inference.tracing.docs import Block
from topica.inference.tracing.plan import Plan
from topica.inference.tracing.structure import ModelStructure, float_type
from topica.likelihoods import packing
from topica.likelihoods.dispatch import Counts
from topica.likelihoods.layout import choose_layout, pack, round_up, with_targets
from topica.likelihoods.native import csr, loader

DENSE_BYTES = 16 * 2**20  # of a block's dense counts, of which a step makes several copies
TABLE_BYTES = 32 * 2**20  # of the topics of a block's groups, likewise
BUSIEST = 2  # times the mean block, beyond which a group is cut into pieces
CHUNK_DOCS = 4096  # new documents that are inferred at once
READERS = 4  # threads that each read a block ahead of an accelerator
RUN = 64  # the most neighbouring documents that go to a block or a device together


@dataclass(frozen=True)
class Data:
    """A corpus as the driver reads it."""

    counts: Any  # a CSR array, or MappedCounts
    covariates: dict[str, np.ndarray]
    groups: np.ndarray | None  # (D,) the codes of docs.groups
    group_limit: int  # the most of those groups in a block
    seen: int = 0  # earlier documents, which these stand for too
    own_term: bool = False  # the likelihood has one, which the native kernel cannot run
    matrices: dict[str, Any] = field(default_factory=dict)  # sparse covariates, in CSR
    links: dict[str, Any] = field(default_factory=dict)  # likewise
    new: bool = False  # the documents are not the fitted ones

    @staticmethod
    def encode(
        counts: Any,
        metadata: pd.DataFrame,
        structure: ModelStructure,
        needed: Collection[str] | None = None,
        new: bool = False,
    ) -> "Data":
        """Encode the `needed` covariates. The others, and `new` documents' outcomes, are zeros."""
        if sparse.issparse(counts):
            csr.check_indices(counts)
        arrays, matrices, links = dict[str, Any](), dict[str, Any](), dict[str, Any]()
        for key, covariate in structure.program.covariates.items():
            read = (needed is None or key in needed) and not (new and covariate.outcome)
            into = {"counts": matrices, "links": links}.get(covariate.kind, arrays)
            into[key] = _encoded(covariate, metadata, read, new)
        table = math.prod(structure.topics_shape or counts.shape[1:]) * float_type().itemsize
        groups = arrays.get(structure.program.grouping or "")
        own_term = any(traits.own_term for traits in structure.traits.values())
        limit = max(1, TABLE_BYTES // table)
        return Data(counts, arrays, groups, limit, 0, own_term, matrices, links, new)

    @property
    def num_docs(self) -> int:
        return self.counts.shape[0]


def _encoded(covariate: Any, metadata: pd.DataFrame, read: bool, new: bool) -> Any:
    if covariate.kind in ("counts", "links"):
        is_links = covariate.kind == "links"
        if read:
            return (covariate.encode_new if is_links and new else covariate.encode)(metadata)
        width = len(covariate.ids if is_links else covariate.levels)
        return sparse.csr_array((len(metadata), width), dtype=np.int32)
    dtype = float_type() if covariate.dtype is float else covariate.dtype
    if read:
        return np.asarray(covariate.encode(metadata), dtype)
    return np.zeros((len(metadata), *covariate.shape), dtype)


@dataclass(frozen=True)
class Batches:
    """Blocks of `size` rows. Block i holds the corpus's `rows[i]` in its `slots[i]`."""

    blocks: Any  # a list, or an OnDemand
    rows: list[np.ndarray]
    slots: list[np.ndarray]
    size: int

    def __iter__(self) -> Iterator[tuple[Block, np.ndarray]]:
        return zip(self.blocks, self.rows, strict=True)

    @property
    def streamed(self) -> bool:
        return isinstance(self.blocks, OnDemand)

    def visit(self, order: Iterable[int]) -> Iterator[Block]:
        return self.blocks.prefetched(order) if self.streamed else (self.blocks[i] for i in order)

    def take(self, tree: Any, i: int) -> Any:
        """Block i's rows of arrays that have one for each document."""
        return jax.tree.map(lambda x: self.padded(x[self.rows[i]], i), tree)

    def padded(self, values: np.ndarray, i: int) -> np.ndarray:
        """Values for `rows[i]`, in their slots. Padding repeats the last."""
        source = np.full(self.size, len(values) - 1)
        source[self.slots[i]] = np.arange(len(values))
        return values[source]

    def gather(self, trees: Iterable[Any]) -> Any:
        """One array a block, as one host array in corpus order; in a file, if they are streamed."""
        empty: Any = mapped.scratch if self.streamed else np.empty
        joined, total = None, sum(map(len, self.rows))
        for tree, rows, slots in zip(trees, self.rows, self.slots, strict=True):
            if joined is None:
                joined = jax.tree.map(lambda x: empty((total, *x.shape[1:]), x.dtype), tree)
            for out, part in zip(*map(jax.tree.leaves, (joined, tree)), strict=True):
                part = np.asarray(part)
                for start in range(0, len(rows), 1024):
                    out[rows[start : start + 1024]] = part[slots[start : start + 1024]]
                    mapped.release(out)
        return joined


class OnDemand(Sequence[Any]):
    """Items that are built when they are asked for, and not kept."""

    def __init__(self, build: Callable[[int], Any], size: int) -> None:
        self.build, self.size = build, size

    def __len__(self) -> int:
        return self.size

    def __getitem__(self, i: Any) -> Any:
        return self.build(range(self.size)[i])

    def prefetched(self, order: Iterable[int]) -> Iterator[Any]:
        """Items are built on other threads while an earlier one is in use."""
        ahead = 1 if sharding.current().on_cpu else READERS
        with ThreadPoolExecutor(ahead) as pool:
            pending: deque[Future[Any]] = deque()
            for i in order:
                pending.append(pool.submit(self.build, i))
                if len(pending) > ahead:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()


def check_counts(plan: Plan, counts: sparse.csr_array) -> None:
    # A closed-form mode minimises a divergence that is defined for any weights.
    if plan.point and plan.traits.mode_update:
        return
    fractions = np.flatnonzero(counts.data % 1) if counts.dtype.kind == "f" else np.zeros(0, int)
    if len(fractions) and any(plan.sites[name].discrete for name in plan.words):
        raise ValueError(
            f"this model needs whole counts, but {len(fractions):,} entries are fractions, such as "
            f"{counts.data[fractions[0]]:g}; give raw counts, or use NMF or LSA for tf-idf weights"
        )


def in_memory(counts: Any) -> sparse.csr_array:
    return counts if sparse.issparse(counts) else counts[np.arange(counts.shape[0])]


def dense_limit(num_words: int) -> int:
    """The most documents in a block of a program that reads dense counts."""
    return max(1, DENSE_BYTES // (num_words * np.dtype(float_type()).itemsize))


def batches(data: Data, size: int, num_topics: int, *, head: bool, seed: int = 0) -> Batches:
    """Blocks of at most `size` documents, nearly equal, dealt out at random once."""
    rng, rows = np.random.default_rng(seed), list[np.ndarray]()
    on_disk = isinstance(data.counts, mapped.MappedCounts)
    for order in _by_group(data):
        if (count := math.ceil(len(order) / size)) > 1:
            # A disk reads neighbours together, so they are dealt in runs.
            run = np.clip(size // 128, 1, RUN) if on_disk else 1
            places = rng.permutation(math.ceil(len(order) / run))[:, None] * run + np.arange(run)
            order = order[places[places < len(order)]]
        rows += map(np.sort, np.array_split(order, count))
    if data.seen:  # each further corpus would otherwise compile again
        return _build(data, rows, round_up(max(map(len, rows)), 2), num_topics, coarse=True)
    return _build(data, rows, None, num_topics, head=head, lazy=on_disk and size < data.num_docs)


def single_batch(data: Data, num_topics: int, *, head: bool) -> Batches:
    """The corpus as one block, however many groups it has."""
    return _build(data, [np.arange(data.num_docs)], None, num_topics, head=head)


def few_documents(data: Data, count: int) -> Block:
    """A small block, without padding, of documents from all through the corpus."""
    rows = np.unique(np.linspace(0, data.num_docs - 1, count).astype(int))
    return _build(data, [rows], None, 1, coarse=True).blocks[0]  # type: ignore[no-any-return]


def chunks(data: Data, num_topics: int, limit: int = CHUNK_DOCS) -> Batches:
    """Consecutive blocks in one of a few standard shapes, for work that is not repeated."""
    parts = _by_group(data)
    size = min(limit, round_up(max(*map(len, parts), 32), 1))
    rows = [run for part in parts for run in np.split(part, range(size, len(part), size))]
    return _build(data, rows, size, num_topics, coarse=True)


def _by_group(data: Data) -> list[np.ndarray]:
    """The documents in few sets within the limit on groups, of like numbers of non-zeros."""
    if data.groups is None:
        return [np.arange(data.num_docs)]
    codes, sizes = np.unique(data.groups, return_inverse=True)[1], np.diff(data.counts.indptr) + 1
    codes = _cut_busy(codes, sizes, math.ceil((codes.max() + 1) / data.group_limit))
    work = np.bincount(codes, sizes)
    count = math.ceil(len(work) / data.group_limit)
    owner, loads = np.zeros(len(work), int), np.zeros(count)
    # Each round gives its heaviest group to the lightest set.
    for dealt in np.split(np.argsort(-work, kind="stable"), range(count, len(work), count)):
        owner[dealt] = np.argsort(loads, kind="stable")[: len(dealt)]
        loads[owner[dealt]] += work[dealt]
    order = np.argsort(owner[codes], kind="stable")
    return np.split(order, np.cumsum(np.bincount(owner[codes]))[:-1])


def _cut_busy(codes: np.ndarray, sizes: np.ndarray, count: int) -> np.ndarray:
    """New codes, which cut any group with over BUSIEST / `count` of the documents or non-zeros.

    All blocks have the shape of the largest. A piece costs only one more copy of its topics.
    """
    members = np.bincount(codes)
    share = np.maximum(members / len(codes), np.bincount(codes, sizes) / sizes.sum())
    pieces = np.minimum(np.ceil(share * count / BUSIEST).astype(int), members)
    rank = np.empty_like(codes)
    rank[np.argsort(codes, kind="stable")] = np.arange(len(codes))
    return (np.cumsum(pieces) - pieces)[codes] + rank % pieces[codes]


def owners(rows: np.ndarray, num_docs: int) -> np.ndarray:
    """Each document's shard. Runs go to the devices in turn, which balances a sorted corpus too."""
    shards = len(sharding.current().devices)
    return rows // np.clip(num_docs // (64 * shards), 1, RUN) % shards


def _by_shard(owner: np.ndarray, shards: int) -> list[np.ndarray]:
    """The places in a block of each shard's documents."""
    ends = np.cumsum(np.bincount(owner, minlength=shards))
    return np.split(np.argsort(owner, kind="stable"), ends[:-1])


def _build(
    data: Data,
    rows: list[np.ndarray],
    size: int | None,
    num_topics: int,
    lazy: bool = False,
    **how: bool,
) -> Batches:
    """A process reads and packs the documents of its own devices alone."""
    mesh, dtype = sharding.current(), float_type()
    shards, local_shards = len(mesh.devices), mesh.local_shards
    places = [_by_shard(owners(r, data.num_docs), shards) for r in rows]
    height = max(math.ceil((size or 0) / shards), *(len(own) for x in places for own in x))
    slots = [np.empty(len(r), int) for r in rows]
    for into, by_shard in zip(slots, places, strict=True):
        for number, own in enumerate(by_shard):
            into[own] = height * number + np.arange(len(own))
    width = 0 if data.groups is None else max(len(np.unique(data.groups[r])) for r in rows)
    held = [r[own] for r, x in zip(rows, places, strict=True) for own in x] if data.links else []
    links = {key: Pairs(matrix, held, data.new) for key, matrix in data.links.items()}
    bare = replace(data, covariates={}, matrices={}, links={})
    others = {
        key: _build(replace(bare, counts=x), rows, size, num_topics, lazy, **how | {"head": False})
        for key, x in data.matrices.items()
    }

    def read(number: int) -> sparse.csr_array:
        i, j = divmod(number, len(local_shards))
        wanted = rows[i][places[i][local_shards[j]]]
        if len(wanted) == height == data.num_docs and sparse.issparse(data.counts):
            return data.counts
        part = data.counts[wanted]
        part.resize(height, part.shape[1])
        return part

    def shard(i: int, number: int, counts: Counts) -> Block:
        wanted = rows[i][places[i][number]]
        # Padding repeats a real document's covariates, so that its terms stay finite.
        index = np.append(wanted, np.full(height - len(wanted), rows[i][-1])).astype(np.int32)
        scale, groups = (data.seen + data.num_docs) / len(rows[i]), None
        if data.groups is not None:
            present = np.unique(data.groups[rows[i]])
            codes = np.searchsorted(present, data.groups[index]).astype(np.int32)
            groups = np.pad(present, (0, width - len(present)), "edge"), codes
            scale = len(rows)  # these blocks differ in size, and their mean must be the corpus
        weight = (np.arange(height) < len(wanted)) * scale * shards
        covariates: dict[str, Any] = {key: array[index] for key, array in data.covariates.items()}
        covariates |= {key: pairs.ends(wanted, height) for key, pairs in links.items()}
        return Block(counts, covariates, index, weight.astype(dtype), groups)

    parts: Any = OnDemand(read, len(rows) * len(local_shards))
    sizes = np.diff(data.counts.indptr)
    most = max(int(sizes[r[own]].sum()) for r, x in zip(rows, places, strict=True) for own in x)
    if _runs_natively(data, most):
        shape = height, data.counts.shape[1]
        layout = csr.choose_layout(shape, most, num_topics, coarse=how.get("coarse", False))
        packed: Any = OnDemand(lambda number: csr.pack(parts[number], layout), len(parts))
    else:
        resident = len(rows) if not lazy else 2 if mesh.on_cpu else READERS + 2
        packed = _tiled(parts, most, num_topics, lazy, resident=resident, **how)

    def block(i: int) -> Block:
        with jax.enable_x64(dtype == np.float64):  # another thread has its own setting
            joined = mesh.joined(
                [shard(i, s, packed[i * len(local_shards) + j]) for j, s in enumerate(local_shards)]
            )
        joined.covariates.update({key: other.blocks[i].counts for key, other in others.items()})
        return joined

    if not lazy:
        return Batches(list(map(block, range(len(rows)))), rows, slots, height * shards)
    first = block(0)  # it stands for the shapes of all
    return Batches(
        OnDemand(lambda i: block(i) if i else first, len(rows)), rows, slots, height * shards
    )


def _runs_natively(data: Data, nonzeros: int) -> bool:
    mesh = sharding.current()
    if not mesh.on_cpu or float_type() != np.float32 or data.own_term or nonzeros > csr.MOST:
        return False
    # All processes must run the same program.
    return bool(mesh.gathered([loader.available()]).all())


def _tiled(parts: Any, nonzeros: int, num_topics: int, lazy: bool, **how: Any) -> Any:
    """The blocks' counts as the jax.numpy kernel reads them."""
    mesh, dtype = sharding.current(), float_type()
    parts = parts if lazy else list(parts)
    layout = choose_layout(parts, num_topics, gathered=mesh.gathered, on_cpu=mesh.on_cpu, **how)
    # For blocks that are used once, the host is done before a device would have compiled.
    if not (mesh.on_cpu or how.get("coarse") or math.prod(layout[2:]) > packing.MOST_SLOTS):
        devices, capacity = [mesh.devices[i] for i in mesh.local_shards], round_up(nonzeros, 64)
        return OnDemand(
            lambda i: packing.pack_on(devices[i % len(devices)], parts[i], layout, capacity, dtype),
            len(parts),
        )
    packed = OnDemand(lambda number: pack(parts[number], layout, dtype), len(parts))
    if mesh.on_cpu and not (lazy or how.get("coarse")):
        return with_targets(list(packed), mesh.gathered)
    return packed

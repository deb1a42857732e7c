"""Fitting a program to a corpus, and applying a fit to new documents."""

import math
import threading
from collections.abc import Callable, Collection, Mapping
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import numpy as np
from scipy import sparse

from topica.corpus import Corpus
from topica.corpus.storage.mapped import MappedCounts
from topica.inference import loop
from topica.inference.checkpoint import Checkpoint
from topica.inference.data import blocks
from topica.inference.data.schedules import Streaming
from topica.inference.init.sites import initial
from topica.inference.init.strategies import starting_counts
from topica.inference.options import Options
from topica.inference.posterior.factors import Factors, Point, Samples
from topica.inference.posterior.summary import reader, summarise
from topica.inference.runtime import hosts, memory, sharding
from topica.inference.search import moves
from topica.inference.svi import accumulation, black_box, coordinate, gradient_steps, map_estimate
from topica.inference.tracing.dependence import OTHER_DOCUMENTS
from topica.inference.tracing.plan import Plan
from topica.inference.tracing.structure import POSITION, float_type
from topica.likelihoods import GaussianFactors, PoissonFactors
from topica.likelihoods.paths import PathMixture

STREAM_SIZE = 8192  # documents in a block from disk; a corpus no larger is read whole


@dataclass(frozen=True)
class Solution:
    factors: Factors
    estimates: dict[str, np.ndarray]
    outcome: loop.Outcome


def solve(
    plan: Plan,
    data: blocks.Data,
    num_topics: int,
    init: Any,
    options: Options,
    seed: int,
    checkpoint: Checkpoint | None = None,
    earlier: Factors | None = None,
    first_values: Mapping[str, np.ndarray] | None = None,
) -> Solution:
    """Fit by SVI. `init` is the name of a start, or a (K, V) array.

    `earlier` is a fit to the `data.seen` documents before these, from which to go on.
    """
    _check_counts(plan, data.counts)
    size = _block_size(plan, data, options)
    local = [name for name, site in plan.all_sites.items() if site.local]
    with sharding.over(hosts.devices_for(plan, options.devices), local), hosts.watching():
        memory.require(
            memory.fit_bytes(plan, data, size),
            f"fitting {num_topics:,} topics to {data.num_docs:,} documents and "
            f"{data.counts.shape[1]:,} words",
            "use fewer topics or words, a smaller batch_size=, or a DiskCorpus",
        )
        if not plan.general:
            num_topics = plan.structure.topics_shape[-2]
        spare = 0 if isinstance(init, str) else num_topics - len(init)
        if spare < 0 or (spare and not plan.moves):
            raise ValueError(f"init has {len(init)} topics, and the program has {num_topics}")
        # SciPy finds the start while XLA compiles.
        start = _in_background(starting_counts, init, data.counts, num_topics, seed, signed(plan))
        head = not plan.structure.grouped and plan.likelihood is not PathMixture
        batches = blocks.batches(data, size, num_topics, head=head, seed=seed)
        engine = _engine(plan, data, batches, size)(plan, batches, options, seed)
        if earlier is not None and isinstance(engine, Streaming):
            engine.earlier = earlier, data.seen
        engine.first_values = first_values or {}
        engine.prepare()
        reader(plan, batches.blocks[0], engine.shapes)
        outcome = loop.run(engine, np.pad(start.result(), ((0, spare), (0, 0))), checkpoint)
        try:
            with loop.uninterrupted():
                found = summarise(plan, batches, engine.state.shared, engine.documents())
        except loop.Diverged as error:
            raise ValueError(f"site {error} is not finite: the fit {outcome.reason}") from None
    return Solution(*found, outcome)


def fold_in(
    plan: Plan,
    factors: Factors,
    estimates: Mapping[str, np.ndarray],
    documents: Corpus,
    outputs: Collection[str],
) -> dict[str, np.ndarray]:
    """Each site's estimate for new documents, under a plan that masks the outcomes.

    Only covariates that the words or the sites named in `outputs` depend on are read.
    """
    counts, metadata = documents.counts, documents.metadata
    _check_counts(plan, counts)
    inputs = plan.inputs | plan.inputs_of([name for name in outputs if name in plan.sites])
    if OTHER_DOCUMENTS in inputs or POSITION in inputs:
        how = "its position in the corpus" if POSITION in inputs else "the other documents"
        raise ValueError(
            f"in this program a document's terms depend on {how}, so they mean nothing for a new "
            "one; read each document's data through docs[column], and standardise it beforehand"
        )
    data = blocks.Data.encode(counts, metadata, plan.structure, inputs)
    limit = blocks.dense_limit(counts.shape[1]) if plan.structure.dense else blocks.CHUNK_DOCS
    num_topics = plan.structure.topics_shape[-2] if plan.structure.topics_shape else 1
    batches = blocks.chunks(data, num_topics, min(limit, blocks.CHUNK_DOCS))
    shared = {}
    for name, factor in factors.items():
        if plan.all_sites[name].free and not plan.all_sites[name].local:
            held = name in plan.sites and (plan.general or isinstance(factor, Samples))
            shared[name] = Point(estimates[name]) if held else factor
    # The fit may have been made at the other precision.
    shared = jax.tree.map(lambda x: np.asarray(x, float_type()), shared)
    noise = (
        {}
        if plan.general
        else gradient_steps.make_noise(shared, data.num_docs, np.random.default_rng(0))
    )
    local = []
    for block in batches.blocks:
        first = initial(plan, block, shared)
        if plan.general or plan.closed_form:
            local.append(
                (black_box if plan.general else map_estimate).fold_in(plan, block, shared, first)
            )
        else:
            local.append(coordinate.fold_in(plan, block, shared, first, noise))
    try:
        return summarise(plan, batches, shared, zip(batches.blocks, local, strict=True), False)[1]
    except loop.Diverged as error:
        raise ValueError(f"site {error} is not finite for these documents") from None


def signed(plan: Plan) -> bool:
    """Whether the topics may be negative."""
    flows = plan.structure.flows[plan.words[0]]
    return plan.likelihood is GaussianFactors and not flows["topics"].positive


def _engine(
    plan: Plan, data: blocks.Data, batches: blocks.Batches, size: int
) -> Callable[..., loop.Engine]:
    if plan.general:
        return black_box.General
    if plan.closed_form:
        return map_estimate.Modes
    if plan.moves:
        return partial(moves.Moving, counts=blocks.in_memory(data.counts))
    if batches.streamed or data.seen:
        return Streaming
    parted = size >= data.num_docs and len(batches.blocks) > 1
    return accumulation.Summed if parted else coordinate.Coordinate


def _in_background(function: Callable[..., Any], *args: Any) -> Future[Any]:
    """Unlike an executor's thread, this one delays neither Ctrl-C nor the interpreter's exit."""
    future: Future[Any] = Future()

    def work() -> None:
        try:
            future.set_result(function(*args))
        except BaseException as error:
            future.set_exception(error)

    if sharding.current().several_hosts:  # exchanges must come in the same order everywhere
        work()
    else:
        threading.Thread(target=work, daemon=True).start()
    return future


def _block_size(plan: Plan, data: blocks.Data, options: Options) -> int:
    size = options.batch_size or data.num_docs
    if plan.coupled and data.groups is not None:
        raise ValueError(
            "this program ties documents together, so docs.groups cannot part them; use docs.factor"
        )
    if plan.moves and (size < data.num_docs or data.groups is not None):
        raise ValueError(
            "this program's structure moves compare the whole corpus's ELBO, so it needs all the "
            "documents at once; leave out batch_size=, and use docs.factor for docs.groups"
        )
    if plan.coupled or plan.closed_form:
        if size < data.num_docs:
            why = "ties documents together" if plan.coupled else "has closed-form updates"
            raise ValueError(f"this program {why}, so it needs them all; leave out batch_size=")
        return data.num_docs
    streams = isinstance(data.counts, MappedCounts) and data.num_docs > STREAM_SIZE
    if options.batch_size is None and plan.general:
        size = black_box.BATCH_SIZE
    elif options.batch_size is None and streams and not plan.moves and data.groups is None:
        size = min(STREAM_SIZE, math.ceil(data.num_docs / 12))
    if plan.structure.dense and options.batch_size is None:
        size = min(size, blocks.dense_limit(data.counts.shape[1]))
    return min(size, data.num_docs)


def _check_counts(plan: Plan, counts: sparse.csr_array) -> None:
    # The Poisson's mode minimises a divergence that is defined for any weights.
    if plan.point and plan.likelihood is PoissonFactors:
        return
    fractions = np.flatnonzero(counts.data % 1) if counts.dtype.kind == "f" else np.zeros(0, int)
    if len(fractions) and any(plan.sites[name].discrete for name in plan.words):
        raise ValueError(
            f"this model needs whole counts, but {len(fractions):,} entries are fractions, such as "
            f"{counts.data[fractions[0]]:g}; give raw counts, or use NMF or LSA for tf-idf weights"
        )

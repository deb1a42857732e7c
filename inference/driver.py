"""Fitting a program to a corpus, and applying a fit to new documents."""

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
from topica.inference import ascent, blocks, coordinate, general, loop, memory, modes, moves, summed
from topica.inference.dependence import OTHER_DOCUMENTS
from topica.inference.factors import Factors, Point, Samples
from topica.inference.initial import initial
from topica.inference.options import Options
from topica.inference.plan import Plan
from topica.inference.starts import starting_counts
from topica.inference.summary import reader, summarise
from topica.inference.survey import POSITION, float_type
from topica.likelihoods import GaussianFactors, PoissonFactors
from topica.likelihoods.paths import PathMixture


@dataclass(frozen=True)
class Solution:
    factors: Factors
    estimates: dict[str, np.ndarray]
    outcome: loop.Outcome


def solve(
    plan: Plan, data: blocks.Data, num_topics: int, init: Any, options: Options, seed: int
) -> Solution:
    """Fit by SVI. `init` is the name of a start, or a (K, V) array."""
    _check_counts(plan, data.counts)
    size = _block_size(plan, data, options)
    memory.require(
        memory.fit_bytes(plan, data, size),
        f"fitting {num_topics:,} topics to {data.num_docs:,} documents and "
        f"{data.counts.shape[1]:,} words",
        "use fewer topics or words, or a smaller batch_size=",
    )
    if not plan.general:
        num_topics = plan.survey.topics_shape[-2]
    spare = 0 if isinstance(init, str) else num_topics - len(init)
    if spare < 0 or (spare and not plan.moves):
        raise ValueError(f"init has {len(init)} topics, and the program has {num_topics}")
    # SciPy finds the start while XLA compiles.
    start = _in_background(starting_counts, init, data.counts, num_topics, seed, signed(plan))
    head = not plan.survey.grouped and plan.likelihood is not PathMixture
    batches = blocks.batches(data, size, num_topics, head=head, seed=seed)
    parted = size >= data.num_docs and len(batches.blocks) > 1
    engine = _engine(plan, data, parted)(plan, batches, options, seed)
    engine.prepare()
    reader(plan, batches.blocks[0], engine.shapes)
    outcome = loop.run(engine, np.pad(start.result(), ((0, spare), (0, 0))))
    with loop.uninterrupted():
        factors, estimates = summarise(plan, batches, engine.state)
        for name, value in estimates.items():
            if not np.isfinite(value).all():
                raise ValueError(f"site {name!r} is not finite: the fit {outcome.reason}")
    return Solution(factors, estimates, outcome)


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
    params = [name for name, site in plan.sites.items() if site.kind == "param"]
    inputs = plan.inputs | plan.inputs_of([n for n in outputs if n in plan.sites and n not in params])
    if OTHER_DOCUMENTS in inputs or POSITION in inputs:
        how = "its position in the corpus" if POSITION in inputs else "the other documents"
        raise ValueError(
            f"in this program a document's terms depend on {how}, so they mean nothing for a new "
            "one; read each document's data through docs[column], and standardise it beforehand"
        )
    data = blocks.Data.encode(counts, metadata, plan.survey, inputs)
    limit = blocks.dense_limit(counts.shape[1]) if plan.survey.dense else blocks.CHUNK_DOCS
    num_topics = plan.survey.topics_shape[-2] if plan.survey.topics_shape else 1
    batches = blocks.chunks(data, num_topics, min(limit, blocks.CHUNK_DOCS))
    shared = {}
    for name, factor in factors.items():
        if plan.all_sites[name].free and not plan.all_sites[name].local:
            held = name in plan.sites and (plan.general or isinstance(factor, Samples))
            shared[name] = Point(estimates[name]) if held else factor
    # The fit may have been made at the other precision.
    shared = jax.tree.map(lambda x: np.asarray(x, float_type()), shared)
    noise = {} if plan.general else ascent.make_noise(shared, np.random.default_rng(0))
    local = []
    for block in batches.blocks:
        first = initial(plan, block, shared)
        if plan.general or plan.closed_form:
            local.append((general if plan.general else modes).fold_in(plan, block, shared, first))
        else:
            local.append(coordinate.fold_in(plan, block, shared, first, noise))
    return summarise(plan, batches, loop.State(shared, tuple(local)), draws=False)[1]


def signed(plan: Plan) -> bool:
    """Whether the topics may be negative."""
    flows = plan.survey.flows[plan.words[0]]
    return plan.likelihood is GaussianFactors and not flows["topics"].positive


def _engine(plan: Plan, data: blocks.Data, parted: bool) -> Callable[..., loop.Engine]:
    """`parted` says that the full batch takes several blocks."""
    if plan.general:
        return general.General
    if plan.closed_form:
        return modes.Modes
    if plan.moves:
        return partial(moves.Moving, counts=data.counts)
    return summed.Summed if parted else coordinate.Coordinate


def _in_background(function: Callable[..., Any], *args: Any) -> Future[Any]:
    """Unlike an executor's thread, this one delays neither Ctrl-C nor the interpreter's exit."""
    future: Future[Any] = Future()

    def work() -> None:
        try:
            future.set_result(function(*args))
        except BaseException as error:
            future.set_exception(error)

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
    if options.batch_size is None and plan.general:
        size = general.BATCH_SIZE
    if plan.survey.dense and options.batch_size is None:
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

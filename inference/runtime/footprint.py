"""The memory that a fit takes at its peak, from the shapes in its plan.

The factors below count the copies of an array that are alive at once: in the last good state, the
present one and the next, in momentum and the optimizer, and in XLA's temporaries. They are fitted
to `benchmarks/memory.py` on a CPU.
"""

import math
from typing import NamedTuple

import numpy as np
import numpyro.distributions as dist

from topica.corpus.storage.mapped import MappedCounts
from topica.inference.data.blocks import Data
from topica.inference.init.strategies import SAMPLE_NONZEROS
from topica.inference.posterior import covariances
from topica.inference.runtime import sharding
from topica.inference.svi import newton
from topica.inference.tracing.plan import Plan, Route
from topica.inference.tracing.structure import float_type

# Bytes of the compiler and its code: for conjugate updates alone, and with gradients.
COMPILER = 250e6, 450e6
RETAINED = 0.25  # of the start's memory, which the allocator does not give back
BLOCKS_IN_FLIGHT = 3  # of a stream


class Footprint(NamedTuple):
    """In bytes."""

    device: float  # on each accelerator; on a CPU, none
    host: float  # in this process


class _Sizes(NamedTuple):
    """In numbers."""

    shares: int  # of one document
    topics: int  # of one table
    local: int  # one document's factors
    shared: int  # the global factors
    derived: tuple[int, int]  # the estimates of one document's sites, and of the global ones

    @staticmethod
    def of(plan: Plan, num_docs: int, num_words: int, num_topics: int) -> "_Sizes":
        factors, estimates = [0, 0], [0, 0]
        for name, site in plan.all_sites.items():
            size, route = math.prod(site.shape), plan.routes.get(name)
            estimates[not site.local] += size * (site.kind != "observed")
            if route is Route.NEWTON:
                size *= covariances.rank(num_docs, size) + 3
            elif site.kind == "latent" and route in (Route.OPTAX, Route.SVI) and not plan.point:
                size *= 2  # a Gaussian's centre and scale
            size *= _parameters(plan, name)
            factors[not site.local] += size * (site.free and route is not Route.GUIDE)
            factors[not site.local] += size * (site.kind == "param" and route is Route.GUIDE)
        shares = plan.structure.num_shares or num_topics
        topics = math.prod(plan.structure.topics_shape or (num_topics, num_words))
        return _Sizes(shares, topics, factors[0], factors[1], (estimates[0], estimates[1]))


def of_svi(plan: Plan, data: Data, block: int, num_topics: int) -> Footprint:
    """For blocks of `block` documents, on the present mesh."""
    (num_docs, num_words), mesh = data.counts.shape, sharding.current()
    sizes = _Sizes.of(plan, num_docs, num_words, num_topics)
    streamed = isinstance(data.counts, MappedCounts) and block < num_docs
    read = min(1, BLOCKS_IN_FLIGHT * block / num_docs) if streamed else 1
    kept = num_docs * (1 if plan.general else read)
    # Each device has its part of the documents, and all else in full.
    part = 1 / len(mesh.devices)
    blocks = read * (4 * data.counts.nnz + _covariates(data))
    state = part * (blocks + kept * sizes.local) + sizes.shared
    passes = state + _passes(plan, data, sizes, part * kept, part * block)

    sample = min(1, SAMPLE_NONZEROS / max(data.counts.nnz, 1))
    start = 13 * sizes.topics + 4 * sample * (num_docs * sizes.shares + data.counts.nnz)
    by_document = sizes.local + sizes.derived[0] + 5 * sizes.shares  # the shares are in float64
    result = by_document * (block if streamed else num_docs) + sizes.shared + sizes.derived[1]
    result += 9 * sizes.topics
    search = (14 * num_docs * sizes.shares + 20 * sizes.topics + 6 * data.counts.nnz) * plan.moves
    count = len(mesh.local_shards)
    if mesh.on_cpu:
        host = max(count * passes + search, count * state + max(start, result))
        if not (plan.closed_form or plan.moves):  # whose own factors hold it
            host += RETAINED * start + 3.5 * read * data.counts.nnz
        return Footprint(0, _in_process(plan, host + _covariates(data)))
    host = max(start, result, search) + 2 * count * part * blocks + _covariates(data)
    return Footprint(passes * float_type().itemsize, _in_process(plan, host))


def of_sampler(plan: Plan, data: Data, work: float, draws: float) -> Footprint:
    """For a sampler whose chains take `work` numbers on the devices, and `draws` on the host."""
    (num_docs, num_words), mesh = data.counts.shape, sharding.current()
    sizes = _Sizes.of(plan, num_docs, num_words, 1)
    factors = num_docs * sizes.local + sizes.shared
    device = work + 2 * factors + 4 * data.counts.nnz + _covariates(data)  # SVI's state stays
    device += _tables(plan, data, num_docs) + 8 * num_docs * num_words * plan.structure.dense
    host = draws + factors + 6 * (num_docs * sizes.shares + sizes.topics) + _covariates(data)
    if mesh.on_cpu:
        return Footprint(
            0, _in_process(plan, host + device * len(mesh.local_shards) / len(mesh.devices))
        )
    return Footprint(device / len(mesh.devices) * float_type().itemsize, _in_process(plan, host))


def _passes(plan: Plan, data: Data, sizes: _Sizes, kept: float, block: float) -> float:
    """What one device holds beyond one state, with `kept` documents' factors."""
    numbers = _tables(plan, data, data.group_limit)
    numbers += 8 * block * data.counts.shape[1] * plan.structure.dense
    learned, covariates = set(plan.on(Route.OPTAX)), plan.structure.program.covariates
    for name, site in plan.all_sites.items():
        size, route = math.prod(site.shape) * site.free, plan.routes.get(name)
        size *= _parameters(plan, name)
        if plan.general and not site.local:  # several of its short steps are in flight
            numbers += size * 20
        elif not site.local:
            numbers += size * (7 if route is Route.NATURAL else 3 if plan.closed_form else 11)
        elif plan.general:
            numbers += size * 16 * kept * (route is not Route.GUIDE)
        elif route is Route.NEWTON:
            tile = newton.CPU_TILE if sharding.current().on_cpu else newton.ACCELERATOR_TILE
            once = 2 * kept * sizes.local + 10 * min(tile, block * size**2)
            numbers += 14 * block * size + once / len(plan.on(Route.NEWTON))
        else:
            numbers += size * (2 * kept + (4 if plan.closed_form else 7) * block)
            ends = sum(x.nnz for x in data.links.values()) / data.num_docs  # of each document
            numbers += size**2 * block * (2.3 + 3 * ends) * (route is Route.DAMPED)
        inputs = plan.structure.inputs(name) if site.local and name in plan.sites else frozenset()
        if inputs & learned and inputs & covariates.keys():  # a prior for each document to learn
            numbers += 15 * size / _parameters(plan, name) * block
    return numbers + 4 * block * max(0, sizes.shares - sizes.local)


def _parameters(plan: Plan, name: str) -> int:
    """Of a conjugate factor, for each value: a Gamma and a Beta have two."""
    conjugate = plan.routes.get(name) is Route.NATURAL
    return 2 if conjugate and plan.sites[name].family is not dist.Dirichlet else 1


def _tables(plan: Plan, data: Data, group_limit: int) -> int:
    """The working copies of one block's topics."""
    size = math.prod(plan.structure.topics_shape or (0,))
    if data.groups is not None:
        return 16 * size * min(group_limit, len(np.unique(data.groups)))
    learned = [name for name in plan.on(Route.OPTAX) if not plan.sites[name].hyperparameter]
    return size * (12 if learned and plan.feeding("topics") & {*learned} else 6)


def _covariates(data: Data) -> float:
    dense = sum(x.size for x in data.covariates.values())
    return float(dense + 4 * sum(x.nnz for x in data.matrices.values()))


def _in_process(plan: Plan, numbers: float) -> float:
    """With the compiler's own memory. That is no reason to refuse a job whose arrays are small."""
    stepped = plan.on(Route.OPTAX, Route.NEWTON)
    gradients = plan.general or any(not plan.sites[name].hyperparameter for name in stepped)
    size = numbers * float_type().itemsize
    return float(size + min(2 * size, COMPILER[gradients]))

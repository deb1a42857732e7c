"""Which topics a program tells apart, by its priors, its data or its structure.

Two topics are exchangeable if swapping them in every site leaves the density as it was. For most
programs the trace proves that of all topics, and nothing is compiled.
"""

from collections import OrderedDict
from collections.abc import Hashable
from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax import Array, lax
from numpyro.distributions import constraints

from topica.inference.problem import Run
from topica.inference.runtime import compilation, sharding
from topica.inference.tracing.axes import name_axes
from topica.inference.tracing.docs import Block
from topica.inference.tracing.equivariance import is_equivariant
from topica.inference.tracing.plan import Plan
from topica.inference.tracing.program import Site, Values, exclusive, log_prob, unwrap
from topica.inference.tracing.structure import float_type
from topica.inference.tracing.task import Task
from topica.likelihoods import Likelihood

RECENT_KINDS = 3  # with which a topic is compared, so that all different topics cost 3 K tests
MOST_WORK = 5e8  # numbers in all those tests; beyond it, topics not all alike count as all unlike
TOLERANCE = 1e-4  # of the largest term, for sums whose order the swap changes
_NOISE = 0.5 * np.random.default_rng(0).standard_normal(1009, np.float32)
_CHOLESKY = type(constraints.lower_cholesky), type(constraints.corr_cholesky)
_proofs: OrderedDict[Hashable, bool] = OrderedDict()


class Symmetry:
    """Of a program on one block. Each answer is worked out when it is first asked."""

    def __init__(self, task: Task, plan: Plan, block: Block) -> None:
        self.task, self.plan, self.block, self.size = task, plan, block, task.num_topics

    @staticmethod
    def of(run: Run) -> "Symmetry":
        return Symmetry(
            run.problem.task, run.problem.plan, run.algorithm.schedule.batches.blocks[0]
        )

    @cached_property
    def is_full(self) -> bool:
        """Whether all the topics are exchangeable."""
        if self.size == 1:
            return True
        if not self._can_permute:
            return False
        turned = np.roll(np.arange(self.size), 1)
        return self._is_proved() or (self._holds(turned) and self._holds(self._swap(0, 1)))

    def kinds(self, count: int) -> np.ndarray:
        """For each of `count` topics, the first with which it is known to be exchangeable."""
        return self._kinds if count == self.size else np.arange(count)

    @cached_property
    def _kinds(self) -> np.ndarray:
        if self.is_full:
            return np.zeros(self.size, int)
        kinds = np.arange(self.size)
        numbers = self.size * (len(self.block.weight) + self.block.counts.num_words)
        affordable = RECENT_KINDS * self.size * numbers <= MOST_WORK
        for k in range(1, self.size if self._can_permute and affordable else 0):
            recent = np.unique(kinds[:k])[::-1][:RECENT_KINDS]
            kinds[k] = next((j for j in recent if self._holds(self._swap(j, k))), k)
        return kinds

    @property
    def _can_permute(self) -> bool:
        return any(site.free and self.size in site.shape for site in self.plan.sites.values())

    def _swap(self, a: int, b: int) -> np.ndarray:
        order = np.arange(self.size)
        order[[a, b]] = b, a
        return order

    def _is_proved(self) -> bool:
        shards = len(sharding.current().devices)
        block = jax.tree.map(
            lambda x: jax.ShapeDtypeStruct((x.shape[0] // shards, *x.shape[1:]), x.dtype),
            self.block,
        )
        values = {
            name: jax.ShapeDtypeStruct(block.weight.shape * site.local + site.shape, float_type())
            for name, site in self.plan.sites.items()
            if site.free and site.support not in _CHOLESKY
        }
        key = self.plan.identity, self.size
        with exclusive():
            if key not in _proofs:
                closed = jax.make_jaxpr(lambda *x: _provable_terms(self.plan, *x))(values, block)
                _proofs[key] = is_equivariant(closed, self.size, len(values))
                if len(_proofs) > compilation.CAPACITY:
                    _proofs.popitem(last=False)
            return _proofs[key]

    def _holds(self, order: np.ndarray) -> bool:
        key, order = ("symmetry", self.plan.identity, self.size), order.astype(np.int32)
        return not compilation.call(key, self._differs, self.block, order, work="brief")

    def _differs(self, block: Block, order: Array) -> Array:
        """Whether the terms at arbitrary values change when their topics are put in this order."""
        plan, axes = self.plan, name_axes(self.task, self.plan)

        def permuted(by_site: Values, order: Array) -> dict[str, Array]:
            moved = dict(by_site)
            for name, value in by_site.items():
                for axis, label in enumerate(axes.get(name, [])[: value.ndim]):
                    if label == "topic":
                        moved[name] = jnp.take(moved[name], order, axis)
            return moved

        def restored(order: Array) -> dict[str, Array]:
            return permuted(_terms(plan, permuted(values, order), block), jnp.argsort(order))

        def changed(pair: Array) -> Array:
            pair = jnp.where(jnp.isfinite(pair), pair, 0)
            return (jnp.abs(pair[0] - pair[1]) > TOLERANCE * jnp.abs(pair).max(initial=0)).any()

        values = _arbitrary_values(plan, block)
        pairs = lax.map(restored, jnp.stack([jnp.arange(self.size, dtype=order.dtype), order]))
        unmoved = not any("topic" in axes[name] for name in values)
        return sharding.anywhere(jnp.stack([changed(x) for x in pairs.values()]).any() | unmoved)


def _arbitrary_values(plan: Plan, block: Block) -> dict[str, Array]:
    values, raw = {}, {}
    free = {name: site for name, site in plan.sites.items() if site.free}
    for i, (name, site) in enumerate(free.items()):
        rows, noise = block.weight.shape * site.local, np.roll(_NOISE, 97 * i).astype(float_type())
        if site.support in _CHOLESKY:  # the one factor that is still one when it is permuted
            values[name] = jnp.broadcast_to(jnp.eye(site.shape[-1]), rows + site.shape)
        elif site.support is type(constraints.simplex):
            values[name] = jax.nn.softmax(jnp.resize(noise, rows + site.shape))
        else:
            raw[name] = jnp.resize(noise, rows + site.raw_shape)
    trace = plan.structure.program.trace(block, values, raw)
    return {name: site.held(trace[name]["value"]) for name, site in free.items()}


def _terms(plan: Plan, values: Values, block: Block) -> dict[str, Array]:
    """For each site, an array that a symmetry permutes as it does the site, or leaves alone."""
    trace = plan.structure.program.trace(block, values)
    terms = {n: _term(site, trace[n]) for n, site in plan.sites.items() if site.kind != "param"}
    return {name: x for name, x in terms.items() if jnp.issubdtype(x.dtype, jnp.floating)}


def _provable_terms(plan: Plan, values: Values, block: Block) -> list[Array]:
    """`_terms` without triangular solves. As in the numerical test, a covariance's root is I."""
    roots = {
        name: np.broadcast_to(
            np.eye(site.shape[-1], dtype=float_type()), block.weight.shape * site.local + site.shape
        )
        for name, site in plan.sites.items()
        if site.free and name not in values
    }
    trace, terms = plan.structure.program.trace(block, {**values, **roots}), list[Array]()
    for name, site in plan.sites.items():
        if site.kind == "param" or (name in roots and plan.structure.inputs(name) <= {name}):
            continue
        fn = unwrap(trace[name].get("fn"))
        normal = isinstance(fn, dist.MultivariateNormal) and site.kind == "latent"
        if normal and (plan.is_own_code or type(fn) is dist.MultivariateNormal):
            terms += [trace[name]["value"] - fn.loc, fn.scale_tril]
        else:
            terms.append(_term(site, trace[name]))
    return [x for x in terms if jnp.issubdtype(x.dtype, jnp.floating)]


def _term(site: Site, msg: dict[str, Any]) -> Array:
    """Left unsummed where it can be, since a few seed words would be lost in a topic's rounding."""
    if site.kind == "deterministic":
        return site.held(msg["value"])
    fn = unwrap(msg["fn"])
    if site.kind == "latent":
        shape = jnp.shape(msg["value"])
        if type(fn) is dist.Dirichlet:
            return site.held(jnp.broadcast_to(fn.concentration, shape))
        return site.held(
            jnp.broadcast_to(fn.log_prob(msg["value"]), shape[: len(shape) - fn.event_dim])
        )
    if isinstance(fn, Likelihood) and site.sparse and fn.shares.shape[-1] == fn.topics.shape[-2]:
        # One projection of each document's mean stands for its density, which needs the kernel.
        probe = jnp.sin(jnp.square(jnp.arange(fn.topics.shape[-1]) % 1009.0))
        return (fn._scaled(fn.shares) * fn._for_each_document(fn.topics @ probe)).sum(-1)
    return log_prob(site, msg)

"""ExpectedCounts counts, and the bound on the log joint that they give.

One kernel pass assigns tokens to topics. With the assignments held, the likelihood is
sum(counts * log factor) for each of its two factors, less a Poisson's total rate. Every site is
then updated against that, at a cost of (documents + words) x topics.
"""

from collections.abc import Callable, Collection
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from topica.inference.posterior.factors import (
    Conjugate,
    Dirichlet,
    Factors,
    Point,
    as_family,
    centres,
    conjugate_prior,
)
from topica.inference.runtime import sharding
from topica.inference.svi import hierarchy, views
from topica.inference.tracing.docs import Block
from topica.inference.tracing.expansion import expand
from topica.inference.tracing.plan import Plan, Route
from topica.inference.tracing.program import Values, log_prob, unwrap
from topica.likelihoods import kernel

# exp(E[log x]) underflows under a tiny prior. Products of two floors, and their inverses, do not.
SITE_FLOOR, FACTOR_FLOOR = 1e-14, 1e-15
# A batch of two compiles faster than two copies, but its transposes slow large tables down.
UNROLL_ABOVE = 300_000


class ExpectedCounts(NamedTuple):
    """The result of a kernel pass."""

    value: Array  # (n,) each document's log likelihood, less what `Surrogate.others` holds
    shares: Array  # (n, K) expected tokens
    topics: Array  # shaped like the topics, and scaled up to the corpus
    sites: dict[str, Array]  # the same tokens, credited to the conjugate sites
    mean_logs: dict[str, Array]  # E[log x] of those sites, which is dear to compute again
    views: Any = None  # the tokens of any further likelihoods

    @property
    def by_document(self) -> tuple[str, ...]:
        return ("value", "shares", "topics", "sites", "views")  # a shard's own


class Surrogate:
    """A block, and the posterior factors at which its tokens are assigned."""

    def __init__(self, plan: Plan, block: Block, factors: Factors, mean_logs: Any = None) -> None:
        self.plan, self.block, self.factors = plan, block, factors
        self.means, self.raw = centres(factors)
        self.conjugate = plan.on(Route.NATURAL, Route.DAMPED)
        known = mean_logs or {}
        self.mean_logs = {
            name: known[name] if name in known else _mean_log(factor, name in plan.pairs)
            for name in self.conjugate
            if isinstance(factor := factors[name], Conjugate | Point)
        }
        self.geometric = {n: jnp.maximum(jnp.exp(x), SITE_FLOOR) for n, x in self.mean_logs.items()}
        # A length term that reads a site has to move with it.
        self.varying = not plan.feeding("parameters").isdisjoint(plan.routes)
        self.present = (block.weight > 0).astype(block.weight.dtype)
        self.scale = jnp.maximum(block.weight.max(), 1)  # a shard may be all padding

    def trace(self, values: Values, raw: Values) -> Any:
        return self.plan.structure.program.trace(self.block, {**self.means, **values}, raw)

    def likelihood(self, values: Values, raw: Values) -> Any:
        return unwrap(self.trace(values, raw)[self.plan.words[0]]["fn"])

    def weights(self, geometric: Values, raw: Values) -> tuple[tuple[Array, Array], Any]:
        """The likelihood's (shares, topics) at exp(E[log x]) of conjugate sites, and itself."""
        pairs = {name: geometric[name] for name in self.plan.pairs if name in geometric}
        singles = {name: x for name, x in geometric.items() if name not in pairs}

        def factors(fn: Any) -> tuple[Array, Array]:
            return fn._rows(self.block.counts), fn.topics

        pair = factors(fn := self.likelihood(singles, raw))
        if pairs:
            (shares,), (topics,) = expand(
                lambda at: factors(self.likelihood({**singles, **at}, raw)), {}, pairs, split=False
            )
            pair = shares, topics
        if self.plan.normalizes:  # by Jensen's inequality, E[log total] <= log E[total]
            pair = self.likelihood({}, raw)._scaled(pair[0]), pair[1]
        return jax.tree.map(lambda x: x + FACTOR_FLOOR, pair), fn

    def expect(self, start: tuple[Array, Array] | None = None, table: Any = None) -> ExpectedCounts:
        """Assign the tokens. `start` is (whether to use, topic counts (K, V) to use instead).

        With `table`, the kernel's form of topics that are held, only documents need be credited.
        """
        counts = self.block.counts
        traced: list[Any] = []  # a user's class need not be a pytree of all that it holds

        def weights(geometric: Values) -> tuple[Array, Array]:
            pair, fn = self.weights(geometric, self.raw)
            traced.append(fn)
            return pair

        (shares, topics), credit = jax.vjp(weights, self.geometric)
        fn = traced[0]
        value, by_doc, by_word = fn._sweep(counts, shares, topics, self.present, table)
        value -= counts.log_factorials
        if not self.varying:
            value += fn.length_term(counts.lengths)
        if start is not None:
            by_word = self._held(*start, topics, by_word)
        sites = {
            name: self.to_corpus(name, self.geometric[name] * gradient)
            for name, gradient in credit((by_doc, by_word))[0].items()
        }
        expected = ExpectedCounts(
            value, shares * by_doc, self.scale * topics * by_word, sites, self.mean_logs
        )
        return self._with_views(expected) if self.plan.views else expected

    def _with_views(self, expected: ExpectedCounts) -> ExpectedCounts:
        names = {name for view in self.plan.views for name in self.plan.structure.inputs(view)}
        value, tokens, more = views.assign(
            self.plan,
            lambda values: self.trace(values, self.raw),
            {name: x for name, x in self.geometric.items() if name in names},
            self.present,
        )
        more = {name: expected.sites[name] + self.to_corpus(name, x) for name, x in more.items()}
        return expected._replace(
            value=expected.value + value, sites=expected.sites | more, views=tokens
        )

    def _held(self, hold: Array, start: Array, topics: Array, by_word: Array) -> Array:
        """`by_word`; or if `hold`, that which gives the topics the `start`'s counts."""
        copies = topics.size // start.size
        if copies == 1 or self.plan.point or not learns_start(self.plan):
            return jnp.where(hold, start / (self.scale * copies * topics), by_word)

        def by_group() -> Array:
            # Many steps against equal counts would teach the sites that groups do not differ.
            tokens = sharding.total((topics * by_word).sum(1, keepdims=True))
            tokens += 1e-6 * tokens.mean(2, keepdims=True) + 1e-20
            return start * (tokens / tokens.sum(0)) / (self.scale * topics)

        return jax.lax.cond(hold, by_group, lambda: by_word)  # type: ignore[no-any-return]

    def exposure(self, expected: ExpectedCounts, means: Values, raw: Values) -> Array:
        """What the bound loses to the size of the factors, (n,). Its slope is a Gamma's rate."""
        fn = self.likelihood(means, raw)
        more = views.total_rate(self.plan, self.trace(means, raw)) if self.plan.views else 0.0
        if self.plan.normalizes:
            return more + (expected.shares * jnp.log(fn._totals())).sum(1)
        return more + fn._total_rate()

    def to_corpus(self, name: str, total: Array) -> Array:
        """Scale a sum over the block up to the corpus, if the site is global."""
        return total if self.plan.sites[name].local else total * self.scale

    def words(
        self, expected: ExpectedCounts, raw: Values, names: Collection[str]
    ) -> tuple[Any, Any]:
        """The parts of sum(counts * log factor) that depend on `names`: (n,), and one number."""
        local, shared = self._own_words(expected, raw, names)
        if not self.plan.views:
            return local, shared
        geometric = {n: x for n, x in self.geometric.items() if n not in self.plan.pairs}
        more = views.bound(self.plan, expected.views, self.trace(geometric, raw), names)
        return local + more[0], shared + self.scale * more[1]

    def _own_words(
        self, expected: ExpectedCounts, raw: Values, names: Collection[str]
    ) -> tuple[Any, Any]:
        parts = [not self.plan.feeding(part).isdisjoint(names) for part in ("shares", "topics")]
        parts[0] |= parts[1] and self.plan.normalizes
        if not any(parts):
            return 0.0, 0.0
        shares, topics = self.weights(self.geometric, raw)[0]
        return (
            (expected.shares * jnp.log(shares)).sum(1) if parts[0] else 0.0,
            kernel.row_sums(expected.topics * jnp.log(topics)).sum() if parts[1] else 0.0,
        )

    def others(self, raw: Values, names: Collection[str] | None = None) -> tuple[Array, Array]:
        """All other terms, or those that depend on `names`: by document (n,), and global."""
        plan, trace = self.plan, self.trace({}, raw)
        local, shared = jnp.zeros_like(self.present), jnp.zeros((), self.present.dtype)
        damped = plan.on(Route.DAMPED)
        outcomes, children = False, {child for own in plan.children.values() for child in own}
        parents = {name: self.geometric[name] for name in plan.children if name in self.geometric}
        at_geometric = self.trace(parents, raw) if parents else trace
        for name, site in plan.sites.items():
            if site.family is None or name in plan.masked:
                continue
            inputs = plan.structure.inputs(name) | {name}
            if names is not None and inputs.isdisjoint(names):
                continue
            msg = trace[name]
            if name in plan.words:
                fn = unwrap(msg["fn"])
                term = -fn._total_rate()
                if self.varying:
                    term += fn.length_term(self.block.counts.lengths)
            elif site.sparse:
                fn = unwrap(msg["fn"])
                term = fn.length_term(msg["value"].lengths) - fn._total_rate()
            elif isinstance(factor := self.factors.get(name), Conjugate):
                terms = factor.minus_kl(conjugate_prior(site, msg), self.mean_logs[name])
                term = terms.reshape(len(local), -1).sum(1) if site.local else terms.sum()
            elif not inputs.isdisjoint(damped):
                outcomes, term = True, 0.0
            else:
                term = log_prob(site, msg) + (0.0 if plan.point else msg.get("log_det", 0.0))
            if name in children:
                term += hierarchy.jensen_gap(site, msg, at_geometric[name])
            local, shared = (local + term, shared) if site.local else (local, shared + term)
        if outcomes:
            shares = as_family(self.factors[damped[0]], Dirichlet)
            local += self.outcomes(damped[0], shares.concentration, raw)
        return local, shared

    def bound(
        self, expected: ExpectedCounts, raw: Values, names: Collection[str]
    ) -> tuple[Array, Array]:
        """The terms of the bound that depend on `names`: by document (n,), and global."""
        words, others = self.words(expected, raw, names), self.others(raw, names)
        return words[0] + others[0], words[1] + others[1]

    def total(self, terms: tuple[Any, Any]) -> Array:
        return (self.block.weight * terms[0]).sum() + terms[1]

    def outcomes(self, name: str, concentration: Array, raw: Values) -> Array:
        """E[log p] of the observed sites that read a document's Dirichlet shares, (n,).

        The K points mean + (corner - mean) / sqrt(total + 1), weighted by the mean, lie on the
        simplex and have the Dirichlet's mean and covariance, so a Gaussian outcome is exact.
        Links read both their documents at the mean, as in Chang and Blei (2010).
        """
        total = concentration.sum(1, keepdims=True)
        mean, reach = concentration / total, jax.lax.rsqrt(total + 1)

        def at(shares: Array, links: bool) -> Array:
            trace, sites = self.trace({name: shares}, raw), self.plan.outcomes(name, links)
            return sum((log_prob(x, trace[x.name]) for x in sites), jnp.zeros_like(self.present))

        corners = jnp.eye(mean.shape[1])
        spread = jax.vmap(lambda corner: at(mean + reach * (corner - mean), False))(corners)
        return (mean.T * spread).sum(0) + (at(mean, True) if self.plan.copies else 0)


def learns_start(plan: Plan) -> bool:
    """Whether the topics take up a start by gradient steps, since no conjugate site can at once."""
    feeding = plan.feeding("topics")
    return feeding.isdisjoint(plan.on(Route.NATURAL)) and bool(feeding & {*plan.on(Route.OPTAX)})


def _mean_log(factor: Conjugate | Point, pair: bool) -> Array:
    if pair and isinstance(factor, Point):
        return jnp.stack([jnp.log(factor.value), jnp.log1p(-factor.value)], -1)
    return factor.mean_log()


def antithetic_mean(function: Callable[[Values], Any], raw: Values, offsets: Values) -> Any:
    """The mean of `function` at raw + offsets and raw - offsets, which has no first-order noise."""
    if not offsets:
        return function(raw)

    def side(sign: Any) -> Any:
        return function({**raw, **{name: raw[name] + sign * x for name, x in offsets.items()}})

    if sum(x.size for x in offsets.values()) > UNROLL_ABOVE:
        return jax.tree.map(lambda a, b: (a + b) / 2, side(1.0), side(-1.0))
    return jax.tree.map(lambda x: x.mean(0), jax.vmap(side)(jnp.array([1.0, -1.0])))

"""Each site's distribution given the tokens' topics and all the other sites.

With the topics drawn, the likelihood is sum(counts * log factor) for each of its two factors,
less a Poisson's total rate. So an update costs (documents + words) x topics, and no pass.
"""

import itertools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from topica.inference.data.copies import copies
from topica.inference.mcmc.updates import Sweep, Update
from topica.inference.posterior.factors import Conjugate, Gamma, conjugate_prior
from topica.inference.runtime import sharding
from topica.inference.svi import hierarchy, views
from topica.inference.svi.surrogate import FACTOR_FLOOR
from topica.inference.tracing.docs import Block
from topica.inference.tracing.expansion import expand
from topica.inference.tracing.plan import GAMMAS
from topica.inference.tracing.program import Site, Trace, Values, log_prob, unwrap
from topica.likelihoods import dispatch
from topica.likelihoods.special import lgamma, log_rising


class Counts(NamedTuple):
    """The tokens that a sweep gave to each entry of the likelihood's factors, on one shard.

    Where the sweep expands the factors, each pair of their terms has K topics of its own.
    """

    shares: Array  # (n, K)
    topics: Array  # shaped like the topics


class Evidence(NamedTuple):
    """A conjugate site's likelihood: x ** counts * exp(-exposure * x)."""

    counts: Array
    exposure: Any = 0.0

    def posterior(self, prior: Conjugate) -> Conjugate:
        if not isinstance(prior, Gamma):
            return type(prior)(prior.concentration + self.counts)
        return Gamma(prior.concentration + self.counts, prior.rate + self.exposure)

    def log_marginal(self, prior: Conjugate) -> list[Array]:
        """The terms that depend on the prior, with the site integrated out."""
        shape, counts = prior.concentration, self.counts
        cells = log_rising(shape, counts)
        if not isinstance(prior, Gamma):
            return [cells, -log_rising(shape.sum(-1), counts.sum(-1))]
        rates = shape * jnp.log1p(self.exposure / prior.rate)
        return [cells - rates - counts * jnp.log(prior.rate + self.exposure)]


class Conditionals:
    """A block, with the sampler's position, as `gibbs.State` holds it."""

    def __init__(self, sweep: Sweep, block: Block, position: Values) -> None:
        self.sweep, self.plan, self.block = sweep, sweep.plan, block
        self.position = dict(position)
        self.conjugate = sweep.on(Update.CONJUGATE, Update.METROPOLIS)
        self.present = (block.weight > 0).astype(block.weight.dtype)

    def trace(self, **changed: Array) -> Trace:
        logs, raw = self._apart(changed)
        values = {n: from_logs(x[..., 0] if n in self.plan.pairs else x) for n, x in logs.items()}
        return self.plan.structure.program.trace(self.block, values, raw)

    def likelihood(self, trace: Trace) -> Any:
        return unwrap(trace[self.plan.words[0]]["fn"])

    def draw_counts(self, key: Array, trace: Trace) -> Counts:
        fn = self.likelihood(trace)
        return Counts(*fn._draw(key, self.block.counts, *self._factors(fn, {}), self.present))

    def log_likelihood(self, counts: Counts, trace: Trace) -> Array:
        """Of this shard's tokens in their topics."""
        return jnp.stack([x.sum() for x in self._words(counts, self.likelihood(trace), {})]).sum()

    def credit(self, counts: Counts) -> dict[str, Array]:
        """Each conjugate site's counts. Every entry of a factor is a multiple of one of its own."""
        flows = self.plan.structure.flows[self.plan.words[0]]
        direct = {flows[part].same: tokens for part, tokens in counts._asdict().items()}
        logs, raw = self._apart({})
        credited = {
            name: direct[name]
            for name in self.conjugate
            if name in direct and name not in self.plan.pairs
            if logs[name].shape == direct[name].shape and not self.plan.sites[name].axis
        }

        def at(logs: Values) -> Array:
            pairs = zip(counts, _crossed(*self._terms(logs, raw)), strict=True)
            return jnp.add(*((n * jnp.log(jnp.where(x > 0, x, 1))).sum() for n, x in pairs))

        if len(credited) < len(self.conjugate):
            zeros = jax.tree.map(jnp.zeros_like, logs)
            credited = jax.tree.map(jnp.round, jax.grad(at)(zeros)) | credited
        return {name: self._pooled(name, credited[name]) for name in self.conjugate}

    def credit_views(self, key: Array) -> dict[str, Array]:
        """As `credit`, of a fresh draw of the views' tokens. Other updates sum those out."""
        tokens = views.draw(self.plan, key, self.trace(), self.present)

        def at(logs: Values) -> Any:
            factors = views.factors(self.plan, self.trace(**logs), 0)
            pairs = zip(*map(jax.tree.leaves, (tokens, factors)), strict=True)
            return sum((n * jnp.log(jnp.where(x > 0, x, 1))).sum() for n, x in pairs)

        read = frozenset[str]().union(*map(self.plan.structure.inputs, self.plan.views))
        zeros = {
            name: jnp.zeros_like(self.position[name]) for name in self.conjugate if name in read
        }
        return {name: self._pooled(name, jnp.round(x)) for name, x in jax.grad(at)(zeros).items()}

    def share_values(self) -> None:
        """Let the links read the documents' present values."""
        if self.plan.copies:
            self.position |= copies(self.plan, self.block, self.trace())

    def evidence(self, key: Array, name: str, tokens: Array, counts: Counts) -> Evidence:
        """Of a conjugate site: from its `tokens`, and from the sites whose rate it multiplies."""
        exposure = self._exposure(key, name, counts) + self._exposure_to_views(name)
        if name not in self.plan.children:
            return Evidence(tokens, exposure)
        more = hierarchy.evidence(
            self.plan,
            name,
            lambda value: self.trace(**{name: jnp.log(value)}),
            tokens,
            (self.present, 1 / sharding.count()),
        )
        return Evidence(
            tokens + self._pooled(name, more[0]), exposure + self._pooled(name, more[1])
        )

    def _exposure(self, key: Array, name: str, counts: Counts) -> Any:
        """What the likelihood adds to a Gamma site's rate.

        Topics that are divided by their totals t are made conjugate by one more draw,
        u ~ Gamma(tokens, t), which turns t ** -tokens into exp(-u t) (James, Lijoi and Prünster
        2009).
        """
        plan = self.plan
        divided = plan.normalizes and name in plan.feeding("totals")
        if plan.sites[name].family not in GAMMAS or not (divided or plan.traits.exposure):
            return 0.0

        def total_rate(logs: Array) -> Array:
            fn = self.likelihood(self.trace(**{name: logs}))
            return fn.topics.sum(-1) if divided else (self.present * fn._total_rate()).sum()

        weight: Any = jnp.ones((), self.present.dtype)
        if divided:
            totals = total_rate(self.position[name])
            tokens = counts.topics.sum(-1).reshape(*totals.shape[:-1], -1, totals.shape[-1]).sum(-2)
            logs = dispatch.log_gamma_draw(key, jnp.maximum(tokens, 1))
            weight = jnp.where(tokens > 0, jnp.exp(logs) / totals, 0)
        # The rate is linear in the site, so at a value of 1 its slope in the log is its slope.
        slope = jax.vjp(total_rate, jnp.zeros_like(self.position[name]))[1](weight)[0]
        return self._pooled(name, slope)

    def _exposure_to_views(self, name: str) -> Any:
        if not self.plan.views or self.plan.sites[name].family not in GAMMAS:
            return 0.0

        def total_rate(logs: Array) -> Array:
            return (self.present * views.total_rate(self.plan, self.trace(**{name: logs}))).sum()

        return self._pooled(name, jax.grad(total_rate)(jnp.zeros_like(self.position[name])))

    def terms(
        self, name: str, value: Array, counts: Counts, evidence: Evidence | None = None
    ) -> list[Array]:
        """The summands of a site's log density: by document if it is local, else a shard's part.

        With `evidence`, the conjugate site that this one collapses is integrated out.
        """
        plan, trace = self.plan, self.trace(**{name: value})
        local, shared = list[Array](), list[Array]()
        for other, site in plan.sites.items():
            msg = trace[other]
            if site.family is None or name not in plan.structure.inputs(other) | {other}:
                continue
            if other in plan.words:
                continue
            if evidence is not None and other == self.sweep.collapses[name]:
                parts = evidence.log_marginal(conjugate_prior(site, msg))
            elif site.sparse:
                parts = [log_prob(site, msg)]
            elif other in self.conjugate:
                parts = _log_prior(conjugate_prior(site, msg), self._apart({})[0][other])
            else:
                parts = _log_prob(site, msg)
            (local if site.local else shared).extend(parts)
        terms = [*map(self._masked, local), *(x / sharding.count() for x in shared)]
        if name in plan.structure.inputs(plan.words[0]):
            terms += self._words(counts, self.likelihood(trace), {name: value})
        return terms

    def gain(self, name: str, logs: Array, links: bool) -> Array:
        """Of a move of a local conjugate site, in the log density of `Plan.outcomes`, (n,)."""
        new, old = self.trace(**{name: logs}), self.trace()
        sites = self.plan.outcomes(name, links)
        gains = (log_prob(x, new[x.name]) - log_prob(x, old[x.name]) for x in sites)
        return sum(gains, jnp.zeros_like(self.present))

    def _words(self, counts: Counts, fn: Any, changed: Values) -> list[Array]:
        """The likelihood's summands that depend on the one site that `changed`, or else all."""
        name = next(iter(changed), None)

        def reads(*parts: str) -> bool:
            return name is None or any(name in self.plan.feeding(part) for part in parts)

        shares, topics = self._factors(fn, changed)
        terms = [counts.topics * jnp.log(topics)] if reads("topics") else []
        if reads("shares", *["totals"] * self.plan.normalizes):
            terms.append(counts.shares * jnp.log(shares))
        if self.plan.traits.exposure:
            terms.append(-self.present * fn._total_rate())
        if name is not None and reads("parameters"):
            terms.append(self.present * fn.length_term(self.block.counts.lengths))
        return terms

    def _factors(self, fn: Any, changed: Values) -> tuple[Array, Array]:
        shares, topics = [fn._rows(self.block.counts)], [fn.topics]
        if self.sweep.expands:
            shares, topics = self._terms(*self._apart(changed))
        left, right = _crossed(list(map(fn._scaled, shares)), topics)
        return left + FACTOR_FLOOR, right + FACTOR_FLOOR

    def _terms(self, logs: Values, raw: Values) -> list[list[Array]]:
        """Those that sum to the likelihood's shares, and to its topics."""

        def factors(values: Values) -> tuple[Array, Array]:
            fn = self.likelihood(self.plan.structure.program.trace(self.block, values, raw))
            return fn._rows(self.block.counts), fn.topics

        values = {name: from_logs(x) for name, x in logs.items()}
        if not self.sweep.expands:
            return [[x] for x in factors(values)]
        pairs = {name: values.pop(name) for name in self.plan.pairs if name in logs}
        return expand(factors, values, pairs, split=True)

    def _apart(self, changed: Values) -> tuple[dict[str, Array], dict[str, Array]]:
        """The conjugate sites' logs, with two for each entry of a Beta; and the other sites."""
        raw = self.position | dict(changed)
        logs = {name: raw.pop(name) for name in self.conjugate}
        for name in filter(logs.__contains__, self.plan.pairs):
            logs[name] = jax.nn.log_sigmoid(jnp.stack([logs[name], -logs[name]], -1))
        return logs, raw

    def _pooled(self, name: str, total: Array) -> Array:
        return total if self.plan.sites[name].local else sharding.total(total)

    def _masked(self, terms: Array) -> Array:
        """Without the padding, whose sites must not bear on the global ones."""
        return jnp.where(self.present.reshape(-1, *[1] * (terms.ndim - 1)) > 0, terms, 0)


def from_logs(logs: Array) -> Array:
    """Positive even where a sparse prior's draw underflows."""
    return jnp.exp(jnp.maximum(logs, -60))


def _crossed(shares: list[Array], topics: list[Array]) -> tuple[Array, Array]:
    """Two factors whose product is that of the two sums."""
    left, right = zip(*itertools.product(shares, topics), strict=True)
    return jnp.concatenate(left, -1), jnp.concatenate(right, -2)


def _log_prior(prior: Conjugate, logs: Array) -> list[Array]:
    """The terms that depend on the prior, from logs, which do not underflow."""
    shape = jnp.broadcast_to(prior.concentration, logs.shape)
    cells = shape * logs - lgamma(shape)
    if not isinstance(prior, Gamma):
        return [cells, lgamma(shape.sum(-1))]
    return [cells + shape * jnp.log(prior.rate) - prior.rate * jnp.exp(logs)]


def _log_prob(site: Site, msg: dict[str, Any]) -> list[Array]:
    """Unsummed, with a local site's documents first, and with the bijection's log-determinant."""
    fn = unwrap(msg["fn"])
    terms = fn.log_prob(msg["value"])
    full = jnp.broadcast_shapes(msg["fn"].shape(), jnp.shape(msg["value"]))
    terms = jnp.broadcast_to(terms, full[: len(full) - fn.event_dim])
    if (scale := msg["scale"]) is not None:
        terms *= jnp.reshape(scale, jnp.shape(scale) + (1,) * (msg["fn"].event_dim - fn.event_dim))
    return [site.held(terms), *([msg["log_det"]] if "log_det" in msg else [])]

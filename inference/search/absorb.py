"""How a proposal enters a program: as expected counts, to which its sites are then fitted."""

from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import Array, lax

from topica.inference.posterior.factors import Factors, loc_of, with_loc
from topica.inference.runtime import sharding
from topica.inference.svi import natural
from topica.inference.svi.surrogate import ExpectedCounts, Surrogate
from topica.inference.tracing.docs import Block
from topica.inference.tracing.plan import Plan, Route
from topica.likelihoods.proposals.counts import Counts


def absorb(
    plan: Plan,
    factors: Factors,
    first: Factors,
    block: Block,
    counts: Counts,
    steps: Array,
    size: Array,
) -> tuple[Factors, tuple[Array, Array]]:
    """The factors that suit these expected counts; and the shares' and the topics' mean priors.

    Counts are credited to sites at the `first` factors, where no component is shut.
    """
    fresh = Surrogate(plan, block, first)
    means = {name: fresh.means[name] for name in fresh.conjugate}
    weights, credit = jax.vjp(lambda at: fresh.weights(at, fresh.raw)[0], means)
    counts, shards = (
        counts._replace(shares=counts.shares * fresh.present[:, None]),
        sharding.count(),
    )
    slopes = credit((counts.shares / weights[0], counts.topics / (shards * weights[1])))[0]
    sites = {name: means[name] * slope for name, slope in slopes.items()}
    sites |= sharding.total({name: x for name, x in sites.items() if not plan.sites[name].local})
    expected = ExpectedCounts(fresh.present, counts.shares, counts.topics, sites, {})

    def conjugate(locs: dict[str, Array]) -> tuple[Factors, dict[str, Any]]:
        new, priors = {**factors, **{n: with_loc(factors[n], x) for n, x in locs.items()}}, {}
        for name in fresh.conjugate:
            new[name], priors[name] = natural.update(fresh, expected, new, name, {})
        return new, priors

    # Were the conjugate sites held, as in a pass, an emptied topic would keep its prior weight for
    # hundreds of steps. So they follow each step of Rprop (Riedmiller and Braun 1993).
    rprop = optax.scale_by_rprop(size, eta_plus=1.5, min_step_size=0.0, max_step_size=1.5)

    def climb(_: Array, carry: tuple[Any, Any]) -> tuple[Any, Any]:
        locs, state = carry
        at = Surrogate(plan, block, conjugate(locs)[0])
        bound = sharding.pooled(lambda x: at.total(at.bound(expected, at.raw | x, x)))
        slope = jax.grad(bound)(locs)
        state = rprop.update(jax.tree.map(lambda x: jnp.sign(jnp.nan_to_num(x)), slope), state)[1]
        # The updates that optax 0.2 returns are a step late; those in its state are not.
        return optax.apply_updates(locs, state.prev_updates), state

    locs = {name: loc_of(factors[name]) for name in plan.on(Route.OPTAX)}
    if locs:
        locs = lax.fori_loop(0, steps, climb, (locs, rprop.init(locs)))[0]
    new, priors = conjugate(locs)

    def mean_prior(part: str, like: Array) -> Array:
        prior = priors.get(plan.structure.flows[plan.words[0]][part].same or "")
        value = 1 / like.shape[1] if prior is None else prior.concentration
        return sharding.mean(jnp.broadcast_to(value, like.shape).mean(0))

    return new, (mean_prior("shares", counts.shares), mean_prior("topics", counts.topics))

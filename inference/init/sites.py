"""First values for every site, and the checks that need numbers."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax import Array
from numpyro.distributions import biject_to, constraints

from topica.inference.posterior import covariances
from topica.inference.posterior.factors import (
    Beta,
    Dirichlet,
    Factors,
    Gamma,
    Normal,
    Point,
    Raw,
    centres,
    conjugate_prior,
)
from topica.inference.runtime import compilation, sharding
from topica.inference.tracing.docs import Block
from topica.inference.tracing.plan import Plan, Route
from topica.inference.tracing.program import Site, Trace, support_of, unmasked, unwrap
from topica.likelihoods import Likelihood

FIRST_SCALE = 0.1  # of a Gaussian factor, as in NumPyro's AutoNormal


def initializer(
    plan: Plan, block: Block, known: Factors, checks: bool = True
) -> compilation.Executable:
    def build(block: Block, known: Factors, seed: Array) -> tuple[Factors, dict[str, Array]]:
        key = jax.random.key(seed)
        trace = plan.structure.program.trace(block, *centres(known), fill=_typical, key=key)
        new = {
            name: _factor(plan, plan.sites[name], trace[name])
            for name in plan.routes
            if name not in known
        }
        if plan.guide is not None:
            guide = plan.guide.program
            guide_trace = guide.trace(block, *centres(known), fill=_typical, key=key)
            for name, site in guide.sites.items():
                if site.kind == "param" and name not in known:
                    new[name] = _factor(plan, site, guide_trace[name])
        new = {name: factor for name, factor in new.items() if factor is not None}
        # A first value that reads the data must still be the same on every device.
        new |= sharding.mean({n: f for n, f in new.items() if not plan.all_sites[n].local})
        return new, check_arguments(plan, trace, block) if checks else {}

    return compilation.executable(
        ("initial", plan.identity, checks), build, block, known, np.int32(0), work="brief"
    )


def init_factors(plan: Plan, block: Block, known: Factors, seed: int = 0) -> Factors:
    """A factor near the prior's mean for each site that is not `known`."""
    new, failed = initializer(plan, block, known)(block, known, np.int32(seed % 2**31))
    raise_failed(failed)
    return new


def unconstrain(plan: Plan, block: Block, fitted: Factors, fresh: Factors) -> Factors:
    """A fit's global factors as an algorithm holds them, with its params unconstrained again.

    A constraint may depend on the corpus. A value that it now excludes is taken from `fresh`.
    """

    def build(block: Block, shared: Factors, fresh: Factors) -> Factors:
        trace = plan.structure.program.trace(block, *centres(shared), fill=_typical)
        points = [name for name, factor in shared.items() if isinstance(factor, Point)]
        raw = {name: _factor(plan, plan.sites[name], trace[name]) for name in points}
        first = {name: fresh[name] for name in points}
        return shared | jax.tree.map(lambda x, y: jnp.where(jnp.isfinite(x), x, y), raw, first)

    shared = {name: fitted[name] for name in plan.routes if not plan.sites[name].local}
    shared |= {name: fresh[name] for name in plan.on(Route.FIXED)}
    shared = jax.tree.map(lambda x: np.asarray(x, block.weight.dtype), shared)
    return compilation.call(
        ("unconstrain", plan.identity), build, block, shared, fresh, work="brief"
    )


def balance_scales(plan: Plan, block: Block, shared: Factors, local: Factors) -> Factors:
    """`shared`, with first Gamma topics rescaled to where they balance Gamma shares.

    A Poisson fixes only the product of the two scales, and updates trade one for the other slowly.
    With x and y as multiples of the priors' means, and a and b as the priors' total shapes, the
    ELBO is highest where a (x - 1) = b (y - 1) and x y gives the documents their length. Groups'
    topics count as the Gamma site that they tilt.
    """
    if not plan.traits.exposure or plan.general:
        return shared
    flows = plan.structure.flows[plan.words[0]]
    name = flows["topics"].same or ""
    if plan.structure.grouped and not name:
        sites = plan.on(Route.NATURAL, local=False)
        name = next((n for n in sites if n in flows["topics"].linear), "")
    shares, topics = sharding.fetch((local.get(flows["shares"].same or ""), shared.get(name)))
    if not isinstance(shares, Gamma) or not isinstance(topics, Gamma):
        return shared
    if topics.rate.shape != plan.structure.topics_shape[-2:]:
        return shared
    weight, lengths = sharding.fetch((block.weight, block.counts.lengths))
    weight = weight / len(sharding.current().devices)
    product = weight @ lengths / (weight @ shares.mean() @ topics.mean().sum(1))
    a = float(weight @ (shares.concentration - 1).sum(1))
    b = float((topics.concentration - 1).sum())
    if min(a, b, product) <= 0:
        return shared
    y = (b - a + math.sqrt((b - a) ** 2 + 4 * a * b * float(product))) / (2 * b)
    return {**shared, name: topics._replace(rate=topics.rate / y)}


def check_arguments(plan: Plan, trace: Trace, block: Block) -> dict[str, Array]:
    """Messages, each with whether it applies. JAX would otherwise clamp, or return nonsense."""
    failed = {}
    for name, site in plan.sites.items():
        if site.family is None or name in plan.masked:
            continue
        msg, (fn, mask) = trace[name], unmasked(trace[name]["fn"])
        for argument, value in fn.get_args().items() if mask is None else ():
            constraint = fn.arg_constraints[argument]
            # Rounding breaks the exact equalities that matrices and simplexes are held to.
            if not constraints.is_dependent(constraint) and not constraint.event_dim:
                text = f"site {name!r}: {type(fn).__name__}'s {argument} must be {constraint}"
                failed[text] = ~jnp.all(constraint(value))
        if isinstance(fn, Likelihood):
            for need, met in fn.check_arguments().items():
                failed[f"site {name!r}: {type(fn).__name__} needs {need}"] = ~jnp.all(met)
        elif site.kind == "observed" and not constraints.is_dependent(fn.support):
            inside = fn.support(msg["value"])
            if mask is not None:
                inside |= jnp.logical_not(mask)
            if site.axis == 0 and jnp.shape(inside)[:1] == block.weight.shape:
                inside = inside.reshape(len(inside), -1).all(1) | (block.weight == 0)
            text = f"site {name!r} observes values that {type(fn).__name__} cannot produce"
            if isinstance(fn, dist.MultinomialProbs | dist.MultinomialLogits):
                text += "; for a document's words, give it total_count=docs.lengths"
            failed[text] = ~jnp.all(inside)
    return sharding.anywhere(failed)


def raise_failed(failed: dict[str, Any]) -> None:
    for text, applies in failed.items():
        if applies:
            raise ValueError(text)


def _typical(msg: dict[str, Any]) -> Array:
    """The program's first value; or the mean, if it is inside the support; or else the origin."""
    transform, shape = biject_to(msg["fn"].support), msg["fn"].shape(msg["kwargs"]["sample_shape"])
    if (first := msg["infer"].get("init_value")) is not None:
        return jnp.broadcast_to(jnp.asarray(first, float), shape)
    if type(unwrap(msg["fn"])) is dist.Dirichlet:  # its stick-breaking bijection is slow to compile
        return jnp.broadcast_to(msg["fn"].mean, shape)
    origin = transform(jnp.zeros(transform.inverse_shape(shape)))
    try:
        mean = jnp.broadcast_to(msg["fn"].mean, shape)
    except NotImplementedError:
        return origin
    if msg["fn"].support.event_dim:
        return jnp.where(jnp.isfinite(mean), mean, origin)
    return jnp.where(jnp.isfinite(transform.inv(mean)), mean, origin)


def _factor(plan: Plan, site: Site, msg: dict[str, Any]) -> Any:
    route = plan.routes.get(site.name)
    if route is Route.GUIDE:
        return None
    value = site.held(msg["value"]).astype(float)
    if route in (Route.NATURAL, Route.DAMPED):
        prior = conjugate_prior(site, msg)
        # One pseudo-count each keeps exp(E[log x]) from shutting any component at the outset.
        shape = value.shape + (2,) * isinstance(prior, Beta)
        concentration = jnp.broadcast_to(prior.concentration + 1, shape)
        if isinstance(prior, Dirichlet | Beta):
            return type(prior)(concentration)
        return Gamma(concentration, concentration / value)
    if route in (Route.LEAST_SQUARES, Route.MULTIPLICATIVE):
        return Point(value)
    if site.tree is None:
        value = site.held(biject_to(support_of(msg)).inv(msg["value"])).astype(float)
    if site.kind == "param" or plan.point or (site.hyperparameter and not site.local):
        return Raw(value)
    if route is Route.NEWTON:
        return covariances.isotropic(value, FIRST_SCALE, plan.structure.program.num_docs)
    return Normal(value, jnp.full_like(value, math.log(FIRST_SCALE)))

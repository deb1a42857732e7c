"""Choosing how a Gibbs sweep updates each site, from the plan alone."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum

from numpyro.distributions import constraints

from topica.inference.tracing.links import COPY
from topica.inference.tracing.plan import Plan, Route

MOST_TERMS = 8  # of the likelihood's mean, multiplied out; a sweep costs as much for each


class Update(StrEnum):
    CONJUGATE = "gibbs"  # an exact draw from the prior plus the counts
    METROPOLIS = "metropolis"  # that draw, accepted on the outcomes that read the site
    HMC = "hmc"


@dataclass(frozen=True)
class Sweep:
    """The updates of a program's latent sites."""

    plan: Plan
    updates: Mapping[str, Update]
    collapses: Mapping[str, str]  # for an HMC site, the conjugate one that is integrated out

    def on(self, *updates: Update) -> list[str]:
        return [name for name, update in self.updates.items() if update in updates]

    @property
    def expands(self) -> bool:
        """Whether the likelihood's factors must be multiplied out; see `tracing/expansion.py`."""
        flows = self.plan.structure.flows[self.plan.words[0]]
        special = flows["shares"].summed | flows["topics"].summed | {*self.plan.pairs}
        return not special.isdisjoint(self.on(Update.CONJUGATE, Update.METROPOLIS))

    @property
    def shifted(self) -> list[str]:
        """The global sites that may be logits: of the topics, or of the shares over topics."""
        plan, shape = self.plan, self.plan.structure.topics_shape
        return [
            name
            for name in self.on(Update.HMC)
            if (site := plan.sites[name]).support is type(constraints.real) and not site.local
            if (name in plan.feeding("topics") and site.shape == shape and len(shape) == 2)
            or (name in plan.feeding("shares") and site.shape[-1:] == shape[-2:-1])
        ]

    def is_linked(self, name: str) -> bool:
        """Whether links read a local site, whose documents then cannot all move at once."""
        reads = [self.plan.structure.inputs(copy.removesuffix(COPY)) for copy in self.plan.copies]
        return self.plan.sites[name].local and any(name in inputs for inputs in reads)

    def describe(self, name: str) -> str:
        """For `fit.plan`."""
        if name in self.collapses:
            return f"{self.updates[name]}, with {self.collapses[name]} integrated out"
        return str(self.updates[name])


def find_obstacle(plan: Plan) -> str:
    """Why this program cannot be sampled by drawing its tokens' topics; empty if it can."""
    if plan.point:
        return "the guide asks for the mode"
    if plan.general:
        return next(filter(None, plan.reasons.values()), "the guide asks for black-box SVI")
    if plan.traits.own_term:
        return "the likelihood has its own nonzero_term, so its tokens have no topics"
    if not any(site.kind == "latent" for site in plan.sites.values()):
        return "the program has only params"
    if any(plan.sites[name].local for name in plan.feeding("topics") & plan.routes.keys()):
        return "the topics depend on a document's own site"
    for source in plan.copies.values():
        read = plan.structure.inputs(source) & plan.routes.keys()
        if not plan.sites[source].free and not all(plan.sites[name].local for name in read):
            return f"links read {source!r}, which depends on a global site"
    return ""


def plan_sweep(plan: Plan) -> Sweep:
    flows, sites = plan.structure.flows[plan.words[0]], plan.sites
    shares, topics = flows["shares"], flows["topics"]
    # A token is drawn to a topic and to one term of a short sum, but not of a sum along an axis.
    splits = plan.traits.plain_draw and shares.terms * topics.terms <= MOST_TERMS
    summed = shares.reduced | topics.reduced if splits else shares.summed | topics.summed
    for view in plan.views:
        summed |= plan.structure.flows[view]["shares"].summed
        summed |= plan.structure.flows[view]["topics"].summed
    by_route = {Route.NATURAL: Update.CONJUGATE, Route.DAMPED: Update.METROPOLIS}
    updates = {
        name: Update.HMC if name in summed else by_route.get(route, Update.HMC)
        for name, route in plan.routes.items()
        if sites[name].kind == "latent"
    }
    # What a parent learns from its children may depend on the site that would be moved.
    conjugate = [n for n, x in updates.items() if x is Update.CONJUGATE and n not in plan.children]
    collapses = {}
    moved = {name for name, update in updates.items() if update is Update.HMC}
    for name in moved.difference(*map(plan.structure.inputs, [plan.words[0], *plan.views])):
        if readers := [other for other in conjugate if name in plan.structure.inputs(other)]:
            collapses[name] = max(readers, key=lambda other: site_size(plan, other))
    return Sweep(plan, updates, {name: collapses[name] for name in updates if name in collapses})


def site_size(plan: Plan, name: str) -> int:
    """The numbers in a site, over all the documents."""
    site = plan.sites[name]
    return math.prod(site.shape) * (plan.structure.program.num_docs if site.local else 1)

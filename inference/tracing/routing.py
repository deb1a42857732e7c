"""Choosing a route for each site, from the trace alone."""

from typing import NamedTuple

import numpyro.distributions as dist

from topica.inference.tracing.dependence import OTHER_DOCUMENTS, Flow
from topica.inference.tracing.plan import GAMMAS, Plan, Route, find_readers, find_views, find_words
from topica.inference.tracing.program import Site
from topica.inference.tracing.structure import POSITION, ModelStructure
from topica.likelihoods.base import Traits

_AS_SAVED = "as in the release that saved it"


class SavedRoutes(NamedTuple):
    """Of a fit or checkpoint from a release that had fewer fast routes. Its factors need them."""

    general: bool
    gaussian: frozenset[str]  # the sites that had no conjugate factor


def make_plan(
    structure: ModelStructure,
    guide: ModelStructure | None = None,
    *,
    point: bool = False,
    general: str = "",
    words_only: bool = False,
    saved: SavedRoutes | None = None,
) -> Plan:
    """Route each site. `words_only` masks the observed outcomes, as `transform` does.

    `general` is a reason to take the general route.
    """
    sites, words = structure.program.sites, find_words(structure)
    if not words:
        raise ValueError(
            "the program never observes the words; add, under `with docs.plate():`, a site such "
            'as numpyro.sample("words", topica.Admixture(shares, topics), obs=docs.counts)'
        )
    for name in words:
        if read := sorted(structure.flows[name].get("term", Flow()).inputs):
            raise ValueError(
                f"the nonzero_term of site {name!r} reads {read}; it must be a function of the "
                "count and the mean alone"
            )
    free = [name for name, site in sites.items() if site.free]
    if not free:
        raise ValueError("the program has nothing to fit: it has no latent site and no param")
    masked = find_outcomes(structure) if words_only else frozenset[str]()

    if guide is not None:
        _check_blind(structure, guide, masked)
    guided = _guided(structure, guide)
    why = general or ("the guide asks for it" if guide else _why_general(structure, words, point))
    if why := why or _AS_SAVED * bool(saved and saved.general):
        chosen = {n: (Route.GUIDE, "") if n in guided else (Route.SVI, why) for n in free}
    elif point and not any(sites[name].local for name in free):
        chosen = dict.fromkeys(free, (Route.OPTAX, "the guide asks for the mode"))
    elif point:
        update = structure.traits[words[0]].mode_update
        assert update is not None
        chosen = dict.fromkeys(free, (Route(update.name), ""))
    else:
        chosen = {}
        for name in free:
            damped = any(route is Route.DAMPED for route, _ in chosen.values())
            chosen[name] = _route(structure, words[0], name, masked, damped)
            # New documents have no saved factors.
            kept = saved and name in saved.gaussian and not (words_only and sites[name].local)
            if kept and chosen[name][0] in (Route.NATURAL, Route.DAMPED):
                chosen[name] = Route.NEWTON if sites[name].local else Route.OPTAX, _AS_SAVED
    routes = {name: route for name, (route, _) in chosen.items()}
    reasons = {name: reason for name, (_, reason) in chosen.items()}
    plan = Plan(structure, guide, point, words, masked, routes, reasons)
    _hold_copies(plan, routes, reasons)
    reasons |= dict.fromkeys(plan.joint, "its noise is the AutoGuide's")
    for name, reader in plan.concentrations.items():
        reasons[name] = "a hyperparameter, which SVI keeps small for short documents"
        if not sites[reader].local:
            routes[name] = Route.FIXED
            reasons[name] = "held at a pseudo-count that offsets SVI's discount of rare words"
    for name in (name for name in plan.on(Route.OPTAX) if sites[name].sampled_only):
        routes[name], reasons[name] = Route.FIXED, "a hyperparameter that only a sampler learns"
    for name in (name for name, site in sites.items() if site.moves):
        if obstacle := why or _why_fixed(plan, name):
            raise ValueError(
                f"site {name!r} asks for structure moves, which need the natural-gradient route "
                f"for the topics and for every document's sites, but {obstacle}"
            )
        reasons[name] = "with structure moves, accepted on the ELBO"
    if plan.traits.approximation and not plan.general:
        for name in plan.feeding("topics") & reasons.keys():
            reasons[name] = "; ".join(filter(None, [reasons[name], plan.traits.approximation]))
    return plan


def find_outcomes(structure: ModelStructure) -> frozenset[str]:
    """The observed sites that `transform` leaves out."""
    structure = structure.generative or structure
    data, words = {*structure.program.covariates, POSITION}, find_words(structure)
    return frozenset(
        name
        for name, site in structure.program.sites.items()
        if site.kind == "observed" and name not in words and not site.transforms
        # A factor that reads no data is part of the prior.
        if site.family is not dist.Unit or structure.inputs(name) & data
    )


def _hold_copies(plan: Plan, routes: dict[str, Route], reasons: dict[str, str]) -> None:
    program = plan.structure.program
    if sum(covariate.kind == "links" for covariate in program.covariates.values()) > 1:
        raise ValueError("a program can read one set of links; join the columns, and call it once")
    for name, source in plan.copies.items():
        if program.grouping:
            raise ValueError("links cannot be used with docs.groups; use docs.factor")
        routes[name], reasons[name] = Route.FIXED, f"every document's {source}, for the links"


def _why_fixed(plan: Plan, name: str) -> str:
    """Why a fast plan cannot move the topics in this site, if it cannot."""
    if plan.views:
        return f"site {plan.views[0]!r} observes counts too"
    if plan.traits.proposer is None or plan.structure.grouped:
        return "the likelihood is not an Admixture, Mixture or PathMixture without groups"
    direct = plan.structure.flows[plan.words[0]]["topics"].same == name
    if not direct or plan.sites[name].family is not dist.Dirichlet:
        return "it is not a Dirichlet site that the likelihood takes, unchanged, as its topics"
    for other, route in plan.routes.items():
        if route is not Route.NATURAL and (other == name or plan.sites[other].local):
            return f"site {other!r} takes the {route} route: {plan.reasons[other]}"
    return ""


def _check_blind(structure: ModelStructure, guide: ModelStructure, masked: frozenset[str]) -> None:
    """Refuse a guide through which a masked outcome would reach the result."""
    read = frozenset[str]().union(*map(guide.inputs, guide.program.sites))
    for name in sorted(masked):
        outcome = structure.flows[name]["value"].inputs & structure.program.covariates.keys()
        if outcome & read:
            raise ValueError(
                f"the guide reads the outcome that site {name!r} observes, which transform must "
                "not use; fit with a guide that reads only the words and the covariates"
            )


def _guided(structure: ModelStructure, guide: ModelStructure | None) -> set[str]:
    """The program's sites that the guide draws."""
    sites = structure.program.sites
    drawn = [s for s in guide.program.sites.values() if s.kind == "latent"] if guide else []
    if discrete := [site.name for site in drawn if site.choices]:
        raise ValueError(
            f"the guide draws the discrete site {discrete[0]!r}, through which no gradient passes; "
            "leave it out of the guide, and it is summed out"
        )
    drawn = [site for site in drawn if not site.auxiliary]
    for site in drawn:
        twin = sites.get(site.name)
        if twin is None or twin.kind != "latent":
            latent = [name for name, other in sites.items() if other.kind == "latent"]
            raise ValueError(
                f"the guide draws {site.name!r}, which is not one of the program's latent sites "
                f"{latent}"
            )
        if (site.shape, site.axis) != (twin.shape, twin.axis):
            raise ValueError(
                f"site {site.name!r} has shape {site.shape} in the guide and {twin.shape} in the "
                "program (a document's, inside docs.plate()); give it the same plates in both"
            )
    return {site.name for site in drawn}


def _why_general(structure: ModelStructure, words: tuple[str, ...], point: bool) -> str:
    """Why the whole program must take the general route, if it must."""
    sites, flows = structure.program.sites, structure.flows[words[0]]
    traits = structure.traits.get(words[0], Traits())
    if structure.random or structure.trains:
        return "the program draws random numbers, or has a training mode"
    if len(words) > 1 and structure.generative:
        return "the words depend on a discrete site, which is summed out"
    if len(words) > 1:
        return "several sites observe the words"
    if sites[words[0]].family is dist.MaskedDistribution:
        return "the program masks the words"
    if traits.obstacle:
        return traits.obstacle
    if not sites[words[0]].sparse:
        return "the likelihood observes dense counts"
    for name in find_views(structure, words):
        other = structure.traits.get(name, Traits())
        plain = other.expected_counts and other.plain_draw and not other.own_term
        if other.obstacle or not plain or "totals" in structure.flows[name]:
            return f"site {name!r} is not a plain Admixture or PoissonFactors"
        if any(sites[x].local for x in structure.flows[name]["topics"].inputs & sites.keys()):
            return f"the topics of site {name!r} depend on a document's own site"
    if any(site.scaled and (site.free or site.sparse or point) for site in sites.values()):
        return "the program scales the words or a latent site"
    if any(site.kind == "param" and site.local for site in sites.values()):
        return "the program has a param for each document"
    local = {name for name, site in sites.items() if site.free and site.local}
    for name, site in sites.items():
        # An outcome that is centred over the corpus ties data together, and no latent values.
        parts = [flow.inputs for flow in structure.flows[name].values()]
        if site.family and any(OTHER_DOCUMENTS in part and part & local for part in parts):
            return f"site {name!r} ties documents together"
    if (point and local) or not traits.expected_counts:
        # Modes have closed-form updates only when the two factors are the program's only sites.
        factors = {flows["shares"].same, flows["topics"].same}
        others = {n for n, site in sites.items() if site.kind != "deterministic"} - {*words}
        update = traits.mode_update
        if not point:
            return "the likelihood has no expected counts, which a posterior needs"
        if (
            update is None
            or structure.grouped
            or factors != others
            or not sites[flows["shares"].same or ""].local
            or any(
                sites[n].family not in update.priors or structure.inputs(n) & others for n in others
            )
        ):
            return "the mode has no closed-form update"
    return ""


def _route(
    structure: ModelStructure, words: str, name: str, masked: frozenset[str], damped_taken: bool
) -> tuple[Route, str]:
    site = structure.program.sites[name]
    likelihoods = [words, *find_views(structure, [words])]
    other = Route.NEWTON if site.local else Route.OPTAX
    if site.kind == "param":
        return other, "a param has a point estimate"
    if site.hyperparameter and not site.local:
        return other, "a hyperparameter has a point estimate"
    if site.family not in (dist.Dirichlet, dist.Beta, *GAMMAS):
        return other, "its prior is not a Dirichlet, a Beta or a Gamma"
    # A global site keeps the route, and so the kind of factor, that it was fitted with.
    readers = find_readers(structure, name, {*likelihoods, *(masked if site.local else ())})
    parent = site.family in GAMMAS and all(
        _is_child(structure, reader, name)
        and (
            reader.kind == "observed"
            or _route(structure, words, reader.name, masked, True)[0] is Route.NATURAL
        )
        for reader in readers
    )
    parts = [structure.flows[x][part] for x in likelihoods for part in ("shares", "topics")]
    if not any(name in flow.inputs for flow in parts) and not (parent and readers):
        return other, "it does not reach the likelihood's shares or topics"
    for likelihood in likelihoods:
        if name in structure.inputs(likelihood) and (why := _why_not(structure, likelihood, site)):
            return other, why
    if site.family is dist.Beta and any(name in structure.inputs(x) for x in likelihoods[1:]):
        return other, "it reaches a second likelihood"
    if parent or not readers:
        return Route.NATURAL, ""
    reason = f"site {readers[0].name!r} also reads it"
    outcomes = all(reader.kind == "observed" and reader.local for reader in readers)
    simple = site.family is dist.Dirichlet and site.axis == 0 and len(site.shape) == 1
    return Route.DAMPED if outcomes and simple and not damped_taken else other, reason


def _why_not(structure: ModelStructure, likelihood: str, site: Site) -> str:
    """Why a site is not conjugate to a likelihood that reads it, if it is not."""
    name, flows = site.name, structure.flows[likelihood]
    fed = [flows[part] for part in ("shares", "topics") if name in flows[part].inputs]
    if len(fed) > 1 or (fed and name not in fed[0].linear) or name in flows["group"].inputs:
        return "it reaches the likelihood through a function that is not linear"
    if name in flows["parameters"].inputs:
        return "the likelihood reads it outside its shares and topics"
    if site.family not in GAMMAS:
        kind = "Beta" if site.family is dist.Beta else "Dirichlet"
        if structure.traits[likelihood].exposure and (
            flows["topics"].same != name or kind == "Beta"
        ):
            return f"a {kind} is not conjugate to the likelihood's total rate"
        if name in flows.get("totals", Flow()).inputs:
            return f"a {kind} is not conjugate to the topics' totals, as a Gamma is"
    return ""


def _is_child(structure: ModelStructure, reader: Site, name: str) -> bool:
    """Whether the site `name` multiplies the reader's rate, and is nowhere else in its density."""
    flows = structure.flows[reader.name]
    rate, elsewhere = (
        flows.get("rate", Flow()),
        (flows.get(x, Flow()) for x in ("concentration", "value")),
    )
    once = name in rate.linear - rate.summed and not any(name in x.inputs for x in elsewhere)
    return once and not reader.scaled

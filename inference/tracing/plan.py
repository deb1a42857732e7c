"""How a program will be fitted: each site's route, and what follows from those."""

from collections.abc import Collection, Hashable, Mapping
from dataclasses import dataclass, replace
from enum import StrEnum

import numpyro.distributions as dist
from numpyro.distributions import constraints

from topica.inference.runtime.disk_cache import UNKNOWN_CODE
from topica.inference.tracing.dependence import COUNTS, OTHER_DOCUMENTS
from topica.inference.tracing.links import COPY
from topica.inference.tracing.program import NOISE, Site
from topica.inference.tracing.structure import ModelStructure
from topica.likelihoods.base import Traits

GAMMAS = (dist.Gamma, dist.Exponential)


class Route(StrEnum):
    NATURAL = "natural gradient"
    DAMPED = "damped natural gradient"
    NEWTON = "newton"
    OPTAX = "optax"
    LEAST_SQUARES = "least squares"
    MULTIPLICATIVE = "multiplicative"
    SVI = "svi"
    GUIDE = "guide"
    FIXED = "fixed"


@dataclass(frozen=True)
class Plan:
    """How a program will be fitted."""

    structure: ModelStructure
    guide: ModelStructure | None
    point: bool  # the posterior mode, rather than a distribution
    words: tuple[str, ...]  # the sites that observe the counts
    masked: frozenset[str]  # observed sites that are left out
    routes: Mapping[str, Route]
    reasons: Mapping[str, str]

    @property
    def sites(self) -> Mapping[str, Site]:
        return self.structure.program.sites

    @property
    def all_sites(self) -> Mapping[str, Site]:
        """The program's sites and the guide's params."""
        guide_sites = self.guide.program.sites if self.guide else {}
        return {
            **self.sites,
            **{n: site for n, site in guide_sites.items() if site.kind == "param"},
        }

    @property
    def general(self) -> bool:
        return not {Route.SVI, Route.GUIDE}.isdisjoint(self.routes.values())

    @property
    def joint(self) -> list[str]:
        """The sites whose noise an AutoGuide draws."""
        drawn = self.guide.program.sites if self.guide else {}
        return [name for name in self.sites if NOISE.format(name) in drawn]

    @property
    def forwards(self) -> "Plan":
        """For simulation, in which discrete sites are drawn and not summed out."""
        written = self.structure.generative
        return replace(self, structure=written, words=find_words(written)) if written else self

    @property
    def is_own_code(self) -> bool:
        """Whether the program and the guide are topica's, and call nothing of the user's."""
        return all(
            x is None or UNKNOWN_CODE not in x.identity for x in (self.structure, self.guide)
        )

    @property
    def traits(self) -> Traits:
        """What the distribution that observes the words lets the driver do."""
        return self.structure.traits.get(self.words[0], Traits())

    @property
    def signed(self) -> bool:
        """Whether the topics may be negative."""
        return self.traits.signed and not self.structure.flows[self.words[0]]["topics"].positive

    @property
    def dense_head(self) -> bool:
        """Whether all documents share the topics of a word, so that a matrix product can serve."""
        return self.traits.dense_head and not self.structure.grouped

    def num_topics(self, asked: int) -> int:
        """The rows of a start: the likelihood's topics, or else as many as were `asked` for."""
        return asked if self.general else self.structure.topics_shape[-2]

    @property
    def closed_form(self) -> bool:
        return bool(self.on(Route.LEAST_SQUARES, Route.MULTIPLICATIVE))

    @property
    def moves(self) -> bool:
        """Whether the program asks for topics to be merged, deleted and split."""
        return any(site.moves for site in self.sites.values())

    @property
    def concentrations(self) -> dict[str, str]:
        """Each hyperparameter that scales a conjugate site's concentration, with that site."""
        views = find_views(self.structure, self.words)
        return {
            name: reader
            for reader in self.on(Route.NATURAL, Route.DAMPED)
            if (flow := self.structure.flows[reader].get("concentration"))
            if any(reader in self.structure.inputs(x) for x in (self.words[0], *views))
            for name, site in self.sites.items()
            if name in flow.linear and site.hyperparameter and not (site.has_init or site.local)
            if site.support is type(constraints.positive)
        }

    @property
    def views(self) -> list[str]:
        """The unmasked sites that observe other sparse counts than the words."""
        return [name for name in find_views(self.structure, self.words) if name not in self.masked]

    @property
    def copies(self) -> dict[str, str]:
        """Each param through which links read other documents, with the site that it holds."""
        return {name: site.copies for name, site in self.sites.items() if site.copies}

    def outcomes(self, name: str, links: bool) -> list[Site]:
        """The unmasked observed sites that read this one: links, or else all others but counts."""
        skipped = {*self.words, *self.views, *self.masked}
        return [
            site
            for other, site in self.sites.items()
            if site.kind == "observed" and other not in skipped
            if name in self.structure.inputs(other) and (other + COPY in self.copies) == links
        ]

    @property
    def pairs(self) -> list[str]:
        """The conjugate Beta sites, each of which is two weights: p and 1 - p."""
        return [name for name in self.on(Route.NATURAL) if self.sites[name].family is dist.Beta]

    @property
    def children(self) -> dict[str, list[str]]:
        """Each conjugate Gamma site that multiplies the rates of other sites, with those."""
        hidden = {*self.words, *self.views, *self.masked}
        readers = {
            name: find_readers(self.structure, name, hidden) for name in self.on(Route.NATURAL)
        }
        return {name: [site.name for site in found] for name, found in readers.items() if found}

    @property
    def normalizes(self) -> bool:
        """Whether the likelihood divides its topics by their totals."""
        return "totals" in self.structure.flows[self.words[0]]

    def feeding(self, part: str) -> frozenset[str]:
        """The inputs of the likelihood's "shares", "topics" or "parameters"."""
        return self.structure.flows[self.words[0]][part].inputs

    @property
    def identity(self) -> Hashable:
        guide = self.guide and self.guide.identity
        return self.structure.identity, guide, self.point, self.masked, tuple(self.routes.items())

    def on(self, *routes: Route, local: bool | None = None) -> list[str]:
        """The sites on these routes, in the program's order."""
        return [
            name
            for name, route in self.routes.items()
            if route in routes and local in (None, self.sites[name].local)
        ]

    @property
    def inputs(self) -> frozenset[str]:
        """Everything that the unmasked densities, and the guide, read."""
        return self.inputs_of([name for name, site in self.sites.items() if site.family])

    def inputs_of(self, names: list[str]) -> frozenset[str]:
        inputs = [self.structure.inputs(name) for name in names if name not in self.masked]
        if self.guide is not None:
            inputs += map(self.guide.inputs, self.guide.program.sites)
        return frozenset[str]().union(*inputs)

    @property
    def coupled(self) -> bool:
        """Whether a document's terms read other documents, so that it needs them all at once."""
        return OTHER_DOCUMENTS in self.inputs


def find_words(structure: ModelStructure) -> tuple[str, ...]:
    return tuple(
        name
        for name, site in structure.program.sites.items()
        if site.kind == "observed"
        if COUNTS in structure.flows[name]["value"].inputs
        or (site.family is dist.Unit and COUNTS in structure.inputs(name))
    )


def find_views(structure: ModelStructure, words: Collection[str]) -> list[str]:
    return [n for n, site in structure.program.sites.items() if site.sparse and n not in words]


def find_readers(structure: ModelStructure, name: str, hidden: set[str]) -> list[Site]:
    """The sites whose densities read this one."""
    sites = structure.program.sites.values()
    return [
        s for s in sites if s.family and s.name not in hidden and name in structure.inputs(s.name)
    ]

"""A program with its guide and settings: what the driver is asked to fit."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from topica.corpus.covariates.columns import Covariate
from topica.inference.runtime import disk_cache
from topica.inference.tracing import autoguides
from topica.inference.tracing.binding import Bound
from topica.inference.tracing.docs import CorpusStats
from topica.inference.tracing.enumeration import Summed
from topica.inference.tracing.plan import Plan
from topica.inference.tracing.routing import SavedRoutes, find_outcomes, make_plan
from topica.inference.tracing.structure import ModelStructure, trace_as_written, trace_structure


@dataclass(frozen=True)
class Task:
    program: Callable[..., Any]
    guide: Any  # a function, an AutoGuide, or None
    num_topics: int
    settings: Mapping[str, Any]
    stats: CorpusStats
    general: str = ""  # a reason to take the general route
    saved: SavedRoutes | None = None

    def plan(
        self,
        shape: tuple[int, int],
        covariates: Mapping[str, Covariate],
        metadata: pd.DataFrame | None = None,
        words_only: bool = False,
        seen: Sequence[pd.DataFrame] = (),
    ) -> Plan:
        """Trace afresh, so that an edited program is never mistaken for its former self.

        Covariates are frozen from `metadata`. The plan holds for its values, and for those `seen`.
        """

        def traced(function: Any, known: Any, trace: Any = trace_as_written) -> ModelStructure:
            return trace(function, *shape, self.num_topics, known, self.stats, metadata, seen)  # type: ignore[no-any-return]

        trace = trace_as_written if self.saved else trace_structure
        structure = traced(self._bound(self.program), covariates, trace)
        structure, known = self._marked(structure, self.program), structure.program.covariates
        _refuse_chance([n for n in structure.random if not structure.program.sites[n].family])
        if any(site.choices for site in structure.program.sites.values()):
            summed = Summed.of(structure, find_outcomes(structure) if words_only else frozenset())
            kept = {"dense": structure.dense, "identity": structure.identity}
            structure = replace(traced(summed, known), generative=structure, **kept)  # type: ignore[arg-type]

        def names_in(model: Any) -> Any:
            whole = model is self.program
            return (structure if whole else traced(self._bound(model), known)).program.sites

        point, general = autoguides.asks_for_mode(self.guide), self.general
        function: Any = None
        if autoguides.is_automatic(self.guide):
            general = general or "the guide asks for it" * (not point)
            parts = autoguides.parts_of(self.guide, self.program)
            function = autoguides.Noise.of(parts, structure.program.sites, names_in)
        elif self.guide is not None:
            function = self._bound(self.guide)
        guide = self._marked(traced(function, known), self.guide) if function else None
        if guide:
            _refuse_chance(guide.random)
            program = replace(
                structure.program,
                covariates=guide.program.covariates,
                grouping=structure.program.grouping or guide.program.grouping,
            )
            structure = replace(structure, program=program, dense=structure.dense or guide.dense)
        return make_plan(
            structure, guide, point=point, general=general, words_only=words_only, saved=self.saved
        )

    def _bound(self, function: Callable[..., Any]) -> Bound:
        return Bound(function, self.num_topics, self.settings)

    def _marked(self, structure: ModelStructure, function: Any) -> ModelStructure:
        if disk_cache.knows(function) and not any(map(callable, self.settings.values())):
            return structure
        # A trace does not show a derivative rule or a first value that is a function.
        return replace(structure, identity=(*structure.identity, disk_cache.UNKNOWN_CODE))


def _refuse_chance(names: Sequence[str]) -> None:
    if names:
        raise ValueError(
            f"site {names[0]!r} is random even given the latent sites, through numpyro.prng_key() "
            "or a site that handlers.block hides, so equal documents would get unequal results. "
            "Add noise such as dropout only `if docs.training`, or make it a latent site"
        )

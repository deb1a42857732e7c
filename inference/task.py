"""A program with its guide and settings: what the driver is asked to fit."""

import dataclasses
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

from topica.corpus.covariates import Covariate
from topica.inference.docs import Docs, Facts
from topica.inference.plan import Plan, make_plan
from topica.inference.survey import Survey, survey


@dataclass(frozen=True)
class Task:
    program: Callable[..., Any]
    guide: Callable[..., Any] | None
    num_topics: int
    settings: Mapping[str, Any]
    facts: Facts
    point: bool = False
    general: bool = False

    def plan(
        self,
        shape: tuple[int, int],
        covariates: Mapping[str, Covariate],
        metadata: pd.DataFrame | None = None,
        words_only: bool = False,
    ) -> Plan:
        """Trace afresh, so that an edited program is never mistaken for its former self."""

        def traced(function: Callable[..., Any], known: Mapping[str, Covariate]) -> Survey:
            def bound(docs: Docs) -> Any:
                return function(docs, self.num_topics, **self.settings)

            return survey(bound, *shape, self.num_topics, known, self.facts, metadata)

        own, guide = traced(self.program, covariates), None
        if self.guide is not None:
            guide = traced(self.guide, own.program.covariates)
            both = dataclasses.replace(
                own.program,
                covariates=guide.program.covariates,
                grouping=own.program.grouping or guide.program.grouping,
            )
            own = dataclasses.replace(own, program=both, dense=own.dense or guide.dense)
        return make_plan(own, guide, point=self.point, general=self.general, words_only=words_only)

"""What a model states, apart from what can be done with it. Fitting and results read only this."""

import copy
import inspect
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Self

import numpy as np

from topica.corpus import Corpus
from topica.fitted.adapters import Adapter
from topica.fitted.topics import Topics
from topica.inference.options import check_integer
from topica.inference.tracing import autoguides
from topica.inference.tracing.docs import CorpusStats
from topica.inference.tracing.routing import SavedRoutes
from topica.inference.tracing.task import Task


class ModelSpec:
    """A program, its settings, and the methods that a subclass of `Model` may override."""

    result_type: ClassVar[Any]  # called with a Record, the model and the fit's Options
    default_init: Any = "anchors"

    _saved_routes: SavedRoutes | None = None  # see `migrations`

    def __init__(
        self,
        program: Callable[..., Any],
        num_topics: int = 10,
        *,
        seed: int = 0,
        guide: Any = None,
        adapter: Adapter | None = None,
        settings: Mapping[str, Any] | None = None,
    ) -> None:
        self.program, self.guide, self.adapter = program, guide, adapter
        self.num_topics, self.seed = (
            check_integer("num_topics", num_topics),
            check_integer("seed", seed, 0),
        )
        self.settings = dict(settings or {})
        self._check_call("program", program)
        if autoguides.is_automatic(guide):
            autoguides.parts_of(guide, program)
        elif guide is not None:
            self._check_call("guide", guide)
        if adapter is not None and not callable(adapter):
            raise TypeError(f"adapter must be a function of the sites' values, not {adapter!r}")

    def prepare(self, corpus: Corpus) -> Corpus:
        """The corpus as the program sees it, at a fit and in `transform`. By default, unchanged.

        A subclass may reweight the counts or add metadata here, keeping the rows and the words.
        Or it may return ``corpus.passages(...)``: the program's rows are then passages, and the
        fit averages their shares over each document's tokens.
        """
        return corpus

    def settings_for(self, corpus: Corpus) -> dict[str, Any]:
        """The settings that a fit to this corpus uses and saves. By default, all as they are.

        A subclass may check them against the corpus here, and cut large ones down to its words.
        If the corpus decides the number of topics, it adds that as "num_topics".
        """
        return self.settings

    def settings_for_num_topics(self, num_topics: int) -> dict[str, Any]:
        """The settings of this model at another size, as `search_k` tries. By default, the same.

        A subclass whose settings decide its number of topics adjusts them here, or refuses.
        """
        return self.settings

    def first_values(self, corpus: Corpus, start: Topics) -> dict[str, np.ndarray]:
        """Where global Gaussian sites and params start, in unconstrained space. By default, none.

        It is asked when the start is a fit to the same prepared corpus, as `default_init`'s is.
        """
        return {}

    def _default_start(self) -> Any:
        return self.default_init

    def _replace(self, num_topics: int | None = None, seed: int | None = None) -> Self:
        other = copy.copy(self)
        if num_topics is not None:
            other.num_topics = check_integer("num_topics", num_topics)
        other.settings = dict(self.settings_for_num_topics(other.num_topics))
        if seed is not None:
            other.seed = check_integer("seed", seed, 0)
        return other

    def _for(self, corpus: Corpus) -> Self:
        other = self._replace()
        other.settings = dict(other.settings_for(corpus))
        other.num_topics = other.settings.pop("num_topics", other.num_topics)
        return other

    def _prepared(self, documents: Corpus) -> tuple[Corpus, np.ndarray | None]:
        """The rows that the program sees; and if they are passages, each one's document."""
        rows = self.prepare(documents._with_fixed_words())
        parents = None if rows._parents is documents._parents else rows._parents
        trimmed = parents is not None and rows.num_words < documents.num_words
        if trimmed or (len(rows) if parents is None else parents[-1] + 1) != len(documents):
            raise ValueError(
                "prepare must keep the corpus's rows, or return corpus.passages(...) as it is, "
                "with no min_df or max_df"
            )
        return rows, parents

    def _task(self, stats: CorpusStats) -> Task:
        return Task(
            self.program,
            self.guide,
            self.num_topics,
            self.settings,
            stats,
            saved=self._saved_routes,
        )

    def _check_call(self, role: str, function: Any) -> None:
        if not callable(function):
            raise TypeError(
                f"the {role} must be a function of (docs, num_topics), not {function!r}"
            )
        try:
            inspect.signature(function).bind(None, self.num_topics, **self.settings)
        except TypeError as error:
            raise TypeError(
                f"the {role} is called as {role}(docs, num_topics, **settings), with settings "
                f"{list(self.settings)}: {error}"
            ) from None

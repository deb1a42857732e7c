"""The result of a program that has more topics than it needs: only those in use are shown."""

import dataclasses
from collections.abc import Iterable, Iterator, Mapping
from types import MappingProxyType
from typing import Any, ClassVar

import numpy as np

from topica.corpus.messages import warn
from topica.fitted import adapters
from topica.fitted.fit import Fit
from topica.fitted.posterior import sampled_chains, to_arviz
from topica.fitted.record import Record


class TruncatedFit(Fit):
    """A fit that shows only some of its program's topics, which a subclass's `select_topics` picks.

    Whatever a user sees has the same topics under the same numbers. `transform` and `simulate`
    still run on all of them. The program must have the sites `topic_word` and `doc_topic`.

    Attributes
    ----------
    topic_sites : tuple of str
        The sites with a value for each topic: along the last axis, but the first of `topic_word`.
    topic_rows : ndarray (K,)
        The program's row for each topic that is shown.
    """

    topic_sites: ClassVar[tuple[str, ...]] = ("topic_word", "doc_topic")

    def __init__(self, record: Record, model: Any, options: Any) -> None:
        if "topic_rows" in record.provenance:  # a loaded record has been cut already
            self.topic_rows = np.array(record.provenance["topic_rows"], int)
        else:
            full = Fit(record, model, options)
            self.topic_rows = np.array(self.select_topics(full), int)
            origin = record.provenance.copy()
            origin["topic_rows"] = self.topic_rows.tolist()
            record = dataclasses.replace(
                record,
                topic_word=record.topic_word[self.topic_rows],
                doc_topic=self._cut("doc_topic", record.doc_topic),
                provenance=origin,
            )
            if problem := self.describe_truncation(full):
                warn(f"The truncation binds: {problem}.")
        self.topic_rows.flags.writeable = False
        super().__init__(record, model, options)

    def select_topics(self, full: Fit) -> np.ndarray:
        """The numbers of the topics to show, in order, out of the `full` fit's."""
        raise NotImplementedError("a subclass of TruncatedFit defines select_topics(self, full)")

    def describe_truncation(self, full: Fit) -> str:
        """If `topic_rows` shows that the program had too few topics, a warning's text."""
        return ""

    @property
    def estimates(self) -> Mapping[str, np.ndarray]:
        """As `Fit.estimates`, for the topics in use."""
        return MappingProxyType({n: self._cut(n, x) for n, x in self._record.estimates.items()})

    def transform(self, new: Any, *, text: str | None = None) -> np.ndarray:
        """As `Fit.transform`, over the topics in use."""
        shares = super().transform(new, text=text)
        return self._cut("doc_topic", shares) if len(shares) else shares

    def draws(self, num_samples: int, seed: int = 0) -> dict[str, np.ndarray]:
        """As `Fit.draws`, for the topics in use."""
        return {n: self._cut(n, x) for n, x in super().draws(num_samples, seed).items()}

    def site_draws(
        self, sites: Iterable[str], num_samples: int, seed: int = 0, *, row: Any = None
    ) -> dict[str, np.ndarray]:
        """As `Fit.site_draws`, for the topics in use."""
        drawn = super().site_draws(sites, num_samples, seed)
        return {
            n: self._cut(n, x)[:, *np.index_exp[() if row is None else row]]
            for n, x in drawn.items()
        }

    def to_arviz(self, num_samples: int = 200, seed: int = 0) -> Any:
        """As `Fit.to_arviz`, for the topics in use."""
        record = self._record
        if not self._is_sampled:
            chains = {name: x[None] for name, x in self.draws(num_samples, seed).items()}
        else:
            chains = {n: self._cut(n, x) for n, x in sampled_chains(record).items()}
        axes: dict[str, list[str | None]] = {n: [None] * (x.ndim - 2) for n, x in chains.items()}
        for name, dims in axes.items():
            dims[: name in record.local] = ["document"] * (name in record.local)
            if name in self.topic_sites:
                dims[-1 - (name == "topic_word") :] = ["topic", "word"][
                    : 1 + (name == "topic_word")
                ]
        return to_arviz(record, chains, axes)

    def _topic_draws(self, num_samples: int, seed: int) -> Iterator[tuple[np.ndarray, Any]]:
        for _, draw in zip(range(num_samples), self._draws(seed), strict=False):
            sites = {**self._record.estimates, **draw}
            shown = {name: self._cut(name, sites[name]) for name in adapters.DEFAULT_SITES}
            yield adapters.adapt(None, shown, signed=False)

    def _cut(self, name: str, value: np.ndarray) -> np.ndarray:
        if name not in self.topic_sites:
            return value
        kept = np.take(value, self.topic_rows, -2 if name == "topic_word" else -1)
        if name == "doc_topic":
            kept = kept + np.finfo(kept.dtype).tiny  # a draw may leave the topics in use nothing
            kept /= kept.sum(-1, keepdims=True)
        return kept

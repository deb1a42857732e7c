"""The result of a program that has more topics than it needs: only those in use are shown."""

import dataclasses
from collections.abc import Iterator, Mapping
from types import MappingProxyType
from typing import Any, ClassVar

import numpy as np

from topica.corpus.messages import warn
from topica.fitted import adapters
from topica.fitted.fit import Fit
from topica.fitted.posterior import to_arviz
from topica.fitted.record import Record
from topica.inference.posterior.factors import Samples


class TruncatedFit(Fit):
    """A fit whose topics are the rows `_in_use` of its program's.

    The record keeps every row of the sites, which `transform` and `simulate` run on. Whatever a
    user sees has the same topics under the same numbers.
    """

    # Sites with a value for each topic: along the first axis of topic_word, the last of the others.
    _by_topic: ClassVar[tuple[str, ...]] = ("topic_word", "doc_topic")

    def __init__(self, record: Record, model: Any, options: Any) -> None:
        if "topic_rows" not in record.provenance:  # a loaded record has been cut already
            self._rows = self._in_use(record)
            record = dataclasses.replace(
                record,
                topic_word=record.topic_word[self._rows],
                doc_topic=self._cut("doc_topic", record.doc_topic),
                provenance={**record.provenance, "topic_rows": self._rows.tolist()},
            )
            if problem := self._binding(record):
                warn(f"The truncation binds: {problem}.")
        self._rows = np.array(record.provenance["topic_rows"], int)
        super().__init__(record, model, options)

    def _in_use(self, record: Record) -> np.ndarray:
        """The program's row for each topic."""
        raise NotImplementedError

    def _binding(self, record: Record) -> str:
        """How the truncation limits this fit and what to do, if it does."""
        raise NotImplementedError

    @property
    def estimates(self) -> Mapping[str, np.ndarray]:
        """As `Fit.estimates`, for the topics in use."""
        return MappingProxyType({n: self._cut(n, x) for n, x in self._record.estimates.items()})

    def transform(self, new: Any) -> np.ndarray:
        """As `Fit.transform`, over the topics in use."""
        shares = super().transform(new)
        return self._cut("doc_topic", shares) if len(shares) else shares

    def draws(self, num_samples: int, seed: int = 0) -> dict[str, np.ndarray]:
        """As `Fit.draws`, for the topics in use."""
        return {n: self._cut(n, x) for n, x in super().draws(num_samples, seed).items()}

    def to_arviz(self, num_samples: int = 200, seed: int = 0) -> Any:
        """As `Fit.to_arviz`, for the topics in use."""
        record = self._record
        if record.diverging is None:
            chains = {name: x[None] for name, x in self.draws(num_samples, seed).items()}
        else:
            chains = {
                n: self._cut(n, np.moveaxis(f.draws, 0, 2) if n in record.local else f.draws)
                for n, f in record.factors.items()
                if isinstance(f, Samples)
            }
        axes: dict[str, list[str | None]] = {n: [None] * (x.ndim - 2) for n, x in chains.items()}
        for name, own in axes.items():
            own[: name in record.local] = ["document"] * (name in record.local)
            if name in self._by_topic:
                own[-1 - (name == "topic_word") :] = ["topic", "word"][: 1 + (name == "topic_word")]
        return to_arviz(record, chains, axes)

    def _topic_draws(self, num_samples: int, seed: int) -> Iterator[tuple[np.ndarray, Any]]:
        for _, draw in zip(range(num_samples), self._draws(seed), strict=False):
            sites = {**self._record.estimates, **draw}
            shown = {name: self._cut(name, sites[name]) for name in adapters.DEFAULT_SITES}
            yield adapters.adapt(None, shown, signed=False)

    def _cut(self, name: str, value: np.ndarray) -> np.ndarray:
        if name not in self._by_topic:
            return value
        kept = np.take(value, self._rows, -2 if name == "topic_word" else -1)
        if name == "doc_topic":
            kept = kept + np.finfo(kept.dtype).tiny  # a draw may leave the topics in use nothing
            kept /= kept.sum(-1, keepdims=True)
        return kept

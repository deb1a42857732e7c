"""One corpus's part of a fit to several."""

import dataclasses
import os
from collections.abc import Iterator
from typing import Any

import numpy as np

from topica.corpus import Corpus, stack
from topica.corpus.align import align
from topica.fitted import adapters, storage
from topica.fitted.fit import Fit


class SideFit(Fit):
    """``fit[name]``: the topics over one corpus's words, and the shares of its documents.

    Its topic names, history and posterior are the whole fit's, so the sites of `estimates`,
    `draws` and `to_arviz` cover all the corpora.
    """

    def __init__(self, whole: Fit, name: str) -> None:
        record, names = whole._record, whole.topic_names
        assert record.sides is not None
        self._whole, self._name = whole, name
        self._columns, vocabulary = stack.words_of(record.vocabulary, name)
        self._rows, metadata = stack.rows_of(record.metadata, name)
        topic_word, doc_topic = self._part(record.topic_word, record.doc_topic[self._rows])
        own = dataclasses.replace(
            record,
            topic_word=topic_word,
            doc_topic=doc_topic,
            vocabulary=vocabulary,
            recipe=record.sides[name],
            word_counts=record.word_counts[self._columns],
            lengths=record.lengths[self._rows],
            metadata=metadata,
            provenance={**record.provenance, "corpus": record.provenance["corpora"][name]},
            sides=None,
        )
        super().__init__(own, whole._model, whole._options)
        self.topic_names = names

    @property
    def _topic_names(self) -> Any:
        return self._whole._topic_names

    @_topic_names.setter
    def _topic_names(self, names: Any) -> None:
        self._whole._topic_names = names

    def transform(self, new: Any) -> np.ndarray:
        """Topic shares of new documents like this corpus's, (N, K), as in `Fit.transform`."""
        documents = align(new, self.vocabulary, self._recipe)
        shares = self._whole.transform(stack.placed(documents, self._name, self._whole.vocabulary))
        return self._part(self._whole.topic_word, shares)[1]

    def draws(self, num_samples: int, seed: int = 0) -> dict[str, np.ndarray]:
        """The whole fit's draws."""
        return self._whole.draws(num_samples, seed)

    def to_arviz(self, num_samples: int = 200, seed: int = 0) -> Any:
        """The whole fit's posterior."""
        return self._whole.to_arviz(num_samples, seed)

    def simulate(self, seed: int = 0) -> Corpus:
        """This corpus's part of the whole fit's simulation, whose `truth` it keeps."""
        simulated = self._whole.simulate(seed)
        own = stack.unstack(simulated, self._name)
        own.truth = simulated.truth
        return own

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the whole fit, marked so that `topica.load` returns this part of it."""
        storage.write(path, self._whole._record, self.topic_names, self._name)

    def _plan(self, words_only: bool = False) -> Any:
        return self._whole._plan(words_only)

    def _topic_draws(self, num_samples: int, seed: int) -> Iterator[tuple[np.ndarray, Any]]:
        for topic_word, doc_topic in self._whole._topic_draws(num_samples, seed):
            yield self._part(topic_word, doc_topic[self._rows])

    def _refit(self, corpus: Corpus, seed: int | None = None, init: Any = None) -> Fit:
        raise ValueError(
            f"This is the {self._name!r} part of a fit to several corpora, and cannot be refitted "
            "to one alone. Refit them all with other seeds, and give compare reseed_fits=."
        )

    def _part(self, topic_word: np.ndarray, doc_topic: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        pair = topic_word[:, self._columns], doc_topic
        return adapters.adapt(lambda _: pair, {}, self._whole._signed)

"""LDA on the minibatch schedule."""

import dataclasses
from typing import Any

import numpy as np

from topica.corpus import Corpus
from topica.corpus.align import align
from topica.fitted import fitting
from topica.fitted.fit import Fit
from topica.models.lda import LDA

BATCH_SIZE, TOL = 2048, 1e-3


class OnlineLDAFit(Fit):
    def partial_fit(self, corpus: Any) -> "OnlineLDAFit":
        """The fit after one pass over new documents: a Corpus or texts. This one does not change.

        Words are matched by name, and new ones are ignored. The topics stand for all the documents
        so far, with recent ones weighing more, and `doc_topic` has the new ones alone.
        """
        documents = align(corpus, self.vocabulary, self._recipe)
        if not documents.counts.nnz:
            raise ValueError("the new documents have no word of the fit's vocabulary")
        options = dataclasses.replace(self._options, method="svi", max_passes=1, checkpoint=None)
        if self._record.diverging is not None:
            raise ValueError("partial_fit goes on from an SVI fit, and this one is from NUTS")
        found = fitting.fit(self.model, documents, options, self.topic_word, earlier=self)._record
        record = dataclasses.replace(
            found,
            word_counts=np.add(found.word_counts, self._record.word_counts),
            stop_reason=found.stop_reason.replace("reached max_passes=1", "made one partial pass"),
            provenance=found.provenance | {"options": self._provenance["options"]},
        )
        updated = OnlineLDAFit(record, self.model, self._options)
        updated.topic_names = self.topic_names
        return updated


class OnlineLDA(LDA):
    """`LDA`'s program and settings, fitted a minibatch at a time. The fit adds `partial_fit`.

    References
    ----------
    Hoffman, Blei and Bach (2010). Online learning for latent Dirichlet allocation. NeurIPS.
    """

    purpose = "LDA for documents that arrive over time"
    needs = "counts"
    result_type = OnlineLDAFit

    def fit(
        self, corpus: Any, *, batch_size: int | None = BATCH_SIZE, tol: float = TOL, **options: Any
    ) -> Fit:
        """As `Model.fit`, in batches of 2,048 and with a looser `tol`."""
        return super().fit(corpus, batch_size=batch_size, tol=tol, **options)

    def settings_for(self, corpus: Corpus) -> dict[str, Any]:
        """The default `eta` ignores the corpus's size, which `partial_fit` changes."""
        return self.settings | {"eta": self.settings["eta"] or min(0.4, 2000 / corpus.num_words)}

"""The result of a model whose documents keep arriving."""

from typing import Any, Self

from topica.corpus.align import align
from topica.fitted import fitting
from topica.fitted.fit import Fit


class OnlineFit(Fit):
    """A fit with `partial_fit`.

    There `docs.num_docs` and `docs.typical_length` describe the new documents alone, so priors that
    are to stay the same must not read them.
    """

    def partial_fit(self, corpus: Any) -> Self:
        """The fit after one pass over new documents: a Corpus or texts. This one does not change.

        Words are matched by name, and new ones are ignored. The topics stand for all the documents
        so far, with recent ones weighing more, and `doc_topic` has the new ones alone. A program
        that needs all its documents at once is refused.
        """
        record = self._record
        if self._is_sampled:
            raise ValueError("partial_fit goes on from an SVI fit, and this one was sampled")
        if "corpora" in record.provenance:
            raise ValueError("partial_fit goes on from a fit to one corpus, and this has several")
        documents = align(corpus, record.vocabulary, record.recipe)
        if not documents.counts.nnz:
            raise ValueError("the new documents have no word of the fit's vocabulary")
        updated = fitting.partial_fit(self.model, documents, self._options, record)
        updated._options, updated.topic_names = self._options, self.topic_names
        return updated

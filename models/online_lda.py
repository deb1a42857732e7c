"""LDA on the minibatch schedule."""

from typing import Any

from topica import LDA, Fit
from topica.components import OnlineFit

BATCH_SIZE, TOL = 2048, 1e-3


class OnlineLDAFit(OnlineFit):
    """An `LDA` fit with `partial_fit`."""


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

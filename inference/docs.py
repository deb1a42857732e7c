"""`docs`: the block of documents that a program sees."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpyro
from jax import Array

from topica.corpus.covariates import Covariate
from topica.likelihoods.layout import SparseCounts

PLATE = "documents"


class Block(NamedTuple):
    """The arrays of n documents. Padding has no words and weight zero."""

    counts: SparseCounts
    covariates: dict[str, Any]  # by covariate_key, each (n, ...)
    index: Any  # (n,) positions in the corpus
    weight: Any  # (n,) how many of the corpus's documents each stands for


class Factor(NamedTuple):
    """A categorical column: `levels[codes[i]]` is the level of document i."""

    codes: Array
    levels: tuple[Any, ...]

    @property
    def size(self) -> int:
        return len(self.levels)


def covariate_key(kind: str, key: str) -> str:
    return f"{kind}:{key}"


class Docs:
    """The current block of n documents, and all that a program sees of the data.

    Attributes
    ----------
    num_docs, num_words : int
        Sizes of the corpus that is, or was, fitted.
    """

    def __init__(
        self,
        block: Block,
        num_docs: int,
        covariates: Mapping[str, Covariate],
        *,
        weighted: bool = False,
        discover: Callable[[str, str], Array] | None = None,
    ) -> None:
        self.num_docs, self.num_words = num_docs, block.counts.num_words
        self._block, self._covariates = block, covariates
        self._weighted, self._discover = weighted, discover
        self._read_dense = False

    def plate(self, dim: int = -1) -> numpyro.plate:
        """The plate of documents. `dim=-2` leaves room for a plate of topics inside it."""
        return _Plate(self._block, self._weighted, dim)

    @property
    def counts(self) -> SparseCounts:
        """Sparse counts, for topica's likelihoods."""
        return self._block.counts

    @property
    def dense_counts(self) -> Array:
        """The (n, V) counts. A program that reads them is given smaller blocks."""
        self._read_dense = True
        return self._block.counts.dense()

    @property
    def lengths(self) -> Array:
        """Tokens in each document, (n,)."""
        return jnp.asarray(self._block.counts.lengths)

    def __getitem__(self, column: str) -> Array:
        """A numeric metadata column, (n,)."""
        return self._covariate("numeric", column)

    def factor(self, column: str) -> Factor:
        """A categorical metadata column, with `.codes` (n,), `.levels` and `.size`."""
        codes = self._covariate("factor", column)
        frozen: Any = self._covariates[covariate_key("factor", column)]
        return Factor(codes, frozen.levels)

    def design(self, formula: str) -> Array:
        """The design matrix of a formula, (n, P), with its columns centred and scaled."""
        return self._covariate("design", formula)

    def _covariate(self, kind: str, key: str) -> Array:
        if self._discover is not None:
            return self._discover(kind, key)
        if covariate_key(kind, key) not in self._block.covariates:
            raise ValueError(f"the program reads {key!r}, which it did not read when it was fitted")
        return jnp.asarray(self._block.covariates[covariate_key(kind, key)])


class _Plate(numpyro.plate):
    """A plate over one block. It yields corpus positions, as a subsampled plate would."""

    def __init__(self, block: Block, weighted: bool, dim: int) -> None:
        super().__init__(PLATE, len(block.index), dim=dim)
        self._indices = jnp.asarray(block.index)
        self._weight = block.weight.reshape((-1,) + (1,) * (-1 - dim)) if weighted else None

    def process_message(self, msg: dict[str, Any]) -> None:
        super().process_message(msg)
        if msg["type"] == "sample" and self._weight is not None:
            msg["scale"] = self._weight if msg["scale"] is None else msg["scale"] * self._weight

    def postprocess_message(self, msg: dict[str, Any]) -> None:
        """Give a param with one row for each of the corpus's documents this block's rows."""
        event_dim = (
            msg["kwargs"].get("event_dim") if msg["type"] in ("param", "subsample") else None
        )
        if event_dim is None or msg.get("supplied"):
            return
        axis = self.dim - event_dim
        if jnp.ndim(msg["value"]) >= -axis and jnp.shape(msg["value"])[axis] != 1:
            msg["value"] = jnp.take(msg["value"], self._indices, axis, mode="clip")

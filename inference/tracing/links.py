"""`docs.links`: sites whose density reads the values of two documents.

The other document may lie in another block, or on another device. So the driver keeps a copy of
the site for the whole corpus, and each document's terms read its partners there. A pair has the
term f(own, copy) - f(copy, copy) / 2 at each of its ends. That is the pair's whole term as a
function of one document's value, and adds up to it once as a function of anything else.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax import Array, lax

COPY_OF = "copy_of"  # the keyword that marks a param as such a copy
COPY = "/copy"  # its name, after that of the site that reads it


class Ends(NamedTuple):
    """The ends, in one block, of the observed pairs, in the order of their documents' turns."""

    row: Any  # (E, 1) in the block
    own: Any  # (E,) that document's position in the corpus
    other: Any  # (E,) its partner's
    linked: Any  # (E,) 1 or 0
    present: Any  # (E,) False in the padding
    turn: Any  # (n,) no two partners have the same, so a turn's documents may move at once
    num_turns: Any  # (n,) all alike

    @staticmethod
    def empty(count: int, size: int) -> "Ends":
        own, other, linked = np.zeros((3, count), np.int32)
        turns = np.zeros(size, np.int32), np.ones(size, np.int32)
        return Ends(np.zeros((count, 1), np.int32), own, other, linked, own > 0, *turns)

    def own_turns(self) -> Array:
        """(E,) the turn of each end's document, which rises. The padding's comes after them all."""
        return jnp.where(self.present, self.turn[self.row[:, 0]], self.num_turns[0])

    def window(self, first: Array, last: Array, size: int) -> "Ends":
        """`size` ends from `first` on, of which those from `last` on are padding."""
        at = first + jnp.arange(size)
        row, own, other, linked = (jnp.take(x, at, 0, mode="clip") for x in self[:4])
        return self._replace(row=row, own=own, other=other, linked=linked, present=at < last)


class Links(NamedTuple):
    """The links between documents, and a share `sampled` of the pairs that have none."""

    ends: Ends
    num_docs: int
    sampled: float

    def observe(
        self,
        name: str,
        distribution: Callable[[Array, Array], dist.Distribution],
        value: Array,
        *,
        transform: bool = False,
    ) -> None:
        """Inside `docs.plate()`, observe 1 for each linked pair and 0 for each unlinked one.

        `value` is that of one of the documents' sites, (n, ...). `distribution(a, b)` is given it
        for the two documents of E pairs, each (E, ...), and returns their E distributions. With
        `transform`, a new document's shares also heed its links to the fitted ones.
        """
        ends, shape = self.ends, jnp.shape(value)[1:]
        first = jnp.full((self.num_docs, *shape), 1 / math.prod(shape))
        copy = numpyro.param(name + COPY, first, **{COPY_OF: value})
        leads = (ends.own < ends.other).reshape(-1, *[1] * len(shape))

        def log_prob(own: Array, other: Array) -> Array:
            fn = distribution(jnp.where(leads, own, other), jnp.where(leads, other, own))
            if not isinstance(fn, dist.Distribution) or fn.shape() != ends.own.shape:
                raise TypeError(
                    f"site {name!r} needs a function that gives one distribution for each pair, "
                    "such as lambda a, b: dist.Bernoulli(logits=(a * b) @ weights)"
                )
            return fn.log_prob(ends.linked)

        # These two read `ends.row` as it is, which shows the driver that rows are not mixed.
        take = lax.GatherDimensionNumbers(tuple(range(1, len(shape) + 1)), (0,), (0,))
        own, other = lax.gather(value, ends.row, take, (1, *shape), mode="clip"), copy[ends.other]
        terms = log_prob(own, other) - log_prob(copy[ends.own], other) / 2
        add = lax.ScatterDimensionNumbers((), (0,), (0,))
        zeros = jnp.zeros(len(value), terms.dtype)
        total = lax.scatter_add(zeros, ends.row, jnp.where(ends.present, terms, 0), add)
        unit, hints = jnp.empty((len(value), 0)), {"is_auxiliary": True, "transform": transform}
        numpyro.sample(name, dist.Unit(total), obs=unit, infer=hints)

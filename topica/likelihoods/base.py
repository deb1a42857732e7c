"""`Likelihood`: all that the driver asks of the distribution that observes the words."""

import inspect
from dataclasses import dataclass
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax import Array
from jax.scipy.special import gammaln
from numpyro.distributions import constraints
from scipy import sparse

from topica.likelihoods import dispatch, kernel
from topica.likelihoods.dispatch import Counts
from topica.likelihoods.modes import ModeUpdate
from topica.likelihoods.proposals.counts import Proposer

_DENSITY = ("log_prob", "nonzero_term", "exposure_weight", "length_term")


@dataclass(frozen=True)
class Traits:
    """What a likelihood lets the driver do. The defaults are those of any other distribution."""

    obstacle: str = "the likelihood is not one of topica's"  # to coordinate ascent, if any
    expected_counts: bool = True  # it has them, so that a posterior can be fitted
    exposure: bool = False  # its log density falls with the sum of its means
    by_token: bool = True  # each token has its own topic, and not each document
    plain_draw: bool = False  # its tokens' topics can be drawn for factors with any number of them
    signed: bool = False  # its factors may be negative
    dense_head: bool = True  # frequent words may be laid out as a matrix
    own_term: bool = False  # it has a nonzero_term, which only the jax.numpy kernel can run
    samples_sparsely: bool = False
    mode_update: ModeUpdate | None = None
    proposer: Proposer | None = None  # of structure moves
    approximation: str = ""  # in its expected counts, for `fit.plan`


class Likelihood(dist.Distribution):
    """The base class of distributions over a document's V counts, given its shares and the topics.

    With ``mean = shares @ topics``, a document's log probability is::

        sum over the words that it has of (nonzero_term(count, mean) - log(count!))
        - exposure_weight() * sum over all words of mean
        + length_term(tokens in the document)

    A subclass that overrides those three methods keeps the fast routes, at a cost that follows the
    non-zeros. One that overrides `log_prob` is fitted by black-box SVI. Simulation needs NumPyro's
    `sample`, or `sample_sparse`.

    Parameters
    ----------
    shares : (documents, K)
    topics : (K, V), or (G, K, V) with `group`
    group : (documents,) integers below G
    total_count : tokens in each document; only sampling needs it
    """

    pytree_data_fields = ("shares", "topics", "group", "total_count")
    normalize = False
    arg_constraints: ClassVar[dict[str, Any]] = {}
    _support = constraints.independent(constraints.nonnegative_integer, 1)

    def __init__(
        self, shares: Any, topics: Any, *, group: Any = None, total_count: Any = None
    ) -> None:
        shares, topics = jnp.asarray(shares), jnp.asarray(topics)
        name = type(self).__name__
        if topics.ndim != (2 if group is None else 3):
            raise ValueError(
                f"{name} takes topics of shape (topics, words), or (groups, topics, words) "
                f"with group=; got {topics.shape} with{'out' * (group is None)} group="
            )
        if shares.ndim not in (1, 2) or shares.shape[-1] != topics.shape[-2]:
            raise ValueError(
                f"{name} takes shares of shape (documents, topics) first, then the topics; got "
                f"shares with {shares.shape[1:] or shares.shape} a document and topics "
                f"{topics.shape}"
            )
        if group is not None:
            group = jnp.asarray(group)
            if group.ndim != 1 or not jnp.issubdtype(group.dtype, jnp.integer):
                raise ValueError("group= takes one integer a document: docs.factor(column).codes")
        self.shares, self.topics, self.group, self.total_count = shares, topics, group, total_count
        given = [jnp.shape(x) for x in (group, total_count) if x is not None]
        batch = jnp.broadcast_shapes(shares.shape[:-1], *given)
        super().__init__(batch, topics.shape[-1:], validate_args=False)

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if not isinstance(inspect.getattr_static(cls, "nonzero_term"), staticmethod):
            raise TypeError(
                f"{cls.__name__}.nonzero_term must be a @staticmethod of (count, mean); other "
                "parameters enter through the factors, exposure_weight and length_term"
            )
        if cls._term() and cls._log_words is not Likelihood._log_words:
            raise TypeError(
                f"{cls.__name__} has a nonzero_term, which its parent class would not use; "
                "derive it from topica.Likelihood"
            )

    @staticmethod
    def nonzero_term(count: Array, mean: Array) -> Array:
        """What a positive count adds, elementwise: by default ``count * log(mean)``.

        It must rise with the mean. The fit's objective is a lower bound if it is also convex in
        ``log(mean)``, as the log of any polynomial with positive coefficients is.
        """
        return count * jnp.log(mean)

    def exposure_weight(self) -> Any:
        """The weight of the sum of the means, one number or (documents,). By default there is none.

        It is 1 for a Poisson.
        """
        return None

    def length_term(self, lengths: Array) -> Any:
        """The rest of the log probability, from each document's tokens, (documents,). By default 0.

        It is ``log(length!)`` for a multinomial.
        """
        return 0.0

    def check_arguments(self) -> dict[str, Array]:
        """Each need, in words that follow "needs", with whether the arguments meet it.

        A fit checks them as it starts and as it ends. A subclass adds to its parent's.
        """
        needs = {f"{n} that are not negative": ~(x < 0).any() for n, x in self._factors().items()}
        if term := self._term():
            counts, means = jnp.meshgrid(jnp.array([1.0, 2, 9]), jnp.array([1e-3, 0.1, 3]))
            slopes = kernel.term_and_slope(term, counts, means)[1]
            needs["a nonzero_term that rises with the mean"] = (slopes > 0).all()
        return needs | self._check_group()

    def sample_sparse(self, lengths: np.ndarray, rng: np.random.Generator) -> sparse.csr_array:
        """A draw of the counts, (documents, V), for documents whose fitted lengths are given.

        Without this method, simulation calls `sample` on a few documents at a time.
        """
        raise NotImplementedError

    def log_prob(self, value: Any) -> Array:
        """Each document's log probability, from `docs.counts` or from dense counts."""
        if isinstance(value, Counts):
            lengths, log_factorials = value.lengths, value.log_factorials
        else:
            lengths, log_factorials = 1.0 * value.sum(-1), gammaln(value + 1.0).sum(-1)
        constant = self.length_term(lengths) - log_factorials
        return self._log_words(value) - self._total_rate() + constant

    # What the driver calls, and the likelihoods that are not of the form above override.

    def _traits(self) -> Traits:
        exposure, obstacle = self.exposure_weight() is not None, ""
        if type(self).log_prob is not Likelihood.log_prob:
            obstacle = "the likelihood has its own log_prob"
        elif exposure and (self.normalize or type(self)._log_words is not Likelihood._log_words):
            obstacle = "the likelihood has an exposure, and topics that are not plain rates"
        draws = type(self).sample_sparse is not Likelihood.sample_sparse
        draws = draws and self._unchanged_since("sample_sparse", "sample")
        own_term = self._term() is not None
        plain = type(self)._draw is Likelihood._draw
        return Traits(
            obstacle, exposure=exposure, plain_draw=plain, own_term=own_term, samples_sparsely=draws
        )

    def _log_words(self, value: Any) -> Array:
        """The terms of the non-zeros, (n,)."""
        if isinstance(value, Counts):
            shares = self._scaled(self._rows(value))
            return dispatch.log_mean_sum(value, shares, self.topics, self.group, self._term())
        mean = jnp.where(value > 0, self._dense_mean(self._scaled(self.shares)), 1)
        terms = self.nonzero_term(jnp.where(value > 0, value, 1.0), mean)
        return jnp.where(value > 0, terms, 0).sum(-1)

    def _sweep(
        self, counts: Counts, shares: Array, topics: Array, present: Array, table: Any
    ) -> tuple[Array, Array, Array]:
        """`_log_words` at these factors, and its gradients. Times the factors, they are counts.

        `present` (n,) is 0 in the padding. With `table`, the kernel's form of topics that are held,
        the topics' gradient is not needed.
        """
        if table is None:
            return dispatch.sweep(counts, shares, topics, self.group, term=self._term())
        value, by_doc = dispatch.sweep_documents(counts, shares, table, self.group, self._term())
        return value, by_doc, jnp.zeros_like(topics)

    def _draw(
        self, key: Array, counts: Counts, shares: Array, topics: Array, present: Array
    ) -> tuple[Array, Array]:
        """As `_sweep`'s counts, but drawn: the tokens of each entry of the two factors."""
        return dispatch.draw_topics(key, counts, shares, topics, self.group)

    def _table(self, counts: Counts, topics: Array) -> Array:
        return dispatch.as_table(counts, topics, self._term())

    def _folds_in(self, counts: Counts, topics: Array) -> bool:
        """Whether the native kernel can repeat `_sweep` and a conjugate update by itself."""
        plain = type(self)._sweep is Likelihood._sweep
        return plain and dispatch.is_native(counts, self._term(), self.shares, topics)

    def _information(self, counts: Counts, shares: Array, topics: Array) -> Array:
        return dispatch.information(counts, shares, topics, self.group, self._term())

    def _information_from(self, counts: Counts, first: Array, shares: Array, table: Array) -> Array:
        return dispatch.information_from(counts, first, shares, table, self.group, self._term())

    def _factors(self) -> dict[str, Array]:
        return {"shares": self.shares, "topics": self.topics}

    def _total_rate(self) -> Any:
        if (weight := self.exposure_weight()) is None:
            return 0.0
        return weight * (self._scaled(self.shares) * self._totals()).sum(-1)

    # Shared pieces.

    @classmethod
    def _term(cls) -> kernel.Term:
        return None if cls.nonzero_term is Likelihood.nonzero_term else cls.nonzero_term

    @classmethod
    def _unchanged_since(cls, method: str, *others: str) -> bool:
        """Whether the class that wrote `method` had this class's density, and its `others`."""
        author = next(base for base in cls.__mro__ if method in vars(base))
        return all(getattr(cls, n) is getattr(author, n, None) for n in (*_DENSITY, *others))

    def _check_group(self) -> dict[str, Array]:
        """JAX would clamp a code that is out of range."""
        if self.group is None:
            return {}
        need = f"group codes from 0 to {len(self.topics) - 1}, one for each set of topics"
        return {need: ((self.group >= 0) & (self.group < len(self.topics))).all()}

    def _rows(self, counts: Counts) -> Array:
        return jnp.broadcast_to(self.shares, (counts.shape[0], self.shares.shape[-1]))

    def _totals(self) -> Array:
        """Each topic's sum over the words: (K,), or with groups (documents, K)."""
        totals = kernel.row_sums(self.topics)
        if self.group is None or totals.ndim != 2 or jnp.ndim(self.group) != 1:
            return self._for_each_document(totals)
        return kernel.rows_of_groups(totals, self.group)

    def _scaled(self, shares: Array) -> Array:
        """Dividing the shares normalises the topics, at far less cost."""
        return shares / self._totals() if self.normalize else shares

    def _for_each_document(self, by_group: Array) -> Array:
        return by_group if self.group is None else by_group[self.group]

    def _dense_mean(self, shares: Array) -> Array:
        if self.group is None:
            return shares @ self.topics
        # One group at a time, so that documents x topics x words is never built.
        zero = jnp.zeros(jnp.broadcast_shapes((*shares.shape[:-1], 1), self.shape()))
        member = self.group == jnp.arange(len(self.topics))[:, None]
        return jax.lax.scan(
            lambda out, x: (out + x[0][:, None] * (shares @ x[1]), None),
            zero,
            (member, self.topics),
        )[0]

    def _draw_words(self, tokens: np.ndarray, rng: np.random.Generator) -> sparse.csr_array:
        """Counts from each document's tokens of each topic, (n, K), one token at a time."""
        topics = np.asarray(self.topics, float).reshape(-1, *self.topics.shape[-2:])
        group = np.zeros(len(tokens), int) if self.group is None else np.asarray(self.group)
        rows, words = [], []
        for g, table in enumerate(topics):
            members = np.flatnonzero(group == g)
            for k, cumulative in enumerate(table.cumsum(1)):
                rows.append(np.repeat(members, tokens[members, k]))
                uniform = rng.random(len(rows[-1]))
                words.append(np.searchsorted(cumulative, cumulative[-1] * uniform))
        index = np.concatenate(rows), np.concatenate(words)
        shape = len(tokens), topics.shape[2]
        return sparse.csr_array((np.ones(len(index[0]), np.int32), index), shape)

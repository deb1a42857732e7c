"""The likelihoods: exact log-probabilities of sparse counts, and sampling."""

from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpyro.distributions as dist
from jax import Array
from jax.scipy.special import gammaln, logsumexp, xlogy
from numpyro.distributions import constraints

from topica.likelihoods import kernel
from topica.likelihoods.layout import SparseCounts


class TopicLikelihood(dist.Distribution):
    """A distribution over a document's V counts, given its K shares and the K topics."""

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

    def _rows(self, counts: SparseCounts) -> Array:
        return jnp.broadcast_to(self.shares, (counts.shape[0], self.shares.shape[-1]))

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

    def _for_each_document(self, by_group: Array) -> Array:
        return by_group if self.group is None else by_group[self.group]

    def _draw_counts(self, key: Array, probs: Array, sample_shape: tuple[int, ...]) -> Array:
        if self.total_count is None:
            raise ValueError(f"sampling from {type(self).__name__} needs total_count=")
        shape = self.shape(sample_shape)
        total = jnp.broadcast_to(self.total_count, shape[:-1])
        probs = jnp.broadcast_to(probs, shape)
        return jax.random.multinomial(key, total, probs).astype(jnp.int32)


def _log_factorials(value: Any) -> Array:
    sparse = isinstance(value, SparseCounts)
    return value.log_factorials if sparse else gammaln(value + 1.0).sum(-1)


def _log_orderings(value: Any) -> Array:
    lengths = value.lengths if isinstance(value, SparseCounts) else value.sum(-1)
    return gammaln(lengths + 1.0) - _log_factorials(value)


class _Factors(TopicLikelihood):
    """Counts whose mean is proportional to shares @ topics."""

    def _log_mean_sum(self, value: Any) -> Array:
        if isinstance(value, SparseCounts):
            shares = self._scaled(self._rows(value))
            return kernel.log_mean_sum(value, shares, self.topics, self.group)
        return xlogy(value, self._dense_mean(self._scaled(self.shares))).sum(-1)

    def _totals(self) -> Array:
        """Each topic's sum over the words: (K,), or with groups (documents, K)."""
        return self._for_each_document(kernel.row_sums(self.topics))

    def _scaled(self, shares: Array) -> Array:
        """Dividing the shares normalises the topics, at far less cost."""
        return shares / self._totals() if self.normalize else shares


class Admixture(_Factors):
    """counts ~ Multinomial(shares @ topics): each token picks its own topic.

    Parameters
    ----------
    shares : (documents, K), rows summing to one
    topics : (K, V), or (G, K, V) with `group`; rows summing to one
    group : (documents,) integers below G
    total_count : tokens a document; only sampling needs it
    normalize : bool
        Take positive weights for `topics`, and scale their rows to one. A Gamma site that enters
        the weights linearly keeps the fast route, which dividing by hand would lose.

    References
    ----------
    Blei, Ng and Jordan (2003). Latent Dirichlet allocation.
    """

    pytree_aux_fields = ("normalize",)

    def __init__(
        self,
        shares: Any,
        topics: Any,
        *,
        group: Any = None,
        total_count: Any = None,
        normalize: bool = False,
    ) -> None:
        self.normalize = bool(normalize)
        super().__init__(shares, topics, group=group, total_count=total_count)

    def log_prob(self, value: Any) -> Array:
        return self._log_mean_sum(value) + _log_orderings(value)

    def sample(self, key: Array, sample_shape: tuple[int, ...] = ()) -> Array:
        return self._draw_counts(key, self._dense_mean(self._scaled(self.shares)), sample_shape)


class PoissonFactors(_Factors):
    """counts ~ Poisson(shares @ topics), for non-negative factors shaped as in `Admixture`.

    The rates set a document's length, so sampling ignores `total_count`.

    References
    ----------
    Canny (2004). GaP: a factor model for discrete data.
    """

    def _total_rate(self) -> Array:
        return (self.shares * self._totals()).sum(-1)

    def log_prob(self, value: Any) -> Array:
        return self._log_mean_sum(value) - self._total_rate() - _log_factorials(value)

    def sample(self, key: Array, sample_shape: tuple[int, ...] = ()) -> Array:
        return jax.random.poisson(key, self._dense_mean(self.shares), self.shape(sample_shape))


class Mixture(TopicLikelihood):
    """One topic a document, summed out: z ~ Categorical(shares), counts ~ Multinomial(topics[z]).

    Arguments are those of `Admixture`; `shares` is usually (K,), common to all documents.

    References
    ----------
    Nigam, McCallum, Thrun and Mitchell (2000). Text classification from labeled and unlabeled
    documents using EM.
    """

    def _log_joint(self, value: Any) -> Array:
        if isinstance(value, SparseCounts):
            return jnp.log(self.shares) + kernel.project(value, jnp.log(self.topics), self.group)
        words = xlogy(value[..., None, :], self._for_each_document(self.topics)).sum(-1)
        return jnp.log(self.shares) + words

    def membership(self, counts: Any) -> Array:
        """The probability of each topic given a document's counts, (documents, K)."""
        return jax.nn.softmax(self._log_joint(counts), axis=-1)

    def log_prob(self, value: Any) -> Array:
        return logsumexp(self._log_joint(value), axis=-1) + _log_orderings(value)

    def sample(self, key: Array, sample_shape: tuple[int, ...] = ()) -> Array:
        topic_key, word_key = jax.random.split(key)
        shape = sample_shape + self.batch_shape
        topic = jax.random.categorical(topic_key, jnp.log(self.shares), shape=shape)
        probs = self.topics[topic] if self.group is None else self.topics[self.group, topic]
        return self._draw_counts(word_key, probs, sample_shape)


class GaussianFactors(TopicLikelihood):
    """weights ~ Normal(shares @ topics, scale), zeros included: the squared error of NMF and LSA.

    Factors are shaped as in `Admixture` and may be signed. `scale` is one number.
    """

    pytree_data_fields = ("scale",)  # type: ignore[assignment]
    _support = constraints.real_vector

    def __init__(
        self,
        shares: Any,
        topics: Any,
        scale: Any = 1.0,
        *,
        group: Any = None,
        total_count: Any = None,
    ) -> None:
        if jnp.ndim(scale):
            raise ValueError(f"GaussianFactors takes one scale, not shape {jnp.shape(scale)}")
        self.scale = scale
        super().__init__(shares, topics, group=group, total_count=total_count)

    def log_prob(self, value: Any) -> Array:
        if isinstance(value, SparseCounts):
            gram = self._for_each_document(self.topics @ self.topics.swapaxes(-1, -2))
            fitted = jnp.einsum("...k,...kj,...j->...", self.shares, gram, self.shares)
            cross = (self.shares * kernel.project(value, self.topics, self.group)).sum(-1)
            error = value.squares - 2 * cross + fitted
        else:
            error = jnp.square(value - self._dense_mean(self.shares)).sum(-1)
        variance = jnp.square(self.scale)
        return -0.5 * (error / variance + self.event_shape[0] * jnp.log(2 * jnp.pi * variance))

    def sample(self, key: Array, sample_shape: tuple[int, ...] = ()) -> Array:
        noise = jax.random.normal(key, self.shape(sample_shape))
        return self._dense_mean(self.shares) + self.scale * noise

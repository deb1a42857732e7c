"""A likelihood for topics in a tree: one path a document, and a mix of the topics along it."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.scipy.special import logsumexp, xlogy
from scipy import sparse

from topica.likelihoods import dispatch
from topica.likelihoods.base import Likelihood, Traits
from topica.likelihoods.dispatch import Counts
from topica.likelihoods.distributions import MultinomialLikelihood
from topica.likelihoods.proposals import trees

KEPT_PATHS = 3  # on which a document's variational posterior may put weight


class PathMixture(MultinomialLikelihood):
    """p ~ Categorical(weights), summed out; counts ~ Multinomial(shares @ topics[paths[p]]).

    Parameters
    ----------
    shares : (documents, L) or (L,), each level's share of the tokens; rows summing to one
    topics : (K, V), rows summing to one
    paths : (P, L) fixed integers below K: the topics from the root of a tree to each leaf
    weights : (P,) or (documents, P), each path's probability
    total_count : tokens a document; only sampling needs it

    References
    ----------
    Blei, Griffiths and Jordan (2010). The nested Chinese restaurant process and Bayesian
    nonparametric inference of topic hierarchies.
    """

    pytree_aux_fields = ("_paths",)

    def __init__(
        self, shares: Any, topics: Any, *, paths: Any, weights: Any, total_count: Any = None
    ) -> None:
        parts, topics = [jnp.asarray(weights), jnp.asarray(shares)], jnp.asarray(topics)
        paths = np.asarray(paths)
        if topics.ndim != 2 or paths.shape != tuple(x.shape[-1] for x in parts if 0 < x.ndim < 3):
            raise ValueError(
                "PathMixture takes shares (documents, levels), topics (topics, words), paths "
                f"(paths, levels) and weights (paths,); got {parts[1].shape[-1:]} shares a "
                f"document, {topics.shape}, {paths.shape} and {parts[0].shape[-1:]}"
            )
        _check_tree(paths, len(topics))
        self._paths = tuple(map(tuple, paths.tolist()))
        rows = jnp.broadcast_shapes(*(x.shape[:-1] for x in parts))
        # Side by side, they are one factor with expected counts: of documents, then of tokens.
        self.shares = jnp.concatenate(
            [jnp.broadcast_to(x, (*rows, x.shape[-1])) for x in parts], -1
        )
        self.topics, self.group, self.total_count = topics, None, total_count
        batch = jnp.broadcast_shapes(rows, () if total_count is None else jnp.shape(total_count))
        super(Likelihood, self).__init__(batch, topics.shape[-1:], validate_args=False)

    @property
    def paths(self) -> np.ndarray:
        return np.array(self._paths)

    def membership(self, counts: Any) -> Array:
        """The probability of each path given a document's counts, (documents, P)."""
        return jax.nn.softmax(self._log_joint(counts), axis=-1)

    def sample(self, key: Array, sample_shape: tuple[int, ...] = ()) -> Array:
        path_key, word_key = jax.random.split(key)
        weights, levels = self._apart(self.shares)
        shape = sample_shape + self.batch_shape
        path = jax.random.categorical(path_key, jnp.log(weights), shape=shape)
        probs = (levels[..., None] * self.topics[self.paths][path]).sum(-2)
        return self._draw_counts(word_key, probs, sample_shape)

    def sample_sparse(self, lengths: np.ndarray, rng: np.random.Generator) -> sparse.csr_array:
        lengths, shares = self._on_host(lengths)
        weights, levels = (x / x.sum(1, keepdims=True) for x in self._apart(shares))
        nodes = self.paths[rng.multinomial(1, weights).argmax(1)]
        tokens = np.zeros((len(lengths), len(self.topics)), np.int64)
        np.put_along_axis(tokens, nodes, rng.multinomial(lengths, levels), 1)
        return self._draw_words(tokens, rng)

    def _traits(self) -> Traits:
        return dataclasses.replace(
            super()._traits(),
            by_token=False,
            dense_head=False,
            proposer=trees.PROPOSER._replace(paths=self.paths),
            approximation=f"each document keeps its {KEPT_PATHS} likeliest paths",
        )

    def _factors(self) -> dict[str, Array]:
        weights, levels = self._apart(self.shares)
        return {"shares": levels, "topics": self.topics, "weights": weights}

    def _log_words(self, value: Any) -> Array:
        return logsumexp(self._log_joint(value), axis=-1)

    def _apart(self, shares: Any) -> tuple[Any, Any]:
        """The paths' weights, and the levels' shares."""
        return shares[..., : len(self._paths)], shares[..., len(self._paths) :]

    def _log_joint(self, value: Any) -> Array:
        if isinstance(value, Counts):
            weights, levels = self._apart(self._rows(value))
            return jnp.log(weights) + dispatch.path_values(value, levels, self.topics, self.paths)
        (weights, levels), along = self._apart(self.shares), self.topics[self.paths]
        words = lax.map(lambda topics: xlogy(value, levels @ topics).sum(-1), along)
        return jnp.log(weights) + jnp.moveaxis(words, 0, -1)

    def _sweep(
        self, counts: Counts, shares: Array, topics: Array, present: Array, table: Any
    ) -> tuple[Array, Array, Array]:
        """As `kernel.sweep`, over each document's likeliest paths: a lower bound on the sum."""
        (weights, levels), paths = self._apart(shares), self.paths
        joint = jnp.log(weights) + dispatch.path_values(counts, levels, topics, paths)
        best, chosen = lax.top_k(joint, min(KEPT_PATHS, len(paths)))
        membership = jax.nn.softmax(best, axis=1) * present[:, None]
        by_level, by_word = dispatch.sweep_paths(counts, levels, topics, paths, chosen, membership)
        by_path = (membership[..., None] * (chosen[..., None] == jnp.arange(len(paths)))).sum(1)
        return logsumexp(best, axis=1), jnp.concatenate([by_path / weights, by_level], 1), by_word

    def _draw(
        self, key: Array, counts: Counts, shares: Array, topics: Array, present: Array
    ) -> tuple[Array, Array]:
        """Each document's path, with its tokens' levels summed out; and then those levels."""
        (weights, levels), (path_key, level_key) = self._apart(shares), jax.random.split(key)
        joint = jnp.log(weights) + dispatch.path_values(counts, levels, topics, self.paths)
        path = jax.random.categorical(path_key, joint)
        nodes = jnp.asarray(self.paths)[path]
        by_node = jnp.zeros((len(levels), len(topics)), levels.dtype)
        by_node = jnp.put_along_axis(by_node, nodes, levels, 1, inplace=False)
        by_node, by_word = dispatch.draw_topics(level_key, counts, by_node, topics, None)
        by_path = jax.nn.one_hot(path, len(self._paths), dtype=levels.dtype) * present[:, None]
        return jnp.concatenate([by_path, jnp.take_along_axis(by_node, nodes, 1)], 1), by_word


def _check_tree(paths: np.ndarray, num_topics: int) -> None:
    if paths.dtype.kind not in "iu" or not paths.size or paths.min() < 0:
        raise ValueError("PathMixture's paths must be topic numbers, counted from 0")
    if paths.max() >= num_topics:
        raise ValueError(f"PathMixture's paths name topic {paths.max()} of only {num_topics}")
    above = np.pad(paths[:, :-1], ((0, 0), (1, 0)), constant_values=num_topics)
    edges = np.unique(np.stack([above.ravel(), paths.ravel()]), axis=1)
    if edges.shape[1] != len(np.unique(paths)) or len(np.unique(paths[:, -1])) != len(paths):
        raise ValueError(
            "PathMixture's paths must form a tree: one parent a topic, and one path a leaf"
        )

"""Hierarchical LDA."""

from collections.abc import Mapping
from typing import Any

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd

from topica import Docs, Fit, Model, PathMixture
from topica.components import (
    TruncatedFit,
    check_integer,
    check_positive,
    check_prior,
    dirichlet_topics,
)
from topica.models.gsdmm import occupied

MAX_PATHS = 4096


def hlda(
    docs: Docs,
    _: int,
    depth: int,
    max_children: int,
    concentration: float,
    alpha: float,
    eta: float | None,
) -> None:
    paths, each = full_tree(depth, max_children), concentration / max_children
    topics = dirichlet_topics(docs, int(paths.max()) + 1, eta, moves=True)
    weights, sizes = jnp.ones(1), jnp.full(1, float(docs.num_docs))
    for level in range(1, depth):
        with numpyro.plate(f"parents_{level}", len(weights)):
            turns = numpyro.sample(f"turns_{level}", dist.Dirichlet(jnp.full(max_children, each)))
        weights = (weights[:, None] * turns).ravel()
        # The documents under each node: what the turns' posterior mean adds to their prior.
        sizes = ((sizes[:, None] + concentration) * turns - each).ravel()
    numpyro.deterministic("path_sizes", sizes)
    with docs.plate():
        shares = numpyro.sample("level_shares", dist.Dirichlet(jnp.full(depth, alpha)))
        words = PathMixture(shares, topics, paths=paths, weights=weights)
        numpyro.sample("words", words, obs=docs.counts)
        in_use = PathMixture(shares, topics, paths=paths, weights=weights * occupied(sizes))
        path = in_use.membership(docs.counts)
        under = [path.reshape(len(path), max_children**level, -1).sum(2) for level in range(depth)]
        by_node = [x * shares[:, level, None] for level, x in enumerate(under)]
        numpyro.deterministic("doc_topic", jnp.concatenate(by_node, 1))


def full_tree(depth: int, children: int) -> np.ndarray:
    """The nodes on each path, (children ** (depth - 1), depth), numbered level by level."""
    widths = children ** np.arange(depth)
    return np.cumsum(widths) - widths + np.arange(widths[-1])[:, None] // widths[::-1]


class HLDAFit(TruncatedFit):
    """Its topics are the nodes on paths that hold half a document or more, level by level."""

    @property
    def tree(self) -> pd.DataFrame:
        """By topic: its `parent` (-1 for the root), its `level`, and the `documents` under it."""
        paths, parent = self._paths, np.full(self.num_topics, -1)
        level = np.zeros(self.num_topics, int)
        parent[paths[:, 1:]], level[paths] = paths[:, :-1], np.arange(paths.shape[1])
        documents = np.bincount(self.doc_paths.ravel(), minlength=self.num_topics)
        columns = {"parent": parent, "level": level, "documents": documents}
        return pd.DataFrame(columns).rename_axis("topic")

    @property
    def doc_paths(self) -> np.ndarray:
        """The topics on each document's likeliest path, from the root down, (D, depth)."""
        return self._paths[self.doc_topic[:, self._paths[:, -1]].argmax(1)]

    @property
    def _paths(self) -> np.ndarray:
        return np.searchsorted(self.topic_rows, _occupied_paths(self.estimates))

    def select_topics(self, full: Fit) -> np.ndarray:
        return np.unique(_occupied_paths(full.estimates))

    def describe_truncation(self, full: Fit) -> str:
        limit = full.estimates["turns_1"].shape[1]
        filled = (np.bincount((self.topic_rows[1:] - 1) // limit) == limit).sum()
        return f"{filled} of the nodes use all {limit} children; raise max_children" * bool(filled)


def _occupied_paths(sites: Mapping[str, np.ndarray]) -> np.ndarray:
    paths = full_tree(sites["level_shares"].shape[1], sites["turns_1"].shape[1])
    return paths[occupied(sites["path_sizes"])]


class HLDA(Model):
    """Hierarchical LDA: topics form a tree, and a document mixes those on one path through it.

    ::

        topic_word[node] ~ Dirichlet(eta)
        turns[node]      ~ Dirichlet(concentration / max_children)     over its children
        path[d]          : from the root, by each node's turns         summed out
        level_shares[d]  ~ Dirichlet(alpha)                            (D, depth)
        counts[d]        ~ Multinomial(level_shares[d] @ topic_word[path[d]])

    As `max_children` grows, the turns become the nested Chinese restaurant process. The fit has
    the nodes in use as its topics, and adds `tree` and `doc_paths`.

    Parameters
    ----------
    depth : int
        Levels, at least 2. The root is level 0 and counts.
    max_children : int
        Of one node. Each pass costs in proportion to ``max_children ** (depth - 1)``.
    concentration : float
        A larger one expects more children.
    alpha : float
        The prior of a document's shares of the levels.
    eta : float, optional
        The topics' prior. If absent, it is learned.
    seed : int

    References
    ----------
    Blei, Griffiths and Jordan (2010). The nested Chinese restaurant process and Bayesian
    nonparametric inference of topic hierarchies. Journal of the ACM 57.
    """

    purpose = "A tree of topics, from general to specific"
    needs = "counts"
    result_type = HLDAFit

    def __init__(
        self,
        *,
        depth: int = 3,
        max_children: int = 6,
        concentration: float = 1.0,
        alpha: float = 2.0,
        eta: float | None = None,
        seed: int = 0,
    ) -> None:
        if (depth := check_integer("depth", depth, -(2**63))) < 2:
            raise ValueError(
                f"depth must be at least 2, not {depth}: the root is level 0 and counts, so "
                "depth=2 is a root with its leaves"
            )
        children = check_integer("max_children", max_children, 2)
        if children ** min(depth - 1, MAX_PATHS) > MAX_PATHS:
            raise ValueError(
                f"depth={depth} with max_children={children} gives more than {MAX_PATHS:,} paths, "
                "and every document is scored on each; lower one of them"
            )
        settings = {
            "depth": depth,
            "max_children": children,
            "concentration": check_positive("concentration", concentration),
            "alpha": check_positive("alpha", alpha),
            "eta": check_prior("eta", eta),
        }
        nodes = int(full_tree(depth, children).max()) + 1
        super().__init__(hlda, nodes, seed=seed, settings=settings)

    def settings_for_num_topics(self, num_topics: int) -> dict[str, Any]:
        if num_topics != self.num_topics:
            raise ValueError("HLDA finds its number of topics; set depth and max_children instead")
        return self.settings

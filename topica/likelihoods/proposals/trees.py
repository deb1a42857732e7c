"""Proposals for documents that each take one path through a tree of topics.

A move edits `names`, (n, L): the node of each document at each level, where a number beyond the
program's topics is a new node. The edited tree is then placed in the program's, and the words of
the branches that changed are dealt out again, with what siblings share going to their parent.
"""

from collections.abc import Container, Hashable, Iterator

import numpy as np

from topica.likelihoods.proposals import clusters
from topica.likelihoods.proposals.counts import (
    Counts,
    Proposals,
    Proposer,
    Snapshot,
    neighbours,
    unit,
)

TRIED = 4  # moves of each kind at each level
SWEEPS = (1.0,) * 4 + (0.0,) * 2

Edits = Iterator[tuple[Hashable, np.ndarray]]


def first(now: Snapshot, start: np.ndarray, rng: np.random.Generator) -> Counts:
    """Cluster the documents from the start's topics, and arrange the clusters as a tree."""
    counts, size = now.counts, len(start)
    labels = clusters.nearest(counts, start, now.eta)
    labels = clusters.relabelled(counts, labels, size, 1 / size, now.eta, SWEEPS, rng)
    labels = clusters.consolidated(counts, labels, 1 / size, now.eta)
    return _dealt(now, _arranged(now, labels), afresh=True)


def moves(now: Snapshot, failed: Container[Hashable], rng: np.random.Generator) -> Proposals:
    labels = now.shares[:, : len(now.paths)].argmax(1)
    names = now.paths[labels]
    for edits in (_merges(now, names), _transfers(now, names), _splits(now, names, rng)):
        for key, edited in edits:
            if key not in failed and (placed := _placed(now.paths, edited)) is not None:
                yield key, _dealt(now, placed)
    alive, sizes = np.unique(labels, return_counts=True)
    for path in alive[np.argsort(sizes)][: min(2, len(alive) - 1)]:
        if ("delete", path) not in failed:
            yield ("delete", path), _dealt(now, clusters.without(now.counts, labels, path, now.eta))
    if "deal" not in failed:
        yield "deal", _dealt(now, labels, afresh=True)
    if "arrange" not in failed:
        yield "arrange", _dealt(now, _arranged(now, labels), afresh=True)


def _merges(now: Snapshot, names: np.ndarray) -> Edits:
    """Two nodes of a level become one, which has the children of both."""
    for level in reversed(range(1, names.shape[1])):
        nodes, member, sizes = np.unique(names[:, level], return_index=True, return_counts=True)
        alike = _similarity(_words(now, names[:, level]))
        pairs = neighbours(sizes, alike)
        for a, b in pairs[np.argsort(-alike[*pairs.T])][:TRIED]:
            edited = names.copy()
            edited[names[:, level] == nodes[b], : level + 1] = names[member[a], : level + 1]
            yield ("merge", nodes[a], nodes[b]), edited


def _transfers(now: Snapshot, names: np.ndarray) -> Edits:
    """A node goes, with all below it, to the parent whose children are most like it."""
    for level in range(2, names.shape[1]):
        nodes, member = np.unique(names[:, level], return_index=True)
        parents, alike = names[member, level - 1], _similarity(_words(now, names[:, level]))
        np.fill_diagonal(alike, -1)
        family = parents[:, None] == parents
        outside = np.where(family, -np.inf, alike)
        advantage = outside.max(1) - np.where(family, alike, -1).max(1)
        for a in np.argsort(-advantage)[: TRIED * (not family.all())]:
            b, edited = outside[a].argmax(), names.copy()
            edited[names[:, level] == nodes[a], :level] = names[member[b], :level]
            yield ("transfer", nodes[a], parents[b]), edited


def _splits(now: Snapshot, names: np.ndarray, rng: np.random.Generator) -> Edits:
    """An inner node's children, or a leaf's documents, are parted in two."""
    fresh, depth = len(now.topics), names.shape[1]
    for level in range(1, depth - 1):
        children, member = np.unique(names[:, level + 1], return_index=True)
        alike, found = _similarity(_words(now, names[:, level + 1])), []
        for node in np.unique(names[:, level]):
            own = np.flatnonzero(names[member, level] == node)
            if len(own) > 1:
                side = _grouped(alike[np.ix_(own, own)], 2, np.inf) > 0
                found.append((alike[np.ix_(own[side], own[~side])].mean(), node, own[side]))
        for _, node, leaving in sorted(found, key=lambda x: x[0])[:TRIED]:
            edited = names.copy()
            edited[np.isin(names[:, level + 1], children[leaving]), level] += fresh
            yield ("split", node), edited
    leaves = np.unique(names[:, -1])
    members = [np.flatnonzero(names[:, -1] == leaf) for leaf in leaves]
    halves = [clusters.split(now.counts, rows, 1.0, now.eta, rng) for rows in members]
    for i in sorted(range(len(leaves)), key=lambda i: -halves[i][0])[:TRIED]:
        # Under a full parent, the new leaf starts a branch from higher up.
        for level in reversed(range(1, depth if len(halves[i][1]) else 0)):
            edited = names.copy()
            edited[halves[i][1], level:] += fresh
            yield ("split", leaves[i]), edited


def _words(now: Snapshot, labels: np.ndarray) -> np.ndarray:
    """The word counts of each label that is in use, in order."""
    distinct, own = np.unique(labels, return_inverse=True)
    return clusters.totals(now.counts, own, len(distinct))


def _similarity(words: np.ndarray) -> np.ndarray:
    """Correlations of how rows of counts depart from their mean."""
    roots = unit(np.sqrt(words))
    centred = unit(roots - roots.mean(0))
    return centred @ centred.T


def _grouped(alike: np.ndarray, most: int, above: float) -> np.ndarray:
    """Average linkage: join groups until there are `most`, and then while they are alike."""
    from scipy.cluster import hierarchy

    if len(alike) == 1:
        return np.zeros(1, int)
    tree = hierarchy.linkage(np.maximum(1 - alike[np.triu_indices(len(alike), 1)], 0), "average")
    count = min(most, len(alike) - int((1 - tree[:, 2] > above).sum()))
    return np.asarray(hierarchy.cut_tree(tree, count)[:, 0])


def _arranged(now: Snapshot, labels: np.ndarray) -> np.ndarray:
    """A path for each document, such that like clusters share their upper nodes."""
    words, paths = _words(now, labels), now.paths
    found = np.zeros(len(words), int)

    def arrange(own: np.ndarray, slots: np.ndarray, level: int) -> None:
        if level == paths.shape[1]:
            found[own] = slots[0]
            return
        nodes = np.unique(paths[slots, level])
        above = np.inf if level == paths.shape[1] - 1 else 0.0
        groups = _grouped(_similarity(words[own]), len(nodes), above)
        for group in range(groups.max() + 1):
            arrange(own[groups == group], slots[paths[slots, level] == nodes[group]], level + 1)

    arrange(np.arange(len(words)), np.arange(len(paths)), 0)
    return found[np.unique(labels, return_inverse=True)[1]]


def _placed(paths: np.ndarray, names: np.ndarray) -> np.ndarray | None:
    """Each document's path, with nodes left where they are if possible; None if it has no room."""
    rows, which = np.unique(names, axis=0, return_inverse=True)
    found = np.zeros(len(rows), int)

    def place(own: np.ndarray, slots: np.ndarray, level: int) -> bool:
        if level == paths.shape[1]:
            found[own] = slots[0]
            return True
        wanted, nodes = np.unique(rows[own, level]), np.unique(paths[slots, level])
        free = iter(np.setdiff1d(nodes, wanted))
        return len(wanted) <= len(nodes) and all(
            place(
                own[rows[own, level] == name],
                slots[paths[slots, level] == (name if name in nodes else next(free))],
                level + 1,
            )
            for name in wanted
        )

    return found[which.ravel()] if place(np.arange(len(rows)), np.arange(len(paths)), 0) else None


def _dealt(now: Snapshot, labels: np.ndarray, afresh: bool = False) -> Counts:
    """Expected counts for documents on these paths. Unchanged branches keep theirs."""
    paths, (size, depth) = now.paths, now.paths.shape
    before, levels = now.shares[:, :size].argmax(1), now.shares[:, size:].copy()
    moved = labels != before
    touched = np.union1d(before[moved], labels[moved])
    # The levels from `top` down are dealt again: up to where a parent has enough children, before
    # and after, that what they share is already known.
    top = 0 if afresh else depth - 1
    while top and not _established(paths, touched, top, before, labels):
        top -= 1
    inside = np.isin(paths[:, top], paths[touched, top]) | afresh

    topics, rows = now.topics.copy(), np.flatnonzero(inside[labels])
    rest = np.zeros((size, topics.shape[1]))
    for path in np.unique(before[rows]):
        own = rows[before[rows] == path]
        along = now.topics[paths[path]] + now.eta / 10
        along *= (levels[own].sum(0) + 1)[:, None] / along.sum(1, keepdims=True)
        below = along[top:].sum(0) / along.sum(0)
        rest += clusters.totals(now.counts[own], labels[own], size) * below
    topics[paths[inside, top:]], taken = 0, np.zeros((size, depth - top))
    filled = np.unique(labels[rows])
    for level in range(top, depth):
        for node in np.unique(paths[filled, level]):
            own = filled[paths[filled, level] == node]
            last = level == depth - 1
            given = rest[own] if last else _shared(rest[own], paths[own, level + 1], depth - level)
            topics[node], taken[own, level - top] = given.sum(0), given.sum(1)
            rest[own] -= given
    taken /= np.maximum(taken.sum(1, keepdims=True), 1e-30)
    levels[rows, top:] = levels[rows, top:].sum(1, keepdims=True) * taken[labels[rows]]
    member = np.where(inside[labels, None], np.eye(size)[labels], now.shares[:, :size])
    return Counts(np.hstack([member, levels]), topics)


def _established(paths: np.ndarray, touched: np.ndarray, level: int, *labels: np.ndarray) -> bool:
    """Whether the `touched` paths have one parent above `level`, with three children or more."""
    parents = np.unique(paths[touched, level - 1])
    nodes = [paths[np.unique(x), level - 1 : level + 1] for x in labels]
    return len(parents) == 1 and all(len(np.unique(x[x[:, 0] == parents[0], 1])) > 2 for x in nodes)


def _shared(words: np.ndarray, children: np.ndarray, levels: int) -> np.ndarray:
    """The part of each path's counts that all these children have, within sampling error."""
    by_child = np.array([words[children == child].sum(0) for child in np.unique(children)])
    if len(by_child) == 1:
        return words / levels
    rates = (by_child + np.sqrt(by_child) + 0.5) / (by_child.sum(1, keepdims=True) + 1e-30)
    return 0.02 * words + 0.96 * np.minimum(words, rates.min(0) * words.sum(1, keepdims=True))


PROPOSER = Proposer(moves, first, sorts=False)

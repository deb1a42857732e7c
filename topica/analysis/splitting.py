"""Holding documents out, without leaving their copies or their other passages behind."""

import numpy as np
import pandas as pd

from topica.corpus import Corpus
from topica.corpus.duplicates import count_keys
from topica.corpus.messages import warn

PARENT = "passage_of"
FEWEST_GROUPS = 4  # two on each side


def split(corpus: Corpus, num_held: int, seed: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The rows of about `num_held` documents, the other rows, and the former's groups from 0."""
    groups = copies = pd.factorize(np.unique(count_keys(corpus._rows), return_inverse=True)[1])[0]
    if PARENT in corpus.metadata:
        parents = pd.factorize(corpus.metadata[PARENT], use_na_sentinel=False)[0]
        if parents.max() + 1 >= FEWEST_GROUPS:
            # A repeated document is known by its passages. Sharing one, such as "Thank you", is
            # no reason to join two documents.
            contents = pd.Series(copies).groupby(parents).agg(tuple)
            groups = pd.factorize(contents)[0][parents]
        else:
            warn(
                f"These passages come from under {FEWEST_GROUPS} documents, so one document's are "
                "on both sides of the split, which favours too many topics."
            )
    sizes = np.bincount(groups)
    if len(sizes) < FEWEST_GROUPS:
        raise ValueError(
            f"The corpus has only {len(sizes)} distinct documents; each side of the split needs 2."
        )
    order = np.random.default_rng(seed).permutation(len(sizes))
    count = np.abs(np.cumsum(sizes[order]) - num_held).argmin() + 1
    chosen = np.isin(groups, order[: np.clip(count, 2, len(sizes) - 2)])
    held = np.flatnonzero(chosen & ~np.isin(copies, copies[~chosen]))
    if len(np.unique(groups[held])) < 2:
        raise ValueError("Nearly every held-out passage has a copy among the others.")
    return held, np.flatnonzero(~chosen), pd.factorize(groups[held])[0]

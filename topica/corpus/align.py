"""Putting new documents on a fitted vocabulary."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from topica.corpus import inputs
from topica.corpus.corpus import Corpus
from topica.corpus.messages import some, warn
from topica.corpus.text.order import encode
from topica.corpus.text.recipe import Recipe

# Pruning alone often leaves a tenth or a fifth of new text unknown.
_UNKNOWN_SHARE = 0.3


def align(new: Any, vocabulary: Sequence[str], recipe: Recipe | None) -> Corpus:
    """Count new documents over a given vocabulary, matching words by name.

    Parameters
    ----------
    new
        A Corpus, or N texts or token lists. Missing ones are allowed.
    vocabulary
        The V columns of the result.
    recipe
        How to tokenize texts; with None they are split on white space.

    Returns
    -------
    Corpus
        (N, V), one row an input. A document with no known word keeps an all-zero row.
    """
    source = new if isinstance(new, Corpus) else _count(new, recipe)
    vocabulary = list(vocabulary)
    counts, order = source.counts, source._order
    if source.vocabulary != vocabulary:
        known = {word: column for column, word in enumerate(vocabulary)}
        columns = np.array([known.get(word, -1) for word in source.vocabulary], np.int32)
        counts, order = _move_columns(counts, columns, len(known)), order and order.recode(columns)
        _warn_if_unknown(source, columns < 0)

    if len(empty := source.metadata.index[np.diff(counts.indptr) == 0]):
        warn(
            f"{len(empty)} of {len(source)} documents have no known word (ids {some(empty, 10)}). "
            "They keep their rows, which say nothing about their topics."
        )
    aligned = Corpus._from_parts(counts, vocabulary, source.metadata, recipe, order, source._texts)
    aligned.dropped = source.dropped
    return aligned


def _count(new: Any, recipe: Recipe | None) -> Corpus:
    """The documents over their own vocabulary, none dropped."""
    if isinstance(new, str):
        raise TypeError("Expected a list of texts but got one string. Call transform([text]).")
    if sparse.issparse(new) or (isinstance(new, np.ndarray) and new.ndim == 2 and new.dtype != "O"):
        raise TypeError(
            "A matrix does not name its words. Pass Corpus.from_matrix(counts, vocabulary)."
        )
    items = inputs.as_list(new, "new")
    if not items:
        raise ValueError("There are no documents.")
    # Nothing is joined on these ids, so a Series may repeat them.
    ids = new.index if isinstance(new, pd.Series) else pd.RangeIndex(len(items))

    texts = None
    if any(isinstance(item, list | tuple | np.ndarray) for item in items):
        order, words = encode(([t] for t in map(inputs.token_list, items, ids)), False)
    else:
        texts = inputs.text_list(items, ids)
        split = recipe.sentences if recipe else lambda text: [text.split()]
        has_sentences = recipe is not None and not recipe.custom
        order, words = encode((split(text or "") for text in texts), has_sentences)
    table = pd.DataFrame(index=ids)
    return Corpus._from_parts(order.count(len(words)), words, table, recipe, order, texts)


def _move_columns(counts: sparse.csr_array, columns: np.ndarray, width: int) -> sparse.csr_array:
    moved = columns[counts.indices]
    kept = np.flatnonzero(moved >= 0)
    indptr = np.searchsorted(kept, counts.indptr).astype(counts.indptr.dtype)
    result = sparse.csr_array((counts.data[kept], moved[kept], indptr), (counts.shape[0], width))
    result.sort_indices()
    return result


def _warn_if_unknown(source: Corpus, unknown: np.ndarray) -> None:
    totals = np.bincount(source.counts.indices, source.counts.data, minlength=len(unknown))
    lost = totals * unknown
    if lost.sum() > _UNKNOWN_SHARE * totals.sum():
        commonest = np.argsort(-lost, kind="stable")[: np.count_nonzero(lost)]
        warn(
            f"{lost.sum() / totals.sum():.0%} of the new tokens are unknown to the fit and are "
            f"ignored, most often {some(source.vocabulary[column] for column in commonest)}. Check "
            "that language, letter case and stemming match the fitted corpus."
        )

"""Putting new documents on a fitted vocabulary."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from topica.corpus import inputs
from topica.corpus.corpus import Corpus
from topica.corpus.matrix import move_columns
from topica.corpus.messages import some, warn
from topica.corpus.text.order import encode
from topica.corpus.text.recipe import Recipe
from topica.corpus.text.unpruned import columns_in

# Pruning alone often leaves a tenth or a fifth of new text unknown.
_UNKNOWN_SHARE = 0.3


def align(
    new: Any, vocabulary: Sequence[str], recipe: Recipe | None, text: str | None = None
) -> Corpus:
    """Count new documents over a given vocabulary, matching words by name.

    Parameters
    ----------
    new
        A Corpus, a DataFrame, or N texts or token lists. Missing ones are allowed. A corpus that
        has its texts is counted again from them, so its own pruning and options do not matter.
    vocabulary
        The V columns of the result.
    recipe
        How to tokenize texts; with None they are split on white space.
    text
        A DataFrame's column of texts, by default "text". Its other columns are the metadata.

    Returns
    -------
    Corpus
        (N, V), one row an input. A document with no known word keeps an all-zero row.
    """
    if inputs.is_frame(new):
        frame = inputs.as_frame(new, "new")
        source = _count(
            frame.pop(inputs.find_column(frame.columns, text or "text", "text")), recipe
        )
        source = Corpus._from_parts(
            source.counts, source.vocabulary, frame, recipe, source._order, source._texts
        )
    elif text is not None:
        raise TypeError(f"text= names a column of a DataFrame, but got a {type(new).__name__}.")
    elif isinstance(new, Corpus):
        source = _recounted(new, vocabulary, recipe)
    else:
        source = _count(new, recipe)
    vocabulary = list(vocabulary)
    counts, order = source.counts, source._order
    if source.vocabulary != vocabulary:
        columns = columns_in(vocabulary, source.vocabulary)
        counts = move_columns(counts, columns, len(vocabulary))
        order = order and order.recode(columns)
        _warn_if_unknown(source, columns < 0)

    if len(empty := source.metadata.index[np.diff(counts.indptr) == 0]):
        warn(
            f"{len(empty)} of {len(source)} documents have no known word (ids {some(empty, 10)}). "
            "They keep their rows, which say nothing about their topics."
        )
    aligned = Corpus._from_parts(counts, vocabulary, source.metadata, recipe, order, source._texts)
    aligned.dropped = source.dropped
    return aligned


def _recounted(corpus: Corpus, vocabulary: Sequence[str], recipe: Recipe | None) -> Corpus:
    """The corpus as a fit's recipe counts it, or as nearly as can be."""
    own = corpus._recipe
    if recipe is None or (recipe.custom and recipe.tokenizer is None):
        # The corpus has to supply the tokenizer. The fit's stop words and phrases still hold.
        recipe = replace(recipe, tokenizer=own.tokenizer) if recipe and own and own.custom else own
    if recipe is None or own is None:
        return corpus
    if recipe == own and set(vocabulary) <= set(corpus.vocabulary):
        return corpus
    if corpus._texts is None:
        if replace(recipe, tokenizer=None) != replace(own, tokenizer=None):
            warn(
                "This corpus has other text options or phrases than the fit's, and no texts to "
                "count again, so its words are matched by name. Pass the texts or a DataFrame."
            )
        return corpus
    texts = list(corpus._texts)
    order, words = recipe.encoder().encode(texts)
    counts = order.count(len(words))
    recounted = Corpus._from_parts(counts, words, corpus.metadata, recipe, order, texts)
    recounted.dropped = corpus.dropped
    return recounted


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
        order, words = encode(map(inputs.token_list, items, ids))
    else:
        texts = inputs.text_list(items, ids)
        if recipe is None:
            order, words = encode((text or "").split() for text in texts)
        else:
            order, words = recipe.encoder().encode(texts)
    table = pd.DataFrame(index=ids)
    return Corpus._from_parts(order.count(len(words)), words, table, recipe, order, texts)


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

"""Joining two corpora so that their documents can be shuffled between them."""

import numpy as np
import pandas as pd
from scipy import sparse

from topica.analysis.inputs import columns_of
from topica.corpus import Corpus
from topica.corpus.align import _count
from topica.corpus.matrix import move_columns
from topica.corpus.messages import warn
from topica.corpus.text.order import TokenOrder


def pool(a: Corpus, b: Corpus) -> Corpus:
    """A's documents, then B's, over the words of either, with positions as ids.

    A word pruned from only one corpus would look like a word that fell out of use. So corpora with
    different vocabularies are counted again from their texts, and words rare enough to have been
    kept or lost by the luck of the split are left out.
    """
    if a._recipe and b._recipe and a._recipe.to_json() != b._recipe.to_json():
        raise ValueError(
            "The corpora have different text options (language, stop words, stemming or n-grams), "
            "which would read as drift. Build both with the same ones."
        )
    vocabulary = list(dict.fromkeys(a.vocabulary + b.vocabulary))
    sides, least = [], 1
    for name, corpus in ("A", a), ("B", b):
        side = _with_columns(corpus, vocabulary)
        if corpus.num_words < len(vocabulary):
            rarest = _doc_frequency(corpus)[np.unique(corpus.counts.indices)].min()
            if corpus._texts and corpus._recipe:
                unpruned = _count(corpus._texts, corpus._recipe)
                side = _with_columns(unpruned, vocabulary)
                least += rarest - 1 if unpruned.counts.nnz > corpus.counts.nnz else 0
            elif rarest > 1:
                warn(
                    f"Words missing from corpus {name}'s vocabulary are taken never to occur in "
                    "it. If they were pruned instead, that will read as drift: build one corpus of "
                    "all the documents and split it with subset()."
                )
        sides.append(side)

    pooled = Corpus._from_parts(
        sparse.vstack([side.counts for side in sides], format="csr"),
        vocabulary,
        pd.concat([a.metadata, b.metadata], join="inner", ignore_index=True),
        a._recipe,
        _join(sides[0]._order, sides[1]._order),
    )
    if least == 1:
        return pooled
    # A word in `least` documents in all passes one side's limit however they are split.
    kept = np.flatnonzero(_doc_frequency(pooled) >= least)
    return _with_columns(pooled, [vocabulary[column] for column in kept])


def _with_columns(corpus: Corpus, vocabulary: list[str]) -> Corpus:
    columns = columns_of(corpus.vocabulary, vocabulary).astype(np.int32)
    return Corpus._from_parts(
        move_columns(corpus.counts, columns, len(vocabulary)),
        vocabulary,
        corpus.metadata,
        corpus._recipe,
        corpus._order and corpus._order.recode(columns),
    )


def _doc_frequency(corpus: Corpus) -> np.ndarray:
    return np.bincount(corpus.counts.indices, minlength=corpus.num_words)


def _join(a: TokenOrder | None, b: TokenOrder | None) -> TokenOrder | None:
    if a is None or b is None:
        return None
    starts = None
    if a.sentence_starts is not None and b.sentence_starts is not None:
        starts = np.concatenate([a.sentence_starts, b.sentence_starts])
    offsets = np.concatenate([a.offsets, a.offsets[-1] + b.offsets[1:]])
    return TokenOrder(np.concatenate([a.ids, b.ids]), offsets, starts)

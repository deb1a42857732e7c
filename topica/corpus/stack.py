"""Several named corpora as one, in which each keeps its own words."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from topica.corpus.corpus import Corpus
from topica.corpus.text.lexicon import Lexicon
from topica.corpus.text.recipe import Recipe

COLUMN = "corpus"
Recipes = dict[str, Recipe | None]  # of each side, in order


def stack(corpora: Any) -> Corpus:
    """See `Corpus.stack`."""
    if not isinstance(corpora, Mapping):
        raise TypeError(f'Name each corpus, as in {{"en": a, "zh": b}}; got {corpora!r:.60}.')
    if len(corpora) < 2:
        raise ValueError(f"Two or more corpora are needed, not {len(corpora)}.")
    for name, corpus in corpora.items():
        if not isinstance(name, str) or not name or ":" in name:
            raise ValueError(f"A corpus's name must be a string without a colon, not {name!r}.")
        if not isinstance(corpus, Corpus):
            raise TypeError(f"{name!r} must be a Corpus, not a {type(corpus).__name__}.")
        if not corpus.counts.nnz:
            raise ValueError(f"The corpus {name!r} has no words.")
        if COLUMN in corpus.metadata:
            raise ValueError(f"The corpus {name!r} has a metadata column {COLUMN!r}; rename it.")
    frames = [corpus.metadata for corpus in corpora.values()]
    shared = set.intersection(*(set(frame.columns) for frame in frames))
    # The gaps in a column that only some corpora have would turn its integers into floats.
    frames = [
        frame.astype({c: object for c in frame if c not in shared and frame[c].dtype.kind in "iub"})
        for frame in frames
    ]
    metadata = pd.concat([f.set_axis(f.index.to_flat_index()) for f in frames], keys=list(corpora))
    metadata[COLUMN] = pd.Categorical(metadata.index.get_level_values(0), list(corpora))
    counts = sparse.block_diag([corpus.counts for corpus in corpora.values()], format="csr")
    words = [f"{name}:{word}" for name, corpus in corpora.items() for word in corpus.vocabulary]
    stacked = Corpus._from_parts(counts, words, metadata)
    stacked._sides = {name: corpus._recipe for name, corpus in corpora.items()}
    return stacked


def words_of(vocabulary: Sequence[str], name: str) -> tuple[np.ndarray, list[str]]:
    """One side's columns in a stacked vocabulary, and its words as it spells them."""
    columns = [j for j, word in enumerate(vocabulary) if word.startswith(f"{name}:")]
    return np.array(columns, int), [vocabulary[j][len(name) + 1 :] for j in columns]


def rows_of(metadata: pd.DataFrame, name: str) -> tuple[np.ndarray, pd.DataFrame]:
    """One side's rows in stacked metadata, and its own ids and columns."""
    rows = np.flatnonzero(metadata.index.get_level_values(0) == name)
    own = metadata.take(rows).drop(columns=COLUMN, errors="ignore").dropna(axis=1, how="all")
    return rows, own.infer_objects().set_axis(own.index.get_level_values(1).infer_objects())


def unstack(stacked: Corpus, name: str) -> Corpus:
    """One side of a stacked corpus."""
    columns, words = words_of(stacked.vocabulary, name)
    rows, metadata = rows_of(stacked.metadata, name)
    recipe = (stacked._sides or {})[name]
    return Corpus._from_parts(stacked.counts[rows][:, columns], words, metadata, recipe)


def placed(corpus: Corpus, name: str, vocabulary: list[str]) -> Corpus:
    """Documents over one side's words, as rows of the stacked corpus."""
    counts, columns = corpus.counts, words_of(vocabulary, name)[0]
    parts = counts.data, columns[counts.indices], counts.indptr
    wide = sparse.csr_array(parts, (len(corpus), len(vocabulary)))
    return Corpus._from_parts(wide, vocabulary, corpus.metadata.assign(**{COLUMN: name}))


def lexicon(vocabulary: Sequence[str], recipe: Recipe | None, sides: Recipes | None) -> Lexicon:
    return _Stacked(vocabulary, None, sides) if sides else Lexicon(vocabulary, recipe)


@dataclass(frozen=True, eq=False)
class _Stacked(Lexicon):
    """Finds ``name:word`` by the text options of the side that it names."""

    sides: Recipes = field(default_factory=dict)

    @cached_property
    def _own(self) -> dict[str, tuple[np.ndarray, Lexicon]]:
        found = {name: words_of(self.vocabulary, name) for name in self.sides}
        return {n: (columns, Lexicon(own, self.sides[n])) for n, (columns, own) in found.items()}

    @cached_property
    def _found(self) -> dict[str, int | None]:
        return {}  # a program is traced many times, and may look a whole dictionary up

    def find(self, word: str) -> int | None:
        if word not in self._found:
            name, _, rest = word.partition(":")
            columns, own = self._own.get(name, (np.zeros(0), Lexicon()))
            column = own.find(rest)
            self._found[word] = None if column is None else int(columns[column])
        return self._found[word]

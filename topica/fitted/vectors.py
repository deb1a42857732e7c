"""Word vectors as a model's setting."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from topica.corpus import Corpus, stack
from topica.corpus.text.lexicon import Lexicon


class WordVectors(Mapping[str, np.ndarray]):
    """A mapping from word to vector, held as one float32 `matrix` (words, size)."""

    def __init__(self, words: Sequence[str], matrix: np.ndarray) -> None:
        self.words, self.matrix = list(words), matrix
        self._rows = {word: row for row, word in enumerate(self.words)}

    @classmethod
    def of(cls, given: Any, name: str = "embeddings") -> "WordVectors":
        """From a mapping, a DataFrame indexed by word, or gensim's KeyedVectors."""
        if isinstance(given, cls):
            return given
        if isinstance(given, pd.DataFrame):
            words, rows = list(given.index), given.to_numpy()
        elif isinstance(given, Mapping):
            words, rows = list(given), list(given.values())
        elif hasattr(given, "index_to_key"):
            words, rows = list(given.index_to_key), given.vectors
        else:
            raise TypeError(
                f"{name} must map each word to its vector, as dict(zip(words, vectors)) does; "
                f"got a {type(given).__name__}"
            )
        if not words or not all(isinstance(word, str) for word in words):
            raise ValueError(f"{name} must have one or more words, and each must be a string")
        if len(set(words)) < len(words):
            raise ValueError(f"{name} repeats a word; keep one vector for each")
        shape = np.shape(rows[0])
        for word, row in zip(words, rows, strict=True):
            if np.shape(row) != shape:
                raise ValueError(
                    f"{name} has vectors of mixed length: {words[0]!r} has shape {shape}, and "
                    f"{word!r} has {np.shape(row)}"
                )
        try:
            with np.errstate(over="ignore"):
                matrix = np.array(rows, np.float32)
        except (TypeError, ValueError):
            raise TypeError(f"the vectors of {name} must hold only numbers") from None
        if matrix.ndim != 2 or not matrix.size:
            raise ValueError(f"each vector of {name} must be a list of numbers, not shape {shape}")
        if len(bad := np.flatnonzero(~np.isfinite(matrix).all(1))):
            raise ValueError(f"in {name}, the vector of {words[bad[0]]!r} is not finite")
        return cls(words, matrix)

    def matched(self, corpus: Corpus, name: str | None = None) -> "WordVectors":
        """Only a corpus's words, in its order; or of stacked corpora, those of the one `name`d.

        A word with no vector of its own takes the mean of those that the corpus counts as it, such
        as its capitalised or unstemmed forms.
        """
        if name is None:
            lexicon = Lexicon(corpus.vocabulary, corpus._recipe)
        elif name in (recipes := corpus._sides or {}):
            lexicon = Lexicon(stack.words_of(corpus.vocabulary, name)[1], recipes[name])
        else:
            raise ValueError(f"there is no corpus {name!r}; this one stacks {list(recipes)}")
        sources = {word: [self._rows[word]] for word in lexicon.vocabulary if word in self._rows}
        if len(sources) < len(lexicon.vocabulary) and lexicon.recipe is not None:
            for word, row in self._rows.items():
                column = lexicon.find(word)
                if column is not None and lexicon.vocabulary[column] not in self._rows:
                    sources.setdefault(lexicon.vocabulary[column], []).append(row)
        words = [word for word in lexicon.vocabulary if word in sources]
        matrix = np.array([self.matrix[sources[word]].mean(0) for word in words], np.float32)
        return WordVectors(words, matrix.reshape(len(words), self.matrix.shape[1]))

    @cached_property
    def whitened(self) -> np.ndarray:
        """The matrix, centred and decorrelated along its own axes, with rows of length near 1."""
        centred = self.matrix - self.matrix.mean(0, dtype=float)
        values, axes = np.linalg.eigh(centred.T @ centred / len(centred))
        # The floor keeps an axis with almost no variance from being blown up into noise.
        scales = (np.abs(values) + 0.01 * values.mean() + 1e-60) * len(values)
        return (centred @ (axes / np.sqrt(scales)) @ axes.T).astype(np.float32)

    def __getitem__(self, word: str) -> np.ndarray:
        return self.matrix[self._rows[word]]

    def __iter__(self) -> Iterator[str]:
        return iter(self.words)

    def __len__(self) -> int:
        return len(self.words)

    def __repr__(self) -> str:
        return f"<{len(self):,} word vectors of size {self.matrix.shape[1]}>"

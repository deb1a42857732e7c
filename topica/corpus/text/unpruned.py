"""The tokens of raw texts before pruning, from which passages choose their own words."""

from dataclasses import dataclass, replace

import numpy as np

from topica.corpus.text.order import TokenOrder
from topica.corpus.text.pruning import Pruning


@dataclass(frozen=True, eq=False)
class Unpruned:
    """`allowed` marks the `words` that no limit of the user's has removed."""

    order: TokenOrder
    words: list[str]
    allowed: np.ndarray
    pruning: Pruning

    def take(self, rows: np.ndarray) -> "Unpruned":
        return replace(self, order=self.order.take(rows))

    def over(self, vocabulary: list[str]) -> TokenOrder:
        """The tokens of some of the words, numbered as they are there."""
        return self.order.recode(columns_in(vocabulary, self.words))

    def limited_to(self, vocabulary: list[str]) -> "Unpruned":
        """With no other word allowed, and no default left to apply."""
        return replace(self, allowed=columns_in(vocabulary, self.words) >= 0, pruning=Pruning())


def columns_in(vocabulary: list[str], words: list[str]) -> np.ndarray:
    """Each word's position in `vocabulary`, or -1."""
    positions = {word: column for column, word in enumerate(vocabulary)}
    return np.array([positions.get(word, -1) for word in words], np.int32)

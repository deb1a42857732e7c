"""A corpus's words, and how a word that a user types is found among them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from topica.corpus.text.recipe import Recipe


@dataclass(frozen=True, eq=False)
class Lexicon:
    vocabulary: Sequence[str] = ()
    recipe: Recipe | None = None

    @cached_property
    def _columns(self) -> dict[str, int]:
        return {word: column for column, word in enumerate(self.vocabulary)}

    def find(self, word: str) -> int | None:
        """The column of a word as the corpus would count it in a text, or else as it stands."""
        forms = [word]
        if self.recipe is not None and not self.recipe.custom:
            # The longest run of a phrase's words is the whole phrase.
            tokens = self.recipe.tokenize(word)
            whole = max(tokens, key=len, default="")
            if all(f"_{token}_" in f"_{whole}_" for token in tokens):
                forms.insert(0, whole)
        return next((self._columns[form] for form in forms if form in self._columns), None)

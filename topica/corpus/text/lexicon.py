"""A corpus's words, and how a word that a user types is found among them."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

from topica.corpus.text import entries
from topica.corpus.text.analyser import Analyser, join_phrase
from topica.corpus.text.recipe import Recipe
from topica.corpus.text.splitters import Kind


@dataclass(frozen=True, eq=False)
class Lexicon:
    vocabulary: Sequence[str] = ()
    recipe: Recipe | None = None

    @cached_property
    def _columns(self) -> dict[str, int]:
        return {word: column for column, word in enumerate(self.vocabulary)}

    def find(self, word: str) -> int | None:
        """The column of a word or phrase as the corpus would count it, or else as it stands."""
        forms = [*self._counted_as(word), word, word.strip(), "_".join(word.split())]
        return next((self._columns[form] for form in forms if form in self._columns), None)

    def find_all(self, entry: str) -> list[int]:
        """The columns that a word, a phrase or a glob such as ``bank*`` stands for."""
        if not entries.is_glob(entry) or entry in self._columns:
            return [] if (column := self.find(entry)) is None else [column]
        if entry not in self._globs:
            self._globs[entry] = self._match(entry)
        return self._globs[entry]

    @cached_property
    def _globs(self) -> dict[str, list[int]]:
        return {}  # a program is traced many times

    def _match(self, entry: str) -> list[int]:
        glob = "_".join(entry.split())
        globs = [entry.strip(), glob]
        if self.recipe is not None and not self.recipe.custom:
            splitter = self._analyser().splitter
            globs.append(folded := splitter.fold(splitter.clean(glob)).lstrip("#"))
            # With stems, "economy*" must still find "economi".
            if self.recipe.stem and folded.endswith("*"):
                globs += self._counted_as(entry.strip()[:-1])
        pattern = entries.glob_pattern(globs)
        return [column for column, word in enumerate(self.vocabulary) if pattern.match(word)]

    def _analyser(self) -> Analyser:
        return _analyser(self.recipe, threading.get_ident())

    def _counted_as(self, entry: str) -> list[str]:
        recipe = self.recipe
        if recipe is None or recipe.custom:
            return []
        tokens = self._analyser().parse(entry)
        words = [term for term, kind in tokens if kind <= Kind.KEPT]
        is_run = recipe.ngrams[0] <= len(words) <= recipe.ngrams[1]
        if recipe.version == 1:  # a saved fit's keywords must mean what they meant
            return [join_phrase(words)] if is_run else []
        if entries.is_glob(entry):
            return []
        forms = [join_phrase(term for term, _ in tokens)]
        # "l'école" and "covid-19" count as one word in a text. "vitamin D" is not "vitamin".
        if is_run and (len(words) > 1 or len(entry.split()) == 1):
            forms.append("_".join(words))
        if "_" in entry:
            forms += self._counted_as(entry.replace("_", " "))
        return forms


@lru_cache(maxsize=16)
def _analyser(recipe: Recipe, thread: int) -> Analyser:
    """One for each thread, since a stemmer has state."""
    return recipe.analyser()

"""Argument checks that the analyses share."""

from collections.abc import Iterable
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from topica.corpus import Corpus
from topica.corpus.align import _count
from topica.fitted.topics import Topics, as_topics


def as_corpus(documents: Any, fit: Topics, name: str) -> Corpus:
    """A corpus as it is, or texts or token lists counted over their own words, as the fit would."""
    if isinstance(documents, Corpus):
        return documents
    if not isinstance(documents, list | tuple | pd.Series):
        raise TypeError(
            f"{name} must be a Corpus or a list of texts or token lists, not "
            f"{type(documents).__name__}. For a matrix use Corpus.from_matrix(counts, vocabulary)."
        )
    return _count(documents, getattr(fit, "_recipe", None))


def as_fit_list(fits: Any, name: str, least: int) -> list[Topics]:
    """Several fits, each of which may be a ``(topic_word, vocabulary)`` pair."""
    if not isinstance(fits, Iterable):
        raise TypeError(f"{name} must be a list of fits, not {type(fits).__name__}.")
    found = [as_topics(fit, f"{name}[{i}]") for i, fit in enumerate(fits)]
    if len(found) < least:
        raise ValueError(f"{name} needs {least} or more fits; it has {len(found)}.")
    return found


def check_share(value: Any, name: str) -> float:
    """``value`` as a float, if it is a number from 0 to 1."""
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 <= float(value) <= 1:
        raise ValueError(f"{name} must be a number from 0 to 1, not {value!r}.")
    return float(value)


def columns_of(words: Iterable[str], vocabulary: list[str]) -> np.ndarray:
    """Each word's position in ``vocabulary``, or -1."""
    words = list(words)
    wanted = set(words)  # often a few top words: far cheaper than indexing the vocabulary
    position = {word: column for column, word in enumerate(vocabulary) if word in wanted}
    return np.array([position.get(word, -1) for word in words], dtype=np.int64)


def provenance(fit: Topics) -> dict[str, Any]:
    """How a fit was made; empty for topics that came from arrays."""
    return getattr(fit, "_provenance", None) or {}


def same_documents(a: Topics, b: Topics) -> bool | None:
    """Whether two fits saw the same corpus; None if they hold nothing to tell by."""
    first, second = provenance(a).get("corpus"), provenance(b).get("corpus")
    if first and second and first == second:
        return True
    if a.doc_topic is None or b.doc_topic is None:
        return None
    if not a.doc_ids.equals(b.doc_ids) or (first and second):
        return False
    if a._lengths is None or b._lengths is None:
        return None
    return np.array_equal(a._lengths, b._lengths)


def by_topic(values: np.ndarray, name: str, **settings: Any) -> pd.Series:
    """One value a topic, with the settings that produced it in ``attrs``."""
    series = pd.Series(values, name=name).rename_axis("topic")
    series.attrs = settings
    return series


def check_model_and_corpus(model: Any, corpus: Any, fit_options: dict[str, Any]) -> None:
    """Refuse what could not be fitted several times over."""
    if isinstance(model, type) or not hasattr(model, "_replace"):
        hint = " For a fit, pass fit.model." if isinstance(model, Topics) else ""
        raise TypeError(
            f"model must be a model such as topica.STM(20, prevalence='~ party'), not "
            f"{model!r:.60}.{hint}"
        )
    if not isinstance(corpus, Corpus):
        raise TypeError(f"corpus must be a Corpus, not {type(corpus).__name__}.")
    if fit_options.get("checkpoint") is not None:
        raise ValueError("checkpoint= keeps the state of one fit, and this makes many; drop it.")

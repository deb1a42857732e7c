"""Rendering sentences from templates, with the word distribution that they follow."""

from collections import Counter
from collections.abc import Sequence
from string import Formatter

import numpy as np
from scipy.special import expit

from topica.corpus.text.recipe import Recipe
from topica.datasets import _spanish
from topica.datasets._lexicon import COMMON, DOMAINS, PARTIES, TEMPLATES, THEMES

# What can fill a slot, and with what probabilities: (m,), or (sentences, m).
Slot = tuple[list[str], np.ndarray]
Slots = dict[str, Slot]

_FRAME_ODDS = 9.0  # that a speaker picks a frame word of their own party


def slots_for(topic: str, party: str | None = None, strength: float = 1.0) -> Slots:
    """What can fill each slot when a member of `party`, or of neither, speaks on `topic`."""
    theme = THEMES[topic]
    lists = COMMON | {
        "noun": theme.nouns,
        "verb": theme.verbs,
        "adjective": theme.adjectives,
        "domain": DOMAINS[theme.domain],
    }
    frames = {
        word: (_FRAME_ODDS**strength if owner == party else 1) / len(listed.split())
        for owner, listed in zip(PARTIES, theme.frames, strict=True)
        for word in listed.split()
    }
    slots = {slot: _ranked(listed.split()) for slot, listed in lists.items()}
    return slots | {"frame": (list(frames), _normalised(np.array(list(frames.values()))))}


def spanish_slots(topic: str) -> Slots:
    lists = _spanish.COMMON | _spanish.THEMES[topic]
    return {slot: _ranked(list(_spanish.entries(listed))) for slot, listed in lists.items()}


def tilted(slot: Slot, poles: tuple[str, str], log_odds: np.ndarray) -> Slot:
    """In each sentence, favour the second pole's words over the first's by `log_odds`."""
    words, weights = slot
    low, high = (np.isin(words, pole.split()) for pole in poles)
    return words, _normalised(weights * expit(np.outer(log_odds, 1.0 * high - low)))


def blended(slot: Slot, others: Sequence[Slot], share: float | np.ndarray) -> Slot:
    """Fill the slot from one of `others` instead, in a `share` of cases: one, or one a sentence."""
    share = np.asarray(share)[..., None]
    parts = [(1 - share) * slot[1], *(share * weights / len(others) for _, weights in others)]
    rows = np.broadcast_shapes(*(part.shape[:-1] for part in parts))
    weights = np.concatenate([np.broadcast_to(p, (*rows, p.shape[-1])) for p in parts], -1)
    return [word for words, _ in (slot, *others) for word in words], weights


def render(
    slots: Slots, size: int, rng: np.random.Generator, templates: Sequence[str] = TEMPLATES
) -> np.ndarray:
    """(size,) sentences, from equally likely templates."""
    sentences = np.full(size, "", object)
    chosen = rng.integers(len(templates), size=size)
    for number, template in enumerate(templates):
        rows = np.flatnonzero(chosen == number)
        for literal, slot, _, _ in Formatter().parse(template):
            sentences[rows] += literal
            if slot:
                words, weights = slots[slot]
                edges = (weights if weights.ndim == 1 else weights[rows]).cumsum(-1)[..., :-1]
                sentences[rows] += np.array(words, object)[
                    (rng.random((len(rows), 1)) >= edges).sum(1)
                ]
    return sentences


def expected_counts(
    slots: Slots, recipe: Recipe, templates: Sequence[str] = TEMPLATES
) -> dict[str, float]:
    """How often each kept word occurs in one rendered sentence, on average."""
    counts: dict[str, float] = {}
    parts = list(Formatter().parse(" ".join(templates)))
    for word, times in Counter(recipe.tokenize(" ".join(part[0] for part in parts))).items():
        counts[word] = times / len(templates)
    for slot, times in Counter(part[1] for part in parts if part[1]).items():
        phrases, weights = slots[slot]
        for phrase, weight in zip(phrases, np.atleast_2d(weights).mean(0), strict=True):
            for word in recipe.tokenize(phrase):
                counts[word] = counts.get(word, 0) + weight * times / len(templates)
    return counts


def _ranked(words: list[str]) -> Slot:
    return words, _normalised(1 / (np.arange(len(words)) + 3))  # Zipf's law, with a flattened head


def _normalised(weights: np.ndarray) -> np.ndarray:
    return weights / weights.sum(-1, keepdims=True)

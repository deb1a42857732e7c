"""Rendering sentences from templates, with the word distribution that they follow."""

from collections import Counter
from string import Formatter

import numpy as np

from topica.corpus.text import Recipe
from topica.datasets._lexicon import COMMON, DOMAINS, PARTIES, TEMPLATES, THEMES

Slots = dict[str, tuple[list[str], np.ndarray]]  # slot -> its words and their probabilities

_OWN_FRAME = 0.9  # how often a speaker picks a frame word of their own party


def slots_for(topic: str, party: str) -> Slots:
    """What can fill each slot when a member of `party` speaks on `topic`."""
    theme = THEMES[topic]
    lists = COMMON | {
        "noun": theme.nouns,
        "verb": theme.verbs,
        "adjective": theme.adjectives,
        "domain": DOMAINS[theme.domain],
    }
    slots = {}
    for slot, listed in lists.items():
        words = listed.split()
        weights = 1 / (np.arange(len(words)) + 3)  # Zipf's law, with a flattened head
        slots[slot] = words, weights / weights.sum()

    frames = {
        word: (_OWN_FRAME if owner == party else 1 - _OWN_FRAME) / len(listed.split())
        for owner, listed in zip(PARTIES, theme.frames, strict=True)
        for word in listed.split()
    }
    slots["frame"] = list(frames), np.array(list(frames.values()))
    return slots


def render(slots: Slots, size: int, rng: np.random.Generator) -> np.ndarray:
    """(size,) sentences, from equally likely templates."""
    sentences = np.full(size, "", object)
    chosen = rng.integers(len(TEMPLATES), size=size)
    for number, template in enumerate(TEMPLATES):
        rows = np.flatnonzero(chosen == number)
        for literal, slot, _, _ in Formatter().parse(template):
            sentences[rows] += literal
            if slot:
                words, weights = slots[slot]
                sentences[rows] += rng.choice(np.array(words, object), len(rows), p=weights)
    return sentences


def expected_counts(slots: Slots, recipe: Recipe) -> dict[str, float]:
    """How often each kept word occurs in one rendered sentence, on average."""
    counts: dict[str, float] = {}
    parts = list(Formatter().parse(" ".join(TEMPLATES)))
    for word, times in Counter(recipe.tokenize(" ".join(part[0] for part in parts))).items():
        counts[word] = times / len(TEMPLATES)
    for slot, times in Counter(part[1] for part in parts if part[1]).items():
        for word, weight in zip(*slots[slot], strict=True):
            counts[word] = counts.get(word, 0) + weight * times / len(TEMPLATES)
    return counts

"""What the report's search reads: the topics that hold each word's tokens."""

from typing import Any

import numpy as np

from topica.corpus.text.recipe import Recipe

MAX_SEARCHED, PER_WORD = 50_000, 6


def word_index(
    recipe: Recipe | None, mass: np.ndarray, overall: np.ndarray, words: list[str]
) -> dict[str, Any]:
    """`mass` (K, V) is each topic's tokens of each word, and `overall` (V,) their frequencies.

    Each entry of `words` is a word, then its leading topics and their percentages of it in turn.
    """
    columns = np.argsort(-overall, kind="stable")[:MAX_SEARCHED]
    shares = mass[:, columns].T
    shares = shares / np.maximum(shares.sum(1, keepdims=True), 1e-300)
    leading = np.argsort(-shares, axis=1, kind="stable")[:, :PER_WORD]
    percents = (100 * np.take_along_axis(shares, leading, 1)).round().astype(int)
    return {
        "words": [
            [words[j], *(x for pair in zip(ks, ps, strict=True) if pair[1] > 1 for x in pair)]
            for j, ks, ps in zip(columns, leading.tolist(), percents.tolist(), strict=True)
        ],
        "omitted": len(words) - len(columns),
        "stemmed": bool(recipe and recipe.stem),
        "stopwords": sorted(recipe.stopwords) if recipe else [],
    }

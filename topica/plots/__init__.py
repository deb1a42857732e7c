"""Figures of fits and analyses. Each takes ``ax=``, returns the axes, and keeps its `data`.

They are one column of a journal wide. matplotlib loads with the first figure, and its global
settings are never changed.
"""

from topica.plots.comparisons import alignment
from topica.plots.covariates import contrast, effect, word_contrast
from topica.plots.diagnostics import quality, search, trace
from topica.plots.sensitivity import robustness
from topica.plots.structure import positions, trajectory, tree, word_evolution
from topica.plots.style import data, save
from topica.plots.topics import correlations, prevalence, words

__all__ = [
    "alignment",
    "contrast",
    "correlations",
    "data",
    "effect",
    "positions",
    "prevalence",
    "quality",
    "robustness",
    "save",
    "search",
    "trace",
    "trajectory",
    "tree",
    "word_contrast",
    "word_evolution",
    "words",
]

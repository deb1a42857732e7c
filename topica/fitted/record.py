"""Everything that a fit knows, as plain data."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from topica.corpus.covariates.columns import Covariate
from topica.corpus.text.recipe import Recipe
from topica.inference.posterior.factors import Factors
from topica.inference.problem import Stop


@dataclass(frozen=True)
class Record:
    """If the model cut passages, its rows are passages everywhere but in `doc_topic`."""

    topic_word: np.ndarray
    doc_topic: np.ndarray
    signed: bool
    vocabulary: list[str]
    recipe: Recipe | None
    word_counts: np.ndarray  # (V,) corpus totals, for FREX and lift
    lengths: np.ndarray  # (D,), for simulation
    metadata: pd.DataFrame
    covariates: dict[str, Covariate]
    prior_columns: frozenset[str]  # the metadata on which documents' shares depend a priori
    kinds: dict[str, str]  # of each site that has a value: "latent", "param" or "deterministic"
    local: frozenset[str]  # the sites with a value for each document
    factors: Factors
    estimates: dict[str, np.ndarray]
    diverging: np.ndarray | None  # (chains, draws), for NUTS
    plan: pd.DataFrame
    history: pd.DataFrame
    converged: bool
    stop_reason: str
    provenance: dict[str, Any]
    stop: Stop | None = None  # a file keeps only `converged` and `stop_reason`
    parents: np.ndarray | None = None  # each passage's row of doc_topic
    parent_metadata: pd.DataFrame | None = None
    sides: dict[str, Recipe | None] | None = None  # of stacked corpora
    arrays: dict[str, np.ndarray] = field(default_factory=dict)  # large settings, by digest

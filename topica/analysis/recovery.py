"""What a model recovers of corpora that are simulated from one of its fits."""

import warnings
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtr

from topica.analysis.alignment import assign
from topica.analysis.effect_sample import Sample
from topica.analysis.effects import estimate_effect
from topica.fitted.fit import Fit
from topica.fitted.intervals import interval_columns
from topica.fitted.ranking import cosine, top_indices
from topica.fitted.topics import Topics, check_count

NUM_DRAWS, NUM_TOP_WORDS = 200, 10
MOST_DOCUMENTS = 2000  # whose shares are checked in each simulation


class Recovered(NamedTuple):
    """N planted values of one quantity, their estimates, and whether each interval covers."""

    planted: np.ndarray
    estimate: np.ndarray
    covered: np.ndarray

    @classmethod
    def of(cls, planted: np.ndarray, estimate: Any, draws: Any, centre: Any = 0.0) -> "Recovered":
        """From posterior draws, with sizes measured from `centre`."""
        ends, flat = interval_columns(estimate, draws=draws), planted.ravel()
        # Single precision cannot tell a share of 1e-30 from one of 1e-50.
        covered = (ends["lower"] - 1e-9 <= flat) & (flat <= ends["upper"] + 1e-9)
        return cls((planted - centre).ravel(), (estimate - centre).ravel(), covered)

    @property
    def size(self) -> float:
        """The slope, through zero, of the estimates on the planted values."""
        total = self.planted @ self.planted
        return float(self.estimate @ self.planted / total) if total > 0 else np.nan


def self_check(
    fit: Fit,
    formula: str | None = None,
    num_simulations: int = 20,
    *,
    metadata: pd.DataFrame | None = None,
    seed: int = 0,
) -> pd.DataFrame:
    """Simulate corpora from a fit, refit each in the same way, and see what comes back.

    This is the best case for the fit, since the simulated words follow its model exactly.

    Parameters
    ----------
    fit : Fit
    formula : str, optional
        The effects to check; by default the model's `prevalence`.
    num_simulations : int
        Each costs one fit.
    metadata : DataFrame, optional
        Further columns for the formula, as in `estimate_effect`.
    seed : int

    Returns
    -------
    DataFrame
        Indexed by quantity: "shares", "top words", "prevalence", and each term of the formula.
        `recovered` is the slope of the estimates on the planted values, so 1 is full size, and
        `coverage` is that of 95% intervals, which is NaN for a fit without them. Each has a
        standard error over the simulations. `values` is the number that were checked.
    """
    if not isinstance(fit, Fit):
        raise TypeError(f"self_check needs the result of a model's fit, not {type(fit).__name__}.")
    fit._require_topics()
    fit._require_probabilities("self_check")
    count, seed = check_count(num_simulations, "num_simulations"), check_count(seed, "seed", 0)
    settings = fit.model.settings
    if settings.get("log_counts"):
        raise ValueError("A refit would take the log of simulated log counts: drop log_counts=.")
    if formula is None and isinstance(settings.get("prevalence"), str):
        formula = settings["prevalence"]
    if formula is not None:
        sample = Sample.of(fit.doc_ids, fit._metadata, formula, metadata)
        sample.regression(robust=True)

    results = []
    for number in range(seed * count, (seed + 1) * count):
        topic_word, doc_topic = next(fit._topic_draws(1, number))  # the draw that simulate uses
        with warnings.catch_warnings():  # they would be about the simulations
            warnings.simplefilter("ignore", UserWarning)
            refit = fit._refit(fit.simulate(number), fit.model.seed + number + 1, sample=True)
            live = np.flatnonzero(~fit._dead())
            rows, found = assign(cosine(topic_word[live], refit.topic_word), 0.0)
            planted = live[rows]
            results.append(recover(refit, found, topic_word[planted], doc_topic[:, planted]))
            if formula is not None:
                truth = Topics(topic_word, fit.vocabulary, doc_topic, metadata=sample.data)
                results[-1] |= _recover_effects(refit, found, truth, planted, formula)
    table = pd.DataFrame(
        {name: summarize([result[name] for result in results]) for name in results[0]}
    ).T
    if not fit._has_uncertainty:
        table.loc[["shares", "top words", "prevalence"], ["coverage", "coverage_se"]] = np.nan
    return table.astype({"values": int}).rename_axis("quantity")


def recover(
    fit: Topics, topics: np.ndarray, topic_word: np.ndarray, doc_topic: np.ndarray
) -> dict[str, Recovered]:
    """How a fit's `topics` (J,) recover planted ones (J, V) and their shares (D, J)."""
    top = top_indices(topic_word, NUM_TOP_WORDS)
    rows = np.arange(0, len(doc_topic), 1 + len(doc_topic) // MOST_DOCUMENTS)

    def read(words: np.ndarray, shares: Any) -> tuple[np.ndarray, ...]:
        return shares[rows], np.take_along_axis(words, top, 1), shares.mean(0)

    def read_fitted(words: np.ndarray, shares: Any) -> tuple[np.ndarray, ...]:
        return read(words[topics], shares[:, topics])

    draws = zip(*(read_fitted(*draw) for draw in fit._topic_draws(NUM_DRAWS, 0)), strict=True)
    planted, estimates = read(topic_word, doc_topic), read_fitted(fit.topic_word, fit.doc_topic)
    centres = {"shares": doc_topic.mean(0), "top words": 0.0, "prevalence": 0.0}
    return {
        name: Recovered.of(true, estimate, np.array(drawn), centre)
        for (name, centre), true, estimate, drawn in zip(
            centres.items(), planted, estimates, draws, strict=True
        )
    }


def summarize(results: list[Recovered]) -> dict[str, float]:
    """One quantity over several corpora, whose scatter gives the standard errors."""
    pooled = Recovered(*map(np.concatenate, zip(*results, strict=True)))
    each = pd.DataFrame(
        [(x.size, x.covered.mean()) for x in results if len(x.planted)], columns=[0, 1]
    )
    return {
        "recovered": pooled.size,
        "recovered_se": each[0].sem(),
        "coverage": each[1].mean(),
        "coverage_se": each[1].sem(),
        "values": len(pooled.planted),
    }


def _recover_effects(
    refit: Fit, found: np.ndarray, truth: Topics, planted: np.ndarray, formula: str
) -> dict[str, Recovered]:
    """The planted effect is the same regression on the planted shares."""
    known, table = (
        estimate_effect(x, formula, truth._metadata, robust=True).table for x in (truth, refit)
    )
    results = {}
    for term in known["term"].unique():
        if term == "Intercept":
            continue
        true, row = (
            x[x["term"] == term].iloc[topics] for x, topics in ((known, planted), (table, found))
        )
        true, se = true["estimate"].to_numpy(), true["se"].to_numpy()
        estimate, lower, upper = row[["estimate", "lower", "upper"]].to_numpy().T
        # An interval aims at the population's effect, which lies within about `se` of the one in
        # these documents. Checked against theirs alone, it would seem to cover far too often.
        covered = ndtr((upper - true) / se) - ndtr((lower - true) / se)
        kept = np.isfinite(true)  # a topic that died in the refit counts as a miss
        results[term] = Recovered(true[kept], *np.nan_to_num([estimate[kept], covered[kept]]))
    return results

"""Generated programs, fitted by default and by plain NumPyro's NUTS on dense counts."""

import re
from functools import partial

import numpy as np
import pytest
from numpyro.diagnostics import effective_sample_size
from scipy.optimize import linear_sum_assignment

import topica
from tests.inference.generated import ADVICE, OPTIONS, K, generate, plant, program, reference

PROGRAMS = generate(28)[:25]
IN_CI = (6, 8)
# Means agree within four Monte Carlo errors, plus this many posterior standard deviations.
TOLERANCE = {"sampled": 0.2, "variational": 1.0}
LEAST_ESS = 25  # with which a chain is credited, so that poor mixing excuses no more than this


def effective_draws(draws):
    return np.clip(np.nan_to_num(effective_sample_size(draws[None])), LEAST_ESS, len(draws))


def posterior_means(fit):
    """Each site's mean, and the variance of its Monte Carlo error over the posterior's."""
    if "sampler" not in fit.plan:
        return {
            name: (x.mean(0), np.full(x.shape[1:], 1 / 500)) for name, x in fit.draws(500).items()
        }
    chains = {
        name: np.moveaxis(factor.draws, 0, 2) if name in fit._record.local else factor.draws
        for name, factor in fit._record.factors.items()
    }
    return {name: (fit.estimates[name], 1 / effective_draws(x[0])) for name, x in chains.items()}


def excesses(parts, fit, exact):
    """By site, the largest gap between the means beyond its Monte Carlo error, in posterior sd."""
    distances = np.abs(exact["topic_word"].mean(0)[:, None] - fit.topic_word).sum(2)
    order, ours, found = linear_sum_assignment(distances)[1], posterior_means(fit), {}
    assert order[: parts.num_named].tolist() == list(range(parts.num_named))
    for name, draws in exact.items():
        mean, variance = ours[name]
        for axis in np.flatnonzero(np.array(np.shape(mean)) == K):
            mean, variance = mean.take(order, axis), variance.take(order, axis)
        error = np.sqrt(variance + 1 / effective_draws(draws))
        found[name] = float((np.abs(mean - draws.mean(0)) / draws.std(0) - 4 * error).max())
    return found


def fitted(parts, corpus, **options):
    return topica.Model(partial(program, parts=parts), K).fit(corpus, **options)


@pytest.mark.spread
@pytest.mark.parametrize("number", range(len(PROGRAMS)))
def test_a_default_fit_agrees_with_plain_nuts(number, request):
    if number not in IN_CI and not request.config.getoption("full"):
        pytest.skip("runs under --full")
    parts = PROGRAMS[number]._replace(mistake="none")
    corpus, truth = plant(parts, number)
    if advice := ADVICE.get(PROGRAMS[number].mistake):  # which `parts` follows
        with pytest.raises(ValueError, match=advice):
            fitted(PROGRAMS[number], corpus)
    fit = fitted(parts, corpus)
    if advised := re.search(r"try num_samples=(\d+)", fit.stop_reason):
        fit = fitted(parts, corpus, num_samples=int(advised[1]))
    exact, diverged = reference(parts, corpus, truth)
    assert fit.converged and diverged < 0.03
    found = excesses(parts, fit, exact)
    assert max(found.values()) < TOLERANCE["sampled" if "sampler" in fit.plan else "variational"], (
        found
    )


def test_every_part_is_used():
    for options, chosen in zip(OPTIONS, zip(*PROGRAMS, strict=True), strict=True):
        assert set(chosen) == set(options)

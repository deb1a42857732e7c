"""The dynamic topic model."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
from scipy.special import softmax

from topica import LDA, Admixture, Docs, Fit, Model
from topica.components import (
    check_integer,
    check_period,
    check_prior,
    dirichlet_shares,
    gamma_topics,
    hyperparameter,
    interval_columns,
    log_normal,
    normalised,
)

DRAWS = 400
DEGREES = 2.0  # of freedom, of a learned walk


def dtm(
    docs: Docs,
    num_topics: int,
    time: str,
    period: str | float | None,
    drift: float | None,
    alpha: float | None,
    eta: float | None,
) -> None:
    slices = docs.times(time, period)
    modes = walk_modes(slices.elapsed, slices.sizes)
    weights = gamma_topics(docs, num_topics, eta, name="weights")
    spread = jnp.full(
        num_topics, hyperparameter("drift", drift, log_normal(0.5, 1.5, num_topics), 0.5)
    )
    shape = num_topics, modes.shape[1], docs.num_words
    prior = dist.Normal(0.0, 1.0).expand(shape) if drift else StudentSteps(*shape)
    steps = numpyro.sample("steps", prior.to_event())
    topics = weights * jnp.exp(jnp.einsum("tj,kjv->tkv", modes, spread[:, None, None] * steps))
    by_time = numpyro.deterministic("topic_word_by_time", normalised(topics))
    numpyro.deterministic("topic_word", jnp.average(by_time, 0, slices.sizes))
    shares = dirichlet_shares(docs, num_topics, alpha)
    with docs.plate():
        words = Admixture(shares, topics, group=slices.codes, normalize=True)
        numpyro.sample("words", words, obs=docs.counts)


class StudentSteps(dist.Distribution):
    """(K, J, V) standard normals, of which each word's J are divided by one chi / sqrt(DEGREES).

    Most words hardly move, and under one common scale they would hold back the few that do.
    """

    support = dist.constraints.real_matrix

    def __init__(self, num_topics: int, num_modes: int, num_words: int) -> None:
        super().__init__((num_topics,), (num_modes, num_words))

    def log_prob(self, value: Any) -> Any:
        size = self.event_shape[0]
        constant = math.lgamma((DEGREES + size) / 2) - math.lgamma(DEGREES / 2)
        constant -= size / 2 * math.log(DEGREES * math.pi)
        squares = jnp.square(value).sum(-2) / DEGREES
        return (constant - (DEGREES + size) / 2 * jnp.log1p(squares)).sum(-1)

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> Any:
        (first, second), shape = jax.random.split(key), self.shape(sample_shape)
        squares = jax.random.chisquare(first, DEGREES, (*shape[:-2], 1, shape[-1]))
        return jax.random.normal(second, shape) * jnp.sqrt(DEGREES / squares)


def walk_modes(elapsed: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """(T, T - 1): times standard normals, it gives a random walk less its mean over documents.

    The columns are orthogonal over the documents too, so their weights are nearly independent
    given the words. The walk's own steps are not, and a mean-field fit of them would misstate
    every interval.
    """
    share = sizes / sizes.sum()
    walk = np.tri(len(sizes), len(sizes) - 1, -1) * np.sqrt(np.diff(elapsed))
    walk -= share @ walk
    modes = walk @ np.linalg.svd(np.sqrt(share)[:, None] * walk, full_matrices=False)[2].T
    # A saved fit needs the same signs from any LAPACK; no mode is zero at the first slice.
    return modes * np.where(modes[0] < 0, -1, 1)


class DTMFit(Fit):
    """Its `topic_word` is the mean of the slices' topics, weighted by their documents."""

    @property
    def times(self) -> pd.Index:
        """The T slices that have documents, in order. A calendar period is its first day."""
        return self._slices.levels

    @property
    def topic_word_by_time(self) -> np.ndarray:
        """Each slice's topics, (T, K, V), with rows that sum to 1."""
        return normalised(self.estimates["topic_word_by_time"].astype(float))

    def word_evolution(self, topic: int | str, word: str) -> pd.DataFrame:
        """A word's probability in a topic by time: `estimate`, `se`, 95% `lower` and `upper`."""
        row, column = self.topic_number(topic), self.fitted_docs.find(str(word))
        if column is None:
            raise ValueError(f"The word {word!r} is not in the fit's vocabulary.")
        modes, given = (
            walk_modes(self._slices.elapsed, self._slices.sizes),
            self.model.settings["drift"],
        )
        sites = self.site_draws(["weights", "steps", *["drift"] * (not given)], DRAWS, row=row)
        drifts = np.full(DRAWS, given) if given else sites["drift"]
        drawn = [
            softmax(np.log(weights.astype(float) + 1e-300) + drift * modes @ steps, axis=1)[
                :, column
            ]
            for weights, steps, drift in zip(sites["weights"], sites["steps"], drifts, strict=True)
        ]
        estimate = self.topic_word_by_time[:, row, column]
        return pd.DataFrame(interval_columns(estimate, draws=drawn), self.times)

    def changing_words(self, topic: int | str, n: int = 10) -> pd.DataFrame:
        """The `n` words that rise most in a topic, then the `n` that fall most.

        `change` is the difference of the `last` and the `first` slice's probabilities, and
        `direction` is "rising" or "falling".
        """
        first, last = self.topic_word_by_time[[0, -1], self.topic_number(topic)]
        words = pd.Index(self.vocabulary, name="word")
        table = pd.DataFrame({"first": first, "last": last, "change": last - first}, words)
        rising = table[last > first].nlargest(check_integer("n", n), "change")
        falling = table[last < first].nsmallest(n, "change")
        return pd.concat([rising.assign(direction="rising"), falling.assign(direction="falling")])

    @property
    def _slices(self) -> Any:
        settings = self.model.settings
        return self.fitted_docs.times(settings["time"], settings["period"])


class DTM(Model):
    """The dynamic topic model: each topic's word logits follow a Gaussian random walk.

    ::

        logits[t, k] - logits[t - 1, k] ~ Normal(0, drift[k] * sqrt(elapsed[t] / span))
        softmax(mean of logits[:, k]) ~ Dirichlet(eta)     the mean is over documents
        doc_topic[d] ~ Dirichlet(alpha)                    (D, K)
        counts[d]    ~ Multinomial(doc_topic[d] @ softmax(logits[time[d]]))

    It starts from LDA. The fit adds `times`, `topic_word_by_time`, `word_evolution` and
    `changing_words`.

    Parameters
    ----------
    num_topics : int
    time : str
        A metadata column of numbers, dates or ordered categories, in any order. A gap between
        slices counts as elapsed time.
    period : {"day", "week", "month", "quarter", "year", "decade"} or float, optional
        The slices of dates, by default the shortest that gives at most 24. For numbers, a width;
        by default each distinct number is a slice.
    drift : float, optional
        The standard deviation of a logit's change from the first slice to the last. If absent,
        one value per topic is learned, and each word's walk has a heavy-tailed multiple of it.
    alpha, eta : float, optional
        As in `LDA`.
    seed : int

    References
    ----------
    Blei and Lafferty (2006). Dynamic topic models. ICML.
    """

    purpose = "How topics' words change over time"
    needs = "a column of numbers or dates (time)"
    result_type = DTMFit
    default_init = LDA  # topics that drift while they form can each join two subjects

    def __init__(
        self,
        num_topics: int = 10,
        *,
        time: str,
        period: str | float | None = None,
        drift: float | None = None,
        alpha: float | None = None,
        eta: float | None = None,
        seed: int = 0,
    ) -> None:
        if not isinstance(time, str):
            raise TypeError(f"time names a metadata column, so it is a string, not {time!r}")
        priors = {"drift": drift, "alpha": alpha, "eta": eta}
        settings = {"time": time, "period": check_period(period)}
        settings |= {name: check_prior(name, value) for name, value in priors.items()}
        super().__init__(dtm, num_topics, seed=seed, settings=settings)

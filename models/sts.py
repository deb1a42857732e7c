"""The structural topic and sentiment-discourse model."""

import re
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
from scipy.special import softmax

from topica import LDA, Docs, LayeredAdmixture, Model
from topica.components import (
    PrevalenceFit,
    check_positive,
    check_prevalence,
    check_prior,
    gamma_topics,
    interval_columns,
    logistic_normal_shares,
    normalised,
    regression,
    warn,
)
from topica.models.ctm import CTMFit
from topica.models.shared.content import sparse_deviations
from topica.models.shared.results import is_sampled, pole_table

# A token draws its tone by Binomial(2, sigmoid(sentiment)), so the mean tone is near the sentiment.
TONES, WAYS = np.array([-2.0, 0.0, 2.0]), np.array([0.25, 0.5, 0.25])
DRAWS = 1000


def sts(
    docs: Docs,
    num_topics: int,
    sentiment: str,
    covariates: str | None,
    prevalence: str,
    spread: float,
    effect_scale: float,
    content_scale: float | None,
    eta: float | None,
) -> None:
    shares = logistic_normal_shares(docs, regression(docs, num_topics, prevalence, effect_scale))
    mean = docs.design(_formula(sentiment))[:, 1:]
    if mean.shape[1] != 1:
        raise ValueError(f"sentiment={sentiment!r} must hold numbers or two labels, low and high")
    if covariates is not None:
        design = docs.design(covariates)[:, 1:]  # an intercept would only move the neutral wording
        prior = dist.Normal(0.0, effect_scale).expand((design.shape[1], num_topics))
        mean += design @ numpyro.sample("sentiment_coefficients", prior.to_event())
    weights = gamma_topics(docs, num_topics, eta, name="weights")
    slopes = sparse_deviations("slope", content_scale, num_topics, docs.num_words)
    topics = weights * jnp.exp(TONES[:, None, None] * slopes)
    by_tone = numpyro.deterministic("topic_word_by_tone", normalised(topics))
    numpyro.deterministic("topic_word", jnp.tensordot(WAYS, by_tone, 1))
    with docs.plate():
        prior = dist.Normal(mean, jnp.full(num_topics, spread)).to_event(1)
        tones = jax.nn.softmax(_tone_logits(numpyro.sample("sentiment", prior)[:, None]), axis=1)
        words = LayeredAdmixture(shares[:, None] * tones, topics, normalize=True)
        numpyro.sample("words", words, obs=docs.counts)


def _tone_logits(sentiment: Any) -> Any:
    return np.log(WAYS)[:, None] + TONES[:, None] / 2 * sentiment


def _formula(column: str) -> str:
    return f"~ {column}" if column.isidentifier() else f"~ `{column}`"


class STSFit(PrevalenceFit, CTMFit):
    """Sentiment is in standard deviations of the column `sentiment`, from its mean."""

    relative_coefficients = True

    @property
    def doc_sentiment(self) -> np.ndarray:
        """Each document's sentiment in each topic, (D, K). Where it lacks one, the prior's."""
        return self.estimates["sentiment"].astype(float)

    @property
    def discrimination(self) -> np.ndarray:
        """How much tone moves each topic, (K,): the spread of its tokens' slopes."""
        slopes = self.estimates["slope"].astype(float)
        slopes -= (self.topic_word * slopes).sum(1, keepdims=True)
        return np.sqrt((self.topic_word * slopes**2).sum(1))

    def sentiment_table(self) -> pd.DataFrame:
        """The effects of `covariates` on sentiment, with the columns of `coefficient_table`."""
        formula, site = self.model.settings["covariates"], "sentiment_coefficients"
        if formula is None:
            raise ValueError("this fit has no effects on sentiment: give the model covariates=")
        if not is_sampled(self):
            warn("This fit was not sampled, so these intervals are too narrow. Use method='gibbs'.")
        terms = self.fitted_docs.terms(formula).iloc[1:, 1:]
        estimate, drawn = (
            (terms.to_numpy() @ x).swapaxes(-1, -2)
            for x in (self.estimates[site], self.site_draws([site], DRAWS)[site])
        )
        levels = range(self.num_topics), terms.index
        rows = pd.MultiIndex.from_product(levels, names=["topic", "term"])
        table = pd.DataFrame(interval_columns(estimate, draws=drawn), rows)
        return table.assign(topic_name=np.repeat(self.topic_names, len(terms))).reset_index()

    def topic_word_at(self, sentiment: float) -> np.ndarray:
        """The topics of a document with this sentiment in all of them, (K, V)."""
        if not np.isfinite(sentiment):
            raise ValueError(f"sentiment must be finite, not {sentiment}")
        tones = softmax(_tone_logits(sentiment)[:, 0])
        return normalised(np.tensordot(tones, self.estimates["topic_word_by_tone"], 1))

    def pole_words(self, n: int = 10) -> pd.DataFrame:
        """For each topic, its `neutral` words, and those that gain most at `low` and `high`."""
        return pole_table(self, self.topic_word_at(1.0) - self.topic_word_at(-1.0), n)


class STS(Model):
    """The structural topic and sentiment-discourse model: a document has a tone in each topic.

    Shares are as in `STM`. With the column `sentiment` as r and `covariates` as x, standardised::

        sentiment[d, k] ~ Normal(r[d] + x[d] @ sentiment_coefficients[:, k], spread)
        base[k] ~ Dirichlet(eta),  slope[k] ~ StudentT(2, 0, learned)         (K, V)
        a token's tone  = 2 * Binomial(2, sigmoid(sentiment[d, k])) - 2
        its word        ~ softmax(log(base[k]) + tone * slope[k])

    It starts from LDA. The fit adds `doc_sentiment`, `sentiment_table`, `discrimination`,
    `pole_words` and `topic_word_at`, and STM's `coefficients` and `topic_correlation`.

    Parameters
    ----------
    num_topics : int
    sentiment : str
        A metadata column that gives sentiment its meaning and its unit, such as a rating: numbers,
        or two labels, of which the later is high.
    covariates : str, optional
        A formula of other columns that may shift sentiment, such as ``"~ covid + region"``.
    prevalence : str, optional
        A formula for the shares. By default it has that column and those covariates.
    spread : float
        How far a document's sentiment in a topic may stray from the prediction. With a larger one,
        the scale may turn to whatever else divides a topic.
    effect_scale, content_scale, eta : float, optional
        As in `STM`.
    seed : int

    References
    ----------
    Chen and Mankad (2025). A structural topic and sentiment-discourse model for text analysis.
    Management Science 71.
    """

    purpose = "How covariates shift topics' use, and the tone within each"
    needs = "a column such as a rating (sentiment)"
    result_type = STSFit
    default_init = LDA

    def __init__(
        self,
        num_topics: int = 10,
        *,
        sentiment: str,
        covariates: str | None = None,
        prevalence: str | None = None,
        spread: float = 0.5,
        effect_scale: float = 1.0,
        content_scale: float | None = None,
        eta: float | None = None,
        seed: int = 0,
    ) -> None:
        if not isinstance(sentiment, str) or "~" in sentiment:
            raise TypeError(f"sentiment names one metadata column, such as 'stars': {sentiment!r}")
        both = _formula(sentiment)
        if covariates is not None:
            _check_covariates(covariates, sentiment)
            both += " + " + covariates.lstrip("~ ")
        settings = check_prevalence(both if prevalence is None else prevalence, effect_scale) | {
            "sentiment": sentiment,
            "covariates": covariates,
            "spread": check_positive("spread", spread),
            "content_scale": check_prior("content_scale", content_scale),
            "eta": check_prior("eta", eta),
        }
        super().__init__(sts, num_topics, seed=seed, settings=settings)


def _check_covariates(formula: Any, sentiment: str) -> None:
    if not isinstance(formula, str):
        raise TypeError(f"covariates is a formula such as '~ region', not {formula!r:.60}")
    check_prevalence(formula, 1.0)
    if re.search(rf"(?<![\w.]){re.escape(sentiment)}(?![\w.(])", formula):
        raise ValueError(f"{sentiment!r} is the unit of sentiment, so leave it out of covariates")
    if re.search(r"^[\s~]*1\s*$|(^|[~+])\s*0\s*($|\+)|-\s*1\s*($|[+-])", formula):
        raise ValueError(f"covariates needs its intercept and a term, unlike {formula!r}")

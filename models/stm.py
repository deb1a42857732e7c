"""The structural topic model."""

from typing import Any

import jax.numpy as jnp
import numpyro

from topica import Admixture, Corpus, Docs, Model
from topica.components import (
    PrevalenceFit,
    check_prevalence,
    check_prior,
    dirichlet_topics,
    gamma_topics,
    logistic_normal_shares,
    regression,
)
from topica.models.ctm import CTMFit
from topica.models.shared.content import (
    ContentFit,
    check_content,
    content_groups,
    group_deviations,
    report_topics,
    warn_if_continuous,
)


def stm(
    docs: Docs,
    num_topics: int,
    prevalence: str | None,
    content: str | None,
    effect_scale: float,
    content_scale: float | None,
    eta: float | None,
) -> None:
    mean = regression(docs, num_topics, prevalence, effect_scale)
    shares = logistic_normal_shares(docs, mean)
    if content is None:
        words = Admixture(shares, dirichlet_topics(docs, num_topics, eta))
    else:
        group = content_groups(docs, content)
        weights = gamma_topics(docs, num_topics, eta, name="weights")
        topics = weights * jnp.exp(group_deviations(docs, num_topics, group, content_scale))
        report_topics(topics)
        words = Admixture(shares, topics, group=group.codes, normalize=True)
    with docs.plate():
        numpyro.sample("words", words, obs=docs.counts)


class STMFit(PrevalenceFit, ContentFit, CTMFit):
    """Only differences of logits are identified, so each row of `coefficients` sums to zero."""

    relative_coefficients = True


class STM(Model):
    """The structural topic model: covariates shift which topics are used, and how they are worded.

    ::

        coefficients[p, k] ~ Normal(0, effect_scale)       (P, K), on the standardised design x
        logits[d]  ~ Normal(x[d] @ coefficients, covariance)       the covariance is learned
        base[k]    ~ Dirichlet(eta)                        (K, V)
        group_deviation[g], interaction[g, k] ~ StudentT(2, 0, a learned scale)
        topic[g, k] = softmax(log(base[k]) + group_deviation[g] + interaction[g, k])
        counts[d]  ~ Multinomial(softmax(logits[d]) @ topic[group[d]])

    The fit adds `coefficients` and `topic_correlation`; with `content`, also `groups`,
    `topic_word_by_group` and `word_contrast`. ``init="spectral"`` starts it as R stm does.

    Parameters
    ----------
    num_topics : int
    prevalence : str, optional
        A formula over the metadata, such as ``"~ party + s(day)"``.
    content : str, optional
        A metadata column whose levels word the topics differently.
    effect_scale : float
        The prior's standard deviation for the effect of one standard deviation of a term.
    content_scale : float, optional
        If given, a group's change to a word's logit has a Laplace prior of this mean size.
    eta : float, optional
        As in `CTM`.
    seed : int

    References
    ----------
    Roberts, Stewart and Airoldi (2016). A model of text for experimentation in the social
    sciences. JASA 111.
    """

    purpose = "How covariates shift which topics are used, and their wording"
    needs = "a formula over the metadata (prevalence), a group column (content), or both"
    result_type = STMFit

    def __init__(
        self,
        num_topics: int = 10,
        *,
        prevalence: str | None = None,
        content: str | None = None,
        effect_scale: float = 1.0,
        content_scale: float | None = None,
        eta: float | None = None,
        seed: int = 0,
    ) -> None:
        formula = "~ 1" if prevalence is None else prevalence
        settings = check_prevalence(formula, effect_scale) | {
            "prevalence": prevalence,
            "content": None if content is None else check_content(content),
            "content_scale": check_prior("content_scale", content_scale),
            "eta": check_prior("eta", eta),
        }
        super().__init__(stm, num_topics, seed=seed, settings=settings)

    def settings_for(self, corpus: Corpus) -> dict[str, Any]:
        warn_if_continuous(corpus, self.settings["content"])
        return self.settings

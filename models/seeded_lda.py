"""Seeded latent Dirichlet allocation."""

from collections.abc import Mapping, Sequence

import numpyro

from topica import Admixture, Docs
from topica.components import (
    KeywordModel,
    check_prior,
    dirichlet_shares,
    dirichlet_topics,
    keyword_prior,
)


def seeded_lda(
    docs: Docs,
    num_topics: int,
    keywords: Mapping[str, Sequence[str]],
    num_residual_topics: int,  # counted in num_topics
    keyword_weight: float | None,
    alpha: float | None,
    eta: float | None,
) -> None:
    prior = keyword_prior(docs, num_topics, keywords, keyword_weight, eta)
    topics = dirichlet_topics(docs, num_topics, prior)
    shares = dirichlet_shares(docs, num_topics, alpha)
    with docs.plate():
        numpyro.sample("words", Admixture(shares, topics), obs=docs.counts)


class SeededLDA(KeywordModel):
    """LDA in which keywords add prior mass to named topics.

    ::

        topic_word[k] ~ Dirichlet(eta + keyword_weight * is_keyword[k])
        doc_topic[d]  ~ Dirichlet(alpha)                   (D, K)
        counts[d]     ~ Multinomial(doc_topic[d] @ topic_word)

    Topics come in the keywords' order and under their names, and then the residual ones.

    Parameters
    ----------
    keywords : dict
        Each named topic's words, which pass through the corpus's own case folding and stemming.
    num_residual_topics : int
        Further topics, without keywords, for whatever else the corpus is about.
    keyword_weight : float, optional
        A keyword's extra pseudo-count in its topic: by default D / 100, and at least 1.
    alpha, eta : float, optional
        As in `LDA`.
    seed : int

    References
    ----------
    Lu, Ott, Cardie and Tsou (2011). Multi-aspect sentiment analysis with topic models. ICDM
    Workshops.
    """

    purpose = "Measuring topics that you define beforehand"
    needs = "a few words for each named topic (keywords)"

    def __init__(
        self,
        keywords: Mapping[str, Sequence[str]],
        *,
        num_residual_topics: int = 0,
        keyword_weight: float | None = None,
        alpha: float | None = None,
        eta: float | None = None,
        seed: int = 0,
    ) -> None:
        priors = {"alpha": check_prior("alpha", alpha), "eta": check_prior("eta", eta)}
        super().__init__(
            seeded_lda, keywords, num_residual_topics, keyword_weight, seed=seed, settings=priors
        )

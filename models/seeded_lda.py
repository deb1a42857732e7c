"""Seeded latent Dirichlet allocation."""

import numpyro
import numpyro.distributions as dist

from topica.inference.tracing.docs import Docs
from topica.likelihoods import Admixture
from topica.models.keywords import KeywordModel, Keywords, keyword_prior
from topica.models.parts import dirichlet_shares, optional


def seeded_lda(
    docs: Docs,
    num_topics: int,
    keywords: Keywords,
    num_residual_topics: int,  # counted in num_topics
    keyword_weight: float | None,
    alpha: float | None,
    eta: float | None,
) -> None:
    prior = keyword_prior(docs, num_topics, keywords, keyword_weight, eta)
    with numpyro.plate("topics", num_topics):
        topics = numpyro.sample("topic_word", dist.Dirichlet(prior))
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
        keywords: Keywords,
        *,
        num_residual_topics: int = 0,
        keyword_weight: float | None = None,
        alpha: float | None = None,
        eta: float | None = None,
        seed: int = 0,
    ) -> None:
        priors = {"alpha": optional("alpha", alpha), "eta": optional("eta", eta)}
        super().__init__(seeded_lda, keywords, num_residual_topics, keyword_weight, priors, seed)

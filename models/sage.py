"""Sparse additive generative models."""

from typing import Any

import jax
import numpyro
import numpyro.distributions as dist

from topica import Admixture, Corpus, Docs, Model
from topica.components import check_positive, check_prior, dirichlet_shares
from topica.models.shared.content import (
    ContentFit,
    check_content,
    content_groups,
    group_deviations,
    report_topics,
    sparse_deviations,
    warn_if_continuous,
)


def sage(
    docs: Docs,
    num_topics: int,
    content: str,
    topic_scale: float,
    content_scale: float | None,
    alpha: float | None,
) -> None:
    group = content_groups(docs, content)
    broad = dist.Normal(0.0, 3.0).expand([docs.num_words])
    logits = numpyro.sample("background", broad.to_event())
    logits += sparse_deviations("topic_deviation", topic_scale, num_topics, docs.num_words)
    topics = jax.nn.softmax(logits + group_deviations(docs, num_topics, group, content_scale))
    report_topics(topics)
    shares = dirichlet_shares(docs, num_topics, alpha)
    with docs.plate():
        numpyro.sample("words", Admixture(shares, topics, group=group.codes), obs=docs.counts)


class SAGE(Model):
    """SAGE: a topic, a group and their interaction each change a few of a background's logits.

    ::

        background[v]      ~ Normal(0, 3)                  (V,)
        topic_deviation[k] ~ Laplace(0, topic_scale)       (K, V)
        group_deviation[g] ~ StudentT(2, 0, learned)       (G, V)
        interaction[g, k]  ~ StudentT(2, 0, learned)       (G, K, V)
        topic[g, k] = softmax(the sum of those four)
        doc_topic[d] ~ Dirichlet(alpha)                    (D, K)
        counts[d]    ~ Multinomial(doc_topic[d] @ topic[group[d]])

    The fit adds `groups`, `topic_word_by_group` and `word_contrast`, and has the four parts in
    ``fit.estimates``.

    Parameters
    ----------
    num_topics : int
    content : str
        A metadata column whose levels word the topics differently.
    topic_scale : float
        The prior's mean size for a topic's change to a word's logit.
    content_scale : float, optional
        As in `STM`.
    alpha : float, optional
        As in `LDA`.
    seed : int

    References
    ----------
    Eisenstein, Ahmed and Xing (2011). Sparse additive generative models of text. ICML.
    """

    purpose = "How groups word the same topics"
    needs = "a group column (content)"
    result_type = ContentFit

    def __init__(
        self,
        num_topics: int = 10,
        *,
        content: str,
        topic_scale: float = 1.0,
        content_scale: float | None = None,
        alpha: float | None = None,
        seed: int = 0,
    ) -> None:
        settings = {
            "content": check_content(content),
            "topic_scale": check_positive("topic_scale", topic_scale),
            "content_scale": check_prior("content_scale", content_scale),
            "alpha": check_prior("alpha", alpha),
        }
        super().__init__(sage, num_topics, seed=seed, settings=settings)

    def settings_for(self, corpus: Corpus) -> dict[str, Any]:
        warn_if_continuous(corpus, self.settings["content"])
        return self.settings

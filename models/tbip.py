"""The text-based ideal point model."""

from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpyro

from topica import PF, Docs, PoissonFactors
from topica.components import gamma_shares, gamma_topics
from topica.models.pf import gamma_priors
from topica.models.shared.scaling import (
    ScaledTopicsFit,
    ScalingModel,
    authors,
    raw_positions,
    raw_slopes,
)


def tbip(
    docs: Docs,
    num_topics: int,
    author: str | None,
    anchors: Sequence[Any] | None,
    log_counts: bool,
    alpha: float,
    eta: float | None,
    rate: float,
) -> None:
    group = authors(docs, author, anchors)
    weights = gamma_topics(docs, num_topics, eta, rate, name="weights")
    position, slope = raw_positions(group), raw_slopes(docs, num_topics)
    numpyro.deterministic("topic_word", weights * jnp.exp(position.mean() * slope))
    topics = weights * jnp.exp(position[group.present, None, None] * slope)
    shares = gamma_shares(docs, num_topics, alpha, rate)
    with docs.plate():
        numpyro.sample("words", PoissonFactors(shares, topics, group=group.codes), obs=docs.counts)


class TBIP(ScalingModel):
    """Text-based ideal points: Poisson factorization, with words tilted by the author's position.

    ::

        beta[k, v]   ~ Gamma(eta, rate)                    (K, V)
        slope[k, v]  ~ Normal(0, 1)                        (K, V)
        x[a]         ~ Normal(0, 1)                        (A,)
        theta[d, k]  ~ Gamma(alpha, rate)                  (D, K)
        counts[d, v] ~ Poisson(theta[d] @ (beta[:, v] * exp(x[author[d]] * slope[:, v])))

    It starts from a `PF` fit. The fit adds `positions`, `pole_words`, `topic_word_at`,
    `word_slopes` and `discrimination`.

    Parameters
    ----------
    num_topics : int
    author : str, optional
        A metadata column. Without it, each document has its own position.
    anchors : (low, high), optional
        Two authors, or document ids, that fix the sign.
    log_counts : bool
        Fit round(log(1 + count)), as the paper does for long speeches.
    alpha, eta, rate : float
        As in `PF`.
    seed : int

    References
    ----------
    Vafa, Naidu and Blei (2020). Text-based ideal points. ACL.
    """

    purpose = "Authors' positions from their wording of PF's topics"
    needs = "counts, usually with an author column (author)"
    result_type = ScaledTopicsFit
    default_init = PF

    def __init__(
        self,
        num_topics: int = 10,
        *,
        author: str | None = None,
        anchors: Sequence[Any] | None = None,
        log_counts: bool = False,
        alpha: float = 0.3,
        eta: float | None = None,
        rate: float = 0.3,
        seed: int = 0,
    ) -> None:
        priors = gamma_priors(alpha, eta, rate)
        super().__init__(tbip, num_topics, author, anchors, log_counts, priors, seed=seed)

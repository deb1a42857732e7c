"""The correlated topic model."""

import numpy as np
import numpyro
import numpyro.distributions as dist

from topica import Admixture, Docs, Fit, Model
from topica.components import check_prior, dirichlet_topics, hyperparameter, logistic_normal_shares


def ctm(docs: Docs, num_topics: int, eta: float | None) -> None:
    topics = dirichlet_topics(docs, num_topics, eta)
    mean = hyperparameter("mean", None, dist.Normal(0.0, 1.0).expand([num_topics]), 0.0)
    shares = logistic_normal_shares(docs, mean)
    with docs.plate():
        numpyro.sample("words", Admixture(shares, topics), obs=docs.counts)


class CTMFit(Fit):
    @property
    def topic_correlation(self) -> np.ndarray:
        """Correlations between topics' logits, (K, K).

        Only differences of logits are identified, so each document's are centred first. Unrelated
        topics then correlate at -1 / (K - 1), not at zero.
        """
        root = self.estimates["scale_tril"].astype(float)
        if len(root) == 1:
            return np.ones((1, 1))
        root -= root.mean(0)
        root /= np.linalg.norm(root, axis=1, keepdims=True)
        return root @ root.T


class CTM(Model):
    """The correlated topic model: topics may tend to occur together.

    ::

        topic_word[k] ~ Dirichlet(eta)                     (K, V)
        logits[d]     ~ Normal(mean, covariance)           (D, K); both are learned
        counts[d]     ~ Multinomial(softmax(logits[d]) @ topic_word)

    The fit adds `topic_correlation`.

    Parameters
    ----------
    num_topics : int
    eta : float, optional
        The topics' prior. If absent, it is learned.
    seed : int

    References
    ----------
    Blei and Lafferty (2007). A correlated topic model of Science. Annals of Applied Statistics 1.
    """

    purpose = "Topics that tend to occur together"
    needs = "counts"
    result_type = CTMFit

    def __init__(self, num_topics: int = 10, *, eta: float | None = None, seed: int = 0) -> None:
        super().__init__(ctm, num_topics, seed=seed, settings={"eta": check_prior("eta", eta)})

"""Topics whose prevalence changes along a document."""

from typing import Any

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
from scipy import sparse, special

from topica import Admixture, Corpus, Docs, Fit, Mixture, Model
from topica.components import (
    check_integer,
    check_passage_size,
    check_positive,
    check_prior,
    dirichlet_topics,
    hyperparameter,
    log_normal,
)

POSITIONS = np.linspace(0, 1, 101)


def narrative(
    docs: Docs, num_topics: int, df: int, roughness: float, eta: float | None, **cutting: Any
) -> None:
    topics = dirichlet_topics(docs, num_topics, eta)
    prevalence = smooth_prevalence(docs, num_topics, df, roughness)
    concentration = hyperparameter("concentration", None, log_normal(2.0, 1.5), 1.0)
    with docs.plate():
        shares = numpyro.sample("doc_topic", dist.Dirichlet(concentration * prevalence))
        numpyro.sample("words", Admixture(shares, topics), obs=docs.counts)


def one_topic_each(
    docs: Docs, num_topics: int, df: int, roughness: float, eta: float | None, **cutting: Any
) -> None:
    """The start. Mean-field shares of a few tokens trap a fit; one topic sums out exactly."""
    topics = dirichlet_topics(docs, num_topics, eta)
    prevalence = smooth_prevalence(docs, num_topics, df, roughness)
    with docs.plate():
        shares = numpyro.deterministic("doc_topic", prevalence)
        numpyro.sample("words", Mixture(shares, topics), obs=docs.counts)


def smooth_prevalence(docs: Docs, num_topics: int, df: int, roughness: float) -> Any:
    with numpyro.plate("topics", num_topics):
        curves = numpyro.sample("curves", dist.GaussianRandomWalk(roughness, df))
    return jax.nn.softmax(splines(docs["passage_position"], df) @ curves.T)


def splines(positions: Any, df: int) -> Any:
    """(n, df): cubic B-splines with evenly spaced knots on [0, 1]. Rows sum to 1."""
    distance = abs(positions[:, None] * (df - 3) + 1 - np.arange(df))
    return ((2 - distance).clip(0) ** 3 - 4 * (1 - distance).clip(0) ** 3) / 6


class NarrativeFit(Fit):
    """Its `doc_topic` has a row for each document, and `estimates` have one for each passage."""

    def trajectory(self, positions: Any = POSITIONS) -> np.ndarray:
        """Each topic's prevalence at positions from 0 (the start) to 1 (the end), (n, K)."""
        return special.softmax(self._basis(positions) @ self.estimates["curves"].T, axis=1)

    def trajectory_table(self, positions: Any = POSITIONS) -> pd.DataFrame:
        """`trajectory` by position and topic: `estimate`, and 95% `lower` and `upper`.

        The intervals treat documents, not passages, as independent, and the topics as known.
        """
        estimate = self.trajectory(positions)
        reach = self._half_widths(self._basis(positions))
        lower, upper = (special.expit(special.logit(estimate) + s * reach) for s in (-1, 1))
        levels = np.atleast_1d(np.asarray(positions, float)), range(self.num_topics)
        columns = {"estimate": estimate.ravel(), "lower": lower.ravel(), "upper": upper.ravel()}
        return pd.DataFrame(
            columns, pd.MultiIndex.from_product(levels, names=["position", "topic"])
        )

    def _basis(self, positions: Any) -> np.ndarray:
        try:
            points = np.atleast_1d(np.asarray(positions, float))
        except (TypeError, ValueError):
            points = np.array([np.nan])
        if points.ndim != 1 or not ((points >= 0) & (points <= 1)).all():
            raise ValueError(f"positions must be numbers from 0 to 1, not {positions!r:.60}")
        return splines(points, self.estimates["curves"].shape[1])

    def _half_widths(self, at: np.ndarray) -> np.ndarray:
        """(n, K) on the logit scale, by the sandwich of a regression of passages' token shares.

        The curves' mean-field posterior would be far too narrow: it takes each passage's shares
        as known, and the passages of one document as independent.
        """
        docs = self.fitted_docs
        positions = docs["passage_position"]
        basis, mean = self._basis(positions), self.trajectory(positions)
        lengths = np.maximum(docs.lengths, 1)[:, None]
        unshrunk = 1 + self.estimates["concentration"] / lengths
        residuals = (self.estimates["doc_topic"] - mean) * unshrunk
        by_document = sparse.csr_array((np.ones(len(basis)), (docs.parents, range(len(basis)))))
        steps = np.eye(at.shape[1]) - np.eye(at.shape[1], k=-1)
        prior = steps.T @ steps / self.model.settings["roughness"] ** 2
        count, widths = by_document.shape[0], []
        for share, residual in zip(mean.T, residuals.T, strict=True):
            bread = at @ np.linalg.inv((basis.T * share * (1 - share)) @ basis + prior)
            scores = basis * residual[:, None]
            alone, together = (
                np.sqrt((bread @ (x.T @ x + prior) * bread).sum(1))
                for x in (scores, by_document @ scores)
            )
            t = special.stdtrit(count - 1, 0.975) * (count / (count - 1)) ** 0.5 if count > 1 else 0
            widths.append(np.maximum(1.96 * alone, t * together))
        return np.column_stack(widths)


class NarrativeTM(Model):
    """A topic model in which prevalence is a smooth function of position inside a document.

    Documents are cut into passages, and passage p lies at position[p] from 0 to 1::

        topic_word[k] ~ Dirichlet(eta)                     (K, V)
        curves[k]     ~ GaussianRandomWalk(roughness)      (K, df)
        shares[p]     ~ Dirichlet(concentration * softmax(curves @ splines(position[p])))
        counts[p]     ~ Multinomial(shares[p] @ topic_word)

    A document's `doc_topic` is the mean over its tokens. The fit adds `trajectory` and
    `trajectory_table`.

    Parameters
    ----------
    num_topics : int
    sentences, tokens : int, optional
        A passage's size, as in `Corpus.passages`: by default one sentence.
    df : int
        The number of cubic B-splines, at least 4. More allow sharper turns.
    roughness : float
        The prior's standard deviation of the step from one spline's weight to the next.
    eta : float, optional
        As in `LDA`.
    seed : int

    References
    ----------
    Mimno and McCallum (2008). Topic models conditioned on arbitrary features with
    Dirichlet-multinomial regression. UAI.
    Eilers and Marx (1996). Flexible smoothing with B-splines and penalties. Statistical Science 11.
    """

    purpose = "How topics rise and fall along a document"
    needs = "texts or tokens, in order"
    result_type = NarrativeFit

    def __init__(
        self,
        num_topics: int = 10,
        *,
        sentences: int | None = None,
        tokens: int | None = None,
        df: int = 12,
        roughness: float = 1.0,
        eta: float | None = None,
        seed: int = 0,
    ) -> None:
        settings = {
            **check_passage_size(sentences, tokens),
            "df": check_integer("df", df, 4),
            "roughness": check_positive("roughness", roughness),
            "eta": check_prior("eta", eta),
        }
        super().__init__(narrative, num_topics, seed=seed, settings=settings)

    def default_init(self, num_topics: int, seed: int) -> Model:
        return Model(one_topic_each, num_topics, seed=seed, settings=self.settings)

    def prepare(self, corpus: Corpus) -> Corpus:
        return corpus.passages(sentences=self.settings["sentences"], tokens=self.settings["tokens"])

    def settings_for(self, corpus: Corpus) -> dict[str, Any]:
        if len(self.prepare(corpus)) == len(corpus):
            raise ValueError(
                "every document is a single passage, so nothing changes along one; cut shorter "
                "passages with sentences= or tokens="
            )
        return self.settings

"""Wordfish: one position for each author, and no topics."""

import re
from collections.abc import Sequence
from typing import Any, NoReturn

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
from jax import Array
from numpyro.infer.autoguide import AutoDelta
from scipy.special import softmax

from topica import Admixture, Corpus, Docs, Fit, Model
from topica.components import check_positive, interval_columns
from topica.models.shared.dispersion import dispersions
from topica.models.shared.scaling import (
    DOCUMENT,
    ScalingFit,
    ScalingModel,
    authors,
    raw_positions,
)

CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")
FREQUENCY_SCALE = 10.0  # vague, but it keeps a word that is never used finite
TOKENS = "(tokens)"
TOL = 1e-6  # positions settle long after the objective seems to


def wordfish(
    docs: Docs,
    num_topics: int,
    author: str | None,
    anchors: Sequence[Any] | None,
    log_counts: bool,
    scale: float,
) -> None:
    group = authors(docs, author, anchors)
    with numpyro.plate("vocabulary", docs.num_words):
        frequency = numpyro.sample("frequency", dist.Normal(0.0, FREQUENCY_SCALE))
        slope = numpyro.sample("raw_slope", dist.Normal(0.0, scale))
    position = _standardised(raw_positions(group), docs.sums(TOKENS, by=author or DOCUMENT))
    _observe(docs, group, position, frequency, slope)


def _standardised(raw: Array, tokens: np.ndarray) -> Array:
    """`raw` at mean 0 and standard deviation 1.

    The slopes' prior presses all positions outward. Were that resisted equally by each author, the
    short texts would give way and be misplaced; so its gradient falls on authors by their tokens.
    That gives the paper's estimate, in which each position is the best one given the words.
    """
    centred = raw - jnp.average(raw, weights=tokens)
    length = jnp.sqrt(jnp.average(centred**2, weights=tokens) + 1e-8)
    unit = centred / length
    # Only the direction of raw matters: cancel its prior, but for a pull to length 1.
    numpyro.factor("length", (raw @ raw - len(raw) * ((length - 1) ** 2 + raw.mean() ** 2)) / 2)
    mean, spread = jax.lax.stop_gradient((unit.mean(), jnp.sqrt(unit.var(ddof=1) + 1e-8)))
    return (unit - mean) / spread


def _new_texts(docs: Docs, num_topics: int, frequency: Array, slope: Array) -> None:
    group = docs.groups(DOCUMENT)
    _observe(docs, group, raw_positions(group), frequency, slope)


def _observe(docs: Docs, group: Any, position: Array, frequency: Array, slope: Array) -> None:
    words = jax.nn.softmax(frequency + position[group.present, None, None] * slope)
    numpyro.deterministic("topic_word", jax.nn.softmax(frequency)[None])
    with docs.plate():
        shares = numpyro.deterministic("doc_topic", jnp.ones_like(docs.lengths)[:, None])
        numpyro.sample("words", Admixture(shares, words, group=group.codes), obs=docs.counts)


def _no_topics(*_: Any, **__: Any) -> NoReturn:
    raise TypeError(
        "Wordfish has no topics: read fit.positions and fit.words, or score new texts with "
        "fit.score. TBIP and IdealPointTM give positions and topics together."
    )


class WordfishFit(ScalingFit):
    """Standard errors come from the curvature at the mode, or under NUTS from the draws."""

    topic_word = doc_topic = property(_no_topics)
    top_words = topic_table = doc_table = top_documents = transform = _no_topics

    @property
    def positions(self) -> pd.DataFrame:
        """As `ScalingFit.positions`. The Poisson model's error is about se / sqrt(dispersion)."""
        if self._sampled:
            return super().positions
        return self._with_errors(
            self._positions, self._author_lengths, self._dispersion, self._authors
        )

    @property
    def words(self) -> pd.DataFrame:
        """Each word's `slope` with its `se`, and its `frequency`: its log probability at 0."""
        frequency, slope = self._word_effects
        if self._sampled:
            se = self._drawn_slopes().std(0)
        else:
            moments = np.zeros((3, len(slope)))
            for x, length in zip(self._positions, self._author_lengths, strict=True):
                moments += np.outer([1, x, x * x], length * softmax(frequency + x * slope))
            curvature = moments[2] + self.model.settings["scale"] ** -2
            se = (curvature - moments[1] ** 2 / (moments[0] + FREQUENCY_SCALE**-2)) ** -0.5
        columns = {"slope": slope, "se": se, "frequency": np.log(softmax(frequency))}
        return pd.DataFrame(columns, pd.Index(self.vocabulary, name="word"))

    def score(self, new: Any, *, text: str | None = None) -> pd.DataFrame:
        """The positions of new documents, as `Fit.transform` takes them, with the words held.

        One row an input, with the columns of `positions`. A document with no known word stays at
        0 with an error of 1, and gets a warning.
        """
        documents = self.fitted_docs.align(new, text=text)
        ids = documents.metadata.index
        documents.metadata = pd.DataFrame(index=range(len(documents)))
        documents = Wordfish(log_counts=self.model.settings["log_counts"]).prepare(documents)
        lengths, estimate = np.asarray(documents.counts.sum(1)), np.zeros(len(ids))
        if lengths.any():
            held = dict(zip(("frequency", "slope"), self._word_effects, strict=True))
            model = Model(_new_texts, 1, guide=AutoDelta, settings=held)
            known, device = documents.subset(lengths > 0), jax.local_devices()[:1]
            fit = model.fit(known, tol=TOL, progress=False, devices=device)
            estimate[lengths > 0] = fit.estimates["raw_position"]
        dispersion = np.ones(len(ids))
        if self.fitted_docs.statistic("dispersion") is not None:
            each = np.arange(len(ids)), estimate[:, None]
            dispersion = dispersions(
                documents.counts, *each, *self._topics_and_slopes, fitted=False
            )
        return self._with_errors(estimate, lengths, dispersion, ids)

    def summary(self, n: int = 8) -> str:
        """A plain-text overview: the positions in order, and the words that mark each end."""
        words = self.words
        marks = (words["slope"] / words["se"]).sort_values().index
        table = self.positions.sort_values("estimate").round(3).to_string(max_rows=60)
        lines = [self._describe(), *table.splitlines()]
        lines += [f"low:  {', '.join(marks[:n])}", f"high: {', '.join(marks[::-1][:n])}"]
        # Control characters in a word would drive the terminal.
        return "\n".join(CONTROL.sub(lambda c: repr(c[0])[1:-1], line) for line in lines)

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self._describe()}>"

    def _describe(self) -> str:
        return f"{len(self._levels):,} positions, {len(self.vocabulary):,} words"

    @property
    def _sampled(self) -> bool:
        return "nuts" in set(self.plan["route"])

    @property
    def _word_effects(self) -> tuple[np.ndarray, np.ndarray]:
        frequency, slope = (self.estimates[n].astype(float) for n in ("frequency", "raw_slope"))
        return frequency, slope * np.sign(self._scale[1])

    @property
    def _topics_and_slopes(self) -> tuple[np.ndarray, np.ndarray]:
        frequency, slope = self._word_effects
        return softmax(frequency)[None], slope[None]

    @property
    def _author_lengths(self) -> np.ndarray:
        return np.bincount(self._author_factor.codes, self.fitted_docs.lengths)

    def _drawn_slopes(self) -> np.ndarray:
        sites = self.site_draws(["raw_position", "raw_slope"], 500, seed=0)
        slopes = sites["raw_slope"] * np.sign(self._scale_of(sites["raw_position"])[1])
        # Adding one number to every slope changes nothing, so that is no part of their error.
        return slopes - (slopes @ softmax(self._word_effects[0]))[:, None]

    def _with_errors(
        self, estimate: np.ndarray, lengths: np.ndarray, dispersion: np.ndarray, index: pd.Index
    ) -> pd.DataFrame:
        """A token's information about a position is the variance of its word's slope."""
        frequency, slope = self._word_effects
        variance = [
            np.cov(slope, aweights=softmax(frequency + x * slope), ddof=0) for x in estimate
        ]
        se = (lengths * np.array(variance) / dispersion + 1) ** -0.5
        return pd.DataFrame(interval_columns(estimate, se=se) | {"dispersion": dispersion}, index)


class Wordfish(ScalingModel):
    """Wordfish: positions on one line, from how often each author uses each word.

    ::

        x[a]         has mean 0 and standard deviation 1   (A,)
        slope[v]     ~ Normal(0, scale)                    (V,)
        frequency[v] ~ Normal(0, 10)                       (V,)
        counts[d]    ~ Multinomial(softmax(frequency + x[author[d]] * slope))

    This is the paper's Poisson model given each document's length. The fit is the mode; it has
    `positions`, `words` and `score`, and no topics.

    Parameters
    ----------
    author, anchors, log_counts
        As in `TBIP`.
    scale : float
        The prior spread of the slopes, which keeps those of rare words finite.
    seed : int

    References
    ----------
    Slapin and Proksch (2008). A scaling model for estimating time-series party positions from
    texts. American Journal of Political Science 52.
    """

    purpose = "Positions on one line, without topics"
    needs = "counts, usually with an author column (author)"
    result_type = WordfishFit

    def __init__(
        self,
        *,
        author: str | None = None,
        anchors: Sequence[Any] | None = None,
        log_counts: bool = False,
        scale: float = 3.0,
        seed: int = 0,
    ) -> None:
        settings = {"scale": check_positive("scale", scale)}
        super().__init__(
            wordfish, 1, author, anchors, log_counts, settings, seed=seed, guide=AutoDelta
        )

    def fit(self, corpus: Any, *, tol: float = TOL, **options: Any) -> Fit:
        """As `Model.fit`, with a tighter `tol`."""
        return super().fit(corpus, tol=tol, **options)

    def prepare(self, corpus: Corpus) -> Corpus:
        corpus = super().prepare(corpus)
        corpus.metadata = corpus.metadata.assign(**{TOKENS: corpus.counts.sum(1)})
        return corpus

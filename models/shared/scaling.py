"""What the models that place authors on a line share: their settings, and the positions table."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
from jax import Array

from topica import Corpus, Docs, Fit, Model, Topics
from topica.components import (
    as_level,
    check_integer,
    hyperparameter,
    interval_columns,
    listed,
    log_normal,
    read_factor,
    with_counts,
)
from topica.models.shared.dispersion import dispersions
from topica.models.shared.first_positions import first_positions

DOCUMENT = "(document)"  # the column that makes each document its own author
DRAWS = 2000


def authors(docs: Docs, author: str | None, anchors: Sequence[Any] | None) -> Any:
    """The authors, checked. Without a column, each document is one."""
    groups = docs.groups(author or DOCUMENT)
    if groups.size < 2:
        one = f"one {author!r}, {groups.levels[0]!r}" if author else "one document"
        raise ValueError(f"positions are relative to each other, and this corpus has only {one}")
    for anchor in anchors or ():
        if anchor not in groups.levels:
            what = f"a level of {author!r}" if author else "a document's id"
            raise ValueError(
                f"the anchor {anchor!r} is not {what}; they are {listed(groups.levels, 30)}"
            )
    return groups


def raw_positions(author: Any) -> Array:
    """The site `raw_position`, (G,), whose sign and scale are arbitrary."""
    with numpyro.plate("authors", author.size):
        return numpyro.sample("raw_position", dist.Normal(0.0, 1.0))


def raw_slopes(docs: Docs, num_topics: int) -> Array:
    """The site `raw_slope`, (K, V): how a position moves each word's log rate in each topic."""
    return numpyro.sample(
        "raw_slope", dist.Normal(0.0, 1.0).expand([num_topics, docs.num_words]).to_event(2)
    )


def scaled_slopes(docs: Docs, num_topics: int) -> Array:
    """`raw_slope` times a learned `slope_scale`, (K,), so that some topics may divide no one."""
    scale = hyperparameter("slope_scale", None, log_normal(0.3, 1.5, num_topics), 0.5)
    return scale[:, None] * raw_slopes(docs, num_topics)


class ScalingFit(Fit):
    """Positions have mean 0 and standard deviation 1, and the sign that `anchors` give them."""

    _position_sites: ClassVar[tuple[str, ...]] = ("raw_position",)

    @property
    def positions(self) -> pd.DataFrame:
        """Each author's `estimate`, its `se`, and a 95% interval from `lower` to `upper`.

        The variance is the model's own times `dispersion`, which allows for authors' word habits.
        """
        sites = self.site_draws(self._position_sites, DRAWS, seed=0)
        drawn = self._raw_positions(sites)
        centre, unit = self._scale_of(drawn)
        drawn = (drawn - centre) / unit
        dispersion, middle = self._dispersion, drawn.mean(0)
        drawn = middle + (drawn - middle) * np.sqrt(dispersion)
        columns = interval_columns(self._positions, draws=drawn)
        return pd.DataFrame(columns | {"dispersion": dispersion}, self._authors)

    def count_statistics(self, corpus: Corpus) -> dict[str, np.ndarray]:
        """Each author's `dispersion`, (A,)."""
        codes, (topics, slopes) = np.asarray(self._author_factor.codes), self._topics_and_slopes
        return {
            "dispersion": dispersions(
                corpus.counts, codes, self._positions_by_topic, topics, slopes
            )
        }

    def transform(self, new: Any, *, text: str | None = None) -> np.ndarray:
        """As `Fit.transform`, for new documents by the fitted authors."""
        if self.model.settings["author"] is None:
            raise ValueError(
                "each position of this fit belongs to one fitted document, so a new one has none; "
                "fit with author= to transform new documents by the same authors"
            )
        return super().transform(new, text=text)

    @property
    def _dispersion(self) -> np.ndarray:
        kept = self.fitted_docs.statistic("dispersion")
        return np.ones(len(self._levels)) if kept is None else kept

    @property
    def _positions_by_topic(self) -> np.ndarray:
        """(A, K), or (A, 1) if an author has one position in all topics."""
        return self._positions[:, None]

    @property
    def _topics_and_slopes(self) -> tuple[np.ndarray, np.ndarray]:
        """The topics at position 0, and the change in their logs for a unit of it, each (K, V)."""
        raise NotImplementedError

    def _raw_positions(self, sites: Mapping[str, np.ndarray]) -> np.ndarray:
        return sites["raw_position"].astype(float)

    @property
    def _author_factor(self) -> Any:
        column = self.model.settings["author"] or DOCUMENT
        return self.fitted_docs.factor(column)

    @property
    def _levels(self) -> tuple[Any, ...]:
        return self._author_factor.levels

    @property
    def _authors(self) -> pd.Index:
        author = self.model.settings["author"]
        return self.doc_ids if author is None else pd.Index(self._levels, name=author)

    @functools.cached_property
    def _scale(self) -> tuple[float, float]:
        """The raw position that is reported as 0, and the signed raw distance reported as 1."""
        raw, anchors = self._raw_positions(self.estimates), self.model.settings["anchors"]
        centred = raw - raw.mean()
        if anchors:
            low, high = map(self._levels.index, anchors)
            rising = centred[high] >= centred[low]
        else:
            # An author near the middle could fall on either side of it from seed to seed.
            rising = centred[np.argmax(np.abs(centred) >= 0.5 * centred.std())] <= 0
        return raw.mean(), (raw.std(ddof=1) or 1.0) * (1 if rising else -1)

    @property
    def _positions(self) -> np.ndarray:
        return (self._raw_positions(self.estimates) - self._scale[0]) / self._scale[1]

    def _scale_of(self, drawn: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """As `_scale`, (draws, 1), turning each draw of (draws, G) to agree with the estimate."""
        sign = np.where(drawn @ self._positions < 0, -1, 1)[:, None]
        return drawn.mean(1, keepdims=True), sign * drawn.std(1, ddof=1, keepdims=True)


class ScaledTopicsFit(ScalingFit):
    """Its `topic_word` holds the neutral topics: those of an author at position 0."""

    @property
    def word_slopes(self) -> np.ndarray:
        """The change in each word's log probability for a unit of position, at 0, (K, V)."""
        slopes = self.estimates["raw_slope"].astype(float) * self._scale[1]
        slopes *= self.estimates.get("slope_scale", np.ones(1))[:, None]
        return slopes - (self.topic_word * slopes).sum(1, keepdims=True)

    @property
    def discrimination(self) -> np.ndarray:
        """How much position moves each topic, (K,): the spread of its tokens' slopes."""
        return np.sqrt((self.topic_word * self.word_slopes**2).sum(1))

    def topic_word_at(self, position: float) -> np.ndarray:
        """The topics of an author at a position, (K, V)."""
        if not np.isfinite(position):
            raise ValueError(f"position must be finite, not {position}")
        shift = position * self.word_slopes
        weights = self.topic_word * np.exp(shift - shift.max(1, keepdims=True))
        return weights / weights.sum(1, keepdims=True)

    def pole_words(self, n: int = 10) -> pd.DataFrame:
        """For each topic, lists of its `neutral` words, and of those of the `low` and `high` poles.

        A pole's words are those that gain most probability from the opposite pole, with the poles
        at -1 and 1.
        """
        gain = self.topic_word_at(1.0) - self.topic_word_at(-1.0)
        words = np.array(self.vocabulary, object)
        scores = {"low": -gain, "neutral": self.topic_word, "high": gain}
        n = check_integer("n", n)
        table = {k: words[np.argsort(-x, kind="stable")[:, :n]].tolist() for k, x in scores.items()}
        return pd.DataFrame({"name": self.topic_names, **table}).rename_axis("topic")

    @property
    def _topics_and_slopes(self) -> tuple[np.ndarray, np.ndarray]:
        return self.topic_word, self.word_slopes


class ScalingModel(Model):
    """A model with the settings `author`, `anchors` and `log_counts`."""

    def __init__(
        self,
        program: Callable[..., Any],
        num_topics: int,
        author: str | None,
        anchors: Sequence[Any] | None,
        log_counts: bool,
        settings: Mapping[str, Any],
        **others: Any,
    ) -> None:
        if not isinstance(author, str | None):
            raise TypeError(f"author names a metadata column, so it is a string, not {author!r}")
        if log_counts not in (True, False):
            raise TypeError(f"log_counts must be True or False, not {log_counts!r}")
        if anchors is not None:
            pair = not isinstance(anchors, str) and isinstance(anchors, Sequence | np.ndarray)
            if not pair or len(anchors) != 2 or anchors[0] == anchors[1]:
                raise ValueError(f"anchors names two authors, (low, high), not {anchors!r}")
            anchors = [as_level(anchor) for anchor in anchors]
        checked = {"author": author, "anchors": anchors, "log_counts": bool(log_counts)}
        super().__init__(program, num_topics, settings={**checked, **settings}, **others)

    def first_values(self, corpus: Corpus, start: Topics) -> dict[str, np.ndarray]:
        codes = np.asarray(read_factor(corpus, self.settings["author"] or DOCUMENT).codes)
        shares = np.asarray(start.doc_topic)
        values = first_positions(corpus.counts, codes, shares, start.topic_word, self.seed)
        return dict(zip(("raw_position", "raw_slope"), values, strict=True))

    def prepare(self, corpus: Corpus) -> Corpus:
        """Take round(log(1 + count)) if asked, and without an author make each document one."""
        counts = corpus.counts
        # Fractions are left for the driver to refuse, since rounding would hide them.
        if self.settings["log_counts"] and not (counts.data % 1).any():
            counts = counts.copy()
            counts.data = np.rint(np.log1p(counts.data)).astype(np.int32)
        prepared = with_counts(corpus, counts)
        if self.settings["author"] is None:
            ids = [as_level(label) for label in corpus.metadata.index]
            prepared.metadata[DOCUMENT] = pd.Categorical(ids, categories=ids)
        return prepared

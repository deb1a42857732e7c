"""Topics whose wording varies by group: what STM and SAGE share."""

from typing import Any

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
from jax import Array

from topica import Corpus, Docs, Fit
from topica.components import (
    as_level,
    check_integer,
    hyperparameter,
    interval_columns,
    listed,
    log_normal,
    normalised,
    warn,
)

DRAWS = 200
CLEAR = 3  # standard errors, beyond which the heavy-tailed prior hardly shrinks a contrast
MAX_NUMERIC_GROUPS = 10
LARGEST = 20.0  # change to a logit, so that a draw from far in the prior's tail cannot overflow


def check_content(content: Any) -> str:
    if not isinstance(content, str):
        raise TypeError(f"content names one metadata column, such as 'party', not {content!r}")
    if content.lstrip().startswith("~"):
        raise ValueError(
            f"content names one metadata column, such as 'party', and is not a formula: {content!r}"
        )
    return content


def warn_if_continuous(corpus: Corpus, content: str | None) -> None:
    """Each distinct number becomes a group with topics of its own, which is rarely meant."""
    column = corpus.metadata.get(content)
    if column is not None and column.dtype.kind in "iufM" and column.nunique() > MAX_NUMERIC_GROUPS:
        warn(
            f"content={content!r} makes a group of each of the column's {column.nunique()} values. "
            "Cut it into a few, as pandas.qcut does; if these groups are meant, convert it with "
            '.astype("category").'
        )


def content_groups(docs: Docs, content: str) -> Any:
    group = docs.factor(content)
    if group.size == 1:
        raise ValueError(
            f"content={content!r} has only one level, {group.levels[0]!r}, so there is no wording "
            "to compare"
        )
    if group.size == docs.num_docs:
        raise ValueError(
            f"content={content!r} has one level per document ({listed(group.levels, 3)}); it must "
            "sort the documents into a few groups"
        )
    return group


def sparse_deviations(name: str, scale: float | None, *shape: int) -> Array:
    """A site of changes to word logits, most of them near zero.

    They are Laplace at a given `scale`, and otherwise Student's t with a learned one.
    """
    if scale is not None:
        return numpyro.sample(name, dist.Laplace(0.0, scale).expand(shape).to_event())
    # A learned scale is that of the many small changes, so heavy tails must spare the large ones.
    learned = hyperparameter(f"{name}_scale", None, log_normal(0.1, 1.5), 0.25, svi=False)
    # Most changes are all but unobserved, and a scale that they were drawn with could hardly move.
    raw = numpyro.sample(f"raw_{name}", dist.StudentT(2.0).expand(shape).to_event())
    return numpyro.deterministic(name, jnp.clip(learned * raw, -LARGEST, LARGEST))


def group_deviations(docs: Docs, num_topics: int, group: Any, scale: float | None) -> Array:
    """Each group's change to all topics, plus its change to each, (G, K, V)."""
    overall = sparse_deviations("group_deviation", scale, group.size, docs.num_words)
    within = sparse_deviations("interaction", scale, group.size, num_topics, docs.num_words)
    return overall[:, None] + within


def report_topics(weights: Array) -> None:
    """The sites `topic_word_by_group`, from weights (G, K, V), and their mean `topic_word`."""
    by_group = numpyro.deterministic("topic_word_by_group", normalised(weights))
    numpyro.deterministic("topic_word", by_group.mean(0))


class ContentFit(Fit):
    """With a content column, `topic_word` is the plain mean of the groups' topics."""

    @property
    def groups(self) -> list[Any]:
        """The G levels of the content column."""
        content = self.model.settings["content"]
        if content is None:
            raise AttributeError("this fit has no groups: give the model content='column'")
        return list(self.fitted_docs.factor(content).levels)

    @property
    def topic_word_by_group(self) -> np.ndarray:
        """Each group's topics, (G, K, V), in the order of `groups`, with rows that sum to 1."""
        return self._by_group(range(len(self.groups)), slice(None))

    def word_contrast(self, topic: int | str, a: Any, b: Any, n: int = 10) -> pd.DataFrame:
        """The `n` words that most mark group `a`'s wording of a topic, then the `n` of `b`'s.

        Returns
        -------
        DataFrame
            By word: the `group` that favours it, `probability_a`, `probability_b`, and
            `log_ratio`, the log of the first over the second, with its `se` and a 95% interval
            from `lower` to `upper`. Words are ranked by the difference of the probabilities times
            `log_ratio`, their part in the groups' Jeffreys divergence, since the ratio alone would
            promote words that the topic hardly uses.
        """
        groups, count = self.groups, check_integer("n", n)
        for level in (a, b):
            if as_level(level) not in groups:
                raise ValueError(f"{level!r} is not a group. The groups are {listed(groups, 30)}.")
        codes = [groups.index(as_level(level)) for level in (a, b)]
        if codes[0] == codes[1]:
            raise ValueError(f"word_contrast compares two different groups, not {a!r} with itself.")
        row = self.topic_number(topic)
        first, second = self._by_group(codes, row)
        ratio = np.log(first + 1e-300) - np.log(second + 1e-300)
        columns = {
            "group": [groups[code] for code in np.where(ratio > 0, *codes)],
            "probability_a": first,
            "probability_b": second,
            "log_ratio": ratio,
        }
        table = pd.DataFrame(columns, pd.Index(self.vocabulary, name="word"))
        order = np.argsort((second - first) * ratio, kind="stable")
        ends = [order[sign * ratio[order] > 0][:count] for sign in (1, -1)]
        words, site = np.concatenate(ends), "topic_word_by_group"
        logs = [
            np.log(self.site_draws([site], DRAWS, row=(code, row))[site][:, words] + 1e-37)
            for code in codes
        ]
        errors = interval_columns(ratio[words], draws=logs[0] - logs[1])
        if not (np.abs(ratio[words]) > CLEAR * errors["se"]).any():
            warn(
                f"No word of topic {row} differs between these groups by {CLEAR} standard errors. "
                "With so little evidence the prior shrinks log_ratio, often to a third of a true "
                "difference, and many of the words may be chance. Report the intervals."
            )
        return table.iloc[words].assign(**{name: errors[name] for name in ("se", "lower", "upper")})

    def _by_group(self, codes: Any, topics: int | slice) -> np.ndarray:
        return normalised(self.estimates["topic_word_by_group"][codes, topics].astype(float))

"""One regression across seeds and numbers of topics."""

import re
import warnings
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

import topica
from topica.analysis.alignment import align_topics
from topica.analysis.effect_sample import Sample
from topica.analysis.effects import check_options, estimate_effect
from topica.analysis.inputs import check_model_and_corpus, provenance
from topica.analysis.similarity import resolve
from topica.corpus import Corpus
from topica.corpus.messages import some, warn
from topica.display import cards
from topica.fitted.fit import Fit
from topica.fitted.intervals import interval_columns
from topica.fitted.topics import check_count

_RESULTS = ["estimate", "se", "lower", "upper", "p_value"]


@dataclass(frozen=True, eq=False)
class Robustness:
    """What `robustness` found.

    Attributes
    ----------
    table : DataFrame
        For each `topic` of `fit`, with its `name`, and each `term`: the pooled `estimate`, `se`,
        `lower` and `upper`; and the numbers of runs that `matched` the topic, left it `unmatched`,
        gave the pooled estimate's sign (`same_sign`), and also excluded zero (`significant`).
    runs : DataFrame
        The same rows for each `num_topics` and `seed`: whether the topic was `matched`, its number
        there (`run_topic`), their `similarity`, and that run's columns of `Effects.table`.
    fit : Fit
        The reference, whose topics the rows follow.
    """

    table: pd.DataFrame
    runs: pd.DataFrame = field(repr=False)
    fit: Fit = field(repr=False)
    _level: float = field(repr=False)

    def __repr__(self) -> str:
        return cards.printable_lines(f"{self._describe()}\n{self.table}")

    def _repr_html_(self) -> str:
        tables = {"Pooled effects": cards.cells(self.table)}
        return cards.to_html(cards.Card("Robustness", [self._describe()], tables))

    def plot(self, term: str | None = None, topics: Any = None, *, ax: Any = None) -> Any:
        """Draw each run's estimate and the pooled interval, as `topica.plots.robustness` does."""
        return topica.plots.robustness(self, term, topics, ax=ax)

    def _describe(self) -> str:
        runs = self.runs[["num_topics", "seed"]].drop_duplicates()
        sizes = ", ".join(map(str, runs["num_topics"].unique()))
        return f"Effects pooled over {len(runs)} fits with {sizes} topics."


def robustness(
    model: Any,
    corpus: Corpus,
    formula: str,
    *,
    seeds: Iterable[int] = range(5),
    num_topics: Iterable[int] | None = None,
    threshold: float | None = None,
    link: str = "identity",
    weights: str | None = None,
    cluster: str | None = None,
    level: float = 0.95,
    progress: bool | None = None,
    **fit_options: Any,
) -> Robustness:
    """Fit a model for each seed and number of topics, and pool each topic's effects.

    Each run's topics are matched one to one with a reference fit's. Rubin's (1987) rules pool the
    runs that have a match, so the interval includes their disagreement.

    Parameters
    ----------
    model : model or fit
        A fit to `corpus` is the reference, and its model is refitted. Otherwise the reference is
        the first seed's run at the number of topics nearest to the model's own.
    corpus : Corpus
    formula : str
    seeds : list of int
    num_topics : list of int, optional
        By default the model's own.
    threshold : float, optional
        The cosine that a match must exceed, as in `align_topics`.
    link, weights, cluster, level
        As in `estimate_effect`.
    progress : bool, optional
        Whether to show a bar; by default only on a terminal.
    **fit_options
        Passed to each ``fit``. ``method="svi"`` is several times as quick as the default.

    Returns
    -------
    Robustness
    """
    from tqdm import tqdm

    reference = model if isinstance(model, Fit) else None
    model = model if reference is None else reference.model
    check_model_and_corpus(model, corpus, fit_options)
    if reference is not None and provenance(reference)["corpus"] != corpus._fingerprint():
        raise ValueError("The fit was not made from this corpus. Pass its own, or pass a model.")
    sizes = _numbers([model.num_topics] if num_topics is None else num_topics, "num_topics", 2)
    seeds = _numbers(seeds, "seeds", 0)
    models = {(k, seed): model._replace(num_topics=k, seed=seed) for k in sizes for seed in seeds}
    if len(models) < 2:
        raise ValueError("robustness compares several fits: give more seeds or numbers of topics.")
    threshold = resolve("cosine", threshold)[1]
    check_options(link=link, level=level)
    metadata = corpus.metadata
    sample = Sample.of(metadata.index, metadata, formula, None, weights, cluster)
    residual_df = sample.regression(True, link).residual_df
    if not sample.design.columns:
        raise ValueError(f"The formula {formula!r} has no covariate, so there is no effect.")

    own = min(sizes, key=lambda k: abs(k - model.num_topics)), seeds[0]
    options: dict[str, Any] = {"link": link, "weights": weights, "cluster": cluster, "level": level}
    tables, order = {}, sorted(models, key=lambda run: run != own)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        for run in tqdm(order, "robustness", disable=None if progress is None else not progress):
            fit = models[run].fit(corpus, progress=False, **fit_options)
            reference = fit if reference is None else reference
            effects = estimate_effect(fit, formula, **options).table.query("term != 'Intercept'")
            tables[run] = _match(reference, fit, effects, threshold)
    _warn_once_each([str(warning.message) for warning in caught], len(models))
    assert reference is not None
    runs = pd.concat({run: tables[run] for run in models}, names=["num_topics", "seed", None])
    runs = runs.reset_index(["num_topics", "seed"]).sort_values("topic", kind="stable")
    runs = runs[["topic", "term", *runs.columns.drop(["topic", "term"])]].reset_index(drop=True)
    table = pd.DataFrame(
        {"topic": topic, "name": reference.topic_names[topic], "term": term}
        | _pool(rows, residual_df, level)
        for (topic, term), rows in runs.groupby(["topic", "term"], sort=False)
    )
    return Robustness(table, runs, reference, level)


def _numbers(values: Any, name: str, least: int) -> list[int]:
    if not isinstance(values, Iterable) or not (values := list(values)):
        raise ValueError(f"{name} lists whole numbers, such as [10, 15, 20]; got {values!r}.")
    numbers = [check_count(value, f"Each of {name}", least) for value in values]
    if len(set(numbers)) < len(numbers):
        raise ValueError(f"{name} repeats a number, which would count twice: {some(numbers, 20)}.")
    return numbers


def _warn_once_each(messages: list[str], num_runs: int) -> None:
    """Warnings that differ only in their numbers are one."""
    kinds: dict[str, list[str]] = {}
    for message in messages:
        kinds.setdefault(re.sub(r"[\d., ]", "", message), []).append(message)
    for first, *others in kinds.values():
        warn(f"In {min(1 + len(others), num_runs)} of {num_runs} runs: {first}")


def _match(reference: Fit, fit: Fit, effects: pd.DataFrame, threshold: float) -> pd.DataFrame:
    """A run's rows of `effects` under the reference's numbers; NaN for a topic without a match."""
    alignment = align_topics(reference, fit, threshold=threshold)
    pairs = alignment.aligned
    pairs = pairs[~reference._dead()[pairs["topic_a"]] & ~fit._dead()[pairs["topic_b"]]]
    partner, similarity = np.full(reference.num_topics, -1), alignment.similarity.max(1)
    partner[pairs["topic_a"]], similarity[pairs["topic_a"]] = pairs["topic_b"], pairs["similarity"]
    terms = effects["term"].unique()
    topic = np.repeat(np.arange(reference.num_topics), len(terms))
    rows = pd.DataFrame(
        {
            "topic": topic,
            "term": np.tile(terms, reference.num_topics),
            "matched": partner[topic] >= 0,
            "run_topic": pd.Series(partner[topic], dtype="Int64").where(partner[topic] >= 0),
            "similarity": similarity[topic],
        }
    )
    results = effects.set_index(["topic", "term"])[_RESULTS]
    found = results.reindex(list(zip(partner[topic], rows["term"], strict=True)))
    return rows.join(found.reset_index(drop=True))


def _pool(runs: pd.DataFrame, residual_df: int, level: float) -> dict[str, Any]:
    """The runs share their documents, so their sampling variance is averaged and not divided."""
    found = runs.dropna(subset="estimate")
    count, estimate = len(found), found["estimate"].mean()
    between = found["estimate"].var() * (1 + 1 / count) if count > 1 else 0.0
    total = np.square(found["se"]).mean() + between
    share = between / total if total > 0 else 0.0
    df = min(1 / (share**2 / max(count - 1, 1) + (1 - share) ** 2 / residual_df), residual_df)
    columns = interval_columns(estimate, se=np.sqrt(total), df=df, level=level)
    agrees = np.sign(found["estimate"]) == np.sign(estimate)
    return {name: x.item() for name, x in columns.items()} | {
        "matched": int(runs["matched"].sum()),
        "unmatched": int((~runs["matched"]).sum()),
        "same_sign": int(agrees.sum()),
        "significant": int((agrees & (found["lower"] * found["upper"] > 0)).sum()),
    }

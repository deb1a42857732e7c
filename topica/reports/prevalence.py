"""The report's views of who talks about what: each topic's share by each covariate."""

import warnings
from collections import Counter
from typing import Any

import numpy as np
import pandas as pd

from topica.analysis.effect_results import Effects
from topica.analysis.effect_views import check_effects, is_discrete
from topica.analysis.effects import estimate_effect
from topica.corpus.covariates.columns import as_level
from topica.corpus.text.segmentation import PARENT
from topica.display.cards import clipped
from topica.fitted.display import unmerged
from topica.fitted.topics import Topics

MAX_COVARIATES, MAX_LEVELS = 8, 60
View = dict[str, Any]


def prevalence_views(fit: Topics, effects: Effects | None) -> tuple[list[View], list[str]]:
    """A view for each covariate of `effects`, or else of the model's prior; and any cautions."""
    if effects is not None:
        check_effects(effects)
        if not np.array_equal(effects._fit.topic_word, fit.topic_word):
            raise ValueError("effects= was estimated from another fit than the one reported.")
    elif (formula := _prior_formula(fit)) is None:
        return [], []
    # The reader of the page needs these warnings, more than whoever makes it.
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        if effects is None:
            metadata: Any = fit._metadata
            cut = PARENT in metadata and 1 < metadata[PARENT].nunique() < len(metadata)
            try:
                effects = estimate_effect(fit, str(formula), cluster=PARENT if cut else None)
            except ValueError as error:
                return [], [f"Prevalence by covariate could not be estimated: {error}"]
        factors, columns = effects._design.factors, effects._design.columns
        drawn = [c for c in columns if c not in factors or len(factors[c].levels) <= MAX_LEVELS]
        views = [_view(fit, effects, column) for column in drawn[:MAX_COVARIATES]]
    cautions = [str(x.message) for x in caught if x.category is UserWarning]
    if absent := [column for column in columns if column not in drawn[:MAX_COVARIATES]]:
        cautions.append(
            f"Prevalence is not shown by {', '.join(absent)}: the page holds {MAX_COVARIATES} "
            f"covariates, each of up to {MAX_LEVELS} levels."
        )
    return views, list(dict.fromkeys(cautions))


def _prior_formula(fit: Topics) -> str | None:
    """The formula of the prior on documents' shares, in a user's program too."""
    record = getattr(unmerged(fit), "_record", None)
    if record is None or fit._signed or fit._metadata is None:
        return None
    usable = fit._prior_columns & set(fit._metadata.columns)
    designs = [c for c in record.covariates.values() if c.kind == "design" and c.columns]
    return next((design.key for design in designs if set(design.columns) <= usable), None)


def _view(fit: Topics, effects: Effects, column: str) -> View:
    table = effects.predict([column])
    values = table.iloc[: len(table) // len(effects._shown), 1]
    data: list[Any] = [None] * fit.num_topics
    for key, part in table.groupby("topic", sort=False):
        shares = part[["estimate", "lower", "upper"]].to_numpy(float)
        if len(topics := effects._shown[key]) == 1 and np.isfinite(shares).all():
            data[topics[0]] = shares.clip(0, 1).round(4).tolist()
    others = [name for name in effects._design.columns if name != column]
    note = f"The topic's expected share of a document, with {100 * effects._level:g}% intervals."
    if others:
        note += f" It is adjusted for {', '.join(others)}, so it can differ from a plain average."
    view = {"title": f"Prevalence by {clipped(column, 60)}", "note": note, "data": data}
    if is_discrete(effects, column):
        labels = [clipped(str(value).removesuffix(" 00:00:00"), 40) for value in values]
        counts = Counter(map(as_level, effects._data[column]))
        sizes = [counts[as_level(value)] for value in values]
        name = clipped(column, 60)
        return view | {"kind": "levels", "column": name, "labels": labels, "sizes": sizes}
    dates = pd.api.types.is_datetime64_any_dtype(values)
    if dates:
        values = (values - pd.Timestamp(0, tz=values.dt.tz)) / pd.Timedelta(milliseconds=1)
    elif pd.api.types.is_timedelta64_dtype(values):
        values, view["title"] = values / pd.Timedelta(days=1), f"{view['title']}, in days"
    return view | {"kind": "curve", "x": values.astype(float).tolist(), "dates": dates}

"""What the figures, tables and reports of `estimate_effect`'s result ask of it."""

from typing import Any

import pandas as pd

from topica.analysis.effect_results import Effects


def check_effects(effects: Any) -> None:
    if not isinstance(effects, Effects):
        raise TypeError(f"Pass the result of estimate_effect, not {type(effects).__name__}.")


def is_discrete(effects: Effects, column: str) -> bool:
    """Whether a column of the formula is a factor, or has no values between its two."""
    design = effects._design
    if column in design.factors:
        return True
    return column in design.columns and effects._data[column].nunique() == 2


def chosen_outcomes(effects: Effects, topics: Any) -> list[Any]:
    """The values of the `topic` column that a user's numbers or names stand for; by default all."""
    shown = effects._shown
    if topics is None:
        return list(shown)
    asked = topics if pd.api.types.is_list_like(topics) else [topics]
    keys = [t if isinstance(t, str) and t in shown else effects._fit.topic_number(t) for t in asked]
    if not keys or not set(keys) <= set(shown):
        raise ValueError(f"These effects cover the topics {list(shown)}, not {topics!r}.")
    return list(dict.fromkeys(keys))

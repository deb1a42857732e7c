"""Where a fit starts: every form of `init=` and `default_init`, as the driver's one `Start`."""

import hashlib
import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from topica.corpus import Corpus
from topica.fitted.record import Record
from topica.fitted.spec import ModelSpec
from topica.fitted.topics import Topics
from topica.inference.init import strategies
from topica.inference.init.strategies import Start
from topica.inference.tracing.plan import Plan

NAMES = tuple(strategies.STRATEGIES)
GIVEN = "given topics"  # in a provenance, any start that has no name
_FORMS = f"one of {NAMES}, a fit, an array of numbers or a function of (corpus, num_topics, seed)"


class Choice(NamedTuple):
    """A checked start, whose costly part may be still to come."""

    label: str  # for the provenance
    identity: str | None  # for a checkpoint; None stands for the model's own procedure
    build: Callable[[], Start]

    def placeholder(self) -> Start:
        """The cheapest start of the same kind, for a checkpoint to overwrite."""
        named = self.label != GIVEN
        return lambda *args: strategies.init_to_random(*args)._replace(exchangeable=named)


def choose(
    init: Any,
    model: ModelSpec,
    corpus: Corpus,
    plan: Plan,
    fit_simpler: Callable[[ModelSpec], Topics],
) -> Choice:
    """The start that `init` asks for, or else the model's. `corpus` is the prepared one."""
    default = model._default_start()
    init = default if init is None else init
    if callable(init) and init == default:
        # It may be a whole fit, which one that resumes from a checkpoint can skip.
        def build() -> Start:
            if _accepts(init, model.num_topics, seed=model.seed):
                topics = fit_simpler(init(model.num_topics, seed=model.seed))
            else:
                topics = init(corpus, model.num_topics, model.seed)
            return _given(topics, model, corpus, plan).build()

        return Choice(GIVEN, None, build)
    if callable(init) and _accepts(init, corpus, model.num_topics, model.seed):
        init = init(corpus, model.num_topics, model.seed)
    return _given(init, model, corpus, plan)


def continuing(earlier: Record) -> Choice:
    """The start at an earlier fit's posterior."""
    weights = np.array(earlier.topic_word)
    return Choice(GIVEN, None, lambda: strategies.init_to_topics(weights, {}, earlier.factors))


def _given(init: Any, model: ModelSpec, corpus: Corpus, plan: Plan) -> Choice:
    """From a name, a fit, a DataFrame or an array."""
    if isinstance(init, str):
        if init not in NAMES:
            raise ValueError(f"init must be {_FORMS}, not {init!r}")
        return Choice(init, init, lambda: strategies.STRATEGIES[init])
    weights = _weights(init, corpus.vocabulary, plan.signed)
    room = plan.num_topics(model.num_topics)
    if len(weights) > room or (len(weights) < room and not plan.moves):
        raise ValueError(f"init has {len(weights)} topics, and the program has {room}")

    def build() -> Start:
        values = model.first_values(corpus, init) if _is_fit_to(init, corpus) else {}
        return strategies.init_to_topics(weights, values)

    return Choice(GIVEN, hashlib.sha256(weights.tobytes()).hexdigest(), build)


def _weights(init: Any, vocabulary: list[str], signed: bool) -> np.ndarray:
    """(K, V) over this vocabulary, checked."""
    if isinstance(init, Topics):
        init = pd.DataFrame(init.topic_word, columns=init.vocabulary)
    if isinstance(init, pd.DataFrame) and init.columns.inferred_type == "string":
        if not init.columns.isin(vocabulary).any():
            raise ValueError("the topics given as init share no word with this corpus")
        init = init.reindex(columns=vocabulary, fill_value=0)
    try:
        weights = np.array(init, float)
    except (TypeError, ValueError):
        raise TypeError(f"init must be {_FORMS}, not this {type(init).__name__}") from None
    if weights.ndim != 2 or weights.shape[1] != len(vocabulary):
        raise ValueError(f"init must have shape (topics, {len(vocabulary)}), not {weights.shape}")
    if not np.isfinite(weights).all() or not weights.any(1).all():
        raise ValueError("init must be finite, with some weight in every topic")
    if not signed and (weights < 0).any():
        raise ValueError("init must not be negative")
    return weights


def _is_fit_to(init: Any, corpus: Corpus) -> bool:
    return (
        isinstance(init, Topics)
        and init.doc_ids.equals(corpus.metadata.index)
        and init.vocabulary == corpus.vocabulary
    )


def _accepts(function: Callable[..., Any], *args: Any, **keywords: Any) -> bool:
    try:
        inspect.signature(function).bind(*args, **keywords)
    except (TypeError, ValueError):
        return False
    return True

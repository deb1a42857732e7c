"""The contract that every model keeps, as a test for your own."""

import os
import tempfile
import warnings
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from functools import partial
from itertools import combinations
from pathlib import Path
from typing import Any
from unittest import mock

import jax
import numpy as np
import pandas as pd
from scipy.linalg import subspace_angles
from scipy.optimize import linear_sum_assignment

from topica.corpus import Corpus
from topica.fitted import fitting
from topica.fitted.fit import Fit
from topica.fitted.model import Model
from topica.inference.data import schedules
from topica.inference.init.topics import find_holder
from topica.inference.problem import Stop
from topica.inference.runtime import compilation
from topica.inference.search.symmetry import Symmetry
from topica.inference.tracing.program import exclusive
from topica.loading import load

__all__ = ["check_model"]

_RECOVERY = 0.9  # the least mean cosine between planted and recovered topics
_LEAST_GAIN = 0.01  # clear topics gain about 0.5
_LARGEST_ERROR = 0.7  # a position's error over the positions' spread, which the prior has at 1
_MOST_SWAPS = 6


def check_model(
    model: Model,
    corpus: Corpus | Mapping[str, Corpus] | None = None,
    *,
    skip: Collection[str] = (),
) -> None:
    """Fit a model several times, and raise AssertionError at the first promise that it breaks.

    Parameters
    ----------
    model : Model
        Best with a few topics.
    corpus : Corpus or dict of Corpus, optional
        Small, with clear topics and the metadata that the program reads. By default one is planted.
        If its `truth` has a "topic_word", as a simulated one's does, the fit must find them.
    skip : collection of str
        Checks to leave out: "seeds", "transform", "saving", "recovery", "nuts" or "lowering";
        or "refits", the part of "recovery" that fits the model again.
    """
    if not isinstance(model, Model):
        raise TypeError(f"check_model takes a Model, such as topica.Model(program), not {model!r}")
    checks: dict[str, Callable[[Fit, Corpus], None]] = {
        "seeds": _seeds,
        "transform": _transform,
        "saving": partial(_saving, transform="transform" not in skip),
        "recovery": _recovery,
        "refits": _refits,
        "nuts": _nuts,
        "lowering": _lowering,
    }
    if isinstance(skip, str) or not set(skip) <= set(checks):
        raise ValueError(f"skip takes a list of names from {list(checks)}, not {skip!r}")
    skip = {*skip, *["refits"] * ("recovery" in skip)}
    corpus = _planted(model.num_topics) if corpus is None else corpus
    corpus = Corpus.stack(corpus) if isinstance(corpus, Mapping) else corpus
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The fit did not converge|The truncation binds")
        fit = model.fit(corpus, progress=False)
        _arrays(fit, corpus)
        for name, check in checks.items():
            if name not in skip:
                check(fit, corpus)


def _planted(num_topics: int) -> Corpus:
    """Each topic has six words of its own."""
    rng = np.random.default_rng(0)
    topics = np.kron(np.eye(num_topics), np.arange(3, 9)) + 0.5 / num_topics
    shares = rng.dirichlet(np.full(num_topics, 0.2), 20 * num_topics)
    topics /= topics.sum(1, keepdims=True)
    words = [f"word{i}" for i in range(topics.shape[1])]
    corpus = Corpus.from_matrix(rng.multinomial(80, shares @ topics), words)
    corpus.truth = {"topic_word": topics}
    return corpus


def _require(holds: Any, promise: str) -> None:
    if not holds:
        raise AssertionError(f"the model breaks the contract: {promise}")


def _rows(fit: Fit, name: str, array: np.ndarray, shape: tuple[int, int]) -> None:
    _require(array.shape == shape, f"{name} must have shape {shape}, not {array.shape}")
    _require(np.isfinite(array).all(), f"{name} must be finite")
    shares = (array >= 0).all() and np.allclose(array.sum(1), 1)
    _require(fit._signed or shares, f"each row of {name} must be shares that sum to 1")


def _arrays(fit: Fit, corpus: Corpus) -> None:
    _require(fit._record.stop is not Stop.DIVERGED, f"the fit {fit.stop_reason}")
    record = fit._record  # a model without topics shows neither array
    _rows(fit, "topic_word", record.topic_word, (fit.num_topics, len(corpus.vocabulary)))
    _rows(fit, "doc_topic", record.doc_topic, (len(corpus), fit.num_topics))
    if (positions := _positions(fit)) is not None:
        _require(np.isfinite(positions).all(axis=None), "positions must be finite")


def _positions(fit: Any) -> pd.DataFrame | None:
    """A result without topics has positions, and some have both."""
    table = getattr(fit, "positions", None)
    return table if isinstance(table, pd.DataFrame) and {"estimate", "se"} <= {*table} else None


def _alike(a: Fit, b: Fit, tolerance: float = 0) -> bool:
    first, second = a._record.topic_word, b._record.topic_word
    return first.shape == second.shape and np.allclose(first, second, 0, tolerance)


def _seeds(fit: Fit, corpus: Corpus) -> None:
    models = [fit.model._replace(seed=fit.model.seed + step) for step in (0, 0, 1)]
    brief: dict[str, Any] = {"num_warmup": 30, "num_samples": 30, "progress": False}
    fit, same, other = (model.fit(corpus, **brief) for model in models)
    # An accelerator adds in no fixed order.
    tolerance = 0 if jax.default_backend() == "cpu" else 2e-2
    _require(_alike(same, fit, tolerance), "the same seed must give the same fit")
    if other.history.equals(fit.history) and fit.model.default_init == "anchors":
        # Anchors find topics that share no word exactly, whatever the seed.
        fit, other = (model.fit(corpus, init="random", **brief) for model in models[1:])
    # Two starts may reach the very same clusters, but not by the same passes.
    differs = not (_alike(other, fit) and other.history.equals(fit.history))
    _require(differs or fit.model.default_init == "svd", "another seed must give another start")


def _applied(fit: Any, corpus: Corpus) -> np.ndarray:
    """What a fit says of new documents: their shares, or without topics their positions."""
    if fit._has_topics:
        return np.asarray(fit.transform(corpus))
    return _coordinates(fit.score(corpus)).to_numpy()


def _applies(fit: Fit) -> bool:
    return fit._has_topics or hasattr(type(fit), "score")


def _coordinates(positions: pd.DataFrame) -> pd.DataFrame:
    """The estimates, with a column for each dimension."""
    count = positions["dimension"].nunique() if "dimension" in positions else 1
    estimates = positions["estimate"].to_numpy().reshape(count, -1).T
    return pd.DataFrame(estimates, positions.index[: len(estimates)])


def _transform(fit: Fit, corpus: Corpus) -> None:
    if not _applies(fit):
        return
    found, positions = _applied(fit, corpus), _positions(fit)
    if positions is not None and not fit._has_topics:
        names = corpus.metadata.get(positions.index.name, corpus.metadata.index)
        # One document says less than all of an author's.
        fitted, slack = _coordinates(positions).loc[names].to_numpy(), 0.5
    else:
        fitted, slack = fit._record.doc_topic, 0.2
        _rows(fit, "transform's result", found, fitted.shape)
    size = np.abs(fitted).sum(1).mean()
    near = np.abs(found - fitted).sum(1).mean() < slack * size
    _require(near, "transform must give the fitted documents nearly their fitted shares")
    backwards = corpus.subset(np.arange(len(corpus))[::-1])
    if fit._record.parents is None:  # passages need the tokens, which a matrix lacks
        backwards = Corpus._from_parts(
            backwards.counts[:, ::-1].sorted_indices(), corpus.vocabulary[::-1], backwards.metadata
        )
    alike = np.allclose(_applied(fit, backwards)[::-1], found, 0, 0.01 * size)
    _require(alike, "transform must not depend on the order of documents or of words")


def _saving(fit: Fit, corpus: Corpus, transform: bool) -> None:
    with tempfile.TemporaryDirectory() as folder:
        fit.save(path := Path(folder) / "fit.topica")
        bare = load(path)
        loaded = bare if fit._provenance["built_in"] else load(path, program=fit.model)
    names = ["vocabulary", "doc_ids", "topic_names"]
    names += ["positions"] * (_positions(fit) is not None)
    names += ["topic_word", "doc_topic"] * fit._has_topics
    for name in names:
        owner = loaded if name == "positions" else bare
        kept = np.array_equal(getattr(owner, name), getattr(fit, name))
        _require(kept, f"a file must keep {name}")
    _require(loaded.summary() == fit.summary(), "a loaded fit must read as the saved one did")
    if transform and _applies(fit):
        alike = np.allclose(_applied(loaded, corpus), _applied(fit, corpus), 1e-3, 1e-3)
        _require(alike, "a loaded fit must transform as the saved one did")


def _recovery(fit: Fit, corpus: Corpus) -> None:
    """What needs no further fit. A model that learns nothing would recover its own simulation."""
    record, truth = fit._record, (corpus.truth or {}).get("topic_word", np.zeros(0))
    if (positions := _positions(fit)) is not None and not fit._has_topics:
        learned = positions["se"].median() < _LARGEST_ERROR * positions["estimate"].std()
        _require(learned, "a fit must recover positions that differ by more than their errors")
    elif fit.num_topics > 1 and not fit._signed:
        gain = _gain(record.doc_topic, record.topic_word, corpus)
        _require(
            gain >= _LEAST_GAIN,
            f"a fit must recover topics that predict the words better than their frequencies do, "
            f"by {_LEAST_GAIN} nats a token, not {gain:.4f}",
        )
    if fit._has_topics and np.shape(truth)[1:] == record.topic_word.shape[1:]:
        _require_topics(np.asarray(truth), fit, "planted")


def _gain(shares: np.ndarray, topics: np.ndarray, corpus: Corpus) -> float:
    """At the best blend with the frequencies, which stand for any background topic."""
    counts = corpus.counts.tocoo()
    frequencies = corpus.counts.sum(0)[counts.col] / counts.sum()
    ratios = (shares[counts.row] * topics.T[counts.col]).sum(1) / frequencies
    parts = np.linspace(0.05, 0.95, 10)
    return max(float(np.average(np.log1p(x * (ratios - 1)), weights=counts.data)) for x in parts)


def _require_topics(planted: np.ndarray, fit: Fit, origin: str) -> np.ndarray:
    """Unless they are signed, the fit's topic for each of the `planted`, as far as it has one."""
    pair = planted, fit._record.topic_word
    planted, found = (x / np.linalg.norm(x, axis=1, keepdims=True) for x in pair)
    rows, order = linear_sum_assignment(planted @ found.T, maximize=True)
    cosines = (planted @ found.T)[rows, order]
    if fit._signed:  # identified only up to a rotation
        cosines = np.cos(subspace_angles(planted.T, found.T))
    score = cosines.sum() / len(planted)  # a topic that was not found counts as zero
    _require(
        score >= _RECOVERY,
        f"a fit must recover {origin} topics at cosine {_RECOVERY}, not {score:.2f}",
    )
    return np.asarray(order)


def _refits(fit: Fit, corpus: Corpus) -> None:
    """Simulated from the posterior, since a vague prior plants nothing that can be found."""
    simulated = fit.simulate()
    _require(simulated.counts.shape == corpus.counts.shape, "simulate must keep the corpus's shape")
    _require((simulated.counts != corpus.counts).nnz, "simulate must draw new words")
    again = fit._refit(simulated)
    order = _require_topics(fit._record.topic_word, again, "simulated")
    if (planted := _positions(fit)) is not None and (found := _positions(again)) is not None:
        # The least canonical correlation, which for one dimension is Pearson's.
        spaces = (_coordinates(x).to_numpy() for x in (planted, found))
        score = np.cos(subspace_angles(*spaces)).min()
        _require(
            score >= _RECOVERY,
            f"a fit must recover simulated positions at r = {_RECOVERY}, not {score:.2f}",
        )
    kinds = _kinds(fit, corpus)
    swaps = [(a, b) for a, b in combinations(range(len(kinds)), 2) if kinds[a] != kinds[b]]
    places = np.arange(len(kinds))
    others = [np.select([places == a, places == b], [b, a], places) for a, b in swaps[:_MOST_SWAPS]]
    _require_places(fit, corpus, others)
    if len(order) == len(kinds) and (kinds[order] != kinds).any():
        _require_places(again, simulated, [order])


def _kinds(fit: Fit, corpus: Corpus) -> np.ndarray:
    """A number that exchangeable topics share; or none, if the topics are no start of a refit."""
    traced = fitting._trace(fit.model, corpus, None)
    plan, data, size = traced.plan, traced.data, fit.num_topics
    unused = plan.general and find_holder(plan, (size, corpus.num_words)) is None
    if unused or plan.moves or plan.signed or plan.num_topics(fit.model.num_topics) != size:
        return np.zeros(0, int)
    schedule = schedules.choose(plan, data, schedules.block_size(plan, data, None), size, 0)
    return Symmetry(traced.task, plan, schedule.batches.blocks[0]).kinds(size)


def _require_places(fit: Fit, corpus: Corpus, orders: list[np.ndarray]) -> None:
    """The program's own objective must not prefer the fit's topics in any of these orders."""

    def objectives(order: Any) -> np.ndarray:
        refit = fit._refit(corpus, init=fit._record.topic_word[order])
        return np.asarray(refit.history["objective"][-10:])

    own = objectives(slice(None)) if orders else np.zeros(1)
    for order in orders:
        gain = objectives(order).max() - own.max()
        _require(
            gain < 3 + 3 * np.std(np.diff(own)) + 1e-3 * abs(own[-1]),
            f"a fit must recover topics in their own places, but in the order {order.tolist()} "
            f"its objective is {gain:.0f} higher",
        )


def _nuts(fit: Fit, corpus: Corpus) -> None:
    sampled = fit.model.fit(
        corpus, method="nuts", num_warmup=14, num_samples=6, num_chains=2, progress=False
    )
    _arrays(sampled, corpus)
    for name, draws in sampled.draws(12).items():
        _require(np.isfinite(draws).all(), f"NUTS's draws of {name!r} must be finite")
        latent = name in sampled.plan.index
        _require(not latent or np.ptp(draws, axis=0).any(), f"NUTS must move site {name!r}")


class _Traced(Exception):
    """The sampler's step has been asked for, and need not be compiled to be lowered."""


def _lowering(fit: Fit, corpus: Corpus) -> None:
    portable = mock.patch.dict(os.environ, TOPICA_KERNEL="jax")  # as an accelerator would run it
    steps, executable = dict[Any, Any](), compilation.executable

    def record(key: Any, *call: Any, **options: Any) -> Any:
        steps[key] = call
        if key[0] == "gibbs":
            raise _Traced
        return executable(key, *call, **options)

    method = "gibbs" if "sampler" in fit.plan else "svi"
    with portable, mock.patch.object(compilation, "executable", record), suppress(_Traced):
        fit.model.fit(corpus, method=method, max_passes=1, progress=False)
    _require(steps, "a fit must run compiled steps")
    for function, *args in steps.values():
        try:
            with portable, exclusive():
                step = jax.jit(lambda *a, f=function: jax.tree.leaves(f(*a)))
                jax.export.export(step, platforms=["cuda", "tpu"])(*compilation.abstract(args))
        except (NotImplementedError, ValueError) as error:
            _require(False, f"its steps must lower for CUDA and TPU: {error}")

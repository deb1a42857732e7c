"""Running the driver for a model, and assembling the result."""

import dataclasses
import warnings
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from topica.corpus import Corpus, passages, stack
from topica.corpus.messages import warn
from topica.fitted import adapters
from topica.fitted.provenance import identity, provenance
from topica.fitted.record import Record
from topica.fitted.topics import Topics
from topica.inference import driver, loop
from topica.inference.checkpoint import Checkpoint
from topica.inference.data import blocks
from topica.inference.init import strategies
from topica.inference.options import Options
from topica.inference.problem import Problem, Result, Stop
from topica.inference.runtime import hosts
from topica.inference.tracing.docs import CorpusStats
from topica.inference.tracing.plan import Plan
from topica.inference.tracing.program import Site
from topica.inference.tracing.structure import float_type

if TYPE_CHECKING:
    from topica.fitted.fit import Fit
    from topica.fitted.model import Model

NAMES = tuple(strategies.STRATEGIES)


def fit(
    model: "Model", corpus: Corpus, options: Options, init: Any, earlier: "Fit | None" = None
) -> "Fit":
    """`earlier` is a fit to other documents over the same words, from which to go on."""
    documents, model = corpus, model._for(corpus)
    corpus, parents = prepared(model, documents)
    counts = corpus._rows
    lexicon = stack.lexicon(corpus.vocabulary, corpus._recipe, documents._sides)
    stats = CorpusStats(lexicon, np.asarray(counts.sum(1), float).mean())
    task = model._task(stats)
    plan = task.plan(counts.shape, {}, corpus.metadata)
    if model.adapter is None:
        adapters.check_default(plan.sites, counts.shape[1])
    data = blocks.Data.encode(counts, corpus.metadata, plan.structure)
    driver.check(plan, data, options)
    init = model.default_init if init is None else init
    staged = callable(init) and init == model.default_init
    first, init = init, init if staged else _start(init, corpus.vocabulary, plan.signed)
    arrays: dict[str, np.ndarray] = {}
    made, checkpoint = provenance(model, documents, options, init, arrays), None
    fixed = identity(made, plan, data, None if staged else init)
    hosts.require_same(plan, options.devices, fixed | {"max_passes": options.max_passes})
    if options.checkpoint is not None:
        checkpoint = Checkpoint(options.checkpoint, fixed, options.checkpoint_every)
    if checkpoint and checkpoint.resumes:
        init = "random"  # the cheapest, since it is overwritten
    elif staged:
        first = _first_fit(init(model.num_topics, seed=model.seed), corpus, options)
        init = _start(first, corpus.vocabulary, plan.signed)
    if earlier is not None:
        seen = earlier._provenance.get("earlier_documents", 0) + len(earlier.doc_ids)
        data, made = dataclasses.replace(data, seen=seen), made | {"earlier_documents": seen}

    if isinstance(init, str):
        start = strategies.STRATEGIES[init]
    else:
        rows = plan.num_topics(model.num_topics)
        if len(init) > rows or (len(init) < rows and not plan.moves):
            raise ValueError(f"init has {len(init)} topics, and the program has {rows}")
        same = isinstance(first, Topics) and first.doc_ids.equals(corpus.metadata.index)
        same = same and first.vocabulary == corpus.vocabulary
        values = model.first_values(corpus, first) if same else {}
        start = strategies.init_to_topics(
            init, values, earlier._record.factors if earlier else None
        )
    adapt = partial(adapters.adapt_all, model.adapter, signed=plan.signed)
    solved = driver.fit(Problem(task, plan, data, options, model.seed, start, adapt, checkpoint))
    with loop.uninterrupted():
        record = _record(corpus, plan, solved, made)
        record = dataclasses.replace(
            record,
            doc_topic=passages.pooled(record.doc_topic, parents, record.lengths),
            parents=parents,
            parent_metadata=None if parents is None else documents.metadata.copy(),
            sides=documents._sides,
            arrays=arrays,
        )
        result = model.result_type(record, model, options)
    result._fitted_as = float_type(), plan.structure.identity
    if not record.converged and earlier is None and hosts.leads():
        warn(f"The fit did not converge: {record.stop_reason}.")
    return result


def prepared(model: "Model", documents: Corpus) -> tuple[Corpus, np.ndarray | None]:
    """The rows that the program sees; and if the model cut them, each one's document."""
    rows = model.prepare(documents)
    parents = None if rows._parents is documents._parents else rows._parents
    if (len(rows) if parents is None else parents[-1] + 1) != len(documents):
        raise ValueError(
            "prepare must keep the corpus's rows, or return corpus.passages(...) as it is"
        )
    return rows, parents


def _first_fit(model: "Model", corpus: Corpus, options: Options) -> "Fit":
    """A simpler model's fit, to start from. It need not have converged."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The fit did not converge")
        kept = "batch_size", "progress", "devices"
        own = Options(**{name: getattr(options, name) for name in kept})
        first = fit(model, corpus, own, None)
    if first._record.stop is Stop.INTERRUPTED:
        raise KeyboardInterrupt
    return first


def prior_name(site: Site) -> str:
    return site.family.__name__ if site.family else "param"


def _record(corpus: Corpus, plan: Plan, result: Result, made: dict[str, Any]) -> Record:
    counts, kinds = corpus._rows, {n: plan.sites[n].kind for n in result.estimates}
    passes = pd.RangeIndex(1, len(result.objectives) + 1, name="pass")
    return Record(
        topic_word=result.topic_word,
        doc_topic=result.doc_topic,
        signed=plan.signed,
        vocabulary=list(corpus.vocabulary),
        recipe=corpus._recipe,
        word_counts=np.asarray(counts.sum(0), float),
        lengths=np.asarray(counts.sum(1), float),
        metadata=corpus.metadata.copy(),
        covariates=dict(plan.structure.program.covariates),
        prior_columns=_prior_columns(plan),
        kinds=kinds,
        local=frozenset(name for name, site in plan.all_sites.items() if site.local),
        factors=result.factors,
        estimates=result.estimates,
        diverging=result.diverging,
        plan=_plan_table(plan, sampled=result.diverging is not None),
        history=pd.DataFrame({"objective": list(result.objectives)}, passes, dtype=float),
        converged=result.stop is Stop.CONVERGED,
        stop_reason=result.reason,
        stop=result.stop,
        provenance=made,
    )


def _start(init: Any, vocabulary: list[str], signed: bool) -> Any:
    """The name of a start, or its (K, V) weights over this vocabulary."""
    if isinstance(init, str):
        if init not in NAMES:
            raise ValueError(f"init must be one of {NAMES}, a fit or an array, not {init!r}")
        return init
    if isinstance(init, Topics):
        init = pd.DataFrame(init.topic_word, columns=init.vocabulary)
    if isinstance(init, pd.DataFrame) and init.columns.inferred_type == "string":
        if not init.columns.isin(vocabulary).any():
            raise ValueError("the topics given as init share no word with this corpus")
        init = init.reindex(columns=vocabulary, fill_value=0)
    try:
        weights = np.array(init, float)
    except (TypeError, ValueError):
        raise TypeError(
            f"init must be one of {NAMES}, a fit or an array of numbers, not this "
            f"{type(init).__name__}"
        ) from None
    if weights.ndim != 2 or weights.shape[1] != len(vocabulary):
        raise ValueError(f"init must have shape (topics, {len(vocabulary)}), not {weights.shape}")
    if not np.isfinite(weights).all() or not weights.any(1).all():
        raise ValueError("init must be finite, with some weight in every topic")
    if not signed and (weights < 0).any():
        raise ValueError("init must not be negative")
    return weights


def _plan_table(plan: Plan, sampled: bool) -> pd.DataFrame:
    rows = {}
    for name, route in plan.routes.items():
        site = plan.sites[name]
        how = str(route), plan.reasons[name]
        if sampled:
            how = ("nuts", "") if site.kind == "latent" else ("fixed", "held at its SVI estimate")
        rows[name] = ("document" if site.local else "global", prior_name(site), *how)
    columns = ["scope", "prior", "route", "reason"]
    return pd.DataFrame.from_dict(rows, orient="index", columns=columns).rename_axis("site")


def _prior_columns(plan: Plan) -> frozenset[str]:
    local = [name for name, site in plan.sites.items() if site.local and site.kind == "latent"]
    inputs = set().union(*map(plan.structure.inputs, local))
    if plan.structure.topics_shape:
        inputs |= plan.feeding("shares")
    covariates = plan.structure.program.covariates
    return frozenset(c for key in inputs & set(covariates) for c in covariates[key].columns)

"""From a model and a corpus to a result. `_run` lists the steps, which follow it in order."""

import dataclasses
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from topica.corpus import Corpus, passages, stack
from topica.corpus.covariates.columns import listed
from topica.corpus.messages import warn
from topica.fitted import adapters, migrations, provenance, starts, unshrunk
from topica.fitted.record import SHARES, Provenance, Record, prior_name
from topica.fitted.spec import ModelSpec
from topica.fitted.topics import Topics
from topica.inference import driver, guard, loop
from topica.inference.checkpoint import Checkpoint, saved_header
from topica.inference.data.blocks import Data
from topica.inference.options import Options
from topica.inference.problem import Problem, Result, Stop
from topica.inference.runtime import hosts, memory, sharding, termination
from topica.inference.tracing.docs import CorpusStats
from topica.inference.tracing.plan import Plan
from topica.inference.tracing.structure import float_type
from topica.inference.tracing.task import Task


@dataclass(frozen=True)
class _Traced:
    """A model, traced on a corpus."""

    model: ModelSpec  # with its settings for this corpus
    documents: Corpus  # as they were given
    rows: Corpus  # as the program sees them
    parents: np.ndarray | None  # if the rows are passages, each one's document
    task: Task
    plan: Plan
    data: Data


def fit(model: ModelSpec, corpus: Corpus, options: Options, init: Any) -> Any:
    """The model's `result_type`, with a warning unless it converged."""
    if options.method == "auto" and hasattr(model.result_type, "partial_fit"):
        options = dataclasses.replace(options, method="svi")  # which alone it can go on from
    if options.checkpoint and (saved := saved_header(options.checkpoint)):
        model = migrations.as_checkpointed(model, saved)
        if migrations.version(model) == 1 and options.method == "auto":
            options = dataclasses.replace(options, method="svi")  # that fit's default
    with termination.guarding(unwinds=options.checkpoint is not None):
        result = _run(model, corpus, options, init)
    if not result._record.converged and hosts.leads():
        warn(f"The fit did not converge: {result._record.stop_reason}.")
    elif result._has_topics and not result._signed and hosts.leads():
        _warn_of_dead_topics(result)
    return result


def partial_fit(model: ModelSpec, corpus: Corpus, options: Options, earlier: Record) -> Any:
    """One pass over new documents, which have the words of the `earlier` fit."""
    options = dataclasses.replace(options, method="svi", max_passes=1, checkpoint=None)
    model = migrations.as_fitted(model, earlier)
    return _run(model, corpus, options, None, earlier)


def _warn_of_dead_topics(result: Any) -> None:
    """A model that infers its number of topics shows only those in use, however small."""
    dead = np.flatnonzero(result._dead())
    if len(dead) and "topic_rows" not in result._provenance:
        warn(
            f"Topics {listed(dead.tolist())} are dead: the documents hardly use them, and their "
            f"words mean little. The corpus may support only {result.num_topics - len(dead)} "
            "topics; fit fewer, or try another seed."
        )


def _run(
    model: ModelSpec,
    corpus: Corpus,
    options: Options,
    init: Any,
    earlier: Record | None = None,
    checkpoint: Checkpoint | None = None,
    as_start: bool = False,
) -> Any:
    """A fit that serves `as_start` of another is given its place in that one's `checkpoint`."""
    hosts.start_back_end()
    traced = _trace(model, corpus, earlier)
    task, plan = guard.confirm(traced.task, traced.plan, traced.data, traced.rows.metadata)
    traced = dataclasses.replace(traced, task=task, plan=plan)
    with hosts.taking_part(hosts.devices_for(traced.plan, options.devices)):
        return _fit_traced(traced, options, init, earlier, checkpoint, as_start)


def _fit_traced(
    traced: _Traced,
    options: Options,
    init: Any,
    earlier: Record | None,
    checkpoint: Checkpoint | None,
    as_start: bool,
) -> Any:
    model, plan, data = traced.model, traced.plan, traced.data
    driver.check(plan, data, options, model.num_topics)

    def fit_simpler(simpler: ModelSpec) -> Topics:
        return _fit_simpler(
            simpler, traced.rows, options, checkpoint and checkpoint.within("start")
        )

    if earlier is None:
        choice = starts.choose(init, model, traced.rows, plan, fit_simpler)
    else:
        choice = starts.continuing(earlier)
    origin, arrays = provenance.describe(model, traced.documents, options, choice.label, plan)
    if traced.task.general:
        origin["general_route"] = traced.task.general
    identity = provenance.identify(origin, plan, data, choice.identity)
    with sharding.over(hosts.devices_for(plan, options.devices)):
        checkpoint = _open_checkpoint(identity, options, checkpoint)
    start = choice.placeholder() if checkpoint and checkpoint.resumes else choice.build()

    adapt = partial(adapters.adapt_all, model.adapter, signed=plan.signed)
    result = driver.fit(
        Problem(traced.task, plan, data, options, model.seed, start, adapt, checkpoint)
    )

    with loop.uninterrupted():
        record = _record(traced, result, origin, arrays)
        if earlier is not None:
            record = _add_earlier(record, earlier, data.seen)
        fitted = model.result_type(record, model, options)
        if not as_start:
            _keep_statistics(fitted, traced, options)
    fitted._fitted_as = float_type(), plan.structure.identity
    return fitted


def _keep_statistics(fitted: Any, traced: _Traced, options: Options) -> None:
    """What results need of the counts, which a fit does not keep."""
    statistics = dict(fitted.count_statistics(traced.rows))
    size = options.batch_size or traced.data.num_docs
    with sharding.over(hosts.devices_for(traced.plan, options.devices)):
        shares = unshrunk.estimate_shares(fitted, traced.rows, traced.plan, size)
    if shares is not None:
        statistics[SHARES] = shares
    fitted._record.statistics.update(statistics)


def _trace(model: ModelSpec, documents: Corpus, earlier: Record | None) -> _Traced:
    model = model._for(documents)
    rows, parents = model._prepared(documents)
    counts = rows._rows
    lexicon = stack.lexicon(rows.vocabulary, rows._recipe, documents._sides)
    task = model._task(CorpusStats(lexicon, np.asarray(counts.sum(1), float).mean()))
    # An earlier posterior means what it did only under the same levels, knots and scaling.
    plan = task.plan(counts.shape, earlier.covariates if earlier else {}, rows.metadata)
    if model.adapter is None:
        adapters.check_default(plan.sites, counts.shape[1])
    memory.require_covariates(plan, counts.shape[0])
    data = Data.encode(counts, rows.metadata, plan.structure)
    if earlier is not None:
        _check_continuable(plan, data, earlier)
        seen = earlier.provenance.get("earlier_documents", 0) + len(earlier.lengths)
        data = dataclasses.replace(data, seen=seen)
    return _Traced(model, documents, rows, parents, task, plan, data)


def _check_continuable(plan: Plan, data: Data, earlier: Record) -> None:
    """Only the streamed schedule lets new documents stand for earlier ones too."""
    resized = [
        name
        for name in plan.routes
        if not plan.sites[name].local
        and plan.sites[name].shape != np.shape(earlier.estimates.get(name, ()))
    ]
    obstacles = {
        "is fitted by black-box SVI": plan.general,
        "has closed-form updates, which need all the documents": plan.closed_form,
        "chooses its topics from all the documents": plan.moves
        or "topic_rows" in earlier.provenance,
        "cuts its blocks by docs.groups": data.groups is not None,
        f"gives {resized} another shape for these documents": resized,
    }
    for obstacle, applies in obstacles.items():
        if applies:
            raise ValueError(
                f"this program {obstacle}, so it has no partial_fit; fit the old and the new "
                "documents together"
            )


def _fit_simpler(
    model: ModelSpec, corpus: Corpus, options: Options, checkpoint: Checkpoint | None
) -> Topics:
    """A simpler model's fit, to start from. It need not converge, so it does not warn."""
    shared = {name: getattr(options, name) for name in ("batch_size", "progress", "devices")}
    simpler = _run(model, corpus, Options("svi", **shared), None, None, checkpoint, as_start=True)
    if simpler._record.stop is Stop.INTERRUPTED:
        raise KeyboardInterrupt
    return simpler


def _open_checkpoint(
    identity: dict[str, Any], options: Options, given: Checkpoint | None
) -> Checkpoint | None:
    """Other processes, and a file that exists, must be at the fit that `identity` describes."""
    lengths = ("method", "max_passes", "num_warmup", "num_samples", "num_chains")
    others = {name: getattr(options, name) for name in lengths}
    hosts.require_same(identity | others | {"having a checkpoint": options.checkpoint is None})
    if given:
        given.require(identity)
    if given or options.checkpoint is None:
        return given
    return Checkpoint.open(options.checkpoint, identity, options.checkpoint_every)


def _record(
    traced: _Traced, result: Result, origin: Provenance, arrays: dict[str, np.ndarray]
) -> Record:
    rows, plan, parents = traced.rows, traced.plan, traced.parents
    lengths = np.asarray(rows._rows.sum(1), float)
    passes = pd.RangeIndex(1, len(result.objectives) + 1, name="pass")
    return Record(
        topic_word=result.topic_word,
        doc_topic=passages.pooled(result.doc_topic, parents, lengths),
        signed=plan.signed,
        vocabulary=list(rows.vocabulary),
        recipe=rows._recipe,
        word_counts=np.asarray(rows._rows.sum(0), float),
        lengths=lengths,
        metadata=rows.metadata.copy(),
        covariates=dict(plan.structure.program.covariates),
        prior_columns=_prior_columns(plan),
        kinds={name: plan.sites[name].kind for name in result.estimates},
        local=frozenset(name for name, site in plan.all_sites.items() if site.local),
        factors=result.factors,
        estimates=result.estimates,
        diverging=result.diverging,
        plan=_plan_table(plan, result),
        history=pd.DataFrame({"objective": list(result.objectives)}, passes, dtype=float),
        converged=result.stop is Stop.CONVERGED,
        stop_reason=result.reason,
        stop=result.stop,
        provenance=origin,
        parents=parents,
        parent_metadata=None if parents is None else traced.documents.metadata.copy(),
        corpus_recipes=traced.documents._sides,
        arrays=arrays,
    )


def _prior_columns(plan: Plan) -> frozenset[str]:
    local = [name for name, site in plan.sites.items() if site.local and site.kind == "latent"]
    inputs = set().union(*map(plan.structure.inputs, local))
    if plan.structure.topics_shape:
        inputs |= plan.feeding("shares")
    covariates = plan.structure.program.covariates
    return frozenset(c for key in inputs & set(covariates) for c in covariates[key].columns)


def _plan_table(plan: Plan, result: Result) -> pd.DataFrame:
    rows = {}
    for name, route in plan.routes.items():
        site = plan.sites[name]
        how = str(route), plan.reasons[name]
        if result.diverging is not None and result.updates is None:
            how = ("nuts", "") if site.kind == "latent" else ("fixed", "held at its SVI estimate")
        rows[name] = ("document" if site.local else "global", prior_name(site), *how)
    columns = ["scope", "prior", "route", "reason"]
    table = pd.DataFrame.from_dict(rows, orient="index", columns=columns).rename_axis("site")
    if result.updates is not None:
        table.insert(3, "sampler", [result.updates.get(name, "fixed") for name in rows])
    return table


def _add_earlier(record: Record, earlier: Record, num_seen: int) -> Record:
    """The record of a partial pass, as that of all the documents so far."""
    origin = record.provenance.copy()
    origin["options"], origin["earlier_documents"] = earlier.provenance["options"], num_seen
    return dataclasses.replace(
        record,
        word_counts=record.word_counts + earlier.word_counts,
        stop_reason="made one partial pass"
        if record.stop is Stop.MAX_PASSES
        else record.stop_reason,
        provenance=origin,
    )

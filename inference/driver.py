"""Fitting a program to a corpus: choose a schedule and an algorithm, and run the stages."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextvars import copy_context
from typing import Any, NamedTuple

import jax
import numpy as np

from topica.inference.data import blocks, schedules
from topica.inference.init.strategies import InitialValues, start_rng
from topica.inference.mcmc import budget, chains, nuts
from topica.inference.options import Options
from topica.inference.posterior import summary
from topica.inference.problem import Problem, Result, Run, Stage
from topica.inference.runtime import blas, footprint, hosts, memory, sharding
from topica.inference.search import placement, revival
from topica.inference.search.moves import StructureSearch
from topica.inference.svi import saving, stationarity
from topica.inference.svi import stages as svi
from topica.inference.svi.black_box import BlackBoxSVI
from topica.inference.svi.coordinate import CoordinateAscent
from topica.inference.svi.state import Diverged, split
from topica.inference.tracing.plan import Plan


class Sampler(NamedTuple):
    """What a method does after SVI."""

    check: Callable[[Plan, blocks.Data, Options], None]
    stage: Callable[[Run], Stage]  # called before SVI, so that it may compile meanwhile


SAMPLERS = {"gibbs": Sampler(chains.check, chains.Gibbs), "nuts": Sampler(nuts.check, nuts.stage)}


def check(plan: Plan, data: blocks.Data, options: Options, num_topics: int) -> None:
    """Refuse what `fit` could not do, before anything is spent on its start."""
    blocks.check_counts(plan, data.counts)
    with sharding.over(hosts.devices_for(plan, options.devices)):
        size = schedules.block_size(plan, data, options.batch_size, saving.first_devices(None))
        memory.require_job(
            footprint.of_svi(plan, data, size, num_topics),
            f"fitting {num_topics:,} topics to {data.num_docs:,} documents and "
            f"{data.counts.shape[1]:,} words",
            "use fewer topics or words, a smaller batch_size=, or a DiskCorpus",
        )
        if sampler := _sampler(plan, data, options):
            sampler.check(plan, data, options)


def fit(problem: Problem) -> Result:
    plan, data, options, seed = problem.plan, problem.data, problem.options, problem.seed
    local = [name for name, site in plan.all_sites.items() if site.local]
    num_topics = plan.num_topics(problem.task.num_topics)
    with (
        sharding.over(hosts.devices_for(plan, options.devices), local),
        blas.one_thread(data.counts.shape[1] * num_topics**2),
    ):
        devices = saving.first_devices(problem.checkpoint)
        size = schedules.block_size(plan, data, options.batch_size, devices)
        start = _in_background(_initial_values, problem, num_topics)  # while XLA compiles
        schedule = schedules.choose(plan, data, size, num_topics, seed, devices)
        if schedule.batches.streamed:
            memory.require_scratch(plan, data.num_docs)
        kind = BlackBoxSVI if plan.general else CoordinateAscent
        run = Run(problem, kind(plan, schedule, options, seed), start)
        if problem.checkpoint:
            problem.checkpoint.require_space(_state_bytes(run))
        summary.reader(plan, schedule.batches.blocks[0], run.algorithm.shapes)
        try:
            for stage in stages(run):
                run = stage(run)
        except Diverged as error:  # later ones end the passes, and keep the last good state
            raise ValueError(f"the program is not finite at the start, in site {error}") from None
    assert run.result is not None
    return run.result


def stages(run: Run) -> list[Stage]:
    first: list[Stage] = [placement.place, svi.start, svi.resume]
    if run.problem.plan.moves:
        search = StructureSearch(run)
        first = [search.start, svi.resume, search.warm_up, search.search]
    sampler = _sampler(run.problem.plan, run.problem.data, run.problem.options)
    last = (
        [revival.revive_for_sampler, sampler.stage(run)] if sampler else [revival.revive_if_cheap]
    )
    return [*first, svi.optimize, svi.summarise, *last, stationarity.check]


def _sampler(plan: Plan, data: blocks.Data, options: Options) -> Sampler | None:
    if options.method == "auto" and budget.is_worthwhile(plan, data, options):
        return SAMPLERS["gibbs"]
    return SAMPLERS.get(options.method)


def _state_bytes(run: Run) -> int:
    """Of the factors alone, which is the least that a checkpoint holds."""
    schedule, parts = run.algorithm.schedule, split(run.problem.plan, run.algorithm.shapes)
    shared, local = (sum(x.size * x.dtype.itemsize for x in jax.tree.leaves(p)) for p in parts)
    return int(shared + local * len(schedule.batches.blocks) * schedule.keeps_local)


def _initial_values(problem: Problem, num_topics: int) -> InitialValues:
    """A structure search may be given fewer topics than it has room for."""
    rng, data = start_rng(problem.seed), problem.data
    start = problem.start(data.counts, num_topics, rng, problem.plan.signed)
    topics = np.pad(start.topics, ((0, num_topics - len(start.topics)), (0, 0)))
    return start._replace(topics=topics, num_seen=data.seen)


def _in_background(function: Callable[..., Any], *args: Any) -> Future[Any]:
    """Unlike an executor's thread, this one delays neither Ctrl-C nor the interpreter's exit."""
    future: Future[Any] = Future()

    def work() -> None:
        try:
            future.set_result(function(*args))
        except BaseException as error:
            future.set_exception(error)

    if sharding.current().several_hosts:  # exchanges must come in the same order everywhere
        work()
    else:
        threading.Thread(target=copy_context().run, args=[work], daemon=True).start()
    return future

"""Giving topics that SVI left all but empty another start.

A topic that begins on a few odd documents loses its weight in the documents' prior, and never
wins it back. So it is restarted as half of the largest topic of its kind, and kept if it holds.
The ELBO cannot judge this: under SVI's pseudo-count it prefers any small topic empty.
"""

from concurrent.futures import Future
from contextlib import nullcontext
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from topica.inference import loop
from topica.inference.data.schedules import Full
from topica.inference.init.strategies import InitialValues
from topica.inference.problem import Problem, Run, Stop
from topica.inference.search.symmetry import Symmetry
from topica.inference.svi import stages as svi

STARVED = 0.1  # of an even share of the documents
ATTEMPTS = 3
BRIEF_ATTEMPTS, BRIEF_PASSES = 4, 8
CHEAP = 2e7  # non-zeros x topics, which take about a second to fit
SPLIT_NOISE = 4.0  # each word's tokens are parted by a Beta(4, 4), which passes then sharpen


class Attempt(NamedTuple):
    trial: Run
    halves: np.ndarray  # the topics that were restarted, and those that they were split from


def revive_if_cheap(run: Run) -> Run:
    """For SVI alone. Each attempt is another fit, which only a sampler's cost would hide."""
    return _revive(run, ATTEMPTS)[0] if _is_cheap(run) else run


def revive_for_sampler(run: Run) -> Run:
    """A dear fit gets one attempt, and if that shows room for more topics, brief ones.

    Many passes would starve small topics again, which the sampler's `eta` can keep, but its short
    chain could not bring back. Brief attempts are no converged fits, so no checkpoint holds them.
    """
    if _is_cheap(run):
        return _revive(run, ATTEMPTS)[0]
    run, has_room = _revive(run, 1)
    reason = f"{run.reason}; starved topics were then restarted for {BRIEF_PASSES} passes"
    options = replace(run.problem.options, max_passes=BRIEF_PASSES)
    brief = replace(run.problem, checkpoint=None, options=options)
    for number in range(1, 1 + BRIEF_ATTEMPTS * has_room):
        if (attempt := _attempt(run, brief, number)) is None:
            break
        if (trial := attempt.trial).stop is not None and not trial.stop.aborted:
            trial = replace(trial, problem=run.problem).stopped(Stop.CONVERGED, reason)
            trial = svi.summarise(trial)
        if trial.stop is Stop.INTERRUPTED:
            return svi.summarise(loop.interrupted(run))
        if trial.stop is Stop.DIVERGED or len(_starved(trial)) >= len(_starved(run)):
            break
        run = trial
    return run


def _revive(run: Run, attempts: int) -> tuple[Run, bool]:
    """The fit that is kept, and whether both halves of some topic held.

    A checkpoint holds that fit, and the attempt to better it.
    """
    problem, checkpoint = run.problem, run.problem.checkpoint
    has_room = run.state.counters.revivals > 0
    for number in range(run.state.counters.revivals, attempts):
        within = checkpoint and checkpoint.within("revival")
        if (attempt := _attempt(run, replace(problem, checkpoint=within), number)) is None:
            break
        if (trial := attempt.trial).stop is Stop.CONVERGED:
            trial = replace(svi.summarise(trial), problem=problem)
        if trial.stop is Stop.INTERRUPTED:
            return svi.summarise(loop.interrupted(run)), False
        if trial.stop is not Stop.CONVERGED:
            break
        before, after = _starved(run), _starved(trial)
        lost = np.isin(attempt.halves, after).sum()
        has_room |= bool(lost < np.isin(attempt.halves, before).sum())
        # If every half held while another topic starved, that one may hold in its turn.
        if len(after) > len(before) or (len(after) == len(before) and lost):
            break
        run, has_room = replace(trial, state=trial.state.counted(revivals=number + 1)), True
        with checkpoint.guarding() if checkpoint else nullcontext():
            loop.note(run)
    return run, has_room


def _attempt(run: Run, problem: Problem, number: int) -> Attempt | None:
    """A fit of `problem` from the run's topics, the starved ones restarted; if any can be."""
    plan, start = problem.plan, run.start.result()
    applies = isinstance(run.algorithm.schedule, Full) and plan.traits.by_token
    if not (applies and start.exchangeable) or plan.moves or plan.point:
        return None
    assert run.result is not None
    topics, shares, starved = run.result.topic_word, run.result.doc_topic, _starved(run)
    if run.stop is not Stop.CONVERGED or not len(starved) or topics.shape != start.topics.shape:
        return None
    kinds = Symmetry.of(run).kinds(len(topics))
    if not (spare := [k for k in starved if kinds[k] in np.delete(kinds, starved)]):
        return None
    lengths = np.asarray(problem.data.counts.sum(1)).ravel()
    # A topic of common words is large, but its halves would share every document and merge.
    sizes, whole = lengths @ shares**3, topics * (lengths @ shares)[:, None]
    counts = _split(
        whole.copy(), sizes, spare, kinds, np.random.default_rng([problem.seed, 5, number])
    )
    again: Future[InitialValues] = Future()
    again.set_result(start._replace(topics=counts, ordered=True))
    trial = Run(problem, run.algorithm, again)
    try:
        trial = svi.optimize(svi.resume(svi.start(trial)))
    except KeyboardInterrupt:
        trial = loop.interrupted(trial)
    return Attempt(trial, np.flatnonzero((counts != whole).any(1)))


def _is_cheap(run: Run) -> bool:
    return bool(run.problem.data.counts.nnz * run.problem.task.num_topics <= CHEAP)


def _starved(run: Run) -> np.ndarray:
    assert run.result is not None
    shares = run.result.doc_topic
    return np.flatnonzero(shares.mean(0) < STARVED / shares.shape[1])


def _split(
    counts: np.ndarray,
    sizes: np.ndarray,
    starved: list[int],
    kinds: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """Topic counts (K, V) in which each starved row has taken half of the largest of its kind."""
    for k in starved:
        largest = int(np.where(kinds == kinds[k], sizes, -1).argmax())
        taken = counts[largest] * rng.beta(SPLIT_NOISE, SPLIT_NOISE, counts.shape[1])
        counts[largest], counts[k] = counts[largest] - taken + counts[k], taken
        sizes[[largest, k]] = sizes[largest] / 2
    return counts

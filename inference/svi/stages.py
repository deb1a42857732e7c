"""The stages of a variational fit: start, resume, optimize and summarise."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from topica.inference import loop
from topica.inference.posterior import summary
from topica.inference.problem import Result, Run, Stop
from topica.inference.svi.state import Diverged, generator


def start(run: Run) -> Run:
    algorithm, first = run.algorithm, run.start.result()
    params = algorithm.prior_params(first.values, first.num_seen)
    return replace(run, state=algorithm.init(params, first, generator(algorithm.rng_state)))


def resume(run: Run) -> Run:
    """Replace the first state with the checkpoint's, if there is one."""
    if run.problem.checkpoint is None:
        return run
    state, objectives, converged = run.problem.checkpoint.restore(run.state, run.algorithm.schedule)
    run = replace(run, state=state, objectives=tuple(objectives))
    return _converged(run) if converged else run


def optimize(run: Run) -> Run:
    """Passes until the objective settles."""

    def judged() -> Iterator[Run]:
        for now in passes(run, until=lambda _: False):
            yield _converged(now) if now.algorithm.converged(now.state, now.objectives) else now

    return loop.iterate(run, judged(), "fit")


def passes(run: Run, until: Callable[[Run], bool]) -> Iterator[Run]:
    while not until(run):
        yield (run := run.passed(*run.algorithm.run_pass(run.state, run.objectives)))


def summarise(run: Run) -> Run:
    """Bring the posterior to the host."""
    assert run.stop is not None
    algorithm, stop, state = run.algorithm, run.stop, run.state
    try:
        state = state if stop.aborted else algorithm.finish(state)
    except KeyboardInterrupt:
        run, stop = loop.interrupted(run), Stop.INTERRUPTED
    with loop.uninterrupted():
        try:
            factors, estimates = summary.summarise(
                algorithm.plan,
                algorithm.schedule.batches,
                state.params.shared,
                algorithm.documents(state),
            )
        except Diverged as error:
            raise ValueError(f"site {error} is not finite: the fit {run.reason}") from None
        arrays = run.problem.adapt(estimates)
        result = Result(factors, estimates, *arrays, run.objectives, stop, run.reason)
        return replace(run, result=result)


def _converged(run: Run) -> Run:
    reason = (
        f"converged: the objective changed by less than tol={run.problem.options.tol:g} per pass"
    )
    return run.stopped(Stop.CONVERGED, reason)

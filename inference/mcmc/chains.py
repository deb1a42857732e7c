"""The Gibbs stage: chains that start from the SVI fit, and their pooled result."""

from collections.abc import Iterator, Mapping
from contextlib import nullcontext
from dataclasses import replace
from functools import cached_property, partial
from itertools import pairwise
from typing import Any, NamedTuple

import jax
import numpy as np
from numpyro.distributions import biject_to, constraints

from topica.inference import loop
from topica.inference.checkpoint import SAMPLER, Part
from topica.inference.data import blocks
from topica.inference.data.schedules import Full
from topica.inference.mcmc import budget, gibbs, relabelling
from topica.inference.mcmc.diagnostics import Chains, find_problems
from topica.inference.mcmc.updates import Update, find_obstacle, plan_sweep
from topica.inference.options import Options
from topica.inference.posterior.draws import factor_draws, sampled_factors
from topica.inference.posterior.factors import UNCONSTRAINED, Beta, Factors
from topica.inference.problem import Result, Run, Stop
from topica.inference.runtime import compilation, footprint, memory, sharding
from topica.inference.search.symmetry import Symmetry
from topica.inference.svi.state import Diverged
from topica.inference.tracing.axes import name_axes
from topica.inference.tracing.plan import Plan
from topica.inference.tracing.structure import float_type

LEAST_ACCEPTANCE = 0.1  # below this a site has hardly moved from its start


class Progress(NamedTuple):
    """The chains after some rounds of sweeps. With the draws so far, a checkpoint is this."""

    rounds: int
    states: list[gibbs.State]
    sums: dict[str, np.ndarray]  # over all chains' sweeps after the warm-up, aligned
    acceptance: dict[str, np.ndarray]  # likewise
    reference: np.ndarray  # (K, V) the sum of the aligned topics
    prevalence: np.ndarray  # (chains, draws, K) the mean shares in each round


def check(plan: Plan, data: blocks.Data, options: Options) -> None:
    if obstacle := find_obstacle(plan):
        raise ValueError(f"method='gibbs' cannot sample this program: {obstacle}; use 'nuts'")
    sweep = plan_sweep(plan)
    sizes = budget.choose(sweep, data, options)
    size = budget.draw_bytes(sweep) / float_type().itemsize
    work, draws = size * (6 + 2 * sizes.num_chains), size * (6 + sizes.num_chains * sizes.num_draws)
    memory.require_job(
        footprint.of_sampler(plan, data, work, draws),
        "sampling all the documents at once",
        "lower num_chains=, or use method='svi'",
    )


class Gibbs:
    """The stage. Its constructor sets the sweeps' compilation going, while SVI runs."""

    def __init__(self, run: Run) -> None:
        self.problem = problem = run.problem
        plan, schedule = problem.plan, run.algorithm.schedule
        self.sweep, self.symmetry = plan_sweep(plan), Symmetry.of(run)
        self.budget = budget.choose(self.sweep, problem.data, problem.options)
        self.spans = list(pairwise(self.budget.boundaries()))
        self.batches = schedule.batches
        if not isinstance(schedule, Full):
            num_topics = plan.num_topics(problem.task.num_topics)
            self.batches = blocks.single_batch(problem.data, num_topics, head=plan.dense_head)
        conjugate = self.sweep.on(Update.CONJUGATE, Update.METROPOLIS)
        zeros = {
            name: np.zeros(
                (self.batches.size,) * site.local
                + (site.shape if name in conjugate else site.raw_shape),
                float_type(),
            )
            for name, site in plan.sites.items()
            if site.free
        }
        self.advance = compilation.executable(
            ("gibbs", plan.identity),
            partial(gibbs.advance, self.sweep),
            self.batches.blocks[0],
            gibbs.first_state(self.sweep, zeros),
            gibbs.Controls.of(0, 0, 0, 0),
            work="dense",
        )
        rng = np.random.default_rng([problem.seed, 4])
        self.seeds = rng.integers(2**32, size=self.budget.num_chains).tolist()
        self.params: dict[str, np.ndarray] = {}  # held at SVI's values
        self.draws: dict[str, np.ndarray] = {}  # (chains, draws, ...), filled as the chains go

    def __call__(self, run: Run) -> Run:
        """Replace the SVI result with the sampler's. Ctrl-C keeps the draws so far."""
        svi, checkpoint = run.result, self.problem.checkpoint
        assert svi is not None
        if self.problem.options.method == "auto" and svi.stop is not Stop.CONVERGED:
            return run
        if svi.stop.aborted:
            reason = f"the sampler did not run, and this is its SVI start: {svi.reason}"
            return replace(run, result=replace(svi, reason=reason))
        progress, stop, total = None, Stop.CONVERGED, self.spans[-1][1]
        try:
            progress = self._resume(self._start(run, svi))
            done = self.spans[progress.rounds - 1][1] if progress.rounds else 0
            bar = loop.progress_bar(self.problem.options.progress, "gibbs", "sweep", total, done)
            with bar, checkpoint.guarding() if checkpoint else nullcontext():
                for progress in self._rounds(progress):  # noqa: B020
                    bar.update(np.ptp(self.spans[progress.rounds - 1]))
                    if checkpoint:
                        checkpoint.note(SAMPLER, partial(self._saved, progress))
        except KeyboardInterrupt:
            stop = loop.interrupted(run).stop or stop
        except Diverged:
            stop = Stop.DIVERGED
        if progress is None or not self._num_drawn(progress):
            what = "diverged" if stop is Stop.DIVERGED else "was interrupted"
            reason = f"the sampler {what} before it drew anything; this is its SVI start"
            return replace(run, result=replace(svi, stop=stop, reason=reason))
        with loop.uninterrupted():
            return replace(run, result=self._pool(svi, progress, stop))

    def _start(self, run: Run, svi: Result) -> Progress:
        """Conjugate sites start at their means, and Gaussians at a draw for each chain."""
        sites, states = self.problem.plan.sites, []
        fitted = svi.factors | sharding.fetch(run.state.params.shared)  # params are raw there
        gaussians: Factors = {n: f for n, f in fitted.items() if isinstance(f, UNCONSTRAINED)}
        for seed in self.seeds:
            position = next(factor_draws(gaussians, set(), seed))
            for name in fitted.keys() - gaussians.keys():
                mean = np.asarray(fitted[name].mean())
                simplex = sites[name].support is type(constraints.simplex)
                breaks = simplex and self.sweep.updates[name] is Update.HMC
                position[name] = (biject_to(constraints.simplex).inv if breaks else np.log)(mean)
                if isinstance(fitted[name], Beta):
                    position[name] = -np.diff(np.log(fitted[name][0]))[..., 0]  # the log odds
            position = {name: np.asarray(x, float_type()) for name, x in position.items()}
            states.append(self._placed(gibbs.first_state(self.sweep, position)))
        shape = self.budget.num_chains, self.budget.num_draws
        names = gibbs.recorded(self.sweep)
        self.draws = {n: np.zeros(shape + svi.estimates[n].shape, float_type()) for n in names}
        self.params = {name: x for name, x in svi.estimates.items() if name not in names}
        sums = {name: np.zeros(svi.estimates[name].shape) for name in names}
        rates = {name: np.zeros(()) for name in self.sweep.on(Update.METROPOLIS, Update.HMC)}
        prevalence = np.zeros((*shape, len(svi.topic_word)))
        return Progress(0, states, sums, rates, np.zeros_like(svi.topic_word), prevalence)

    def _rounds(self, progress: Progress) -> Iterator[Progress]:
        """The chains take turns, so that all have the same length whenever they are stopped."""
        block, num_warmup = self.batches.blocks[0], self.budget.num_warmup
        ahead: dict[int, Any] = {}  # an accelerator makes the next round while this one is read
        for first, last in self.spans[progress.rounds :]:
            states, index = list(progress.states), self._num_drawn(progress)
            if self.budget.is_enough(progress.prevalence[:, :index]):
                return
            for chain, seed in enumerate(self.seeds):
                controls = gibbs.Controls.of(seed, first, last, num_warmup)
                made = ahead.pop(chain, None) or self.advance(block, states[chain], controls)
                states[chain], summary = made
                if not sharding.current().on_cpu and last < self.spans[-1][1]:
                    controls = gibbs.Controls.of(seed, *self.spans[progress.rounds + 1], num_warmup)
                    ahead[chain] = self.advance(block, states[chain], controls)
                if not np.isfinite(sharding.fetch(summary.log_likelihood)):
                    raise Diverged
                if first >= num_warmup:
                    progress = self._add(progress, summary, last - first, (chain, index))
            yield (progress := progress._replace(rounds=progress.rounds + 1, states=states))

    def _add(
        self, progress: Progress, summary: gibbs.Summary, sweeps: int, place: tuple[int, int]
    ) -> Progress:
        """Keep a round's draw, and add its sums, under the labels of the rounds before."""
        draw, sums = map(self._fetched, (summary.draw, summary.sums))
        if not all(np.isfinite(x.sum()) for x in sums.values()):
            raise Diverged
        topics, shares = self.problem.adapt(self.params | {n: x / sweeps for n, x in sums.items()})
        prevalence = shares.mean(0)
        # A structure search's topics have places of their own, along a stick or in a tree.
        exchangeable = len(topics) == self.problem.task.num_topics and not self.problem.plan.moves
        if exchangeable and progress.reference.any():
            order = relabelling.match(progress.reference, topics, self.symmetry.kinds)[0]
            if (order != np.arange(len(order))).any():
                topics, prevalence = topics[order], prevalence[order]
                draw, sums = (relabelling.relabel(x, self._axes, order) for x in (draw, sums))
        for name, value in draw.items():
            self.draws[name][place] = value
        progress.prevalence[place] = prevalence
        rates = sharding.fetch(summary.acceptance)
        return progress._replace(
            sums={name: x + sums[name] for name, x in progress.sums.items()},
            acceptance={name: x + rates[name] for name, x in progress.acceptance.items()},
            reference=progress.reference + topics,
        )

    def _pool(self, svi: Result, progress: Progress, stop: Stop) -> Result:
        plan, sizes = self.problem.plan, self.budget
        sweeps = self.spans[progress.rounds - 1][1] - sizes.num_warmup
        count = sweeps * sizes.num_chains
        means = {name: np.asarray(x / count, float_type()) for name, x in progress.sums.items()}
        drawn = self._num_drawn(progress)
        kept = np.linspace(0, drawn - 1, min(drawn, budget.MOST_DRAWS)).round().astype(int)
        every = len(kept) == sizes.num_draws
        draws = {name: x if every else x[:, kept] for name, x in self.draws.items()}
        factors = sampled_factors(plan, svi.factors, means, draws)
        diverging = np.zeros((sizes.num_chains, len(kept)), bool)
        doubts = [
            f"site {name!r} took only {total / count:.0%} of its proposals"
            for name, total in progress.acceptance.items()
            if total / count < LEAST_ACCEPTANCE and sweeps >= gibbs.GLOBAL_EVERY
        ]
        if self.problem.options.method == "gibbs":
            doubts += find_problems(Chains(draws, diverging))
        else:
            doubts += budget.find_unmixed(self.sweep, draws, sweeps)
        if stop.aborted:
            doubts.insert(0, "it diverged" if stop is Stop.DIVERGED else "it was interrupted")
        elif doubts:
            stop = Stop.UNMIXED
        chains = f" in each of {sizes.num_chains} chains" * (sizes.num_chains > 1)
        reason = (
            f"Gibbs sampling averaged {sweeps} sweeps{chains}, after {sizes.num_warmup} to warm up"
        )
        if self.problem.options.method == "auto" and not doubts:
            reason = f"{svi.reason}; then {reason}"
        reason += f", but {' and '.join(doubts)}" * bool(doubts)
        updates = {name: self.sweep.describe(name) for name in self.sweep.updates}
        estimates = svi.estimates | means
        arrays = self.problem.adapt(estimates)
        return Result(factors, estimates, *arrays, svi.objectives, stop, reason, diverging, updates)

    def _saved(self, progress: Progress) -> Part:
        """In corpus order, so that any number of devices can go on from it."""
        states = [gibbs.State(*map(self._fetched, state)) for state in progress.states]
        drawn = {name: x[:, : self._num_drawn(progress)] for name, x in self.draws.items()}
        leaves = jax.tree.leaves((states, progress[2:], drawn))
        header = {"budget": list(self.budget), "rounds": progress.rounds}
        return Part(header, {str(i): x for i, x in enumerate(leaves)})

    def _resume(self, fresh: Progress) -> Progress:
        """The checkpoint's chains, if it has them and they were to be as long."""
        saved = self.problem.checkpoint and self.problem.checkpoint.take(SAMPLER)
        if not saved or saved.header["budget"] != list(self.budget):
            return fresh
        structure: Any = jax.tree.structure((fresh.states, fresh[2:], self.draws))
        states, totals, drawn = structure.unflatten(saved.arrays.values())
        for name, x in drawn.items():
            self.draws[name][:, : x.shape[1]] = x
        return Progress(saved.header["rounds"], list(map(self._placed, states)), *totals)

    def _num_drawn(self, progress: Progress) -> int:
        return max(0, progress.rounds - len(self.spans) + self.budget.num_draws)

    def _placed(self, state: gibbs.State) -> gibbs.State:
        sites = self.problem.plan.sites
        parts = (
            {n: self.batches.take(x, 0) if sites[n].local else x for n, x in part.items()}
            for part in state
        )
        return sharding.current().placed(gibbs.State(*parts))  # type: ignore[no-any-return]

    def _fetched(self, by_site: Mapping[str, Any]) -> dict[str, Any]:
        sites, slots = self.problem.plan.sites, self.batches.slots[0]
        return {
            name: jax.tree.map(lambda x: x[slots], tree) if sites[name].local else tree
            for name, tree in sharding.fetch(by_site).items()
        }

    @cached_property
    def _axes(self) -> dict[str, list[str | None]]:
        return name_axes(self.problem.task, self.problem.plan)

"""Blocked Gibbs sweeps, as pure functions of one state.

A sweep has the two steps of a pass of SVI, with draws for expectations: it draws every token's
topic, and then every site given those counts (Magnusson, Jonsson, Villani and Broman 2018).
"""

import zlib
from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from numpyro.distributions import constraints

from topica.inference.mcmc import hmc
from topica.inference.mcmc.conditionals import Conditionals, Counts, Evidence
from topica.inference.mcmc.updates import Sweep, Update
from topica.inference.posterior.factors import Beta, Conjugate, Gamma, conjugate_prior
from topica.inference.runtime import sharding
from topica.inference.tracing.docs import Block
from topica.inference.tracing.links import Ends
from topica.likelihoods import dispatch

GLOBAL_EVERY = 3  # sweeps between HMC steps on global sites: the counts change more slowly still
WINDOWS = 16  # into which the links are cut, so that a turn reads little more than its own
REACH = 6.0  # of a step on a log scale; far beyond it, a density is all rounding error


class State(NamedTuple):
    position: dict[str, Any]  # logs of conjugate Dirichlets and Gammas; all else unconstrained
    tuning: dict[str, hmc.Tuning]


class Controls(NamedTuple):
    """Which sweeps to make. Their random numbers depend on the seed and their own number alone."""

    seed: Any
    first: Any
    last: Any  # the one after the last
    num_warmup: Any

    @staticmethod
    def of(seed: int, first: int, last: int, num_warmup: int) -> "Controls":
        return Controls(np.uint32(seed), *np.array([first, last, num_warmup], np.int32))


class Summary(NamedTuple):
    """Of a run of sweeps."""

    draw: dict[str, Any]  # each latent and deterministic site, in one of them
    sums: dict[str, Any]  # over all of them; a conjugate site adds its mean given the counts
    acceptance: dict[str, Any]  # of each Metropolis or HMC site, summed likewise
    log_likelihood: Any  # of the tokens in their topics, in the last


def recorded(sweep: Sweep) -> list[str]:
    kinds = "latent", "deterministic"
    return [name for name, site in sweep.plan.sites.items() if site.kind in kinds]


def advance(sweep: Sweep, block: Block, state: State, controls: Controls) -> tuple[State, Summary]:
    """Make the sweeps from `controls.first` up to `controls.last`."""
    sites, dtype = sweep.plan.sites, block.weight.dtype

    def body(number: Array, carry: tuple[State, Summary]) -> tuple[State, Summary]:
        state, summary = carry
        state, new = _Sweeper(sweep, block, state, controls, number).run(number == last)
        sums, acceptance = jax.tree.map(jnp.add, summary[1:3], new[1:3])
        return state, Summary(new.draw, sums, acceptance, new.log_likelihood)

    last = controls.last - 1
    zeros = {
        name: jnp.zeros(block.weight.shape[: sites[name].local] + sites[name].shape, dtype)
        for name in recorded(sweep)
    }
    rates = {name: jnp.zeros((), dtype) for name in sweep.on(Update.METROPOLIS, Update.HMC)}
    empty = Summary(zeros, zeros, rates, jnp.zeros((), dtype))
    return lax.fori_loop(controls.first, controls.last, body, (state, empty))


class _Sweeper:
    """The updates of one sweep, each of which sees those before it."""

    def __init__(
        self, sweep: Sweep, block: Block, state: State, controls: Controls, number: Array
    ) -> None:
        self.sweep, self.sites, self.controls, self.number = (
            sweep,
            sweep.plan.sites,
            controls,
            number,
        )
        self.given = Conditionals(sweep, block, state.position)
        self.tuning, self.acceptance = dict(state.tuning), dict[str, Array]()

    def run(self, last: Array) -> tuple[State, Summary]:
        self.given.share_values()
        sweep, given, trace = self.sweep, self.given, self.given.trace()
        draw = {
            name: self.sites[name].held(trace[name]["value"]).astype(given.present.dtype)
            for name in recorded(sweep)
        }
        counts = given.draw_counts(self._key("topics", True), trace)
        value = lax.cond(
            last,
            lambda: given.log_likelihood(counts, trace),
            lambda: jnp.zeros((), given.present.dtype),
        )
        for name in sweep.on(Update.HMC):
            if name not in sweep.collapses:
                self._hmc(name, counts)
        means = dict(draw)
        more = given.credit_views(self._key("views", True)) if sweep.plan.views else {}
        for name, tokens in given.credit(counts).items():
            tokens = tokens + more[name] if name in more else tokens
            evidence = given.evidence(self._key(f"{name}/u", True), name, tokens, counts)
            # A site that was integrated out must be drawn again before anything else reads it.
            for parent, child in sweep.collapses.items():
                if child == name:
                    self._hmc(parent, counts, evidence)
            means[name] = self._draw(name, evidence)
        summary = Summary(draw, means, self.acceptance, sharding.total(value))
        return State(given.position, self.tuning), summary

    def _draw(self, name: str, evidence: Evidence) -> Array:
        """Update a conjugate site, and return an estimate of its posterior mean."""
        site, given = self.sites[name], self.given
        posterior = evidence.posterior(conjugate_prior(site, given.trace()[name]))
        logs = draw_logs(self._key(name, site.local), posterior)
        if self.sweep.updates[name] is Update.CONJUGATE:
            given.position[name] = logs
            return posterior.mean()
        chance = jax.random.uniform(self._key(f"{name}/accept", True), given.present.shape)
        gain = given.gain(name, logs, links=False)
        if self.sweep.is_linked(name):
            moved = self._move_in_turns(name, logs, jnp.log(chance) - gain)
        else:
            moved = chance < jnp.exp(gain)
            given.position[name] = jnp.where(moved[:, None], logs, given.position[name])
        self.acceptance[name] = self._mean_over_documents(moved)
        return jnp.exp(given.position[name])

    def _move_in_turns(self, name: str, logs: Array, bar: Array) -> Array:
        """Move the documents whose links gain more than `bar`, and return which those were."""
        block, (key, ends) = self.given.block, self._ends()
        turns, size = ends.own_turns(), -(-len(ends.own) // WINDOWS)

        def move(turn: Array, carry: tuple[Any, Array]) -> tuple[Any, Array]:
            first, last = (turns < turn).sum(), (turns <= turn).sum()

            def add(i: Array, total: Array) -> Array:
                covariates = block.covariates | {key: ends.window(first + i * size, last, size)}
                part = Conditionals(self.sweep, block._replace(covariates=covariates), carry[0])
                return total + part.gain(name, logs, links=True)

            gain = lax.fori_loop(0, (last - first + size - 1) // size, add, jnp.zeros_like(bar))
            accepted = (gain > bar) & (ends.turn == turn)
            now = Conditionals(self.sweep, block, carry[0])
            now.position[name] = jnp.where(accepted[:, None], logs, now.position[name])
            now.share_values()
            return now.position, carry[1] | accepted

        before = self.given.position, jnp.zeros(len(bar), bool)
        self.given.position, moved = lax.fori_loop(0, ends.num_turns[0], move, before)
        return moved  # type: ignore[no-any-return]

    def _ends(self) -> tuple[str, Ends]:
        """The block's links, and their key among its covariates."""
        (found,) = (x for x in self.given.block.covariates.items() if isinstance(x[1], Ends))
        return found

    def _hmc(self, name: str, counts: Counts, evidence: Evidence | None = None) -> None:
        local, given = self.sites[name].local, self.given
        every = 1 if local else GLOBAL_EVERY
        terms = partial(given.terms, name, counts=counts, evidence=evidence)
        schedule = self.number < self.controls.num_warmup, self.number // every
        reach = np.inf if self.sites[name].support is type(constraints.real) else REACH
        step = partial(hmc.step, self._key(name, local), terms, reach)
        now = given.position[name], self.tuning[name]
        if local:
            *new, acceptance = step(*now, *schedule)
            acceptance = self._mean_over_documents(acceptance)
            if self.sweep.is_linked(name):  # a trajectory is too dear to repeat for each turn
                ends = self._ends()[1]
                moves = ends.turn == self.number % ends.num_turns[0]
                moves = moves.reshape(-1, *[1] * (now[0].ndim - 1))
                new[0] = jnp.where(moves, jnp.asarray(new[0]), now[0])
        else:

            def move() -> tuple[Array, hmc.Tuning, Array]:
                at = now[0]
                if name in self.sweep.shifted:
                    at = hmc.shift(self._key(f"{name}/shift", False), terms, at)
                return step(at, now[1], *schedule)

            *new, acceptance = lax.cond(
                self.number % every == 0,
                move,
                lambda: (*now, jnp.zeros_like(now[1].log_step)),
            )
        given.position[name], self.tuning[name] = new  # type: ignore[assignment]
        self.acceptance[name] = every * acceptance
        if self.sweep.is_linked(name):
            given.share_values()

    def _mean_over_documents(self, values: Array) -> Array:
        present = self.given.present
        return sharding.total((present * values).sum()) / sharding.total(present.sum())

    def _key(self, purpose: str, by_shard: bool) -> Array:
        """Threefry's streams are independent for any two keys, so none need be split."""
        stream = self.controls.seed ^ np.uint32(zlib.crc32(purpose.encode()))
        stream += jnp.uint32(sharding.index() if by_shard else 0)
        data = jnp.stack([stream, self.number.astype(np.uint32)])
        return jax.random.wrap_key_data(data, impl="threefry2x32")


def draw_logs(key: Array, factor: Conjugate) -> Array:
    """For a Beta, the log odds."""
    logs = dispatch.log_gamma_draw(key, factor.concentration)
    if isinstance(factor, Beta):
        return logs[..., 0] - logs[..., 1]
    return logs - jnp.log(factor.rate) if isinstance(factor, Gamma) else jax.nn.log_softmax(logs)


def first_state(sweep: Sweep, position: Mapping[str, np.ndarray]) -> State:
    sites = sweep.plan.sites
    tuning = {n: hmc.Tuning.first(position[n], sites[n].local) for n in sweep.on(Update.HMC)}
    return State(dict(position), tuning)

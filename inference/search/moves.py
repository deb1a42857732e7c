"""Structure moves: proposed expected counts, kept if the ELBO rises (Hughes et al. 2015).

A proposal enters the program as expected counts, and then has a few passes on the steps that are
already compiled. It must beat the present state, which is given as many passes.
"""

from collections.abc import Hashable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from scipy import sparse

from topica.inference.data.blocks import Batches
from topica.inference.loop import State, checked
from topica.inference.options import Options
from topica.inference.posterior.factors import Factors, centres
from topica.inference.runtime import compilation, sharding
from topica.inference.svi import natural
from topica.inference.svi.coordinate import RESTART_AT, Coordinate
from topica.inference.svi.surrogate import Expected, Surrogate
from topica.inference.tracing.docs import Block
from topica.inference.tracing.plan import Plan, Route
from topica.inference.tracing.program import unchecked, unwrap
from topica.inference.tracing.structure import float_type
from topica.likelihoods import Admixture, Mixture
from topica.likelihoods.paths import PathMixture
from topica.likelihoods.proposals import admixture, clusters, trees
from topica.likelihoods.proposals.admixture import Counts, Snapshot

PROPOSERS: dict[Any, Any] = {Admixture: admixture, Mixture: clusters, PathMixture: trees}
FIRST_MOVE_AT = RESTART_AT + 5  # unless the passes settle sooner
TRIAL_PASSES, REFIT_EVERY = 20, 5  # the most in a trial, and between fits of its learned priors
# Sign steps on the priors, and the first one's size: for new counts, and for counts that drifted.
FAR, NEAR = (26, 0.1), (8, 0.03)


class Trial(NamedTuple):
    state: State
    objective: float
    at_rest: bool


class Moving(Coordinate):
    """Ordinary passes, then trials until no move helps, then passes again.

    The loop counts a trial as one pass, so `max_passes` and Ctrl-C bound the search too.
    """

    counters = (*Coordinate.counters, "searched_at")

    def __init__(
        self, plan: Plan, batches: Batches, options: Options, seed: int, counts: sparse.csr_array
    ) -> None:
        super().__init__(plan, batches, options, seed)
        self.counts, self.block = counts, batches.blocks[0]
        self.search: Iterator[float] | None = None
        self.searched_at: int | None = None
        self.first: State | None = None

    def prepare(self) -> None:
        super().prepare()
        plan, expected = self.plan, self.assign.shapes
        topics = jax.ShapeDtypeStruct(plan.structure.topics_shape, float_type())
        given = self.shapes, self.shapes, self.block, Counts(expected.shares, topics)
        self.absorb = compilation.executable(
            ("absorb", plan.identity), partial(absorb, plan), *given, *_pace(NEAR), work="dense"
        )
        self.still = sharding.current().placed(jax.tree.map(np.zeros_like, self.noise))
        self.propose, self.tree = PROPOSERS[plan.likelihood].moves, plan.likelihood is PathMixture
        self.paths = _paths(plan, self.block, self.shapes) if self.tree else None

    def initial(self, blocks: int | None = None) -> State:
        if self.first is None:
            self.first = super().initial()
            if self.plan.likelihood is Admixture and self.plan.on(Route.OPTAX):
                # Priors that favour a few topics, as sticks do at their mean, would starve the
                # others before the words had a say. So fit them to an even use of all topics.
                size, width = self.counts.shape[0], self.plan.structure.num_shares
                even = self.rng.dirichlet(np.full(width, min(1, 20 / width)), size)
                tokens = self.rng.multinomial(self.counts.sum(1).astype(int), even)
                found = self._absorbed(self.first, Counts(tokens, tokens.T @ self.counts), FAR)[0]
                learned = {name: found.shared[name] for name in self.plan.on(Route.OPTAX)}
                self.first = self.first._replace(shared={**self.first.shared, **learned})
        return self.first

    def begin(self, start: np.ndarray) -> None:
        super().begin(start)
        if self.tree:  # a start's topics know nothing of the tree
            planted = trees.first(self._snapshot(self.state), start, self.rng)
            self.state = self.ahead = self._absorbed(self.state, planted, NEAR)[0]

    def advance(self) -> float:
        if self.search is not None and self.searched_at is None:
            objective = next(self.search, None)
            if objective is not None:
                return objective
            self.searched_at, self.ahead = self.passes, self.state
            self.streak, self.last = 0, -np.inf
        return super().advance()

    def settled(self, objectives: Sequence[float]) -> bool:
        if self.search is None and (self.passes >= FIRST_MOVE_AT or super().settled(objectives)):
            self.search = self._search()
        if self.searched_at is None or self.passes < self.searched_at + 2 * self.window:
            return False
        return super().settled(objectives)

    def snapshot(self) -> Any:
        return super().snapshot() if self.search is None or self.searched_at is not None else None

    def restore(self, snapshot: Any) -> None:
        super().restore(snapshot)
        self.search = None if self.searched_at is None else iter(())

    def _search(self) -> Iterator[float]:
        """Make one trial for each item, which is the objective of the state that is kept."""
        failed: set[Hashable] = set()
        missed = 0.0  # what moves have gained since the first of `failed` was tried
        kept = Trial(self.state, -np.inf, False)
        while True:
            origin, now = self.state, self._snapshot(self.state)
            if not kept.at_rest:  # else more passes would add nothing
                held = Counts(now.shares, now.topics)
                kept = self._trial(origin, held if self.tree else admixture.by_size(held), -np.inf)
                self.state = kept.state
                yield kept.objective
            for key, counts in self.propose(now, failed, self.rng):
                # Rounding in the objective must not let moves undo each other for ever.
                shrinks = len(admixture.used(counts.topics)) < len(admixture.used(now.topics))
                bar = kept.objective + (0 if shrinks else 1 + 2e-6 * abs(kept.objective))
                tried = self._trial(origin, counts, bar)
                if tried.objective > bar:
                    missed += bool(failed) * (tried.objective - kept.objective)
                    kept, self.state = tried, tried.state
                    yield kept.objective
                    break
                failed.add(key)
                yield kept.objective
            else:
                if missed <= self.window * self.options.tol * abs(kept.objective):
                    return
                failed, missed = set(), 0.0

    def _trial(self, state: State, counts: Counts, bar: float) -> Trial:
        """Passes from `counts`, until they come to rest or can no longer reach the objective `bar`.

        Gaussian sites stand at their centres, with their spreads held, so trials have no noise.
        """
        learns, objectives = bool(self.plan.on(Route.OPTAX)), []
        for i in range(TRIAL_PASSES):
            if i == 0 or (learns and i % REFIT_EVERY == 0):
                state = ahead = self._absorbed(state, counts, NEAR if i else FAR)[0]
            # A proposal jumps at its first pass, which momentum must not repeat.
            controls = self._controls(momentum=0.6 * bool(i), count=0)
            factors, behind = ({**x.shared, **x.local[0]} for x in (ahead, state))
            expected = self.assign(factors, self.block, controls.hold, self.start)
            new, further, _, report = self.update(
                factors, self.block, self.still, expected, behind, self.optimizer_state, controls
            )
            state, ahead = self._state(new), self._state({**new, **further})
            if learns and (i + 1) % REFIT_EVERY == 0:
                counts = self._counts(expected)
            objectives.append(checked(self.plan, [report]))
            if i < 2 or (learns and (i + 1) % REFIT_EVERY):
                continue
            gain = np.abs(np.diff(objectives[-3:])).mean()
            at_rest = gain < self.options.tol * abs(objectives[-1]) / 10
            if at_rest or objectives[-1] + gain * (TRIAL_PASSES - 1 - i) < bar:
                break
        return Trial(state, objectives[-1], at_rest)

    def _snapshot(self, state: State) -> Snapshot:
        factors = {**state.shared, **state.local[0]}
        expected = self.assign(factors, self.block, np.False_, self.start)
        counts = self._counts(expected)
        priors = self._absorbed(state, counts, (0, 0.0))[1]
        arrays = [np.asarray(x, float) for x in (*counts, *priors)]
        shares, topics, alpha, eta = arrays
        return Snapshot(self.counts, shares, topics, alpha, eta, self.paths)

    def _counts(self, expected: Expected) -> Counts:
        """In host memory: the documents in order, and the mean of the shards' topics."""
        shares, topics = sharding.fetch((expected.shares, expected.topics))
        topics = topics.reshape(-1, *self.plan.structure.topics_shape).mean(0)
        return Counts(shares[self.batches.slots[0]], topics)

    def _absorbed(self, state: State, counts: Counts, pace: tuple[int, float]) -> tuple[State, Any]:
        assert self.first is not None
        given = [{**x.shared, **x.local[0]} for x in (state, self.first)]
        parts = self.batches.padded(counts.shares, 0), counts.topics
        counts = Counts(*(x.astype(float_type()) for x in parts))
        factors, priors = self.absorb(*given, self.block, counts, *_pace(pace))
        return self._state(factors), priors

    def _state(self, factors: Factors) -> State:
        shared, local = self.split(factors)
        return State(shared, (local,))


def absorb(
    plan: Plan,
    factors: Factors,
    first: Factors,
    block: Block,
    counts: Counts,
    steps: Array,
    size: Array,
) -> tuple[Factors, tuple[Array, Array]]:
    """The factors that suit these expected counts; and the shares' and the topics' mean priors.

    Counts are credited to sites at the `first` factors, where no component is shut.
    """
    fresh = Surrogate(plan, block, first)
    means = {name: fresh.means[name] for name in fresh.conjugate}
    weights, credit = jax.vjp(lambda at: fresh.weights(at, fresh.raw)[0], means)
    counts, shards = (
        counts._replace(shares=counts.shares * fresh.present[:, None]),
        sharding.count(),
    )
    slopes = credit((counts.shares / weights[0], counts.topics / (shards * weights[1])))[0]
    sites = {name: means[name] * slope for name, slope in slopes.items()}
    sites |= sharding.total({name: x for name, x in sites.items() if not plan.sites[name].local})
    expected = Expected(fresh.present, counts.shares, counts.topics, sites, {})

    def conjugate(locs: dict[str, Array]) -> tuple[Factors, Factors]:
        new, priors = {**factors, **{n: factors[n]._replace(loc=x) for n, x in locs.items()}}, {}
        for name in fresh.conjugate:
            new[name], priors[name] = natural.update(fresh, expected, new, name, {})
        return new, priors

    def climb(_: Array, carry: tuple[Any, Any, Any]) -> tuple[Any, Any, Any]:
        """Rprop (Riedmiller and Braun 1993), with the conjugate sites following at each step.

        Were they held, as in a pass, an emptied topic would keep its prior weight for hundreds.
        """
        locs, sizes, before = carry
        at = Surrogate(plan, block, conjugate(locs)[0])
        bound = sharding.pooled(lambda x: at.total(at.bound(expected, x, x)))
        slope = jax.grad(bound)(centres(at.factors)[1])
        signs = jax.tree.map(lambda x: jnp.sign(jnp.nan_to_num(x)), slope)
        for name, sign in signs.items():
            agree = sign * before[name]
            change = jnp.where(agree > 0, 1.5, jnp.where(agree < 0, 0.5, 1))
            sizes[name], signs[name] = jnp.minimum(sizes[name] * change, 1.5), sign * (agree >= 0)
        return jax.tree.map(lambda x, a, b: x + a * b, locs, sizes, signs), sizes, signs

    locs = {name: factors[name].loc for name in plan.on(Route.OPTAX)}
    if locs:
        rest = (jax.tree.map(partial(jnp.full_like, fill_value=x), locs) for x in (size, 0))
        locs = lax.fori_loop(0, steps, climb, (locs, *rest))[0]
    new, priors = conjugate(locs)

    def mean_prior(part: str, like: Array) -> Array:
        prior = priors.get(plan.structure.flows[plan.words[0]][part].same or "")
        value = 1 / like.shape[1] if prior is None else prior.concentration
        return sharding.mean(jnp.broadcast_to(value, like.shape).mean(0))

    return new, (mean_prior("shares", counts.shares), mean_prior("topics", counts.topics))


def _pace(pace: tuple[int, float]) -> tuple[Any, Any]:
    return np.int32(pace[0]), float_type().type(pace[1])


def _paths(plan: Plan, block: Block, shapes: Factors) -> np.ndarray:
    found = []

    def read(factors: Factors) -> None:
        trace = plan.structure.program.trace(block, *centres(factors))
        found.append(unwrap(trace[plan.words[0]]["fn"]).paths)

    with unchecked():
        jax.eval_shape(read, shapes)
    return found[0]

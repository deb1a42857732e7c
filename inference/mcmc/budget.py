"""How much Gibbs sampling a fit gets. It depends on sizes alone, and never on the machine."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy import sparse

from topica.inference.data.blocks import Data
from topica.inference.data.schedules import STREAM_SIZE
from topica.inference.mcmc import gibbs
from topica.inference.mcmc.diagnostics import diagnose
from topica.inference.mcmc.updates import Sweep, Update, find_obstacle, plan_sweep, site_size
from topica.inference.options import SAMPLER_DEFAULTS, Options
from topica.inference.svi.coordinate import WINDOW
from topica.inference.tracing.plan import Plan
from topica.inference.tracing.structure import float_type

# Work is counted in non-zeros. The fewer tokens a topic has, the more mean-field inference gets
# wrong and the less a sweep costs, so "auto" spends about the same on any corpus.
AUTO_WORK = 1.8e8
FEWEST_SWEEPS, MOST_SWEEPS = 120, 8000  # a large corpus's priors settle soonest
MOST_WARMUP = 500
# It stops early once the topics' mean shares, which mix slowest, have this many effective draws.
ENOUGH_ESS, FIRST_CHECK, CHECK_EVERY = 50, 200, 50  # the last two count draws
LEAST_SITE_ESS = 25  # of a global site's slowest values, under which a fit warns
MOST_WORK = 1e7  # of one sweep; above it topics have so many tokens that SVI's are as good
NUMBERS_PER_NONZERO = 4  # that a sweep can draw or differentiate, for the cost of one non-zero
HMC_GRADIENTS = 5  # per sweep, on average
LARGEST_HMC_SIMPLEX = 1000  # HMC hardly moves a larger sparse one
DRAW_BYTES = {"auto": 64 * 2**20, "gibbs": 256 * 2**20}
FEWEST_DRAWS, MOST_DRAWS = 10, 500  # kept of each chain; the fewest overrides the bytes
CLOSEST_DRAWS = 3  # sweeps apart, in a chain that may stop early


class Budget(NamedTuple):
    """Sweeps of each chain, and how many of the later ones are kept as draws."""

    num_warmup: int
    num_samples: int
    num_chains: int
    num_draws: int
    may_stop: bool

    def boundaries(self) -> list[int]:
        """The sweeps at which the host hears from the chains. The last ones give the draws."""
        rounds = math.ceil(self.num_warmup * self.num_draws / self.num_samples)
        warmup = np.linspace(0, self.num_warmup, min(rounds, self.num_warmup) + 1)[:-1]
        later = self.num_warmup + np.linspace(0, self.num_samples, self.num_draws + 1)
        return np.concatenate([warmup, later]).round().astype(int).tolist()

    def is_enough(self, prevalence: np.ndarray) -> bool:
        """Whether to stop early, from each round's mean shares, (chains, draws, K)."""
        drawn = prevalence.shape[1]
        if not self.may_stop or drawn < FIRST_CHECK or drawn % CHECK_EVERY:
            return False
        return not diagnose(prevalence).ess < ENOUGH_ESS  # one topic's share never varies


def find_unmixed(sweep: Sweep, draws: Mapping[str, np.ndarray], sweeps: int) -> list[str]:
    """A doubt about the global site that HMC moved least, if the chain is long enough to tell.

    Like the guards, this check leaves topica's own programs to their tests.
    """
    names = [name for name in sweep.on(Update.HMC) if not sweep.plan.sites[name].local]
    if sweep.plan.is_own_code or not names or draws[names[0]].shape[1] < FIRST_CHECK:
        return []
    size, name = min((np.nan_to_num(diagnose(draws[name]).ess_low), name) for name in names)
    wanted = round(4 * sweeps * LEAST_SITE_ESS / max(size, 1), -3)
    doubt = f"site {name!r} has only {size:.0f} effective draws; try num_samples={wanted:.0f}"
    return [doubt] if size < LEAST_SITE_ESS else []


def is_worthwhile(plan: Plan, data: Data, options: Options) -> bool:
    """Whether ``method="auto"`` samples. docs/sampling.md lists the cases in which it does not."""
    # A sampler moves whole documents no better than the search does.
    if find_obstacle(plan) or not plan.traits.by_token:
        return False
    if not options.tol or options.max_passes < 2 * WINDOW:  # SVI cannot converge first
        return False
    streams = not sparse.issparse(data.counts) and data.num_docs > STREAM_SIZE
    if options.batch_size or data.seen or streams:
        return False
    if data.counts.dtype.kind == "f" and (data.counts.data % 1).any():
        return False
    sweep = plan_sweep(plan)
    for name in sweep.on(Update.HMC):
        site = plan.sites[name]
        if site.positive and math.prod(site.shape) > LARGEST_HMC_SIMPLEX:
            return False
    draws_fit = FEWEST_DRAWS * draw_bytes(sweep) <= DRAW_BYTES["gibbs"]
    return draws_fit and _work(sweep, data) <= MOST_WORK


def choose(sweep: Sweep, data: Data, options: Options) -> Budget:
    """The numbers that `options` give, and for the others the method's own."""
    defaults = SAMPLER_DEFAULTS
    if options.method == "auto":
        total = int(np.clip(AUTO_WORK / _work(sweep, data), FEWEST_SWEEPS, MOST_SWEEPS))
        first = min(total // 2, MOST_WARMUP)
        defaults = {"num_warmup": first, "num_samples": total - first, "num_chains": 1}
    warmup, samples, chains = (getattr(options, name) or x for name, x in defaults.items())
    may_stop = options.num_samples is None
    room = max(DRAW_BYTES[options.method] // (chains * draw_bytes(sweep)), FEWEST_DRAWS)
    wanted = samples // CLOSEST_DRAWS if may_stop else min(samples, MOST_DRAWS)
    return Budget(warmup, samples, chains, min(room, wanted), may_stop)


def draw_bytes(sweep: Sweep) -> int:
    numbers = sum(site_size(sweep.plan, name) for name in gibbs.recorded(sweep))
    return numbers * float_type().itemsize


def _work(sweep: Sweep, data: Data) -> float:
    """Of one sweep. A non-zero counts the same for any number of topics, as more need longer."""
    plan, moved = sweep.plan, set(sweep.on(Update.HMC)) - sweep.collapses.keys()
    table = math.prod(plan.structure.topics_shape)
    table *= 1 if data.groups is None else len(np.unique(data.groups))
    gradients = HMC_GRADIENTS * len(moved & plan.feeding("topics"))
    numbers = table * (gradients + 1) + plan.structure.num_shares * data.num_docs
    links = sum(pairs.nnz for pairs in data.links.values())
    numbers += links * plan.structure.num_shares * 2 * HMC_GRADIENTS  # each reads two documents
    return float(data.counts.nnz + numbers / NUMBERS_PER_NONZERO)

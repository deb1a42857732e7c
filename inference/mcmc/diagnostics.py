"""Whether a sampler's chains have mixed."""

from typing import NamedTuple

import numpy as np
from numpyro.diagnostics import effective_sample_size, split_gelman_rubin

R_HAT_LIMIT = 1.05
FEWEST_DRAWS = 4  # of a chain, for each half to have a variance
MOST_VALUES = 20_000  # of a site; evenly spaced ones stand for a larger site's


class Chains(NamedTuple):
    draws: dict[str, np.ndarray]  # (chains, draws, ...) for latent and deterministic sites
    diverging: np.ndarray  # (chains, draws)


class Diagnostics(NamedTuple):
    """Percentiles over a site's values, since among thousands the worst is bad by chance alone."""

    r_hat: float  # the 99th
    ess: float  # the median
    ess_low: float  # the first


def diagnose(draws: np.ndarray) -> Diagnostics:
    """Of one site's draws, (chains, draws, ...). NaN if there are too few, or none varies."""
    flat = draws.reshape(*draws.shape[:2], -1)
    flat = flat[..., :: flat.shape[2] // MOST_VALUES + 1].astype(float)
    flat = flat[..., np.ptp(flat, axis=(0, 1)) > 0]
    if flat.shape[1] < FEWEST_DRAWS or not flat.size:
        return Diagnostics(np.nan, np.nan, np.nan)
    with np.errstate(all="ignore"):
        r_hat = np.nan_to_num(split_gelman_rubin(flat), nan=1.0)
        sizes = np.nan_to_num(effective_sample_size(flat))
    most = flat.shape[0] * flat.shape[1]
    sizes = np.where(sizes > 0, np.minimum(sizes, most), most)  # antithetic draws give any number
    return Diagnostics(float(np.quantile(r_hat, 0.99)), *np.quantile(sizes, [0.5, 0.01]).tolist())


def find_problems(chains: Chains) -> list[str]:
    """Reasons not to trust the draws."""
    reasons = []
    if count := int(chains.diverging.sum()):
        reasons.append(f"{count} of {chains.diverging.size} transitions diverged")
    if chains.diverging.shape[1] < FEWEST_DRAWS:
        return [*reasons, "there are too few draws to compute R-hat"]
    worst = {name: np.nan_to_num(diagnose(x).r_hat, nan=1.0) for name, x in chains.draws.items()}
    name = max(worst, key=worst.__getitem__)
    if worst[name] > R_HAT_LIMIT:
        reasons.append(f"R-hat reaches {worst[name]:.3g} in site {name!r}, so the chains disagree")
    return reasons

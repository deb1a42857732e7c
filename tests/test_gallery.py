"""The gallery's programs run as they stand on the page, and recover what they planted."""

import re
from pathlib import Path

import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment

PAGE = (Path(__file__).parents[1] / "docs" / "gallery.md").read_text("utf-8")
SETUP, *_blocks = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)
BLOCKS = {re.search(r"def (\w+)", block)[1]: block for block in _blocks}
# The least correlation of each site with its truth; or None for a scale, held to its interval.
# Four Gamma draws say only so much of their rate: the exact posterior reaches about 0.75.
RECOVERS = {
    "background": {"common": 0.95, "rate": 0.85},
    "sentiment": {"mood": 0.97},
    "hierarchical_pf": {"brevity": 0.65, "rarity": 0.65},
    "negative_binomial": {"concentration": None},
    "author_effects": {"effects": 0.85, "spread": None},
    "gaussian_process": {"curves": 0.9, "length": None},
    "random_walk": {"path": 0.85, "shock": None},
    "horseshoe": {"effects": 0.95},
    "two_views": {"topic_tag": 0.97},
    "logistic_normal": {"logits": 0.8, "doc_topic": 0.97},
}
# The page says that its short chain warns for these.
SLOW_SITES = {"author_effects", "gaussian_process", "random_walk", "horseshoe"}
GENERAL = {"negative_binomial", "logistic_normal"}


def test_every_program_is_short_and_checked():
    assert list(BLOCKS) == list(RECOVERS)
    assert max(len(block.splitlines()) for block in BLOCKS.values()) < 25


@pytest.mark.spread
@pytest.mark.parametrize("name", BLOCKS)
def test_a_program_recovers_its_own_parameters(name):
    if "flax" in BLOCKS[name]:
        pytest.importorskip("flax")
    page = {}
    exec(SETUP + BLOCKS[name], page)
    truth, fit = page["truth"], page["fit"]
    slow = r"up, but site '\w+' has only \d+ effective draws; try num_samples=\d+$"
    assert fit.converged or (name in SLOW_SITES and re.search(slow, fit.stop_reason))
    assert ("svi" in set(fit.plan["route"])) == (name in GENERAL)
    pair = truth["topic_word"], fit.topic_word
    planted, found = (x / np.linalg.norm(x, axis=1, keepdims=True) for x in pair)
    rows, order = linear_sum_assignment(planted @ found.T, maximize=True)
    assert (planted @ found.T)[rows, order].min() > 0.95
    for site, least in RECOVERS[name].items():
        true, estimate = truth[site], fit.estimates[site]
        if least is None:
            spread = fit.site_draws([site], 200)[site].std()
            assert abs(estimate - true) < 3 * spread and spread < 0.25 * true, site
            continue
        for axis in np.flatnonzero(np.array(true.shape) == len(order)):
            estimate = estimate.take(order, axis)
        if name == "hierarchical_pf":
            true, estimate = np.log(true), np.log(estimate)
        assert np.corrcoef(true.ravel(), estimate.ravel())[0, 1] > least, site
        # A posterior mean is shrunk just so far that the truth regresses on it with a slope of 1.
        assert np.polyfit(estimate.ravel(), true.ravel(), 1)[0] == pytest.approx(1, abs=0.25), site

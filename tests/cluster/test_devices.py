"""Fits on one CPU device and on four agree to rounding. JAX fixes the count as it starts."""

import jax
import pytest

import topica
from tests.roster import MIXED

PRELUDE = """
import sys, warnings, jax, numpy as np, pytest, topica
from tests.roster import MIXED, ROSTER
warnings.simplefilter("ignore")

def agree(a, b, name=""):
    np.testing.assert_allclose(a.history, b.history, rtol=1e-4, err_msg=name)
    for part in "topic_word", "doc_topic":
        pair = getattr(a._record, part), getattr(b._record, part)
        np.testing.assert_allclose(*pair, atol=1e-3, rtol=1e-3, err_msg=name)

def both(model, corpus, **options):
    fits = [model.fit(corpus, method="svi", devices=jax.devices()[:n], **options) for n in (1, 4)]
    agree(*fits, repr(model))
"""
EVERY_MODEL = """
for name in sys.argv[1:]:
    model, corpus = ROSTER[name]
    if name == "Wordfish":  # Adam magnifies the rounding of its first, zero gradients
        fits = (model.fit(corpus, method="svi", devices=jax.devices()[:n]) for n in (1, 4))
        a, b = (fit.positions for fit in fits)
        np.testing.assert_allclose(a, b, atol=0.02)
        continue
    # A model's own start is a fit of LDA or PF, which have their rows.
    init = "anchors" if callable(model.default_init) else None
    passes = {"ProdLDA": 1, "HDP": 35, "GSDMM": 35, "HLDA": 35}.get(name, 7)
    both(model, corpus, max_passes=passes, init=init)
"""
OTHER_PATHS = """
from topica.inference.data import blocks
lda = topica.LDA(3)
both(lda, MIXED.subset([0, 1, 2]), max_passes=5)  # one shard is all padding
both(topica.PF(3), MIXED, max_passes=3, batch_size=11)
blocks.TABLE_BYTES = 400
both(*ROSTER["TBIP"], max_passes=5, init="anchors")

lda.fit(MIXED, max_passes=3, checkpoint="state")
resumed = lda.fit(MIXED, max_passes=7, checkpoint="state", devices=jax.devices()[:1])
agree(resumed, lda.fit(MIXED, max_passes=7))

fit = lda.fit(MIXED, method="nuts", num_warmup=10, num_samples=5, num_chains=3)
chains = fit._record.factors["topic_word"].draws
assert chains.shape[:2] == (3, 5) and len(np.unique(chains[:, -1, 0, 0])) == 3

def tied(docs, num_topics):
    import numpyro
    topica.models.lda.lda(docs, num_topics, 0.5, None)
    numpyro.deterministic("mean_length", docs.lengths.mean())

assert topica.Model(tied, 3).fit(MIXED, max_passes=1).estimates["mean_length"].round() == 80
with pytest.raises(ValueError, match="only one device"):
    topica.Model(tied, 3).fit(MIXED, devices=jax.devices())
"""
# Shards draw other random numbers, so the samplers agree only within their Monte Carlo error.
SAMPLER = """
model, corpus = ROSTER[sys.argv[1]]
a, b = (model.fit(corpus, num_samples=1500, devices=jax.devices()[:n]) for n in (1, 4))
assert b.converged and "gibbs" in set(b.plan["sampler"])
for name, draws in a.draws(500).items():
    gap = abs(a.estimates[name] - b.estimates[name]) / (draws.std(0) + 1e-6)
    ratio = b.draws(500)[name].std(0) / (draws.std(0) + 1e-6)
    if name in ("eta", "alpha", "topic_word", "doc_topic"):
        assert gap.mean() < 0.4 and 0.75 < np.median(ratio) < 1.3, name
"""


@pytest.mark.parametrize("name", ["PF", "STM"])
def test_the_sampler_agrees(launch, finished, name):
    finished(launch(PRELUDE + SAMPLER, name, devices=4))


@pytest.mark.parametrize("half", [0, 1])
def test_every_model_agrees(launch, finished, thorough, half):
    finished(launch(PRELUDE + EVERY_MODEL, *thorough[half::2], devices=4))


def test_padding_minibatches_groups_resuming_and_chains(launch, finished):
    finished(launch(PRELUDE + OTHER_PATHS, devices=4))


@pytest.mark.parametrize("devices", [[], 2, ["cpu"], "twice"])
def test_bad_devices(devices):
    with pytest.raises((TypeError, ValueError), match="devices"):
        topica.LDA(3).fit(MIXED, devices=jax.devices()[:1] * 2 if devices == "twice" else devices)

"""Each kind of Gibbs update leaves the posterior invariant.

Values drawn from the prior are an exact posterior draw for the corpus that they generate. So after
any number of valid sweeps they must still be distributed as the prior, jointly with that corpus
(Geweke 2004; Gandy and Scott 2020).
"""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
from numpyro.distributions import biject_to
from scipy import sparse

import topica
from topica import components
from topica.corpus.text.lexicon import Lexicon
from topica.inference.data import blocks
from topica.inference.mcmc import gibbs
from topica.inference.mcmc.updates import Update, plan_sweep
from topica.inference.runtime import compilation
from topica.inference.tracing.docs import CorpusStats
from topica.inference.tracing.program import log_prob

D, V, K, LENGTH = 6, 5, 3, 4
CORPORA, SWEEPS = 400, 24
METADATA = pd.DataFrame({"x": np.linspace(-1, 1, D), "side": list("ab") * 3, "y": 0.0})


def observe(docs, kind, *factors, **more):
    with docs.plate():
        numpyro.sample("words", kind(*factors, total_count=LENGTH, **more), obs=docs.counts)


def admixture(docs, _):
    eta = components.hyperparameter("eta", None, dist.LogNormal(-0.5, 0.5))
    alpha = components.hyperparameter("alpha", None, dist.LogNormal(-0.5, 0.5).expand([K]))
    topics = components.dirichlet_topics(docs, K, eta)
    observe(docs, topica.Admixture, components.dirichlet_shares(docs, K, alpha), topics)


def poisson(docs, _):
    shape = numpyro.sample("shape", dist.LogNormal(0.0, 0.4))
    topics = components.gamma_topics(docs, K, shape, 2.0)
    top = numpyro.sample("top", dist.Gamma(9.0, 3.0))
    with docs.plate():
        rate = numpyro.sample("rate", dist.Gamma(6.0, top))
        shares = numpyro.sample(
            "doc_topic", dist.Gamma(shape * jnp.ones(K), rate[:, None]).to_event(1)
        )
    observe(docs, topica.PoissonFactors, shares * jnp.exp(docs["x"][:, None] / 2), topics)


def structural(docs, _):
    shares = components.logistic_normal_shares(docs, components.regression(docs, K, "~ x", 1.0))
    eta = components.hyperparameter("eta", None, dist.LogNormal(0.0, 0.4))
    weights = components.gamma_topics(docs, K, eta, name="weights")
    changes = numpyro.sample("changes", dist.Laplace(0.0, 0.7).expand([2, K, V]).to_event())
    side = docs.factor("side").codes
    observe(docs, topica.Admixture, shares, weights * jnp.exp(changes), group=side, normalize=True)


def supervised(docs, _):
    alpha = components.hyperparameter("alpha", None, dist.LogNormal(0.0, 0.5))
    topics, shares = (
        components.dirichlet_topics(docs, K, 0.5),
        components.dirichlet_shares(docs, K, alpha),
    )
    slopes = numpyro.sample("slopes", dist.Normal(0.0, 1.0).expand([K]).to_event())
    observe(docs, topica.Admixture, shares, topics)
    with docs.plate():
        numpyro.sample("outcome", dist.Normal(shares @ slopes, 0.3), obs=docs["y"])


def mixture(docs, _):
    weights = numpyro.sample("weights", dist.Dirichlet(jnp.ones(K)))
    observe(docs, topica.Mixture, weights, components.dirichlet_topics(docs, K, 0.5))


def paths(docs, _):
    topics, levels = (
        components.dirichlet_topics(docs, K, 0.5),
        components.dirichlet_shares(docs, 2, 1.0),
    )
    turns = numpyro.sample("turns", dist.Dirichlet(jnp.ones(2)))
    observe(docs, topica.PathMixture, levels, topics, paths=[[0, 1], [0, 2]], weights=turns)


def summed(docs, _):
    """A token's topic does not say which of the entries along an axis it came from."""
    topics = (np.eye(K) / 2 + 0.5 / K) @ components.dirichlet_topics(docs, K, 1.0)
    observe(docs, topica.Admixture, components.dirichlet_shares(docs, K, 0.5), topics)


def logits(docs, _):
    raw = numpyro.sample("logits", dist.Normal(0.5, 1.0).expand([K, V]).to_event())
    observe(docs, topica.Admixture, components.dirichlet_shares(docs, K, 0.5), jax.nn.softmax(raw))


def switched(docs, _):
    background = numpyro.sample("background", dist.Dirichlet(jnp.full(V, 2.0)))
    keen = numpyro.sample("keen", dist.LogNormal(0.0, 0.5))
    switch = numpyro.sample("switch", dist.Beta(keen, 2.0).expand([K]).to_event())[:, None]
    topics = switch * components.dirichlet_topics(docs, K, 1.0) + (1 - switch) * background
    with docs.plate():
        first = numpyro.sample("first", dist.Beta(1.0, 2.0))[:, None]
    shares = first * jnp.eye(K)[0] + (1 - first) * components.dirichlet_shares(docs, K, 0.5)
    observe(docs, topica.Admixture, shares, topics)


GIBBS, METROPOLIS, HMC = Update
UPDATES = {
    admixture: {"eta": HMC, "alpha": HMC, "topic_word": GIBBS, "doc_topic": GIBBS},
    poisson: {"shape": HMC, "top": GIBBS, "rate": GIBBS, "topic_word": GIBBS, "doc_topic": GIBBS},
    structural: {"scale_tril": HMC, "logits": HMC, "weights": GIBBS, "changes": HMC},
    supervised: {"alpha": HMC, "slopes": HMC, "doc_topic": METROPOLIS},
    mixture: {"weights": GIBBS, "topic_word": GIBBS},
    paths: {"turns": GIBBS, "topic_word": GIBBS, "doc_topic": GIBBS},
    summed: {"topic_word": HMC, "doc_topic": GIBBS},
    logits: {"logits": HMC, "doc_topic": GIBBS},
    switched: {"keen": HMC, "switch": GIBBS, "first": GIBBS, "background": GIBBS},
}


def from_prior(sweep, block, key):
    """The sampler's position, and the counts and outcomes that it generates."""
    trace = sweep.plan.structure.program.trace(block, {}, key=key)
    position = {
        name: biject_to(trace[name]["fn"].support).inv(trace[name]["value"])
        if update is HMC or name in sweep.plan.pairs
        else jnp.log(trace[name]["value"])
        for name, update in sweep.updates.items()
    }
    observed = [name for name in ("words", "outcome") if name in trace]
    keys = jax.random.split(jax.random.fold_in(key, 1), 2)
    return position, [trace[name]["fn"].sample(k) for name, k in zip(observed, keys, strict=False)]


def statistics(sweep, block, position):
    """Moments of each site, and each observed site's log density, which ties them to the data."""
    trace = gibbs.Conditionals(sweep, block, position).trace()
    values = {name: x[:D] if sweep.plan.sites[name].local else x for name, x in position.items()}
    moments = {
        name: jnp.stack([x.ravel()[0], x.mean(), jnp.abs(x).mean()]) for name, x in values.items()
    }
    observed = [site for site in sweep.plan.sites.values() if site.kind == "observed"]
    return moments | {
        site.name: log_prob(site, trace[site.name])[:D].sum()[None] for site in observed
    }


@pytest.mark.spread
@pytest.mark.parametrize("program", UPDATES, ids=lambda program: program.__name__)
def test_sweeps_keep_the_joint_distribution(program, request):
    if program is switched and not request.config.getoption("full"):
        pytest.skip("needs --full")
    corpus = topica.Corpus.from_matrix(np.ones((D, V), int), list("abcde"), metadata=METADATA)
    task = topica.Model(program, K)._task(CorpusStats(Lexicon(corpus.vocabulary, None), LENGTH))
    sweep = plan_sweep(task.plan((D, V), {}, corpus.metadata))
    assert UPDATES[program].items() <= sweep.updates.items()

    def block_of(counts, outcome=0.0):
        metadata = METADATA.assign(y=outcome)
        data = blocks.Data.encode(sparse.csr_array(counts), metadata, sweep.plan.structure)
        return blocks.chunks(data, K).blocks[0]  # padded, to one shape for every corpus

    def call(function, *args):
        return compilation.call((function, program), partial(function, sweep), *args, work="brief")

    first, changes = block_of(corpus.counts), []
    draw = jax.jit(lambda seed: from_prior(sweep, first, jax.random.key(seed)))
    for seed in range(CORPORA):
        position, observed = jax.device_get(draw(seed))
        block = block_of(*(x[:D] for x in observed))
        state = gibbs.first_state(sweep, position)
        later = call(gibbs.advance, block, state, gibbs.Controls.of(seed, 0, SWEEPS, 0))[0].position
        pair = jax.device_get([call(statistics, block, x) for x in (position, later)])
        changes.append({name: (pair[0][name], pair[1][name]) for name in pair[0]})

    for name in changes[0]:
        before, after = np.array([change[name] for change in changes], float).swapaxes(0, 1)
        change = after - before
        assert (abs(change.mean(0)) < 4 * change.std(0) / np.sqrt(CORPORA)).all(), name
        # A sampler that stood still would pass that.
        assert name not in sweep.updates or (change.std(0) > 0.4 * before.std(0)).all(), name

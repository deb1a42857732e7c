"""A start reaches any program's topics, or is refused, and teaches them nothing false."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
from numpyro import sample
from numpyro.infer.autoguide import AutoNormal
from scipy import sparse
from scipy.special import softmax
from sklearn.metrics import adjusted_rand_score

import topica
from tests.roster import EVEN, MIXED
from topica.inference.init import strategies

K = 3
TOPICS = np.kron(np.eye(K), np.full(5, 0.2))


def by_another_name(docs, _, form):
    shape = K, docs.num_words
    if form == "renamed":
        topics = sample("beta", dist.Dirichlet(jnp.full(shape, 0.5)).to_event(1))
    else:
        topics = jax.nn.softmax(sample("beta", dist.Normal(0, 3).expand(shape).to_event(2)))
    with docs.plate():
        shares = sample("doc_topic", dist.Dirichlet(jnp.full(K, 0.3)))
        if form == "hidden":
            words = dist.Multinomial(docs.lengths, logits=shares @ jnp.log(topics))
            sample("words", words, obs=docs.dense_counts)
        else:
            sample("words", topica.Admixture(shares, topics), obs=docs.counts)
    if form != "hidden":
        numpyro.deterministic("topic_word", topics)


@pytest.mark.parametrize("form", ["renamed", "logits"])
@pytest.mark.filterwarnings("ignore:The fit did not converge")
def test_the_general_route_takes_a_start_whatever_the_site(form):
    model = topica.Model(by_another_name, K, guide=AutoNormal, settings={"form": form})
    corpus = topica.Corpus.from_matrix(np.ones((8, 15), int), [f"w{i}" for i in range(15)])
    for start in (TOPICS, TOPICS[::-1]):
        fit = model.fit(corpus, init=start, max_passes=1, learning_rate=1e-6)
        np.testing.assert_allclose(fit.topic_word, start, atol=0.02)


def test_a_start_that_cannot_be_used_is_refused():
    def adapter(sites):
        return softmax(sites["beta"], 1), sites["doc_topic"]

    model = topica.Model(by_another_name, K, adapter=adapter, settings={"form": "hidden"})
    with pytest.raises(ValueError, match=r'init cannot be used.*deterministic\("topic_word"'):
        model.fit(MIXED, init=TOPICS)


def test_a_fit_without_topics_is_a_start():
    model = topica.Wordfish(author="author")
    fit = model.fit(EVEN)
    again = model.fit(EVEN, init=fit)
    np.testing.assert_allclose(again.positions["estimate"], fit.positions["estimate"], atol=0.02)
    first, last = again.history["objective"].iloc[0], fit.history["objective"].iloc[-1]
    assert first == pytest.approx(last, abs=2)


def horseshoe(docs, _):
    logits = sample("logits", dist.Normal(0, 2).expand([K, docs.num_words]).to_event(2))
    tau = sample("tau", dist.HalfCauchy(0.1))
    with numpyro.plate("vocabulary", docs.num_words):
        effect = tau * sample("scale", dist.HalfCauchy(1.0)) * sample("z", dist.Normal())
    numpyro.deterministic("effect", effect)
    numpyro.deterministic("topic_word", jax.nn.softmax(logits))
    topics = jax.nn.softmax(logits + jnp.array([-0.5, 0.5])[:, None, None] * effect)
    with docs.plate():
        shares = sample("doc_topic", dist.Dirichlet(jnp.full(K, 0.3)))
        words = topica.Admixture(shares, topics, group=docs.factor("party").codes)
        sample("words", words, obs=docs.counts)


def test_the_start_does_not_shrink_groups_differences_away():
    rng, party = np.random.default_rng(0), np.arange(300) % 2
    logits, effect = np.log(rng.dirichlet(np.full(100, 0.5), K) + 1e-5), np.zeros(100)
    marked = np.argsort(-softmax(logits, 1).mean(0))[:24:4]
    effect[marked] = [1.5, -1.5] * 3
    topics = softmax(logits + np.array([-0.5, 0.5])[:, None, None] * effect, -1)
    means = np.einsum("dk,dkv->dv", rng.dirichlet(np.full(K, 0.3), 300), topics[party])
    words, metadata = [f"w{i}" for i in range(100)], pd.DataFrame({"party": party})
    corpus = topica.Corpus.from_matrix(rng.multinomial(85, means), words, metadata=metadata)
    found = topica.Model(horseshoe, K).fit(corpus, method="svi").estimates["effect"]
    assert (found[marked] / effect[marked]).mean() == pytest.approx(1, abs=0.1)
    assert np.abs(np.delete(found, marked)).max() < 0.3


@pytest.mark.parametrize("seed, least", [(1, 0.88), (3, 0.9)])
def test_short_documents_start_from_the_better_of_two_clusterings(seed, least):
    """The direct try is kept for seed 1. For seed 3 it reaches only 0.82."""
    rng, sizes = np.random.default_rng(seed), 1 / np.arange(3, 23)
    topics = rng.dirichlet(np.full(600, 0.02), 20)
    planted = rng.choice(20, 1000, p=sizes / sizes.sum())
    rates = 0.6 * topics[planted] + 0.4 * rng.dirichlet(np.ones(600))
    counts = sparse.csr_array(rng.multinomial(8, rates))
    start = strategies.init_to_anchors(counts, 20, strategies.start_rng(seed), False).topics + 0.01
    found = (counts @ np.log(start / start.sum(1, keepdims=True)).T).argmax(1)
    assert adjusted_rand_score(planted, found) > least

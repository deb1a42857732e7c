"""Topics that a program tells apart start, move and are pooled in their own places."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
from numpyro import sample

import topica
from topica import components
from topica.inference import driver
from topica.inference.mcmc import relabelling
from topica.inference.search import revival
from topica.inference.search.symmetry import Symmetry
from topica.inference.tracing.equivariance import is_equivariant
from topica.likelihoods.proposals.counts import Counts, by_size

D, V, K = 200, 60, 4
_rng = np.random.default_rng(1)
KEYWORDS = np.arange(3 * K).reshape(K, 3)
IS_KEYWORD = np.eye(V)[KEYWORDS].sum(1)
RATES = np.array([0.1, 0.2, 0.3, 0.4])[:, None]
_regular = np.pad(_rng.dirichlet(np.full(V - 3 * K, 0.2), K), ((0, 0), (3 * K, 0)))
TOPICS = RATES * IS_KEYWORD / 3 + (1 - RATES) * _regular
LABELS = (_rng.random((D, K)) < 0.3) | np.eye(K, dtype=bool)[_rng.integers(K, size=D)]
SHARES = components.normalised(_rng.gamma(1.0, size=(D, K)) * LABELS)
CORPUS = topica.Corpus.from_matrix(
    _rng.multinomial(80, SHARES @ TOPICS),
    [f"w{i}" for i in range(V)],
    metadata=pd.DataFrame({f"label{k}": 1.0 * LABELS[:, k] for k in range(K)}).assign(
        y=_rng.normal(3 * SHARES[:, 0], 0.3)
    ),
)


def observe(docs, topics, alpha=0.3):
    with docs.plate():
        shares = sample("doc_topic", dist.Dirichlet(alpha * jnp.ones(len(topics))))
        sample("words", topica.Admixture(shares, topics), obs=docs.counts)
    return shares


def dirichlet(eta, **infer):
    with numpyro.plate("topics", K):
        return sample("topic_word", dist.Dirichlet(eta * jnp.ones(V)), infer=infer)


def plain(docs, _):
    observe(docs, dirichlet(0.3))


def labelled(docs, _):
    labels = jnp.stack([docs[f"label{k}"] for k in range(K)], -1)
    observe(docs, dirichlet(0.3), jnp.where(labels > 0, 1.0, 1e-3))


def seeded(docs, _, named=K, moves=False):
    observe(docs, dirichlet(0.3 + 5 * IS_KEYWORD * (np.arange(K) < named)[:, None], moves=moves))


def keyword_switch(docs, _):
    with numpyro.plate("topics", K):
        regular = sample("regular", dist.Dirichlet(jnp.full(V, 0.3)))
        keyword = sample("keyword", dist.Dirichlet(jnp.ones(3)))
        rate = sample("rate", dist.Beta(1.0, 1.0))[:, None]
    spread = jnp.zeros((K, V)).at[np.arange(K)[:, None], KEYWORDS].set(keyword)
    observe(docs, numpyro.deterministic("topic_word", rate * spread + (1 - rate) * regular))


def outcome_of_first(docs, _):
    shares, slope = observe(docs, dirichlet(0.3)), sample("slope", dist.Normal(0.0, 3.0))
    with docs.plate():
        sample("y", dist.Normal(slope * shares[:, 0], 0.3), obs=docs["y"])


def seeded_logits(docs, _):
    logits = sample("logits", dist.Normal(3 * IS_KEYWORD, 2.0).to_event(2))
    topics = numpyro.deterministic("topic_word", jax.nn.softmax(logits))
    with docs.plate():
        shares = sample("doc_topic", dist.Dirichlet(jnp.full(K, 0.3)))
        words = dist.Multinomial(docs.lengths, logits=jnp.log(shares @ topics))
        sample("words", words, obs=docs.dense_counts)


def places(topics):
    """The fitted topic that is each planted one."""
    cosines = relabelling._unit(TOPICS) @ relabelling._unit(topics).T
    assert cosines.max(1).min() > 0.95
    return cosines.argmax(1).tolist()


@pytest.mark.parametrize(
    ("program", "named"),
    [(labelled, K), (seeded, K), (keyword_switch, K), (outcome_of_first, 1)],
    ids=lambda x: getattr(x, "__name__", ""),
)
def test_topics_start_in_their_own_places(program, named):
    for seed in range(3):
        fit = topica.Model(program, K, seed=seed).fit(CORPUS, method="svi")
        assert places(fit.topic_word)[:named] == list(range(named))
    if program is labelled:
        assert (fit.doc_topic * ~LABELS).sum(1).mean() < 0.01
    if program is keyword_switch:
        np.testing.assert_allclose(fit.estimates["rate"], RATES[:, 0], atol=0.05)


def test_unnamed_topics_take_what_is_left():
    for seed in range(3):
        fit = topica.Model(seeded, K, seed=seed, settings={"named": 2}).fit(CORPUS, method="svi")
        assert places(fit.topic_word) in ([0, 1, 2, 3], [0, 1, 3, 2])


def test_places_in_minibatches_and_on_the_general_route():
    fit = topica.Model(seeded, K).fit(CORPUS, batch_size=50)
    assert places(fit.topic_word) == [0, 1, 2, 3]
    fit = topica.Model(seeded_logits, K).fit(CORPUS)
    assert set(fit.plan["route"]) == {"svi"}
    assert places(fit.topic_word) == [0, 1, 2, 3]


def test_another_programs_fit_is_placed_and_an_array_keeps_its_order():
    backwards = topica.Model(plain, K).fit(CORPUS, init=TOPICS[::-1], method="svi")
    assert places(backwards.topic_word) == [3, 2, 1, 0]
    model = topica.Model(seeded, K)
    assert places(model.fit(CORPUS, init=backwards, method="svi").topic_word) == [0, 1, 2, 3]
    assert places(model.fit(CORPUS, init=TOPICS[::-1], method="svi").topic_word) == [3, 2, 1, 0]


def test_moves_keep_seeded_topics_in_their_places():
    model = topica.Model(seeded, K, settings={"moves": True})
    for init in (None, TOPICS):
        fit = model.fit(CORPUS, init=init, method="svi")
        assert places(fit.topic_word) == [0, 1, 2, 3]
        assert fit.history["objective"].iloc[-1] > fit.history["objective"].max() - 1


class Stopped(Exception):
    pass


def symmetry_of(model, monkeypatch, corpus=CORPUS):
    """(whether the trace proves all topics alike, their kinds), with nothing fitted."""

    def ask(run):
        symmetry = Symmetry.of(run)
        raise Stopped(symmetry._is_proved(), symmetry.kinds(model.num_topics).tolist())

    monkeypatch.setattr(driver, "stages", ask)
    with pytest.raises(Stopped) as stopped:
        model.fit(corpus)
    return stopped.value.args


def first_is_likelier(docs, num_topics):
    topics = topica.components.dirichlet_topics(docs, num_topics, 0.1)
    root = numpyro.sample("root", dist.LKJCholesky(num_topics))
    with docs.plate():
        prior = dist.MultivariateNormal(np.eye(num_topics)[0], scale_tril=root)
        shares = jax.nn.softmax(numpyro.sample("logits", prior))
        numpyro.deterministic("doc_topic", shares)
        numpyro.sample("words", topica.Admixture(shares, topics), obs=docs.counts)


@pytest.mark.parametrize(
    ("model", "proved", "kinds"),
    [
        (topica.Model(plain, K), True, [0, 0, 0, 0]),
        (topica.Model(labelled, K), False, [0, 1, 2, 3]),
        (topica.Model(seeded, K, settings={"named": 2}), False, [0, 1, 2, 2]),
        (topica.Model(outcome_of_first, K), False, [0, 1, 1, 1]),
        (topica.CTM(K), True, [0, 0, 0, 0]),
        (topica.Model(first_is_likelier, K), False, [0, 1, 1, 1]),
    ],
    ids=["plain", "labelled", "seeded", "outcome", "covariance", "its mean"],
)
def test_which_topics_are_exchangeable(model, proved, kinds, monkeypatch):
    assert symmetry_of(model, monkeypatch) == (proved, kinds)


OPERATIONS = {
    True: [
        lambda x: jax.nn.softmax(x, 0),
        lambda x: x * np.arange(5.0),
        lambda x: x[:, np.array([4, 0])],
        lambda x: np.eye(K) @ x,
        lambda x: jnp.hstack([x, x[:, 1:3]])[..., None],
    ],
    False: [
        lambda x: x * np.arange(K)[:, None],
        lambda x: x.cumsum(0),
        lambda x: x - x[0],
        lambda x: x[::-1],
        lambda x: x[np.array([1, 0, 2, 3])],
        lambda x: x.at[1].add(1),
        lambda x: x.reshape(5, K).T,
        lambda x: x + jnp.arange(K)[:, None],
        lambda x: np.roll(np.eye(K), 1, 0) @ x,
        lambda x: jax.jit(lambda y: jnp.vstack([y[1:], y[:1]]))(x),
    ],
}


@pytest.mark.parametrize("alike", OPERATIONS)
def test_the_proof_holds_only_of_operations_that_ignore_places(alike):
    x = jax.ShapeDtypeStruct((K, 5), np.float32)
    for operation in OPERATIONS[alike]:
        assert is_equivariant(jax.make_jaxpr(operation)(x), K, 1) == alike
    assert not is_equivariant(jax.make_jaxpr(jnp.add)(x, x), K, 1)  # the second is data


def test_labels_sizes_and_restarts_stay_within_a_kind():
    rng = np.random.default_rng(0)
    for _ in range(20):
        kinds, order = rng.integers(2, size=K), rng.permutation(K)
        matched = relabelling.match(TOPICS, TOPICS[order], lambda _, kinds=kinds: kinds)[0]
        np.testing.assert_array_equal(kinds[matched], kinds)
        if (kinds[order] == kinds).all():
            np.testing.assert_array_equal(order[matched], range(K))

        topics = TOPICS * rng.uniform(1, 2, (K, 1))
        moved = by_size(Counts(np.arange(K)[None], topics), kinds)
        np.testing.assert_array_equal(kinds[moved.shares[0]], kinds)
        assert all((np.diff(moved.topics.sum(1)[kinds == k]) < 0).all() for k in (0, 1))
    kinds, counts = np.array([0, 1, 1, 1]), TOPICS * np.array([[900], [200], [100], [0]])
    halved = revival._split(counts.copy(), counts.sum(1), [3], kinds, rng)
    np.testing.assert_allclose(halved[[0, 2]], counts[[0, 2]])
    np.testing.assert_allclose(halved[1] + halved[3], counts[1])


def test_chains_do_not_relabel_topics_that_only_their_priors_tell_apart():
    """Two tokens say nearly nothing, so the posterior of the shares is their prior."""

    def program(docs, _):
        topics = sample("topic_word", dist.Dirichlet(jnp.ones((2, 2))).to_event(1))
        observe(docs, topics, np.array([6.0, 2.0]))

    corpus = topica.Corpus.from_matrix(np.eye(2, dtype=int), ["a", "b"])
    fit = topica.Model(program, 2).fit(corpus, num_samples=1000)
    np.testing.assert_allclose(fit.doc_topic[:, 0], 0.75, atol=0.04)

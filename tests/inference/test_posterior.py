"""NUTS against a closed form, pooling of chains, ArviZ and simulation."""

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest

import topica
from topica.inference.mcmc import relabelling
from topica.inference.mcmc.diagnostics import Chains, find_problems

WORDS = ["oak", "elm", "ash", "fir"]
COUNTS = np.array([[9, 2, 0, 1], [5, 3, 0, 0], [7, 1, 0, 2], [4, 4, 0, 0]])
STARS = np.array([1.0, 2.5, 2.0, 3.5])
PRIOR = 0.5
POSTERIOR = dist.Dirichlet(COUNTS.sum(0) + PRIOR)


def conjugate(docs, num_topics):
    """Every site has a closed-form posterior. There are as many documents as words."""
    with numpyro.plate("topics", num_topics):
        beta = numpyro.sample("topic_word", dist.Dirichlet(jnp.full(docs.num_words, PRIOR)))
    mean = numpyro.sample("mean", dist.Normal(0, 1))
    rate = numpyro.sample("rate", dist.Gamma(2, 1))
    with docs.plate():
        theta = numpyro.deterministic("doc_topic", jnp.ones((len(docs.lengths), num_topics)))
        numpyro.sample("words", topica.Admixture(theta, beta), obs=docs.counts)
        numpyro.sample("rating", dist.Normal(mean, 1), obs=docs["stars"])
        numpyro.sample("wait", dist.Exponential(rate), obs=docs["days"])


MODEL = topica.Model(conjugate, 1)


@pytest.fixture(scope="module")
def corpus():
    metadata = pd.DataFrame({"stars": STARS, "days": STARS}, index=list("abcd"))
    return topica.Corpus.from_matrix(COUNTS, WORDS, metadata=metadata)


@pytest.fixture(scope="module")
def svi(corpus):
    return MODEL.fit(corpus)


@pytest.fixture(scope="module")
def nuts(corpus):
    return MODEL.fit(corpus, method="nuts", num_warmup=305, num_samples=1003, num_chains=2)


@pytest.mark.parametrize("method", ["svi", "nuts"])
def test_draws_match_the_closed_form(method, request):
    draws = request.getfixturevalue(method).draws(2000)
    np.testing.assert_allclose(draws["topic_word"].mean(0)[0], POSTERIOR.mean, atol=0.01)
    np.testing.assert_allclose(draws["topic_word"].std(0)[0], POSTERIOR.variance**0.5, rtol=0.15)
    assert draws["mean"].mean() == pytest.approx(STARS.sum() / 5, abs=0.06)
    assert draws["mean"].std() == pytest.approx(5**-0.5, rel=0.2)
    assert draws["rate"].mean() == pytest.approx(6 / 10, rel=0.08)
    assert draws["rate"].std() == pytest.approx(6**0.5 / 10, rel=0.25)


def test_draws_follow_their_seed(svi):
    first, same, other = (svi.draws(3, seed)["topic_word"] for seed in (1, 1, 2))
    np.testing.assert_array_equal(first, same)
    assert (first != other).all()


def test_arviz_has_named_dimensions(svi, nuts):
    arviz = pytest.importorskip("arviz")
    for fit, sizes in ((svi, (1, 200)), (nuts, (2, 1003))):
        posterior = fit.to_arviz().posterior
        assert posterior["topic_word"].dims == ("chain", "draw", "topic", "word")
        assert posterior["doc_topic"].dims == ("chain", "draw", "document", "topic")
        assert posterior["mean"].shape == sizes
        assert posterior["word"].values.tolist() == WORDS
        assert posterior["document"].values.tolist() == list("abcd")
    assert nuts.to_arviz().sample_stats["diverging"].shape == (2, 1003)
    assert arviz.rhat(nuts.to_arviz(), var_names=["mean"])["mean"] < 1.02


def test_chains_survive_saving(nuts, tmp_path):
    nuts.save(tmp_path / "fit")
    loaded = topica.load(tmp_path / "fit")
    np.testing.assert_array_equal(loaded.draws(5)["rate"], nuts.draws(5)["rate"])
    assert set(loaded.plan["route"]) == {"nuts"}


def test_too_few_draws_warn(corpus, nuts):
    with pytest.warns(UserWarning, match="too few draws"):
        fit = MODEL.fit(corpus, method="nuts", num_warmup=305, num_samples=2, num_chains=2)
    assert not fit.converged


def test_draws_that_cannot_fit_in_memory_are_refused(corpus):
    with pytest.raises(ValueError, match=r"needs about [\d,.]+ GB.*num_samples="):
        MODEL.fit(corpus, method="nuts", num_samples=10**12)


def test_prior_simulation_ignores_the_data(corpus):
    drawn = [MODEL.simulate(corpus, seed) for seed in range(40)]
    assert np.mean([c.counts.sum(0) / COUNTS.sum() for c in drawn], 0) == pytest.approx(
        0.25, abs=0.12
    )
    assert abs(np.mean([c.metadata["stars"] for c in drawn])) < 0.5
    np.testing.assert_array_equal(drawn[0].counts.sum(1), COUNTS.sum(1))
    assert (drawn[0].counts != MODEL.simulate(corpus, 0).counts).nnz == 0
    np.testing.assert_array_equal(corpus.metadata["stars"], STARS)


@pytest.mark.parametrize("method", ["svi", "nuts"])
def test_posterior_simulation_follows_the_data(method, request):
    drawn = [request.getfixturevalue(method).simulate(seed) for seed in range(30)]
    frequencies = np.mean([c.counts.sum(0) / COUNTS.sum() for c in drawn], 0)
    np.testing.assert_allclose(frequencies, POSTERIOR.mean, atol=0.06)
    assert np.mean([c.metadata["stars"] for c in drawn]) == pytest.approx(1.8, abs=0.4)
    assert drawn[0].metadata.index.tolist() == list("abcd")


def test_simulation_says_what_it_leaves_out(corpus):
    def program(docs, num_topics):
        conjugate(docs, num_topics)
        level = numpyro.sample("level", dist.Normal(0, 1))
        numpyro.factor("penalty", -level)
        with docs.plate():
            numpyro.sample("pages", dist.Normal(level, 1), obs=jnp.log(docs["pages"]))

    like = topica.Corpus.from_matrix(COUNTS, WORDS, metadata=corpus.metadata.assign(pages=STARS))
    with pytest.warns(match="factor 'penalty'"), pytest.warns(match="cannot be undone"):
        drawn = topica.Model(program, 1).simulate(like)
    np.testing.assert_array_equal(drawn.metadata["pages"], STARS)
    assert drawn.truth["pages"].shape == (4,)


@pytest.mark.parametrize("signed", [False, True])
def test_labels_and_signs_are_aligned(signed):
    rng = np.random.default_rng(0)
    make = rng.standard_normal if signed else rng.random
    topics, shares, scale = make((3, 9)), make((5, 3)), rng.random(3)
    covariance = np.cov(rng.standard_normal((3, 10)))
    found = []
    for _ in range(8):
        turn = np.eye(3)[rng.permutation(3)] * (rng.choice([-1, 1], 3) if signed else 1)
        root = np.linalg.cholesky(turn @ covariance @ turn.T)
        found.append((turn @ topics, shares @ turn.T, abs(turn) @ scale, root))
    axes = {
        "topics": ["topic", "word"],
        "shares": ["document", "topic"],
        "scale": ["topic"],
        "root": ["topic", "topic"],
    }
    draws = {name: np.array([x[i] for x in found])[None] for i, name in enumerate(axes)}
    means = relabelling.align(draws, axes, lambda x: (x["topics"], x["shares"]), topics)
    for name, truth in zip(
        axes, (topics, shares, scale, np.linalg.cholesky(covariance)), strict=True
    ):
        np.testing.assert_allclose(draws[name][0], np.stack([truth] * 8), atol=1e-12)
    np.testing.assert_allclose(means[0], topics)
    np.testing.assert_allclose(means[1], shares)


def test_diagnostics_name_what_is_wrong():
    good = np.random.default_rng(0).standard_normal((4, 200, 5))
    calm = np.zeros((4, 200), bool)
    assert find_problems(Chains({"x": good, "fixed": 0 * good}, calm)) == []
    apart = good + np.arange(4)[:, None, None]
    [problem] = find_problems(Chains({"x": good, "y": apart}, calm))
    assert "R-hat" in problem and "'y'" in problem
    calm[0, :3] = True
    assert find_problems(Chains({"x": good}, calm)) == ["3 of 800 transitions diverged"]

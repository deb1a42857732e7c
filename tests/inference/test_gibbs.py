"""The Gibbs stage as users meet it. test_gibbs_exact.py holds its updates to the posterior."""

import signal

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from numpyro.infer import MCMC, NUTS, init_to_value
from scipy.optimize import linear_sum_assignment

import topica
from topica.inference.mcmc import chains

D, K, V = 150, 3, 30
SHORT = {"method": "gibbs", "num_warmup": 30, "num_samples": 40, "num_chains": 2}
unmixed = pytest.mark.filterwarnings("ignore:The fit did not converge")


@pytest.fixture(scope="module")
def planted():
    rng = np.random.default_rng(0)
    topics, shares = rng.dirichlet(np.full(V, 0.3), K), rng.dirichlet(np.full(K, 0.5), D)
    counts = rng.multinomial(40, shares @ topics)
    return topica.Corpus.from_matrix(counts, [f"w{j}" for j in range(V)]), topics, shares


@pytest.fixture(scope="module")
def fit(planted):
    return topica.LDA(K).fit(planted[0])


def order(topics, fit):
    return linear_sum_assignment(np.sqrt(topics) @ np.sqrt(fit.topic_word).T, maximize=True)[1]


def test_the_default_samples_and_learns_both_priors(planted, fit):
    assert fit.converged and "Gibbs" in fit.stop_reason
    assert fit.plan["sampler"].to_dict() == {
        "eta": "hmc, with topic_word integrated out",
        "topic_word": "gibbs",
        "alpha": "hmc, with doc_topic integrated out",
        "doc_topic": "gibbs",
    }
    for name, truth in ("eta", 0.3), ("alpha", 0.5):
        spread = fit.draws(400)[name].std(0)
        assert np.all(abs(fit.priors[name] - truth) < 3 * spread) and np.all(spread < truth / 3)
    lower, upper = np.quantile(fit.draws(400)["doc_topic"], [0.025, 0.975], axis=0)
    truth = planted[2][:, np.argsort(order(planted[1], fit))]
    assert 0.9 < ((lower <= truth) & (truth <= upper)).mean() < 0.98
    assert fit.diagnostics.loc["doc_topic", "ess"] > 50


def test_it_agrees_with_plain_nuts_from_the_truth(planted):
    corpus, topics, shares = planted
    counts = corpus.counts.toarray()[:60]

    def dense():
        alpha = numpyro.sample("alpha", dist.LogNormal(np.log(0.2), 1.5).expand([K]).to_event())
        beta = numpyro.sample("topic_word", dist.Dirichlet(jnp.ones((K, V))).to_event())
        theta = numpyro.sample("doc_topic", dist.Dirichlet(alpha).expand([60]).to_event())
        numpyro.factor("words", (counts * jnp.log(theta @ beta)).sum())

    start = {"topic_word": 0.99 * topics + 0.01 / V, "doc_topic": 0.97 * shares[:60] + 0.01}
    kernel = NUTS(dense, init_strategy=init_to_value(values=start | {"alpha": jnp.full(K, 0.5)}))
    nuts = MCMC(kernel, num_warmup=300, num_samples=700, progress_bar=False)
    nuts.run(jax.random.key(0))
    ours = topica.LDA(K, eta=1.0).fit(corpus.subset(range(60)), num_samples=6000, init="random")
    places, draws = order(topics, ours), ours.draws(500)
    for name, axis in ("topic_word", 1), ("doc_topic", 2), ("alpha", 1):
        theirs, mine = np.asarray(nuts.get_samples()[name]), draws[name].take(places, axis)
        assert (abs(mine.mean(0) - theirs.mean(0)) / theirs.std(0)).mean() < 0.3, name
        assert np.median(mine.std(0) / theirs.std(0)) == pytest.approx(1, abs=0.15), name


def test_svi_reports_the_priors_that_it_used_and_they_vary_smoothly(planted):
    fits = [topica.LDA(K, alpha=0.4).fit(planted[0].subset(range(n)), method="svi") for n in (5, 6)]
    assert fits[0].plan.loc["eta", "route"] == "fixed" and fits[0].priors["alpha"] == 0.4
    assert [fit.priors["eta"] for fit in fits] == pytest.approx([20 / K / V, 24 / K / V])
    assert not hasattr(fits[0], "diagnostics")


def test_spare_topics_are_emptied_and_named(planted):
    with pytest.warns(UserWarning, match="are dead.* only 3 topics"):
        spare = topica.LDA(K + 2).fit(planted[0], num_warmup=3000, num_samples=600)
    assert np.sort(spare.doc_topic.mean(0))[:2].sum() < 0.02


def test_a_sampled_fit_saves_whole(planted, fit, tmp_path):
    fit.save(tmp_path / "fit")
    loaded = topica.load(tmp_path / "fit")
    np.testing.assert_array_equal(loaded.draws(5)["alpha"], fit.draws(5)["alpha"])
    assert loaded.diagnostics.equals(fit.diagnostics) and loaded.priors["eta"] == fit.priors["eta"]
    assert np.abs(loaded.transform(planted[0]) - fit.doc_topic).mean() < 0.03
    posterior = loaded.to_arviz().posterior
    assert posterior["doc_topic"].dims == ("chain", "draw", "document", "topic")


def test_chains_that_are_too_short_say_so(planted):
    with pytest.warns(UserWarning, match="R-hat reaches"):
        assert not topica.LDA(K).fit(planted[0], **SHORT).converged


def test_a_site_that_hardly_moves_says_so():
    """Given `copy`, `level` can take only steps of a thousandth of its spread."""

    def program(docs, num_topics):
        level = numpyro.sample("level", dist.Normal(0.0, 1.0))
        numpyro.sample("copy", dist.Normal(level, 1e-3))
        topics = topica.components.dirichlet_topics(docs, num_topics, 0.5)
        shares = topica.components.dirichlet_shares(docs, num_topics, 0.5)
        with docs.plate():
            numpyro.sample("words", topica.Admixture(shares, topics), obs=docs.counts)

    corpus = topica.Corpus.from_tokens([["oak"] * 9, ["cod"] * 9] * 4)
    with pytest.warns(UserWarning, match=r"has only \d effective draws; try num_samples"):
        assert not topica.Model(program, 2).fit(corpus, num_samples=300, tol=1e-2).converged


@unmixed
def test_labels_stay_aligned_where_they_switch():
    """Six tokens hardly tell two topics apart, so a chain swaps their labels again and again."""
    corpus = topica.Corpus.from_tokens([["oak"] * 3, ["cod"] * 3])
    fit = topica.LDA(2, alpha=0.2, eta=0.2).fit(corpus, method="gibbs")
    assert fit.topic_word.max(1).min() > 0.75
    np.testing.assert_allclose(fit.draws(1000)["topic_word"].mean(0), fit.topic_word, atol=0.1)


def interrupt_after(monkeypatch, rounds):
    original, calls = chains.Gibbs._add, []

    def add(*args):
        calls.append(None)
        if len(calls) == rounds:
            signal.default_int_handler(signal.SIGINT, None)
        return original(*args)

    monkeypatch.setattr(chains.Gibbs, "_add", add)


@unmixed
def test_ctrl_c_keeps_the_draws_and_a_checkpoint_goes_on_to_the_same_end(
    planted, tmp_path, monkeypatch
):
    model, corpus = topica.LDA(K), planted[0]
    whole = model.fit(corpus, **SHORT)
    interrupt_after(monkeypatch, 22)  # in the second chain's turn
    cut = model.fit(corpus, checkpoint=tmp_path / "state", **SHORT)
    assert "averaged 10 sweeps" in cut.stop_reason and "interrupted" in cut.stop_reason
    draws = [x.to_arviz().posterior["eta"].to_numpy() for x in (cut, whole)]
    np.testing.assert_array_equal(draws[0], draws[1][:, :10])
    interrupt_after(monkeypatch, 61)  # more than are left
    resumed = model.fit(corpus, checkpoint=tmp_path / "state", **SHORT)
    np.testing.assert_array_equal(resumed.topic_word, whole.topic_word)
    np.testing.assert_array_equal(resumed.draws(9)["doc_topic"], whole.draws(9)["doc_topic"])


@unmixed
@pytest.mark.parametrize("options", [{"max_passes": 12}, {"batch_size": 50}])
def test_auto_stays_with_svi(planted, options):
    assert "sampler" not in topica.LDA(K).fit(planted[0], **options).plan


@pytest.mark.parametrize("name", ["NMF", "ProdLDA"])
def test_a_program_without_tokens_topics_is_refused(planted, name):
    with pytest.raises(ValueError, match="method='gibbs' cannot sample this program: "):
        getattr(topica, name)(K).fit(planted[0], method="gibbs")

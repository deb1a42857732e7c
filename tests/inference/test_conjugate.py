"""The program is the model: its priors move the fit as the closed forms say."""

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
from scipy.special import digamma, gammaln

import topica

PRIOR = 0.5
COUNTS = np.random.default_rng(0).poisson([9, 4, 2, 1, 0.3, 0], (12, 6))
EXPOSURE = np.linspace(0.5, 3, 12)


@pytest.fixture(scope="module")
def corpus():
    metadata = pd.DataFrame({"exposure": EXPOSURE})
    return topica.Corpus.from_matrix(COUNTS, list("abcdef"), metadata=metadata)


def reads_a_global(docs, num_topics):
    with numpyro.plate("topics", num_topics):
        topics = numpyro.sample("topic_word", dist.Dirichlet(jnp.full(docs.num_words, PRIOR)))
    with docs.plate():
        shares = numpyro.sample("doc_topic", dist.Dirichlet(jnp.ones(num_topics)))
        numpyro.sample("words", topica.Admixture(shares, topics), obs=docs.counts)


def log_beta(x):
    return gammaln(x).sum() - gammaln(x.sum())


def test_an_edited_dirichlet_prior_gives_its_posterior_and_its_evidence(corpus, monkeypatch):
    model, fits = topica.Model(reads_a_global, 1), []
    orderings = gammaln(COUNTS.sum(1) + 1).sum() - gammaln(COUNTS + 1).sum()
    for prior in (0.5, 20.0):
        monkeypatch.setitem(globals(), "PRIOR", prior)
        fits.append(fit := model.fit(corpus, method="svi"))
        posterior = prior + COUNTS.sum(0)
        mean = posterior / posterior.sum()
        np.testing.assert_allclose(fit.topic_word, [mean], rtol=1e-4)
        np.testing.assert_array_equal(fit.doc_topic, np.ones((12, 1)))
        spread = fit.draws(2000)["topic_word"].var(0)
        np.testing.assert_allclose(spread, [mean * (1 - mean) / (posterior.sum() + 1)], rtol=0.25)
        evidence = orderings + log_beta(posterior) - log_beta(np.full(6, prior))
        assert fit.history["objective"].iloc[-1] == pytest.approx(evidence, abs=0.01)
    with pytest.warns(UserWarning, match="program has changed since this fit"):
        fits[0]._plan()


def test_an_edited_gamma_prior_in_a_closure_gives_its_posterior(corpus):
    shape, rate = np.full(6, 0.5), 2.0

    def program(docs, num_topics):
        with numpyro.plate("topics", num_topics):
            topics = numpyro.sample("topic_word", dist.Gamma(shape, rate).to_event(1))
        with docs.plate():
            shares = numpyro.deterministic("doc_topic", docs["exposure"][:, None])
            numpyro.sample("words", topica.PoissonFactors(shares, topics), obs=docs.counts)

    for first in (0.5, 40.0):
        shape[0] = first  # the same array, edited in place
        found = topica.Model(program, 1).fit(corpus).estimates["topic_word"]
        expected = (shape + COUNTS.sum(0)) / (rate + EXPOSURE.sum())
        np.testing.assert_allclose(found, [expected], rtol=1e-4)


def test_lda_rests_at_the_textbook_fixed_point(toy):
    alpha, eta, counts = 0.7, 0.2, toy.counts.toarray()
    fit = topica.LDA(2, alpha=alpha, eta=eta).fit(toy, method="svi", tol=1e-7)
    gamma, lam = (fit._record.factors[n].concentration for n in ("doc_topic", "topic_word"))
    theta, beta = (np.exp(digamma(x) - digamma(x.sum(1, keepdims=True))) for x in (gamma, lam))
    ratio = counts / (theta @ beta)
    np.testing.assert_allclose(gamma, alpha + theta * (ratio @ beta.T), rtol=2e-3)
    np.testing.assert_allclose(lam, eta + beta * (theta.T @ ratio), rtol=2e-3)


def test_pf_rests_at_the_textbook_fixed_point(toy):
    alpha, eta, rate, counts = 0.6, 0.2, 1.5, toy.counts.toarray()
    fit = topica.PF(2, alpha=alpha, eta=eta, rate=rate).fit(toy, method="svi", tol=1e-8)
    docs, topics = (fit._record.factors[n] for n in ("doc_topic", "topic_word"))
    theta, beta = (np.exp(digamma(f.concentration)) / f.rate for f in (docs, topics))
    ratio = counts / (theta @ beta)
    np.testing.assert_allclose(docs.concentration, alpha + theta * (ratio @ beta.T), rtol=2e-3)
    np.testing.assert_allclose(topics.concentration, eta + beta * (theta.T @ ratio), rtol=2e-3)
    np.testing.assert_allclose(docs.rate[0], rate + topics.mean().sum(1), rtol=2e-3)
    np.testing.assert_allclose(topics.rate[:, 0], rate + docs.mean().sum(0), rtol=2e-3)
    tokens = docs.mean() * topics.mean().sum(1)
    np.testing.assert_allclose(fit.doc_topic, tokens / tokens.sum(1, keepdims=True), rtol=1e-5)

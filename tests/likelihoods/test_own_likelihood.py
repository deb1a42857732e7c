"""A user's likelihood, as docs/likelihoods.md writes it, keeps the fast routes and is right."""

import re
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from scipy import sparse, stats
from scipy.optimize import linear_sum_assignment

import topica
from topica.likelihoods.layout import choose_layout, pack

D, K, V, P = 1600, 3, 60, 0.6
PAGE = Path(__file__).parents[2] / "docs" / "likelihoods.md"
EXAMPLE = {"__name__": "example"}
exec(re.search(r"```python\n(.*?)\nfit = ", PAGE.read_text("utf-8"), re.S)[1], EXAMPLE)
NegativeBinomial, bursty = EXAMPLE["NegativeBinomial"], EXAMPLE["bursty"]


@pytest.fixture(scope="module")
def planted():
    rng = np.random.default_rng(0)
    shares, topics = rng.gamma(0.3, 1 / 0.03, (D, K)) + 0.1, rng.dirichlet(np.full(V, 0.3), K)
    counts = rng.negative_binomial(shares @ topics, 1 - P)
    counts[counts.sum(1) == 0, 0] = 1
    return topica.Corpus.from_matrix(counts, [f"w{j}" for j in range(V)]), shares, topics


def program_with(likelihood):
    def program(docs, num_topics):
        topics = numpyro.sample("topic_word", dist.Dirichlet(jnp.ones((num_topics, V))))
        with docs.plate():
            shares = numpyro.sample("doc_topic", dist.Dirichlet(jnp.ones(num_topics)))
            numpyro.sample("words", likelihood(shares, topics), obs=docs.counts)

    return topica.Model(program, K)


@pytest.mark.parametrize("copies", [1, 3], ids=["runs", "dense head"])
def test_its_density_and_curvature_are_the_negative_binomials(planted, copies):
    corpus, shares, topics = planted
    matrix = sparse.csr_array(sparse.kron(np.ones((copies, 2)), corpus.counts))
    shares, topics = np.tile(shares, (copies, 1)), np.tile(topics, 2) + 1e-3
    counts, dense = pack(matrix, choose_layout([matrix], K), np.float32), matrix.toarray()
    assert bool(counts.head.size) == (copies > 1)

    def log_prob(shares, value):
        return NegativeBinomial(shares, topics, P).log_prob(value)

    exact = stats.nbinom.logpmf(dense, shares @ topics, 1 - P).sum(1)
    for value in counts, dense:
        np.testing.assert_allclose(jax.jit(log_prob)(shares, value), exact, rtol=1e-3, atol=1e-2)
    slope = jax.jit(jax.grad(lambda *args: log_prob(*args).sum()))
    np.testing.assert_allclose(slope(shares, counts), slope(shares, dense), rtol=1e-3, atol=1e-3)
    fn = NegativeBinomial(shares, topics, P)
    information = jax.jit(fn._information)(counts, fn.shares, fn.topics)[0]
    hessian = jax.jit(jax.hessian(log_prob))(shares[0], dense[0])
    np.testing.assert_allclose(information, -hessian, rtol=1e-2)


def test_it_recovers_planted_topics_and_burstiness_on_the_fast_routes(planted):
    corpus, _, topics = planted
    fit = topica.Model(bursty, K).fit(corpus)
    routes = {"p": "optax", "topic_word": "natural gradient", "doc_topic": "natural gradient"}
    assert fit.converged and dict(fit.plan["route"]) == routes
    distance = np.abs(topics[:, None] - fit.topic_word).sum(2) / 2
    assert distance[linear_sum_assignment(distance)].max() < 0.06
    assert fit.estimates["p"] == pytest.approx(P, abs=0.03)
    assert np.abs(fit.transform(corpus) - fit.doc_topic).mean() < 0.01
    again = fit.simulate().counts
    assert again.sum() == pytest.approx(corpus.counts.sum(), rel=0.05)
    assert again.nnz == pytest.approx(corpus.counts.nnz, rel=0.05)


def test_an_empty_subclass_is_its_parent(planted):
    class Mine(topica.Admixture):
        pass

    ours, theirs = (program_with(kind).fit(planted[0]) for kind in (topica.Admixture, Mine))
    assert theirs.plan.equals(ours.plan)
    np.testing.assert_array_equal(theirs.topic_word, ours.topic_word)


@pytest.mark.filterwarnings("ignore:The fit did not converge")
def test_its_own_log_prob_is_never_passed_over(planted):
    class Tempered(topica.Admixture):
        def log_prob(self, value):
            return 0.5 * super().log_prob(value)

    plan = program_with(Tempered).fit(planted[0], max_passes=1).plan
    assert set(plan["route"]) == {"svi"} and "own log_prob" in plan["reason"].iloc[0]


def test_terms_that_could_not_be_honoured_are_refused(planted):
    with pytest.raises(TypeError, match="staticmethod"):
        type("Bound", (topica.Likelihood,), {"nonzero_term": lambda self, count, mean: mean})
    with pytest.raises(TypeError, match="would not use"):
        type("Unused", (topica.Mixture,), {"nonzero_term": staticmethod(jnp.multiply)})

    def with_term(term):
        return type("Mine", (topica.Likelihood,), {"nonzero_term": staticmethod(term)})

    with pytest.raises(ValueError, match="rises with the mean"):
        program_with(with_term(lambda count, mean: -count * mean)).fit(planted[0])

    def reading(shares, topics):
        return with_term(lambda count, mean: count * jnp.log(mean) * topics[0, 0])(shares, topics)

    with pytest.raises(ValueError, match=r"reads \['topic_word'\]"):
        program_with(reading).fit(planted[0])

"""GSDMM, HDP and HLDA, and the moves and likelihoods behind them."""

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from scipy import sparse, stats

import topica
from topica.datasets import council
from topica.inference.init import strategies
from topica.likelihoods.layout import choose_layout, pack
from topica.likelihoods.proposals import clusters


def same_partition(a, b):
    """The share of pairs of documents that both put together, of those that either does."""
    a, b = (np.equal.outer(x, x) for x in (a, b))
    return (a & b).sum() / (a | b).sum()


def test_gsdmm_empties_spare_clusters():
    rng = np.random.default_rng(0)
    topics, labels = rng.dirichlet(np.full(200, 0.1), 6), rng.integers(6, size=600)
    counts = rng.multinomial(8, topics[labels])
    fit = topica.GSDMM(20).fit(topica.Corpus.from_matrix(counts, [f"w{i}" for i in range(200)]))
    assert fit.num_topics in (6, 7)
    assert same_partition(fit.doc_cluster, labels) > 0.9


def test_a_document_is_scored_as_by_the_dirichlet_multinomial_of_the_others():
    rng = np.random.default_rng(0)
    counts, own = rng.binomial(3, 0.3, (12, 9)), rng.integers(3, size=12)
    eta, matrix = rng.uniform(0.1, 1, 9), sparse.csr_array(counts)
    table = clusters.totals(matrix, own, 4)
    scores = clusters._Part(matrix, eta).predictive(own, table.T, table.sum(1))
    for row, cluster, found in zip(counts, own, scores, strict=True):
        others = table - np.outer(np.arange(4) == cluster, row)
        exact = stats.dirichlet_multinomial.logpmf(row, others + eta, row.sum())
        np.testing.assert_allclose(found - found[0], exact - exact[0], atol=1e-4)


def test_short_documents_start_from_their_clusters_despite_rare_words():
    rng = np.random.default_rng(0)
    topics, labels = rng.dirichlet(np.full(2000, 0.05), 6), rng.integers(6, size=600)
    counts = sparse.csr_array(rng.multinomial(6, topics[labels]))
    start = strategies.init_to_anchors(counts, 6, strategies.start_rng(0), False).topics
    assert same_partition(clusters.nearest(counts, start, np.full(2000, 0.1)), labels) > 0.9


def test_gsdmm_stays_finite_on_a_long_document(toy):
    counts = toy.counts.toarray()
    corpus = topica.Corpus.from_matrix(np.vstack([counts, 100 * counts[0]]), toy.vocabulary)
    fit = topica.GSDMM(5).fit(corpus)
    np.testing.assert_allclose(fit.doc_topic.sum(1), 1, rtol=1e-5)
    assert fit.doc_topic[-1, fit.doc_cluster[0]] > 0.99
    assert fit.doc_cluster[0] != fit.doc_cluster[39]


@pytest.fixture(scope="module")
def mixtures():
    return council(300, kind="mixtures").corpus


def test_hdp_finds_the_planted_number(mixtures, tmp_path):
    fit = topica.HDP(25).fit(mixtures)
    assert fit.num_topics == 6  # the words that all six share are no seventh
    fit.save(tmp_path / "fit")
    np.testing.assert_array_equal(topica.load(tmp_path / "fit").topic_word, fit.topic_word)
    assert fit.doc_topic.shape == (300, len(fit.estimates["weights"]))


def test_hdp_warns_when_the_truncation_binds(mixtures):
    with pytest.warns(UserWarning, match="truncation binds: 3 of 3"):
        topica.HDP(3).fit(mixtures)


def test_hlda_finds_the_planted_tree():
    data = council(400, kind="tree")
    fit = topica.HLDA(max_children=4).fit(data.corpus)
    for level in (1, 2):
        assert same_partition(fit.doc_paths[:, level], data.doc_paths[:, level]) > 0.9
    assert fit.num_topics <= 10
    np.testing.assert_array_equal(fit.tree["parent"][fit.doc_paths[:, 2]], fit.doc_paths[:, 1])
    nearest = (np.sqrt(data.topic_word) @ np.sqrt(fit.topic_word).T).argmax(1)
    assert fit.tree["level"][nearest].tolist() == data.tree["level"].tolist()


def test_a_tree_needs_two_levels():
    with pytest.raises(ValueError, match="depth must be at least 2"):
        topica.HLDA(depth=1)


def own_mixture(docs, num_topics):
    with numpyro.plate("topics", num_topics):
        prior = dist.Dirichlet(jnp.full(docs.num_words, 0.5))
        topics = numpyro.sample("topic_word", prior, infer={"moves": True})
    weights = numpyro.sample("weights", dist.Dirichlet(jnp.full(num_topics, 0.1)))
    with docs.plate():
        words = topica.Mixture(weights, topics)
        numpyro.sample("words", words, obs=docs.counts)
        numpyro.deterministic("doc_topic", words.membership(docs.counts))


def test_a_users_program_splits_its_way_out_of_one_topic(toy):
    model = topica.Model(own_mixture, 4)
    fit = model.fit(toy, init=np.ones((4, 8)))
    assert "structure moves" in fit.plan["reason"]["topic_word"]
    assert same_partition(fit.doc_topic.argmax(1), np.arange(40) // 20) == 1
    with pytest.raises(ValueError, match="leave out batch_size"):
        model.fit(toy, batch_size=8)


@pytest.fixture(scope="module")
def factors(toy):
    """Shares (40, 2), unnormalised topics (4, 8), and the toy's counts in both forms."""
    rng = np.random.default_rng(0)
    packed = pack(toy.counts, choose_layout([toy.counts], 2, on_cpu=True), np.float32)
    return rng.dirichlet([1, 1], 40), rng.gamma(2, size=(4, 8)), toy.counts.toarray(), packed


def test_path_mixture_sums_multinomials_over_paths(factors):
    shares, topics, dense, packed = factors
    topics = topics / topics.sum(1, keepdims=True)
    paths, weights = np.array([[0, 1], [0, 2], [0, 3]]), np.array([0.5, 0.3, 0.2])
    joint = weights * np.transpose(
        [stats.multinomial.pmf(dense, 30, shares @ topics[p]) for p in paths]
    )
    words = topica.PathMixture(shares, topics, paths=paths, weights=weights)
    for counts in dense, packed:
        np.testing.assert_allclose(words.log_prob(counts), np.log(joint.sum(1)), rtol=1e-4)
    np.testing.assert_allclose(words.membership(packed), joint / joint.sum(1)[:, None], atol=1e-4)
    with pytest.raises(ValueError, match="must form a tree"):
        topica.PathMixture(shares, topics, paths=[[0, 2], [1, 2], [0, 3]], weights=weights)


def test_admixture_can_normalise_its_topics(factors):
    shares, topics, dense, packed = factors
    expected = stats.multinomial.logpmf(dense, 30, shares @ (topics / topics.sum(1)[:, None])[:2])
    words = topica.Admixture(shares, topics[:2], normalize=True)
    for counts in dense, packed:
        np.testing.assert_allclose(words.log_prob(counts), expected, rtol=1e-4)

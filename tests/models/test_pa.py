"""PA: super-topics over shared topics."""

import numpy as np
import pytest

import topica

# Topic 2 belongs to both super-topics.
PRIORS = np.array([[1, 1, 1, 0.01, 0.01], [0.01, 0.01, 1, 1, 1]])


def test_overlapping_super_topics_are_recovered():
    rng = np.random.default_rng(0)
    above = rng.dirichlet([0.1, 0.1], 400)
    shares = sum(above[:, [s]] * rng.dirichlet(prior, 400) for s, prior in enumerate(PRIORS))
    counts = rng.multinomial(60, shares @ np.kron(np.eye(5), np.full(4, 0.25)))
    corpus = topica.Corpus.from_matrix(counts, [f"w{j}" for j in range(20)])
    fit = topica.PA(5, num_super_topics=2).fit(corpus, num_warmup=500, num_samples=1500)
    order = fit.topic_word[:, ::4].argmax(0)
    found = fit.super_topics.to_numpy()[:, order]
    supers = np.argsort(-found[:, 0])
    np.testing.assert_allclose(found[supers], PRIORS / PRIORS.sum(1)[:, None], atol=0.06)
    assert np.corrcoef(fit.doc_super_topic[:, supers[0]], above[:, 0])[0, 1] > 0.95
    assert np.abs(fit.doc_topic[:, order] - shares).mean() < 0.04
    assert "Super-topics" in fit.report().html


@pytest.mark.parametrize("families", [[0, 1, 0, 1], [0, 0, 1, 1], [0, 1, 1, 0]])
def test_documents_find_their_super_topics_whatever_the_order_of_the_topics(families):
    """The program's own first values group every other topic, which the start must overrule."""
    rng, family = np.random.default_rng(0), np.arange(300) % 2
    shares = rng.gamma(1.0, size=(300, 4)) * (np.array(families) == family[:, None])
    topics = np.kron(np.eye(4), np.full(5, 0.2))
    counts = rng.multinomial(80, shares / shares.sum(1, keepdims=True) @ topics)
    corpus = topica.Corpus.from_matrix(counts, [f"w{j}" for j in range(20)])
    start = topica.LDA(4).fit(corpus, init=topics, method="svi")
    fit = topica.PA(4, num_super_topics=2).fit(corpus, init=start, method="svi")
    assert abs(np.corrcoef(fit.doc_super_topic[:, 0], family)[0, 1]) > 0.98


def test_there_are_fewer_super_topics_than_topics():
    with pytest.raises(ValueError, match="num_super_topics"):
        topica.PA(5, num_super_topics=1)
    with pytest.raises(ValueError, match="needs more than 3"):
        topica.PA(3)
    with pytest.raises(ValueError, match="needs more than 2"):
        topica.PA(5)._replace(2)

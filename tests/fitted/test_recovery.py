"""LDA and PF by SVI on planted topics: in full batches, in minibatches, and through transform."""

import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment

import topica
from topica import LDA, PF, Corpus


@pytest.fixture(scope="module")
def council():
    return topica.datasets.council()


@pytest.fixture(scope="module", params=[LDA, PF])
def fit(request, council):
    return request.param(6).fit(council.corpus, method="svi")


def matched(topics, reference):
    """The order of `topics` that fits the reference, and each pair's total variation distance."""
    distance = np.abs(reference[:, None] - topics).sum(2) / 2
    rows, order = linear_sum_assignment(distance)
    return order, distance[rows, order]


def test_the_planted_topics_and_shares_are_recovered(fit, council):
    order, distance = matched(fit.topic_word, council.topic_word)
    assert fit.converged and distance.max() < 0.2
    for ours, planted in zip(fit.doc_topic.T[order], council.doc_topic.T, strict=True):
        assert np.corrcoef(ours, planted)[0, 1] > 0.85
    assert set(fit.plan.loc[["topic_word", "doc_topic"], "route"]) == {"natural gradient"}


def test_transform_of_the_training_texts_is_close_to_the_fitted_shares(fit, council):
    gap = np.abs(fit.transform(council.documents["text"]) - fit.doc_topic)
    assert gap.mean() < 0.002 and gap.max() < 0.05


def test_each_seed_takes_its_own_path_to_the_planted_topics(fit, council):
    others = [type(fit.model)(6, seed=seed).fit(council.corpus, method="svi") for seed in (1, 2, 3)]
    assert len({f.history["objective"].iloc[0] for f in [fit, *others]}) == 4
    for other in others:
        assert matched(other.topic_word, council.topic_word)[1].max() < 0.2


def test_a_learned_prior_does_not_outweigh_short_documents():
    hard = topica.datasets.council(400, hard=True, seed=1)
    fit = LDA(6).fit(hard.corpus, method="svi")
    assert fit.estimates["alpha"].sum() <= 1.42 * hard.corpus.counts.sum(1).mean() / 8
    planted = topica.Topics(hard.topic_word, hard.corpus.vocabulary)
    assert (
        topica.align_topics(planted, fit, threshold=0).aligned["similarity"].mean() > 0.75
    )  # 0.67 with no bound


def test_minibatches_reach_the_full_batch_answer(fit, council):
    batched = fit.model.fit(council.corpus, batch_size=250)
    order, distance = matched(batched.topic_word, fit.topic_word)
    assert batched.converged and distance.max() < 0.05
    assert np.abs(batched.doc_topic[:, order] - fit.doc_topic).mean() < 0.01
    final = [f.history["objective"].iloc[-1] for f in (batched, fit)]
    assert final[0] == pytest.approx(final[1], rel=0.01)
    scales = [f.estimates["topic_word"].sum() for f in (batched, fit)]
    assert scales[0] == pytest.approx(scales[1], rel=0.2)


@pytest.mark.filterwarnings("ignore:The fit did not converge")
def test_a_short_last_batch_is_padded_and_rescaled(toy):
    corpus = Corpus.from_matrix(toy.counts[12:29], toy.vocabulary)
    fit = LDA(2, eta=0.4).fit(corpus, batch_size=8)
    trees = fit.doc_topic[0].argmax()
    np.testing.assert_allclose(fit.doc_topic[:, trees], np.arange(17) < 8, atol=0.05)
    posterior = fit._record.factors["topic_word"].concentration
    assert (posterior - 0.4).sum() == pytest.approx(17 * 30, rel=1e-3)


def test_a_batch_larger_than_the_corpus_is_the_whole_corpus(toy):
    whole, batched = (LDA(2).fit(toy, method="svi", batch_size=size) for size in (None, 64))
    np.testing.assert_array_equal(batched.doc_topic, whole.doc_topic)

import numpy as np
import pytest

import topica
from tests.analysis.planted import block_topics, draw, words
from topica.analysis.permutation import locate, p_values, shuffle, stratify
from topica.analysis.pooling import pool
from topica.corpus import Corpus
from topica.fitted.topics import Topics

TRUTH = block_topics(5, 15)
UNEVEN = [0.7, 0.2, 0.3, 0.2], [0.2, 0.7, 0.3, 0.4]


def run(corpora, sizes=(4, 4), **options):
    a, b = (
        topica.LDA(num_topics=k, seed=1).fit(corpus, progress=False)
        for k, corpus in zip(sizes, corpora, strict=True)
    )
    options = {"num_permutations": 19} | options
    drift = topica.compare(a, b, null="permutation", corpora=corpora, **options).drift
    planted = topica.align_topics(a, (TRUTH, words(75))).similarity.argmax(1)
    return drift.set_index(planted[drift["topic_a"]]).sort_index()


def test_adjusted_p_values_hold_their_level_over_topics_of_any_scale():
    rng = np.random.default_rng(0)
    found = [p_values(rng.chisquare(3, (20, 4)) * [1, 10, 100, 1e4]) for _ in range(4000)]
    raw, adjusted = np.array(found).transpose(1, 0, 2)
    np.testing.assert_allclose((raw <= 0.05).mean(0), 0.05, atol=0.012)
    assert (adjusted <= 0.05).any(1).mean() == pytest.approx(0.05, abs=0.012)
    assert (adjusted >= raw).all()
    assert p_values(np.ones((20, 1))) == (1, 1)


def test_shuffles_move_documents_but_keep_sizes_and_prevalence():
    rng = np.random.default_rng(0)
    shares = np.vstack([rng.dirichlet(UNEVEN[0], 300), rng.dirichlet(UNEVEN[1], 500)])
    in_b = np.arange(800) >= 300
    strata = stratify(shares, np.full(800, 50), in_b)
    for _ in range(20):
        side = shuffle(in_b, strata, rng)
        assert side.sum() == 500
        assert (side != in_b).sum() > 100
        np.testing.assert_allclose(shares[side].mean(0), shares[in_b].mean(0), atol=0.02)


def test_a_pair_is_tested_only_through_a_pooled_topic_of_its_own():
    t = TRUTH
    before, after = t[:4], np.array([t[0], t[1], t[2], 0.6 * t[3] + 0.4 * t[4]])
    a, b, faithful, fused_and_parted = (
        Topics(rows, words(75))
        for rows in (before, after, before[::-1], [t[0], t[1] + t[2], t[3], after[3]])
    )
    match = topica.align_topics(a, b)
    assert locate(a, b, match, faithful).tolist() == [3, 2, 1, 0]
    assert locate(a, b, match, fused_and_parted).tolist() == [0, -1, -1, -1]


def test_pruning_one_corpus_does_not_erase_its_uses_of_a_word():
    a = Corpus.from_texts(["oak elm yew", "oak elm", "oak ash"], min_df=2)
    b = Corpus.from_texts(["oak yew fir", "oak yew fir", "oak ash"], min_df=2)
    pooled = pool(a, b)
    totals = dict(zip(pooled.vocabulary, pooled.counts.sum(0), strict=True))
    # Elm and fir were kept, and ash lost, only by where their two documents fell.
    assert totals == {"oak": 6, "yew": 3}
    assert (pooled._order.count(2) != pooled.counts).nnz == 0


def test_corpora_that_were_prepared_differently_are_reported():
    with pytest.raises(ValueError, match="text options"):
        pool(Corpus.from_texts(["oaks"]), Corpus.from_texts(["oaks"], stem=True))
    with pytest.warns(UserWarning, match="pruned"):
        pool(Corpus.from_tokens([["oak"]] * 2), Corpus.from_tokens([["oak", "elm"]]))


def test_prevalence_alone_is_not_drift():
    found = [
        run([draw(TRUTH[:4], 200, 2 * trial + i, UNEVEN[i]) for i in (0, 1)], seed=trial)
        for trial in range(4)
    ]
    p = np.concatenate([drift["p_value"] for drift in found])
    assert len(p) == 16
    assert (p <= 0.05).sum() <= 2
    assert 0.35 < p.mean() < 0.75


def test_only_the_reworded_topic_drifts_while_another_appears():
    after = TRUTH.copy()
    after[2] = 0.75 * TRUTH[2] + 0.25 * TRUTH[2].reshape(5, 15)[:, ::-1].ravel()
    corpora = draw(TRUTH[:4], 200, 0), draw(after, 200, 1)
    drift = run(corpora, sizes=(4, 5))
    assert drift["drifted"].to_dict() == {0: False, 1: False, 2: True, 3: False}
    assert drift["p_adjusted"][2] == 0.05


def test_the_corpora_must_be_those_of_the_fits():
    corpora = draw(TRUTH[:4], 200, 0), draw(TRUTH[:4], 200, 1)
    a, b = (topica.LDA(num_topics=4, seed=1).fit(corpus, progress=False) for corpus in corpora)
    with pytest.raises(ValueError, match="order of the fits"):
        topica.compare(a, b, null="permutation", corpora=corpora[::-1])
    with pytest.raises(ValueError, match="nothing to shuffle"):
        topica.compare(a, a, null="permutation", corpora=[corpora[0]] * 2)
    with pytest.raises(TypeError, match="corpora="):
        topica.compare(a, b, null="permutation")

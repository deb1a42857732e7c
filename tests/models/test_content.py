"""STM and SAGE: topics whose wording varies by group."""

import numpy as np
import pandas as pd
import pytest

import topica
from tests.models.planted_council import matched, with_metadata
from tests.roster import MIXED
from topica.datasets import council


@pytest.fixture(scope="module", params=["STM", "SAGE"])
def fit(request, statements):
    return getattr(topica, request.param)(6, content="party", seed=1).fit(statements.corpus)


@pytest.mark.filterwarnings("error:No word of topic")
def test_each_party_s_frame_words_lead_its_side_of_each_topic(fit, statements):
    ratios = []
    for planted, topic in enumerate(matched(statements, fit)):
        frames = statements.frames[statements.frames["topic"] == planted]
        contrast = fit.word_contrast(topic, *fit.groups, n=3)
        assert contrast["group"].to_dict() == dict(
            zip(frames["word"], frames["party"], strict=True)
        )
        ratios += contrast["log_ratio"].abs().tolist()
    assert np.mean(ratios) == pytest.approx(np.log(9), rel=0.15)  # the planted odds


def test_contrasts_that_the_prior_has_shrunk_say_so():
    scarce = council(400, 1, hard=True)  # a frame word occurs some 14 times, at odds of 3 to 1
    fit = topica.STM(6, content="party", seed=1).fit(scarce.corpus)
    for topic in range(6):
        with pytest.warns(UserWarning, match=f"No word of topic {topic} differs.*shrinks"):
            fit.word_contrast(topic, *fit.groups)


def test_svi_leaves_the_scales_to_a_sampler_and_so_keeps_the_frames(statements):
    fit = topica.SAGE(6, content="party", seed=1).fit(statements.corpus, method="svi")
    assert fit.plan.loc["interaction_scale", "route"] == "fixed"
    assert fit.priors["interaction_scale"] == pytest.approx(0.25)
    contrasts = pd.concat([fit.word_contrast(k, *fit.groups, n=3) for k in range(6)])
    assert contrasts["log_ratio"].abs().mean() == pytest.approx(np.log(9), rel=0.2)


def test_the_results_agree_with_each_other(fit, statements, tmp_path):
    by_group, (a, b) = fit.topic_word_by_group, fit.groups
    assert fit.groups == sorted(set(statements.documents["party"]))
    np.testing.assert_allclose(by_group.sum(2), np.ones((2, 6)))
    np.testing.assert_allclose(by_group.mean(0), fit.topic_word, atol=1e-6)
    forward, backward = fit.word_contrast(4, a, b), fit.word_contrast(4, b, a)
    columns = pd.Index(fit.vocabulary).get_indexer(forward.index)
    np.testing.assert_allclose(forward["probability_b"], by_group[1, 4, columns])
    np.testing.assert_allclose(backward["log_ratio"][forward.index], -forward["log_ratio"])
    fit.save(tmp_path / "fit.topica")
    assert topica.load(tmp_path / "fit.topica").word_contrast(4, a, b).equals(forward)


def test_unknown_groups_are_refused(fit, statements):
    with pytest.raises(ValueError, match=r"'enterprise' is not a group.*'Enterprise'"):
        fit.word_contrast(0, "enterprise", fit.groups[0])
    with pytest.raises(ValueError, match="two different groups"):
        fit.word_contrast(0, "Enterprise", "Enterprise")
    with pytest.raises(ValueError, match=r"'party'.*'Pirate' \(documents 0, 1\)"):
        fit.transform(with_metadata(statements.corpus.subset([0, 1]), party="Pirate"))


def test_a_content_column_is_not_in_the_prior_on_shares(fit):
    with pytest.warns(UserWarning, match="did not include 'party'"):
        topica.estimate_effect(fit, "~ party", method="composition", num_samples=2)


def test_a_loose_tolerance_does_not_stop_before_a_group_s_word_is_learned(toy):
    group, counts = np.resize(["A", "B"], len(toy)), toy.counts.toarray()
    counts[group == "A", toy.vocabulary.index("pike")] = 0
    corpus = topica.Corpus.from_matrix(counts, toy.vocabulary, metadata=pd.DataFrame({"g": group}))
    model = topica.SAGE(2, content="g")
    fit = model.fit(corpus, tol=1e-2)
    fish = int(fit.topic_word[:, toy.vocabulary.index("cod")].argmax())
    contrast = fit.word_contrast(fish, "B", "A", n=1)
    assert fit.converged and contrast.index[0] == "pike" and contrast["log_ratio"].iloc[0] > 2
    with pytest.warns(UserWarning, match="did not converge"):
        assert "max_passes=3" in model.fit(corpus, max_passes=3).stop_reason


@pytest.mark.parametrize("kind", [topica.STM, topica.SAGE])
def test_a_bad_content_column_is_named(kind):
    for values, message in [
        ("left", "content='g' has only one level"),
        (np.arange(30), "content='g' has one level per document"),
        ([None, *"ab" * 14, "a"], "'g'.*missing.*documents 0"),
    ]:
        with pytest.raises(ValueError, match=message):
            kind(3, content="g").fit(with_metadata(MIXED, g=values))
    with pytest.raises(ValueError, match="not a formula"):
        kind(3, content="~ party")
    with pytest.raises(TypeError, match="names one metadata column"):
        kind(3, content=["left", "right"])

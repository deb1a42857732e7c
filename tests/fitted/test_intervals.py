"""The shared interval columns, and the results that use them."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import softmax

import topica
from tests.release import cases
from topica.components import interval_columns


def test_draws_and_errors_give_the_closed_forms():
    quantiles = stats.norm.ppf((np.arange(20_000) + 0.5) / 20_000)
    drawn = interval_columns([3.0], draws=3 + 2 * quantiles[:, None], level=0.9)
    exact = interval_columns([3.0], se=2.0, level=0.9)
    for columns in drawn, exact:
        found = np.concatenate([columns[name] for name in ("se", "lower", "upper")])
        np.testing.assert_allclose(found, [2, *stats.norm.interval(0.9, 3, 2)], atol=2e-3)
    assert interval_columns(0.0, se=1.0, df=4)["upper"] == pytest.approx(stats.t.ppf(0.975, 4))
    with pytest.raises(ValueError, match="either draws= or se="):
        interval_columns(0.0)


@pytest.mark.parametrize("name", ["STM", "DMR"])
def test_a_coefficient_table_has_the_coefficients_and_warns_without_a_sampler(name):
    fit = topica.load(cases.SAMPLES / "fits" / f"{name}.topica")
    with pytest.warns(UserWarning, match="not sampled"):
        table = fit.coefficient_table()
    assert " ".join(table.columns) == "topic term estimate se lower upper topic_name"
    np.testing.assert_allclose(table.estimate, fit.coefficients.to_numpy().T.ravel())
    # The posterior is Gaussian.
    np.testing.assert_allclose((table.upper - table.lower) / table.se, 3.92, rtol=0.1)
    assert (abs((table.lower + table.upper) / 2 - table.estimate) < 0.25 * table.se).all()


def test_a_word_contrast_s_interval_is_that_of_the_draws():
    fit = topica.load(cases.SAMPLES / "fits" / "SAGE.topica")
    table = fit.word_contrast(1, *fit.groups[:2], n=3)
    drawn = np.log(fit.draws(200)["topic_word_by_group"][:, :2, 1])
    ratios = (drawn[:, 0] - drawn[:, 1])[:, [fit.vocabulary.index(word) for word in table.index]]
    ends = np.quantile(ratios, [0.025, 0.975], axis=0)
    np.testing.assert_allclose(table[["lower", "upper"]].T, ends, atol=1e-4)


@pytest.mark.parametrize("habit", [0.0, 0.5])
def test_positions_allow_for_authors_word_habits(habit, tmp_path):
    rng, num_authors, num_words = np.random.default_rng(0), 80, 300
    x = stats.zscore(rng.standard_normal(num_authors), ddof=1)
    logits = np.outer(x, rng.normal(0, 0.5, num_words))
    counts = rng.multinomial(5000, softmax(logits + rng.normal(0, habit, logits.shape), axis=1))
    corpus = topica.Corpus.from_matrix(counts, [f"w{j}" for j in range(num_words)])
    fit = topica.Wordfish(anchors=(int(x.argmin()), int(x.argmax()))).fit(corpus)
    table = fit.positions
    assert 0.88 <= ((table.lower < x) & (x < table.upper)).mean() <= 1
    assert np.std((table.estimate - x) / table.se) == pytest.approx(1, abs=0.25)
    assert table.dispersion.median() > 4 if habit else table.dispersion.median() < 1.2
    fit.save(tmp_path / "fit.topica")
    pd.testing.assert_frame_equal(topica.load(tmp_path / "fit.topica").positions, table)

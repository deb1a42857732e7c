from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats
from scipy.special import expit

from topica.analysis.effect_regression import adjust_p_values
from topica.analysis.effects import estimate_effect

pytestmark = pytest.mark.filterwarnings("error")

D = 240
RESULTS = ["estimate", "se", "lower", "upper", "p_value"]


def stand_in(shares, metadata, sampler=None, **changes):
    """A fit whose draws come from `sampler(rng)`, or else all equal `shares`."""

    def draws(num_samples, seed):
        rng = np.random.default_rng(seed)
        return ((None, sampler(rng) if sampler else shares) for _ in range(num_samples))

    fields = {
        "doc_topic": shares,
        "num_topics": shares.shape[1],
        "topic_names": [f"topic_{k}" for k in range(shares.shape[1])],
        "doc_ids": metadata.index,
        "_metadata": metadata,
        "_prior_columns": frozenset(metadata.columns),
        "_dead": lambda: np.zeros(shares.shape[1], bool),
        "_is_sampled": True,
        "_signed": False,
        "_has_uncertainty": True,
        "_topic_draws": draws,
    }
    return SimpleNamespace(**fields | changes)


def dirichlet(rng, concentration):
    gamma = rng.gamma(concentration)
    return gamma / gamma.sum(1, keepdims=True)


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    columns = {
        "arm": rng.choice(["control", "treat"], D),
        "age": rng.uniform(20, 80, D),
        "town": rng.integers(0, 30, D),
        "w": rng.integers(1, 4, D),
    }
    return pd.DataFrame(columns, index=pd.Index([f"d{i}" for i in range(D)], name="post"))


@pytest.fixture(scope="module")
def shares(data):
    rising = np.exp((data.age - 80) / 12)
    concentration = np.column_stack([1 + 2 * (data.arm == "treat"), np.ones((D, 2)), rising])
    return dirichlet(np.random.default_rng(1), concentration)


@pytest.fixture(scope="module")
def exact(shares, data):
    return stand_in(shares, data)


@pytest.fixture(scope="module")
def noisy(shares, data):
    return stand_in(shares, data, lambda rng: dirichlet(rng, 20 * shares + 0.01))


def columns(data):
    return np.column_stack([np.ones(len(data)), data.arm == "treat", data.age])


def test_known_shares_give_ordinary_least_squares(exact, shares, data):
    table = estimate_effect(exact, "~ age", level=0.9).table
    assert list(table.columns) == ["topic", "term", *RESULTS]
    assert table.topic.tolist() == [0, 0, 1, 1, 2, 2, 3, 3]
    for topic, row in table[table.term == "age"].set_index("topic").iterrows():
        line = stats.linregress(data.age, shares[:, topic])
        margin = stats.t.ppf(0.95, D - 2) * line.stderr
        expected = [line.slope, line.stderr, line.slope - margin, line.slope + margin, line.pvalue]
        np.testing.assert_allclose(row[RESULTS].to_numpy(float), expected, rtol=1e-8)


def test_draws_are_pooled_by_rubins_rules(noisy, data):
    row = estimate_effect(noisy, "~ age", topics=0, num_samples=10, seed=4).table.iloc[1]
    lines = [stats.linregress(data.age, draw[:, 0]) for _, draw in noisy._topic_draws(10, 4)]
    slopes = [line.slope for line in lines]
    variance = np.mean([line.stderr**2 for line in lines]) + 1.1 * np.var(slopes, ddof=1)
    np.testing.assert_allclose([row.estimate, row.se], [np.mean(slopes), np.sqrt(variance)])


@pytest.mark.parametrize("link", ["identity", "logit"])
@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("cluster", [None, "town"])
def test_sandwich_errors_match_the_textbook(link, weights, cluster, exact, shares, data):
    x, y = columns(data), shares[:, 3]
    w = data[weights].to_numpy() if weights else np.ones(D)
    mean = expit if link == "logit" else np.asarray
    b = optimize.root(lambda b: x.T @ (w * (y - mean(x @ b))), np.zeros(3), tol=1e-12).x
    slope = mean(x @ b) * (1 - mean(x @ b)) if link == "logit" else 1
    bread = np.linalg.inv(x.T * (w * slope) @ x)
    scores = pd.DataFrame(x * (w * (y - mean(x @ b)))[:, None])
    scores = scores.groupby(data[cluster].to_numpy() if cluster else np.arange(D)).sum().to_numpy()
    g = len(scores)
    se = np.sqrt(np.diag(bread @ scores.T @ scores @ bread) * g / (g - 1) * (D - 1) / (D - 3))
    p = 2 * stats.t.sf(abs(b / se), g - 1 if cluster else D - 3)

    options = {"link": link, "weights": weights, "cluster": cluster, "num_samples": 2}
    table = estimate_effect(exact, "~ arm + age", topics=3, robust=True, **options).table
    np.testing.assert_allclose(table[["estimate", "se", "p_value"]].T, [b, se, p], rtol=1e-5)


def test_weights_act_like_repeats_and_zero_leaves_a_document_out(shares, data):
    data = data.assign(w=data.w - 1, age=data.age.where(data.w > 1))
    weighted = estimate_effect(stand_in(shares, data), "~ arm * age", weights="w")
    rows = np.repeat(np.arange(D), data.w)
    fit = stand_in(shares[rows], data.iloc[rows].reset_index(drop=True))
    repeated = estimate_effect(fit, "~ arm * age")
    np.testing.assert_allclose(weighted.table.estimate, repeated.table.estimate)
    np.testing.assert_allclose(weighted.predict("arm").estimate, repeated.predict("arm").estimate)


@pytest.mark.parametrize("options", [{}, {"link": "logit"}, {"adjust": "bh", "cluster": "town"}])
def test_a_topic_does_not_depend_on_the_others_asked_for(options, noisy):
    def results(**more):
        effects = estimate_effect(noisy, "~ arm + s(age, 4)", num_samples=5, **options, **more)
        return effects.table, effects.predict("arm"), effects.contrast("arm", "treat", "control")

    for whole, part in zip(results(), results(topics=[3, 1]), strict=True):
        expected = whole.set_index("topic").loc[[3, 1]]
        pd.testing.assert_frame_equal(part.set_index("topic"), expected, check_exact=True)
    assert not results(seed=1)[0].equals(results()[0])


def test_sums_of_topics_are_regressed_as_one_share(exact, shares, data):
    table = estimate_effect(exact, "~ age", topics=[1, [3, 0]]).table
    assert table.topic.tolist() == [1, 1, "0+3", "0+3"]
    line = stats.linregress(data.age, shares[:, 0] + shares[:, 3])
    np.testing.assert_allclose([table.estimate[3], table.se[3]], [line.slope, line.stderr])
    named = estimate_effect(exact, "~ age", topics={"both": [0, 3]}, adjust="bonferroni").table
    assert named.topic.tolist() == ["both", "both"]
    assert named.p_adjusted[1] == pytest.approx(min(1, 5 * line.pvalue))


def test_a_contrast_of_two_groups_is_the_t_test(exact, shares, data):
    effects = estimate_effect(exact, "~ arm", topics=0)
    treat, control = shares[data.arm == "treat", 0], shares[data.arm == "control", 0]
    test = stats.ttest_ind(treat, control)
    row = effects.contrast("arm", "treat", "control").iloc[0]
    np.testing.assert_allclose([row.lower, row.upper], test.confidence_interval())
    np.testing.assert_allclose(row.p_value, test.pvalue)
    np.testing.assert_allclose(effects.predict("arm").estimate, [control.mean(), treat.mean()])


def test_a_moderated_contrast_is_the_main_effect_at_that_origin(noisy, data):
    effects = estimate_effect(noisy, "~ arm * age")
    contrast = effects.contrast("arm", "treat", "control", by={"age": [30, 70]})
    for age in (30, 70):
        table = estimate_effect(noisy, f"~ arm * I(age - {age})").table
        expected = table.loc[table.term == "arm[T.treat]", RESULTS]
        np.testing.assert_allclose(contrast.loc[contrast.age == age, RESULTS], expected)


def test_logit_predictions_average_over_documents_with_delta_method_errors(exact, shares, data):
    effects = estimate_effect(exact, "~ arm + age", topics=3, link="logit", num_samples=2)
    expected = expit(columns(data.assign(arm="treat")) @ effects.table.estimate).mean()
    assert effects.predict({"arm": "treat"}).estimate[0] == pytest.approx(expected)
    assert effects.predict().estimate[0] == pytest.approx(shares[:, 3].mean())
    # With one factor both links estimate the group means, and so must agree on their errors.
    a, b = (
        estimate_effect(exact, "~ arm", link=link, robust=True).contrast("arm", "treat", "control")
        for link in ("identity", "logit")
    )
    np.testing.assert_allclose(a[RESULTS], b[RESULTS], rtol=1e-6)


def test_the_logit_link_keeps_a_rare_topic_in_bounds(noisy):
    assert estimate_effect(noisy, "~ age", topics=3).predict("age").estimate.min() < 0
    bounded = estimate_effect(noisy, "~ age", topics=3, link="logit").predict("age")
    assert len(bounded) == 50
    assert (np.diff(bounded[["lower", "estimate", "upper"]], prepend=0, append=1) > 0).all()


@pytest.mark.parametrize("convert", [lambda d: d, lambda d: d.astype(str), lambda d: d.dt.date])
def test_dates_on_a_grid(convert, shares, data):
    days = (data.age * 10).round()
    dates = convert(pd.Timestamp("2020-01-01") + pd.to_timedelta(days, unit="D"))
    fit = stand_in(shares, data.assign(days=days, date=dates))
    by_date, by_days = (estimate_effect(fit, f"~ arm * s({c})") for c in ("date", "days"))
    grid = by_date.predict(["arm", "date"])
    assert grid.date.min() == pd.to_datetime(dates).min()
    np.testing.assert_allclose(grid.estimate, by_days.predict(["arm", "days"]).estimate, 1e-5)
    np.testing.assert_allclose(
        by_date.contrast("date", "2022-01-01", "2021-01-01")[RESULTS],
        by_days.contrast("days", 731, 366)[RESULTS],
    )


def test_a_shuffled_covariate_is_rarely_significant(shares, data):
    rng = np.random.default_rng(2)
    found = []
    for seed in range(80):
        shuffled = data.assign(arm=rng.permutation(data.arm))
        # Shares known to within a posterior that is calibrated: truth, then 30 tokens, then draws.
        counts = rng.multinomial(30, rng.dirichlet(np.ones(4), D))
        fit = stand_in(shares, shuffled, lambda rng, counts=counts: dirichlet(rng, 1 + counts))
        rows = estimate_effect(fit, "~ arm", num_samples=10, seed=seed).table[1::2]
        found += list((rows.lower > 0) | (rows.upper < 0))
    assert 0 < np.mean(found) < 0.07


def test_adjustments(exact):
    p = np.array([0.04, 0.001, 0.03, 0.5, 0.011])
    np.testing.assert_allclose(adjust_p_values(p, "holm"), [0.09, 0.005, 0.09, 0.5, 0.044])
    np.testing.assert_allclose(adjust_p_values(p, "bonferroni"), [0.2, 0.005, 0.15, 1, 0.055])
    for method in ("bh", "by"):
        table = estimate_effect(exact, "~ arm + age", adjust=method).table
        for _, rows in table.groupby("term"):
            expected = stats.false_discovery_control(rows.p_value, method=method)
            np.testing.assert_allclose(rows.p_adjusted, expected)


def test_metadata_is_joined_by_id(exact, shares, data):
    expected = estimate_effect(exact, "~ arm + age").table
    loaded = stand_in(shares, data[["arm"]], _prior_columns={"arm", "age"})
    with pytest.raises(ValueError, match=r"no column 'age'.*metadata="):
        estimate_effect(loaded, "~ arm + age")
    extra = pd.concat([data, data[:1].set_axis(["other"])]).rename_axis("post")[::-1]
    for metadata in (extra, extra.reset_index()):
        assert estimate_effect(loaded, "~ arm + age", metadata).table.equals(expected)
    with pytest.raises(ValueError, match="no row for documents 'd0', 'd1'"):
        estimate_effect(loaded, "~ age", data.reset_index(drop=True))
    with pytest.raises(ValueError, match="several rows for documents 'd0'"):
        estimate_effect(loaded, "~ age", pd.concat([data, data[:1]]))
    with pytest.raises(ValueError, match="'age' is missing or infinite in documents 'd5'"):
        estimate_effect(loaded, "~ age", data.assign(age=data.age.drop("d5")))


def test_a_column_outside_the_prior_is_flagged(exact, shares, data):
    with pytest.warns(UserWarning, match="did not include 'age', so"):
        estimate_effect(stand_in(shares, data, _prior_columns={"arm"}), "~ arm + s(age)")
    with pytest.warns(match="replaces the fit's 'arm'"), pytest.warns(match="not include 'arm'"):
        estimate_effect(exact, "~ arm", data.assign(arm=data.arm.to_numpy()[::-1]))


def test_a_dead_topic_s_rows_are_blank(exact, shares, data):
    fit = stand_in(shares, data, _dead=lambda: np.arange(4) == 2)
    with pytest.warns(UserWarning, match="Topics 2 are dead"):
        effects = estimate_effect(fit, "~ arm", topics=[1, 2, [1, 2]], adjust="holm")
    for table in effects.table, effects.contrast("arm", "treat", "control"):
        assert table.p_adjusted.isna().tolist() == (table.topic == 2).tolist()
        assert table.estimate.isna().tolist() == (table.topic == 2).tolist()


def test_only_the_results_that_rest_on_few_clusters_are_flagged(shares, data):
    # The oldest people all live in one town.
    data = data.assign(town=data.town.where(data.age < 62, 99))
    with pytest.warns(UserWarning, match=r"In \.table, the standard errors of 's\(age"):
        effects = estimate_effect(stand_in(shares, data), "~ arm + s(age, 6)", cluster="town")
    effects.contrast("arm", "treat", "control")
    effects.predict({"age": [30, 40]})
    with pytest.warns(UserWarning, match="intervals at 'age=78' are too narrow"):
        effects.predict({"age": [30, 78]})


def test_doubtful_standard_errors_are_flagged(exact, shares, data):
    with pytest.warns(UserWarning, match="point estimate"):
        point = estimate_effect(stand_in(shares, data, _has_uncertainty=False), "~ arm")
    np.testing.assert_allclose(point.table.se, estimate_effect(exact, "~ arm").table.se)
    with pytest.warns(UserWarning, match="only 3 clusters"):
        estimate_effect(exact, "~ age", cluster="w")
    with pytest.warns(UserWarning, match=r"errors of 'I\(town == 3\)' are too small"):
        estimate_effect(exact, "~ age + I(town == 3)", cluster="town")


def test_a_topic_with_no_estimate_is_named_and_spares_the_rest(shares, data):
    shares = shares.copy()
    shares[data.arm == "treat", 1] = 0
    with pytest.warns(UserWarning, match="no estimate for topics 1,"):
        table = estimate_effect(stand_in(shares, data), "~ arm", link="logit", adjust="holm").table
    assert table.p_adjusted.isna().tolist() == (table.topic == 1).tolist()
    with pytest.warns(UserWarning, match="same in every document"):
        estimate_effect(stand_in(np.ones((D, 1)), data), "~ arm")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"topics": [4]}, "from 0 to 3"),
        ({"topics": -1}, "from 0 to 3"),
        ({"topics": [[1, 1]]}, "named once"),
        ({"topics": []}, "empty"),
        ({"method": "stm"}, "'unshrunk' or 'composition'"),
        ({"link": "probit"}, "'identity' or 'logit'"),
        ({"adjust": "fdr"}, "'holm'"),
        ({"level": 95}, "between 0 and 1"),
        ({"num_samples": 1}, "from 2"),
        ({"seed": None}, "seed"),
        ({"weights": "arm"}, "must hold numbers"),
        ({"weights": np.ones(D)}, "names a column"),
        ({"cluster": "village"}, "no column 'village'"),
    ],
)
def test_bad_options_are_refused(options, message, exact):
    with pytest.raises((ValueError, TypeError), match=message):
        estimate_effect(exact, "~ arm", **options)


def test_fits_without_shares_are_refused(shares, data):
    with pytest.raises(ValueError, match="signed scores"):
        estimate_effect(stand_in(shares, data, _signed=True), "~ arm")
    with pytest.raises(TypeError, match="needs a fit"):
        estimate_effect(shares, "~ arm")


def test_grids_and_contrasts_are_checked(exact):
    effects = estimate_effect(exact, "~ arm + s(age)")
    with pytest.raises(ValueError, match=r"'Treat' is not a level.*'control', 'treat'"):
        effects.contrast("arm", "Treat", "control")
    with pytest.raises(ValueError, match="'town' is not a column of the formula"):
        effects.predict("town")
    with pytest.raises(ValueError, match="'age' takes numbers"):
        effects.predict({"age": "old"})
    with pytest.raises(ValueError, match="its own contrast"):
        effects.contrast("arm", "treat", "control", by="arm")
    with pytest.warns(UserWarning, match="at 99 is an extrapolation"):
        effects.predict({"age": [50, 99]})


def test_a_covariate_named_like_a_result_column_keeps_its_values(shares, data):
    fit = stand_in(shares, data.rename(columns={"arm": "topic"}))
    grid = estimate_effect(fit, "~ topic", topics=2).predict("topic")
    assert grid[["topic", "topic_value"]].to_numpy().tolist() == [[2, "control"], [2, "treat"]]


def test_r_stms_shares_give_r_stms_effects(data_dir):
    folder = data_dir / "poliblog5k"
    shares = np.load(folder / "reference" / "stm_k20.npz")["doc_topic"]
    fit = stand_in(shares, pd.read_csv(folder / "meta.csv"))
    ours = estimate_effect(fit, "~ rating + s(day)", num_samples=2).table
    theirs = pd.read_csv(folder / "reference" / "stm_k20_effects.csv")
    assert ours.topic.tolist() == theirs.topic.tolist()
    # R regresses posterior draws and this regresses their modes, so the sizes differ a little.
    for rows in (theirs.term == "ratingLiberal", theirs.term.str.startswith("s(day)")):
        line = stats.linregress(theirs.estimate[rows], ours.estimate[rows])
        assert line.rvalue > 0.99
        assert line.slope == pytest.approx(1, abs=0.15)

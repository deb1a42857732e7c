"""STM, DMR and CPF: covariates in the prior on a document's topics."""

import functools
import warnings

import numpy as np
import pandas as pd
import pytest

import topica
from tests.models.planted_council import matched, with_metadata
from tests.roster import MIXED

FORMULA = "~ year + party + region"
MODELS = ["STM", "DMR", "CPF"]


@pytest.fixture(scope="module")
def fitted(statements):
    @functools.cache
    def fit(name):
        return getattr(topica, name)(6, prevalence=FORMULA, seed=1).fit(statements.corpus)

    return fit


def links(council, order):
    """(topic, term) of each planted link."""
    rows = council.links[["topic", "column", "level"]].to_numpy()
    return [(order[k], f"{column}[T.{level}]" if level else column) for k, column, level in rows]


def table(fit, formula=FORMULA, **options):
    return topica.estimate_effect(fit, formula, **options).table.set_index(["topic", "term"])


@pytest.mark.parametrize("name", MODELS)
def test_all_five_links_are_found_at_their_size(name, fitted, statements):
    fit = fitted(name)
    planted = links(statements, matched(statements, fit))
    with warnings.catch_warnings(action="error"):
        found = table(fit).loc[planted]
    assert (found["p_value"] < 0.05).all()

    design = pd.get_dummies(statements.corpus.metadata[["year", "party", "region"]], "", "")
    design = design.drop(columns=["Central", statements.corpus.metadata["party"].min()])
    design = design.astype(float).assign(one=1.0)
    known = pd.DataFrame(np.linalg.lstsq(design, statements.doc_topic)[0], design.columns)
    truth = [known.loc[level or c, k] for c, level, k, _ in statements.links.to_numpy()]
    assert np.array_equal(np.sign(found["estimate"]), statements.links["sign"])
    assert np.mean(found["estimate"] / truth) == pytest.approx(1, abs=0.15)
    signs = [np.sign(fit.coefficients.loc[term].iloc[k]) for k, term in planted]
    assert np.array_equal(signs, statements.links["sign"])


def test_dmr_recovers_the_planted_log_concentrations(fitted, statements):
    fit = fitted("DMR")
    planted = links(statements, matched(statements, fit))
    found = [fit.coefficients.loc[term].iloc[k] for k, term in planted]
    assert np.mean(found / np.array([0.4, 0.8, -0.8, 0.8, 0.8])) == pytest.approx(1, abs=0.3)


def test_stm_reports_only_identified_coefficients(fitted):
    coefficients = fitted("STM").coefficients
    assert coefficients.shape == (5, 6)
    np.testing.assert_allclose(coefficients.sum(axis=1), 0, atol=1e-6)


def test_a_covariate_s_unit_changes_only_its_coefficient(fitted, statements):
    fit, year = fitted("DMR"), statements.corpus.metadata["year"]
    seconds = (year - 1970) * 365 * 86400
    for column, per_year in [(seconds, 365 * 86400), (pd.to_datetime(seconds, unit="s"), 365)]:
        other = fit.model.fit(with_metadata(statements.corpus, year=column))
        np.testing.assert_allclose(other.topic_word, fit.topic_word, atol=1e-5)
        slopes = other.coefficients.loc["year"] * per_year
        np.testing.assert_allclose(slopes, fit.coefficients.loc["year"], atol=1e-3)


def test_a_shuffled_covariate_is_rarely_significant_after_a_refit(fitted, statements):
    """Only a gross failure shows in so few refits; benchmarks/calibration.py measures the rate."""
    rng, corpus, p_values = np.random.default_rng(0), statements.corpus, []
    for _ in range(4):
        shuffled = corpus.metadata.sample(frac=1, random_state=rng).set_axis(corpus.metadata.index)
        fit = fitted("DMR").model.fit(with_metadata(corpus, **shuffled))
        p_values += table(fit).drop("Intercept", level="term")["p_value"].tolist()
    assert np.mean(np.less(p_values, 0.05)) <= 0.1


def test_global_uncertainty_gives_every_document_the_mean_covariance(fitted, statements):
    from topica.analysis.effects import _with_mean_covariance

    fit = fitted("STM").model.fit(statements.corpus, method="svi")
    own = fit.draws(200)["logits"].var(0)
    pooled = _with_mean_covariance(fit).draws(200)["logits"].var(0)
    np.testing.assert_allclose(pooled.mean(0), own.mean(0), rtol=0.03)
    assert pooled.std(0).max() < 0.5 * own.std(0).min()

    composed = functools.partial(table, fit, method="composition")
    default, local = composed(), composed(uncertainty="local")
    assert default.equals(composed(uncertainty="global")) and not default.equals(local)
    assert (abs(default["estimate"] - local["estimate"]) < default["se"]).all()
    with pytest.raises(ValueError, match="'global' or 'local'"):
        table(fit, uncertainty="Global")


@pytest.mark.filterwarnings("ignore:.*clusters")
def test_a_sampled_prior_s_own_terms_are_composed_and_others_are_not(fitted):
    fit = fitted("DMR")
    for formula, is_modelled in ("~ party", True), ("~ party * year", False):
        composed = table(fit, formula, method="composition", robust=True)
        assert table(fit, formula).equals(composed) == is_modelled
    clustered = table(fit, "~ party", cluster="member")
    composed = table(fit, "~ party", cluster="member", method="composition")
    assert clustered["estimate"].equals(composed["estimate"])
    assert clustered["se"].mean() > composed["se"].mean()


def test_dirichlet_shares_keep_their_own_uncertainty(fitted):
    composed = functools.partial(table, fitted("DMR"), method="composition")
    assert composed().equals(composed(uncertainty="local"))


def test_effects_are_seeded_bounded_and_alike_for_any_topics_asked(fitted):
    fit = fitted("STM")
    assert table(fit, topics=[2]).equals(table(fit).loc[[2]])
    assert not table(fit, seed=1).equals(table(fit))
    effects = topica.estimate_effect(fit, FORMULA, link="logit")
    with pytest.warns(UserWarning, match="extrapolation"):
        far = effects.predict({"year": [2000, 2040]})
    assert far["lower"].min() >= 0 and far["upper"].max() <= 1
    with pytest.raises(ValueError, match=r"'hillside'.*'Hillside'"):
        effects.contrast("region", "hillside", "Central")
    with pytest.warns(UserWarning, match="did not include 'member'"):
        table(fit, "~ year + member", method="composition")


def test_transform_uses_the_frozen_design(fitted, statements, tmp_path):
    fitted("DMR").save(tmp_path / "fit.topica")
    fit, corpus = topica.load(tmp_path / "fit.topica"), statements.corpus.subset(range(8))
    assert fit.coefficients.equals(fitted("DMR").coefficients)
    alone = fit.transform(corpus.subset([5]))[0]
    np.testing.assert_allclose(alone, fit.transform(statements.corpus)[5], atol=1e-4)
    np.testing.assert_allclose(alone, fit.doc_topic[5], atol=0.03)  # which was sampled
    with pytest.raises(ValueError, match=r"'region'.*'Seaside' \(documents 3\)"):
        fit.transform(
            with_metadata(corpus, region=np.where(np.arange(8) == 3, "Seaside", "Central"))
        )
    with pytest.raises(ValueError, match="no column 'year'"):
        fit.transform(["rents and buses"])


AGE = np.arange(30.0)


@pytest.mark.parametrize(
    ("formula", "columns", "message"),
    [
        ("~ age", {"age": np.r_[np.nan, np.inf, AGE[2:]]}, "'age'.*documents 0, 1.*subset"),
        ("~ party", {"party": [*"ab" * 14, "a", None]}, "'party'.*documents 29"),
        ("~ km + metres", {"km": AGE, "metres": 1000 * AGE}, "'metres' is collinear with 'km'"),
        ("~ site", {"site": "north"}, "'site' has only one level"),
        ("~ name", {"name": AGE.astype(str)}, "'name' has one level per document"),
        ("~ prty", {}, "no column 'prty'"),
    ],
)
def test_a_bad_covariate_is_named_before_anything_compiles(formula, columns, message, monkeypatch):
    monkeypatch.delattr("topica.inference.runtime.compilation.executable")
    corpus = with_metadata(MIXED, unused=np.nan, **columns)
    models = [getattr(topica, name)(3, prevalence=formula) for name in MODELS]
    for model in [*models, topica.CSPF({"trees": ["oak"]}, prevalence=formula)]:
        with pytest.raises(ValueError, match=message):
            model.fit(corpus)


@pytest.mark.parametrize("name", MODELS)
def test_bad_settings(name):
    kind = getattr(topica, name)
    with pytest.raises(TypeError, match="is a formula"):
        kind(3, prevalence=np.ones((30, 2)))
    with pytest.raises(ValueError, match="effect_scale"):
        kind(3, prevalence="~ party", effect_scale=0)
    with pytest.raises(ValueError, match="__import__"):
        kind(3, prevalence="~ __import__('os')")


@pytest.mark.filterwarnings("ignore:The fit did not converge")
@pytest.mark.parametrize(("name", "num_topics"), [("STM", 1), ("DMR", 6)])
def test_edge_sizes(name, num_topics):
    metadata = pd.DataFrame({"x": [1, 2, 4], "unused": np.nan})
    corpus = topica.Corpus.from_tokens([["oak", "elm"], ["cod", "oak"], ["cod"]], metadata=metadata)
    fit = getattr(topica, name)(num_topics, prevalence="~ x").fit(corpus, max_passes=20)
    np.testing.assert_allclose(fit.doc_topic.sum(1), np.ones(3))
    assert fit.topic_word.shape == (num_topics, 3)
    assert fit.coefficients.shape == (2, num_topics) and np.isfinite(fit.coefficients).all(
        axis=None
    )

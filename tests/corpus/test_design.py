import json

import formulaic
import numpy as np
import pandas as pd
import pytest

from topica.corpus.covariates.registry import freeze, from_json

FORMULAS = [
    "~ 1",
    "~ g + x",
    "~ g * x * z",
    "~ g:x",
    "~ g / x",
    "~ g:h",
    "~ 0 + g + x",
    "~ 0 + x",
    "~ x + x:z",
    "~ (g + h + x)^2",
    "~ 0 + g:h + g:h:x",
    "~ h * bs(x, df=5) + log(z)",
]


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    columns = {
        "g": rng.choice(["east", "north", "west"], 300),
        "h": rng.choice(["u", "v"], 300),
        "x": rng.normal(60, 9, 300),
        "z": rng.gamma(2, size=300),
        "day": rng.integers(0, 900, 300),
    }
    return pd.DataFrame(columns, index=[f"d{i}" for i in range(300)])


@pytest.mark.parametrize("formula", FORMULAS)
def test_the_matrix_is_formulaics(formula, data):
    design = freeze("design", formula, data)
    expected = formulaic.model_matrix(formula, data, context={})
    assert design.names == tuple(expected.columns)
    np.testing.assert_allclose(design.matrix(data), expected.to_numpy(float), atol=1e-12)


@pytest.mark.parametrize("formula", [*FORMULAS, "~ g * s(day)"])
def test_encoding_is_standardised_invertible_and_frozen(formula, data):
    design = freeze("design", formula, data)
    encoded = design.encode(data)
    np.testing.assert_allclose(design.matrix(data) @ design.to_original, encoded, atol=1e-10)
    np.testing.assert_allclose((encoded**2).mean(0), 1)
    if design.intercept is not None:
        assert (encoded[:, design.intercept] == 1).all()
        np.testing.assert_allclose(np.delete(encoded, design.intercept, 1).mean(0), 0, atol=1e-12)

    loaded = from_json(json.loads(json.dumps(design.to_json(), allow_nan=False)))
    assert loaded == design
    for row in (0, 17):
        np.testing.assert_array_equal(loaded.encode(data.iloc[[row]]), encoded[[row]])
    assert loaded.encode(data.iloc[:0]).shape == (0, len(design.names))


@pytest.mark.parametrize(
    "formula", ["~ g * day * x", "~ g / day", "~ 0 + g + g:day", "~ h * s(day)", "~ x * s(day)"]
)
def test_unit_and_origin_leave_the_encoding_alone(formula, data):
    dates = pd.Timestamp("2023-11-14") + pd.to_timedelta(data.day, unit="D")
    expected = freeze("design", formula, data).encode(data)
    versions = [1.7e9 + 86400.0 * data.day, dates, dates.dt.tz_localize("UTC"), dates.dt.date]
    for day in versions + [dates.astype(str)] * ("s(day)" in formula):
        other = data.assign(day=day, x=data.x * 1000)
        design = freeze("design", formula, other)
        np.testing.assert_allclose(design.encode(other), expected, atol=1e-9)
        np.testing.assert_allclose(design.matrix(other) @ design.to_original, expected, atol=1e-9)


def test_the_spline_is_r_stms(data_dir):
    metadata = pd.read_csv(data_dir / "poliblog5k" / "meta.csv")
    expected = np.load(data_dir / "poliblog5k" / "reference" / "stm_k20.npz")["design"]
    matrix = freeze("design", "~ rating + s(day)", metadata).matrix(metadata)
    np.testing.assert_allclose(matrix, expected, atol=1e-12)


@pytest.mark.parametrize("distinct", [2, 3, 4, 8, 11, 30])
def test_a_spline_fits_few_and_heavily_tied_values(distinct):
    data = pd.DataFrame({"year": np.r_[np.arange(distinct), np.zeros(200), np.ones(90)]})
    encoded = freeze("design", "~ s(year)", data).encode(data)
    assert encoded.shape[1] == np.linalg.matrix_rank(encoded) == min(distinct, 11)


def test_a_spline_holds_its_end_value_and_says_so(data):
    design = freeze("design", "~ s(day)", data)
    new = pd.DataFrame({"day": [data.day.max(), 5000]}, index=["last", "late"])
    with pytest.warns(UserWarning, match=r"s\(day\) is outside .* documents 'late';"):
        last, late = design.encode(new)
    np.testing.assert_array_equal(last, late)


def test_new_documents_are_checked(data):
    design = freeze("design", "~ g + x", data.assign(unused=np.nan))
    assert design.columns == ("g", "x")
    with pytest.raises(ValueError, match=r"'g'.*'south' \(documents 'd0'\)"):
        design.encode(data.iloc[:1].assign(g="south"))
    with pytest.raises(ValueError, match="'x' must hold numbers"):
        design.encode(data.assign(x="tall"))


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("~ g + x + metres", "'metres' is collinear with 'x',"),
        ("~ day + seconds", "'seconds' is collinear with 'day',"),
        ("~ day + s(day)", r"'s\(day\)\[10\]' is collinear with 'day'"),
        ("~ g + coast", r"'coast' is collinear with 'g\[T.west\]',"),
        ("~ x:I(1/x)", "does not vary"),
        ("~ site", "'site' has only one level, 'north'"),
        ("~ tenth", "'tenth' is the same in every document"),
        ("~ id", "'id' has one level per document"),
        ("~ C(day) * g", "columns, .* of them for 'day:g'"),
        ("~ I(x * 1e200)", "too large"),
    ],
)
def test_degenerate_designs_name_the_term(formula, message, data):
    data = data.assign(metres=1000 * data.x, seconds=1.7e9 + 86400 * data.day, tenth=0.1)
    with pytest.raises(ValueError, match=message):
        freeze("design", formula, data.assign(site="north", id=data.index, coast=data.g == "west"))


def test_an_empty_cell_of_an_interaction_is_refused(data):
    with pytest.raises(ValueError, match=r"'g\[T.west\]:h\[T.v\]' does not vary"):
        freeze("design", "~ g * h", data[(data.g != "west") | (data.h != "v")])


def test_a_huge_factor_is_refused_before_its_matrix_is_built():
    data = pd.DataFrame({"author": np.arange(100_000) // 2})
    with pytest.raises(ValueError, match="50000 columns"):
        freeze("design", "~ C(author)", data)

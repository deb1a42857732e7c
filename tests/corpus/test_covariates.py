import datetime
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from topica.corpus.covariates.registry import freeze, from_json

SAMPLE = Path(__file__).parents[1] / "samples" / "covariates_v1.json"


def frame(values):
    return pd.DataFrame({"x": values}).set_axis(list("pqrs")[: len(values)])


def reloaded(covariate):
    return from_json(json.loads(json.dumps(covariate.to_json(), allow_nan=False)))


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([1, 2], [1, 2]),
        ([True, False], [1, 0]),
        (pd.array([3, 4], dtype="Int64"), [3, 4]),
        (pd.Categorical([2010, 2012]), [2010, 2012]),
        (pd.to_datetime(["1970-01-02 00:00", "1970-01-03 12:00"]), [1, 2.5]),
        (["1970-01-02", "1970-01-03T14:00+02:00"], [1, 2.5]),
        ([datetime.date(1970, 1, 2), datetime.date(1969, 12, 31)], [1, -1]),
        (pd.PeriodIndex(["1970-01", "1970-02"], freq="M"), [0, 31]),
        (pd.to_timedelta([12, 48], unit="h"), [0.5, 2]),
    ],
)
def test_numbers_and_dates_become_float64(values, expected):
    covariate = reloaded(freeze("numeric", "x", frame(values)))
    encoded = covariate.encode(frame(values))
    assert encoded.dtype == np.float64
    assert encoded.tolist() == expected
    assert (covariate.kind, covariate.key, covariate.columns) == ("numeric", "x", ("x",))


@pytest.mark.parametrize(
    ("values", "levels", "codes"),
    [
        (["west", "east", "west"], ("east", "west"), [1, 0, 1]),
        ([10, 9, 2], (2, 9, 10), [2, 1, 0]),
        ([True, False], (False, True), [1, 0]),
        (pd.Categorical(["lo", "hi"], ["lo", "hi"]), ("lo", "hi"), [0, 1]),
        (pd.to_datetime(["2021-01-01", "2020-05-01"]), ("2020-05-01", "2021-01-01"), [1, 0]),
        (pd.cut([12, 3], [0, 9, 20]), ("(0, 9]", "(9, 20]"), [1, 0]),
    ],
)
def test_levels_keep_their_order_through_json(values, levels, codes):
    factor = reloaded(freeze("factor", "x", frame(values)))
    assert factor.levels == levels
    assert factor.encode(frame(values)).dtype == np.int32
    assert factor.encode(frame(values)).tolist() == codes
    assert factor.encode(frame(values).iloc[:1]).tolist() == codes[:1]


def test_unused_levels_are_dropped_with_a_note():
    with pytest.warns(UserWarning, match="'x'.*'mid'"):
        factor = freeze("factor", "x", frame(pd.Categorical(["lo", "hi"], ["lo", "mid", "hi"])))
    assert factor.levels == ("lo", "hi")


def test_an_unseen_level_is_named_with_its_documents():
    factor = freeze("factor", "x", frame(["east", "west"]))
    with pytest.raises(ValueError, match=r"'x'.*'south' \(documents 'q'\).*'east', 'west'"):
        factor.encode(frame(["west", "south"]))


@pytest.mark.parametrize("kind", ["numeric", "factor", "design"])
@pytest.mark.parametrize("dtype", [float, object, "Float64", "category"])
def test_missing_and_infinite_values_are_named(kind, dtype):
    with pytest.raises(ValueError, match=r"'x' is missing or infinite in documents 'q', 's'\."):
        freeze(kind, "x", frame(pd.Series([1, np.nan, 2, np.inf], dtype=dtype)))


@pytest.mark.parametrize(
    ("kind", "key", "values", "message"),
    [
        ("numeric", "y", [1, 2], "no column 'y'.*columns are 'x'"),
        ("numeric", "x", ["1", "n/a"], r"holds 'n/a' \(documents 'q'\)"),
        ("numeric", "x", ["2020-01-05", "05/01/2020"], r"'05/01/2020' \(documents 'q'\)"),
        ("factor", "x", ["a", 1], "mixes types"),
        ("factor", "x", [["a"], ["b"]], "one value a document"),
        ("ordinal", "x", [1, 2], "kind"),
    ],
)
def test_unusable_columns_are_refused(kind, key, values, message):
    with pytest.raises(ValueError, match=message):
        freeze(kind, key, frame(values))


def test_a_number_is_never_read_as_a_date():
    dates = freeze("numeric", "x", frame(pd.to_datetime(["2020-01-01"])))
    assert dates.encode(frame(["2020-01-01"])).tolist() == [18262]
    with pytest.raises(ValueError, match="held dates at fit but holds numbers"):
        dates.encode(frame([2020]))


def test_the_first_saved_version_still_loads():
    numeric, factor, design = map(from_json, json.loads(SAMPLE.read_text()))
    row = pd.DataFrame({"party": ["red"], "day": ["1970-01-03"], "age": [30]})
    assert numeric.encode(row).tolist() == [2]
    assert factor.encode(row).tolist() == [1]
    assert design.names[:3] == ("Intercept", "party[T.blue]", "age")
    # Cubic Bernstein polynomials a quarter of the way from day 0 to day 8.
    np.testing.assert_allclose(design.matrix(row), [[1, 0, 30, 27 / 64, 9 / 64, 1 / 64, 0]])
    np.testing.assert_allclose(design.encode(row), design.matrix(row) @ design.to_original)


def damaged(value):
    """Every copy of some JSON data with one entry removed or replaced."""
    if isinstance(value, dict):
        for key in value:
            yield {k: v for k, v in value.items() if k != key}
            yield from ({**value, key: part} for part in damaged(value[key]))
    elif isinstance(value, list):
        for i, item in enumerate(value):
            yield value[:i] + value[i + 1 :]
            yield from ([*value[:i], part, *value[i + 1 :]] for part in damaged(item))
    yield from (None, "?", -1, float("nan"), [], {})


def test_damaged_json_is_refused_or_still_gives_finite_numbers():
    row = pd.DataFrame({"party": ["red"], "day": ["1970-01-03"], "age": [30]})
    refused = 0
    for state in json.loads(SAMPLE.read_text()):
        for copy in damaged(state):
            try:
                assert np.isfinite(from_json(copy).encode(row)).all()
            except ValueError:
                refused += 1
    assert refused > 300


def test_saved_covariates_need_neither_formulaic_nor_jax():
    code = (
        "import json, sys; from topica.corpus.covariates.registry import from_json;"
        "[from_json(state) for state in json.load(open(sys.argv[1]))];"
        "print(sorted({'formulaic', 'jax'} & set(sys.modules)))"
    )
    run = subprocess.run([sys.executable, "-c", code, SAMPLE], capture_output=True, text=True)
    assert run.stdout.strip() == "[]", run.stderr

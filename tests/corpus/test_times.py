import json

import numpy as np
import pandas as pd
import pytest

from topica.corpus.covariates.times import Times

DATES = pd.to_datetime(["2021-04-04", "1969-12-31", "2021-04-05"])


def slices(values, period=None):
    metadata = pd.DataFrame({"when": values})
    times = Times.freeze(json.dumps(["when", period]), metadata)
    return times, times.encode(metadata).tolist()


def test_years_in_any_order_keep_their_gaps():
    times, codes = slices([2013, 2010, 2013, 2011])
    assert times.levels == times.elapsed == (2010, 2011, 2013)
    assert (codes, times.sizes) == ([2, 0, 2, 1], (1, 1, 2))
    assert Times.restore(json.loads(json.dumps(times.to_json()))) == times
    with pytest.raises(ValueError, match="2012"):
        times.encode(pd.DataFrame({"when": [2012]}))


@pytest.mark.parametrize(
    ("values", "period", "levels"),
    [
        (DATES, "week", ("1969-12-29", "2021-03-29", "2021-04-05")),
        (DATES, "quarter", ("1969-10-01", "2021-04-01")),
        (DATES, "decade", ("1960-01-01", "2020-01-01")),
        ([1799, 1790, 1800], 10, (1790, 1800)),
        ([0.3, 0.29], 0.1, (0.2, 0.3)),
        (pd.Categorical(["10", "2", "9"], ["2", "9", "10"], True), None, ("2", "9", "10")),
    ],
)
def test_a_slice_is_named_by_its_start(values, period, levels):
    assert slices(values, period)[0].levels == levels


@pytest.mark.parametrize(
    ("values", "period", "message"),
    [
        (["9", "10", "2"], None, "no order of their own"),
        ([2010, None], None, "when"),
        ([2010, 2011], 10, "one time slice"),
        ([2010, 2011], "year", "a width"),
        (range(501), None, "limit is 500"),
    ],
)
def test_bad_times_are_refused(values, period, message):
    with pytest.raises(ValueError, match=message):
        slices(values, period)


@pytest.mark.parametrize(
    ("period", "levels", "elapsed"),
    [
        ("day", ("0987-06-05", "1969-12-31", "2021-04-04"), None),
        ("week", ("0987-06-04", "1969-12-29", "2021-03-29"), None),
        ("month", ("0987-06-01", "1969-12-01", "2021-04-01"), (-11791, -1, 615)),
        ("quarter", ("0987-04-01", "1969-10-01", "2021-04-01"), (-11793, -3, 615)),
        ("year", ("0987-01-01", "1969-01-01", "2021-01-01"), (-983, -1, 51)),
        ("decade", ("0980-01-01", "1960-01-01", "2020-01-01"), (-990, -10, 50)),
    ],
)
def test_elapsed_counts_days_months_or_years_from_1970(period, levels, elapsed):
    dates = np.array(["0987-06-05T23", "1969-12-31T12", "2021-04-04T00"], "datetime64[s]")
    times = slices(dates, period)[0]
    assert times.levels == levels
    assert times.elapsed == (elapsed or tuple(np.array(levels, "datetime64[D]").astype(int)))

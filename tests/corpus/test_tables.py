import copy
import datetime as dt
import json
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from topica.corpus.storage.tables import decode_table, encode_table

SAMPLE = Path(__file__).parents[1] / "samples" / "table_v1.json"
TIMES = pd.to_datetime(["2021-10-31 00:30:00.000000001", None, "1790-01-08"], format="ISO8601")
COLUMNS = {
    "int": np.array([2**63 - 1, -1, 0]),
    "uint": np.array([2**64 - 1, 1, 0], np.uint64),
    "float": [np.nan, -np.inf, 0.1],
    "float32": np.array([0.1, np.inf, 3], np.float32),
    "bool": [True, False, True],
    "text": ["NA", None, "猫"],
    "string": pd.array(["nan", None, ""], "string"),
    "Int64": pd.array([2**60 + 1, None, 0], "Int64"),
    "Float64": pd.array([0.5, None, np.inf], "Float64"),
    "boolean": pd.array([True, None, False], "boolean"),
    "arrow": pd.array([1, None, 3], "int32[pyarrow]"),
    "naive": TIMES,
    "seconds": TIMES.as_unit("s"),
    "zoned": TIMES.tz_localize("UTC").tz_convert("Europe/Paris"),
    "utc": TIMES.tz_localize("UTC"),
    "offset": TIMES.tz_localize(dt.timezone(dt.timedelta(hours=5.5))),
    "elapsed": pd.to_timedelta([1, None, -3], "D"),
    "period": TIMES.to_period("Q"),
    "date": [dt.date(2020, 2, 29), None, dt.date(1, 1, 1)],
    "ordered": pd.Categorical(["lo", None, "hi"], ["lo", "mid", "hi"], ordered=True),
    "unordered": pd.Categorical([3, 1, 3]),
    "bins": pd.cut([1, 5, 9], [0, 3, 10]),
    "mixed": pd.array([1, "1", Decimal("1.10")], object),
    "tuples": pd.Series([("a", 1), ("b", (2.5, None)), ()]).array,
    "moments": pd.Series([dt.datetime(2020, 1, 1, tzinfo=dt.UTC), TIMES[0], pd.NA]).array,
}


def round_trip(frame):
    loaded = decode_table(json.loads(json.dumps(encode_table(frame), allow_nan=False)))
    pd.testing.assert_frame_equal(loaded, frame, check_exact=True)


@pytest.mark.parametrize("name", COLUMNS)
def test_values_and_ids_round_trip(name):
    frame = pd.DataFrame({name: COLUMNS[name], 7: range(3)})
    round_trip(frame)
    round_trip(frame.set_index(name))
    round_trip(frame.iloc[:0])


def test_odd_shapes_round_trip():
    round_trip(pd.DataFrame(index=range(4)))
    round_trip(pd.DataFrame())
    round_trip(
        pd.DataFrame(index=pd.MultiIndex.from_tuples([("a", 1), ("a", 2)], names=["k", None]))
    )
    round_trip(pd.DataFrame({"x": ["a", "b"]}, index=[1, 1], dtype=object))


def test_an_unknown_type_is_refused_by_column():
    with pytest.raises(ValueError, match=r"'odd'.*set"):
        encode_table(pd.DataFrame({"odd": [{1}]}))


def test_version_1_sample_still_loads():
    frame = decode_table(json.loads(SAMPLE.read_text()))
    assert list(frame.index) == ["007", "008"] and frame.x.tolist() == [1.5, np.inf]
    assert frame.day["008"] == pd.Timestamp("2021-07-01 12:00", tz="Europe/Paris")
    assert frame.party.cat.categories.tolist() == ["Blue", "Green"]


def test_version_2_sample_still_loads():
    frame = decode_table(json.loads(SAMPLE.with_name("table_v2.json").read_text()))
    assert frame.metrics.to_dict() == {"a": {"likes": 2, "tags": ["oak"]}, "b": {}}
    round_trip(frame)


def test_damage_anywhere_is_a_value_error():
    saved = json.loads(SAMPLE.read_text())
    damaged = [None, [], saved | {"version": 3}, *(saved | {key: 7} for key in saved)]
    changes = {"dtype": "U999999999"}, {"values": [0]}, {"values": ["1", "2"]}, {"values": None}
    for column in range(3):
        for change in changes:
            damaged.append(copy.deepcopy(saved))
            damaged[-1]["data"][column] |= change
    for bad in damaged:
        with pytest.raises(ValueError, match="saved table"):
            decode_table(bad)

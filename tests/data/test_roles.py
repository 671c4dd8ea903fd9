"""Weights, groups and time."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from calibqr.data.roles import read_groups, read_time, read_weights
from calibqr.errors import CalibqrError


@pytest.mark.parametrize(
    "form",
    [
        lambda k: "k",
        lambda k: k.tolist(),
        lambda k: k.to_numpy(),
        lambda k: k.sample(frac=1, random_state=0),
        lambda k: k.astype(str),
        lambda k: pl.Series(k.to_numpy()),
    ],
)
def test_a_role_is_a_name_or_values_in_the_order_of_the_rows(form, data):
    given = form(data.k)
    assert_array_equal(read_weights(given, data), data.k)
    assert_array_equal(read_time(given, data), data.k)
    assert_array_equal(read_groups(given, data), [0, 1, 2, 1] * 15)


@pytest.mark.parametrize("read", [read_weights, read_groups, read_time])
def test_no_role(read, data):
    assert read(None, data) is None


@pytest.mark.parametrize("dtype", ["Int64", float, object, "category"])
def test_missing_values_are_marked(dtype, data):
    data["k"] = data.k.where(data.index != 101).astype(dtype)
    assert np.flatnonzero(np.isnan(read_weights("k", data))).tolist() == [1]
    assert np.flatnonzero(read_groups("k", data) == -1).tolist() == [1]
    assert np.flatnonzero(read_time("k", data).isna()).tolist() == [1]


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ([1.0, -1.0] + [1.0] * 58, r"negative.* 1 row \(first: row 101\)"),
        ([np.inf] * 60, "infinite"),
        ([0] * 60, "above zero"),
        ("g", "must hold numbers"),
        ("kk", "Did you mean 'k'"),
        ([1, 2], "each of the 60 rows; got 2 values"),
        (np.ones((60, 2)), "another shape"),
        (pd.Series(np.ones(60)), "index differs"),
    ],
)
def test_bad_weights(weights, message, data):
    with pytest.raises(CalibqrError, match=message):
        read_weights(weights, data)


def test_periods_become_dates(data):
    time = read_time(pd.period_range("2020-01", periods=60, freq="M"), data)
    assert time.index.equals(pd.RangeIndex(60))
    assert time[1] == pd.Timestamp("2020-02-01")


@pytest.mark.parametrize("text", ["2024-01-31", "spring"])
def test_time_as_text_is_refused(text, data):
    with pytest.raises(CalibqrError, match=r"pd\.to_datetime"):
        read_time([text] * 60, data)

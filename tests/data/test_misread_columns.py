"""Keys, levels and dates that would be misread as floats."""

import re
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from calibqr.data.frames import as_frame
from calibqr.data.roles import read_groups, read_time
from calibqr.design.draft import read_formula
from calibqr.errors import CalibqrError, CalibqrWarning

KEYS = [2**60 + 1, 2**60 + 2, None, 2**60 + 1]
DAYS = pd.date_range("2020-11-05", periods=60, freq="9D")
MONTHS = pd.date_range("2019-03", periods=60, freq="MS")


@pytest.mark.parametrize(
    "table",
    [
        pl.DataFrame({"id": KEYS}),
        pl.DataFrame({"id": KEYS}, {"id": pl.UInt64}),
        pa.table({"id": KEYS}),
        pa.table({"id": [key and Decimal(key) for key in KEYS]}),
        {"id": KEYS},
        {"id": pa.array(KEYS)},
        {"id": pl.Series(KEYS)},
        [{"id": key} for key in KEYS],
    ],
)
def test_long_keys_stay_apart_beside_a_missing_one(table):
    assert read_groups("id", as_frame(table)).tolist() == [0, 1, -1, 0]


def test_keys_that_floats_have_rounded_are_questioned():
    with pytest.warns(CalibqrWarning, match="may have merged"):
        read_groups("id", pd.DataFrame({"id": KEYS}))
    assert read_groups("dose", pd.DataFrame({"dose": [1e17, 2e20]})).tolist() == [0, 1]


def test_texts_that_are_equal_as_numbers_stay_apart(data, fit):
    with pytest.warns(CalibqrWarning, match=r"'1\.1', '1\.10'.* read as a factor"):
        assert fit("y ~ v", data.assign(v=["1.1", "1.10", "1.2"] * 20)).level_counts == (3,)
    with pytest.raises(CalibqrError, match=r"pd\.to_numeric.*C\(v\)"):
        fit("y ~ v", data.assign(v=[f"1.{minor}" for minor in range(30)] * 2))
    assert (
        fit("y ~ v", data.assign(v=["1", "1.0", "-0.0", "0", ".5", "0.5"] * 10)).level_counts == ()
    )


def converted(error, frame):
    """Run the call that an error advises."""
    call = re.search(r"pd\.to_datetime\(.*?format=\"[^\"]+\"\)", str(error.value))[0]
    return eval(call, {"pd": pd, "data": frame})


@pytest.mark.parametrize("kind", [str, int, float])
@pytest.mark.parametrize("layout", ["%Y%m%d", "%d%m%Y", "%m%d%Y"])
def test_a_predictor_of_packed_dates_is_refused_with_its_conversion(layout, kind, data):
    frame = data.assign(d=DAYS.strftime(layout).astype(kind))
    with pytest.raises(CalibqrError, match="dates as digits") as error:
        read_formula("y ~ d", frame)
    assert_array_equal(converted(error, frame), DAYS)


@pytest.mark.parametrize("right", ["C(d)", "I(d %/% 10000)", "I(d > 20210101)", "n"])
def test_packed_dates_may_be_taken_apart_and_other_long_numbers_pass(right, data):
    days = DAYS.strftime("%Y%m%d").astype(int)
    read_formula(f"y ~ {right}", data.assign(d=days, n=20201201 + np.arange(60)))


@pytest.mark.parametrize("kind", [str, int])
@pytest.mark.parametrize(
    ("dates", "layout"), [(DAYS, "%d%m%Y"), (DAYS, "%m%d%Y"), (DAYS, "%d%m%y"), (MONTHS, "%m%Y")]
)
def test_a_time_that_sorts_out_of_order_is_refused(dates, layout, kind, data):
    with pytest.raises(CalibqrError, match=r"pd\.to_datetime"):
        read_time(dates.strftime(layout).astype(kind), data)


@pytest.mark.parametrize("kind", [str, float])
@pytest.mark.parametrize("form", ["{0.year}.{0.month}", "{0.month}.{0.year}"])
def test_a_year_and_a_month_around_a_point_are_refused(form, kind, data):
    with pytest.raises(CalibqrError, match="another order"):
        read_time([kind(form.format(month)) for month in MONTHS], data)


@pytest.mark.parametrize(
    "time",
    [
        *(DAYS.strftime(layout).astype(int) for layout in ("%Y%m%d", "%y%m%d")),
        *(MONTHS.strftime(layout) for layout in ("%Y%m", "%Y.%m", "%y%m%d")),
        2000 + np.arange(60) / 4,
        (2000 + np.arange(60) / 8).round(2),
        (2000 + np.arange(60) / 12).round(2),
        10170 + np.arange(60),
    ],
)
def test_a_time_that_sorts_in_order_is_read(time, data):
    assert read_time(time, data).is_monotonic_increasing

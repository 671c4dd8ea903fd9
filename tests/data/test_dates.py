"""Dates and time spans."""

import datetime
import re

import dateutil.tz
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from calibqr.data.dates import zone_name
from calibqr.data.roles import read_time
from calibqr.errors import CalibqrError

DAYS = pd.date_range("2024-03-01", periods=60)
FORMS = {
    **{unit: lambda t, unit=unit: t.dt.as_unit(unit) for unit in ("s", "ms", "us", "ns")},
    "objects": lambda t: t.astype(object),
    "dates": lambda t: t.dt.date,
    "periods": lambda t: t.dt.to_period("D"),
    "arrow": lambda t: t.astype("timestamp[ms][pyarrow]"),
    "arrow dates": lambda t: t.dt.date.astype("date32[pyarrow]"),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_date_is_days_since_1970(form, data, matrix):
    data["t"] = DAYS.where(np.arange(60) != 5)
    other = data.assign(t=FORMS[form](data.t))
    expected = np.where(np.arange(60) == 5, np.nan, 19_783 + np.arange(60))
    assert_array_equal(matrix("y ~ t", data, new=other).t, expected)
    assert_array_equal(matrix("y ~ t", other, new=data).t, expected)


def test_microseconds_stay_apart(data, matrix):
    data["t"] = pd.date_range("2024-03-01", periods=60, freq="us")
    assert matrix("y ~ t", data).t.nunique() == 60


def test_spans_and_differences_are_in_days(data, matrix):
    data = data.assign(t=DAYS, span=pd.to_timedelta(data.k - 3, unit="h"))
    design = matrix(
        "y ~ span + I(end - t) + I(t >= '2024-03-11')", data.assign(end=DAYS + data.span)
    )
    assert_allclose(
        design.iloc[:, 1:], np.c_[(data.k - 3) / 24, (data.k - 3) / 24, DAYS[10] <= DAYS]
    )


@pytest.mark.parametrize("zone", ["Asia/Tokyo", datetime.timezone(datetime.timedelta(hours=9))])
def test_parts_of_a_date_are_in_the_zone_of_the_fitted_column(zone, data, matrix):
    data["t"] = DAYS.tz_localize(zone)
    new = pd.DataFrame({"t": [pd.Timestamp("2024-01-31 20:00", tz="UTC")]})
    design = matrix("y ~ hour(t) + weekday(t) + month(t) + yday(t) - 1", data, new=new)
    assert design.loc[0].tolist() == [5, 3, 2, 32]  # Thursday 1 February, 05:00 in Tokyo.


@pytest.mark.parametrize(
    ("value", "message"),
    [("2024-03-01", "pd.to_datetime"), (3, "pd.to_datetime"), (DAYS[0], "must have a time zone")],
)
def test_new_dates_must_be_dates_of_the_same_kind(value, message, data, fit):
    design = fit("y ~ t", data.assign(t=DAYS.tz_localize("UTC")))
    with pytest.raises(CalibqrError, match=message):
        design.clean(pd.DataFrame({"t": [value]}))


def test_a_zone_from_dateutil_has_its_name():
    assert zone_name(dateutil.tz.gettz("Asia/Tokyo")) == "Asia/Tokyo"
    with pytest.raises(CalibqrError, match="tz_convert"):
        zone_name(dateutil.tz.tzstr("EST5EDT"))


def test_ranges_are_those_of_the_training_rows(data, fit):
    data = data.assign(t=DAYS.tz_localize("Europe/Paris"), span=DAYS - DAYS[0])
    design = fit("y ~ x + g + t + span", data, train=40)
    expected = {name: (data[name][:40].min(), data[name][:40].max()) for name in ("x", "t", "span")}
    assert design.ranges == expected


DATES = pd.Series(pd.date_range("2015-02-01", periods=60, freq="5D"))
SPANS = pd.Series(pd.to_timedelta(np.arange(60) * 127, "min"))
HOURS_AND_MINUTES = [f"{minutes // 60:02}:{minutes % 60:02}" for minutes in np.arange(60) * 127]


@pytest.mark.parametrize(
    ("text", "meant"),
    [
        (DATES.dt.strftime("%d/%m/%Y"), DATES),
        (DATES.dt.strftime("%m/%d/%Y"), DATES),
        (DATES.dt.strftime("%d.%m.%Y %H:%M"), DATES),
        (DATES.dt.strftime("%Y-%m-%d"), DATES),
        (HOURS_AND_MINUTES, SPANS),
        ([f"{each}:00" for each in HOURS_AND_MINUTES], SPANS),
        (SPANS.astype(str), SPANS),
    ],
)
def test_the_advice_for_times_as_text_reads_them_as_they_were_meant(text, meant, data, fit):
    data = data.assign(v=list(text))
    calls = [lambda: fit("y ~ v", data), lambda: read_time("v", data)]
    if meant is DATES:
        calls.append(lambda: fit("y ~ v", data.assign(v=list(meant))).clean(data))
    else:
        calls.append(lambda: fit("v ~ x", data))
    for call in calls:
        with pytest.raises(CalibqrError) as caught:
            call()
        advised = re.search(r"pd\.to_\w+\(.*?\)", str(caught.value))[0]
        assert eval(advised, {"pd": pd, "data": data}).tolist() == meant.tolist()


def test_dates_that_could_be_read_either_way_are_left_to_the_user(data, fit):
    firsts = [f"01/{month:02}/2015" for month in range(1, 13)] * 5
    with pytest.raises(CalibqrError, match=r"dayfirst=True\) if the day comes first.*format="):
        fit("y ~ v", data.assign(v=firsts))

"""Reading `Surv(...)`, and refusing what cannot be fitted."""

import io
from functools import cache

import numpy as np
import pandas as pd
import pytest

from calibqr import CalibqrError, CalibqrWarning, Control, cgqr
from calibqr.design.draft import read_formula
from calibqr.sklearn import CGQRegressor
from tests.censoring.samples import times
from tests.simulate import METHODS, small_fit

DATA = times(120)


def ends(left, data=DATA):
    return read_formula(f"{left} ~ x", data).ends


@pytest.mark.parametrize(
    ("left", "columns"),
    [
        ("Surv(time, event)", {"event": DATA.event + 1}),
        ("Surv(time, event)", {"event": DATA.event == 1}),
        ("Surv(time, event)", {"event": DATA.event.map({0: "FALSE", 1: "TRUE"})}),
        ("Surv(time, event)", {"event": DATA.event.astype("category")}),
        ("Surv(time, event)", {"event": DATA.event.astype("boolean")}),
        ("Surv(time, event)", {"event": DATA.event.astype(str), "time": DATA.time.map(repr)}),
        ('Surv(time, status == "dead")', {"status": np.where(DATA.event, "dead", "alive")}),
        ("Surv(time, !lost)", {"lost": DATA.event == 0}),
        ("Surv(time, 1 - lost)", {"lost": 1 - DATA.event}),
        ('survival::Surv(event=event, time=time, type="right")', {}),
        ("Surv(log(time), event)", {}),
        ('Surv(time, end, type="interval2")', {"end": DATA.time.where(DATA.event == 1)}),
        ('Surv(time, end, type="interval2")', {"end": DATA.time.where(DATA.event == 1, np.inf)}),
        ('Surv(time, time, event, type="interval")', {}),
    ],
)
def test_each_spelling_of_right_censoring_gives_the_same_ranges(left, columns):
    low, high = ends(left, DATA.assign(**columns)).T
    np.testing.assert_allclose(low, DATA.time, rtol=1e-12)
    np.testing.assert_array_equal(np.isinf(high), DATA.event == 0)
    np.testing.assert_array_equal(low > DATA.time, DATA.event == 0)


def test_left_and_interval_censoring_have_the_ends_that_r_gives_them():
    low, high = ends('Surv(floored, seen, type="left")').T
    np.testing.assert_array_equal(high, DATA.floored)
    np.testing.assert_array_equal(np.isinf(low), ~DATA.seen)
    coded = DATA.assign(a=2.0, b=3.0, code=np.arange(120) % 4)
    expected = [[2, np.inf], [2, 2], [-np.inf, 2], [2, 3]]
    np.testing.assert_allclose(ends('Surv(a, b, code, type="interval")', coded)[:4], expected)
    low, _ = ends('Surv(log(low), log(high), type="interval2")').T
    np.testing.assert_array_equal(np.isinf(low), DATA.low == 0)


def test_a_file_with_empty_ends_reads_as_its_frame_does():
    saved = pd.read_csv(io.StringIO(DATA.to_csv(sep=";", decimal=",")), sep=";", decimal=",")
    left = 'Surv(low, high, type="interval2")'
    np.testing.assert_allclose(ends(left, saved), ends(left))


def test_the_dot_leaves_out_the_event_and_rows_without_one_are_dropped():
    data = DATA[["time", "event", "x"]].assign(event=DATA.event.where(DATA.index > 2))
    fit = cgqr("Surv(time, event) ~ .", data, method="linear", quantiles=[0.25, 0.5], folds=None)
    assert list(fit.params.index) == ["Intercept", "x"]
    assert fit.summary().rows["missing"] == 3
    assert fit.summary().rows["censored"] == (data.event == 0).sum()


def test_new_rows_keep_the_coding_of_the_fitted_data():
    data = DATA.assign(event=DATA.event + 1)
    fit = cgqr("Surv(time, event) ~ x", data, method="linear", folds=None)
    assert fit.residuals(data[data.event == 1], "response").isna().all()
    with pytest.raises(CalibqrError, match="as in the fitted data"):
        fit.evaluate(DATA)


@cache
def uncensored(method, left):
    return small_fit(method, times(200).assign(one=1), f"{left} ~ x")


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    "left", ["Surv(true, one)", "Surv(true)", "Surv(true, true, type='interval2')"]
)
def test_with_nothing_censored_the_fit_is_that_of_the_response(left, method):
    plain, surv = (uncensored(method, each) for each in ("true", left))
    pd.testing.assert_frame_equal(surv.predict(), plain.predict())
    pd.testing.assert_frame_equal(surv.interval(level=0.8), plain.interval(level=0.8))


@pytest.mark.parametrize(
    ("formula", "columns", "message"),
    [
        ("Surv(time, event) ~ x", {"event": np.arange(120) % 3}, "Competing risks.*event > 0"),
        ("Surv(time, event) ~ x", {"event": ["a", "b", "c"] * 40}, "Competing risks"),
        ('Surv(time, event, type="mstate") ~ x', {}, "Competing risks"),
        ("Surv(time, event) ~ x", {"event": DATA.event * 9}, "codes '0', '9'.*event == 9"),
        ("Surv(time, event) ~ x", {"event": ["alive", "dead"] * 60}, 'event == "dead"'),
        ("Surv(time, true) ~ x", {}, "interval2"),
        ("Surv(low, time, event) ~ x", {}, "Delayed entry"),
        ('Surv(low, time, event, type="counting") ~ x', {}, "Delayed entry"),
        ('Surv(true, time, type="interval2") ~ x', {}, "lower end is above the upper end"),
        ("Surv(log(time), event) ~ x", {"time": DATA.time.round()}, "0 or less.*log1p"),
        ("Surv(time, event) ~ x", {"event": 0}, "no events"),
        ('Surv(time, event, type="left") ~ x', {"event": False}, "no events"),
        ('Surv(log(low), high, type="interval2") ~ x', {}, "one scale"),
        ('Surv(time, event, type="both") ~ x', {}, "type of Surv"),
        ('Surv(time, type="left") ~ x', {}, "wrong arguments"),
        ("Surv(time, event, origin=1) ~ x", {}, "origin"),
        ("log(Surv(time, event)) ~ x", {}, "link inside"),
        ("Surv(time, event) ~ x + event", {}, "both sides"),
        ("y ~ x", {"y": ["<1.02", "1.5", "2.7"] * 40}, r'censored.*Surv\(y, seen, type="left"\)'),
        (
            "log(y) ~ x",
            {"y": DATA.true.astype(object).mask(DATA.true > 9, "> 9")},
            r"Surv\(y, seen\)",
        ),
    ],
)
def test_bad_input_is_refused_with_its_cause(formula, columns, message):
    with pytest.raises(CalibqrError, match=message):
        cgqr(formula, DATA.assign(**columns))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "clear"}, "CLEAR cannot fit a censored"),
        ({"objective": ["pinball", "interval"]}, "Only the default network"),
        ({"control": Control(architecture="paper")}, "Only the default network"),
        ({"method": "linear", "se": "nid"}, "bootstrap"),
    ],
)
def test_a_method_that_needs_exact_responses_says_so(options, message):
    with pytest.raises(CalibqrError, match=message):
        cgqr("Surv(time, event) ~ x", DATA, **options)


def test_the_scikit_learn_estimator_points_to_the_formula():
    for y in (DATA[["time", "event"]], DATA[["event", "time"]].to_records(index=False)):
        with pytest.raises(CalibqrError, match="Surv"):
            CGQRegressor().fit(DATA[["x"]], y)


@pytest.mark.parametrize("name", ["Censored", "is_censored", "CNSR", "alive", "below_lod"])
def test_an_event_that_is_named_for_the_censored_rows_is_questioned(name):
    data = DATA.assign(**{name: 1 - DATA.event})
    with pytest.warns(CalibqrWarning, match=f"write !{name} "):
        ends(f"Surv(time, {name})", data)
    np.testing.assert_array_equal(ends(f"Surv(time, !{name})", data), ends("Surv(time, event)"))


@pytest.mark.parametrize("name", ["uncensored", "not_censored", "licensed", "status"])
def test_other_names_of_an_event_are_not_questioned(name):
    ends(f"Surv(time, {name})", DATA.assign(**{name: DATA.event}))


def test_the_advice_for_a_status_in_words_offers_both_levels():
    data = DATA.assign(status=np.where(DATA.event, "DECEASED", "LIVING"))
    with pytest.raises(CalibqrError, match=r'status == "DECEASED"\) or .*status == "LIVING"'):
        ends("Surv(time, status)", data)


@pytest.mark.parametrize("levels", [[1, 0], ["LIVING", "DECEASED"], [True, False]])
def test_the_first_level_of_a_factor_is_censored(levels):
    data = DATA.assign(status=pd.Categorical.from_codes(DATA.event, levels))
    with pytest.warns(CalibqrWarning, match=f"first level, '{levels[0]}', means censored"):
        fit = cgqr("Surv(time, status) ~ x", data, method="linear", folds=None)
    plain = data.assign(status=data.status.tolist())
    np.testing.assert_array_equal(
        fit._state.design.response(fit._state.design.clean(plain, response=True)).ends,
        ends("Surv(time, event)"),
    )


@pytest.mark.parametrize(("lacking", "other"), [("event", "time"), ("time", "event")])
def test_only_the_column_that_is_missing_is_blamed(lacking, other):
    data = DATA.assign(**{lacking: DATA[lacking].mask(DATA.index < 40)})
    with pytest.warns(CalibqrWarning, match=rf"'{lacking}' \(40\)") as caught:
        small_fit("linear", data, "Surv(time, event) ~ x", folds=None)
    assert f"'{other}'" not in str(caught[0].message)

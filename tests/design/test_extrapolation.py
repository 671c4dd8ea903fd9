"""Rows outside the training range: a warning for real extrapolation, and none for chance."""

import numpy as np
import pandas as pd
import pytest

from calibqr import cgqr, load
from calibqr.design.draft import read_formula
from calibqr.design.extrapolation import outside_range, read_new_rows, well_outside_range
from calibqr.errors import CalibqrWarning

HOURS = pd.date_range("2024-01-01", periods=24 * 400, freq="h", tz="Europe/Paris")


def trained(right, **columns):
    frame = pd.DataFrame(columns).assign(y=lambda d: np.arange(len(d)))
    return read_formula(f"y ~ {right}", frame).fit(np.arange(len(frame)))


def far(design, **columns):
    return well_outside_range(design, design.clean(pd.DataFrame(columns)))


@pytest.mark.parametrize("n", [70, 300, 20_000])
@pytest.mark.parametrize(
    ("right", "draw", "value"),
    [
        ("x", lambda rng, n: rng.integers(13, 20, n), 5),
        ("x", lambda rng, n: rng.uniform(0, 1000, n), 2000),
        ("x", lambda rng, n: rng.lognormal(4.4, 0.4, n), -20),
        ("bs(x, df=5)", lambda rng, n: rng.uniform(0, 10, n), 30),
        ("ns(log(x), 3) + I(x^2)", lambda rng, n: rng.uniform(10, 20, n), 60),
        ("poly(x - mean(x), 2)", lambda rng, n: rng.normal(size=n), -30),
        ("log(x)", lambda rng, n: rng.uniform(1, 100, n), 1e-6),
    ],
)
def test_a_row_well_outside_is_named_in_the_users_units(right, draw, value, n):
    x = draw(np.random.default_rng(0), n)
    assert far(trained(right, x=x), x=[value]) == [("x", x.min(), x.max(), 1)]


SOURCES = {
    "log-normal": lambda rng, n: rng.lognormal(0, 1.5, n),
    "Student t": lambda rng, n: rng.standard_t(3, n),
    "seldom negative": lambda rng, n: rng.normal(2.5, 1, n),
    "counts": lambda rng, n: rng.poisson(0.5, n),
    "mostly zero": lambda rng, n: rng.lognormal(0, 1.5, n) * (rng.random(n) < 0.1),
}


@pytest.mark.parametrize("source", SOURCES)
def test_rows_of_the_same_source_pass(source):
    rng, draw, alarms = np.random.default_rng(0), SOURCES[source], 0
    for n, runs in [(30, 40), (300, 20), (100_000, 1)]:
        names = [f"x{run}" for run in range(runs)]
        design = trained(".", **{name: draw(rng, n) for name in names})
        for rows in (n // 4, 5000):
            alarms += len(far(design, **{name: draw(rng, rows) for name in names}))
    assert alarms <= 1  # Of 122 test sets.


def test_a_derived_term_is_judged_by_its_own_range():
    day = np.arange(len(HOURS)) / 24
    design = trained("ns(hour(t), 4) + month(t) + sin(x) + I(floor(x) %% 7)", t=HOURS, x=day)
    later = pd.DataFrame({"t": HOURS + pd.Timedelta(days=4000), "x": day + 4000})[:500:12]
    assert outside_range(design, design.clean(later)) == []
    design = trained("ns(month(t), 2)", t=HOURS[: 24 * 90])
    assert far(design, t=HOURS[24 * 340 : 24 * 341]) == [("month(t)", 1, 3, 24)]


def test_a_range_of_dates_is_in_dates():
    [found] = far(trained("t", t=HOURS[:1000]), t=HOURS[-5:])
    assert found == ("t", HOURS[0], HOURS[999], 5)
    assert found.limits.startswith("2024-01-01 00:00:00+01:00 to 2024-02-11")


def test_rows_just_outside_are_counted_but_not_warned_of():
    design = trained("x + g", x=np.arange(1000), g=["a", "b"] * 500)
    with pytest.warns(CalibqrWarning, match="NaN in 1 of 5 rows"):
        clean, _ = read_new_rows(design, pd.DataFrame({"x": [5, 999, 1010, 1100, None], "g": "a"}))
    assert outside_range(design, clean.assign(unused=1)) == [("x", 0, 999, 2)]
    assert outside_range(design, clean[:0]) == []


def test_a_prediction_warns_once_and_only_for_new_rows(tmp_path):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"age": rng.integers(13, 20, 400), "year": rng.integers(1990, 2021, 400)})
    rows["height"] = 5 * rows.age + rng.normal(size=400)
    rows.loc[0, ["age", "height"]] = 90, None
    fit = cgqr("height ~ age + year", rows, method="linear")
    fit.predict()
    message = r"'age' \(13 to 19\) in 2 rows and 'year' \(1990 to 2020\) in 1 row\."
    for each in (fit, load(fit.save(tmp_path / "fit"))):
        with pytest.warns(CalibqrWarning, match=message) as caught:
            found = each.predict({"age": [5, 4, 15], "year": [2000, 2000, 2100]}, 0.5)
        assert len(caught) == 1
        assert found[0] == pytest.approx(25, abs=2)


def test_half_the_least_area_and_a_grade_off_its_scale_are_well_outside():
    rng = np.random.default_rng(0)
    area = np.append(334, rng.lognormal(7.26, 0.32, 2000).round())
    grade = np.append(1, rng.normal(6, 1.4, 2000).round().clip(1, 10))
    design = trained("area + grade", area=area, grade=grade)
    assert [each.name for each in far(design, area=[154], grade=[14])] == ["area", "grade"]
    assert far(design, area=[300], grade=[11]) == []


@pytest.mark.parametrize("decimals", [0, 2, 8])
def test_leaving_the_middle_of_many_rows_unsorted_changes_no_range(decimals, monkeypatch):
    x = np.random.default_rng(0).lognormal(2, 1, 50_000).round(decimals)
    quick = trained("x", x=x).ranges
    monkeypatch.setattr("calibqr.design.ranges._SORTED_ROWS", len(x))
    whole = trained("x", x=x).ranges
    assert [(r.lower, r.upper) for r in quick] == [(r.lower, r.upper) for r in whole]

"""Effects by level, at fixed values, and along derived terms."""

import numpy as np
import pandas as pd
import pytest

from calibqr import CalibqrError, CalibqrWarning, cgqr, load
from tests.render.pages import undrawn


@pytest.fixture(scope="module")
def data():
    rng, n = np.random.default_rng(0), 600
    frame = pd.DataFrame({"a": rng.uniform(1, 3, n), "b": rng.uniform(1, 3, n)})
    frame["g"], frame["t"] = rng.choice(["u", "v"], n), pd.date_range("2021", periods=n, freq="5h")
    daily = 3 * np.sin(2 * np.pi * frame.t.dt.hour / 24)
    return frame.assign(y=daily + frame.a * (frame.g == "v") + frame.b + 0.2 * rng.normal(size=n))


def lines(formula, data, **arguments):
    return cgqr(formula, data, method="linear", quantiles=[0.1, 0.5, 0.9], folds=None, **arguments)


@pytest.fixture(scope="module")
def fit(data):
    return lines("y ~ a * g + b + sin(2 * pi * hour(t) / 24) + factor(weekday(t))", data)


def test_with_all_else_fixed_the_curves_are_predictions(fit):
    table = fit.effects("a", 0.9, by="g", at={"b": 2, "t": pd.Timestamp("2021-01-05 06:00")})
    assert list(table) == ["term", "value", "g", "quantile", "estimate"]
    new = table.assign(a=table["value"], b=2, t=pd.Timestamp("2021-01-05 06:00"))
    assert table["g"].unique().tolist() == ["u", "v"]
    assert table["estimate"].tolist() == pytest.approx(fit.predict(new, 0.9).tolist())


def test_a_part_of_a_date_moves_while_its_other_parts_stay(fit, tmp_path):
    fit = load(fit.save(tmp_path / "fit.calibqr", rows=True))
    table = fit.effects("hour(t)", 0.5, at={"a": 2, "b": 2, "g": "u", "weekday(t)": 0})
    monday = pd.date_range("2021-01-04", periods=24, freq="h")
    expected = fit.predict({"a": 2, "b": 2, "g": "u", "t": monday}, 0.5)
    assert table["value"].tolist() == list(range(24))
    assert table["estimate"].tolist() == pytest.approx(expected.tolist())
    assert fit.effects("factor(weekday(t))")["value"].unique().tolist() == list(range(7))
    assert fit.effects("t")["value"].dtype.kind == "M"


def test_the_summary_and_the_report_follow_the_hours(fit, tmp_path):
    ranges = fit.summary().effects.set_index("term")
    assert ranges.loc["hour(t)", ["highest_at", "lowest_at"]].tolist() == ["6", "18"]
    assert "t" not in ranges.index
    assert "Effect of hour(t)" in undrawn(fit, tmp_path / "fit.html")


def test_a_ratio_is_followed_as_one_number(data):
    fit = lines("y ~ I(a/b)", data)
    table, (intercept, slope) = fit.effects("I(a / b)", 0.5), fit.params[0.5]
    assert table["estimate"].tolist() == pytest.approx(
        (intercept + slope * table["value"]).tolist()
    )


def test_missing_dates_keep_their_flag(data):
    fit = lines("y ~ hour(t)", data.assign(t=data.t.mask(data.a < 1.2)), missing="keep")
    expected = fit.predict({"t": pd.date_range("2021-01-04", periods=24, freq="h")}, 0.5)
    assert fit.effects("hour(t)", 0.5)["estimate"].tolist() == pytest.approx(expected.tolist())


def test_a_by_whose_name_is_taken_gets_a_prefix(data):
    fit = lines("y ~ a + estimate", data.rename(columns={"g": "estimate"}))
    assert list(fit.effects("a", by="estimate"))[2:] == ["by_estimate", "quantile", "estimate"]


def test_a_value_outside_the_rows_warns(fit):
    with pytest.warns(CalibqrWarning, match="outside the fitted range"):
        fit.effects("a", at={"b": 30})


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"by": "G"}, "by names 'G'.*Did you mean 'g'"),
        ({"by": "b"}, "by takes 1 to 30"),
        ({"by": "a"}, "named twice"),
        ({"at": {"y": 1}}, "at names 'y'"),
        ({"at": {"g": "w"}}, "its levels are 'u', 'v'"),
        ({"at": {"g": ["u", "v"]}}, "use by='g'"),
        ({"at": {"b": "two"}}, "'two'"),
        ({"at": {"b": np.inf}}, "finite"),
        ({"at": [2]}, "must be a dict"),
    ],
)
def test_bad_arguments_are_refused(fit, arguments, message):
    with pytest.raises(CalibqrError, match=message):
        fit.effects("a", **arguments)

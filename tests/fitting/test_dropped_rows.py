"""Rows that a fit leaves out, and what it says of them."""

import numpy as np
import pandas as pd
import pytest

from calibqr import CalibqrWarning, cross_validate
from tests.simulate import small_fit

RNG = np.random.default_rng(0)
DATA = pd.DataFrame({"x": RNG.normal(size=400), "role": 1.0 + np.arange(400) // 4})
DATA["y"] = 3 * DATA.x + RNG.normal(size=400)


@pytest.mark.parametrize("role", ["groups", "weights", "time"])
@pytest.mark.parametrize("gaps", [4, 360])
def test_rows_without_a_role_are_never_dropped_in_silence(role, gaps):
    data = DATA.assign(role=DATA.role.mask(DATA.index < gaps))
    with pytest.warns(CalibqrWarning, match=rf"{gaps} of 400 rows.*'role' \({gaps}\).*the {role}"):
        assert small_fit("linear", data, "y ~ x", **{role: "role"}).nobs == 400 - gaps


def test_losing_over_a_fifth_to_the_formula_warns():
    def fit(gaps):
        return small_fit("linear", DATA.assign(x=DATA.x.mask(DATA.index < gaps)), "y ~ x")

    assert fit(80).nobs == 320
    with pytest.warns(
        CalibqrWarning, match=r"""81 of 400 rows .* 'x' \(81\)\. Use missing="keep"""
    ):
        fit(81)


def test_one_warning_counts_every_column():
    data = DATA.copy()
    data.loc[:49, "y"] = data.loc[40:79, "x"] = data.loc[100:129, "role"] = np.nan
    message = r"110 of 400 rows .* 'y' \(50\), 'x' \(40\), 'role' \(30\)"
    with pytest.warns(CalibqrWarning, match=message) as caught:
        small_fit("linear", data, "y ~ x", weights="role")
    assert len(caught) == 1
    with pytest.warns(CalibqrWarning, match=message):
        cross_validate("y ~ x", data, 2, method="linear", quantiles=[0.1, 0.9], weights="role")


def test_a_last_row_of_totals_needs_no_numeric_predictor():
    data = pd.DataFrame({"g": ["a", "b"] * 100, "y": RNG.gamma(3, size=200)})
    data.loc[200] = "a", data.y.sum()
    with pytest.warns(CalibqrWarning, match="Row 200 is left out as a row of totals"):
        assert small_fit("linear", data, "y ~ g").nobs == 200
    with pytest.warns(CalibqrWarning, match="Row 200 is left out as a row of totals"):
        result = cross_validate("y ~ g", data, 2, method="linear", quantiles=[0.1, 0.9])
    assert result.table.n.item() == 200

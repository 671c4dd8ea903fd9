"""Numbers that stand for a missing value are questioned, and ordinary ones are not."""

import numpy as np
import pandas as pd
import pytest

from calibqr.data.missing_codes import missing_codes
from calibqr.design.draft import read_formula
from calibqr.errors import CalibqrWarning
from tests.simulate import small_fit

RNG = np.random.default_rng(0)
NORMAL, SKEWED = RNG.normal(size=400), RNG.gamma(2, 150, 400).round()
RATINGS = RNG.integers(1, 6, 400).astype(float)
DATA = pd.DataFrame({"x": NORMAL, "y": NORMAL + RNG.normal(size=400)})


def coded(values, *codes, rows=16):
    values = np.array(values, float)
    values[: rows * len(codes)] = np.repeat(codes, rows)
    return values


@pytest.mark.parametrize(
    ("values", "codes"),
    [
        (NORMAL, [-200]),
        (NORMAL, [-999, 999]),
        (NORMAL, [np.float32(-99.9)]),
        (SKEWED, [-200]),
        (SKEWED, [99999]),
        (RATINGS, [98, 99]),
        (RATINGS, [-9]),
    ],
)
def test_codes_are_found(values, codes):
    assert missing_codes(coded(values, *codes)) == codes


def test_a_lone_value_must_be_a_customary_code():
    assert missing_codes(coded(NORMAL, -9999, rows=1)) == [-9999]
    assert missing_codes(coded(NORMAL, -200, rows=1)) == []


@pytest.mark.parametrize(
    "values",
    [
        coded(1000 + NORMAL, 0, rows=200),
        coded(NORMAL, 500),
        SKEWED.clip(max=999),
        (100 * NORMAL).clip(-200),
        (1000 * RNG.standard_t(1, 400)).round(),
        np.resize([92.0, 95, 99], 400),
        np.resize([1980.0, 1981, 1999], 400),
        np.resize([-1.0, 0, 1], 400),
        np.resize([-100.0, 100], 400),
        np.resize([9.99, 19.99, 49.99, 99.99], 400),
        np.full(400, np.nan),
    ],
)
def test_floors_caps_losses_years_and_prices_are_no_codes(values):
    assert missing_codes(values) == []


@pytest.mark.parametrize("name", ["x", "y"])
def test_a_code_is_named_in_fitted_and_in_new_rows(name):
    bad = DATA.assign(**{name: coded(DATA[name], -999)})
    message = rf"'{name}' has -999, far.*na_values=\{{'{name}': \[-999\]\}}"
    with pytest.warns(CalibqrWarning, match=message):
        read_formula("y ~ x", bad)
    with pytest.warns(CalibqrWarning, match=message):
        small_fit("linear", DATA, "y ~ x").evaluate(bad.assign(y=bad.y + 0.01 * (bad.y > -999)))


@pytest.mark.parametrize("right", ["ifelse(x == -999, NA, x)", "x + I(x < -100)", "1"])
def test_a_formula_that_deals_with_the_code_is_not_questioned(right):
    read_formula(f"y ~ {right}", DATA.assign(x=coded(DATA.x, -999)))

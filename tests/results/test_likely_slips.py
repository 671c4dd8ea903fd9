"""Calls that are valid, or nearly so, but probably not what was meant."""

import numpy as np
import pandas as pd
import pytest

from calibqr import CalibqrError, CalibqrWarning
from tests.simulate import skewed, small_fit

DATA, NEW = skewed(600), skewed(100, seed=1)
NEED_A_RESPONSE = ["residuals", "calibrate", "conformalize"]


@pytest.fixture(scope="module")
def fit():
    return small_fit("linear", DATA)


@pytest.mark.parametrize("call", ["interval", "expected_shortfall", "evaluate", "track"])
def test_a_level_that_looks_like_a_miss_rate_is_questioned(fit, call):
    with pytest.warns(CalibqrWarning, match=r"Did you mean level=0\.975"):
        getattr(fit, call)(NEW, 0.025)


def test_the_lower_shortfall_takes_either_level(fit):
    low, high = (fit.expected_shortfall(NEW, level, side="lower") for level in (0.025, 0.975))
    pd.testing.assert_series_equal(low, high)


@pytest.mark.parametrize("empty", [np.nan, None, ""])
@pytest.mark.parametrize("name", ["z", "g"])
def test_a_predictor_that_no_row_has_is_named(fit, name, empty):
    new = NEW.assign(**{name: empty})
    with pytest.warns(CalibqrWarning, match=f"NaN in {len(new)} of .* value of '{name}'"):
        assert fit.predict(new).isna().all(axis=None)
    for call in (fit.evaluate, fit.calibrate):
        with pytest.raises(CalibqrError, match=f"No row has a value of '{name}'"):
            call(new)


def test_an_empty_predictor_that_the_fit_can_do_without_is_named_only_for_many_rows():
    kept, new = small_fit("linear", DATA, missing="keep"), NEW.assign(z=np.nan)
    assert kept.predict(new[:3]).notna().all(axis=None)
    with pytest.warns(CalibqrWarning, match="None of the 100 rows has a value of 'z'"):
        kept.predict(new)
    filled = small_fit("linear", DATA, "y ~ x + ifelse(is.na(z), 0, z)")
    assert filled.predict(new).notna().all(axis=None)


@pytest.mark.parametrize("call", NEED_A_RESPONSE)
def test_rows_without_the_response_are_told_that_it_is_needed(fit, call):
    with pytest.raises(CalibqrError, match=r"response is known.*use predict\(\)") as caught:
        getattr(fit, call)(NEW.rename(columns={"y": "y2"}))
    assert "y2" not in str(caught.value)
    with pytest.raises(CalibqrError, match="Did you mean 'Y'"):
        getattr(fit, call)(NEW.rename(columns={"y": "Y"}))

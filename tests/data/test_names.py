"""A column's name matches whatever spaces a file left around it, wherever it is given."""

import numpy as np
import pytest
from pandas.testing import assert_frame_equal

from calibqr import CalibqrError
from calibqr.data.frames import column
from tests.simulate import skewed, small_fit

ROWS = skewed(900).assign(t=np.arange(900), w=np.tile([1, 2], 450), k=list("uuv") * 300)


def padded(frame):
    return frame.add_suffix(" ")


def results(fitted_as, asked_as):
    old, new = fitted_as(ROWS[:600]), asked_as(ROWS[600:])
    fit = small_fit("linear", old, "y ~ . - k", time="t", weights="w")
    tables = [fit.predict(new), fit.calibrate(new).interval(new), fit.track(new, by="g")]
    tables += [fit.conformalize(by=by).predict(new) for by in ("g", "k")]
    tables += [fit.residuals(new).to_frame(), fit.effects("x"), fit.evaluate(new).calibration]
    return [table.select_dtypes("number").to_numpy() for table in tables]


@pytest.fixture(scope="module")
def expected():
    return results(lambda frame: frame, lambda frame: frame)


@pytest.mark.parametrize("is_fit_padded", [True, False])
def test_spaces_around_names_change_nothing(is_fit_padded, expected):
    forms = [padded, lambda frame: frame][:: 1 if is_fit_padded else -1]
    for found, wanted in zip(results(*forms), expected, strict=True):
        np.testing.assert_array_equal(found, wanted)


def test_an_exact_name_wins_and_two_loose_ones_are_refused():
    both = ROWS[["x", "z"]].set_axis(["x", "x "], axis=1)
    assert_frame_equal(column(both, "x ", "time").to_frame("z"), ROWS[["z"]])
    with pytest.raises(CalibqrError, match="more than one column"):
        column(both, " x", "time")

"""The dense matrix of the linear method, and the compact features of the others."""

import tracemalloc

import numpy as np
import pandas as pd
import patsy
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal

from calibqr.errors import CalibqrError


@pytest.mark.parametrize(
    "right",
    [
        *["1", "x + g", "x - 1", "0 + g + h", "x * g", "g + x:g", "g * h", "g:h", "g:h - 1", "g/h"],
        *["x * z * g * h", "(x + g + C(k))**2", "z:x + g:x:z", "bs(x, df=4) * g", "I(z > 0) * x"],
        "bs(x, df=3):bs(z, df=4)",
    ],
)
def test_the_matrix_is_patsys(right, data, matrix):
    expected = patsy.dmatrix(right, data.reset_index(), return_type="dataframe")
    assert_frame_equal(matrix(f"y ~ {right}", data), expected, check_like=True, atol=1e-12)


@pytest.mark.parametrize(
    "term", ["relevel(g, ref='b')", "C(g, Treatment('b'))", "C(g, Treatment(reference='b'))"]
)
def test_the_reference_level_can_be_chosen(term, data, matrix):
    assert_array_equal(matrix(f"y ~ {term}", data).iloc[:, 1:], np.c_[data.g == "a", data.g == "c"])


def test_features_hold_each_variable_once_and_no_dummies(data, fit):
    design = fit("y ~ x * z * g + z:x:h", data)
    features = design.encode(design.clean(data))
    assert (design.width, design.numeric_width, design.level_counts) == (5, 3, (3, 2))
    assert_allclose(features.numeric, np.c_[data.x, data.z, data.x * data.z])
    assert_array_equal(features.codes, np.c_[data.g.map("abc".index), data.h == "v"])


def test_thousands_of_levels_are_cheap_until_they_become_dummies(fit):
    rows = np.arange(30_000)
    frame = pd.DataFrame({"y": rows, "a": rows % 3000, "b": rows % 2999})
    tracemalloc.start()
    design = fit("y ~ C(a) * C(b)", frame)
    design.encode(design.clean(frame))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20e6  # The dummies of one factor alone would take 720 MB.
    with pytest.raises(CalibqrError, match=r"limit is 5,000 columns.* 'C\(a\):C\(b\)'"):
        design.check_linear_size(len(frame))


def test_the_size_limit_counts_rows(data, fit):
    design = fit("y ~ x + g", data)
    design.check_linear_size(10_000_000)
    with pytest.raises(CalibqrError, match="largest term is 'g'"):
        design.check_linear_size(1_000_000_000)


def test_a_design_that_is_too_large_is_told_by_its_training_rows(data, fit):
    with pytest.raises(CalibqrError, match="large: 40 training rows by 125,150 columns") as caught:
        fit("y ~ bs(x, df=50):bs(z, df=50):ns(x, df=50)", data, train=40)
    assert "max_rows" not in str(caught.value)


def test_an_ordered_factor_has_rs_names(data, matrix):
    assert list(matrix("y ~ ordered(k)", data))[1:] == ["ordered(k).L", "ordered(k).Q"]

"""Missing values, under each of the three policies."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from calibqr.design.draft import read_formula
from calibqr.design.features import AVERAGE_LEVEL
from calibqr.errors import CalibqrError, CalibqrWarning

pytestmark = pytest.mark.filterwarnings("error::calibqr.errors.CalibqrWarning")


@pytest.mark.parametrize(
    ("column", "dtype", "gap"),
    [
        ("x", float, np.nan),
        ("x", "Float64", pd.NA),
        ("x", "float64[pyarrow]", None),
        ("x", object, None),
        ("x", object, pd.NA),
        ("x", object, " "),
        ("g", object, None),
        ("g", object, ""),
        ("g", "string", pd.NA),
        ("g", "category", np.nan),
        ("y", "Float64", pd.NA),
    ],
)
def test_every_kind_of_gap_costs_one_row(column, dtype, gap, data):
    data = data.astype({column: dtype}).assign(unused=np.nan)
    data.loc[103, column] = gap
    assert np.flatnonzero(~read_formula("y ~ x + g", data).usable).tolist() == [3]


@pytest.mark.parametrize("term", ["scale(x)", "poly(x, 2)", "bs(x, df=5)", "ns(x, 3)", "I(x > 2)"])
def test_one_gap_leaves_the_other_rows_as_they_were(term, data, matrix):
    expected = matrix(f"y ~ {term}", data.drop(103))
    data.loc[103, "x"] = np.nan
    design = matrix(f"y ~ {term}", data)
    assert design.loc[3].isna().all()
    assert_array_equal(design.drop(3), expected)


def test_losing_over_a_fifth_warns(data):
    data.loc[:111, "x"] = np.nan
    assert read_formula("y ~ .", data).usable.sum() == 48
    data.loc[159, "g"] = None
    message = r"""13 of 60 rows .* 'x' \(12\), 'g' \(1\)\. Use missing="keep\""""
    with pytest.warns(CalibqrWarning, match=message):
        read_formula("y ~ .", data)


def test_emptied_data_names_the_columns(data):
    data.loc[:130, "x"], data.loc[125:, "g"] = np.nan, None
    with pytest.raises(CalibqrError, match=r"""0 of 60 .* 'g' \(35\), 'x' \(31\).*missing="keep"""):
        read_formula("y ~ .", data)


def test_raise_names_the_first_row(data):
    data.loc[103, "x"] = np.nan
    with pytest.raises(CalibqrError, match=r"1 row \(first: row 103\), in 'x'"):
        read_formula("y ~ .", data, missing="raise")


def test_keep_fills_and_flags_numbers_and_makes_a_level(data, matrix):
    data.loc[100, ["x", "g"]] = np.nan
    design = matrix("y ~ log(x) + g + z", data, missing="keep", train=30)
    assert list(design)[1:] == ["log(x)", "g[T.b]", "g[T.c]", "g[T.(missing)]", "z", "is.na(x)"]
    assert_allclose(design.loc[0], [1, np.log(data.x[:30].median()), 0, 0, 1, data.z[100], 1])
    assert design["is.na(x)"].sum() == 1


def test_keep_still_needs_the_response(data):
    data.loc[100, "y"] = data.loc[101, "x"] = np.nan
    assert read_formula("y ~ x", data, missing="keep").usable[:2].tolist() == [False, True]


@pytest.mark.parametrize("missing", ["drop", "keep", "raise"])
def test_a_gap_found_only_in_new_data(missing, data, fit):
    design = fit("y ~ x + g", data, missing=missing)
    features = design.encode(design.tidy(pd.DataFrame({"x": [None], "g": [None]})))
    assert features.valid.item() == (missing == "keep")
    if missing == "keep":
        assert (features.numeric.item(), features.codes.item()) == (data.x.median(), AVERAGE_LEVEL)


def test_keep_takes_columns_that_are_empty(data, matrix):
    design = matrix("y ~ a + b", data.assign(a=np.nan, b=None), missing="keep")
    assert design.notna().all(axis=None)
    assert (design.nunique() == 1).all()

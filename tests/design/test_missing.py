"""Missing values, under each of the three policies."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from calibqr.design.draft import read_formula
from calibqr.design.features import AVERAGE_LEVEL
from calibqr.errors import CalibqrError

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
    features = design.encode(design.clean(pd.DataFrame({"x": [None], "g": [None]})))
    assert features.valid.item() == (missing == "keep")
    if missing == "keep":
        assert (features.numeric.item(), features.codes.item()) == (data.x.median(), AVERAGE_LEVEL)


def test_keep_takes_columns_that_are_empty(data, matrix):
    design = matrix("y ~ a + b", data.assign(a=np.nan, b=None), missing="keep")
    assert design.notna().all(axis=None)
    assert (design.nunique() == 1).all()


@pytest.fixture
def houses(data):
    return data.assign(garage=data.g != "a", area=data.x.where(data.g != "a"))


@pytest.mark.parametrize("missing", ["drop", "keep", "raise"])
def test_a_gap_that_the_formula_handles_costs_nothing(missing, houses, matrix):
    design = matrix("y ~ ifelse(garage, area, 0)", houses, missing=missing)
    assert_array_equal(design, np.c_[np.ones(60), houses.area.fillna(0)])


def test_only_the_gaps_that_matter_are_counted_and_flagged(houses, matrix):
    houses.loc[101, "area"] = np.nan
    with pytest.raises(CalibqrError, match=r"1 row \(first: row 101\), in 'area' \(1\)"):
        read_formula("y ~ ifelse(garage, area, 0)", houses, missing="raise")
    design = matrix("y ~ ifelse(garage, area, 0)", houses, missing="keep")
    assert np.flatnonzero(design["is.na(area)"]).tolist() == [1]
    assert design.iloc[1, 1] == houses.area.where(houses.garage, 0).median()


def test_the_response_may_handle_its_own_gaps(houses):
    draft = read_formula("ifelse(garage, area, 0) ~ z", houses)
    assert draft.usable.all()
    assert_array_equal(draft.y, houses.area.fillna(0))


def test_a_gap_written_as_na_is_a_missing_value(data, matrix):
    data.loc[103, "x"] = -999
    design = matrix("y ~ ifelse(x == -999, NA, x)", data, missing="keep")
    assert design.iloc[3, 1:].tolist() == [data.x.drop(103).median(), 1]


def test_an_infinite_value_is_no_gap(houses, fit):
    with pytest.raises(CalibqrError, match="infinite or undefined in 20 rows"):
        fit("y ~ log(ifelse(garage, area, 0))", houses)


def test_every_usable_row_has_features_whichever_rows_train(data):
    data["a"] = data.z.where(data.x > data.x.median())
    draft = read_formula("y ~ ifelse(x > median(x), a, 0)", data)
    for train in np.split(np.argsort(data.x.to_numpy()), 2):
        assert draft.fit(train).encode(draft.clean).valid.all()

"""How the columns of a data frame are read."""

import re
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal

from calibqr.data.cleaning import clean_any
from calibqr.design.draft import read_formula
from calibqr.design.features import AVERAGE_LEVEL
from calibqr.errors import CalibqrError, CalibqrWarning

pytestmark = pytest.mark.filterwarnings("error::calibqr.errors.CalibqrWarning")

NUMBER_FORMS = {
    "float": lambda k: k.astype(float),
    "float32": lambda k: k.astype("float32"),
    "unsigned": lambda k: k.astype("uint8"),
    "nullable": lambda k: k.astype("Int64"),
    "arrow": lambda k: k.astype("int64[pyarrow]"),
    "sparse": lambda k: k.astype(pd.SparseDtype(int, 2)),
    "object": lambda k: k.astype(object),
    "decimal": lambda k: k.map(Decimal),
    "text": lambda k: k.astype("string"),
    "padded": lambda k: k.map(" {} ".format),
    "text of floats": lambda k: k.astype(float).astype(str),
    "mixed": lambda k: k.astype(object).where(k.index % 3 == 0, k.astype(str)),
}


@pytest.mark.parametrize("form", NUMBER_FORMS)
@pytest.mark.parametrize("formula", ["y ~ k + I(-k)", "y ~ C(k)", "y ~ k + C(k)"])
def test_numbers_are_the_same_however_they_are_held(formula, form, data, matrix):
    other = data.assign(k=NUMBER_FORMS[form](data.k))
    expected = matrix(formula, data)
    assert_array_equal(matrix(formula, data, new=other), expected)
    assert_array_equal(matrix(formula, other, new=data), expected)


@pytest.mark.parametrize("dtype", ["category", "string", "string[pyarrow]", object])
def test_levels_are_the_same_however_they_are_held(dtype, data, matrix):
    other = data.assign(g=data.g.astype(dtype))
    assert_frame_equal(matrix("y ~ g", data, new=other), matrix("y ~ g", other, new=data))


@pytest.mark.parametrize("dtype", [bool, "boolean", "bool[pyarrow]", object, int, float, str])
def test_booleans_are_the_same_however_they_are_held(dtype, data, matrix):
    data["b"] = data.z > 0
    other = data.assign(b=data.b.astype(dtype))
    expected = np.c_[data.b, data.b * data.x]
    assert_array_equal(matrix("y ~ b + I(b * x) ", data, new=other).iloc[:, 1:], expected)
    assert_array_equal(matrix("y ~ b + I(b * x)", other, new=data).iloc[:, 1:], expected)


def test_a_category_orders_the_dummies_but_not_the_codes(data, fit):
    ordered = data.assign(g=pd.Categorical(data.g, ["unused", "c", "a", "b"]))
    plain, design = fit("y ~ g", data), fit("y ~ g", ordered)
    assert design.linear_names() == ["Intercept", "g[T.a]", "g[T.b]"]
    assert design.level_counts == (3,)
    assert_array_equal(
        design.encode(design.clean(data)).codes, plain.encode(plain.clean(data)).codes
    )


def test_categories_and_codes_with_leading_zeros_stay_factors(data, fit, matrix):
    data = data.assign(k=data.k.astype("category"), zip=["02139", "10001", "94110"] * 20)
    assert fit("y ~ k + zip", data).level_counts == (3, 3)
    stripped = data.assign(zip=data.zip.astype(int))
    assert_frame_equal(matrix("y ~ zip", data, new=stripped), matrix("y ~ zip", data))


def test_text_that_looks_the_same_is_one_level(data, fit):
    spellings = ["Süd Ost", " Süd\u00a0Ost", "Su\u0308d  Ost\n", "Nord"]
    assert fit("y ~ v", data.assign(v=spellings * 15)).linear_names()[1:] == ["v[T.Süd Ost]"]


def test_large_whole_numbers_stay_different_levels(data, fit):
    assert fit("y ~ C(k)", data.assign(k=data.k + 2**60)).level_counts == (3,)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (["1.5"] * 57 + ["n/a", "n/a", "ask"], "has 'n/a', 'ask'"),
        ([f"{i}.5" for i in range(25)] + ["unknown"] * 35, "has 'unknown'"),
        (["1,5", "2,5"] * 30, "'1,5'"),
        (["$1,200", "$900"] * 30, "'$1,200'"),
        (["12%", "7.5%"] * 30, "'12%'"),
        (["1.234,50 €", "(3)"] * 30, "'1.234,50 €'"),
        ([f"{i} kg" for i in range(30)] * 2, "'0 kg'"),
        ([f"id{i}" for i in range(59)] + ["id0"], "identifier: it has 59 different"),
        ([f"{i:04}" for i in range(60)], "'- v'"),
        (["2024-01-31", "2024-02-01"] * 30, "pd.to_datetime"),
        (["2024-01-31T10:00:00Z"] * 60, "pd.to_datetime"),
        (["31/01/2024 10:00"] * 60, "pd.to_datetime"),
        (["31.01.24"] * 60, "pd.to_datetime"),
        (["Jan 31, 2024", "1-Feb-24"] * 30, "pd.to_datetime"),
        ([f"10:{i:02}" for i in range(30)] * 2, "pd.to_timedelta"),
        ([[1, 2]] * 60, "type list"),
        ([1j] * 60, "type complex"),
        ([pd.Timestamp(0), "soon"] * 30, "Timestamp, str"),
        ([1.0] * 7 + [np.inf, 1.0, -np.inf] + [2.0] * 50, "infinite in 2 rows (first: row 107)"),
    ],
)
def test_an_ambiguous_column_is_refused(values, message, data):
    with pytest.raises(CalibqrError, match=f"Column 'v' .*{re.escape(message)}"):
        read_formula("y ~ .", data.assign(v=values))


@pytest.mark.parametrize(
    "levels",
    [
        ["36 months", "60 months"],
        ["1Story", "2Story", "1.5Fin"],
        ["18-24", "25-34"],
        ["May", "Jun"],
    ],
)
def test_levels_that_hold_digits_are_levels(levels, data, fit):
    assert fit("y ~ v", data.assign(v=np.resize(levels, 60))).level_counts == (len(levels),)


def test_c_makes_a_factor_of_anything(data, fit):
    assert fit("y ~ C(v)", data.assign(v=["1", "2", "3+"] * 20)).level_counts == (3,)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (["low", "high"] * 30, "'y' is text or a factor"),
        (pd.Categorical([1, 2] * 30), "'y' is text or a factor"),
        ([f"name {i}" for i in range(60)], "'y' must hold numbers, but has 'name 0'"),
        ([True, False] * 30, "'y' is boolean"),
        ([3] * 59 + [None], "'y' is constant: it is 3"),
        (pd.date_range("2024", periods=60), "'y' holds dates"),
    ],
)
def test_a_response_must_be_numbers_that_vary(values, message, data):
    with pytest.raises(CalibqrError, match=message):
        read_formula("y ~ x", data.assign(y=values))


@pytest.mark.parametrize(
    ("formula", "column"),
    [("y ~ log(x)", "x"), ("y ~ scale(log(x))", "x"), ("y ~ I(1/x)", "x"), ("log(y) ~ x", "y")],
)
def test_an_undefined_value_is_reported_by_row(formula, column, data, fit):
    bad = data.copy()
    bad.loc[[117, 130], column] = 0
    for call in (lambda: fit(formula, bad), lambda: fit(formula, data).clean(bad, response=True)):
        with pytest.raises(CalibqrError, match=r"2 rows \(first: row 117\)") as caught:
            call()
        assert f"column {column!r}" in str(caught.value)


def test_an_interaction_that_overflows_is_refused(data, fit):
    with pytest.raises(CalibqrError, match="interaction is infinite in 60 rows"):
        fit("y ~ x:z", data.assign(x=data.x * 1e200, z=1e200))


def test_duplicate_names_matter_only_when_used(data, fit):
    doubled = pd.concat([data, data[["z"]]], axis=1)
    assert fit("y ~ x", doubled).predictors == ("x",)
    with pytest.raises(CalibqrError, match="'z', but the data has more than one"):
        fit("y ~ .", doubled)


def test_constant_and_collinear_columns_pass(data, matrix):
    design = matrix("y ~ x + twin + scale(one) + word", data.assign(twin=data.x, one=0.1, word="a"))
    assert_allclose(design.iloc[:, 1:], np.c_[data.x, data.x, [0] * 60, [1] * 60], atol=1e-12)


def test_too_few_rows(data):
    with pytest.raises(CalibqrError, match="at least 20 rows, and the data has 19"):
        read_formula("y ~ x", data[:19])


def test_a_level_outside_the_training_rows_is_the_average_level(data, fit):
    data.loc[159, "g"] = "rare"
    design = fit("y ~ g", data, train=40)
    features = design.encode(design.clean(data[-1:]))
    assert (features.codes.item(), features.valid.item()) == (AVERAGE_LEVEL, True)
    assert_allclose(design.linear_matrix(features), [[1, 13 / 40, 13 / 40]])


def test_levels_of_other_frames_can_be_made_known(data, fit):
    own = data[:2].assign(g="other", k=77)
    design = fit("y ~ g + k + C(k)", data, also=[own])
    features = design.encode(design.clean(own))
    assert features.valid.all()
    assert (features.codes == AVERAGE_LEVEL).all()


@pytest.mark.parametrize("missing", ["drop", "keep"])
@pytest.mark.parametrize(
    ("right", "message"),
    [
        ("g + C(k)", "'g' has 'd' in 1 row; 'k' has '3' in 1 row"),
        ("I(g == 'a') + k + C(k)", "'g' has 'd' in 1 row; 'C(k)' has '3' in 1 row"),
    ],
)
def test_unseen_levels_cost_their_rows_and_one_warning(right, message, missing, data, fit):
    design = fit(f"y ~ {right}", data, missing=missing)
    with pytest.warns(CalibqrWarning, match=re.escape(message)) as caught:
        clean = design.clean(pd.DataFrame({"g": ["a", "d", "b"], "k": [1, 2, 3]}))
    assert len(caught) == 1
    assert design.encode(clean).valid.tolist() == [True, False, False]


def test_text_that_only_equals_a_level_as_a_number_is_unseen(data, fit):
    design = fit("y ~ C(v)", data.assign(v=["1.1", "2"] * 30))
    with pytest.warns(CalibqrWarning, match=r"'1\.10'"):
        design.clean(pd.DataFrame({"v": ["1.10"]}))


@pytest.mark.parametrize(
    ("new", "message"),
    [
        ({"X": [1.0]}, "'x', which is not a column of the data. Did you mean 'X'"),
        ({"x": ["1", "n/a"]}, r"'n/a' in 1 row \(first: row 1\)"),
        ({"x": [pd.Timestamp(0)]}, "must hold numbers"),
        ({"x": [np.inf]}, "infinite"),
    ],
)
def test_new_data_is_checked(new, message, data, fit):
    with pytest.raises(CalibqrError, match=message):
        fit("y ~ x", data).clean(pd.DataFrame(new))


def test_clean_any_leaves_out_what_cannot_be_used(data):
    frame = data[["g", "x"]].assign(
        id=[f"id{i}" for i in range(60)], lists=[[1]] * 60, text="2", wild=[np.inf, 1.0] * 30
    )
    clean, left_out = clean_any(frame)
    assert left_out == ["id", "lists"]
    assert clean.dtypes.astype(str).tolist() == ["category", "float64", "float64", "float64"]
    assert clean.index.equals(pd.RangeIndex(60))
    assert clean.wild.isna().sum() == 30
